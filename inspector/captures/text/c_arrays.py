"""Reader for C source files that hold tensors or images as arrays."""

import re
from typing import Literal

import numpy as np

from inspector.captures.dumps import Dump, Track
from inspector.captures.text.selection import MIN_VALUE_COUNT
from inspector.core.c_source import CArray, CSource
from inspector.core.errors import InspectorError
from inspector.core.signature import Signature

_STANDALONE_NUMBER = re.compile(rb"(?<![\w.])\d")
_MAX_PACKED_PIXEL = 0xFFFFFF


def read_c_arrays(content: bytes, name: str, signature: Signature) -> Track | None:
    """Return one dump per numeric array, or None if `content` is a log rather than source."""
    source = CSource(content, name)
    if _has_log_lines(source):
        return None
    width, height = map(source.evaluate_macro, (rb"(?i)width|cols$|_w$", rb"(?i)height|rows$|_h$"))
    image_size = (width, height) if width and height else None
    # Shorter arrays are shapes, scales or `{0}`.
    min_count = min([MIN_VALUE_COUNT, *(spec.size for spec in signature.outputs)])
    return [
        _create_dump(array, name, image_size)
        for array in source.arrays
        if not array.is_string_list
        and (array.initializer.count(b",") + 1 >= min_count or b"\\" in array.initializer)
    ] or None


def _has_log_lines(source: CSource) -> bool:
    """Return whether a line outside the arrays has a box's four numbers, but is not a statement."""
    offsets = [0, *(offset for array in source.arrays for offset in array.span), len(source.code)]
    return any(
        len(_STANDALONE_NUMBER.findall(line)) >= 4
        and not (line.endswith((b";", b",", b"{", b"=")) or line.startswith(b"#"))
        for start, end in zip(offsets[::2], offsets[1::2], strict=True)
        for line in map(bytes.strip, source.code[start:end].split(b"\n"))
    )


def _create_dump(array: CArray, file_name: str, image_size: tuple[int, int] | None) -> Dump:
    location, labels = array.location, (array.name, file_name)
    try:
        values = array.read_values()
    except InspectorError as error:
        damage = error.summary.removeprefix(f"{location} ")
        placeholder = np.zeros(array.initializer.count(b","), np.uint8)
        return Dump(location, "numbers", placeholder, labels, damage=damage, is_printed=True)
    is_memory = values.dtype.kind == "u" and (
        values.itemsize <= 2 or values.max() > _MAX_PACKED_PIXEL
    )
    kind: Literal["memory", "numbers", "array"]
    if is_memory and (values.ndim == 1 or values.itemsize > 1):
        kind, values = "memory", values.ravel().view(np.uint8)
    else:
        kind = "numbers" if values.ndim == 1 else "array"
    return Dump(
        location,
        kind,
        values,
        labels,
        is_printed=True,
        is_declared_unsigned=is_memory,
        image_size=image_size,
    )
