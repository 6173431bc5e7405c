"""The checks that an output path must pass before anything is written to it."""

# Unlike the Path methods, os.path.isdir and isfile do not raise PermissionError.
# ruff: noqa: PTH112, PTH113

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from inspector.core.errors import InspectorError


@dataclass(frozen=True)
class WriteGuard:
    """Protects `input_paths`, which are files or directories, and files the user did not name.

    Check every output of an operation first, and only then compute and write any of them.
    Files are compared by device and inode, so symbolic links and hard links are covered.
    """

    input_paths: tuple[Path, ...] = ()

    def check_output(self, path: Path) -> None:
        """Check a `path` that the user named: it may replace any file except an input."""
        if os.path.isdir(path):
            raise InspectorError(f"Cannot write {path}: it is a directory; give a file name.")
        if not os.path.isdir(path.parent):
            raise InspectorError(
                f"Cannot write {path}: there is no directory {path.parent}; create it first."
            )
        if input_path := self.find_input(path):
            raise InspectorError(
                f"Writing {path} would overwrite the input {input_path}; give another output name."
            )
        if os.path.isfile(path) and not os.access(path, os.W_OK):
            raise InspectorError(f"Cannot write {path}: it is read-only; give another output name.")

    def check_derived_output(
        self, path: Path, is_previous_export: Callable[[Path], bool] = lambda _: False
    ) -> None:
        """Check a `path` that the program chose, such as a sidecar file or a numbered image.

        An existing file is refused unless `is_previous_export(path)` recognizes its content.
        """
        if not os.path.lexists(path):
            return
        self.check_output(path)
        if not (path.is_file() and os.access(path, os.R_OK) and is_previous_export(path)):
            raise InspectorError(
                f"{path} already exists and could be overwritten, but it was not named as an "
                "output; move it, or give another output name."
            )

    def find_input(self, path: Path) -> Path | None:
        """Return the input file that is the same regular file as `path`, if there is one."""
        if not os.path.isfile(path):
            return None
        file_id = _get_file_id(path)
        input_files = _walk_files(self.input_paths, set())
        return next((file for file in input_files if _get_file_id(file) == file_id), None)


def _get_file_id(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _walk_files(paths: Iterable[Path], visited_directories: set[Path]) -> Iterator[Path]:
    """Yield `paths` with directories expanded recursively, following links without cycles."""
    for path in paths:
        if not os.path.isdir(path):
            yield path
        elif (directory := path.resolve()) not in visited_directories:
            visited_directories.add(directory)
            yield from _walk_files(path.glob("*"), visited_directories)
