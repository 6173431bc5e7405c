"""YOLOv8 exported without box decoding: separate distances and class logits for each stride."""

from itertools import product

import numpy as np

from inspector.core.tensor import Array
from inspector.detect.head import (
    STRIDE_SETS,
    AnchorGrid,
    AnchorGroup,
    BoxGeometry,
    Head,
    HeadRequest,
    broadcast_to_anchors,
    compute_anchor_cells,
)

BIN_COUNT = 16
EDGE_NAMES = ("left", "top", "right", "bottom")


def _find_group(request: HeadRequest, grid: AnchorGrid, planar: bool) -> AnchorGroup | None:
    tables = request.find_grid_columns(grid, planar)
    if len(tables) == 1:
        (table,) = tables
        has_direct_distances = (
            table.width <= 4 * BIN_COUNT or table.width == 4 + request.label_count
        )
        box_field_count = 4 if has_direct_distances else 4 * BIN_COUNT
        if request.is_inferring and request.label_count not in (table.width - box_field_count, 0):
            return None
        if table.width <= box_field_count or (
            request.is_inferring and has_direct_distances and not request.label_count
        ):
            return None
        return AnchorGroup(
            grid.count,
            (table.slice_fields(0, box_field_count),),
            table.slice_fields(box_field_count),
        )

    if request.is_inferring and [table.width for table in tables].count(1) == 2:
        return None  # YOLOX's objectness and best class
    # If the widths are equal, class logits have a much lower minimum than distances.
    boxes = [table for table in tables if table.width in (4 * BIN_COUNT, 4)]
    box = max(boxes, key=lambda table: (table.width, request.get_min_value(table)), default=None)
    others = [table for table in tables if table is not box]
    if box is None or not others:
        return None
    classes = min(others, key=lambda table: (table.width != request.label_count, table.width))
    return AnchorGroup(grid.count, (box,), classes)


def bind_dfl(request: HeadRequest) -> Head | None:
    if request.is_inferring and request.settings.anchors:
        return None
    # With only two grids, these shapes are much more likely to be YOLOv3.
    stride_sets = [
        stride_set for stride_set in STRIDE_SETS if len(stride_set) > 2 or not request.is_inferring
    ]
    for strides, planar in product(stride_sets, (False, True)):
        grids = request.build_grids(strides)
        groups = tuple(group for grid in grids if (group := _find_group(request, grid, planar)))
        widths = {tuple(columns.count for columns in group.columns) for group in groups}
        if len(groups) == len(grids) and len(widths) == 1:
            break
    else:
        return None
    centres = compute_anchor_cells(grids) + 0.5
    anchor_strides = broadcast_to_anchors(grids, [[stride] for stride in strides])
    bin_count = groups[0].box[0].count // 4

    def compute_corners(fields: Array, anchors: Array, geometry: BoxGeometry) -> Array:
        if bin_count > 1:
            probabilities = geometry.arithmetic.softmax(fields.reshape(-1, 4, bin_count))
            fields = probabilities @ np.arange(bin_count, dtype=fields.dtype)
        centre = centres[anchors].astype(fields.dtype)
        stride = anchor_strides[anchors].astype(fields.dtype)
        return geometry.from_corners(
            (centre - fields[:, :2]) * stride, (centre + fields[:, 2:]) * stride
        )

    names = (
        [f"{edge} bin {n}" for edge in EDGE_NAMES for n in range(bin_count)]
        if bin_count > 1
        else EDGE_NAMES
    )
    mean = "distance = softmax mean of 16 bins, " if bin_count > 1 else ""
    formula = f"{mean}side = (cell centre ∓ distance) × stride"
    return Head(
        request.size, groups, grids, compute_corners, names, formula, "pixels", sigmoid_count=1
    )
