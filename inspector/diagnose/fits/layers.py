"""Fits to the channels of a faulty layer: gain and offset, and changed weight or bias bytes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from zlib import crc32

import numpy as np

from inspector.core.tensor import Array
from inspector.model.graph import Graph
from inspector.sim.weighted import WeightedLayer

_MAX_CHANGE_COUNT = 12  # in one channel
_MIN_SAMPLE_COUNT = 8  # for each fitted number
_MAX_PATCH_VALUES = 20_000_000


@dataclass(frozen=True)
class ChannelGain:
    """board = `gain` × reference + `offset`, in LSB from the zero point."""

    gain: float
    offset: float


@dataclass(frozen=True)
class ConstantChange:
    """The weight, or the bias, at the flat `index` reads `actual` rather than `expected`."""

    is_bias: bool
    index: int
    expected: int
    actual: int


def fit_channel_gain(actual: Array, expected: Array) -> ChannelGain | None:
    """Fit the unsaturated values of one channel; None if more than rounding remains."""
    if actual.size < _MIN_SAMPLE_COUNT or np.ptp(expected) < 4:
        return None
    gain, offset = np.polyfit(expected, actual, 1)
    is_linear = np.abs(gain * expected + offset - actual).max() <= 1.5 + abs(gain)
    return ChannelGain(float(gain), float(offset)) if is_linear else None


@dataclass(frozen=True, eq=False)
class WeightFit:
    """A layer with the board's `operands`. `actual` and `valid` are [position, channel]."""

    layer: WeightedLayer
    operands: Sequence[Array]
    actual: Array
    valid: Array

    @cached_property
    def accumulators(self) -> Array:
        return self.layer.accumulators(*self.operands).reshape(self.actual.shape).astype(np.int64)

    @cached_property
    def weight_indices(self) -> Array:
        """[channel, tap]: the flat index of each weight."""
        indices, count = np.arange(self.layer.weights.size), self.layer.bias.size
        is_depthwise = self.layer.layer.kind == "DEPTHWISE_CONV_2D"
        return indices.reshape(-1, count).T if is_depthwise else indices.reshape(count, -1)

    @cached_property
    def _tap_responses(self) -> Array:
        """[run, position, channel]: the accumulators for one-hot weights, which are the inputs."""
        channel_count, tap_count = self.weight_indices.shape
        is_depthwise = self.layer.layer.kind == "DEPTHWISE_CONV_2D"
        responses = []
        for first_tap in range(0, tap_count, 1 if is_depthwise else channel_count):
            channels = np.arange(channel_count)
            taps = (first_tap + channels * (not is_depthwise)) % tap_count
            weights = np.zeros_like(self.layer.weights, order="C")
            weights.flat[self.weight_indices[channels, taps]] = 1
            one_hot = replace(self.layer, weights=weights, bias=0 * self.layer.bias)
            responses.append(one_hot.accumulators(*self.operands).reshape(self.actual.shape))
        return np.stack(responses)

    def _get_design_matrix(self, channel: int) -> Array:
        """[valid position, tap], with a last column of ones for the bias."""
        responses = self._tap_responses[:, self.valid[:, channel]]
        if self.layer.layer.kind == "DEPTHWISE_CONV_2D":
            patches = responses[:, :, channel].T
        else:
            patches = np.hstack(list(responses))[:, : self.weight_indices.shape[1]]
        return np.column_stack([patches, np.ones(len(patches))])

    def fit_changes(self, channel: int) -> list[ConstantChange]:
        """Return few changes that reproduce `channel` to within 1 LSB, if there are such."""
        tap_count, valid = self.weight_indices.shape[1], self.valid[:, channel]
        if valid.sum() < 2 * _MIN_SAMPLE_COUNT or valid.size * tap_count > _MAX_PATCH_VALUES:
            return []
        rescale, design = self.layer.rescale, self._get_design_matrix(channel)
        multiplier, shift, factor = (
            np.broadcast_to(values, self.layer.bias.shape)[channel : channel + 1]
            for values in (rescale.multipliers, rescale.shifts, rescale.factors)
        )
        rescale = replace(rescale, multipliers=multiplier, shifts=shift)
        actual, sums = self.actual[valid, channel].astype(int), self.accumulators[valid, channel]
        indices = [*self.weight_indices[channel].tolist(), channel]
        stored = [*self.layer.weights.ravel()[indices[:-1]].tolist(), int(self.layer.bias[channel])]

        def measure_errors(deltas: dict[int, int]) -> Array:
            changed = sums + design[:, list(deltas)] @ np.array([*deltas.values()])
            return np.asarray(np.abs(rescale(changed.astype(np.int64).astype(np.int32)) - actual))

        def rank_candidate(deltas: dict[int, int]) -> tuple[object, ...]:
            errors = measure_errors(deltas)
            masks = ((stored[tap] ^ stored[tap] + delta) % 2**32 for tap, delta in deltas.items())
            bit_count = sum(
                (mask if tap_count in deltas else mask % 256).bit_count() for mask in masks
            )
            return errors.max() > 1, errors.any(), len(deltas), bit_count > 1, errors.sum()

        # A saturated value bounds its accumulator, which helps only if that explains the error.
        is_unsaturated = (actual > rescale.low) & (actual < rescale.high)
        is_wrong = measure_errors({}) > 1
        is_used = is_unsaturated if is_unsaturated.sum() >= _MIN_SAMPLE_COUNT else is_wrong
        target = ((actual - rescale.zero_point) / factor - sums)[is_used]
        candidates = [
            deltas
            for deltas in _iter_sparse_solutions(design[is_used], target, stored)
            if all(tap == tap_count or -128 <= stored[tap] + d <= 127 for tap, d in deltas.items())
            and 0 < 3 * len(deltas) <= is_wrong.sum()
        ]
        best = min(candidates, key=rank_candidate, default=None)
        if best is None or measure_errors(best).max() > 1:
            return []
        return [
            ConstantChange(tap == tap_count, indices[tap], stored[tap], stored[tap] + d)
            for tap, d in sorted(best.items())
        ]

    def is_linear(self, channel: int) -> bool:
        """Return whether some other weights give `channel`, shown by many more values than taps."""
        actual, rescale = self.actual[self.valid[:, channel], channel], self.layer.rescale
        is_used = (actual > rescale.low) & (actual < rescale.high)
        tap_count = self.weight_indices.shape[1]
        if is_used.sum() < 2 * tap_count + 16 or actual.size * tap_count > _MAX_PATCH_VALUES:
            return False
        design, target = self._get_design_matrix(channel)[is_used], actual[is_used].astype(float)
        residual = design @ np.linalg.lstsq(design, target)[0] - target
        return bool(np.ptp(target) > 4 and np.abs(residual).max() < 2)


