"""Reading an ONNX file into a graph.

Each node is one layer, in file order. A QuantizeLinear and DequantizeLinear pair is not a layer: it
gives the quantization of the tensor between two nodes. Only the nodes that quantize a float input
or dequantize to a float output remain.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]

from inspector.core import limits
from inspector.core.errors import ModelError
from inspector.core.labels import parse_labels
from inspector.core.signature import Signature
from inspector.core.tensor import Quantization, TensorSpec
from inspector.model.builder import GraphBuilder
from inspector.model.graph import Graph
from inspector.model.metadata import ExportTask
from inspector.model.onnx.arithmetic import resolve_arithmetic
from inspector.model.onnx.nodes import OnnxNode, Operand, TranslatedLayer, UnsupportedNodeError
from inspector.model.onnx.operators import TRANSLATORS
from inspector.model.onnx.values import (
    DEQUANTIZE,
    QUANTIZE,
    ValueTable,
    get_attributes,
    infer_values,
)

_PARSE_ERRORS = (
    *(DecodeError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError),
    *(ValueError, LookupError, TypeError, ArithmeticError, AttributeError, RuntimeError),
)
_FUSES_ACTIVATION = ("Conv", "ConvTranspose", "Gemm", "Add")


@dataclass(frozen=True, eq=False)
class _AliasedSignature(Signature):
    aliases: Mapping[str, TensorSpec] = field(default_factory=dict)

    def find(self, label: str) -> TensorSpec | None:
        return super().find(label) or self.aliases.get(label)


@dataclass(frozen=True, eq=False)
class OnnxGraph(Graph):
    """Tensors have their quantized value's name. `aliases` adds the names around each QDQ pair."""

    aliases: Mapping[str, int] = field(default_factory=dict)

    @cached_property
    def signature(self) -> Signature:
        signature = super().signature
        aliases = {name: self.tensors[index] for name, index in self.aliases.items()}
        return _AliasedSignature(signature.inputs, signature.outputs, signature.layers, aliases)


