"""Firmware-style decoding, NMS and mapping. A box is a row of cx, cy, w, h, score and class."""

from dataclasses import dataclass

import numpy as np

from testkit.trials.camera import Placement
from testkit.trials.splits import ModelSpec

TIE_ORDERS = ("earlier", "later", "unstable")


@dataclass(frozen=True)
class Decoder:
    """The constants of a decoder. Every default is correct."""

    uses_class_score: bool = False
    """Whether the score is objectness times the class score, in heads that have both."""
    extra_sigmoids: int = 0
    cell_offset: float = 0
    stride_factor: float = 1
    anchor_factor: float = 1
    anchor_rotation: int = 0
    swaps_row_and_column: bool = False
    exponent_base: float = np.e


@dataclass(frozen=True)
class Selection:
    conf: float = 0.25
    iou: float = 0.45
    is_agnostic: bool = False
    tie_order: str = "earlier"
    clips: bool = True
    truncates: bool = False
    """Whether boxes become integers before NMS."""
    max_candidates: int | None = None
    keeps_lowest_score: bool = False
    sorts: bool = True


def decode_outputs(outputs, model: ModelSpec, input_size, decoder: Decoder, conf: float):
    """Return one box for each anchor, in input pixels, from the dequantized `outputs`."""
    width, height = input_size
    if model.head == "fomo":
        return _merge_cells(outputs[0][0, :, :, 1], width, conf, decoder)
    if model.head == "blazeface":
        return _decode_blazeface(outputs, width, decoder)
    if model.head in ("yolov2", "yolov3"):
        grids = sorted(outputs, key=lambda grid: -grid.size)
        return np.concatenate(
            [
                _decode_grid(grid[0], anchors, model.head == "yolov2", width, decoder)
                for grid, anchors in zip(grids, model.anchors, strict=True)
            ]
        )
    if model.head == "yolov5":  # Swift-YOLO: pixels, and scores in percent
        rows = outputs[0][0]
        scores = rows[:, 4] / 100 * (rows[:, 5] / 100 if decoder.uses_class_score else 1)
        scores = _apply_sigmoids(scores, decoder.extra_sigmoids)
        return np.column_stack([rows[:, :4], scores, np.zeros(len(rows))])
    rows = outputs[0][0].T
    scores = _apply_sigmoids(rows[:, 4:].max(1), decoder.extra_sigmoids)
    geometry = rows[:, :4] * [width, height, width, height]
    return np.column_stack([geometry, scores, rows[:, 4:].argmax(1)])


def _apply_sigmoids(values, count: int):
    for _ in range(count):
        values = 1 / (1 + np.exp(-np.clip(values, -80, 80)))
    return values


def _list_cells(side: int, anchor_count: int, decoder: Decoder):
    rows, columns = np.divmod(np.arange(side * side).repeat(anchor_count), side)
    cells = [rows, columns] if decoder.swaps_row_and_column else [columns, rows]
    return np.column_stack(cells) + decoder.cell_offset


def _decode_grid(grid, anchors, has_cell_anchors: bool, width: int, decoder: Decoder):
    side, sigmoid_count = len(grid), 1 + decoder.extra_sigmoids
    rows, stride = grid.reshape(side * side * len(anchors), -1), width / side
    centres = _list_cells(side, len(anchors), decoder) + _apply_sigmoids(rows[:, :2], 1)
    priors = np.tile(np.roll(anchors, decoder.anchor_rotation, 0), (side * side, 1))
    priors = priors * decoder.anchor_factor * (stride if has_cell_anchors else 1)
    scores = _apply_sigmoids(rows[:, 4], sigmoid_count)
    if decoder.uses_class_score and not has_cell_anchors:  # YOLOv2's softmax of one class is 1.
        scores = scores * _apply_sigmoids(rows[:, 5], sigmoid_count)
    sizes = priors * decoder.exponent_base ** np.minimum(rows[:, 2:4], 20)
    centres = centres * stride * decoder.stride_factor
    return np.column_stack([centres, sizes, scores, np.zeros(len(rows))])


