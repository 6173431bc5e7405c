"""Memory regions from a GNU linker script, or from a map file of GNU's or Arm's linker."""

import ast
import operator
import re
from collections.abc import Callable, Mapping

from inspector.budget.firmware.keil_map import is_keil_map, read_keil_regions
from inspector.core import limits
from inspector.core.errors import InspectorError
from inspector.core.files import decode_text

_MAX_SCANNED_BYTES = 4 * limits.MIB
_MAX_REGION_COUNT = 1000
_MAP_TITLE = "Memory Configuration"
_MAP_REGION_ROW = re.compile(
    r"(?m)^[ \t]*([\w.-]+)[ \t]+(0x[0-9a-f]{1,16})[ \t]+(0x[0-9a-f]{1,16})\b"
)
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_CONDITIONAL = re.compile(r"(?m)^[ \t]*#[ \t]*(?:if|include)")
_MEMORY_BLOCK = re.compile(r"\bMEMORY\s*\{([^{}]*)\}")
_REGION_HEADER = re.compile(r"(?<![\w.])([\w.]+)\s*(?:\([\w !]*\)\s*)?:\s*(?:ORIGIN|org|o)\s*=")
_REGION_EXTENT = re.compile(r"([^,]*),\s*(?:LENGTH|len|l)\s*=([^,;]*+)[\s,;]*")
_ASSIGNMENT = re.compile(r"(?<![\w.])([A-Za-z_]\w*)\s*([-+*/|&]|<<|>>)?=(?!=)([^;={}]{1,400});")
_NUMBER = re.compile(r"(?i)\b(0x[0-9a-f]+|\d+)([km]?)\b")
_OPERATORS: Mapping[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.LShift: lambda value, shift: value << min(shift, 64),
    ast.RShift: operator.rshift,
}


def read_regions(content: bytes, name: str) -> list[dict[str, str]]:
    """Return the regions of a linker script or map file, in the format of `memory.regions`."""
    offset = max(content.find(_MAP_TITLE.encode()), 0)
    text = "\n".join(
        (decode_text(content[offset : offset + _MAX_SCANNED_BYTES]) or "").splitlines()
    )
    table = text.partition(_MAP_TITLE)[2].partition("Linker script")[0]
    regions = {
        region_name: (int(start, 16), int(size, 16))
        for region_name, start, size in _MAP_REGION_ROW.findall(table)
    }
    if not regions and is_keil_map(content):
        regions = _list_keil_memories(content)
    try:
        if not regions:
            regions = _parse_memory_blocks(
                _COMMENT.sub(" ", decode_text(content[:_MAX_SCANNED_BYTES]) or "")
            )
    except (ValueError, SyntaxError, LookupError, ZeroDivisionError, RecursionError):
        raise InspectorError(
            f"{name} has regions that cannot be evaluated without the build, such as from "
            "another file's symbols or #if; open the .map file (-Wl,-Map) instead."
        ) from None
    if not 0 < len(regions) <= _MAX_REGION_COUNT:
        raise InspectorError(
            f"{name} declares {'too many' if regions else 'no'} memory regions; open the GNU "
            "linker script that has the MEMORY block, or the .map file (-Wl,-Map)."
        )
    return [
        {"name": region_name, "start": f"{start:#010x}", "size": f"{size:#x}"}
        for region_name, (start, size) in regions.items()
    ]


def _list_keil_memories(content: bytes) -> dict[str, tuple[int, int]]:
    """Return the (start, size) of each load region, and of the execution regions outside them."""
    memories: dict[str, tuple[int, int]] = {}
    regions = read_keil_regions(content)[: _MAX_REGION_COUNT + 1]
    for region in sorted(regions, key=lambda region: not region.is_load_region):
        if not any(0 <= region.start - start < size for start, size in memories.values()):
            memories[region.name] = region.start, region.capacity_bytes or region.used_bytes
    return memories


def _parse_memory_blocks(script: str) -> dict[str, tuple[int, int]]:
    """Return the (origin, length) of each region in the MEMORY blocks of `script`.

    Expressions may use arithmetic, earlier regions, and symbols that are assigned once.
    """
    blocks = " ".join(_MEMORY_BLOCK.findall(script))
    if blocks and _CONDITIONAL.search(script):
        raise ValueError("the script requires the preprocessor")
    symbols: dict[str, str | int] = {}
    for symbol, update, expression in _ASSIGNMENT.findall(script):
        symbols[symbol] = "" if update or symbol in symbols else expression
    regions: dict[str, tuple[int, int]] = {}

    def evaluate_expression(expression: str) -> int:
        python_source = _NUMBER.sub(_to_decimal, " ".join(expression.split()))
        if len(python_source) > 400:
            raise ValueError("the expression is too long")
        return evaluate_node(ast.parse(python_source, mode="eval").body)

    def evaluate_node(node: ast.expr) -> int:
        match node:
            case ast.Constant(int(result)):
                pass
            case ast.BinOp(left, operation, right):
                result = _OPERATORS[type(operation)](evaluate_node(left), evaluate_node(right))
            case ast.Call(ast.Name("ORIGIN" | "LENGTH" as function_name), [ast.Name(region)]):
                result = regions[region][function_name == "LENGTH"]
            case ast.Name(symbol):
                definition = symbols[symbol]
                symbols[symbol] = result = (
                    evaluate_expression(definition) if isinstance(definition, str) else definition
                )
            case _:
                raise ValueError("not arithmetic")
        if not 0 <= result < 1 << 64:
            raise ValueError("not an address")
        return result

    preamble, *parts = _REGION_HEADER.split(blocks)
    for region, extent_text in zip(parts[::2], parts[1::2], strict=True):
        if region in regions or not (extent := _REGION_EXTENT.fullmatch(extent_text)):
            raise ValueError("not a region")
        regions[region] = evaluate_expression(extent[1]), evaluate_expression(extent[2])
    if preamble.strip():
        raise ValueError("not a region")
    return regions


def _to_decimal(number: re.Match[str]) -> str:
    digits, unit = number[1].lower(), number[2].lower()
    base = 16 if "x" in digits else 8 if digits[0] == "0" else 10
    return str(int(digits, base) << {"k": 10, "m": 20, "": 0}[unit])
