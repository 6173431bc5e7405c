"""Recording a board's bytes to a file, unmodified."""

import time
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from itertools import count
from pathlib import Path

from inspector.core.errors import InspectorError, LinkError
from inspector.core.write_guard import WriteGuard
from inspector.link.timing import (
    TIMING_HEADER,
    format_timing_entry,
    get_timing_path,
    is_timing_file,
)

_TIMING_RESOLUTION_S = 0.01


def get_recordings_directory() -> Path:
    from platformdirs import user_data_path

    return user_data_path("m55-inspector", appauthor=False) / "recordings"


def _iter_numbered_paths(path: Path) -> Iterator[Path]:
    return (path.with_stem(f"{path.stem}.{number}") for number in count(1))


class Recorder:
    """Writes a recording unbuffered, so that a crash of this program loses nothing.

    Without `path`, it creates a new file in `get_recordings_directory()`. An existing recording at
    `path` is never overwritten: it is renamed to `backup_path`. The arrival times go to a timing
    file, without which the recording is still complete.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or get_recordings_directory() / time.strftime("%Y-%m-%d_%H-%M-%S.log")
        self.backup_path: Path | None = None
        self.bytes_written = 0
        self._timing_file: FileIO | None = None
        self._last_timestamp = 0.0
        try:
            if path is None:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._create_unique_file(self.path)
                return
            if path.is_file() and path.stat().st_size:
                self.backup_path = path.rename(
                    next(p for p in _iter_numbered_paths(path) if not p.exists())
                )
                backup_timing_path = get_timing_path(self.backup_path)
                if is_timing_file(get_timing_path(path)) and not backup_timing_path.exists():
                    get_timing_path(path).rename(backup_timing_path)
            self._file = path.open("wb", buffering=0)
        except OSError as error:
            raise LinkError(
                f"Cannot record to {self.path}: {error.strerror}; choose another path."
            ) from error

    def _create_unique_file(self, base_path: Path) -> None:
        numbered_paths = _iter_numbered_paths(base_path)
        while True:
            try:
                self._file = self.path.open("xb", buffering=0)
            except FileExistsError:
                self.path = next(numbered_paths)
            else:
                return

    def write(self, data: bytes, timestamp: float) -> None:
        """Append `data`. After an error, raise `LinkError` once and stop, to avoid a hidden gap."""
        offset = self.bytes_written
        try:
            while data and not self._file.closed:
                byte_count = self._file.write(data)
                self.bytes_written += byte_count
                data = data[byte_count:]
        except OSError as error:
            self.close()
            raise LinkError(
                f"Recording to {self.path} stopped after {self.bytes_written:,} bytes: "
                f"{error.strerror}; free some space and connect again."
            ) from error
        if offset < self.bytes_written:
            with suppress(OSError, InspectorError):
                self._write_timing_entry(offset, timestamp)

    def _write_timing_entry(self, offset: int, timestamp: float) -> None:
        if offset == 0 and self.path.is_file() and not self.path.is_symlink():
            timing_path = get_timing_path(self.path)
            WriteGuard().check_derived_output(timing_path, is_timing_file)
            self._timing_file = timing_path.open("wb", buffering=0)
            self._timing_file.write(TIMING_HEADER)
        if self._timing_file and abs(timestamp - self._last_timestamp) >= _TIMING_RESOLUTION_S:
            self._last_timestamp = timestamp
            self._timing_file.write(format_timing_entry(offset, timestamp))

    def close(self) -> None:
        self._file.close()
        if self._timing_file:
            self._timing_file.close()
