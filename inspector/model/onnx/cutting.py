"""Cutting an ONNX file. The remaining nodes and weights are unchanged."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from inspector.model.graph import Graph
from inspector.model.onnx.values import DEQUANTIZE


def cut_onnx(graph: Graph, outputs: Sequence[int]) -> bytes:
    """Return the cut file. It has float outputs if the original does, as its compiler expects."""
    model = onnx.ModelProto.FromString(graph.content)
    nodes = model.graph.node
    has_float_outputs = all(graph.tensors[index].dtype.kind == "f" for index in graph.outputs)
    dequantized_names = {
        node.input[0]: node.output[0] for node in nodes if node.op_type == DEQUANTIZE
    }
    output_infos = {}
    for spec in (graph.tensors[index] for index in outputs):
        dequantized_name = dequantized_names.get(spec.name) if has_float_outputs else None
        dtype = helper.np_dtype_to_tensor_dtype(
            np.dtype(np.float32) if dequantized_name else spec.dtype
        )
        name = dequantized_name or spec.name
        output_infos[name] = helper.make_tensor_value_info(name, dtype, spec.shape)

    required = {*output_infos, *(graph.tensors[index].name for index in graph.inputs)}
    kept_nodes = []
    for node in reversed(nodes):
        if required.intersection(node.output):
            kept_nodes.append(node)
            required.update(filter(None, node.input))

    def filter_required(entries: Any) -> list[Any]:
        return [
            entry for entry in entries if entry.name in required and entry.name not in output_infos
        ]

    source_graph = model.graph
    cut_graph = helper.make_graph(
        kept_nodes[::-1],
        source_graph.name or "cut",
        filter_required(source_graph.input),
        list(output_infos.values()),
        filter_required(source_graph.initializer),
        value_info=filter_required(source_graph.value_info),
    )
    model.graph.CopyFrom(cut_graph)
    return bytes(model.SerializeToString())
