"""Hides the docks during a lesson or a presentation, so that the image has the space."""

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QDockWidget

from inspector.gui.live import get_live_controller
from inspector.gui.window import Window


class DockHider(QObject):
    """The docks that were visible return when the last requester has released them."""

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self._window = window
        self._requesters: set[QObject] = set()
        self._hidden_docks: list[QDockWidget] = []
        get_live_controller(window).connected.connect(self._hide_if_requested)

    def hide_docks(self, requester: QObject) -> None:
        if not self._requesters:
            docks = self._window.findChildren(QDockWidget)
            self._hidden_docks = [dock for dock in docks if not dock.isHidden()]
        self._requesters.add(requester)
        self._hide_if_requested()

    def release_docks(self, requester: QObject) -> None:
        self._requesters.discard(requester)
        while self._hidden_docks and not self._requesters:
            self._hidden_docks.pop().show()

    def _hide_if_requested(self) -> None:
        if self._requesters:
            for dock in self._window.findChildren(QDockWidget):
                dock.hide()
