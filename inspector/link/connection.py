"""A thread that reads a link, records its bytes, and reopens it after a disconnection."""

from collections.abc import Callable
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Literal

from inspector.core.errors import InspectorError, LinkError
from inspector.core.write_guard import WriteGuard
from inspector.link.base import Link, LinkClosedError, ResetMethod, wait_for_more_bytes
from inspector.link.recorder import Recorder

ConnectionState = Literal["connected", "waiting", "released", "ended"]

_RETRY_INTERVAL_S = 0.1
_SAMPLE_BYTES = 96
_PRINTABLE_BYTES = bytes(range(32, 127)) + b"\t\n\r\x1b\x08"


def is_garbled(sample: bytes) -> bool:
    """Return whether over a third of `sample` is neither ASCII nor UTF-8 (a wrong baud rate)."""
    unprintable = sample.translate(None, _PRINTABLE_BYTES)
    utf8_byte_count = sum(
        len(character.encode())
        for character in sample.decode(errors="ignore")
        if character > "\x7f"
    )
    return len(unprintable) - utf8_byte_count > len(sample) / 3


class Connection:
    """Reads `link` on a thread, which calls `on_bytes`, `on_message` and finally `on_end`.

    `error_message` is set if the link or the recording failed.
    """

    def __init__(
        self,
        link: Link,
        on_bytes: Callable[[bytes], None],
        on_message: Callable[[str], None],
        on_end: Callable[[], None],
    ) -> None:
        self.link = link
        self.state: ConnectionState = "ended"
        self.recorder: Recorder | None = None
        self.error_message: str | None = None
        self._on_bytes, self._on_message, self._on_end = on_bytes, on_message, on_end
        self._thread = Thread(target=self._run, name="link", daemon=True)
        self._stop_event, self._release_event, self._restart_event = Event(), Event(), Event()
        self._write_lock = Lock()
        self._sample: bytes | None = b"" if link.baud else None

    def start(self, record_path: Path | None = None) -> None:
        """Open the link and start reading. If it raises `LinkError`, no recording is created."""
        self.link.open()
        try:
            if record_path and self.link.source_path:
                WriteGuard((self.link.source_path,)).check_output(record_path)
            if record_path or not self.link.source_path:
                self.recorder = Recorder(record_path)
        except InspectorError:
            self.link.close()
            raise
        if self.recorder and self.recorder.backup_path:
            self._on_message(f"The earlier recording is kept as {self.recorder.backup_path}.")
        self.state = "connected"
        self._thread.start()

    def send(self, data: bytes) -> None:
        with self._write_lock:
            self._require_connected()
            try:
                self.link.write(data)
            except LinkClosedError as error:
                raise LinkError(f"{error}; check the connection.") from error

    def set_control_lines(self, dtr: bool, rts: bool) -> None:
        with self._write_lock:
            self.link.set_control_lines(dtr, rts)

    def reset_board(self, method: ResetMethod) -> None:
        """Pulse the signal of `method`, or restart an emulated board. The recording continues."""
        with self._write_lock:
            self._require_connected()
            if self.link.can_restart:
                self._restart_event.set()
            else:
                self.link.send_reset(method)

    def _require_connected(self) -> None:
        if self.state != "connected":
            raise LinkError(f"{self.link.name} is not connected; connect it first.")

    def set_released(self, released: bool) -> None:
        """Close the port for a flashing tool, or reopen it. The recording stays open."""
        (self._release_event.set if released else self._release_event.clear)()

    def stop(self) -> None:
        self._stop_event.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        try:
            while not self._stop_event.is_set() and self.state != "ended":
                self._poll_link()
        finally:
            self._close_link("ended")
            if self.recorder:
                self.recorder.close()
            self._on_end()

    def _poll_link(self) -> None:
        if self._release_event.is_set():
            if self.state != "released":
                self._close_link("released")
                self._on_message(f"{self.link.name} is released for other programs.")
            self._stop_event.wait(_RETRY_INTERVAL_S)
        elif self._restart_event.is_set():
            self._restart_event.clear()
            self._close_link("waiting")
        elif self.state == "connected":
            try:
                if data := self.link.read():
                    self._handle_bytes(data)
                    wait_for_more_bytes(data)
            except LinkClosedError as reason:
                self._handle_link_closed(str(reason))
        else:
            self._reopen()

    def _handle_link_closed(self, reason: str) -> None:
        self._close_link("waiting" if self.link.can_reconnect else "ended")
        if self.link.can_reconnect:
            self._on_message(f"{reason}; waiting to reconnect.")
        elif reason:
            self._report_error(f"{reason}; see its last lines of output.")

    def _reopen(self) -> None:
        try:
            self.link.open()
        except InspectorError as error:
            if self.state == "released":
                self._on_message(str(error))
            self.state = "waiting"
            self._stop_event.wait(_RETRY_INTERVAL_S)
        else:
            self.state = "connected"
            self._on_message(f"{self.link.name} is connected again.")

    def _close_link(self, state: ConnectionState) -> None:
        with self._write_lock:
            self.link.close()
            self.state = state

    def _report_error(self, message: str) -> None:
        self.error_message = message
        self._on_message(message)

    def _handle_bytes(self, data: bytes) -> None:
        try:
            if self.recorder:
                self.recorder.write(data, self.link.get_timestamp())
        except LinkError as error:
            self._report_error(str(error))
        if self._sample is not None:
            self._sample += data
            if len(self._sample) >= _SAMPLE_BYTES:
                self._check_baud_rate(self._sample[-_SAMPLE_BYTES:])
        self._on_bytes(data)

    def _check_baud_rate(self, sample: bytes) -> None:
        self._sample = b""
        if is_garbled(sample):
            self._sample = None
            self._on_message(
                f"The data from {self.link.name} is not text, so {self.link.baud} baud is probably "
                "the wrong rate; choose the one that the firmware sets."
            )
