"""The console dock: the link's controls, above a live board's log or a log file of the case."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QSizePolicy, QWidget

from inspector.captures.formats import is_log
from inspector.case.input_file import InputFile
from inspector.gui.live.controller import LiveController
from inspector.gui.live.link_bar import LinkBar
from inspector.gui.widgets import ValueComboBox, create_column
from inspector.gui.window import Window

if TYPE_CHECKING:
    from inspector.gui.live.frames_pane import FramesPane
    from inspector.gui.live.log_pane import LogPane

# The log pane's share of the window's height. A live log has the frame plots beside it.
_LIVE_HEIGHT_FRACTION, _FILE_HEIGHT_FRACTION = 0.25, 0.17


class Console(QWidget):
    """Has only `link_bar` until the first connection or log file, which builds `log`.

    `content_added` is emitted when there is a new log to show, and `emptied` when none is left.
    """

    content_added = Signal()
    emptied = Signal()

    def __init__(self, window: Window, live: LiveController) -> None:
        super().__init__()
        self._window, self._live = window, live
        self._capture_files: list[InputFile] = []
        self._log_files: list[InputFile] = []
        self._has_live_log = False
        self.link_bar = LinkBar(live)
        self.log: LogPane | None = None
        self.frames: FramesPane | None = None
        self._layout = create_column(self.link_bar, margin=4)
        self.setLayout(self._layout)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        live.connected.connect(self._on_connected)
        live.cleared.connect(self._on_cleared)
        window.session.inputs_changed.connect(self._update_log_files)
        window.session.analysed.connect(self._update_live_box_line)

    def compute_preferred_height(self, window_height: int) -> int:
        """Return a height that leaves most of `window_height` to the view above the console."""
        if self._has_live_log:
            return int(_LIVE_HEIGHT_FRACTION * window_height) + self.link_bar.sizeHint().height()
        return int(_FILE_HEIGHT_FRACTION * window_height)

    def focus_log(self) -> None:
        (self.log.view if self.log and self.log.isVisible() else self.link_bar.source).setFocus()

    def _get_log_pane(self) -> "LogPane":
        from inspector.gui.live.file_log import FileLog
        from inspector.gui.live.live_log import LiveLogControls
        from inspector.gui.live.log_pane import LogPane

        if self.log is None:
            self.log = LogPane(self._window)
            self.live_controls = LiveLogControls(self._live, self.log)
            self._file_log = FileLog(self._window.session, self.log)
            self._file_log.file_requested.connect(self._select_file)
            self.log_selector = ValueComboBox("Log to show", self._show_selected_log)
            self.log_selector.setMinimumContentsLength(14)
            self.log.tools.insertWidget(0, self.log_selector)
            self.log.tools.addWidget(self.live_controls, 4)
            self.log.tools.addStretch()
            self._layout.addWidget(self.log, 1)
        return self.log

    def _on_connected(self) -> None:
        from inspector.gui.live.frames_pane import FramesPane

        pane = self._get_log_pane()
        if self.frames is None:
            self.frames = FramesPane(self._live)
            pane.splitter.addWidget(self.frames)
            pane.equalize_panes()
            self.frames.hide()
        self._has_live_log = True
        self.live_controls.start_connection()
        self._list_logs(self._live)
        self.content_added.emit()

    def _on_cleared(self) -> None:
        if self._has_live_log:
            self._has_live_log = False
            self.live_controls.reset()
            self._list_logs(None)

    def _update_log_files(self) -> None:
        session = self._window.session
        if (captures := session.case.inputs.get_files("capture")) == self._capture_files:
            return
        previous_captures, previous_logs = set(self._capture_files), set(self._log_files)
        previous_names = {file.name for file in previous_logs}
        self._capture_files = captures
        self._log_files = [
            file
            for file in captures
            if file in previous_logs or (file not in previous_captures and is_log(file.content))
        ]
        if set(self._log_files) != previous_logs:
            new_files = [file for file in self._log_files if file not in previous_logs]
            self._list_logs(new_files[0] if new_files else None)
            if not session.is_example and any(
                file.name not in previous_names for file in new_files
            ):
                self.content_added.emit()

    def _list_logs(self, selected_log: object) -> None:
        pane = self._get_log_pane()
        entries: list[tuple[str, object]] = [("Live board", self._live)] * self._has_live_log
        entries += [(file.name, file) for file in self._log_files]
        self.log_selector.set_entries(entries)
        if selected_log:
            self.log_selector.show_value(selected_log)
        self.log_selector.setVisible(len(entries) > self._has_live_log)
        self.link_bar.setVisible(self._has_live_log or not entries)
        pane.setVisible(bool(entries))
        policy = QSizePolicy.Policy
        self.setSizePolicy(policy.Preferred, policy.Preferred if entries else policy.Fixed)
        self._show_selected_log()
        if not entries:
            pane.search.filter_field.clear()
            pane.search.search_field.clear()
            self.emptied.emit()

    def _show_selected_log(self) -> None:
        from inspector.logs.buffers import Scrollback

        selected_log = self.log_selector.value
        if selected_log is None:
            self._get_log_pane().show_buffer(Scrollback())
        self._file_log.show_file(selected_log if isinstance(selected_log, InputFile) else None)
        self.live_controls.set_active(selected_log is self._live)
        self._update_live_box_line()

    def _select_file(self, name: str) -> None:
        if file := next((file for file in self._log_files if file.name == name), None):
            self.log_selector.select_value(file)

    def _update_live_box_line(self) -> None:
        if self.log and self.live_controls.is_active and (session := self._live.session):
            self.log.view.box_line = session.get_box_line()
