"""Tracing boxes from a screenshot, with the mouse and the keyboard."""

import json

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog

from inspector.case.archive import load_case, save_case
from inspector.case.input_file import load_input_files
from inspector.gui.app import wait_until_idle
from inspector.gui.diagnose.bar import VerdictBar
from tests.cli.runner import MODEL, TEACHING_DIRECTORY, run_cli
from tests.gui.actions import LEFT_BUTTON, NO_MODIFIER, click, drop_files, select_option

SCENES = TEACHING_DIRECTORY / "scenes"
Key, Modifier = Qt.Key, Qt.KeyboardModifier


@pytest.fixture
def tab(window):
    drop_files(window, MODEL, SCENES / "crowd.jpg")
    tab = window.show_tab("boxes")
    click(tab.trace_button)
    wait_until_idle(window)
    return tab


def map_image_point(tab, x, y):
    return tab.canvas.map_image_to_widget(QPointF(x, y))


def drag(tab, start, end, modifiers=NO_MODIFIER):
    viewport = tab.canvas.viewport()
    QTest.mousePress(viewport, LEFT_BUTTON, modifiers, map_image_point(tab, *start))
    QTest.mouseMove(viewport, map_image_point(tab, *end))
    QTest.mouseRelease(viewport, LEFT_BUTTON, NO_MODIFIER, map_image_point(tab, *end))


def get_traced_boxes(window):
    wait_until_idle(window)
    boxes = window.session.analysis.frame.boxes
    return [list(box.xywh) for box in boxes.boxes] if boxes else []


def test_a_box_is_drawn_moved_resized_and_deleted_with_the_mouse(window, tab):
    drag(tab, (120, 110), (40, 30))
    assert get_traced_boxes(window) == [pytest.approx([40, 30, 80, 80], abs=2)]
    drag(tab, (80, 70), (100, 80))
    drag(tab, (140, 120), (160, 150))
    assert get_traced_boxes(window) == [pytest.approx([60, 40, 100, 110], abs=3)]
    select_option(tab.tracing_bar.class_selector, "vehicle")
    wait_until_idle(window)
    analysis = window.session.analysis
    (box,) = analysis.frame.boxes.boxes
    assert (analysis.pipeline.get_label(box.class_index), box.score) == ("vehicle", None)
    click(tab.canvas, map_image_point(tab, 5, 5))
    assert not tab.tracing_bar.delete_button.isEnabled()
    click(tab.canvas, map_image_point(tab, 100, 100))
    click(tab.tracing_bar.delete_button)
    assert get_traced_boxes(window) == []
    assert not window.session.case.inputs.get_files("traced")


def test_boxes_are_traced_by_keyboard_and_stay_with_their_image(window, tab):
    def press(key, modifiers=NO_MODIFIER):
        QTest.keyClick(window.focusWidget(), key, modifiers)

    press(Key.Key_N)
    ((x, y, w, h),) = get_traced_boxes(window)
    press(Key.Key_Right)
    press(Key.Key_Up, Modifier.ControlModifier)
    press(Key.Key_Down, Modifier.ShiftModifier)
    press(Key.Key_N)
    assert get_traced_boxes(window) == [[x + 1, y - 10, w, h + 1], [x, y, w, h]]
    press(Key.Key_Space)
    press(Key.Key_Delete)
    press(Key.Key_Return)
    assert get_traced_boxes(window) == [[x, y, w, h]]
    assert not tab.trace_button.isChecked()
    other_case = window.session.case.with_files(load_input_files([SCENES / "fox.jpg"]))
    assert other_case.inputs.get_frame(0).boxes is None


@pytest.mark.parametrize("y_scale", [1, 0.75])
def test_traced_boxes_are_diagnosed_and_saved(window, tab, tmp_path, y_scale):
    rng, reference_boxes = np.random.default_rng(1), window.session.analysis.boxes
    for box in reference_boxes:
        x, y, w, h = box.image_xywh
        corners = np.array([x, y, x + w, y + h]) * [1, y_scale, 1, y_scale] + rng.uniform(-1, 1, 4)
        drag(tab, corners[:2], corners[2:], Modifier.ShiftModifier)
    click(tab.trace_button)
    assert len(get_traced_boxes(window)) == len(reference_boxes)
    diagnosis = window.findChild(VerdictBar).diagnosis
    outcomes = {tab.table.get_cells(row)[3] for row in range(tab.table.row_count)}
    if y_scale == 1:
        assert (diagnosis.findings, outcomes) == ((), {"same"})
    else:
        assert diagnosis.findings[0].stage in ("decode", "mapping") and "same" not in outcomes

    path = tmp_path / "traced.m55case"
    save_case(window.session.case, path)
    assert load_case(path).inputs.get_frame(0).boxes == window.session.analysis.frame.boxes
    result = json.loads(run_cli("diagnose", path, "--json").out)
    assert [entry["cause"] for entry in result["findings"]] == [f.cause for f in diagnosis.findings]


def test_a_screenshot_is_scaled_to_the_image(window, tab, tmp_path, monkeypatch):
    pixels = np.zeros((50, 1000, 3), np.uint8)
    pixels[:, :500, 0], pixels[:, 500:, 2] = 255, 255
    Image.fromarray(pixels).save(path := tmp_path / "screenshot.png")
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(path)], ""))
    click(tab.tracing_bar.screenshot_button)
    wait_until_idle(window)
    width, height = window.session.analysis.frame.image.size

    def get_colours():
        points = [map_image_point(tab, width * x, height * 0.9) for x in (0.45, 0.55)]
        return [tab.canvas.grab().toImage().pixelColor(point).name() for point in points]

    assert get_colours() == ["#ff0000", "#0000ff"]
    click(tab.trace_button)
    assert "#ff0000" not in get_colours()
