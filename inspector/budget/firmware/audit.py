"""Checks for code that is expensive on a microcontroller or changes its detections."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from inspector.budget.amounts import format_name_list
from inspector.budget.firmware.footprint import Footprint
from inspector.budget.firmware.thumb import ThumbCode, read_thumb_code
from inspector.core.elf_symbols import demangle_name
from inspector.core.tensor import Array

_POSTPROCESSING_NAME = re.compile(
    r"(?i)post_?proc|nms|non_?max|yolo|decode_?box|(?<![a-z])(?:pp|iou|box(?:es)?)(?![a-z])"
)
_FLOAT_OPERATIONS = (
    "add",
    "sub",
    "rsub",
    "mul",
    "div",
    "cmpeq",
    "cmplt",
    "cmple",
    "cmpgt",
    "cmpge",
)
_SOFT_FLOAT_SYMBOLS = (
    *(f"__aeabi_f{section}" for section in _FLOAT_OPERATIONS),
    "__aeabi_i2f",
    "__aeabi_f2iz",
)
_SOFT_DOUBLE_SYMBOLS = (
    *(f"__aeabi_d{section}" for section in _FLOAT_OPERATIONS),
    "__aeabi_f2d",
    "__aeabi_d2f",
)
_HEAP_SYMBOLS = ("malloc", "calloc", "realloc", "_malloc_r", "_Znwj", "_Znaj")
_PRINTF_SYMBOLS = (
    *(
        f"{section}{i}printf"
        for section in ("", "f", "s", "sn", "v", "vf", "vsn")
        for i in ("", "i")
    ),
    "_printf_float",
)
_V8_1_M_MAINLINE = 21


@dataclass(frozen=True)
class AuditWarning:
    """One result of the audit. `check` is a key of `CHECKS`; field names are JSON keys."""

    check: str
    message: str


class FirmwareCode:
    """Queries on the instructions and symbols of a firmware ELF."""

    def __init__(self, footprint: Footprint) -> None:
        self.footprint = footprint

    @cached_property
    def may_have_helium(self) -> bool:
        """Whether it was built for Armv8.1-M, as for a Cortex-M52, M55 or M85."""
        elf = self.footprint.elf
        with elf.lock_parser():
            sections = (
                section for section in elf.sections if section["sh_type"] == "SHT_ARM_ATTRIBUTES"
            )
            return any(
                _read_cpu_architecture(section.data()) == _V8_1_M_MAINLINE for section in sections
            )

    @cached_property
    def code_sections(self) -> list[ThumbCode]:
        footprint = self.footprint
        is_thumb = footprint.elf.is_arm and footprint.elf.file.little_endian
        sections = (section for section in footprint.sections if is_thumb and section.is_code)
        return [read_thumb_code(section, footprint.symbols) for section in sections]

    def filter_linked(self, names: tuple[str, ...]) -> list[str]:
        return [name for name in names if name in self.footprint.symbols.rows]

    def find_functions(
        self, select_instructions: Callable[[ThumbCode], Array], postprocessing_only: bool = False
    ) -> list[str]:
        """Return the functions that contain an instruction selected by `select_instructions`.

        Post-processing functions are recognised by their name or their section's name.
        """
        return [
            demangle_name(name)
            for code in self.code_sections
            for name in code.find_functions(select_instructions(code))
            if not postprocessing_only or _POSTPROCESSING_NAME.search(f"{name} {code.section.name}")
        ]

    def find_callers(self, names: list[str], postprocessing_only: bool = False) -> list[str]:
        """Return the functions that call any of `names`, excluding library internals."""
        symbols = self.footprint.symbols
        addresses = [int(symbols.address[symbols.rows[name]]) for name in names]
        function_names = self.find_functions(
            lambda code: code.find_calls_to(addresses), postprocessing_only
        )
        return [name for name in function_names if name not in names and not name.startswith("_")]


def _read_cpu_architecture(attributes: bytes) -> int | None:
    """Return the Tag_CPU_arch (6) attribute, or None if it is absent.

    Only the CPU names and a conformance string can precede it. pyelftools cannot be used,
    because it fails on the tags that Armv8.1-M added.
    """
    match = re.search(
        rb"(?s)aeabi\0\x01.{4}(?:[\x04\x05\x43][^\0]{0,99}\0){0,3}\x06(.)", attributes
    )
    return match[1][0] if match else None


def _make_symbol_check(
    subject: str, names: tuple[str, ...], advice: str
) -> Callable[[FirmwareCode], Iterator[str]]:
    def check(firmware_code: FirmwareCode) -> Iterator[str]:
        if linked := firmware_code.filter_linked(names):
            callers = firmware_code.find_callers(linked)
            callers_text = f", called from {format_name_list(callers)}" if callers else ""
            yield f"{subject} linked in ({format_name_list(linked, 2)}){callers_text}; {advice}."

    return check


def _check_fused_multiply_add(firmware_code: FirmwareCode) -> Iterator[str]:
    if names := firmware_code.find_functions(
        lambda code: code.is_fused_multiply_add, postprocessing_only=True
    ):
        yield (
            f"Post-processing uses fused multiply-add in {format_name_list(names)}, which can "
            "move a box by a pixel from the reference; compile it with -ffp-contract=off."
        )


def _check_expf(firmware_code: FirmwareCode) -> Iterator[str]:
    linked = firmware_code.filter_linked(("expf", "exp"))
    if linked and (names := firmware_code.find_callers(linked, postprocessing_only=True)):
        yield (
            f"Post-processing calls libm's {linked[0]} in {format_name_list(names)}, which is slow "
            "and differs between libraries; threshold the quantized value, and use a lookup table."
        )


def _check_helium(firmware_code: FirmwareCode) -> Iterator[str]:
    has_instructions = any(len(code.words) for code in firmware_code.code_sections)
    if (
        has_instructions
        and firmware_code.may_have_helium
        and not any(code.is_helium.any() for code in firmware_code.code_sections)
    ):
        yield (
            "The firmware targets Armv8.1-M but has no Helium instruction; compile with "
            "-mcpu=cortex-m55 -mfloat-abi=hard -O2, and link kernels that use it, such as CMSIS-NN."
        )


CHECKS: dict[str, Callable[[FirmwareCode], Iterator[str]]] = {
    "helium": _check_helium,
    "soft-float": _make_symbol_check(
        "Soft-float helpers are",
        _SOFT_FLOAT_SYMBOLS,
        "if the core has an FPU, build with -mfloat-abi=hard",
    ),
    "soft-double": _make_symbol_check(
        "Software doubles are",
        _SOFT_DOUBLE_SYMBOLS,
        "write 1.0f for 1.0, and try -Wdouble-promotion",
    ),
    "malloc": _make_symbol_check(
        "The heap is", _HEAP_SYMBOLS, "its size shows in no section, so allocate statically"
    ),
    "printf": _make_symbol_check(
        "printf is", _PRINTF_SYMBOLS, "it takes kilobytes of flash and much stack"
    ),
    "fma": _check_fused_multiply_add,
    "expf": _check_expf,
}


def run_audit(firmware_code: FirmwareCode) -> list[AuditWarning]:
    return [
        AuditWarning(name, message)
        for name, check in CHECKS.items()
        for message in check(firmware_code)
    ]
