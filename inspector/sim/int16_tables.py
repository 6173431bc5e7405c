"""The interpolated lookup tables of the int16 LOGISTIC, TANH and SOFTMAX kernels."""

from collections.abc import Callable
from functools import cache

import numpy as np

from inspector.core.tensor import Array
from inspector.sim.fixed_point import multiply, quantize_multiplier, round_half_away
from inspector.sim.layer import Kernel, Layer, require, require_quantization

_INT16_MAX = 2**15 - 1
_SIGMOID_STEPS_PER_UNIT = 24


@cache
def _build_sigmoid_table() -> Array:
    """Return 65536 × sigmoid(index / 24), raised by half the error of interpolating a midpoint."""
    samples = 65536 / (1 + np.exp(-np.arange(-1, 257) / _SIGMOID_STEPS_PER_UNIT))
    table = np.rint(samples[1:-1] - np.diff(samples, 2) / 16).astype(np.int64)
    table[-1] = 65535
    return np.asarray(table)


def _interpolate_sigmoid(layer: Layer, codes: Array, fraction_bits: int, limit: int) -> Array:
    """Return sigmoid(|x|) with 16 + `fraction_bits` fraction bits, negated where x < 0.

    Beyond the table, the magnitude is `limit`.
    """
    result = require_quantization(layer.output)
    require(
        result.zero_point == 0 and abs(result.scale * 2**15 - 1) <= 1e-3,
        "its output scale is not 1/32768",
    )
    scale = require_quantization(layer.get_input()).scale
    multiplier, shift = scale * 512 * _SIGMOID_STEPS_PER_UNIT, 0
    if abs(np.log2(scale) + 12) < 1e-3:
        multiplier = 3
    else:
        while multiplier <= _INT16_MAX / 2 and shift <= 30:
            multiplier, shift = 2 * multiplier, shift + 1
    positions = (codes * int(multiplier) + (1 << shift >> 1)) >> shift
    index, fraction = np.divmod(np.abs(positions), 1 << fraction_bits)
    table = _build_sigmoid_table()
    low, high = table.take(index, mode="clip"), table.take(index + 1, mode="clip")
    magnitudes = np.where(index < 255, (low << fraction_bits) + fraction * (high - low), limit)
    return np.where(positions < 0, -magnitudes, magnitudes)


def compute_logistic(layer: Layer, codes: Array) -> Array:
    signed = _interpolate_sigmoid(layer, codes, 9, _INT16_MAX << 10)
    return np.asarray(np.where(signed < 0, signed + (1 << 25) - 1, signed) + (1 << 9) >> 10)


def compute_tanh(layer: Layer, codes: Array) -> Array:
    """Compute tanh(x) as 2 × sigmoid(2x) − 1."""
    signed = _interpolate_sigmoid(layer, codes, 8, 0xFFFF << 8)
    centred = np.where(signed < 0, signed + (1 << 23) - 1, signed - (1 << 23))
    return np.asarray(centred + (1 << 7) >> 8)


def _build_table(function: Callable[[Array], Array], span: float, zero_point: int) -> Array:
    """Return 513 samples of `function` in Q0.15, over an input range of length `span`."""
    scale = np.float32(span) / np.float32(65535)
    low, high = (scale * np.float32(code - zero_point) for code in (-32768, _INT16_MAX))
    step, output_scale = (high - low) / np.float32(512), np.float32(2) / np.float32(65535)
    gain = np.float32(65536) / (
        output_scale * np.float32(32767) - output_scale * np.float32(-32768)
    )
    positions = low + np.arange(513, dtype=np.float32) * step
    samples = function(positions) * gain
    rounded = round_half_away(samples[:-1]).astype(np.float32)
    midpoints = round_half_away(function(positions[:-1] + step / np.float32(2)) * gain)
    midpoint_errors = round_half_away((samples[1:] + rounded) / np.float32(2)) - midpoints
    last = round_half_away(function(np.array(high)) * gain)
    table = np.append(rounded - round_half_away(midpoint_errors / 2), last)
    return np.asarray(table.clip(-32768, _INT16_MAX).astype(np.int64))


def _look_up(table: Array, codes: Array) -> Array:
    index, fraction = np.divmod(codes.clip(-32768, _INT16_MAX) + 32768, 128)
    return np.asarray(table[index] + ((table[index + 1] - table[index]) * fraction + 64 >> 7))


def prepare_softmax(layer: Layer) -> Kernel:
    real = layer.get_option("beta", 1.0) * require_quantization(layer.get_input()).scale
    multiplier, shift = quantize_multiplier(real / (10 / 65535))
    # numpy's float32 exp is not correctly rounded.
    exp_table = _build_table(lambda x: np.exp(x, dtype=np.float64).astype(x.dtype), 10, _INT16_MAX)
    reciprocal_table = _build_table(lambda x: np.float32(1) / (np.float32(1) + x), 1, -32768)

    def run_kernel(codes: Array) -> Array:
        differences = codes.astype(np.int64) - codes.max(-1, keepdims=True)
        scaled = multiply(differences, multiplier, shift, layer.rounding)
        exponentials = _look_up(exp_table, scaled + _INT16_MAX)
        totals = exponentials.sum(-1, keepdims=True)
        bit_length = np.frexp(totals)[1].astype(np.int64)
        normalized = ((totals << 31 - bit_length) + (1 << 13)) >> 14
        products = exponentials * _look_up(reciprocal_table, normalized - (3 << 15))
        probabilities = (products + (1 << bit_length - 2)) >> bit_length - 1
        return np.asarray(probabilities.clip(0, _INT16_MAX).astype(np.int16))

    return run_kernel
