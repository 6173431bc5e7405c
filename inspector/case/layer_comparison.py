"""Comparing a frame's layers with the simulator, and measuring one layer's effect on detections."""

import logging
import threading
from dataclasses import replace

from cachetools import FIFOCache

from inspector.case.analysis import Analysis, analyse_frame
from inspector.case.case import Case
from inspector.case.conversion import select_frame
from inspector.case.opening import FileArgument, open_source_case
from inspector.compare.layers import compare_tensors, compute_checksum
from inspector.compare.npu.arena import check_arena
from inspector.compare.result import Comparison
from inspector.core.errors import InspectorError
from inspector.core.frame import Frame
from inspector.core.progress import Progress, ignore_progress
from inspector.core.verdict import Verdict
from inspector.detect.matching import are_all_same, match_boxes, to_board_boxes
from inspector.model import Graph
from inspector.sim import why_not_simulated

_comparison_cache: FIFOCache[tuple[object, ...], Comparison] = FIFOCache(maxsize=1)
_lock = threading.Lock()
_logger = logging.getLogger(__name__)


def compare_layers(
    case: Case,
    frame_index: int | None = None,
    *,
    source: FileArgument | None = None,
    progress: Progress = ignore_progress,
) -> Comparison:
    """Compare each captured layer with the simulator's result from the board's own inputs to it.

    Args:
        frame_index: Counted from 0. By default the result is that of the first faulty frame, else
            of the first undecided one, so it is healthy only if every frame is.
        source: The image or input tensor that the board was given, if the case lacks it. A
            captured input tensor overrides it.
        progress: Called with (steps done, step count, description).

    Raises:
        InspectorError: If the case has no model or no frame; `CaptureError` if a capture is
            unreadable, and `ProfileError` if the profile conflicts with the model.
    """
    inputs = case.inputs
    inputs.check_frame_index(frame_index or 0)
    source_frame = select_frame(open_source_case(case, source).inputs, 1) if source else None
    first_by_verdict: dict[str, Comparison] = {}
    for index in range(inputs.frame_count) if frame_index is None else [frame_index]:
        frame = inputs.get_frame(index)
        if source_frame:
            tensors = {**source_frame.tensors, **frame.tensors}
            frame = replace(frame, source=source_frame.source, tensors=tensors)
        analysis = Analysis(case, frame, case.get_frame_pipeline(frame))
        comparison = replace(compare_frame_layers(analysis, progress), frame_index=index)
        _logger.info("Compared %r", comparison)
        if comparison.verdict is Verdict.FAULTY:
            return comparison
        first_by_verdict.setdefault(comparison.verdict, comparison)
    return first_by_verdict.get(Verdict.UNDECIDED) or first_by_verdict[Verdict.HEALTHY]


def get_comparison_key(analysis: Analysis) -> tuple[object, ...]:
    """Return a cache key with everything that a comparison depends on."""
    pipeline = analysis.pipeline
    model = analysis.case.inputs.model
    return model, analysis.frame, pipeline.inference_settings


def compare_frame_layers(analysis: Analysis, progress: Progress = ignore_progress) -> Comparison:
    """Compare the captured layers. The last result is cached, and concurrent calls serialize."""
    model, key = analysis.case.inputs.require_model(), get_comparison_key(analysis)
    with _lock:
        if key not in _comparison_cache:
            _comparison_cache.clear()  # frees the old tensors before new ones are allocated
            comparison = _compute_comparison(model, analysis, progress)
            defects = list_capture_defects(analysis.frame)
            _comparison_cache[key] = replace(comparison, capture_defects=defects)
        return _comparison_cache[key]


def list_capture_defects(frame: Frame) -> tuple[str, ...]:
    """Return the messages on lost data, rejected data or a crash, each of which prevents a pass."""
    crash = ("The frame holds a fault report.",) if frame.fault_registers else ()
    return (*crash, *frame.losses, *(note.message for note in frame.notes if note.is_mismatch))


def has_layers(analysis: Analysis) -> bool:
    """Return whether the frame has a tensor or a checksum other than the input's."""
    return bool((analysis.frame.tensors.keys() | analysis.frame.checksums.keys()) - {"input"})


def _compute_comparison(model: Graph, analysis: Analysis, progress: Progress) -> Comparison:
    frame, pipeline, input_values = analysis.frame, analysis.pipeline, analysis.compute_input()
    board_input = frame.tensors.get("input")
    if (
        input_values is not None
        and not (board_input and board_input.is_complete)
        and frame.checksums.keys() - frame.tensors.keys() - {"input"}
        and frame.checksums.get("input") not in (None, compute_checksum(input_values))
    ):
        raise InspectorError(
            "The checksum of the board's input differs from that of the preprocessed image; add "
            "the board's input tensor, or send the board a test image."
        )
    comparison = compare_tensors(
        model,
        frame.tensors,
        input_values,
        pipeline.network.rounding,
        progress,
        checksums=frame.checksums,
        image=(frame.image.pixels, pipeline.input) if frame.image else None,
    )
    return _add_arena_result(comparison, analysis)


def _add_arena_result(comparison: Comparison, analysis: Analysis) -> Comparison:
    """Add what a compiled model's arena shows to the note of the first layer that differs."""
    graph, index = analysis.case.inputs.models.get("deployed"), comparison.first_problem_layer
    content, values = analysis.frame.npu_arena, comparison.estimated.get("input")
    if not (graph and content) or index is None or values is None or why_not_simulated(graph):
        return comparison
    message = check_arena(graph, values, content, comparison.rounding).message
    layers = list(comparison.layers)
    layers[index] = replace(layers[index], note=f"{layers[index].note} On that input, {message}.")
    return replace(comparison, layers=tuple(layers))


def splice_layer(
    analysis: Analysis, comparison: Comparison, layer: int, progress: Progress = ignore_progress
) -> tuple[Analysis, str]:
    """Substitute the board's output of `layer` into the reference run.

    Return the reference analysis, whose board boxes are the result of that substitution, and a
    sentence on what changed.
    """

    def analyse_outputs(spliced_layer: int | None) -> Analysis:
        tensors = {
            tensor.spec.key: tensor for tensor in comparison.outputs(spliced_layer, progress)
        }
        return analyse_frame(analysis.case, replace(analysis.frame, tensors=tensors))

    reference, spliced = analyse_outputs(None), analyse_outputs(layer)
    prefix = f"With the board's layer {layer} substituted into the reference run,"
    if reference.classes and spliced.classes:
        before, after = reference.classes[0], spliced.classes[0]
        return reference, (
            f"{prefix} the best class is {after.label} at {after.score:.3f}; "
            f"without it, {before.label} at {before.score:.3f}."
        )
    if reference.detections is None or spliced.detections is None:
        return reference, reference.error_message
    boxes = to_board_boxes(spliced.detections.boxes)
    matches = match_boxes(reference.detections.boxes, boxes, reference.pipeline)
    kinds = [match.difference for match in matches if match.difference != "same"]
    counts = ", ".join(f"{kinds.count(kind)} {kind}" for kind in dict.fromkeys(kinds))
    effect = "no box changes" if are_all_same(matches) else f"boxes change: {counts}"
    return replace(reference, frame=replace(reference.frame, boxes=boxes)), f"{prefix} {effect}."
