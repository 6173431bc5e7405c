"""Measures a fault's effect against healthy boards, without the product."""

from dataclasses import replace

import numpy as np

from testkit.trials.board import Board, Level, compute_boxes, compute_input, compute_tensors
from testkit.trials.postprocess import compute_ious, convert_to_corners

_CONFIDENT_MARGIN = 0.15
_SAME_OBJECT_IOU = 0.5
_NPU = {"kernels": "reference"}
_HEALTHY_VARIANTS = (
    {},
    {"resize_filter": "nearest", "kernels": "optimized", "noise_fraction": 0},
    {"resize_filter": "bilinear", "pixel_format": "rgb565", "noise_fraction": 0.15, **_NPU},
    {"resize_filter": "area", "pixel_format": "rgb888", "noise_fraction": 0.3, **_NPU},
)


def measure_box_distance(first, second, conf: float) -> float:
    """Return 1 - IoU for the confident box of either list that the other matches worst."""
    ious = compute_ious(first, second) * (first[:, None, 5] == second[None, :, 5])
    best_ious = np.concatenate([ious.max(1, initial=0), ious.max(0, initial=0)])
    is_confident = np.concatenate([first[:, 4], second[:, 4]]) >= conf + _CONFIDENT_MARGIN
    return float(1 - best_ious[is_confident].min(initial=1))


def has_other_detections(boxes, healthy_boxes, conf: float) -> bool:
    """Return whether a confident box appeared, vanished, changed class or left its object."""
    return measure_box_distance(boxes, healthy_boxes, conf) > 1 - _SAME_OBJECT_IOU


def has_other_lines(boxes, healthy_boxes, tolerance: float) -> bool:
    """Return whether the count, a class, a score or, by over `tolerance`, a corner differs."""
    if len(boxes) != len(healthy_boxes):
        return True
    a, b = (np.hstack([convert_to_corners(x), x[:, 4:]]) for x in (boxes, healthy_boxes))
    is_equal = (abs(a[:, None] - b[None]) <= [*[tolerance] * 4, 0.05, 0]).all(-1)
    return not (is_equal.any(0).all() and is_equal.any(1).all())


def is_within_healthy_range(board: Board, frame, image, level: Level, stage: str, tensors, boxes):
    """Return whether healthy boards depart as far from the PC's result as the faulty board does.

    The comparison uses the first captured point after `stage`. `image` is the PC's copy of `frame`.
    """
    observes_input = level >= Level.INPUT and stage == "input"
    shares_input = level >= Level.INPUT and not observes_input

    def observe_board(variant, pixels):
        values = tensors["input"] if shares_input else compute_input(variant, pixels)
        if observes_input:
            return {"input": values}, None
        results = compute_tensors(variant, values)
        return results, compute_boxes(variant, frame, results)

    plain = Board(board.model, board.network)
    names = ("resize_filter", "pixel_format", "kernels", "noise_fraction")
    expected, expected_boxes = observe_board(
        replace(board, **{name: getattr(plain, name) for name in names}), image
    )

    def measure_distances(results, result_boxes):
        if level is Level.BOXES:
            distance = measure_box_distance(result_boxes, expected_boxes, board.selection.conf)
            return [distance, abs(len(result_boxes) - len(expected_boxes))]
        keys = ["input"] if observes_input else [output.key for output in board.network.outputs]
        errors = np.concatenate([(results[k] - expected[k].astype(float)).ravel() for k in keys])
        return [np.sqrt(np.mean(errors**2)), abs(errors).max(), abs(errors.mean())]

    healthy = [
        measure_distances(*observe_board(replace(board, **variant), frame))
        for variant in _HEALTHY_VARIANTS
    ]
    return bool((measure_distances(tensors, boxes) <= np.max(healthy, 0)).all())
