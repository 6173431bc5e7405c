"""Panning, zooming and clicking on an image, and the imports of the first window."""

import subprocess
import sys

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from inspector.gui.image_view import ImageView, create_pixmap
from tests.gui.actions import LEFT_BUTTON, NO_MODIFIER, click


@pytest.fixture
def view(qtbot):
    view = ImageView()
    qtbot.addWidget(view)
    view.image_item.setPixmap(create_pixmap(np.full((50, 100, 3), (255, 0, 0), np.uint8)))
    view.resize(400, 400)
    view.show()
    qtbot.waitExposed(view)
    return view


def get_image_corners(view):
    return [view.map_image_to_widget(QPointF(*point)).toTuple() for point in ((0, 0), (100, 50))]


def test_the_image_is_centred_and_follows_a_resize(view):
    assert get_image_corners(view) == [(4, 102), (396, 298)]
    screenshot = view.grab().toImage()
    assert [screenshot.pixelColor(200, y).name() == "#ff0000" for y in (100, 104)] == [False, True]
    view.resize(400, 100)
    assert get_image_corners(view) == [(102, 1), (298, 99)]


def test_a_drag_pans_without_a_click_and_a_double_click_fits(view):
    positions = []
    view.position_clicked.connect(positions.append)
    QTest.mousePress(view.viewport(), LEFT_BUTTON, NO_MODIFIER, QPoint(200, 200))
    QTest.mouseMove(view.viewport(), QPoint(230, 190))
    QTest.mouseRelease(view.viewport(), LEFT_BUTTON, NO_MODIFIER, QPoint(230, 190))
    assert get_image_corners(view) == [(34, 92), (426, 288)] and not positions
    click(view, QPoint(50, 60))
    assert positions == [QPointF(50, 60)]
    QTest.mouseDClick(view.viewport(), LEFT_BUTTON)
    assert get_image_corners(view) == [(4, 102), (396, 298)]


def test_the_wheel_zooms_about_the_pointer(view):
    corner, buttons = QPointF(4, 102), Qt.MouseButton.NoButton
    phase = Qt.ScrollPhase.NoScrollPhase
    event = QWheelEvent(
        corner, corner, QPoint(), QPoint(0, 120), buttons, NO_MODIFIER, phase, False
    )
    QApplication.sendEvent(view.viewport(), event)
    assert get_image_corners(view) == [(4, 102), (514, 357)]


def test_the_demo_opens_without_slow_imports(tmp_path):
    screenshot_path = tmp_path / "window.png"
    command = [sys.executable, "-X", "importtime", "-m", "inspector", "--screenshot"]
    result = subprocess.run([*command, screenshot_path], capture_output=True, text=True, check=True)
    assert "inspector.gui.image_view" in result.stderr
    assert "pyqtgraph" not in result.stderr and "chardet" not in result.stderr
