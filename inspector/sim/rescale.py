"""Requantization of accumulators to quantized outputs."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from inspector.core.settings import Rounding
from inspector.core.tensor import Array
from inspector.sim.fixed_point import multiply, quantize_multiplier
from inspector.sim.layer import Layer, require_quantization


@dataclass(frozen=True, eq=False)
class Rescale:
    """output = clamp(accumulator × multiplier × 2^(shift − 31) + zero_point, low, high).

    `multipliers` and `shifts` hold one value, or one for each index of the last axis. With
    `wrap`, a value outside the int8 range keeps its low byte instead of saturating; the narrower
    bound of an activation still applies.
    """

    multipliers: Array
    shifts: Array
    zero_point: int
    low: int
    high: int
    rounding: Rounding = "double"
    wrap: bool = False
    dtype: DTypeLike = np.int8

    @classmethod
    def from_layer(cls, layer: Layer, real: ArrayLike, activation: str | None = None) -> "Rescale":
        """Return the rescale by the factor `real` to the output of `layer`."""
        zero_point = require_quantization(layer.output).zero_point
        low, high = layer.get_activation_range(activation)
        multipliers, shifts = quantize_multiplier(real)
        dtype = layer.output.dtype
        return cls(multipliers, shifts, zero_point, low, high, layer.rounding, dtype=dtype)

    def for_int64_accumulators(self) -> "Rescale":
        """Return the rescale of 16x8 kernels, which has 16-bit multipliers and rounds once."""
        return replace(
            self,
            multipliers=np.minimum((self.multipliers + 2**15) >> 16, 2**15 - 1),
            shifts=self.shifts + 16,
            rounding="shift" if self.rounding == "shift" else "single",
        )

    @property
    def factors(self) -> Array:
        return np.asarray(np.ldexp(self.multipliers, self.shifts - 31))

    def apply_unclamped(self, accumulators: Array) -> Array:
        scaled = multiply(accumulators, self.multipliers, self.shifts, self.rounding)
        return scaled + self.zero_point

    def __call__(self, accumulators: Array) -> Array:
        codes = self.apply_unclamped(accumulators)
        if not (self.wrap and self.low == -128):
            codes = np.maximum(codes, self.low)
        if not (self.wrap and self.high == 127):
            codes = np.minimum(codes, self.high)
        return np.asarray(codes).astype(self.dtype)
