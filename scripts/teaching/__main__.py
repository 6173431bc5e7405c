"""Make everything in assets/teaching/: `python -m scripts.teaching`. It needs PyTorch."""

from inspector.core.files import get_resource_path, write_bytes
from scripts.teaching.export import build_float_graph, serialize_with_class_names
from scripts.teaching.quantize import quantize_graph
from scripts.teaching.training import draw_scenes, train
from testkit.scenes.gallery import GALLERY, write_scenes

SCENE_COUNT = 8000
STEP_COUNT = 11_000
CALIBRATION_SCENE_COUNT = 400


def main() -> None:
    directory = get_resource_path("assets") / "teaching"
    write_scenes(directory, GALLERY)
    images, labels = draw_scenes(SCENE_COUNT)
    graph = build_float_graph(train(images, labels, STEP_COUNT))
    write_bytes(directory / "trailcam_float.tflite", serialize_with_class_names(graph))
    write_bytes(
        directory / "trailcam.tflite",
        serialize_with_class_names(quantize_graph(graph, images[:CALIBRATION_SCENE_COUNT])),
    )


if __name__ == "__main__":
    main()
