"""The table of operators that the firmware supports, and the lowering of a complete graph."""

from collections.abc import Callable, Mapping

import numpy as np

from inspector.core.errors import InspectorError
from inspector.core.settings import Rounding
from inspector.model.graph import Graph
from inspector.sim import simulate, unary, why_not_simulated
from inspector.sim.onnx_adapter import OnnxAdapter
from inspector.target.arena import ALIASING_OPERATORS, compute_live_bytes
from inspector.target.lowering import arithmetic, movement, windows
from inspector.target.lowering.commands import (
    MAX_RANK,
    FirmwareLayer,
    KernelCommand,
    UnsupportedOperatorError,
)

TENSOR_TYPES = (np.dtype(np.int8), np.dtype(np.uint8), np.dtype(np.float32))
"""In the order of the enum in pack.h. Only QUANTIZE and DEQUANTIZE accept the last two."""

_VIEW_OPERATORS = ("TRANSPOSE", "STRIDED_SLICE", "SLICE", "SPLIT", "SPLIT_V", "UNPACK")

LOWERINGS: Mapping[str, Callable[[FirmwareLayer], list[KernelCommand]]] = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D"), windows.lower_convolution),
    "FULLY_CONNECTED": windows.lower_fully_connected,
    **dict.fromkeys(("MAX_POOL_2D", "AVERAGE_POOL_2D"), windows.lower_pool),
    "MEAN": windows.lower_mean,
    **dict.fromkeys(("ADD", "SUB", "MUL"), arithmetic.lower_binary),
    **dict.fromkeys(unary.FLOAT_FUNCTIONS, arithmetic.lower_activation),
    "BATCH_MATMUL": arithmetic.lower_batch_matmul,
    "QUANTIZE": arithmetic.lower_quantize,
    "DEQUANTIZE": arithmetic.lower_dequantize,
    "SOFTMAX": arithmetic.lower_softmax,
    **dict.fromkeys(ALIASING_OPERATORS, movement.lower_reshape),
    **dict.fromkeys(_VIEW_OPERATORS, movement.lower_view),
    **dict.fromkeys(("PAD", "PADV2"), movement.lower_pad),
    "CONCATENATION": movement.lower_concatenation,
    "RESIZE_NEAREST_NEIGHBOR": movement.lower_resize,
}


def get_unsupported_reason(graph: Graph) -> str | None:
    """Return why the firmware cannot run the model's operators or types, or None if it can."""
    if graph.is_compiled:
        return f"The emulator has no Ethos-U for {graph.name}; open the file from before Vela."
    unsupported = sorted({operator.kind for operator in graph.operators} - {*LOWERINGS})
    if unsupported:
        return _format_unsupported(graph, ", ".join(unsupported))
    if reason := why_not_simulated(graph):
        return reason
    if len(graph.inputs) != 1:
        return _format_unsupported(graph, f"{len(graph.inputs)} inputs")
    for spec in graph.tensors:
        if spec.key and (
            spec.dtype not in TENSOR_TYPES or len(spec.shape) > MAX_RANK or not spec.size
        ):
            return _format_unsupported(graph, f"a tensor of {spec.describe()} ({spec.key})")
    for operator in graph.operators:
        if adapter := OnnxAdapter.from_operator(operator):
            detail = "float32" if adapter.computes_in == "float32" else "uint8"
            detail = f"in {detail}" if adapter.channel_axis is None else "with its channels first"
            return _format_unsupported(graph, f"{operator.kind} {detail} (layer {operator.index})")
        types = {graph.tensors[index].dtype.name for index in operator.outputs} - {"int8"}
        if types and "QUANTIZE" not in operator.kind:
            return _format_unsupported(
                graph, f"{operator.kind} in {types.pop()} (layer {operator.index})"
            )
    return None


def lower_graph(graph: Graph, rounding: Rounding) -> list[list[KernelCommand]]:
    """Return the commands of each operator. Raise `InspectorError` for an unsupported model."""
    if reason := get_unsupported_reason(graph):
        raise InspectorError(reason)
    # The firmware does not check shapes, so a simulation must detect inconsistent ones here.
    source = graph.signature.inputs[0]
    simulate(graph, np.zeros(source.shape, source.dtype), rounding)
    layers, live_bytes = [], compute_live_bytes(graph)
    peak_bytes = max(live_bytes, default=0)
    for operator, used_bytes in zip(graph.operators, live_bytes, strict=True):
        layer = FirmwareLayer(graph, operator, rounding, spare_bytes=peak_bytes - used_bytes)
        try:
            with layer.translate_errors():
                layers.append(LOWERINGS[operator.kind](layer))
        except UnsupportedOperatorError as error:
            description = f"{operator.kind} {error} (layer {operator.index})"
            raise InspectorError(_format_unsupported(graph, description)) from error
    return layers


def _format_unsupported(graph: Graph, description: str) -> str:
    return (
        f"{graph.name or 'The model'} has {description}, which the M55 build cannot run; "
        "use `inspector simulate`, or `inspector cut` to end the model earlier."
    )
