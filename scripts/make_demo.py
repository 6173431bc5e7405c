"""Generate assets/demo: a real YOLOv8n's int8 outputs for two freely licensed images.

python -m scripts.make_demo yolov8n_int8.tflite PATH/TO/skimage/data
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.core.files import get_resource_path


def main(model: Path, image_directory: Path) -> None:
    directory = get_resource_path("assets") / "demo"
    directory.mkdir(exist_ok=True)
    for name in ("coffee", "astronaut"):
        image = directory / f"{name}.jpg"
        Image.open(image_directory / f"{name}.png").save(image, quality=88)
        case = Case.open([model, image], {"input.fit": "letterbox"})
        (output,) = analyse(case).outputs
        np.savez_compressed(directory / f"{name}.npz", output=output.values)
    profile = case.to_standalone_profile()
    profile = replace(profile, settings={**profile.settings, "head.kind": "yolov8"})
    (directory / "yolov8n.toml").write_text(profile.to_toml())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
