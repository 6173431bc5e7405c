"""Semihosting or RTT from a debug server. pyserial's socket:// loses bytes when a peer closes."""

import re
import select
import socket

from inspector.core.errors import LinkError
from inspector.link.base import CHUNK_BYTES, READ_TIMEOUT_S, Link, LinkClosedError, LinkSettings

_ADDRESS = re.compile(r"(?://)?(?:\[?([\w.:%-]*?)\]?:)?(\d{1,5})/?")


def parse_tcp_address(address: str, expected_form: str = "HOST:PORT") -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address)
    if not match or not 0 < int(match[2]) < 1 << 16:
        raise LinkError(f"{address!r} is not a TCP address; write it as {expected_form}.")
    return match[1] or "localhost", int(match[2])


class TcpLink(Link):
    """A TCP client. It sends nothing on connection: pyOCD's data port is OpenOCD's command port."""

    is_writable = True

    def __init__(self, address: str, settings: LinkSettings) -> None:
        self._address = parse_tcp_address(address, "tcp:HOST:PORT")
        self.name = "{}:{}".format(*self._address)
        self.can_reconnect = settings.redial

    _socket: socket.socket | None = None

    def open(self) -> None:
        try:
            self._socket = socket.create_connection(self._address, timeout=5)
        except ConnectionRefusedError as error:
            raise LinkError(
                f"{self.name} refused the connection; start the debug server first, with OpenOCD's "
                "`arm semihosting_redirect tcp PORT` or `rtt server start PORT 0`, or with "
                "`pyocd gdbserver --semihosting`."
            ) from error
        except (OSError, UnicodeError) as error:
            raise LinkError(
                f"Cannot reach {self.name}: {error}; check the host's name and the network."
            ) from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def read(self) -> bytes:
        assert self._socket
        try:
            if not select.select([self._socket], [], [], READ_TIMEOUT_S)[0]:
                return b""
            if data := self._socket.recv(CHUNK_BYTES):
                return data
        except OSError as error:
            raise LinkClosedError(f"{self.name} reset the connection") from error
        raise LinkClosedError(f"{self.name} closed the connection" if self.can_reconnect else "")

    def write(self, data: bytes) -> None:
        assert self._socket
        try:
            self._socket.sendall(data)
        except OSError as error:
            raise LinkClosedError(f"{self.name} does not accept data") from error

    def close(self) -> None:
        if self._socket:
            self._socket.close()
