"""The Debugger dialog on its real controls, with real QEMU."""

import socket

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QToolButton

import inspector
from inspector.debugger.emulator import serve_emulated_board
from inspector.gui.app import wait_until_idle
from inspector.gui.debugger.dialog import DebuggerDialog
from inspector.gui.diagnose.bar import VerdictBar
from inspector.target.build import get_bundled_image_path
from testkit.gdb_proxy import ProbeProxy
from tests.cli.runner import MODEL, SCENE
from tests.debugger.test_attach import is_running, resume_core
from tests.debugger.test_writer import STORE_LOCATION
from tests.gui.actions import click, drop_files, select_option, trigger_action

ELF = get_bundled_image_path()


@pytest.fixture
def dialog(window):
    buttons = window.toolbar.findChildren(QToolButton)
    click(next(button for button in buttons if button.text() == "Debugger"))
    dialog = window.findChild(DebuggerDialog)
    yield dialog
    dialog.hide()


@pytest.fixture
def server():
    with serve_emulated_board(inspector.open_case(model=MODEL, image=SCENE)) as address:
        yield address


def enter_text(field, text):
    field.selectAll()
    QTest.keyClicks(field, str(text))


def toggle(button):
    QTest.keyClick(button, Qt.Key.Key_Space)


def enter_target(form, address):
    enter_text(form.server, address)
    enter_text(form.path_fields["elf"], ELF)
    enter_text(form.path_fields["model"], MODEL)


def test_attach_and_find_a_writer_then_save_and_reopen(window, dialog, tmp_path, monkeypatch):
    toggle(dialog.form.uses_emulator)
    select_option(dialog.form.emulator_fault, "an interrupt that overwrites a tensor")
    toggle(dialog.form.find_writer)
    click(dialog.attach_button)
    wait_until_idle(window)
    verdict_bar = window.findChild(VerdictBar)
    assert not dialog.isVisible() and window.isWindowModified()
    assert STORE_LOCATION in verdict_bar.diagnosis.headline

    path = tmp_path / "writer.m55case"
    monkeypatch.setattr(window, "prompt_output_path", lambda *args, **kwargs: path)
    trigger_action(window, "File", "Save the case as")
    trigger_action(window, "File", "New")
    assert verdict_bar.diagnosis is None
    drop_files(window, path)
    assert STORE_LOCATION in verdict_bar.diagnosis.headline


def test_a_capture_with_no_image_shows_the_input_with_its_boxes(window, dialog, server):
    enter_target(dialog.form, server)
    QTest.keyClick(dialog.form.server, Qt.Key.Key_Return)
    wait_until_idle(window)
    analysis = window.session.analysis
    assert window.current_tab_id == "boxes" and analysis.from_board
    labels = {analysis.pipeline.get_label(box.class_index) for box in analysis.detections.boxes}
    assert labels == {"person", "vehicle"}
    assert window.findChild(VerdictBar).diagnosis.verdict == "healthy"


def test_cancel_removes_the_breakpoint_and_resumes_the_core(window, dialog, server, qtbot):
    resume_core(server)
    proxy, case = ProbeProxy(), window.session.case
    with proxy.serve(server) as address:
        enter_target(dialog.form, address)
        select_option(dialog.form.runtime, "Any other, by its symbols")
        enter_text(dialog.form.function, "app_report_fault")  # never called
        enter_text(dialog.form.output_locations, "0x60000000")
        click(dialog.attach_button)
        qtbot.waitUntil(lambda: bool(proxy.points), timeout=20_000)
        qtbot.waitUntil(lambda: "Waiting for an inference" in dialog.progress_label.text())
        click(dialog.cancel_button)
        wait_until_idle(window)
    assert not proxy.points and is_running(server)
    assert dialog.isVisible() and "Cancelled" in dialog.message_bar.text_label.text()
    assert window.session.case is case


def test_an_error_is_shown_in_the_dialog_and_keeps_its_fields(window, dialog):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        enter_target(dialog.form, address)
        click(dialog.attach_button)
        wait_until_idle(window)
    assert "Start the GDB server" in dialog.message_bar.text_label.text()
    assert dialog.attach_button.isEnabled() and dialog.form.server.text() == address
