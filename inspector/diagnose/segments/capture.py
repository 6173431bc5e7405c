"""The integrity of the capture: what was lost, ignored or not parsed, and whether it crashed."""

from contextlib import suppress

from inspector.core.errors import InspectorError
from inspector.core.notes import NoteKind
from inspector.detect import decode
from inspector.diagnose.catalogue.capture import CRASH
from inspector.diagnose.context import CheckResults, DiagnosisContext
from inspector.diagnose.result import InconclusiveReason, NextCapture, Remark, Stage, StageResult


def check_capture(context: DiagnosisContext) -> CheckResults:
    frame = context.frame
    yield from map(Remark, frame.losses)
    yield from (
        Remark(note.message) for note in frame.notes if note.kind is not NoteKind.LAYER_MISMATCH
    )
    if context.crash_message:
        yield CRASH.create_finding(context.crash_message, proven=True)
    if frame.losses:
        # The message on an unparsed line locates the loss.
        message = frame.losses[0] + (f" {frame.unparsed.message}" if frame.unparsed else "")
        yield InconclusiveReason(message, NextCapture.COMPLETE_FRAME, is_primary=True)


def check_completeness(context: DiagnosisContext) -> CheckResults:
    """Prevent a healthy verdict if part of the frame was lost, ignored or not parsed."""
    frame, unparsed = context.frame, context.frame.unparsed
    if mismatch := next((note for note in frame.notes if note.is_mismatch), None):
        yield InconclusiveReason(
            mismatch.message, "That tensor again, complete and from this model."
        )
    if unparsed and unparsed.is_zero_count and context.decodable_outputs:
        with suppress(InspectorError):
            if not decode(context.decodable_outputs, context.pipeline).boxes:
                unparsed = None  # "0 objects" agrees with the reference
    if unparsed:
        yield Remark(unparsed.message)
        yield InconclusiveReason(unparsed.message, unparsed.remedy, is_primary=True)
    if defect := next(iter(frame.losses), unparsed and unparsed.message):
        yield StageResult.create_unchecked(Stage.CAPTURE, defect)
    elif frame.tensors or frame.boxes is not None or frame.checksums:
        yield StageResult.create_passed(Stage.CAPTURE, "Nothing is known to be lost or overwritten")
