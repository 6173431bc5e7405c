"""Scalar decoders that follow each vendor's post-processing, for real outputs without a batch axis.

Each yields (score, class, (cx, cy, w, h) in input pixels, extra fields) for every anchor.
"""

import math

import numpy as np

from tests.detect.reference_decoder import compute_intersection_and_union


def apply_sigmoid(x):
    return 1 / (1 + math.exp(-x))


def decode_ultralytics(outputs, size, class_count):
    """Ultralytics' non_max_suppression: box, class scores, then the task's extra fields."""
    (matrix,) = (output for output in outputs if output.ndim == 2)
    for column in matrix.T:
        scores = column[4 : 4 + class_count]
        yield scores.max(), scores.argmax(), column[:4] * size, column[4 + class_count :]


def decode_openmv_yolox(outputs, size):
    """OpenMV's postprocessing/yolox.py, for outputs in the order box, objectness, classes."""
    for start in (0, 3, 6):
        boxes, objectness, classes = outputs[start : start + 3]
        stride = size / len(boxes)
        for row, column in np.ndindex(boxes.shape[:2]):
            dx, dy, log_w, log_h = boxes[row, column]
            logits = classes[row, column]
            score = apply_sigmoid(objectness[row, column, 0]) * apply_sigmoid(logits.max())
            box = np.array([dx + column, dy + row, math.exp(log_w), math.exp(log_h)]) * stride
            yield score, logits.argmax(), box, ()


def decode_st_yolox(outputs, size, anchors):
    """ST's od_pp_st_yolox.c and od_pp_yolov2.c. `anchors` are in cells, finest grid first."""
    for grid, pairs in zip(sorted(outputs, key=len, reverse=True), anchors, strict=True):
        for row, column, index in np.ndindex(*grid.shape[:2], len(pairs)):
            tx, ty, tw, th, objectness, *logits = grid[row, column].reshape(len(pairs), -1)[index]
            score = apply_sigmoid(objectness) * math.exp(max(logits)) / sum(map(math.exp, logits))
            centre = column + apply_sigmoid(tx), row + apply_sigmoid(ty)
            extent = pairs[index][0] * math.exp(tw), pairs[index][1] * math.exp(th)
            yield score, np.argmax(logits), np.array([*centre, *extent]) * size / len(grid), ()


def decode_fastestdet(outputs, size):
    """NXP's dperson.py."""
    (grid,) = outputs
    for row, column in np.ndindex(grid.shape[:2]):
        objectness, tx, ty, tw, th, *classes = grid[row, column]
        centre = (column + math.tanh(tx)) / len(grid), (row + math.tanh(ty)) / len(grid)
        box = np.array([*centre, apply_sigmoid(tw), apply_sigmoid(th)]) * size
        yield objectness**0.6 * max(classes) ** 0.4, np.argmax(classes), box, ()


def decode_mediapipe(outputs, size):
    """OpenMV's postprocessing/mediapipe.py. The extra fields are keypoints in pixels."""
    ordered = sorted(outputs, key=len, reverse=True)
    logits = np.concatenate([output for output in ordered if output.shape[1] == 1])
    offsets = np.concatenate([output for output in ordered if output.shape[1] > 1])
    centres = [
        np.array([column + 0.5, row + 0.5]) * stride
        for stride, per_cell in ((8, 2), (16, 6))
        for row, column, _ in np.ndindex(size // stride, size // stride, per_cell)
    ]
    for centre, (logit,), fields in zip(centres, logits, offsets, strict=True):
        box = [*(centre + fields[:2]), *fields[2:4]]
        yield apply_sigmoid(logit), 0, box, fields[4:].reshape(-1, 2) + centre


def select_boxes(anchors, size, conf):
    """Return (score, class, xywh, extra fields) after clipping and per-class NMS at IoU 0.45."""
    kept = []
    for score, class_index, (cx, cy, w, h), extras in sorted(anchors, key=lambda a: -a[0]):
        corners = np.clip([cx - w / 2, cy - h / 2, cx + w / 2, cy + h / 2], 0, size)
        if score < conf or (corners[2:] <= corners[:2]).any():
            continue
        overlaps = (
            compute_intersection_and_union(corners, box[2]) for box in kept if box[1] == class_index
        )
        if all(intersection / union <= 0.45 for intersection, union in overlaps):
            kept.append((score, class_index, corners, extras))
    return [(s, c, (*box[:2], *(box[2:] - box[:2])), extras) for s, c, box, extras in kept]
