"""Reading flatbuffer tables by field index, several times faster than the generated accessors."""

from struct import unpack_from
from typing import Any

from inspector.model.tflite import fields

_MAX_FIELD_COUNT = 16


def read_field_offsets(content: bytes | memoryview, vtable: int) -> tuple[int, ...]:
    """Return each field's offset within its table, or 0 if it is absent."""
    if vtable < 0:
        raise ValueError("negative offset")
    field_count = min(unpack_from("<H", content, vtable)[0] // 2 - 2, _MAX_FIELD_COUNT)
    offsets = unpack_from(f"<{field_count}H", content, vtable + 4)
    return offsets + (0,) * (_MAX_FIELD_COUNT - field_count)


class Table:
    """Raises `struct.error` or `ValueError` for an offset or a length outside `content`."""

    __slots__ = ("content", "offsets", "position")

    def __init__(self, content: bytes, position: int) -> None:
        self.content, self.position = content, position
        self.offsets = read_field_offsets(
            content, position - unpack_from("<i", content, position)[0]
        )

    def read_scalar(self, field: int, code: str) -> int:
        """`code` is a `struct` format. An absent field is 0."""
        offset = self.offsets[field]
        return int(unpack_from(code, self.content, self.position + offset)[0]) if offset else 0

    def locate_target(self, field: int) -> int:
        """Return the position that a reference points to, or 0 if it is absent."""
        distance = self.read_scalar(field, "<I")
        return distance and self.position + self.offsets[field] + distance

    def locate_vector(self, field: int) -> tuple[int, int]:
        """Return the position of the first element, and the element count."""
        target = self.locate_target(field)
        return (target + 4, unpack_from("<I", self.content, target)[0]) if target else (0, 0)

    def read_vector(self, field: int, code: str, max_count: int = 1 << 20) -> tuple[Any, ...]:
        start, count = self.locate_vector(field)
        if count > max_count:
            raise ValueError("vector too long")
        return unpack_from(f"<{count}{code}", self.content, start)

    def read_bytes(self, field: int) -> memoryview:
        start, count = self.locate_vector(field)
        if start + count > len(self.content):
            raise ValueError("vector out of range")
        return memoryview(self.content)[start : start + count]

    def read_table(self, field: int) -> "Table | None":
        target = self.locate_target(field)
        return Table(self.content, target) if target else None

    def locate_tables(self, field: int) -> list[int]:
        start, _ = self.locate_vector(field)
        return [start + 4 * i + distance for i, distance in enumerate(self.read_vector(field, "I"))]


def read_root_table(content: bytes) -> Table:
    return Table(content, unpack_from("<I", content)[0])


def read_builtin_code(operator_code: Table) -> int:
    """Older files have only the 8-bit field."""
    narrow_code = operator_code.read_scalar(fields.CODE_DEPRECATED, "b")
    return max(narrow_code, operator_code.read_scalar(fields.CODE_BUILTIN, "<i"))
