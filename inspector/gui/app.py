"""Application start-up, uncaught exception handling and screenshots."""

import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtCore import QBuffer, QEventLoop, QSettings
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from inspector.core.errors import InspectorError
from inspector.core.files import get_resource_path, write_bytes
from inspector.core.internal_errors import handle_internal_errors, report_internal_error
from inspector.gui.window import APPLICATION_TITLE, Window


def start_application() -> QApplication:
    application = QApplication([APPLICATION_TITLE])
    application.setWindowIcon(QIcon(str(get_resource_path("assets") / "icon.png")))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Painting re-enters Python often, and each entry waits this long for a busy worker's GIL.
    sys.setswitchinterval(0.0005)
    return application


@contextmanager
def show_uncaught_exceptions(window: Window) -> Iterator[None]:
    """Show uncaught exceptions of slots and worker threads in the message bar of `window`."""

    def handle_slot_exception(_type: object, error: BaseException, _traceback: object) -> None:
        if isinstance(error, InspectorError):
            window.jobs.error_reported.emit(str(error))
        else:
            report_internal_error(error)

    previous_hook, sys.excepthook = sys.excepthook, handle_slot_exception
    try:
        with handle_internal_errors(window.jobs.error_reported.emit):
            yield
    finally:
        sys.excepthook = previous_hook


def run_application(
    initialize_window: Callable[[Window], object], screenshot_path: Path | None = None
) -> int:
    """Open the window, call `initialize_window` with it, and return the exit status.

    With `screenshot_path`, save a PNG there and return instead of entering the event loop.
    """
    application = start_application()
    if screenshot_path is None:
        window = Window(QSettings("m55-inspector", "inspector"))
        with show_uncaught_exceptions(window):
            initialize_window(window)
            window.show()
            return application.exec()
    with tempfile.TemporaryDirectory() as settings_directory:  # isolates the saved layout
        window = Window(QSettings(f"{settings_directory}/settings.ini", QSettings.Format.IniFormat))
        try:
            with show_uncaught_exceptions(window):
                initialize_window(window)
                window.show()
                save_screenshot(window, screenshot_path)
        finally:
            window.close_guards.clear()
            window.close()
            window.settings.sync()
    return 0


def wait_until_idle(window: Window) -> None:
    """Process events until no job is running and all pending repaints are done."""
    for _ in range(3):
        QApplication.processEvents()
        while window.jobs.is_busy:
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)


def save_screenshot(window: Window, path: Path) -> None:
    wait_until_idle(window)
    buffer = QBuffer()
    window.grab().save(buffer, "PNG")
    write_bytes(path, bytes(buffer.data().data()))
