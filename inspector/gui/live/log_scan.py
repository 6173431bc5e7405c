"""A background scan of a log that continues as the log grows."""

from array import array
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from inspector.core.progress import Progress
from inspector.core.tensor import Array
from inspector.gui.jobs import JobScheduler
from inspector.gui.keyed_job import KeyedJob
from inspector.logs.buffers import LogBuffer

BlockScanner = Callable[[Sequence[str], Callable[[], None]], Iterable[tuple[int, float]]]
"""Given lines and a function that raises on cancellation, yields line offsets with a value."""


class LogScan:
    """Collects `line_indices` and their `values`, and calls `on_change` after a result or error."""

    def __init__(self, jobs: JobScheduler, channel: str, on_change: Callable[[], object]) -> None:
        self._job = KeyedJob(jobs, channel, self._append_result, self._store_error)
        self._on_change = on_change
        self.stop()

    @property
    def is_active(self) -> bool:
        return self._task is not None

    def stop(self, error_message: str = "") -> None:
        self._job.reset()
        self._task: tuple[LogBuffer, BlockScanner] | None = None
        self.line_indices: Array = np.zeros(0, np.int64)
        self.values: Array = np.zeros(0)
        self.error_message, self.has_result, self._next_index = error_message, False, 0

    def start(self, buffer: LogBuffer, scanner: BlockScanner) -> None:
        self.stop()
        self._task = buffer, scanner
        self.update()

    def update(self) -> None:
        """Discard the results of dropped lines, and scan any new lines."""
        if self._task is None:
            return
        buffer, scanner = self._task
        first = self.line_indices.searchsorted(buffer.indices.start)
        self.line_indices, self.values = self.line_indices[first:], self.values[first:]
        indices = range(max(self._next_index, buffer.indices.start), buffer.indices.stop)
        if self._job.is_running or (self.has_result and not indices):
            return
        self._next_index, blocks = indices.stop, buffer.iter_blocks(indices)

        def scan_blocks(progress: Progress) -> tuple[Array, Array]:
            line_indices, values, start = array("q"), array("d"), indices.start

            def report_progress() -> None:
                progress(start - indices.start, len(indices), "Searching the log")

            for start, lines in blocks:
                report_progress()
                for offset, value in scanner(lines, report_progress):
                    line_indices.append(start + offset)
                    values.append(value)
            return np.asarray(line_indices), np.asarray(values)

        self._job.submit(scan_blocks)

    def _append_result(self, result: tuple[Array, Array]) -> None:
        self.line_indices = np.concatenate([self.line_indices, result[0]])
        self.values, self.has_result = np.concatenate([self.values, result[1]]), True
        self.update()
        self._on_change()

    def _store_error(self, error_message: str) -> None:
        self.stop(error_message)
        self._on_change()
