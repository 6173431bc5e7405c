"""DWARF line tables, decoded lazily per compilation unit because pyelftools is slow."""

from bisect import bisect_right
from itertools import pairwise
from typing import Any

_LineRow = tuple[int, int, str, int]
"""Start address, exclusive end address, file and line."""


class LineTables:
    """Maps code addresses to source lines. `file` is a pyelftools `ELFFile`."""

    def __init__(self, file: Any) -> None:
        self._dwarf = file.get_dwarf_info() if file.get_section_by_name(".debug_line") else None
        ranges = self._dwarf.get_aranges() if self._dwarf else None
        self._ranges = ranges.entries if ranges else []
        self._rows: dict[int, list[_LineRow]] = {}

    def find_line(self, address: int) -> tuple[str, int] | None:
        if self._dwarf is None:
            return None
        for unit in self._find_units(address):
            if unit not in self._rows:
                self._rows[unit] = self._decode_unit(self._dwarf.get_CU_at(unit))
            rows = self._rows[unit]
            next_index = bisect_right(rows, address, key=lambda row: row[0])
            if next_index and address < rows[next_index - 1][1]:
                return rows[next_index - 1][2:]
        return None

    def _find_units(self, address: int) -> list[int]:
        """Return the units that may contain `address`. Clang omits .debug_aranges entries."""
        assert self._dwarf
        indexed = {entry.info_offset for entry in self._ranges}
        return [
            entry.info_offset
            for entry in self._ranges
            if entry.begin_addr and 0 <= address - entry.begin_addr < entry.length
        ] + [unit.cu_offset for unit in self._dwarf.iter_CUs() if unit.cu_offset not in indexed]

    def _decode_unit(self, unit: Any) -> list[_LineRow]:
        assert self._dwarf
        program = self._dwarf.line_program_for_CU(unit)
        if program is None:
            return []
        names = [entry.name.decode(errors="replace") for entry in program["file_entry"]]
        first_file_index = 0 if program["version"] >= 5 else 1
        rows: list[_LineRow] = []
        sequence = []
        for entry in program.get_entries():
            if entry.state is None:
                continue
            sequence.append(entry.state)
            if entry.state.end_sequence:
                # The linker relocates a discarded function's rows to 0, where they overlap code.
                if sequence[0].address:
                    rows += [
                        (
                            state.address,
                            next_state.address,
                            names[state.file - first_file_index],
                            state.line,
                        )
                        for state, next_state in pairwise(sequence)
                        if next_state.address > state.address and state.line
                    ]
                sequence = []
        return sorted(rows)
