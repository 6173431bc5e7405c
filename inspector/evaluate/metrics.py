"""Detection metrics by COCO's rules for boxes (pycocotools' `COCOeval`).

A detection's match depends only on higher-scoring detections. Matching therefore runs once, and
each threshold selects a prefix of the ranking.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inspector.core.tensor import Array

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_POINTS = np.linspace(0.0, 1.0, 101)
MAX_DETECTIONS_PER_CLASS = 100
"""COCO scores at most this many detections per class and frame."""

FALSE_POSITIVE, IGNORED = -1, -2
"""Sentinels for a matched label's index: no label matched, or the match is not scored."""


@dataclass(frozen=True, eq=False)
class BoxArray:
    """One frame's detections or labels. `xywh` is [n, 4], in image pixels.

    A `crowd` label marks a region in which detections are neither true nor false positives.
    """

    class_index: Array
    xywh: Array
    score: Array
    crowd: Array

    @classmethod
    def from_columns(
        cls, class_index: object, xywh: object, score: object = 1, crowd: object = 0
    ) -> "BoxArray":
        classes = np.array(class_index, np.int64)
        return cls(
            classes,
            np.array(xywh, np.float64).reshape(-1, 4),
            np.full(len(classes), score, np.float64),
            np.full(len(classes), crowd, bool),
        )

    def __len__(self) -> int:
        return len(self.class_index)

    def select_rows(self, rows: Array) -> "BoxArray":
        return BoxArray(self.class_index[rows], self.xywh[rows], self.score[rows], self.crowd[rows])


NO_BOXES = BoxArray.from_columns((), ())


@dataclass(frozen=True)
class MatchCounts:
    """Match counts at an IoU threshold of 0.5. A ratio with a zero denominator is None."""

    true_positives: int
    false_positives: int
    false_negatives: int

    @property
    def precision(self) -> float | None:
        return (
            self.true_positives / (self.true_positives + self.false_positives)
            if self.true_positives + self.false_positives
            else None
        )

    @property
    def recall(self) -> float | None:
        return (
            self.true_positives / (self.true_positives + self.false_negatives)
            if self.true_positives + self.false_negatives
            else None
        )


@dataclass(frozen=True)
class DetectionScore(MatchCounts):
    """Counts and average precision. `ap` is the mean over `IOU_THRESHOLDS`; None without labels."""

    ap50: float | None
    ap: float | None


@dataclass(frozen=True, eq=False)
class PrecisionRecallCurve:
    """Precision and recall at an IoU threshold of 0.5, at each distinct score, highest first."""

    threshold: Array
    precision: Array
    recall: Array

    @property
    def f1(self) -> Array:
        total = np.maximum(self.precision + self.recall, 1e-12)
        return np.asarray(2 * self.precision * self.recall / total)


