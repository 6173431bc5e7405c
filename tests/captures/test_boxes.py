import json

import pytest

from inspector.captures import CaptureOptions
from inspector.captures.boxes.parser import BoxLogParser
from inspector.core.errors import InspectorError
from inspector.core.frame import BoardBox
from inspector.core.signature import Signature
from tests.captures.samples import WRAPPERS, read_capture

CASE = """CASE yard kind=8 conf=40 agn=1 thr=-49 above=10 cand=9 kept=2
  BOX cls=0 q=63 x=1 y=2 w=30 h=40
  BOX cls=3 q=-5 x=5 y=6 w=7 h=8
DONE
"""
LOGS = {
    "m55": (CASE + "DONE\n", [[(1, 2, 30, 40), (5, 6, 7, 8)], []]),
    "arm": (
        "INFO - Final results:\nINFO - Total number of inferences: 1\n"
        "INFO - 0)  (0.5) -> Detection box: {x=1,y=2,w=3,h=4}\nINFO - Final results:\n",
        [[(1, 2, 3, 4)], []],
    ),
    "esp-dl": (
        "[category: 1, score: 0.6, x1: 1, y1: 2, x2: 4, y2: 8]\n"
        "[category: 1, score: 0.5, x1: 0, y1: 0, x2: 1, y2: 1]\n"
        "[score: 0.9, x1: 2, y1: 2, x2: 4, y2: 8]\n",
        [[(1, 2, 3, 6), (0, 0, 1, 1)], [(2, 2, 2, 6)]],
    ),
    "esp-dl without NMS": (
        "[category: 1, score: 0.6, x1: 1, y1: 2, x2: 4, y2: 8]\n"
        + "[category: 1, score: 0.5, x1: 0, y1: 0, x2: 1, y2: 1]\n" * 2,
        [[(1, 2, 3, 6), (0, 0, 1, 1), (0, 0, 1, 1)]],
    ),
    "edge impulse": (
        "Predictions (DSP: 1 ms., Classification: 9 ms.):\nObject detection bounding boxes:\n"
        "  tea cup (0.91) [ x: 24, y: 40, width: 8, height: 8 ]\n"
        "Predictions (DSP: 1 ms., Classification: 9 ms.):\n    No objects found\n",
        [[(24, 40, 8, 8)], []],
    ),
    "edge impulse with a colon": (
        "  face (0.91): [ x: 48, y: 16, width: 16, height: 16 ]\n",
        [[(48, 16, 16, 16)]],
    ),
    "esp-dl with class names": (
        "[category: 2 (car), score: 0.71, x1: 12, y1: 40, x2: 90, y2: 101]\n",
        [[(12, 40, 78, 61)]],
    ),
    "openmv": ("[[], [([1, 2, 3, 4], 0.7)]]\n[]\n()\n", [[(1, 2, 3, 4)], [], []]),
    "himax": (json.dumps({"data": {"boxes": [[9, 8, 4, 6, 70, 1]]}}), [[(9, 8, 4, 6)]]),
    "sscma": (json.dumps({"data": {"perf": [], "boxes": [[9, 8, 4, 6, 70, 1]]}}), [[(7, 5, 4, 6)]]),
}


def get_coordinates(frames):
    return [[box.xywh for box in frame.boxes.boxes] for frame in frames]


@pytest.mark.parametrize("vendor", LOGS)
def test_vendor_log_parses_identically_from_a_file_and_line_by_line(vendor):
    text, expected = LOGS[vendor]
    for wrapper, wrap in WRAPPERS.items():
        assert get_coordinates(read_capture(wrap(text), Signature())) == expected, wrapper
    parser = BoxLogParser()
    lines = WRAPPERS["esp-idf"](text).decode().splitlines()
    assert (
        get_coordinates(
            [*(frame for line in lines for frame in parser.feed(line)), *parser.finish()]
        )
        == expected
    )


def test_the_case_line_gives_settings_and_counts():
    [frame] = read_capture(CASE, Signature())
    assert frame.boxes.boxes[1] == BoardBox((5, 6, 7, 8), 3, code=-5)
    assert frame.boxes.preset == "m55"
    assert frame.boxes.settings == {
        "head.kind": "yolov8",
        "postprocess.conf": 0.4,
        "postprocess.agnostic": True,
    }
    assert frame.boxes.counts == {"threshold_code": -49, "above": 10, "candidates": 9, "kept": 2}


def test_live_frame_is_emitted_at_done():
    parser = BoxLogParser()
    assert [len(parser.feed(line)) for line in CASE.splitlines()] == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("text", "loss"),
    [
        (CASE.replace("  BOX cls=0 q=63 x=1 y=2 w=30 h=40\n", ""), "kept 2 boxes"),
        ("BOX cls=0 q=1 x=1 y=2 w=3 h=4\nBOX cls=0 q=1 x=\nDONE\n", "corrupt"),
        ("BOX cls=0 q=1 x=1 y=2 w=3 h=4", "no DONE"),
        ('{"data": {"boxes": [[1, 2, 3', "truncated"),
        ('{"data": {"boxes": [], "image": "/9j/4AAQ"}}', "JPEG"),
    ],
)
def test_missing_data_is_reported_as_a_loss(text, loss):
    assert loss in read_capture(text, Signature())[0].losses[0]


@pytest.mark.parametrize(
    ("template", "line", "box"),
    [
        (
            "det {label} {percent}% at ({cx},{cy}) {w}x{h}",
            "det fire truck 80% at (10, 20)  4x6",
            BoardBox((8, 17, 4, 6), label="fire truck", score=0.8),
        ),
        (
            "{class} {score} {x1} {y1} {x2} {y2}",
            "2 0.5 1 2 4.5 8",
            BoardBox((1, 2, 3.5, 6), 2, score=0.5),
        ),
        ("[.*] {x},{y},{w},{h} {label}", "[.*] 1,2,3,4 cat", BoardBox((1, 2, 3, 4), label="cat")),
    ],
)
def test_a_template_reads_any_other_line(template, line, box):
    frames = read_capture(f"boot\n{line}\n{line}\nfps 9\n{line}\n", Signature(), box_line=template)
    assert [frame.boxes.boxes for frame in frames] == [(box, box), (box,)]


def test_template_frame_number_groups_the_lines():
    text = "f1 1 1 1 1\nother\nf1 2 2 2 2\nf2 3 3 3 3\n"
    frames = read_capture(text, Signature(), box_line="f{frame} {x} {y} {w} {h}")
    assert [len(frame.boxes.boxes) for frame in frames] == [2, 1]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{x} {y} {w} {hh}", "did you mean h"),
        ("{x} {y}", "no box coordinates"),
        ("{x}{x}", "too often"),
        ("{x:fraction} {y} {w} {h}", "on all coordinates or on none"),
        ("{x} {y} {w} {h} {score:0}", "positive full-scale value"),
        ("a\nb\n{each}{x} {y} {w} {h}", "line break in its heading"),
    ],
)
def test_invalid_template_error_names_the_cause(template, message):
    with pytest.raises(InspectorError, match=message):
        BoxLogParser(CaptureOptions(box_line=template))
