"""The timing file beside a recording, which holds the arrival time of its bytes.

After the header, each line has a byte offset and the Unix time at which that byte arrived.
"""

import re
from array import array
from bisect import bisect_right
from dataclasses import dataclass
from pathlib import Path

from inspector.core.files import read_bytes

TIMING_HEADER = b"# m55-inspector timing 1: byte offset, Unix time\n"
_ENTRY = re.compile(rb"\n(\d{1,18}) (\d{1,10}\.\d{3})(?=\n)")


def get_timing_path(recording_path: Path) -> Path:
    return recording_path.with_name(f"{recording_path.name}.timing")


def is_timing_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(TIMING_HEADER)) == TIMING_HEADER
    except OSError:
        return False


def format_timing_entry(offset: int, timestamp: float) -> bytes:
    return b"%d %.3f\n" % (offset, timestamp)


@dataclass(frozen=True)
class RecordingTimes:
    """The ascending byte `offsets` at which chunks start, and their Unix `timestamps`."""

    offsets: "array[int]"
    timestamps: "array[float]"

    def find_chunk(self, offset: int) -> tuple[float, int | None]:
        """Return the timestamp and the end offset of the chunk at `offset`; the last has no end."""
        index = bisect_right(self.offsets, offset)
        end = self.offsets[index] if index < len(self.offsets) else None
        return self.timestamps[index - 1], end


def read_recording_times(recording_path: Path) -> RecordingTimes | None:
    """Return None if the recording has no timing file, or one that describes other content."""
    if not is_timing_file(path := get_timing_path(recording_path)):
        return None
    offsets, timestamps = array("Q"), array("d")
    for entry in _ENTRY.finditer(read_bytes(path)):
        if offsets and int(entry[1]) <= offsets[-1]:
            return None
        offsets.append(int(entry[1]))
        timestamps.append(float(entry[2]))
    if not offsets or offsets[0] or offsets[-1] >= recording_path.stat().st_size:
        return None
    return RecordingTimes(offsets, timestamps)
