"""Serializing a model into the pack that the firmware runs; see firmware/runtime/pack.h."""

import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from inspector.core.errors import InspectorError
from inspector.core.settings import Rounding
from inspector.core.signature import format_indexed_key
from inspector.core.tensor import Array
from inspector.model.graph import Graph
from inspector.target.arena import plan_arena
from inspector.target.lowering.commands import (
    MAX_RANK,
    BufferLocation,
    KernelCommand,
    KernelParameter,
)
from inspector.target.lowering.operators import TENSOR_TYPES, lower_graph

MAGIC = b"M55PACK\0"
VERSION = 2

_PREAMBLE = struct.Struct("<8s3I")  # magic, version, size, the CRC-32 of all that follows
IDENTITY_SIZE = _PREAMBLE.size
"""The length of the prefix that identifies a pack."""
_HEADER = struct.Struct("<7I")
_TENSOR = struct.Struct(f"<12s3IfiI{MAX_RANK}I")
_LAYER = struct.Struct("<4I")
_COMMAND = struct.Struct("<6I")
_CONSTANT_FLAG = 1 << 31
_OVERREAD_BYTES = 16  # a kernel may read one vector past its input


@dataclass(frozen=True)
class Pack:
    """A packed model.

    `weights` maps an operator index to its weights' byte range in `content`, and `arena_offsets` a
    tensor's key to its position in the arena.
    """

    content: bytes
    arena_bytes: int
    weights: Mapping[int, range]
    arena_offsets: Mapping[str, int]


def pack_model(graph: Graph, rounding: Rounding = "double") -> Pack:
    """Pack `graph` for the runtime. Raise `InspectorError` that names any unsupported operator."""
    layers = lower_graph(graph, rounding)
    scratch = {
        step: max(c.scratch_bytes for c in layer) for step, layer in enumerate(layers) if layer
    }
    writer = _PackWriter(graph, scratch)
    outputs = [graph.index_by_key.get(spec.key, -1) for spec in graph.signature.outputs]
    if -1 in outputs:
        raise InspectorError(f"An output of {graph.name} is a constant; export the model again.")
    tensors = [writer.encode_tensor(graph.inputs[0], "input")]
    tensors += [
        writer.encode_tensor(tensor_index, format_indexed_key("output", output_index))
        for output_index, tensor_index in enumerate(outputs)
    ]
    commands: list[bytes] = []
    table, weights = [], {}
    for step, (operator, layer) in enumerate(zip(graph.operators, layers, strict=True)):
        table.append(_LAYER.pack(len(commands), len(layer), len(tensors), len(operator.outputs)))
        commands += [writer.encode_command(step, command) for command in layer]
        tensors += [
            writer.encode_tensor(tensor_index, graph.tensors[tensor_index].key)
            for tensor_index in operator.outputs
        ]
        if layer and (values := layer[0].weights) is not None:
            start = writer.append_array(values) - _CONSTANT_FLAG
            weights[step] = range(start, start + values.nbytes)
    table_offsets = [writer.append(b"".join(rows)) for rows in (table, commands, tensors)]

    arena_bytes = writer.arena.size + _OVERREAD_BYTES
    content = writer.content + bytes(_OVERREAD_BYTES)
    header = (graph.crc32, arena_bytes, len(table), len(outputs), *table_offsets)
    _HEADER.pack_into(content, _PREAMBLE.size, *header)
    _PREAMBLE.pack_into(
        content, 0, MAGIC, VERSION, len(content), zlib.crc32(content[_PREAMBLE.size :])
    )
    arena_offsets = {
        graph.tensors[tensor].key: buffer.offset
        for buffer in writer.arena.buffers
        for tensor in buffer.tensors
    }
    return Pack(bytes(content), arena_bytes, weights, arena_offsets)


def find_packed_models(content: bytes) -> Iterator[tuple[range, int]]:
    """Yield the byte range and model CRC-32 of each valid pack in an ELF or a memory image."""
    start = content.find(MAGIC)
    while 0 <= start <= len(content) - _PREAMBLE.size - _HEADER.size:
        _, version, size, crc = _PREAMBLE.unpack_from(content, start)
        body = memoryview(content)[start + _PREAMBLE.size : start + size]
        # Every version so far has the same header.
        if version <= VERSION and len(body) >= _HEADER.size and zlib.crc32(body) == crc:
            yield range(start, start + size), _HEADER.unpack_from(body)[0]
        start = content.find(MAGIC, start + 1)


class _PackWriter:
    def __init__(self, graph: Graph, scratch: Mapping[int, int]) -> None:
        self.content = bytearray(_PREAMBLE.size + _HEADER.size)
        self.arena = plan_arena(graph, scratch)
        self._graph = graph
        buffers = self.arena.buffers
        self._offsets = {tensor: buffer.offset for buffer in buffers for tensor in buffer.tensors}
        self._scratch_offsets = {
            buffer.first_step: buffer.offset for buffer in buffers if not buffer.tensors
        }
        # Keyed by id(): equal weights are stored once per layer, so one can be corrupted alone.
        self._array_offsets: dict[int, int] = {}

    def append(self, data: bytes) -> int:
        start = len(self.content)
        self.content += data + bytes(-len(data) % 4)
        return start + _CONSTANT_FLAG

    def append_array(self, values: Array) -> int:
        if id(values) not in self._array_offsets:
            self._array_offsets[id(values)] = self.append(values.tobytes())
        return self._array_offsets[id(values)]

    def encode_tensor(self, index: int, key: str) -> bytes:
        spec = self._graph.tensors[index]
        quantization = spec.quantization if spec.dtype != np.float32 else None
        return _TENSOR.pack(
            key.encode(),
            self._offsets[index],
            spec.nbytes,
            TENSOR_TYPES.index(spec.dtype),
            *((quantization.scale, quantization.zero_point) if quantization else (0.0, 0)),
            len(spec.shape),
            *spec.shape,
            *[0] * (MAX_RANK - len(spec.shape)),
        )

    def encode_command(self, step: int, command: KernelCommand) -> bytes:
        inputs = [self._resolve_location(step, location) for location in command.inputs]
        return _COMMAND.pack(
            command.kernel,
            *[*inputs, 0, 0][:2],
            self._resolve_location(step, command.output),
            self._scratch_offsets.get(step, 0),
            self.append(self._encode_parameters(command.parameters)),
        )

    def _resolve_location(self, step: int, location: BufferLocation) -> int:
        if location.tensor is None:
            return self._scratch_offsets[step] + location.offset
        if location.tensor in self._graph.constants:
            return self.append_array(self._graph.constants[location.tensor]) + location.offset
        return self._offsets[location.tensor] + location.offset

    def _encode_parameters(self, fields: Sequence[KernelParameter]) -> bytes:
        return b"".join(map(self._encode_parameter, fields))

    def _encode_parameter(self, field: KernelParameter) -> bytes:
        if isinstance(field, np.ndarray):
            return struct.pack("<I", self.append_array(field))
        return struct.pack("<f" if isinstance(field, float) else "<i", field)
