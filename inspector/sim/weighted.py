"""Layers with weights: CONV_2D, DEPTHWISE_CONV_2D, TRANSPOSE_CONV and FULLY_CONNECTED."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inspector.core import limits
from inspector.core.tensor import Array
from inspector.sim import products
from inspector.sim.fast_rescale import build_fast_rescale
from inspector.sim.geometry import SlidingWindow, compute_window
from inspector.sim.layer import Kernel, Layer, require, require_quantization
from inspector.sim.reduction import AccumulatingKernel
from inspector.sim.rescale import Rescale

WEIGHTED_KINDS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED")
# By output dtype. The first is that of an omitted bias.
_BIAS_DTYPES = {"int8": ("int32",), "int16": ("int64", "int32"), "float32": ("float32",)}


@dataclass(frozen=True, eq=False)
class WeightedLayer:
    """The parameters of an int8 layer, callable as its kernel.

    accumulator = Σ weight × (input − input_zero_point) + bias, where an input outside the image has
    the quantized value `padding_value`. `weights` have the model file's layout; `bias` and
    `rescale` have one value per output channel. To model a faulty board, change a field with
    `dataclasses.replace`, and call the result or pass it in `overrides`.
    """

    layer: Layer
    window: SlidingWindow | None
    weights: Array
    bias: Array
    input_zero_point: int
    padding_value: int
    rescale: Rescale

    def __call__(self, *inputs: Array) -> Array:
        """Return the output. `inputs` is the activation alone, or all the operator's inputs."""
        sums = self._sum_function(self._select_activation(inputs)).reshape(-1, self.bias.size)
        return self._rescale_function(sums).reshape(self.layer.output.shape)

    def accumulators(self, *inputs: Array) -> Array:
        """Return the int32 accumulators, including the bias, in the output's shape."""
        sums = (
            self._sum_function(self._select_activation(inputs))
            .reshape(-1, self.bias.size)
            .astype(np.int64)
        )
        return np.asarray(sums + self._offsets).astype(np.int32).reshape(self.layer.output.shape)

    def _select_activation(self, inputs: tuple[Array, ...]) -> Array:
        return inputs[get_activation_index(self.layer) if len(inputs) > 1 else 0]

    @cached_property
    def _float_weights(self) -> Array:
        return self.weights.astype(np.float32)

    @cached_property
    def _weights_by_channel(self) -> Array:
        if self.layer.kind == "DEPTHWISE_CONV_2D":
            return self._float_weights.reshape(-1, self.bias.size).T
        return self._float_weights.reshape(self.bias.size, -1)

    @cached_property
    def _max_abs_sum(self) -> int:
        max_abs_input = 512 if self.layer.kind == "TRANSPOSE_CONV" else 128
        max_abs_input = max(max_abs_input, abs(self.padding_value))
        bound = self._weights_by_channel.shape[1] * 128 * max_abs_input
        if self.weights.dtype == np.int8 and bound < 2**24:  # this bound already fits float32
            return int(bound)
        return int(_sum_rows(np.abs(self._weights_by_channel)).max()) * max_abs_input

    @cached_property
    def _offsets(self) -> Array:
        totals = _sum_rows(self._weights_by_channel)
        return np.asarray(self.bias.astype(np.int64) - self.input_zero_point * totals)

    @cached_property
    def _sum_function(self) -> products.SumFunction:
        weights = (
            self._float_weights if self._max_abs_sum < 2**24 else self.weights.astype(np.float64)
        )
        return _prepare_sums(self.layer, self.window, weights, self.padding_value)

    @cached_property
    def _rescale_function(self) -> Callable[[Array], Array]:
        channels = self.bias.size
        rescale = replace(
            self.rescale,
            multipliers=np.full(channels, self.rescale.multipliers, np.int64),
            shifts=np.full(channels, self.rescale.shifts, np.int64),
        )
        row_count = self.layer.output.size // channels
        return build_fast_rescale(rescale, self._offsets, row_count, self._max_abs_sum)


def _sum_rows(weights: Array) -> Array:
    """Sum each row as a matrix product, several times faster than `sum`. Needs |weight| ≤ 256."""
    ones = np.ones(weights.shape[1], np.float32 if weights.shape[1] < 2**16 else np.float64)
    return np.asarray(weights @ ones, np.int64)


def get_activation_index(layer: Layer) -> int:
    """Return the index of the activation among the operator's inputs."""
    return 2 if layer.kind == "TRANSPOSE_CONV" else 0


def build_weighted_layer(layer: Layer, weights: Array | None = None) -> WeightedLayer:
    """Read the parameters of a quantized layer whose kind is in `WEIGHTED_KINDS`.

    `weights` defaults to the layer's constant weights.
    """
    weights = layer.get_constant(1) if weights is None else weights
    window, bias = _read_parameters(layer, weights)
    source = require_quantization(layer.get_input(get_activation_index(layer)))
    weight_quantization = layer.get_input(1).quantization
    if weight_quantization is None or len(weight_quantization.scales) not in (1, bias.size):
        raise ValueError("its weights have no scale for each output channel")
    if any(weight_quantization.zero_points):
        require(
            max(map(abs, weight_quantization.zero_points)) <= 128, "a zero point is out of range"
        )
        shape = [-1 if axis == weight_quantization.axis else 1 for axis in range(weights.ndim)]
        weights = weights - np.array(weight_quantization.zero_points, np.int16).reshape(shape)
    product = source.scale * np.full(bias.size, weight_quantization.scales)
    if layer.kind == "FULLY_CONNECTED" and not weight_quantization.is_per_channel:
        product = product.astype(np.float32).astype(np.float64)
    rescale = Rescale.from_layer(layer, product / require_quantization(layer.output).scale)
    zero_point = source.zero_point
    return WeightedLayer(layer, window, weights, bias, zero_point, zero_point, rescale)


