"""Feeds a live board's lines to the log pane, with the controls that only a live log has."""

from PySide6.QtWidgets import QCheckBox, QWidget

from inspector.gui.live.command_entry import CommandEntry
from inspector.gui.live.controller import LiveController
from inspector.gui.live.log_pane import LogPane
from inspector.gui.widgets import ValueComboBox, create_row, create_tool_button
from inspector.logs.buffers import HexBuffer, Scrollback

_LINE_ENDINGS = (("LF", b"\n"), ("CR LF", b"\r\n"), ("CR", b"\r"), ("None", b""))


class LiveLogControls(QWidget):
    """Drives `pane` while `is_active`. Otherwise lines only accumulate in the scrollback."""

    def __init__(self, live: LiveController, pane: LogPane) -> None:
        super().__init__()
        self._live, self._pane = live, pane
        self.is_active = self._was_following = False
        self.scrollback, self._hex_buffer = Scrollback(), HexBuffer()
        self.pause, self.hex, self.timestamps = map(QCheckBox, ("Pause", "Hex", "Times"))
        self.pause.setToolTip("Stop updating the log; recording continues")
        self.hex.setToolTip("The most recent raw bytes, including probe lines")
        self.timestamps.setChecked(True)
        self.entry = CommandEntry()
        self.ending = ValueComboBox("Line ending", lambda: None, _LINE_ENDINGS)
        clear = create_tool_button("Clear", self._clear, "Empty the log; the recording keeps it")
        self.setLayout(
            create_row(self.pause, self.hex, self.timestamps, clear, self.entry, self.ending)
        )
        self.hex.toggled.connect(self._refresh)
        self.pause.toggled.connect(self._refresh)
        self.timestamps.toggled.connect(self._apply_timestamps)
        self.entry.submitted.connect(self._send_line)
        live.refreshed.connect(self._refresh)
        pane.frame_selected.connect(self._show_frame)

    def set_active(self, is_active: bool) -> None:
        self.is_active = is_active
        self.setVisible(is_active)
        self._refresh()

    def start_connection(self) -> None:
        assert self._live.session
        self.scrollback.start_connection(self._live.session.timeline.first_line_numbers)
        self._hex_buffer = HexBuffer()

    def reset(self) -> None:
        self.scrollback, self._hex_buffer = Scrollback(), HexBuffer()
        self.pause.setChecked(False)
        self.hex.setChecked(False)

    def _refresh(self) -> None:
        live, session, view = self._live, self._live.session, self._pane.view
        if session is None or live.is_opening:
            return
        self.entry.setEnabled(session.connection.link.is_writable)
        buffer = self._hex_buffer if self.hex.isChecked() else self.scrollback
        if self.is_active:
            self._pane.show_buffer(buffer)
        previous_state = buffer.indices, view.partial_line
        has_new_bytes = False
        if not self.pause.isChecked():
            lines = live.pending_lines
            self.scrollback.append_lines([lines.popleft() for _ in range(len(lines))])
            has_new_bytes = buffer is self._hex_buffer and self._hex_buffer.tail is not session.tail
            self._hex_buffer.tail = session.tail
        if not self.is_active:
            return
        if self.hex.isChecked() or self._pane.search.filter_field.text():
            view.partial_line = ""
        elif not self.pause.isChecked():
            view.partial_line = session.parser.partial_line
        if has_new_bytes or previous_state != (buffer.indices, view.partial_line):
            self._pane.show_new_lines()
        self._mark_current_frame()

    def _mark_current_frame(self) -> None:
        live, view = self._live, self._pane.view
        if live.is_following and not self._was_following:
            view.verticalScrollBar().setValue(view.verticalScrollBar().maximum())
        self._was_following = live.is_following
        is_pinned = live.is_attached and not live.is_following
        self._pane.mark_frame(live.window.session.frame_index if is_pinned else None)

    def _show_frame(self, frame_index: int) -> None:
        if self.is_active:
            self._live.show_frame(frame_index)

    def _apply_timestamps(self) -> None:
        self._pane.view.show_timestamps = self.timestamps.isChecked()
        self._pane.view.viewport().update()

    def _clear(self) -> None:
        self.scrollback.clear()
        self._pane.show_new_lines()

    def _send_line(self, text: str) -> None:
        ending = self.ending.value
        assert isinstance(ending, bytes)
        self._live.send(text.encode() + ending)
