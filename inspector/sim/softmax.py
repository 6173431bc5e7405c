"""SOFTMAX along the last axis."""

import numpy as np

from inspector.core.tensor import Array
from inspector.sim import fixed_point as fixed
from inspector.sim import int16_tables
from inspector.sim.layer import Kernel, Layer, require, require_quantization

SUM_BITS = 12
"""The number of integer bits in the sum of a row's exponentials."""


def build_softmax_table(layer: Layer) -> Array:
    """Return 256 exponentials in Q0, indexed by a value's distance in LSB from its row maximum."""
    real = layer.get_option("beta", 1.0) * require_quantization(layer.get_input()).scale * 2**26
    multiplier, shift = fixed.quantize_multiplier(min(real, fixed.INT32_MAX))
    require(real > 1, "its input scale or beta is too small")
    distance_from_max = np.arange(256, dtype=np.int64)
    exponentials = fixed.compute_exp_of_negative(
        fixed.multiply(-distance_from_max, multiplier, shift, "double"), 5
    )
    return np.where(distance_from_max <= fixed.compute_input_radius(5, int(shift)), exponentials, 0)


def _compute_float_softmax(values: Array, beta: float) -> Array:
    exponentials = np.exp((values - values.max(-1, keepdims=True)) * np.float32(beta))
    return np.asarray(exponentials / exponentials.sum(-1, keepdims=True))


def prepare(layer: Layer) -> Kernel:
    beta, dtype = layer.get_option("beta", 1.0), layer.output.dtype
    if dtype.kind == "f":
        return lambda values: _compute_float_softmax(values, beta)
    if layer.get_input().dtype == np.int16:
        return int16_tables.prepare_softmax(layer)
    source, result = require_quantization(layer.get_input()), require_quantization(layer.output)
    dtype_range = np.iinfo(dtype)
    if result.zero_point != dtype_range.min or abs(result.scale * 2**dtype_range.bits - 1) > 1e-3:
        # Only other formats, such as ONNX, allow an arbitrary output quantization.
        return lambda codes: result.quantize(
            _compute_float_softmax(source.dequantize(codes), beta), dtype
        )
    table = build_softmax_table(layer)
    summands = fixed.shift_right_rounding(table, SUM_BITS)

    def run_kernel(codes: Array) -> Array:
        distance_from_max = (codes.max(-1, keepdims=True) - codes).view(np.uint8).astype(np.intp)
        totals = summands[distance_from_max].sum(-1, keepdims=True)
        bit_length = np.frexp(totals)[1].astype(np.int64)
        reciprocals = fixed.compute_one_over_one_plus(
            (totals << 32 - np.minimum(bit_length, 32)) - 2**31
        )
        probabilities = fixed.multiply_high(table[distance_from_max], reciprocals)
        bits = bit_length + SUM_BITS - 1 - dtype_range.bits
        probabilities += 1 << (bits - 1)
        probabilities >>= bits
        outputs = np.minimum(probabilities + dtype_range.min, dtype_range.max)
        return np.asarray(outputs).astype(dtype)

    return run_kernel
