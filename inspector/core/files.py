"""Whole-file I/O. No file stays open, because a debugger may need to rewrite it."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from inspector.core import limits
from inspector.core.errors import InspectorError


def read_bytes(path: Path, limit: limits.Limit = limits.FILE_BYTES) -> bytes:
    """Return the content of `path`. Raise `limit.error_type` if it is unreadable or too large."""
    try:
        limit.check(path.stat().st_size, path.name)
        with path.open("rb") as file:
            # A pipe or a device reports no size, so the read itself is bounded too.
            content = file.read() if path.is_file() else file.read(limit.maximum + 1)
    except OSError as error:
        raise limit.error_type(f"Cannot read {path}: {error.strerror}; check the path.") from error
    limit.check(len(content), path.name)
    return content


def has_content(path: Path, content: bytes) -> bool:
    """Return whether `path` is a readable regular file that holds exactly `content`."""
    try:
        return (
            path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content
        )
    except OSError:
        return False


def detect_encoding(content: bytes) -> str | None:
    """Return the codec name of `content`, such as "utf-16-le", or None if it is binary data."""
    import chardet

    return chardet.detect(
        content,
        encoding_era=chardet.EncodingEra.MODERN_WEB,  # no DOS, classic Mac or EBCDIC code pages
        max_bytes=max(len(content), 1),  # the only non-ASCII character may be the last one
        compat_names=False,
    )["encoding"]


def decode_text(content: bytes) -> str | None:
    """Return `content` decoded, without a byte order mark, or None if it is binary data."""
    encoding = detect_encoding(content)
    return None if encoding is None else content.decode(encoding, "replace")


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once it is complete and flushed to disk.

    The permissions of the replaced file are kept. Check `path` with a `WriteGuard` first.
    """
    target = path.resolve()
    temporary_path = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        if target.exists() and not target.is_file():  # a pipe or a device cannot be replaced
            with path.open("wb") as file:
                yield file
            return
        _remove_stale_temporary_files(target)
        try:
            with open(temporary_path, "wb", opener=lambda *args: _open_like(target, *args)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InspectorError(
            f"Cannot write {path}: {error.strerror}; choose another path."
        ) from error


def _open_like(target: Path, path: str, flags: int) -> int:
    """Open `path` with the mode and ownership of `target`, before any content is written."""
    if not target.exists():
        return os.open(path, flags, 0o666)
    file_stat = target.stat()
    descriptor = os.open(path, flags, 0o600)
    if hasattr(os, "fchown"):
        for user_id, group_id in ((-1, file_stat.st_gid), (file_stat.st_uid, -1)):
            with suppress(OSError):  # needs group membership, or root for the user ID
                os.fchown(descriptor, user_id, group_id)
    with suppress(OSError):  # FAT file systems have no modes
        Path(path).chmod(stat.S_IMODE(file_stat.st_mode))
    return descriptor


def _remove_stale_temporary_files(target: Path) -> None:
    """Remove the temporary files of `target` whose writing process no longer exists."""
    pattern = re.compile(rf"\.{re.escape(target.name)}\.([0-9]{{1,9}})\.part")
    for path in target.parent.glob(".*.part"):
        if (match := pattern.fullmatch(path.name)) and _is_removable(int(match[1])):
            with suppress(OSError):
                path.unlink()


def _is_removable(process_id: int) -> bool:
    if os.name == "nt":
        # os.kill has no null signal on Windows, where a file that is open cannot be deleted.
        return True
    try:
        os.kill(process_id, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def write_bytes(path: Path, content: bytes) -> None:
    with open_atomic(path) as file:
        file.write(content)


def create_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InspectorError(
            f"Cannot create {directory}: {error.strerror}; choose another directory."
        ) from error


def get_resource_path(name: str) -> Path:
    """Return the path of the resource directory `name`: "assets" or "firmware".

    It is inside the package in a wheel, and beside the package in a checkout.
    """
    package_directory = Path(__file__).parent.parent
    return (
        package_directory / name
        if (package_directory / name).is_dir()
        else package_directory.parent / name
    )
