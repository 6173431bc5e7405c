"""Reader for a log or recording that contains probe protocol lines."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from inspector.captures.dumps import LocatedFrames, LogSpan
from inspector.captures.probe import protocol
from inspector.captures.probe.protocol import ANY_VERSION, LINE, LINE_PREFIX, has_valid_crc
from inspector.captures.text.terminal import convert_to_utf8, normalize_line_endings
from inspector.core.errors import CaptureError
from inspector.core.frame import Frame, UnparsedLines
from inspector.core.signature import Signature
from inspector.core.tensor import Tensor

if TYPE_CHECKING:
    from inspector.captures.probe.assembler import ProbeFrame

_FRAME_START = re.compile(LINE.pattern.replace(b"[A-Za-z]", b"F"))


def _parse_frames(content: bytes, signature: Signature | None) -> list["ProbeFrame"]:
    from inspector.captures.probe.assembler import ProbeFrame
    from inspector.captures.probe.stream import ProbeParser

    parser = ProbeParser(signature)
    events = [*parser.feed(content), *parser.finish()]
    return [event for event in events if isinstance(event, ProbeFrame)]


def has_probe_lines(content: bytes) -> bool:
    return any(map(has_valid_crc, ANY_VERSION.finditer(convert_to_utf8(content))))


def read_probe(content: bytes, name: str, signature: Signature | None) -> Sequence[Frame]:
    """Return the frames of a log or recording. Each is assembled on access."""
    content = convert_to_utf8(content)
    frames = _ProbeLogFrames(content, name, signature)
    if frames:
        return frames
    first = next(filter(has_valid_crc, ANY_VERSION.finditer(content)), None)
    if first and int(first[2]) != protocol.VERSION:
        raise CaptureError(f"{name}: {protocol.format_version_error(int(first[2]))}")
    raise CaptureError(
        f"{name} holds lines from the probe, but no frame; record until the board has run once."
    )


def merge_reruns(runs: Sequence["ProbeFrame"]) -> "ProbeFrame":
    """Merge the reruns of one layer search into a frame with all checksums and windows."""
    tensors: dict[str, Tensor] = {}
    checksums: dict[str, int] = {}
    for run in runs:
        checksums = {**run.checksums, **checksums}
        for key, new in run.tensors.items():
            old = tensors.get(key)
            if run.checksums.get(key, checksums.get(key)) != checksums.get(key):
                continue  # other bytes than in the first run
            if old is None or new.valid is None or old.spec != new.spec:
                tensors[key] = new
            elif old.valid is not None:
                valid = old.valid | new.valid
                values = np.where(new.valid, new.values, old.values)
                tensors[key] = Tensor(new.spec, values, None if valid.all() else valid)
    losses = tuple(dict.fromkeys(loss for run in runs for loss in run.losses))
    return replace(runs[0], tensors=tensors, checksums=checksums, losses=losses)


class _ProbeLogFrames(LocatedFrames):
    def __init__(self, content: bytes, name: str, signature: Signature | None) -> None:
        @lru_cache(maxsize=2)
        def parse_range(start: int, end: int) -> list["ProbeFrame"]:
            return _parse_frames(content[start:end], signature)

        self._parse_range, self._content, self._name = parse_range, content, name
        self._line_cursor = 0, 0
        """A byte offset, and the number of lines before it."""
        self._frame_ranges: list[tuple[int, int, int | None]] = []
        """Each frame's byte range and its index within that range; None merges the range."""
        frame_starts = [
            (match.start(), int(match[2], 16), int(match[3], 16), not match[5].endswith(b" 0"))
            for match in filter(has_valid_crc, _FRAME_START.finditer(content))
        ]
        bounds = [(0, -2, -2, False), *frame_starts, (len(content), -2, -2, False)]
        input_checksum = None
        for (start, line, frame, is_rerun), (end, next_line, next_frame, _) in pairwise(bounds):
            # Only a range with a loss or a reset in it has to be parsed to count its frames.
            is_contiguous = (
                next_frame == frame + 1
                and content.count(LINE_PREFIX, start, end) == next_line - line
            )
            count = 1 if is_contiguous else len(parse_range(start, end))
            previous_checksum, input_checksum = input_checksum, None
            if is_rerun and count == 1 and not parse_range(start, end)[0].fault_registers:
                input_checksum = parse_range(start, end)[0].checksums.get("input")
            if input_checksum is not None and input_checksum == previous_checksum:
                self._frame_ranges[-1] = self._frame_ranges[-1][0], end, None
            else:
                self._frame_ranges += [(start, end, index) for index in range(count)]

    def __len__(self) -> int:
        return len(self._frame_ranges)

    def get_spans(self, index: int) -> tuple[LogSpan, ...]:
        line_number = self._count_lines_before(self._frame_ranges[index][0]) + 1
        return (LogSpan(self._name, line_number, line_number),)

    def _count_lines_before(self, offset: int) -> int:
        cursor, line_count = self._line_cursor
        between = self._content[min(cursor, offset) : max(cursor, offset)]
        line_count += normalize_line_endings(between).count(b"\n") * (1 if offset > cursor else -1)
        self._line_cursor = offset, line_count
        return line_count

    def get_item(self, index: int) -> Frame:
        start, end, index_in_range = self._frame_ranges[index]
        frames = self._parse_range(start, end)
        frame = merge_reruns(frames) if index_in_range is None else frames[index_in_range]
        if (
            frame.boxes is None
            and not frame.losses
            and (unparsed := self._find_unparsed(start, end))
        ):
            return replace(frame, unparsed=unparsed)
        return frame

    def _find_unparsed(self, start: int, end: int) -> UnparsedLines | None:
        """Search the lines that the firmware printed between the probe's lines."""
        from inspector.captures.boxes.unparsed import find_unparsed_text

        text = LINE.sub(b"", self._content[start:end])
        unparsed = None if text.isspace() else find_unparsed_text(text, self._name)
        if unparsed is None:
            return None
        line_count = self._count_lines_before(start)
        return replace(unparsed, first_line_number=line_count + unparsed.first_line_number)
