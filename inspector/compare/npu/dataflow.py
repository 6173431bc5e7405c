"""Which operation of a compiled model last wrote each byte, from its addresses alone.

A byte is undefined if nothing wrote it, if it is a padding lane of a brick, which the NPU may or
may not write, or if it was computed from an undefined byte.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from inspector.compare.replay import LayerSet
from inspector.core.errors import ModelError
from inspector.core.tensor import Array
from inspector.model.graph import Graph, Operator
from inspector.model.tflite.offsets import read_file_offsets
from inspector.sim.ethosu.memory import FeatureMap
from inspector.sim.ethosu.operations import Transfer
from inspector.sim.ethosu.schedule import Schedule, ScheduledOperation, build_schedule
from inspector.sim.support import list_simulated_operators
from inspector.target.tflm_arena import KINDS_WITHOUT_SCRATCH

UNDEFINED, MODEL_INPUT = -1, -2
"""The writers that are not operation indices."""


@dataclass(frozen=True, eq=False)
class Dataflow:
    """Sequences are by operation.

    `producers` wrote what it reads. `ancestors` are all that it depends on, and itself. Its result
    is complete until the operation `first_overwrites`, and gone after `last_overwrites`.
    `defined_masks` has, by key, the defined values of each layer that also has undefined ones.
    """

    producers: tuple[tuple[int, ...], ...]
    ancestors: tuple[LayerSet, ...]
    first_overwrites: Array
    last_overwrites: Array
    input_readers: frozenset[int]
    defined_masks: Mapping[str, Array]


class WriterMap:
    """`writers` has an entry for each byte of the schedule's memory."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self.writers = np.full(schedule.memory_bytes, UNDEFINED, np.int32)
        for index in schedule.graph.inputs:
            self.writers[schedule.addresses[index]] = MODEL_INPUT

    def apply_operation(self, operation: ScheduledOperation) -> tuple[set[int], dict[int, int]]:
        """Return the writers of what `operation` reads, and the bytes that each writer loses."""
        command, layer = operation.command, operation.layer
        if command:
            with self._schedule.programs[layer.index].translate_errors():
                sources, destinations, clobbered = self._get_npu_views(operation)
        else:
            sources, destinations, clobbered = self._get_cpu_views(layer)
        producers, losses = set(count_writers(sources)), count_writers(destinations + clobbered)
        writer: Array | int = UNDEFINED if UNDEFINED in producers else operation.index
        if isinstance(command, Transfer) and sources:
            writer = np.where(sources[0] == UNDEFINED, UNDEFINED, operation.index)
        for view in clobbered:
            view[...] = UNDEFINED
        for view in destinations:
            view[...] = writer
        return producers, losses

    def _get_npu_views(self, operation: ScheduledOperation) -> tuple[list[Array], ...]:
        assert operation.command
        spans = self._schedule.regions[operation.layer.index]
        sources = [
            view
            for source in operation.command.sources
            if source.region in spans  # the others are constants
            for view in source.get_byte_views(self.writers[spans[source.region]])
        ]
        output = operation.command.destination
        region = self.writers[spans[output.region]]
        padding = output.get_byte_views(region, True) if isinstance(output, FeatureMap) else []
        return sources, output.get_byte_views(region), padding

    def _get_cpu_views(self, layer: Operator) -> tuple[list[Array], ...]:
        addresses = self._schedule.addresses
        sources, destinations = (
            [self.writers[addresses[index]] for index in indices if index in addresses]
            for indices in (layer.inputs, layer.outputs)
        )
        scratch = list_scratch_spans(self._schedule, layer)
        return sources, destinations, [self.writers[span] for span in scratch]


