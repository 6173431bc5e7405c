"""The console dock, with a real pseudo-terminal and the real firmware in QEMU."""

import os
import termios

import pytest
import serial
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QInputDialog

from inspector.case.case import Case
from inspector.gui.app import wait_until_idle
from inspector.gui.diagnose.bar import VerdictBar
from inspector.gui.inputs.lists import FrameList
from inspector.gui.live import get_live_controller
from inspector.gui.live.console import Console
from inspector.link.recorder import Recorder
from testkit.teaching_captures import build_scene_log
from tests.gui.actions import click, drop_files, select_option, trigger_action
from tests.link.terminal import record_control_lines
from tests.live.emulated_session import (
    IMAGE,
    MODEL,
    LiveRig,
    get_convolution_index,
    open_teaching_case,
)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr("inspector.link.recorder.get_recordings_directory", lambda: tmp_path)
    with LiveRig(tmp_path) as rig:
        yield rig


@pytest.fixture
def wait_until(qtbot):
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=90_000)


@pytest.fixture
def console(window, rig, qtbot, wait_until):
    """Connected to the rig's cable, with the teaching model open."""
    window.session.open_case(open_teaching_case())
    console = window.findChild(Console)
    connect_by_keyboard(window, qtbot, rig.cable.path)
    return console


