"""The totals and regions in a map file of Arm's linker (armlink), as Keil MDK writes it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from inspector.core.errors import InspectorError

_NO_LIMIT = 0xFFFF_FFFF
_SIGNATURE = re.compile(rb"Memory Map of the image|Total ROM Size \(Code|Load Region \S{1,200} \(")
_HEX = rb"(0x[\da-fA-F]{1,16})"
# Arm Compiler 5.06 added "Load base" and renamed an execution region's "Base" to "Exec base".
_REGION = re.compile(
    rb"(Load|Execution) Region (\S{1,200}) \((?:Base|Exec base): %b, (?:Load base: \w+, )?"
    rb"Size: %b, Max: %b(?:[\w, ]{0,80}?COMPRESSED\[%b\])?" % (_HEX, _HEX, _HEX, _HEX)
)
_TOTAL = re.compile(rb"Total (RO|RW|ROM) +Size \([\w +]+\) +(\d{1,12}) +\(")
_GRAND_TOTALS = re.compile(rb"(?<!\d)(\d{1,12}) ++(\d{1,12}) ++\d{1,12} ++Grand Totals")


@dataclass(frozen=True)
class KeilRegion:
    """A load or execution region. `capacity_bytes` is None if the scatter file sets no limit."""

    name: str
    is_load_region: bool
    start: int
    used_bytes: int
    capacity_bytes: int | None


@dataclass(frozen=True)
class KeilTotals:
    """`rom_bytes` counts RW data at its compressed size, so it may be below text + data."""

    rom_bytes: int
    ram_bytes: int
    text_bytes: int
    data_bytes: int | None
    bss_bytes: int | None


def is_keil_map(content: bytes) -> bool:
    return not content.startswith(b"\x7fELF") and _SIGNATURE.search(content) is not None


def read_keil_regions(content: bytes) -> Sequence[KeilRegion]:
    return [
        KeilRegion(
            name.decode(errors="replace"),
            kind == b"Load",
            int(start, 16),
            # An execution region is decompressed at start-up.
            int(compressed if compressed and kind == b"Load" else size, 16),
            None if int(maximum, 16) == _NO_LIMIT else int(maximum, 16),
        )
        for kind, name, start, size, maximum, compressed in _REGION.findall(content)
    ]


def read_keil_totals(content: bytes, name: str) -> KeilTotals:
    totals = {key: int(value) for key, value in _TOTAL.findall(content)}
    if len(totals) < 3:
        raise InspectorError(
            f"{name} has no Total RO, RW and ROM Size lines; link again with --info totals (in "
            "Keil, Options for Target, Listing, Totals Info), or open the .axf file."
        )
    offset = max(content.rfind(b"Grand Totals") - 100, 0)
    grand_totals = _GRAND_TOTALS.search(content, offset)
    data_bytes, bss_bytes = map(int, grand_totals.groups()) if grand_totals else (None, None)
    return KeilTotals(totals[b"ROM"], totals[b"RW"], totals[b"RO"], data_bytes, bss_bytes)
