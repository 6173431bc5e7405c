"""Validation and conversion of a caller's arrays to the tensors of a graph."""

from collections.abc import Mapping

import numpy as np

from inspector.core.binding import bind_tensor
from inspector.core.errors import InspectorError
from inspector.core.tensor import Array, TensorSpec
from inspector.model.graph import Graph

ModelInputs = Array | Mapping[str, Array]
"""The input tensor, or a mapping from key to tensor for a model with several inputs."""


def find_quantized_input(graph: Graph, index: int) -> TensorSpec | None:
    """Return the output spec of a QUANTIZE that is the only consumer of tensor `index`."""
    consumers = [operator for operator in graph.operators if index in operator.inputs]
    if len(consumers) == 1 and consumers[0].kind == "QUANTIZE":
        return graph.tensors[consumers[0].outputs[0]]
    return None


def prepare_input_tensors(graph: Graph, inputs: ModelInputs) -> dict[str, Array]:
    """Return copies of `inputs` by key.

    If the model starts with QUANTIZE, an array with the dtype of that layer's output is used as
    that output. It is returned under the layer's key, with an input that quantizes to it.
    """
    arrays = inputs if isinstance(inputs, Mapping) else {"input": inputs}
    tensors = {}
    for index in graph.inputs:
        spec = graph.tensors[index]
        if spec.key not in arrays:
            keys = ", ".join(graph.tensors[index].key for index in graph.inputs)
            raise InspectorError(f"The model's {spec.key} was not given; give each of {keys}.")
        values = np.array(arrays[spec.key])
        quantized_spec = None if values.dtype == spec.dtype else find_quantized_input(graph, index)
        if quantized_spec and quantized_spec.quantization and values.dtype == quantized_spec.dtype:
            tensors[quantized_spec.key] = bind_tensor(quantized_spec, values).values
            values = quantized_spec.quantization.dequantize(tensors[quantized_spec.key], np.float32)
            if spec.quantization:
                values = spec.quantization.quantize(values, spec.dtype)
        tensors[spec.key] = bind_tensor(spec, values).values
    return tensors
