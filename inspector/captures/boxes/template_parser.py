"""Incremental parsing of the lines that a `box_line` template describes, and their framing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from inspector.captures.boxes.template import (
    BoxSpace,
    compile_template,
    parse_boxes,
    parse_timestamp,
)
from inspector.captures.dumps import BOXES_SLOT, FramePart
from inspector.captures.text.terminal import DROPPED_MESSAGES
from inspector.core.frame import Frame

MAX_BOX_LINE_CHARS = 1000
MAX_LIST_LINE_CHARS = 100_000
CORRUPT_LINE_MESSAGE = "A box line is truncated or corrupt."
BOX_SLOTS = frozenset([BOXES_SLOT])
PartsWithOffsets = list[tuple[int, FramePart]]
"""Frame parts, each with the byte offset of its first line."""

_NOUN = r"(?:objects?|detections?|dets|box(?:es)?|faces?|persons?|people)(?:\(s\))?"
_COUNT_LINE = re.compile(
    rf"(?i)(?:(?<![\w.#])(\d{{1,4}}|no) {_NOUN}(?: found| detected)?(?: in [\d.]+ ?ms)?"
    rf"|(?<![a-z]){_NOUN}(?: found| detected|[ _]count)? ?[=:] ?(\d{{1,4}}|none)"
    r"|\b(nothing) detected)\W*$"
)
_COUNT_KEYWORDS = (
    *("bject", "etect", "dets", " box", "oxes", "eople", "ersons", "aces"),
    *("1 person", "0 person", "o person", "1 face", "0 face", "o face", "(s)"),
)
_COUNT_KEYWORD = re.compile("|".join(map(re.escape, _COUNT_KEYWORDS)))
_INTERMEDIATE_COUNT = re.compile(r"(?i)nms|raw|cand|before|max|limit|total|anchor|track|heap|gc\b")
_DIGIT = re.compile(r"\d")


def parse_box_count(line: str) -> int | None:
    """Return the count in a line such as "3 objects" or "no detections"; else None."""
    match = _COUNT_LINE.search(line[-100:])
    if match is None or _INTERMEDIATE_COUNT.search(line):
        return None
    count = match[1] or match[2] or match[3]
    return int(count) if count.isdecimal() else 0


def format_dropped_message(line: str) -> str | None:
    """Return the loss that a logger's "messages dropped" line states; None for other lines."""
    dropped = DROPPED_MESSAGES.search(line)
    return f"The logger dropped {dropped[1]} messages, which may be boxes." if dropped else None


@dataclass(slots=True)
class _PendingFrame:
    """`rows` holds the fields of each box, and `expected_count` the count that the log stated."""

    offset: int
    has_heading: bool = False
    expected_count: int | None = None
    rows: list[dict[str, str]] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)


