"""Data dependencies within a layer: which output values depend on which input values."""

from collections.abc import Mapping

import numpy as np

from inspector.core.tensor import Array
from inspector.model.graph import Graph
from inspector.sim import binary, unary
from inspector.sim.geometry import compute_window
from inspector.sim.kernels import get_kernel_entry
from inspector.sim.layer import Layer
from inspector.sim.pooling import reduce_windows
from inspector.sim.reduction import get_reduced_axes
from inspector.sim.run import run_layer

_ELEMENT_WISE_KINDS = {
    *unary.FLOAT_FUNCTIONS,
    *binary.FLOAT_FUNCTIONS,
    "DIV",
    "QUANTIZE",
    "DEQUANTIZE",
    "CAST",
}
_REDUCTION_KINDS = {"MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"}
_WINDOWED_KINDS = {"CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D"}


def has_rounding(graph: Graph, index: int) -> bool:
    """Return whether two correct runtimes can give different outputs for layer `index`."""
    layer = Layer(graph, graph.operators[index])
    if layer.adapter.computes_in == "float32":
        return True
    if layer.kind == "CONCATENATION":
        scales = {
            layer.get_input(position).quantization for position in range(len(layer.operator.inputs))
        }
        return scales != {layer.output.quantization}
    is_selection = layer.kind in ("MAX_POOL_2D", "MINIMUM", "MAXIMUM")
    return not is_selection and get_kernel_entry(layer.operator).types is not None


def compute_affected_outputs(
    graph: Graph, index: int, tensors: Mapping[str, Array], marked: Mapping[str, Array]
) -> dict[str, Array]:
    """Return for each output a mask that includes every value dependent on a marked input value.

    `tensors` holds the layer's inputs, and `marked` a mask for one or more of them.
    """
    layer = Layer(graph, graph.operators[index])
    outputs = [graph.tensors[output] for output in layer.operator.outputs]
    all_marked = all(mask.all() for mask in marked.values()) and len(tensors) == len(marked)
    masks = {key: layer.adapter.move_channels_last(mask) for key, mask in marked.items()}
    mask = None if all_marked else _compute_mask_from_geometry(layer, masks)
    if mask is not None:
        return {
            outputs[0].key: layer.adapter.restore_channel_axis(
                np.broadcast_to(mask, layer.output.shape)
            )
        }
    only_data_marked = all(tensors[key].dtype == outputs[0].dtype != np.int32 for key in marked)
    only_moves_values = not (
        has_rounding(graph, index) or get_kernel_entry(layer.operator).computes_values
    )
    if only_data_marked and not all_marked and only_moves_values:
        # The layer only moves values, so the affected outputs are those that differ in two runs.
        first, second = (
            run_layer(
                graph,
                index,
                {**tensors, **{k: m * np.array(n, tensors[k].dtype) for k, m in marked.items()}},
            )
            for n in (0, 1)
        )
        return {key: first[key] != second[key] for key in first}
    return {spec.key: np.broadcast_to(True, spec.shape) for spec in outputs}


def _compute_mask_from_geometry(layer: Layer, marked: Mapping[str, Array]) -> Array | None:
    mask, *others = marked.values()
    shape = layer.output.shape
    if layer.kind in _ELEMENT_WISE_KINDS:
        return np.asarray(mask | others[0]) if others else mask
    if list(marked) != [layer.get_input().key]:
        return None
    if layer.kind == "SOFTMAX":
        return np.asarray(mask.any(-1, keepdims=True))
    if layer.kind in _REDUCTION_KINDS:
        return np.asarray(mask.any(get_reduced_axes(layer))).reshape(shape)
    if layer.kind == "FULLY_CONNECTED":
        return np.asarray(mask.reshape(*shape[:-1], -1).any(-1, keepdims=True))
    if layer.kind in _WINDOWED_KINDS:
        window = compute_window(layer)
        if layer.kind == "CONV_2D":
            mask = np.asarray(mask.any(3, keepdims=True))
        mask = reduce_windows(np.logical_or, window, window.pad_image(mask, False, np.bool_))
        return mask.repeat(shape[3] // mask.shape[3], 3)
    return None
