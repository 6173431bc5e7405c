"""Shape inference and constant folding for an ONNX graph."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from inspector.core import limits
from inspector.core.errors import ModelError
from inspector.core.tensor import Array, Quantization

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"

# What exporters leave in a graph to compute shapes and grids, or to lay out weights.
_FOLDABLE_OPERATORS = frozenset(
    {"Add", "Sub", "Mul", "Div", "Floor", "Ceil", "Equal", "Where", "Cast", "Range", "Identity"}
    | {"Concat", "Gather", "Slice", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Expand"}
    | {"Constant", "ConstantOfShape", "Shape", QUANTIZE}
)
_MAX_SHAPE_CONSTANT_SIZE = 64  # a constant up to this long may be a shape or a list of axes


@dataclass(frozen=True)
class ValueType:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


@dataclass(eq=False)
class ValueTable:
    """A graph's types and constants by value name, and the `nodes` left after constant folding."""

    file_name: str
    opset: int
    inputs: list[str] = field(default_factory=list)
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    types: dict[str, ValueType] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)

    def add(self, name: str, value_type: ValueType) -> None:
        if name in self.types or len(value_type.shape) > 8 or min(value_type.shape, default=0) < 0:
            raise ValueError("a value is written twice, or has an invalid shape")
        limits.MODEL_TENSOR_VALUES.check(
            math.prod(value_type.shape), f"A tensor of {self.file_name}"
        )
        self.types[name] = value_type

    def add_constant(self, name: str, array: Array) -> None:
        self.add(name, ValueType(array.shape, array.dtype))
        self.constants[name] = array

    def get_quantization(self, node: onnx.NodeProto) -> Quantization:
        """Return the parameters of a QuantizeLinear or DequantizeLinear `node`."""
        source, *names = filter(None, node.input)
        options = get_attributes(node)
        if options.get("block_size") or not all(name in self.constants for name in names):
            raise ModelError(
                f"{self.file_name} is quantized dynamically or in blocks; quantize it statically, "
                "in the QDQ format."
            )
        scales = self.constants[names[0]].astype(np.float32).ravel()
        stored_zero_points = self.constants[names[1]].astype(np.int64).ravel() if names[1:] else 0
        shape = self.types[source].shape
        axis = range(len(shape))[options.get("axis", 1)] if scales.size > 1 else 0
        matches_axis = scales.size == 1 or scales.size == shape[axis]
        if not (matches_axis and np.isfinite(scales).all() and scales.min() > 0):
            raise ValueError("invalid scale")
        zero_points = np.broadcast_to(stored_zero_points, scales.shape).tolist()
        return Quantization(tuple(scales.tolist()), tuple(zero_points), axis)


def get_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    values = {element.name: helper.get_attribute_value(element) for element in node.attribute}
    return {name: v.decode() if isinstance(v, bytes) else v for name, v in values.items()}


def infer_values(model: onnx.ModelProto, file_name: str, image_size: tuple[int, ...]) -> ValueTable:
    """Infer all types and fold constants. `image_size` (height, width) fills a dynamic input."""
    opset = max(
        element.version for element in model.opset_import if element.domain in ("", "ai.onnx")
    )
    values = ValueTable(file_name, opset)
    for tensor in model.graph.initializer:
        values.add_constant(tensor.name, _read_array(tensor, file_name))
    for entry in model.graph.input:
        if entry.name not in values.constants:
            values.add(entry.name, _get_input_type(entry, file_name, image_size))
            values.inputs.append(entry.name)
    declared = {
        element.name: element.type for element in (*model.graph.value_info, *model.graph.output)
    }
    folded_bytes = 0
    for node in model.graph.node:
        for attribute in node.attribute:
            _reject_external_data(attribute.t, file_name)
        types = _infer_output_types(values, node, declared)
        for name, value_type in types.items():
            values.add(name, value_type)
        is_constant = node.op_type == "Shape" or all(n in values.constants for n in node.input if n)
        if is_constant and node.op_type in _FOLDABLE_OPERATORS:
            folded_bytes += sum(math.prod(t.shape) * t.dtype.itemsize for t in types.values())
            limits.FOLDED_CONSTANT_BYTES.check(folded_bytes, file_name)
            name = node.output[0]
            result = np.asarray(_fold_constant(values, node), types[name].dtype)
            values.constants[name] = result.reshape(types[name].shape)
        else:
            values.nodes.append(node)
    return values


