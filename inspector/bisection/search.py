"""Locates a faulty layer inside an NPU from the outputs of cut models.

A cut that passes only lowers the probability of its layers, since rounding noise can mask a small
fault, so the search can backtrack. A layer is reported as faulty only if one build exposed both its
inputs and its output.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from inspector.bisection.cut_selection import Cut, select_next_cut
from inspector.bisection.segments import (
    SUSPICIOUS_ERROR_RATIO,
    WRONG_ERROR_RATIO,
    LayerSegment,
    compare_segments,
)
from inspector.compare.metrics import compute_errors, get_lsb_size
from inspector.core.progress import Progress, ignore_progress
from inspector.core.settings import Rounding
from inspector.core.tensor import Array
from inspector.core.verdict import Verdict
from inspector.model.cutting import get_computed_inputs
from inspector.model.graph import Graph
from inspector.sim.support import list_simulated_operators

BuildOutputs = Mapping[str, Array]
"""The outputs of one run on the board, by their keys in the uncut model."""

MAX_CLEAN_BUILDS = 8
"""The number of builds without a suspicious segment after which the verdict is healthy."""
MAX_BUILD_COUNT = 24

_CANDIDATE_PROBABILITY = 0.95  # the total probability of the layers that a message lists


@dataclass(frozen=True)
class Assessment:
    """The state of the search. `probabilities` has each layer's fault probability.

    `cut` is the next build, or None when the search is over. `layer` is the proven faulty layer.
    For a compiled model, indices are those of operations, and `operation` is the faulty one.
    """

    verdict: Verdict
    message: str
    segments: Mapping[str, LayerSegment]
    probabilities: tuple[float, ...]
    cut: Cut | None = None
    layer: int | None = None
    operation: int | None = None


def assess_builds(
    graph: Graph,
    input_array: Array,
    builds: Sequence[BuildOutputs],
    rounding: Rounding = "double",
    skipped_layers: Collection[int] = (),
    progress: Progress = ignore_progress,
) -> Assessment:
    """Evaluate `builds`, which all ran on `input_array`, and select the next cut.

    No cut ends at one of `skipped_layers`.
    """
    pooled_outputs = {key: values for build in builds for key, values in build.items()}
    # Builds that are fused differently round differently, so their tensors cannot be pooled.
    are_consistent = all(
        np.array_equal(pooled_outputs[key], build[key]) for build in builds for key in build
    )
    all_segments = [
        segment
        for tensors in ([pooled_outputs] if are_consistent else builds)
        for segment in compare_segments(graph, input_array, tensors, rounding, progress).values()
    ]
    segments = {
        segment.key: segment
        for segment in sorted(all_segments, key=lambda segment: segment.layers[-1])
    }
    weights = _compute_layer_weights(graph, all_segments, builds)
    probabilities = tuple((weights / (weights.sum() or 1)).tolist())
    if faulty_segment := next(
        (segment for segment in all_segments if _is_proven_faulty(graph, segment, builds)), None
    ):
        layer = faulty_segment.layers[0]
        one_hot = tuple(float(index == layer) for index in range(len(probabilities)))
        segments[faulty_segment.key] = faulty_segment
        return Assessment(
            Verdict.FAULTY,
            _format_fault_message(graph, faulty_segment),
            segments,
            one_hot,
            layer=layer,
        )
    if not builds:
        output_keys = tuple(
            spec.key for spec in graph.signature.outputs if spec.key in graph.index_by_key
        )
        first_message = (
            "Start with the model as it is, to see whether the fault is in the network at all."
        )
        return Assessment(
            Verdict.UNDECIDED, first_message, segments, probabilities, Cut("whole", (), output_keys)
        )

    has_excess_error = any(
        segment.error_ratio >= SUSPICIOUS_ERROR_RATIO for segment in all_segments
    )
    is_exact = all(segment.status == "exact" for segment in all_segments)
    cut = select_next_cut(graph, segments, np.array(probabilities), skipped_layers, are_consistent)
    if change_message := _describe_changed_tensor(graph, builds):
        return Assessment(Verdict.UNDECIDED, change_message, segments, probabilities)
    if not has_excess_error and (is_exact or cut is None or len(builds) >= MAX_CLEAN_BUILDS):
        return Assessment(
            Verdict.HEALTHY,
            _format_pass_message(len(builds), is_exact),
            segments,
            (0.0,) * len(probabilities),
        )
    candidate_layers = _describe_candidate_layers(weights)
    if cut is None or len(builds) >= MAX_BUILD_COUNT:
        message = (
            "No single layer could be proven faulty. Most of the error arises in "
            f"{candidate_layers}; check how the compiler's report maps that part, and whether it "
            "runs on the NPU."
        )
        return Assessment(Verdict.UNDECIDED, message, segments, probabilities)
    is_conclusive = any(segment.status == "wrong" for segment in all_segments)
    magnitude = (
        "more than rounding explains" if is_conclusive else "larger than rounding usually makes it"
    )
    message = f"The error is {magnitude}. It most likely arises in {candidate_layers}."
    if not has_excess_error:
        message = (
            "So far the board is within rounding of the reference. If its boxes are correct on "
            "this input and wrong on the camera, the fault is before the network; if they are "
            "wrong here too, continue, since the rounding of many layers can mask a small fault."
        )
    return Assessment(Verdict.UNDECIDED, message, segments, probabilities, cut)


def _get_input_keys(graph: Graph, layer: int) -> set[str]:
    return {
        graph.tensors[index].key for index in get_computed_inputs(graph, graph.operators[layer])
    }


def _is_isolated(graph: Graph, segment: LayerSegment, builds: Sequence[BuildOutputs]) -> bool:
    """Return whether `segment` is one layer whose inputs and output come from one build."""
    keys = {segment.key, *_get_input_keys(graph, segment.layers[0])}
    return len(segment.layers) == 1 and any(keys <= build.keys() for build in builds)


def _is_proven_faulty(graph: Graph, segment: LayerSegment, builds: Sequence[BuildOutputs]) -> bool:
    return segment.difference.max_error > 1 and _is_isolated(graph, segment, builds)


def _compute_layer_weights(
    graph: Graph, segments: Sequence[LayerSegment], builds: Sequence[BuildOutputs]
) -> Array:
    """Return the unnormalized likelihood of `segments` given a fault in each layer."""
    weights = np.zeros(len(graph.operators))
    required_tensors = {graph.index_by_key.get(spec.key) for spec in graph.signature.outputs}
    for operator in reversed(list_simulated_operators(graph)):
        if not required_tensors.isdisjoint(operator.outputs):
            required_tensors.update(operator.inputs)
            weights[operator.index] = 1
    for segment in segments:
        weights[list(segment.layers)] *= (
            0 if _is_isolated(graph, segment, builds) else _compute_likelihood_ratio(segment)
        )
    return weights


def _compute_likelihood_ratio(segment: LayerSegment) -> float:
    """Return P(error | fault in the segment) / P(error | no fault in it)."""
    miss_probability = (
        0.002 if segment.status == "exact" else min(0.01 + 0.002 * len(segment.layers), 0.3)
    )
    knots = (0.8, SUSPICIOUS_ERROR_RATIO, WRONG_ERROR_RATIO, 4 * WRONG_ERROR_RATIO)
    return float(
        np.exp(np.interp(segment.error_ratio, knots, np.log([miss_probability, 3, 300, 3000])))
    )


def _describe_changed_tensor(graph: Graph, builds: Sequence[BuildOutputs]) -> str:
    """Return a message if the last build disagrees with an earlier one on a tensor, else ""."""
    for number, earlier in enumerate(builds[:-1], 1):
        for key in sorted(earlier.keys() & builds[-1].keys()):
            latest = builds[-1][key]
            mean_error = float(
                np.abs(
                    compute_errors(earlier[key], latest, get_lsb_size(graph, key, latest))
                ).mean()
            )
            if mean_error > 4:
                return (
                    f"{key} differs between builds {number} and {len(builds)} by {mean_error:.0f} "
                    "LSB on average, and the isolated layers pass. The fault depends on how the "
                    "compiler fuses or places the layers before it, or one run had another "
                    "input; undo the last build and repeat it, to rule that out."
                )
    return ""


def _describe_candidate_layers(weights: Array) -> str:
    order = np.argsort(-weights, kind="stable")
    count = (
        int(np.searchsorted(np.cumsum(weights[order]), _CANDIDATE_PROBABILITY * weights.sum())) + 1
    )
    if count < order.size:  # a tie is not split
        count = int(np.count_nonzero(weights >= weights[order[count - 1]]))
    layers = sorted(order[:count].tolist())
    if len(layers) == 1:
        return f"layer {layers[0]}"
    span = f"layers {layers[0]} to {layers[-1]}"
    return span if len(layers) == layers[-1] - layers[0] + 1 else f"{len(layers)} of the {span}"


def _format_fault_message(graph: Graph, segment: LayerSegment) -> str:
    operator, difference = graph.operators[segment.layers[0]], segment.difference
    condition = "on the board's own input to it"
    if not set(operator.inputs).isdisjoint(graph.inputs):
        condition = "unless the board did not get the exported input"
    return (
        f"Layer {operator.index} ({operator.kind}) is faulty: {condition}, "
        f"{difference.differing_count:,} of {difference.count:,} values differ, by up to "
        f"{difference.max_error:,.0f} LSB."
    )


def _format_pass_message(build_count: int, is_exact: bool) -> str:
    result = "The board gives exactly the reference's bytes"
    if not is_exact:
        result = f"In {build_count} builds, no part of the network was off by more than rounding"
    return (
        f"{result}. If the boxes are wrong only on the camera, the fault is before the network; "
        "if they are wrong on this input too, it is in the decoding after it."
    )
