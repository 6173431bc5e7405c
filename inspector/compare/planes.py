"""Slices one compared layer into 2-D planes for display."""

from dataclasses import dataclass

import numpy as np

from inspector.compare.metrics import ChannelError, get_channel_axis
from inspector.compare.result import Comparison
from inspector.core.tensor import Array, TensorSpec
from inspector.model import Operator
from inspector.sim.trace import LayerTrace, trace_layer


@dataclass(frozen=True, eq=False)
class LayerView:
    """One layer's arrays, each in the shape of `spec`, or None if unavailable.

    `channels` is sorted by descending error. `histogram` holds the errors' bin edges and counts.
    """

    spec: TensorSpec
    operator: Operator
    board: Array | None
    valid: Array | None
    reference: Array | None
    errors: Array | None
    trace: LayerTrace | None
    channels: list[ChannelError]
    histogram: tuple[Array, Array]

    @property
    def is_spatial(self) -> bool:
        """Whether each channel is a 2-D plane. Otherwise one plane holds all channels."""
        return sum(size > 1 for size in self.spec.shape) > 2 or len(self.spec.shape) == 4

    @property
    def channel_count(self) -> int:
        return self.spec.shape[get_channel_axis(self.spec)] if self.is_spatial else 1

    def get_plane(self, values: Array, channel: int) -> Array:
        if self.is_spatial:
            values = values.take(channel, get_channel_axis(self.spec))
        return values.reshape(-1, values.shape[-1] if values.size and values.ndim else 1)

    def describe_value(self, channel: int, row: int, column: int) -> str:
        shape, axis = (
            list(self.spec.shape),
            get_channel_axis(self.spec) % max(len(self.spec.shape), 1),
        )
        if self.is_spatial:
            del shape[axis]
        index = list(map(int, np.unravel_index(row * (shape or [1])[-1] + column, shape)))
        if self.is_spatial:
            index.insert(axis, channel)
        position, parts = tuple(index), []
        if self.board is not None:
            is_captured = self.valid is None or self.valid[position]
            parts.append(f"board {self.board[position]:.6g}" if is_captured else "not captured")
        if self.reference is not None:
            parts.append(f"reference {self.reference[position]:.6g}")
            if (quantization := self.spec.quantization) and not quantization.is_per_channel:
                parts[-1] += (
                    f" = {quantization.dequantize(np.asarray(self.reference[position])):.4g}"
                )
        if self.trace:
            parts.append(self.trace.at(position).describe())
        return f"{index}: {', '.join(parts)}"


def build_layer_view(comparison: Comparison, index: int, accumulated: bool) -> LayerView:
    """Return the view of layer `index`, with the accumulated or else the local error."""
    graph, key = comparison.graph, comparison.layers[index].key
    spec, board = graph.tensors[graph.index_by_key[key]], comparison.board.get(key)
    is_local = not accumulated and key in comparison.replayed
    reference = (comparison.replayed if is_local else comparison.reference).get(key)
    errors, channels, histogram = None, [], (np.zeros(1), np.zeros(0))
    if board and reference is not None:
        errors = comparison.compute_errors(key, accumulated=not is_local)
        channels = comparison.rank_channels(key, accumulated=not is_local)
        histogram = _compute_histogram(errors if board.valid is None else errors[board.valid])
    inputs = comparison.estimated if is_local else comparison.reference
    trace = None if reference is None else trace_layer(graph, index, inputs, comparison.rounding)
    values, valid = (board.values, board.valid) if board else (None, None)
    return LayerView(
        spec, graph.operators[index], values, valid, reference, errors, trace, channels, histogram
    )


def _compute_histogram(errors: Array) -> tuple[Array, Array]:
    """Return the edges and counts of bins that are centred on integer errors."""
    limit = max(int(np.abs(errors).max(initial=0)), 3)
    counts, edges = np.histogram(errors, min(2 * limit + 1, 511), (-limit - 0.5, limit + 0.5))
    return edges, counts
