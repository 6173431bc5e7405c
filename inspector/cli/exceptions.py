"""Mapping exceptions to exit statuses. Python and click default to 1, which means a fault."""

import errno
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from inspector.cli.output import sanitize_terminal_text
from inspector.core.errors import InspectorError
from inspector.core.internal_errors import handle_internal_errors, report_internal_error

EXIT_UNUSABLE_INPUT = 2
EXIT_INTERNAL_ERROR = 70  # EX_SOFTWARE in sysexits.h
EXIT_INTERRUPTED = 130  # 128 + SIGINT
EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE

_internal_messages: set[str] = set()


@contextmanager
def translate_exceptions() -> Iterator[None]:
    """Convert every exception except click's own to `SystemExit`."""
    try:
        yield
    except (click.ClickException, click.exceptions.Exit):
        raise
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    except InspectorError as error:
        if not _internal_messages:  # otherwise it is a consequence of the internal error
            _print_error(str(error))
        sys.exit(EXIT_UNUSABLE_INPUT)
    except Exception as error:
        if _is_broken_pipe(error):
            _discard_output()
            sys.exit(EXIT_BROKEN_PIPE)
        report_internal_error(error)
        sys.exit(EXIT_INTERNAL_ERROR)


@contextmanager
def interrupt_on_sigterm() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on SIGTERM, so that a command's clean-up runs."""
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


@contextmanager
def exit_on_internal_error() -> Iterator[None]:
    """Print each internal error once. One on any thread overrides the command's exit status."""
    _internal_messages.clear()

    def print_once(message: str) -> None:
        if message not in _internal_messages:
            _internal_messages.add(message)
            _print_error(message)

    try:
        with handle_internal_errors(print_once):
            yield
    finally:
        if _internal_messages:
            sys.exit(EXIT_INTERNAL_ERROR)


def _print_error(message: str) -> None:
    try:
        click.echo(sanitize_terminal_text(message), err=True)
    except OSError:
        _discard_output()


def _is_broken_pipe(error: Exception) -> bool:
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None  # the C runtime reports a closed pipe as EINVAL
    return isinstance(error, BrokenPipeError)


def _discard_output() -> None:
    """Redirect unwritable streams to the null device, or Python's final flush exits with 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError), Path(os.devnull).open("wb") as null_device:
                os.dup2(null_device.fileno(), stream.fileno())
