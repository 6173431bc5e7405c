"""Connects the window to a live session: opens the link, follows frames and runs searches."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from inspector.case.case import Case
from inspector.case.input_file import load_input_file
from inspector.core.progress import Progress
from inspector.core.verdict import Verdict
from inspector.gui.jobs import JobInterruption
from inspector.gui.widgets import Banner, create_tool_button
from inspector.gui.window import Window
from inspector.link.base import LinkSettings, ResetMethod
from inspector.live.lines import MAX_SCROLLBACK_LINES, LogLine, create_annotation
from inspector.live.sources import EMULATOR

if TYPE_CHECKING:
    from inspector.compare.checksums import ChecksumResult
    from inspector.link.connection import Connection
    from inspector.live.checks import FrameCheck
    from inspector.live.session import LiveSession

STATUS_SYMBOLS = {
    "match": "✓",
    "mismatch": "✗",
    "crashed": "✗",
    "incomplete": "◌",
    "unchecked": "·",
}
STATUS_SEVERITIES = {"mismatch": "bad", "crashed": "bad", "incomplete": "unsure"}

_REFRESH_INTERVAL_MS, _SLOW_REFRESH_INTERVAL_MS = 66, 500
_FAILED_STATUSES = ("mismatch", "crashed")


class LiveController(QObject):
    """Views poll this on `refreshed`, so any number of lines costs one repaint per interval.

    `pending_lines` holds the lines that the console has not read yet. `session` outlives its link,
    so that its frames remain viewable, but not its case: `cleared` is emitted when that closes.
    """

    connected = Signal()
    cleared = Signal()
    refreshed = Signal()

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self.window = window
        self.session: LiveSession | None = None
        self.pending_lines: deque[LogLine] = deque(maxlen=MAX_SCROLLBACK_LINES)
        self.settings = LinkSettings(redial=True)
        self.reset_method = ResetMethod.RTS
        self.is_following = True
        self.stop_at_mismatch = False
        self.is_opening = False
        self.banner = Banner()
        self.banner.button_layout.addWidget(create_tool_button("✕", self.banner.hide, "Dismiss"))
        window.banners.addWidget(self.banner)
        self.source = ""
        self._pending_alerts: deque[tuple[str, str]] = deque(maxlen=100)
        self._send_queue: deque[tuple[Connection, bytes]] = deque()
        self._warnings: tuple[str, ...] = ()
        self._requested_index: int | None = None
        self._is_analysis_pending = False
        self._is_closing_example = False
        self._closing_sessions: list[LiveSession] = []
        self._failed_channel: str | None = None
        """The job channel whose error the banner shows."""
        self._scanned_count = 0
        self._listed_counts = 0, 0
        self._timer = QTimer(self, interval=_REFRESH_INTERVAL_MS)
        self._timer.timeout.connect(self._refresh)
        window.session.analysed.connect(self._on_analysed)
        window.session.inputs_changed.connect(self._on_inputs_changed)
        window.session.opened.connect(self._clear_session)
        window.session.frame_pinned.connect(self._stop_following)
        window.session.get_live_status = self._get_frame_symbol
        window.input_path_providers.append(self._get_recording_paths)
        window.closing.connect(self._close)

    @property
    def state(self) -> str:
        if self.is_opening:
            return "opening"
        return self.session.connection.state if self.session else "ended"

    @property
    def can_search(self) -> bool:
        return bool(
            self.state == "connected" and self.session and self.session.connection.link.is_writable
        )

    @property
    def can_reset(self) -> bool:
        link = self.session.connection.link if self.session else None
        return bool(self.state == "connected" and link and (link.baud or link.can_restart))

    @property
    def is_attached(self) -> bool:
        """Whether the window shows this session's frames."""
        shown_frames = self.window.session.case.inputs.external_frames
        return self.session is not None and shown_frames is self.session.frames

    def connect_to(
        self, source: str, corrupt_layer: int | None = None, keep_example: bool = False
    ) -> None:
        """Connect to `source`, as for `inspector monitor`. `keep_example` keeps the demo open."""
        self._timer.stop()
        self.window.jobs.discard("search")
        window_session, settings, lines = self.window.session, self.settings, self.pending_lines
        previous_sessions = [*self._closing_sessions, *filter(None, [self.session])]
        # A demo's model and image do not belong to a real board.
        should_close_example = window_session.is_example and source != EMULATOR and not keep_example
        case = Case() if should_close_example else window_session.case
        self.is_opening = True

        def prepare(_: Progress) -> "LiveSession":
            from inspector.live.session import LiveSession
            from inspector.live.sources import prepare_source

            for previous_session in previous_sessions:
                previous_session.stop(abort=True)
            link, prepared = prepare_source(source, case, settings, corrupt_layer)
            return LiveSession(link, prepared, lines.extend, partial(self._on_frame_checked, lines))

        def start_session(session: "LiveSession") -> None:
            self.session, self.source = session, source
            self.is_following, self._requested_index, self._scanned_count = True, None, 0
            self._pending_alerts.clear()
            self._warnings = ()
            self.window.jobs.submit(
                "link", lambda _: session.start(), on_started, self._on_link_error
            )

        def on_started(_: None) -> None:
            assert self.session
            self.is_opening, connection = False, self.session.connection
            recording_text = (
                f"; recording to {connection.recorder.path}" if connection.recorder else ""
            )
            self.pending_lines.append(
                create_annotation(f"Connected: {connection.link.name}{recording_text}")
            )
            self.banner.hide()
            self.window.message_bar.hide()
            # Only the additions are applied: the user may have changed the case since `case`.
            if should_close_example:
                self._is_closing_example = True
                window_session.close_example()
                self._is_closing_example = False
            files = self.session.case.inputs.files
            if firmware := [file for file in files if file not in case.inputs.files]:
                window_session.live_firmware = firmware[0]
                window_session.set_case(window_session.case.with_files(firmware))
            self._timer.start()
            self.connected.emit()

        self.window.jobs.submit("link", prepare, start_session, self._on_link_error)
        self.refreshed.emit()

    def disconnect_link(self) -> None:
        self.window.jobs.discard("search")
        self.window.jobs.discard("link")
        self.is_opening = False
        if session := self.session:
            self.window.jobs.submit("unlink", lambda _: session.stop(), lambda _: self._refresh())
        self.refreshed.emit()

    def send(self, data: bytes) -> None:
        """Queue `data` for a worker thread, since a port under flow control can block."""
        if (session := self.session) is None:
            self.window.show_error("No board is connected; connect one first.")
            return

        def drain(_: Progress) -> None:
            while self._send_queue:
                connection, line = self._send_queue.popleft()
                connection.send(line)

        self._send_queue.append((session.connection, data))
        self._submit_command("send", drain)

    def apply_control_lines(self) -> None:
        """Set DTR and RTS of an open serial port to those of `settings`."""
        if (
            self.session
            and self.session.connection.link.baud
            and self.state not in ("ended", "opening")
        ):
            connection, dtr, rts = self.session.connection, self.settings.dtr, self.settings.rts
            self._submit_command("control lines", lambda _: connection.set_control_lines(dtr, rts))

    def reset_board(self) -> None:
        if self.session is None:
            return
        connection, method, lines = self.session.connection, self.reset_method, self.pending_lines

        def send_reset(_: Progress) -> None:
            connection.reset_board(method)
            is_restart = connection.link.can_restart
            lines.append(
                create_annotation("Restarting." if is_restart else f"Sent a reset by {method}.")
            )

        self._submit_command("reset", send_reset)

    def _submit_command(self, channel: str, function: Callable[[Progress], None]) -> None:
        self._clear_command_error(channel)
        self.window.jobs.submit(
            channel, function, lambda _: None, partial(self._show_command_error, channel)
        )

    def _show_command_error(self, channel: str, error_message: str) -> None:
        if error_message is not JobInterruption.CANCELLED:
            self.banner.show_message(error_message, "bad")
            self._failed_channel = channel

    def _clear_command_error(self, channel: str) -> None:
        """Remove the error of a command that is being retried."""
        if channel == self._failed_channel:
            self._failed_channel = None
            self.banner.hide()

    def set_following(self, is_following: bool) -> None:
        self.is_following, self._requested_index = is_following, None
        self._scanned_count = len(self.session.statuses) if self.session else 0
        self._refresh()

    def show_frame(self, index: int) -> None:
        """Stop following, and show the frame at `index`."""
        self._stop_following()
        self._request_frame(index)
        self.refreshed.emit()

    def find_faulty_layer(self, test_image: Path | None = None) -> None:
        """Search for the faulty layer, on `test_image` or else on the board's own input."""
        if (session := self.session) is None:
            return

        def search(progress: Progress) -> "ChecksumResult":
            test_source = (
                load_input_file(test_image, "source").read_source() if test_image else None
            )
            return session.find_faulty_layer(test_source, progress)

        def show_result(result: "ChecksumResult") -> None:
            self.pending_lines.append(create_annotation(result.summary))
            self.show_frame(result.frame_index)
            if result.layer is not None:
                self.window.show_tab("layers")
            # The verdict bar names a faulty layer.
            severity = {Verdict.HEALTHY: "good", Verdict.UNDECIDED: "unsure"}.get(result.verdict)
            self.banner.show_message(result.summary if severity else "", severity or "plain")

        self._clear_command_error("search")
        self.window.jobs.submit(
            "search", search, show_result, partial(self._show_command_error, "search")
        )

    def _get_recording_paths(self) -> list[Path]:
        recording = self.session.frames.recording if self.session else None
        return [recording] if recording else []

    def _clear_session(self) -> None:
        """Close the link and drop its lines and frames, which belong to the previous case."""
        if self._is_closing_example or not (self.session or self.is_opening):
            return
        self._timer.stop()
        for channel in ("link", "search", "send", "reset", "control lines"):
            self.window.jobs.discard(channel)
        self._closing_sessions = sessions = [*self._closing_sessions, *filter(None, [self.session])]
        self.session, self.is_opening, self._requested_index = None, False, None
        self.pending_lines = deque(maxlen=MAX_SCROLLBACK_LINES)
        self._send_queue.clear()
        self._stop_following()
        self.window.session.is_searchable = False
        self.banner.hide()

        def stop_sessions(_: Progress) -> None:
            for session in sessions:
                session.stop(abort=True)

        self.window.jobs.submit(
            "close link", stop_sessions, lambda _: setattr(self, "_closing_sessions", [])
        )
        self.cleared.emit()
        self.refreshed.emit()

    def _stop_following(self) -> None:
        self.is_following = self.window.session.is_following = False

    def _get_frame_symbol(self, index: int) -> tuple[str, str] | None:
        if self.session is None or not self.is_attached:
            return None
        status = self.session.statuses[index] if index < len(self.session.statuses) else "unchecked"
        return STATUS_SYMBOLS[status], STATUS_SEVERITIES.get(status, "")

    def _on_link_error(self, error_message: str) -> None:
        self._close()
        self.is_opening = False
        self.window.show_error(error_message)
        self.refreshed.emit()

    def _close(self) -> None:
        self._timer.stop()
        self.window.jobs.discard("search")
        for session in (*self._closing_sessions, *filter(None, [self.session])):
            session.stop(abort=True)

    def _on_frame_checked(self, lines: deque[LogLine], index: int, check: "FrameCheck") -> None:
        """Log a failed check unless it repeats the previous one. Runs on the checker thread."""
        if (session := self.session) is None or lines is not self.pending_lines:
            return  # the session's case was closed
        previous_messages = session.timeline.messages[index - 1 : index]
        if check.status in _FAILED_STATUSES and previous_messages != [check.message]:
            lines.append(create_annotation(f"Frame {index + 1}: {check.message}"))
            if check.status == "crashed":
                self._pending_alerts.append((check.message, "bad"))
        if check.warnings != self._warnings:
            self._warnings = check.warnings
            self._pending_alerts.append((" ".join(check.warnings), "unsure"))

    def _refresh(self) -> None:
        if (session := self.session) is None:
            return
        is_finished, checked_count = session.is_finished, len(session.statuses)
        # Drawing shares the GIL with the checker, so it slows down while the checker is behind.
        self._timer.setInterval(
            _SLOW_REFRESH_INTERVAL_MS
            if len(session.frames) - checked_count > 20
            else _REFRESH_INTERVAL_MS
        )
        while self._pending_alerts:
            self._failed_channel = None
            self.banner.show_message(*self._pending_alerts.popleft())
        if self.is_following and self.stop_at_mismatch:
            failed_indices = (
                i
                for i in range(self._scanned_count, checked_count)
                if session.statuses[i] in _FAILED_STATUSES
            )
            if (first := next(failed_indices, None)) is not None:
                self.show_frame(first)
        self._scanned_count = checked_count
        is_outdated = (
            self.is_following and checked_count > 0 and self._requested_index != checked_count - 1
        )
        # A new request cancels the pending analysis, so none would finish under load.
        if is_outdated and not self._is_analysis_pending:
            self._request_frame(checked_count - 1)
        if self.is_attached and not self._is_analysis_pending:
            self.window.session.frame_count = len(session.frames)
            if self._listed_counts != (counts := (checked_count, session.statuses.count("match"))):
                self._listed_counts = counts
                self.window.session.frames_changed.emit()
        if is_finished and not is_outdated and self._timer.isActive():
            self._timer.stop()
            if session.connection.error_message:
                self.window.show_error(session.connection.error_message)
        self.refreshed.emit()

    def _request_frame(self, index: int) -> None:
        assert self.session
        window_session = self.window.session
        self._requested_index, self._is_analysis_pending = index, True
        if self.is_attached:
            window_session.show_frame(index)
        else:
            window_session.set_inputs(
                replace(window_session.case.inputs, external_frames=self.session.frames), index
            )

    def _on_analysed(self) -> None:
        window_session, self._is_analysis_pending = self.window.session, False
        if self.session is None or not (self.is_attached or self._requested_index is None):
            return
        if self.is_attached and self._requested_index not in (
            None,
            window_session.frame_index,
        ):  # chosen in the frame list
            self.is_following = False
        window_session.is_following = (
            self.is_following and self.is_attached and self._timer.isActive()
        )
        window_session.is_searchable = (
            self.is_attached and self.can_search and bool(self.session.accepts_requests)
        )
        if window_session.case is not self.session.case:
            self.session.set_case(window_session.case)
        self.refreshed.emit()

    def _on_inputs_changed(self) -> None:
        """Stop following when a capture or a demo is opened, but not for a new model or image."""
        window_session = self.window.session
        if (
            self.session is None
            or self.is_attached
            or self._requested_index is None
            or self.is_opening
        ):
            return
        self.is_following &= not (
            window_session.is_example or window_session.case.inputs.get_files("capture")
        )
        self._requested_index = None if self.is_following else self._requested_index
        self.banner.hide()
        if self.source == EMULATOR:
            self.is_following = False
            self.disconnect_link()