def read_onnx(content: bytes, name: str) -> Graph:
    try:
        model = onnx.ModelProto.FromString(content)
        # A layer takes up to five nodes: itself, its pair, its weights and its bias.
        limits.OPERATOR_COUNT.check(len(model.graph.node) // 5, name)
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        size = tuple(map(int, re.findall(r"\d{1,5}", metadata.get("imgsz", ""))))
        outputs = [entry.name for entry in model.graph.output]
        translator = _GraphTranslator(infer_values(model, name, size), outputs)
        graph = translator.build_graph()
    except _PARSE_ERRORS as error:
        raise ModelError(
            f"{name} is a corrupt or truncated .onnx file; copy or export it again."
        ) from error
    limits.OPERATOR_COUNT.check(len(graph.operators), name)
    labels = parse_labels(metadata.get("names", ""))
    graph_fields = graph.tensors, graph.constants, graph.operators, graph.inputs, graph.outputs
    task = ExportTask.from_metadata(metadata)
    return OnnxGraph(*graph_fields, name, labels, content, translator.tensors, task=task)


class _GraphTranslator:
    """Translates nodes in file order. `tensors` maps each ONNX value name to a tensor index."""

    def __init__(self, values: ValueTable, outputs: list[str]) -> None:
        self._values, self._outputs, self._builder = values, outputs, GraphBuilder()
        self.tensors: dict[str, int] = {}
        self._dequantized_constants: dict[str, Operand] = {}
        self._consumers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in values.nodes:
            for name in node.input:
                self._consumers[name].append(node)

    def build_graph(self) -> Graph:
        inputs = [
            self._add_tensor(name, self._find_consumer_quantization(name))
            for name in self._values.inputs
        ]
        for node in self._values.nodes:
            if node.output[0] in self.tensors:
                continue  # folded into the layer before it
            if node.op_type == DEQUANTIZE:
                self._dequantize(node)
            elif node.op_type == QUANTIZE:
                self._quantize(node)
            else:
                self._add_layer(node)
        outputs = [self._add_output(name) for name in self._outputs]
        if not (inputs and outputs):
            raise ValueError("the graph is not connected")
        return self._builder.build_graph(inputs, outputs)

    def _add_tensor(self, name: str, quantization: Quantization | None = None) -> int:
        value_type = self._values.types[name]
        # Converters from TensorFlow keep an image's channels last until the first Transpose.
        is_channels_last = value_type.shape[-1:] == (3,) and value_type.shape[1:2] > (4,)
        axes = "" if len(value_type.shape) != 4 else "NHWC" if is_channels_last else "NCHW"
        self.tensors[name] = self._builder.add_tensor(
            value_type.shape, value_type.dtype, quantization, name, axes
        )
        return self.tensors[name]

    def _find_consumer_quantization(self, name: str) -> Quantization | None:
        """Return the quantization of `name`'s DequantizeLinear, after any Transpose or Reshape."""
        while [node.op_type for node in self._consumers[name]] in (["Transpose"], ["Reshape"]):
            name = self._consumers[name][0].output[0]
        consumers = (node for node in self._consumers[name] if node.op_type == DEQUANTIZE)
        return next(map(self._values.get_quantization, consumers), None)

    def _get_operand(self, name: str) -> Operand:
        if name in self._dequantized_constants:
            return self._dequantized_constants[name]
        if (array := self._values.constants.get(name)) is not None:
            return Operand(array.shape, array.dtype, None, name, values=array)
        index = self.tensors[name]
        spec = self._builder.tensors[index]
        return Operand(spec.shape, spec.dtype, spec.quantization, name, index)

    def _add_operand(self, operand: Operand) -> int:
        if operand.values is not None:
            return self._builder.add_constant(operand.values, operand.quantization, operand.name)
        assert operand.index is not None
        return operand.index

    def _dequantize(self, node: onnx.NodeProto) -> None:
        source, quantization = self._get_operand(node.input[0]), self._values.get_quantization(node)
        if source.index is None:
            self._dequantized_constants[node.output[0]] = replace(source, quantization=quantization)
        elif source.quantization == quantization:
            self.tensors[node.output[0]] = source.index
        else:
            raise ModelError(
                f"{self._values.file_name} writes {node.input[0]!r:.80} with one scale and reads "
                "it with another; quantize the model again."
            )

    def _quantize(self, node: onnx.NodeProto) -> None:
        source, name = self._get_operand(node.input[0]), node.output[0]
        target_format = self._values.get_quantization(node), self._values.types[name].dtype
        if source.index is not None and (source.quantization, source.dtype) == target_format:
            self.tensors[name] = source.index
        else:
            self._builder.add_operator(
                "QUANTIZE", [self._add_operand(source)], [self._add_tensor(name, target_format[0])]
            )

    def _translate_node(self, node: onnx.NodeProto) -> TranslatedLayer | None:
        operands = [self._get_operand(name) if name else None for name in node.input]
        shapes = [self._values.types[name].shape for name in node.output if name]
        if node.op_type not in TRANSLATORS or node.domain not in ("", "ai.onnx"):
            return None
        try:
            return TRANSLATORS[node.op_type](
                OnnxNode(operands, get_attributes(node), shapes, self._values.opset)
            )
        except UnsupportedNodeError:
            return None

    def _add_layer(self, node: onnx.NodeProto) -> None:
        layer, names = self._translate_node(node), [name for name in node.output if name]
        if layer is None:
            operands = [self._add_operand(self._get_operand(name)) for name in node.input if name]
            self._builder.add_operator(
                node.op_type[:80], operands, [self._add_result(n) for n in names]
            )
            return
        if node.op_type in _FUSES_ACTIVATION and (fused := self._find_fused_activation(names[0])):
            names, options = [fused[0]], {**layer.options, "fused_activation_function": fused[1]}
            layer = replace(layer, options=options)
        input_quantization = layer.operands[layer.data_indices[0]].quantization
        outputs = [self._add_result(name, input_quantization) for name in names]
        layer = resolve_arithmetic(layer, [self._builder.tensors[index] for index in outputs])
        inputs = [self._add_operand(operand) for operand in layer.operands]
        self._builder.add_operator(layer.kind, inputs, outputs, **layer.options)

    def _find_fused_activation(self, name: str) -> tuple[str, str] | None:
        """Return the output name and kind of a ReLU between `name` and its QuantizeLinear."""
        consumers = self._consumers[name]
        if (
            len(consumers) != 1
            or name in self._outputs
            or consumers[0].op_type not in ("Relu", "Clip")
        ):
            return None
        result, bounds = consumers[0].output[0], consumers[0].input[1:]
        if not self._find_quantizer(result) or not all(
            n in self._values.constants for n in bounds if n
        ):
            return None
        operands = [Operand.from_values(0), *(self._get_operand(n) if n else None for n in bounds)]
        clamp = OnnxNode(operands, get_attributes(consumers[0]), (), self._values.opset)
        kind = TRANSLATORS[consumers[0].op_type](clamp).kind
        return (result, kind) if kind in ("RELU", "RELU6") else None

    def _find_quantizer(self, name: str) -> onnx.NodeProto | None:
        """Return the QuantizeLinear that is `name`'s only consumer. Duplicates count as one."""
        consumers = self._consumers[name]
        if name in self._outputs or any(node.op_type != QUANTIZE for node in consumers):
            return None
        types = self._values.types
        formats = {
            (self._values.get_quantization(node), types[node.output[0]]) for node in consumers
        }
        return consumers[0] if len(formats) == 1 else None

    def _add_result(self, name: str, input_quantization: Quantization | None = None) -> int:
        """Add a node's output. `input_quantization` applies if the node has integer outputs."""
        if quantizer := self._find_quantizer(name):
            index = self._add_tensor(quantizer.output[0], self._values.get_quantization(quantizer))
            self.tensors[name] = index
            return index
        holds_codes = self._values.types[name].dtype.kind in "iu"
        return self._add_tensor(
            name,
            (input_quantization or self._find_consumer_quantization(name)) if holds_codes else None,
        )

    def _add_output(self, name: str) -> int:
        if name not in self.tensors:
            return self._add_constant_output(name)
        index = self.tensors[name]
        if self._builder.tensors[index].dtype == self._values.types[name].dtype:
            return index
        self._builder.add_operator("DEQUANTIZE", [index], [self._add_tensor(name)])
        return self.tensors[name]

    def _add_constant_output(self, name: str) -> int:
        """Add a layer that copies a constant, such as a detector's priors, to the output `name`."""
        constant = self._get_operand(name)
        kind = "DEQUANTIZE" if constant.quantization else "RESHAPE"
        self._builder.add_operator(kind, [self._add_operand(constant)], [self._add_tensor(name)])
        return self.tensors[name]