def connect_by_keyboard(window, qtbot, source):
    qtbot.waitUntil(window.isActiveWindow)
    qtbot.keyClick(window, Qt.Key.Key_J, Qt.KeyboardModifier.ControlModifier)
    qtbot.keyClick(window.focusWidget(), Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
    qtbot.keyClicks(window.focusWidget(), f"{source}\r")
    wait_until_idle(window)
    assert get_live_controller(window).state == "connected"


def list_lines(console):
    view = console.log.view
    return [view.buffer.get_line(view.rows.get_line_index(row)) for row in range(len(view.rows))]


def get_shown_lines(console):
    return [line.text for line in list_lines(console) if not line.is_annotation]


def find_device_action(window, text):
    return next(a for a in window.menus["Device"].actions() if text in a.text().replace("&", ""))


def test_20000_lines_arrive_complete_and_can_be_filtered_and_searched(
    console, rig, qtbot, wait_until
):
    sent = [f"<b>line</b> {number} {'odd' if number % 2 else 'even'}" for number in range(20_000)]
    rig.cable.send("\n".join(sent).encode() + b"\nuart:~$ ")
    wait_until(lambda: console.log.view.partial_line == "uart:~$ ")
    wait_until(lambda: get_shown_lines(console) == sent)
    qtbot.keyClicks(console.log.search.filter_field, "1999 -EVEN")
    expected = [line for line in sent if "1999" in line and "odd" in line]
    wait_until(lambda: get_shown_lines(console) == expected)
    rig.cable.send(b"\n1999 even\n1999 late\n")
    wait_until(lambda: get_shown_lines(console) == [*expected, "1999 late"])
    console.live_controls.timestamps.click()
    qtbot.keyClicks(console.log.search.search_field, "11999\r")
    wait_until(lambda: console.log.search.count_label.text() == "1 of 1")
    qtbot.keyClick(console.log.view, Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    assert QGuiApplication.clipboard().text() == "<b>line</b> 11999 odd"


def test_a_paused_log_catches_up_and_hex_shows_the_raw_bytes(console, rig, wait_until):
    console.live_controls.pause.click()
    rig.cable.send(b"\x1b[31mred\n")
    wait_until(lambda: "1 lines" in console.link_bar.counters.text())
    assert get_shown_lines(console) == []
    console.live_controls.pause.click()
    assert get_shown_lines(console) == ["\x1b[31mred"]
    console.live_controls.hex.click()
    assert get_shown_lines(console)[0].startswith("00000000  1b 5b 33 31 6d 72 65 64 0a")


def test_a_typed_line_is_sent_and_one_click_frees_the_port(console, rig, qtbot, wait_until):
    qtbot.keyClicks(console.live_controls.entry, "help\r")
    assert os.read(rig.cable.board_descriptor, 99) == b"help\n"
    console.link_bar.release_button.click()
    wait_until(lambda: console.link_bar.release_button.text() == "Reconnect")
    serial.Serial(str(rig.cable.path), exclusive=True).close()
    console.link_bar.release_button.click()
    wait_until(lambda: "kB/s" in console.link_bar.counters.text())


def test_frames_are_followed_until_one_is_chosen(window, console, rig, qtbot, wait_until):
    rig.start_board(first_input=False)
    wait_until(lambda: window.session.frame_index >= 2)
    assert window.session.analysis.from_board and len(window.session.analysis.matches) == 2
    assert "M instructions" in console.frames.latency.text() and get_shown_lines(console) == []
    qtbot.keyClick(console.frames.slider, Qt.Key.Key_Home)
    newest = console.frames.slider.maximum()
    wait_until(lambda: console.frames.slider.maximum() > newest + 1)
    assert window.session.frame_index == 0 and not console.frames.follow.isChecked()
    console.frames.follow.click()
    wait_until(lambda: window.session.frame_index > newest)


def test_following_stops_at_a_crash_and_the_banner_explains_it(window, console, rig, wait_until):
    console.frames.stop.click()
    rig.start_board(first_input=False, provoke="bus", provoke_after=1).wait()
    rig.start_board(first_input=False)
    wait_until(lambda: console.frames.slider.maximum() > 2)
    assert window.session.frame_index == 1
    frames = window.findChild(FrameList)
    wait_until(lambda: frames.row_count > 3)
    assert [frames.get_cells(index)[1] for index in range(3)] == ["✓", "✗", "✓"]
    assert "write_past_dtcm (fault.c" in get_live_controller(window).banner.text_label.text()


def test_a_corrupted_emulated_board_is_searched_from_the_menu(window, rig, wait_until, monkeypatch):
    layer, live = get_convolution_index(open_teaching_case(), 3), get_live_controller(window)
    monkeypatch.setattr(QInputDialog, "getItem", lambda *_: (f"Layer {layer} (CONV_2D)", True))
    window.session.open_case(Case.open([MODEL, IMAGE]))
    find_device_action(window, "corrupted layer").trigger()
    wait_until(
        lambda: (
            live.session
            and live.session.statuses == ["mismatch"] * len(live.session.statuses) != []
        )
    )
    find_device_action(window, "Find the faulty layer").trigger()
    bar = window.findChild(VerdictBar)
    wait_until(
        lambda: not live.is_following and f"Layer {layer} (CONV_2D)" in bar.text_label.text()
    )
    wait_until(lambda: f"op{layer:03d}" in window.session.analysis.frame.tensors)
    assert window.tabs.tabText(window.tabs.currentIndex()) == "Layers"
    window.session.open_case(Case())
    wait_until(lambda: live.state == "ended")


def test_a_port_that_cannot_be_opened_reports_the_cause(window, rig, wait_until):
    with serial.Serial(str(rig.cable.path), exclusive=True):
        get_live_controller(window).connect_to(str(rig.cable.path))
        wait_until(lambda: "in use" in window.message_bar.text_label.text())
    assert window.findChild(Console).link_bar.connect_button.text() == "Connect"


def test_the_history_recalls_commands_and_keeps_the_draft(console, rig, qtbot, window):
    entry = console.live_controls.entry
    qtbot.keyClicks(entry, "first\rsecond\rdra")
    texts = []
    for key in (*[Qt.Key.Key_Up] * 3, *[Qt.Key.Key_Down] * 2, Qt.Key.Key_Up):
        qtbot.keyClick(entry, key)
        texts.append(entry.text())
    assert texts == ["second", "first", "first", "second", "dra", "second"]
    qtbot.keyClick(entry, Qt.Key.Key_Return)
    wait_until_idle(window)
    assert os.read(rig.cable.board_descriptor, 99) == b"first\nsecond\nsecond\n"


def test_control_lines_and_reset_work_while_connected(window, console, monkeypatch):
    bar, banner = console.link_bar, get_live_controller(window).banner
    click(bar.reset_button)
    wait_until_idle(window)
    assert banner.isVisible() and "has no RTS line" in banner.text_label.text()
    states = record_control_lines(monkeypatch)
    click(bar.reset_button)
    wait_until_idle(window)
    assert termios.TIOCM_RTS in states and states[-1] == termios.TIOCM_DTR
    assert not banner.isVisible()
    for control, expected_state in ((bar.dtr, 0), (bar.rts, termios.TIOCM_RTS)):
        control.click()
        wait_until_idle(window)
        assert states[-1] == expected_state


def test_reset_restarts_the_emulated_board(window, rig, wait_until):
    window.session.open_case(Case.open([MODEL, IMAGE]))
    live = get_live_controller(window)
    trigger_action(window, "Device", "Start the emulated board")
    wait_until(lambda: live.session.statuses)
    trigger_action(window, "Device", "Reset the board")
    wait_until(lambda: sum(frame.number == 0 for frame in live.session.frames) == 2)


def test_live_frames_and_lines_select_each_other(window, console, rig, wait_until):
    frame_texts = [f"\n\nheap {n}\n{build_scene_log('fox')}" for n in range(30)]
    rig.cable.send("".join(frame_texts).replace("\n", "\r\n").encode())
    wait_until(lambda: window.session.frame_index == 29 and not window.jobs.is_busy)
    view = console.log.view
    starts = [i for i, line in enumerate(list_lines(console)) if line.text.startswith("CASE")]
    console.frames.slider.setValue(10)
    wait_until(lambda: view.verticalScrollBar().value() == starts[10] - 1)
    view.scroll_to_line(starts[4])
    click(view, view.get_line_position(starts[4] + 1))
    wait_until(lambda: window.session.frame_index == 4)


def test_a_replay_shows_the_original_times_and_has_a_speed(window, rig, qtbot, wait_until):
    recorder, expected = Recorder(rig.directory / "run.log"), [(1e9, "boot"), (1e9 + 3600, "late")]
    for timestamp, text in expected:
        recorder.write(f"{text}\n".encode().rjust(70), timestamp)
    recorder.close()
    connect_by_keyboard(window, qtbot, f"replay:{recorder.path}")
    console = window.findChild(Console)
    wait_until(lambda: len(get_shown_lines(console)) == 1)
    select_option(console.link_bar.speed, "Fastest")
    wait_until(lambda: len(get_shown_lines(console)) == 2)
    assert [
        (line.time, line.text.strip()) for line in list_lines(console) if line.number
    ] == expected


def test_the_console_closes_with_its_case(window, console, rig, qtbot, wait_until):
    rig.cable.send(build_scene_log("fox").encode() * 4)
    wait_until(lambda: window.session.frame_count == 4)
    window.close_guards.clear()
    trigger_action(window, "File", "New")
    assert not console.isVisible() and list_lines(console) == []
    assert console.link_bar.counters.text() == "" and window.session.frame_count == 0
    connect_by_keyboard(window, qtbot, rig.cable.path)
    rig.cable.send(b"second case\n")
    wait_until(lambda: get_shown_lines(console) == ["second case"])
    assert not console.frames.isVisible()


def test_job_a_corrupted_layer_live_over_serial(window, rig, qtbot, wait_until, monkeypatch):
    layer, live = get_convolution_index(open_teaching_case(), 3), get_live_controller(window)
    drop_files(window, MODEL, IMAGE)
    connect_by_keyboard(window, qtbot, rig.cable.path)
    console = window.findChild(Console)
    wait_until(console.link_bar.search_button.isEnabled)  # set by the next periodic refresh
    with monkeypatch.context() as patch:  # the board is not running yet
        patch.setattr("inspector.live.client.RESPONSE_TIMEOUT_S", 0.05)
        click(console.link_bar.search_button)
        wait_until(live.banner.isVisible)
    assert live.banner.colour_role == "bad"
    termios.tcflush(rig.cable.board_descriptor, termios.TCIFLUSH)
    rig.start_board(first_input=False, corrupt_layer=layer)
    wait_until(lambda: "mismatch" in live.session.statuses)
    click(console.link_bar.search_button)
    wait_until(lambda: f"op{layer:03d}" in window.session.analysis.frame.tensors)
    bar = window.findChild(VerdictBar)
    wait_until(lambda: f"Layer {layer} (CONV_2D)" in bar.text_label.text())
    assert not live.banner.isVisible() and not window.message_bar.isVisible()
    number = window.session.frame_index + 1
    assert window.session.analysis.frame.name == f"#{number}"
    assert console.frames.verdict.text().startswith(f"Frame {number} of")
