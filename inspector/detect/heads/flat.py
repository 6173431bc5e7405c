"""Heads with decoded boxes in one matrix: YOLOv8 (also 11 and 26), YOLO-Pro and YOLOv5."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from inspector.core.tensor import Array
from inspector.detect.head import (
    STRIDE_SETS,
    AnchorGrid,
    AnchorGroup,
    BoxGeometry,
    FieldColumns,
    Head,
    HeadRequest,
    count_anchors,
)
from inspector.detect.heads.end_to_end import compute_given_corners
from inspector.detect.heads.extras import attach_extras, count_extra_fields

_CENTRE_FIELDS = ("cx", "cy", "w", "h")
_CENTRE_FORMULA = "corners = (cx ∓ w / 2, cy ∓ h / 2)"
_YOLOV5_SCORE_RULES: dict[str | None, Literal["objectness", "class", "product"]] = {
    "st": "class",
    "openmv": "objectness",
    "sscma": "objectness",
}


def _compute_corners_from_centres(fields: Array, anchors: Array, geometry: BoxGeometry) -> Array:
    return geometry.from_centres(fields[:, :2], fields[:, 2:])


def _iter_layouts(
    request: HeadRequest, per_cell: int
) -> Iterator[tuple[tuple[AnchorGrid, ...], list[FieldColumns]]]:
    """Yield each set of grids with the outputs that match its anchor count."""
    options = [request.build_grids(strides, per_cell) for strides in STRIDE_SETS]
    if not request.is_inferring:  # an explicit head.kind is also decoded on unknown grids
        options.append(request.build_unordered_grid(max(request.outputs[0].shape, default=1)))
    for grids in options:
        candidates = [
            request.find_columns(i, count_anchors(grids)) for i in range(len(request.outputs))
        ]
        if tables := [table for table in candidates if table]:
            yield grids, tables


def has_offset_range(request: HeadRequest, table: FieldColumns) -> bool | None:
    """Return whether the range fits YOLOX's offsets and log sizes, or None for a float output."""
    value_range = request.get_real_range(table.output)
    return None if value_range is None else value_range[0] < -0.5 and value_range[1] < 16


def bind_yolov8(request: HeadRequest) -> Head | None:
    for grids, tables in _iter_layouts(request, 1):
        if len(tables) == 1:
            (table,) = tables
            is_yolox_range = not table.planar and has_offset_range(request, table)
            if table.width < 5 or (request.is_inferring and is_yolox_range):
                continue
            box, classes = table.slice_fields(0, 4), table.slice_fields(4)
        else:
            # With four classes the widths are equal; exporters store the boxes as planar.
            tables.sort(key=lambda table: (table.width != 4, not table.planar))
            box, classes = tables[:2]
            if box.width != 4:
                continue
        head = Head(
            request.size,
            (AnchorGroup(count_anchors(grids), (box,), classes),),
            grids,
            _compute_corners_from_centres,
            _CENTRE_FIELDS,
            _CENTRE_FORMULA,
        )
        return _split_extras(request, head, classes) if len(tables) == 1 else head
    return None


def _split_extras(request: HeadRequest, head: Head, fields: FieldColumns) -> Head | None:
    """Divide `fields` into class scores and the keypoints or mask coefficients after them."""
    extra_count = count_extra_fields(request, fields.count)
    class_count = request.settings.class_count or fields.count - extra_count
    if not 0 < class_count <= fields.count - extra_count:
        return None
    stop = fields.start + class_count
    group = replace(head.groups[0], classes=fields.slice_fields(fields.start, stop))
    return attach_extras(
        request, replace(head, groups=(group,)), fields.slice_fields(stop, stop + extra_count)
    )


def bind_yolo_pro(request: HeadRequest) -> Head | None:
    """Bind Edge Impulse's head. Its shape is a transposed YOLOv8's, so shapes never imply it."""
    head = None if request.is_inferring else bind_yolov8(request)
    return head and replace(
        head,
        compute_corners=compute_given_corners,
        box_fields=("x1", "y1", "x2", "y2"),
        formula="the corners are given",
    )


def build_objectness_groups(
    grids: tuple[AnchorGrid, ...], table: FieldColumns
) -> tuple[AnchorGroup]:
    return (
        AnchorGroup(
            count_anchors(grids),
            (table.slice_fields(0, 4),),
            table.slice_fields(5),
            table.slice_fields(4, 5),
        ),
    )


def bind_yolov5(request: HeadRequest) -> Head | None:
    for grids, (table, *_) in _iter_layouts(request, 3):
        if table.width >= 6:
            # Exporters differ in whether the cell or the anchor is the innermost axis.
            unordered_grids = tuple(replace(grid, ordered=False) for grid in grids)
            groups = build_objectness_groups(grids, table)
            fields, formula = _CENTRE_FIELDS, _CENTRE_FORMULA
            return Head(
                request.size,
                groups,
                unordered_grids,
                _compute_corners_from_centres,
                fields,
                formula,
                score=_YOLOV5_SCORE_RULES.get(request.settings.convention, "product"),
                objectness_gate=request.settings.convention == "st",
            )
    return None
