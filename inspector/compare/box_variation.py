"""How much the boxes of a healthy board vary, measured on the noise model's runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from inspector.compare.boxes import BoxTable, Decoding, count_duplicates
from inspector.compare.tolerances import TOLERANCES
from inspector.core.frame import BoardBoxes
from inspector.core.tensor import Array
from inspector.detect.nms import compute_iou

MAX_DEVIATION = 8.0


@dataclass(frozen=True, eq=False)
class BoxVariation:
    """The boxes of benign runs. `runs` holds each box's run, and `decoding` is the first run's.

    `spreads` [n, 5] is the standard deviation, over the runs, of each box's corners and score.
    `min_scores` is the lowest score that any run gives the same object.
    """

    decoding: Decoding
    table: BoxTable
    runs: Array
    spreads: Array
    min_scores: Array

    @classmethod
    def from_runs(cls, decodings: Sequence[Decoding]) -> "BoxVariation":
        settings = {"conf": TOLERANCES.min_varied_score, "max_candidates": 300, "max_boxes": 60}
        edits = {f"postprocess.{key}": value for key, value in settings.items()}
        tables = []
        for decoding in decodings:
            is_merged = decoding.nms == "merge"  # its threshold decides the size of a box
            found = (decoding if is_merged else decoding.edit(edits)).detections
            kept = BoxTable.from_anchors(decoding, found.anchor[found.kept_rows])
            corners = decoding.map_corners(found.corners[found.kept_rows])
            tables.append(replace(kept, corners=corners) if is_merged else kept)
        table = BoxTable.concatenate(tables)
        runs = np.repeat(np.arange(len(tables)), [len(entry) for entry in tables])
        values = np.column_stack((decodings[0].clip_corners(table.corners), table.scores))
        ious = compute_iou(values.T[:4, :, None], values.T[:4, None]) * ~table.compare_classes(
            table
        )
        samples = np.repeat(values[None], len(tables), axis=0)
        samples[:, :, 4] = 0
        for run in np.unique(runs):
            columns = np.flatnonzero(runs == run)
            is_found = ious[:, columns].max(axis=1) > TOLERANCES.same_object_iou
            samples[run, is_found] = values[columns[ious[:, columns].argmax(axis=1)]][is_found]
        min_scores = samples[:, :, 4].min(axis=0)
        samples[:, :, 4] = np.where(samples[:, :, 4] > 0, samples[:, :, 4], values[:, 4])
        return cls(decodings[0], table, runs, samples.std(axis=0), min_scores)

    def compute_tolerances(self, board: BoardBoxes) -> Array:
        """Return [n, 5]: how far a healthy board's corners and score can be from each box's."""
        corners = self.decoding.clip_corners(self.table.corners)
        sizes = np.tile(corners[:, 2:] - corners[:, :2], 2)
        tolerances = TOLERANCES.box_spread_margin * self.spreads
        tolerances[:, :4] += self.decoding.get_tolerance_px(board)
        tolerances[:, :4] += TOLERANCES.box_size_slack * sizes
        tolerances[:, 4] += TOLERANCES.varied_score_slack + board.score_step
        return np.asarray(tolerances)

    def read_board(self, board: BoardBoxes) -> BoxTable:
        """Return the board's boxes, with the score of each quantized score."""
        table = BoxTable.from_board(board, self.decoding.pipeline)
        if scale := self.decoding.anchors.score_scale:
            scores = np.interp(table.codes - scale.min_code, np.arange(256), scale.scores)
            return replace(table, scores=np.where(np.isnan(table.codes), table.scores, scores))
        return table

    def measure_deviations(self, board: BoardBoxes) -> Array:
        """Return a value for each board box, missing box and duplicate. Up to 1 is benign."""
        actual, clip = self.read_board(board), self.decoding.clip_corners
        if not len(self.table):
            return np.full(len(actual), MAX_DEVIATION)
        corners, expected = clip(actual.corners), clip(self.table.corners)
        tolerances = self.compute_tolerances(board)
        deviations = np.fmax(
            (np.abs(corners[:, None] - expected) / tolerances[:, :4]).max(axis=2),
            np.abs(actual.scores[:, None] - self.table.scores) / tolerances[:, 4],
        )
        deviations[actual.compare_classes(self.table)] = MAX_DEVIATION
        threshold = TOLERANCES.max_common_threshold
        if len(actual):
            nearest_scores = self.table.scores[deviations.argmin(axis=1)]
            threshold = np.where(np.isnan(actual.scores), nearest_scores, actual.scores).min()
            if self.decoding.is_stated("postprocess.conf"):
                threshold = self.decoding.pipeline.postprocess.conf
        overlaps = compute_iou(corners.T[:, :, None], expected.T[:, None]).max(axis=0, initial=0)
        margins = (self.min_scores - threshold) / tolerances[:, 4]
        is_missing = (self.runs == 0) & (overlaps < TOLERANCES.missing_box_iou) & (margins > 1)
        parts = deviations.min(axis=1), margins[is_missing], self._measure_duplicates(board)
        return np.concatenate(parts).clip(0, MAX_DEVIATION)

    def is_gross(self, board: BoardBoxes, deviations: Array) -> bool:
        """Return whether `deviations` show a fault by their size alone.

        A class filter or a short result list omits boxes, so that counts only if few others agree.
        A merged box changes with any one of its cells, so its own deviation never counts.
        """
        own, others = np.split(deviations, [len(board.boxes)])
        limit, scores = TOLERANCES.min_gross_deviation, self.read_board(board).scores
        if (others >= limit).any() and 2 * (own <= 1).sum() < max(len(own), 1):
            return True
        if self.decoding.nms == "merge" or not len(own):
            return False
        is_gross = (own >= limit) & ~(scores < TOLERANCES.max_common_threshold)
        weights = is_gross * (1 + (scores > TOLERANCES.max_usual_threshold) / 2)
        is_systematic = len(own) >= 5 and np.median(own) >= TOLERANCES.min_fault_deviation
        return bool(is_systematic or weights.sum() >= max(2, len(own) / 5))

    def has_only_wrong_classes(self, board: BoardBoxes, deviations: Array) -> bool:
        """Return whether confident boxes deviate, and none does if classes are ignored."""
        boxes = tuple(replace(box, class_index=None, label=None) for box in board.boxes)
        remaining = self.measure_deviations(replace(board, boxes=boxes))[: len(boxes)]
        is_wrong = deviations[: len(boxes)] >= TOLERANCES.min_gross_deviation
        is_confident = self.read_board(board).scores > TOLERANCES.max_usual_threshold
        return bool((is_wrong * (1 + is_confident)).sum() >= 2 and remaining.max() <= 1)

    def has_same_scores(self, board: BoardBoxes) -> bool:
        """Return whether the first run has about the board's best scores and number of boxes."""
        actual = np.sort(self.read_board(board).scores)[::-1]
        expected, slack = self.table.scores[self.runs == 0], TOLERANCES.varied_score_slack
        threshold = np.nan_to_num(actual[-1], nan=self.decoding.pipeline.postprocess.conf)
        count = int((expected >= threshold - slack).sum())
        top = slice(min(count, len(actual), 5))
        return 3 * count > len(actual) > count / 3 and not (
            np.abs(actual[top] - expected[top]).mean() > slack
        )

    def _measure_duplicates(self, board: BoardBoxes) -> Array:
        """A duplicate is near a reference box, so it needs its own test. Clipping can make one."""
        min_iou = max(self.decoding.pipeline.postprocess.iou, TOLERANCES.duplicate_iou - 0.1) + 0.05
        count = count_duplicates(board, min_iou) if self.decoding.nms == "greedy" else 0
        return np.full(count, 1.2 * count)
