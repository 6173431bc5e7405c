"""The live lesson's board: emulated if QEMU is installed, and otherwise a replayed recording."""

from PySide6.QtCore import QObject

from inspector.demo.lessons.faults import FAULTY_LAYER_INDEX, get_live_recording_path
from inspector.demo.lessons.step import LessonStep
from inspector.gui.live import get_live_controller
from inspector.gui.window import Window
from inspector.live.sources import EMULATOR
from inspector.target.qemu import is_qemu_installed


class LiveLessonController(QObject):
    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self._window, self._live = window, get_live_controller(window)
        self._is_connected = self._is_search_pending = False
        self._live.refreshed.connect(self._search_when_ready)

    def prepare_step(self, step: LessonStep) -> bool:
        """Return whether `step` reuses the previous step's connection. If not, disconnect."""
        if not (step.live_action == "search" and self._is_connected):
            self.stop()
        return self._is_connected

    def run_step(self, step: LessonStep) -> None:
        if step.live_action and not self._is_connected:
            self._is_connected = True
            if is_qemu_installed():
                self._live.connect_to(EMULATOR, FAULTY_LAYER_INDEX)
            else:
                self._live.connect_to(f"replay:{get_live_recording_path()}", keep_example=True)
        self._is_search_pending = step.live_action == "search"
        self._search_when_ready()

    def stop(self) -> None:
        if self._is_connected:
            self._is_connected = self._is_search_pending = False
            self._live.disconnect_link()
            self._live.banner.hide()

    def _search_when_ready(self) -> None:
        """Start a pending layer search. A recording takes no requests, but holds the responses."""
        session = self._live.session
        if self._is_search_pending and self._live.can_search and session and session.statuses:
            self._is_search_pending = False
            self._live.find_faulty_layer()
