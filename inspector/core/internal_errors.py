"""Reporting unexpected exceptions with a one-line message and a log file.

An exception's arguments can quote captured data, so the message and the log file omit them.
"""

import os
import sys
import threading
import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_listeners: list[Callable[[str], object]] = []


class _WorkerTraceback(str):
    """An exception note that holds the output of `_format_traceback`."""


def attach_traceback(error: BaseException) -> None:
    """Call in a worker process: pickling `error` keeps its notes and drops its traceback."""
    error.add_note(_WorkerTraceback(_format_traceback(error)))


def report_internal_error(error: BaseException) -> str:
    """Write a log file for `error`, and return the message that was sent to the listeners."""
    if isinstance(error, MemoryError):
        traceback.clear_frames(error.__traceback__)  # frees the locals that exhausted the memory
    if os.environ.get("INSPECTOR_DEBUG"):
        with suppress(OSError):
            traceback.print_exception(error)
    try:
        remedy = f"attach {_write_log_file(error)} to a bug report"
    except OSError as write_error:
        remedy = f"the log file cannot be written ({write_error.strerror})"
    message = f"Internal error ({_describe_error(error)}); {remedy}."
    for listener in tuple(_listeners):
        listener(message)
    return message


@contextmanager
def handle_internal_errors(listener: Callable[[str], object]) -> Iterator[None]:
    """Report uncaught exceptions of all threads. `listener` is called on the failing thread."""

    def handle_thread_exception(arguments: threading.ExceptHookArgs) -> None:
        if arguments.exc_value is not None:
            report_internal_error(arguments.exc_value)

    previous_hook, threading.excepthook = threading.excepthook, handle_thread_exception
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
        threading.excepthook = previous_hook


def _describe_error(error: BaseException) -> str:
    from concurrent.futures import BrokenExecutor

    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, BrokenExecutor):
        return "a worker process terminated, possibly out of memory; try --workers 1"
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return f"{type(error).__name__}: {os.strerror(error.errno)}"
    return type(error).__name__


def _format_traceback(error: BaseException) -> str:
    """The stack frames and type of `error` and of its causes, innermost cause first."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    lines: list[str] = []
    for exception in reversed(chain):
        notes = getattr(exception, "__notes__", ())
        lines += [f"In a worker process:\n{n}" for n in notes if isinstance(n, _WorkerTraceback)]
        if exception.__traceback__:
            lines.append("Traceback (most recent call last):\n")
            lines += traceback.format_tb(exception.__traceback__)
            lines.append(f"{type(exception).__module__}.{type(exception).__qualname__}\n\n")
    return "".join(lines)


def _format_versions() -> str:
    import platform
    from importlib.metadata import distributions

    packages = sorted({f"{package.name} {package.version}" for package in distributions()})
    python = f"Python {sys.version} on {platform.platform()}"
    return "\n".join([python, *packages, ""])


def _write_log_file(error: BaseException) -> Path:
    from platformdirs import user_log_path

    stack = _format_traceback(error)
    # Named by the traceback's checksum, so that a repeating error creates only one file.
    checksum = zlib.crc32(stack.encode(errors="replace"))
    path = user_log_path("m55-inspector", appauthor=False) / f"internal-error-{checksum:08x}.log"
    path.parent.mkdir(parents=True, exist_ok=True)
    content = f"Internal error ({_describe_error(error)})\n\n{stack}{_format_versions()}"
    path.write_text(content, encoding="utf-8", errors="replace")
    return path