def prepare(layer: Layer) -> Kernel:
    if layer.operator.inputs[1] not in layer.graph.constants:
        return _prepare_with_computed_weights(layer)
    if layer.is_int8:
        return build_weighted_layer(layer)
    if layer.is_int16:
        return _prepare_16x8(layer, layer.get_constant(1))
    return _prepare_float(layer, layer.get_constant(1))


def _prepare_with_computed_weights(layer: Layer) -> Kernel:
    """Prepare a layer whose weights are another layer's output, as in attention."""
    if layer.output.dtype.kind == "f":
        return lambda *inputs: _prepare_float(layer, inputs[1])(*inputs)
    build = _prepare_16x8 if layer.is_int16 else build_weighted_layer
    return AccumulatingKernel(
        lambda *inputs: build(layer, inputs[1]).accumulators(*inputs),
        build(layer, np.zeros(layer.get_input(1).shape, np.int8)).rescale,
    )


def _prepare_16x8(layer: Layer, weights: Array) -> AccumulatingKernel:
    """Prepare a layer with int16 activations. Its accumulators have the bias's width."""
    parameters, position = build_weighted_layer(layer, weights), get_activation_index(layer)
    require(parameters.input_zero_point == 0, "its int16 input has a zero point")
    sums = _prepare_sums(layer, parameters.window, parameters.weights.astype(np.float64), 0)
    bias, rescale = parameters.bias, parameters.rescale

    def accumulate(*inputs: Array) -> Array:
        totals = sums(inputs[position]).reshape(-1, bias.size).astype(np.int64) + bias
        return np.asarray(totals, bias.dtype).reshape(layer.output.shape)

    is_wide = bias.dtype == np.int64
    return AccumulatingKernel(accumulate, rescale.for_int64_accumulators() if is_wide else rescale)


def _prepare_float(layer: Layer, weights: Array) -> Kernel:
    window, bias = _read_parameters(layer, weights)
    sums, position = _prepare_sums(layer, window, weights, 0), get_activation_index(layer)
    low, high = layer.get_activation_range()

    def run_kernel(*inputs: Array) -> Array:
        result = sums(inputs[position]).reshape(-1, bias.size)
        result += bias
        return result.clip(low, high, out=result).reshape(layer.output.shape)

    return run_kernel


def _read_parameters(layer: Layer, weights: Array) -> tuple[SlidingWindow | None, Array]:
    """Validate the shape of `weights`, and return the layer's window and bias."""
    source = layer.get_input(get_activation_index(layer))
    require(weights.size and layer.output.size, "it has an empty tensor")
    if layer.kind == "FULLY_CONNECTED":
        window, (channels, depth) = None, weights.shape
        shapes_match = (
            source.size * channels == layer.output.size * depth and source.size % depth == 0
        )
        require(
            layer.get_option("weights_format", "DEFAULT") == "DEFAULT", "its weights are shuffled"
        )
    else:
        window, (channels, _, _, depth) = compute_window(layer), weights.shape
        if layer.kind == "DEPTHWISE_CONV_2D":
            shapes_match, channels = channels == 1 and depth % source.shape[3] == 0, depth
        else:
            groups, remainder = divmod(source.shape[3], depth)
            shapes_match = not remainder and channels % groups == 0
        row_size = window.positions[1] * math.prod(window.size) * depth
        limits.TENSOR_VALUES.check(row_size, f"One row of windows in layer {layer.operator.index}")
    require(
        shapes_match and layer.output.shape[-1] == channels, "its weights do not fit its tensors"
    )

    position = 3 if layer.kind == "TRANSPOSE_CONV" else 2
    dtypes = _BIAS_DTYPES[layer.output.dtype.name]
    has_bias = layer.has_input(position)
    bias = layer.get_constant(position) if has_bias else np.zeros(channels, dtypes[0])
    require(bias.dtype in dtypes and bias.size == channels, "its bias does not fit its weights")
    return window, bias.ravel()


def _prepare_sums(
    layer: Layer, window: SlidingWindow | None, weights: Array, fill: float
) -> products.SumFunction:
    if window is None:
        return products.prepare_dense(weights)
    if layer.kind == "TRANSPOSE_CONV":
        return products.prepare_transposed(weights, window, fill, layer.output.shape)
    channels = layer.get_input().shape[3]
    if layer.kind == "CONV_2D":
        return products.prepare_convolution(weights, window, fill, channels // weights.shape[3])
    if channels == 1:  # an ordinary convolution in another layout
        return products.prepare_convolution(weights.transpose(3, 1, 2, 0), window, fill, 1)
    return products.prepare_depthwise(weights, window, fill, weights.shape[3] // channels)
