"""Tensor specs, quantization parameters, and computed or captured tensor values."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.core.layout import Layout

Array = NDArray[Any]


@dataclass(frozen=True)
class Quantization:
    """Affine quantization: real = (code − zero_point) × scale.

    There is one pair for the tensor, or one for each index of `axis`. Scales hold float32 values,
    as in a model file.
    """

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0

    @classmethod
    def per_tensor(cls, scale: float, zero_point: int) -> "Quantization":
        return cls((float(np.float32(scale)),), (int(zero_point),))

    @property
    def is_per_channel(self) -> bool:
        return len(self.scales) > 1

    @property
    def scale(self) -> float:
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        return self.zero_points[0]

    def dequantize(self, codes: Array, dtype: type[np.floating[Any]] = np.float64) -> Array:
        scale, zero_point = self._broadcast(codes.ndim, dtype)
        real: Array = (codes.astype(dtype) - zero_point) * scale
        return real

    def quantize(self, real: Array, dtype: np.dtype[Any]) -> Array:
        """Return the nearest quantized values, saturated. Ties round away from zero (TFLite)."""
        scale, zero_point = self._broadcast(real.ndim, np.float32)
        scaled = np.nan_to_num(real.astype(np.float32) / scale).astype(np.float64)
        dtype_range = np.iinfo(dtype)
        codes = np.trunc(scaled + np.copysign(0.5, scaled)) + zero_point
        return np.asarray(np.clip(codes, dtype_range.min, dtype_range.max)).astype(dtype)

    def _broadcast(self, rank: int, dtype: type[np.floating[Any]]) -> tuple[Any, Any]:
        if not self.is_per_channel:
            return dtype(self.scale), dtype(self.zero_point)
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return (
            np.array(self.scales, dtype).reshape(shape),
            np.array(self.zero_points, dtype).reshape(shape),
        )


@dataclass(frozen=True)
class TensorSpec:
    """The declared shape, type, quantization and memory layout of a tensor.

    `key` identifies it in frames and layer files: `input`, `op012` (the first output of operator
    12), `op012.1` (its second), or `output` and `output.1` if there is no model. A constant has no
    key. `axes` names the axes of `shape` if they are known, such as "NHWC". `order` lists the axes
    in memory order, outermost first, if that differs from `shape`. A spec with a `layout` was
    declared by a profile, and a capture that contradicts it is rejected.
    """

    key: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    quantization: Quantization | None = None
    name: str = ""
    axes: str = ""
    order: tuple[int, ...] | None = None
    layout: Layout | None = None

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size in the board's memory, including padding."""
        if self.layout:
            return self.layout.count_bytes(self.stored_shape, self.dtype)
        return self.size * self.dtype.itemsize

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return self.shape if self.order is None else tuple(self.shape[axis] for axis in self.order)

    @property
    def type_name(self) -> str:
        return "bfloat16" if self.layout and self.layout.bfloat16 else self.dtype.name

    def describe(self) -> str:
        return f"{self.type_name} {list(self.shape)}"

    def matches_array(self, values: Array) -> bool:
        """Return whether `values` has exactly this type and shape."""
        return (values.dtype, values.shape) == (self.dtype, self.shape)

    def from_memory_order(self, flat: Array) -> Array:
        """Return `flat`, which holds `size` values in memory order, as an array of `shape`."""
        if self.order is None:
            return flat.reshape(self.shape)
        return flat.reshape(self.stored_shape).transpose(np.argsort(self.order))

    def to_memory_order(self, values: Array) -> Array:
        """Return `values`, an array of `shape`, with its axes transposed to memory order."""
        return values if self.order is None else values.transpose(self.order)


@dataclass(frozen=True, eq=False)
class Tensor:
    """Values with the shape and type of `spec`.

    `valid` has the same shape, and is False where a capture has a missing range or is truncated;
    the values there are undefined. It is None if every value is valid.
    """

    spec: TensorSpec
    values: Array
    valid: NDArray[np.bool_] | None = None

    def __repr__(self) -> str:
        suffix = "" if self.is_complete else " incomplete"
        return f"<Tensor {self.spec.key!r} {self.spec.describe()}{suffix}>"

    @property
    def is_complete(self) -> bool:
        return self.valid is None

    def dequantize(self) -> Array:
        """Return the real values as float64."""
        quantization = self.spec.quantization
        if quantization is None:
            return self.values.astype(np.float64)
        return quantization.dequantize(self.values)

    def to_bytes(self) -> bytes:
        """Return the bytes as they are stored in the board's memory."""
        stored, layout = self.spec.to_memory_order(self.values), self.spec.layout
        return (layout.pack(stored) if layout else stored).tobytes()
