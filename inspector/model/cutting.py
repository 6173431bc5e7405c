"""Cutting a model at a layer, into a model file of the same format."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from inspector.core.errors import ModelError
from inspector.model.formats import is_onnx
from inspector.model.graph import ABSENT_INPUT, Graph, Operator, with_keys


def find_layer(graph: Graph, label: str) -> Operator:
    """Return the layer whose index, key or output tensor name is `label`."""
    last_index = len(graph.operators) - 1
    if label.isascii() and label.isdigit() and len(label) < 10 and int(label) <= last_index:
        return graph.operators[int(label)]
    spec = graph.signature.find(label)
    if spec and (operator := graph.producers.get(graph.index_by_key[spec.key])):
        return operator
    raise ModelError(
        f"{graph.name} has no layer {label!r:.80}; give a number from 0 to {last_index}, or the "
        "name of a layer's output."
    )


def get_computed_inputs(graph: Graph, operator: Operator) -> list[int]:
    """Return the indices of the tensors that `operator` reads from other layers."""
    return [index for index in dict.fromkeys(operator.inputs) if index in graph.producers]


def get_cut_outputs(graph: Graph, layers: Iterable[int], with_inputs: bool = False) -> list[int]:
    """Return the output tensor indices of a cut at `layers`, in execution order."""
    operators = [graph.operators[index] for index in layers]
    exposed = {index for operator in operators for index in operator.outputs}
    if with_inputs:
        exposed |= {
            index for operator in operators for index in get_computed_inputs(graph, operator)
        }
    return [index for index in graph.producers if index in exposed]


def extract_subgraph(graph: Graph, outputs: Sequence[int], inputs: Sequence[int] = ()) -> Graph:
    """Return the renumbered subgraph that computes `outputs`. `inputs` become graph inputs."""
    required, operators = set(outputs), list[Operator]()
    for operator in reversed(graph.operators):
        if required.intersection(operator.outputs).difference(inputs):
            operators.insert(0, operator)
            required.update(operator.inputs)
    # All original inputs are kept, so that the firmware that fills them needs no change.
    graph_inputs = [*graph.inputs, *(index for index in inputs if index in required)]
    kept = {*graph_inputs, *required, *(index for op in operators for index in op.outputs)} - {
        ABSENT_INPUT
    }
    new_indices = {old_index: new_index for new_index, old_index in enumerate(sorted(kept))}

    def map_indices(indices: Iterable[int]) -> tuple[int, ...]:
        return tuple(new_indices.get(index, ABSENT_INPUT) for index in indices)

    cut_graph = Graph(
        tuple(graph.tensors[old_index] for old_index in new_indices),
        {
            new_indices[old_index]: values
            for old_index, values in graph.constants.items()
            if old_index in new_indices
        },
        tuple(
            replace(op, inputs=map_indices(op.inputs), outputs=map_indices(op.outputs))
            for op in operators
        ),
        map_indices(graph_inputs),
        map_indices(outputs),
        graph.name,
    )
    return with_keys(cut_graph)


def get_file_suffix(graph: Graph) -> str:
    return ".onnx" if is_onnx(graph.content) else ".tflite"


def cut_model(graph: Graph, outputs: Sequence[int]) -> bytes:
    """Return a model file whose outputs are the tensors `outputs`, in that order."""
    cut_graph = extract_subgraph(graph, outputs)
    if cut_graph.is_compiled:
        raise ModelError(
            f"{graph.name} was compiled by Vela, which merged its layers; cut it at an NPU "
            "operation with `inspector cut`."
        )
    if is_onnx(graph.content):
        from inspector.model.onnx.cutting import cut_onnx

        return cut_onnx(graph, outputs)
    from inspector.model.tflite.writer import write_tflite

    defined = {ABSENT_INPUT, *cut_graph.inputs, *cut_graph.constants, *cut_graph.producers}
    if any(not defined.issuperset(operator.inputs) for operator in cut_graph.operators) or any(
        spec.dtype.kind == "V" for spec in cut_graph.tensors
    ):
        raise ModelError(
            f"{graph.name} has state, or sparse or 4-bit weights, before that layer, which a cut "
            "cannot keep; cut earlier, or convert the model again as plain int8."
        )
    return write_tflite(cut_graph)
