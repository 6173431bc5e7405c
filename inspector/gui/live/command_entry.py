"""The field that sends a line to the board, with a command history."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit

_MAX_HISTORY_LENGTH = 200


class CommandEntry(QLineEdit):
    """The history stays in memory, since a command may contain a password."""

    submitted = Signal(str)

    def __init__(self) -> None:
        super().__init__(placeholderText="Send")
        self.setMinimumWidth(100)
        self.setAccessibleName("Send")
        self.setToolTip("Enter sends this line to the board. Up and Down recall earlier lines")
        self._history: list[str] = []
        self._history_index = 0
        self._draft = ""
        self.returnPressed.connect(self._submit)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            super().keyPressEvent(event)
            return
        if self._history_index == len(self._history):
            self._draft = self.text()
        step = -1 if event.key() == Qt.Key.Key_Up else 1
        self._history_index = max(0, min(self._history_index + step, len(self._history)))
        self.setText([*self._history, self._draft][self._history_index])

    def _submit(self) -> None:
        if text := self.text():
            self._history = [*(c for c in self._history if c != text), text][-_MAX_HISTORY_LENGTH:]
        self._history_index = len(self._history)
        self.clear()
        self.submitted.emit(text)
