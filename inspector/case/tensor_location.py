"""Resolving the variable that holds a tensor, and checking its size and type."""

from typing import TYPE_CHECKING

from inspector.captures.debugger_commands import PointerVariable
from inspector.core.errors import InspectorError

if TYPE_CHECKING:
    from inspector.target.elf.file import Elf


def resolve_symbol(elf: "Elf", name: str, byte_count: int) -> int | PointerVariable:
    """Return the address of the buffer `name` of at least `byte_count` bytes, or its pointer."""
    from inspector.target.elf.types import VariableKind, get_variable_kind

    symbol = elf.get_symbol(name)
    kind = get_variable_kind(elf, symbol)
    if kind is VariableKind.BYTE_POINTER:
        return PointerVariable(name, symbol.address)
    if symbol.is_function:
        problem = "is a function"
    elif kind is VariableKind.OTHER_POINTER:
        problem = "is a pointer to something other than bytes, or an array of pointers"
    elif kind is VariableKind.UNKNOWN and symbol.size == elf.file.elfclass // 8:
        problem = "has the size of a pointer, and no debug information (-g) gives its type"
    elif not symbol.size:
        problem = f"is a label of unknown size at {symbol.address:#010x}"
    elif symbol.size < byte_count:
        problem = f"has {symbol.size:,} bytes, but the tensor has {byte_count:,}"
    elif kind is VariableKind.OTHER and symbol.size != byte_count:
        problem = f"is not an array, and its {symbol.size:,} bytes are not {byte_count:,}"
    else:
        return symbol.address
    raise InspectorError(f"{name} in {elf.name} {problem}; give the address of the tensor's data.")


def get_dump_address(elf: "Elf", name: str) -> int:
    """Return the address of `name` for reading a memory dump, where a pointer is not followed."""
    from inspector.target.elf.types import VariableKind, get_variable_kind

    symbol = elf.get_symbol(name)
    kind = get_variable_kind(elf, symbol)
    if kind in (VariableKind.BYTE_POINTER, VariableKind.OTHER_POINTER) or (
        kind is VariableKind.UNKNOWN and symbol.size == elf.file.elfclass // 8
    ):
        raise InspectorError(
            f"{name} in {elf.name} is a pointer, or has the size of one; give the address "
            "of the tensor's data."
        )
    return symbol.address
