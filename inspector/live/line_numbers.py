"""Conversion from the log parser's line numbers to the console's, which omit empty lines."""

import re
from array import array
from bisect import bisect_left

from inspector.captures.text.terminal import LineCounter, normalize_line_endings

_EMPTY_LINE = re.compile(rb"\n(?=\n)")


class EmptyLineIndex:
    def __init__(self) -> None:
        self._empty_line_numbers = array("Q")
        self._line_count = 0
        self._pending_line_endings = b"\n"

    def feed(self, data: bytes) -> None:
        text = self._pending_line_endings + data
        complete_text = text.rstrip(b"\r\n")  # the next chunk may continue a CR LF
        self._pending_line_endings = text[len(complete_text) :]
        text = normalize_line_endings(complete_text)
        counter = LineCounter(text, self._line_count)
        self._empty_line_numbers.extend(
            counter.get_line_number(match.start()) for match in _EMPTY_LINE.finditer(text)
        )
        self._line_count += text.count(b"\n")

    def to_console_line_number(self, line_number: int) -> int:
        return line_number - bisect_left(self._empty_line_numbers, line_number)
