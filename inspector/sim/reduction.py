"""Operators that reduce axes: MEAN, SUM, REDUCE_MAX/MIN, ARG_MAX/MIN and BATCH_MATMUL."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from inspector.core.tensor import Array
from inspector.sim.layer import Kernel, Layer, require_quantization
from inspector.sim.rescale import Rescale


@dataclass(frozen=True, eq=False)
class AccumulatingKernel:
    """An integer kernel split into accumulation and rescale, so that accumulators can be traced."""

    accumulators: Callable[..., Array]
    rescale: Rescale

    def __call__(self, *inputs: Array) -> Array:
        return self.rescale(self.accumulators(*inputs))


def get_reduced_axes(layer: Layer) -> tuple[int, ...]:
    axes = range(len(layer.get_input().shape))
    return tuple(sorted({axes[axis] for axis in layer.get_constant(1).ravel().tolist()}))


def compute_sum_rescale(layer: Layer) -> Rescale:
    """Return the rescale for the sum of centred inputs. MEAN folds 1 / count into it."""
    ratio = require_quantization(layer.get_input()).scale / require_quantization(layer.output).scale
    rescale = Rescale.from_layer(layer, ratio)
    if layer.kind == "SUM":
        return rescale
    count = math.prod(layer.get_input().shape[axis] for axis in get_reduced_axes(layer))
    bits = min(count.bit_length() - 1, 32, 31 + int(rescale.shifts))
    multiplier = np.array((int(rescale.multipliers) << bits) // count)
    return replace(rescale, multipliers=multiplier, shifts=rescale.shifts - bits)


def prepare_mean_or_sum(layer: Layer) -> Kernel:
    axes, shape = get_reduced_axes(layer), layer.output.shape
    if not layer.is_quantized:
        function = np.sum if layer.kind == "SUM" else np.mean
        return lambda values, _: function(values, axes).reshape(shape)
    zero_point = np.int16(require_quantization(layer.get_input()).zero_point)
    return AccumulatingKernel(
        lambda codes, _: (codes - zero_point).sum(axes, np.int32).reshape(shape),
        compute_sum_rescale(layer),
    )


def prepare_min_or_max(layer: Layer) -> Kernel:
    function = np.max if layer.kind == "REDUCE_MAX" else np.min
    axes = get_reduced_axes(layer)
    return lambda values, _: function(values, axes).reshape(layer.output.shape)


def prepare_arg_min_or_max(layer: Layer) -> Kernel:
    function = np.argmax if layer.kind == "ARG_MAX" else np.argmin
    return lambda values, axis: function(values, axis.item()).astype(layer.output.dtype)


def compute_matmul_rescale(layer: Layer) -> Rescale:
    first, second = (np.float32(require_quantization(layer.get_input(i)).scale) for i in (0, 1))
    return Rescale.from_layer(
        layer, float(first * second) / require_quantization(layer.output).scale
    )


def prepare_batch_matmul(layer: Layer) -> Kernel:
    def apply_adjoint(values: Array, option: str) -> Array:
        return values.swapaxes(-1, -2) if layer.get_option(option) else values

    def multiply_matrices(first: Array, second: Array) -> Array:
        a, b = apply_adjoint(first, "adj_x"), apply_adjoint(second, "adj_y")
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        layer.expect_shape((*batch, a.shape[-2], b.shape[-1]))
        return np.asarray(a @ b)

    if not layer.is_quantized:
        return multiply_matrices
    if layer.is_int16:
        return AccumulatingKernel(
            lambda a, b: multiply_matrices(a.astype(np.float64), b).astype(np.int64),
            compute_matmul_rescale(layer).for_int64_accumulators(),
        )
    zero_a, zero_b = (
        np.float64(require_quantization(layer.get_input(i)).zero_point) for i in (0, 1)
    )
    return AccumulatingKernel(
        lambda a, b: multiply_matrices(a - zero_a, b - zero_b).astype(np.int64).astype(np.int32),
        compute_matmul_rescale(layer),
    )
