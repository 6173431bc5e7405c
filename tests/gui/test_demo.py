import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QDockWidget

from inspector.demo.lessons import LESSONS
from inspector.demo.lessons.faults import FAULTY_LAYER_INDEX
from inspector.gui.app import wait_until_idle
from inspector.gui.demo.fault_injection import FaultInjectionBar
from inspector.gui.demo.lesson_bar import LessonBar
from inspector.gui.diagnose.bar import VerdictBar
from inspector.gui.live import get_live_controller
from tests.cli.runner import MODEL, run_cli
from tests.debugger.test_writer import STORE_LOCATION
from tests.gui.actions import click, drop_files, select_option, trigger_action


def describe_window(window):
    """Return the window's visible state as text, to match against `EXPECTED_TEXTS`."""
    analysis, tab = window.session.analysis, window.tabs.currentWidget().get_content()
    boxes = analysis.detections.boxes if analysis.detections else ()
    diagnosis = window.findChild(VerdictBar).diagnosis
    names = sorted({analysis.pipeline.get_label(box.class_index) for box in boxes})
    parts = [
        f"tab {window.tabs.tabText(window.tabs.currentIndex())}",
        f"{len(boxes)} boxes: {' '.join(names)}.",
        diagnosis and f"{diagnosis.verdict} {[(f.cause, f.layer) for f in diagnosis.findings]}",
    ]
    if hasattr(tab, "trace_pane"):
        parts += [tab.trace_pane.toPlainText(), tab.stage_bar.caption.text()]
        parts += [text for marks in tab.canvas.box_groups for text in marks.labels]
    if hasattr(tab, "comparison"):
        parts += [tab.summary.text(), f"page {tab.pages.tabText(tab.pages.currentIndex())}"]
    return "\n".join(filter(None, parts))


EXPECTED_TEXTS = {
    "bytes": ["tab Output", "tab Boxes", "tab Boxes", "cup #1", "tab Input"],
    "threshold": ["2 boxes", "dining table #2", "under the threshold", "2 boxes"],
    "nms": ["2 boxes", "is kept", "is suppressed by cup #1", "dining table 0.718 is kept", "#3"],
    "agnostic": [
        "2 boxes: person vehicle.",
        "1 boxes: vehicle.",
        "is suppressed by vehicle",
        "person lost with",
    ],
    "flood": ["11 boxes", "added with no candidate cap", "evicted", "11 boxes"],
    "anchors": ["2 boxes", "2 boxes", "'decode-anchors'"],
    "colours": ["1 boxes: animal.", "3 boxes: animal.", "'input-bgr'", "tab Input"],
    "rounding": [
        "page All layers",
        "healthy",
        "4 boxes",
        f"Layer {FAULTY_LAYER_INDEX} ",
        f"('bias-missing', {FAULTY_LAYER_INDEX})",
    ],
    "interrupt": [
        "2 boxes: person vehicle.",
        "8 boxes",
        "Layer 1 ",
        "('memory-overwrite', 1)",
        "tab Boxes",
    ],
    "audio": ["healthy", "tab Audio", "faulty"],
    "lidar": ["tab LiDAR", "No fault found", "PILLAR_SCATTER", "tab LiDAR"],
}


@pytest.mark.parametrize("name", EXPECTED_TEXTS)
def test_each_lesson_step_shows_the_expected_state(window, name):
    trigger_action(window, "Demo", LESSONS[name].title)
    lesson_bar = window.findChild(LessonBar)
    assert len(lesson_bar.steps) == len(EXPECTED_TEXTS[name])
    for expected_text in EXPECTED_TEXTS[name]:
        assert expected_text in describe_window(window), lesson_bar.text.text()
        assert (window.width(), window.height()) == (1366, 768)
        assert not window.message_bar.isVisible(), window.message_bar.text.text()
        click(lesson_bar.next_button)
        wait_until_idle(window)
    later_lessons = list(LESSONS)[list(LESSONS).index(name) + 1 :]
    assert [lesson_bar.lesson.name] * lesson_bar.isVisible() == later_lessons[:1]


