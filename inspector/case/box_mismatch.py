"""Checking a board's final boxes against the reference, from the earliest exact input."""

from dataclasses import replace

from inspector.captures.probe.assembler import ProbeFrame
from inspector.case.analysis import Analysis, analyse_frame
from inspector.case.case import Case
from inspector.core.errors import InspectorError
from inspector.core.frame import Frame
from inspector.detect.matching import BoxDifference, to_board_boxes
from inspector.sim import why_not_simulated

MISMATCH_WEIGHTS: dict[BoxDifference, int] = {
    "missed": 3,
    "extra": 3,
    "misclassified": 2,
    "moved": 1,
}
_SELECTION_KEYS = ("postprocess.conf", "postprocess.iou", "postprocess.agnostic")
_PARTIAL_OUTPUT_MESSAGE = "Only part of the output was captured."


def analyse_complete_data(case: Case, frame: Frame) -> tuple[Analysis, tuple[str, ...]]:
    """Analyse `frame` without its incomplete box list or outputs, and return that with its losses.

    Raises `InspectorError` if the remaining data gives no boxes.
    """
    losses = frame.losses
    if losses and frame.boxes and not isinstance(frame, ProbeFrame):
        # Only probe logs discard an incomplete box list; here a lost line would count as a miss.
        frame = replace(frame, boxes=None)
        if frame.tensors.keys() <= {"input"}:
            raise InspectorError(f"{losses[0]} Capture it again to count this frame.")
    analysis = analyse_frame(case, frame)
    if not all(tensor.is_complete for tensor in analysis.outputs):
        losses = losses or (_PARTIAL_OUTPUT_MESSAGE,)
        if frame.boxes is None:
            raise InspectorError(f"{losses[0]} Capture the whole tensor to count this frame.")
        analysis = analyse_frame(case, _remove_outputs(frame))
    if analysis.classes:
        raise InspectorError("A classifier has no boxes to compare or score; use a detector.")
    if analysis.detections is None and (frame.boxes is None or analysis.outputs):
        raise InspectorError(analysis.error_message)
    return analysis, losses


def analyse_against_reference(analysis: Analysis) -> Analysis:
    """Return an analysis whose `matches` pair the board's final boxes with a simulated run.

    Without an exact input or a model that can be simulated, return `analysis` itself.
    """
    frame, model = analysis.frame, analysis.case.inputs.model
    captured = frame.tensors.get("input")
    has_exact_input = (captured and captured.is_complete) or (frame.image and not frame.image.lossy)
    if not (
        analysis.from_board and analysis.detections and has_exact_input and model
    ) or why_not_simulated(model):
        return analysis
    # Boxes decoded here have known thresholds, so no other threshold may account for a difference.
    settings = {key: analysis.pipeline.get(key) for key in _SELECTION_KEYS}
    boxes = frame.boxes or replace(to_board_boxes(analysis.detections.boxes), settings=settings)
    return analyse_frame(analysis.case, replace(_remove_outputs(frame), boxes=boxes))


def _remove_outputs(frame: Frame) -> Frame:
    tensors = {key: tensor for key, tensor in frame.tensors.items() if key == "input"}
    return replace(frame, tensors=tensors, losses=())
