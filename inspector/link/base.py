"""The interface that every transport implements."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from inspector.core.errors import LinkError

READ_TIMEOUT_S = 0.05
"""The time that `Link.read` waits for the first byte."""

CHUNK_BYTES = 1 << 16


def wait_for_more_bytes(data: bytes) -> None:
    """Sleep for 2 ms after a short read, so that slow input does not cost a wake-up per byte."""
    if 0 < len(data) < 256:
        time.sleep(0.002)


@dataclass(frozen=True)
class LinkSettings:
    """Transport options. `redial` reopens a closed TCP link.

    `baud` also paces a replay that has no timing file, and `replay_speed` multiplies either pace.
    """

    baud: int = 115200
    dtr: bool = True
    rts: bool = False
    redial: bool = False
    replay_speed: float = 1.0


class ResetMethod(StrEnum):
    """The signal of a serial port that is wired to the board's reset."""

    RTS = "RTS"
    DTR = "DTR"
    BREAK = "break"


class LinkClosedError(Exception):
    """The peer has closed the link. The message gives the cause, and is empty for a normal end."""


class Link(ABC):
    """A byte stream. One thread may read while another writes. A closed link can be reopened."""

    name: str
    can_reconnect = False
    """Whether to keep reopening the link after its peer has closed it."""
    source_path: Path | None = None
    """The file that the link reads, if its bytes are already on disk."""
    is_writable = False
    can_restart = False
    """Whether closing and reopening the link restarts the board."""
    baud: int | None = None
    """The baud rate, if a wrong rate would corrupt the bytes."""

    @abstractmethod
    def open(self) -> None:
        """Open the link, or raise `LinkError`."""

    @abstractmethod
    def read(self) -> bytes:
        """Return the available bytes, or b"" after `READ_TIMEOUT_S`.

        Raise `LinkClosedError` after the last byte.
        """

    def write(self, data: bytes) -> None:
        """Send `data`. Raise `LinkClosedError` if the peer has closed the link."""
        raise LinkError(
            f"Nothing can be sent to {self.name}; connect to the board by serial port or TCP."
        )

    def get_timestamp(self) -> float:
        """Return the Unix time at which the bytes of the last `read` arrived."""
        return time.time()

    def set_control_lines(self, dtr: bool, rts: bool) -> None:
        """Set DTR and RTS, now if the link is open, and whenever it is reopened."""
        raise LinkError(f"{self.name} has no DTR or RTS line; connect by serial port.")

    def send_reset(self, method: ResetMethod) -> None:
        raise LinkError(f"{self.name} has no reset signal; reset the board with its debugger.")

    @abstractmethod
    def close(self) -> None:
        """Close the link. Do nothing if it is not open."""
