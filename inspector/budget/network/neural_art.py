"""ST's documented restrictions for the Neural-ART NPU. Its compiler may impose more."""

from inspector.model import Graph
from inspector.model.formats import is_tflite
from inspector.model.graph import ABSENT_INPUT, Operator

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")


def find_unsupported_layers(graph: Graph) -> dict[int, str]:
    """Return the reason, by layer index, for each layer that the NPU cannot run.

    The NPU requires static shapes and per-channel int8. Float and hybrid layers run on the CPU.
    """
    dynamic_tensors = _find_dynamic_tensors(graph)
    reasons = {
        op.index: _get_unsupported_reason(graph, op, dynamic_tensors) for op in graph.operators
    }
    return {index: reason for index, reason in reasons.items() if reason}


def _get_unsupported_reason(graph: Graph, operator: Operator, dynamic_tensors: set[int]) -> str:
    tensor_indices = [
        index for index in (*operator.inputs, *operator.outputs) if index != ABSENT_INPUT
    ]
    types = {graph.tensors[index].dtype for index in tensor_indices if index not in graph.constants}
    weights = [graph.tensors[index] for index in operator.inputs[1:2] if index in graph.constants]
    if any(dtype.kind == "f" for dtype in types):
        is_hybrid = any(spec.dtype.itemsize == 1 for spec in weights)
        return f"{'hybrid' if is_hybrid else 'float'}: runs on the CPU"
    if not dynamic_tensors.isdisjoint(tensor_indices):
        return "shape not static"
    if unsupported_types := sorted({dtype.name for dtype in types} & {"uint8", "int16"}):
        return f"{unsupported_types[0]}, not int8"
    has_multiple_channels = graph.tensors[operator.outputs[0]].shape[-1:] > (1,)
    per_tensor = any(spec.quantization and not spec.quantization.is_per_channel for spec in weights)
    if operator.kind in _CONVOLUTIONS and has_multiple_channels and per_tensor:
        return "weights per tensor, not per channel"
    return ""


def _find_dynamic_tensors(graph: Graph) -> set[int]:
    """Return the tensors with a dynamic dimension other than batch, which ST's models also have."""
    if not is_tflite(graph.content):
        return set()
    import tflite

    subgraph = tflite.Model.GetRootAs(graph.content).Subgraphs(0)
    shapes = {
        i: subgraph.Tensors(i).ShapeSignatureAsNumpy() for i in (*graph.inputs, *graph.producers)
    }
    return {i for i, shape in shapes.items() if not isinstance(shape, int) and -1 in shape[1:]}
