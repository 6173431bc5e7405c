"""The controls that choose one side of a diff."""

from dataclasses import dataclass, replace

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QSpinBox, QWidget

from inspector.case.case import Case
from inspector.case.opening import open_case
from inspector.gui.widgets import (
    create_button,
    create_column,
    create_label,
    create_readout,
    create_row,
    create_tool_button,
)
from inspector.gui.window import Window


@dataclass(frozen=True)
class DiffSide:
    """A frame of `case`. `name` is shown until the frame has been read."""

    case: Case
    frame_index: int
    name: str


class SideSelector(QWidget):
    """`side` is None while this side follows the window's current frame."""

    changed = Signal()

    def __init__(self, window: Window, title: str) -> None:
        super().__init__()
        self._window, self._title = window, title
        self.side: DiffSide | None = None
        self.name_label, self.verdict_label = create_readout(), create_readout()
        self.frame_number = QSpinBox(prefix="frame ", minimum=1)
        self.frame_number.setKeyboardTracking(False)
        self.frame_number.setAccessibleName(f"Frame of {title}")
        self.frame_number.valueChanged.connect(self._select_frame)
        self.open_button = create_button(
            "Open…", self._open_files, "Compare a capture or a saved case; the open case is kept"
        )
        self.keep_button = create_button(
            "Keep current",
            self.keep_current_frame,
            "Keep the current frame here while you open or capture another",
        )
        self.clear_button = create_tool_button(
            "✕", lambda: self.set_side(None), "Use the window's current frame again"
        )
        controls = create_row(
            create_label(title, bold=True),
            None,
            self.frame_number,
            self.open_button,
            self.keep_button,
            self.clear_button,
        )
        self.setLayout(create_column(controls, self.name_label, self.verdict_label))
        self.show_frame("", 0)

    def set_side(self, side: DiffSide | None) -> None:
        self._window.jobs.discard(self._title)
        self.side = side
        self.changed.emit()

    def get_current_side(self) -> DiffSide:
        analysis = self._window.session.analysis
        return DiffSide(analysis.case, analysis.index, analysis.frame.name or "no capture")

    def keep_current_frame(self) -> None:
        if self._window.session.case.inputs.files or self._window.session.frame_count:
            self.set_side(self.get_current_side())

    def show_side(self) -> None:
        side = self.side or self.get_current_side()
        self.verdict_label.clear()
        self.clear_button.setEnabled(self.side is not None)
        self.show_frame(side.name, max(self.frame_number.maximum(), side.frame_index + 1))

    def show_frame(self, name: str, frame_count: int) -> None:
        self.name_label.setText(name if self.side else f"The current frame: {name}")
        self.frame_number.setVisible(self.side is not None and frame_count > 1)
        with QSignalBlocker(self.frame_number):
            self.frame_number.setMaximum(max(frame_count, 1))
            self.frame_number.setValue(self.side.frame_index + 1 if self.side else 1)

    def _select_frame(self, number: int) -> None:
        if self.side:
            self.set_side(replace(self.side, frame_index=number - 1))

    def _open_files(self) -> None:
        paths = self._window.prompt_input_paths(f"Open a capture or a case as {self._title}")
        if paths:
            name = ", ".join(path.name for path in paths)
            self._window.jobs.submit(
                self._title,
                lambda _: open_case(*paths),
                lambda case: self.set_side(DiffSide(case, case.frame_index, name)),
            )
