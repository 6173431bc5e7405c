"""Decoding Cortex-M fault registers. Bit positions follow the Armv8-M reference manual."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inspector.target.elf.file import Elf

_CHECK_POINTER = "check the pointer and the buffer's size"
_CHECK_CALL = "check function pointers, and look for a buffer that overruns the stack"
_GROW_STACK = "enlarge the stack, or move large arrays off it"

_CFSR_CAUSES: Mapping[int, tuple[str, str]] = {
    # By CFSR bit. Stack faults come first, because they also set other bits.
    20: ("the stack overflowed its limit", _GROW_STACK),
    4: ("stacking on exception entry caused an MPU violation", _GROW_STACK),
    12: ("stacking on exception entry caused a bus error", _GROW_STACK),
    5: ("lazy stacking of floating-point registers caused an MPU violation", _GROW_STACK),
    13: ("lazy stacking of floating-point registers caused a bus error", _GROW_STACK),
    3: ("unstacking on exception return caused an MPU violation", _CHECK_CALL),
    11: ("unstacking on exception return caused a bus error", _CHECK_CALL),
    19: (
        "a floating-point or Helium instruction ran while that unit was disabled",
        "enable CP10 and CP11 in CPACR before the first such instruction",
    ),
    0: ("it branched to non-executable memory", _CHECK_CALL),
    1: ("an access{mmfar} caused an MPU violation", _CHECK_POINTER),
    8: ("it branched to an address where the instruction fetch caused a bus error", _CHECK_CALL),
    9: ("an access{bfar} caused a bus error", _CHECK_POINTER),
    10: (
        "a buffered write caused an imprecise bus error, some instructions earlier",
        "check the pointers of the preceding writes",
    ),
    16: ("it executed an undefined instruction", "check that -mcpu matches the core"),
    17: ("it branched to an address without the Thumb bit, such as NULL", _CHECK_CALL),
    18: ("an exception returned with an invalid EXC_RETURN or frame", _CHECK_CALL),
    24: ("an access was not aligned", "align the model, the arena and the buffers to 16 bytes"),
    25: ("it divided by zero", "check the divisor"),
}
_CHECK_ATTRIBUTION = "check the pointer, and the SAU regions that cover it"
_SFSR_CAUSES: Mapping[int, tuple[str, str]] = {
    # By SFSR bit: INVEP, INVIS, INVER, AUVIOL, INVTRAN, LSPERR and LSERR.
    0: (
        "Non-secure code branched to a Secure address that is not an entry point",
        "call Secure code through an SG veneer in a Non-secure callable region",
    ),
    1: ("an exception frame had an invalid integrity signature", _CHECK_CALL),
    2: ("a Non-secure exception returned with an invalid EXC_RETURN", _CHECK_CALL),
    3: ("a Non-secure access{sfar} targeted Secure memory", _CHECK_ATTRIBUTION),
    4: (
        "Secure code branched to Non-secure memory without BXNS or BLXNS",
        "check the SAU regions, and declare Non-secure function pointers cmse_nonsecure_call",
    ),
    5: (
        "lazy stacking of floating-point registers{sfar} violated the security attribution",
        "check the stack pointer, and the SAU regions that cover the stack",
    ),
    7: (
        "lazy floating-point state activation or deactivation failed",
        "check that VLSTM and VLLDM are paired, and that nothing overwrites FPCCR",
    ),
}
_MMFAR_VALID, _BFAR_VALID, _SFAR_VALID = 1 << 7, 1 << 15, 1 << 6
FAULT_STATUS_REGISTERS = ("cfsr", "hfsr", "sfsr")
_HFSR_VECTTBL, _HFSR_DEBUGEVT = 1 << 1, 1 << 31
_SEMIHOSTING_OPCODE = 0xBEAB
_EXC_RETURN = 0xFF000000
_REGISTER = re.compile(
    r"(?i)(?<![a-z0-9])(cfsr|hfsr|sfsr|mmfar|bfar|sfar|pc|lr)"
    r"[\s:=)\]]+(?:0x([0-9a-f]{1,8})|([0-9a-f]{8}))\b"
)


def parse_fault_registers(line: str) -> dict[str, int]:
    """Parse register values from a fault handler's log line, such as `CFSR = 0x00008200`."""
    return {
        name.lower(): int(prefixed_hex or bare_hex, 16)
        for name, prefixed_hex, bare_hex in _REGISTER.findall(line)
    }


def explain_fault(registers: Mapping[str, int], elf: "Elf | None" = None) -> str:
    """Return a message with the fault's location, cause and remedy. Any register may be absent."""
    cause, remedy = _find_cause(registers, elf)
    return f"The board crashed{_format_location(registers, elf)}: {cause}; {remedy}."


def _find_cause(registers: Mapping[str, int], elf: "Elf | None") -> tuple[str, str]:
    cfsr, hfsr = registers.get("cfsr", 0), registers.get("hfsr", 0)
    sfsr = registers.get("sfsr", 0)
    causes = [cause for bit, cause in _CFSR_CAUSES.items() if cfsr >> bit & 1]
    causes += [cause for bit, cause in _SFSR_CAUSES.items() if sfsr >> bit & 1]
    if causes:
        text = ", and ".join(cause for cause, _ in causes).format(
            mmfar=_format_fault_address(
                registers.get("mmfar") if cfsr & _MMFAR_VALID else None, elf
            ),
            bfar=_format_fault_address(registers.get("bfar") if cfsr & _BFAR_VALID else None, elf),
            sfar=_format_fault_address(registers.get("sfar") if sfsr & _SFAR_VALID else None, elf),
        )
        return text, causes[0][1]
    opcode = registers.get("opcode")
    if opcode is None and elf and "pc" in registers:
        opcode = int.from_bytes(elf.read(registers["pc"] & ~1, 2), "little")
    if opcode == _SEMIHOSTING_OPCODE:
        return (
            "it made a semihosting call with no debugger attached",
            "attach one with semihosting enabled, or print through the UART",
        )
    if hfsr & _HFSR_VECTTBL:
        return "the vector table could not be read", "check VTOR"
    if hfsr & _HFSR_DEBUGEVT:
        return (
            "it executed a breakpoint or a semihosting call with no debugger attached",
            "look for a failed assertion there",
        )
    return (
        "the fault status registers show no cause",
        "report CFSR, HFSR and, from Secure code, SFSR before anything clears them",
    )


def _format_fault_address(address: int | None, elf: "Elf | None") -> str:
    if address is None:
        return ""
    text = f" to {address:#010x}"
    if elf and (symbol := elf.find_symbol_at(address)):
        return f"{text} (in {symbol.name})"
    if elf and (symbol := elf.find_symbol_at(address - 1)):
        return f"{text} (just past {symbol.name})"
    return text


def _format_location(registers: Mapping[str, int], elf: "Elf | None") -> str:
    text = ""
    if (pc := registers.get("pc")) is not None:
        location = elf.locate(pc) if elf else None
        text = f" in {location}" if location else f" at {pc:#010x}"
    if (lr := registers.get("lr")) is not None and 0 < lr < _EXC_RETURN:
        location = elf.locate(lr, is_return_address=True) if elf else None
        # LR identifies the caller only until the faulting function makes a call itself.
        text += f", with LR in {location}" if location else f", with LR at {lr:#010x}"
    return text
