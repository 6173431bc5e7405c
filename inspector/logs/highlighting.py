"""Classification of a displayed line, by the parsers that read the log."""

import re
from enum import StrEnum
from functools import lru_cache

from inspector.captures.boxes.parser import BoxLogParser
from inspector.captures.boxes.template import compile_template, get_timed_pattern
from inspector.captures.boxes.unparsed import is_box_like
from inspector.captures.options import CaptureOptions
from inspector.captures.runtime_errors import find_runtime_error_in_line
from inspector.captures.text.terminal import DROPPED_MESSAGES, normalize_line
from inspector.live.ansi import to_plain_text

_ERROR = re.compile(
    r"^E \([\d:.]+\) |<err>|\[E(?:RR)?\]"
    r"|(?i:(?<!\b0 )(?<!\bno )\b(?:errors?|fail(?:ed|ure)?|fatal|panic|abort(?:ed)?|exception"
    r"|assert(?:ion)?|(?:hard|bus|usage|secure|memmanage) ?fault)\b(?! ?[=:] ?(?:0|none)\b))"
)


class LineKind(StrEnum):
    BOXES = "boxes"
    DUMP = "dump"
    ERROR = "error"
    UNPARSED = "unparsed"


@lru_cache(maxsize=2048)
def classify_line(text: str, box_line: str | None) -> LineKind | None:
    """Return the kind of a raw line outside any dump. `box_line` is the template in effect."""
    line = normalize_line(text, get_timed_pattern(box_line))
    if BoxLogParser(CaptureOptions(box_line=box_line)).parse_line(line)[0]:
        return LineKind.BOXES
    if box_line and any(
        pattern.search(line) for pattern in compile_template(box_line).line_patterns
    ):
        return LineKind.BOXES
    if (
        _ERROR.search(to_plain_text(text))
        or DROPPED_MESSAGES.search(line)
        or find_runtime_error_in_line(line, 0)
    ):
        return LineKind.ERROR
    return LineKind.UNPARSED if is_box_like(line) else None
