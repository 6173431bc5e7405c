"""The arena of TensorFlow Lite Micro in a RAM dump, and the tensors that an inference left in it.

A tensor survives if no later tensor and no later scratch buffer overlaps it. That is decided from
addresses alone, since a comparison of values would discard the corrupt tensors too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from inspector.core.tensor import Array
from inspector.model.graph import Graph, Operator
from inspector.model.tflite.offsets import (
    FileOffsets,
    get_planned_size,
    read_arena_offsets,
    read_file_offsets,
)
from inspector.target.arena import ALIASING_OPERATORS, ALIGNMENT
from inspector.target.tflm_tables import TflmTables, find_tflm_tables

_ADDRESS_SPACE_BYTES = 1 << 32
_MAX_ROOT_DISTANCE = 256
FILTER_KINDS = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"}
# Neither the reference kernels nor CMSIS-NN's request a scratch buffer for these operators.
KINDS_WITHOUT_SCRATCH = ALIASING_OPERATORS | {
    *("ADD", "SUB", "MUL", "QUANTIZE", "DEQUANTIZE", "LOGISTIC", "TANH", "SOFTMAX", "RELU"),
    *("RELU6", "LEAKY_RELU", "HARD_SWISH", "MAX_POOL_2D", "CONCATENATION", "PAD", "TRANSPOSE"),
    *("SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR"),
}


@dataclass(frozen=True, eq=False)
class TflmArena:
    """`content` is the whole dump, whose first byte the firmware addresses as `base`."""

    graph: Graph
    content: bytes = field(repr=False)
    base: int
    tables: TflmTables

    def get_span(self, tensor_index: int) -> range:
        address = int(self.tables.tensor_addresses[tensor_index])
        return range(address, address + self.graph.tensors[tensor_index].nbytes)

    def read_tensor(self, tensor_index: int) -> bytes | None:
        """Return the bytes at the tensor's address, reused or not; None outside the dump."""
        span = self.get_span(tensor_index)
        if not self.base <= span.start <= self.base + len(self.content) - len(span):
            return None
        return self.content[span.start - self.base : span.stop - self.base]

    def read_planned_arena(self) -> bytes | None:
        """Return the part that a compiler planned, from its offset 0; None outside the dump."""
        offsets, addresses = read_arena_offsets(self.graph), self.tables.tensor_addresses
        starts = (int(addresses[i]) - n for i, n in enumerate(offsets) if n >= 0 and addresses[i])
        start, size = next(starts, -1) - self.base, get_planned_size(self.graph)
        is_inside = 0 <= start <= len(self.content) - size
        return self.content[start : start + size] if is_inside else None

    @cached_property
    def surviving_tensors(self) -> dict[str, bytes]:
        """The inputs and layers, by key, that nothing overwrites before an inference ends."""
        indices, first_steps, last_steps = _compute_tensor_lifetimes(self.graph)
        starts = self.tables.tensor_addresses[indices]
        stops = starts + np.array([self.graph.tensors[index].nbytes for index in indices])
        is_reused = np.zeros(len(indices), np.bool_)
        handles = self._list_scratch_addresses(int(starts.min()), int(stops.max()))
        for step, operator in enumerate(self.graph.operators):
            is_live = (first_steps <= step) & (step <= last_steps)
            is_written = np.isin(indices, _list_written_tensors(self.graph, operator))
            for start, stop in (
                *zip(starts[is_written], stops[is_written], strict=True),
                *_iter_scratch_spans(
                    handles,
                    _bound_scratch_size(self.graph, operator),
                    starts[is_live],
                    stops[is_live],
                ),
            ):
                is_earlier = (first_steps <= step) & ~is_written
                is_reused |= is_earlier & (starts < stop) & (start < stops)
        return {
            key: content
            for index in indices[~is_reused].tolist()
            if (key := self.graph.tensors[index].key) and (content := self.read_tensor(index))
        }

    def _list_scratch_addresses(self, tensors_start: int, tensors_end: int) -> Array:
        """Return a superset of the scratch buffers' addresses, stored below the tables."""
        start = tensors_end if tensors_end <= self.tables.address else self.base
        words = _view_words(self, start, self.tables.address)
        is_near = np.abs(words - tensors_start) <= tensors_end - tensors_start
        return np.unique(words[is_near & (words % ALIGNMENT == 0)])


