"""Writing a graph as a .tflite file."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite

from inspector.core.tensor import Array, TensorSpec
from inspector.model.graph import Graph, Operator
from inspector.model.tflite import schema

_TYPE_CODES = {dtype: code for code, dtype in schema.DTYPES.items()}
_OPERATOR_CODES = {name: code for code, name in schema.OPERATORS.items()}
_TABLES = {name.lower(): name for name in schema.OPTION_TABLES.values()}

# Operators whose options table is not named after them.
_SHARED_TABLES = {
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"), "Pool2DOptions"),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"), "ReducerOptions"),
    **dict.fromkeys(("MINIMUM", "MAXIMUM"), "MaximumMinimumOptions"),
    "L2_NORMALIZATION": "L2NormOptions",
}

# The version that brought int8 to an operator, where a runtime registers that one separately.
_INT8_VERSIONS = {"CONV_2D": 3, "DEPTHWISE_CONV_2D": 3, "FULLY_CONNECTED": 4, "TRANSPOSE_CONV": 3}


def write_tflite(graph: Graph) -> bytes:
    builder = flatbuffers.Builder(1024 + sum(values.nbytes for values in graph.constants.values()))
    buffers = [_write_table(builder, "Buffer")]
    tensors = []
    for index, spec in enumerate(graph.tensors):
        constant = graph.constants.get(index)
        tensors.append(_write_tensor(builder, index, spec, 0 if constant is None else len(buffers)))
        if constant is not None:
            buffers.append(
                _write_table(builder, "Buffer", Data=_write_aligned_bytes(builder, constant))
            )
    kinds = list(dict.fromkeys(operator.kind for operator in graph.operators))
    operators = [_write_operator(builder, op, kinds.index(op.kind)) for op in graph.operators]
    main = _write_table(
        builder,
        "SubGraph",
        Tensors=_write_table_vector(builder, tensors),
        Inputs=_write_vector(builder, graph.inputs),
        Outputs=_write_vector(builder, graph.outputs),
        Operators=_write_table_vector(builder, operators),
        Name=builder.CreateString("main"),
    )
    model = _write_table(
        builder,
        "Model",
        Version=3,
        OperatorCodes=_write_table_vector(
            builder, [_write_operator_code(builder, kind) for kind in kinds]
        ),
        Subgraphs=_write_table_vector(builder, [main]),
        Description=builder.CreateString("M55 Inspector"),
        Buffers=_write_table_vector(builder, buffers),
    )
    builder.Finish(model, schema.IDENTIFIER)
    return bytes(builder.Output())


def _write_table(builder: Any, table: str, /, **fields: Any) -> int:
    module = schema.import_table_module(table)
    getattr(module, f"{table}Start")(builder)
    for field, value in fields.items():
        getattr(module, f"{table}Add{field}")(builder, value)
    return int(getattr(module, f"{table}End")(builder))


def _write_table_vector(builder: Any, offsets: Sequence[int]) -> int:
    builder.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        builder.PrependUOffsetTRelative(offset)
    return int(builder.EndVector())


def _write_vector(builder: Any, values: Sequence[float], dtype: type = np.int32) -> int:
    return int(builder.CreateNumpyVector(np.array(values, dtype)))


def _write_aligned_bytes(builder: Any, values: Array) -> int:
    builder.Prep(16, values.nbytes)  # the schema forces this alignment on weights
    return int(builder.CreateByteVector(values.tobytes()))


def _write_tensor(builder: Any, index: int, spec: TensorSpec, buffer: int) -> int:
    fields = {}
    if spec.quantization:
        fields["Quantization"] = _write_table(
            builder,
            "QuantizationParameters",
            Scale=_write_vector(builder, spec.quantization.scales, np.float32),
            ZeroPoint=_write_vector(builder, spec.quantization.zero_points, np.int64),
            QuantizedDimension=spec.quantization.axis,
        )
    return _write_table(
        builder,
        "Tensor",
        Shape=_write_vector(builder, spec.shape),
        Type=_TYPE_CODES[spec.dtype],
        Buffer=buffer,
        Name=builder.CreateString(spec.name or spec.key or f"constant{index}"),
        **fields,
    )


def _write_operator_code(builder: Any, kind: str) -> int:
    code = _OPERATOR_CODES.get(kind, tflite.BuiltinOperator.CUSTOM)
    custom = {} if kind in _OPERATOR_CODES else {"CustomCode": builder.CreateString(kind)}
    return _write_table(
        builder,
        "OperatorCode",
        DeprecatedBuiltinCode=min(code, 127),
        BuiltinCode=code,
        Version=_INT8_VERSIONS.get(kind, 1),
        **custom,
    )


def _write_operator(builder: Any, operator: Operator, code_index: int) -> int:
    fields = {}
    options = dict(operator.options)
    if "custom" in options:
        fields["CustomOptions"] = builder.CreateByteVector(options.pop("custom"))
    default_table = f"{operator.kind.replace('_', '').lower()}options"
    table = _SHARED_TABLES.get(operator.kind) or _TABLES.get(default_table)
    if table and options:
        names = schema.get_option_fields(table)
        stored = {
            names[name]: _encode_option(builder, name, value) for name, value in options.items()
        }
        fields["BuiltinOptions"] = _write_table(builder, table, **stored)
        fields["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, table)
    return _write_table(
        builder,
        "Operator",
        OpcodeIndex=code_index,
        Inputs=_write_vector(builder, operator.inputs),
        Outputs=_write_vector(builder, operator.outputs),
        **fields,
    )


def _encode_option(builder: Any, name: str, value: Any) -> Any:
    if isinstance(value, tuple | list):
        return _write_vector(builder, value)
    if name in schema.ENUM_OPTIONS:
        return next(
            code for code, enum_name in schema.ENUM_OPTIONS[name].items() if enum_name == value
        )
    return value
