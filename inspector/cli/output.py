"""Printing results and progress."""

import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from inspector.core.progress import Progress
from inspector.core.verdict import Verdict

EXIT_FAULT, EXIT_UNDECIDED = 1, 3
"""Exit statuses. `main` gives 2 for an `InspectorError`."""

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def get_exit_status(verdict: Verdict) -> int:
    return {Verdict.FAULTY: EXIT_FAULT, Verdict.UNDECIDED: EXIT_UNDECIDED}.get(verdict, 0)


def sanitize_terminal_text(text: str) -> str:
    """Replace control characters, so that untrusted text cannot emit escape sequences."""
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)


def print_json(result: dict[str, Any]) -> None:
    # This imports numpy, which must not load before `main` has limited the BLAS threads.
    from inspector.core.json_encoding import encode_json

    click.echo(encode_json(result))


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(sanitize_terminal_text(line))


@contextmanager
def show_progress_bar(label: str) -> Iterator[Progress]:
    """Yield a callback that draws a bar after 0.5 s, if standard error is a terminal."""
    start_time = time.monotonic()
    bars: list[Any] = []
    with ExitStack() as stack:

        def update_bar(done: int, total: int, description: str) -> None:
            if not bars:
                if time.monotonic() - start_time < 0.5 or not sys.stderr.isatty():
                    return
                bar: Any = click.progressbar(length=1000, label=label, file=sys.stderr)
                bars.append(stack.enter_context(bar))
            bars[0].update(1000 * done // max(total, 1) - bars[0].pos)

        yield update_bar
