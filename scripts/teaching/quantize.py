"""Post-training quantization to int8, under TensorFlow Lite Micro's rules."""

from dataclasses import replace

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from inspector.core.tensor import Quantization
from inspector.model.graph import Graph
from inspector.model.tflite.writer import write_tflite

INT8 = np.dtype(np.int8)
# These do not requantize, so their inputs and their output share one scale.
_DATA_MOVEMENT_OPERATORS = (
    "PAD",
    "RESHAPE",
    "TRANSPOSE",
    "STRIDED_SLICE",
    "CONCATENATION",
    "MAX_POOL_2D",
    "RESIZE_NEAREST_NEIGHBOR",
)
_SIGMOID = Quantization.per_tensor(1 / 256, -128)
# The quantized sigmoid saturates beyond this value, so a wider range would waste resolution.
_LOGIT_LIMIT = 6.5


def quantize_graph(graph: Graph, images: np.ndarray) -> Graph:
    """Quantize `graph`, calibrating on `images`: uint8 [count, height, width, 3]."""
    scales = _compute_activation_scales(graph, _calibrate_ranges(graph, images))
    constants = dict(graph.constants)
    for operator in graph.operators:
        if operator.kind in ("CONV_2D", "DEPTHWISE_CONV_2D"):
            source, weights, bias = operator.inputs
            axis = 0 if operator.kind == "CONV_2D" else 3
            filters = np.moveaxis(constants[weights], axis, 0)
            weight_scales = np.abs(filters).max((1, 2, 3)) / np.float32(127)
            zero_points = (0,) * len(weight_scales)
            scales[weights] = Quantization(tuple(weight_scales.tolist()), zero_points, axis)
            scales[bias] = Quantization(
                tuple((weight_scales * scales[source].scale).tolist()), zero_points
            )
            constants[weights] = scales[weights].quantize(constants[weights], INT8)
            constants[bias] = scales[bias].quantize(constants[bias], np.dtype(np.int32))
    for index, values in constants.items():
        if values.dtype.kind == "f":
            scales[index] = _compute_quantization(values.min(), values.max())
            constants[index] = scales[index].quantize(values, INT8)
    tensors = tuple(
        replace(
            spec,
            dtype=constants[index].dtype if index in constants else INT8,
            quantization=scales.get(index),
        )
        for index, spec in enumerate(graph.tensors)
    )
    return replace(graph, tensors=tensors, constants=constants)


def _compute_quantization(low: float, high: float) -> Quantization:
    low, high = min(float(low), 0.0), max(float(high), 0.0)
    scale = (high - low) / 255
    return Quantization.per_tensor(scale, round(-128 - low / scale))


def _calibrate_ranges(graph: Graph, images: np.ndarray) -> dict[int, np.ndarray]:
    """Return each layer's minimum and maximum, at the 99th percentile over `images`."""
    interpreter = Interpreter(
        model_content=write_tflite(graph),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    observed = {index: [] for index in graph.producers}
    for image in images:
        interpreter.set_tensor(graph.inputs[0], image[None] / np.float32(255))
        interpreter.invoke()
        for index, extremes in observed.items():
            values = interpreter.get_tensor(index)
            extremes.append((-values.min(), values.max()))
    return {index: np.percentile(samples, 99, 0) * (-1, 1) for index, samples in observed.items()}


def _compute_activation_scales(
    graph: Graph, ranges: dict[int, np.ndarray]
) -> dict[int, Quantization]:
    groups = {index: {index} for index in (*graph.inputs, *graph.producers)}
    for operator in graph.operators:
        if operator.kind in _DATA_MOVEMENT_OPERATORS:
            tensors = [index for index in operator.inputs + operator.outputs if index in groups]
            joined = set().union(*(groups[index] for index in tensors))
            groups |= dict.fromkeys(joined, joined)
    sigmoids = [operator for operator in graph.operators if operator.kind == "LOGISTIC"]
    scales = {}
    for index, group in groups.items():
        if graph.inputs[0] in group:
            scales[index] = _compute_quantization(0, 1)
        elif any(sigmoid.outputs[0] in group for sigmoid in sigmoids):
            scales[index] = _SIGMOID
        else:
            extremes = np.array([ranges[member] for member in group])
            if any(sigmoid.inputs[0] in group for sigmoid in sigmoids):
                extremes = extremes.clip(-_LOGIT_LIMIT, _LOGIT_LIMIT)
            scales[index] = _compute_quantization(extremes.min(), extremes.max())
    return scales
