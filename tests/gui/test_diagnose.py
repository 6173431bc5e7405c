import json

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from inspector.case.case import Case
from inspector.demo.examples import load_recorded_case
from inspector.demo.injection.captures import create_fault_captures
from inspector.gui.app import wait_until_idle
from inspector.gui.diagnose.bar import VerdictBar
from inspector.gui.inputs.settings import SettingsForm
from inspector.gui.live import get_live_controller
from tests.cli.runner import MODEL, SCENE, run_cli
from tests.diagnose.frame_logs import HEALTHY, TRUNCATED, write_log
from tests.gui.actions import click, drop_files, trigger_action


@pytest.fixture
def bar(window):
    return window.findChild(VerdictBar)


def write_faulty_captures(directory, cause, **options):
    """Write the captures of a board with the fault `cause`, and return their paths."""
    captures = create_fault_captures(Case.open([MODEL, SCENE]), 0, cause, **options)
    for capture in captures:
        (directory / capture.name).write_bytes(capture.content)
    return [directory / capture.name for capture in captures]


@pytest.mark.parametrize(
    ("name", "tab"), [("input-bgr", "input"), ("channel-tail", "layers"), ("nms-agnostic", "boxes")]
)
def test_a_dropped_fault_is_named_and_show_opens_its_view(window, bar, corpus, name, tab):
    directory = corpus / "faults" / name
    expected = json.loads((directory / "expected.json").read_text())
    files = [path for path in directory.iterdir() if path.name != "expected.json"]
    drop_files(window, corpus / "models" / f"{expected['model']}.tflite", *files)
    finding = bar.diagnosis.findings[0]
    assert finding.cause == expected["cause"]
    assert finding.message in bar.text_label.text()
    click(bar.details_button)
    assert finding.fix in bar.details.toPlainText()
    window.show_tab("output")
    click(bar.show_button)
    wait_until_idle(window)
    assert window.current_tab_id == tab
    if tab == "layers":
        assert window.show_tab(tab).table.selected_index == expected["layer"]


def test_the_window_copies_the_text_that_the_command_prints(window, bar, tmp_path):
    files = write_faulty_captures(tmp_path, "padding")
    drop_files(window, MODEL, SCENE, *files)
    QTest.keyClick(window, Qt.Key.Key_D, Qt.KeyboardModifier.ControlModifier)
    assert "✗ Layers" in bar.details.toPlainText()
    click(bar.copy_button)
    printed = run_cli("diagnose", *files, "--model", MODEL, "--image", SCENE).out
    assert QApplication.clipboard().text() == printed.rstrip()


def test_the_verdict_follows_the_inputs_and_the_settings(window, bar, tmp_path):
    drop_files(window, MODEL, SCENE)
    assert bar.text_label.text().startswith("No capture") and "output" in bar.advice.text()
    drop_files(window, *write_faulty_captures(tmp_path, "input-bgr"))
    assert bar.text_label.text().startswith("Red and blue")
    assert (bar.badge.appearance.word, bar.badge.basis) == ("Fault in Input", "proven, exact")
    window.findChild(SettingsForm).combo_boxes["Channels"].select_value("bgr")
    wait_until_idle(window)
    assert bar.badge.appearance.word == "Healthy" and not bar.show_button.isEnabled()
    window.session.open_case(Case())
    wait_until_idle(window)
    assert not bar.isVisible()


def test_a_fault_in_another_frame_is_reported_and_show_selects_that_frame(window, bar, tmp_path):
    drop_files(window, MODEL, *write_faulty_captures(tmp_path, "output-stale"))
    window.session.show_frame(0)
    wait_until_idle(window)
    assert "for frame 2, and the view shows frame 1" in bar.advice.visible_text
    click(bar.show_button)
    wait_until_idle(window)
    assert window.session.frame_index == 1


def test_damaged_frame_late_in_a_long_capture_outranks_the_shown_frame(window, bar, tmp_path):
    drop_files(window, MODEL, SCENE, write_log(tmp_path, [HEALTHY] * 59 + [TRUNCATED]))
    assert window.session.frame_index == 0 and bar.colour_role == "unsure"
    expected = "frame 60, and the view shows frame 1, which is healthy. 60 frames: 1 damaged, 59"
    assert expected in bar.advice.text()
    click(bar.show_button)
    wait_until_idle(window)
    assert window.session.frame_index == 59 and "the view shows" not in bar.advice.text()


def test_all_frames_are_checked_again_after_a_setting_changes(window, bar, tmp_path):
    drop_files(window, MODEL, SCENE, write_log(tmp_path, [HEALTHY] * 2))
    assert "2 frames: 2 healthy." in bar.advice.text()
    window.findChild(SettingsForm).combo_boxes["Channels"].select_value("bgr")
    wait_until_idle(window)
    assert "2 frames: 2 faulty." in bar.advice.text()


def test_a_cancelled_check_can_be_run_again(window, bar, qtbot, tmp_path):
    files = write_faulty_captures(tmp_path, "input-flip")
    with qtbot.waitSignal(window.session.analysed):
        window.open_paths([MODEL, SCENE, *files])
    window.progress_indicator.cancel_button.click()
    wait_until_idle(window)
    assert bar.diagnosis is None
    click(bar.retry_button)
    wait_until_idle(window)
    assert bar.diagnosis.findings[0].cause == "input-flip"


def test_a_running_board_gets_a_verdict_and_show_pins_its_frame(window, bar, qtbot):
    drop_files(window, MODEL, SCENE)
    live = get_live_controller(window)
    live.connect_to("emulator", corrupt_layer=13)
    qtbot.waitUntil(lambda: bool(bar.diagnosis and bar.diagnosis.findings), timeout=60_000)
    index = bar.updater.verdict.frame_index
    click(bar.show_button)
    qtbot.waitUntil(lambda: window.current_tab_id == "layers", timeout=20_000)
    assert window.session.frame_index == index and not live.is_following


def test_the_demo_prompts_for_user_files_and_shows_its_quantization(window, bar):
    trigger_action(window, "Demo", "Coffee cup (")
    assert "drop" in bar.advice.text() and bar.colour_role == "plain"
    (output,) = load_recorded_case("coffee").inputs.profile.outputs
    text_fields = window.findChild(SettingsForm).text_fields
    assert text_fields["Shape"].text() == "1, 84, 756"
    assert text_fields["Zero point"].text() == str(output.zero_point)
    drop_files(window, SCENE)
    assert text_fields["Shape"].text() == text_fields["Zero point"].text() == ""


def test_a_dump_pasted_after_the_fix_is_shown_and_diagnosed_as_healthy(window, bar, tmp_path):
    drop_files(window, MODEL, SCENE)
    healthy_values = window.session.analysis.outputs[0].values
    with np.load(*write_faulty_captures(tmp_path, "input-bgr")) as arrays:
        (faulty_values,) = arrays.values()
    QApplication.clipboard().clear()
    trigger_action(window, "File", "Paste")
    assert "clipboard is empty" in window.message_bar.text_label.text()
    for values, expected_text in (
        (faulty_values, "proven, exact"),
        (healthy_values, "frame 2, which is healthy. 2 frames: 1 faulty, 1 healthy."),
    ):
        QApplication.clipboard().setText(", ".join(map(str, values.ravel())))
        trigger_action(window, "File", "Paste")
        assert expected_text in f"{bar.badge.basis} {bar.advice.text()}"
