"""SSD: offsets from priors in TensorFlow's or ST's form, or TensorFlow's decoded results."""

import numpy as np

from inspector.core.tensor import Array
from inspector.detect.head import (
    STRIDE_SETS,
    AnchorGroup,
    BoxGeometry,
    FieldColumns,
    Head,
    HeadRequest,
    count_anchors,
)


def _from_prior_corners(fields: Array, anchors: Array, geometry: BoxGeometry) -> Array:
    offsets, low, high = fields[:, :4], fields[:, 4:6], fields[:, 6:]
    sizes = high - low
    return geometry.from_corners(low + offsets[:, :2] * sizes, high + offsets[:, 2:] * sizes)


def _from_yx_corners(fields: Array, anchors: Array, geometry: BoxGeometry) -> Array:
    return geometry.from_corners(fields[:, 1::-1], fields[:, :1:-1])


def _bind_operator_results(request: HeadRequest) -> Head | None:
    """Bind the four results of TFLite_Detection_PostProcess, in TensorFlow 1's or 2's order."""
    sizes = [spec.size for spec in request.outputs]
    for boxes, classes, scores, valid_count in ((0, 1, 2, 3), (1, 3, 0, 2)):
        count = sizes[scores]
        if (sizes[boxes], sizes[classes], sizes[valid_count]) != (4 * count, count, 1):
            continue
        group = AnchorGroup(
            count,
            (FieldColumns(boxes, 4),),
            objectness=FieldColumns(scores, 1),
            class_index=FieldColumns(classes, 1),
        )
        return Head(
            request.size,
            (group,),
            request.build_unordered_grid(count),
            _from_yx_corners,
            ("y1", "x1", "y2", "x2"),
            "the corners are given",
            "normalized",
            score="objectness",
            nms="none",
            count_output=valid_count,
        )
    return None


def bind_ssd(request: HeadRequest, *, has_st_logits: bool = False) -> Head | None:
    """With `has_st_logits`, x precedes y and the scores are logits of a softmax."""
    if len(request.outputs) == 4 and not has_st_logits:
        return _bind_operator_results(request)
    count = max(request.outputs[0].shape, default=1)
    candidates = [request.find_columns(output, count) for output in range(len(request.outputs))]
    tables = [table for table in candidates if table and not table.planar]
    if len(tables) != len(candidates) or len(tables) not in (2, 3):
        return None
    yolo_counts = [count_anchors(request.build_grids(strides)) for strides in STRIDE_SETS]
    if request.is_inferring and count in yolo_counts and not request.settings.priors:
        return None
    # If the widths are equal, offsets have a lower minimum than priors or scores.
    # Logits have a lower minimum than offsets.
    sign = -1 if has_st_logits else 1
    tables.sort(key=lambda table: (table.width != 4, sign * request.get_min_value(table)))
    *boxes, scores = tables
    # With `class_count`, classes are counted from 0, as TensorFlow's operator counts them.
    class_count = request.settings.class_count
    background_count = scores.width - class_count if class_count else 1
    if not 0 <= background_count < scores.width or any(table.width != 4 for table in boxes):
        return None
    axes = slice(None, None, 1 if has_st_logits else -1)
    priors = np.array(request.settings.priors or ()).reshape(-1, 4)

    def from_prior_centres(fields: Array, anchors: Array, geometry: BoxGeometry) -> Array:
        prior = priors[anchors].astype(fields.dtype)
        offsets = fields / np.array(geometry.settings.prior_scales, fields.dtype)
        centres = prior[:, :2] + offsets[:, :2] * prior[:, 2:]
        sizes = geometry.arithmetic.exp(offsets[:, 2:]) * prior[:, 2:]
        return geometry.from_centres(centres[:, axes], sizes[:, axes])

    names: tuple[str, ...]
    missing_setting_message = ""
    if len(boxes) == 2:
        compute_corners = _from_prior_corners
        formula = "corner = prior's corner + offset × prior's size"
        names = tuple(
            f"{prefix}{n}" for prefix in ("d", "prior ") for n in ("x1", "y1", "x2", "y2")
        )
    else:
        compute_corners = from_prior_centres
        names = ("tx", "ty", "tw", "th") if has_st_logits else ("ty", "tx", "th", "tw")
        order = "x, y, width and height" if has_st_logits else "y, x, height and width"
        formula = "centre = prior + t / scale × prior's size, size = exp(t / scale) × prior's size"
        if len(priors) != count:
            missing_setting_message = (
                f"This SSD needs {count:,} priors and has {len(priors):,}; name a text file of "
                f"{order} for each (head.priors)."
            )
    return Head(
        request.size,
        (AnchorGroup(count, tuple(boxes), scores.slice_fields(background_count)),),
        request.build_unordered_grid(count),
        compute_corners,
        names,
        formula,
        "normalized",
        class_softmax=has_st_logits,
        first_class=0 if class_count else request.get_first_class_index(scores.width - 1),
        missing_setting_message=missing_setting_message,
    )


def bind_st_ssd(request: HeadRequest) -> Head | None:
    """Bind ST's two-output SSD. Its shapes equal TensorFlow's, so shapes never imply it."""
    is_selected = not request.is_inferring and len(request.outputs) == 2
    return bind_ssd(request, has_st_logits=True) if is_selected else None
