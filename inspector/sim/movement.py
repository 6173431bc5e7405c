"""Operators that only move values, of any type.

Their sizes and indices may be computed by earlier layers, so they are read on each run.
"""

import math
from typing import Any

import numpy as np

from inspector.core.tensor import Array
from inspector.sim.layer import Kernel, Layer, require, require_quantization


def prepare_reshape(layer: Layer) -> Kernel:
    return lambda values, *_: values.reshape(layer.output.shape)


def prepare_shape(layer: Layer) -> Kernel:
    return lambda values: np.array(values.shape, layer.output.dtype)


def prepare_cast(layer: Layer) -> Kernel:
    return lambda values: values.astype(layer.output.dtype)


def prepare_transpose(layer: Layer) -> Kernel:
    return lambda values, order: values.transpose(order.tolist())


def prepare_reverse(layer: Layer) -> Kernel:
    return lambda values, axes: np.flip(values, axes.tolist())


def prepare_broadcast(layer: Layer) -> Kernel:
    return lambda values, _: np.broadcast_to(values, layer.output.shape)


def _get_zero_point(layer: Layer) -> int:
    quantization = layer.output.quantization
    return quantization.zero_point if quantization else 0


def _compute_padded_shape(values: Array, pairs: list[list[int]]) -> list[int]:
    require(min(map(min, pairs), default=0) >= 0, "a padding is negative")
    return [size + sum(pair) for size, pair in zip(values.shape, pairs, strict=True)]


def prepare_pad(layer: Layer) -> Kernel:
    def run_kernel(values: Array, paddings: Array, fill: Array | None = None) -> Array:
        pairs = paddings.tolist()
        layer.expect_shape(_compute_padded_shape(values, pairs))
        code = _get_zero_point(layer) if fill is None else fill.item()
        result = np.full(layer.output.shape, code, values.dtype)
        inside = zip(values.shape, pairs, strict=True)
        result[tuple(slice(before, before + size) for size, (before, _) in inside)] = values
        return result

    return run_kernel


def prepare_mirror_pad(layer: Layer) -> Kernel:
    mode = layer.get_option("mode", "REFLECT").lower()

    def run_kernel(values: Array, paddings: Array) -> Array:
        layer.expect_shape(_compute_padded_shape(values, paddings.tolist()))
        return np.asarray(np.pad(values, paddings, mode))

    return run_kernel


def prepare_concatenation(layer: Layer) -> Kernel:
    specs = [layer.get_input(position) for position in range(len(layer.operator.inputs))]
    result, axis = layer.output, layer.get_option("axis")
    require(sum(spec.size for spec in specs) == result.size, "its inputs do not fill its output")
    if all(spec.quantization == result.quantization for spec in specs):
        return lambda *parts: np.concatenate(parts, axis)
    # Only other formats, such as ONNX, concatenate tensors with different scales.
    sources, target = [require_quantization(spec) for spec in specs], require_quantization(result)
    return lambda *parts: target.quantize(
        np.concatenate([q.dequantize(part) for q, part in zip(sources, parts, strict=True)], axis),
        result.dtype,
    )


def prepare_pack(layer: Layer) -> Kernel:
    total = sum(layer.get_input(position).size for position in range(len(layer.operator.inputs)))
    require(total == layer.output.size, "its inputs do not fill its output")
    return lambda *parts: np.stack(parts, layer.get_option("axis"))


def prepare_unpack(layer: Layer) -> Kernel:
    axis = layer.get_option("axis")
    require(layer.get_input().shape[axis] == len(layer.operator.outputs), "an output is missing")
    return lambda values: list(np.moveaxis(values, axis, 0))


def _split_into_outputs(layer: Layer, values: Array, axis: Array) -> list[Array]:
    sizes = [layer.graph.tensors[index].shape[axis.item()] for index in layer.operator.outputs]
    return np.split(values, np.cumsum(sizes[:-1], dtype=np.intp), axis.item())


def prepare_split(layer: Layer) -> Kernel:
    return lambda axis, values: _split_into_outputs(layer, values, axis)


def prepare_split_v(layer: Layer) -> Kernel:
    return lambda values, _, axis: _split_into_outputs(layer, values, axis)


def prepare_slice(layer: Layer) -> Kernel:
    def run_kernel(values: Array, begin: Array, sizes: Array) -> Array:
        spans = zip(begin.tolist(), sizes.tolist(), strict=True)
        return values[
            tuple(slice(start, None if size < 0 else start + size) for start, size in spans)
        ]

    return run_kernel


