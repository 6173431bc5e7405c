"""The quantization error of each int8 layer, measured against the float model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from inspector.budget.network.layer_pairs import LayerPairs, get_activation_inputs, pair_layers
from inspector.core.errors import InspectorError
from inspector.core.progress import Progress, ignore_progress
from inspector.core.tensor import Array, Tensor
from inspector.model import Graph
from inspector.sim import run_layer, simulate

ROUNDING_RMS_LSB = 12**-0.5
"""The RMS error, in LSB, of a layer that only rounds its result."""
WARNING_THRESHOLD_LSB = 0.7

_PASS_THROUGH_OPERATORS = (
    "RESHAPE",
    "TRANSPOSE",
    "CONCATENATION",
    "STRIDED_SLICE",
    "SLICE",
    "SPLIT",
    "QUANTIZE",
)
# Outside these input ranges, the activation's int8 output changes by at most 1 LSB.
_UNSATURATED_RANGES = {
    "LOGISTIC": (-5.55, 5.55),
    "TANH": (-2.8, 2.8),
    "RELU": (0.0, np.inf),
    "RELU6": (0.0, 6.0),
}


@dataclass(frozen=True)
class LayerQuantizationLoss:
    """RMS errors in LSB of the layer's output.

    `local_error` is against the float layer run on the int8 layer's inputs, and
    `accumulated_error` against the whole float run. `clipped_fraction` is the fraction of values
    outside the quantized range. Clipping is not counted if the only consumer is an activation
    that is saturated there.
    """

    index: int
    kind: str
    local_error: float
    accumulated_error: float
    clipped_fraction: float


@dataclass(frozen=True, eq=False)
class QuantizationLoss:
    """Per-layer errors and both models' outputs. `float_outputs` has the order of `outputs`."""

    layers: Sequence[LayerQuantizationLoss]
    unpaired_layers: Sequence[int]
    mismatched_layers: Sequence[int]
    outputs: Sequence[Tensor]
    float_outputs: Sequence[Tensor]

    @property
    def worst_layer(self) -> LayerQuantizationLoss:
        return max(self.layers, key=lambda layer: layer.local_error)


def measure_quantization_loss(
    model: Graph,
    int8_run: Mapping[str, Array],
    float_model: Graph,
    progress: Progress = ignore_progress,
) -> QuantizationLoss:
    """Compare `int8_run`, which holds every layer of `model`, with `float_model`.

    `float_model` is run on the dequantized input of `int8_run`.
    """
    layer_pairs = pair_layers(model, float_model)

    def dequantize(index: int) -> Array:
        return Tensor(model.tensors[index], int8_run[model.tensors[index].key]).dequantize()

    inputs = {
        float_model.tensors[layer_pairs.tensors[index]].key: dequantize(index)
        for index in model.inputs
    }
    reference = simulate(float_model, inputs, progress=progress)
    layers, unpaired, significant_ranges = [], [], _compute_significant_ranges(model)
    for operator in model.operators:
        progress(operator.index, len(model.operators), "Comparing layers")
        specs = [model.tensors[index] for index in operator.outputs]
        if not all(spec.quantization and spec.key in int8_run and spec.size for spec in specs):
            continue
        sources = get_activation_inputs(model, operator)
        if operator.index in layer_pairs.layers:
            float_operator = float_model.operators[layer_pairs.layers[operator.index]]
            keys = (
                float_model.tensors[index].key
                for index in get_activation_inputs(float_model, float_operator)
            )
            layer_inputs = dict(zip(keys, map(dequantize, sources), strict=True))
            local_references = list(
                run_layer(float_model, float_operator.index, layer_inputs).values()
            )
        elif operator.kind == "QUANTIZE" and operator.outputs[0] in layer_pairs.tensors:
            local_references = [dequantize(sources[0])]
        else:
            unpaired.append(operator.index)
            continue
        int8_outputs = [Tensor(spec, int8_run[spec.key]) for spec in specs]
        global_references = [
            reference[float_model.tensors[layer_pairs.tensors[index]].key]
            for index in operator.outputs
        ]
        ranges = [significant_ranges.get(index, (-np.inf, np.inf)) for index in operator.outputs]
        errors = _compute_errors(int8_outputs, local_references, global_references, ranges)
        layers.append(LayerQuantizationLoss(operator.index, operator.kind, *errors))
    if not layers:
        raise InspectorError(f"{model.name} has no int8 layer to compare; open a full int8 model.")
    outputs = [Tensor(spec, int8_run[spec.key]) for spec in model.signature.outputs]
    float_outputs = _get_float_outputs(model, float_model, layer_pairs, reference)
    return QuantizationLoss(layers, unpaired, layer_pairs.mismatched_layers, outputs, float_outputs)


def _compute_significant_ranges(model: Graph) -> dict[int, tuple[float, float]]:
    """Return, by tensor index, the real range outside which the consumers are saturated."""
    unbounded = -np.inf, np.inf
    ranges = dict.fromkeys(model.outputs, unbounded)
    for operator in reversed(model.operators):
        required_ranges = [_UNSATURATED_RANGES.get(operator.kind, unbounded)]
        if operator.kind in _PASS_THROUGH_OPERATORS:
            required_ranges = [ranges.get(index, unbounded) for index in operator.outputs]
        for index in get_activation_inputs(model, operator):
            lows, highs = zip(*required_ranges, ranges.get(index, required_ranges[0]), strict=True)
            ranges[index] = min(lows), max(highs)
    return ranges


def _compute_errors(
    int8_outputs: Sequence[Tensor],
    local_references: Sequence[Array],
    global_references: Sequence[Array],
    ranges: Sequence[tuple[float, float]],
) -> tuple[float, float, float]:
    local_sum = accumulated_sum = clipped_count = 0.0
    for tensor, local_reference, global_reference, (low, high) in zip(
        int8_outputs, local_references, global_references, ranges, strict=True
    ):
        quantization, codes = tensor.spec.quantization, np.iinfo(tensor.spec.dtype)
        assert quantization
        scale = quantization.scale
        min_value, max_value = quantization.dequantize(np.array([codes.min, codes.max])).tolist()
        local_reference, global_reference = (
            np.nan_to_num(reference).clip(min(low, min_value), max(high, max_value))
            for reference in (local_reference, global_reference)
        )
        real = tensor.dequantize()
        local_sum += float(np.square(local_reference - real).sum()) / scale**2
        accumulated_sum += float(np.square(global_reference - real).sum()) / scale**2
        clipped_count += int(
            np.count_nonzero(
                (local_reference < min_value - scale / 2)
                | (local_reference > max_value + scale / 2)
            )
        )
    value_count = sum(tensor.spec.size for tensor in int8_outputs)
    return (
        (local_sum / value_count) ** 0.5,
        (accumulated_sum / value_count) ** 0.5,
        clipped_count / value_count,
    )


def _get_float_outputs(
    model: Graph, float_model: Graph, layer_pairs: LayerPairs, reference: Mapping[str, Array]
) -> list[Tensor]:
    paired = [
        layer_pairs.tensors.get(model.index_by_key[spec.key]) for spec in model.signature.outputs
    ]
    specs = [float_model.tensors[index] for index in paired if index is not None]
    if len(specs) < len(paired):
        specs = list(float_model.signature.outputs)
    return [Tensor(spec, reference[spec.key]) for spec in specs]
