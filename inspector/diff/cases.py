"""Comparing the frames of two cases."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from inspector.case.analysis import Analysis, analyse
from inspector.case.case import Case
from inspector.case.layer_comparison import compare_frame_layers, has_layers
from inspector.compare.layer_dump import bind_to_graph
from inspector.compare.result import Comparison
from inspector.core.errors import InspectorError
from inspector.core.formatting import format_count
from inspector.core.progress import Progress, ignore_progress
from inspector.diff.boxes import diff_boxes, list_box_sources, select_box_sources
from inspector.diff.result import CaptureDiff, DiffVerdict
from inspector.diff.signature import add_inferred_signature
from inspector.diff.tensors import CapturedTensors, TensorStatus, diff_tensors

_SHARED_FILE_KINDS = (("model", "signature"), ("profile",), ("labels",), ("source",), ("elf",))
_logger = logging.getLogger(__name__)


def diff_cases(
    a: Case,
    b: Case,
    frame_index_a: int | None = None,
    frame_index_b: int | None = None,
    *,
    progress: Progress = ignore_progress,
) -> CaptureDiff:
    """Compare the tensors, checksums and boxes that two cases captured with each other.

    A case that lacks a model, profile or image uses that of the other.

    Args:
        frame_index_a, frame_index_b: Counted from 0; one defaults to the other, or to 0 for a
            single frame. Without both, frames are paired in order, and the result is that of the
            first pair that differs.
        progress: Called with (steps done, step count, description).

    Raises:
        InspectorError: If a frame index is out of range; `CaptureError` if a capture is
            unreadable, and `ProfileError` if a profile conflicts with its model.
    """
    a, b = prepare_cases(a, b)
    counts = a.inputs.frame_count, b.inputs.frame_count
    given_index = frame_index_b if frame_index_a is None else frame_index_a
    notes = []
    if given_index is None:
        pairs = [(index, index) for index in range(max(min(counts), 1))]
        if counts[0] != counts[1] and min(counts):
            notes.append(
                f"A has {format_count(counts[0], 'frame')} and B has {counts[1]:,}; "
                f"those after frame {min(counts):,} were not compared."
            )
    else:
        index_a, index_b = (
            (given_index if count > 1 else 0) if index is None else index
            for index, count in zip((frame_index_a, frame_index_b), counts, strict=True)
        )
        a.inputs.check_frame_index(index_a)
        b.inputs.check_frame_index(index_b)
        pairs = [(index_a, index_b)]

    first_by_verdict: dict[DiffVerdict, CaptureDiff] = {}
    compared_count = 0
    for done, (index_a, index_b) in enumerate(pairs):
        progress(done, len(pairs), f"Frame {index_a + 1}")
        result = _diff_captured_data(analyse(a, index_a), analyse(b, index_b))
        first_by_verdict.setdefault(result.verdict, result)
        compared_count += result.verdict is not DiffVerdict.INCOMPARABLE
        if result.verdict is DiffVerdict.DIFFERENT:
            break
    else:
        result = first_by_verdict.get(DiffVerdict.SAME, result)
        if 0 < compared_count < len(pairs):
            skipped = format_count(len(pairs) - compared_count, "frame pair")
            notes.append(f"{skipped} had nothing in common.")
    result = _add_comparisons(result, progress)
    result = replace(result, notes=(*notes, *result.notes), frame_pair_count=compared_count)
    _logger.info("Compared %r", result)
    return result


def prepare_cases(a: Case, b: Case) -> tuple[Case, Case]:
    """Return both cases with what they need to read their captures."""
    a, b = inherit_context(a, b), inherit_context(b, a)
    return add_inferred_signature(a), add_inferred_signature(b)


def inherit_context(case: Case, donor: Case) -> Case:
    """Return `case` with each kind of file that it lacks, except captures, from `donor`.

    A case of only captures and images also takes the settings of `donor`.
    """
    inputs, own_kinds = case.inputs, {file.kind for file in case.inputs.files}
    kinds = {kind for group in _SHARED_FILE_KINDS if own_kinds.isdisjoint(group) for kind in group}
    if "capture" not in own_kinds:
        kinds.discard("source")  # an image would become a frame of its own
    if files := tuple(file for file in donor.inputs.files if file.kind in kinds):
        inputs = replace(inputs, files=(*files, *inputs.files))
    if not own_kinds <= {"capture", "source"}:
        return replace(case, inputs=inputs)
    if donor.inputs.outputs or donor.inputs.tables:
        tables = {**donor.inputs.tables, **inputs.tables}
        inputs = replace(inputs, outputs=inputs.outputs or donor.inputs.outputs, tables=tables)
    return replace(case, inputs=inputs, edits={**donor.edits, **case.edits})


def _diff_captured_data(a: Analysis, b: Analysis) -> CaptureDiff:
    graph = a.case.inputs.model or b.case.inputs.model
    layers = diff_tensors(_get_captured_tensors(a), _get_captured_tensors(b), graph)
    sources = select_box_sources(a, b)
    result = CaptureDiff(a, b, layers, diff_boxes(a, b, sources) if sources else (), sources)
    return replace(result, notes=tuple(_iter_notes(result)))


def _get_captured_tensors(analysis: Analysis) -> CapturedTensors:
    frame, graph = analysis.frame, analysis.case.inputs.model
    tensors = bind_to_graph(graph, frame.tensors) if graph else frame.tensors
    return CapturedTensors(tensors, frame.checksums)


def _add_comparisons(result: CaptureDiff, progress: Progress) -> CaptureDiff:
    """Check both sides against the simulator, which tells a fault from benign rounding."""

    def compare_side(analysis: Analysis) -> Comparison | None:
        if analysis.case.inputs.model and has_layers(analysis):
            with suppress(InspectorError):  # two captures are comparable without a reference
                return compare_frame_layers(analysis, progress)
        return None

    if result.first_different_layer is None:
        return result
    return replace(result, comparisons=(compare_side(result.a), compare_side(result.b)))


def _iter_notes(result: CaptureDiff) -> Iterator[str]:
    a, b = result.a, result.b
    for name, frame in (("A", a.frame), ("B", b.frame)):
        yield from (f"{name}: {loss}" for loss in frame.losses)
        if frame.has_unparsed_boxes and frame.unparsed:
            yield f"{name}: {frame.unparsed.message}"
    crcs = {
        side.frame.model_crc or (side.case.inputs.model and side.case.inputs.model.crc32)
        for side in (a, b)
    }
    if len(crcs - {None}) > 1:
        yield "A and B have different model files, so their layer numbers may not correspond."
    for layer in result.layers:
        if layer.status is TensorStatus.INCOMPARABLE:
            yield f"{layer.key} was not compared: {layer.note}."
            break
    statuses = (TensorStatus.ONLY_A, TensorStatus.ONLY_B)
    if unpaired_count := sum(layer.status in statuses for layer in result.layers):
        yield f"Not compared: {format_count(unpaired_count, 'tensor')} that only one capture holds."
    sources = result.box_sources
    if sources and sources[0] != sources[1]:
        yield f"The boxes of A are {sources[0]}, and those of B are {sources[1]}."
    elif not sources and (list_box_sources(a) or list_box_sources(b)):
        yield "Not compared: the boxes, which only one capture supplies."
