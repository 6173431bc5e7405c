"""Comparing dumps of a compiled model's arena with the simulated arena.

A matching result does not clear the operations before it, since a fault may vanish on the way
there. The search from a wrong result therefore stops only at data that a dump shows to be correct.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from inspector.compare.metrics import Difference, measure_difference
from inspector.compare.npu.dataflow import (
    MODEL_INPUT,
    UNDEFINED,
    WriterMap,
    analyse_dataflow,
    count_writers,
    list_scratch_spans,
)
from inspector.core.formatting import format_count
from inspector.core.settings import Rounding
from inspector.core.tensor import Array, TensorSpec
from inspector.model.graph import Graph
from inspector.sim.ethosu.operations import Computation
from inspector.sim.ethosu.schedule import Schedule, build_schedule

_MIN_CONFIRMING_BYTES = 1024


@dataclass(frozen=True, eq=False)
class ArenaComparison:
    """A dump made after the operation `stop_index`.

    `wrong_results` has the surviving bytes that differ, by operation. `correct_sizes` counts them
    where all were compared and match. `input_difference` covers the surviving input.
    """

    stop_index: int
    difference: Difference
    wrong_results: Mapping[int, Difference]
    correct_sizes: Mapping[int, int]
    input_difference: Difference | None


def compare_arenas(
    graph: Graph, input_array: Array, dumps: Mapping[int, Array], rounding: Rounding = "double"
) -> list[ArenaComparison]:
    """`dumps` has the arena's bytes, by the index of the last operation that the NPU ran."""
    schedule, comparisons = build_schedule(graph), {}
    memory, writer_map = schedule.create_memory(input_array), WriterMap(schedule)
    for operation, _ in schedule.iter_results(memory, rounding) if dumps else ():
        writer_map.apply_operation(operation)
        if (index := operation.index) in dumps:
            board = np.concatenate([dumps[index], memory[schedule.arena_bytes :]])
            is_visible = _compute_visible_mask(schedule, board, index, rounding)
            writers = writer_map.writers
            comparisons[index] = _compare_memory(
                schedule, index, board, memory, writers, is_visible
            )
            if len(comparisons) == len(dumps):
                break
    return [comparisons[index] for index in dumps]


def _compute_visible_mask(
    schedule: Schedule, board: Array, stop_index: int, rounding: Rounding
) -> Array:
    """Exclude what the CPU operators after `stop_index` wrote, if they ran before the dump."""
    is_visible = np.arange(board.size) < schedule.arena_bytes
    layers = [op.layer for op in schedule.operations[stop_index + 1 :] if not op.command]

    def has_run(position: int) -> bool:
        outputs = schedule.run_cpu_operator(board, layers[position], rounding).values()
        return all(
            np.allclose(schedule.read_tensor(board, index), values, 0, 1, equal_nan=True)
            for index, values in zip(layers[position].outputs, outputs, strict=True)
        )

    # A RESHAPE in place always seems to have run, so the last operator that writes decides.
    addresses = schedule.addresses
    positions = [
        position
        for position, layer in enumerate(layers)
        if addresses[layer.outputs[0]] != addresses.get(layer.inputs[0])
    ]
    if positions and (
        addresses[layers[positions[-1]].outputs[0]].stop > schedule.arena_bytes
        or has_run(positions[-1])
    ):
        for layer in layers:
            outputs = (addresses[index] for index in layer.outputs)
            for span in (*outputs, *list_scratch_spans(schedule, layer)):
                is_visible[span] = False
    return is_visible


