"""Builds the canvas overlays. All coordinates are in input pixels."""

from collections.abc import Iterator

import numpy as np

from inspector.case.analysis import Analysis
from inspector.case.background import DIFFERENCE_COLOUR, get_class_colour
from inspector.case.box_pairing import BoxPair
from inspector.core.tensor import Array
from inspector.detect import CandidateStatus, Detections
from inspector.detect.decode_trace import explain_nms_step, trace_anchor
from inspector.detect.matching import match_boxes, stack_corners, to_board_boxes
from inspector.report.overlay import (
    WHITE,
    OverlayBoxGroup,
    group_rows_by_colour,
    iter_kept_groups,
    iter_unpaired_board_groups,
)

DECODE_STAGES = ("anchors", "above", "candidates", "kept")


def get_stage_rows(detections: Detections, stage: str, class_filter: int | None) -> Array:
    """Return the indices of the `detections` rows that belong to `stage` and `class_filter`."""
    rows = {"kept": detections.kept_rows, "candidates": detections.decisions}.get(stage)
    rows = np.arange(detections.above_threshold_count) if rows is None else rows
    return rows if class_filter is None else rows[detections.class_index[rows] == class_filter]


def iter_stage_groups(
    detections: Detections, stage: str, class_filter: int | None
) -> Iterator[OverlayBoxGroup]:
    """Yield the boxes of `stage`: the kept ones labelled, and the others faint."""
    if stage == "anchors":
        is_below_threshold = detections.anchor_statuses == CandidateStatus.UNDER_THRESHOLD
        yield OverlayBoxGroup(detections.anchors.all_corners[is_below_threshold], WHITE, "dots")
    rows = get_stage_rows(detections, stage, class_filter)
    is_kept = detections.status[rows] == CandidateStatus.KEPT
    yield from _iter_faint_groups(detections, rows[~is_kept])
    yield from iter_kept_groups(detections, rows[is_kept])


def iter_nms_step_groups(detections: Detections, step: int) -> Iterator[OverlayBoxGroup]:
    """Yield the NMS state at decision `step`: pending boxes, kept boxes and the compared pair."""
    decision, decided_rows = explain_nms_step(detections, step), detections.decisions[:step]
    yield from _iter_faint_groups(detections, detections.decisions[step + 1 :])
    yield from iter_kept_groups(
        detections, decided_rows[detections.status[decided_rows] == CandidateStatus.KEPT]
    )
    box = detections.corners[[decision.row]]
    if decision.other_row is not None:
        compared_box = detections.corners[[decision.other_row]]
        intersection = np.hstack(
            (np.maximum(box, compared_box)[:, :2], np.minimum(box, compared_box)[:, 2:])
        )
        if (intersection[0, 2:] > intersection[0, :2]).all():
            yield OverlayBoxGroup(intersection, WHITE, "filled")
        yield OverlayBoxGroup(
            compared_box, get_class_colour(int(detections.class_index[decision.other_row])), "heavy"
        )
    is_suppressed = detections.status[decision.row] == CandidateStatus.SUPPRESSED
    text = f"{'suppressed' if is_suppressed else 'kept'}, IoU {decision.iou:.2f}"
    yield OverlayBoxGroup(
        box, DIFFERENCE_COLOUR if is_suppressed else WHITE, "heavy", [text], labels_below=True
    )


def iter_board_groups(analysis: Analysis, class_filter: int | None) -> Iterator[OverlayBoxGroup]:
    """Yield the board's boxes of the class `class_filter`, dashed and not paired."""
    return iter_unpaired_board_groups(analysis, class_filter)


def create_difference_groups(
    current: Detections, alternative: Detections, alternative_name: str
) -> list[OverlayBoxGroup]:
    """Return the boxes that differ between the `current` and the `alternative` settings."""
    groups = []
    for match in match_boxes(
        current.boxes, to_board_boxes(alternative.boxes), current.pipeline, tolerance_px=2
    ):
        if match.difference in ("same", "rescored"):
            continue
        box = (
            current.boxes[match.reference_index or 0]
            if match.board_index is None
            else alternative.boxes[match.board_index]
        )
        change = {"missed": "lost", "extra": "added"}.get(match.difference, match.difference)
        text = f"{current.pipeline.get_label(box.class_index)} {change} with {alternative_name}"
        groups.append(
            OverlayBoxGroup(
                stack_corners([box]).T, DIFFERENCE_COLOUR, "dashed", [text], labels_below=True
            )
        )
    return groups


def iter_pair_selection_groups(pair: BoxPair) -> Iterator[OverlayBoxGroup]:
    """Yield a tint for the boxes of `pair`, which keep their own outlines."""
    corners = stack_corners(pair.boxes).T
    yield OverlayBoxGroup(corners[:1] if pair.difference == "same" else corners, WHITE, "filled")


def iter_selection_groups(detections: Detections, anchor: int) -> Iterator[OverlayBoxGroup]:
    """Yield the box of `anchor` and the boxes that it suppressed."""
    row = detections.find_row(anchor)
    if row is not None:
        yield from _iter_faint_groups(detections, np.flatnonzero(detections.suppressed_by == row))
    trace = trace_anchor(detections, anchor)
    if trace.status != CandidateStatus.NOT_CAPTURED:
        x, y, w, h = trace.xywh
        name = f"{detections.pipeline.get_label(trace.class_index)} {trace.score:.2f}, not kept"
        labels = [] if trace.status == CandidateStatus.KEPT else [name]
        yield OverlayBoxGroup(
            np.array([[x, y, x + w, y + h]]), WHITE, "heavy", labels, labels_below=True
        )


def _iter_faint_groups(detections: Detections, rows: Array) -> Iterator[OverlayBoxGroup]:
    for colour, class_rows in group_rows_by_colour(detections, rows):
        yield OverlayBoxGroup(detections.corners[class_rows], colour, "faint")
