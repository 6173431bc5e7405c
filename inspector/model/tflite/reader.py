"""Reading a .tflite file into a graph."""

import math
import struct
from typing import Any

import numpy as np

from inspector.core import limits
from inspector.core.errors import ModelError
from inspector.core.tensor import Array, Quantization, TensorSpec
from inspector.model.graph import ABSENT_INPUT, Graph, Operator, with_keys
from inspector.model.metadata import read_appended_metadata
from inspector.model.tflite import fields, schema
from inspector.model.tflite.aliases import link_updated_tensors
from inspector.model.tflite.table import Table, read_builtin_code, read_root_table

_MAX_INDEX_COUNT = 4096
_OPAQUE_DTYPE = np.dtype("V1")

# What the accessors raise when an offset or a length points outside the file.
_PARSE_ERRORS = (
    struct.error,
    IndexError,
    KeyError,
    ValueError,
    TypeError,
    OverflowError,
    AttributeError,
)


def read_tflite(content: bytes, name: str) -> Graph:
    try:
        return _read_graph(content, name)
    except _PARSE_ERRORS as error:
        raise ModelError(
            f"{name} is a corrupt or truncated .tflite file; copy or export it again."
        ) from error


def _read_graph(content: bytes, name: str) -> Graph:
    model = read_root_table(content)
    main = Table(content, model.locate_tables(fields.MODEL_SUBGRAPHS)[0])
    limits.OPERATOR_COUNT.check(main.locate_vector(fields.SUBGRAPH_OPERATORS)[1], name)
    tensor_positions = main.locate_tables(fields.SUBGRAPH_TENSORS)
    code_positions = model.locate_tables(fields.MODEL_OPERATOR_CODES)
    if max(len(tensor_positions), len(code_positions)) > 8 * limits.OPERATOR_COUNT.maximum:
        raise ValueError("more tensors than any graph within the limit can use")

    tensors, constants, buffer_positions = [], {}, model.locate_tables(fields.MODEL_BUFFERS)
    for index, position in enumerate(tensor_positions):
        tensor = Table(content, position)
        spec = _read_spec(tensor)
        limits.MODEL_TENSOR_VALUES.check(spec.size, f"A tensor of {name}")
        tensors.append(spec)
        values = _read_constant(buffer_positions, tensor, spec)
        if values is not None:
            constants[index] = values

    kinds = [_read_operator_kind(Table(content, position)) for position in code_positions]
    operators = tuple(
        _read_operator(index, Table(content, position), kinds)
        for index, position in enumerate(main.locate_tables(fields.SUBGRAPH_OPERATORS))
    )
    inputs, outputs = _read_indices(main, fields.INPUTS), _read_indices(main, fields.OUTPUTS)
    written = {*inputs, *outputs, *(tensor for op in operators for tensor in op.outputs)}
    read = {tensor for op in operators for tensor in op.inputs} - {ABSENT_INPUT}
    if not (inputs and outputs) or not all(0 <= i < len(tensors) for i in written | read):
        raise ValueError("tensor index out of range")
    if not all(op.outputs and (op.inputs or op.kind != "DEQUANTIZE") for op in operators):
        raise ValueError("an operator is not connected")
    labels, task = read_appended_metadata(content)
    graph = Graph(
        tuple(tensors), constants, operators, inputs, outputs, name, labels, content, task=task
    )
    return with_keys(link_updated_tensors(graph) if graph.is_compiled else graph)


def _read_indices(table: Table, field: int) -> tuple[int, ...]:
    return table.read_vector(field, "i", _MAX_INDEX_COUNT)


def _read_string(table: Table, field: int) -> str:
    return str(table.read_bytes(field)[:1024], errors="replace")


def _read_spec(tensor: Table) -> TensorSpec:
    shape = _read_indices(tensor, fields.TENSOR_SHAPE)
    if len(shape) > 8 or min(shape, default=0) < 0:
        raise ValueError("invalid shape")
    # Types that numpy lacks (strings, int4, resources) are opaque; no kernel accepts them.
    dtype = schema.DTYPES.get(tensor.read_scalar(fields.TENSOR_TYPE, "b"), _OPAQUE_DTYPE)
    table = tensor.read_table(fields.TENSOR_QUANTIZATION) if dtype.kind in "iu" else None
    quantization = _read_quantization(table, shape) if table else None
    axes = "NHWC" if len(shape) == 4 else ""
    return TensorSpec(
        "", shape, dtype, quantization, _read_string(tensor, fields.TENSOR_NAME), axes
    )


