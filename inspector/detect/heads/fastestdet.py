"""FastestDet: objectness, four box fields and class probabilities for each cell of one grid."""

import numpy as np

from inspector.core.tensor import Array
from inspector.detect.head import (
    AnchorGrid,
    AnchorGroup,
    BoxGeometry,
    FieldColumns,
    Head,
    HeadRequest,
    compute_anchor_cells,
)
from inspector.detect.heads.anchored import find_grid_planes


def bind_fastestdet(request: HeadRequest) -> Head | None:
    """Bind the head. Its shape equals a YOLOv2's, so shapes never imply it."""
    planes = None if request.is_inferring else find_grid_planes(request)
    if planes is None or len(planes) > 1 or planes[0][2] < 6:
        return None
    rows, columns, channels, output, planar = planes[0]
    grid, table = AnchorGrid(rows, columns, rows * columns), FieldColumns(output, channels, planar)
    cells = compute_anchor_cells([grid])

    def compute_corners(fields: Array, anchors: Array, geometry: BoxGeometry) -> Array:
        centres = (cells[anchors] + np.tanh(fields[:, :2])) / (columns, rows)
        sizes = geometry.arithmetic.sigmoid(fields[:, 2:])
        return geometry.from_centres(centres.astype(fields.dtype), sizes)

    group = AnchorGroup(
        grid.count, (table.slice_fields(1, 5),), table.slice_fields(5), table.slice_fields(0, 1)
    )
    return Head(
        request.size,
        (group,),
        (grid,),
        compute_corners,
        ("tx", "ty", "tw", "th"),
        "centre = (cell + tanh(t)) / grid, size = σ(t)",
        "normalized",
        score="product",
        score_exponents=(0.6, 0.4),
    )
