"""The fields that Ultralytics appends to each box: keypoints or mask coefficients."""

from dataclasses import replace

from inspector.detect.head import FieldColumns, Head, HeadRequest, KeypointLayout, PrototypeLayout


def _find_prototypes(request: HeadRequest, max_count: int) -> PrototypeLayout | None:
    """Return the output at stride 4 that has at most `max_count` channels."""
    (grid,) = request.build_grids([4])
    for planar in (False, True):
        for table in request.find_grid_columns(grid, planar):
            if table.width <= max_count:
                return PrototypeLayout(table, grid.rows, grid.columns)
    return None


def count_extra_fields(request: HeadRequest, field_count: int) -> int:
    """Return how many of `field_count` fields are extras. At least one field is a score."""
    if shape := request.settings.keypoint_shape:
        return shape[0] * shape[1]
    prototypes = _find_prototypes(request, field_count - 1)
    return prototypes.fields.width if prototypes else 0


def attach_extras(request: HeadRequest, head: Head, extras: FieldColumns) -> Head:
    """Return the single-group `head` with `extras` as its keypoints or mask coefficients."""
    if not extras.count:
        return head
    head = replace(head, groups=(replace(head.groups[0], extras=extras),))
    if shape := request.settings.keypoint_shape:
        return replace(head, keypoints=KeypointLayout(*shape))
    return replace(head, prototypes=_find_prototypes(request, extras.count))
