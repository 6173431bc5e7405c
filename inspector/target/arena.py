"""Lifetime analysis of activations, and their allocation in one memory arena."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate

from inspector.model.graph import Graph

ALIGNMENT = 16

ALIASING_OPERATORS = frozenset({"RESHAPE", "SQUEEZE", "EXPAND_DIMS"})
"""Operators whose output is their input with another shape, and shares its memory."""


@dataclass(frozen=True)
class ArenaBuffer:
    """`size` bytes that are live from operator `first_step` to `last_step`, inclusive.

    `tensors` holds indices into `Graph.tensors`, and is empty for an operator's scratch memory.
    """

    tensors: tuple[int, ...]
    size: int
    first_step: int
    last_step: int
    offset: int = 0

    @property
    def end(self) -> int:
        return self.offset + -(-self.size // ALIGNMENT) * ALIGNMENT


@dataclass(frozen=True)
class Arena:
    """Buffers with assigned offsets, ordered by `first_step`."""

    buffers: tuple[ArenaBuffer, ...]

    @property
    def size(self) -> int:
        return max((buffer.end for buffer in self.buffers), default=0)


def compute_lifetimes(graph: Graph) -> tuple[ArenaBuffer, ...]:
    """Return the activation buffers in order of creation. Outputs are live until the last step."""
    buffers = [
        ArenaBuffer((tensor,), graph.tensors[tensor].nbytes, 0, 0) for tensor in graph.inputs
    ]
    buffer_indices = {tensor: index for index, tensor in enumerate(graph.inputs)}

    def extend_lifetime(tensor: int, last_step: int) -> None:
        if tensor in buffer_indices:
            buffers[buffer_indices[tensor]] = replace(
                buffers[buffer_indices[tensor]], last_step=last_step
            )

    for step, operator in enumerate(graph.operators):
        for tensor in operator.inputs:
            extend_lifetime(tensor, step)
        for tensor in operator.outputs:
            size = graph.tensors[tensor].nbytes
            aliased_index = (
                buffer_indices.get(operator.inputs[0])
                if operator.kind in ALIASING_OPERATORS
                else None
            )
            if aliased_index is not None and buffers[aliased_index].size == size:
                buffer_indices[tensor] = aliased_index
                buffers[aliased_index] = replace(
                    buffers[aliased_index], tensors=(*buffers[aliased_index].tensors, tensor)
                )
            else:
                buffer_indices[tensor] = len(buffers)
                buffers.append(ArenaBuffer((tensor,), size, step, step))
    decoded_tensors = (graph.index_by_key.get(spec.key, -1) for spec in graph.signature.outputs)
    for tensor in (*graph.outputs, *decoded_tensors):
        extend_lifetime(tensor, max(len(graph.operators) - 1, 0))
    return tuple(buffers)


def compute_live_bytes(graph: Graph) -> list[int]:
    """Return the bytes of live activations at each operator, a lower bound on the arena size."""
    deltas = [0] * (len(graph.operators) + 2)
    for buffer in compute_lifetimes(graph):
        deltas[buffer.first_step] += buffer.size
        deltas[buffer.last_step + 1] -= buffer.size
    return list(accumulate(deltas[: len(graph.operators)]))


def plan_arena(graph: Graph, scratch: Mapping[int, int] | None = None) -> Arena:
    """Assign offsets so that buffers that are live at the same time never overlap.

    `scratch` maps an operator index to the bytes of scratch memory that it needs.
    """
    scratch_buffers = [
        ArenaBuffer((), size, step, step) for step, size in (scratch or {}).items() if size
    ]
    buffers = [*compute_lifetimes(graph), *scratch_buffers]
    # Neither order always gives the smaller arena, and both are cheap to try.
    by_size = sorted(buffers, key=lambda buffer: -buffer.size)
    by_first_step = sorted(buffers, key=lambda buffer: (buffer.first_step, -buffer.size))
    step_count = len(graph.operators) + 1
    return min(
        _allocate_first_fit(by_size, step_count),
        _allocate_first_fit(by_first_step, step_count),
        key=lambda arena: arena.size,
    )


def _allocate_first_fit(buffers: list[ArenaBuffer], step_count: int) -> Arena:
    allocated = []
    used_ranges: list[list[tuple[int, int]]] = [[] for _ in range(step_count)]
    for buffer in buffers:
        live_ranges = used_ranges[buffer.first_step : buffer.last_step + 1]
        offset = 0
        for start, end in sorted(set().union(*live_ranges)):
            if offset + buffer.size <= start:
                break
            offset = max(offset, end)
        allocated.append(replace(buffer, offset=offset))
        for ranges in live_ranges:
            ranges.append((offset, allocated[-1].end))
    return Arena(tuple(sorted(allocated, key=lambda buffer: buffer.first_step)))
