"""Detecting a model file's format from its content, and parsing it."""

import re

from inspector.core import limits
from inspector.core.errors import ModelError
from inspector.model.graph import Graph

# ModelProto field numbers, by protobuf wire type.
_VARINT_FIELDS = (1, 5)
_GRAPH_FIELD, _OPSET_FIELD = 7, 8
_LENGTH_DELIMITED_FIELDS = (2, 3, 4, 6, _GRAPH_FIELD, _OPSET_FIELD, 14, 20, 25, 26)
_VARINT = re.compile(rb"[\x80-\xff]{0,9}[\x00-\x7f]")


def is_tflite(content: bytes) -> bool:
    return content[4:8] == b"TFL3"


def is_onnx(content: bytes) -> bool:
    """Check the top-level protobuf fields, without importing onnx. ONNX has no magic number."""
    offset, fields = 0, set[tuple[int, int]]()
    while offset < len(content) and len(fields) < 10_000:
        tag, offset = _read_varint(content, offset)
        value, offset = _read_varint(content, offset)
        if tag & 7 == 2 and tag >> 3 in _LENGTH_DELIMITED_FIELDS:
            offset += value
        elif tag & 7 or tag >> 3 not in _VARINT_FIELDS:
            return False
        fields.add((tag >> 3, offset))
    return offset == len(content) and {_GRAPH_FIELD, _OPSET_FIELD} <= {
        number for number, _ in fields
    }


def _read_varint(content: bytes, offset: int) -> tuple[int, int]:
    """Return the varint's value and end offset. If it is truncated, the offset is past the end."""
    match = _VARINT.match(content, offset)
    if match is None:
        return 0, len(content) + 1
    return sum((byte & 127) << 7 * index for index, byte in enumerate(match[0])), match.end()


def is_model(content: bytes) -> bool:
    return is_tflite(content) or is_onnx(content)


def parse_model(content: bytes, name: str) -> Graph:
    limits.MODEL_BYTES.check(len(content), name)
    if is_tflite(content):
        from inspector.model.tflite.reader import read_tflite

        return read_tflite(content, name)
    # A truncated ONNX file still starts with its version field, and is reported as corrupt.
    if is_onnx(content) or (content[:1] == b"\x08" and name.lower().endswith(".onnx")):
        from inspector.model.onnx.reader import read_onnx

        return read_onnx(content, name)
    raise ModelError(f"{name} is not a model; open the .tflite or .onnx file that the board runs.")
