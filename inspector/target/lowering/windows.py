"""Lowering of sliding-window operators: see `pack_filter` and `pack_pool` in pack.h."""

import math

import numpy as np

from inspector.core.tensor import Array
from inspector.sim.geometry import SlidingWindow, compute_window
from inspector.sim.layer import Layer, require_quantization
from inspector.sim.reduction import compute_sum_rescale, get_reduced_axes
from inspector.sim.rescale import Rescale
from inspector.sim.weighted import WeightedLayer, build_weighted_layer
from inspector.target.lowering.arithmetic import pack_rescale
from inspector.target.lowering.commands import (
    BufferLocation,
    FirmwareKernel,
    FirmwareLayer,
    KernelCommand,
    KernelParameter,
    UnsupportedOperatorError,
)

_VECTOR_BYTES = 16
_POINTER_BYTES = 8  # on a host, which runs the same pack
_MAX_BLOCK_PIXELS = 128
# More scratch memory saves a few percent of the instructions; small models get the minimum.
_PATCH_BYTES_RANGE = (3 << 9, 16 << 10)
_MAX_SPARE_BYTES = 64 << 10

NhwcShape = tuple[int, ...]
"""Batch, height, width and channels."""


def lower_convolution(layer: FirmwareLayer) -> list[KernelCommand]:
    weighted, input_shape = build_weighted_layer(layer), layer.get_input().shape
    weights, window = _get_int8_weights(weighted), compute_window(layer)
    if layer.kind == "DEPTHWISE_CONV_2D":
        weights = weights.transpose(3, 1, 2, 0)
    depthwise = layer.kind == "DEPTHWISE_CONV_2D" and len(weights) == input_shape[3] > 1
    if not depthwise:
        weights = _expand_groups(weights, input_shape[3])
    return _make_filter_commands(
        layer, input_shape, window, weights, weighted.bias, weighted.rescale, depthwise
    )


def lower_fully_connected(layer: FirmwareLayer) -> list[KernelCommand]:
    weighted = build_weighted_layer(layer)
    weights = _get_int8_weights(weighted)
    row_count = layer.get_input().size // weights.shape[1]
    input_shape = (1, row_count, 1, weights.shape[1])
    window = _make_unpadded_window((1, 1), (row_count, 1))
    return _make_filter_commands(
        layer, input_shape, window, weights, weighted.bias, weighted.rescale, False
    )


def lower_mean(layer: FirmwareLayer) -> list[KernelCommand]:
    """Lower MEAN over adjacent axes to a depthwise convolution whose weights are all 1."""
    axes, shape = get_reduced_axes(layer), layer.get_input().shape
    if not axes or axes[-1] - axes[0] >= len(axes):
        raise UnsupportedOperatorError("over non-adjacent axes")
    outer, inner = math.prod(shape[: axes[0]]), math.prod(shape[axes[-1] + 1 :])
    count = layer.get_input().size // (outer * inner)
    input_shape, window = (1, outer, count, inner), _make_unpadded_window((1, count), (outer, 1))
    weights, bias = np.ones((inner, count), np.int8), np.zeros(inner, np.int32)
    return _make_filter_commands(
        layer, input_shape, window, weights, bias, compute_sum_rescale(layer), True
    )


def lower_pool(layer: Layer) -> list[KernelCommand]:
    kernel = FirmwareKernel.MAX_POOL if layer.kind == "MAX_POOL_2D" else FirmwareKernel.AVERAGE_POOL
    input_shape = layer.get_input().shape
    parameters = (*_pack_window(input_shape, compute_window(layer)), *layer.get_activation_range())
    return [
        KernelCommand(kernel, parameters, destination, (source,))
        for source, destination in _locate_batches(layer, input_shape)
    ]


def _get_int8_weights(weighted: WeightedLayer) -> Array:
    weights = weighted.weights.astype(np.int8)
    if not np.array_equal(weights, weighted.weights):
        raise UnsupportedOperatorError("with a zero point in its weights")
    return weights


