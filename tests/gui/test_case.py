import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QMessageBox

from inspector.case.archive import load_case, save_case
from inspector.demo.examples import load_teaching_case
from inspector.demo.injection.captures import create_fault_captures
from inspector.gui.app import wait_until_idle
from inspector.gui.diagnose.bar import VerdictBar
from inspector.gui.inputs.notes import CaseNotesEditor
from inspector.gui.live import get_live_controller
from testkit.teaching_captures import build_scene_log, write_file
from tests.cli.runner import MODEL, SCENE, run_cli
from tests.gui.actions import drop_files, trigger_action, type_into

Button = QMessageBox.StandardButton


@pytest.fixture
def mock_dialogs(monkeypatch, tmp_path):
    """A function that mocks the answer and the save path, and returns the recorded questions."""

    def set_response(button, name="bug.m55case"):
        questions = []
        monkeypatch.setattr(
            QMessageBox, "question", lambda *args: questions.append(args[2]) or button
        )
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / name), ""))
        return questions

    return set_response


def test_closing_with_unsaved_work_asks_first(window, mock_dialogs, tmp_path):
    drop_files(window, MODEL, SCENE)
    assert not window.isWindowModified()
    type_into(window.show_tab("boxes").threshold.value, "0.6")
    QTest.keyClicks(window.findChild(CaseNotesEditor), "since Monday")
    assert window.isWindowModified()
    mock_dialogs(Button.Cancel)
    assert not window.close()
    mock_dialogs(Button.Save, "no such directory/bug.m55case")
    assert not window.close()
    assert "Cannot write" in window.message_bar.text_label.text()
    mock_dialogs(Button.Save)
    assert window.close()
    case = load_case(tmp_path / "bug.m55case")
    assert (case.notes, case.edits) == ("since Monday", {"postprocess.conf": 0.6})


def test_a_case_gives_the_same_verdict_in_the_window_and_on_the_command_line(
    window, mock_dialogs, tmp_path
):
    case = load_teaching_case("person-by-car")
    save_case(
        case.with_files(create_fault_captures(case, 0, "input-flip")), tmp_path / "bug.m55case"
    )
    drop_files(window, tmp_path / "bug.m55case")
    assert "bug.m55case" in window.windowTitle()
    assert (
        window.findChild(VerdictBar).diagnosis.to_json().items()
        <= run_cli("diagnose", tmp_path / "bug.m55case", "--json").json.items()
    )

    QTest.keyClicks(window.findChild(CaseNotesEditor), "upside down")
    mock_dialogs(Button.No)
    trigger_action(window, "File", "Save the case as")
    assert not window.isWindowModified()
    questions = mock_dialogs(Button.No, "bug.html")
    trigger_action(window, "File", "Export a report")
    assert "may show people" in questions[0]
    assert "upside down" in (tmp_path / "bug.html").read_text("utf-8")


def test_a_live_board_is_saved_as_its_recording(window, mock_dialogs, qtbot, tmp_path):
    drop_files(window, MODEL, SCENE)
    live = get_live_controller(window)
    live.connect_to("emulator")
    qtbot.waitUntil(lambda: live.is_attached and window.session.frame_count > 1, timeout=60_000)
    live.disconnect_link()
    wait_until_idle(window)
    mock_dialogs(Button.No)
    trigger_action(window, "File", "Save the case as")
    assert load_case(tmp_path / "bug.m55case").inputs.get_frame(1).boxes.boxes


def test_a_log_that_is_followed_is_saved_too(window, mock_dialogs, qtbot, tmp_path):
    drop_files(window, MODEL)
    live = get_live_controller(window)
    log_path = write_file(tmp_path / "uart.log", build_scene_log("fox") + build_scene_log("deer"))
    live.connect_to(f"follow:{log_path}")
    qtbot.waitUntil(lambda: live.is_attached and window.session.frame_count > 1, timeout=60_000)
    live.disconnect_link()
    wait_until_idle(window)
    mock_dialogs(Button.No)
    trigger_action(window, "File", "Save the case as")
    assert load_case(tmp_path / "bug.m55case").inputs.frame_count == 2


def test_a_demo_that_was_saved_is_guarded_like_any_case(window, mock_dialogs):
    trigger_action(window, "Demo", "Trail camera")
    mock_dialogs(Button.No)
    trigger_action(window, "File", "Save the case as")
    type_into(window.show_tab("boxes").threshold.value, "0.6")
    assert window.isWindowModified()
    drop_files(window, SCENE)
    assert "bug.m55case" in window.windowTitle()
    assert window.session.case.inputs.model


@pytest.mark.parametrize("then", ["New", "Quit"])
def test_a_pending_save_completes_and_does_not_bind_the_next_case(
    window, mock_dialogs, tmp_path, then
):
    drop_files(window, MODEL, SCENE)
    mock_dialogs(Button.No)
    actions = {action.text().replace("&", ""): action for action in window.menus["File"].actions()}
    for text in ("Save the case as…", "Save the case as…", then):
        actions[text].trigger()
    wait_until_idle(window)
    assert len(load_case(tmp_path / "bug.m55case").inputs.files) == 2
    assert "bug.m55case" not in window.windowTitle()
