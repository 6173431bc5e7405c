"""The result of decoding: the kept boxes, and the status of every anchor."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from inspector.core.pipeline import Pipeline
from inspector.core.tensor import Array
from inspector.detect import nms
from inspector.detect.anchors import Anchors


class CandidateStatus(IntEnum):
    """The stage at which an anchor stopped. A greater value means a later stage.

    EVICTED is beyond `max_candidates`; OVER_LIMIT is beyond `max_boxes` or `max_per_class`.
    """

    NOT_CAPTURED = 0
    UNDER_THRESHOLD = 1
    EMPTY = 2
    EVICTED = 3
    SUPPRESSED = 4
    OVER_LIMIT = 5
    KEPT = 6


@dataclass(frozen=True)
class Box:
    """A detection. `xywh` is the top-left corner and the size, in input pixels."""

    anchor: int
    class_index: int
    score: float
    code: int | None
    xywh: tuple[float, float, float, float]


@dataclass(frozen=True, eq=False)
class Detections:
    """A table with one row per anchor that passed the threshold, by descending score.

    `corners` is [n, 4] of x0, y0, x1, y1 in input pixels. `suppressed_by` is a row index, or −1.
    `decisions` lists the rows that entered NMS, in the order in which NMS decided them.
    `threshold_code` is the quantized threshold, or None if a score is not one byte. If no value
    passes, it is the maximum value, as the firmware prints it.
    """

    anchors: Anchors
    pipeline: Pipeline
    nms: str
    threshold_code: int | None
    anchor: Array
    class_index: Array
    score: Array
    corners: Array
    status: Array
    suppressed_by: Array
    decisions: Array

    def __repr__(self) -> str:
        return f"<Detections candidates={self.candidate_count} boxes={len(self.boxes)}>"

    @property
    def above_threshold_count(self) -> int:
        return len(self.anchor)

    @property
    def candidate_count(self) -> int:
        return len(self.decisions)

    @cached_property
    def iou(self) -> Array:
        """The IoU of each row with its suppressor, or 0 if it was not suppressed."""
        boxes = nms.apply_overlap_convention(self.corners, self.pipeline.postprocess.overlap)
        return np.where(
            self.suppressed_by >= 0, nms.compute_iou(boxes, boxes[:, self.suppressed_by]), 0
        )

    @cached_property
    def kept_rows(self) -> Array:
        """The rows that became boxes."""
        rows: Array = self.decisions[self.status[self.decisions] == CandidateStatus.KEPT]
        return rows

    @cached_property
    def boxes(self) -> tuple[Box, ...]:
        return self.build_boxes(self.kept_rows)

    def build_boxes(self, rows: Array) -> tuple[Box, ...]:
        anchors, corners, codes = self.anchor[rows], self.corners[rows], self.anchors.codes
        corners[:, 2:] -= corners[:, :2]
        return tuple(
            map(
                Box,
                anchors.tolist(),
                self.class_index[rows].tolist(),
                self.score[rows].tolist(),
                [None] * len(rows) if codes is None else codes[anchors].tolist(),
                map(tuple, corners.tolist()),
            )
        )

    @cached_property
    def anchor_statuses(self) -> Array:
        """The `CandidateStatus` of every anchor, by anchor index."""
        statuses = np.full(self.anchors.head.anchor_count, CandidateStatus.UNDER_THRESHOLD, np.int8)
        if self.anchors.captured_mask is not None:
            statuses[~self.anchors.captured_mask] = CandidateStatus.NOT_CAPTURED
        statuses[self.anchor] = self.status
        return statuses

    def find_row(self, anchor: int) -> int | None:
        rows = np.flatnonzero(self.anchor == anchor)
        return int(rows[0]) if len(rows) else None
