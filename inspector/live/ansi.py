"""Converts a log line with ANSI escape sequences to plain or styled text."""

import re
from typing import TYPE_CHECKING

from inspector.captures.text.terminal import ESCAPE_SEQUENCE

if TYPE_CHECKING:
    from rich.style import Style

_SPLITTER = re.compile(f"({ESCAPE_SEQUENCE.pattern.decode()})")
_CONTROL_REPLACEMENTS = dict.fromkeys([*range(9), *range(10, 32), *range(127, 160)], "\ufffd")


def to_plain_text(line: str) -> str:
    """Return `line` without escape sequences, and with U+FFFD for each control character."""
    return line if line.isprintable() else _SPLITTER.sub("", line).translate(_CONTROL_REPLACEMENTS)


def split_styled_spans(line: str) -> list[tuple[str, "Style"]]:
    """Return the spans of `to_plain_text(line)`, each with its style.

    Every line starts with the default style, since the line that resets a style may be lost.
    """
    from rich.ansi import AnsiDecoder

    decoder, spans = AnsiDecoder(), []
    for index, token in enumerate(_SPLITTER.split(line)):
        if index % 2 == 0 and token:
            spans.append((token.translate(_CONTROL_REPLACEMENTS), decoder.style))
        elif token.endswith("m"):
            decoder.decode_line(token)
    return spans
