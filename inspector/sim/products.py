"""Sums of products, as floating-point matrix arithmetic.

For integer values they are exact as long as every sum fits the mantissa. Each function takes
weights in TensorFlow Lite's layout and in the dtype to compute in. It returns a function that
computes the sums, with the output channel last.
"""

from collections.abc import Callable

import numpy as np

from inspector.core.tensor import Array
from inspector.sim.geometry import SlidingWindow

SumFunction = Callable[[Array], Array]

_BLOCK_VALUE_COUNT = 1 << 17  # patch values per block, which bounds memory and fits the CPU cache


def prepare_dense(weights: Array) -> SumFunction:
    """Prepare a matrix product with `weights` of shape [out, in]."""
    matrix = weights.T
    return lambda values: values.reshape(-1, len(matrix)).astype(matrix.dtype) @ matrix


def prepare_convolution(
    weights: Array, window: SlidingWindow, fill: float, groups: int
) -> SumFunction:
    """Prepare a convolution with `weights` of shape [out, y, x, in / groups]."""
    if groups > 1:
        functions = [
            prepare_convolution(group, window, fill, 1) for group in np.split(weights, groups)
        ]

        def compute_group_sums(image: Array) -> Array:
            pairs = zip(functions, np.split(image, groups, 3), strict=True)
            return np.concatenate([function(channels) for function, channels in pairs], -1)

        return compute_group_sums
    matrix = weights.reshape(len(weights), -1).T
    depth, channels = matrix.shape
    height, width = window.positions
    # Each matrix product repacks the weights, so large weights get more rows per block.
    rows_per_block = max(1, max(_BLOCK_VALUE_COUNT, 4 * matrix.size) // (width * depth))

    def compute_sums(image: Array) -> Array:
        patches = window.get_patches(window.pad_image(image, fill, matrix.dtype))
        result = np.empty((len(image), height * width, channels), matrix.dtype)
        for index in range(len(image)):
            for top in range(0, height, rows_per_block):
                rows = np.ascontiguousarray(patches[index, top : top + rows_per_block]).reshape(
                    -1, depth
                )
                np.matmul(
                    rows, matrix, out=result[index, top * width : (top + rows_per_block) * width]
                )
        return result

    return compute_sums


def prepare_depthwise(
    weights: Array, window: SlidingWindow, fill: float, multiplier: int
) -> SumFunction:
    """Prepare a depthwise convolution with `weights` of shape [1, y, x, in × multiplier]."""
    height, width = window.positions
    # Tiling the weights along an image row gives numpy one long inner loop.
    taps = np.tile(weights[0], width)
    rows_per_block = max(1, 8 * _BLOCK_VALUE_COUNT // taps.size)

    def compute_sums(image: Array) -> Array:
        if multiplier > 1:
            image = image.repeat(multiplier, 3)
        patches = window.get_patches(window.pad_image(image, fill, taps.dtype)).transpose(
            0, 1, 3, 4, 2, 5
        )
        result = np.empty((len(image), height, taps.shape[2]), taps.dtype)
        for index in range(len(image)):
            for top in range(0, height, rows_per_block):
                rows = patches[index, top : top + rows_per_block].reshape(-1, *taps.shape)
                np.einsum("yijx,ijx->yx", rows, taps, out=result[index, top : top + rows_per_block])
        return result

    return compute_sums


def prepare_transposed(
    weights: Array, window: SlidingWindow, fill: float, shape: tuple[int, ...]
) -> SumFunction:
    """Prepare a transposed convolution with `weights` [out, y, x, in] and output shape `shape`.

    A weight that connects an output to no input is multiplied by `fill`, as with padding.
    """
    top, left = window.before
    fill_sums = weights.sum((1, 2, 3)) * fill

    def compute_sums(image: Array) -> Array:
        values = image.astype(weights.dtype) - fill
        result = window.pad_image(np.zeros(shape, weights.dtype), 0, weights.dtype)
        patches = window.get_patches(result)
        for y, x in np.ndindex(window.size):
            patches[:, :, :, y, x] += values @ weights[:, y, x].T
        return np.asarray(result[:, top : top + shape[1], left : left + shape[2]] + fill_sums)

    return compute_sums
