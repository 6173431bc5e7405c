"""Readers for bytes printed as text: GDB's C strings, Python's bytes literals, and base64."""

import base64
import binascii
import re

import numpy as np

from inspector.captures.text.fragments import DumpFragment, ParseContext, create_damaged_fragment
from inspector.core import limits
from inspector.core.c_syntax import unescape_bytes

_GDB_PART = re.compile(
    rb'"(?P<string>(?:[^"\\\n]++|\\.)*+)"'
    rb"|'(?P<char>(?:[^'\\\n]++|\\.)++)' <repeats (?P<times>\d{1,10}) times>"
    rb"|<incomplete sequence (?P<incomplete>(?:\\\d{1,3})++)>"
    rb"|<repeats (?P<rows>\d{1,10}) times>"
    rb"|(?P<elided>\.\.\.)"
    rb"|[\s,{}]++"
    rb"|(?P<stray>.)"
)


def read_gdb_string(block: bytes, context: ParseContext) -> list[DumpFragment]:
    """Read a string or an array of strings. GDB omits one trailing zero from each.

    It also drops a valid character just before an incomplete sequence, so a string that ends in one
    and is a byte short cannot be restored.
    """
    printed = block.partition(b"=")[2].strip()
    is_nested = printed.startswith(b"{")
    rows: list[list[bytes]] = [[]]
    kinds, total = set(), 0
    for part in _GDB_PART.finditer(printed):
        kind = "char" if part.lastgroup == "times" else part.lastgroup
        kinds.add(kind)
        if kind == "stray" or kind == ("char" if is_nested else "rows"):
            return [
                create_damaged_fragment(
                    "is a string from GDB that cannot be split (p/d prints numbers)", block
                )
            ]
        if is_nested and kind == "string":
            rows.append([])
        if kind in ("string", "char", "incomplete", "rows"):
            content = b"".join(rows[-1]) if kind == "rows" else unescape_bytes(part[kind])
            repeat_count = int(part["times"] or part["rows"] or 1)
            total += max(len(content), 1) * repeat_count
            limits.TENSOR_VALUES.check(total, "A printed array")
            if kind == "rows":
                rows += [[content]] * (repeat_count - 1)
            else:
                rows[-1].append(content * repeat_count)
    strings = [b"".join(row) for row in rows[is_nested:]]
    can_restore_zero = not kinds & {"elided", "incomplete"}
    max_length = max(map(len, strings), default=0)
    content = b"".join(
        row + b"\0" * (can_restore_zero and len(row) == max_length - 1) for row in strings
    )
    fragment = DumpFragment(
        "memory", np.frombuffer(content, np.uint8), starts_dump=True, is_elided="elided" in kinds
    )
    fragment.is_open_ended = can_restore_zero and not is_nested
    if "incomplete" in kinds:
        fragment.suspected_cause = (
            "GDB drops the character before an <incomplete sequence>, unlike with p/d"
        )
    return [fragment]


def read_bytes_literals(block: bytes, context: ParseContext) -> list[DumpFragment]:
    literals = re.findall(rb"""\bb(['"])(.*)\1""", block)
    rows = [unescape_bytes(literal) for _, literal in literals]
    values = np.frombuffer(b"".join(rows), np.uint8)
    return [DumpFragment("memory", values, np.array([len(row) for row in rows]))]


def read_base64(block: bytes, context: ParseContext) -> list[DumpFragment]:
    head, *others = block.split(b"\n")[1:]
    *label, first = re.split(rb"[^\w+/=]|=(?=[\w+/])", head.rstrip(b"\"' \t,}"))
    try:
        content = base64.b64decode(b"".join([first, *others]).rstrip(b"= \t") + b"==")
    except binascii.Error:
        return [create_damaged_fragment("is base64 with characters missing", block)]
    name = b" ".join(label).decode(errors="replace").strip()
    return [DumpFragment("memory", np.frombuffer(content, np.uint8), label=name)]
