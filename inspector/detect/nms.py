"""Non-maximum suppression. Boxes are [4, n] of x0, y0, x1, y1 in float64, best first."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from inspector.core.tensor import Array

SOFT_SIGMA = 0.1
SOFT_MIN_SCORE = 0.1

# Greedy NMS processes boxes in blocks, which bounds its memory on a noisy frame.
_BLOCK_BOX_COUNT = 512
# Groups are offset along x by more than any input width, so that they never overlap.
_GROUP_OFFSET_PX = 65536.0


@dataclass(frozen=True)
class NmsResult:
    """The index of the box that suppressed each box, or −1.

    `order` (of the decisions), `scores` and `corners` are set only by a method that changes them.
    """

    suppressed_by: Array
    order: Array | None = None
    scores: Array | None = None
    corners: Array | None = None


def compute_iou(first: Array, second: Array) -> Array:
    """Return the IoU of corner arrays of shape [4, ...], which broadcast. Two empty boxes give 0.

    For integer coordinates, `compute_iou(...) > num / den` equals the firmware's test
    `inter × den > union × num`: equal fractions round identically, and unequal ones differ by far
    more than the rounding error.
    """
    overlap_sizes = np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])
    np.maximum(overlap_sizes, 0, out=overlap_sizes)
    intersection = overlap_sizes[0] * overlap_sizes[1]
    first_sizes, second_sizes = first[2:] - first[:2], second[2:] - second[:2]
    union = first_sizes[0] * first_sizes[1] + second_sizes[0] * second_sizes[1] - intersection
    result: Array = intersection / np.maximum(union, 1e-300)
    return result


def apply_overlap_convention(corners: Array, overlap: str) -> Array:
    """Convert `corners` [n, 4] to the boxes [4, n] that the vendor convention `overlap` uses."""
    boxes = corners.T
    if overlap == "plus-one":
        return np.concatenate((boxes[:2], boxes[2:] + 1))
    if overlap != "plain":
        half = np.tile(boxes[2:] - boxes[:2], (2, 1)) / 2
        boxes = boxes + half if overlap == "centre-as-corner" else boxes - half
    return boxes


def _find_nearby_pairs(boxes: Array, groups: Array, width_fraction: float) -> tuple[Array, Array]:
    """Return the index pairs (higher ranked, lower ranked) that may overlap within a group.

    In each pair, one box starts within `width_fraction` of the other's width from its left edge.
    """
    left = boxes[0] + groups * _GROUP_OFFSET_PX
    order = left.argsort()
    search_limits = left + (boxes[2] - boxes[0]) * width_fraction + 1e-3
    stops = left.take(order).searchsorted(search_limits.take(order))
    counts = stops - np.arange(1, len(order) + 1)
    totals = counts.cumsum()
    first = order.repeat(counts)
    second = order.take(np.arange(totals[-1]) + (stops - totals).repeat(counts))
    return np.minimum(first, second), np.maximum(first, second)


def _suppress_block(boxes: Array, groups: Array, iou_threshold: float) -> Array:
    """Return for each box the first kept box whose IoU exceeds `iou_threshold`, or −1."""
    # An IoU above the threshold requires the boxes to share more than that fraction of each width.
    higher_ranked, lower_ranked = _find_nearby_pairs(boxes, groups, 1 - iou_threshold)
    boxes = np.ascontiguousarray(boxes)
    # mode="clip" only skips the bounds check.
    overlap = compute_iou(
        boxes.take(higher_ranked, 1, mode="clip"), boxes.take(lower_ranked, 1, mode="clip")
    )
    over_threshold = (overlap > iou_threshold).nonzero()[0]
    higher_ranked = higher_ranked.take(over_threshold)
    lower_ranked = lower_ranked.take(over_threshold)
    # A box is kept if no kept box suppresses it. Each pass resolves one more link of the longest
    # suppression chain, so a few passes converge to the result of the sequential algorithm.
    suppressed_indices, previous = lower_ranked, b""
    while True:
        is_suppressed = np.zeros(len(groups), bool)
        is_suppressed[suppressed_indices] = True
        if is_suppressed.tobytes() == previous:
            break
        previous, is_active_pair = is_suppressed.tobytes(), ~is_suppressed.take(higher_ranked)
        suppressed_indices = lower_ranked[is_active_pair]
    suppressor = is_suppressed * len(groups) - ~is_suppressed
    np.minimum.at(suppressor, suppressed_indices, higher_ranked[is_active_pair])
    return np.asarray(suppressor)


def suppress_greedy(boxes: Array, scores: Array, groups: Array, iou_threshold: float) -> NmsResult:
    """Suppress each box whose IoU with a kept box of its group exceeds `iou_threshold`."""
    if 0 < len(scores) <= _BLOCK_BOX_COUNT:
        return NmsResult(_suppress_block(boxes, groups, iou_threshold))
    suppressed_by = np.full(len(scores), -1)
    pending = np.arange(len(scores))
    while len(pending):
        block, pending = pending[:_BLOCK_BOX_COUNT], pending[_BLOCK_BOX_COUNT:]
        suppressor = _suppress_block(boxes.take(block, axis=1), groups[block], iou_threshold)
        is_suppressed = suppressor >= 0
        suppressed_by[block[is_suppressed]] = block[suppressor[is_suppressed]]
        pending = _suppress_pending(
            boxes, groups, iou_threshold, block[~is_suppressed], pending, suppressed_by
        )
    return NmsResult(suppressed_by)


def _suppress_pending(
    boxes: Array,
    groups: Array,
    iou_threshold: float,
    kept: Array,
    pending: Array,
    suppressed_by: Array,
) -> Array:
    """Update `suppressed_by` for `pending` boxes that `kept` boxes suppress; return the rest."""
    for group in np.unique(groups[kept]):
        kept_in_group = kept[groups[kept] == group]
        pending_in_group = pending[groups[pending] == group]
        for start in range(0, len(kept_in_group), 16):
            batch = kept_in_group[start : start + 16]
            over_threshold = (
                compute_iou(boxes[:, batch, None], boxes.take(pending_in_group, axis=1)[:, None])
                > iou_threshold
            )
            is_suppressed = over_threshold.any(axis=0)
            suppressed_by[pending_in_group[is_suppressed]] = batch[
                over_threshold[:, is_suppressed].argmax(axis=0)
            ]
            pending_in_group = pending_in_group[~is_suppressed]
    result: Array = pending[suppressed_by[pending] < 0]
    return result


def suppress_soft(boxes: Array, scores: Array, groups: Array, iou_threshold: float) -> NmsResult:
    """Apply OpenMV's soft NMS: decay scores by IoU, and drop those below `SOFT_MIN_SCORE`."""
    scores = scores.astype(np.float64)
    suppressed_by = np.full(len(scores), -1)
    order: list[int] = []
    pending = np.arange(len(scores))
    while len(pending):
        best = pending[scores[pending].argmax()]
        pending = pending[pending != best]
        pending_in_group = pending[groups[pending] == groups[best]]
        overlap = compute_iou(boxes[:, best, None], boxes.take(pending_in_group, axis=1))
        scores[pending_in_group] *= np.exp(-(overlap**2) / SOFT_SIGMA)
        below_min_score = scores[pending_in_group] < SOFT_MIN_SCORE
        suppressed_by[pending_in_group[below_min_score]] = best
        order += [best, *pending_in_group[below_min_score]]
        pending = pending[suppressed_by[pending] < 0]
    return NmsResult(suppressed_by, np.array(order, np.intp), scores)


