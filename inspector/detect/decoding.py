"""Box selection: anchors → above the threshold → candidates → kept."""

from collections.abc import Sequence

import numpy as np

from inspector.core.pipeline import Pipeline
from inspector.core.settings import PostprocessSettings
from inspector.core.tensor import Array, Tensor
from inspector.detect import nms
from inspector.detect.anchors import Anchors, ScoreScale
from inspector.detect.detections import CandidateStatus, Detections

_EMPTY, _EVICTED, _SUPPRESSED, _OVER_LIMIT, _KEPT = map(
    int, list(CandidateStatus)[CandidateStatus.EMPTY :]
)


def decode(outputs: Sequence[Tensor], pipeline: Pipeline) -> Detections:
    """Decode boxes from `outputs`, which are all of the model's outputs in signature order."""
    return select_boxes(Anchors.read(outputs, pipeline), pipeline)


def select_boxes(anchors: Anchors, pipeline: Pipeline) -> Detections:
    """Apply the score threshold, NMS and the result limits. A tie goes to the earlier anchor."""
    settings = pipeline.postprocess
    threshold_code, anchor, score = _apply_threshold(anchors, settings)
    class_index = anchors.find_best_classes(anchor)
    corners = snap_corners(
        anchors.compute_corners(anchor), anchors.head.size, settings.whole_pixels
    )
    has_area = corners[:, 2:] > corners[:, :2]
    has_area = has_area[:, 0] & has_area[:, 1]
    rows = has_area.nonzero()[0][: settings.max_candidates or None]
    nms_rows = slice(None) if len(rows) == len(anchor) else rows  # a slice avoids a copy

    method = anchors.head.nms if settings.nms == "greedy" else settings.nms
    nms_result = nms.METHODS[method](
        nms.apply_overlap_convention(
            corners[nms_rows], "plain" if method == "merge" else settings.overlap
        ),
        score[nms_rows],
        np.zeros(len(rows)) if settings.agnostic else class_index[nms_rows],
        get_iou_threshold(settings),
    )
    suppressed_by = nms_result.suppressed_by
    status = np.where(suppressed_by < 0, _KEPT, _SUPPRESSED)
    if nms_rows is rows:
        nms_status, status = status, np.where(has_area, _EVICTED, _EMPTY)
        status[rows] = nms_status
        suppressed_by = np.full(len(anchor), -1)
        suppressed_by[rows] = np.where(nms_status == _KEPT, -1, rows[nms_result.suppressed_by])
    if nms_result.scores is not None:
        score[rows] = nms_result.scores
    if nms_result.corners is not None:
        corners[rows] = nms_result.corners
    decisions = rows if nms_result.order is None else rows[nms_result.order]
    if settings.max_boxes or settings.max_per_class:
        _apply_result_limits(status, decisions, class_index, settings)
    columns = (anchor, class_index, score, corners, status, suppressed_by, decisions)
    return Detections(anchors, pipeline, method, threshold_code, *columns)


def get_iou_threshold(settings: PostprocessSettings) -> float:
    """Return the IoU threshold. The firmware stores it as a multiple of 1 / 10,000."""
    return round(settings.iou * 10_000) / 10_000 if settings.arithmetic == "m55" else settings.iou


def find_threshold_code(scale: ScoreScale, settings: PostprocessSettings) -> int | None:
    """Return the smallest quantized score that passes the threshold, or None if none does."""
    if settings.threshold == "nearest-code":
        distance = np.abs(scale.scores - settings.conf)
        return scale.min_code + 255 - int(distance[::-1].argmin())
    passing = _is_above_threshold(scale.scores, settings)
    first = int(passing.argmax())
    return scale.min_code + first if passing[first] else None


def snap_corners(corners: Array, size: tuple[int, int], whole_pixels: str) -> Array:
    """Clip `corners` to `size`, truncate them as `whole_pixels` specifies, and return float64."""
    corners = np.minimum(np.maximum(corners, 0), np.array(size * 2, corners.dtype))
    if whole_pixels == "size":
        sizes = np.trunc(corners[:, 2:] - corners[:, :2])
        corners[:, :2] = np.trunc(corners[:, :2])
        corners[:, 2:] = corners[:, :2] + sizes
    elif whole_pixels == "corners":
        corners = np.trunc(corners)
    return np.asarray(corners, np.float64)


def _is_above_threshold(scores: Array, settings: PostprocessSettings) -> Array:
    conf = scores.dtype.type(settings.conf)
    return np.asarray(scores > conf if settings.threshold == "above" else scores >= conf)


def _apply_threshold(
    anchors: Anchors, settings: PostprocessSettings
) -> tuple[int | None, Array, Array]:
    """Return the quantized threshold, the passing anchors (best first) and their float64 scores."""
    scale, codes, gate_scores = anchors.score_scale, anchors.codes, anchors.gate_scores
    if scale is None or codes is None:
        passing = _is_above_threshold(anchors.scores, settings)
        if gate_scores is not None:
            passing &= _is_above_threshold(gate_scores, settings)
        above = passing.nonzero()[0]
        above = above[(-anchors.scores[above]).argsort(kind="stable")]
        return None, above, anchors.scores[above].astype(np.float64)
    code = find_threshold_code(scale, settings)
    passing = np.zeros(len(codes), bool) if code is None else codes >= code
    if gate_scores is not None and code is not None:
        passing &= gate_scores >= scale.scores[code - scale.min_code]
    above = (
        passing if anchors.captured_mask is None else passing & anchors.captured_mask
    ).nonzero()[0]
    above = above.take((~codes.take(above)).argsort(kind="stable"))
    code_offsets = np.subtract(codes.take(above), scale.min_code, dtype=np.intp)
    reported_code = scale.min_code + 255 if code is None else code
    return reported_code, above, scale.scores.take(code_offsets).astype(np.float64, copy=False)


def _apply_result_limits(
    status: Array, decisions: Array, class_index: Array, settings: PostprocessSettings
) -> None:
    """Set `status` to OVER_LIMIT for the kept boxes beyond `max_per_class` or `max_boxes`."""
    kept = decisions[status[decisions] == _KEPT]
    if settings.max_per_class:
        for kept_class in np.unique(class_index[kept]):
            status[kept[class_index[kept] == kept_class][settings.max_per_class :]] = _OVER_LIMIT
    if settings.max_boxes:
        status[kept[status[kept] == _KEPT][settings.max_boxes :]] = _OVER_LIMIT
