"""An opened log file. Only the offsets of its lines are stored, and a line is decoded on access."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from inspector.captures.probe.protocol import LINE_PREFIX
from inspector.captures.text.terminal import convert_to_utf8, normalize_line_endings
from inspector.core.progress import Progress
from inspector.live.ansi import to_plain_text
from inspector.live.lines import MAX_DISPLAYED_LINE_LENGTH, LogLine
from inspector.logs.buffers import LineBlock, LogBuffer
from inspector.logs.outline import Fold, LogOutline

_INDEX_CHUNK_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 16
_PROBE_LINES = re.compile(rb"%b.*+(?:\n++[^\n@]{0,60}+%b.*+)*+" % (LINE_PREFIX, LINE_PREFIX))


class LogFile(LogBuffer):
    """The line at index `n` is the parsers' line number `n + 1`."""

    def __init__(self, name: str, content: bytes, progress: Progress) -> None:
        self.name, self.outline = name, LogOutline()
        self._text = normalize_line_endings(convert_to_utf8(content).removeprefix(b"\xef\xbb\xbf"))
        codes = np.frombuffer(self._text, np.uint8)
        offsets = [np.zeros(1, np.uint32)]
        for start in range(0, codes.size, _INDEX_CHUNK_BYTES):
            progress(start, codes.size, "Indexing the log")
            newlines = np.flatnonzero(codes[start : start + _INDEX_CHUNK_BYTES] == ord("\n"))
            offsets.append((newlines + start + 1).astype(np.uint32))
        if not self._text.endswith(b"\n"):
            offsets.append(np.array([codes.size + 1], np.uint32))
        self._offsets = np.concatenate(offsets)

    @property
    def indices(self) -> range:
        return range(len(self._offsets) - 1)

    def get_line(self, index: int) -> LogLine:
        start, stop = map(int, self._offsets[index : index + 2])
        end = min(stop - 1, start + MAX_DISPLAYED_LINE_LENGTH)
        suffix = f"… ({stop - 1 - start:,} bytes)" if end < stop - 1 else ""
        return LogLine(0, self._text[start:end].decode(errors="replace") + suffix, number=index + 1)

    def iter_blocks(self, indices: range) -> Iterator[LineBlock]:
        start = indices.start
        while start < indices.stop:
            offset = int(self._offsets[start])
            stop = min(self._find_line_index(offset + _BLOCK_BYTES) + 1, indices.stop)
            text = self._text[offset : int(self._offsets[stop]) - 1].decode(errors="replace")
            yield start, list(map(to_plain_text, text.split("\n")))
            start = stop

    def find_frame_start(self, frame_index: int) -> int | None:
        entry = bisect_left(self.outline.frame_indices, frame_index)
        is_present = frame_index in self.outline.frame_indices[entry : entry + 1]
        return self.outline.frame_starts[entry] if is_present else None

    def find_line_frame(self, index: int) -> int | None:
        entry = bisect_right(self.outline.frame_starts, index)
        return self.outline.frame_indices[entry - 1] if entry else None

    def list_folds(self, outline: LogOutline) -> Sequence[Fold]:
        """Return the dumps of `outline`, or else the runs of probe lines within each frame."""
        if outline.dumps:
            return outline.dumps
        folds, frame_starts = [], outline.frame_starts
        for run in _PROBE_LINES.finditer(self._text):
            start, last = map(self._find_line_index, run.span())
            inner = frame_starts[
                bisect_right(frame_starts, start) : bisect_right(frame_starts, last)
            ]
            bounds = zip([start, *inner], [*inner, last + 1], strict=True)
            folds += [Fold(first, stop, "probe data") for first, stop in bounds if first < stop]
        return folds

    def _find_line_index(self, offset: int) -> int:
        return int(self._offsets.searchsorted(np.uint32(offset), "right")) - 1
