import re
import threading
from pathlib import Path

import pytest
from PySide6.QtCore import QTimer

from inspector.core.errors import InspectorError
from inspector.gui.app import show_uncaught_exceptions


def divide_by_zero(*_):
    return 1 / 0


def fail_in_job(window):
    window.jobs.submit("failing", divide_by_zero, print)


def fail_in_slot(window):
    QTimer.singleShot(0, divide_by_zero)


def fail_on_thread(window):
    thread = threading.Thread(target=divide_by_zero)
    thread.start()
    thread.join()


@pytest.mark.parametrize("trigger", [fail_in_job, fail_in_slot, fail_on_thread])
def test_window_shows_internal_error_and_log_path(trigger, window, qtbot, monkeypatch):
    monkeypatch.delenv("INSPECTOR_DEBUG")
    with show_uncaught_exceptions(window):
        trigger(window)
        qtbot.waitUntil(window.message_bar.isVisible)
    pattern = r"Internal error \(ZeroDivisionError\); attach (.+) to a bug report\."
    log_path = Path(re.fullmatch(pattern, window.message_bar.text_label.text())[1])
    assert "in divide_by_zero" in log_path.read_text()


def test_input_error_in_slot_keeps_its_message(window, qtbot):
    def reject_input():
        raise InspectorError("The file is empty; choose another.")

    with show_uncaught_exceptions(window):
        QTimer.singleShot(0, reject_input)
        qtbot.waitUntil(window.message_bar.isVisible)
    assert window.message_bar.text_label.text() == "The file is empty; choose another."
