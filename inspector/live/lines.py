"""The lines of the console: the board's text, and the inspector's annotations."""

import time
from datetime import datetime
from typing import NamedTuple

MAX_SCROLLBACK_LINES = 100_000
"""The console's limit. The recording has every line."""
MAX_DISPLAYED_LINE_LENGTH = 2000


class LogLine(NamedTuple):
    """A console line. `time` is its arrival in seconds since the epoch.

    `is_annotation` marks a line written by the inspector rather than the board. `number` counts
    the board's text lines from 1, and is 0 for any other line.
    """

    time: float
    text: str
    is_annotation: bool = False
    number: int = 0

    @property
    def time_text(self) -> str:
        return datetime.fromtimestamp(self.time).time().isoformat("milliseconds")


def create_annotation(text: str) -> LogLine:
    return LogLine(time.time(), text, True)
