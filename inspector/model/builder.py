"""Building a graph incrementally."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from inspector.core.tensor import Array, Quantization, TensorSpec
from inspector.model.graph import Graph, Operator, with_keys


class GraphBuilder:
    """Collects tensors and operators. `add_tensor` and `add_constant` return a tensor index."""

    def __init__(self) -> None:
        self.tensors: list[TensorSpec] = []
        self.constants: dict[int, Array] = {}
        self.operators: list[Operator] = []

    def add_tensor(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        quantization: Quantization | None = None,
        name: str = "",
        axes: str = "",
    ) -> int:
        sizes = tuple(int(size) for size in shape)
        self.tensors.append(TensorSpec("", sizes, np.dtype(dtype), quantization, name, axes))
        return len(self.tensors) - 1

    def add_constant(
        self, values: Array, quantization: Quantization | None = None, name: str = ""
    ) -> int:
        index = self.add_tensor(values.shape, values.dtype, quantization, name)
        self.constants[index] = values
        return index

    def add_operator(
        self, kind: str, inputs: Sequence[int], outputs: Sequence[int], **options: Any
    ) -> None:
        index = len(self.operators)
        self.operators.append(Operator(index, kind, tuple(inputs), tuple(outputs), options))

    def build_graph(self, inputs: Sequence[int], outputs: Sequence[int], name: str = "") -> Graph:
        return with_keys(
            Graph(
                tuple(self.tensors),
                dict(self.constants),
                tuple(self.operators),
                tuple(inputs),
                tuple(outputs),
                name,
            )
        )
