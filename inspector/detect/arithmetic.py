"""The two arithmetic modes of decoding: float64, and the firmware's float32 without libm."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from inspector.core.tensor import Array, Quantization

_f32 = np.float32
_TAYLOR_COEFFICIENTS = tuple(
    map(_f32, (0.00138888892, 0.00833333377, 0.0416666679, 0.166666672, 0.5, 1, 1))
)


def _compute_exp_m55(x: Array) -> Array:
    """Compute exp(x) with the same float32 operations as firmware/postprocess."""
    x = np.clip(x, _f32(-87), _f32(88))
    exponent = np.trunc(x * _f32(1.44269504) + np.where(x < 0, _f32(-0.5), _f32(0.5)))
    remainder = (x - exponent * _f32(0.693145752)) - exponent * _f32(1.42860677e-6)
    total = np.full_like(remainder, _TAYLOR_COEFFICIENTS[0])
    for coefficient in _TAYLOR_COEFFICIENTS[1:]:
        total = total * remainder + coefficient
    result: Array = np.ldexp(total, exponent.astype(np.int32))
    return result


@dataclass(frozen=True)
class Arithmetic:
    """The floating-point type and the exp function that decoding uses."""

    dtype: type[np.floating[Any]]
    exp: Callable[[Array], Array]

    def dequantize(self, raw: Array, quantization: Quantization | None) -> Array:
        return quantization.dequantize(raw, self.dtype) if quantization else raw.astype(self.dtype)

    def sigmoid(self, x: Array) -> Array:
        result: Array = 1 / (1 + self.exp(-x))
        return result

    def softmax(self, x: Array) -> Array:
        """Return the softmax over the last axis."""
        weights = self.exp(x - x.max(axis=-1, keepdims=True))
        result: Array = weights / weights.sum(axis=-1, keepdims=True)
        return result


ARITHMETICS: Mapping[str, Arithmetic] = {
    "float64": Arithmetic(np.float64, np.exp),
    "m55": Arithmetic(np.float32, _compute_exp_m55),
}