def _read_quantization(table: Table, shape: tuple[int, ...]) -> Quantization | None:
    scales = table.read_vector(fields.QUANTIZATION_SCALES, "f")
    if scales in ((), (0.0,)):
        return None
    # Some converters give a bias the axis of its weights; boards ignore that.
    axis = (
        table.read_scalar(fields.QUANTIZATION_AXIS, "<i") if min(len(shape), len(scales)) > 1 else 0
    )
    zero_points = table.read_vector(fields.QUANTIZATION_ZERO_POINTS, "q") or (0,)
    zero_points *= len(scales) if len(zero_points) == 1 else 1
    if len(zero_points) != len(scales) or (len(scales) > 1 and shape[axis] != len(scales)):
        raise ValueError("the scales do not fit their axis")
    has_large_zero_point = any(zero_points) and max(map(abs, zero_points)) >= 2**31
    if not math.isfinite(sum(scales)) or min(scales) < 0 or has_large_zero_point:
        raise ValueError("invalid scale or zero point")
    return Quantization(scales, zero_points, axis)


def _read_constant(buffer_positions: list[int], tensor: Table, spec: TensorSpec) -> Array | None:
    buffer_index = tensor.read_scalar(fields.TENSOR_BUFFER, "<I")
    if not buffer_index or spec.dtype.kind == "V":
        return None
    buffer = Table(tensor.content, buffer_positions[buffer_index])
    data = buffer.read_bytes(fields.BUFFER_DATA)
    # Large models keep their weights after the flatbuffer, at an offset above 1.
    if not data and (offset := buffer.read_scalar(fields.BUFFER_OFFSET, "<Q")) > 1:
        size = buffer.read_scalar(fields.BUFFER_SIZE, "<Q")
        data = np.frombuffer(tensor.content, np.uint8, size, offset).data
    if not data:
        return None if spec.size else np.zeros(spec.shape, spec.dtype)
    if len(data) != spec.nbytes and tensor.offsets[fields.TENSOR_SPARSITY]:
        return None
    return np.frombuffer(data, spec.dtype, spec.size).reshape(spec.shape)


def _read_operator_kind(code: Table) -> str:
    number = read_builtin_code(code)
    kind = schema.OPERATORS.get(number, f"BUILTIN_{number}")
    return _read_string(code, fields.CODE_CUSTOM) if kind == "CUSTOM" else kind


def _read_operator(index: int, operator: Table, kinds: list[str]) -> Operator:
    options = _read_options(operator)
    if custom := operator.read_bytes(fields.OPERATOR_CUSTOM_OPTIONS):
        options["custom"] = bytes(custom)
    kind = kinds[operator.read_scalar(fields.OPERATOR_CODE_INDEX, "<I")]
    inputs, outputs = (
        _read_indices(operator, fields.INPUTS),
        _read_indices(operator, fields.OUTPUTS),
    )
    return Operator(index, kind, inputs, outputs, options)


def _read_options(operator: Table) -> dict[str, Any]:
    """There are over a hundred tables of options, so these use the generated accessors."""
    name = schema.OPTION_TABLES.get(operator.read_scalar(fields.OPERATOR_OPTIONS_TYPE, "B"), "NONE")
    position = operator.locate_target(fields.OPERATOR_OPTIONS)
    if name == "NONE" or not position:
        return {}
    table = getattr(schema.import_table_module(name), name)()
    table.Init(operator.content, position)
    options: dict[str, Any] = {}
    for option, field in schema.get_option_fields(name).items():
        if hasattr(table, f"{field}AsNumpy"):
            if getattr(table, f"{field}Length")() > _MAX_INDEX_COUNT:
                raise ValueError("vector too long")
            vector = getattr(table, f"{field}AsNumpy")()  # 0 if it is omitted
            options[option] = () if isinstance(vector, int) else tuple(vector.tolist())
        else:
            value = getattr(table, field)()
            names = schema.ENUM_OPTIONS.get(option)
            options[option] = names[value] if names else value
    return options
