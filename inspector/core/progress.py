"""Progress reporting and cancellation of long jobs."""

from collections.abc import Callable

Progress = Callable[[int, int, str], None]
"""Called with (completed_count, total_count, description). It may raise `JobCancelledError`."""


class JobCancelledError(Exception):
    """Raised by a `Progress` callback to cancel the job. Jobs must let it propagate."""


def ignore_progress(completed_count: int, total_count: int, description: str) -> None:
    """Discard a progress report. This is the default `Progress`."""
