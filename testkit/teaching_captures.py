"""Capture directories and recordings generated from the teaching model's scenes."""

import shutil
from functools import cache

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.core.files import get_resource_path
from inspector.detect.case_log import format_case_log

TEACHING = get_resource_path("assets") / "teaching"
MODEL, SCENES, LABELS = (TEACHING / name for name in ("trailcam.tflite", "scenes", "labels"))


@cache
def analyse_scene(scene, *edits):
    """Analyse `scene` as a board would with the settings `edits`, each a (key, value) pair."""
    return analyse(Case.open([MODEL, SCENES / f"{scene}.jpg"], dict(edits)))


def get_output_bytes(scene, *edits):
    return analyse_scene(scene, *edits).outputs[0].to_bytes()


def build_scene_log(scene, *edits):
    detections = analyse_scene(scene, ("postprocess.preset", "m55"), *edits).detections
    return "\n".join(format_case_log(detections, scene)) + "\n"


def write_file(path, content):
    """`content` is bytes, text, or the path of a file to copy."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        content = content.encode()
    path.write_bytes(content) if isinstance(content, bytes) else shutil.copy(content, path)
    return path


def write_scene_captures(directory):
    """Write every scene and its output dump. Red and blue are swapped for `deer` and `fox`."""
    for image in SCENES.iterdir():
        edits = [("input.channels", "bgr")] if image.stem in ("deer", "fox") else []
        write_file(directory / "photos" / image.name, image)
        write_file(directory / "dumps" / f"{image.stem}.bin", get_output_bytes(image.stem, *edits))
    return directory
