"""The command line. Each module of `commands` is one command, imported only when it is used."""

import atexit
import gc
import io
import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from inspector import __version__
from inspector.cli import commands
from inspector.cli.exceptions import exit_on_internal_error, translate_exceptions

_GROUP_FLAGS = ("-h", "--help", "--version")

_GC_ALLOCATION_THRESHOLD = 100_000


class _LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(
            f"{commands.__name__}.{cmd_name.replace('-', '_')}"
        ).command
        return command

    def invoke(self, ctx: click.Context) -> object:
        with translate_exceptions():
            return super().invoke(ctx)

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with translate_exceptions():  # --help and --version print while arguments are parsed
            return super().make_context(*args, **kwargs)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        names = self.list_commands(ctx)
        if args and args[0] not in (*names, *_GROUP_FLAGS) and _is_misspelt_command(args[0]):
            from inspector.core.tables import create_unknown_name_error

            raise create_unknown_name_error("command or file", args[0], names)
        if not args or args[0] not in (*names, *_GROUP_FLAGS):
            args = ["open", *args]
        return super().parse_args(ctx, args)


def _is_misspelt_command(word: str) -> bool:
    return word.replace("-", "").isalpha() and word[0] != "-" and not Path(word).exists()


@click.group(cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="M55 Inspector %(version)s")
def inspector() -> None:
    """Find out why an int8 detector on a microcontroller draws wrong boxes.

    `inspector [FILE...]` opens the window; with no files it opens the demo.

    Exit status: 0 success, 1 a fault found or a budget exceeded, 2 unusable input, 3 insufficient
    data to decide, 70 an internal error.
    """


def main(args: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a legacy code page lacks × and →
    # The matrix products are small, and idle BLAS threads spin, which a busy machine pays for.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A command creates few reference cycles: collecting during its imports and at its exit would
    # take a fifth of a short run.
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)
    with exit_on_internal_error(), translate_exceptions():
        inspector(args, "inspector")
