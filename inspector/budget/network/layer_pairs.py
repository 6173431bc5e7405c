"""Pairing the layers of an int8 model with those of its float source model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from inspector.core.errors import InspectorError
from inspector.core.tensor import Tensor
from inspector.model import Graph
from inspector.model.graph import ABSENT_INPUT, Operator

_CONVERSION_OPERATORS = ("QUANTIZE", "DEQUANTIZE")
MAX_WEIGHT_DISTANCE = 0.2
"""Quantization alone does not change constants by more than this fraction of their norm."""


@dataclass(frozen=True)
class LayerPairs:
    """`layers` and `tensors` map the int8 model's indices to the float model's.

    `mismatched_layers` are paired layers whose weights differ by more than quantization explains.
    """

    layers: Mapping[int, int]
    tensors: Mapping[int, int]
    mismatched_layers: tuple[int, ...]


def get_activation_inputs(graph: Graph, operator: Operator) -> list[int]:
    return [
        index for index in operator.inputs if index != ABSENT_INPUT and index not in graph.constants
    ]


def pair_layers(model: Graph, float_model: Graph) -> LayerPairs:
    """Pair layers by graph connectivity, because converters rename, reorder and add QUANTIZE.

    Where the connectivity differs, layers are paired by matching weights or output name.
    """
    if [spec.shape for spec in model.signature.inputs] != [
        spec.shape for spec in float_model.signature.inputs
    ]:
        raise InspectorError(
            f"{float_model.name} takes {float_model.signature.inputs[0].describe()} and "
            f"{model.name} takes {model.signature.inputs[0].describe()}; open the float model "
            "that it was made from."
        )
    unpaired: dict[object, list[Operator]] = {}
    for operator in float_model.operators:
        unpaired.setdefault(_get_layer_signature(float_model, operator), []).append(operator)
    layers, mismatched_layers = {}, []
    tensors = dict(zip(model.inputs, float_model.inputs, strict=True))
    for operator in model.operators:
        sources = [
            tensors.get(index, ABSENT_INPUT) for index in get_activation_inputs(model, operator)
        ]
        if operator.kind in _CONVERSION_OPERATORS:
            if sources and sources[0] != ABSENT_INPUT:
                tensors[operator.outputs[0]] = sources[0]
            continue
        candidates = unpaired.get(_get_layer_signature(model, operator), [])
        same_inputs = [
            candidate
            for candidate in candidates
            if get_activation_inputs(float_model, candidate) == sources
        ]
        distances = {
            candidate: _compute_weight_distance(model, operator, float_model, candidate)
            for candidate in same_inputs or candidates
        }
        name = model.tensors[operator.outputs[0]].name
        same_name = [
            candidate
            for candidate in distances
            if name and float_model.tensors[candidate.outputs[0]].name == name
        ]
        same_weights = [
            candidate
            for candidate, distance in distances.items()
            if distance is not None and distance < MAX_WEIGHT_DISTANCE
        ]
        has_weights = any(
            model.constants[i].ndim > 1 for i in operator.inputs if i in model.constants
        )
        if not (matches := same_inputs or (same_weights if has_weights else []) or same_name):
            continue
        best = min(
            matches, key=lambda candidate: (distances[candidate] or 0, candidate not in same_name)
        )
        candidates.remove(best)
        layers[operator.index] = best.index
        tensors.update(zip(operator.outputs, best.outputs, strict=True))
        if has_weights and (distances[best] or 0) >= MAX_WEIGHT_DISTANCE:
            mismatched_layers.append(operator.index)
    if not layers:
        raise InspectorError(
            f"No layer of {model.name} has a counterpart in {float_model.name}; open the float "
            "model that it was made from."
        )
    return LayerPairs(layers, tensors, tuple(mismatched_layers))


def _get_layer_signature(graph: Graph, operator: Operator) -> object:
    read = (graph.tensors[index].shape for index in get_activation_inputs(graph, operator))
    return operator.kind, tuple(read), tuple(graph.tensors[i].shape for i in operator.outputs)


def _compute_weight_distance(
    model: Graph, operator: Operator, float_model: Graph, float_operator: Operator
) -> float | None:
    """Return the L2 distance of the layers' constants over their norm; None without constants."""
    squared_error = squared_norm = 0.0
    for index, float_index in zip(operator.inputs, float_operator.inputs, strict=False):
        if index in model.constants and float_index in float_model.constants:
            values = Tensor(model.tensors[index], model.constants[index]).dequantize()
            float_values = Tensor(
                float_model.tensors[float_index], float_model.constants[float_index]
            ).dequantize()
            if values.size != float_values.size:
                return np.inf
            squared_error += float(np.square(values.ravel() - float_values.ravel()).sum())
            squared_norm += float(np.square(values).sum() + np.square(float_values).sum()) / 2
    return float(np.sqrt(squared_error / squared_norm)) if squared_norm else None
