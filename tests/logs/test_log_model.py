"""The log's lines, rows, highlights and number fields, without a window."""

import random
import re

import pytest

from inspector.case.case import Case
from inspector.case.input_file import InputFile
from inspector.core.files import get_resource_path
from inspector.core.progress import ignore_progress
from inspector.live.line_numbers import EmptyLineIndex
from inspector.logs.highlighting import classify_line
from inspector.logs.log_file import LogFile
from inspector.logs.numbers import list_number_fields
from inspector.logs.outline import Fold, build_outlines
from inspector.logs.rows import FoldedRows, FoldState
from testkit.teaching_captures import MODEL, build_scene_log


def open_log(content):
    inputs = Case.open([MODEL]).with_files([InputFile("uart.log", "capture", content)]).inputs
    log = LogFile("uart.log", content, ignore_progress)
    log.outline = build_outlines(inputs, ignore_progress)["uart.log"]
    return log


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n", "\n\r"])
def test_frames_start_at_the_same_lines_in_every_encoding(ending, encoding):
    lines = ["boot", "", *build_scene_log("fox").splitlines(), "", "", "idle"] * 3
    log = open_log(ending.join(lines).encode(encoding))
    assert [log.get_line(index).text for index in log.indices] == lines
    assert [line for _, block in log.iter_blocks(log.indices) for line in block] == lines
    expected = [index for index, line in enumerate(lines) if line.startswith("CASE")]
    assert list(map(log.find_frame_start, range(3))) == expected


def test_probe_lines_are_folded_frame_by_frame():
    content = (get_resource_path("assets") / "demo" / "live-board.log").read_bytes()
    log, lines = open_log(content), content.decode().splitlines()
    folds = log.list_folds(log.outline)
    folded_indices = [index for fold in folds for index in range(fold.start, fold.stop)]
    assert folded_indices == [index for index, line in enumerate(lines) if line.startswith("@P1")]
    assert len(log.outline.frame_starts) > 1
    assert set(log.outline.frame_starts) <= {fold.start for fold in folds}
    assert all(lines[start].split()[3] == "F" for start in log.outline.frame_starts)


@pytest.mark.parametrize("seed", range(5))
def test_folded_rows_equal_a_list_of_the_visible_lines(seed):
    generator = random.Random(seed)
    bounds = sorted(generator.sample(range(61), 16))
    state = FoldState([Fold(*bounds[i : i + 2], "") for i in range(15)])
    state.is_collapsed[:] = [generator.random() < 0.6 for _ in state.folds]
    collapsed = [fold for fold, flag in zip(state.folds, state.is_collapsed, strict=True) if flag]
    expected = [i for i in range(60) if not any(f.start < i < f.stop for f in collapsed)]
    rows = FoldedRows(range(60), state)
    assert list(map(rows.get_line_index, range(len(rows)))) == expected
    for index in range(60):
        assert expected[rows.find_row(index)] == max(i for i in expected if i <= index)


@pytest.mark.parametrize("chunk_bytes", [1, 3, 100])
def test_console_line_numbers_omit_empty_lines(chunk_bytes):
    content, index = b"a\r\n\r\n\r\nb\r\nc\r\n\r\nd\r\n", EmptyLineIndex()
    for start in range(0, len(content), chunk_bytes):
        index.feed(content[start : start + chunk_bytes])
    assert list(map(index.to_console_line_number, (1, 4, 5, 7))) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("line", "expected_kind"),
    [
        ("[00:00:01.250] <err> cam: no sensor", "error"),
        ("AllocateTensors() failed", "error"),
        ("HardFault at 0x100", "error"),
        ("link up, errors=0", None),
        ("0 errors", None),
        ("using the default clock", None),
        ("[12:00:01.250] hit 1 2 3 4", "boxes"),
        ("det score=0.9 x=1 y=2 w=3 h=4", "unparsed"),
    ],
)
def test_lines_are_classified(line, expected_kind):
    assert classify_line(line, "hit {x} {y} {w} {h}") == expected_kind


@pytest.mark.parametrize(
    ("lines", "number", "expected_title", "expected_values"),
    [
        (["time: 31 ms", "decode time: 4 ms", "time:  9 ms"], "31", "time (ms)", [31, 9]),
        (["state=idle heap=12", "state=run heap=-3", "minheap=1"], "12", "heap", [12, -3]),
        (["[12:00:01] took 5 ms free 70", "[12:00:02] took 16 ms free 8"], "70", "free", [70, 8]),
        (["accel: 1.5, 2.5, 3", "accel: 0, -1e2, 4"], "2.5", "accel, number 2", [2.5, -100]),
        (["sp 0x2000", "sp 0x1ff0"], "0x2000", "sp", [0x2000, 0x1FF0]),
        (["31 fps", "7 boxes", " 8 fps"], "31", "number 1 (fps)", [31, 8]),
        (["I (10) app: ok", "I (250) cam: ok"], "10", "number 1", [10, 250]),
        (["a+(b*c: 1", "a+(b*c: 2"], "1", "a+(b*c", [1, 2]),
    ],
)
def test_a_number_is_read_from_similar_lines(lines, number, expected_title, expected_values):
    (field,) = [field for field in list_number_fields(lines[0]) if field.text == number]
    assert field.title == expected_title
    assert [value for _, value in field.iter_values(lines)] == expected_values


def test_every_number_of_a_random_line_is_read_back():
    generator = random.Random(0)
    for _ in range(300):
        parts = [
            f"{key}{generator.choice(['=', ': ', ' ', ' ['])}{generator.randint(-99, 999)}"
            f"{generator.choice(['', ' ms', '%', ',', ';', ']', ', 7'])}"
            for key in generator.sample(["heap", "took", "cpu load", "x", "q_len"], 3)
        ]
        line = " ".join(parts)
        values = [
            value for field in list_number_fields(line) for _, value in field.iter_values([line])
        ]
        assert values == list(map(float, re.findall(r"-?\d+", line))), line
