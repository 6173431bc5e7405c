"""Classification of 32-bit Thumb instructions, per the Armv8-M Architecture Reference Manual."""

from dataclasses import dataclass

import numpy as np

from inspector.budget.firmware.footprint import AllocatedSection
from inspector.core.elf_symbols import FUNCTION, NO_TYPE, SymbolTable
from inspector.core.tensor import Array


@dataclass(frozen=True, eq=False)
class ThumbCode:
    """A section's 32-bit instructions: their byte `offsets`, and both halfwords as `words`."""

    section: AllocatedSection
    symbols: SymbolTable
    offsets: Array
    words: Array

    def _match_encoding(self, mask: int, value: int) -> Array:
        return np.asarray(self.words & mask == value)

    @property
    def is_helium(self) -> Array:
        """Mask of Helium instructions: the Advanced SIMD space, and coprocessors 14 and 15."""
        system_register = self._match_encoding(0xFE00_1F80, 0xEC00_0F80)
        coprocessor = self._match_encoding(0xEC00_0E00, 0xEC00_0E00) & ~system_register
        vdup = self._match_encoding(0xFF91_0F5F, 0xEE80_0B10)  # among the FPU's encodings
        return np.asarray(self._match_encoding(0xEF00_0000, 0xEF00_0000) | coprocessor | vdup)

    @property
    def is_fused_multiply_add(self) -> Array:
        """Mask of scalar VFMA, VFMS, VFNMA and VFNMS, and of vector VFMA, VFMS and VFMAS."""
        scalar = self._match_encoding(0xFFB0_0C10, 0xEEA0_0800) | self._match_encoding(
            0xFFB0_0C10, 0xEE90_0800
        )
        vector = self._match_encoding(0xFF80_0F10, 0xEF00_0C10) | self._match_encoding(
            0xEFB1_0F70, 0xEE31_0E40
        )
        return np.asarray(scalar | vector)

    def find_calls_to(self, addresses: list[int]) -> Array:
        """Return a mask of the BL and B.W (tail call) instructions that target `addresses`."""
        branches = self._match_encoding(0xF800_9000, 0xF000_9000)
        words = self.words[branches].astype(np.int64)
        sign = words >> 26 & 1
        high = (~(words >> 13 ^ sign) & 1) << 23 | (~(words >> 11 ^ sign) & 1) << 22
        distance = (high | (words >> 16 & 0x3FF) << 12 | (words & 0x7FF) << 1) - (sign << 24)
        targets = self.section.address + self.offsets[branches] + 4 + distance
        branches[branches] = np.isin(targets, addresses)
        return branches

    def find_functions(self, mask: Array) -> list[str]:
        """Return the names of the functions that contain an instruction in `mask`."""
        symbols, span = self.symbols, self.symbols.get_section_rows(self.section.index)
        rows = span.start + np.flatnonzero(symbols.kind[span.start : span.stop] == FUNCTION)
        starts, first = np.unique(symbols.offset[rows], return_index=True)
        function_indices = np.unique(np.searchsorted(starts, self.offsets[mask], "right") - 1)
        return [
            symbols.names[row]
            for row in rows[first[function_indices[function_indices >= 0]]].tolist()
        ]


def read_thumb_code(section: AllocatedSection, symbols: SymbolTable) -> ThumbCode:
    """Extract the 32-bit instructions. The mapping symbols `$t` and `$d` delimit literal data."""
    halfwords = np.frombuffer(section.content, "<u2", len(section.content) // 2)
    span = symbols.get_section_rows(section.index)
    untyped = span.start + np.flatnonzero(symbols.kind[span.start : span.stop] == NO_TYPE)
    mapping_rows = [row for row in untyped.tolist() if symbols.names[row][:2] in ("$t", "$d", "$a")]
    edges = np.concatenate(([0], symbols.offset[mapping_rows] // 2, [len(halfwords)])).clip(
        0, len(halfwords)
    )
    is_thumb = np.repeat(
        [False, *(symbols.names[row][1] == "t" for row in mapping_rows)], np.diff(edges)
    )
    # A halfword >= 0xE800 starts a 32-bit instruction unless it is the second half of one, so in
    # a run of such halfwords every other one starts an instruction.
    wide = np.flatnonzero((halfwords[:-1] >= 0xE800) & is_thumb[:-1])
    run_start = np.maximum.accumulate(np.where(np.diff(wide, prepend=-2) > 1, wide, 0))
    first = wide[(wide - run_start) & 1 == 0]
    return ThumbCode(
        section, symbols, 2 * first, halfwords[first].astype(np.uint32) << 16 | halfwords[first + 1]
    )
