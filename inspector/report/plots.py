"""The data of the report's plots. `render_plot` in templates/macros.html.j2 draws them as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from inspector.compare.result import Comparison, LayerStatus
from inspector.detect import Detections
from inspector.detect.thresholds import ThresholdSteps

_GREY, _BLUE, _RED = "#8A919C", "#2269C4", "#C2410C"


@dataclass(frozen=True)
class SvgPlot:
    """Coordinates are fractions of an axis, from 0 to 1. A bar or a dot is (x, y, colour)."""

    title: str
    x_ticks: Mapping[float, str]
    y_ticks: Mapping[float, str]
    bars: Sequence[tuple[float, float, str]] = ()
    dots: Sequence[tuple[float, float, str]] = ()
    line: Sequence[tuple[float, float]] = ()
    threshold: float | None = None


def plot_score_histogram(detections: Detections) -> SvgPlot:
    """Plot the anchor count of each score, on a logarithmic scale."""
    scores, counts = ThresholdSteps.from_anchors(detections.anchors).histogram
    conf, max_count = detections.pipeline.postprocess.conf, int(counts.max(initial=1))
    return SvgPlot(
        f"Anchors by score, on a logarithmic scale; the threshold is {conf:g}",
        x_ticks={0: "0", 0.5: "0.5", 1: "1"},
        y_ticks={0: "0", 1: f"{max_count:,}"},
        bars=[
            (score, math.log1p(count) / math.log1p(max_count), _BLUE if score >= conf else _GREY)
            for score, count in zip(scores.tolist(), counts.tolist(), strict=True)
        ],
        threshold=conf,
    )


def plot_layer_errors(comparison: Comparison) -> SvgPlot:
    """Plot the maximum local and accumulated error of each layer, on a square-root scale."""
    layers = comparison.layers
    last_index = max(len(layers) - 1, 1)
    errors = (error for layer in layers for error in (layer.local_error, layer.accumulated_error))
    y_limit = max([4.0, *(error.max_error for error in errors if error)])

    def to_point(index: int, max_error: float) -> tuple[float, float]:
        return index / last_index, math.sqrt(max_error / y_limit)

    return SvgPlot(
        "Maximum error in LSB, by layer: local (dots) and accumulated (line)",
        x_ticks={index / last_index: str(index) for index in (0, last_index // 2, last_index)},
        y_ticks={0: "0", 0.5: f"{y_limit / 4:.0f}", 1: f"{y_limit:.0f}"},
        dots=[
            (
                *to_point(layer.index, error.max_error),
                _RED if layer.status is LayerStatus.FAULTY else _BLUE,
            )
            for layer in layers
            if (error := layer.local_error)
        ],
        line=[
            to_point(layer.index, error.max_error)
            for layer in layers
            if (error := layer.accumulated_error)
        ],
    )
