"""Links that follow a growing log file or replay a recording."""

import math
import time
from pathlib import Path

from inspector.core.errors import LinkError
from inspector.link.base import CHUNK_BYTES, READ_TIMEOUT_S, Link, LinkClosedError
from inspector.link.timing import RecordingTimes, read_recording_times

_PREFIX_BYTES = 256


class FileLink(Link):
    """Reads a file from its start, and closes once it has not changed for `idle_timeout_s`.

    The file is open only during a read, so its writer may replace it. Reading then restarts at
    offset 0.
    """

    def __init__(self, path: Path, idle_timeout_s: float = math.inf) -> None:
        self.name = path.name
        self.path = self.source_path = path
        self._idle_timeout_s = idle_timeout_s
        self._offset = 0
        self._prefix = b""

    def open(self) -> None:
        try:
            self.path.open("rb").close()
            age_s = max(0.0, time.time() - self.path.stat().st_mtime)
        except OSError as error:
            raise LinkError(
                f"Cannot read {self.path}: {error.strerror}; check the path."
            ) from error
        self._last_change_time = time.monotonic() - age_s
        self._size = self.path.stat().st_size

    def read(self) -> bytes:
        return self._read_chunk(CHUNK_BYTES)

    def _read_chunk(self, max_bytes: int) -> bytes:
        try:
            with self.path.open("rb") as file:
                prefix, size = file.read(_PREFIX_BYTES), file.seek(0, 2)
                if size < self._offset or not prefix.startswith(self._prefix):
                    self._offset = 0
                if size != self._size:
                    self._size, self._last_change_time = size, time.monotonic()
                self._prefix = prefix
                file.seek(self._offset)
                data = file.read(max_bytes)
        except OSError:  # between its removal and its replacement
            data = b""
        self._offset += len(data)
        if not data:
            if time.monotonic() - self._last_change_time >= self._idle_timeout_s:
                raise LinkClosedError
            time.sleep(READ_TIMEOUT_S)
        return data

    def close(self) -> None:
        """Do nothing: the file is open only during a read."""


class ReplayLink(FileLink):
    """Reads a recording at its original `times`, or without them at the rate of `baud`.

    `speed` multiplies the pace, and any thread may change it: 0 pauses, and infinity never waits.
    """

    def __init__(self, path: Path, baud: int, speed: float = 1.0) -> None:
        super().__init__(path, idle_timeout_s=0)
        self.speed = speed
        self.times: RecordingTimes | None = None
        self._bytes_per_second = baud / 10
        self._position_s = self._timestamp = 0.0

    def open(self) -> None:
        super().open()
        self.times = read_recording_times(self.path)
        if self.times:
            self._timestamp = self._position_s = self.times.timestamps[0]
        self._last_read_time = time.monotonic()

    def get_timestamp(self) -> float:
        return self._timestamp if self.times else time.time()

    def read(self) -> bytes:
        speed, now = self.speed, time.monotonic()
        if self.times:
            due_s, end = self.times.find_chunk(self._offset)
            byte_count = CHUNK_BYTES if end is None else end - self._offset
        else:
            due_s = self._offset / self._bytes_per_second
            byte_count = math.ceil(
                min(self._bytes_per_second * READ_TIMEOUT_S * speed, CHUNK_BYTES)
            )
        if math.isinf(speed) or due_s < self._timestamp:  # the host's clock may have been set back
            self._position_s = due_s
        else:
            self._position_s += (now - self._last_read_time) * speed
        self._last_read_time = now
        if not speed or self._position_s < due_s:
            delay_s = (due_s - self._position_s) / speed if speed else math.inf
            time.sleep(min(delay_s, READ_TIMEOUT_S))
            return b""
        self._timestamp = due_s
        return self._read_chunk(min(byte_count, CHUNK_BYTES))
