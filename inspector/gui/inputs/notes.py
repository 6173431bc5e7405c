"""The editor for the case's notes."""

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QPlainTextEdit

from inspector.gui.session import WindowSession


class CaseNotesEditor(QPlainTextEdit):
    def __init__(self, session: WindowSession) -> None:
        super().__init__(placeholderText="Notes, saved with the case", tabChangesFocus=True)
        self._session, self._displayed_text = session, ""
        self.setAccessibleName("Notes")
        self.setAcceptDrops(False)
        self.setFixedHeight(4 * self.fontMetrics().height() + 10)
        self.textChanged.connect(self._store_notes)
        session.changed.connect(self._show_notes)

    def _show_notes(self) -> None:
        if self._session.case.notes != self._displayed_text:
            self._displayed_text = self._session.case.notes
            with QSignalBlocker(self):
                self.setPlainText(self._displayed_text)

    def _store_notes(self) -> None:
        self._displayed_text = self.toPlainText()
        self._session.set_notes(self._displayed_text)
