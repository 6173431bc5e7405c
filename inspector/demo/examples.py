"""The example cases that are included in the package."""

from collections.abc import Callable, Mapping

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.case.input_file import InputFile, create_input_file, get_file_stat, load_input_files
from inspector.core.files import get_resource_path, read_bytes
from inspector.core.pipeline import PRESET_KEY, Edits


def load_recorded_case(name: str) -> Case:
    """Load a recorded YOLOv8n output and its image. The case needs no model."""
    directory = get_resource_path("assets") / "demo"
    path = directory / "yolov8n.toml"
    # Loading the encoding detector would add 7 % to the time until the first window.
    profile = InputFile(path.name, "profile", read_bytes(path), path, get_file_stat(path), "utf-8")
    files = load_input_files([directory / f"{name}.jpg", directory / f"{name}.npz"])
    return Case().with_files([profile, *files])


def with_board_log(case: Case, fault_edits: Edits) -> Case:
    """Return `case` with the log of a board that decodes its output with `fault_edits`."""
    from inspector.detect.case_log import format_case_log

    detections = analyse(case.edit({PRESET_KEY: "m55"}).edit(fault_edits)).detections
    assert detections
    return case.with_files(
        [create_input_file("uart.log", "\n".join(format_case_log(detections, "demo")).encode())]
    )


def create_wrong_boxes_case() -> Case:
    return with_board_log(load_recorded_case("coffee"), {"head.box_origin": "corner"})


def load_teaching_case(scene: str) -> Case:
    """Load the teaching model with one of its generated scenes."""
    directory = get_resource_path("assets") / "teaching"
    return Case.open([directory / "trailcam.tflite", directory / "scenes" / f"{scene}.jpg"])


DEMOS: Mapping[str, Callable[[], Case]] = {
    "Coffee cup (YOLOv8n output)": lambda: load_recorded_case("coffee"),
    "Coffee cup, on a board with a bug": create_wrong_boxes_case,
    "Astronaut (YOLOv8n output)": lambda: load_recorded_case("astronaut"),
    "Trail camera (teaching model)": lambda: load_teaching_case("person-by-car"),
}
"""Case factories by menu title. The window opens the first at start-up."""
