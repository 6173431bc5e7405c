"""Faults in one layer: a patched flatbuffer, or numpy between two LiteRT operators."""

from functools import partial

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from testkit.trials.board import Hook, Level
from testkit.trials.faults.registry import FaultList
from testkit.trials.network import CONVOLUTIONS, Layer, get_quantization


def _is_convolution(layer: Layer) -> bool:
    return layer.name in CONVOLUTIONS


def _has_spatial_kernel(layer: Layer) -> bool:
    return _is_convolution(layer) and layer.weights.shape[1] > 1


def _has_padding(layer: Layer) -> bool:
    is_same = _has_spatial_kernel(layer) and layer.options.padding == schema.Padding.SAME
    return is_same or (layer.name == "PAD" and layer.constants[layer.inputs[1]][1].any())


def _has_channel_tail(layer: Layer) -> bool:
    channel_count = layer.output_tensor.shape[-1]
    return _is_convolution(layer) and channel_count > 8 and channel_count % 16 != 0


FAULTS = FaultList()
_register = partial(FAULTS.register, stage="layer", accepts_layer=_is_convolution)
_catalogued = partial(_register, level=Level.LAYERS, is_catalogued=True)
_unlisted = partial(_register, level=Level.INPUT)


def _scale_multipliers(layer: Layer, factors) -> None:
    for index in layer.inputs[1:]:
        quantization = layer.tensors[index].quantization
        quantization.scale = (quantization.scale * factors).astype(np.float32)


