"""Port names and modem control lines. A pseudo-terminal has no such lines, so they are modelled."""

import errno
import sys
import termios
from contextlib import closing
from itertools import groupby
from pathlib import Path

import pytest

from inspector.core.errors import InspectorError
from inspector.link.base import LinkSettings, ResetMethod
from inspector.link.files import FileLink
from inspector.link.serial_port import SerialLink
from inspector.link.sources import create_link
from tests.link.terminal import PseudoTerminal, record_control_lines, wait_until

DTR, RTS = termios.TIOCM_DTR, termios.TIOCM_RTS


@pytest.fixture
def terminal(tmp_path):
    terminal = PseudoTerminal(tmp_path / "ttyUSB0")
    yield terminal
    terminal.disconnect()


@pytest.mark.parametrize(
    ("dtr", "rts", "expected_state"),
    [(False, False, 0), (True, False, DTR), (True, True, DTR | RTS)],
)
def test_open_never_asserts_rts_without_dtr(dtr, rts, expected_state, terminal, monkeypatch):
    states = record_control_lines(monkeypatch)
    link = SerialLink(str(terminal.path), LinkSettings(dtr=dtr, rts=rts))
    for _ in range(2):  # the second open is a reconnection
        states[:] = [DTR | RTS]  # the kernel asserts both lines on open
        with closing(link):
            link.open()
        assert RTS not in states and states[-1] == expected_state


def test_no_dtr_works_on_a_port_without_modem_control_lines(terminal):
    with closing(SerialLink(str(terminal.path), LinkSettings(dtr=False))) as link:
        link.open()
        terminal.send(b"x")
        assert wait_until(link.read) == b"x"


@pytest.mark.parametrize("name", ["COM3", "com12", r"\\.\COM12"])
def test_com_port_is_not_passed_to_stat_on_windows(name, monkeypatch):
    def deny_access(*_, **__):
        raise PermissionError(errno.EACCES, "Access is denied")

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(Path, "stat", deny_access)
        link = create_link(name, LinkSettings())
    assert isinstance(link, SerialLink) and link.name == name


def test_file_named_like_a_com_port_is_a_file_on_posix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("COM3").write_text("boot\n")
    assert isinstance(create_link("COM3", LinkSettings()), FileLink)


def test_source_that_stat_rejects_is_an_input_error():
    with pytest.raises(InspectorError):
        create_link("x" * 5000, LinkSettings())


@pytest.mark.parametrize(
    ("method", "expected_states"),
    [(ResetMethod.RTS, [DTR, 0, RTS, 0, DTR]), (ResetMethod.DTR, [DTR, 0, DTR])],
)
def test_a_reset_pulses_its_line_and_restores_both(method, expected_states, terminal, monkeypatch):
    states = record_control_lines(monkeypatch)
    with closing(SerialLink(str(terminal.path), LinkSettings())) as link:
        link.open()
        del states[:-1]
        link.send_reset(method)
    assert [state for state, _ in groupby(states)] == expected_states


def test_control_lines_that_were_changed_apply_after_a_reconnection(terminal, monkeypatch):
    states = record_control_lines(monkeypatch)
    with closing(SerialLink(str(terminal.path), LinkSettings(dtr=False))) as link:
        link.open()
        link.set_control_lines(dtr=True, rts=True)
        link.close()
        states[:] = [DTR | RTS]
        link.open()
    assert set(states) == {DTR | RTS}
