"""Incremental input for the log parser, for a log that is still being written.

The stream is cut where no dump or box frame can continue, and each segment goes through
`parse_log_text`, as a whole file does. The cuts do not depend on the size of the chunks.
"""

import re
from collections.abc import Iterator

from inspector.captures.boxes.parser import BoxLogParser
from inspector.captures.boxes.template import get_timed_pattern
from inspector.captures.dumps import BOXES_SLOT, FramePart, get_slots
from inspector.captures.options import CaptureOptions
from inspector.captures.reader import bind_track
from inspector.captures.text.log import find_last_dump, parse_log_text
from inspector.captures.text.segmentation import MIN_ORDER_FRAME_COUNT
from inspector.captures.text.terminal import normalize_line, normalize_log
from inspector.core import limits
from inspector.core.errors import InspectorError
from inspector.core.frame import Frame
from inspector.core.signature import Signature

# A line keeps the line ends before it, so that no cut separates CR from LF.
_LINE = re.compile(rb"[\r\n]*+[^\r\n]++")
# An output may be printed with a line and a timestamp for each value.
_MAX_BYTES_PER_OUTPUT_VALUE, _MAX_BYTES_PER_INPUT_VALUE = 64, 12
_EXTRA_FRAME_BYTES = 1 << 18


class LogStream:
    """Turns a log's bytes into frame parts, buffering at most twice the text of one frame."""

    def __init__(self, name: str, signature: Signature, options: CaptureOptions) -> None:
        self._name = name
        self._unterminated = bytearray()
        self._lines: list[bytes] = []
        self._buffered_bytes = self._line_offset = self._box_frame_count = 0
        self._dropped_line_count = self._finished_line_count = 0
        """The number of `_lines` up to the end of the last box frame."""
        self._has_new_lines = False
        self._options = options
        self._reset_box_parser()
        self.configure(signature, options)

    def configure(self, signature: Signature, options: CaptureOptions) -> None:
        """Use `signature` and `options` for all text that is not parsed yet."""
        has_new_template = options.box_line != self._options.box_line
        self._signature, self._options = signature, options
        if has_new_template:
            self._reset_box_parser()
            lines, self._lines = self._lines, []
            self._buffered_bytes = self._finished_line_count = 0
            for line in lines:
                self._add_line(line)
        frame_bytes = (
            _MAX_BYTES_PER_INPUT_VALUE * sum(spec.size for spec in signature.inputs)
            + _MAX_BYTES_PER_OUTPUT_VALUE * sum(spec.size for spec in signature.outputs)
            + _EXTRA_FRAME_BYTES
        )
        self._max_frame_bytes = min(frame_bytes, limits.LINE_LENGTH.maximum)

    def feed(self, data: bytes) -> Iterator[list[FramePart]]:
        """Yield the parts of each segment that `data` completes."""
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        text = (bytes(self._unterminated) + data[:end]) if end else b""
        if end:
            complete = text.rstrip(b"\r\n")
            self._unterminated[:] = text[len(complete) :]
            text = complete
        self._unterminated += data[end:]
        if len(self._unterminated) > 2 * self._max_frame_bytes:
            self._unterminated[:] = b"\n"  # too long to be a tensor
        for line in _LINE.findall(text):
            self._add_line(line)
            # The first frames are parsed together, since they determine the print order.
            if self._finished_line_count and self._box_frame_count >= MIN_ORDER_FRAME_COUNT:
                yield self._pop_lines(self._finished_line_count)
            if self._buffered_bytes > 2 * self._max_frame_bytes:
                yield self._pop_overflow()

    def flush_idle(self) -> list[FramePart]:
        """Return the parts that are certainly complete, as the board may pause within a dump."""
        has_new_lines, self._has_new_lines = self._has_new_lines, False
        if has_new_lines and not self._box_parser.in_frame:
            text = normalize_log(b"".join(self._lines), self._timed_pattern)
            if self._ends_with_outputs(parts := self._parse_text(text)):
                self._drop_lines(len(self._lines), text)
                return parts
        return self._pop_lines(self._finished_line_count) if self._finished_line_count else []

    def finish(self) -> list[FramePart]:
        """Return all remaining parts, at the end of the stream."""
        self._lines.append(bytes(self._unterminated))
        self._unterminated.clear()
        return self._pop_lines(len(self._lines))

    def _reset_box_parser(self) -> None:
        self._box_parser = BoxLogParser(self._options)
        self._timed_pattern = get_timed_pattern(self._options.box_line)
        keywords = (re.escape(keyword.encode()) for keyword in self._box_parser.keywords)
        self._keyword_pattern = re.compile(b"|".join(keywords))

    def _add_line(self, line: bytes) -> None:
        self._lines.append(line)
        self._buffered_bytes += len(line)
        self._has_new_lines = True
        parser = self._box_parser
        if parser.in_frame or self._keyword_pattern.search(line):
            text = normalize_line(line.decode(errors="replace"), self._timed_pattern)
            is_box_line, finished = parser.parse_line(
                text, len(self._lines) - 1 + self._dropped_line_count
            )
            if finished:
                # A frame without a closing line is ended by a line that belongs to the next.
                next_offset = parser.template_frame_offset
                if next_offset is None:
                    is_closing_line = is_box_line and not parser.in_frame
                    self._finished_line_count = len(self._lines) - (not is_closing_line)
                else:
                    self._finished_line_count = max(next_offset - self._dropped_line_count, 0)
                self._box_frame_count += len(finished)

    def _ends_with_outputs(self, parts: list[FramePart]) -> bool:
        """Return whether every output, and no damaged dump, follows the last boxes in `parts`."""
        box_indices = [index for index, part in enumerate(parts) if BOXES_SLOT in part.slots]
        tail = parts[max(box_indices, default=-1) + 1 :]
        output_keys = {spec.key for spec in self._signature.outputs}
        is_damaged = any(part.load().losses for part in tail[-len(output_keys) :])
        return bool(output_keys) and output_keys <= get_slots(tail) and not is_damaged

    def _pop_overflow(self) -> list[FramePart]:
        """Parse a full buffer except for its last dump, which may be unfinished."""
        if self._finished_line_count:
            return self._pop_lines(self._finished_line_count)
        text = normalize_log(b"".join(self._lines), self._timed_pattern)
        try:
            cut = find_last_dump(text, self._signature, self._options)
        except InspectorError:  # `_parse_text` reports it
            cut = 0
        if len(text) - cut > self._max_frame_bytes:
            cut = len(text) - 1
        parts = self._parse_text(text[: cut + 1])
        self._drop_lines(len(self._lines), text[: cut + 1])
        self._lines.append(text[cut:-1])
        self._buffered_bytes = len(self._lines[0])
        self._reset_box_parser()
        return parts

    def _pop_lines(self, line_count: int) -> list[FramePart]:
        text = normalize_log(b"".join(self._lines[:line_count]), self._timed_pattern)
        parts = self._parse_text(text)
        self._drop_lines(line_count, text)
        return parts

    def _drop_lines(self, line_count: int, normalized_text: bytes) -> None:
        del self._lines[:line_count]
        self._dropped_line_count += line_count
        self._buffered_bytes, self._finished_line_count = sum(map(len, self._lines)), 0
        # `normalize_log` adds a newline at each end.
        self._line_offset += normalized_text.count(b"\n") - 2

    def _parse_text(self, text: bytes) -> list[FramePart]:
        """Return the parts of `text`. An error becomes a loss, so that the stream continues."""
        signature, options = self._signature, self._options
        try:
            track = parse_log_text(text, self._name, signature, options, self._line_offset)
            return bind_track(track, signature, options)
        except InspectorError as error:
            return [FramePart.from_frame(Frame(losses=(str(error),)))]
