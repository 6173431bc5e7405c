"""A pseudo-terminal that substitutes for a USB serial port, and a polling helper."""

import fcntl
import os
import struct
import termios
import time
import tty
from pathlib import Path


class PseudoTerminal:
    """A port at `path`. Like a USB device node, the path exists only while it is connected."""

    def __init__(self, path: Path):
        self.path = path
        self.connect()

    def connect(self):
        self.board_descriptor, self._port_descriptor = os.openpty()
        tty.setraw(self._port_descriptor)
        self.path.symlink_to(os.ttyname(self._port_descriptor))

    def send(self, data):
        while data:
            data = data[os.write(self.board_descriptor, data) :]

    def disconnect(self):
        if self.path.is_symlink():
            self.path.unlink()
            os.close(self.board_descriptor)
            os.close(self._port_descriptor)


def record_control_lines(monkeypatch):
    """Give pseudo-terminals DTR and RTS, and return the list of their states as bit masks."""
    states, real_ioctl = [termios.TIOCM_DTR | termios.TIOCM_RTS], fcntl.ioctl

    def record_ioctl(descriptor, request, *arguments):
        if request not in (termios.TIOCMBIS, termios.TIOCMBIC):
            return real_ioctl(descriptor, request, *arguments)
        (mask,) = struct.unpack("I", arguments[0])
        states.append(states[-1] | mask if request == termios.TIOCMBIS else states[-1] & ~mask)
        return arguments[0]

    monkeypatch.setattr(fcntl, "ioctl", record_ioctl)
    return states


def wait_until(condition, timeout_s=60):
    """Return the first truthy result of `condition`. `timeout_s` only prevents a hang."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_s} s"
        time.sleep(0.005)
    return value
