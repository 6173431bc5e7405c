"""The window loses no captures, pastes or notes, overwrites no input, and leaks no log text."""

import shutil
import threading
from dataclasses import replace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QMessageBox

from inspector.case.archive import load_case, save_case
from inspector.case.case import Case
from inspector.case.input_file import InputFile, create_input_file
from inspector.demo.lessons import LESSONS
from inspector.gui.app import wait_until_idle
from inspector.gui.case import document
from inspector.gui.demo import open_fault_injection_bar, start_lesson
from inspector.gui.inputs.notes import CaseNotesEditor
from inspector.gui.live import get_live_controller
from inspector.target.build import get_bundled_image_path
from testkit.teaching_captures import build_scene_log, write_file
from tests.cli.runner import MODEL, SCENE
from tests.gui.actions import click, drop_files, trigger_action

Button = QMessageBox.StandardButton
STORED_LOG = b"wifi password hunter2\nBOX cls=0 q=63 x=1 y=1 w=90 h=90\nDONE\n"
PASTED_LOG = "BOX cls=1 q=70 x=5 y=5 w=40 h=40\nDONE\n"


class Dialogs:
    """Mocks the modal dialogs, and records the questions."""

    def __init__(self, monkeypatch, output_path):
        self.button, self.output_path, self.questions = Button.No, output_path, []
        monkeypatch.setattr(QMessageBox, "question", self.answer_question)
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(self.output_path), ""))

    def answer_question(self, _parent, _title, question, *_):
        self.questions.append(question)
        return self.button


@pytest.fixture
def dialogs(monkeypatch, tmp_path):
    return Dialogs(monkeypatch, tmp_path / "output")


@pytest.fixture
def case_path(tmp_path):
    case = Case.open([MODEL, SCENE]).with_files([create_input_file("paste 1", STORED_LOG)])
    save_case(case, tmp_path / "bug.m55case")
    return tmp_path / "bug.m55case"


@pytest.fixture
def finish_load(window, monkeypatch):
    """Blocks the loading of a case file until the returned function is called."""
    released, load = threading.Event(), document.split_saved_case
    monkeypatch.setattr(
        document, "split_saved_case", lambda paths: released.wait(30) and load(paths)
    )

    def finish_load():
        released.set()
        wait_until_idle(window)

    yield finish_load
    released.set()


def press_control_key(window, key):
    QApplication.processEvents()
    QTest.keyClick(window, key, Qt.KeyboardModifier.ControlModifier)


def press_save(window):
    press_control_key(window, Qt.Key.Key_S)
    wait_until_idle(window)


def paste_text(window, text):
    QApplication.clipboard().setText(text)
    press_control_key(window, Qt.Key.Key_V)


def get_contents(case, kind="capture"):
    return [item.content for item in case.inputs.get_files(kind)]


def wait_for_live_frames(window, qtbot):
    live = get_live_controller(window)
    qtbot.waitUntil(lambda: not live.is_opening and live.is_attached, timeout=60_000)
    trigger_action(window, "Device", "Disconnect")


def test_saving_with_the_emulator_keeps_captures_and_firmware(window, dialogs, qtbot, case_path):
    firmware = get_bundled_image_path().read_bytes() + b"user build"
    save_case(load_case(case_path).with_files([InputFile("app.elf", "elf", firmware)]), case_path)
    drop_files(window, case_path)
    trigger_action(window, "Device", "Start the emulated board")
    wait_for_live_frames(window, qtbot)
    for _ in range(2):
        press_save(window)
        saved = load_case(case_path)
        stored_log, recording = get_contents(saved)
        assert stored_log == STORED_LOG and b"@P1" in recording
        assert get_contents(saved, "elf") == [firmware]
        assert saved.frame_index == 1 + window.session.frame_index
    assert dialogs.questions == []


def test_a_second_live_source_keeps_the_saved_recording(window, dialogs, qtbot, case_path):
    drop_files(window, case_path)
    logs = [
        write_file(case_path.with_name(f"{name}.log"), build_scene_log(name))
        for name in ("fox", "deer")
    ]
    for log in logs:
        get_live_controller(window).connect_to(f"follow:{log}")
        wait_for_live_frames(window, qtbot)
        press_save(window)
    assert get_contents(load_case(case_path)) == [STORED_LOG, *(log.read_bytes() for log in logs)]
    dialogs.output_path = logs[1]
    trigger_action(window, "File", "Export the image")
    assert "would overwrite the input" in window.message_bar.text_label.text()


