"""The Edit menu's Undo and Redo, which apply to the case's settings."""

from typing import cast

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QAbstractSpinBox, QApplication, QLineEdit, QWidget

from inspector.gui.inputs.settings_history import SettingsHistory
from inspector.gui.window import Window


class UndoActions(QObject):
    """A focused text field gets the keys only while it holds uncommitted text."""

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self._session = session = window.session
        self._history, self._recorded_case = SettingsHistory(), session.case
        self.undo_action = window.add_action(
            "Edit", "&Undo the settings change", self._undo, "Ctrl+Z", icon="undo"
        )
        self.redo_action = window.add_action(
            "Edit", "&Redo the settings change", self._redo, "Ctrl+Shift+Z", icon="redo"
        )
        self.redo_action.setShortcuts([self.redo_action.shortcut(), QKeySequence("Ctrl+Y")])
        for action in (self.undo_action, self.redo_action):
            window.toolbar.add_button("edit", action)
        session.changed.connect(self._record_change)
        session.opened.connect(self._clear_history)
        cast(QApplication, QApplication.instance()).focusChanged.connect(self._watch_focus)
        self._update_enabled()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.ShortcutOverride or not isinstance(event, QKeyEvent):
            return False
        keys = self.undo_action.shortcuts() + self.redo_action.shortcuts()
        field = watched if isinstance(watched, QLineEdit) else watched.findChild(QLineEdit)
        has_typing = field is not None and (field.isModified() or field.isRedoAvailable())
        return QKeySequence(event.keyCombination()) in keys and not has_typing

    def _undo(self) -> None:
        self._recorded_case = self._history.undo(self._session.case)
        self._session.set_case(self._recorded_case)

    def _redo(self) -> None:
        self._recorded_case = self._history.redo(self._session.case)
        self._session.set_case(self._recorded_case)

    def _record_change(self) -> None:
        self._history.record_change(self._recorded_case, self._session.case)
        self._recorded_case = self._session.case
        self._update_enabled()

    def _clear_history(self) -> None:
        self._history.clear()
        self._update_enabled()

    def _watch_focus(self, previous: QWidget | None, current: QWidget | None) -> None:
        if isinstance(current, QLineEdit | QAbstractSpinBox):
            current.installEventFilter(self)  # a repeated call has no effect

    def _update_enabled(self) -> None:
        self.undo_action.setEnabled(self._history.can_undo)
        self.redo_action.setEnabled(self._history.can_redo)