def _expand_groups(weights: Array, channel_count: int) -> Array:
    """Return [out, y, x, channel_count] weights, with zeros outside each output's group."""
    depth = weights.shape[3]
    group_count = channel_count // depth
    dense = np.zeros((*weights.shape[:3], channel_count), np.int8)
    parts = zip(np.split(dense, group_count), np.split(weights, group_count), strict=True)
    for group, (outputs, values) in enumerate(parts):
        outputs[..., group * depth : (group + 1) * depth] = values
    return dense


def _make_unpadded_window(size: tuple[int, int], positions: tuple[int, int]) -> SlidingWindow:
    return SlidingWindow(size, (1, 1), (1, 1), (0, 0), (0, 0), positions)


def _pack_window(input_shape: NhwcShape, window: SlidingWindow) -> tuple[int, ...]:
    pairs = (window.positions, window.size, window.stride, window.dilation, window.before)
    return (*input_shape[1:], *(dimension for pair in pairs for dimension in pair))


def _locate_batches(
    layer: Layer, input_shape: NhwcShape
) -> list[tuple[BufferLocation, BufferLocation]]:
    source, output = layer.operator.inputs[0], layer.operator.outputs[0]
    input_size = layer.get_input().size // input_shape[0]
    output_size = layer.output.size // input_shape[0]
    return [
        (BufferLocation(source, index * input_size), BufferLocation(output, index * output_size))
        for index in range(input_shape[0])
    ]


def _make_filter_commands(
    layer: FirmwareLayer,
    input_shape: NhwcShape,
    window: SlidingWindow,
    weights: Array,
    bias: Array,
    rescale: Rescale,
    depthwise: bool,
) -> list[KernelCommand]:
    """Return one command per batch item. `weights` has a row per output channel, in patch order."""
    channel_count, lane_count = len(weights), 8 if depthwise else 4
    rows = weights.reshape(channel_count, -1)
    zero_point = require_quantization(layer.get_input()).zero_point
    folded_bias = (bias - zero_point * rows.sum(1, np.int64)).astype(np.int32)
    biases: Array = np.pad(folded_bias, (0, -channel_count % lane_count)).reshape(-1, lane_count)
    rows = np.pad(
        rows,
        ((0, -channel_count % lane_count), (0, 0 if depthwise else -rows.shape[1] % _VECTOR_BYTES)),
    )
    if depthwise:
        packed: Array = rows.reshape(-1, lane_count, rows.shape[1]).transpose(0, 2, 1)
        biases = biases.reshape(-1, 4, 2).transpose(0, 2, 1)
    else:
        packed = rows.reshape(
            -1, lane_count, rows.shape[1] // _VECTOR_BYTES, _VECTOR_BYTES
        ).transpose(0, 2, 1, 3)
        biases = np.tile(biases, 2)

    pitch, is_pointwise = rows.shape[1], not depthwise and window.size == window.stride == (1, 1)
    patch_bytes = 0 if is_pointwise else pitch * (_POINTER_BYTES if depthwise else 1)
    block_bytes = max(
        int(np.clip(layer.output.size // 3, *_PATCH_BYTES_RANGE)),
        # Half of the spare bytes leaves the arena planner room for fragmentation.
        min(layer.spare_bytes // 2, _MAX_SPARE_BYTES),
    )
    max_pixels = block_bytes // (patch_bytes + 4 * lane_count)
    pixel_count = math.prod(window.positions)
    block_pixels = max(2, min(max_pixels, _MAX_BLOCK_PIXELS, pixel_count + 1) & ~1)
    scales, output_fields = pack_rescale(rescale, channel_count)
    parameters: tuple[KernelParameter, ...] = (
        *_pack_window(input_shape, window),
        *(channel_count, zero_point, pitch, block_pixels, is_pointwise),
        packed,
        biases,
        scales,
        *output_fields,
    )
    kernel = FirmwareKernel.DEPTHWISE if depthwise else FirmwareKernel.CONVOLVE
    scratch_bytes = block_pixels * 4 * lane_count
    if depthwise:  # one pixel of padding, and the pointers of whole pairs of pixels
        scratch_bytes += len(rows) + block_pixels * patch_bytes
    else:
        scratch_bytes += min(block_pixels, pixel_count) * patch_bytes
    return [
        KernelCommand(kernel, parameters, destination, (source,), scratch_bytes, packed)
        for source, destination in _locate_batches(layer, input_shape)
    ]
