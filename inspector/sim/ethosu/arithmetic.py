"""The NPU's arithmetic on feature maps. Values are int64 unless stated otherwise."""

from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from inspector.core.tensor import Array
from inspector.sim import products
from inspector.sim.ethosu.memory import FeatureMap, Regions
from inspector.sim.ethosu.operations import (
    Computation,
    NpuRounding,
    OperationKind,
    Scale,
    Upscaling,
)
from inspector.sim.ethosu.weights import Filters
from inspector.sim.fast_rescale import build_fast_rescale
from inspector.sim.fixed_point import INT32_MAX
from inspector.sim.rescale import Rescale

_INTERPOLATION_BITS = 7
_MAX_PRODUCT = 255 * 255
_ADD_HEADROOM_BITS = {1: 20, 2: 15}  # by the input's size in bytes


def apply_scale(values: Array, multiplier: Any, shift: Any, rounding: NpuRounding) -> Array:
    """`multiplier` and `shift` are scalars, or arrays by channel."""
    scaled: Array = values * multiplier + (1 << shift >> 1)
    if rounding is NpuRounding.DOUBLE and np.any(shift > 31):
        scaled += ((values >> 63) | 1) * ((shift > 31) * (1 << 30))
    scaled >>= shift
    return scaled


def clamp_result(operation: Computation, values: Array) -> Array:
    """A 32-bit result gets neither the zero point nor the clamp, whatever the registers hold."""
    if (bounds := operation.activation.bounds) is None:
        return np.asarray(np.clip(values, -INT32_MAX - 1, INT32_MAX))
    return np.asarray(np.clip(values + operation.output.zero_point, *bounds))


def apply_table(operation: Computation, regions: Regions, values: Array) -> Array:
    activation = operation.activation
    if activation.table is None:
        return values
    table = activation.table.get_view(regions)
    indices = values.astype(np.intp) + activation.index_offset
    if activation.index_bits == 8:
        return table.view(operation.output.dtype).take(indices)
    bases, slopes = table.view("<i2").reshape(-1, 2).T.astype(np.int64)
    rows, fractions = np.divmod(indices, 1 << _INTERPOLATION_BITS)
    return bases[rows] + apply_scale(
        slopes[rows], fractions, _INTERPOLATION_BITS, NpuRounding.NATURAL
    )


def read_operand(feature_map: FeatureMap, regions: Regions) -> Array:
    return feature_map.read(regions).astype(np.int64) - feature_map.zero_point


def _upscale_image(operation: Computation, image: Array, fill: int) -> Array:
    """Return a batch of one image, cropped to what the windows cover."""
    if operation.upscaling is Upscaling.NEAREST:
        image = image.repeat(2, 0).repeat(2, 1)
    elif operation.upscaling is Upscaling.ZEROS:
        height, width, depth = image.shape
        upscaled = np.full((2 * height, 2 * width, depth), fill, image.dtype)
        upscaled[::2, ::2] = image
        image = upscaled
    assert operation.window
    height, width = map(operation.window.get_input_extent, (0, 1))
    return image[None, :height, :width]


def prepare_convolution(operation: Computation, filters: Filters) -> Callable[[Array], Array]:
    """Return a function from the input's stored values to the clamped result."""
    source, window, bounds = operation.input, operation.window, operation.activation.bounds
    assert window
    rows = filters.weights.reshape(len(filters.weights), -1)
    max_input = max(-np.iinfo(source.dtype).min, np.iinfo(source.dtype).max, abs(source.zero_point))
    max_abs_sum = int(np.abs(rows).sum(1, dtype=np.int64).max()) * max_input
    weights = filters.weights.astype(np.float32 if max_abs_sum < 2**24 else np.float64)
    if operation.kind is OperationKind.DEPTHWISE:
        weights = weights.transpose(3, 1, 2, 0)
        compute_sums = products.prepare_depthwise(weights, window, source.zero_point, 1)
    else:
        compute_sums = products.prepare_convolution(weights, window, source.zero_point, 1)
    offsets = filters.biases - source.zero_point * rows.sum(1, dtype=np.int64)
    multipliers, shifts, rounding = filters.multipliers, filters.shifts, operation.scale.rounding

    def rescale_sums(sums: Array) -> Array:
        scaled = apply_scale(sums.astype(np.int64) + offsets, multipliers, shifts, rounding)
        return clamp_result(operation, scaled)

    rescale: Callable[[Array], Array] = rescale_sums
    fits_cpu_rescale = (
        operation.output.dtype == np.int8
        and np.abs(offsets).max() + max_abs_sum <= INT32_MAX
        and multipliers.max() <= INT32_MAX
        and 31 <= shifts.min() <= shifts.max() <= 61
    )
    if bounds and bounds[0] <= bounds[1] and fits_cpu_rescale:
        name: Any = "double" if rounding is NpuRounding.DOUBLE else "single"
        parameters = Rescale(multipliers, 31 - shifts, operation.output.zero_point, *bounds, name)
        row_count = window.positions[0] * window.positions[1]
        rescale = build_fast_rescale(parameters, offsets, row_count, max_abs_sum)

    def convolve(image: Array) -> Array:
        batch = _upscale_image(operation, image, source.zero_point)
        sums = compute_sums(batch).reshape(-1, len(offsets))
        return rescale(sums).reshape(operation.output.shape)

    return convolve