def _reject_external_data(tensor: onnx.TensorProto, file_name: str) -> None:
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise ModelError(
            f"{file_name} keeps its weights in another file, which is never read; save it as one "
            "file, with onnx.save(onnx.load(path), new_path)."
        )


def _read_array(tensor: onnx.TensorProto, file_name: str) -> Array:
    _reject_external_data(tensor, file_name)
    limits.MODEL_TENSOR_VALUES.check(math.prod(tensor.dims), f"A tensor of {file_name}")
    return numpy_helper.to_array(tensor)


def _get_input_type(
    entry: onnx.ValueInfoProto, file_name: str, image_size: tuple[int, ...]
) -> ValueType:
    tensor = entry.type.tensor_type
    default_shape = (1, 3, *image_size) if len(tensor.shape.dim) == 4 and image_size else (1,)
    sizes = [max(dim.dim_value, 0) for dim in tensor.shape.dim]
    shape = tuple(
        n or (default_shape[axis] if axis < len(default_shape) else 0)
        for axis, n in enumerate(sizes)
    )
    if not shape or 0 in shape:
        raise ModelError(
            f"{file_name} has a dynamic input size; export it with the board's fixed size."
        )
    return ValueType(shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type))


def _infer_output_types(
    values: ValueTable, node: onnx.NodeProto, declared: Mapping[str, onnx.TypeProto]
) -> dict[str, ValueType]:
    input_types = {name: values.types[name] for name in node.input if name}
    if node.op_type in (QUANTIZE, DEQUANTIZE):  # most of a model's nodes, and in any domain
        dtype: np.dtype[Any] = np.dtype(np.float32)
        if node.op_type == QUANTIZE:
            declared_type = get_attributes(node).get("output_dtype") or onnx.TensorProto.UINT8
            zero_point_type = input_types.get("".join(node.input[2:]))
            dtype = (
                zero_point_type.dtype
                if zero_point_type
                else helper.tensor_dtype_to_np_dtype(declared_type)
            )
        return {node.output[0]: ValueType(input_types[node.input[0]].shape, dtype)}
    inferred = (
        _run_shape_inference(values, node, input_types) if node.domain in ("", "ai.onnx") else {}
    )
    types = {}
    for name in filter(None, node.output):
        value_type = _to_static_type(inferred.get(name)) or _to_static_type(declared.get(name))
        if value_type is None:
            raise ModelError(
                f"{values.file_name} has a {node.op_type:.40} whose result has no fixed shape; "
                "export it with fixed sizes and without NMS, and quantize it in the QDQ format."
            )
        types[name] = value_type
    return types


def _run_shape_inference(
    values: ValueTable, node: onnx.NodeProto, input_types: Mapping[str, ValueType]
) -> Mapping[str, onnx.TypeProto]:
    if not onnx.defs.has(node.op_type, values.opset):
        return {}
    types = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(t.dtype), t.shape)
        for name, t in input_types.items()
    }
    shape_constants = {
        name: numpy_helper.from_array(values.constants[name], name)
        for name in input_types
        if name in values.constants and values.constants[name].size <= _MAX_SHAPE_CONSTANT_SIZE
    }
    schema = onnx.defs.get_schema(node.op_type, values.opset)
    imports = [helper.make_opsetid("", values.opset)]
    return shape_inference.infer_node_outputs(
        schema, node, types, shape_constants, opset_imports=imports
    )


def _to_static_type(proto: onnx.TypeProto | None) -> ValueType | None:
    if proto is None or not proto.tensor_type.HasField("shape"):
        return None
    dims = proto.tensor_type.shape.dim
    if not all(dim.HasField("dim_value") for dim in dims):
        return None
    dtype = helper.tensor_dtype_to_np_dtype(proto.tensor_type.elem_type)
    return ValueType(tuple(dim.dim_value for dim in dims), dtype)


def _fold_constant(values: ValueTable, node: onnx.NodeProto) -> Any:
    options = get_attributes(node)
    if node.op_type == "Shape":
        return values.types[node.input[0]].shape[options.get("start") : options.get("end")]
    if node.op_type == "Constant" and "value" in options:
        return _read_array(options["value"], values.file_name)
    from onnx.reference import ReferenceEvaluator

    feeds = {name: values.constants[name] for name in node.input if name}
    inputs, outputs = (
        [onnx.ValueInfoProto(name=name) for name in names] for names in (feeds, node.output)
    )
    node_graph = helper.make_graph([node], "constant", inputs, outputs)
    with np.errstate(all="ignore"):
        (result,) = ReferenceEvaluator(node_graph, opsets={"": values.opset}).run(None, feeds)
    return result
