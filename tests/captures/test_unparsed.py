"""Lines that look like results but are not parsed block a healthy verdict; other lines do not."""

import pytest

from inspector.captures import CaptureOptions, read_captures
from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.core.frame import UnparsedLines
from testkit.host_probe import HostProbe
from tests.cli.runner import MODEL, SCENE, run_cli

ANALYSIS = analyse(Case.open([MODEL, SCENE]))
SIGNATURE = ANALYSIS.case.inputs.signature
TENSOR = "output: " + ", ".join(map(str, ANALYSIS.outputs[0].values.ravel()))
BOX_LINES = [
    "BOX cls={} q={} x={:.0f} y={:.0f} w={:.0f} h={:.0f}".format(b.class_index, b.code, *b.xywh)
    for b in ANALYSIS.detections.boxes
]
RESULT_LINES = [
    "[   1296] I/det: #0 person conf=0.78 bbox=[249,371,373,479]",
    "Box[0] target=0, score=81, x=120, y=100, w=60, h=90",
    "det fire truck 80% at (10, 20) 40x60",
    "deer 0.87 10 20 30 40",
    "deer: 0.87 10 20 30 40",
    "box: 10 20 30 40",
    "0,0.87,10,20,30,40",
    "fox (87%) @ (10,20)-(50,80)",
    "obj 1: class 2 p 0.5 left 3 top 4 right 50 bottom 60",
    '{"label": "car", "confidence": 0.9, "xmin": 1, "ymin": 2, "xmax": 30, "ymax": 40}',
    "B0X cls=0 q=63 x=1 y=2 w=30 h=40",
    "I (901) det: [category: 2, score: 0.71, x1: 12, y",
]
UNRELATED_LINES = [
    "*** Booting acme-cam v1.4.2 (a81f3c2) ***",
    "[    112] I/cam: OV5640 detected id=0x5640",
    "[   1200] I/cam: frame 0 640x480 exp=12ms",
    "wifi: got ip 192.168.1.20 mask 255.255.255.0 gw 192.168.1.1 mac 24:0a:c4:00:11:22",
    "heap: 81234 free, 70000 min, 65536 largest, 12 blocks, 0.25 fragmented",
    "detect: pre 1.5 ms, invoke 88.0 ms, nms 0.4 ms, draw 3.1 ms, 10.7 fps",
    "perf: preprocess=6 inference=40 postprocess=0",
    "detector: conf=0.25 iou=0.45 classes=80 input 1x192x192x3",
    "camera crop x=80 y=0 w=480 h=480",
    "accel x=0.01 y=0.02 z=0.98",
    "2026-01-08 13:14:15.123 battery 87% 3.91 V 21.5 C",
    "rst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)",
    "cpu load 0.52 0.58 0.59 1 234",
    "gc: 0 objects freed",
    "I/det: 10 objects",
]


def read_lines(*lines, **options):
    files = [("uart.log", "\n".join(lines).encode())]
    return read_captures(files, SIGNATURE, CaptureOptions(**options))


def run_on_log(tmp_path, lines, command="diagnose", *flags):
    (tmp_path / "uart.log").write_text("\n".join(lines))
    return run_cli(command, tmp_path / "uart.log", MODEL, SCENE, *flags)


@pytest.mark.parametrize("line", RESULT_LINES)
def test_result_line_is_recorded_with_its_line_number(line):
    [after] = read_lines("boot", TENSOR, line, "idle")
    [before] = read_lines("boot", line, TENSOR)
    assert after.unparsed == UnparsedLines("uart.log", 3)
    assert before.unparsed == UnparsedLines("uart.log", 2)


@pytest.mark.parametrize("line", UNRELATED_LINES)
def test_unrelated_line_is_not_recorded(line):
    assert [frame.unparsed for frame in read_lines(line, TENSOR, line)] == [None]


def test_only_the_frame_with_the_lines_is_marked():
    frames = read_lines(TENSOR, "idle", TENSOR, *RESULT_LINES[:2], TENSOR)
    assert [frame.unparsed for frame in frames] == [None, UnparsedLines("uart.log", 4, 2), None]


def test_truncated_template_line_is_recorded():
    template = "det {label} {percent}% at ({cx},{cy}) {w}x{h}"
    [frame] = read_lines(
        TENSOR, "det fox 80% at (10,20) 4x6", "det fox 70% at (1", box_line=template
    )
    assert frame.unparsed == UnparsedLines("uart.log", 3)


def test_unparsed_file_in_a_directory_is_recorded():
    files = [("run/output.txt", TENSOR.encode()), ("run/uart.log", RESULT_LINES[0].encode())]
    assert read_captures(files, SIGNATURE)[0].unparsed == UnparsedLines("run/uart.log", 1)


def test_result_line_between_probe_lines_is_recorded():
    probe = HostProbe()
    for _ in range(2):
        probe.send_frame(output=ANALYSIS.outputs[0].values)
    lines = probe.log.decode().splitlines()
    frames = read_lines(*lines, RESULT_LINES[0])
    expected = [None, UnparsedLines("uart.log", len(lines) + 1)]
    assert [frame.unparsed for frame in frames] == expected


def test_unrelated_lines_leave_the_verdict_healthy(tmp_path):
    assert run_on_log(tmp_path, [*UNRELATED_LINES, TENSOR, *BOX_LINES, "DONE"]).status == 0


@pytest.mark.parametrize(
    "box_lines",
    [
        ["secret conf=0.78 bbox=[249,371,373,479]"],
        ["BOX cls=0 secret", *BOX_LINES[1:], "DONE"],
        ["secret" + BOX_LINES[0][8:], *BOX_LINES[1:], "DONE"],
        ["secret: 0 objects"],
    ],
)
def test_unparsed_line_blocks_healthy_and_its_text_is_not_quoted(tmp_path, box_lines):
    result = run_on_log(tmp_path, ["boot", TENSOR, *box_lines], "diagnose", "--json")
    assert (result.status, result.json["verdict"]) == (3, "undecided")
    assert "Line 3 of uart.log" in result.json["headline"] and result.json["next_capture"]
    assert "secret" not in result.out


def test_zero_count_is_healthy_if_the_reference_finds_no_box(tmp_path):
    flags = "--set", "postprocess.conf=0.999"
    assert run_on_log(tmp_path, [TENSOR, "0 objects"], "diagnose", *flags).status == 0


def test_truncated_json_result_blocks_healthy(tmp_path):
    assert run_on_log(tmp_path, [TENSOR, '{"data": {"boxes": [[1, 2, 3']).status == 3


def test_report_has_the_line_number_but_not_the_text(tmp_path):
    lines, page = [TENSOR, "secret conf=0.78 bbox=[249,371,373,479]"], tmp_path / "report.html"
    assert run_on_log(tmp_path, lines, "report", "--out", page).status == 0
    html = page.read_text("utf-8")
    assert "Line 2 of uart.log" in html and "secret" not in html
