"""Decoding as scalar loops, as the reference for the vectorized decoder."""

import math

import numpy as np

f32 = np.float32


def compute_exp_m55(x):
    x = min(max(x, f32(-87)), f32(88))
    m = int(x * f32(1.44269504) + (f32(-0.5) if x < 0 else f32(0.5)))
    r = (x - f32(m) * f32(0.693145752)) - f32(m) * f32(1.42860677e-6)
    total = f32(0)
    for c in (0.00138888892, 0.00833333377, 0.0416666679, 0.166666672, 0.5, 1, 1):
        total = total * r + f32(c)
    return total * f32(2.0**m)


def compute_intersection_and_union(a, b):
    """Return the intersection and union areas of two boxes given as x0, y0, x1, y1."""
    width = max(min(a[2], b[2]) - max(a[0], b[0]), 0)
    height = max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return width * height, areas - width * height


def decode_anchors(codes, scale, zero_point, anchors, m55):
    """Yield (code, score, class, cx, cy, w, h) per anchor: YOLOv2 if `anchors`, else YOLOv8."""
    float_type, exp = (f32, compute_exp_m55) if m55 else (float, math.exp)

    def dequantize(q):
        return float_type(int(q) - zero_point) * float_type(f32(scale))

    def apply_sigmoid(x):
        return float_type(1) / (float_type(1) + exp(-x))

    if anchors is None:
        for column in codes[0].T.tolist():
            code = max(column[4:])
            yield code, dequantize(code), column[4:].index(code), *map(dequantize, column[:4])
        return
    _, rows, columns, _ = codes.shape
    for row, column, index_in_cell in np.ndindex(rows, columns, len(anchors)):
        tx, ty, tw, th, code, *logits = (
            codes[0, row, column].reshape(len(anchors), -1)[index_in_cell].tolist()
        )
        yield (
            code,
            apply_sigmoid(dequantize(code)),
            logits.index(max(logits)),
            (float_type(column) + apply_sigmoid(dequantize(tx))) / float_type(columns),
            (float_type(row) + apply_sigmoid(dequantize(ty))) / float_type(rows),
            float_type(anchors[index_in_cell][0]) * exp(dequantize(tw)) / float_type(columns),
            float_type(anchors[index_in_cell][1]) * exp(dequantize(th)) / float_type(rows),
        )


def select_boxes(anchors, size, conf, iou_percent, agnostic, m55):
    """Return {anchor: (status, box, suppressor)} for passing anchors, and the kept ones, sorted."""
    float_type = f32 if m55 else float
    result, candidates = {}, []
    for anchor, (code, score, class_index, cx, cy, w, h) in enumerate(anchors):
        if not score >= float_type(conf):
            continue
        x0, y0, x1, y1 = (
            min(
                max((centre + sign * extent * float_type(0.5)) * float_type(limit), float_type(0)),
                float_type(limit),
            )
            for sign in (-1, 1)
            for centre, extent, limit in ((cx, w, size[0]), (cy, h, size[1]))
        )
        if m55:
            x0, y0, x1, y1 = int(x0), int(y0), int(x0) + int(x1 - x0), int(y0) + int(y1 - y0)
        result[anchor] = ("EMPTY", (x0, y0, x1, y1), None)
        if x1 > x0 and y1 > y0:
            candidates.append((-code, anchor, class_index, (x0, y0, x1, y1)))
    kept = []
    for rank, (_, anchor, class_index, box) in enumerate(sorted(candidates)):
        if m55 and rank >= 64:
            result[anchor] = ("EVICTED", box, None)
            continue
        for other, other_class_index, other_box in kept:
            intersection, union = compute_intersection_and_union(box, other_box)
            over_threshold = (
                intersection * 100 > union * iou_percent
                if m55
                else intersection / union > iou_percent / 100
            )
            if over_threshold and (agnostic or class_index == other_class_index):
                result[anchor] = ("SUPPRESSED", box, other)
                break
        else:
            kept.append((anchor, class_index, box))
            result[anchor] = ("KEPT", box, None)
    return result, [(anchor, class_index) for anchor, class_index, _ in kept]
