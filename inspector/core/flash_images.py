"""The memory segments of a flash image in Intel HEX, S-record or UF2 format."""

import re
import struct

from inspector.core.errors import InspectorError

Segment = tuple[int, bytes]
"""A start address, and the contiguous bytes from it."""

_FIRST_RECORD = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?::[\da-fA-F]{10,}+|S\d[\da-fA-F]{8,}+)\s")
_UF2_MAGIC = b"UF2\nWQ]\x9e"
# Magic, flags, address, payload size, block index, block count and family, data, end magic.
_UF2_BLOCK = struct.Struct("<8sIII12x476s4x")
_UF2_NOT_MAIN_FLASH = 1


def is_record_file(content: bytes) -> bool:
    return _FIRST_RECORD.match(content) is not None


def is_uf2(content: bytes) -> bool:
    return content.startswith(_UF2_MAGIC)


def read_record_segments(content: bytes, name: str) -> list[Segment]:
    """Read Intel HEX or S-records, and verify their checksums."""
    import bincopy

    image = bincopy.BinFile()
    try:
        records = "\n".join(content.decode("utf-8-sig").rstrip("\x1a").split())
        (image.add_ihex if records.startswith(":") else image.add_srec)(records)
    except (bincopy.Error, ValueError, IndexError) as error:
        raise InspectorError(
            f"{name} has a record with a wrong length, address or checksum; build or copy it again."
        ) from error
    return [(segment.address, bytes(segment.data)) for segment in image.segments]


def read_uf2_segments(content: bytes, name: str) -> list[Segment]:
    if len(content) % _UF2_BLOCK.size:
        raise InspectorError(f"{name} is a truncated UF2 file; build or copy it again.")
    payloads = {
        address: data[:size]
        for magic, flags, address, size, data in _UF2_BLOCK.iter_unpack(content)
        if magic == _UF2_MAGIC and not flags & _UF2_NOT_MAIN_FLASH
    }
    segments: list[tuple[int, bytearray]] = []
    for address, payload in sorted(payloads.items()):
        if not segments or segments[-1][0] + len(segments[-1][1]) != address:
            segments.append((address, bytearray()))
        segments[-1][1].extend(payload)
    return [(address, bytes(data)) for address, data in segments]