def _iter_sparse_solutions(
    design: Array, target: Array, stored: list[int]
) -> Iterator[dict[int, int]]:
    """Yield integer changes by column: single ones, then those of orthogonal matching pursuit."""
    norms, bias_column = np.linalg.norm(design, axis=0) + 1e-9, len(stored) - 1
    correlations = target @ design / norms
    for column in {*np.argsort(-np.abs(correlations))[:8].tolist(), bias_column}:
        estimate, value = round(correlations[column] / norms[column]), stored[column]
        yield from ({column: estimate + offset} for offset in range(-2, 3))
        bit_count = 32 if column == bias_column else 8
        for bit in range(bit_count):
            is_negative = (value >> bit & 1) != (bit == bit_count - 1)
            yield {column: -(1 << bit) if is_negative else 1 << bit}
    columns: list[int] = []
    remainder, residual = design, target
    for _ in range(min(_MAX_CHANGE_COUNT, target.size // _MIN_SAMPLE_COUNT, len(stored))):
        lengths = np.linalg.norm(remainder, axis=0)
        columns.append(int(np.argmax(np.abs(residual @ remainder) / lengths.clip(1e-3))))
        direction = remainder[:, columns[-1]] / max(lengths[columns[-1]], 1e-3)
        remainder = remainder - np.outer(direction, direction @ remainder)
        residual = residual - direction * (direction @ residual)
        deltas = np.rint(np.linalg.lstsq(design[:, columns], target)[0]).astype(int).tolist()
        yield {column: delta for column, delta in zip(columns, deltas, strict=True) if delta}


def get_constant(graph: Graph, index: int, is_bias: bool) -> Array | None:
    """Return the weights or the bias of layer `index`."""
    operator = graph.operators[index]
    position = (3 if operator.kind == "TRANSPOSE_CONV" else 2) if is_bias else 1
    return graph.constants.get((*operator.inputs, -1, -1)[position])


def get_file_offset(graph: Graph, index: int, is_bias: bool) -> int | None:
    """Return the offset of `get_constant` in the model file, if it is stored there unchanged."""
    constant = get_constant(graph, index, is_bias)
    if constant is None or not constant.flags.c_contiguous:
        return None
    offset = constant.ctypes.data - np.frombuffer(graph.content, np.uint8).ctypes.data
    return offset if 0 <= offset < len(graph.content) else None


@lru_cache(maxsize=1)
def find_flipped_bit(content: bytes, checksum: int) -> tuple[int, int] | None:
    """Return the offset and mask of the one bit whose flip gives `content` the CRC-32 `checksum`.

    A CRC is linear, so the difference of the two is run backwards until one bit remains. An
    unrelated checksum has a solution with a probability of 0.2 % for each MB of `content`.
    """
    table = [crc32(bytes([byte])) ^ crc32(b"\0") for byte in range(256)]
    inverse = {entry >> 24: (entry << 8 | byte) & 0xFFFFFFFF for byte, entry in enumerate(table)}
    state = checksum ^ crc32(content)
    for offset in reversed(range(len(content))):
        state = (state << 8 & 0xFFFFFFFF) ^ inverse[state >> 24]
        if state < 256 and state.bit_count() == 1:
            return offset, state
    return None
