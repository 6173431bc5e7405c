"""Search for .tflite files in memory. A flatbuffer stores no length, so its objects are walked."""

import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from inspector.core import limits
from inspector.model.tflite.table import read_field_offsets

# A .tflite starts with the offset of its root table, which is small, followed by the identifier.
_IDENTIFIER = re.compile(rb"TFL3(?<=[^\0]\0\0\0TFL3)")
_SCHEMA_VERSION = 3
_MAX_OBJECT_COUNT = 64 * limits.OPERATOR_COUNT.maximum
_BUFFER_ALIGNMENT = 16

# The reference fields of each table in the schema, by field index. An integer is the element size
# of a vector of scalars, a dict is a table, and a list is a vector of tables.
_STRING = 0
_QUANTIZATION = {0: 4, 1: 4, 2: 4, 3: 8}
_TENSOR = {0: 4, 3: _STRING, 4: _QUANTIZATION, 7: 4}
_OPERATOR = {1: 4, 2: 4, 4: {}, 5: 1, 7: 1, 8: 4}
_SUBGRAPH = {0: [_TENSOR], 1: 4, 2: 4, 3: [_OPERATOR], 4: _STRING}
_BUFFER = {0: 1}
_NAMED = {0: _STRING}
_SIGNATURE = {0: [_NAMED], 1: [_NAMED], 2: _STRING, 3: _STRING}
_MODEL = {
    1: [{1: _STRING}],
    2: [_SUBGRAPH],
    3: _STRING,
    4: [_BUFFER],
    5: 4,
    6: [_NAMED],
    7: [_SIGNATURE],
}


class _ExtentWalker:
    """`end` is the largest end offset of the objects visited so far."""

    def __init__(self, memory: memoryview) -> None:
        self._memory, self._object_count, self.end = memory, 0, 0

    def read_scalar(self, code: str, offset: int) -> int:
        if offset < 0:
            raise ValueError("negative offset")
        if offset + 8 > len(self._memory):
            self.end = max(self.end, offset + struct.calcsize(code))
        return int(struct.unpack_from(code, self._memory, offset)[0])

    def locate_fields(self, table: int) -> dict[int, int]:
        """Return the offset of each field that is present, by field index."""
        vtable = table - self.read_scalar("<i", table)
        vtable_size, table_size = self.read_scalar("<H", vtable), self.read_scalar("<H", vtable + 2)
        self.end = max(self.end, vtable + vtable_size, table + table_size)
        offsets = read_field_offsets(self._memory, vtable)
        return {index: table + offset for index, offset in enumerate(offsets) if offset}

    def visit_reference(self, reference: int, schema: Any) -> None:
        self._object_count += 1
        if self._object_count > _MAX_OBJECT_COUNT:
            raise ValueError("too many objects")
        target = reference + self.read_scalar("<I", reference)
        if isinstance(schema, Mapping):
            fields = self.locate_fields(target)
            for index in fields.keys() & schema.keys():
                self.visit_reference(fields[index], schema[index])
            if schema is _BUFFER and {1, 2} <= fields.keys():  # data after the flatbuffer
                self.end = max(self.end, sum(self.read_scalar("<Q", fields[i]) for i in (1, 2)))
            return
        length = self.read_scalar("<I", target)
        if isinstance(schema, list):
            for index in range(length):
                self.visit_reference(target + 4 + 4 * index, schema[0])
        size = (
            length + 1
            if schema == _STRING
            else length * (4 if isinstance(schema, list) else schema)
        )
        self.end = max(self.end, target + 4 + size)


def find_tflite_spans(memory: bytes) -> Iterator[range]:
    """Yield the byte range of each complete .tflite in `memory`, with any appended metadata."""
    offset = 0
    while identifier := _IDENTIFIER.search(memory, offset):
        start, offset = identifier.start() - 4, identifier.end()
        view = memoryview(memory)[start : start + limits.MODEL_BYTES.maximum]
        if size := _measure_flatbuffer(view):
            offset = _find_archive_end(memory, start + size)
            yield range(start, offset)


def measure_required_size(prefix: bytes) -> int:
    """Return a lower bound on the size of the .tflite that starts with `prefix`; 0 if corrupt.

    The result is at most `len(prefix)` only if `prefix` holds the whole model.
    """
    walker = _ExtentWalker(memoryview(prefix))
    try:
        with suppress(struct.error):
            walker.visit_reference(0, _MODEL)
    except ValueError:
        return 0
    return walker.end + -walker.end % 4


def _measure_flatbuffer(memory: memoryview) -> int:
    """Return the model's size, or 0 if it is none: an interpreter also contains the identifier."""
    walker = _ExtentWalker(memory)
    try:
        fields = walker.locate_fields(walker.read_scalar("<I", 0))
        if 2 not in fields or walker.read_scalar("<I", fields.get(0, -1)) != _SCHEMA_VERSION:
            return 0
        walker.visit_reference(0, _MODEL)
    except (struct.error, ValueError):
        return 0
    return min(walker.end + -walker.end % 4, len(memory)) if walker.end <= len(memory) else 0


def _find_archive_end(memory: bytes, offset: int) -> int:
    """Return the end of a zip archive that follows `offset`, or else `offset`."""
    start = memory.find(b"PK\3\4", offset, offset + _BUFFER_ALIGNMENT + 4)
    end_record = memory.find(b"PK\5\6", start) if start >= 0 else -1
    return min(end_record + 22, len(memory)) if end_record >= 0 else offset
