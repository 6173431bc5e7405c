"""The offsets of a log's box frames. A frame is parsed again each time it is loaded."""

import re
from array import array
from collections.abc import Iterator
from functools import partial
from heapq import heappop, heapreplace

from inspector.captures.boxes.dialects import DIALECTS
from inspector.captures.boxes.parser import (
    CONTIGUOUS_FRAME,
    BoxLogParser,
    create_lazy_frame,
)
from inspector.captures.boxes.template_parser import BOX_SLOTS, PartsWithOffsets
from inspector.captures.dumps import FramePart, FrameSeries
from inspector.captures.options import CaptureOptions
from inspector.captures.text.segmentation import mark_late_start
from inspector.core.frame import Frame

_NEXT_LINE = re.compile(rb"\s*+(.{0,200})")


class BoxIndex:
    """`text` is the result of `terminal.normalize_log`. Every offset is that of a newline in it."""

    def __init__(self, text: bytes, options: CaptureOptions) -> None:
        self._text, self._options = text, options
        # One byte is found far faster than a word, and a log of numbers lacks most letters.
        keywords = map(str.encode, BoxLogParser(options).keywords)
        self._keywords = [keyword for keyword in keywords if all(code in text for code in keyword)]
        typecode = "I" if len(text) < 1 << 32 else "Q"
        self.frame_offsets, self._span_bounds = array(typecode), array(typecode)
        span_start = 0
        for box_span, frames in self._scan_lines(0, len(text) - 1):
            self.frame_offsets.extend([offset for offset, _ in frames])
            if box_span:
                if box_span[0] > span_start:
                    self._span_bounds.extend((span_start, box_span[0]))
                span_start = box_span[1]
        self._span_bounds.extend((span_start, len(text) - 1))

    def get_frames(self) -> FrameSeries:
        def create_part(index: int) -> FramePart:
            return FramePart(BOX_SLOTS, partial(self._load_frame, index))

        return FrameSeries(len(self.frame_offsets), BOX_SLOTS, create_part)

    def iterate_other_spans(self) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each range of lines that are not about boxes."""
        bounds = iter(self._span_bounds)
        return zip(bounds, bounds, strict=True)

    def _load_frame(self, index: int) -> Frame:
        start, end, *_ = *self.frame_offsets[index : index + 2], len(self._text) - 1
        frame = next(frames[0][1] for _, frames in self._scan_lines(start, end) if frames).load()
        # If only the first frame lacks a heading, its first box lines may be missing too.
        if index == 0 and self._has_heading(end) and not self._has_heading(start):
            return mark_late_start(frame)
        return frame

    def _has_heading(self, offset: int) -> bool:
        match = _NEXT_LINE.match(self._text, offset)
        line = match[1].decode(errors="replace") if match else ""
        return any(
            dialect.box_pattern and dialect.start_pattern and dialect.start_pattern.search(line)
            for dialect in DIALECTS
        )

    def _scan_lines(
        self, cursor: int, end: int
    ) -> Iterator[tuple[tuple[int, int] | None, PartsWithOffsets]]:
        """Yield the span of each line about boxes, or None, with the frames that it completes.

        Only lines with a keyword are parsed, and the first line of what lies between them.
        """
        text, parser = self._text, BoxLogParser(self._options)
        upcoming = [(0, keyword) for keyword in self._keywords]
        while upcoming:
            offset, keyword = upcoming[0]
            if offset <= cursor:
                offset = text.find(keyword, cursor + 1, end)
                if offset > 0:
                    heapreplace(upcoming, (offset, keyword))
                else:
                    heappop(upcoming)
                continue
            start = text.rfind(b"\n", cursor, offset)
            if (
                start > cursor
                and parser.in_frame
                and (between := _NEXT_LINE.match(text, cursor, start))
            ):
                yield None, parser.parse_line(between[1].decode(errors="replace"))[1]
            if not (parser.in_frame or parser.follows_template) and (
                frame_match := CONTIGUOUS_FRAME.match(text, start)
            ):
                is_known, frames, cursor = (
                    True,
                    [(start, create_lazy_frame(frame_match[0]))],
                    frame_match.end(),
                )
            else:
                cursor = text.index(b"\n", offset)
                line = text[start:cursor].decode(errors="replace").strip()
                is_known, frames = parser.parse_line(line, start)
            yield (start, cursor) if is_known else None, frames
        if (
            parser.in_frame
            and end < len(text) - 1
            and (between := _NEXT_LINE.match(text, cursor, end))
        ):
            yield None, parser.parse_line(between[1].decode(errors="replace"))[1]
        yield None, parser.flush()
