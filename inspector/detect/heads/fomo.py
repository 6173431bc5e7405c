"""FOMO: class probabilities per cell, with the background in channel 0."""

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


def bind_fomo(request: HeadRequest) -> Head | None:
    planes = find_grid_planes(request)
    if planes is None or len(planes) > 1 or planes[0][2] < 2:
        return None
    rows, columns, channels, output, planar = planes[0]
    value_range = request.get_real_range(output)
    has_probabilities = (
        value_range[0] > -0.5 and value_range[1] < 1.5 if value_range else channels < 6
    )
    if request.is_inferring and (request.settings.anchors or not has_probabilities):
        return None
    grid = AnchorGrid(rows, columns, rows * columns)
    cells, cell_size = compute_anchor_cells([grid]), np.divide(request.size, (columns, rows))

    def compute_corners(fields: Array, anchors: Array, geometry: BoxGeometry) -> Array:
        return geometry.from_corners(cells[anchors] * cell_size, (cells[anchors] + 1) * cell_size)

    return Head(
        request.size,
        (AnchorGroup(grid.count, (), FieldColumns(output, channels, planar).slice_fields(1)),),
        (grid,),
        compute_corners,
        (),
        "the box is the cell",
        "pixels",
        first_class=request.get_first_class_index(channels - 1),
        nms="merge",
    )
