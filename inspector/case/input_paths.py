"""The files on disk that a case was read from, for the write guard."""

from collections.abc import Iterable
from pathlib import Path

from inspector.case.input_file import InputFile
from inspector.core.write_guard import WriteGuard


def create_write_guard(files: Iterable[InputFile], other_paths: Iterable[Path] = ()) -> WriteGuard:
    """Protect `files`, the files that their profiles reference, and `other_paths`.

    `other_paths` is for inputs without an `InputFile`, such as a saved case or a dataset.
    """
    return WriteGuard((*other_paths, *list_input_paths(files)))


def list_input_paths(files: Iterable[InputFile]) -> list[Path]:
    """Return the paths of `files`, and of the files that their profiles reference."""
    paths = []
    for file in files:
        if file.path:
            paths += [file.path, *(file.path.parent / name for name in file.referenced_files)]
    return paths
