"""Tables that a spreadsheet has changed so that their numbers no longer give the tensor."""

import re

_MIN_VALUE_COUNT = 32
_ACCOUNTING_CELL = re.compile(rb'([,;\t\n] ?"?)\((\d[\d.]*+)\)(?="?(?:[,;\t\r\n]|\Z))')
_BOX_FIELD = re.compile(
    r"(?:c|center_?|centre_?)?([xy])(?:c|_?center|_?centre)?|([wh])(?:idth|eight)?"
)
_BOX_ORDERS = ("xywh", "yxhw")


def restore_minus_signs(block: bytes) -> bytes:
    """Convert the accounting format's (105) to -105, before a reader takes it for a list."""
    if b")" not in block or b"-" in block:
        return block
    return _ACCOUNTING_CELL.sub(rb"\1-\2", block)


def describe_ambiguous_table(heading: str, value_count: int) -> str:
    """Return why the table under the line `heading` cannot be read as a tensor, or ""."""
    if value_count < _MIN_VALUE_COUNT:
        return ""
    names = (name.strip(' "').lower() for name in re.split(r"[,;\t]", heading))
    matches = map(_BOX_FIELD.fullmatch, names)
    columns = "".join(match[1] or match[2] if match else "." for match in matches).strip(".")
    if sorted(columns.replace(".", "")) == sorted("xywh") and columns not in _BOX_ORDERS:
        return "has its box columns in another order than x, y, w, h; restore the tensor's order"
    return ""
