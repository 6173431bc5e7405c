"""Head inference from output values, for heads whose shapes and ranges are identical.

A captured output may be corrupt, so each rule requires a pattern that corruption does not produce.
"""

from collections.abc import Sequence

import numpy as np

from inspector.core.pipeline import Edits, Pipeline
from inspector.core.tensor import Array, Tensor
from inspector.detect.head import FieldColumns, Head, compute_anchor_cells
from inspector.detect.heads import (
    HEAT_MAPS,
    AmbiguousHeadError,
    HeadReading,
    find_matching_kinds,
    resolve_head_kind,
    try_bind_head,
)

_MIN_CORRELATION = 0.7
_MIN_CORNER_BOX_COUNT = 16
_PROBABILITY_TOLERANCE = 0.05
_SSD_LOGIT_READINGS = (
    HeadReading("ST's SSD (x before y, softmax)", {"head.kind": "ssd-st"}),
    HeadReading("TensorFlow's SSD (y before x, sigmoid)", {"head.sigmoids": 1}),
)


def refine_head_settings(outputs: Sequence[Tensor], pipeline: Pipeline) -> Pipeline:
    """Return `pipeline` with the head settings that the values of `outputs` imply.

    Raises `AmbiguousHeadError` if the values leave several readings.
    """
    specs = [tensor.spec for tensor in outputs]
    if max(specs[0].shape, default=1) == specs[0].size and len(specs) == 1:
        return pipeline
    with np.errstate(all="ignore"):
        if pipeline.head.kind is None and (kind := _infer_kind(outputs, pipeline)):
            pipeline = pipeline.edit({"head.kind": kind}, "model")
        kind = resolve_head_kind(specs, pipeline)
        infer_edits = _SETTING_RULES.get(kind)
        head = try_bind_head(kind, specs, pipeline) if infer_edits else None
        edits = infer_edits(outputs, pipeline, head) if infer_edits and head else {}
    return pipeline.edit(edits, "model") if edits else pipeline


def _read_fields(outputs: Sequence[Tensor], columns: FieldColumns | None) -> Array:
    """Return the real values of `columns` as [anchors, fields], with NaN where not captured."""
    assert columns
    tensor = outputs[columns.output]
    quantization = tensor.spec.quantization
    if tensor.valid is None and not (quantization and quantization.is_per_channel):
        return Tensor(tensor.spec, columns.extract(tensor.values)).dequantize()
    is_valid = True if tensor.valid is None else tensor.valid
    return columns.extract(np.where(is_valid, tensor.dequantize(), np.nan))


def _read_complete_rows(outputs: Sequence[Tensor], columns: FieldColumns | None) -> Array:
    fields = _read_fields(outputs, columns)
    return np.asarray(fields[np.isfinite(fields).all(axis=1)])


def _correlate_columns(fields: Array, reference: Array) -> Array:
    """Return the Pearson correlation of each column of `fields` with the vector `reference`."""
    fields, reference = fields - fields.mean(axis=0), reference - reference.mean()
    norms = np.linalg.norm(fields, axis=0) * np.linalg.norm(reference)
    return np.asarray(reference @ fields / norms)


def _are_probabilities(values: Array) -> bool:
    return not (np.abs(values - 0.5) > 0.5 + _PROBABILITY_TOLERANCE).any()


def _is_softmax(rows: Array) -> bool:
    return bool(len(rows) and np.median(np.abs(rows.sum(axis=1) - 1)) < 0.25)


def _infer_kind(outputs: Sequence[Tensor], pipeline: Pipeline) -> str | None:
    """Return a kind that the values imply, or None to leave the choice to the shapes."""
    specs = [tensor.spec for tensor in outputs]
    kinds = find_matching_kinds(specs, pipeline)
    heads = {kind: head for kind in kinds if (head := try_bind_head(kind, specs, pipeline))}
    if "yolov8" in heads:
        return _infer_matrix_kind(outputs, heads["yolov8"], kinds)
    if "fomo" in heads:
        return HEAT_MAPS if _are_heat_maps(outputs, heads["fomo"]) else None
    if "yolov8-dfl" in heads and "yolov3" in heads:
        return "yolov8-dfl" if _has_dfl_values(outputs, heads["yolov8-dfl"]) else None
    if kinds == ["yolov2", "yolov3"] and heads["yolov3"].groups:
        return _infer_anchored_kind(outputs, heads["yolov3"])
    if len(outputs) == 1 and set(kinds) <= {"yolov2"}:
        head = try_bind_head("fastestdet", specs, pipeline.edit({"head.kind": "fastestdet"}))
        return "fastestdet" if head and _has_fastestdet_values(outputs, head) else None
    return None


def _infer_matrix_kind(outputs: Sequence[Tensor], head: Head, kinds: list[str]) -> str | None:
    """Distinguish centres (YOLOv8), corners (YOLO-Pro) and cell offsets (YOLOX) in [1, N, k]."""
    (columns,) = head.groups[0].box
    if columns.planar or len(outputs) > 1:
        return None
    fields = _read_fields(outputs, columns)
    is_informative = np.isfinite(fields).all(axis=1) & fields.any(axis=1)
    boxes = fields[is_informative]
    if not len(boxes):
        return None
    cell_columns = compute_anchor_cells(head.grids)[is_informative, 0]
    follows_cells = _correlate_columns(boxes[:, :1], cell_columns)[0] > _MIN_CORRELATION
    if "yolox" in kinds and not follows_cells:
        if (boxes[:, :2] < -0.05).mean() > 0.02 and np.abs(boxes).max() < 16:
            return "yolox"
        if boxes.max() < 16:
            kinds = [*kinds, *(["yolo-pro"] if _have_ordered_corners(boxes) else [])]
            raise AmbiguousHeadError([outputs[0].spec], [*map(HeadReading.from_kind, kinds)])
    if not _have_ordered_corners(boxes):
        return "yolov8" if len(kinds) > 1 else None
    if len(np.unique(boxes, axis=0)) < _MIN_CORNER_BOX_COUNT:
        readings = [*map(HeadReading.from_kind, ("yolov8", "yolo-pro"))]
        raise AmbiguousHeadError([outputs[0].spec], readings)
    return "yolo-pro"


