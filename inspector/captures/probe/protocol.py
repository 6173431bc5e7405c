"""One line of the probe protocol, in either direction. docs/formats.md is the specification."""

import re
import struct
from enum import IntFlag
from functools import lru_cache
from zlib import crc32

VERSION = 1
LINE_PREFIX = b"@P1 "

LINE = re.compile(rb"(@P1 ([0-9a-f]{1,8}) ([0-9a-f]{1,8}) ([A-Za-z])([^@*]{0,600}))\*([0-9a-f]{8})")
"""Groups: all that the CRC covers, line number, frame number, kind, fields, CRC."""

ANY_VERSION = re.compile(rb"(@P(\d{1,3}) [^@*]{1,4000})\*([0-9a-f]{8})")


class FrameContent(IntFlag):
    """The data that a request asks a frame to include."""

    NOTHING = 0
    INPUT = 1
    LAYERS = 2
    OUTPUTS = 4
    CHECKSUMS = 8
    TIMINGS = 16


def has_valid_crc(match: re.Match[bytes]) -> bool:
    """Return whether a match of `LINE` or `ANY_VERSION` passes its CRC."""
    return crc32(match[1]) == int(match[match.re.groups], 16)


def encode_line(number: int, frame: int, kind: str, *fields: int | str) -> bytes:
    words = [
        word if isinstance(word, str) else f"{word:x}" for word in (number, frame, kind, *fields)
    ]
    body = LINE_PREFIX + " ".join(words).encode()
    return b"%s*%08x\n" % (body, crc32(body))


@lru_cache(maxsize=4096)  # indices and durations repeat from frame to frame
def parse_unsigned(field: bytes) -> int:
    value = int(field, 16)
    if not 0 <= value < 1 << 32:
        raise ValueError(field)
    return value


def parse_signed(field: bytes) -> int:
    return (parse_unsigned(field) ^ 1 << 31) - (1 << 31)


def parse_float(field: bytes) -> float:
    value: float = struct.unpack("<f", struct.pack("<I", parse_unsigned(field)))[0]
    return value


def format_version_error(version: int) -> str:
    return (
        f"The board uses version {version} of the probe protocol, and this inspector version "
        f"{VERSION}; update the inspector, or build the firmware with its probe.c."
    )
