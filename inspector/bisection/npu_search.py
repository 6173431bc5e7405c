"""Locates a faulty operation of a Vela-compiled model from arena dumps of shortened streams.

The NPU's arithmetic is exact, so there is no noise to weigh. Each build is one dump, whose key
holds the index of the last operation that ran.
"""

from collections.abc import Collection, Sequence

import numpy as np

from inspector.bisection.cut_selection import Cut
from inspector.bisection.npu_cuts import format_arena_key, parse_arena_key
from inspector.bisection.search import MAX_BUILD_COUNT, Assessment, BuildOutputs
from inspector.bisection.segments import WRONG_ERROR_RATIO, LayerSegment
from inspector.compare.npu.arena import (
    ArenaComparison,
    compare_arenas,
    describe_operations,
    find_candidate_operations,
)
from inspector.compare.npu.dataflow import analyse_dataflow
from inspector.core.errors import InspectorError
from inspector.core.settings import Rounding
from inspector.core.tensor import Array
from inspector.core.verdict import Verdict
from inspector.model.graph import Graph
from inspector.sim.ethosu.memory import SCRATCH_REGION
from inspector.sim.ethosu.operations import Transfer
from inspector.sim.ethosu.schedule import ScheduledOperation, build_schedule
from inspector.sim.ethosu.truncation import list_stop_indices
from inspector.sim.influence import has_rounding

_MAX_EVALUATED_STOP_COUNT = 128


def assess_arena_dumps(
    graph: Graph,
    input_array: Array,
    builds: Sequence[BuildOutputs],
    rounding: Rounding = "double",
    skipped_stops: Collection[int] = (),
) -> Assessment:
    """Like `assess_builds`, with operations in place of layers."""
    operation_count = len(build_schedule(graph).operations)
    if not builds:
        cut = Cut("whole", (), (format_arena_key(operation_count - 1),))
        message = "Start with the model as it is, to see whether the fault is in the network."
        return Assessment(Verdict.UNDECIDED, message, {}, (1.0,) * operation_count, cut)
    dumps = {parse_arena_key(key): dump for build in builds for key, dump in build.items()}
    comparisons = compare_arenas(graph, input_array, dumps, rounding)
    _reject_other_input(comparisons[-1])
    segments = {
        segment.key: segment
        for comparison in sorted(comparisons, key=lambda comparison: comparison.stop_index)
        for segment in [_create_segment(comparison)]
    }
    candidates = find_candidate_operations(graph, comparisons)
    weights = np.isin(np.arange(operation_count), candidates) / max(len(candidates), 1)
    state = segments, tuple(weights.tolist())
    if not candidates:
        message = (
            "The arena has exactly the simulator's bytes. If the boxes are wrong only on the "
            "camera, the fault is before the network; if they are wrong on this input too, it is "
            "in the decoding after it."
        )
        return Assessment(Verdict.HEALTHY, message, *state)
    operations = build_schedule(graph).operations
    if all(_is_internal_transfer(operations[index]) for index in candidates[:-1]):
        verdict, message = _classify_operation(graph, candidates, comparisons)
        operation = candidates[-1] if verdict is Verdict.FAULTY else None
        return Assessment(verdict, message, *state, operation=operation)
    message = f"The fault is in {describe_operations(graph, candidates)}"
    stop_index = _select_stop_index(graph, candidates, {*skipped_stops, *dumps})
    if stop_index is None or len(builds) >= MAX_BUILD_COUNT:
        message += ", and no dump of the arena can show the data that passes between them."
        return Assessment(Verdict.FAULTY, message, *state)
    cut = Cut("halving", (stop_index,), (format_arena_key(stop_index),))
    return Assessment(Verdict.UNDECIDED, f"{message}.", *state, cut)


def _reject_other_input(comparison: ArenaComparison) -> None:
    difference = comparison.input_difference
    if difference and difference.differing_fraction > 0.5:
        raise InspectorError(
            f"The dump should still hold {difference.count:,} bytes of the input, and "
            f"{difference.differing_count:,} of them differ; load the exported input before every "
            "run, and dump from the start of the tensor arena."
        )


def _create_segment(comparison: ArenaComparison) -> LayerSegment:
    stop_index = comparison.stop_index
    error_ratio = WRONG_ERROR_RATIO if comparison.wrong_results else 0.0
    operations = tuple(range(stop_index + 1))
    key = format_arena_key(stop_index)
    return LayerSegment(key, operations, comparison.difference, 0.0, error_ratio)


def _is_internal_transfer(operation: ScheduledOperation) -> bool:
    """No dump shows a lookup table or weights that are copied to memory outside the arena."""
    command = operation.command
    return isinstance(command, Transfer) and command.destination.region != SCRATCH_REGION


def _classify_operation(
    graph: Graph, candidates: Sequence[int], comparisons: Sequence[ArenaComparison]
) -> tuple[Verdict, str]:
    *transfers, index = candidates
    operation = build_schedule(graph).operations[index]
    difference = max(
        (c.wrong_results[index] for c in comparisons if index in c.wrong_results),
        key=lambda difference: difference.count,
    )
    subject = describe_operations(graph, [index])
    errors = f"{difference.differing_count:,} of its {difference.count:,} bytes differ"
    if difference.max_error <= 1 and has_rounding(graph, operation.layer.index):
        return Verdict.UNDECIDED, (
            f"The first difference is in {subject}: {errors} by 1, which is rounding. Choose the "
            "board's rule with --rounding, or bisect the source model."
        )
    condition = "its inputs are correct"
    if index in analyse_dataflow(graph).input_readers:
        condition = "unless the board did not get the exported input, its inputs are correct"
    if transfers:
        subject += f", or in the DMA of its constants (operation {transfers[-1]})"
    message = f"The fault is in {subject}: {condition}, and {errors}."
    if operation.command:
        message += " Check the model's bytes in the board's memory, and what else writes the arena."
    return Verdict.FAULTY, message


def _select_stop_index(
    graph: Graph, candidates: Sequence[int], excluded_stops: Collection[int]
) -> int | None:
    """Return the stop whose first wrong result best distinguishes the `candidates`."""
    dataflow = analyse_dataflow(graph)
    stops = [
        index
        for index in list_stop_indices(build_schedule(graph))
        if candidates[0] <= index < candidates[-1] and index not in excluded_stops
    ]
    operations = build_schedule(graph).operations
    is_visible = np.array([not _is_internal_transfer(operation) for operation in operations])
    all_candidates = sum(1 << index for index in candidates if is_visible[index])

    def compute_cost(stop_index: int) -> float:
        """Return the expected logarithm of the remaining candidate count, up to a factor."""
        remaining, sizes = all_candidates, []
        is_surviving = is_visible & (dataflow.last_overwrites > stop_index)
        for survivor in np.flatnonzero(is_surviving[: stop_index + 1]):
            sizes.append((remaining & dataflow.ancestors[survivor]).bit_count())
            remaining &= ~dataflow.ancestors[survivor]
        return float(sum(size * np.log2(size) for size in (*sizes, remaining.bit_count()) if size))

    return min(
        stops[:: len(stops) // _MAX_EVALUATED_STOP_COUNT + 1], key=compute_cost, default=None
    )
