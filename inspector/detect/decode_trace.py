"""Tracing of one anchor through decoding, from its bytes to its final status."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from inspector.core.tensor import Array
from inspector.detect import nms
from inspector.detect.decoding import snap_corners
from inspector.detect.detections import CandidateStatus, Detections
from inspector.detect.head import AnchorGrid, FieldColumns, compute_anchor_cells


@dataclass(frozen=True)
class AnchorField:
    """One stored value of an anchor, at byte `offset` of the output with index `output`."""

    name: str
    output: int
    offset: int
    stored: float
    real: float


@dataclass(frozen=True)
class DecodeTrace:
    """The intermediate values of decoding one anchor.

    `corners` are unclipped; `xywh` is after clipping and any truncation to whole pixels.
    `suppressor` is the anchor that suppressed this one. `suppressed` holds (anchor, IoU) for each
    anchor that this one suppressed.
    """

    anchor: int
    grid_position: str
    class_index: int
    score: float
    fields: tuple[AnchorField, ...]
    corners: tuple[float, ...]
    xywh: tuple[float, ...]
    status: CandidateStatus
    reason: str
    suppressor: int | None
    suppressed: tuple[tuple[int, float], ...]


def trace_anchor(detections: Detections, anchor: int) -> DecodeTrace:
    anchors, indices = detections.anchors, np.array([anchor])
    class_index = int(anchors.find_best_classes(indices)[0])
    corners = anchors.compute_corners(indices)
    row = detections.find_row(anchor)
    whole_pixels = detections.pipeline.postprocess.whole_pixels
    final_corners = snap_corners(corners, anchors.head.size, whole_pixels)[0]
    suppressor, suppressed = None, np.empty(0, np.intp)
    if row is not None:
        final_corners, suppressor_row = detections.corners[row], detections.suppressed_by[row]
        suppressor = int(detections.anchor[suppressor_row]) if suppressor_row >= 0 else None
        suppressed = np.flatnonzero(detections.suppressed_by == row)
    suppressed_columns = detections.anchor[suppressed].tolist(), detections.iou[suppressed].tolist()
    return DecodeTrace(
        anchor,
        _describe_grid_position(detections, anchor),
        class_index,
        float(anchors.scores[anchor]),
        tuple(_iter_anchor_fields(detections, anchor, class_index)),
        tuple(corners[0].tolist()),
        (*final_corners[:2].tolist(), *(final_corners[2:] - final_corners[:2]).tolist()),
        CandidateStatus(detections.anchor_statuses[anchor]),
        explain_status(detections, anchor),
        suppressor,
        tuple(zip(*suppressed_columns, strict=True)),
    )


def explain_status(detections: Detections, anchor: int) -> str:
    """Return a short phrase with the reason for the status of `anchor`."""
    settings, row = detections.pipeline.postprocess, detections.find_row(anchor)
    status = detections.anchor_statuses[anchor]
    if status == CandidateStatus.NOT_CAPTURED:
        return "its bytes were not captured"
    if row is None:
        gate_scores = detections.anchors.gate_scores
        if gate_scores is not None and gate_scores[anchor] < settings.conf:
            return f"its objectness is under the threshold of {settings.conf:g}"
        codes, threshold = detections.anchors.codes, detections.threshold_code
        is_below_threshold_code = (
            codes is not None and threshold is not None and codes[anchor] < threshold
        )
        detail = (
            f" (quantized value {codes[anchor]} < {threshold})"
            if is_below_threshold_code and codes is not None
            else ""
        )
        return f"under the threshold of {settings.conf:g}{detail}"
    if status == CandidateStatus.EMPTY:
        return "zero width or height after clipping to the input"
    if status == CandidateStatus.EVICTED:
        return f"evicted from the list of {settings.max_candidates} candidates"
    if status == CandidateStatus.OVER_LIMIT:
        return "passed NMS, but exceeded the maximum box count"
    if status == CandidateStatus.KEPT:
        return "kept"
    suppressor_row, overlap = detections.suppressed_by[row], detections.iou[row]
    suppressor_name = format_candidate_name(detections, suppressor_row)
    if detections.nms == "merge":
        return f"merged into {suppressor_name}, which it touches"
    if detections.nms == "soft":
        return f"decayed to {detections.score[row]:.3f} by {suppressor_name} at IoU {overlap:.2f}"
    return f"suppressed by {suppressor_name}: IoU {overlap:.2f} > {settings.iou:g}"


def format_candidate_name(detections: Detections, row: int) -> str:
    """Return "LABEL #N" for a kept box, with N counted from 1, and otherwise "anchor N"."""
    label = detections.pipeline.get_label(int(detections.class_index[row]))
    box_indices = np.flatnonzero(detections.kept_rows == row)
    return (
        f"{label} #{box_indices[0] + 1}" if len(box_indices) else f"anchor {detections.anchor[row]}"
    )


@dataclass(frozen=True)
class NmsDecision:
    """One NMS step on `row`. `other_row` is the kept box that suppressed or most overlaps it."""

    row: int
    other_row: int | None
    iou: float
    text: str


def explain_nms_step(detections: Detections, step: int) -> NmsDecision:
    """Return the NMS decision with the zero-based index `step`."""
    settings, row = detections.pipeline.postprocess, int(detections.decisions[step])
    label = detections.pipeline.get_label(int(detections.class_index[row]))
    subject = f"{label} {detections.anchors.scores[detections.anchor[row]]:.3f}"
    if detections.status[row] == CandidateStatus.SUPPRESSED:
        text = f"{subject} is {explain_status(detections, int(detections.anchor[row]))}."
        return NmsDecision(
            row, int(detections.suppressed_by[row]), float(detections.iou[row]), text
        )
    earlier_rows = detections.decisions[:step]
    earlier_rows = earlier_rows[detections.status[earlier_rows] != CandidateStatus.SUPPRESSED]
    if not settings.agnostic:
        earlier_rows = earlier_rows[
            detections.class_index[earlier_rows] == detections.class_index[row]
        ]
    boxes = nms.apply_overlap_convention(detections.corners[[row, *earlier_rows]], settings.overlap)
    overlaps = nms.compute_iou(boxes[:, :1], boxes[:, 1:])
    if not overlaps.any():
        kept_description = "kept box" if settings.agnostic else f"kept {label}"
        return NmsDecision(row, None, 0.0, f"{subject} is kept: it overlaps no {kept_description}.")
    closest_row, overlap = int(earlier_rows[overlaps.argmax()]), float(overlaps.max())
    threshold_text = f" ≤ {settings.iou:g}" if detections.nms == "greedy" else ""
    closest_name = format_candidate_name(detections, closest_row)
    text = f"{subject} is kept: IoU {overlap:.2f}{threshold_text} with {closest_name}."
    return NmsDecision(row, closest_row, overlap, text)


def mask_boxes_containing(corners: Array, x: float, y: float) -> Array:
    """Return a mask of the boxes in `corners` [n, 4] that contain the point (x, y)."""
    return np.asarray(((corners[:, :2] <= (x, y)) & (corners[:, 2:] >= (x, y))).all(axis=1))


def find_anchors_at(detections: Detections, x: float, y: float, max_count: int = 8) -> list[int]:
    """Return the highest-scoring anchors whose box or cell contains the input pixel (x, y)."""
    anchors = detections.anchors
    corners, (width, height) = anchors.all_corners, anchors.head.size
    is_match = mask_boxes_containing(corners, x, y)
    for grid, start in iter_grid_starts(anchors.head.grids):
        if grid.ordered and 0 <= x < width and 0 <= y < height:
            cell = int(y * grid.rows / height) * grid.columns + int(x * grid.columns / width)
            is_match[start + cell * grid.per_cell :][: grid.per_cell] = True
    matches = np.flatnonzero(is_match)
    best_anchors: list[int] = matches[
        np.argsort(-anchors.scores[matches], kind="stable")[:max_count]
    ].tolist()
    return best_anchors


def iter_grid_starts(grids: tuple[AnchorGrid, ...]) -> Iterator[tuple[AnchorGrid, int]]:
    """Yield each grid with the index of its first anchor."""
    start = 0
    for grid in grids:
        yield grid, start
        start += grid.count


def compute_heat_map(detections: Detections, grid_index: int, class_index: int | None) -> Array:
    """Return the maximum score per cell as [rows, columns], for `class_index` or any class."""
    anchors = detections.anchors
    grid, start = list(iter_grid_starts(anchors.head.grids))[grid_index]
    grid_anchors = slice(start, start + grid.count)
    scores = anchors.scores if class_index is None else anchors.compute_class_scores(class_index)
    if class_index is not None and not anchors.class_count:
        scores = np.where(
            anchors.find_best_classes(np.arange(len(scores))) == class_index, scores, 0
        )
    if grid.ordered:
        return np.asarray(scores[grid_anchors].reshape(grid.rows, grid.columns, -1).max(axis=2))
    corners = np.nan_to_num(anchors.all_corners[grid_anchors])
    shape = np.array([grid.columns, grid.rows])
    centres = (corners[:, :2] / 2 + corners[:, 2:] / 2) / anchors.head.size
    columns, rows = np.minimum(centres.clip(0, 1) * shape, shape - 1).astype(np.intp).T
    heat_map = np.zeros((grid.rows, grid.columns))
    np.fmax.at(heat_map, (rows, columns), scores[grid_anchors])
    return heat_map


def find_anchor_for_value(detections: Detections, output: int, flat_index: int) -> int | None:
    """Return the anchor that owns the value at `flat_index` of the output with index `output`."""
    head = detections.anchors.head
    for group, start in zip(head.groups, head.starts, strict=False):
        for columns in (*group.columns, group.extras):
            if columns and columns.output == output:
                mask = np.zeros(group.count * columns.width, bool)
                mask[flat_index] = True
                rows = np.flatnonzero(columns.extract(mask).any(axis=1))
                if len(rows):
                    return start + int(rows[0])
    return None


def _describe_grid_position(detections: Detections, anchor: int) -> str:
    grid, start = [
        pair for pair in iter_grid_starts(detections.anchors.head.grids) if pair[1] <= anchor
    ][-1]
    if not grid.ordered:
        return ""
    column, row = compute_anchor_cells([grid])[anchor - start]
    anchor_box_text = (
        f", anchor box {(anchor - start) % grid.per_cell}" if grid.per_cell > 1 else ""
    )
    return f"row {row}, column {column} of the {grid.columns}×{grid.rows} grid{anchor_box_text}"


def _iter_anchor_fields(
    detections: Detections, anchor: int, class_index: int
) -> Iterator[AnchorField]:
    head = detections.anchors.head
    group_index = int(np.searchsorted(head.starts, anchor, "right")) - 1
    group, row = head.groups[group_index], anchor - head.starts[group_index]

    def read_field(columns: FieldColumns, column: int, name: str) -> AnchorField:
        tensor = detections.anchors.outputs[columns.output]
        flat_index = columns.compute_flat_index(group.count, row, column)
        stored = tensor.values.ravel()[flat_index : flat_index + 1]
        real = detections.anchors.arithmetic.dequantize(stored, tensor.spec.quantization)
        offset = flat_index * tensor.spec.dtype.itemsize
        return AnchorField(name, columns.output, offset, stored.item(), real.item())

    names = iter(head.box_fields)
    yield from (read_field(box, i, next(names)) for box in group.box for i in range(box.count))
    if group.objectness:
        yield read_field(group.objectness, 0, "objectness" if group.classes else "score")
    if group.classes:
        label = detections.pipeline.get_label(class_index)
        yield read_field(group.classes, class_index - head.first_class, label)
    if group.class_index:
        yield read_field(group.class_index, 0, "class")
