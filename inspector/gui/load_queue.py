"""Background loads that change the open case, applied in the order of their requests."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from inspector.gui.jobs import JobScheduler


@dataclass(frozen=True)
class LoadRequest:
    """`load` runs on a worker thread; `on_loaded` and `on_error` run on the GUI thread."""

    load: Callable[[], Any]
    on_loaded: Callable[[Any], object]
    on_error: Callable[[str], object]
    is_paste: bool = False


class LoadQueue:
    """Starts each request only after the result of the previous one has been applied."""

    def __init__(self, jobs: JobScheduler) -> None:
        self._jobs = jobs
        self._requests: deque[LoadRequest] = deque()
        self._generation = 0
        self._is_applying = False

    @property
    def has_pending_paste(self) -> bool:
        return any(request.is_paste for request in self._requests)

    def enqueue(self, request: LoadRequest) -> None:
        self._requests.append(request)
        if len(self._requests) == 1:
            self._start_next()

    def cancel_pending(self) -> None:
        """Cancel all requests. Does nothing inside a callback, where the queued ones are newer."""
        if not self._is_applying:
            self._jobs.discard(self._channel)
            self._requests.clear()
            self._generation += 1

    @property
    def _channel(self) -> str:
        """A new channel per generation, so that a cancelled load does not delay the next one."""
        return f"loading {self._generation}"

    def _start_next(self) -> None:
        request = self._requests[0]
        self._jobs.submit(
            self._channel,
            lambda _: request.load(),
            lambda result: self._apply_result(request.on_loaded, result),
            lambda message: self._apply_result(request.on_error, message),
        )

    def _apply_result(self, callback: Callable[[Any], object], result: object) -> None:
        self._is_applying = True
        try:
            callback(result)
        finally:
            self._is_applying = False
            self._requests.popleft()
            if self._requests:
                self._start_next()
