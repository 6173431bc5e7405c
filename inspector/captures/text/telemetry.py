"""Detection of telemetry: number lines such as `imu: 1, 2, 3, 4, 5` that repeat but form no tensor.

Parsing one short list takes about 100 µs and 500 bytes. The scan therefore evaluates the fragments
that it has parsed so far, and starts again without the line formats that never formed a tensor.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from inspector.captures.binding.matching import is_tensor_label
from inspector.captures.text.fragments import DumpFragment
from inspector.captures.text.joining import group_chains, join_fragments
from inspector.captures.text.selection import FragmentSelector
from inspector.core import limits

_NUMBER = rb"(?>[-+]?(?:0[xX][\da-fA-F]++|\b[\da-fA-F]{2}\b(?!\.)|\d[\d.]*+(?:[eE][-+]?\d++)?))"
_NUMBER_PATTERN = re.compile(_NUMBER)
_ADDRESS_ROW = rb"[ \t]*+(?:0[xX])?[a-fA-F]*+\d[\da-fA-F]*+ *+[:=<][^,\n]*+\n"
_LABELLED_LINE = re.compile(rb"\n(?!%b)(.*[:=]|[ \t]*+\[.*?\])(.*)" % _ADDRESS_ROW)
_MAX_SAMPLE_BYTES = 2048
"""A longer fragment takes less memory than its text, so it is not worth skipping."""
_MIN_REPEAT_COUNT = 32
_MAX_CHAIN_LENGTH = 2048
"""An unnamed list that other lines interrupt more often than this is not a tensor."""
_LONG_RUN_BYTES = 1 << 18
"""The interval at which the text is probed for a run, and the least that must follow the probe."""


class TelemetryFilter:
    """Removes the telemetry of `text` from spans. `first_offset` is that of its first line."""

    def __init__(self, text: bytes, selector: FragmentSelector) -> None:
        self._text, self._selector = text, selector
        self._max_run_lines: dict[bytes, int] = {}
        self._tensor_formats: set[bytes] = set()
        self.long_runs = list(self._find_long_runs())
        self.first_offset = self.long_runs[0][0] if self.long_runs else None

    def learn_formats(self, fragments: Sequence[DumpFragment]) -> bool:
        """Record the line formats that repeat outside any tensor. Return whether one is new."""
        counts, run_lines = Counter[bytes](), Counter[bytes]()
        for chain in group_chains(fragments):
            is_telemetry = self._is_telemetry(chain, is_open=chain[-1] is fragments[-1])
            if is_telemetry is None:
                continue
            for fragment in chain:
                formats = Counter(map(_derive_line_format, self._get_lines(fragment)))
                if not is_telemetry:
                    self._tensor_formats.update(formats)
                elif fragment.span[1] - fragment.span[0] <= _MAX_SAMPLE_BYTES:
                    counts.update(formats.keys())
                    run_lines |= formats
        learned = {
            line_format: run_lines[line_format]
            for line_format, count in counts.items()
            if count >= _MIN_REPEAT_COUNT
            and line_format not in self._tensor_formats
            and run_lines[line_format] > self._max_run_lines.get(line_format, 0)
        }
        self._max_run_lines |= learned
        return bool(learned)

    def filter_spans(self, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
        """Yield `spans` without the learned formats. A run longer than any seen so far is kept."""
        if not self._max_run_lines:
            yield from spans
            return
        short_runs = b"|".join(
            rb"(?:%b){1,%d}+(?!%b)" % (line_format, line_count, line_format)
            for line_format, line_count in self._max_run_lines.items()
        )
        other_runs = b"|".join(rb"(?:%b)++" % line_format for line_format in self._max_run_lines)
        pattern = re.compile(rb"(?=\n)(?:((?:%b)++)|%b)" % (short_runs, other_runs))
        for start, end in spans:
            for run in pattern.finditer(self._text, start, end + 1):
                if run.lastindex:
                    if run.start() > start:
                        yield start, run.start()
                    start = run.end()
                    if self.first_offset is None or run.start() < self.first_offset:
                        self.first_offset = run.start()
            if start < end:
                yield start, end

    def _is_telemetry(self, chain: Sequence[DumpFragment], is_open: bool) -> bool | None:
        """Return None if `chain` may still grow into a tensor, and so is no evidence either way."""
        is_named = is_tensor_label(chain[0].label or chain[0].heading)
        if len(chain) > _MAX_CHAIN_LENGTH:
            return not (is_named or any(map(self._selector.is_tensor, chain)))
        if is_open:
            return None
        dumps = join_fragments(chain, self._selector.signature)
        if any(map(self._selector.is_tensor, dumps)):
            return False
        return not (is_named and any(map(self._selector.is_plausible, dumps)))

    def _get_lines(self, fragment: DumpFragment) -> list[bytes]:
        """Return the first lines of `fragment`, including the text around an inline list."""
        start, end = fragment.span
        start = self._text.rfind(b"\n", 0, start + 1)
        end = self._text.find(b"\n", end) + 1
        lines = self._text[start : min(end, start + _MAX_SAMPLE_BYTES)].split(b"\n")[1:-1]
        return [line for line in lines if line.strip()]

    def _find_long_runs(self) -> Iterator[tuple[int, int]]:
        """Yield each long uninterrupted run of one labelled format that holds no whole frames."""
        text, end = self._text, 0
        while (offset := text.find(b"\n", end + _LONG_RUN_BYTES)) >= 0:
            search_start, end = end, offset
            line = _LABELLED_LINE.match(text, offset, offset + _MAX_SAMPLE_BYTES // 4)
            if not line or is_tensor_label(line[1].decode(errors="replace")):
                continue
            if (value_count := len(_NUMBER_PATTERN.findall(line[2]))) < 4:
                continue
            pattern = re.compile(rb"(?:%b)++" % _derive_line_format(line[0][1:]))
            tail = pattern.match(text, offset)
            if tail is None or tail.end() - offset < _LONG_RUN_BYTES:
                continue
            heads = pattern.finditer(text, search_start, offset + 1)
            start, end = next((h.start() for h in heads if h.end() == offset), offset), tail.end()
            if not self._has_frames(start, end, value_count):
                yield start, end

    def _has_frames(self, start: int, end: int, values_per_line: int) -> bool:
        """Return whether a run's size or index period corresponds to complete tensors."""
        text, sizes = self._text, self._selector.io_sizes.value_counts
        value_count = values_per_line * text.count(b"\n", start, end)
        max_frame_count = limits.FRAME_COUNT.maximum
        if any(value_count % size == 0 and value_count <= size * max_frame_count for size in sizes):
            return True
        line = _LABELLED_LINE.match(text, start, end)
        restart = text.find(b"\n" + line[1], line.end(), end) if line else -1
        next_restart = text.find(b"\n" + line[1], restart + 1, end) if line and restart > 0 else end
        period = values_per_line * text.count(b"\n", max(restart, start), next_restart)
        return any(0.9 * size <= period <= 1.1 * size for size in sizes)


def _derive_line_format(line: bytes) -> bytes:
    """Return a pattern for `line`, and the newline before it, with any numbers and padding."""
    literals = (re.escape(text.strip(b" ")) for text in _NUMBER_PATTERN.split(line))
    return rb"\n *+%b *+(?=\n)" % (rb" *+%b *+" % _NUMBER).join(literals)