def list_scratch_spans(schedule: Schedule, layer: Operator) -> list[slice]:
    """Return where the interpreter may put a CPU operator's scratch buffers: in no live tensor."""
    if layer.kind in KINDS_WITHOUT_SCRATCH:
        return []
    graph, addresses = schedule.graph, schedule.addresses
    later_inputs = (index for op in graph.operators[layer.index :] for index in op.inputs)
    live_spans = sorted(
        (addresses[index].start, addresses[index].stop)
        for index in {*later_inputs, *layer.outputs, *graph.outputs} & addresses.keys()
        if graph.producers.get(index, layer).index <= layer.index
    )
    spans, free_start = [], 0
    for start, stop in (*live_spans, (schedule.arena_bytes, schedule.arena_bytes)):
        spans.append(slice(free_start, min(start, schedule.arena_bytes)))
        free_start = max(free_start, stop)
    return spans


def count_writers(views: list[Array]) -> dict[int, int]:
    """Return the number of entries in `views` for each writer."""
    counts: dict[int, int] = {}
    for view in filter(np.size, views):
        lowest, highest = int(view.min()), int(view.max())
        bins = np.bincount((view - lowest).ravel()) if lowest < highest else np.array([view.size])
        for offset in np.flatnonzero(bins).tolist():
            counts[lowest + offset] = counts.get(lowest + offset, 0) + int(bins[offset])
    return counts


@lru_cache(maxsize=2)
def analyse_dataflow(graph: Graph) -> Dataflow:
    schedule = build_schedule(graph)
    writer_map, count = WriterMap(schedule), len(schedule.operations)
    first_overwrites, last_overwrites = np.full((2, count), count)
    all_producers: list[tuple[int, ...]] = []
    ancestors: list[LayerSet] = []
    input_readers: set[int] = set()
    tensor_writers: dict[int, Array] = {}
    layers = deque(list_simulated_operators(graph))

    def finish_layers(end_index: int) -> None:
        """A layer may have no operation: Vela makes an empty stream of a reshape in place."""
        while layers and layers[0].index < end_index:
            for index in layers.popleft().outputs:
                tensor_writers[index] = writer_map.writers[schedule.addresses[index]].copy()

    for operation in schedule.operations:
        finish_layers(operation.layer.index)
        producers, losses = writer_map.apply_operation(operation)
        all_producers.append(tuple(sorted(producers - {UNDEFINED, MODEL_INPUT})))
        input_readers |= {operation.index} if MODEL_INPUT in producers else set()
        ancestors.append(1 << operation.index)
        for producer in all_producers[-1]:
            ancestors[-1] |= ancestors[producer]
        for writer in losses.keys() - {UNDEFINED, MODEL_INPUT}:
            first_overwrites[writer] = min(first_overwrites[writer], operation.index)
            last_overwrites[writer] = operation.index
    finish_layers(len(graph.operators))
    last_overwrites[[w for w in count_writers([writer_map.writers]) if w >= 0]] = count
    masks = dict(_iter_defined_masks(graph, tensor_writers))
    overwrites = first_overwrites, last_overwrites
    return Dataflow(
        tuple(all_producers), tuple(ancestors), *overwrites, frozenset(input_readers), masks
    )


def _iter_defined_masks(
    graph: Graph, tensor_writers: Mapping[int, Array]
) -> Iterator[tuple[str, Array]]:
    """The parts of a concatenation that a later operator writes are undefined until it does."""
    file_indices = read_file_offsets(graph).tensor_indices
    final_writers = {file_indices[index]: writers for index, writers in tensor_writers.items()}
    for index, writers in tensor_writers.items():
        is_defined = (writers != UNDEFINED) & (writers == final_writers[file_indices[index]])
        if not is_defined.all():
            spec = graph.tensors[index]
            yield spec.key, is_defined.reshape(*spec.shape, -1).all(-1)


def get_defined_mask(graph: Graph, key: str) -> Array | None:
    """Return the values of the layer `key` that every healthy board agrees on; None for all."""
    try:
        return analyse_dataflow(graph).defined_masks.get(key) if graph.is_compiled else None
    except ModelError:  # the comparison of that layer reports the cause
        return None
