"""Presenter mode: full screen with a larger font, and with no menus, toolbar or docks."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QFont, QKeySequence, QShortcut
from PySide6.QtWidgets import QApplication

from inspector.gui.demo.dock_hider import DockHider
from inspector.gui.window import Window

_FONT_SCALE = 1.2
_FULL_SCREEN = Qt.WindowState.WindowFullScreen


class PresenterMode(QObject):
    """`uses_full_screen` is false for screenshots, which have a fixed size."""

    def __init__(self, window: Window, dock_hider: DockHider) -> None:
        super().__init__(window)
        self._window, self._font = window, QFont(window.font())
        self._dock_hider = dock_hider
        self.uses_full_screen = True
        self.action = window.add_action("Demo", "&Presenter mode", lambda: None, "F11")
        self.action.setCheckable(True)
        self.action.toggled.connect(self._set_enabled)
        self._exit_shortcut = QShortcut(QKeySequence("Esc"), window, self._disable)
        self._exit_shortcut.setEnabled(False)
        window.closing.connect(self._disable)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """End presenter mode when the window manager ends full screen."""
        if event.type() == QEvent.Type.WindowStateChange and not self._window.isFullScreen():
            self._disable()
        return False

    def _disable(self) -> None:
        self.action.setChecked(False)

    def _set_enabled(self, enabled: bool) -> None:
        window, font = self._window, QFont(self._font)
        menu_actions = [menu.menuAction() for menu in window.menus.values()]
        self._exit_shortcut.setEnabled(enabled)
        if enabled:
            font.setPointSizeF(font.pointSizeF() * _FONT_SCALE)
            window.addActions(menu_actions)  # a hidden menu bar disables its shortcuts
            self._dock_hider.hide_docks(self)
            if self.uses_full_screen:
                window.setWindowState(window.windowState() | _FULL_SCREEN)
                window.installEventFilter(self)
        else:
            window.removeEventFilter(self)
            window.setWindowState(window.windowState() & ~_FULL_SCREEN)
            for action in menu_actions:
                window.removeAction(action)
            self._dock_hider.release_docks(self)
        for bar in (window.menuBar(), window.toolbar, window.statusBar()):
            bar.setVisible(not enabled)
        QApplication.setFont(font)  # with a style sheet, new widgets do not inherit their font
        window.setFont(font)
