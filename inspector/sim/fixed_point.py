"""The fixed-point arithmetic that TensorFlow Lite's integer kernels are defined by.

Values are int32 held in int64 arrays. Qn means n integer bits and 31 − n fraction bits.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from inspector.core.settings import Rounding
from inspector.core.tensor import Array

INT32_MAX = 2**31 - 1
_ONE_Q2 = 1 << 29


def quantize_multiplier(real: ArrayLike) -> tuple[Array, Array]:
    """Return (multiplier, shift) with real ≈ multiplier × 2^(shift − 31), shaped like `real`."""
    if isinstance(real, float) and 2.0**-31 < real < 2.0**31:  # much faster than numpy
        mantissa, exponent = math.frexp(real)
        if (rounded := int(mantissa * 2**31 + 0.5)) < 2**31:
            return np.array(rounded, np.int64), np.array(exponent, np.int64)
    if not np.isfinite(real).all():
        raise ValueError("its scales give no finite multiplier")
    fraction, shift = np.frexp(np.asarray(real, np.float64))
    multiplier = np.asarray(round_half_away(fraction * 2**31), np.int64)
    carried = multiplier == 2**31
    multiplier, shift = np.where(carried, 2**30, multiplier), shift.astype(np.int64) + carried
    underflows = shift < -31
    return np.where(underflows, 0, multiplier), np.where(underflows, 0, shift)


def round_half_away(real: ArrayLike) -> Array:
    exact = np.asarray(real, np.float64)
    return np.asarray(np.trunc(exact + np.copysign(0.5, exact)))


def multiply(values: Array, multiplier: Array, shift: Array, rounding: Rounding) -> Array:
    """Return values × multiplier × 2^(shift − 31), rounded as `rounding` specifies."""
    values = values.astype(np.int64, copy=False)
    if rounding == "double":
        if shift.max() > 0:
            values = (values << np.maximum(shift, 0)).astype(np.int32).astype(np.int64)
        return shift_right_rounding(multiply_high(values, multiplier), np.maximum(-shift, 0))
    total = np.maximum(31 - shift, 1)
    half = (rounding == "single") * (1 << (total - 1))
    return np.asarray((values * multiplier + half) >> total)


def multiply_high(a: Array, b: Array | int, bits: int = 31) -> Array:
    """Return the rounded high half of 2 × a × b. Ties round up."""
    product: Array = a * b + (1 << (bits - 1))
    return np.asarray(product >> bits)


def shift_right_rounding(values: Array, bits: Array | int) -> Array:
    """Return values / 2^bits. Ties round away from zero."""
    half = (1 << bits) >> 1
    return np.asarray((values + half - ((values < 0) & (bits > 0))) >> bits)


def divide_half_away(values: Array, divisor: Array | int) -> Array:
    return np.asarray(np.sign(values) * ((np.abs(values) + divisor // 2) // divisor))


def shift_left_saturating(values: Array, bits: int, maximum: int = INT32_MAX) -> Array:
    return np.asarray(np.clip(values << min(bits, 31), -maximum - 1, maximum))


def _to_q0(real: float) -> int:
    return round(real * 2**31)


def compute_exp_of_negative(values: Array, integer_bits: int) -> Array:
    """Return e^x in Q0 for x ≤ 0: a Taylor series on x mod 1/4, times one factor per higher bit."""
    quarter = 1 << (29 - integer_bits)
    remainder = (values & (quarter - 1)) - quarter
    x = (remainder << integer_bits) + _to_q0(1 / 8)
    x2 = multiply_high(x, x)
    x3, x4 = multiply_high(x2, x), multiply_high(x2, x2)
    tail = shift_right_rounding(
        multiply_high(shift_right_rounding(x4, 2) + x3, _to_q0(1 / 3)) + x2, 1
    )
    centre = _to_q0(math.exp(-1 / 8))
    result = centre + multiply_high(x + tail, centre)
    quarters = (remainder - values) // quarter
    for bit in range(integer_bits + 2):
        scaled = multiply_high(result, _to_q0(math.exp(-(2.0**bit) / 4)))
        result = np.where(quarters >> bit & 1, scaled, result)
    return np.where(values == 0, INT32_MAX, result)


def _compute_two_over_one_plus(values: Array) -> Array:
    """Return 2 / (1 + x) in Q2 for x in Q0, by three Newton iterations."""
    half_sum = (values + 2**31) >> 1
    estimate = _to_q0(48 / 17 / 4) + multiply_high(half_sum, _to_q0(-32 / 17 / 4))
    for _ in range(3):
        error = _ONE_Q2 - multiply_high(half_sum, estimate)
        estimate = estimate + (multiply_high(estimate, error) << 2)
    return estimate


def compute_one_over_one_plus(values: Array) -> Array:
    """Return 1 / (1 + x) in Q0 for x in Q0."""
    return np.asarray(np.minimum(_compute_two_over_one_plus(values) << 1, INT32_MAX))


def compute_logistic(values: Array) -> Array:
    """Return 1 / (1 + e^−x) in Q0 for x in Q4."""
    upper = compute_one_over_one_plus(compute_exp_of_negative(-np.abs(values), 4))
    return np.where(values == 0, 1 << 30, np.where(values > 0, upper, INT32_MAX - upper))


def compute_tanh(values: Array) -> Array:
    """Return tanh(x) in Q0 for x in Q4."""
    ratio = _compute_two_over_one_plus(compute_exp_of_negative(-np.abs(values), 5)) - _ONE_Q2
    return np.asarray(np.sign(values) * shift_left_saturating(ratio, 2))


def compute_input_radius(integer_bits: int, shift: int) -> int:
    """Return the largest input that fits Q`integer_bits` after a left shift by `shift`."""
    return int(math.ldexp((1 << integer_bits) - 1, 31 - integer_bits - shift))
