"""The search for kernel faults in a faulty layer, or in the uncaptured layers before it."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from inspector.compare.layers import matches_checksum
from inspector.compare.result import ROUNDING_NAMES
from inspector.compare.tolerances import TOLERANCES
from inspector.core.errors import InspectorError
from inspector.core.settings import Rounding
from inspector.core.tensor import Array
from inspector.diagnose.catalogue import layers as catalogue
from inspector.diagnose.messages import layers as messages
from inspector.diagnose.result import Cause, Finding
from inspector.diagnose.search import Hypothesis, search_hypotheses
from inspector.diagnose.segments.layer_causes.faulty_layer import FaultyLayer
from inspector.sim.layer import Kernel

_MAX_GAP_LAYER_COUNT = 3  # layers with weights that are searched, at the end of a gap

_Change = tuple[int, catalogue.KernelFault] | Rounding


def search_kernel_faults(layer: FaultyLayer, causes: Collection[Cause]) -> Finding | None:
    result, is_checksum = layer.result, layer.result.has_checksum_mismatch
    weighted = sorted({*catalogue.list_weighted_layers(layer.graph)} & {*result.candidate_layers})
    is_long = len(weighted) > _MAX_GAP_LAYER_COUNT
    first_index = weighted[-_MAX_GAP_LAYER_COUNT] if is_long else 0
    # Any fault that makes a layer ignore its input gives a map that is equal at all positions.
    columns = layer.to_columns(layer.actual)
    is_uniform = len(columns) > 1 and not is_checksum and bool((columns == columns[:1]).all())
    hypotheses: list[Hypothesis[_Change]] = [
        Hypothesis(
            f"{messages.format_layer(layer.graph, index)} {entry.description}",
            (index, entry.change),
            entry.cause,
            cost_bits=entry.cost_bits,
        )
        for index in sorted(result.candidate_layers, reverse=is_uniform)
        for entry in catalogue.list_kernel_hypotheses(is_uniform)
        if index >= first_index and entry.cause in causes
        if catalogue.build_overrides(
            layer.graph, layer.comparison.rounding, [entry.change], [index]
        )
    ]
    if not hypotheses or (is_checksum and (is_long or result.is_input_assumed)):
        return None
    tolerance = int(result.is_isolated and len(result.candidate_layers) == 1)
    modes = [mode for mode in ROUNDING_NAMES if not tolerance and mode != layer.comparison.rounding]
    hypotheses += [Hypothesis("", mode, group="rounding", cost_bits=1) for mode in modes]
    base_errors = layer.measure_errors(layer.expected)
    base_distance = 1.0 if is_checksum else float((base_errors - tolerance).clip(0).mean())

    def measure_errors(changes: Sequence[_Change]) -> Array:
        errors = layer.measure_errors(_replay_changes(layer, changes))
        # After a wraparound, a rounding error of 1 LSB can reach the other end of the range.
        is_rare = 20 * np.count_nonzero(errors == 255) < np.count_nonzero(base_errors > 1)
        return np.where(errors == 255, 1, errors) if is_rare else errors

    def measure_distance(changes: Sequence[_Change]) -> float:
        try:
            if is_checksum:
                values, checksum = (
                    _replay_changes(layer, changes),
                    layer.context.frame.checksums[result.key],
                )
                return float(not matches_checksum(layer.graph, result.key, values, checksum))
            distance = float((measure_errors(changes) - tolerance).clip(0).mean())
        except InspectorError:
            return math.inf
        # A small gain is chance, and extending it would use up the runs.
        return distance if distance < 0.8 * base_distance else base_distance

    evidence_bits = 32 if is_checksum else min(4 * int(np.count_nonzero(base_errors)), 400)
    noise_floor, run_count = 0.1 * base_distance, 2 * len(hypotheses) + 40
    search = search_hypotheses(
        hypotheses, measure_distance, evidence_bits, noise_floor, run_count, layer.context.progress
    )
    # A pair of faults counts only if it is exact.
    best = next(entry for entry in search.candidates if len(entry.faults) < 2 or not entry.distance)
    if not best.faults:
        return None
    errors, fault = measure_errors(best.changes), best.faults[0]
    assert fault.cause and isinstance(fault.change, tuple)
    # With few values, or a single wrong one, some fault fits by chance.
    is_significant = is_checksum or (errors.size >= 8 and base_errors.sum() - errors.sum() >= 4)
    proven = bool(not best.distance and is_significant)
    limit = TOLERANCES.max_gap_residual if is_long else TOLERANCES.max_layer_residual
    if proven:
        evidence = "that gives its checksum" if is_checksum else messages.describe_replay(errors)
        exact_fits = [entry.faults for entry in search.candidates if not entry.distance]
        names = {entry[0].cause.id for entry in exact_fits if len(entry) == 1 and entry[0].cause}
        indices = {entry[0].change[0] for entry in exact_fits if len(entry) == 1}
        if len(indices) > 1 or (is_uniform and len(weighted) > 1):
            proven, names = False, {"a fault in another uncaptured layer"}
        if names := names - {fault.cause.id}:
            evidence += f", but so would {' or '.join(sorted(names))}"
    elif best.distance < limit * base_distance or errors.max() <= 1 < base_errors.max() / 4:
        evidence = messages.describe_improvement(base_errors, errors)
    else:
        return None
    message = f"{', and '.join(entry.description for entry in best.faults)}: {evidence}"
    return replace(layer.create_finding(fault.cause, message, proven), layer=fault.change[0])


def _replay_changes(layer: FaultyLayer, changes: Sequence[_Change]) -> Array:
    mode = next((change for change in changes if isinstance(change, str)), None)
    faults = [change for change in changes if isinstance(change, tuple)]
    kernels: dict[int, Kernel] = {}
    for index in {index for index, _ in faults}:
        own_faults = [fault for other_index, fault in faults if other_index == index]
        rounding = mode or layer.comparison.rounding
        kernels |= catalogue.build_overrides(layer.graph, rounding, own_faults, [index])
    return layer.replay(kernels, mode=mode)
