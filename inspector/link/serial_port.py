"""Serial ports, through pyserial."""

import errno
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import serial
from serial.tools import list_ports

from inspector.core.errors import LinkError
from inspector.link.base import (
    CHUNK_BYTES,
    READ_TIMEOUT_S,
    Link,
    LinkClosedError,
    LinkSettings,
    ResetMethod,
)

if sys.platform == "win32":
    _PORT_ERRORS: tuple[type[Exception], ...] = (OSError,)
else:
    import termios

    _PORT_ERRORS = (OSError, termios.error)

_RESET_PULSE_S = 0.1
_UNSUPPORTED_ERROR_NUMBERS = (errno.EINVAL, errno.ENOTTY)  # the port has no modem control lines


@dataclass(frozen=True)
class SerialPortInfo:
    """A serial port. `identity` identifies a USB device across renames, and may be empty."""

    device: str
    description: str
    identity: str


def list_serial_ports() -> list[SerialPortInfo]:
    """Return the serial ports, with USB ports first because most boards use one."""
    ports = sorted(list_ports.comports(), key=lambda port: (port.vid is None, port))
    return [
        SerialPortInfo(
            port.device,
            "" if port.description == "n/a" else port.description,
            f"{port.vid} {port.pid} {port.serial_number} {port.location}"
            if port.serial_number
            else "",
        )
        for port in ports
    ]


def format_open_error(device: str, error: Exception, platform: str = sys.platform) -> str:
    # On Windows pyserial keeps only the cause's text, and a busy port is "access denied".
    error_number, text = getattr(error, "errno", None), str(error)
    if error_number in (errno.EBUSY, errno.EAGAIN) or (
        platform == "win32" and "PermissionError" in text
    ):
        return f"{device} is in use by another program; close the terminal or IDE that holds it."
    if error_number in (errno.EACCES, errno.EPERM):
        return (
            f"You have no permission to open {device}; join the group that owns it, usually with "
            "`sudo usermod -aG dialout $USER`, and log in again."
        )
    if error_number in (errno.ENOENT, errno.ENODEV, errno.ENXIO) or "FileNotFoundError" in text:
        available_ports = ", ".join(port.device for port in list_serial_ports())
        remedy = (
            f"plug the board in, or choose from {available_ports}"
            if available_ports
            else "plug the board in"
        )
        return f"There is no port {device}; {remedy}."
    return f"{device} does not open as a serial port ({text}); check its name and the baud rate."


class SerialLink(Link):
    can_reconnect = is_writable = True

    def __init__(self, device: str, settings: LinkSettings) -> None:
        self.name = device
        self.baud = settings.baud
        self._identity: str | None = None
        self._port = serial.Serial(timeout=READ_TIMEOUT_S, write_timeout=5, exclusive=True)
        self._dtr, self._rts = settings.dtr, settings.rts

    def open(self) -> None:
        ports = list_serial_ports()
        if self._identity is None:
            self._identity = next((port.identity for port in ports if port.device == self.name), "")
        elif self._identity:
            matching_devices = (port.device for port in ports if port.identity == self._identity)
            self.name = next(matching_devices, self.name)
        try:
            self._port.port, self._port.baudrate = self.name, self.baud or 0
            self._open_port()
        except (*_PORT_ERRORS, ValueError, OverflowError) as error:
            self.close()
            raise LinkError(format_open_error(self.name, error)) from error
        if sys.platform == "win32":
            self._port.set_buffer_size(rx_size=16 * CHUNK_BYTES)

    def _open_port(self) -> None:
        """Avoid a transient state of RTS without DTR, which resets an ESP32-style board.

        On POSIX the kernel asserts both lines on open, and pyserial then sets DTR before RTS, so
        DTR is deasserted afterwards. On Windows pyserial sets both in one SetCommState call.
        """
        defer_dtr = not self._dtr and sys.platform != "win32"
        self._port.dtr, self._port.rts = self._dtr or defer_dtr, self._rts
        self._port.open()
        if defer_dtr:
            try:
                self._port.dtr = False
            except OSError as error:
                if error.errno not in _UNSUPPORTED_ERROR_NUMBERS:
                    raise

    def read(self) -> bytes:
        try:
            # Reading more than `in_waiting` would lose the bytes already read at a disconnection.
            return self._port.read(self._port.in_waiting or 1)
        except _PORT_ERRORS as error:
            raise LinkClosedError(f"{self.name} was unplugged or reset") from error

    def write(self, data: bytes) -> None:
        try:
            self._port.write(data)
        except _PORT_ERRORS as error:
            raise LinkClosedError(f"{self.name} does not accept data") from error

    def set_control_lines(self, dtr: bool, rts: bool) -> None:
        self._dtr, self._rts = dtr, rts
        with self._convert_signal_errors("DTR or RTS"):
            self._write_control_lines(dtr, rts)

    def send_reset(self, method: ResetMethod) -> None:
        """Pulse the signal of `method`, and then restore DTR and RTS."""
        with self._convert_signal_errors(method):
            if method is ResetMethod.BREAK:
                self._port.send_break()
                return
            if method is ResetMethod.RTS:
                # With DTR asserted as reset ends, an ESP32 would start its serial bootloader.
                states = ((False, True), (False, False))
            else:
                states = ((False, False), (True, False))
            for dtr, rts in states:
                self._write_control_lines(dtr, rts)
                time.sleep(_RESET_PULSE_S)
            self._write_control_lines(self._dtr, self._rts)

    def _write_control_lines(self, dtr: bool, rts: bool) -> None:
        """Order the writes so that RTS without DTR, which resets a board, is never transient."""
        if rts:
            self._port.dtr, self._port.rts = dtr, rts
        else:
            self._port.rts, self._port.dtr = rts, dtr

    @contextmanager
    def _convert_signal_errors(self, signal_name: str) -> Iterator[None]:
        try:
            yield
        except _PORT_ERRORS as error:
            is_unsupported = getattr(error, "errno", None) in _UNSUPPORTED_ERROR_NUMBERS
            raise LinkError(
                f"{self.name} has no {signal_name} line; use a port with modem control lines."
                if is_unsupported
                else f"Cannot set {signal_name} on {self.name}: {error}; check the connection."
            ) from error

    def close(self) -> None:
        with suppress(*_PORT_ERRORS):
            self._port.close()