@pytest.mark.parametrize("example", ["demo", "lesson", "injected fault"])
def test_saving_an_example_keeps_the_case_file(window, dialogs, case_path, example):
    original = case_path.read_bytes()
    drop_files(window, case_path)
    dialogs.button = Button.Discard
    if example == "demo":
        trigger_action(window, "Demo", "Trail camera")
    elif example == "lesson":
        start_lesson(window, next(iter(LESSONS)))
    else:
        click(open_fault_injection_bar(window).inject_button)
    wait_until_idle(window)
    dialogs.button, dialogs.output_path = Button.No, case_path
    press_save(window)
    assert "Replace it?" in dialogs.questions[-1]
    assert case_path.read_bytes() == original
    dialogs.button = Button.Yes
    press_save(window)
    assert STORED_LOG not in get_contents(load_case(case_path))


def test_a_case_file_changed_on_disk_is_replaced_only_after_yes(window, dialogs, case_path):
    drop_files(window, case_path)
    save_case(replace(load_case(case_path), notes="from a colleague"), case_path)
    press_save(window)
    assert "another program" in dialogs.questions[0]
    assert load_case(case_path).notes == "from a colleague"


def test_pastes_during_a_load_are_added_to_the_loaded_case(window, case_path, finish_load):
    window.open_paths([case_path])
    paste_text(window, PASTED_LOG)
    paste_text(window, PASTED_LOG * 2)
    finish_load()
    expected = [STORED_LOG, PASTED_LOG.encode(), PASTED_LOG.encode() * 2]
    assert get_contents(window.session.case) == expected
    assert window.isWindowModified()


@pytest.mark.parametrize("source", ["case", "files", "demo", "emulator"])
def test_new_cancels_a_pending_load(window, dialogs, case_path, finish_load, source):
    actions = {a.text().replace("&", ""): a for m in window.menus.values() for a in m.actions()}
    if source == "emulator":
        drop_files(window, MODEL, SCENE)
        actions["Start the emulated board"].trigger()
    elif source == "demo":
        next(action for text, action in actions.items() if "Trail camera" in text).trigger()
    else:
        window.open_paths([case_path] if source == "case" else [MODEL, SCENE])
    actions["New"].trigger()
    finish_load()
    assert window.session.case.inputs.files == ()
    assert get_live_controller(window).state == "ended"
    assert "bug.m55case" not in window.windowTitle()


def test_new_asks_before_discarding_a_pending_paste(window, dialogs, case_path, finish_load):
    window.open_paths([case_path])
    paste_text(window, PASTED_LOG)
    press_control_key(window, Qt.Key.Key_N)
    finish_load()
    assert "still loading" in dialogs.questions[0]
    assert PASTED_LOG.encode() in get_contents(window.session.case)


def test_notes_typed_during_a_load_are_not_discarded(window, dialogs, case_path, finish_load):
    window.open_paths([case_path])
    QTest.keyClicks(window.findChild(CaseNotesEditor), "since Monday")
    dialogs.button = Button.Cancel
    finish_load()
    assert "unsaved changes" in dialogs.questions[0]
    assert window.session.case.notes == "since Monday"


def test_notes_typed_while_connecting_are_kept(window, qtbot):
    drop_files(window, MODEL, SCENE)
    get_live_controller(window).connect_to("emulator")
    QTest.keyClicks(window.findChild(CaseNotesEditor), "since Monday")
    wait_for_live_frames(window, qtbot)
    assert window.session.case.notes == "since Monday"


EXPORT_ACTIONS = ["Export a report", "Save the profile", "Export the image", "Export the boxes"]


@pytest.mark.parametrize("action", [*EXPORT_ACTIONS, "Save a copy", "Save the case as"])
def test_no_output_overwrites_an_input(window, dialogs, case_path, tmp_path, action):
    image_path = shutil.copy(SCENE, tmp_path / f"scene{SCENE.suffix}")
    labels_path = write_file(tmp_path / "names.txt", "person\nanimal\nvehicle\n")
    profile_path = write_file(tmp_path / "board.toml", 'labels = "names.txt"\n')
    drop_files(window, case_path, image_path, profile_path)
    dialogs.button = Button.Yes
    input_paths = [image_path, labels_path, profile_path]
    for path in input_paths if action == "Save the case as" else [*input_paths, case_path]:
        original, dialogs.output_path = path.read_bytes(), path
        trigger_action(window, "File", action)
        assert f"would overwrite the input {path}" in window.message_bar.text_label.text()
        assert path.read_bytes() == original


@pytest.mark.parametrize("button", [Button.No, Button.Yes])
def test_the_report_includes_the_log_only_after_yes(window, dialogs, case_path, tmp_path, button):
    drop_files(window, case_path)
    dialogs.button, dialogs.output_path = button, tmp_path / "report.html"
    trigger_action(window, "File", "Export a report")
    assert "passwords" in dialogs.questions[1]
    assert ("hunter2" in dialogs.output_path.read_text("utf-8")) == (button == Button.Yes)
