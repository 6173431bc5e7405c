"""Inferring pipeline settings from a model."""

import math
from dataclasses import replace

import numpy as np

from inspector.case.head_settings import infer_head_settings
from inspector.core.errors import InspectorError
from inspector.core.pipeline import Pipeline
from inspector.core.signature import Signature
from inspector.core.tensor import Tensor, TensorSpec
from inspector.detect.head import compute_real_range
from inspector.detect.heads import CLASSIFIER, bind_head, resolve_head_kind
from inspector.model import Graph
from inspector.model.formats import is_onnx
from inspector.preprocess.image import get_image_shape

_IMAGENET_NORMALIZATION = {"input.mean": (0.485, 0.456, 0.406), "input.std": (0.229, 0.224, 0.225)}
_PASS_THROUGH_OPERATORS = ("CONCATENATION", "RESHAPE", "TRANSPOSE", "QUANTIZE", "DEQUANTIZE")

# A converter calibrates the input on its data, so the real span identifies the range.
_SETTINGS_BY_SPAN: dict[tuple[float, float], dict[str, object]] = {
    (0, 1): {"input.range": (0.0, 1.0)},
    (-1, 1): {"input.range": (-1.0, 1.0)},
    (0, 255): {"input.range": (0.0, 255.0)},
    (-128, 127): {"input.range": (-128.0, 127.0)},
    (-2.118, 2.64): {"input.range": (0.0, 1.0), **_IMAGENET_NORMALIZATION},
}


def infer_settings(graph: Graph) -> dict[str, object]:
    settings: dict[str, object] = {}
    if shape := get_image_shape(graph.signature.inputs[0]):
        settings["input.size"] = shape[1], shape[0]
        settings |= _infer_input_range(_get_quantized_input_spec(graph))
    if is_onnx(graph.content):
        settings["network.rounding"] = "single"  # ONNX rounds once
    if _has_percent_scores(graph):
        settings["head.score_max"] = 100
    return settings | infer_head_settings(graph)


def get_scored_labels(signature: Signature, pipeline: Pipeline) -> tuple[str, ...]:
    """Return the labels, without their leading background label if the head has no score for it."""
    unlabelled_pipeline, foreground_labels = replace(pipeline, labels=()), pipeline.labels[1:]
    try:
        if resolve_head_kind(signature.outputs, unlabelled_pipeline) == CLASSIFIER:
            score_count = sum(spec.size for spec in signature.outputs)
        else:
            head = bind_head(signature.outputs, unlabelled_pipeline)
            classes = head.groups[0].classes
            score_count = classes.count + head.first_class if classes else 0
    except InspectorError:
        return pipeline.labels
    return foreground_labels if score_count == len(foreground_labels) else pipeline.labels


def _has_percent_scores(graph: Graph) -> bool:
    """Return whether an output's last arithmetic multiplies by 100, as Swift-YOLO's does."""
    tensor_indices = set(graph.outputs)
    for operator in reversed(graph.operators):
        if tensor_indices.isdisjoint(operator.outputs):
            continue
        if operator.kind in _PASS_THROUGH_OPERATORS:
            tensor_indices.update(operator.inputs)
        elif operator.kind == "MUL":
            for index in graph.constants.keys() & operator.inputs:
                if np.allclose(
                    Tensor(graph.tensors[index], graph.constants[index]).dequantize(), 100, 0.01
                ):
                    return True
    return False


def _get_quantized_input_spec(graph: Graph) -> TensorSpec:
    """Return the spec of the input or, if it is float, of the QUANTIZE that consumes it."""
    input_index = graph.inputs[0]
    if graph.tensors[input_index].quantization is None:
        for operator in graph.operators:
            if operator.kind == "QUANTIZE" and operator.inputs == (input_index,):
                return graph.tensors[operator.outputs[0]]
    return graph.tensors[input_index]


def _infer_input_range(spec: TensorSpec) -> dict[str, object]:
    span = compute_real_range(spec) if spec.dtype.itemsize == 1 else None
    for (low, high), settings in _SETTINGS_BY_SPAN.items():
        if span and math.dist(span, (low, high)) < 0.02 * (high - low):
            return settings
    return {}
