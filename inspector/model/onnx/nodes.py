"""The input and output types of the ONNX operator translators."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from inspector.core.tensor import Array, Quantization


class UnsupportedNodeError(Exception):
    """This form of the operator has no kernel. It stays in the graph under its ONNX name."""


@dataclass(frozen=True, eq=False)
class Operand:
    """A tensor of the graph (`index`) or a constant (`values`)."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    quantization: Quantization | None = None
    name: str = ""
    index: int | None = None
    values: Array | None = None

    @classmethod
    def from_values(cls, values: Any, dtype: Any = np.int32) -> "Operand":
        array = np.asarray(values, dtype)
        return cls(array.shape, array.dtype, values=array)

    def dequantize(self) -> Array:
        if self.values is None:
            raise UnsupportedNodeError
        return self.quantization.dequantize(self.values) if self.quantization else self.values

    def transpose_axes(self, *order: int) -> "Operand":
        if self.values is None:
            raise UnsupportedNodeError
        values, quantization = np.ascontiguousarray(self.values.transpose(order)), self.quantization
        if quantization and quantization.is_per_channel:
            quantization = replace(quantization, axis=order.index(quantization.axis))
        return replace(self, shape=values.shape, values=values, quantization=quantization)


@dataclass(frozen=True)
class OnnxNode:
    """A node's resolved operands and attributes. `shapes` are the shapes of its outputs."""

    operands: Sequence[Operand | None]
    attributes: Mapping[str, Any]
    shapes: Sequence[tuple[int, ...]]
    opset: int

    def __getitem__(self, index: int) -> Operand:
        operand = self.get_operand(index)
        if operand is None:
            raise ValueError("an input is missing")
        return operand

    def get_operand(self, index: int) -> Operand | None:
        return self.operands[index] if index < len(self.operands) else None

    def get(self, name: str, default: Any = None, index: int | None = None) -> Any:
        """Return the attribute `name`, or the input at `index` that replaces it in later opsets."""
        operand = None if index is None else self.get_operand(index)
        return operand.dequantize().tolist() if operand else self.attributes.get(name, default)

    def get_axis(self, default: int) -> int:
        return range(len(self[0].shape))[int(self.get("axis", default))]


@dataclass(frozen=True)
class TranslatedLayer:
    """A node as a TensorFlow Lite operator.

    `data_indices` are the indices of the activation operands; weights and bias follow them. `codes`
    gives the kernel's behaviour on quantized values: it "rescales" to the output scale, "keeps" the
    input scale, or is "inexact". An inexact layer computes in float, as does any layer whose
    operands the kernel does not support.
    """

    kind: str
    operands: Sequence[Operand]
    options: Mapping[str, Any] = field(default_factory=dict)
    data_indices: Sequence[int] = (0,)
    codes: str = "rescales"
    has_weights: bool = False
