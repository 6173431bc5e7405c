"""Resize filters: Pillow's, and OpenCV's two, which boards commonly copy."""

import numpy as np

from inspector.core.settings import Resize
from inspector.core.tensor import Array

_WEIGHT_SCALE = 2048  # OpenCV holds its weights in 11 bits


def resize(pixels: Array, size: tuple[int, int], method: Resize) -> Array:
    """Resize uint8 `pixels` [height, width, 3] to `size` (width, height)."""
    if pixels.shape[1::-1] == size:
        return pixels
    if method == "opencv-nearest":
        rows, columns = (
            _compute_nearest_indices(pixels.shape[axis], size[1 - axis]) for axis in (0, 1)
        )
        return pixels[rows[:, None], columns]
    if method == "opencv-bilinear":
        return _resize_opencv_bilinear(pixels, size)
    from PIL import Image

    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling[method.upper()]))


def _compute_nearest_indices(source_size: int, target_size: int) -> Array:
    return np.minimum(
        (np.arange(target_size) * (1 / (target_size / source_size))).astype(np.intp),
        source_size - 1,
    )


def _compute_taps(
    source_size: int, target_size: int, clamp_edges: bool
) -> tuple[Array, Array, Array, Array]:
    """Return each target pixel's two source indices and their weights.

    With `clamp_edges`, a position outside the source gives the edge pixel the full weight.
    """
    position = ((np.arange(target_size) + 0.5) * (1 / (target_size / source_size)) - 0.5).astype(
        np.float32
    )
    first = np.floor(position).astype(np.intp)
    fraction = position - first.astype(np.float32)
    if clamp_edges:
        fraction[(first < 0) | (first >= source_size - 1)] = 0
    weights = (
        np.rint(float_weight * _WEIGHT_SCALE).astype(np.int32)
        for float_weight in (1 - fraction, fraction)
    )
    return (
        first.clip(0, source_size - 1),
        (first + 1).clip(0, source_size - 1),
        next(weights),
        next(weights),
    )


def _resize_opencv_bilinear(pixels: Array, size: tuple[int, int]) -> Array:
    """Reproduce INTER_LINEAR in fixed point: two taps per axis, with no antialiasing."""
    left, right, left_weight, right_weight = _compute_taps(
        pixels.shape[1], size[0], clamp_edges=True
    )
    top, bottom, top_weight, bottom_weight = _compute_taps(
        pixels.shape[0], size[1], clamp_edges=False
    )

    def interpolate_rows(rows: Array, weight: Array) -> Array:
        horizontal = (
            pixels[rows[:, None], left] * left_weight[:, None]
            + pixels[rows[:, None], right] * right_weight[:, None]
        )
        return np.asarray((weight[:, None, None] * (horizontal >> 4)) >> 16)

    total = interpolate_rows(top, top_weight) + interpolate_rows(bottom, bottom_weight)
    return np.asarray((total + 2) >> 2, np.uint8)
