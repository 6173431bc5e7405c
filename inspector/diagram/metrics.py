"""The per-layer quantities that colour a diagram."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from inspector.budget.network.cost import compute_model_cost
from inspector.compare.result import Comparison, LayerStatus
from inspector.core.errors import InspectorError
from inspector.core.frame import Timings
from inspector.model import Graph
from inspector.sim.layer import INCONSISTENT_LAYER_ERRORS

_MIN_ERROR_SCALE_LSB = 16  # keeps rounding at the pale end of the scale
_TIME_UNITS = {"instructions": "instr.", "cycles": "cycles", "us": "µs"}


class MetricKind(StrEnum):
    LOCAL_ERROR = "Local error"
    ACCUMULATED_ERROR = "Accumulated error"
    TIME = "Time"
    MACS = "Work"
    ACTIVATION_BYTES = "Live activations"
    WEIGHT_BYTES = "Weights"


@dataclass(frozen=True, eq=False)
class LayerMetric:
    """One value for each operator, or None where it is unknown."""

    kind: MetricKind
    unit: str
    values: tuple[float | None, ...]
    min_scale: float = 1

    @cached_property
    def scale(self) -> float:
        """The value at the top of the colour scale."""
        return max([self.min_scale, *filter(None, self.values)])

    def get_level(self, value: float) -> float:
        """Return the position of `value` on the colour scale: its square root, from 0 to 1."""
        return float((max(value, 0) / self.scale) ** 0.5)

    def format_value(self, value: float) -> str:
        return f"{format_quantity(value)} {self.unit}"


def format_quantity(value: float) -> str:
    """Return three significant digits with an SI prefix: "1.23M"."""
    for factor, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= 0.9995 * factor:
            return f"{value / factor:.3g}{prefix}"
    return f"{value:.3g}"


def list_cost_metrics(graph: Graph, npu_mac_counts: Mapping[int, int]) -> list[LayerMetric]:
    """Return the metrics that need only the model, or none if its shapes are inconsistent."""
    with suppress(InspectorError, *INCONSISTENT_LAYER_ERRORS):
        layers = compute_model_cost(graph).layers
        mac_counts = tuple(npu_mac_counts.get(c.index, c.mac_count) for c in layers)
        metrics = (
            LayerMetric(MetricKind.MACS, "MAC", mac_counts),
            LayerMetric(MetricKind.ACTIVATION_BYTES, "bytes", tuple(c.live_bytes for c in layers)),
            LayerMetric(MetricKind.WEIGHT_BYTES, "bytes", tuple(c.weight_bytes for c in layers)),
        )
        return [metric for metric in metrics if any(metric.values)]
    return []


def iter_capture_metrics(
    graph: Graph, comparison: Comparison | None, timings: Timings | None
) -> Iterator[LayerMetric]:
    """Yield the errors and the time, if the capture has them for some layer."""
    layers = comparison.layers if comparison else ()
    if any(layer.status is not LayerStatus.MISSING for layer in layers):
        for kind, errors in (
            (MetricKind.LOCAL_ERROR, [layer.local_error for layer in layers]),
            (MetricKind.ACCUMULATED_ERROR, [layer.accumulated_error for layer in layers]),
        ):
            values = tuple(error.max_error if error else None for error in errors)
            yield LayerMetric(kind, "LSB", values, _MIN_ERROR_SCALE_LSB)
    keys = [graph.tensors[operator.outputs[0]].key for operator in graph.operators]
    if timings and any(key in timings.spans for key in keys):
        yield LayerMetric(
            MetricKind.TIME, _TIME_UNITS[timings.unit], tuple(map(timings.spans.get, keys))
        )
