"""The geometry of a sliding window on an NHWC image. Pairs are (vertical, horizontal)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from inspector.core import limits
from inspector.core.tensor import Array
from inspector.sim.layer import Layer, require

Pair = tuple[int, int]


@dataclass(frozen=True)
class SlidingWindow:
    """A convolution or pooling window. `positions` is the number of window positions per axis.

    `before` is the (top, left) padding, and `after` the (bottom, right) padding.
    """

    size: Pair
    stride: Pair
    dilation: Pair
    before: Pair
    after: Pair
    positions: Pair

    def get_input_extent(self, axis: int) -> int:
        """Return how many rows (axis 0) or columns of the unpadded image the windows cover."""
        covered = (self.positions[axis] - 1) * self.stride[axis]
        covered += (self.size[axis] - 1) * self.dilation[axis] + 1
        return covered - self.before[axis] - self.after[axis]

    def pad_image(self, image: Array, fill: float, dtype: DTypeLike) -> Array:
        """Return `image` padded with `fill`, as a contiguous array of `dtype`."""
        if self.before == self.after == (0, 0):
            return np.ascontiguousarray(image, dtype)
        (top, left), (bottom, right) = self.before, self.after
        batch, height, width, channels = image.shape
        shape = (batch, top + height + bottom, left + width + right, channels)
        padded = np.full(shape, fill, dtype)
        padded[:, top : top + height, left : left + width] = image
        return padded

    def get_patches(self, padded: Array) -> Array:
        """Return a view of `padded` as [batch, y, x, window y, window x, channel]."""
        image, row, column, channel = padded.strides
        steps = (row * self.stride[0], column * self.stride[1])
        taps = (row * self.dilation[0], column * self.dilation[1])
        shape = (len(padded), *self.positions, *self.size, padded.shape[3])
        return np.ndarray(shape, padded.dtype, padded, 0, (image, *steps, *taps, channel))


def compute_window(layer: Layer) -> SlidingWindow:
    """Return a convolution or pooling layer's window. TRANSPOSE_CONV's slides over its output."""
    if layer.kind == "TRANSPOSE_CONV":
        image, result = layer.output, layer.get_input(2)
    else:
        image, result = layer.get_input(), layer.output
    if "POOL" in layer.kind:
        size = layer.get_option("filter_height"), layer.get_option("filter_width")
    else:
        size = layer.get_input(1).shape[1], layer.get_input(1).shape[2]
    stride = layer.get_option("stride_h", 1), layer.get_option("stride_w", 1)
    dilation = layer.get_option("dilation_h_factor", 1), layer.get_option("dilation_w_factor", 1)
    require(len(image.shape) == len(result.shape) == 4, "it needs tensors of rank 4")
    require(min(*size, *stride, *dilation) > 0, "its window, stride or dilation is not positive")

    is_same_padding = layer.get_option("padding", "SAME") == "SAME"
    before, after, positions = zip(
        *(
            _compute_axis_padding(
                image.shape[1 + i], size[i], stride[i], dilation[i], is_same_padding
            )
            for i in (0, 1)
        ),
        strict=True,
    )
    if layer.get_option("padding") == "EXPLICIT":  # from ONNX; may be asymmetric
        before, positions = layer.get_option("padding_before"), result.shape[1:3]
        extents = ((positions[i] - 1) * stride[i] + (size[i] - 1) * dilation[i] + 1 for i in (0, 1))
        after = tuple(
            max(extent - before[i] - image.shape[1 + i], 0) for i, extent in enumerate(extents)
        )
        require(min(before) >= 0 and min(positions) > 0, "its padding is negative")
    shapes_match = (image.shape[0], *positions) == result.shape[:3]
    require(shapes_match, f"its window does not map {list(image.shape)} to {list(result.shape)}")
    height, width = (before[i] + image.shape[1 + i] + after[i] for i in (0, 1))
    description = f"Layer {layer.operator.index} ({layer.kind})"
    limits.TENSOR_VALUES.check(
        image.shape[0] * height * width * image.shape[3], f"{description}, after padding,"
    )
    limits.MAC_COUNT.check(result.size * size[0] * size[1], description)
    return SlidingWindow(size, stride, dilation, before, after, positions)


def _compute_axis_padding(
    length: int, size: int, stride: int, dilation: int, is_same_padding: bool
) -> tuple[int, int, int]:
    dilated_size = (size - 1) * dilation + 1
    positions = -(-length // stride) if is_same_padding else (length - dilated_size) // stride + 1
    total = max((positions - 1) * stride + dilated_size - length, 0)
    return total // 2, total - total // 2, positions
