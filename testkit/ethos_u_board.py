"""A stand-in for an Ethos-U board: the simulator on RAM that starts random, with one fault."""

from dataclasses import dataclass

import numpy as np

from inspector.bisection.npu_cuts import parse_arena_key
from inspector.bisection.npu_search import assess_arena_dumps
from inspector.model import parse_model
from inspector.sim.ethosu.operations import Computation
from inspector.sim.ethosu.schedule import build_schedule
from inspector.sim.ethosu.truncation import truncate_streams


@dataclass(frozen=True)
class EthosUBoard:
    """`fault` is (layer, word index) of a command, which gets one output channel wrong."""

    fault: tuple[int, int] | None = None

    @classmethod
    def with_fault(cls, graph, operation_index):
        operation = build_schedule(graph).operations[operation_index]
        return cls((operation.layer.index, operation.command.word_index))

    def iter_states(self, graph, input_array):
        """Yield (operation, memory) after each operation. Padding lanes get random bytes."""
        schedule, rng = build_schedule(graph), np.random.default_rng(graph.crc32)
        memory = rng.integers(0, 256, schedule.memory_bytes, np.uint8)
        schedule.write_tensors(memory, {"input": input_array})
        for operation, result in schedule.iter_results(memory):
            command, layer = operation.command, operation.layer.index
            if isinstance(command, Computation):
                regions = schedule.get_regions(memory, layer)
                for view in command.output.get_byte_views(regions[command.output.region], True):
                    view[...] = rng.integers(0, 256, view.shape, np.uint8)
                if (layer, command.word_index) == self.fault:
                    result = result.copy()
                    result[..., command.word_index % result.shape[2]] ^= 0x55
                    command.output.write(regions, result)
            yield operation, memory

    def dump_arena(self, content, input_array, npu_call_count=None):
        """Run the model file `content`, to its end or until `npu_call_count` NPU calls return."""
        graph = parse_model(content, "board.tflite")
        schedule = build_schedule(graph)
        last_layer = list(schedule.programs)[npu_call_count - 1] if npu_call_count else np.inf
        count = sum(operation.layer.index <= last_layer for operation in schedule.operations)
        for operation, memory in self.iter_states(graph, input_array):
            if operation.index + 1 == count:
                return memory[: schedule.arena_bytes].copy()
        raise ValueError("the model has no operation")


def list_computations(graph):
    operations = build_schedule(graph).operations
    return [op.index for op in operations if isinstance(op.command, Computation)]


def run_arena_bisection(graph, input_array, board, halts_at_npu=True):
    """Return the final assessment and the number of runs on `board`."""
    schedule, builds = build_schedule(graph), []
    while (assessment := assess_arena_dumps(graph, input_array, builds)).cut:
        (key,) = assessment.cut.outputs
        stop_index, content, call_count = parse_arena_key(key), graph.content, None
        if assessment.cut.kind != "whole":
            content = truncate_streams(schedule, stop_index)
            layer = next(op.layer.index for op in schedule.operations[stop_index:] if op.command)
            call_count = list(schedule.programs).index(layer) + 1 if halts_at_npu else None
        builds.append({key: board.dump_arena(content, input_array, call_count)})
    return assessment, len(builds)
