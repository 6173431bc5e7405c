"""A compiled model as one sequence of operations on one memory, as it runs on a board."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from inspector.core import limits
from inspector.core.errors import ModelError
from inspector.core.settings import Rounding
from inspector.core.tensor import Array
from inspector.model.graph import Graph, Operator
from inspector.model.tflite.offsets import get_planned_size, read_arena_offsets
from inspector.sim.ethosu.memory import FAST_SCRATCH_REGION, SHRAM_REGION, Regions
from inspector.sim.ethosu.operations import Computation, Operation
from inspector.sim.ethosu.program import NpuProgram
from inspector.sim.inputs import ModelInputs, prepare_input_tensors
from inspector.sim.run import kernel_of, run_layer
from inspector.sim.support import list_simulated_operators, why_not_simulated


@dataclass(frozen=True, eq=False)
class ScheduledOperation:
    """A `command` of the `ethos-u` operator `layer`, or with None, the CPU operator `layer`."""

    index: int
    layer: Operator
    command: Operation | None

    @property
    def kind(self) -> str:
        if isinstance(self.command, Computation):
            return self.command.kind.name
        return "DMA" if self.command else self.layer.kind


@dataclass(frozen=True, eq=False)
class Schedule:
    """`addresses` are by tensor, and `regions` by layer and region number, in one memory.

    Its first `arena_bytes` are the arena that Vela planned. The rest holds what a dump of that
    arena lacks: unplanned tensors, the fast scratch memory and the NPU's own SHRAM.
    """

    graph: Graph
    operations: tuple[ScheduledOperation, ...]
    programs: Mapping[int, NpuProgram]
    addresses: Mapping[int, slice]
    regions: Mapping[int, Mapping[int, slice]]
    arena_bytes: int
    memory_bytes: int

    def create_memory(self, inputs: ModelInputs) -> Array:
        memory = np.zeros(self.memory_bytes, np.uint8)
        self.write_tensors(memory, prepare_input_tensors(self.graph, inputs))
        return memory

    def write_tensors(self, memory: Array, tensors: Mapping[str, Array]) -> None:
        for key, values in tensors.items():
            memory[self.addresses[self.graph.index_by_key[key]]] = values.ravel().view(np.uint8)

    def read_tensor(self, memory: Array, index: int) -> Array:
        spec = self.graph.tensors[index]
        return memory[self.addresses[index]].copy().view(spec.dtype).reshape(spec.shape)

    def get_regions(self, memory: Array, layer: int) -> Regions:
        constants = self.graph.constants
        return {
            region: constants[index].ravel().view(np.uint8)
            for region, index in enumerate(self.programs[layer].region_tensors)
            if index in constants
        } | {region: memory[span] for region, span in self.regions[layer].items()}

    def run_cpu_operator(
        self, memory: Array, layer: Operator, rounding: Rounding
    ) -> dict[str, Array]:
        """Return the outputs of `layer` for its inputs in `memory`, which is not changed."""
        keys = {index: self.graph.tensors[index].key for index in layer.inputs if index >= 0}
        inputs = {key: self.read_tensor(memory, index) for index, key in keys.items() if key}
        return run_layer(self.graph, layer.index, inputs, rounding)

    def iter_results(
        self, memory: Array, rounding: Rounding = "double"
    ) -> Iterator[tuple[ScheduledOperation, Array | None]]:
        """Execute each operation on `memory`, and yield it with any result of a computation."""
        regions = {layer: self.get_regions(memory, layer) for layer in self.programs}
        for operation in self.operations:
            layer, result = operation.layer, None
            if operation.command:
                program = self.programs[layer.index]
                result = program.execute_operation(operation.command, regions[layer.index])
            else:
                self.write_tensors(memory, self.run_cpu_operator(memory, layer, rounding))
            yield operation, result


@lru_cache(maxsize=2)
def build_schedule(graph: Graph) -> Schedule:
    """Raise `ModelError` if the compiled `graph` cannot be simulated."""
    if reason := why_not_simulated(graph):
        raise ModelError(reason)
    programs: dict[int, NpuProgram] = {}
    operations: list[ScheduledOperation] = []
    for layer in list_simulated_operators(graph):
        commands: tuple[Operation | None, ...] = (None,)
        if layer.kind == "ethos-u":
            program = kernel_of(graph, layer.index)
            assert isinstance(program, NpuProgram)
            programs[layer.index], commands = program, program.operations
        numbered = enumerate(commands, len(operations))
        operations += [ScheduledOperation(index, layer, command) for index, command in numbered]

    offsets = read_arena_offsets(graph)
    sizes = {i: spec.nbytes for i, spec in enumerate(graph.tensors) if i not in graph.constants}
    addresses = {i: slice(offsets[i], offsets[i] + sizes[i]) for i in sizes if offsets[i] >= 0}
    arena_bytes = memory_bytes = get_planned_size(graph)

    def allocate_bytes(size: int) -> slice:
        nonlocal memory_bytes
        memory_bytes += size
        return slice(memory_bytes - size, memory_bytes)

    addresses |= {
        index: allocate_bytes(size) for index, size in sizes.items() if offsets[index] < 0
    }
    regions = {}
    for layer_index, program in programs.items():
        tensors = program.region_tensors
        regions[layer_index] = {
            region: slice(addresses[index].start, max(addresses[index].stop, arena_bytes))
            for region, index in enumerate(tensors)
            if index in addresses
        } | {
            FAST_SCRATCH_REGION: allocate_bytes(graph.tensors[tensors[FAST_SCRATCH_REGION]].nbytes),
            SHRAM_REGION: allocate_bytes(program.payload.accelerator.shram_bytes),
        }
    limits.LAYER_BYTES.check(memory_bytes, "The tensor arena")
    return Schedule(
        graph, tuple(operations), programs, addresses, regions, arena_bytes, memory_bytes
    )


def simulate_operations(
    graph: Graph, inputs: ModelInputs, rounding: Rounding = "double"
) -> dict[int, Array]:
    """Return the [height, width, depth] result of each NPU computation, by operation index."""
    schedule = build_schedule(graph)
    results = schedule.iter_results(schedule.create_memory(inputs), rounding)
    return {operation.index: result for operation, result in results if result is not None}
