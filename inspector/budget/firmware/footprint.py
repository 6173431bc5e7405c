"""Flash and RAM as binutils' `size` counts them, by section and by symbol."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from inspector.core.elf_symbols import SymbolTable, demangle_name
from inspector.core.errors import InspectorError
from inspector.core.sequences import LazySequence
from inspector.core.tensor import Array
from inspector.target.elf.file import Elf

SectionKind = Literal["text", "data", "bss"]
NO_SYMBOL = "(no symbol)"

_WRITABLE, _ALLOCATED, _EXECUTABLE = 1, 2, 4
_MAX_SECTION_BYTES = 1 << 48


@dataclass(frozen=True)
class AllocatedSection:
    """A section that occupies memory: at `address` at run time, stored at `load_address`.

    `content` is empty for a zero-initialised section.
    """

    index: int
    name: str
    kind: SectionKind
    is_code: bool
    address: int
    load_address: int
    size: int
    content: memoryview

    @property
    def in_flash(self) -> bool:
        return self.kind != "bss"

    @property
    def in_ram(self) -> bool:
        return self.kind != "text"


class SymbolSize(NamedTuple):
    """A symbol, or a section's bytes outside any symbol. Each byte is counted exactly once."""

    size: int
    section: str
    name: str


@dataclass(frozen=True, eq=False)
class SymbolSizes(LazySequence[SymbolSize]):
    """Symbol sizes in descending order. Names are demangled on access.

    Each row of `table` holds a size, a section index, and an index into `symbol_names` or -1.
    """

    table: Array
    section_names: Mapping[int, str]
    symbol_names: Sequence[str]

    def __len__(self) -> int:
        return len(self.table)

    def get_item(self, position: int) -> SymbolSize:
        size, section, row = self.table[position].tolist()
        name = NO_SYMBOL if row < 0 else demangle_name(self.symbol_names[row])
        return SymbolSize(size, self.section_names[section], name)

    def filter_by_sections(self, sections: Iterable[AllocatedSection]) -> "SymbolSizes":
        mask = np.isin(self.table[:, 1], [section.index for section in sections])
        return replace(self, table=self.table[mask])


@dataclass(frozen=True, eq=False)
class Footprint:
    """An ELF's allocated sections and symbols. `is_linked` is false for an object file."""

    elf: Elf
    machine: str
    is_linked: bool
    sections: Sequence[AllocatedSection]
    symbols: SymbolTable

    def sum_section_sizes(self, kind: SectionKind) -> int:
        return sum(section.size for section in self.sections if section.kind == kind)

    @property
    def flash_bytes(self) -> int:
        return self.sum_section_sizes("text") + self.sum_section_sizes("data")

    @property
    def ram_bytes(self) -> int:
        return self.sum_section_sizes("data") + self.sum_section_sizes("bss")

    @cached_property
    def symbol_sizes(self) -> SymbolSizes:
        table = np.concatenate(
            [np.zeros((0, 3), np.int64), *map(self._compute_symbol_sizes, self.sections)]
        )
        names = {section.index: section.name for section in self.sections}
        return SymbolSizes(
            table[np.argsort(-table[:, 0], kind="stable")], names, self.symbols.names
        )

    def _compute_symbol_sizes(self, section: AllocatedSection) -> Array:
        symbols, rows = self.symbols, self.symbols.get_section_rows(section.index)
        starts = symbols.offset[rows.start : rows.stop].clip(0, section.size)
        ends = (starts + symbols.size[rows.start : rows.stop].clip(0)).clip(0, section.size)
        # Overlapping symbols (aliases, fall-through functions) add only their uncounted bytes.
        covered = np.maximum.accumulate(np.append(0, ends))[:-1]
        sizes = (ends - np.maximum(starts, covered)).clip(0)
        sizes = np.append(sizes, section.size - sizes.sum())
        symbol_rows = np.append(np.arange(rows.start, rows.stop), -1)
        return np.column_stack((sizes, np.full_like(sizes, section.index), symbol_rows))[sizes > 0]


def measure_footprint(elf: Elf) -> Footprint:
    with elf.lock_parser():
        file = elf.file
        if not elf.sections:
            raise InspectorError(
                f"{elf.name} has no section headers, so its size cannot be counted; open the "
                "linker's own output."
            )
        segments = [segment.header for segment in file.iter_segments("PT_LOAD")]
        sections = [
            _read_section(elf, index, header, segments)
            for index, header in enumerate(elf.sections)
            if header["sh_flags"] & _ALLOCATED and header["sh_size"]
        ]
        is_linked = file["e_type"] != "ET_REL"
        return Footprint(elf, file.get_machine_arch(), is_linked, sections, elf.symbol_table)


def _read_section(elf: Elf, index: int, header: Any, segments: Sequence[Any]) -> AllocatedSection:
    flags, address, file_offset, size = (
        header[f"sh_{key}"] for key in ("flags", "addr", "offset", "size")
    )
    is_stored = header["sh_type"] != "SHT_NOBITS"
    if size > (len(elf.content) - file_offset if is_stored else _MAX_SECTION_BYTES):
        raise ValueError("a section extends past the file or the address space")
    is_code = bool(flags & _EXECUTABLE)
    kind: SectionKind = (
        "text" if is_code or not flags & _WRITABLE else "data" if is_stored else "bss"
    )
    load_addresses = (
        segment.p_paddr + file_offset - segment.p_offset
        for segment in segments
        if is_stored and 0 <= file_offset - segment.p_offset < segment.p_filesz
    )
    content = memoryview(elf.content)[file_offset : file_offset + size * is_stored]
    return AllocatedSection(
        index, header.name, kind, is_code, address, next(load_addresses, address), size, content
    )


class SizeChange(NamedTuple):
    name: str
    section: str
    before: int
    after: int


def compare_footprints(before: Footprint, after: Footprint) -> list[SizeChange]:
    """Return the symbols whose size differs, largest change first.

    Sections are compared instead if either build is stripped. The numeric suffix that GCC adds
    to a local name is ignored, because it varies between builds.
    """
    by_symbol = bool(before.symbols.names and after.symbols.names)
    sizes: dict[tuple[str, str], list[int]] = {}
    for build_index, footprint in enumerate((before, after)):
        for symbol in footprint.symbol_sizes:
            name = symbol.name.partition(".")[0] or symbol.name if by_symbol else NO_SYMBOL
            sizes.setdefault((name, symbol.section), [0, 0])[build_index] += symbol.size
    size_changes = [SizeChange(*key, old, new) for key, (old, new) in sizes.items() if old != new]
    return sorted(size_changes, key=lambda change: -abs(change.after - change.before))