@pytest.mark.parametrize("qemu", [True, False])
def test_the_live_lesson_finds_the_faulty_layer_with_or_without_qemu(
    window, qtbot, monkeypatch, tmp_path, qemu
):
    if not qemu:
        monkeypatch.setenv("PATH", str(tmp_path))
    trigger_action(window, "Demo", LESSONS["live"].title)
    lesson_bar, live = window.findChild(LessonBar), get_live_controller(window)
    click(lesson_bar.next_button)
    qtbot.waitUntil(lambda: live.is_attached, timeout=60_000)
    assert (live.source == "emulator") == qemu
    qtbot.waitUntil(lambda: "missed: vehicle" in describe_window(window), timeout=60_000)
    click(lesson_bar.next_button)
    qtbot.waitUntil(
        lambda: f"Layer {FAULTY_LAYER_INDEX} (CONV_2D) is faulty" in describe_window(window),
        timeout=60_000,
    )
    click(lesson_bar.next_button)
    qtbot.waitUntil(lambda: live.state == "ended", timeout=20_000)


def test_the_list_has_every_lesson_that_is_tested():
    assert {lesson["name"] for lesson in run_cli("demo", "--list", "--json").json["lessons"]} == {
        *EXPECTED_TEXTS,
        "live",
    }


def press_key(window, key):
    QTest.keyClick(window.focusWidget() or window, key)
    wait_until_idle(window)


@pytest.mark.parametrize("qemu", [True, False])
def test_a_whole_lesson_in_presenter_mode_by_keys(window, monkeypatch, tmp_path, qemu):
    if not qemu:
        monkeypatch.setenv("INSPECTOR_QEMU", str(tmp_path / "missing"))
    panels = [window.menuBar(), window.toolbar, *window.findChildren(QDockWidget)]
    drop_files(window, MODEL)
    visible_panels = [panel for panel in panels if panel.isVisible()]
    trigger_action(window, "Demo", LESSONS["interrupt"].title)
    lesson_bar = window.findChild(LessonBar)
    size = lesson_bar.text_label.font().pointSizeF()
    press_key(window, Qt.Key.Key_F11)
    assert window.isFullScreen() and not any(panel.isVisible() for panel in panels)
    assert lesson_bar.text_label.font().pointSizeF() > size

    press_key(window, Qt.Key.Key_PageDown)
    assert ("recorded" in lesson_bar.text_label.text()) != qemu
    press_key(window, Qt.Key.Key_PageUp)
    for step_index in range(4):
        assert lesson_bar.step_index == step_index and not lesson_bar.source_label.isVisible()
        press_key(window, Qt.Key.Key_PageDown)
    assert STORE_LOCATION in window.findChild(VerdictBar).diagnosis.headline
    marked_line = lesson_bar.source_label.text().splitlines()[-1]
    assert lesson_bar.source_label.isVisible() and "samples[half_size + index] =" in marked_line
    press_key(window, Qt.Key.Key_PageDown)
    assert lesson_bar.lesson.name == "audio"

    press_key(window, Qt.Key.Key_F11 if qemu else Qt.Key.Key_Escape)
    assert not window.isFullScreen()
    assert lesson_bar.text_label.font().pointSizeF() == size
    lesson_bar.end_lesson()
    assert [panel for panel in panels if panel.isVisible()] == visible_panels


def test_an_injected_fault_is_diagnosed_and_removed(window):
    trigger_action(window, "Demo", "Inject fault")
    bar = window.findChild(FaultInjectionBar)
    select_option(bar.cause, "input: Input flipped or rotated")
    click(bar.inject_button)
    wait_until_idle(window)
    assert "'input-flip'" in describe_window(window)
    click(bar.remove_button)
    wait_until_idle(window)
    assert window.session.case.inputs.get_files("capture") == []
