"""Element-wise operators of one input. On 8-bit values each is a lookup table of 256 entries."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from inspector.core.tensor import Array
from inspector.sim import fixed_point as fixed
from inspector.sim import int16_tables
from inspector.sim.layer import Kernel, Layer, require, require_quantization
from inspector.sim.rescale import Rescale

_INT16_MAX = 2**15 - 1
_MAX_CURVE_ERROR_LSB = 2e-4

UnaryFunction = Callable[[Layer, Array], Array]


def _clamp(layer: Layer, x: Array) -> Array:
    return np.asarray(x.clip(*layer.get_activation_range(layer.kind)))


_CLAMP_KINDS = ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")

FLOAT_FUNCTIONS: Mapping[str, UnaryFunction] = {
    "LOGISTIC": lambda _, x: 1 / (1 + np.exp(-x)),
    "TANH": lambda _, x: np.tanh(x),
    "HARD_SWISH": lambda _, x: x * np.clip(x + 3, 0, 6) / 6,
    "LEAKY_RELU": lambda layer, x: np.where(x > 0, x, x * np.float32(layer.get_option("alpha"))),
    "ELU": lambda _, x: np.where(x < 0, np.expm1(x), x),
    "EXP": lambda _, x: np.exp(x),
    # TensorFlow Lite has neither of these two.
    "HARD_SIGMOID": lambda layer, x: np.clip(
        x * layer.get_option("alpha") + layer.get_option("beta"), 0, 1
    ),
    "CLIP": lambda layer, x: np.clip(x, layer.get_option("min"), layer.get_option("max")),
    **dict.fromkeys(_CLAMP_KINDS, _clamp),
}
"""The function of each operator on float32 values."""


def _get_scales(layer: Layer) -> tuple[np.float32, np.float32]:
    source, result = require_quantization(layer.get_input()), require_quantization(layer.output)
    return np.float32(source.scale), np.float32(result.scale)


def _compute_in_float(layer: Layer, centred: Array) -> Array:
    real = FLOAT_FUNCTIONS[layer.kind](layer, centred.astype(np.float32) * _get_scales(layer)[0])
    return require_quantization(layer.output).quantize(real, layer.output.dtype)


def _compute_logistic_or_tanh(layer: Layer, centred: Array) -> Array:
    if layer.is_int16:
        is_logistic = layer.kind == "LOGISTIC"
        function = int16_tables.compute_logistic if is_logistic else int16_tables.compute_tanh
        return function(layer, centred)
    curve, bits, zero_point = (
        (fixed.compute_logistic, 8, -128)
        if layer.kind == "LOGISTIC"
        else (fixed.compute_tanh, 7, 0)
    )
    result = require_quantization(layer.output)
    has_standard_quantization = (
        result.zero_point == zero_point and abs(result.scale * 2**bits - 1) <= 1e-3
    )
    if layer.get_option("exact") or not has_standard_quantization:
        return _compute_in_float(layer, centred)  # only other formats, such as ONNX, have these
    scale = float(_get_scales(layer)[0])
    radius = fixed.compute_input_radius(4, math.frexp(scale * 2**27)[1])
    # The fixed-point curve is slow, and decides a code only next to a rounding boundary.
    estimate = FLOAT_FUNCTIONS[layer.kind](layer, centred * scale) * 2**bits
    codes = np.rint(estimate).astype(np.int64)
    if scale < 2**-20 or np.abs(estimate - codes).max(initial=0) > 0.5 - _MAX_CURVE_ERROR_LSB:
        multiplier, shift = fixed.quantize_multiplier(scale * 2**27)
        values = curve(fixed.multiply(centred, multiplier, shift, "double"))
        codes = fixed.shift_right_rounding(values, 31 - bits)
    return np.where(np.abs(centred) < radius, codes + zero_point, np.where(centred > 0, 127, -128))


def _compute_relu(layer: Layer, centred: Array) -> Array:
    source, result = map(float, _get_scales(layer))
    return Rescale.from_layer(layer, source / result, layer.kind)(centred)


def _compute_relu6(layer: Layer, centred: Array) -> Array:
    # TensorFlow Lite Micro clamps the quantized input and ignores the output scale.
    source = require_quantization(layer.get_input())
    six = source.quantize(np.array(6.0), layer.output.dtype)
    return np.asarray(np.clip(centred + source.zero_point, source.zero_point, six))


def _compute_leaky_relu(layer: Layer, centred: Array) -> Array:
    source, result = map(float, _get_scales(layer))
    alpha = float(np.float32(layer.get_option("alpha")))
    negative_rescale = Rescale.from_layer(layer, source * alpha / result)
    return np.where(
        centred >= 0, Rescale.from_layer(layer, source / result)(centred), negative_rescale(centred)
    )


def _quantize_multiplier16(real: np.float32) -> tuple[int, int]:
    multiplier, shift = fixed.quantize_multiplier(real)
    return min((int(multiplier) + 2**15) >> 16, _INT16_MAX), int(shift)


def _compute_hard_swish(layer: Layer, centred: Array) -> Array:
    """Compute in int16: x at the output scale, multiplied by a gate between 0 and 1."""
    source, result = _get_scales(layer)
    upscaled, upscaled_scale = centred << 7, source / np.float32(128)
    multiplier, shift = _quantize_multiplier16(upscaled_scale / np.float32(3 / 32768))
    gate = fixed.shift_left_saturating(upscaled, max(shift - 1, 0), _INT16_MAX)
    gate = fixed.multiply_high(gate, multiplier, 15)
    if shift > 0:
        gate = fixed.shift_left_saturating(gate, 1, _INT16_MAX)
    gate = (fixed.shift_right_rounding(gate, max(-shift, 0)) + 2**15) >> 1

    multiplier, shift = _quantize_multiplier16(upscaled_scale / result)
    require(shift <= 0, "its output scale is too small for its input scale")
    product = gate * fixed.multiply_high(upscaled, multiplier, 15)
    truncated = np.sign(product) * (np.abs(product) >> 15)
    return (
        fixed.shift_right_rounding(truncated, -shift)
        + require_quantization(layer.output).zero_point
    )


def _requantize(layer: Layer, centred: Array) -> Array:
    source, result = _get_scales(layer)
    return Rescale.from_layer(layer, float(source) / float(result)).apply_unclamped(centred)


_QUANTIZED_FUNCTIONS: Mapping[str, UnaryFunction] = {
    "LOGISTIC": _compute_logistic_or_tanh,
    "TANH": _compute_logistic_or_tanh,
    "HARD_SWISH": _compute_hard_swish,
    "LEAKY_RELU": _compute_leaky_relu,
    **dict.fromkeys(_CLAMP_KINDS, _compute_relu),
    "RELU6": _compute_relu6,
    "QUANTIZE": _requantize,
}
"""Functions from a quantized input minus its zero point to an unsaturated quantized output."""


def _compute_codes(layer: Layer, codes: Array) -> Array:
    centred = codes.astype(np.int64) - require_quantization(layer.get_input()).zero_point
    dtype_range = np.iinfo(layer.output.dtype)
    result = _QUANTIZED_FUNCTIONS.get(layer.kind, _compute_in_float)(layer, centred)
    return np.asarray(np.clip(result, dtype_range.min, dtype_range.max)).astype(layer.output.dtype)


def build_unary_table(layer: Layer) -> Array:
    """Return the 256 outputs of a unary operator or QUANTIZE, indexed by the input's raw byte."""
    return _compute_codes(layer, np.arange(256, dtype=np.uint8).view(layer.get_input().dtype))


