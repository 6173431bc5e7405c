"""Matching of reference boxes to board boxes, with the kind of difference for each pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from inspector.core.frame import BoardBox, BoardBoxes
from inspector.core.pipeline import Pipeline
from inspector.core.tensor import Array
from inspector.detect.detections import Box
from inspector.detect.nms import compute_iou

BoxDifference = Literal["same", "rescored", "moved", "misclassified", "missed", "extra"]

# Boxes with a lower IoU are treated as different objects.
_MIN_MATCH_IOU = 0.3


@dataclass(frozen=True)
class BoxMatch:
    """A pair of boxes. A missed box has no `board_index`, and an extra box no `reference_index`."""

    difference: BoxDifference
    reference_index: int | None
    board_index: int | None
    iou: float = 0.0


def stack_corners(boxes: Sequence[Box | BoardBox]) -> Array:
    """Return the (x0, y0, x1, y1) of `boxes` as [4, n]."""
    corners = np.array([box.xywh for box in boxes], np.float64).reshape(-1, 4).T.copy()
    corners[2:] += corners[:2]
    return corners


def to_board_boxes(boxes: Sequence[Box], whole_pixels: bool = False) -> BoardBoxes:
    """Convert `boxes` to the board's type, so that two reference results can be matched."""
    reported = (BoardBox(box.xywh, box.class_index, None, box.score, box.code) for box in boxes)
    return BoardBoxes(tuple(reported), whole_pixels=whole_pixels)


def match_boxes(
    reference: Sequence[Box],
    board: BoardBoxes,
    pipeline: Pipeline,
    tolerance_px: float | None = None,
) -> tuple[BoxMatch, ...]:
    """Return one match per `reference` box, in order, followed by the board's extra boxes.

    Both lists must use the same coordinates. Positions and sizes within `tolerance_px` are equal.
    The default is 1, which a different `expf` or a fused multiply-add can cause, or 2 if only the
    board truncates to whole pixels.
    """
    if tolerance_px is None:
        only_board_truncates = board.whole_pixels and pipeline.postprocess.whole_pixels == "no"
        tolerance_px = 2.0 if only_board_truncates else 1.0
    tolerance_px += board.coordinate_step
    overlap = compute_iou(stack_corners(reference)[:, :, None], stack_corners(board.boxes)[:, None])
    reference_xywh, board_xywh = (
        np.array([b.xywh for b in boxes]).reshape(-1, 4) for boxes in (reference, board.boxes)
    )
    abs_errors = np.abs(reference_xywh[:, None] - board_xywh)
    within_tolerance = (abs_errors <= tolerance_px + 1e-6).all(axis=2)

    pairs = []
    for i, j in np.argwhere(within_tolerance | (overlap >= _MIN_MATCH_IOU)).tolist():
        box, board_box = reference[i], board.boxes[j]
        difference: BoxDifference = "same"
        if not _is_same_class(box, board_box, pipeline):
            difference = "misclassified"
        elif not within_tolerance[i, j]:
            difference = "moved"
        elif not _is_same_score(box, board_box, board.score_step):
            difference = "rescored"
        pairs.append(BoxMatch(difference, i, j, float(overlap[i, j])))

    by_reference_index: dict[int | None, BoxMatch] = {}
    matched_board_indices = set()
    for pair in sorted(pairs, key=lambda pair: (pair.difference != "same", -pair.iou)):
        if (
            pair.reference_index not in by_reference_index
            and pair.board_index not in matched_board_indices
        ):
            by_reference_index[pair.reference_index] = pair
            matched_board_indices.add(pair.board_index)
    return (
        *(by_reference_index.get(i) or BoxMatch("missed", i, None) for i in range(len(reference))),
        *(
            BoxMatch("extra", None, j)
            for j in range(len(board.boxes))
            if j not in matched_board_indices
        ),
    )


def are_all_same(matches: Sequence[BoxMatch]) -> bool:
    return all(match.difference == "same" for match in matches)


def _is_same_class(box: Box, board_box: BoardBox, pipeline: Pipeline) -> bool:
    if board_box.class_index is not None:
        return board_box.class_index == box.class_index
    if board_box.label is None or not pipeline.labels:
        return True
    return board_box.label.casefold() == pipeline.get_label(box.class_index).casefold()


def _is_same_score(box: Box, board_box: BoardBox, score_step: float) -> bool:
    if box.code is not None and board_box.code is not None:
        return box.code == board_box.code
    return board_box.score is None or abs(board_box.score - box.score) <= max(score_step, 1e-4)
