"""Attaching to a target: capture one inference, and diagnose it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from inspector.case.case import Case
from inspector.case.debugger_record import DebuggerRecord, apply_record, create_capture_file
from inspector.case.diagnosis import diagnose_case
from inspector.case.input_file import InputFile, load_input_file
from inspector.core.errors import InspectorError, LinkError
from inspector.core.progress import Progress, ignore_progress
from inspector.debugger import findings
from inspector.debugger.capture import Capture, InferenceReader
from inspector.debugger.emulator import DEFAULT_BOOT, serve_emulated_board
from inspector.debugger.firmware import check_running_firmware
from inspector.debugger.layout import AttachOptions, RuntimeLayout
from inspector.debugger.runtimes import RUNTIMES, select_runtime
from inspector.debugger.target import TargetTimeoutError, connect_target
from inspector.debugger.writer import Writer, find_writer
from inspector.diagnose.result import Diagnosis, FrameState
from inspector.live.sources import EMULATOR, iter_input_tensors
from inspector.target.build import get_bundled_image_path
from inspector.target.job import Boot

CAPTURE_NAME = "debugger"
_NOT_RESTORED_MESSAGE = "The core may still be halted, with a breakpoint set; restart the server."
_DEFAULT_OPTIONS = AttachOptions()


@dataclass(frozen=True, eq=False)
class AttachResult:
    """`case` holds the model and the captured tensors.

    `error_message` is set if the capture ended early; `case` then holds what had been read.
    """

    case: Case
    diagnosis: Diagnosis
    runtime: str
    transferred_byte_count: int
    record: DebuggerRecord
    writer: Writer | None = None
    error_message: str | None = None

    def __repr__(self) -> str:
        return f"<AttachResult runtime={self.runtime!r} verdict='{self.diagnosis.verdict}'>"

    def to_json(self) -> dict[str, object]:
        return self.diagnosis.to_json() | {
            "runtime": self.runtime,
            "bytes_transferred": self.transferred_byte_count,
            "writer": self.writer and self.writer.to_json(),
            "error": self.error_message,
        }


def attach_debugger(
    server: str,
    case: Case,
    options: AttachOptions = _DEFAULT_OPTIONS,
    *,
    progress: Progress = ignore_progress,
    boot: Boot = DEFAULT_BOOT,
) -> AttachResult:
    """Capture the next inference through a GDB server, and diagnose it.

    Args:
        server: HOST:PORT, or "emulator" to start the emulated board with the options in `boot`.
        case: The firmware's ELF, and optionally the model, the image and settings.

    Raises:
        InspectorError: If nothing could be captured; `LinkError` if the server or the target is
            the cause.
    """
    if server == EMULATOR:
        case = case.with_files([load_input_file(get_bundled_image_path(), "elf")])
        with serve_emulated_board(case, boot) as address:
            return attach_debugger(address, case, options, progress=progress)
    if options.inject and not case.inputs.get_files("source"):
        raise InspectorError("There is nothing to inject; add an image or a clip.")
    runtime, capture = select_runtime(case, options), Capture()
    step = 0, 1, "Waiting for an inference"

    def report_progress(completed_count: int, total_count: int, description: str) -> None:
        nonlocal step
        step = completed_count, total_count, description

    def poll() -> None:
        progress(*step)

    writer, error_message = None, None
    with connect_target(server, options.timeout, poll, options.final_state) as target:
        try:
            if case.inputs.elf:
                check_running_firmware(target, case.inputs.elf)
            layout = RUNTIMES[runtime].find_layout(target, case, options)
            if layout.graph and not case.inputs.model:
                case = case.with_files([InputFile.from_graph(layout.graph)])
            rounding = case.pipeline.network.rounding
            reader = InferenceReader(
                target, layout, capture, rounding, options.all_layers, report_progress
            )
            reader.read_inference(_compute_injected_inputs(case, layout) if options.inject else {})
            if options.check_weights:
                reader.compare_weights()
            if options.find_writer and (difference := capture.overwrite or capture.wrong_output):
                writer = find_writer(target, layout, case.inputs.elf, difference, report_progress)
        except LinkError as error:
            error_message = _describe_error(error, case, capture)
            if not capture.contents:
                raise LinkError(error_message) from error
    notes = []
    if not target.is_restored:
        error_message = f"{error_message or ''} {_NOT_RESTORED_MESSAGE}".strip()
    if options.find_writer and not (writer or error_message):
        notes += [findings.NO_WRITER_NOTE if capture.wrong_output else findings.NO_OVERWRITE_NOTE]
    record = DebuggerRecord(
        findings.list_findings(capture, writer),
        capture.faulty_layer,
        tuple(notes),
        error_message,
        case.inputs.model.crc32 if case.inputs.model else None,
    )
    case = _add_capture(case, capture, record)
    # The raw files of the generic runtime cannot hold the record.
    diagnosis = apply_record(diagnose_case(case, progress=progress), record)
    diagnosis = replace(diagnosis, frame_counts={FrameState(diagnosis.verdict): 1})
    return AttachResult(
        case, diagnosis, runtime, target.transferred_byte_count, record, writer, error_message
    )


def _compute_injected_inputs(case: Case, layout: RuntimeLayout) -> Mapping[str, bytes]:
    values, inputs = next(iter_input_tensors(case)), case.inputs
    mapping = inputs.board_input_mapping or (inputs.pairing.inputs[0] if inputs.pairing else None)
    if mapping and layout.graph is None:
        values = mapping.to_deployed(values)
    if not layout.inputs or not layout.inputs[0].matches_array(values):
        raise InspectorError("Injection needs the input tensor's location; give --input.")
    return {layout.inputs[0].key: layout.inputs[0].to_memory_order(values).tobytes()}


def _describe_error(error: LinkError, case: Case, capture: Capture) -> str:
    if not isinstance(error, TargetTimeoutError):
        return str(error)
    location = case.inputs.elf and case.inputs.elf.locate(error.pc)
    problem = "The inference did not continue" if capture.contents else "No inference started"
    return (
        f"{problem} within {error.timeout:g} s, and the core is at "
        f"{location or f'{error.pc:#010x}'}; trigger one, or raise --timeout."
    )


def _add_capture(case: Case, capture: Capture, record: DebuggerRecord) -> Case:
    """Replace the case's captures. Raw bytes are bound later, in the board's own format."""
    files = (
        [create_capture_file(f"{CAPTURE_NAME}.npz", capture.arrays, record)]
        if capture.arrays
        else [
            InputFile(f"{CAPTURE_NAME}/{key}.bin", "capture", content)
            for key, content in capture.contents.items()
        ]
    )
    sources = case.inputs.get_files("source")[1:]
    kept = tuple(f for f in case.inputs.files if f.kind != "capture" and f not in sources)
    inputs = replace(case.inputs, files=kept, external_frames=None)
    return replace(case, inputs=inputs).with_files(files)