def merge_touching(boxes: Array, scores: Array, groups: Array, iou_threshold: float) -> NmsResult:
    """Merge touching boxes into the highest-scoring one, as Edge Impulse does for FOMO."""
    root = np.arange(len(scores))
    if not len(root):
        return skip_suppression(boxes, scores, groups, iou_threshold)
    first, second = _find_nearby_pairs(boxes, groups, 1)
    vertical_distance = np.maximum(boxes[1, first], boxes[1, second]) - np.minimum(
        boxes[3, first], boxes[3, second]
    )
    first, second = first[vertical_distance < 1e-3], second[vertical_distance < 1e-3]
    while (root[first] != root[second]).any():
        np.minimum.at(root, first, root[second])
        np.minimum.at(root, second, root[first])
        root = root[root]
    corners = boxes.T.copy()
    np.minimum.at(corners[:, :2], root, boxes[:2].T)
    np.maximum.at(corners[:, 2:], root, boxes[2:].T)
    suppressed_by = np.where(root == np.arange(len(root)), -1, root)
    return NmsResult(suppressed_by, corners=corners)


def skip_suppression(boxes: Array, scores: Array, groups: Array, iou_threshold: float) -> NmsResult:
    return NmsResult(np.full(len(scores), -1))


METHODS: Mapping[str, Callable[[Array, Array, Array, float], NmsResult]] = {
    "greedy": suppress_greedy,
    "soft": suppress_soft,
    "merge": merge_touching,
    "none": skip_suppression,
}
"""Each takes boxes [4, n], scores [n], group ids [n] and the IoU threshold. Only boxes of the same
group suppress each other."""
