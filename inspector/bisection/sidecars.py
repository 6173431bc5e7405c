"""The files written beside an exported input, and how a previous export's are recognized."""

import hashlib
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from inspector.core.files import has_content, open_atomic, read_bytes
from inspector.core.tensor import Array
from inspector.core.write_guard import WriteGuard

_SIGNATURE = "M55 Inspector input, SHA-256 "


def get_data_path(script_path: Path) -> Path:
    """Returns the .bin file that a GDB script restores, with a name that GDB can parse."""
    return script_path.with_name(re.sub(r"[^\w.-]", "_", script_path.stem, flags=re.ASCII) + ".bin")


def get_expected_path(export_path: Path) -> Path:
    return export_path.with_name(f"{export_path.stem}.expected.npz")


def compute_signature(data: bytes) -> str:
    """Returns the text that ties a script or an .expected.npz file to the input bytes `data`."""
    return _SIGNATURE + hashlib.sha256(data).hexdigest()


def check_data_path(guard: WriteGuard, script_path: Path, data: bytes) -> None:
    """Allows a .bin file that holds `data`, or the unchanged one of the script at `script_path`."""

    def is_previous_export(path: Path) -> bool:
        signature = compute_signature(read_bytes(path)).encode()
        return script_path.is_file() and signature in read_bytes(script_path)

    if not has_content(data_path := get_data_path(script_path), data):
        guard.check_derived_output(data_path, is_previous_export)


def check_expected_path(guard: WriteGuard, export_path: Path, data: bytes) -> None:
    """Allows a file from `save_expected` if `export_path` is being redone or `data` is the same."""

    def is_previous_export(path: Path) -> bool:
        try:
            with zipfile.ZipFile(path) as archive:
                comment = archive.comment
        except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
            return False
        prefix = _SIGNATURE if export_path.is_file() else compute_signature(data)
        return comment.startswith(prefix.encode())

    guard.check_derived_output(get_expected_path(export_path), is_previous_export)


def save_expected(arrays: Mapping[str, Array], path: Path, data: bytes) -> None:
    """Writes an .npz file whose archive comment is the signature of the input bytes `data`."""
    with open_atomic(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.comment = compute_signature(data).encode()
        for key, values in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)
