"""MediaPipe's detectors (BlazeFace, palm): offsets, sizes and keypoints in pixels."""

from inspector.core.tensor import Array
from inspector.detect.head import (
    AnchorGroup,
    BoxGeometry,
    Head,
    HeadRequest,
    KeypointLayout,
    broadcast_to_anchors,
    compute_anchor_cells,
    count_anchors,
)

# The anchors per cell, by stride.
_ANCHOR_LAYOUTS = ({8: 2, 16: 6}, {16: 2, 32: 6}, {8: 2, 16: 2, 32: 6})


def _find_group(request: HeadRequest, count: int) -> AnchorGroup | None:
    candidates = [request.find_columns(output, count) for output in range(len(request.outputs))]
    tables = sorted((table for table in candidates if table), key=lambda table: table.width)
    if len(tables) != 2:
        return None
    scores, boxes = tables
    if scores.width != 1 or boxes.width < 6 or boxes.width % 2:
        return None
    return AnchorGroup(count, (boxes.slice_fields(0, 4),), scores, extras=boxes.slice_fields(4))


def bind_blazeface(request: HeadRequest) -> Head | None:
    heads = (_bind_layout(request, layout) for layout in _ANCHOR_LAYOUTS)
    return next((head for head in heads if head), None)


def _bind_layout(request: HeadRequest, layout: dict[int, int]) -> Head | None:
    grids = tuple(request.build_grids([stride], layout[stride])[0] for stride in layout)
    for counts in ([grid.count for grid in grids], [count_anchors(grids)]):
        groups = tuple(group for count in counts if (group := _find_group(request, count)))
        if len(groups) == len(counts) and len({group.box[0].width for group in groups}) == 1:
            break
    else:
        return None
    strides = broadcast_to_anchors(grids, [[stride] for stride in layout])
    centres = (compute_anchor_cells(grids) + 0.5) * strides

    def compute_corners(fields: Array, anchors: Array, geometry: BoxGeometry) -> Array:
        centre = centres[anchors].astype(fields.dtype)
        return geometry.from_centres(centre + fields[:, :2], fields[:, 2:])

    formula = "centre = cell centre + offset, in pixels"
    fields = ("dx", "dy", "w", "h")
    return Head(
        request.size,
        groups,
        grids,
        compute_corners,
        fields,
        formula,
        "pixels",
        sigmoid_count=1,
        keypoints=KeypointLayout((groups[0].box[0].width - 4) // 2, 2, centres),
    )