def _decode_blazeface(outputs, width: int, decoder: Decoder):
    by_shape, boxes = {output.shape[1:]: output[0] for output in outputs}, []
    for side, anchor_count in ((16, 2), (8, 6)):
        rows, logits = (by_shape[side * side * anchor_count, depth] for depth in (16, 1))
        stride = width / side * decoder.stride_factor
        centres = (_list_cells(side, anchor_count, decoder) + 0.5) * stride + rows[:, :2]
        scores = _apply_sigmoids(logits, 1 + decoder.extra_sigmoids)
        boxes.append(np.column_stack([centres, rows[:, 2:4], scores, np.zeros(len(rows))]))
    return np.concatenate(boxes)


def _merge_cells(scores, width: int, conf: float, decoder: Decoder):
    """Return a box for each 8-connected group of FOMO cells whose scores reach `conf`."""
    scores = scores.T if decoder.swaps_row_and_column else scores
    remaining, boxes = [tuple(cell) for cell in np.argwhere(scores >= conf)], []
    stride = width / len(scores) * decoder.stride_factor
    while remaining:
        group = [remaining.pop(0)]
        for row, column in group:
            adjacent = [c for c in remaining if abs(c[0] - row) < 2 and abs(c[1] - column) < 2]
            remaining = [cell for cell in remaining if cell not in adjacent]
            group.extend(adjacent)
        low, high = np.min(group, 0)[::-1], np.max(group, 0)[::-1] + 1
        centre = ((low + high) / 2 + decoder.cell_offset) * stride
        boxes.append([*centre, *(high - low) * stride, max(scores[cell] for cell in group), 0])
    return np.reshape(boxes, (-1, 6))


def convert_to_corners(boxes):
    return np.hstack([boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2])


def compute_ious(first, second):
    """Return the matrix of IoUs between the boxes of `first` and those of `second`."""
    a, b = convert_to_corners(first)[:, None], convert_to_corners(second)[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    intersections = sides.clip(0).prod(-1)
    unions = first[:, None, 2:4].prod(-1) + second[None, :, 2:4].prod(-1) - intersections
    return intersections / np.maximum(unions, 1e-9)


def select_boxes(boxes, input_size, selection: Selection):
    """Apply the threshold and greedy NMS."""
    boxes = boxes[boxes[:, 4] >= selection.conf]
    corners = convert_to_corners(boxes)
    if selection.clips:
        corners = corners.clip(0, input_size * 2)
    origins, sizes = corners[:, :2], corners[:, 2:] - corners[:, :2]
    if selection.truncates:
        origins, sizes = np.trunc(origins), np.trunc(sizes)
    boxes = np.hstack([origins + sizes / 2, sizes, boxes[:, 4:]])[(sizes > 0).all(1)]
    tie_keys = {
        "earlier": np.arange(len(boxes)),
        "later": -np.arange(len(boxes)),
        "unstable": np.random.default_rng(0).permutation(len(boxes)),
    }[selection.tie_order]
    if selection.sorts:
        scores = boxes[:, 4] if selection.keeps_lowest_score else -boxes[:, 4]
        boxes = boxes[np.lexsort((tie_keys, scores))]
    boxes, kept = boxes[: selection.max_candidates], []
    while len(boxes):
        best, boxes = boxes[:1], boxes[1:]
        kept.append(best[0])
        competes = selection.is_agnostic | (boxes[:, 5] == best[0, 5])
        boxes = boxes[~(competes & (compute_ious(best, boxes)[0] > selection.iou))]
    return np.reshape(kept, (-1, 6))


def map_to_frame(boxes, placement: Placement):
    source, target = np.array(placement.source), np.array(placement.target)
    scale = source[2:] / target[2:]
    centres = (boxes[:, :2] - target[:2]) * scale + source[:2]
    return np.hstack([centres, boxes[:, 2:4] * scale, boxes[:, 4:]])
