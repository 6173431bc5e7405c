"""What a capture needs from the firmware's ELF file."""

import re
from contextlib import suppress

from inspector.budget.firmware.embedded import find_embedded_models
from inspector.budget.firmware.footprint import measure_footprint
from inspector.case.case import Case
from inspector.core.errors import InspectorError
from inspector.debugger.target import DebugTarget, UnreadableMemoryError
from inspector.model import Graph, parse_model
from inspector.target.elf.file import Elf

_SHF_WRITE, _SHF_ALLOC, _SHF_EXECINSTR = 1, 2, 4
_PF_X = 1
_SAMPLE_COUNT, _SAMPLE_SIZE = 6, 64


def require_elf(case: Case) -> Elf:
    if case.inputs.elf is None:
        raise InspectorError("Symbols need the firmware; give it with --elf.")
    return case.inputs.elf


def parse_address(text: str) -> int | None:
    return int(text, 16) if re.fullmatch(r"0[xX][0-9a-fA-F]{1,8}", text) else None


def is_normal_memory(address: int) -> bool:
    """Whether `address` is an aligned pointer outside Device memory, where a read has effects."""
    is_normal = 0x100 <= address < 0x4000_0000 or 0x6000_0000 <= address < 0xA000_0000
    return is_normal and address % 4 == 0


def list_elf_models(elf: Elf) -> list[Graph]:
    models = find_embedded_models(measure_footprint(elf))
    return [parse_model(model.content, f"{model.name}.tflite") for model in models if model.content]


def list_ram_ranges(elf: Elf) -> list[range]:
    """Return the sections that may hold an arena, largest first."""
    ranges = [
        range(section["sh_addr"], section["sh_addr"] + section["sh_size"])
        for section in elf.sections
        if section["sh_flags"] & _SHF_ALLOC
        and (section["sh_flags"] & _SHF_WRITE or section["sh_type"] == "SHT_NOBITS")
        and is_normal_memory(section["sh_addr"] & ~3)
    ]
    return sorted(ranges, key=len, reverse=True)


def check_running_firmware(target: DebugTarget, elf: Elf) -> None:
    """Compare samples of the code with the target's memory, before any breakpoint is set.

    Code that start-up copies to RAM is left out, since the core may be halted before that.
    """
    with elf.lock_parser():
        uncopied_ranges = [
            range(segment["p_vaddr"], segment["p_vaddr"] + segment["p_filesz"])
            for segment in elf.file.iter_segments("PT_LOAD")
            if segment["p_flags"] & _PF_X and segment["p_vaddr"] == segment["p_paddr"]
        ]
    for section in elf.sections:
        start, size = section["sh_addr"], section["sh_size"]
        is_code = section["sh_flags"] & _SHF_EXECINSTR and not section["sh_flags"] & _SHF_WRITE
        if not (is_code and any(start in span for span in uncopied_ranges)):
            continue
        last_offset = max(size - _SAMPLE_SIZE, 0)
        offsets = {last_offset * i // (_SAMPLE_COUNT - 1) & ~3 for i in range(_SAMPLE_COUNT)}
        for address in (start + offset for offset in sorted(offsets)):
            expected = elf.read(address, _SAMPLE_SIZE)
            with suppress(UnreadableMemoryError):  # external flash that is not mapped yet
                if expected and target.read_memory(address, len(expected)) != expected:
                    raise InspectorError(
                        f"{elf.name} is not the firmware that is running: the code near "
                        f"{address:#010x} differs. Flash it, or give the ELF that was flashed."
                    )
