"""The lines that the log view shows: a live board's scrollback, or its last bytes in hex."""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from inspector.live.ansi import to_plain_text
from inspector.live.lines import MAX_SCROLLBACK_LINES, LogLine

LineBlock = tuple[int, list[str]]
"""The index of a line, and the plain text of consecutive lines from there."""

_BLOCK_LINE_COUNT = 2000
_BYTES_PER_ROW = 16
_PRINTABLE_TABLE = bytes(byte if 32 <= byte < 127 else ord(".") for byte in range(256))


class LogBuffer(ABC):
    """Lines with stable indices: dropping old lines only advances `indices.start`."""

    @property
    @abstractmethod
    def indices(self) -> range: ...

    @abstractmethod
    def get_line(self, index: int) -> LogLine: ...

    def iter_blocks(self, indices: range) -> Iterator[LineBlock]:
        """Return an iterator over a snapshot of the lines at `indices`, for a worker thread."""
        lines = list(map(self.get_line, indices))
        return (
            (
                indices[start],
                [to_plain_text(line.text) for line in lines[start : start + _BLOCK_LINE_COUNT]],
            )
            for start in range(0, len(lines), _BLOCK_LINE_COUNT)
        )

    def find_frame_start(self, frame_index: int) -> int | None:
        """Return the index of the frame's first line, if the buffer has it."""
        return None

    def find_line_frame(self, index: int) -> int | None:
        """Return the index of the frame to which the line at `index` belongs, if any."""
        return None


class Scrollback(LogBuffer):
    """The last `MAX_SCROLLBACK_LINES` lines of a case's connections."""

    def __init__(self) -> None:
        self._lines: list[LogLine] = []
        self._first_index = 0
        self.start_connection(())

    def start_connection(self, frame_line_numbers: Sequence[int]) -> None:
        """Link later lines to the frames that start at the growing `frame_line_numbers`."""
        self._frame_line_numbers = frame_line_numbers
        self._numbers = [0] * len(self._lines)
        """For each line, the last `LogLine.number` of this connection."""

    def append_lines(self, lines: Sequence[LogLine]) -> None:
        number = self._numbers[-1] if self._numbers else 0
        for line in lines:
            number = line.number or number
            self._numbers.append(number)
        self._lines += lines
        self._drop_lines(max(0, len(self._lines) - MAX_SCROLLBACK_LINES))

    def clear(self) -> None:
        self._drop_lines(len(self._lines))

    def _drop_lines(self, line_count: int) -> None:
        del self._lines[:line_count], self._numbers[:line_count]
        self._first_index += line_count

    @property
    def indices(self) -> range:
        return range(self._first_index, self._first_index + len(self._lines))

    def get_line(self, index: int) -> LogLine:
        return self._lines[index - self._first_index]

    def find_frame_start(self, frame_index: int) -> int | None:
        if frame_index >= len(self._frame_line_numbers):
            return None
        number = self._frame_line_numbers[frame_index]
        offset = bisect_left(self._numbers, number)
        is_present = number and self._numbers[offset : offset + 1] == [number]
        return self._first_index + offset if is_present else None

    def find_line_frame(self, index: int) -> int | None:
        if index not in self.indices or not self.get_line(index).number:
            return None
        frame_count = bisect_right(
            self._frame_line_numbers, self._numbers[index - self._first_index]
        )
        return frame_count - 1 if frame_count else None


class HexBuffer(LogBuffer):
    """Hex rows of the bytes `tail`: their offset in the stream, and their content."""

    def __init__(self) -> None:
        self.tail = 0, b""

    @property
    def indices(self) -> range:
        offset, content = self.tail
        return range(-(-offset // _BYTES_PER_ROW), -(-(offset + len(content)) // _BYTES_PER_ROW))

    def get_line(self, index: int) -> LogLine:
        offset, content = self.tail
        start = index * _BYTES_PER_ROW
        row = content[start - offset : start - offset + _BYTES_PER_ROW]
        text = row.translate(_PRINTABLE_TABLE).decode()
        return LogLine(0, f"{start:08x}  {row.hex(' '):<{3 * _BYTES_PER_ROW}} {text}")