def compute_pooling(operation: Computation, regions: Regions) -> Array:
    window, scale = operation.window, operation.scale
    assert window
    is_maximum = operation.kind is OperationKind.MAX_POOL
    image = read_operand(operation.input, regions)
    batch = _upscale_image(operation, image, 0)
    padded = window.pad_image(batch, -(1 << 32) if is_maximum else 0, np.int64)
    patches = window.get_patches(padded)[0]
    taps = (patches[:, :, y, x] for y, x in np.ndindex(window.size))
    if is_maximum:
        return np.asarray(reduce(np.maximum, taps))
    sums = reduce(np.add, taps)
    if operation.kind is OperationKind.REDUCE_SUM:
        sums = sums.sum(2, keepdims=True)
    return apply_scale(sums, scale.multiplier, scale.shift, scale.rounding)


def compute_elementwise(operation: Computation, regions: Regions) -> Array:
    """Return the clamped result."""
    other = operation.operands.second if operation.operands else 0
    second = np.array([other]) if isinstance(other, int) else read_operand(other, regions)
    first = read_operand(operation.input, regions)
    return clamp_result(operation, _combine_operands(operation, first, second))


def is_copy(operation: Computation) -> bool:
    """Vela copies, concatenates, transposes and applies tables with a 1×1 average of scale 1."""
    source, output, scale, window = (
        operation.input,
        operation.output,
        operation.scale,
        operation.window,
    )
    return (
        operation.kind is OperationKind.AVERAGE_POOL
        and window is not None
        and (window.size, window.stride, source.shape) == ((1, 1), (1, 1), output.shape)
        and (source.dtype, source.zero_point) == (output.dtype, output.zero_point)
        and not any((operation.upscaling, *window.before, *window.after))
        and operation.activation.bounds == (-128, 127)
        and source.dtype == np.int8
        and (scale.multiplier, scale.shift)
        in ((1, 0), (1 << 30, 30), (1 << 31, 31), (2**31 + 1, 31))
    )


def multiply_int8(operation: Computation, regions: Regions) -> Array | None:
    """Return the clamped product of two int8 maps, as in every SiLU; None for other operations."""
    other = operation.operands.second if operation.operands else None
    maps, bounds = (operation.input, other, operation.output), operation.activation.bounds
    if not bounds or not -128 <= bounds[0] <= bounds[1] < 128:
        return None
    if operation.kind is not OperationKind.MUL or not all(
        isinstance(entry, FeatureMap) and entry.dtype == np.int8 and -128 <= entry.zero_point < 128
        for entry in maps
    ):
        return None
    assert isinstance(other, FeatureMap)
    first, second = (
        np.subtract(entry.read(regions), entry.zero_point, dtype=np.int32)
        for entry in (operation.input, other)
    )
    table = _build_product_table(operation.scale, operation.output.zero_point, bounds)
    return np.asarray(table.take(first * second + _MAX_PRODUCT))


@lru_cache(maxsize=256)
def _build_product_table(scale: Scale, zero_point: int, bounds: tuple[int, int]) -> Array:
    """Results ascend with the product, so a search finds where each one starts."""
    targets = np.arange(bounds[0] + 1, bounds[1] + 1) - zero_point
    starts = np.full(targets.size, -_MAX_PRODUCT)
    for bit in reversed(range((2 * _MAX_PRODUCT).bit_length())):
        probes = starts + (1 << bit)
        is_below = apply_scale(probes - 1, scale.multiplier, scale.shift, scale.rounding) < targets
        starts = np.where(is_below, probes, starts)
    edges = [-_MAX_PRODUCT, *starts.clip(max=_MAX_PRODUCT + 1), _MAX_PRODUCT + 1]
    return np.arange(bounds[0], bounds[1] + 1).astype(np.int8).repeat(np.diff(edges))


def _combine_operands(operation: Computation, first: Array, second: Array) -> Array:
    kind, scale, operands = operation.kind, operation.scale, operation.operands
    multiplier = scale.multiplier if operation.input.dtype.itemsize < 4 else 1

    def scale_result(values: Array) -> Array:
        return apply_scale(values, multiplier, scale.shift, scale.rounding)

    if operands is None:
        if kind is OperationKind.CLZ:
            return np.asarray(32 - np.frexp(first & 0xFFFF_FFFF)[1], np.int64)
        if kind is OperationKind.ABS:
            return scale_result(np.abs(first))
        return np.where(first < 0, scale_result(first), first)
    if operands.is_swapped:
        first, second = second, first
    if kind in (OperationKind.ADD, OperationKind.SUB):
        first, second = _scale_summands(operation, first, second)
        return scale_result(first + second if kind is OperationKind.ADD else first - second)
    if kind is OperationKind.MUL:
        return scale_result(first * second)
    if kind is OperationKind.SHR:
        return apply_scale(first, 1, second & 63, NpuRounding.NATURAL)
    functions = {OperationKind.MIN: np.minimum, OperationKind.MAX: np.maximum}
    return np.asarray(functions.get(kind, np.left_shift)(first, second))


def _scale_summands(operation: Computation, first: Array, second: Array) -> tuple[Array, Array]:
    operands, size = operation.operands, operation.input.dtype.itemsize
    assert operands
    scale, other_scale = operands.scales
    if size == 4:
        return first, second
    if not operands.scaled_operand:
        return first * (scale.multiplier & 0xFFFF), second * (other_scale.multiplier & 0xFFFF)
    headroom = _ADD_HEADROOM_BITS[size]
    first, second = (
        apply_scale(values << headroom, scale.multiplier, scale.shift + headroom, scale.rounding)
        if number == operands.scaled_operand
        else values << headroom - 1
        for number, values in enumerate((first, second), 1)
    )
    return first, second
