"""Finding code addresses among the hexadecimal numbers in a board's log."""

import re

from inspector.target.elf.file import CodeLocation, Elf

_HEX_NUMBER = re.compile(r"(?<![\w.])(?:0[xX]([0-9a-fA-F]{1,8})|([0-9a-fA-F]{8}))(?!\w)")
_LABEL_TEMPLATE = r"(?i)(?<![a-z0-9])(?:{})(?:[\s_]*(?:addr(?:ess)?|reg(?:ister)?))?[\s:=()\[\]]*$"
_PC_LABEL = re.compile(_LABEL_TEMPLATE.format("pc|r15|m?epc|program counter|faulting instruction"))
_LR_LABEL = re.compile(_LABEL_TEMPLATE.format("lr|r14|ra|link register|return|caller|called from"))
_BACKTRACE = re.compile(r"(?i)back ?trace|call ?stack|stack ?trace|^\W*#\d+\s")
_OTHER_LABEL = re.compile(r"\w\s*[=:]\s*$")
_MAX_ADDRESSES_PER_LINE = 32


def find_code_addresses(line: str, elf: Elf) -> list[tuple[str, CodeLocation]]:
    """Return the text and source location of each code address in `line`.

    Code often starts at address 0, so every small number is inside some function. A number is
    therefore accepted only if it is labelled as a PC or LR, is part of a backtrace, or has no label
    and is a valid Thumb return address or function pointer.
    """
    addresses = []
    for match, _ in zip(_HEX_NUMBER.finditer(line), range(_MAX_ADDRESSES_PER_LINE), strict=False):
        address = int(match[1] or match[2], 16)
        prefix = line[max(0, match.start() - 48) : match.start()]
        location = None
        if _PC_LABEL.search(prefix):
            location = elf.locate(address)
        elif _LR_LABEL.search(prefix):
            location = elf.locate(address, is_return_address=True)
        elif _BACKTRACE.search(line, 0, match.start()):
            location = elf.locate(address, is_return_address=_is_return_address(address, elf))
        elif len(match[0]) == 10 and address & 1 and not _OTHER_LABEL.search(prefix):
            symbol = elf.find_symbol_at(address)
            if _is_return_address(address, elf):
                location = elf.locate(address, is_return_address=True)
            elif symbol and symbol.address == address - 1:
                location = elf.locate(address)
        if location:
            addresses.append((match[0], location))
    return addresses


def _is_return_address(address: int, elf: Elf) -> bool:
    code = elf.read((address & ~1) - 4, 4)
    if len(code) < 4 or not elf.is_arm:
        return False
    first_halfword = int.from_bytes(code[:2], "little")
    second_halfword = int.from_bytes(code[2:], "little")
    is_bl = first_halfword & 0xF800 == 0xF000 and second_halfword & 0xD000 == 0xD000
    return is_bl or second_halfword & 0xFF87 == 0x4780  # BLX with a register