def _compute_convolution(layer: Layer, values, padding_code: int) -> np.ndarray:
    """Return the output codes of a convolution, before saturation and the activation function."""
    input_scale, input_zero_point = get_quantization(layer.input_tensor)
    output_scale, output_zero_point = get_quantization(layer.output_tensor)
    (_, height, width, _), stride = layer.output_tensor.shape, layer.options.strideH
    weights, side = layer.weights.astype(float), layer.weights.shape[1]
    totals = [
        max(0, (n - 1) * stride + side - values.shape[i]) for i, n in ((1, height), (2, width))
    ]
    margins = [(0, 0), *((total // 2, total - total // 2) for total in totals), (0, 0)]
    padded = np.pad(values.astype(float), margins, constant_values=padding_code) - input_zero_point
    sums = layer.bias.astype(float)
    for row, column in np.ndindex(side, side):
        window = padded[:, row::stride, column::stride][:, :height, :width]
        taps = weights[:, row, column]
        sums = sums + (window @ taps.T if layer.name == "CONV_2D" else window * taps)
    multipliers = input_scale * layer.tensors[layer.inputs[1]].quantization.scale / output_scale
    return np.floor(sums * multipliers + 0.5).astype(np.int64) + output_zero_point


def _apply_activation(layer: Layer, codes):
    scale, zero_point = get_quantization(layer.output_tensor)
    function = layer.options.fusedActivationFunction
    if function == schema.ActivationFunctionType.RELU6 and zero_point + round(6 / scale) < 127:
        codes = np.minimum(codes, zero_point + round(6 / scale))
    return np.maximum(codes, zero_point) if function else codes


@_catalogued("zero-point-ignored", hook=Hook.KERNEL)
def ignore_input_zero_point(layer, context):
    layer.input_tensor.quantization.zeroPoint = np.zeros(1, np.int64)


@_catalogued("bias-missing", hook=Hook.KERNEL)
def clear_bias(layer, context):
    layer.bias[:] = 0


@_catalogued("weight-layout", hook=Hook.KERNEL)
def transpose_weights(layer, context):
    axes = context.rng.choice(((0, 3, 1, 2), (1, 2, 3, 0)))  # OIHW, HWIO
    layer.weights[:] = layer.weights.transpose(axes).reshape(layer.weights.shape).copy()


@_catalogued("weights-erased", hook=Hook.KERNEL)
def erase_weights(layer, context):
    layer.weights[:] = context.rng.choice((-1, 0))


@_catalogued("shift", hook=Hook.KERNEL)
def apply_wrong_shift(layer, context):
    _scale_multipliers(layer, 2.0 ** context.rng.choice((-2, -1, 1, 2, 4)))


@_catalogued("channel-scale", hook=Hook.KERNEL)
def use_first_channel_scale(layer, context):
    scales = layer.tensors[layer.inputs[1]].quantization.scale
    _scale_multipliers(layer, scales[0] / scales)


@_catalogued("padding", hook=Hook.ACTIVATION, accepts_layer=_has_padding)
def pad_with_code_zero(values, context):
    layer, operand = context.layer, context.operands[0]
    if layer.name == "PAD":
        return np.pad(operand, layer.constants[layer.inputs[1]])
    return _apply_activation(layer, _compute_convolution(layer, operand, 0)).clip(-128, 127)


@_catalogued("channel-tail", hook=Hook.ACTIVATION, accepts_layer=_has_channel_tail)
def skip_channel_tail(values, context):
    count = values.shape[-1]
    lanes = context.rng.choice([n for n in (4, 8, 16) if count > n and count % n])
    tail = values[..., count // lanes * lanes :]
    tail[:] = context.rng.choice((0, context.generator.integers(-128, 128, tail.shape)))
    return values


@_catalogued("wraparound", hook=Hook.ACTIVATION)
def wrap_overflow(values, context):
    layer = context.layer
    codes = _compute_convolution(
        layer, context.operands[0], get_quantization(layer.input_tensor)[1]
    )
    codes = _apply_activation(layer, codes)
    return np.where((codes < -128) | (codes > 127), codes.astype(np.int8), values)


@_catalogued("stale-lines", hook=Hook.ACTIVATION)
def skip_cache_invalidation(values, context):
    previous = context.previous[f"op{context.layer.index:03}"]
    is_stale = context.generator.random(values.size // 32 + 1) < context.rng.uniform(0.03, 0.3)
    return np.where(is_stale.repeat(32)[: values.size].reshape(values.shape), previous, values)


@_catalogued("weights-corrupt", hook=Hook.KERNEL)
def write_corrupt_weights(layer, context):
    weights, rng = layer.weights.reshape(-1), context.rng
    if weights.size > 4 * 4096 and rng.random() < 0.5:
        start = rng.randrange(weights.size - 4096)
        weights[start : start + 4096] = -1
    else:
        start, count = rng.randrange(weights.size - 4), rng.randint(1, 4)
        weights[start : start + count] ^= np.int8(rng.choice((64, -128)))


@_catalogued("memory-overwrite", hook=Hook.ACTIVATION)
def write_over_activation(values, context):
    flat, rng = values.reshape(-1), context.rng
    count = min(rng.choice((72, 200, 600, 1500)), flat.size // 4)
    start = rng.randrange(flat.size - count) // 4 * 4
    contents = (0, 0x55, -91, context.generator.integers(-128, 128, count))
    flat[start : start + count] = rng.choice(contents)
    return values


@_catalogued("capture-overwritten", stage="capture", hook=Hook.DUMP)
def dump_reused_buffer(tensors, context):
    key = f"op{context.layer.index:03}"
    later = [
        v for k, v in tensors.items() if k > f"op{context.layer.index + 1:03}" and v.itemsize == 1
    ]
    values = tensors[key].flatten()
    for other in later[:2]:
        values[: other.size] = other.ravel()[: values.size]
    return tensors | {key: values.reshape(tensors[key].shape)}


@_catalogued("model-mismatch", stage="model", hook=Hook.KERNEL, accepts_layer=None)
def use_retrained_weights(layer, context):
    if _is_convolution(layer):
        changes = context.generator.normal(0, 12, layer.weights.shape)
        layer.weights[:] = np.clip(layer.weights + np.rint(changes), -127, 127)


@_unlisted("dead-channel", hook=Hook.ACTIVATION)
def clear_channel(values, context):
    values[..., context.rng.randrange(values.shape[-1])] = context.rng.choice((0, 127))
    return values


@_unlisted("multiplier-error", hook=Hook.KERNEL)
def scale_multiplier(layer, context):
    _scale_multipliers(layer, context.rng.choice((0.6, 0.75, 1.3, 1.6)))


@_unlisted("bias-index-off-by-one", hook=Hook.KERNEL)
def rotate_bias(layer, context):
    layer.bias[:] = np.roll(layer.bias, 1)


@_unlisted("weight-pointer-offset", hook=Hook.KERNEL)
def shift_weights(layer, context):
    layer.weights[:] = np.roll(layer.weights, context.rng.choice((1, 4, 16)))


@_unlisted("kernel-flipped", hook=Hook.KERNEL, accepts_layer=_has_spatial_kernel)
def flip_kernel(layer, context):
    layer.weights[:] = layer.weights[:, ::-1, ::-1].copy()


@_unlisted("input-channels-skipped", hook=Hook.KERNEL, accepts_layer=lambda x: x.name == "CONV_2D")
def skip_input_channels(layer, context):
    layer.weights[..., layer.weights.shape[-1] * 3 // 4 :] = 0


@_unlisted("output-offset-error", hook=Hook.ACTIVATION)
def add_output_offset(values, context):
    return np.clip(values.astype(int) + context.rng.choice((-24, -10, 10, 24)), -128, 127)


@_unlisted("activation-clamp-too-low", hook=Hook.ACTIVATION)
def clamp_activation(values, context):
    return np.minimum(values, int(np.percentile(values, context.rng.uniform(75, 92))))


@_unlisted("last-rows-skipped", hook=Hook.ACTIVATION)
def skip_last_rows(values, context):
    values[:, -max(1, values.shape[1] // context.rng.choice((3, 4, 8))) :] = 0
    return values


@_unlisted("window-off-by-one", hook=Hook.ACTIVATION, accepts_layer=_has_spatial_kernel)
def shift_window(values, context):
    return np.roll(values, 1, context.rng.choice((1, 2)))


@_unlisted("residual-dropped", hook=Hook.ACTIVATION, accepts_layer=lambda x: x.name == "ADD")
def copy_first_operand(values, context):
    return np.broadcast_to(context.operands[0], values.shape)
