"""The packet layer of the GDB remote serial protocol."""

import re
import socket
import time

import numpy as np

from inspector.core.errors import LinkError
from inspector.link.tcp import parse_tcp_address

REPLY_TIMEOUT_S = 10.0
_MAX_PACKET_BYTES = 1 << 22
_MAX_RETRY_COUNT = 5
_RUN_LENGTH = re.compile(rb"(.)\*(.)", re.DOTALL)
_ESCAPE = re.compile(rb"\}(.)", re.DOTALL)


class ConnectionLostError(LinkError):
    """The server closed the connection, or stopped answering."""


def unescape_binary(payload: bytes) -> bytes:
    return _ESCAPE.sub(lambda match: bytes([match[1][0] ^ 0x20]), payload)


def _expand_runs(payload: bytes) -> bytes:
    if b"*" not in payload:
        return payload
    return _RUN_LENGTH.sub(lambda match: match[1] * (match[2][0] - 28), payload)


def _format_checksum(payload: bytes) -> bytes:
    return b"%02x" % np.frombuffer(payload, np.uint8).sum(dtype=np.uint8)


class RemoteConnection:
    """A TCP connection to a GDB server. `transferred_byte_count` counts both directions."""

    def __init__(self, address: str) -> None:
        host, port = parse_tcp_address(address)
        self.name = f"{host}:{port}"
        self.transferred_byte_count = 0
        self.uses_acknowledgements = True
        self._buffer = bytearray()
        self._last_packet = b""
        self._retry_count = 0
        self._is_reply_pending = False
        try:
            self._socket = socket.create_connection((host, port), timeout=5)
        except (OSError, UnicodeError) as error:
            raise LinkError(
                f"Cannot connect to {self.name}: {error}. Start the GDB server first, such as "
                "`openocd -f BOARD.cfg` or `pyocd gdbserver`, and disconnect any other debugger."
            ) from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._write(b"+")  # OpenOCD waits for a first byte

    def close(self) -> None:
        """Close after the server has read everything: unread input would cause a TCP reset."""
        try:
            self._socket.shutdown(socket.SHUT_WR)
            self._socket.settimeout(0.2)
            self._socket.recv(1 << 16)
        except OSError:
            pass
        self._socket.close()

    def send(self, payload: bytes) -> None:
        self._last_packet = b"$%b#%b" % (payload, _format_checksum(payload))
        self._write(self._last_packet)

    def send_interrupt(self) -> None:
        self._write(b"\x03")

    def request(self, payload: bytes) -> bytes:
        self.send(payload)
        self._is_reply_pending = True
        reply = self.require_packet()
        self._is_reply_pending = False
        return reply

    def discard_pending_reply(self) -> None:
        """Resynchronize after a request that an exception, such as Ctrl+C, interrupted."""
        if self._is_reply_pending:
            self._is_reply_pending = False
            if self.receive(1.0) is None:
                raise self._create_closed_error()

    def require_packet(self) -> bytes:
        packet = self.receive(REPLY_TIMEOUT_S)
        if packet is None:
            raise ConnectionLostError(
                f"{self.name} did not answer within {REPLY_TIMEOUT_S:g} s; check that it is the "
                "server's GDB port, and that no other debugger is connected."
            )
        return packet

    def receive(self, timeout: float) -> bytes | None:
        """Return the next packet's payload, or None after `timeout` seconds without one."""
        deadline = time.monotonic() + timeout
        while (payload := self._pop_packet()) is None:
            remaining = deadline - time.monotonic()
            if remaining <= 0 or not self._fill_buffer(remaining):
                return None
        return _expand_runs(payload)

    def _pop_packet(self) -> bytes | None:
        """Remove one valid packet from the buffer. Notifications, which start with %, are noise."""
        buffer = self._buffer
        start = buffer.find(b"$")
        prefix = buffer[: start if start >= 0 else len(buffer)]
        del buffer[: len(prefix)]
        if self.uses_acknowledgements and prefix.strip(b"+") == b"-":
            self._retry(self._last_packet)
        end = buffer.find(b"#")
        if end < 0 or len(buffer) < end + 3:
            return None
        payload, checksum = bytes(buffer[1:end]), buffer[end + 1 : end + 3].lower()
        del buffer[: end + 3]
        if not self.uses_acknowledgements:
            return payload
        if checksum != _format_checksum(payload):
            self._retry(b"-")
            return None
        self._retry_count = 0
        self._write(b"+")
        return payload

    def _retry(self, data: bytes) -> None:
        self._retry_count += 1
        if self._retry_count > _MAX_RETRY_COUNT:
            raise ConnectionLostError(f"The packets to and from {self.name} are corrupt.")
        self._write(data)

    def _fill_buffer(self, timeout: float) -> bool:
        try:
            self._socket.settimeout(timeout)
            data = self._socket.recv(1 << 16)
        except TimeoutError:
            return False
        except OSError as error:
            raise self._create_closed_error() from error
        if not data or len(self._buffer) > _MAX_PACKET_BYTES:
            raise self._create_closed_error()
        self.transferred_byte_count += len(data)
        self._buffer += data
        return True

    def _write(self, data: bytes) -> None:
        try:
            self._socket.sendall(data)
        except OSError as error:
            raise self._create_closed_error() from error
        self.transferred_byte_count += len(data)

    def _create_closed_error(self) -> ConnectionLostError:
        return ConnectionLostError(
            f"The connection to {self.name} was lost; check the probe's cable and the server's log."
        )
