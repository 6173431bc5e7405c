from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication

from testkit.firmware_builds import FLOAT_MODEL, MODEL
from tests.gui.actions import drop_files


def test_a_dropped_flash_image_offers_its_models(window, qtbot, tmp_path):
    (tmp_path / "flash.bin").write_bytes(bytes(16) + FLOAT_MODEL.read_bytes() + MODEL.read_bytes())

    def select_second_model():
        if dialog := QApplication.activeModalWidget():
            qtbot.keyClick(dialog.focusWidget(), Qt.Key.Key_Down)
            qtbot.keyClick(dialog, Qt.Key.Key_Return)

    timer = QTimer(window, interval=20, timeout=select_second_model)
    timer.start()
    drop_files(window, tmp_path / "flash.bin")
    qtbot.waitUntil(lambda: window.session.case.inputs.model is not None)
    timer.stop()
    assert window.session.case.inputs.model.content == MODEL.read_bytes()
