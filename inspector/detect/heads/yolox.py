"""YOLOX: one matrix of offsets and probabilities, or OpenMV's separate logits for each stride."""

from itertools import product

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
    count_anchors,
)
from inspector.detect.heads.flat import build_objectness_groups, has_offset_range


def _find_split_group(request: HeadRequest, grid: AnchorGrid, planar: bool) -> AnchorGroup | None:
    """Return the box, objectness, class and optional best-class outputs of `grid`."""
    # Among equal widths, objectness has the lowest minimum and box offsets the highest.
    tables = sorted(request.find_grid_columns(grid, planar), key=request.get_min_value)
    boxes = [table for table in tables if table.width == 4]
    if not boxes or len(tables) not in (3, 4):
        return None
    box = max(boxes, key=request.get_min_value)
    *scalars, classes = sorted((t for t in tables if t is not box), key=lambda table: table.width)
    if any(table.width != 1 for table in scalars):
        return None
    # The best class shares the quantization of the classes. Swapping the two scalars of a float
    # model does not change their product.
    quantization = request.outputs[classes.output].quantization
    scalars.sort(key=lambda table: request.outputs[table.output].quantization == quantization)
    best_class = scalars[1] if len(scalars) == 2 else None
    return AnchorGroup(grid.count, (box,), classes, scalars[0], best_class=best_class)


def _find_groups(
    request: HeadRequest, grids: tuple[AnchorGrid, ...], planar: bool
) -> tuple[AnchorGroup, ...] | None:
    groups = tuple(group for grid in grids if (group := _find_split_group(request, grid, planar)))
    if len(groups) == len(grids):
        widths = {tuple(columns.count for columns in group.columns) for group in groups}
        return groups if len(widths) == 1 else None
    table = request.find_columns(0, count_anchors(grids))
    if table is None or table.width < 6:
        return None
    if request.is_inferring and (table.planar or has_offset_range(request, table) is False):
        return None
    return build_objectness_groups(grids, table)


def bind_yolox(request: HeadRequest) -> Head | None:
    for strides, planar in product(STRIDE_SETS, (False, True)):
        grids = request.build_grids(strides)
        if groups := _find_groups(request, grids, planar):
            break
    else:
        return None
    cells = compute_anchor_cells(grids)
    anchor_strides = broadcast_to_anchors(grids, [[stride] for stride in strides])

    def compute_corners(fields: Array, anchors: Array, geometry: BoxGeometry) -> Array:
        cell = cells[anchors].astype(fields.dtype)
        stride = anchor_strides[anchors].astype(fields.dtype)
        sizes = geometry.arithmetic.exp(fields[:, 2:]) * stride
        return geometry.from_centres((fields[:, :2] + cell) * stride, sizes)

    score_range = request.get_real_range((groups[0].objectness or groups[0].box[0]).output)
    has_logits = len(groups) > 1 and (score_range is None or score_range[0] < -0.5)
    return Head(
        request.size,
        groups,
        grids,
        compute_corners,
        ("dx", "dy", "log w", "log h"),
        "centre = (offset + cell) × stride, size = exp(log size) × stride",
        units="pixels",
        score="product",
        sigmoid_count=int(has_logits),
    )
