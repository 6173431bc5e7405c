"""Finding the tensor and node tables of TensorFlow Lite Micro in a block of RAM.

Each record points into the model's flatbuffer: a tensor to its shape, a node to its input list. The
differences between those pointers follow from the model file alone, which identifies a table, its
stride and the model's address with no symbol and no assumed structure layout.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from inspector.core.tensor import Array
from inspector.model.tflite.offsets import ABSENT_OFFSET, FileOffsets

_STRIDES = range(2, 17)  # in words
_ANCHOR_LENGTH, _MAX_ANCHOR_COUNT, _MAX_CANDIDATE_COUNT = 3, 4, 64
# A kernel may replace a tensor's shape with a copy in the arena.
_MIN_MATCH_FRACTION = 0.7


@dataclass(frozen=True, eq=False)
class TflmTables:
    """`tensor_addresses` is by tensor index; an address is 0 until the tensors are allocated.

    `node_addresses` are those of each node's first field, its input list. `node_words` holds the
    words of each node, starting there. Both tables lie between `address` and `end_address`, and
    `tensor_table_address` is that of the first tensor's data pointer.
    """

    address: int
    end_address: int
    tensor_table_address: int
    model_address: int
    tensor_addresses: Array
    node_addresses: Array
    node_words: Array

    def relocate(self, shift: int) -> "TflmTables":
        """Return the tables for a block whose base is higher by `shift`."""
        return replace(
            self,
            address=self.address + shift,
            end_address=self.end_address + shift,
            tensor_table_address=self.tensor_table_address + shift,
            node_addresses=self.node_addresses + shift,
        )


def find_tflm_tables(content: bytes, base: int, offsets: FileOffsets) -> Iterator[TflmTables]:
    """Yield the tables of each interpreter of the model in `content`, the memory at `base`."""
    skipped = min(-base % 4, len(content))
    words = np.frombuffer(content, "<u4", (len(content) - skipped) // 4, skipped)
    base += skipped
    for start, stride, model_address in _find_pointer_columns(words, offsets.shapes):
        data_start = _find_data_column(words, start, stride, model_address, offsets.constants)
        nodes = _find_pointer_columns(words, offsets.operator_inputs, model_address)
        node = min(nodes, key=lambda column: abs(column[0] - start), default=None)
        if data_start is None or node is None:
            continue
        node_start, node_stride, _ = node
        if len(offsets.operator_inputs) == 1:
            node_stride = _STRIDES[-1]
        rows = node_start + node_stride * np.arange(len(offsets.operator_inputs))
        node_words = words.take(rows[:, None] + np.arange(node_stride), mode="clip")
        data_rows = data_start + stride * np.arange(len(offsets.shapes))
        yield TflmTables(
            base + 4 * min(start, data_start, node_start),
            base + 4 * int(max(data_rows[-1], rows[-1])) + 4,
            base + 4 * data_start,
            model_address,
            words.take(data_rows[offsets.tensor_indices], mode="clip").astype(np.int64),
            base + 4 * rows,
            node_words,
        )


def _find_pointer_columns(
    words: Array, offsets: Array, model_address: int | None = None
) -> Iterator[tuple[int, int, int]]:
    """Yield (first word index, stride, model address) for each column of pointers to `offsets`."""
    rows = np.flatnonzero(offsets != ABSENT_OFFSET)
    found: set[int] = set()
    anchors = [rows[i : i + _ANCHOR_LENGTH] for i in range(0, len(rows), _ANCHOR_LENGTH)]
    anchors = [anchor for anchor in anchors if len(anchor) == len(anchors[0])][:_MAX_ANCHOR_COUNT]
    for stride in _STRIDES:
        for anchor in anchors:
            for start in _match_anchor(words, offsets, anchor, stride, model_address):
                if start in found or not 0 <= start < len(words) - stride * (len(offsets) - 1):
                    continue
                addresses = words[start + stride * rows] - offsets[rows]
                address = int(words[start + stride * anchor[0]] - offsets[anchor[0]])
                if np.mean(addresses == address) >= _MIN_MATCH_FRACTION:
                    found.add(start)
                    yield start, stride, address


def _match_anchor(
    words: Array, offsets: Array, rows: Array, stride: int, model_address: int | None
) -> list[int]:
    """Return the table starts at which the records `rows` have the expected pointers."""
    first, *others = rows.tolist()
    if model_address is not None:
        indices = np.flatnonzero(words == model_address + int(offsets[first]))
    elif others:
        distance = stride * (others[0] - first)
        difference = np.uint32(int(offsets[others[0]] - offsets[first]) % 2**32)
        indices = np.flatnonzero(words[distance:] - words[:-distance] == difference)
    else:
        return []
    for row in others:
        pointers = words.take(indices + stride * (row - first), mode="clip").astype(np.int64)
        indices = indices[pointers - words[indices] == offsets[row] - offsets[first]]
    return list((indices[:_MAX_CANDIDATE_COUNT] - stride * first).tolist())


def _find_data_column(
    words: Array, start: int, stride: int, model_address: int, constants: Array
) -> int | None:
    """Return the first word index of the column in which constants point into the model."""
    is_constant = constants != ABSENT_OFFSET
    for field in range(1 - stride, stride):
        column = words.take(start + field + stride * np.arange(len(constants)), mode="clip")
        is_expected = column[is_constant] == model_address + constants[is_constant]
        if is_expected.size and is_expected.mean() >= _MIN_MATCH_FRACTION:
            return start + field
    return None
