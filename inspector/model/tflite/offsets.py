"""The positions in a .tflite file that an interpreter points to, and those that it plans."""

from dataclasses import dataclass

import numpy as np

from inspector.core.tensor import Array
from inspector.model.graph import Graph
from inspector.model.tflite import fields
from inspector.model.tflite.table import Table, read_builtin_code, read_root_table

ABSENT_OFFSET = -1
UPDATED_TENSORS_OPTION = "updated_tensors"
"""The tensors of the file that an operator's last outputs are new versions of."""


@dataclass(frozen=True, eq=False)
class FileOffsets:
    """Byte offsets by the file's tensors or operators. A vector's is that of its length word.

    `tensor_indices` gives the file's index of each tensor of the graph.
    """

    shapes: Array
    constants: Array
    operator_inputs: Array
    builtin_codes: tuple[int, ...]
    tensor_indices: list[int]


def _read_tables(parent: Table, field: int) -> list[Table]:
    return [Table(parent.content, position) for position in parent.locate_tables(field)]


def _locate_length_word(table: Table, field: int) -> int:
    return table.locate_target(field) if table.locate_vector(field)[1] else ABSENT_OFFSET


def read_file_offsets(graph: Graph) -> FileOffsets:
    """`graph` must have been read from a .tflite file."""
    model, start = read_root_table(graph.content), np.frombuffer(graph.content, "u1").ctypes.data
    main = Table(graph.content, model.locate_tables(fields.MODEL_SUBGRAPHS)[0])
    tensors = _read_tables(main, fields.SUBGRAPH_TENSORS)
    operators = _read_tables(main, fields.SUBGRAPH_OPERATORS)
    codes = list(map(read_builtin_code, _read_tables(model, fields.MODEL_OPERATOR_CODES)))

    def locate_constant(index: int) -> int:
        view = graph.constants.get(index)
        return int(view.ctypes.data - start) if view is not None and view.size else ABSENT_OFFSET

    return FileOffsets(
        np.array([_locate_length_word(tensor, fields.TENSOR_SHAPE) for tensor in tensors]),
        np.array([locate_constant(index) for index in range(len(tensors))]),
        np.array([_locate_length_word(operator, fields.INPUTS) for operator in operators]),
        tuple(codes[op.read_scalar(fields.OPERATOR_CODE_INDEX, "<I")] for op in operators),
        _list_file_indices(graph),
    )


def read_arena_offsets(graph: Graph) -> list[int]:
    """Return each tensor's offset in the arena as a compiler planned it, or `ABSENT_OFFSET`."""
    model = read_root_table(graph.content)
    for metadata in _read_tables(model, fields.MODEL_METADATA):
        if bytes(metadata.read_bytes(fields.METADATA_NAME)) == b"OfflineMemoryAllocation":
            index = metadata.read_scalar(fields.METADATA_BUFFER, "<I")
            buffer = Table(graph.content, model.locate_tables(fields.MODEL_BUFFERS)[index])
            header_size = 12  # the version, the subgraph count and the offset count
            offsets = np.frombuffer(buffer.read_bytes(fields.BUFFER_DATA)[header_size:], "<i4")
            return list(offsets[_list_file_indices(graph)].tolist())
    return [ABSENT_OFFSET] * len(graph.tensors)


def get_planned_size(graph: Graph) -> int:
    """Return the size in bytes of the arena that a compiler planned, or 0."""
    pairs = zip(read_arena_offsets(graph), graph.tensors, strict=True)
    return max((offset + spec.nbytes for offset, spec in pairs if offset >= 0), default=0)


def _list_file_indices(graph: Graph) -> list[int]:
    updated = [i for op in graph.operators for i in op.options.get(UPDATED_TENSORS_OPTION, ())]
    return [*range(len(graph.tensors) - len(updated)), *updated]
