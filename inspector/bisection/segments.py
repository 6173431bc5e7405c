"""Compares each segment of a network, between exposed tensors, with the reference.

Rounding differences grow with depth until they mask a small fault. Each tensor is therefore
computed from the board's nearest earlier tensors, and its error is compared with trials of the same
segment in which only the rounding is perturbed.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from inspector.compare.metrics import Difference, get_lsb_size, measure_difference
from inspector.compare.noise import GapNoise
from inspector.compare.replay import LayerReplay, iter_layers
from inspector.compare.tolerances import TOLERANCES
from inspector.core.progress import Progress, ignore_progress
from inspector.core.settings import Rounding
from inspector.core.tensor import Array, Tensor
from inspector.model.graph import Graph

SegmentStatus = Literal["exact", "rounding", "suspicious", "wrong"]

SUSPICIOUS_ERROR_RATIO, WRONG_ERROR_RATIO = 1.5, 3.0
"""Thresholds on `LayerSegment.error_ratio`."""


@dataclass(frozen=True)
class LayerSegment:
    """The `layers` that compute the tensor `key` from tensors captured on the board.

    `error_ratio` is the error as a multiple of the trials' rounding noise. `noise_mean` is the
    largest mean error of a trial, in LSB.
    """

    key: str
    layers: tuple[int, ...]
    difference: Difference
    noise_mean: float
    error_ratio: float

    @property
    def status(self) -> SegmentStatus:
        if not self.difference.differing_count:
            return "exact"
        if self.error_ratio < SUSPICIOUS_ERROR_RATIO:
            return "rounding"
        return "suspicious" if self.error_ratio < WRONG_ERROR_RATIO else "wrong"


def compare_segments(
    graph: Graph,
    input_array: Array,
    tensors: Mapping[str, Array],
    rounding: Rounding,
    progress: Progress = ignore_progress,
) -> dict[str, LayerSegment]:
    """Return the segment that ends at each of the complete `tensors`, in execution order."""
    board_tensors = {
        key: Tensor(graph.tensors[graph.index_by_key[key]], values)
        for key, values in tensors.items()
    }
    replay = LayerReplay(graph, board_tensors, rounding)
    replay.estimated["input"] = input_array
    noise = GapNoise(replay, TOLERANCES.typical_gap)
    last_layer = max(
        (graph.producers[graph.index_by_key[key]].index for key in board_tensors), default=-1
    )
    segments = {}
    for operator in graph.operators[: last_layer + 1]:
        index = operator.index
        progress(index, last_layer + 1, operator.kind)
        replay.compute_layer(index)
        for key in (graph.tensors[output].key for output in operator.outputs):
            if key in board_tensors:
                layers = (*iter_layers(replay.get_uncaptured_ancestors(index)), index)
                segments[key] = _compare_segment(replay, noise, key, layers)
    return segments


def _compare_segment(
    replay: LayerReplay, noise: GapNoise, key: str, layers: tuple[int, ...]
) -> LayerSegment:
    captured, reference = replay.board[key], replay.replayed[key]
    spec, lsb = captured.spec, get_lsb_size(replay.graph, key, reference)
    measured = measure_difference(spec, captured.values, reference, None, lsb)
    if len(layers) == 1 or not measured.differing_count:
        # With every input captured, no rounding mode changes a value by more than 1 LSB.
        error_ratio = WRONG_ERROR_RATIO * measured.max_error if measured.max_error > 1 else 0.0
        return LayerSegment(key, layers, measured, 0.0, error_ratio)
    excess = noise.measure_excess(layers[-1], key)
    return LayerSegment(key, layers, measured, excess.noise_mean, excess.ratio)
