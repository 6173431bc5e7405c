"""Lessons on faults in the input and in the layers."""

from pathlib import Path

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.case.input_file import create_layers_file
from inspector.case.layer_comparison import compare_frame_layers
from inspector.core.files import get_resource_path
from inspector.demo.examples import load_teaching_case
from inspector.demo.injection.captures import create_fault_captures
from inspector.demo.lessons.step import LessonStep

FAULTY_LAYER_INDEX = 13
LIVE_SCENE = "pickup"


def get_live_recording_path() -> Path:
    """Return the path of the live lesson's recording, which is used if QEMU is not installed."""
    return get_resource_path("assets") / "demo" / "live-board.log"


def build_colours_lesson() -> list[LessonStep]:
    case = load_teaching_case("deer-and-statue")
    faulty_case = case.with_files(create_fault_captures(case, 0, "input-bgr"))
    return [
        LessonStep("In the reference run, the model finds the deer and ignores the statue.", case),
        LessonStep(
            "The board runs the same model on the same scene, but misses the deer and boxes the "
            "statue and the sky. All that we have from it is its output tensor.",
            faulty_case,
            focus="canvas",
        ),
        LessonStep(
            "The simulator is exact, so each known fault can be replayed. One of them "
            "reproduces every byte of the board's output, which proves the cause.",
            faulty_case,
            focus="verdict",
        ),
        LessonStep(
            "Show opens the input tensor that the network received.",
            faulty_case,
            show_finding=True,
        ),
    ]


def _with_single_rounding_layers(case: Case) -> Case:
    layers = analyse(case.edit({"network.rounding": "single"})).simulate_layers()
    return case.with_files([create_layers_file("layers.npz", layers)])


def build_rounding_lesson() -> list[LessonStep]:
    case = load_teaching_case("person-by-car")
    healthy_case = _with_single_rounding_layers(case)
    faulty_case = case.with_files(
        create_fault_captures(case, 0, "bias-missing", layer=FAULTY_LAYER_INDEX)
    )
    errors = [
        layer.accumulated_error for layer in compare_frame_layers(analyse(healthy_case)).layers
    ]
    max_errors = [error.max_error for error in errors if error and error.differing_count]
    return [
        LessonStep(
            f"This board is healthy, yet {len(max_errors)} of its {len(errors)} layers differ from "
            f"the reference, by up to {max(max_errors):.0f} LSB. Only its rounding differs. The "
            "grey line is what a plain diff would show you.",
            healthy_case,
            tab_id="layers",
            shows_all_layers=True,
        ),
        LessonStep(
            "The dots compare each layer on the board's own input to it. None is off by more than "
            "1 LSB, so nothing is wrong.",
            healthy_case,
            tab_id="layers",
            shows_all_layers=True,
            focus="verdict",
        ),
        LessonStep("This other board has a real bug: it finds vehicles in the sky.", faulty_case),
        LessonStep(
            "Every layer after the bug differs, but only one dot stands out. The graph marks "
            "the same layer.",
            faulty_case,
            tab_id="layers",
            shows_all_layers=True,
        ),
        LessonStep(
            "Replaying known faults on that one layer names the cause. Press “Effect on "
            "detections” to see the boxes that it changes.",
            faulty_case,
            tab_id="layers",
            show_finding=True,
            focus="verdict",
        ),
    ]


def build_live_lesson() -> list[LessonStep]:
    case = load_teaching_case(LIVE_SCENE)
    return [
        LessonStep("This is what the model should find. Next we start a board that runs it.", case),
        LessonStep(
            "A Cortex-M55 in QEMU (or, without QEMU, a recording of one) sends a frame at a time. "
            "One of its layers is corrupted in memory, and it misses the vehicle in every frame.",
            case,
            live_action="connect",
        ),
        LessonStep(
            "Sending every layer would take a minute of serial time. So the board sends a checksum "
            "for each, and only the first layer that differs is fetched.",
            case,
            tab_id="layers",
            live_action="search",
        ),
    ]
