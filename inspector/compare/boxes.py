"""The box comparison: whether a board's boxes follow from an output tensor.

Each box is first paired with an anchor. The paired anchors then bound the board's score threshold
and IoU threshold, in a way that holds for any order among equal scores.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from inspector.compare.tolerances import TOLERANCES
from inspector.core.frame import BoardBoxes
from inspector.core.pipeline import Edits, Pipeline
from inspector.core.tensor import Array, Tensor
from inspector.detect import Box, Detections
from inspector.detect.anchors import Anchors
from inspector.detect.decoding import select_boxes
from inspector.detect.matching import are_all_same, match_boxes, stack_corners
from inspector.detect.nms import apply_overlap_convention, compute_iou
from inspector.preprocess.transform import ResizeTransform

UNKNOWN_CLASS = -1
_MAX_EQUAL_SCORE_COUNT, _TOP_ANCHOR_COUNT = 3000, 100
_MAX_PAIR_COUNT = 2_000_000  # of boxes and candidates, which bounds memory on a noisy frame


@dataclass(frozen=True, eq=False)
class _TruncatedAnchors(Anchors):
    end_index: int = 0

    @cached_property
    def captured_mask(self) -> Array:
        return np.arange(self.head.anchor_count) < self.end_index


@dataclass(frozen=True, eq=False)
class Decoding:
    """One way to get boxes from `outputs`: in input pixels, or mapped by `transform`.

    With `scan_limit`, only that many anchors above the threshold are read, in index order.
    """

    outputs: tuple[Tensor, ...]
    pipeline: Pipeline
    image_size: tuple[int, int] | None = None
    transform: ResizeTransform | None = None
    scan_limit: int = 0

    @classmethod
    def from_detections(cls, found: Detections, image_size: tuple[int, int] | None) -> "Decoding":
        decoding = cls(found.anchors.outputs, found.pipeline, image_size)
        vars(decoding).update(anchors=found.anchors, detections=found)
        return decoding

    def edit(self, edits: Edits) -> "Decoding":
        """Apply `edits` without stating them, so that they stay open to inference."""
        return self._share_anchors(replace(self, pipeline=self.pipeline.edit(edits, "model")))

    def with_transform(self, transform: ResizeTransform | None) -> "Decoding":
        other = self._share_anchors(replace(self, transform=transform))
        if "detections" in vars(self):
            vars(other)["detections"] = self.detections
        return other

    def _share_anchors(self, other: "Decoding") -> "Decoding":
        old, new = self.pipeline, other.pipeline
        if (old.head, old.postprocess.arithmetic) == (new.head, new.postprocess.arithmetic):
            vars(other)["anchors"] = self.anchors
        return other

    def is_stated(self, key: str) -> bool:
        return self.pipeline.get_origin(key) in ("user", "log")

    @cached_property
    def anchors(self) -> Anchors:
        return Anchors.read(self.outputs, self.pipeline)

    @cached_property
    def detections(self) -> Detections:
        found = select_boxes(self.anchors, self.pipeline)
        if not 0 < self.scan_limit < found.above_threshold_count:
            return found
        values = {entry.name: getattr(self.anchors, entry.name) for entry in fields(Anchors)}
        end_index = np.sort(found.anchor)[self.scan_limit]
        return select_boxes(_TruncatedAnchors(**values, end_index=end_index), self.pipeline)

    @cached_property
    def boxes(self) -> tuple[Box, ...]:
        boxes, transform = self.detections.boxes, self.transform
        if transform is None:
            return boxes
        return tuple(replace(box, xywh=transform.map_to_image(box.xywh)) for box in boxes)

    @property
    def nms(self) -> str:
        method = self.pipeline.postprocess.nms
        return self.anchors.head.nms if method == "greedy" else method

    @cached_property
    def bounds(self) -> Array:
        """The corners of the region that both the input and the image cover, in board pixels."""
        region = self.map_corners(np.array([0.0, 0.0, *self.anchors.head.size]))
        return region.clip(0, self.transform.image_size * 2) if self.transform else region

    def map_corners(self, corners: Array) -> Array:
        if self.transform is None:
            return corners
        return np.asarray(corners * (self.transform.scale * 2) + self.transform.origin * 2)

    def clip_corners(self, corners: Array) -> Array:
        low, high = self.bounds.reshape(2, 2).tolist()
        return np.asarray(np.minimum(np.maximum(corners, low * 2), high * 2))

    def compute_corners(self, indices: Array) -> Array:
        """Return the unclipped corners [n, 4] of the anchors `indices`, in board pixels."""
        corners = self.anchors.compute_corners(indices).astype(np.float64)
        return self.map_corners(np.nan_to_num(corners).clip(-1e6, 1e6))

    def get_tolerance_px(self, board: BoardBoxes) -> float:
        """Return one pixel for arithmetic, one for each truncation, and the printed resolution."""
        truncates = board.whole_pixels and self.pipeline.postprocess.whole_pixels == "no"
        if self.transform is None:
            return 1.0 + truncates + board.coordinate_step
        return 1 + (1.0 + truncates) * max(*self.transform.scale, 1) + board.coordinate_step


@dataclass(frozen=True, eq=False)
class BoxTable:
    """Boxes as arrays, with `corners` [n, 4]. A score or code that was not printed is NaN."""

    corners: Array
    scores: Array
    codes: Array
    classes: Array

    @classmethod
    def from_board(cls, board: BoardBoxes, pipeline: Pipeline) -> "BoxTable":
        by_label = {label.casefold(): index for index, label in enumerate(pipeline.labels)}
        classes = [
            by_label.get((box.label or "").casefold(), UNKNOWN_CLASS)
            if box.class_index is None
            else box.class_index
            for box in board.boxes
        ]
        return cls(
            stack_corners(board.boxes).T,
            np.array([box.score for box in board.boxes], float),
            np.array([box.code for box in board.boxes], float),
            np.array(classes, int),
        )

    @classmethod
    def from_anchors(cls, decoding: Decoding, indices: Array) -> "BoxTable":
        anchors = decoding.anchors
        codes = np.full(len(indices), np.nan) if anchors.codes is None else anchors.codes[indices]
        return cls(
            decoding.compute_corners(indices),
            np.nan_to_num(anchors.scores[indices].astype(float)),
            codes.astype(float),
            anchors.find_best_classes(indices),
        )

    @classmethod
    def concatenate(cls, tables: Sequence["BoxTable"]) -> "BoxTable":
        names = [entry.name for entry in fields(cls)]
        return cls(*(np.concatenate([getattr(table, name) for table in tables]) for name in names))

    def __len__(self) -> int:
        return len(self.classes)

    def select(self, rows: Array | slice) -> "BoxTable":
        return BoxTable(*(getattr(self, entry.name)[rows] for entry in fields(self)))

    def compare_classes(self, other: "BoxTable") -> Array:
        """Return [len(self), len(other)]: whether a known class differs from the other's."""
        classes = self.classes[:, None]
        return np.asarray((classes != other.classes) & (classes != UNKNOWN_CLASS))


