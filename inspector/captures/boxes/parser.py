"""Incremental parsing of the box lines in a log, for both files and live links."""

import re
from dataclasses import dataclass, field, replace
from functools import partial

from inspector.captures.boxes.dialects import DIALECTS, M55, BoxDialect
from inspector.captures.boxes.template import get_timed_pattern, parse_boxes
from inspector.captures.boxes.template_parser import (
    BOX_SLOTS,
    CORRUPT_LINE_MESSAGE,
    MAX_BOX_LINE_CHARS,
    PartsWithOffsets,
    TemplateParser,
    format_dropped_message,
)
from inspector.captures.dumps import FramePart
from inspector.captures.options import CaptureOptions
from inspector.captures.text.terminal import normalize_line
from inspector.core.frame import Frame

_KEYWORD_DIALECTS = [(keyword, dialect) for dialect in DIALECTS for keyword in dialect.keywords]
_COUNT_NAMES = {"thr": "threshold_code", "above": "above", "cand": "candidates", "kept": "kept"}
_HEAD_KINDS = {8: "yolov8", 2: "yolov2"}
CONTIGUOUS_FRAME = re.compile(
    rb"(?:\nCASE [!-~]++ kind=[ -~]*+)?(?:\n *+BOX cls=[-0-9 =qxywh]++)*+\nDONE(?=\n)"
)
"""A frame of CASE, BOX and DONE lines with nothing between them."""


@dataclass(slots=True)
class _PendingBoxFrame:
    """A frame under construction. `rows` stay text, which takes less memory than boxes."""

    dialect: BoxDialect
    offset: int
    heading: re.Match[str] | None = None
    rows: list[str] = field(default_factory=list)
    losses: tuple[str, ...] = ()
    is_closed: bool = False


class BoxLogParser:
    """Takes one line at a time, and returns the frames that each line completes.

    A frame has `boxes` unless its only line was corrupt; `losses` lists what is missing.
    """

    def __init__(self, options: CaptureOptions | None = None) -> None:
        box_line, space = (options.box_line, options.box_space) if options else (None, None)
        self._template_parser = TemplateParser(box_line, space) if box_line else None
        self._timed_pattern = get_timed_pattern(box_line)
        self.follows_template = False
        """Whether the last box line matched the template, so that a DONE closes its frame."""
        self._pending: _PendingBoxFrame | None = None
        self._last_row: re.Match[str] | None = None

    @property
    def keywords(self) -> list[str]:
        """The substrings of all box-related lines. Any other line can only end a frame."""
        keywords = self._template_parser.keywords if self._template_parser else []
        return [*keywords, *(keyword for keyword, _ in _KEYWORD_DIALECTS), "messages dropped"]

    @property
    def in_frame(self) -> bool:
        parser = self._template_parser
        return self._pending is not None or (parser is not None and parser.in_frame)

    @property
    def template_frame_offset(self) -> int | None:
        """The offset of the open frame of template lines, whose first box may span lines."""
        return self._template_parser.frame_offset if self._template_parser else None

    def feed(self, line: str) -> list[Frame]:
        """Parse a raw line, which may have terminal prefixes, and return the completed frames."""
        _, finished = self.parse_line(normalize_line(line, self._timed_pattern))
        return [part.load() for _, part in finished]

    def finish(self) -> list[Frame]:
        """Return the frame that is still open at the end of the log."""
        return [part.load() for _, part in self.flush()]

    def parse_line(self, line: str, offset: int = 0) -> tuple[bool, PartsWithOffsets]:
        """Return whether the normalized `line` is box-related, and the completed lazy frames."""
        parser, pending = self._template_parser, self._pending
        if parser is None:
            return self._parse_dialect_line(line, offset)
        is_known, finished = parser.parse_line(line, offset)
        if is_known:
            if pending and not (pending.rows or pending.losses):
                self._pending = None  # a dialect's heading above the template's lines
            self.follows_template = True
            return True, [*self._flush_dialect(), *finished]
        if self.follows_template and line == "DONE":
            self.follows_template = False
            return True, [*finished, *parser.flush()]
        is_known, dialect_finished = self._parse_dialect_line(line, offset)
        if is_known:
            self.follows_template = False
            finished += parser.flush()
        return is_known, [*finished, *dialect_finished]

    def flush(self) -> PartsWithOffsets:
        finished = self._template_parser.flush() if self._template_parser else []
        return [*finished, *self._flush_dialect()]

    def _parse_dialect_line(self, line: str, offset: int) -> tuple[bool, PartsWithOffsets]:
        is_short = len(line) <= MAX_BOX_LINE_CHARS
        for keyword, dialect in _KEYWORD_DIALECTS:
            if keyword not in line:
                continue
            if dialect.box_pattern and is_short and (row := dialect.box_pattern.search(line)):
                return True, self._add_box(dialect, row, offset)
            if (
                dialect.start_pattern
                and (is_short or dialect.parse_frame)
                and (heading := dialect.start_pattern.search(line))
            ):
                return True, self._open_frame(dialect, heading, offset)
            if dialect.end_pattern and dialect.end_pattern.search(line):
                return True, self._close_frame(dialect, offset)
        return False, self._handle_other_line(line, offset)

    def _flush_dialect(self) -> PartsWithOffsets:
        pending, self._pending, self._last_row = self._pending, None, None
        return (
            []
            if pending is None
            else [(pending.offset, FramePart(BOX_SLOTS, partial(_build_frame, pending)))]
        )

    def _add_box(self, dialect: BoxDialect, row: re.Match[str], offset: int) -> PartsWithOffsets:
        finished = []
        if self._pending and (
            self._pending.dialect is not dialect or self._is_new_frame(dialect, row)
        ):
            finished = self._flush_dialect()
        if self._pending is None:
            self._pending = _PendingBoxFrame(dialect, offset)
        self._pending.rows.append(row[0])
        self._last_row = row
        return finished

    def _is_new_frame(self, dialect: BoxDialect, row: re.Match[str]) -> bool:
        last = self._last_row
        if last is None or dialect.always_prints_end:
            return False
        # Without NMS, equal lines follow one another within a frame too.
        is_repeated = (
            row[0] == last[0] and self._pending is not None and len(self._pending.rows) == 1
        )
        return dialect.is_sorted_by_score and (
            float(row["score"]) > float(last["score"]) or is_repeated
        )

    def _open_frame(
        self, dialect: BoxDialect, heading: re.Match[str], offset: int
    ) -> PartsWithOffsets:
        if dialect.parse_frame:
            return [
                *self._flush_dialect(),
                (offset, FramePart(BOX_SLOTS, partial(dialect.parse_frame, heading.string))),
            ]
        pending = self._pending
        if (
            pending
            and pending.heading
            and not pending.rows
            and pending.heading[0][:4] != heading[0][:4]
        ):
            return []  # the second line of a heading in two lines
        finished = self._flush_dialect()
        self._pending = _PendingBoxFrame(dialect, offset, heading)
        return finished

    def _close_frame(self, dialect: BoxDialect, offset: int) -> PartsWithOffsets:
        if self._pending is None and dialect.always_prints_end:
            self._pending = _PendingBoxFrame(
                dialect, offset
            )  # a frame with no boxes and no heading
        if self._pending is None or self._pending.dialect is not dialect:
            return []
        self._pending.is_closed = True
        return self._flush_dialect()

    def _handle_other_line(self, line: str, offset: int) -> PartsWithOffsets:
        if self._pending is None and "BOX cls=" in line:
            self._pending = _PendingBoxFrame(M55, offset)
        pending = self._pending
        if pending is None or not line:
            return []
        if dropped_message := format_dropped_message(line):
            pending.losses += (dropped_message,)
        elif _is_corrupt_line(pending.dialect, line):
            pending.losses = tuple(dict.fromkeys((*pending.losses, CORRUPT_LINE_MESSAGE)))
            return []
        is_delimited = pending.heading or pending.dialect.always_prints_end
        return [] if is_delimited else self._flush_dialect()