def _have_ordered_corners(boxes: Array) -> bool:
    """Return whether x1 < x2 and y1 < y2 nearly always, which centres and sizes do not satisfy."""
    return bool((boxes[:, 2:] > boxes[:, :2]).all(axis=1).mean() > 0.9)


def _are_heat_maps(outputs: Sequence[Tensor], head: Head) -> bool:
    """Return whether the channels are sparse, whereas FOMO's background fills most cells."""
    classes = head.groups[0].classes
    assert classes
    rows = _read_complete_rows(outputs, classes.slice_fields(0))
    is_sparse = bool(len(rows)) and np.median(rows, axis=0).max() < 0.1
    return bool(is_sparse and rows[:, 0].any() and not _is_softmax(rows))


def _has_dfl_values(outputs: Sequence[Tensor], head: Head) -> bool:
    """Return whether every class logit is below the typical bin, as on background cells."""
    bins, logits = (_read_complete_rows(outputs, columns) for columns in head.groups[0].columns[:2])
    return bool(len(bins) and len(logits)) and bool(
        np.median(logits, axis=0).max() < min(np.median(bins), 0) - 1
    )


def _infer_anchored_kind(outputs: Sequence[Tensor], head: Head) -> str | None:
    """Distinguish single-class heads: training saturates a sigmoid's logit, but not a softmax's."""
    logits = np.concatenate([_read_complete_rows(outputs, group.classes) for group in head.groups])
    if logits.shape[1] > 1 or not len(logits):
        return None
    if np.median(logits) > 2:
        return "yolov3"
    return "yolov2" if np.median(np.abs(logits)) < 1 and logits.std() > 0 else None


def _has_fastestdet_values(outputs: Sequence[Tensor], head: Head) -> bool:
    boxes, objectness, classes = (
        _read_complete_rows(outputs, columns) for columns in head.groups[0].columns
    )
    return (
        _are_probabilities(objectness)
        and _are_probabilities(classes)
        and _is_softmax(classes)
        and not _are_probabilities(boxes)
    )


def _infer_keypoints(outputs: Sequence[Tensor], pipeline: Pipeline, head: Head) -> Edits:
    """Find trailing fields that follow the box centre in x and y, which class scores never do."""
    group, settings = head.groups[0], pipeline.head
    classes = group.classes
    assert classes
    if group.extras or len(outputs) > 1 or classes.width < 9 or not head.grids[0].ordered:
        return {}
    if (settings.class_count or len(pipeline.labels)) == classes.width - 4:
        return {}
    tail = _read_fields(outputs, classes.slice_fields(classes.width - 2))
    if not tail[:, 0].mean() > 0.2:  # the last keypoint's x or y; most class scores are near 0
        return {}
    fields = _read_fields(outputs, classes.slice_fields(0))
    follows_x, follows_y = (
        _correlate_columns(fields, fields[:, axis]) > _MIN_CORRELATION for axis in (0, 1)
    )
    start = 4 + (settings.class_count or 1 + int(follows_x[5:].argmax()))
    for field_count in (3, 2):
        count, remainder = divmod(classes.width - start, field_count)
        matches = (
            follows_x[start::field_count][:count] & follows_y[start + 1 :: field_count][:count]
        )
        if count >= 2 and not remainder and matches.mean() > 0.75:
            return {"head.keypoint_shape": (count, field_count)}
    return {}


def _infer_percent_scores(outputs: Sequence[Tensor], pipeline: Pipeline, head: Head) -> Edits:
    """Find Swift-YOLO's scores of 0 to 100."""
    if pipeline.get_origin("head.score_max") != "default" or pipeline.head.sigmoids:
        return {}
    group = head.groups[0]
    assert group.objectness
    scores = _read_complete_rows(outputs, group.objectness.slice_fields(4))
    is_percent = len(scores) and scores.min() >= 0 and 50 < scores.max() < 105
    return {"head.score_max": 100} if is_percent else {}


def _infer_ssd_logits(outputs: Sequence[Tensor], pipeline: Pipeline, head: Head) -> Edits:
    settings, classes = pipeline.head, head.groups[0].classes
    has_stated_scores = settings.sigmoids is not None or settings.score_max != 1
    if len(outputs) != 2 or classes is None or has_stated_scores or settings.class_count:
        return {}
    if _are_probabilities(_read_fields(outputs, classes.slice_fields(0))):
        return {}
    if settings.convention == "st":
        return _SSD_LOGIT_READINGS[0].edits
    raise AmbiguousHeadError([tensor.spec for tensor in outputs], _SSD_LOGIT_READINGS)


_SETTING_RULES = {
    "yolov8": _infer_keypoints,
    "yolov5": _infer_percent_scores,
    "ssd": _infer_ssd_logits,
}
