"""The geometry of an overlay in screen pixels: the lines of its marks, and its label positions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from inspector.core.tensor import Array
from inspector.report.overlay import OverlayStyle

Corners = tuple[float, float, float, float]
_MAX_STACKED_LABEL_COUNT = 4
_MAX_MARKED_BOX_COUNT = 300


def compute_mark_lines(
    corners: Array, style: OverlayStyle, view_size: tuple[int, int], unit_px: float
) -> list[list[float]]:
    """Return the (x0, y0, x1, y1) of the lines that `style` adds to the rectangles `corners`.

    "hatched" has diagonal lines, "crossed" a cross on each corner, and "link" is a line with a
    cross at its end. `unit_px` is half the width of a cross.
    """
    corners = corners[:_MAX_MARKED_BOX_COUNT]
    if style == "hatched":
        visible_corners = corners.clip(0, view_size * 2).tolist()
        return [line for box in visible_corners for line in _list_hatch_lines(box, 4 * unit_px)]
    if style not in ("crossed", "link"):
        return []
    points = corners[:, 2:] if style == "link" else corners[:, [0, 1, 2, 1, 0, 3, 2, 3]]
    centres = np.tile(points.reshape(-1, 2), 2)
    arms = np.array([[-1, -1, 1, 1], [-1, 1, 1, -1]]) * unit_px * (0.5 if style == "link" else 1)
    lines: list[list[float]] = (centres[:, None] + arms).reshape(-1, 4).tolist()
    return lines + (corners.tolist() if style == "link" else [])


def _list_hatch_lines(corners: Sequence[float], spacing_px: float) -> list[list[float]]:
    x0, y0, x1, y1 = corners
    width, height = x1 - x0, y1 - y0
    spacing_px = min(spacing_px, max((width + height) / 5, 3))
    return [
        [x0 + max(d - height, 0), y0 + min(d, height), x0 + min(d, width), y0 + max(d - width, 0)]
        for d in np.arange(spacing_px, width + height, spacing_px).tolist()
    ]


@dataclass(frozen=True)
class LabelRequest:
    """A label of `size` (width, height) for `box`, at its bottom edge if `prefers_bottom`."""

    box: Corners
    size: tuple[float, float]
    prefers_bottom: bool = False


def layout_labels(
    requests: Sequence[LabelRequest], view_size: tuple[int, int]
) -> list[Corners | None]:
    """Return a rectangle in the view for each label, so that no two overlap.

    A label touches its box if it can, and is otherwise stacked above or below it. It is None if its
    box is outside the view or no position is free. Earlier requests take precedence.
    """
    occupied = np.empty((0, 4))
    rectangles: list[Corners | None] = []
    for request in requests:
        candidates = _list_label_positions(request, view_size)
        overlaps = (candidates[:, None, :2] < occupied[:, 2:]) & (
            candidates[:, None, 2:] > occupied[:, :2]
        )
        free = candidates[~np.any(overlaps.all(axis=2), axis=1)][:1]
        occupied = np.concatenate((occupied, free))
        rectangles.append(tuple(free[0].tolist()) if len(free) else None)
    return rectangles


def compute_leader_line(label: Corners, box: Corners) -> list[float] | None:
    """Return the vertical line from a stacked `label` to its `box`, or None if they touch."""
    x = (max(label[0], box[0]) + min(label[2], box[2])) / 2
    if label[3] < box[1] - 1:
        return [x, label[3], x, box[1]]
    return [x, label[1], x, box[3]] if label[1] > box[3] + 1 else None


def _list_label_positions(request: LabelRequest, view_size: tuple[int, int]) -> Array:
    (x0, y0, x1, y1), (width, height) = request.box, request.size
    x0, x1, y0, y1 = min(x0, x1), max(x0, x1), min(y0, y1), max(y0, y1)
    if x1 < 0 or y1 < 0 or x0 > view_size[0] or y0 > view_size[1]:
        return np.empty((0, 4))
    top_edge, bottom_edge = [y0 - height, y0], [y1, y1 - height]
    tops = bottom_edge + top_edge if request.prefers_bottom else top_edge + bottom_edge
    for level in range(1, _MAX_STACKED_LABEL_COUNT + 1):
        stacked = [y0 - height - level * (height + 1), y1 + level * (height + 1)]
        tops += stacked[::-1] if request.prefers_bottom else stacked
    origins = np.array([(left, top) for top in tops for left in (x0, x1 - width)])
    origins = np.maximum(np.minimum(origins, np.subtract(view_size, request.size)), 0).round()
    return np.hstack((origins, origins + request.size))
