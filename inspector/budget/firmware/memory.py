"""The profile's [memory] table, the built-in memory maps, and region usage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from inspector.budget.limits import ByteSize
from inspector.core.setting_text import parse_size

if TYPE_CHECKING:
    from inspector.budget.firmware.footprint import AllocatedSection

BoardName = Literal["stm32n6", "mps3-an547"]
EthosUTarget = Literal[
    "ethos-u55-32",
    "ethos-u55-64",
    "ethos-u55-128",
    "ethos-u55-256",
    "ethos-u65-256",
    "ethos-u65-512",
    "ethos-u85-128",
    "ethos-u85-256",
    "ethos-u85-512",
    "ethos-u85-1024",
    "ethos-u85-2048",
]

_SECURE_ALIAS_BIT = 0x1000_0000
_MAX_PADDING_BYTES = 1024  # A smaller gap between two sections is alignment padding.


@dataclass(frozen=True)
class MemoryRegion:
    """One entry of `memory.regions`. `alias` is a second address, such as the non-secure one."""

    name: str
    start: ByteSize
    size: ByteSize
    alias: ByteSize | None = None

    @property
    def capacity_bytes(self) -> int:
        return parse_size(self.size, f"The size of {self.name}")

    @property
    def address_ranges(self) -> list[range]:
        addresses = (address for address in (self.start, self.alias) if address is not None)
        starts = (parse_size(address, f"The start of {self.name}") for address in addresses)
        return [range(start, start + self.capacity_bytes) for start in starts]


@dataclass(frozen=True)
class MemorySettings:
    """The [memory] table. `ethos_u` is Vela's target.

    `regions` overrides `board`. If neither is set, the board is detected from the ELF.
    """

    board: BoardName | Literal["auto"] = "auto"
    regions: tuple[MemoryRegion, ...] = ()
    ethos_u: EthosUTarget | Literal["none"] = "none"


def _make_aliased_region(name: str, start: int, size: str) -> MemoryRegion:
    return MemoryRegion(name, start, size, start ^ _SECURE_ALIAS_BIT)


BOARD_REGIONS: Mapping[BoardName, Sequence[MemoryRegion]] = {
    "mps3-an547": (
        _make_aliased_region("ITCM", 0x0000_0000, "512K"),
        _make_aliased_region("BRAM", 0x0100_0000, "2M"),
        _make_aliased_region("DTCM", 0x2000_0000, "512K"),
        _make_aliased_region("SRAM", 0x2100_0000, "4M"),
        _make_aliased_region("QSPI", 0x2800_0000, "8M"),
        MemoryRegion("DDR", 0x6000_0000, "2G"),
    ),
    "stm32n6": (
        _make_aliased_region("ITCM", 0x1000_0000, "64K"),
        _make_aliased_region("DTCM", 0x3000_0000, "128K"),
        _make_aliased_region("AXISRAM1", 0x3400_0000, "1M"),
        _make_aliased_region("AXISRAM2", 0x3410_0000, "1M"),
        *(
            _make_aliased_region(f"AXISRAM{3 + n} (NPU)", 0x3420_0000 + n * 448 * 1024, "448K")
            for n in range(4)
        ),
        _make_aliased_region("AHBSRAM", 0x3800_0000, "32K"),
        _make_aliased_region("Backup SRAM", 0x3C00_0000, "8K"),
        # These two are address windows; the actual capacity depends on the board's chips.
        MemoryRegion("External flash", 0x7000_0000, "256M"),
        MemoryRegion("External RAM", 0x9000_0000, "256M"),
    ),
}


@dataclass(frozen=True)
class RegionUsage:
    """A region's usage. On overflow, `used_bytes` extends from its start to the data's end."""

    region: MemoryRegion
    used_bytes: int

    @property
    def overflow_bytes(self) -> int:
        return max(self.used_bytes - self.region.capacity_bytes, 0)


@dataclass(frozen=True)
class MemoryOccupancy:
    """The usage of each region, and the sections that do not fit.

    `unplaced_sections` pairs each such section with its first address outside the regions.
    `unmapped_sections` is the subset that is not contiguous with the end of a region.
    """

    usages: Sequence[RegionUsage] = ()
    unplaced_sections: Sequence[tuple["AllocatedSection", int]] = ()
    unmapped_sections: Sequence[tuple["AllocatedSection", int]] = ()


def compute_occupancy(
    sections: Sequence["AllocatedSection"], regions: Sequence[MemoryRegion]
) -> MemoryOccupancy:
    """Assign `sections` to `regions`. A section may continue into an adjacent region.

    Initialised data is counted twice: at its run address and at its load address.
    """
    spans = [
        (span, index) for index, region in enumerate(regions) for span in region.address_ranges
    ]
    spans.sort(key=lambda entry: entry[0].stop - entry[0].start)  # inner regions first
    locations = [
        (start, entry) for entry in sections for start in {entry.address, entry.load_address}
    ]
    used_bytes, unplaced, unmapped = [0] * len(regions), [], []
    last_span, last_end = None, 0
    for start, section in sorted(locations, key=lambda location: location[0]):
        end = start + section.size
        while start < end and (
            containing_span := next((entry for entry in spans if start in entry[0]), None)
        ):
            last_span, last_end = containing_span, min(end, containing_span[0].stop)
            used_bytes[containing_span[1]] += last_end - start
            start = last_end
        if start < end:
            unplaced.append((section, start))
            if last_span and 0 <= start - last_end < _MAX_PADDING_BYTES:
                used_bytes[last_span[1]], last_end = end - last_span[0].start, end
            else:
                unmapped.append((section, start))
    return MemoryOccupancy(list(map(RegionUsage, regions, used_bytes)), unplaced, unmapped)


def detect_board(sections: Sequence["AllocatedSection"]) -> BoardName | None:
    """Return the first board whose regions contain all `sections`, or None."""
    return next(
        (
            name
            for name, regions in BOARD_REGIONS.items()
            if not compute_occupancy(sections, regions).unplaced_sections
        ),
        None,
    )