class DetectionScorer:
    """Scores `detections` against `labels`, each with one entry per frame.

    A `threshold` argument is the minimum score of the detections that count.
    """

    def __init__(self, detections: Sequence[BoxArray], labels: Sequence[BoxArray]) -> None:
        self._detections, self._detection_frame, self._detection_start = _concatenate_frames(
            detections
        )
        self._labels, self._label_frame, self._label_start = _concatenate_frames(labels)
        self._matches = _match_detections(
            self._detections, self._detection_frame, self._labels, self._label_frame
        )
        classes, counts = np.unique(
            self._labels.class_index[~self._labels.crowd], return_counts=True
        )
        self._label_counts = dict(zip(classes.tolist(), counts.tolist(), strict=True))

    def get_matches(self, frame_index: int) -> Array:
        """Return each detection's label index in the frame, `FALSE_POSITIVE` or `IGNORED`."""
        matched = self._matches[
            0, self._detection_start[frame_index] : self._detection_start[frame_index + 1]
        ]
        return np.where(matched < 0, matched, matched - self._label_start[frame_index])

    def count_by_frame(self, threshold: float) -> Array:
        """Return [frame_count, 3] counts of true positives, false positives and false negatives."""
        passing, matched = self._detections.score >= threshold, self._matches[0]
        true_count, false_count, label_count = (
            np.bincount(frames, minlength=len(self._detection_start) - 1)
            for frames in (
                self._detection_frame[passing & (matched >= 0)],
                self._detection_frame[passing & (matched == FALSE_POSITIVE)],
                self._label_frame[~self._labels.crowd],
            )
        )
        return np.stack([true_count, false_count, label_count - true_count], axis=1)

    def score_by_class(self, threshold: float) -> dict[int, DetectionScore]:
        """Return the score of every class that is labelled, or detected at any threshold."""
        return {
            index: ranking.compute_score(threshold) for index, ranking in self._rankings.items()
        }

    def score_overall(self, threshold: float) -> DetectionScore:
        classes = self.score_by_class(threshold).values()
        ap50 = [score.ap50 for score in classes if score.ap50 is not None]
        ap = [score.ap for score in classes if score.ap is not None]
        return DetectionScore(
            sum(score.true_positives for score in classes),
            sum(score.false_positives for score in classes),
            sum(score.false_negatives for score in classes),
            sum(ap50) / len(ap50) if ap50 else None,
            sum(ap) / len(ap) if ap else None,
        )

    def compute_curve(self, class_index: int | None = None) -> PrecisionRecallCurve:
        counted, label_count = self._matches[0] != IGNORED, sum(self._label_counts.values())
        if class_index is not None:
            counted &= self._detections.class_index == class_index
            label_count = self._label_counts.get(class_index, 0)
        negated, step = np.unique(-self._detections.score[counted], return_inverse=True)
        true_count = np.bincount(step, self._matches[0, counted] >= 0).cumsum()
        return PrecisionRecallCurve(
            -negated, true_count / np.bincount(step).cumsum(), true_count / max(label_count, 1)
        )

    @cached_property
    def _rankings(self) -> dict[int, "_ClassRanking"]:
        order = np.lexsort((-self._detections.score, self._detections.class_index))
        classes = self._detections.class_index[order]
        rankings = {}
        for index in sorted({*self._label_counts, *np.unique(classes).tolist()}):
            rows = order[slice(*classes.searchsorted([index, index + 1]))]
            label_count = self._label_counts.get(index, 0)
            rankings[index] = _ClassRanking(
                self._detections.score[rows], self._matches[:, rows], label_count
            )
        return rankings


class _ClassRanking:
    """One class's detections by descending score, with cumulative counts per IoU threshold."""

    def __init__(self, scores: Array, matches: Array, label_count: int) -> None:
        self._negated_scores, self._label_count = -scores, label_count
        self._true_counts = (matches >= 0).cumsum(axis=1, dtype=np.int32)
        self._scored_counts = (matches != IGNORED).cumsum(axis=1, dtype=np.int32)
        self._precision = self._true_counts / np.maximum(self._scored_counts, 1)
        # The index at which each of COCO's 101 recall points is first reached.
        self._recall_indices = [
            (true_count / max(label_count, 1)).searchsorted(RECALL_POINTS)
            for true_count in self._true_counts
        ]

    def compute_score(self, threshold: float) -> DetectionScore:
        count = int(self._negated_scores.searchsorted(-threshold, "right"))
        true_count, scored_count = (
            int(counts[0, count - 1]) if count else 0
            for counts in (self._true_counts, self._scored_counts)
        )
        if not self._label_count:
            return DetectionScore(true_count, scored_count - true_count, 0, None, None)
        areas = []
        for precision, recall_indices in zip(self._precision, self._recall_indices, strict=True):
            best = np.maximum.reduceat(precision[:count], recall_indices[recall_indices < count])
            areas.append(float(np.maximum.accumulate(best[::-1]).sum()) / len(RECALL_POINTS))
        return DetectionScore(
            true_count,
            scored_count - true_count,
            self._label_count - true_count,
            areas[0],
            sum(areas) / len(areas),
        )


