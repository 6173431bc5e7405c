"""End-to-end YOLO: the network outputs final boxes, so no NMS is needed."""

from inspector.core.tensor import Array
from inspector.detect.head import AnchorGroup, BoxGeometry, FieldColumns, Head, HeadRequest
from inspector.detect.heads.extras import attach_extras, count_extra_fields

_COMMON_BOX_COUNTS = (50, 100, 200, 300, 500, 1000)


def compute_given_corners(fields: Array, anchors: Array, geometry: BoxGeometry) -> Array:
    return geometry.from_corners(fields[:, :2], fields[:, 2:])


def bind_end_to_end(request: HeadRequest) -> Head | None:
    count, width = request.get_matrix_shape(0) or (0, 0)
    if request.is_inferring and count not in _COMMON_BOX_COUNTS:
        return None
    if width != 6 + count_extra_fields(request, width):
        return None
    table = FieldColumns(0, width)
    head = Head(
        request.size,
        (
            AnchorGroup(
                count,
                (table.slice_fields(0, 4),),
                None,
                table.slice_fields(4, 5),
                table.slice_fields(5, 6),
            ),
        ),
        request.build_unordered_grid(count),
        compute_given_corners,
        ("x1", "y1", "x2", "y2"),
        "the corners are given",
        score="objectness",
        nms="none",
    )
    return attach_extras(request, head, table.slice_fields(6))
