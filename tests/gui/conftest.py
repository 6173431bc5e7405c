import gc
import threading

import pytest
from PySide6.QtCore import QEvent, QSettings
from PySide6.QtWidgets import QApplication

from inspector.gui.window import Window


@pytest.fixture
def window(qtbot, tmp_path, capsys):
    """The main window. Fails the test if a widget or thread leaks, or if a job crashed."""
    threads = set(threading.enumerate())
    window = Window(QSettings(str(tmp_path / "settings.ini"), QSettings.Format.IniFormat))
    window.show()
    qtbot.waitExposed(window)
    window.activateWindow()
    yield window
    window.close_guards.clear()
    window.close()
    window.deleteLater()
    del window
    for _ in range(2):
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        gc.collect()
    assert [widget for widget in QApplication.topLevelWidgets() if widget.isVisible()] == []
    assert [widget for widget in QApplication.allWidgets() if isinstance(widget, Window)] == []
    assert set(threading.enumerate()) <= threads
    assert "Traceback" not in capsys.readouterr().err