def build_slice_index(layer: Layer, begin: Array, end: Array, strides: Array) -> tuple[Any, ...]:
    """Return the numpy index of a STRIDED_SLICE, with all its masks applied."""
    names = ("ellipsis", "new_axis", "shrink_axis", "begin", "end")
    masks = [layer.get_option(f"{name}_mask") for name in names]
    index: list[Any] = []
    for axis, (start, stop, step) in enumerate(
        zip(begin.tolist(), end.tolist(), strides.tolist(), strict=True)
    ):
        ellipsis, new, shrink, from_first, to_last = (mask >> axis & 1 for mask in masks)
        if ellipsis or new:
            index.append(... if ellipsis else None)
        elif shrink:
            index.append(0 if from_first else start)
        else:
            stop += start if layer.get_option("offset") else 0
            index.append(slice(None if from_first else start, None if to_last else stop, step))
    return tuple(index)


def prepare_strided_slice(layer: Layer) -> Kernel:
    return lambda values, *bounds: values[build_slice_index(layer, *bounds)]


def prepare_gather(layer: Layer) -> Kernel:
    def run_kernel(values: Array, indices: Array) -> Array:
        axis = range(values.ndim)[layer.get_option("axis")]
        batch = layer.get_option("batch_dims")
        batch += indices.ndim if batch < 0 else 0
        batch_axes_match = 0 <= batch <= axis and values.shape[:batch] == indices.shape[:batch]
        require(batch_axes_match, "its batch axes differ")
        layer.expect_shape(values.shape[:axis] + indices.shape[batch:] + values.shape[axis + 1 :])
        count = math.prod(values.shape[:batch])
        blocks = values.reshape(count, -1, values.shape[axis], math.prod(values.shape[axis + 1 :]))
        gathered = np.take_along_axis(blocks, indices.reshape(count, 1, -1, 1), 2)
        return gathered.reshape(layer.output.shape)

    return run_kernel


def prepare_tile(layer: Layer) -> Kernel:
    def run_kernel(values: Array, repeats: Array) -> Array:
        counts = repeats.tolist()
        layer.expect_shape([size * n for size, n in zip(values.shape, counts, strict=True)])
        return np.tile(values, counts)

    return run_kernel


def prepare_space_to_depth(layer: Layer) -> Kernel:
    block, (batch, height, width, _) = layer.get_option("block_size"), layer.output.shape
    split = (batch, height, block, width, block, -1)
    return lambda image: image.reshape(split).swapaxes(2, 3).reshape(layer.output.shape)


def prepare_depth_to_space(layer: Layer) -> Kernel:
    block, (batch, height, width, _) = layer.get_option("block_size"), layer.get_input().shape
    split = (batch, height, width, block, block, -1)
    return lambda image: image.reshape(split).swapaxes(2, 3).reshape(layer.output.shape)


def _as_image(values: Array, block: Array, margins: Array) -> tuple[Array, list[int], list[Any]]:
    """Convert a rank-3 tensor to an image of width 1, and extend `block` and `margins` to match."""
    if values.ndim == 3:
        return values[:, :, None], [*block.tolist(), 1], [*margins.tolist(), [0, 0]]
    return values, block.tolist(), margins.tolist()


def prepare_space_to_batch(layer: Layer) -> Kernel:
    def run_kernel(*inputs: Array) -> Array:
        image, (block_height, block_width), margins = _as_image(*inputs)
        pairs = [[0, 0], *margins, [0, 0]]
        batch, height, width, channels = padded = _compute_padded_shape(image, pairs)
        require(math.prod(padded) == layer.output.size, "its input does not fill its output")
        image = np.pad(image, pairs, constant_values=_get_zero_point(layer))
        blocks = image.reshape(
            batch, height // block_height, block_height, width // block_width, block_width, channels
        )
        return blocks.transpose(2, 4, 0, 1, 3, 5).reshape(layer.output.shape)

    return run_kernel


def prepare_batch_to_space(layer: Layer) -> Kernel:
    def run_kernel(*inputs: Array) -> Array:
        image, (block_height, block_width), ((top, bottom), (left, right)) = _as_image(*inputs)
        _, height, width, channels = image.shape
        blocks = image.reshape(block_height, block_width, -1, height, width, channels)
        height, width = height * block_height, width * block_width
        uncropped = blocks.transpose(2, 3, 0, 4, 1, 5).reshape(-1, height, width, channels)
        return uncropped[:, top : height - bottom, left : width - right].reshape(layer.output.shape)

    return run_kernel
