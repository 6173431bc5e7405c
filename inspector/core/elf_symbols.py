"""An ELF symbol table as numpy columns, because pyelftools is slow to iterate over one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from inspector.core.tensor import Array

NO_TYPE, FUNCTION = 0, 2  # STT_NOTYPE and STT_FUNC; STT_OBJECT is 1

_ENTRY_FIELDS = {
    32: "name:u4 value:u4 size:u4 info:u1 other:u1 section:u2",
    64: "name:u4 info:u1 other:u1 section:u2 value:u8 size:u8",
}
_STB_WEAK = 2


@dataclass(frozen=True, eq=False)
class SymbolTable:
    """Defined symbols, sorted by section, address and descending size.

    `address` excludes the Thumb bit, and `offset` is relative to the symbol's section. An absolute
    symbol has a section index beyond the last section.
    """

    names: list[str]
    section: Array
    address: Array
    offset: Array
    size: Array
    kind: Array

    @cached_property
    def rows(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    def get_section_rows(self, index: int) -> range:
        return range(*np.searchsorted(self.section, [index, index + 1]).tolist())


def read_symbols(file: Any, content: bytes, sections: list[Any]) -> SymbolTable:
    """Read .symtab, or no rows if it is stripped. `file` and `sections` are from pyelftools."""
    byte_order = "<" if file.little_endian else ">"
    fields = (field.split(":") for field in _ENTRY_FIELDS[file.elfclass].split())
    layout = np.dtype([(name, byte_order + code) for name, code in fields])
    entries, string_table = np.zeros(0, layout), b""
    if table := next((item for item in sections if item["sh_type"] == "SHT_SYMTAB"), None):
        entry_count = table["sh_size"] // layout.itemsize
        entries = np.frombuffer(content, layout, entry_count, table["sh_offset"])
        start = table.stringtable["sh_offset"]
        string_table = content[start : start + table.stringtable["sh_size"]]

    entries = entries[
        (entries["section"] > 0) & (entries["name"] > 0) & (entries["info"] & 15 <= FUNCTION)
    ]
    kind, section = entries["info"] & 15, entries["section"].astype(np.int64)
    size = entries["size"].astype(np.int64)
    is_thumb = (kind == FUNCTION) & (file["e_machine"] == "EM_ARM")
    address = entries["value"].astype(np.uint64) & ~is_thumb.astype(np.uint64)
    section_addresses = np.array([*(item["sh_addr"] for item in sections), 0], np.uint64)
    offset = (address - section_addresses.take(section, mode="clip")).astype(np.int64)
    # Weak aliases, such as those of a default interrupt handler, sort after the strong symbol.
    sort_order = np.lexsort((entries["info"] >> 4 == _STB_WEAK, -size, offset, section))
    names = [
        string_table[start : string_table.index(0, start)].decode(errors="replace")
        for start in entries["name"][sort_order].tolist()
    ]
    return SymbolTable(
        names, *(item[sort_order] for item in (section, address, offset, size, kind))
    )


def demangle_name(name: str) -> str:
    """Return a C++ symbol's qualified name, without parameters or return type.

    A name that is not a valid Itanium ABI symbol is returned unchanged.
    """
    # The library also accepts older schemes, which match C names such as `fir__1Ai`.
    if not name.startswith("_Z"):
        return name
    import multi_demangle  # type: ignore[import-untyped]

    options = multi_demangle.DemangleOptions.name_only()
    return str(multi_demangle.demangle_symbol(name, options, language="cpp"))
