"""Readers for .npy and .npz, including layer files and the output of ST Edge AI's `validate`."""

import io
import math
import re
import tokenize
import warnings
import zlib
from pathlib import PurePosixPath

import numpy as np
from numpy.lib import format as npy

from inspector.captures.dumps import Dump, Track
from inspector.core import limits
from inspector.core.errors import CaptureError
from inspector.core.layout import from_bfloat16_bits
from inspector.core.signature import format_indexed_key
from inspector.core.tensor import Array

NPU_RESULT_PREFIX = "npu_operation"
"""In a layer file, it names a result inside an `ethos-u` layer, which is not a tensor."""
_ST_KEY = re.compile(r"([mc])_(input|output)s_(\d{1,4})")
_HEADER_ERRORS = (
    ValueError,
    TypeError,
    SyntaxError,
    OverflowError,
    MemoryError,
    tokenize.TokenError,
)
_ARCHIVE_ERRORS = (zlib.error, OSError, EOFError, ValueError, RuntimeError)


def is_npy(content: bytes) -> bool:
    return content.startswith(npy.MAGIC_PREFIX)


def is_archive(content: bytes) -> bool:
    return content.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def read_npy(content: bytes, name: str) -> list[Track]:
    return [[Dump(name, "array", _parse_npy(content, name), (name,))]]


def _parse_npy(content: bytes, name: str) -> Array:
    """Return a view of `content`. The header's sizes are validated before any allocation."""
    file = io.BytesIO(content)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a header written by Python 2
            is_version_1 = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
            shape, is_fortran_order, dtype = read_header(file)
    except _HEADER_ERRORS as error:
        raise CaptureError(f"{name} has a damaged .npy header; save it again.") from error
    is_bfloat16 = dtype == "V2"  # numpy has no name for it
    dtype = np.dtype("<u2") if is_bfloat16 else dtype
    if dtype.kind not in "iufb" or dtype.itemsize > 8:
        raise CaptureError(
            f"{name} holds {dtype.name} values rather than numbers, and nothing is unpickled; "
            "save each tensor as a plain array, with numpy.savez."
        )
    size = math.prod(shape)
    limits.TENSOR_VALUES.check(size, name)
    data_bytes = len(content) - file.tell()
    if min(shape, default=1) < 1 or len(shape) > 32 or data_bytes < size * dtype.itemsize:
        raise CaptureError(
            f"{name} is empty or truncated: it has {data_bytes:,} bytes for {dtype.name} "
            f"{list(shape)}; save it again."
        )
    values = np.frombuffer(content, dtype, size, file.tell())
    values = values.astype(dtype.newbyteorder("="), copy=False)
    values = from_bfloat16_bits(values) if is_bfloat16 else values
    return values.reshape(shape, order="F" if is_fortran_order else "C")


def read_archive(content: bytes, name: str) -> list[Track]:
    """Return one track per .npy member. ST's board outputs (c_) override its model's (m_)."""
    import zipfile

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entries = [
                entry
                for entry in archive.infolist()
                if entry.filename.endswith(".npy")
                and not entry.filename.startswith(NPU_RESULT_PREFIX)
            ]
            limits.ARCHIVE_BYTES.check(sum(entry.file_size for entry in entries), name)
            members = {entry.filename[:-4]: archive.read(entry) for entry in entries}
    except (zipfile.BadZipFile, *_ARCHIVE_ERRORS) as error:
        raise CaptureError(f"{name} is a damaged or unfinished .npz; save it again.") from error
    if not members:
        raise CaptureError(f"{name} is an archive with no arrays; unpack it and open the files.")
    has_board_outputs = any(key.startswith("c_outputs_") for key in members)
    tracks: list[Track] = []
    for key, member in members.items():
        location, notes = f"{key} in {name}", tuple[str, ...]()
        labels = (key, PurePosixPath(key).name, name) if len(members) == 1 else (key,)
        if st_match := _ST_KEY.fullmatch(key):
            if has_board_outputs and st_match[1] == "m":
                continue
            labels = (format_indexed_key(st_match[2], int(st_match[3]) - 1),)
            origin = (
                "the generated code's (c_)"
                if has_board_outputs
                else "the reference model's (m_), its only"
            )
            notes = (f"Of the tensors in {name}, {origin} ones were read.",)
        tracks.append([Dump(location, "array", _parse_npy(member, location), labels, notes=notes)])
    return tracks
