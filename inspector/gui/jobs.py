"""Background jobs on worker threads, with results delivered on the GUI thread."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from inspector.core.errors import InspectorError
from inspector.core.internal_errors import report_internal_error
from inspector.core.progress import JobCancelledError, Progress

T = TypeVar("T")
SAVE_CHANNEL_PREFIX = "saving"  # jobs on these channels complete when the window closes


class JobInterruption(StrEnum):
    """Passed to `on_error` for a job that did not fail. Test for it with `is`, or display it."""

    CANCELLED = "Cancelled."


@dataclass(eq=False)
class _BackgroundJob:
    channel: str
    function: Callable[[Progress], Any]
    on_result: Callable[[Any], object]
    on_error: Callable[[str], object]
    cancel_event: threading.Event = field(default_factory=threading.Event)
    thread: threading.Thread | None = None
    has_failed: bool = False


class JobScheduler(QObject):
    """Runs one job at a time per channel, and delivers only the result of the newest job.

    A job's function must not access widgets. `on_result` and `on_error` run on the GUI thread.
    `failed_channel` names the channel whose `on_error` is running, and is otherwise None.
    """

    progress_changed = Signal(int, int, str)
    busy_changed = Signal(bool)
    error_reported = Signal(str)
    job_succeeded = Signal(str)
    _job_finished = Signal(object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._running_jobs: dict[str, _BackgroundJob] = {}
        self._pending_jobs: dict[str, _BackgroundJob] = {}
        self._is_closed = False
        self.failed_channel: str | None = None
        self._job_finished.connect(self._deliver_result, Qt.ConnectionType.QueuedConnection)

    @property
    def is_busy(self) -> bool:
        return bool(self._running_jobs)

    def submit(
        self,
        channel: str,
        function: Callable[[Progress], T],
        on_result: Callable[[T], object],
        on_error: Callable[[str], object] | None = None,
    ) -> None:
        """Run `function` on a worker thread, discarding any earlier job on `channel`.

        An error's message goes to `on_error`, or by default to the window's message bar.
        """
        if self._is_closed:
            return
        self.discard(channel)
        job = _BackgroundJob(channel, function, on_result, on_error or self.error_reported.emit)
        if channel in self._running_jobs:
            self._pending_jobs[channel] = job
        else:
            self._start_thread(job)

    def discard(self, channel: str) -> None:
        """Cancel the running and pending jobs of `channel` without calling their callbacks."""
        self._pending_jobs.pop(channel, None)
        if job := self._running_jobs.get(channel):
            job.cancel_event.set()

    def cancel_all(self) -> None:
        """Cancel every job, and call its `on_error` with `JobInterruption.CANCELLED`."""
        active_jobs = [job for job in self._running_jobs.values() if not job.cancel_event.is_set()]
        for job in (*active_jobs, *self._pending_jobs.values()):
            self.discard(job.channel)
            job.on_error(JobInterruption.CANCELLED)

    def shutdown(self) -> None:
        """Complete the save jobs, cancel all others, and join the worker threads."""
        self._is_closed = True
        for channel in list(self._running_jobs):
            if not channel.startswith(SAVE_CHANNEL_PREFIX):
                self.discard(channel)
        for job in self._running_jobs.values():
            assert job.thread
            job.thread.join()
        for job in self._pending_jobs.values():
            self._run_job(job)
        self._pending_jobs.clear()
        self._running_jobs.clear()

    def _start_thread(self, job: _BackgroundJob) -> None:
        self._running_jobs[job.channel] = job
        job.thread = threading.Thread(
            target=self._run_job, args=[job], name=job.channel, daemon=True
        )
        job.thread.start()
        self.busy_changed.emit(True)

    def _run_job(self, job: _BackgroundJob) -> None:
        last_report_time = 0.0

        def report_progress(completed: int, total: int, description: str) -> None:
            nonlocal last_report_time
            if job.cancel_event.is_set():
                raise JobCancelledError
            if time.monotonic() - last_report_time > 0.05:
                last_report_time = time.monotonic()
                self.progress_changed.emit(
                    1000 * completed // max(total, 1), 1000 if total else 0, description
                )

        completion: tuple[Callable[[Any], object], object]
        try:
            completion = job.on_result, job.function(report_progress)
        except (InspectorError, JobCancelledError) as error:
            completion, job.has_failed = (job.on_error, str(error)), True
        except Exception as error:
            completion, job.has_failed = (job.on_error, report_internal_error(error)), True
        self._job_finished.emit(job, lambda: completion[0](completion[1]))

    def _deliver_result(self, job: _BackgroundJob, callback: Callable[[], object]) -> None:
        if self._is_closed:
            return
        del self._running_jobs[job.channel]
        if next_job := self._pending_jobs.pop(job.channel, None):
            self._start_thread(next_job)
        if not job.cancel_event.is_set():
            if not job.has_failed:
                self.job_succeeded.emit(job.channel)
            self.failed_channel = job.channel if job.has_failed else None
            try:
                callback()
            finally:
                self.failed_channel = None
        self.busy_changed.emit(self.is_busy)
