"""The timing file of a recording, and the pace of a replay on a simulated clock."""

import math
from types import SimpleNamespace

import pytest

from inspector.link.base import LinkClosedError
from inspector.link.files import ReplayLink
from inspector.link.recorder import Recorder

START_TIME = 1_700_000_000.0
CHUNKS = {0.0: b"boot\n", 2.0: b"frame 1\n", 2.5: b"frame 2\n"}


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, time=lambda: 4e9)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda duration_s: setattr(clock, "now", clock.now + max(duration_s, 1e-4))
    monkeypatch.setattr("inspector.link.files.time", clock)
    return clock


def write_recording(path, chunks=CHUNKS):
    recorder = Recorder(path)
    for delay_s, data in chunks.items():
        recorder.write(data, START_TIME + delay_s)
    recorder.close()
    return path


def replay_file(path, clock, baud=115200, speed=1.0):
    """Return the clock's time, the link's timestamp and the bytes of each read."""
    link, reads = ReplayLink(path, baud, speed), []
    link.open()
    with pytest.raises(LinkClosedError):
        while True:
            if data := link.read():
                reads.append((clock.now, link.get_timestamp(), data))
    return reads


@pytest.mark.parametrize("speed", [0.5, 1, 10, math.inf])
def test_a_replay_has_the_original_times_divided_by_its_speed(tmp_path, clock, speed):
    path = write_recording(tmp_path / "run.log")
    assert path.read_bytes() == b"".join(CHUNKS.values())
    assert replay_file(path, clock, speed=speed) == [
        (pytest.approx(delay_s / speed, abs=1e-3), START_TIME + delay_s, data)
        for delay_s, data in CHUNKS.items()
    ]


@pytest.mark.parametrize("has_stale_timing", [False, True])
def test_a_recording_without_valid_times_is_paced_by_the_baud_rate(
    tmp_path, clock, has_stale_timing
):
    path = tmp_path / "run.log"
    if has_stale_timing:
        write_recording(path)
    path.write_bytes(b"0123456789")
    reads = replay_file(path, clock, baud=100, speed=2)
    assert b"".join(data for *_, data in reads) == b"0123456789"
    assert reads[-1][0] == pytest.approx(9 / 20, abs=1e-3)


def test_a_backup_keeps_its_times(tmp_path, clock):
    write_recording(tmp_path / "run.log")
    write_recording(tmp_path / "run.log", {60.0: b"second run\n"})
    assert replay_file(tmp_path / "run.1.log", clock)[1][1:] == (START_TIME + 2, b"frame 1\n")
    assert replay_file(tmp_path / "run.log", clock)[0][1:] == (START_TIME + 60, b"second run\n")


def test_an_unrelated_file_with_the_timing_name_is_not_overwritten(tmp_path):
    (tmp_path / "run.log.timing").write_text("my notes")
    assert write_recording(tmp_path / "run.log").read_bytes() == b"".join(CHUNKS.values())
    assert (tmp_path / "run.log.timing").read_text() == "my notes"
