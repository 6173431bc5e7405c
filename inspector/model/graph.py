"""The format-independent graph of a network."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from inspector.core.signature import Signature, format_indexed_key, format_layer_key
from inspector.core.tensor import Array, TensorSpec
from inspector.model.metadata import ExportTask

ABSENT_INPUT = -1
"""The entry of `Operator.inputs` for an omitted optional input."""


@dataclass(frozen=True, eq=False)
class Operator:
    """`kind` and `options` use TensorFlow Lite's names: CONV_2D, `stride_w`, `padding` = "SAME".

    A custom operator's kind is its custom code, such as "ethos-u". `inputs` and `outputs` index
    `Graph.tensors`.
    """

    index: int
    kind: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Graph:
    """A network, with `operators` in execution order. `content` is its source file."""

    tensors: tuple[TensorSpec, ...]
    constants: Mapping[int, Array]
    operators: tuple[Operator, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    name: str = ""
    labels: tuple[str, ...] = ()
    content: bytes = field(default=b"", repr=False)
    task: ExportTask = field(default=ExportTask(), kw_only=True)

    def __repr__(self) -> str:
        return f"<Graph {self.name!r:.60} operators={len(self.operators)}>"

    @cached_property
    def crc32(self) -> int:
        """The CRC-32 of the whole file, by which a board identifies its model."""
        import zlib

        return zlib.crc32(self.content)

    @cached_property
    def is_compiled(self) -> bool:
        """Whether Vela compiled the model for an Ethos-U."""
        return any(operator.kind == "ethos-u" for operator in self.operators)

    @cached_property
    def producers(self) -> Mapping[int, Operator]:
        return {tensor: operator for operator in self.operators for tensor in operator.outputs}

    @cached_property
    def index_by_key(self) -> Mapping[str, int]:
        """Tensor indices by key."""
        return {spec.key: index for index, spec in enumerate(self.tensors) if spec.key}

    @cached_property
    def signature(self) -> Signature:
        return Signature(
            tuple(self.tensors[index] for index in self.inputs),
            tuple(
                self.tensors[index]
                for output in self.outputs
                for index in self._get_head_inputs(output)
            ),
            tuple(self.tensors[index] for index in self.producers),
        )

    @cached_property
    def ssd_postprocess(self) -> Operator | None:
        """TensorFlow's SSD decoding operator, whose inputs are offsets, scores and priors."""
        kind = "TFLite_Detection_PostProcess"
        return next((op for op in self.operators if op.kind == kind and len(op.inputs) == 3), None)

    def _get_head_inputs(self, output: int) -> tuple[int, ...]:
        """Return the tensors that a head decodes instead of the graph output `output`."""
        producer = self.producers.get(output)
        if producer is None:
            return (output,)
        if producer is self.ssd_postprocess:
            sources = producer.inputs[:2] if output == producer.outputs[0] else ()
            return tuple(index for source in sources for index in self._get_head_inputs(source))
        is_dequantized = producer.kind == "DEQUANTIZE" and producer.inputs[0] not in self.constants
        return producer.inputs[:1] if is_dequantized else (output,)


def with_keys(graph: Graph) -> Graph:
    """Return `graph` with its operators renumbered and keys assigned to its inputs and layers."""
    operators = tuple(replace(op, index=index) for index, op in enumerate(graph.operators))
    keys = {
        tensor: format_indexed_key("input", position)
        for position, tensor in enumerate(graph.inputs)
    }
    for operator in operators:
        for position, tensor in enumerate(operator.outputs):
            keys[tensor] = format_layer_key(operator.index, position)
    tensors = tuple(
        spec if spec.key == (key := keys.get(index, "")) else replace(spec, key=key)
        for index, spec in enumerate(graph.tensors)
    )
    return replace(graph, tensors=tensors, operators=operators)
