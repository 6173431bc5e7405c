"""The models and images of the two splits, which have none in common."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image, ImageOps

from testkit.corpus import get_corpus_directory
from testkit.scenes.generator import generate_scene

_ASSETS = Path(__file__).parents[2] / "assets"
_FRAME_SIZES = ((320, 240), (320, 240), (640, 480), (240, 240), (400, 300), (240, 320), (480, 270))


@dataclass(frozen=True)
class ModelSpec:
    """What a firmware author knows of a model. Without `images`, scenes are generated."""

    name: str
    head: str
    images: tuple[str, ...]
    weight: int
    """The relative frequency of the model in its split. Slow models are drawn less often."""
    labels: tuple[str, ...] = ()
    anchors: list = field(default_factory=list, compare=False)

    @property
    def path(self) -> Path:
        if self.name == "teaching":
            return _ASSETS / "teaching" / "trailcam.tflite"
        return get_corpus_directory() / "models" / f"{self.name}.tflite"


_CALIBRATION_FACES = ("faces", "glasses", "person")
_CALIBRATION_PEOPLE = ("person", "faces", "86", "127", "471", "544")
_HELD_OUT_FACES = ("couple", "astronaut", "370", "459", "436", "165")
_HELD_OUT_PEOPLE = (*_HELD_OUT_FACES, "529", "542")
_HELD_OUT_OBJECTS = (*_HELD_OUT_PEOPLE, "coffee", "30", "72", "73", "89", "450", "599", "629")
_FASTEST_ANCHORS = [[[14, 26], [19, 37], [28, 55]], [[38, 77], [47, 97], [61, 126]]]
_LC_ANCHORS = [
    [
        [0.076023, 0.258508],
        [0.163031, 0.413531],
        [0.234769, 0.702585],
        [0.427054, 0.715892],
        [0.748154, 0.857092],
    ]
]

SPLITS = {
    "calibration": (
        ModelSpec("teaching", "yolov8", (), 5),
        ModelSpec(
            "yolo_fastest_face", "yolov3", _CALIBRATION_FACES, 2, ("face",), _FASTEST_ANCHORS
        ),
        ModelSpec("fomo_face", "fomo", _CALIBRATION_FACES, 2, ("background", "face")),
        ModelSpec("yolov8n_192", "yolov8", _CALIBRATION_PEOPLE, 1, ("person",)),
    ),
    "held-out": (
        ModelSpec("yolo_lc_192", "yolov2", _HELD_OUT_PEOPLE, 5, ("person",), _LC_ANCHORS),
        ModelSpec("blazeface", "blazeface", _HELD_OUT_FACES, 3, ("face",)),
        ModelSpec("swift_yolo_person", "yolov5", _HELD_OUT_PEOPLE, 2, ("person",)),
        ModelSpec("yolov8n_coco", "yolov8", _HELD_OUT_OBJECTS, 1),
    ),
}
MODELS = {model.name: model for models in SPLITS.values() for model in models}


def generate_frame(model: ModelSpec, rng: Random) -> np.ndarray:
    """Return an RGB camera frame: a random region of one of the model's images."""
    width, height = rng.choice(_FRAME_SIZES)
    if model.images:
        image = _load_image(rng.choice(model.images))
    else:  # These seeds are outside the teaching model's training set.
        image = generate_scene(rng.randrange(10**6, 10**7)).render(max(width, height), 1)
    scale = min(image.width / width, image.height / height) * rng.uniform(0.8, 1)
    left = rng.uniform(0, image.width - width * scale)
    top = rng.uniform(0, image.height - height * scale)
    region = (left, top, left + width * scale, top + height * scale)
    frame = image.resize((width, height), Image.Resampling.BICUBIC, region)
    pixels = np.asarray(ImageOps.mirror(frame) if rng.random() < 0.5 else frame)
    sensor_noise = np.random.default_rng(rng.getrandbits(32)).integers(
        -2, 3, pixels.shape, np.int16
    )
    return np.clip(pixels + sensor_noise, 0, 255).astype(np.uint8)


@cache
def _load_image(name: str) -> Image.Image:
    if name.isdigit():
        path = get_corpus_directory() / "labelled" / "images" / f"{name:0>12}.jpg"
    elif name in ("astronaut", "coffee"):
        path = _ASSETS / "demo" / f"{name}.jpg"
    else:
        path = get_corpus_directory() / "images" / f"{name}.bmp"
    with Image.open(path) as image:
        return image.convert("RGB")
