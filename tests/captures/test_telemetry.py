"""Repeated number lines that form no tensor are skipped, and the tensors among them are read."""

import pytest

from inspector.captures.text import dump_search, lists, telemetry
from tests.captures.samples import (
    format_rows,
    get_flat_values,
    make_codes,
    make_signature,
    read_capture,
)

VALUES = make_codes(3780)
SIGNATURE = make_signature(1, 3780)
DUMP = "output:\n" + format_rows(VALUES, 5, start="imu: ")


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(dump_search, "_TELEMETRY_SAMPLE_COUNT", 200)
    monkeypatch.setattr(telemetry, "_MAX_CHAIN_LENGTH", 90)
    monkeypatch.setattr(telemetry, "_LONG_RUN_BYTES", 1 << 15)


@pytest.mark.parametrize(
    "lines",
    [
        "acc: {0}, 2, -3, 4, 5\n",
        "sample {0}: 1, 2, -3, 4, 5\n",
        "imu: {0}, 2, -3, 4, 5\ngps: 0.5, {0}.25, 7, 8\n",
        "imu: {0}, 2, -3, 4, 5\nheartbeat ok\n",
        "[imu] {0} 2 -3 4 5\n[gps] 1 2 3 4 5 6 7 8 {0}\n",
        "{0}, 2, -3, 4, 5\nheartbeat ok\n",
    ],
)
def test_telemetry_is_not_parsed_and_a_dump_in_the_same_format_is(monkeypatch, lines):
    parsed_sizes, parse_numbers = [], lists.parse_numbers

    def record_size(text, style):
        parsed_sizes.append(text.count(b"\n"))
        return parse_numbers(text, style)

    monkeypatch.setattr(lists, "parse_numbers", record_size)
    text = "boot\n" + "".join(map(lines.format, range(20_000))) + DUMP
    [frame] = read_capture(text, SIGNATURE)
    assert get_flat_values(frame) == VALUES.tolist()
    assert frame.note_messages[-1].endswith("ignored, from line 2.")
    assert sum(parsed_sizes) < 10_000


def test_named_dump_with_a_message_after_every_row_is_read():
    [frame] = read_capture("output:\n" + format_rows(VALUES, 10, end="\ntick"), SIGNATURE)
    assert get_flat_values(frame) == VALUES.tolist()


def test_short_outputs_among_telemetry_are_all_read():
    text = "".join(f"scores: {n % 100}, -2, 3, 4\nimu: 1, 2, 3, 4, 5\n" for n in range(500))
    frames = read_capture(text, make_signature(1, 4))
    assert [get_flat_values(frame)[0] for frame in frames] == [n % 100 for n in range(500)]


def test_long_indexed_log_with_a_truncated_last_frame_keeps_its_frames():
    frame_text = format_rows(VALUES, 5, start="row {number}: ")
    *complete, truncated = read_capture(frame_text * 6 + frame_text[:9000] + "\n", SIGNATURE)
    assert [get_flat_values(frame) for frame in complete] == [VALUES.tolist()] * 6
    assert truncated.losses