def is_replayed_exactly(decoding: Decoding, board: BoardBoxes) -> bool:
    """Return whether `decoding` gives the board's boxes under its own settings and tie order."""
    if len(decoding.detections.kept_rows) != len(board.boxes):
        return False
    pipeline = decoding.pipeline
    tolerance_px = decoding.get_tolerance_px(board) - board.coordinate_step  # `match_boxes` adds it
    if are_all_same(match_boxes(decoding.boxes, board, pipeline, tolerance_px)):
        return True
    corners = decoding.clip_corners(stack_corners(board.boxes).T)
    corners[:, 2:] -= corners[:, :2]
    rows = zip(board.boxes, corners.tolist(), strict=True)
    clipped = replace(board, boxes=tuple(replace(box, xywh=tuple(xywh)) for box, xywh in rows))
    return are_all_same(match_boxes(decoding.boxes, clipped, pipeline, tolerance_px))


def compute_score_errors(decoding: Decoding, board: BoardBoxes, table: BoxTable) -> Array:
    """Return [box, anchor]: the difference of the scores beyond what printing accounts for."""
    anchors = decoding.anchors
    if anchors.codes is not None and not np.isnan(table.codes).any():
        return np.asarray(np.abs(table.codes[:, None] - anchors.codes) / 256)
    errors = np.abs(table.scores[:, None] - np.nan_to_num(anchors.scores, nan=-1))
    return np.asarray(np.fmax(errors - board.score_step - TOLERANCES.score_slack, 0))


def pair_anchors(decoding: Decoding, board: BoardBoxes, table: BoxTable) -> tuple[Array, Array]:
    """Return the nearest anchor of each box, and a distance from 0 (the same box) to 1."""
    order = np.argsort(-np.nan_to_num(decoding.anchors.scores, nan=-1), kind="stable")
    score_errors = compute_score_errors(decoding, board, table) * (decoding.nms != "soft")
    equal = order[(score_errors == 0).any(axis=0)[order]][:_MAX_EQUAL_SCORE_COUNT]
    indices = np.union1d(equal, order[:_TOP_ANCHOR_COUNT])
    anchors, score_errors = BoxTable.from_anchors(decoding, indices), score_errors[:, indices]
    # Some firmware moves a box that starts outside the image to the edge, and keeps its size.
    moved = anchors.corners + np.tile(np.maximum(-anchors.corners[:, :2], 0), 2)
    actual = decoding.clip_corners(table.corners)[:, None]
    errors_px = np.minimum(
        *(_measure_errors(actual - decoding.clip_corners(c)) for c in (anchors.corners, moved))
    )
    # An edge can result from three truncations: of a corner, of a size and of the centre.
    tolerance_px = max(decoding.get_tolerance_px(board), 1 + 1.5 * board.whole_pixels) + 1e-6
    distances = (
        0.5 * _saturate(errors_px - tolerance_px, 10 * tolerance_px)
        + 0.4 * _saturate(score_errors, 0.1)
        + 0.1 * table.compare_classes(anchors)
    )
    ranks = distances + 1e-4 * (errors_px / (errors_px + tolerance_px) - 0.1 * anchors.scores)
    columns = np.zeros(len(table), int)
    for row in range(len(table)):
        columns[row] = ranks[row].argmin()
        ranks[:, columns[row]] += 1e-3  # near duplicates take distinct anchors where they can
    return indices[columns], distances[np.arange(len(table)), columns]


