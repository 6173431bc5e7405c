"""The findings that only a debugger can make."""

from collections.abc import Iterator

from inspector.case.debugger_record import RecordedFinding
from inspector.core.formatting import format_count
from inspector.debugger.capture import ByteDifference, Capture
from inspector.debugger.writer import MAX_INFERENCE_COUNT, Writer

NO_WRITER_NOTE = (
    f"No instruction overwrote the faulty bytes in up to {MAX_INFERENCE_COUNT} more inferences. "
    "A watchpoint does not see DMA, an NPU or another core."
)
NO_OVERWRITE_NOTE = "No tensor was overwritten, so there is no writer to find."
_MAX_LISTED_LAYER_COUNT = 8


def list_findings(capture: Capture, writer: Writer | None) -> tuple[RecordedFinding, ...]:
    return tuple(sorted(_iter_findings(capture, writer), key=lambda finding: finding.layer))


def _iter_findings(capture: Capture, writer: Writer | None) -> Iterator[RecordedFinding]:
    if capture.weight_differences:
        first, *others = capture.weight_differences
        message = (
            f"the weights of layer {first.layer} differ from the model file in {_locate(first)}"
        )
        if layers := sorted({other.layer for other in others} - {first.layer}):
            message += f", and so do those of {format_count(len(layers), 'more layer')}: "
            message += ", ".join(map(str, layers[:_MAX_LISTED_LAYER_COUNT]))
        address = int(first.addresses[0])
        yield RecordedFinding("weights-corrupt", message, first.layer, {"address": address})
    if difference := capture.overwrite or (writer and capture.wrong_output):
        moment = "before that layer had read it" if capture.overwrite else "while it was written"
        role = "input" if capture.overwrite else "output"
        message = (
            f"the {role} of layer {difference.layer} ({difference.key}) was overwritten"
            f"{_describe_writer(writer) if writer else ''}: {_locate(difference)}, {moment}"
        )
        parameters: dict[str, int | str] = {"address": int(difference.addresses[0])}
        if writer and writer.location and writer.location.file:
            parameters |= {"file": writer.location.file, "line": writer.location.line}
        fix = (
            "Correct that store's address or length, or move its buffer out of the arena."
            if writer
            else "Attach again with Find the writer (--find-writer), which names the code."
        )
        yield RecordedFinding("memory-overwrite", message, difference.layer, parameters, fix)


def _locate(difference: ByteDifference) -> str:
    addresses = difference.addresses
    return f"{format_count(len(addresses), 'byte')} from {addresses[0]:#010x}"


def _describe_writer(writer: Writer) -> str:
    text = f" by {writer.location or f'the instruction at {writer.pc:#010x}'}"
    text += "" if writer.is_precise else " or just before"
    text += f", called from {writer.caller}" if writer.caller else ""
    return text + (f", in the interrupt {writer.interrupt}" if writer.interrupt else "")