def _compare_memory(
    schedule: Schedule,
    stop_index: int,
    board: Array,
    expected: Array,
    writers: Array,
    is_visible: Array,
) -> ArenaComparison:
    is_compared = is_visible & (writers != UNDEFINED)

    def measure_bytes(mask: Array, is_unsigned: bool = False) -> Difference:
        if not mask.any():
            return Difference(0, 0, 0.0, 0.0, 1.0)
        actual, reference = (a[mask].view("u1" if is_unsigned else "i1") for a in (board, expected))
        spec = TensorSpec("", actual.shape, actual.dtype)
        return measure_difference(spec, actual, reference, None, 1.0)

    wrong_results = {}
    for index in sorted(count_writers([writers[is_compared & (board != expected)]])):
        if index != MODEL_INPUT:
            operation = schedule.operations[index]
            output = schedule.graph.tensors[operation.layer.outputs[0]]
            command = operation.command
            dtype = command.output.dtype if isinstance(command, Computation) else output.dtype
            wrong_results[index] = measure_bytes(
                is_compared & (writers == index), dtype == np.uint8
            )
    compared, hidden = count_writers([writers[is_compared]]), count_writers([writers[~is_visible]])
    return ArenaComparison(
        stop_index,
        measure_bytes(is_compared),
        wrong_results,
        {i: compared[i] for i in compared.keys() - {*hidden, *wrong_results, MODEL_INPUT}},
        measure_bytes(is_compared & (writers == MODEL_INPUT)) if MODEL_INPUT in compared else None,
    )


def find_candidate_operations(graph: Graph, comparisons: Sequence[ArenaComparison]) -> list[int]:
    """Return sorted operations that must contain a fault. The last has the first wrong result."""
    wrong_indices = [index for comparison in comparisons for index in comparison.wrong_results]
    if not wrong_indices:
        return []
    dataflow = analyse_dataflow(graph)

    def is_verified(producer: int, reader: int) -> bool:
        overwrite_index = max(reader, dataflow.first_overwrites[producer])
        return any(
            producer in comparison.correct_sizes and comparison.stop_index < overwrite_index
            for comparison in comparisons
        )

    candidates = {min(wrong_indices)}
    for reader in range(min(wrong_indices), -1, -1):
        if reader in candidates:
            candidates.update(p for p in dataflow.producers[reader] if not is_verified(p, reader))
    return sorted(candidates)


def describe_operations(graph: Graph, indices: Sequence[int]) -> str:
    """Describe the sorted operation `indices` as one span."""
    if len(indices) > 1:
        return f"operations {indices[0]} to {indices[-1]}"
    operation = build_schedule(graph).operations[indices[0]]
    processor = "NPU" if operation.command else "CPU"
    return f"operation {operation.index} ({operation.kind} on the {processor})"


@dataclass(frozen=True)
class ArenaResult:
    """`is_input_confirmed` means that a result that depends on the whole input is exact."""

    message: str
    candidate_operations: tuple[int, ...] = ()
    is_input_confirmed: bool = False


def check_arena(
    graph: Graph, input_array: Array, content: bytes, rounding: Rounding = "double"
) -> ArenaResult:
    """Compare `content`, the arena just after an inference on `input_array`."""
    operations = build_schedule(graph).operations
    if not operations:
        return ArenaResult("the model has no operation")
    dumps = {len(operations) - 1: np.frombuffer(content, np.uint8)}
    (comparison,) = compare_arenas(graph, input_array, dumps, rounding)
    wrong_count = len(comparison.wrong_results)
    results = format_count(wrong_count + len(comparison.correct_sizes), "operation")
    if comparison.input_difference and comparison.input_difference.differing_count:
        return ArenaResult("what remains of the input in the arena differs from the given input")
    if not (candidates := find_candidate_operations(graph, [comparison])):
        return ArenaResult(f"the arena holds results of {results}, and all match the simulator")
    dataflow = analyse_dataflow(graph)
    readers = sum(1 << index for index in dataflow.input_readers)
    is_input_confirmed = any(
        comparison.correct_sizes[index] >= _MIN_CONFIRMING_BYTES
        and dataflow.ancestors[index] & readers == readers
        for index in comparison.correct_sizes
    )
    return ArenaResult(
        f"the arena holds results of {results}, {wrong_count} of them wrong, so the fault is in "
        f"{describe_operations(graph, candidates)} of {graph.name}",
        tuple(candidates),
        is_input_confirmed,
    )