def _concatenate_frames(frames: Sequence[BoxArray]) -> tuple[BoxArray, Array, Array]:
    """Return the concatenated rows, each row's frame index, and each frame's first row."""
    columns = zip(*(vars(boxes).values() for boxes in (NO_BOXES, *frames)), strict=True)
    counts = np.array([len(boxes) for boxes in frames], np.intp)
    starts = np.concatenate([[0], counts.cumsum()])
    return BoxArray(*map(np.concatenate, columns)), np.arange(len(frames)).repeat(counts), starts


def _match_detections(
    detections: BoxArray, detection_frame: Array, labels: BoxArray, label_frame: Array
) -> Array:
    """Return [IoU thresholds, detections] of label rows, `FALSE_POSITIVE` or `IGNORED`.

    Iteration k matches the k-th best detection of every frame and class at once.
    """
    class_count = max(detections.class_index.max(initial=0), labels.class_index.max(initial=0)) + 1
    group = detection_frame * class_count + detections.class_index
    order = np.lexsort((-detections.score, group))
    rank = np.empty(len(detections), np.intp)
    rank[order] = np.arange(len(order)) - group[order].searchsorted(group[order])
    label_group = label_frame * class_count + labels.class_index
    label_order = label_group.argsort(kind="stable")
    first, last = (label_group[label_order].searchsorted(group, side) for side in ("left", "right"))

    matches = np.full((len(IOU_THRESHOLDS), len(detections)), FALSE_POSITIVE, np.int32)
    matches[:, rank >= MAX_DETECTIONS_PER_CLASS] = IGNORED
    is_matched = np.zeros((len(IOU_THRESHOLDS), len(labels)), bool)
    candidates = np.flatnonzero(last > first)
    for current_rank in range(min(rank[candidates].max(initial=-1) + 1, MAX_DETECTIONS_PER_CLASS)):
        rows = candidates[rank[candidates] == current_rank]
        counts = last[rows] - first[rows]
        row = rows.repeat(counts)
        label = label_order[np.arange(len(row)) + (last[rows] - counts.cumsum()).repeat(counts)]
        iou = _compute_iou(detections.xywh[row], labels.xywh[label], labels.crowd[label])
        # Sort each detection's pairs so that the best is last; any object beats a crowd.
        pairs = np.flatnonzero(iou >= IOU_THRESHOLDS[0])
        pairs = pairs[np.lexsort((iou[pairs], ~labels.crowd[label[pairs]], row[pairs]))]
        row, label, iou = row[pairs], label[pairs], iou[pairs]
        rows, starts = np.unique(row, return_index=True)
        is_available = (iou >= IOU_THRESHOLDS[:, None]) & ~is_matched[:, label]
        best_pair = np.maximum.reduceat(
            np.where(is_available, np.arange(len(row)), -1), starts, axis=1
        )
        threshold_index, column = np.nonzero(best_pair >= 0)
        matched_label = label[best_pair[threshold_index, column]]
        matches[threshold_index, rows[column]] = np.where(
            labels.crowd[matched_label], IGNORED, matched_label
        )
        is_matched[threshold_index, matched_label] = ~labels.crowd[matched_label]
    return matches


def _compute_iou(detections: Array, labels: Array, crowd: Array) -> Array:
    """Return the IoU; against a crowd label, the intersection over the detection's area."""
    far_corner = np.minimum(detections[:, :2] + detections[:, 2:], labels[:, :2] + labels[:, 2:])
    intersection = np.maximum(far_corner - np.maximum(detections[:, :2], labels[:, :2]), 0).prod(
        axis=1
    )
    detection_area = detections[:, 2] * detections[:, 3]
    union = np.where(
        crowd, detection_area, detection_area + labels[:, 2] * labels[:, 3] - intersection
    )
    return np.asarray(intersection / np.maximum(union, 1e-300))