def create_lazy_frame(lines: bytes) -> FramePart:
    """Return a part that parses `lines`, a match of `CONTIGUOUS_FRAME`, when it is loaded."""
    return FramePart(BOX_SLOTS, partial(_read_frame, lines))


def _read_frame(lines: bytes) -> Frame:
    parser = BoxLogParser()
    finished = [
        part
        for line in lines.decode().split("\n")
        for _, part in parser.parse_line(line.strip())[1]
    ]
    return finished[-1].load()


def _is_corrupt_line(dialect: BoxDialect, line: str) -> bool:
    keyword = dialect.keywords[0]
    return (len(keyword) > 3 and keyword in line) or (dialect.always_prints_end and " h=" in line)


def _build_frame(pending: _PendingBoxFrame) -> Frame:
    assert pending.dialect.box_pattern
    rows = filter(None, map(pending.dialect.box_pattern.search, pending.rows))
    boxes = parse_boxes([row.groupdict() for row in rows], pending.dialect.space)
    heading = pending.heading.groupdict() if pending.heading else {}
    pairs = re.findall(r"(\w+)=(-?\d{1,9})\b", heading.get("fields", ""))
    header_values = {key: int(value) for key, value in pairs}
    counts = {
        name: header_values[key] for key, name in _COUNT_NAMES.items() if key in header_values
    }
    losses = list(pending.losses)
    if counts.get("kept", len(pending.rows)) != len(pending.rows):
        losses.append(
            f"The board kept {counts['kept']} boxes, but the log has {len(pending.rows)}."
        )
    elif pending.dialect.always_prints_end and not pending.is_closed and "kept" not in counts:
        losses.append("The log has no DONE after these boxes, so some may be missing.")
    boxes = replace(
        boxes,
        preset=pending.dialect.preset,
        settings=_extract_settings(header_values),
        counts=counts,
    )
    name = heading.get("name", "")
    return Frame(name, boxes=boxes, losses=tuple(losses), board_name=name or None)


def _extract_settings(header_values: dict[str, int]) -> dict[str, object]:
    settings: dict[str, object] = {}
    if header_values.get("kind") in _HEAD_KINDS:
        settings["head.kind"] = _HEAD_KINDS[header_values["kind"]]
    if 0 <= header_values.get("conf", -1) <= 100:
        settings["postprocess.conf"] = header_values["conf"] / 100
    if "agn" in header_values:
        settings["postprocess.agnostic"] = bool(header_values["agn"])
    return settings
