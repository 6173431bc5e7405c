"""A Cortex-M core behind a GDB server: memory, registers, one breakpoint and one watchpoint."""

import re
import struct
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from inspector.core.errors import LinkError
from inspector.debugger.remote import ConnectionLostError, RemoteConnection, unescape_binary

SP, LR, PC = 13, 14, 15
FinalState = Literal["running", "halted"]

_DFSR = 0xE000_ED30
_DFSR_REASONS, _DFSR_HALT_REQUEST, _DFSR_WATCHPOINT = 0b111, 0b001, 0b100
_SIGTRAP = 5
_POLL_INTERVAL_S = 0.1
_BREAKPOINT, _WATCHPOINT = 1, 2  # the types of a Z packet
_STOP_REPLY = re.compile(rb"[ST][0-9a-fA-F]{2}")
_CONSOLE_OUTPUT = re.compile(rb"O(?:[0-9a-fA-F]{2})*")
_REVERSED_BYTES = bytes(int(f"{value:08b}"[::-1], 2) for value in range(256))


class UnreadableMemoryError(LinkError):
    """The server refused to read an address."""


class TargetResetError(LinkError):
    """The firmware restarted during a capture."""

    def __init__(self) -> None:
        super().__init__(
            "The target was reset during the capture; make its watchdog pause in debug halt."
        )


class TargetTimeoutError(LinkError):
    """The core did not reach the breakpoint within `timeout` seconds. It was at `pc`."""

    def __init__(self, timeout: float, pc: int) -> None:
        super().__init__(f"The firmware did not continue the inference within {timeout:g} s.")
        self.timeout, self.pc = timeout, pc


@dataclass(frozen=True)
class Stop:
    """`registers` are r0 to r15."""

    registers: tuple[int, ...]
    is_watchpoint: bool = False


def compute_server_checksum(content: bytes) -> int:
    """Return the CRC-32 of `qCRC`: MSB first, from 0xFFFFFFFF, with no final inversion."""
    reflected = zlib.crc32(content.translate(_REVERSED_BYTES)) ^ 0xFFFF_FFFF
    return int(f"{reflected:032b}"[::-1], 2)


