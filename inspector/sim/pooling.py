"""MAX_POOL_2D and AVERAGE_POOL_2D. Both ignore padding."""

import numpy as np

from inspector.core.tensor import Array
from inspector.sim.fixed_point import divide_half_away
from inspector.sim.geometry import SlidingWindow, compute_window
from inspector.sim.layer import Kernel, Layer


def reduce_windows(combine: np.ufunc, window: SlidingWindow, padded: Array) -> Array:
    """Reduce each window with `combine`, one axis at a time, in height + width passes."""
    for i, axis in enumerate((1, 2)):
        lines, count = padded.swapaxes(0, axis), window.positions[i]
        starts = range(0, window.size[i] * window.dilation[i], window.dilation[i])
        taps = (lines[start :: window.stride[i]][:count] for start in starts)
        result = next(taps).copy("K")
        for tap in taps:
            combine(result, tap, out=result)
        padded = result.swapaxes(0, axis)
    return padded


def prepare_max_pool(layer: Layer) -> Kernel:
    window, (low, high) = compute_window(layer), layer.get_activation_range()
    return lambda image: np.minimum(
        reduce_windows(
            np.maximum, window, window.pad_image(np.maximum(image, low), low, image.dtype)
        ),
        high,
    )


def prepare_average_pool(layer: Layer) -> Kernel:
    window, (low, high) = compute_window(layer), layer.get_activation_range()
    accumulator_dtype = np.int64 if layer.is_quantized else np.float32
    divide = divide_half_away if layer.is_quantized else np.divide
    inside = np.ones((1, *layer.get_input().shape[1:3], 1), accumulator_dtype)
    counts = reduce_windows(
        np.add,
        window,
        window.pad_image(inside, layer.get_option("counts_padding"), accumulator_dtype),
    )

    def run_kernel(image: Array) -> Array:
        means = divide(
            reduce_windows(np.add, window, window.pad_image(image, 0, accumulator_dtype)), counts
        )
        return np.asarray(means.clip(low, high)).astype(image.dtype)

    return run_kernel
