"""Annotates the board's log with source locations and the cause of a printed CPU fault."""

import re
from contextlib import suppress

from inspector.captures.runtime_errors import RuntimeErrorLine, find_runtime_error_in_line
from inspector.core.errors import InspectorError
from inspector.diagnose.messages.model import describe_runtime_error
from inspector.diagnose.result import format_sentence
from inspector.live.ansi import to_plain_text
from inspector.live.lines import MAX_DISPLAYED_LINE_LENGTH, LogLine, create_annotation
from inspector.target.addresses import find_code_addresses
from inspector.target.elf.file import Elf
from inspector.target.faults import FAULT_STATUS_REGISTERS, explain_fault, parse_fault_registers

_HEX = re.compile(r"0[xX]|[0-9a-fA-F]{8}")
_MAX_REPORT_GAP_LINES = 24
"""The maximum distance between two register lines of one fault report."""


class LogAnnotator:
    def __init__(self) -> None:
        self.elf: Elf | None = None
        self.has_crashed = False
        self.runtime_error: RuntimeErrorLine | None = None
        self.line_count = 0
        self._registers: dict[str, int] = {}
        self._lines_since_register = 0

    def annotate_line(self, timestamp: float, text: str) -> list[LogLine]:
        """Return `text` as a log line, with any annotations before and after it."""
        if len(text) > MAX_DISPLAYED_LINE_LENGTH:
            text = f"{text[:MAX_DISPLAYED_LINE_LENGTH]}… ({len(text):,} characters)"
        self._lines_since_register += 1
        self.line_count += 1
        lines = [LogLine(timestamp, text, number=self.line_count)]
        if not self.runtime_error and (error := find_runtime_error_in_line(text, self.line_count)):
            self.runtime_error = error
            message, fix = describe_runtime_error(error)
            lines.append(create_annotation(f"{format_sentence(message)} {fix}"))
        if not self._registers and not _HEX.search(text):
            return lines
        plain_text = to_plain_text(text)
        registers = parse_fault_registers(plain_text)
        if self._registers and (
            self._lines_since_register > _MAX_REPORT_GAP_LINES or registers.keys() & self._registers
        ):
            lines[:0] = self.flush()
        if registers:
            self._registers |= registers
            self._lines_since_register = 0
        try:
            locations = find_code_addresses(plain_text, self.elf) if self.elf else []
        except InspectorError as error:
            self.elf = None
            return [*lines, create_annotation(str(error))]
        return lines + [
            LogLine(timestamp, f"{address} is in {location}", True)
            for address, location in locations
        ]

    def flush(self) -> list[LogLine]:
        """Return the explanation of the registers printed so far. Call it when the link is idle."""
        registers, self._registers = self._registers, {}
        if not any(registers.get(name) for name in FAULT_STATUS_REGISTERS):
            return []
        self.has_crashed = True
        with suppress(InspectorError):  # a damaged ELF
            return [create_annotation(explain_fault(registers, self.elf))]
        return [create_annotation(explain_fault(registers))]
