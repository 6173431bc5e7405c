"""Requantization of a layer's sums in few passes, with exactly the result of `Rescale`."""

from collections.abc import Callable

import numpy as np

from inspector.core.tensor import Array
from inspector.sim.fixed_point import INT32_MAX
from inspector.sim.rescale import Rescale

_BLOCK_VALUE_COUNT = 1 << 15  # a block stays in the CPU cache between passes
_FIXED_POINT_ONE = 1 << 16  # 1 LSB in the fixed-point format of an estimate
_MIN_ESTIMATED_VALUE_COUNT = 3000  # below this, estimating is slower than the exact path


def build_fast_rescale(
    rescale: Rescale, bias: Array, row_count: int, max_abs_sum: float
) -> Callable[[Array], Array]:
    """Return a function equal to `rescale(sums + bias)`.

    `sums` is a float array [row_count, channels] of integers up to `max_abs_sum` in magnitude.
    `bias` and the arrays of `rescale` are int64, with one value per channel.
    """
    if np.abs(bias).max() + max_abs_sum > INT32_MAX or rescale.shifts.max() > 0 or rescale.wrap:
        return lambda sums: rescale((sums.astype(np.int64) + bias).astype(np.int32))
    exact = _ExactRescale(rescale, bias)
    if row_count * bias.size < _MIN_ESTIMATED_VALUE_COUNT:
        return exact
    factors = rescale.factors
    offsets = bias * factors + rescale.zero_point + (rescale.rounding != "shift") / 2
    # The error of four float32 roundings at this magnitude, plus the truncation to 1 / 65,536.
    margin = (256 + np.abs(offsets)) * 2.0**-22 + 2 / _FIXED_POINT_ONE
    if rescale.rounding == "double":
        # The first of the two roundings moves a value by up to half of its last retained bit.
        margin += (factors != 0) * 2.0 ** (rescale.shifts - 1)
    return (
        _EstimatedRescale(rescale, offsets, margin, row_count, exact)
        if margin.mean() < 0.1
        else exact
    )


class _ExactRescale:
    """A rescale in int64 with one shift; the bias and all rounding offsets form one addend."""

    def __init__(self, rescale: Rescale, bias: Array) -> None:
        multipliers, shifts = rescale.multipliers, rescale.shifts
        half = 1 << (30 - shifts)
        addend = bias * multipliers + half * (rescale.rounding != "shift")
        rounds_twice = (shifts < 0) & (rescale.rounding == "double")
        # The second rounding takes negative ties down, which matters only if they are not clamped.
        self._rounds_negatives = bool(rounds_twice.any()) and rescale.low < rescale.zero_point
        negative_below = np.where(rounds_twice, half, np.iinfo(np.int64).min)
        self._terms = np.stack(
            (multipliers, addend + (rounds_twice << 30), negative_below, 31 - shifts)
        )
        self._channel_terms = tuple(self._terms)
        self._codes = np.arange(rescale.low, rescale.high + 1).astype(np.int8)
        self._zero_index = np.int64(rescale.zero_point - rescale.low)

    def __call__(self, sums: Array, channels: Array | None = None) -> Array:
        """Rescale `sums`. `channels` gives each sum's channel if the last axis does not."""
        terms = self._channel_terms if channels is None else self._terms.take(channels, 1)
        values = sums.astype(np.int64)
        values *= terms[0]
        values += terms[1]
        if self._rounds_negatives:
            values -= (values < terms[2]) * (1 << 31)
        values >>= terms[3]
        values += self._zero_index
        return self._codes.take(values, mode="clip")


class _EstimatedRescale:
    """A rescale in float32, with an error of at most `margin`.

    `exact` recomputes the few estimates that are within `margin` of a rounding boundary.
    """

    def __init__(
        self, rescale: Rescale, offsets: Array, margin: Array, row_count: int, exact: _ExactRescale
    ) -> None:
        self._exact, self._channel_count = exact, offsets.size
        # numpy is slow along a short last axis, so several rows are joined into one.
        max_joined_rows = max(1, min(row_count, 2048 // offsets.size))
        joined_rows = next(
            count for count in range(max_joined_rows, 0, -1) if row_count % count == 0
        )
        terms = np.array((rescale.factors, offsets + margin, 2 * margin)) * _FIXED_POINT_ONE
        self._factors, self._offsets, uncertainty = np.tile(terms.astype(np.float32), joined_rows)
        self._uncertainty = np.minimum(uncertainty, _FIXED_POINT_ONE - 1).astype(np.uint16)
        self._bounds = [
            np.float32((bound + 0.5) * _FIXED_POINT_ONE) for bound in (rescale.low, rescale.high)
        ]

    def __call__(self, sums: Array) -> Array:
        rows = sums.reshape(-1, self._factors.size)
        codes, near_boundary = np.empty(rows.shape, np.int8), np.empty(rows.shape, np.bool_)
        rows_per_block = max(1, _BLOCK_VALUE_COUNT // rows.shape[1])
        for start in range(0, len(rows), rows_per_block):
            block = slice(start, start + rows_per_block)
            estimate = rows[block] * self._factors
            estimate += self._offsets
            fixed = estimate.clip(*self._bounds, out=estimate).astype(np.int32)
            np.less_equal(fixed.astype(np.uint16), self._uncertainty, out=near_boundary[block])
            fixed >>= 16
            codes[block] = fixed
        recompute_indices = near_boundary.ravel().nonzero()[0]
        if recompute_indices.size:
            codes.put(
                recompute_indices,
                self._exact(rows.take(recompute_indices), recompute_indices % self._channel_count),
            )
        return codes.reshape(sums.shape)
