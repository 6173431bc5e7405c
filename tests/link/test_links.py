import errno
import os
import socket
import struct
import sys
from contextlib import ExitStack, nullcontext
from pathlib import Path

import numpy as np
import pytest
import serial

from inspector.core.errors import InspectorError
from inspector.link.base import LinkSettings
from inspector.link.connection import Connection, is_garbled
from inspector.link.pipes import ProcessLink
from inspector.link.recorder import Recorder
from inspector.link.serial_port import format_open_error
from inspector.link.sources import create_link
from tests.link.terminal import PseudoTerminal, wait_until

TEXT = b"".join(b"frame %d: 3 boxes in 41 ms\r\n" % number for number in range(4000))


class Listener:
    def __init__(self, link, record):
        self.data, self.messages = bytearray(), []
        self.connection = Connection(link, self.data.extend, self.messages.append, lambda: None)
        self.connection.start(record)

    def wait_for_state(self, state):
        return wait_until(lambda: self.connection.state == state)


@pytest.fixture
def listen(tmp_path):
    with ExitStack() as cleanup:

        def listen(source, record=tmp_path / "запись 1.log", **settings):
            link = source
            if not isinstance(source, ProcessLink):
                link = create_link(str(source), LinkSettings(**settings))
            listener = Listener(link, record)
            cleanup.callback(listener.connection.stop)
            return listener

        yield listen


@pytest.fixture
def terminal(tmp_path):
    terminal = PseudoTerminal(tmp_path / "ttyACM0")
    yield terminal
    terminal.disconnect()


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def format_address(server):
    return f"tcp:127.0.0.1:{server.getsockname()[1]}"


def test_a_serial_port_carries_bytes_both_ways_and_they_are_on_disk_at_once(listen, terminal):
    listener = listen(terminal.path)
    terminal.send(TEXT)
    wait_until(lambda: listener.data == TEXT)
    assert listener.connection.recorder.path.read_bytes() == TEXT
    listener.connection.send(b"help\n")
    assert os.read(terminal.board_descriptor, 100) == b"help\n" and listener.messages == []


def test_an_unplugged_port_is_reopened(listen, terminal):
    listener = listen(terminal.path)
    terminal.send(b"before\n")
    wait_until(
        lambda: listener.data == b"before\n"
    )  # closing a pseudo-terminal discards unread bytes
    terminal.disconnect()
    listener.wait_for_state("waiting")
    with pytest.raises(InspectorError, match="not connected"):
        listener.connection.send(b"x")
    terminal.connect()
    listener.wait_for_state("connected")
    terminal.send(b"after\n")
    wait_until(lambda: listener.data == b"before\nafter\n")
    assert "unplugged" in listener.messages[0]


def test_a_released_port_is_free_for_a_flashing_tool(listen, terminal):
    listener = listen(terminal.path)
    with pytest.raises(InspectorError, match="in use by another program"):
        listen(terminal.path)
    listener.connection.set_released(True)
    listener.wait_for_state("released")
    with serial.Serial(str(terminal.path), exclusive=True):
        listener.connection.set_released(False)
        listener.wait_for_state("waiting")
    listener.wait_for_state("connected")
    assert any("in use" in message for message in listener.messages)


def test_a_missing_permission_and_a_busy_windows_port_are_told_apart():
    denied = serial.SerialException(errno.EACCES, "could not open port")
    assert "dialout" in format_open_error("/dev/ttyACM0", denied, "linux")
    busy = serial.SerialException("could not open port 'COM3': PermissionError(13, 'Denied', 5)")
    assert "in use" in format_open_error("COM3", busy, "win32")


def test_a_source_that_is_not_there_leaves_no_recording(listen, tmp_path):
    with pytest.raises(InspectorError, match="no port"):
        listen(f"serial:{tmp_path}/ttyUSB9")
    with pytest.raises(InspectorError, match="neither a port nor a file"):
        listen(tmp_path / "uart.log")
    with pytest.raises(InspectorError, match="tcp:HOST:PORT"):
        create_link("tcp:127.0.0.1:99999", LinkSettings())
    assert not list(tmp_path.iterdir())


def simulate_baud_mismatch(text, ratio):
    """Return the bytes that a UART receives from `text` at `ratio` times the sender's rate."""
    bits = [bit for byte in text for bit in (0, *(byte >> i & 1 for i in range(8)), 1)]
    line = np.repeat(bits, 48)
    samples_per_bit, sample_index, received = 48 / ratio, 1, bytearray()
    while sample_index + 10 * samples_per_bit < len(line):
        if line[sample_index - 1] and not line[sample_index]:
            received.append(
                sum(
                    int(line[int(sample_index + (i + 1.5) * samples_per_bit)]) << i
                    for i in range(8)
                )
            )
            sample_index += int(9.5 * samples_per_bit)
        sample_index += 1
    return bytes(received)


