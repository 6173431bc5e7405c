"""Incremental parser that turns a byte stream into text lines, frames and replies."""

import re
from dataclasses import dataclass, replace
from zlib import crc32

from inspector.captures.boxes.parser import BoxLogParser
from inspector.captures.options import CaptureOptions
from inspector.captures.probe import protocol as probe_lines
from inspector.captures.probe.assembler import FrameBuilder
from inspector.captures.probe.binding import bind_probe_frame
from inspector.captures.probe.protocol import (
    ANY_VERSION,
    LINE,
    LINE_PREFIX,
    has_valid_crc,
    parse_unsigned,
)
from inspector.captures.text.terminal import normalize_log
from inspector.core.frame import Frame
from inspector.core.signature import Signature

MAX_LINE_BYTES = 1 << 20
"""An unterminated line is emitted in chunks of this size."""

_NO_START_MESSAGE = "The start of this frame is missing."

_LINE_FRAGMENT = re.compile(rb"@P1 [0-9a-f]|\*[0-9a-f]{8}$")


@dataclass(frozen=True)
class ProbeReply:
    """The board's reply to a request; `status` 0 means success."""

    request_id: int
    status: int
    input_bytes: int


@dataclass(frozen=True)
class BoardStarted:
    """The event that the probe library sends after a reset."""

    firmware_id: str | None


ProbeEvent = str | Frame | ProbeReply | BoardStarted
"""A `str` is a line that is not the probe's, without its ending. Empty lines are dropped."""


@dataclass
class StreamCounters:
    """Totals for one stream. `lost` lines never arrived, and `damaged` ones failed their CRC."""

    bytes: int = 0
    text_lines: int = 0
    probe_lines: int = 0
    lost: int = 0
    damaged: int = 0


