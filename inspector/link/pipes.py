"""Links to standard input and to a child process such as QEMU."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from queue import Empty, Full, Queue
from threading import Event, Thread

from inspector.core.errors import LinkError
from inspector.link.base import (
    CHUNK_BYTES,
    READ_TIMEOUT_S,
    Link,
    LinkClosedError,
    wait_for_more_bytes,
)

CommandFactory = Callable[[], AbstractContextManager[Sequence[str]]]
"""Returns a context that yields a process's arguments and keeps the files that they name."""

_NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)
_WATCHDOG_SCRIPT = (
    "import os, signal, sys; sys.stdin.read(); os.kill(int(sys.argv[1]), signal.SIGTERM)"
)


@contextmanager
def _terminate_on_parent_exit(pid: int) -> Iterator[None]:
    """Run a watchdog that terminates `pid` if this process is killed, which QEMU would survive."""
    with subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _WATCHDOG_SCRIPT, str(pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        creationflags=_NO_WINDOW,
    ) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


class _PipeReader:
    """Reads a pipe on a thread, because Windows cannot wait on a pipe with a timeout."""

    def __init__(self, descriptor: int) -> None:
        self._chunks: Queue[bytes] = Queue(256)
        self._stop_event = Event()
        self._is_at_end = False
        self.thread = Thread(target=self._run, args=[os.dup(descriptor)], name="pipe", daemon=True)
        self.thread.start()

    def _run(self, descriptor: int) -> None:
        chunk = b"first"
        while chunk and not self._stop_event.is_set():
            try:
                chunk = os.read(descriptor, CHUNK_BYTES)
            except OSError:
                chunk = b""
            while not self._stop_event.is_set():
                with suppress(Full):
                    self._chunks.put(chunk, timeout=READ_TIMEOUT_S)
                    break
            wait_for_more_bytes(chunk)
        os.close(descriptor)

    def read(self) -> bytes | None:
        """Return the available bytes, b"" after `READ_TIMEOUT_S`, or None at the end of file."""
        chunks: list[bytes] = []
        # An exception terminates the thread without queueing the empty end-of-file chunk.
        self._is_at_end |= not self.thread.is_alive() and self._chunks.empty()
        with suppress(Empty):
            while not self._is_at_end and len(chunks) < 256:
                chunks.append(self._chunks.get(block=not chunks, timeout=READ_TIMEOUT_S))
                self._is_at_end = not chunks[-1]
        return b"".join(chunks) or (None if self._is_at_end else b"")

    def stop(self) -> None:
        self._stop_event.set()


class StandardInputLink(Link):
    name = "standard input"
    _reader: _PipeReader | None = None

    def open(self) -> None:
        self._reader = _PipeReader(sys.stdin.fileno())

    def read(self) -> bytes:
        assert self._reader
        if (data := self._reader.read()) is None:
            raise LinkClosedError
        return data

    def close(self) -> None:
        if self._reader:
            self._reader.stop()


class ProcessLink(Link):
    """Reads a child's stdout and stderr as one stream: QEMU's semihosting writes to both."""

    is_writable = can_restart = True

    def __init__(self, name: str, command: CommandFactory) -> None:
        self.name = name
        self._command = command
        self._cleanup = ExitStack()

    def open(self) -> None:
        with ExitStack() as cleanup:
            arguments = cleanup.enter_context(self._command())
            try:
                self._process = subprocess.Popen(
                    arguments,
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    creationflags=_NO_WINDOW,
                )
            except OSError as error:
                raise LinkError(
                    f"Cannot start {arguments[0]}: {error.strerror}; check that it is installed."
                ) from error
            cleanup.enter_context(self._process)
            assert self._process.stdout
            self._reader = _PipeReader(self._process.stdout.fileno())
            cleanup.callback(self._reader.thread.join, 1)
            cleanup.callback(self._process.kill)
            cleanup.callback(self._reader.stop)
            cleanup.enter_context(_terminate_on_parent_exit(self._process.pid))
            self._cleanup = cleanup.pop_all()

    def read(self) -> bytes:
        if (data := self._reader.read()) is not None:
            return data
        try:
            status = self._process.wait(READ_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            return b""
        raise LinkClosedError(f"{self.name} stopped with status {status}" if status else "")

    def write(self, data: bytes) -> None:
        assert self._process.stdin
        try:
            self._process.stdin.write(data)
        except (OSError, ValueError) as error:
            raise LinkClosedError(f"{self.name} has stopped") from error

    def close(self) -> None:
        self._cleanup.close()