@pytest.mark.parametrize("ratio", [1 / 12, 1 / 8, 1 / 2, 2, 8, 12])
def test_a_wrong_baud_rate_is_named_once(listen, terminal, ratio):
    assert simulate_baud_mismatch(TEXT[:200], 1)[-20:] in TEXT
    listener, garbage = (
        listen(terminal.path),
        simulate_baud_mismatch(TEXT[: int(600 / ratio)], ratio),
    )
    terminal.send(garbage)
    wait_until(lambda: listener.data == garbage)
    assert ["115200 baud" in message for message in listener.messages] == [True]


def test_other_alphabets_are_not_a_wrong_baud_rate():
    assert not is_garbled(("检测到行人 Обнаружен человек\n" * 3).encode()[1:97])


def test_nothing_is_lost_or_sent_when_a_peer_closes_in_mid_read(listen, server):
    listener = listen(format_address(server))
    with server.accept()[0] as peer:
        peer.sendall(TEXT[:-9])
        peer.shutdown(socket.SHUT_WR)
        assert peer.recv(1) == b""
    listener.wait_for_state("ended")
    assert listener.data == TEXT[:-9] and listener.connection.error_message is None


def test_a_restarted_debug_server_is_reconnected(listen, server):
    listener = listen(format_address(server), redial=True)
    with server.accept()[0] as peer:
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with server.accept()[0] as peer:
        peer.sendall(b"back\n")
        wait_until(lambda: listener.data == b"back\n")
    assert "reset the connection" in listener.messages[0]


def test_a_refused_connection_says_how_to_start_the_server(listen):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        with pytest.raises(InspectorError, match=r"refused.*OpenOCD.*pyocd"):
            listen(format_address(unlistening_socket))


def test_a_growing_file_is_followed_through_its_replacement(listen, tmp_path):
    log = tmp_path / "uart.log"
    log.write_bytes(b"one\n")
    listener = listen(f"follow:{log}", record=None)
    with log.open("ab") as file:
        file.write(b"two\n")
    wait_until(lambda: listener.data == b"one\ntwo\n")
    log.unlink()
    log.write_bytes(b"a longer start\n")
    wait_until(lambda: listener.data == b"one\ntwo\na longer start\n")
    assert listener.connection.recorder is None


@pytest.mark.parametrize("scheme", ["", "replay:"])
def test_a_finished_file_is_read_to_its_end(listen, tmp_path, scheme):
    log = tmp_path / "uart.log"
    log.write_bytes(TEXT)
    os.utime(log, (0, 0))
    listener = listen(f"{scheme}{log}", baud=10_000_000)
    listener.wait_for_state("ended")
    assert listener.data == TEXT


def create_python_link(code):
    return ProcessLink("it", lambda: nullcontext([sys.executable, "-uc", code]))


def test_a_process_link_reads_both_streams_and_reports_the_exit_status(listen):
    listener = listen(create_python_link("import sys; print(input()); sys.exit('gave up')"))
    listener.connection.send(b"hello\n")
    listener.wait_for_state("ended")
    assert listener.data.split() == [b"hello", b"gave", b"up"]
    assert "status 1" in listener.connection.error_message


def test_a_program_does_not_outlive_its_link(listen):
    listener = listen(
        create_python_link("import os; print(os.getpid())\nwhile True: print('x' * 999)")
    )
    wait_until(lambda: b"\n" in listener.data)
    listener.connection.stop()
    with pytest.raises(ProcessLookupError):
        os.kill(int(listener.data.split()[0]), 0)


def test_a_full_disk_stops_the_recording_but_not_the_log(listen, terminal):
    listener = listen(terminal.path, record=Path("/dev/full"))
    terminal.send(TEXT)
    wait_until(lambda: listener.data == TEXT)
    assert ["No space left" in message for message in listener.messages] == [True]


def test_an_earlier_recording_is_never_overwritten(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "inspector.link.recorder.get_recordings_directory", lambda: tmp_path / "new"
    )
    for content in (b"1", b"2", b"3"):
        for path in (tmp_path / "run.log", None):
            recorder = Recorder(path)
            recorder.write(content, 1e9)
            recorder.close()
    for directory in (tmp_path, tmp_path / "new"):
        assert sorted(path.read_bytes() for path in directory.glob("*.log")) == [b"1", b"2", b"3"]
    assert (tmp_path / "run.log").read_bytes() == b"3"