class ProbeParser:
    """Parses a stream into events that do not depend on how the stream is chunked.

    Boxes printed as text count only inside a probe frame, and only if that frame has no boxes.
    """

    def __init__(
        self, signature: Signature | None = None, options: CaptureOptions | None = None
    ) -> None:
        self.counters = StreamCounters()
        self._signature = signature
        self._pending = bytearray()
        self._events: list[ProbeEvent] = []
        self._frame: FrameBuilder | None = None
        self._next_line: int | None = None
        self._consecutive_damaged_count = 0
        self._has_reported_version = False
        self._is_start_missing = False
        self._box_parser = BoxLogParser(options)
        self._printed_frames: list[Frame] = []
        self.has_frames = False

    @property
    def partial_line(self) -> str:
        """The start of an unterminated line, such as a prompt."""
        return bytes(self._pending[:1000]).partition(b"@P")[0].decode(errors="replace")

    def feed(self, data: bytes) -> list[ProbeEvent]:
        self.counters.bytes += len(data)
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if end:
            for line in (bytes(self._pending) + data[:end]).splitlines():
                while len(line) > MAX_LINE_BYTES:
                    self._parse_line(line[:MAX_LINE_BYTES])
                    line = line[MAX_LINE_BYTES:]
                if line:
                    self._parse_line(line)
            self._pending.clear()
        self._pending += data[end:]
        while len(self._pending) > MAX_LINE_BYTES:
            self._parse_line(bytes(self._pending[:MAX_LINE_BYTES]))
            del self._pending[:MAX_LINE_BYTES]
        events, self._events = self._events, []
        return events

    def finish(self) -> list[ProbeEvent]:
        """Flush the last line and any truncated frame at the end of the stream."""
        remainder = bytes(self._pending)
        self._pending.clear()
        # A probe line that the end of the stream truncates is neither text nor damage.
        if LINE.search(remainder) or not (
            LINE_PREFIX in remainder or LINE_PREFIX.startswith(remainder)
        ):
            self._parse_line(remainder)
        self._close_frame("The capture stops before the end of this frame.")
        return self.feed(b"")

    def _parse_line(self, line: bytes) -> None:
        cursor = 0
        if b"@P" in line:
            # A lost line ending joins two lines, and the second is still good.
            for match in LINE.finditer(line):
                covered, number, frame, kind, fields, crc = match.groups()
                if crc32(covered) == int(crc, 16):
                    if match.start() > cursor:
                        self._handle_adjacent_text(line[cursor : match.start()])
                    self._handle_probe_line(int(number, 16), int(frame, 16), kind, fields.split())
                    cursor = match.end()
        if not cursor:
            self._handle_text(line)
        elif cursor < len(line):
            self._handle_adjacent_text(line[cursor:])

    def _handle_adjacent_text(self, text: bytes) -> None:
        """Handle text on the same line as a probe line: a timestamp or an unterminated printf."""
        if normalize_log(text).strip():
            self._handle_text(text)

    def _handle_text(self, text: bytes) -> None:
        if b"*" in text and (match := ANY_VERSION.search(text)) and has_valid_crc(match):
            if not self._has_reported_version and int(match[2]) != probe_lines.VERSION:
                self._events.append(probe_lines.format_version_error(int(match[2])))
                self._has_reported_version = True
        elif LINE_PREFIX in text or (
            self._next_line is not None and b"*" in text and _LINE_FRAGMENT.search(text)
        ):
            self.counters.damaged += 1
            self._consecutive_damaged_count += 1
        else:
            self.counters.text_lines += 1
            line = text.decode(errors="replace")
            self._events.append(line)
            if self._frame and (frames := self._box_parser.feed(line)):
                self._printed_frames = [*self._printed_frames, *frames][:2]

    def _handle_probe_line(self, number: int, frame: int, kind: bytes, fields: list[bytes]) -> None:
        if kind.islower():  # one of our own requests, echoed
            return
        self.counters.probe_lines += 1
        missing_count = 0
        if number != self._next_line:
            missing_count = self._count_missing_lines(number)
        self._next_line, self._consecutive_damaged_count = (number + 1) & 0xFFFFFFFF, 0
        if self._frame and (frame != self._frame.number or kind in b"FH"):
            self._close_frame("The end of this frame is missing.")
        try:
            if kind == b"H":
                self._events.append(BoardStarted(None if fields[0] == b"-" else fields[0].decode()))
            elif kind == b"A":
                self._events.append(ProbeReply(*(parse_unsigned(fields[i]) for i in range(3))))
            else:
                self._handle_frame_line(frame, kind, fields, missing_count)
        except (ValueError, IndexError):
            self.counters.damaged += 1
            if self._frame:
                self._frame.missing_line_count += 1

    def _count_missing_lines(self, number: int) -> int:
        """Return the count of lines missing before line `number`; 0 for the first line seen."""
        if self._next_line is None:
            return 0
        if number < self._next_line:
            self._close_frame("The board was reset before the end of this frame.")
        missing_count = number - self._next_line if number > self._next_line else number
        self.counters.lost += max(0, missing_count - self._consecutive_damaged_count)
        return missing_count

    def _handle_frame_line(
        self, frame: int, kind: bytes, fields: list[bytes], missing_count: int
    ) -> None:
        if self._frame is None:
            self._frame, self.has_frames = FrameBuilder(frame), True
            self._is_start_missing = kind not in b"FX"
        else:
            self._frame.missing_line_count += missing_count
        if kind == b"E":
            self._close_frame(
                _NO_START_MESSAGE if self._is_start_missing else "",
                is_start_missing=self._is_start_missing,
            )
        else:
            self._frame.add_line(kind, fields)

    def _close_frame(self, truncation_reason: str, is_start_missing: bool = False) -> None:
        if self._frame is None:
            return
        frame = self._frame.build(truncation_reason)
        if is_start_missing:
            frame = replace(frame, is_start_missing=True)
        printed = [*self._printed_frames, *self._box_parser.finish()]
        if frame.boxes is None and len(printed) == 1 and not (frame.losses or printed[0].losses):
            frame = replace(frame, boxes=printed[0].boxes)
        self._events.append(bind_probe_frame(frame, self._signature) if self._signature else frame)
        self._frame, self._printed_frames = None, []
