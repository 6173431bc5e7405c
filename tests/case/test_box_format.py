"""Box lines in an unknown format are read without a template, from files and from live links."""

import json
import random
import tomllib

import pytest

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.case.input_file import InputFile
from inspector.core.errors import CaptureError
from inspector.live.text_frames import TextFrameReader
from tests.cli.runner import MODEL, SCENE, run_cli

BASE = Case.open([MODEL, SCENE])
ANALYSIS = analyse(BASE)
BOXES = ANALYSIS.boxes
TENSOR = "output: " + ", ".join(map(str, ANALYSIS.outputs[0].values.ravel()))
CHATTER = [
    "imu: 12, -3, 981, 4, 5",
    "heap: 81234 free, 70000 min, 65536 largest, 12 blocks, 0.25 fragmented",
    "timing: pre 1.5 ms, run 88.0 ms, nms 0.4 ms, draw 3.1 ms",
    "acc 0.01 0.02 0.98 0.10 0.20 0.30",
]
GEOMETRIES = [
    ("x", "y", "w", "h"),
    ("x1", "y1", "x2", "y2"),
    ("cx", "cy", "w", "h"),
    ("ymin", "xmin", "ymax", "xmax"),
    ("left", "top", "right", "bottom"),
]


def open_log(text, case=BASE):
    return case.with_files([InputFile("uart.log", "capture", text.encode())])


def list_frames(case):
    return [case.inputs.get_frame(index) for index in range(case.inputs.frame_count)]


def count_boxes(frames):
    return [len(frame.boxes.boxes) for frame in frames]


def read_live(text, chunk_size=97):
    reader, data = TextFrameReader(BASE.inputs), text.encode()
    chunks = (data[start : start + chunk_size] for start in range(0, len(data), chunk_size))
    return [*(frame for chunk in chunks for frame in reader.feed(chunk)), *reader.finish()]


def create_random_log(rng):
    """Return a log of correct boxes in a random format, and the boxes of each frame."""
    names, space = rng.choice(GEOMETRIES), rng.choice(["input", "image", "fraction"])
    score_format, has_label = rng.choice(["{:.2f}", "{:.6f}", "percent"]), rng.random() < 0.5
    order = rng.sample(["class", "score", "box"], 3)
    style = rng.choice(["keys", "bare", "bracket", "json", "repr", "lines", "semicolons"])
    framing = rng.choice(["count", "index", "counter", "time", "heading"])
    separator, assignment = rng.choice([" ", ", ", "\t"]), rng.choice(["=", ": "])

    def format_box(box):
        x, y, w, h = box.image_xywh if space == "image" else box.xywh
        horizontal = {"x x1 xmin left": x, "w": w, "x2 xmax right": x + w, "cx": x + w / 2}
        vertical = {"y y1 ymin top": y, "h": h, "y2 ymax bottom": y + h, "cy": y + h / 2}
        values = {
            name: f"{value / size:.4f}" if space == "fraction" else f"{value:.0f}"
            for axis, size in zip((horizontal, vertical), ANALYSIS.input_size, strict=True)
            for aliases, value in axis.items()
            for name in aliases.split()
        }
        score = f"{box.score * 100:.0f}" if score_format == "percent" else score_format
        label = f'"{box.label}"' if style in ("json", "repr") else box.label
        groups = {
            "class": [("class", label if has_label else box.class_index)],
            "score": [("score", score.format(box.score))],
            "box": [(name, values[name]) for name in names],
        }
        pairs = [pair for group in order for pair in groups[group]]
        if style == "json":
            return "{" + ", ".join(f'"{key}": {value}' for key, value in pairs) + "}"
        if style == "repr":
            return "(" + ", ".join(str(value) for _, value in pairs) + ")"
        if style == "bracket":
            groups["box"] = [("bbox", "[" + ",".join(values[name] for name in names) + "]")]
            pairs = [pair for group in order for pair in groups[group]]
        if style == "bare":
            return separator.join(str(value) for _, value in pairs)
        fields = (f"{key}{assignment}{value}" for key, value in pairs)
        return ("\n  " if style == "lines" else separator).join(fields)

    frames = [BOXES, BOXES[:1], (), BOXES, BOXES]
    if style not in ("json", "repr", "semicolons") and framing not in ("count", "heading"):
        frames.remove(())
    lines = ["boot v1.2.3", *CHATTER]
    for number, boxes in enumerate(frames):
        items = list(map(format_box, boxes))
        if style == "json":
            lines.append(f'{{"frame": {number}, "dets": [{", ".join(items)}]}}')
        elif style == "repr":
            lines.append(f"[{', '.join(items)}]")
        elif style == "semicolons":
            lines.append(f"frame {number}: {'; '.join(items)}")
        else:
            lines += {"count": [f"{len(boxes)} objects"], "heading": [f"Frame {number}"]}.get(
                framing, []
            )
            for index, item in enumerate(items):
                prefixes = {
                    "index": f"#{index} ",
                    "counter": f"frame={number} ",
                    "time": f"12:00:{number:02}.{index * 3:03} -> ",
                }
                if style == "lines" and framing == "counter":
                    prefixes["counter"] = f"Object {index}: "
                lines.append(prefixes.get(framing, "") + item)
        if rng.random() < 0.3:
            lines.append(rng.choice(CHATTER))
    return "\n".join(lines) + "\n", frames


