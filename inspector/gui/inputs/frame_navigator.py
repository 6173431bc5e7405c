"""The toolbar's frame navigator: previous, the frame's number, and next."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QSizePolicy, QSpinBox, QToolButton, QWidget

from inspector.gui.widgets import create_label, create_row
from inspector.gui.window import Window


class FrameNavigator(QWidget):
    """Frames are numbered from 1, as `--frame` numbers them."""

    def __init__(self, window: Window) -> None:
        super().__init__()
        self._session = session = window.session
        self._is_typing = False
        self.previous_button, self.next_button = QToolButton(), QToolButton()
        for button, text, offset, shortcut, icon in (
            (self.previous_button, "Previous frame", -1, "Ctrl+PgUp", "chevron-left"),
            (self.next_button, "Next frame", 1, "Ctrl+PgDown", "chevron-right"),
        ):
            action = window.add_action(
                "View", text, partial(self._step_frame, offset), shortcut, icon=icon
            )
            action.setToolTip(f"{text} ({shortcut})")
            button.setDefaultAction(action)
        self.number_field = QSpinBox()
        self.number_field.setKeyboardTracking(False)
        self.number_field.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
        self.number_field.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.number_field.setAccessibleName("Frame")
        self.count_label = create_label(muted=True)
        self.number_field.setMinimumWidth(self.fontMetrics().horizontalAdvance("0000000"))
        self.count_label.setMinimumWidth(self.fontMetrics().horizontalAdvance("of 00,000"))
        self.setLayout(
            create_row(
                *(None, "Frame", self.previous_button, self.number_field),
                *(self.next_button, self.count_label),
            )
        )
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.number_field.valueChanged.connect(lambda number: session.pin_frame(number - 1))
        self.number_field.lineEdit().textEdited.connect(lambda: self._set_typing(True))
        self.number_field.editingFinished.connect(lambda: self._set_typing(False))
        window.add_action("View", "&Go to frame", self._focus_number_field, "Ctrl+G")
        session.analysed.connect(self._refresh)
        session.frames_changed.connect(self._refresh)
        self._refresh()

    def _step_frame(self, offset: int) -> None:
        if 0 <= (index := self._session.frame_index + offset) < self._session.frame_count:
            self._session.pin_frame(index)

    def _focus_number_field(self) -> None:
        self.number_field.setFocus()
        self.number_field.selectAll()

    def _set_typing(self, is_typing: bool) -> None:
        self._is_typing = is_typing

    def _refresh(self) -> None:
        index, count = self._session.frame_index, self._session.frame_count
        self.previous_button.defaultAction().setEnabled(index > 0)
        self.next_button.defaultAction().setEnabled(index + 1 < count)
        self.count_label.setText(f"of {count:,}")
        self.setEnabled(count > 1)
        field, number = self.number_field, min(index + 1, count)
        if not self._is_typing and (field.value(), field.maximum()) != (number, count):
            with QSignalBlocker(field):
                field.setRange(min(count, 1), count)
                field.setValue(number)
