"""Heads with anchor boxes on one or more grids: YOLOv2 (YOLO-LC, ST's YOLOX) and YOLOv3."""

from dataclasses import replace
from typing import Literal

import numpy as np

from inspector.core.settings import AnchorUnits
from inspector.core.tensor import Array
from inspector.detect.head import (
    AnchorGrid,
    AnchorGroup,
    BoxGeometry,
    FieldColumns,
    Head,
    HeadRequest,
    broadcast_to_anchors,
    compute_anchor_cells,
)

_Plane = tuple[int, int, int, int, bool]  # rows, columns, channels, output index, planar
_MISSING_ANCHORS_MESSAGE = (
    "This head needs the anchors that the model was trained with, {units}, finest grid first; "
    "type or paste them (head.anchors)."
)


def find_grid_planes(request: HeadRequest) -> list[_Plane] | None:
    """Return every output as a grid over the input, finest first, or None if one is not a grid."""
    planes = [_find_plane(request, output) for output in range(len(request.outputs))]
    sorted_planes = sorted((plane for plane in planes if plane), key=lambda plane: -plane[0])
    distinct = len({plane[0] for plane in sorted_planes}) == len(planes)
    return sorted_planes if distinct else None


def _find_plane(request: HeadRequest, output: int) -> _Plane | None:
    spec = request.outputs[output]
    if len(spec.shape) < 3 or spec.size != np.prod(spec.shape[-3:]):
        return None
    first, second, third = spec.shape[-3:]
    width, height = request.size
    layouts = [(first, second, third, output, False), (second, third, first, output, True)]
    if spec.axes == "NCHW":
        layouts.reverse()
    for rows, columns, *_ in layouts:
        if any((-(-height // 2**n), -(-width // 2**n)) == (rows, columns) for n in range(1, 8)):
            return layouts[0] if layouts[0][:2] == (rows, columns) else layouts[1]
    # An explicit head.kind is decoded on any grid, in the axis order of the model format.
    return None if request.is_inferring or len(spec.shape) < 4 else layouts[0]


def _split_anchors_by_grid(request: HeadRequest, planes: list[_Plane]) -> list[Array] | None:
    """Return each grid's anchors. One list is shared if it fills a cell, and otherwise divided."""
    anchor_lists, grid_count = request.settings.anchors or (), len(planes)
    class_count = request.settings.class_count or request.label_count or 1
    if len(anchor_lists) == 1 and len(anchor_lists[0]) * (5 + class_count) == planes[0][2]:
        return [np.array(anchor_lists[0])] * grid_count
    if len(anchor_lists) == 1 and anchor_lists[0] and len(anchor_lists[0]) % grid_count == 0:
        return np.split(np.array(anchor_lists[0]), grid_count)
    has_list_per_grid = len(anchor_lists) == grid_count and all(anchor_lists)
    return [np.array(group) for group in anchor_lists] if has_list_per_grid else None


def _is_plausible_head(request: HeadRequest, channels: int) -> bool:
    """Return whether the outputs resemble logits in groups of 5 + classes, without anchors."""
    value_range = request.get_real_range(0)
    if value_range and value_range[0] > -0.5:
        return False
    if request.label_count:
        return channels % (5 + request.label_count) == 0
    return any(channels % count == 0 and channels // count >= 6 for count in (3, 5))


def infer_anchor_units(request: HeadRequest) -> AnchorUnits | None:
    """Return the unit in which the anchors have a plausible size, or None if they fit no grids."""
    planes = find_grid_planes(request)
    anchor_sets = _split_anchors_by_grid(request, planes) if planes else None
    if not (planes and anchor_sets):
        return None
    # A single grid often keeps the anchors of a 13×13 one, or has anchors under one cell.
    max_grid_multiple = 3 if len(planes) == 1 else 1.25
    for (rows, columns, *_), pairs in zip(planes, anchor_sets, strict=True):
        if pairs.max() > max_grid_multiple * max(rows, columns):
            return "pixels"
    is_fraction = len(planes) > 1 and all(pairs.max() <= 1 for pairs in anchor_sets)
    return "normalized" if is_fraction else "cells"


def _bind_anchored(request: HeadRequest, default_units: AnchorUnits) -> Head | None:
    planes = find_grid_planes(request)
    if planes is None:
        return None
    anchor_sets = _split_anchors_by_grid(request, planes)
    fields = ("tx", "ty", "tw", "th")
    if anchor_sets is None:
        if request.is_inferring and not _is_plausible_head(request, planes[0][2]):
            return None
        message = _MISSING_ANCHORS_MESSAGE.format(units=f"in {default_units}")
        if request.settings.anchors:
            message = (
                f"The anchors cannot be divided among {len(planes)} grids; give one list per grid."
            )
        return Head(
            request.size, (), (), lambda raw, *_: raw, fields, "", missing_setting_message=message
        )

    groups, grids = [], []
    for (rows, columns, channels, output, planar), pairs in zip(planes, anchor_sets, strict=True):
        width, remainder = divmod(channels, len(pairs))
        if remainder or width < 6 or request.settings.class_count not in (None, width - 5):
            return None
        table = FieldColumns(output, width, planar, len(pairs))
        grids.append(AnchorGrid(rows, columns, rows * columns * len(pairs)))
        groups.append(
            AnchorGroup(
                grids[-1].count,
                (table.slice_fields(0, 4),),
                table.slice_fields(5),
                table.slice_fields(4, 5),
            )
        )
    if len({group.box[0].width for group in groups}) > 1:
        return None
    cells = compute_anchor_cells(grids)
    extents = broadcast_to_anchors(grids, [(grid.columns, grid.rows) for grid in grids])
    inferred_units = infer_anchor_units(request) if request.is_inferring else None
    anchor_units = request.settings.anchor_units or inferred_units or default_units
    divisor, divisor_text = {
        "cells": (extents, " / grid"),
        "pixels": (np.array(request.size), " / input"),
        "normalized": (np.ones(2), ""),
    }[anchor_units]
    units = np.broadcast_to(divisor, extents.shape)
    priors = np.concatenate(
        [
            np.tile(pairs, (grid.rows * grid.columns, 1))
            for grid, pairs in zip(grids, anchor_sets, strict=True)
        ]
    )

    def compute_corners(fields: Array, anchors: Array, geometry: BoxGeometry) -> Array:
        cell, extent, unit, prior = (
            table[anchors].astype(fields.dtype) for table in (cells, extents, units, priors)
        )
        centres = (cell + geometry.arithmetic.sigmoid(fields[:, :2])) / extent
        return geometry.from_centres(centres, prior * geometry.arithmetic.exp(fields[:, 2:]) / unit)

    formula = f"centre = (cell + σ(t)) / grid, size = anchor × exp(t){divisor_text}"
    return Head(
        request.size,
        tuple(groups),
        tuple(grids),
        compute_corners,
        fields,
        formula,
        "normalized",
        sigmoid_count=1,
    )


def bind_yolov2(request: HeadRequest) -> Head | None:
    """Bind one grid, or the three of ST's YOLOX. ST multiplies by the class softmax."""
    grid_count = len(request.outputs)
    if request.is_inferring and grid_count not in (1, 3):
        return None
    head = _bind_anchored(request, "cells")
    if head is None or not head.groups:
        return head
    convention = request.settings.convention
    is_st = convention == "st" or (convention is None and grid_count > 1)
    has_several_classes = head.groups[0].box[0].width > 6
    score: Literal["objectness", "product"] = (
        "product" if is_st and has_several_classes else "objectness"
    )
    return replace(head, score=score, class_softmax=True)


def bind_yolov3(request: HeadRequest) -> Head | None:
    grid_count = len(request.outputs)
    is_st_yolox = grid_count == 3 and request.settings.convention == "st"
    if request.is_inferring and (grid_count == 1 or is_st_yolox):
        return None
    head = _bind_anchored(request, "pixels")
    return head and replace(head, score="product")
