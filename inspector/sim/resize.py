"""RESIZE_NEAREST_NEIGHBOR and RESIZE_BILINEAR. Axis 1 is the rows, and axis 2 the columns."""

import numpy as np

from inspector.core import limits
from inspector.core.tensor import Array
from inspector.sim.fixed_point import divide_half_away, round_half_away
from inspector.sim.layer import Kernel, Layer, require

_FIXED_POINT_ONE = 1 << 10  # one pixel, in the fixed point of the integer bilinear kernel


def _get_axis_lengths(layer: Layer, axis: int) -> tuple[int, int]:
    """Return the input and output lengths along `axis` whose ratio is the resize scale."""
    source, result = layer.get_input().shape, layer.output.shape
    require(len(source) == len(result) == 4, "it needs tensors of rank 4")
    layer.expect_shape((source[0], *result[1:3], source[3]))
    intermediate_size = source[0] * result[1] * source[2] * source[3]
    limits.TENSOR_VALUES.check(
        intermediate_size, f"Layer {layer.operator.index}, after resizing its rows,"
    )
    align_corners = bool(layer.get_option("align_corners")) and result[axis] > 1
    return source[axis] - align_corners, result[axis] - align_corners


def _compute_source_positions(layer: Layer, axis: int, offset: float) -> Array:
    source, result = _get_axis_lengths(layer, axis)
    steps = np.arange(layer.output.shape[axis], dtype=np.float32) + np.float32(offset)
    return steps * (np.float32(source) / np.float32(result))


def compute_nearest_indices(layer: Layer, axis: int) -> Array:
    """Return the input index that each output index along `axis` copies."""
    positions = _compute_source_positions(
        layer, axis, 0.5 if layer.get_option("half_pixel_centers") else 0
    )
    indices = (
        round_half_away(positions) if layer.get_option("align_corners") else np.floor(positions)
    )
    return np.asarray(np.minimum(indices.astype(np.intp), layer.get_input().shape[axis] - 1))


def prepare_nearest(layer: Layer) -> Kernel:
    rows, columns = compute_nearest_indices(layer, 1), compute_nearest_indices(layer, 2)
    return lambda image, *_: image.take(rows, 1).take(columns, 2)


def _compute_neighbours(layer: Layer, axis: int) -> tuple[Array, Array, Array]:
    """Return the input indices before and after each output index, and the second one's weight."""
    centres = 0.5 if layer.get_option("half_pixel_centers") else 0
    unit = _FIXED_POINT_ONE if layer.is_quantized else 1
    positions: Array
    if layer.is_quantized:
        source, result = _get_axis_lengths(layer, axis)
        step = (_FIXED_POINT_ONE * source + result // 2) // result
        positions = np.arange(layer.output.shape[axis]) * step
        positions += step // 2 - _FIXED_POINT_ONE // 2 if centres else 0
    else:
        positions = _compute_source_positions(layer, axis, centres) - np.float32(centres)
    last = layer.get_input().shape[axis] - 1
    before, after = (positions // unit).clip(0, last), (-(-positions // unit)).clip(0, last)
    weights = (positions - before * unit).reshape((-1, 1, 1) if axis == 1 else (-1, 1))
    return before.astype(np.intp), after.astype(np.intp), weights


def prepare_bilinear(layer: Layer) -> Kernel:
    neighbours = {axis: _compute_neighbours(layer, axis) for axis in (1, 2)}
    unit = _FIXED_POINT_ONE if layer.is_quantized else 1

    def run_kernel(image: Array, *_: Array) -> Array:
        for axis, (before, after, weights) in neighbours.items():
            image = image.take(before, axis) * (unit - weights) + image.take(after, axis) * weights
        return (
            divide_half_away(image, _FIXED_POINT_ONE**2).astype(layer.output.dtype)
            if layer.is_quantized
            else image
        )

    return run_kernel
