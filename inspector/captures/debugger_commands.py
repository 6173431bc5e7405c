"""Debugger commands that save or restore one complete tensor."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from inspector.core.errors import CaptureError
from inspector.core.tables import create_unknown_name_error
from inspector.core.tensor import TensorSpec

_COMMANDS: Mapping[str, Callable[[str, str, int], str]] = {
    "gdb": lambda file, start, size: f"dump binary memory {file} {start} {start}+{size}",
    "openocd": lambda file, start, size: f"dump_image {file} {start} {size}",
    "pyocd": lambda file, start, size: f"savemem {start} {size} {file}",
    # J-Link Commander reads every number as hex, with or without the 0x.
    "jlink": lambda file, start, size: f"savebin {file}, {start}, {size:#x}",
}
TOOLS: Mapping[str, str] = {"gdb": "GDB", "openocd": "OpenOCD", "pyocd": "pyOCD", "jlink": "J-Link"}
"""Each tool's key, and its display name."""

_SYMBOL = re.compile(r"[A-Za-z_][\w.]*(?:::[A-Za-z_][\w.]*)*", re.ASCII)


@dataclass(frozen=True)
class PointerVariable:
    """A pointer to the tensor's bytes. `address` is that of the pointer itself."""

    name: str
    address: int

    @property
    def gdb_expression(self) -> str:
        return f"*(char**){self.address:#010x}"


def build_capture_command(
    tool: str, spec: TensorSpec, location: int | str | PointerVariable
) -> str:
    """Return the command of `tool` that saves `spec` to a file named after its key.

    `location` is the tensor's address or, for GDB only, its array or a pointer to its bytes.
    """
    key = tool.lower().replace("-", "")
    if key not in _COMMANDS:
        raise create_unknown_name_error("debugger", tool, _COMMANDS)
    if isinstance(location, int):
        return _COMMANDS[key](_get_file_name(spec), f"{location:#010x}", spec.nbytes)
    if isinstance(location, PointerVariable):
        if key != "gdb":
            raise CaptureError(
                f"{location.name} is a pointer, which {TOOLS[key]} cannot dereference; read the "
                f"word at {location.address:#010x}, and give that address."
            )
        start, condition = _get_gdb_expressions(location, spec.nbytes)
    else:
        start, condition = _get_gdb_expressions(location, spec.nbytes)
        if key != "gdb":
            raise CaptureError(
                f"{TOOLS[key]} cannot look up {location}; give its address, or open the ELF."
            )
    # A false condition makes the range empty, which GDB refuses.
    return f"{_COMMANDS[key](_get_file_name(spec), start, spec.nbytes)}*({condition})"


def build_restore_commands(
    file_name: str, byte_count: int, location: int | str | PointerVariable
) -> list[str]:
    """Returns GDB script lines that load `file_name`, or fail before they write any memory.

    GDB ends `file_name` at the first space, and accepts no quotes there.
    """
    if isinstance(location, int):
        return [f"restore {file_name} binary {location:#010x}"]
    start, condition = _get_gdb_expressions(location, byte_count)
    name = location if isinstance(location, str) else location.name
    return [
        f"if {condition}",
        f"  restore {file_name} binary {start}",
        "else",
        f"  echo {name} is neither an array of at least {byte_count} bytes nor a non-null "
        "pointer to bytes; export again with the address of the tensor's data.\\n",
        "  # An undefined command aborts this script and the script that sourced it.",
        "  input_was_not_restored",
        "end",
    ]


def _get_gdb_expressions(variable: str | PointerVariable, byte_count: int) -> tuple[str, str]:
    """Returns the start of the data, and the condition under which that is a valid buffer."""
    name = variable if isinstance(variable, str) else variable.name
    if not _SYMBOL.fullmatch(name):
        raise CaptureError(f"{name!r:.60} is not the name of a variable; give its address.")
    if isinstance(variable, PointerVariable):
        return variable.gdb_expression, f"{variable.gdb_expression}!=0"
    name = f"'{name}'" if "." in name else name
    start = f"(char*){name}"
    # An array converts to its own address, and a pointer to the address that it holds.
    is_array = f"{start}==(char*)&{name}"
    return start, f"{is_array}?sizeof({name})>={byte_count}:sizeof(*{name})==1&&{name}!=0"


def format_recapture_remedy(spec: TensorSpec, address: int | None) -> str:
    """Return the end of an error message: the GDB command that captures `spec` again."""
    start = "ADDRESS" if address is None else f"{address:#010x}"
    command = _COMMANDS["gdb"](_get_file_name(spec), start, spec.nbytes)
    return f"capture it again, in GDB with `{command}`."


def _get_file_name(spec: TensorSpec) -> str:
    """Return a file name from `spec.key`, so that opening the file matches it to the tensor."""
    return re.sub(r"[^\w.]", "_", spec.key or "tensor", flags=re.ASCII) + ".bin"
