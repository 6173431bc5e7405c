"""Conversion between graph tensors and kernel operands, for layers imported from ONNX.

The option `channel_axis` is the axis to move last. `computes_in` is "int8" for a layer with uint8
tensors, and "float32" for a layer that runs on dequantized values. Constants are already in the
kernel's layout.
"""

from dataclasses import dataclass, replace

import numpy as np

from inspector.core.tensor import Array, Quantization, TensorSpec
from inspector.model.graph import Operator


@dataclass(frozen=True)
class OnnxAdapter:
    channel_axis: int | None = None
    computes_in: str | None = None

    @classmethod
    def from_operator(cls, operator: Operator) -> "OnnxAdapter":
        return cls(operator.options.get("channel_axis"), operator.options.get("computes_in"))

    def __bool__(self) -> bool:
        return self.channel_axis is not None or self.computes_in is not None

    def to_kernel_spec(self, spec: TensorSpec) -> TensorSpec:
        """Return `spec` with the axis order and dtype that the kernel uses."""
        if not (self and spec.key):
            return spec
        if self.channel_axis is not None:
            spec = replace(spec, shape=self.to_kernel_order(spec.shape), axes="")
        quantization = spec.quantization
        if quantization and self.computes_in == "float32":
            return replace(spec, dtype=np.dtype(np.float32), quantization=None)
        if quantization and self.computes_in and spec.dtype == np.uint8:
            signed = Quantization.per_tensor(quantization.scale, quantization.zero_point - 128)
            return replace(spec, dtype=np.dtype(np.int8), quantization=signed)
        return spec

    def to_kernel_order(self, indices: tuple[int, ...]) -> tuple[int, ...]:
        axis = self.channel_axis
        return indices if axis is None else (*indices[:axis], *indices[axis + 1 :], indices[axis])

    def move_channels_last(self, values: Array) -> Array:
        return values if self.channel_axis is None else np.moveaxis(values, self.channel_axis, -1)

    def restore_channel_axis(self, values: Array) -> Array:
        return values if self.channel_axis is None else np.moveaxis(values, -1, self.channel_axis)

    def to_kernel(self, spec: TensorSpec, values: Array) -> Array:
        if spec.quantization and self.computes_in == "float32":
            values = spec.quantization.dequantize(values, np.float32)
        elif spec.quantization and self.computes_in and spec.dtype == np.uint8:
            values = np.asarray(values ^ 128).view(np.int8)
        return self.move_channels_last(values)

    def to_graph(self, spec: TensorSpec, values: Array) -> Array:
        values = self.restore_channel_axis(values)
        if spec.quantization and self.computes_in == "float32":
            return spec.quantization.quantize(values, spec.dtype)
        if spec.quantization and self.computes_in and spec.dtype == np.uint8:
            return np.asarray(np.asarray(values).view(np.uint8) ^ 128)
        return values
