"""Selects the cut that gives the most information about the location of a fault."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from inspector.bisection.segments import LayerSegment
from inspector.compare.replay import LayerSet, iter_layers
from inspector.core.tensor import Array
from inspector.model.cutting import get_cut_outputs
from inspector.model.graph import Graph
from inspector.sim.support import list_simulated_operators

MAX_OUTPUT_COUNT = 6
"""The limit for one cut, since the user must dump every output."""

_MAX_BYPASS_COUNT = 3
_MAX_CANDIDATE_COUNT = 24
_COST_PER_OUTPUT = 0.08  # as a fraction of the cut's information


@dataclass(frozen=True)
class Cut:
    """A model to build, whose `outputs` are tensor keys.

    A `halving` cut ends at one layer and also exposes the branches that bypass it, so that later
    layers can be checked from the board's values. A `proof` cut exposes its layers' inputs.
    """

    kind: Literal["whole", "halving", "proof"]
    layers: tuple[int, ...]
    outputs: tuple[str, ...]


def select_next_cut(
    graph: Graph,
    segments: Mapping[str, LayerSegment],
    probabilities: Array,
    skipped_layers: Collection[int],
    is_pooled: bool,
) -> Cut | None:
    """Return the next cut, or None if no cut can narrow the search.

    `segments` is keyed by the tensors exposed so far, and `probabilities` has each layer's fault
    probability. Unless `is_pooled`, a cut is checked from the model's input.
    """
    if not probabilities.any():
        return None
    end_layers = {segment.layers[-1] for segment in segments.values()}
    halving_cut, balance = _select_halving_cut(
        graph, segments if is_pooled else {}, probabilities, {*skipped_layers, *end_layers}
    )
    proof_cut = _select_proof_cut(graph, probabilities, skipped_layers)
    return (
        proof_cut
        if proof_cut and probabilities[list(proof_cut.layers)].sum() >= min(balance, 0.45)
        else halving_cut
    )


def _get_tensor_keys(graph: Graph, tensor_indices: Iterable[int]) -> tuple[str, ...]:
    return tuple(graph.tensors[index].key for index in tensor_indices)


def _select_proof_cut(
    graph: Graph, probabilities: Array, skipped_layers: Collection[int]
) -> Cut | None:
    """Return a cut that isolates as many of the most probable layers as one build can."""
    layers: list[int] = []
    for layer in np.argsort(-probabilities, kind="stable")[: 2 * MAX_OUTPUT_COUNT].tolist():
        exposed_tensors = get_cut_outputs(graph, [*layers, layer], with_inputs=True)
        is_allowed = not any(
            graph.producers[index].index in skipped_layers for index in exposed_tensors
        )
        is_within_limit = not layers or len(exposed_tensors) <= MAX_OUTPUT_COUNT
        if probabilities[layer] > 0.02 * probabilities.max() and is_within_limit and is_allowed:
            layers.append(layer)
    outputs = _get_tensor_keys(graph, get_cut_outputs(graph, layers, with_inputs=True))
    return Cut("proof", tuple(sorted(layers)), outputs) if layers else None


def _select_halving_cut(
    graph: Graph,
    segments: Mapping[str, LayerSegment],
    probabilities: Array,
    skipped_layers: Collection[int],
) -> tuple[Cut | None, float]:
    """Return the cut that splits a segment most evenly, and its smaller part's probability."""
    operators = list_simulated_operators(graph)
    upstream_layers: dict[int, LayerSet] = {}  # by tensor, back to the exposed tensors
    consumer_layers: dict[int, LayerSet] = {}
    tested_layers = {}
    for operator in operators:
        layers = 1 << operator.index
        for index in operator.inputs:
            layers |= upstream_layers.get(index, 0)
            consumer_layers[index] = consumer_layers.get(index, 0) | 1 << operator.index
        unexposed_outputs = [
            index for index in operator.outputs if graph.tensors[index].key not in segments
        ]
        upstream_layers |= dict.fromkeys(unexposed_outputs, layers)
        if (
            unexposed_outputs
            and probabilities[operator.index]
            and operator.index not in skipped_layers
        ):
            tested_layers[operator.index] = layers

    segment_probabilities = np.full(probabilities.size, 0.0 if segments else 1.0)
    for segment in segments.values():
        segment_layers = list(segment.layers)
        segment_probabilities[segment_layers] = np.maximum(
            segment_probabilities[segment_layers], probabilities[segment_layers].sum()
        )

    def compute_balance(layer: int) -> float:
        bits = np.frombuffer(
            tested_layers[layer].to_bytes(probabilities.size // 8 + 1, "little"), np.uint8
        )
        probability = float(
            probabilities @ np.unpackbits(bits, count=probabilities.size, bitorder="little")
        )
        return min(probability, float(segment_probabilities[layer]) - probability)

    def list_bypass_tensors(layer: int) -> list[int]:
        """Return the tensors that bypass `layer`, latest first: those cover the most layers."""
        earlier_layers = [
            upstream_layer
            for upstream_layer in iter_layers(tested_layers[layer])
            if upstream_layer != layer and upstream_layer not in skipped_layers
        ]
        outputs = (
            index
            for upstream_layer in reversed(earlier_layers)
            for index in graph.operators[upstream_layer].outputs
        )
        return [
            i
            for i in outputs
            if i in upstream_layers and consumer_layers.get(i, 0) & ~tested_layers[layer]
        ]

    candidates = sorted(tested_layers, key=compute_balance, reverse=True)[:_MAX_CANDIDATE_COUNT]
    if not candidates or compute_balance(candidates[0]) < 1e-9:
        return None, 0.0
    best_layer = max(
        candidates,
        key=lambda layer: (
            compute_balance(layer) / (1 + _COST_PER_OUTPUT * len(list_bypass_tensors(layer)))
        ),
    )
    bypass_layers = [
        graph.producers[index].index
        for index in list_bypass_tensors(best_layer)[:_MAX_BYPASS_COUNT]
    ]
    return Cut(
        "halving",
        (best_layer,),
        _get_tensor_keys(graph, get_cut_outputs(graph, [*bypass_layers, best_layer])),
    ), compute_balance(best_layer)
