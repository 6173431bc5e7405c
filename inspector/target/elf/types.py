"""The kind of a static variable's type, from DWARF."""

from enum import Enum, auto
from typing import Any

from inspector.target.elf.file import Elf, Symbol

_DW_OP_ADDR = 0x03
_ALIAS_TAGS = {f"DW_TAG_{name}_type" for name in ("const", "volatile", "restrict", "atomic")} | {
    "DW_TAG_typedef"
}
_POINTER_TAGS = {"DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type"}
_MAX_TYPE_DEPTH = 64


class VariableKind(Enum):
    ARRAY = auto()
    BYTE_POINTER = auto()
    """A pointer to void or to a one-byte scalar."""
    OTHER_POINTER = auto()
    """Any other pointer, a reference, or an array of pointers."""
    OTHER = auto()
    UNKNOWN = auto()
    """There is no debug information for the variable."""


def get_variable_kind(elf: Elf, symbol: Symbol) -> VariableKind:
    with elf.lock_parser():
        variable = _find_variable(elf.file, symbol.address)
        variable_type = None if variable is None else _get_type(variable)
        if variable_type is None:
            return VariableKind.UNKNOWN
        target = _get_type(variable_type)
        if variable_type.tag == "DW_TAG_array_type":
            holds_pointers = target is not None and target.tag in _POINTER_TAGS
            return VariableKind.OTHER_POINTER if holds_pointers else VariableKind.ARRAY
        if variable_type.tag not in _POINTER_TAGS:
            return VariableKind.OTHER
        points_to_bytes = variable_type.tag == "DW_TAG_pointer_type" and (
            target is None
            or (
                target.tag == "DW_TAG_base_type" and target.attributes["DW_AT_byte_size"].value == 1
            )
        )
        return VariableKind.BYTE_POINTER if points_to_bytes else VariableKind.OTHER_POINTER


def _find_variable(file: Any, address: int) -> Any:
    """Parse only the units whose bytes contain the location expression: pyelftools is slow."""
    if not file.get_section_by_name(".debug_info"):
        return None
    dwarf = file.get_dwarf_info()
    byte_order: Any = "little" if file.little_endian else "big"
    location = bytes([_DW_OP_ADDR]) + address.to_bytes(file.elfclass // 8, byte_order)
    content = dwarf.debug_info_sec.stream.getvalue()
    for unit in dwarf.iter_CUs():
        if content.find(location, unit.cu_offset, unit.cu_offset + unit.size) < 0:
            continue
        for entry in unit.iter_DIEs():
            attribute = entry.attributes.get("DW_AT_location")
            if entry.tag == "DW_TAG_variable" and attribute and attribute.value == list(location):
                return entry
    return None


def _get_type(entry: Any) -> Any:
    """Return the type of `entry` without typedefs and qualifiers, or None for void."""
    for _ in range(_MAX_TYPE_DEPTH):
        names = ("DW_AT_type", "DW_AT_specification", "DW_AT_abstract_origin")
        name = next((name for name in names if name in entry.attributes), None)
        if name is None:
            return None
        entry = entry.get_DIE_from_attribute(name)
        if name == "DW_AT_type" and entry.tag not in _ALIAS_TAGS:
            return entry
    raise ValueError("cyclic DWARF type")
