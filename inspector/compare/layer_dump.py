"""Binds the tensors of a layer dump to a graph."""

from collections.abc import Mapping

from inspector.core.binding import bind_tensor, recover_quantized_tensor
from inspector.core.errors import InspectorError
from inspector.core.tensor import Tensor, TensorSpec
from inspector.model.graph import Graph
from inspector.sim.inputs import find_quantized_input


def bind_to_graph(graph: Graph, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the `tensors` that have a valid value, with the keys and specs of `graph`.

    A tensor that has the dtype of the other side of a first QUANTIZE or a last DEQUANTIZE is bound
    to that side. The float output of a DEQUANTIZE also supplies its quantized input.
    """
    output_pairs = _list_dequantized_outputs(graph)
    input_pairs = [
        (graph.tensors[index], find_quantized_input(graph, index)) for index in graph.inputs
    ]
    counterparts = {
        a.key: b for a, b in (*input_pairs, *output_pairs, *((b, a) for a, b in output_pairs)) if b
    }
    bound_tensors: dict[str, Tensor] = {}
    for label, tensor in tensors.items():
        spec = graph.signature.find(label)
        if spec is None:
            raise InspectorError(
                f"The dump has a tensor {label!r}, which {graph.name or 'the model'} lacks; "
                "open the model that the board runs."
            )
        counterpart = counterparts.get(spec.key)
        if counterpart and counterpart.dtype == tensor.values.dtype != spec.dtype:
            spec = counterpart
        valid = tensor.valid
        if not tensor.values.size or (valid is not None and not valid.any()):
            continue
        bound_tensor = bind_tensor(spec, tensor.values, valid)
        if label == spec.key or spec.key not in bound_tensors:
            bound_tensors[spec.key] = bound_tensor
    for codes, floats in output_pairs:
        if codes.key in bound_tensors or floats.key not in bound_tensors:
            continue
        if quantized := recover_quantized_tensor(codes, bound_tensors[floats.key]):
            bound_tensors[codes.key] = quantized
    return bound_tensors


def _list_dequantized_outputs(graph: Graph) -> list[tuple[TensorSpec, TensorSpec]]:
    producers = [graph.producers.get(index) for index in graph.outputs]
    pairs = [
        (graph.tensors[operator.inputs[0]], graph.tensors[operator.outputs[0]])
        for operator in producers
        if operator and operator.kind == "DEQUANTIZE"
    ]
    return [(a, b) for a, b in pairs if a.key and a.shape == b.shape and b.dtype.kind == "f"]