class TemplateParser:
    """A frame ends at a heading, a count, or a change of {frame}, {index} or {time}.

    With none of these, any other line ends it.
    """

    def __init__(self, box_line: str, space: BoxSpace | None) -> None:
        self._template, self._space = compile_template(box_line), space
        names = {name for pattern in self._template.line_patterns for name in pattern.groupindex}
        self._is_delimited = not names.isdisjoint(("frame", "index", "time"))
        self._pending: _PendingFrame | None = None
        self._row: dict[str, str] = {}
        self._row_line_count = self._row_offset = 0
        self._uncounted_row_count = 0
        """The size of the last frame, if the line with its count may still follow."""

    @property
    def keywords(self) -> list[str]:
        return [*self._template.keywords, *_COUNT_KEYWORDS]

    @property
    def in_frame(self) -> bool:
        return self._pending is not None or self._row_line_count > 0

    @property
    def frame_offset(self) -> int | None:
        return self._pending.offset if self._pending else None

    def parse_line(self, line: str, offset: int) -> tuple[bool, PartsWithOffsets]:
        """Return whether the normalized `line` is box-related, and the completed lazy frames."""
        template = self._template
        if not line:
            return False, []
        if template.is_list:
            if (frame := self._parse_list(line, offset)) is not None:
                return True, [*self.flush(), self._create_part(frame)]
        elif len(line) <= MAX_BOX_LINE_CHARS:
            finished = None
            if template.heading and template.heading.search(line):
                finished = self.flush()
                self._pending = _PendingFrame(offset, True, parse_box_count(line))
            if (completed := self._parse_box_line(line, offset)) is not None:
                return True, [*finished, *completed] if finished else completed
            if finished is not None:
                return True, finished
        if _COUNT_KEYWORD.search(line):
            count = parse_box_count(line)
            if count is not None and not (template.is_list and count):
                return True, self._add_count(count, offset)
        return False, self._handle_other_line(line)

    def flush(self) -> PartsWithOffsets:
        self._discard_partial_row()
        pending, self._pending = self._pending, None
        if pending is None:
            return []
        self._uncounted_row_count = len(pending.rows) if pending.expected_count is None else 0
        return [self._create_part(pending)]

    def _parse_list(self, line: str, offset: int) -> _PendingFrame | None:
        assert self._template.heading
        heading = self._template.heading.search(line) if len(line) <= MAX_LIST_LINE_CHARS else None
        if heading is None:
            return None
        items, pattern = line[heading.end() :], self._template.line_patterns[0]
        frame = _PendingFrame(offset, rows=[match.groupdict() for match in pattern.finditer(items)])
        opening = heading[0].rstrip()[-1:]
        closing = {"[": "]", "(": ")"}.get(opening, "")
        if not frame.rows:
            is_empty = items.startswith(closing) if closing else not _DIGIT.search(items)
            return frame if is_empty and opening else None
        remainder = pattern.sub("", items)
        separators, found_closing, _ = remainder.partition(closing or "\n")
        if _DIGIT.search(separators) or (closing and not found_closing):
            frame.losses.append(CORRUPT_LINE_MESSAGE)
        return frame

    def _parse_box_line(self, line: str, offset: int) -> PartsWithOffsets | None:
        """Return the completed frames, or None if `line` is no part of a box."""
        patterns = self._template.line_patterns
        match = patterns[self._row_line_count].search(line)
        if match is None and self._row_line_count and (match := patterns[0].search(line)):
            self._discard_partial_row()
        if match is None:
            return None
        if not self._row_line_count:
            self._row, self._row_offset = {}, offset
        self._row |= match.groupdict()
        self._row_line_count = (self._row_line_count + 1) % len(patterns)
        if self._row_line_count:
            return []
        rows = [self._row]
        if len(patterns) == 1 and match.end() < len(line):  # further boxes on the same line
            rows += map(
                re.Match.groupdict, patterns[0].finditer(line[match.end() :].lstrip(" ,;|"))
            )
        return self._add_rows(rows, self._row_offset)

    def _discard_partial_row(self) -> None:
        if self._row_line_count:
            self._pending = self._pending or _PendingFrame(self._row_offset)
            self._pending.losses.append(CORRUPT_LINE_MESSAGE)
            self._row_line_count = 0

    def _add_rows(self, rows: list[dict[str, str]], offset: int) -> PartsWithOffsets:
        finished, pending, row = [], self._pending, rows[0]
        if pending and pending.rows and self._is_new_frame(pending, row):
            finished, pending = self.flush(), None
        pending = self._pending = pending or _PendingFrame(offset)
        if "index" in row:
            previous_index = int(pending.rows[-1]["index"]) if pending.rows else 0
            if int(row["index"]) > previous_index + 1:
                pending.losses.append("The box indices have a gap, so a box line may be missing.")
        pending.rows += rows
        return (
            [*finished, *self.flush()] if len(pending.rows) == pending.expected_count else finished
        )

    def _is_new_frame(self, pending: _PendingFrame, row: Mapping[str, str]) -> bool:
        last = pending.rows[-1]
        if "frame" in row:
            return row["frame"] != last["frame"]
        if "index" in row:
            return int(row["index"]) <= int(last["index"])
        if "time" not in row or pending.has_heading or pending.expected_count:
            return False
        gap = abs(parse_timestamp(row["time"]) - parse_timestamp(last["time"]))
        return gap > self._template.max_time_gap

    def _add_count(self, count: int, offset: int) -> PartsWithOffsets:
        """A count may precede its frame's boxes or follow them."""
        pending = self._pending
        if pending and pending.expected_count is None and len(pending.rows) == count:
            pending.expected_count = count
            return self.flush()
        if pending and pending.has_heading and pending.expected_count is None:
            pending.expected_count = count
            return []
        if pending is None and 0 < count == self._uncounted_row_count:
            self._uncounted_row_count = 0
            return []
        finished = self.flush()
        self._pending = _PendingFrame(offset, expected_count=count)
        return finished if count else [*finished, *self.flush()]

    def _handle_other_line(self, line: str) -> PartsWithOffsets:
        pending, template = self._pending, self._template
        # In indented JSON, these lines separate the boxes of one frame.
        if pending is None or self._row_line_count or line in ("},", "{"):
            return []
        keyword = template.keywords[-1]
        if dropped_message := format_dropped_message(line):
            pending.losses.append(dropped_message)
        elif (template.first_key and template.first_key in line) or (
            len(keyword) > 3 and keyword in line and re.search(rf"\b{keyword}\b", line)
        ):
            pending.losses.append(CORRUPT_LINE_MESSAGE)
            return []
        is_open = self._is_delimited or pending.has_heading or pending.expected_count
        return [] if is_open else self.flush()

    def _create_part(self, pending: _PendingFrame) -> tuple[int, FramePart]:
        return pending.offset, FramePart(BOX_SLOTS, partial(self._build_frame, pending))

    def _build_frame(self, pending: _PendingFrame) -> Frame:
        template = self._template
        boxes = parse_boxes(pending.rows, self._space, template.score_scale, template.is_normalized)
        losses = tuple(dict.fromkeys(pending.losses))
        if pending.expected_count not in (None, len(pending.rows)):
            losses += (
                f"The board counted {pending.expected_count} boxes, but the log has "
                f"{len(pending.rows)}.",
            )
        return Frame(boxes=boxes, losses=losses)
