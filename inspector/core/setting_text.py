"""Parsing and formatting the settings that users type into a field or after a flag."""

import math
import re
import tomllib
from contextlib import suppress
from typing import Any

from inspector.core.errors import ProfileError
from inspector.core.pipeline import TABLES
from inspector.core.tables import is_numeric_field

_GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_SIZE = re.compile(
    r"(?i)\s*(0x[0-9a-f]{1,16}|\d{1,19}(?:[,_]\d{3}){0,6}(?:\.\d{1,9})?)"
    r"\s*([kmg]?)(?:i?b|bytes)?\s*"
)


def parse_number(text: str, prefer_thousands: bool = False) -> int | float:
    """Parse a finite number, such as "0.5", "0,5", "−3", "1e3", "0x20" or "1,000,000".

    A whole number is returned as an int. The comma of "1,024" could separate either decimals or
    thousands, so it raises `ProfileError` unless `prefer_thousands` is set.
    """
    digits = text.strip().replace("−", "-")
    if _GROUPED_NUMBER.fullmatch(digits):
        if digits.count(",") == 1 and "." not in digits and not prefer_thousands:
            alternatives = f"{digits.replace(',', '')} or {digits.replace(',', '.')}"
            raise ProfileError(f"{digits} could be {alternatives}; type the one that you mean.")
        digits = digits.replace(",", "")
    with suppress(ValueError):
        if len(digits) <= 40:
            return int(digits, 0)
    with suppress(ValueError):
        if math.isfinite(value := float(digits.replace(",", "."))):
            return int(value) if value.is_integer() else value
    raise ProfileError(f"{text!r:.40} is not a number; type one such as 0.5.")


def parse_numbers(text: str) -> list[float]:
    """Parse a list such as "[1, 84, 756]" or "320 × 240". Every comma is a separator."""
    return [parse_number(token) for token in re.split(r"[\s,;x×*\[\]()]+", text.lower()) if token]


def parse_size(size: int | str, description: str) -> int:
    """Return the bytes in 4096, "0x1000" or "32.5 KB". K is 1,024, as in a linker script."""
    if match := _SIZE.fullmatch(str(size)):
        with suppress(ProfileError):
            number = parse_number(match[1], prefer_thousands=True)
            if match[2] or isinstance(number, int):
                return int(number * (1 << 10 * " kmg".index(match[2].lower() or " ")))
    raise ProfileError(
        f'{description} cannot be {size!r:.60}: give bytes, or a size like "512 KB".'
    )


def parse_setting(key: str, text: str) -> object:
    """Parse `text` by the type of the dotted `key`. The caller validates the result.

    Anything but a pipeline key's numbers is read as a TOML value, or else as a bare string.
    """
    if key == "head.anchors":
        from inspector.core.anchors import parse_anchors

        return parse_anchors(text)
    table_name, _, name = key.partition(".")
    if table := TABLES.get(table_name):
        if is_numeric_field(table, name):
            return parse_number(text.strip("\"' "))
        if is_numeric_field(table, name, as_tuple=True):
            return parse_numbers(text)
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text.strip()


def format_setting(key: str, value: Any) -> str:
    """Return the numeric `value` as text that `parse_setting` accepts for `key`."""
    if value is None:
        return ""
    if not isinstance(value, tuple):
        return f"{value:.9g}"
    if key == "head.anchors":
        return " ".join(
            "[" + ",  ".join(format_setting("", pair) for pair in grid) + "]" for grid in value
        )
    return (" × " if key == "input.size" else ", ").join(
        format_setting("", element) for element in value
    )
