"""Applying the write guard to the output options of the running command."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from inspector.core.errors import InspectorError

if TYPE_CHECKING:
    from inspector.case.input_file import InputFile

OUTPUT_FILE = click.Path(path_type=Path, allow_dash=True, readable=False)
"""The type of an option that names a file to write. Other path parameters are inputs."""
OUTPUT_DIRECTORY = click.Path(path_type=Path, allow_dash=True, readable=False)
"""The type of an option whose command checks the destination itself, with its own rules."""
OUTPUT_CASE = click.Path(path_type=Path, allow_dash=True, readable=False)
"""Like OUTPUT_DIRECTORY, for the one option that may replace a saved case."""
_OUTPUT_TYPES = (OUTPUT_FILE, OUTPUT_DIRECTORY, OUTPUT_CASE)


def check_outputs(files: Iterable["InputFile"] = (), other_inputs: Iterable[Path] = ()) -> None:
    """Refuse an OUTPUT_FILE option that names an input, another output or a saved case.

    The inputs are the paths on the command line, `files` and `other_inputs`.
    """
    from inspector.case.archive import is_case_file
    from inspector.case.input_paths import create_write_guard

    for option, path in _get_paths(lambda path_type: path_type in _OUTPUT_TYPES):
        if str(path) == "-":
            raise InspectorError(f"{option} cannot be standard output; give a file's name.")
    guard = create_write_guard(files, [*get_input_files(), *other_inputs])
    option_by_path: dict[Path, str] = {}
    for option, path in _get_paths(lambda path_type: path_type is OUTPUT_FILE):
        guard.check_output(path)
        if is_case_file(path):
            raise InspectorError(f"{option} would overwrite the case {path}; give another name.")
        if (other := option_by_path.setdefault(path.resolve(), option)) != option:
            raise InspectorError(f"{other} and {option} both name {path}; give each its own file.")


def get_input_files() -> list[Path]:
    """Return the input paths on the command line, except directories.

    Which files of a directory are read depends on the command.
    """
    from inspector.model.loading import split_model_selector

    values = _get_paths(lambda path_type: path_type not in _OUTPUT_TYPES)
    paths = (Path("/dev/stdin") if str(path) == "-" else path for _, path in values)
    return [split_model_selector(path)[0] for path in paths if not path.is_dir()]


def _get_paths(is_selected: Callable[[object], bool]) -> list[tuple[str, Path]]:
    """Return the name and value of each path parameter whose type `is_selected`."""
    context = click.get_current_context(silent=True)
    if context is None:
        return []
    paths = []
    for parameter in context.command.params:
        if is_selected(parameter.type):
            value = context.params.get(parameter.name or "")
            values = value if isinstance(value, tuple) else (value,)
            paths += [(parameter.opts[0], path) for path in values if isinstance(path, Path)]
    return paths
