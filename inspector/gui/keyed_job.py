"""Recomputes a view's content in the background when the inputs that it depends on change."""

from collections.abc import Callable
from typing import Generic, TypeVar

from inspector.core.progress import Progress
from inspector.gui.jobs import JobScheduler

T = TypeVar("T")
_NO_KEY = object()


class KeyedJob(Generic[T]):
    """A job on one scheduler channel whose result is valid for one key, compared with `==`.

    A view calls `update_key` on every refresh, and `submit` if that returns True. A result or
    error for an earlier key is never delivered. Without `on_error`, errors go to the message bar.
    """

    def __init__(
        self,
        jobs: JobScheduler,
        channel: str,
        on_result: Callable[[T], object],
        on_error: Callable[[str], object] | None = None,
    ) -> None:
        self._jobs, self._channel = jobs, channel
        self._on_result, self._on_error = on_result, on_error or jobs.error_reported.emit
        self._key: object = _NO_KEY
        self.is_running = False

    def update_key(self, key: object) -> bool:
        """Store `key` and return whether it changed. A change discards the running job."""
        if key == self._key:
            return False
        self.reset()
        self._key = key
        return True

    def submit(self, function: Callable[[Progress], T]) -> None:
        """Run `function` on a worker thread to compute the result for the current key."""
        self.is_running = True
        self._jobs.submit(self._channel, function, self._handle_result, self._handle_error)

    def reset(self) -> None:
        """Discard the running job and the key, so that the next `update_key` returns True."""
        self._jobs.discard(self._channel)
        self._key, self.is_running = _NO_KEY, False

    def _handle_result(self, result: T) -> None:
        self.is_running = False
        self._on_result(result)

    def _handle_error(self, message: str) -> None:
        self.is_running = False
        self._on_error(message)
