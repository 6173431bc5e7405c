"""A faulty layer's values and errors, and its replay with a change."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.compare.metrics import compute_errors, get_lsb_size, group_by_channel
from inspector.compare.result import Comparison, LayerResult
from inspector.core.settings import Rounding
from inspector.core.tensor import Array
from inspector.diagnose.context import DiagnosisContext
from inspector.diagnose.messages import layers as messages
from inspector.diagnose.result import Cause, Finding, ViewTarget
from inspector.sim.layer import Kernel
from inspector.sim.run import run_layer


class FaultyLayer:
    """`actual` is the board's output where `valid`. With a checksum alone, it is `expected`."""

    def __init__(self, context: DiagnosisContext, comparison: Comparison, result: LayerResult):
        self.context, self.comparison, self.result = context, comparison, result
        self.graph = graph = comparison.graph
        self.spec = graph.tensors[graph.index_by_key[result.key]]
        self.name = messages.format_layer(graph, result.index)
        self.expected, self.actual = (
            comparison.replayed[result.key],
            comparison.estimated[result.key],
        )
        valid = comparison.board[result.key].valid if result.key in comparison.board else None
        self.valid = np.ones(self.spec.shape, np.bool_) if valid is None else valid
        self._lsb_size = get_lsb_size(graph, result.key, self.expected)
        self.is_wrong = np.abs(compute_errors(self.actual, self.expected, self._lsb_size)) > 1
        is_channel_wrong = self.to_columns(self.is_wrong).any(axis=0)
        self.wrong_channels: list[int] = np.flatnonzero(is_channel_wrong).tolist()
        self.channel_count = is_channel_wrong.size
        self.geometry = messages.describe_geometry(self.is_wrong, self.spec.axes)

    def to_columns(self, values: Array) -> Array:
        """Reshape `values` to [position, channel]."""
        return group_by_channel(self.spec, values).T

    def replay(
        self,
        kernels: Mapping[int, Kernel] = {},
        inputs: Mapping[str, Array] = {},
        mode: Rounding | None = None,
    ) -> Array:
        """Return the output with other `kernels` in the candidate layers, `inputs` or rounding."""
        first_index = 0 if mode else min(kernels, default=self.result.index)
        rounding, tensors = (
            mode or self.comparison.rounding,
            {**self.comparison.estimated, **inputs},
        )
        for index in self.result.candidate_layers:
            if index >= first_index:
                tensors |= run_layer(self.graph, index, tensors, rounding, kernels.get(index))
        return tensors[self.result.key]

    def measure_errors(self, values: Array) -> Array:
        """Return the absolute errors of `values` in LSB, at the valid indices."""
        return np.asarray(np.abs(compute_errors(self.actual, values, self._lsb_size))[self.valid])

    def create_finding(
        self, cause: Cause, message: str, proven: bool = False, **parameters: Any
    ) -> Finding:
        index, key = self.result.index, self.result.key
        channels = self.comparison.rank_channels(key) if key in self.comparison.board else []
        view = ViewTarget("layers", layer=index, channel=channels[0].channel if channels else None)
        return cause.create_finding(message, proven, view, index, **parameters)
