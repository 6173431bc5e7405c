"""The lesson in which a debugger traces an overwritten tensor to an interrupt handler."""

from dataclasses import replace
from pathlib import Path

from inspector.case.case import Case
from inspector.case.debugger_record import read_record
from inspector.case.input_file import InputFile, create_layers_file, load_input_file
from inspector.core.files import get_resource_path
from inspector.debugger.emulator import DEFAULT_BOOT
from inspector.debugger.layout import AttachOptions
from inspector.debugger.session import attach_debugger
from inspector.demo.examples import load_teaching_case
from inspector.demo.lessons.step import LessonStep
from inspector.live.sources import EMULATOR
from inspector.target.qemu import is_qemu_installed

INTERRUPT_SCENE = "person-by-car"
_CONTEXT_LINE_COUNT = 2


def get_interrupt_recording_path() -> Path:
    """Return the path of the lesson's capture, which is used if QEMU is not installed."""
    return get_resource_path("assets") / "demo" / "interrupt.npz"


def capture_faulty_interrupt(case: Case) -> InputFile:
    """Attach to the emulated board with its faulty interrupt handler, and return the capture."""
    boot = replace(DEFAULT_BOOT, faulty_interrupt=True)
    result = attach_debugger(EMULATOR, case, AttachOptions(find_writer=True), boot=boot)
    return result.case.inputs.get_files("capture")[0]


def _format_source_lines(file_name: str, line_number: int) -> str:
    """Return a line of the board's source, marked, after the lines that precede it."""
    path = get_resource_path("firmware") / "boards" / "an547" / file_name
    lines = path.read_text("utf-8").splitlines()
    return "\n".join(
        f"{'>' if number == line_number else ' '} {file_name}:{number} {lines[number - 1]}"
        for number in range(line_number - _CONTEXT_LINE_COUNT, line_number + 1)
    )


def build_interrupt_lesson() -> list[LessonStep]:
    case = load_teaching_case(INTERRUPT_SCENE)
    if is_qemu_installed():
        board, capture = "a Cortex-M55 in QEMU", capture_faulty_interrupt(case)
    else:
        board = "a recorded Cortex-M55 (QEMU is not installed)"
        capture = load_input_file(get_interrupt_recording_path())
    faulty_case, record = case.with_files([capture]), read_record(capture)
    assert record
    tensors = faulty_case.inputs.get_frame(0).tensors
    layers = {key: tensor.values for key, tensor in tensors.items()}
    layers_only_case = case.with_files([create_layers_file(capture.name, layers)])
    (finding,) = record.findings
    return [
        LessonStep("In the reference run, the model finds the person and the car.", case),
        LessonStep(
            f"The same model on {board} also finds people and cars in the sky. Its firmware has "
            "just gained a microphone driver.",
            layers_only_case,
        ),
        LessonStep(
            "A debugger halts the unmodified firmware after each layer, and reads its output. "
            f"Layer {finding.layer} is the first that is wrong, and only in its upper half.",
            layers_only_case,
            tab_id="layers",
        ),
        LessonStep(
            "Read again, that layer's input has changed. A watchpoint on the changed bytes halts "
            "the next inference at the store.",
            faulty_case,
            focus="verdict",
        ),
        LessonStep(
            "half_size counts bytes, but it indexes 16-bit samples. The handler writes past its "
            "buffer, into the arena that follows it.",
            faulty_case,
            source_code=_format_source_lines(
                str(finding.parameters["file"]), int(finding.parameters["line"])
            ),
        ),
    ]
