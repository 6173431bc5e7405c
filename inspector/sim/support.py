"""Static checks of whether a graph can be simulated, from its dtypes and data flow."""

import math
from functools import cache
from operator import attrgetter
from weakref import WeakKeyDictionary

from inspector.core import limits
from inspector.core.errors import InspectorError
from inspector.model.graph import ABSENT_INPUT, Graph, Operator
from inspector.sim.kernels import find_kernel_entry
from inspector.sim.layer import Layer
from inspector.sim.weighted import WEIGHTED_KINDS, get_activation_index

_get_dtype_name = cache(attrgetter("name"))  # numpy recomputes the name on every access
_REASONS: WeakKeyDictionary[Graph, str | None] = WeakKeyDictionary()
_INT8_REMEDY = "open a version converted with full int8 quantization"


def why_not_simulated(graph: Graph) -> str | None:
    """Return why `graph` cannot be simulated and what to open instead, or None if it can be.

    Inconsistent shapes or scales within a layer are detected only when that layer runs.
    """
    if graph not in _REASONS:
        _REASONS[graph] = _find_unsupported_reason(graph)
    return _REASONS[graph]


def _find_unsupported_reason(graph: Graph) -> str | None:
    reasons = (
        explain_unsupported_layer(graph, operator) for operator in list_simulated_operators(graph)
    )
    return (
        next(filter(None, reasons), None)
        or explain_exceeded_limit(graph)
        or _explain_invalid_dataflow(graph)
    )


def list_simulated_operators(graph: Graph) -> list[Operator]:
    """Return all operators except SSD's post-processing operator, which a head implements."""
    return [operator for operator in graph.operators if operator is not graph.ssd_postprocess]


def explain_unsupported_layer(graph: Graph, operator: Operator) -> str | None:
    name = graph.name or "The model"
    location = f"layer {operator.index} ({operator.kind})"
    entry = find_kernel_entry(operator)
    if entry is None:
        return (
            f"{name} has an operator that the simulator lacks, in {location}; open a version "
            "exported without it, or compare a dump of its layers, which checks all the others."
        )
    layer = Layer(graph, operator)
    if not all(map(layer.has_input, entry.operands)):
        return f"{name} is corrupt: {location} lacks an input; convert the model again."
    if operator.kind == "ethos-u":
        return _explain_unsupported_stream(layer)
    if entry.types is None:
        return None
    types = [_get_dtype_name(layer.get_input(position).dtype) for position in entry.operands]
    result = _get_dtype_name(layer.output.dtype)
    expected_types = [types[0]] * len(types)
    if types[0] == "int16" and operator.kind in (*WEIGHTED_KINDS, "PRELU"):
        expected_types[1] = "int8"  # 16x8 quantization
    if types == expected_types and (types[0], result) in entry.types:
        return None
    if types == ["float32", "int8"]:
        scheme = "has int8 weights but float activations (dynamic-range quantization)"
    elif types[0] == "uint8":
        scheme = "computes in uint8 (TensorFlow 1's quantization)"
    else:
        scheme = f"computes {result} from {' and '.join(types)}"
    return f"{name} {scheme}, which cannot be simulated, first in {location}; {_INT8_REMEDY}."


def _explain_unsupported_stream(layer: Layer) -> str | None:
    from inspector.sim.ethosu.program import NpuProgram

    try:
        _ = NpuProgram(layer).operations
    except InspectorError as error:
        return str(error)
    return None


def count_macs(graph: Graph, operator: Operator) -> int:
    """Return the MAC count of a layer with weights or a BATCH_MATMUL, and 0 for other layers."""
    layer = Layer(graph, operator)
    if operator.kind not in (*WEIGHTED_KINDS, "BATCH_MATMUL") or not layer.has_input(1):
        return 0
    if operator.kind == "BATCH_MATMUL":
        depth = (
            layer.get_input(1).shape[-2:][::-1]
            if layer.get_option("adj_y")
            else layer.get_input(1).shape[-2:]
        )
        return layer.output.size * math.prod(depth[:1])
    # Every weight is used once at each position of the window.
    is_transposed = operator.kind == "TRANSPOSE_CONV" and layer.has_input(2)
    positions = layer.get_input(get_activation_index(layer)) if is_transposed else layer.output
    return math.prod(positions.shape[:-1]) * layer.get_input(1).size


def explain_exceeded_limit(graph: Graph) -> str | None:
    name = graph.name or "The model"
    try:
        limits.LAYER_BYTES.check(sum(spec.nbytes for spec in graph.tensors if spec.key), name)
        limits.MAC_COUNT.check(sum(count_macs(graph, op) for op in graph.operators), name)
    except InspectorError as error:
        return str(error)
    return None


def _explain_invalid_dataflow(graph: Graph) -> str | None:
    written = {ABSENT_INPUT, *graph.inputs, *graph.constants}
    for operator in graph.operators:
        if operator.kind == "ethos-u":  # its constants may be empty, and it has scratch memory
            written.update(operator.inputs[1:4])
        new_outputs = set(operator.outputs) - written
        if not written.issuperset(operator.inputs) or len(new_outputs) < len(operator.outputs):
            return (
                f"{graph.name or 'The model'} is corrupt, sparse or stateful: layer "
                f"{operator.index} ({operator.kind}) uses a tensor that is not written exactly "
                "once before it; convert the model again, dense and stateless."
            )
        written |= new_outputs
    if not written.issuperset(graph.outputs):
        return (
            f"{graph.name or 'The model'} is corrupt: no layer writes its output; convert it again."
        )
    return None
