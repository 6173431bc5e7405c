"""An opened log file in the console dock, on the real controls."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtTest import QTest

from inspector.gui.app import wait_until_idle
from inspector.gui.live.box_line_dialog import BoxLineDialog
from inspector.gui.live.console import Console
from testkit.teaching_captures import MODEL, SCENES, analyse_scene, build_scene_log, write_file
from tests.cli.runner import SCENE
from tests.gui.actions import click, drop_files, select_option, trigger_action, type_into

Key, CONTROL = Qt.Key, Qt.KeyboardModifier.ControlModifier
SCENE_NAMES = ("fox", "deer", "two-hikers") * 4


def format_dump(scene):
    values = analyse_scene(scene).outputs[0].values.ravel().tolist()
    return [" ".join(map(str, values[start : start + 32])) for start in range(0, len(values), 32)]


@pytest.fixture
def log_lines():
    lines = ["<b>boot</b>", "", "\x1b[31mE (12) cam: init failed\x1b[0m"]
    for index, scene in enumerate(SCENE_NAMES):
        lines += [f"inference took {30 + index} ms, free heap: {9000 - 100 * index} B", "output:"]
        lines += [*format_dump(scene), *build_scene_log(scene).splitlines()]
    return [*lines, "det score=0.9 x=1 y=2 w=3 h=4"]


@pytest.fixture
def pane(window, tmp_path, log_lines):
    drop_files(window, MODEL, write_file(tmp_path / "uart.log", "\r\n".join(log_lines)))
    return window.findChild(Console).log


def list_rows(view):
    return [view.get_row(row) for row in range(len(view.rows))]


def click_line(window, view, index):
    view.scroll_to_line(index)
    click(view, view.get_line_position(index))
    wait_until_idle(window)


def test_a_log_is_highlighted_and_its_dumps_are_folded(window, pane, log_lines):
    view, dump_length = pane.view, len(format_dump("fox"))
    rows = list_rows(view)
    assert view.isVisible() and len(rows) == len(log_lines) - len(SCENE_NAMES) * (dump_length - 1)
    assert all(row.line.text == log_lines[row.line_number - 1] for row in rows)
    assert [row.kind for row in rows[:8]] == [
        None,
        None,
        "error",
        None,
        None,
        "dump",
        "boxes",
        "boxes",
    ]
    assert rows[-1].kind == "unparsed"
    click_line(window, view, 5)
    assert len(view.rows) == len(rows) + dump_length - 1
    QTest.keyClick(view, Key.Key_Return)
    QTest.keyClick(view, Key.Key_C, CONTROL)
    assert len(view.rows) == len(rows)
    assert QGuiApplication.clipboard().text().split("\n") == format_dump("fox")
    pane.fold_box.click()
    assert len(view.rows) == len(log_lines)


def test_frames_and_lines_select_each_other(window, pane, log_lines):
    view = pane.view
    dump_starts = [index + 1 for index, line in enumerate(log_lines) if line == "output:"]
    window.session.show_frame(7)
    wait_until_idle(window)
    assert view.get_row(view.verticalScrollBar().value() + 1).line_number == dump_starts[7] + 1
    click_line(window, view, dump_starts[3] - 2)
    assert window.session.frame_index == 2
    for _ in range(2):
        QTest.keyClick(view, Key.Key_Down)
    wait_until_idle(window)
    assert window.session.frame_index == 3


def test_a_frame_of_another_file_shows_that_file_and_new_closes_the_console(window, tmp_path):
    logs = [write_file(tmp_path / f"{name}.log", build_scene_log(name)) for name in ("fox", "deer")]
    drop_files(window, MODEL, *logs)
    console = window.findChild(Console)
    window.session.show_frame(1)
    wait_until_idle(window)
    assert console.log_selector.currentText() == "deer.log" == console.log.view.buffer.name
    window.close_guards.clear()
    trigger_action(window, "File", "New")
    assert not console.isVisible() and len(console.log.view.rows) == 0


def test_a_number_is_plotted_from_the_keyboard(window, pane, log_lines):
    type_into(pane.search.search_field, "heap: 8900")
    wait_until_idle(window)
    assert pane.search.count_label.text() == "1 of 1"
    pane.plot_menu.popup(pane.pos())
    assert [a.text() for a in pane.plot_menu.actions()] == [
        "inference took: 31 ms",
        "free heap: 8900 B",
    ]
    for key in (Key.Key_Down, Key.Key_Down, Key.Key_Return):
        QTest.keyClick(pane.plot_menu, key)
    wait_until_idle(window)
    line_numbers, values = pane.plot.curve.getOriginalDataset()
    assert list(values) == list(range(9000, 7800, -100))
    assert list(line_numbers) == [n for n, line in enumerate(log_lines, 1) if "heap" in line]
    assert pane.plot.plot.plotItem.getAxis("left").labelText == "B"
    assert pane.plot.summary_label.text() == "free heap (B): 7,900 to 9,000 in 12 lines"


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("(heap", "invalid"), ("(a|aa)+$", "timeout"), ("((a{999}){999}){999}", "repeat counts")],
)
def test_a_bad_pattern_is_reported_and_the_next_one_works(window, tmp_path, pattern, message):
    text = "heap 12\nheap low" + " on core 0" * 9 + "\n" + "a" * 60 + "!\n"
    drop_files(window, write_file(tmp_path / "uart.log", text))
    pane = window.findChild(Console).log
    pane.search.regex_box.click()
    pane.search.filter_field.setText(pattern)
    wait_until_idle(window)
    assert message in pane.search.banner.text_label.text() and len(pane.view.rows) == 3
    type_into(pane.search.filter_field, r"^HEAP \d+$")
    wait_until_idle(window)
    assert [row.line.text for row in list_rows(pane.view)] == ["heap 12"]
    assert pane.search.banner.isHidden()


def test_a_selected_line_becomes_a_box_template(window, tmp_path):
    boxes = analyse_scene("two-hikers").detections.boxes
    expected = [tuple(round(value) for value in box.xywh) for box in boxes]
    # "roi" marks a setting, so these lines are not read as boxes without the user's help.
    lines = [f"roi {y} {x} {y + h} {x + w} ok" for x, y, w, h in expected]
    log = write_file(tmp_path / "uart.log", "\n".join(["tick", *lines] * 3))
    drop_files(window, MODEL, SCENES / "two-hikers.jpg", log)
    assert window.session.analysis.frame.boxes is None
    pane = window.findChild(Console).log
    click_line(window, pane.view, 1)
    click(pane.box_button)
    wait_until_idle(window)
    dialog = window.findChild(BoxLineDialog)
    template = dialog.template.toPlainText()
    assert "{y1} {x1} {y2} {x2}" in template
    assert dialog.table.get_cells(0)[2:] == [str(value) for value in expected[0]]
    dialog.template.setPlainText("roi {x} {y}")
    wait_until_idle(window)
    assert "no box coordinates" in dialog.status.text_label.text()
    assert not dialog.apply_button.isEnabled()
    dialog.template.setPlainText(template)
    select_option(dialog.space, "Pixels of the model's input")
    wait_until_idle(window)
    click(dialog.apply_button)
    wait_until_idle(window)
    assert window.session.frame_count == 3
    assert [box.xywh for box in window.session.analysis.frame.boxes.boxes] == expected
    assert [row.kind for row in list_rows(pane.view)[:3]] == [None, "boxes", "boxes"]


def test_a_log_leaves_the_image_45_percent_of_the_window_height(window, tmp_path):
    log_path = write_file(tmp_path / "uart.log", build_scene_log("fox"))
    drop_files(window, MODEL, SCENE, log_path)
    assert window.height() == 768 and window.findChild(Console).log.view.isVisible()
    assert window.show_tab("boxes").canvas.height() > 0.45 * window.height()