class DebugTarget:
    """The core is halted between calls. `poll` is called while waiting, and cancels by raising."""

    def __init__(self, address: str, timeout: float) -> None:
        self.timeout = timeout
        self.poll: Callable[[], None] = lambda: None
        self._address = address
        self._connection = RemoteConnection(address)
        self._points: dict[int, tuple[int, int]] = {}
        self._is_running = False
        self._has_server_replied = False
        self.was_running = self.is_restored = True
        self.stop = Stop(())

    @property
    def transferred_byte_count(self) -> int:
        return self._connection.transferred_byte_count

    def start_session(self) -> None:
        """Negotiate features. Every server halts the core when a client connects."""
        connection = self._connection
        reply = connection.request(b"qSupported:hwbreak+;binary-upload+")
        self._has_server_replied = True
        has_interrupted = False  # QEMU reports that it stopped a running core
        while _STOP_REPLY.match(reply) or _CONSOLE_OUTPUT.fullmatch(reply):
            has_interrupted |= reply[:1] != b"O"
            reply = connection.require_packet()
        self._features = reply.split(b";")
        packet_size = re.search(rb"PacketSize=([0-9a-fA-F]+)", reply)
        self._packet_size = min(max(int(packet_size[1], 16), 64), 1 << 16) if packet_size else 256
        if b"QStartNoAckMode+" in self._features and self._request(b"QStartNoAckMode") == b"OK":
            connection.uses_acknowledgements = False
        status = self._request(b"?")
        if not _STOP_REPLY.match(status):
            raise LinkError(f"{connection.name} has no halted core; check the server's log.")
        self.was_running = has_interrupted or int(status[1:3], 16) != _SIGTRAP
        self.was_running |= self._read_halt_reasons() == _DFSR_HALT_REQUEST
        self._xpsr_number = self._find_register_number("xpsr")
        self.stop = Stop(self._read_registers())

    def end_session(self, final_state: FinalState | None) -> None:
        """Remove the breakpoint and the watchpoint, connecting again if necessary."""
        should_run = self.was_running if final_state is None else final_state == "running"
        try:
            if self._has_server_replied:
                self._restore(should_run)
        except ConnectionLostError:
            self._connection.close()
            byte_count, self.is_restored = self.transferred_byte_count, False
            with suppress(LinkError):
                self._connection = RemoteConnection(self._address)
                self._connection.transferred_byte_count += byte_count
                self._is_running = False
                self.start_session()
                self._restore(should_run)
                self.is_restored = True
        finally:
            self._connection.close()

    def _restore(self, should_run: bool) -> None:
        self.halt()
        self._connection.discard_pending_reply()
        for point_type in list(self._points):
            self._set_point(point_type, None)
        # OpenOCD does not resume on `D`, and QEMU always does.
        if should_run:
            self._connection.send(b"c")

    def _read_halt_reasons(self) -> int:
        """Return the reason bits of the Debug Fault Status Register, or 0 if it is unreadable."""
        with suppress(UnreadableMemoryError):
            return self.read_words(_DFSR, 1)[0] & _DFSR_REASONS
        return 0

    def _request(self, payload: bytes) -> bytes:
        reply = self._connection.request(payload)
        while _CONSOLE_OUTPUT.fullmatch(reply):
            reply = self._connection.require_packet()
        return reply

    def _find_register_number(self, name: str) -> int | None:
        """Read the target description, which QEMU also requires before it answers `p`."""
        number = 0
        for tag in re.findall(r"<reg\s[^>]*>", self._read_description("target.xml")):
            attributes = dict(re.findall(r"""(\w+)=["']([^"']*)""", tag))
            number = int(attributes.get("regnum", number))
            if attributes.get("name", "").lower() == name:
                return number
            number += 1
        return None

    def _read_description(self, name: str, depth: int = 0) -> str:
        content = b""
        while len(content) < 1 << 18:
            span = f"{len(content):x},{self._packet_size - 8:x}"
            reply = self._request(f"qXfer:features:read:{name}:{span}".encode())
            content += unescape_binary(reply[1:]) if reply[:1] in (b"m", b"l") else b""
            if reply[:1] != b"m" or not reply[1:]:
                break
        return re.sub(
            r"""<xi:include\s+href=["']([\w.-]+)["']\s*/>""",
            lambda match: "" if depth else self._read_description(match[1], 1),
            content.decode("latin-1"),
        )

    def _read_registers(self) -> tuple[int, ...]:
        reply = self._request(b"g")
        try:
            return struct.unpack("<16I", bytes.fromhex(reply[:128].replace(b"x", b"0").decode()))
        except (ValueError, struct.error) as error:
            raise LinkError(
                f"{self._connection.name} cannot read the registers; the core may be in reset, "
                "asleep or locked."
            ) from error

    def read_exception_number(self) -> int:
        """Return the active exception's number, or 0 in Thread mode or if xPSR is unreadable."""
        if self._xpsr_number is None:
            return 0
        reply = self._request(b"p%x" % self._xpsr_number)
        if not re.fullmatch(rb"[0-9a-fA-F]{8,}", reply):
            return 0
        return int.from_bytes(bytes.fromhex(reply[:4].decode()), "little") & 0x1FF

    def read_memory(self, address: int, size: int) -> bytes:
        """A server may return less than was requested."""
        is_binary = b"binary-upload+" in self._features
        content = bytearray()
        while len(content) < size:
            self.poll()
            start = address + len(content)
            count = min(size - len(content), self._packet_size // 2)
            reply = self._request(b"%b%x,%x" % (b"x" if is_binary else b"m", start, count))
            try:
                if reply[:1] == b"b" and is_binary:
                    chunk = unescape_binary(reply[1:])
                else:
                    chunk = bytes.fromhex(reply.decode())  # an error code has an odd length
            except ValueError:
                chunk = b""
            if not chunk:
                raise UnreadableMemoryError(
                    f"The server cannot read {count:,} bytes at {start:#010x}; check that this "
                    "memory is mapped and powered."
                )
            content += chunk[:count]
        return bytes(content)

    def read_words(self, address: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}I", self.read_memory(address, 4 * count))

    def read_expected_memory(self, address: int, expected: bytes) -> bytes:
        """As `read_memory`, with no transfer if the server's checksum equals that of `expected`."""
        if len(expected) > self._packet_size // 2 and self.has_safe_checksum:
            reply = self._request(b"qCRC:%x,%x" % (address, len(expected)))
            if reply.lower() == b"c%08x" % compute_server_checksum(expected):
                return expected
        return self.read_memory(address, len(expected))

    @cached_property
    def has_safe_checksum(self) -> bool:
        """Whether the server has `qCRC`, and computes it with no lasting write to the target.

        OpenOCD runs it on the core, and restores the RAM that it uses only if configured to.
        """
        if "Open On-Chip Debugger" in self.run_monitor_command("version"):
            backup = self.run_monitor_command("[target current] cget -work-area-backup")
            if backup.strip() != "1":
                return False
        address = self.stop.registers[PC]
        checksum = compute_server_checksum(self.read_memory(address, 4))
        return self._request(b"qCRC:%x,4" % address).lower() == b"c%08x" % checksum

    def run_monitor_command(self, command: str) -> str:
        output = b""
        reply = self._connection.request(b"qRcmd," + command.encode().hex().encode())
        while _CONSOLE_OUTPUT.fullmatch(reply):
            output += bytes.fromhex(reply[1:].decode())
            reply = self._connection.require_packet()
        return output.decode("latin-1")

    def write_memory(self, address: int, content: bytes) -> None:
        chunk_size = (self._packet_size - 32) // 2
        for offset in range(0, len(content), chunk_size):
            self.poll()
            chunk = content[offset : offset + chunk_size]
            packet = f"M{address + offset:x},{len(chunk):x}:{chunk.hex()}"
            if self._request(packet.encode()) != b"OK":
                raise LinkError(f"The server cannot write to {address + offset:#010x}.")

    def _set_point(self, point_type: int, point: tuple[int, int] | None) -> None:
        """Move the breakpoint or the watchpoint to `point`, an address and a size."""
        previous = self._points.get(point_type)
        if previous == point:
            return
        if previous:
            self._request(b"z%d,%x,%x" % (point_type, *previous))
            del self._points[point_type]
        if point:
            self._points[point_type] = point
            if self._request(b"Z%d,%x,%x" % (point_type, *point)) != b"OK":
                del self._points[point_type]
                noun = "breakpoint" if point_type == _BREAKPOINT else "watchpoint"
                raise LinkError(
                    f"The server has no free hardware {noun} for {point[0]:#010x}; remove those "
                    "that another debugger has set."
                )

    @contextmanager
    def watch_word(self, address: int) -> Iterator[None]:
        """After an error, the watchpoint stays until `end_session`."""
        self._set_point(_WATCHPOINT, (address, 4))
        yield
        self._set_point(_WATCHPOINT, None)

    def step_instruction(self) -> None:
        """Servers do not step over their own breakpoint or watchpoint, so both are removed."""
        points = dict(self._points)
        for point_type in points:
            self._set_point(point_type, None)
        self._resume(b"s", time.monotonic() + self.timeout)
        if _WATCHPOINT in points:
            self._set_point(_WATCHPOINT, points[_WATCHPOINT])

    def is_at(self, address: int, registers: Mapping[int, int]) -> bool:
        expected = {**registers, PC: address}
        return all(self.stop.registers[number] == value for number, value in expected.items())

    def run_to(
        self,
        address: int,
        registers: Mapping[int, int] = {},
        on_resume: Callable[[], object] = lambda: None,
    ) -> Stop:
        """Run until the core is at `address` with the values in `registers`, or until a watchpoint.

        `on_resume` is called each time that the core starts running, to overlap work with it.

        Raises:
            TargetTimeoutError: After `timeout` seconds. The core is then halted.
        """
        deadline = time.monotonic() + self.timeout
        while True:
            if self.stop.registers[PC] == address:
                self.step_instruction()
            self._set_point(_BREAKPOINT, (address, 2))
            stop = self._resume(b"c", deadline, on_resume)
            values = stop.registers
            if stop.is_watchpoint or self.is_at(address, registers):
                return stop
            if time.monotonic() > deadline:
                raise TargetTimeoutError(self.timeout, values[PC])
            if values[PC] != address:
                raise UnexpectedStopError(values[PC])

    def run_for(self, seconds: float) -> None:
        self._set_point(_BREAKPOINT, None)
        self._resume(b"c", time.monotonic() + seconds)

    def check_not_reset(self) -> None:
        """Call this after a long halt, during which a watchdog may have expired."""
        if self._read_registers()[PC] != self.stop.registers[PC]:
            raise TargetResetError

    def halt(self) -> None:
        if self._is_running:
            self._connection.send_interrupt()
            while not self._handle_event(self._connection.require_packet()):
                self._connection.send_interrupt()

    def _resume(
        self, command: bytes, deadline: float, on_resume: Callable[[], object] = lambda: None
    ) -> Stop:
        self._is_running = True
        self._connection.send(command)
        on_resume()
        reply = None
        while self._is_running and time.monotonic() < deadline:
            self.poll()
            if reply := self._connection.receive(_POLL_INTERVAL_S):
                self._handle_event(reply)
        self.halt()
        registers = self._read_registers()
        self.stop = Stop(registers, self._is_watchpoint_stop(reply or b"", registers[PC]))
        return self.stop

    def _is_watchpoint_stop(self, reply: bytes, pc: int) -> bool:
        """The stop reply of pyOCD gives no reason, so the core is asked for it."""
        if b"watch:" in reply:
            return True
        if _WATCHPOINT not in self._points or self._points.get(_BREAKPOINT) == (pc, 2):
            return False
        return bool(self._read_halt_reasons() & _DFSR_WATCHPOINT)

    def _handle_event(self, packet: bytes) -> bool:
        """Handle a packet from a running core, and return whether the core has stopped."""
        if packet[:1] == b"F":  # semihosting through the debugger: output is discarded
            call, *arguments = packet[1:].split(b",")
            results = {b"write": arguments[-1] if arguments else b"0", b"isatty": b"1"}
            self._connection.send(b"F" + results.get(call, b"-1,1"))
        elif packet[:1] in (b"W", b"X"):
            raise ConnectionLostError("The firmware exited before the capture was complete.")
        elif not _CONSOLE_OUTPUT.fullmatch(packet):
            self._is_running = False
        return not self._is_running


class UnexpectedStopError(LinkError):
    """The core halted by itself: on a fault, a reset, a BKPT or another debugger's breakpoint."""

    def __init__(self, pc: int) -> None:
        super().__init__(
            f"The core halted unexpectedly at {pc:#010x}; the cause may be a fault, a reset, or a "
            "semihosting call that the server does not handle."
        )


@contextmanager
def connect_target(
    address: str,
    timeout: float,
    poll: Callable[[], None],
    final_state: FinalState | None = None,
) -> Iterator[DebugTarget]:
    """Yield the halted target, and leave it in `final_state`: by default, as it was found."""
    target = DebugTarget(address, timeout)
    try:
        target.start_session()  # not cancellable: it finds the state to restore
        target.poll = poll
        yield target
    finally:
        target.poll = lambda: None
        target.end_session(final_state)
