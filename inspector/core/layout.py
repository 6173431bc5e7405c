"""The memory layout of a declared tensor: BF16, byte planes and strides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_QUIET_NAN = 0x7FC0


def to_bfloat16_bits(values: NDArray[Any]) -> NDArray[np.uint16]:
    """Return the BF16 bit patterns of `values`, rounded to nearest even. Every NaN is 0x7FC0."""
    import ml_dtypes

    floats = np.asarray(values, np.float32)
    with np.errstate(invalid="ignore"):
        bits = floats.astype(ml_dtypes.bfloat16).view(np.uint16)
    bits[np.isnan(floats)] = _QUIET_NAN
    return bits


def from_bfloat16_bits(bits: NDArray[Any]) -> NDArray[np.float32]:
    float_bits = bits.astype(np.uint32)
    float_bits <<= 16
    return float_bits.view(np.float32)


def round_to_bfloat16(values: NDArray[Any]) -> NDArray[np.float32]:
    return from_bfloat16_bits(to_bfloat16_bits(values))


@dataclass(frozen=True)
class Layout:
    """The byte layout of a tensor. Each method takes `shape` in memory order, outermost first.

    BF16 values are held losslessly as float32. With `planes`, each row of the innermost axis is
    stored as its low bytes and then its high bytes. `strides` are in bytes; None means dense.
    """

    bfloat16: bool = False
    planes: bool = False
    strides: tuple[int, ...] | None = None

    def get_item_size(self, dtype: np.dtype[Any]) -> int:
        """Return the size of one value in bytes."""
        return 2 if self.bfloat16 else dtype.itemsize

    def compute_dense_strides(self, shape: Sequence[int], dtype: np.dtype[Any]) -> tuple[int, ...]:
        outer_strides = (
            self.get_item_size(dtype) * math.prod(shape[axis:]) for axis in range(1, len(shape))
        )
        return (*outer_strides, 1 if self.planes else self.get_item_size(dtype))

    def compute_axis_spans(self, shape: Sequence[int], dtype: np.dtype[Any]) -> list[int]:
        """Return, for each axis, the number of bytes that one full traversal of it covers."""
        spans = [
            n * stride for n, stride in zip(shape, self._get_strides(shape, dtype), strict=True)
        ]
        spans[-1] *= 2 if self.planes else 1
        return spans

    def count_bytes(self, shape: Sequence[int], dtype: np.dtype[Any]) -> int:
        return max(self.compute_axis_spans(shape, dtype))

    def count_values_within(self, length: int, shape: Sequence[int], dtype: np.dtype[Any]) -> int:
        """Return the number of values that lie entirely within the first `length` bytes."""
        strides = self._get_strides(shape, dtype)
        remaining_bytes = length - (
            shape[-1] * strides[-1] + 1 if self.planes else self.get_item_size(dtype)
        )
        if remaining_bytes < 0:
            return 0
        last_index = 0
        for size, stride in zip(shape, strides, strict=True):
            index = min(remaining_bytes // stride, size - 1)
            last_index, remaining_bytes = (
                last_index * size + index,
                remaining_bytes - index * stride,
            )
        return last_index + 1

    def unpack(
        self, memory: NDArray[np.uint8], shape: Sequence[int], dtype: np.dtype[Any]
    ) -> NDArray[Any]:
        """Return the values that `memory` holds, as a contiguous array of `shape`."""
        first, *high = self._create_views(memory, shape, dtype)
        if high:
            first = high[0].astype(np.uint16) << 8 | first
        return from_bfloat16_bits(first) if self.bfloat16 else np.ascontiguousarray(first)

    def pack(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """Return the memory image of `values`, with zero in the padding bytes."""
        memory = np.zeros(self.count_bytes(values.shape, values.dtype), np.uint8)
        first, *high = self._create_views(memory, values.shape, values.dtype)
        if self.bfloat16:
            values = values.view(np.uint32) >> 16
        first[...] = values
        if high:
            high[0][...] = values >> 8
        return memory

    def _get_strides(self, shape: Sequence[int], dtype: np.dtype[Any]) -> tuple[int, ...]:
        return self.strides or self.compute_dense_strides(shape, dtype)

    def _create_views(
        self, memory: NDArray[np.uint8], shape: Sequence[int], dtype: np.dtype[Any]
    ) -> list[NDArray[Any]]:
        """Return one strided view of the values, or with `planes` two: low bytes and high bytes."""
        strides = self._get_strides(shape, dtype)
        if self.planes:
            offsets = (0, shape[-1] * strides[-1])
            return [np.ndarray(shape, np.uint8, memory.data, offset, strides) for offset in offsets]
        return [np.ndarray(shape, "<u2" if self.bfloat16 else dtype, memory.data, 0, strides)]