def _measure_errors(differences: Array) -> Array:
    """Return the largest error of the corners. Firmware may round the size, not the far corner."""
    start, end = differences[..., :2], differences[..., 2:]
    return np.asarray(np.maximum(abs(start), np.minimum(abs(end), abs(end - start))).max(axis=-1))


def _saturate(errors: Array, half_error: float) -> Array:
    errors = np.maximum(errors, 0)
    return np.asarray((errors > 0) * (0.5 + 0.5 * errors / (errors + half_error)))


@dataclass(frozen=True)
class Selection:
    """At IoU threshold `iou`, score thresholds in (`max_dropped`, `min_kept`] keep the boxes.

    `needs_nms` says that NMS removed a candidate with a higher score than a kept one.
    """

    iou: float
    max_dropped: float
    min_kept: float
    needs_nms: bool


def iter_selections(
    decoding: Decoding, board: BoardBoxes, kept: Array, iou_thresholds: Sequence[float]
) -> Iterator[Selection]:
    """Yield the `iou_thresholds` at which greedy NMS, or none, can keep just the anchors `kept`.

    No kept box may suppress another, and each better candidate needs a kept box that suppresses it.
    An IoU is an interval, since firmware differs in clipping and rounding before NMS.
    """
    settings, scores = decoding.pipeline.postprocess, np.nan_to_num(decoding.anchors.scores)
    min_kept, tie = float(scores[kept].min()), board.score_step + 1e-6
    lowered = {"conf": min(max(min(min_kept - 1e-6, settings.conf), 0), 1), "nms": "none"}
    found = decoding.edit({f"postprocess.{k}": v for k, v in lowered.items()}).detections
    others = found.anchor[found.decisions]
    if settings.max_candidates and len(others) == settings.max_candidates:
        if min_kept < scores[others].min():
            return
        others = others[scores[others] > scores[others].min()]
    others = others[~np.isin(others, kept)]
    indices, count = np.concatenate((kept, others)), len(kept)
    if len(indices) * count > _MAX_PAIR_COUNT or len(set(kept.tolist())) < count:
        return
    scores, classes = scores[indices], decoding.anchors.find_best_classes(indices)
    raw = decoding.with_transform(None).compute_corners(indices)
    clipped = raw.clip(0, decoding.anchors.head.size * 2)
    variants = [raw, clipped, np.trunc(clipped), clipped + np.array([0, 0, 1, 1])]
    variants.append(decoding.clip_corners(decoding.map_corners(raw)))
    boxes = np.stack([apply_overlap_convention(c, settings.overlap) for c in variants], axis=1)
    ious = compute_iou(boxes[:, :, :count, None], boxes[:, :, None])
    same_class = classes[:count, None] == classes
    ious *= (same_class | settings.agnostic) & (decoding.nms != "none")
    min_iou = np.triu(ious.min(axis=0)[:, :count], 1).max()
    cover = (ious.max(axis=0) * (scores[:count, None] >= scores - tie)).max(axis=0)
    is_open = np.arange(len(indices)) >= count
    if settings.max_per_class:
        class_minimum = np.where(same_class, scores[:count, None], np.inf).min(axis=0)
        is_full = same_class.sum(axis=0) >= settings.max_per_class
        is_open &= ~(is_full & (scores <= class_minimum + tie))
    needs_nms = bool((scores[is_open] > min_kept + tie).any())
    for iou in iou_thresholds:
        max_dropped = scores[is_open & (cover <= iou - TOLERANCES.iou_slack)].max(initial=0)
        if min_iou <= iou + TOLERANCES.iou_slack and max_dropped <= min_kept + tie:
            yield Selection(iou, float(max_dropped), min_kept, needs_nms)


def count_duplicates(board: BoardBoxes, min_iou: float) -> int:
    """Return how many boxes overlap an earlier one of their class by more than `min_iou`."""
    corners = stack_corners(board.boxes)
    names = np.array([f"{box.class_index} {box.label}" for box in board.boxes])
    overlaps = compute_iou(corners[:, :, None], corners[:, None]) > min_iou
    return int(np.triu(overlaps & (names[:, None] == names), 1).any(axis=0).sum())
