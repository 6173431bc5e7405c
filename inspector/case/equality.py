"""Whether saving a case would change an existing case file."""

import tempfile
import zipfile
import zlib
from pathlib import Path

from inspector.case.archive import is_case_file, save_case
from inspector.case.case import Case


def contains_case(path: Path, case: Case) -> bool:
    """Return whether `path` has the members that `save_case` would write for `case`.

    The archives are not compared as bytes, since those depend on the zlib version.
    """
    if not is_case_file(path):
        return False
    with tempfile.TemporaryDirectory() as directory:
        save_case(case, new_path := Path(directory, "case"))
        try:
            with zipfile.ZipFile(path) as old, zipfile.ZipFile(new_path) as new:
                return _get_member_sizes(old) == _get_member_sizes(new) and all(
                    old.read(name) == new.read(name) for name in new.namelist()
                )
        except (zipfile.BadZipFile, zlib.error, ValueError, RuntimeError, EOFError, OSError):
            return False


def _get_member_sizes(archive: zipfile.ZipFile) -> dict[str, int]:
    return {member.filename: member.file_size for member in archive.infolist()}
