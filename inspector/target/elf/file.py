"""A firmware ELF file: its symbols, section contents and line tables."""

import difflib
import io
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import RLock
from typing import Any

from elftools.elf.elffile import ELFFile

from inspector.core.elf_symbols import FUNCTION, SymbolTable, demangle_name, read_symbols
from inspector.core.errors import InspectorError
from inspector.core.files import read_bytes
from inspector.target.elf.lines import LineTables

MAGIC = b"\x7fELF"
_SHF_ALLOC = 2


@dataclass(frozen=True)
class Symbol:
    """A function, variable or label. A function's `address` excludes the Thumb bit."""

    name: str
    address: int
    size: int
    is_function: bool


@dataclass(frozen=True)
class CodeLocation:
    """A function, a byte offset into it, and a source line.

    `file` is the path that was passed to the compiler, and is empty in a build without -g.
    """

    function: str
    offset: int
    file: str = ""
    line: int = 0

    def __str__(self) -> str:
        if not self.file:
            return f"{self.function}+{self.offset:#x}"
        name = re.split(r"[/\\]", self.file)[-1]
        return f"{self.function} ({name}:{self.line})"


class Elf:
    """An ELF parsed from memory, so the linker may rewrite the file at any time.

    Access `file`, the pyelftools parser, only inside `lock_parser()`.
    """

    def __init__(self, content: bytes, name: str) -> None:
        self.content = content
        self.name = name
        self._lock = RLock()
        if not content.startswith(MAGIC):
            raise InspectorError(
                f"{name} is not an ELF file; open the linker's output, an .elf, .axf or .out."
            )
        with self.lock_parser():
            self.file: Any = ELFFile(io.BytesIO(content))
            self.is_arm = self.file["e_machine"] == "EM_ARM"
            self.sections: list[Any] = list(self.file.iter_sections())
            self._loaded_sections = [
                (section["sh_addr"], section["sh_offset"], section["sh_size"])
                for section in self.sections
                if section["sh_flags"] & _SHF_ALLOC and section["sh_type"] != "SHT_NOBITS"
            ]

    @contextmanager
    def lock_parser(self) -> Iterator[None]:
        """Serialize access to pyelftools, and convert its exceptions to `InspectorError`.

        It shares one stream position between threads, and raises many types on corrupt input.
        """
        try:
            with self._lock:
                yield
        except InspectorError:
            raise
        except Exception as error:
            raise InspectorError(
                f"{self.name} is corrupt or truncated; link or copy it again."
            ) from error

    @cached_property
    def symbol_table(self) -> SymbolTable:
        with self.lock_parser():
            return read_symbols(self.file, self.content, self.sections)

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        """Functions, variables and linker labels, sorted by address."""
        table = self.symbol_table
        columns = table.address.tolist(), table.size.tolist(), (table.kind == FUNCTION).tolist()
        symbols = [
            Symbol(demangle_name(name), *fields)
            for name, *fields in zip(table.names, *columns, strict=True)
            if name[:1] not in "$"
        ]
        symbols.reverse()  # so that `find_symbol_at` prefers a strong symbol to its weak aliases
        return tuple(sorted(symbols, key=lambda symbol: (symbol.address, symbol.size)))

    @cached_property
    def _symbols_by_name(self) -> Mapping[str, set[Symbol]]:
        """Symbols by full name, and also without their namespace or GCC's `.0` suffix."""
        exact: dict[str, set[Symbol]] = {}
        short: dict[str, set[Symbol]] = {}
        for symbol in self.symbols:
            exact.setdefault(_get_lookup_key(symbol.name), set()).add(symbol)
            short.setdefault(symbol.name.split("::")[-1].split(".")[0], set()).add(symbol)
        return short | exact

    def get_symbol(self, name: str) -> Symbol:
        """Return the symbol with a qualified, unqualified or mangled `name`.

        Raise `InspectorError` if there is none, or if `name` is ambiguous.
        """
        if not self.symbols:
            raise InspectorError(f"{self.name} has no symbols; open the file from before `strip`.")
        key = _get_lookup_key(demangle_name(name))
        matches = sorted(self._symbols_by_name.get(key, ()), key=lambda symbol: symbol.address)
        if not matches:
            suggestions = difflib.get_close_matches(name, list(self._symbols_by_name), 1)
            remedy = (
                f"did you mean {suggestions[0]}?" if suggestions else "give its address instead."
            )
            raise InspectorError(f"{self.name} has no symbol called {name!r}; {remedy}")
        if matches[0].address != matches[-1].address:
            candidates = ", ".join(
                f"{symbol.name} at {symbol.address:#x}" for symbol in matches[:5]
            )
            raise InspectorError(f"{name!r} could be {candidates}; give the address instead.")
        return matches[0]

    @cached_property
    def _sized_symbols(self) -> list[Symbol]:
        return [symbol for symbol in self.symbols if symbol.size]

    def find_symbol_at(self, address: int) -> Symbol | None:
        """Return the function or variable that contains `address`, or None."""
        next_index = bisect_right(self._sized_symbols, address, key=lambda symbol: symbol.address)
        symbol = self._sized_symbols[next_index - 1] if next_index else None
        return symbol if symbol and address < symbol.address + symbol.size else None

    def read(self, address: int, size: int) -> bytes:
        """Return up to `size` bytes at `address`, truncated at the end of the loaded section."""
        for start, offset, length in self._loaded_sections:
            if start <= address < start + length:
                file_offset = offset + address - start
                return self.content[file_offset : min(file_offset + size, offset + length)]
        return b""

    @cached_property
    def _line_tables(self) -> LineTables:
        return LineTables(self.file)

    def locate(self, address: int, is_return_address: bool = False) -> CodeLocation | None:
        """Return the location of a code address, or None if it is in no function.

        With `is_return_address`, the line is that of the preceding call instruction.
        """
        address &= ~int(self.is_arm)
        lookup_address = address - is_return_address
        symbol = self.find_symbol_at(lookup_address)
        if symbol is None or not symbol.is_function:
            return None
        with self.lock_parser():
            file, line = self._line_tables.find_line(lookup_address) or ("", 0)
        return CodeLocation(symbol.name, address - symbol.address, file, line)

    def matches_firmware_id(self, firmware_id: str) -> bool:
        """Return whether a board that reports `firmware_id` may be running this file.

        The id must be a string in the image, as probe.c sanitizes it, or the linker's build id.
        """
        pattern = re.escape(firmware_id.encode()).replace(b"_", rb"[^\0]")
        id_pattern = re.compile(pattern + (rb"\0" if len(firmware_id) < 40 else b""))
        if any(
            id_pattern.search(self.content, offset, offset + size)
            for _, offset, size in self._loaded_sections
        ):
            return True
        with self.lock_parser():
            return any(
                note["n_type"] == "NT_GNU_BUILD_ID" and note["n_desc"].startswith(firmware_id)
                for section in self.file.iter_sections("SHT_NOTE")
                for note in section.iter_notes()
            )


def _get_lookup_key(name: str) -> str:
    """Omit anonymous namespaces, as C++ source does when it refers to their members."""
    return name.replace("(anonymous namespace)::", "")


def load_elf(path: Path) -> Elf:
    return Elf(read_bytes(path), path.name)