def find_tflm_arena(
    content: bytes, graph: Graph, base: int | None = None, offsets: FileOffsets | None = None
) -> TflmArena | None:
    """Return the arena of `graph`, a .tflite model, in the RAM dump `content`; None if it has none.

    The address of the first byte is inferred from the tables, which also corrects the `base` of a
    dump made through an address alias. `base` is used if the tables do not determine it.
    """
    origin = base or 0
    for tables in find_tflm_tables(content, origin, offsets or read_file_offsets(graph)):
        if not all(tables.tensor_addresses[index] for index in graph.outputs):
            continue
        arena = TflmArena(graph, content, origin, tables)
        if shift := _infer_base_shift(arena):
            return TflmArena(graph, content, origin + shift, tables.relocate(shift))
        if shift == 0 or base is not None:
            return arena
    return None


def _view_words(arena: TflmArena, start: int, stop: int) -> Array:
    """Return the aligned words of the dump between the addresses `start` and `stop`."""
    start = max(start, arena.base)
    memory = arena.content[start + -start % 4 - arena.base : max(stop - arena.base, 0)]
    return np.frombuffer(memory, "<u4", len(memory) // 4).astype(np.int64)


def _infer_base_shift(arena: TflmArena) -> int | None:
    """Just above the tables, two adjacent words point to the node table and the tensor table."""
    tables = arena.tables
    words = _view_words(arena, tables.end_address, tables.end_address + _MAX_ROOT_DISTANCE)
    shifts = words[:-1] - int(tables.node_addresses[0])
    shifts = shifts[words[1:] - tables.tensor_table_address == shifts]
    return int(shifts[0]) if shifts.size else None


def _list_written_tensors(graph: Graph, operator: Operator) -> list[int]:
    """An input that nothing produces is working memory, such as that of an Ethos-U."""
    return [
        *operator.outputs,
        *(
            index
            for index in operator.inputs
            if index >= 0 and index not in graph.constants and not graph.tensors[index].key
        ),
    ]


def _compute_tensor_lifetimes(graph: Graph) -> tuple[Array, Array, Array]:
    """Return the activations' indices, first steps and last steps, as TFLM plans them."""
    first_steps, last_steps = dict.fromkeys(graph.inputs, 0), dict.fromkeys(graph.inputs, 0)
    for step, operator in enumerate(graph.operators):
        for index in _list_written_tensors(graph, operator):
            first_steps.setdefault(index, step)
        last_steps |= dict.fromkeys((*operator.inputs, *operator.outputs), step)
    last_steps |= dict.fromkeys(graph.outputs, len(graph.operators))
    indices, first, last = np.array([(i, step, last_steps[i]) for i, step in first_steps.items()]).T
    return indices, first, last


def _bound_scratch_size(graph: Graph, operator: Operator) -> int:
    """Return an upper bound in bytes. The interpreter does not keep the sizes that it planned."""
    if operator.kind in KINDS_WITHOUT_SCRATCH:
        return 0
    if operator.kind not in FILTER_KINDS:
        return _ADDRESS_SPACE_BYTES
    # CMSIS-NN keeps at most four im2col columns of int16, or 124 channels of each, and row sums.
    output_channels, *window, channels = graph.tensors[operator.inputs[1]].shape
    return 8 * (int(np.prod(window)) * max(channels + 16, 124) + output_channels)


def _iter_scratch_spans(
    addresses: Array, max_size: int, live_starts: Array, live_stops: Array
) -> Iterator[tuple[int, int]]:
    """Yield the largest buffer at each of `addresses` that overlaps no live tensor."""
    for address in addresses.tolist() if max_size else ():
        stop = live_starts[live_stops > address].min(initial=address + max_size)
        if stop > address:
            yield address, int(stop)