@pytest.mark.parametrize("seed", range(40))
def test_correct_boxes_in_a_random_format_are_read_back(seed):
    text, expected_frames = create_random_log(random.Random(seed))
    case = open_log(text)
    frames = list_frames(case)
    assert count_boxes(frames) == list(map(len, expected_frames)), text
    assert not any(frame.losses or frame.unparsed for frame in frames), text
    for box, expected in zip(analyse(case).board_boxes.boxes, BOXES, strict=True):
        assert box.xywh == pytest.approx(expected.xywh, abs=1.5), text
        assert box.score == pytest.approx(expected.score, abs=0.006), text
        assert box.class_index == expected.class_index or box.label == expected.label, text
    saved = open_log(text, BASE.with_files([create_profile_file(case)]))
    assert [f.boxes.boxes for f in list_frames(saved)] == [f.boxes.boxes for f in frames], text
    assert count_boxes(read_live(text)) == count_boxes(frames), text


def create_profile_file(case):
    return InputFile("profile.toml", "profile", case.to_profile().to_toml().encode())


def format_lines(line_format, transform=lambda x, y, w, h: (x, y, w, h)):
    return "".join(
        line_format.format(*transform(*box.xywh), box=box, index=index) + "\n"
        for index, box in enumerate(BOXES)
    )


NAMED_LINE = "{box.label} conf={box.score:.2f} x={:.0f} y={:.0f} w={:.0f} h={:.0f}"


def run_on_log(tmp_path, text, command="diagnose"):
    (tmp_path / "uart.log").write_text(f"{TENSOR}\n{text}")
    return run_cli(command, tmp_path / "uart.log", MODEL, SCENE, "--json")


def test_inferred_format_is_in_the_note_the_json_and_the_profile(tmp_path):
    text = format_lines(NAMED_LINE)
    box_line = "{label} conf={score} x={x} y={y} w={w} h={h}"
    [frame] = run_on_log(tmp_path, text, "decode").json["frames"]
    assert (frame["box_line"], frame["box_space"]) == (box_line, "input")
    assert any(json.dumps(box_line) in note for note in frame["notes"])
    profile = tomllib.loads(open_log(text).to_profile().to_toml())
    assert profile["capture"] == {"box_line": box_line, "box_space": "input"}
    assert run_on_log(tmp_path, text).status == 0


@pytest.mark.parametrize(
    "transform",
    [
        lambda x, y, w, h: (x + w / 2, y + h / 2, w, h),
        lambda x, y, w, h: (y, x, h, w),
        lambda x, y, w, h: (x, y, x + w, y + h),
    ],
)
def test_fault_in_named_fields_is_not_explained_as_a_format(tmp_path, transform):
    text = format_lines(NAMED_LINE, transform)
    assert "x={x} y={y} w={w} h={h}" in list_frames(open_log(text))[0].boxes.inferred_box_line
    assert run_on_log(tmp_path, text).status in (1, 3)


def test_remaining_readings_are_named_without_a_reference():
    [frame] = list_frames(open_log("fox conf=0.78 bbox=[20,30,60,70]", Case.open([MODEL])))
    message = " ".join(frame.note_messages)
    for fields in ("{x1},{y1},{x2},{y2}", "{x},{y},{w},{h}", "{cx},{cy},{w},{h}"):
        assert f"bbox=[{fields}]" in message


def test_unnamed_numbers_that_match_no_reference_box_are_not_read():
    with pytest.raises(CaptureError, match=r"No reading.*box_line = "):
        list_frames(open_log("det 0.01 900 901 950 970\n"))


def test_chatter_is_never_a_box():
    [frame] = list_frames(open_log("\n".join([*CHATTER * 5, TENSOR, *CHATTER * 5])))
    assert (frame.boxes, frame.unparsed) == (None, None)