def make_lookup_kernel(table: Array) -> Callable[[Array], Array]:
    """Return a kernel that applies a 256-byte `table`. `bytes.translate` is faster than numpy."""
    entries, dtype = table.tobytes(), table.dtype
    return lambda codes: np.ndarray(codes.shape, dtype, codes.tobytes().translate(entries))


def prepare(layer: Layer) -> Kernel:
    if layer.is_int8:
        return make_lookup_kernel(build_unary_table(layer))
    if layer.is_int16:
        return lambda codes: _compute_codes(layer, codes)
    return lambda values: FLOAT_FUNCTIONS[layer.kind](layer, values)


def prepare_quantize(layer: Layer) -> Kernel:
    source, result = layer.get_input().dtype, layer.output.dtype
    if source.kind == "f":
        quantization = require_quantization(layer.output)
        return lambda values: quantization.quantize(values, result)
    if source.itemsize == result.itemsize == 1:
        return make_lookup_kernel(build_unary_table(layer))
    return lambda codes: _compute_codes(layer, codes)


def prepare_dequantize(layer: Layer) -> Kernel:
    if layer.get_input().dtype.kind == "f":
        return lambda values: values.astype(np.float32)
    quantization = require_quantization(layer.get_input())
    return lambda codes: quantization.dequantize(codes, np.float32)
