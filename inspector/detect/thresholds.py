"""The distinct score thresholds: one per quantized value, or one per score that occurs."""

import math
from dataclasses import dataclass

import numpy as np

from inspector.core.tensor import Array
from inspector.detect.anchors import Anchors
from inspector.detect.detections import Detections


@dataclass(frozen=True, eq=False)
class ThresholdSteps:
    """The minimum passing score of each step, ascending, and its quantized value in `codes`.

    `histogram` holds the score and the anchor count of each non-empty bin, for one frame.
    """

    scores: Array
    codes: Array | None
    histogram: tuple[Array, Array]

    @classmethod
    def from_anchors(cls, anchors: Anchors) -> "ThresholdSteps":
        finite_scores = anchors.scores[np.isfinite(anchors.scores)].astype(np.float64)
        scale = anchors.score_scale
        if scale is None:
            scores, codes = np.unique(np.append(finite_scores, 1.0)), None
            histogram = np.unique(
                np.floor(finite_scores.clip(0, 1) * 128) / 128, return_counts=True
            )
        else:
            scores, first = np.unique(scale.scores.astype(np.float64), return_index=True)
            codes = first + scale.min_code
            histogram = np.unique(finite_scores.clip(0, 1), return_counts=True)
        # A threshold is between 0 and 1, so it cannot separate scores outside that range.
        low = min(int(scores.searchsorted(0)), len(scores) - 1)
        valid_steps = slice(low, int(scores.searchsorted(1)) + 1)
        return cls(scores[valid_steps], None if codes is None else codes[valid_steps], histogram)

    def find_step(self, detections: Detections) -> int:
        """Return the index of the step that the threshold of `detections` selects."""
        settings = detections.pipeline.postprocess
        if self.codes is not None and detections.threshold_code is not None:
            step = self.codes.searchsorted(detections.threshold_code)
        else:
            step = self.scores.searchsorted(
                settings.conf, "right" if settings.threshold == "above" else "left"
            )
        return min(int(step), len(self.scores) - 1)

    def compute_conf(self, step: int) -> float:
        """Return the shortest decimal `conf` that selects `step` under every threshold rule."""
        score = float(self.scores[step])
        if score <= 0:
            return 0.0
        midpoint = (score + (float(self.scores[step - 1]) if step else 0)) / 2
        for digits in range(1, 18):
            conf = math.floor(score * (1 - 2e-7) * 10**digits) / 10**digits
            if conf > midpoint:
                return min(float(conf), 1.0)
        return min(score, 1.0)