@pytest.mark.parametrize(
    "text",
    [
        format_lines(NAMED_LINE) + "fox conf=0.5 x=1\n",
        "9 objects\n" + format_lines(NAMED_LINE),
        format_lines(NAMED_LINE) + "idle\nfox (87%) @ (10,20)-(50,80)\n",
    ],
)
def test_damaged_or_unparsed_line_blocks_healthy(tmp_path, text):
    assert run_on_log(tmp_path, text).status == 3


@pytest.mark.parametrize(
    ("text", "box_counts", "xywh"),
    [
        ("Box[0] target=0, score=81, x=120, y=100, w=60, h=90\n" * 2, [1, 1], (90, 55, 60, 90)),
        (
            "frame,cls,conf,x,y,w,h\n7,0,0.5,1,2,3,4\n7,1,0.4,5,6,7,8\n8,0,0.5,1,2,3,4",
            [2, 1],
            (1, 2, 3, 4),
        ),
        ("det fox 80% at (10,20) 4x6\n1 object\nno objects\n", [1, 0], (10, 20, 4, 6)),
        ("[[1. 2. 4. 6. 0.5 1.]\n [5. 6. 9. 9. 0.4 0.]]\n" * 2, [2, 2], (1, 2, 3, 4)),
        ("fox 0.95\n  box: 1 2 4 6\ndeer 0.5\n  box: 5 6 9 9\n", [2], (1, 2, 3, 4)),
        ("1. fox (95.3%) x:1 y:2 w:3 h:4\n" * 2, [1, 1], (1, 2, 3, 4)),
        ("fox p=0.9 x=1 y=2 w=3 h=4 " * 2 + "\ntick\n", [2], (1, 2, 3, 4)),
        ("cls 1 p 0.5 x0 1 y0 2 x1 4 y1 6", [1], (1, 2, 3, 4)),
        ("Object 0: fox (0.87)\n  rect (x,y,w,h): 1, 2, 30, 40\n" * 2, [1, 1], (1, 2, 30, 40)),
        ("[Det(score=np.float32(0.5), xyxy=(1, 2, 4, 6))]\n[]\n", [1, 0], (1, 2, 3, 4)),
        (
            json.dumps([{"label": "fox", "score": 0.5, "bbox": [1, 2, 4, 6]}] * 2, indent=2),
            [2],
            (1, 2, 3, 4),
        ),
        (
            '{"boxes": [{"x": 1, "y": 2, "w": 3, "h": 4, "conf": 0.5}]}\n{"boxes": []}',
            [1, 0],
            (1, 2, 3, 4),
        ),
    ],
)
def test_names_alone_give_the_boxes_and_the_frames(text, box_counts, xywh):
    frames = list_frames(open_log(text, Case.open([MODEL])))
    assert (count_boxes(frames), frames[0].boxes.boxes[0].xywh) == (box_counts, xywh)
    assert not any(frame.losses or frame.unparsed for frame in frames)


def test_boxes_in_the_middle_of_a_long_log_are_found():
    chatter = "the sensor task is running\n" * 5000
    frames = list_frames(open_log(chatter + format_lines(NAMED_LINE) + chatter))
    assert count_boxes(frames) == [len(BOXES)]


def test_live_frames_pair_each_tensor_with_its_boxes():
    line = "#{index} {box.class_index} {box.score:.3f} {:.0f} {:.0f} {:.0f} {:.0f}"
    frames = read_live(f"{TENSOR}\n{format_lines(line)}" * 5, 4096)
    assert count_boxes(frames) == [len(BOXES)] * 5
    assert all(frame.tensors and not frame.unparsed for frame in frames)


def test_monitor_reports_the_inferred_format_once(tmp_path):
    (tmp_path / "uart.log").write_text(f"{TENSOR}\n{format_lines(NAMED_LINE)}" * 3)
    result = run_cli("monitor", tmp_path / "uart.log", "--model", MODEL)
    assert (result.status, result.out.count('box_line = "{label} conf={score}')) == (0, 1)


def test_second_box_on_a_line_is_read_with_a_template_for_one():
    profile = InputFile("profile.toml", "profile", b'[capture]\nbox_line = "at {x},{y} {w}x{h}"')
    frames = list_frames(open_log("at 1,2 3x4; at 5,6 7x8", BASE.with_files([profile])))
    assert [box.xywh for box in frames[0].boxes.boxes] == [(1, 2, 3, 4), (5, 6, 7, 8)]
