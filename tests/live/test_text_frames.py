"""A board without the probe, which prints its tensors and boxes, on a real pseudo-terminal."""

import random
import select
import tracemalloc

import numpy as np
import pytest

from inspector import InspectorError
from inspector.case.case import Case
from inspector.case.input_file import create_input_file
from inspector.core.frame import Frame
from inspector.link.files import FileLink
from inspector.live.stream import LiveStream
from testkit.teaching_captures import MODEL, analyse_scene, build_scene_log

SCENES = ("fox", "trailhead", "walker")


def get_output_codes(scene):
    return analyse_scene(scene).outputs[0].values.ravel()


def format_rows(values):
    lines = (", ".join(map(str, values[start : start + 16])) for start in range(0, len(values), 16))
    return "output:\n" + ",\n".join(lines) + "\n"


def format_hex(values):
    return "".join(f"I (5) nn: {row.tobytes().hex(' ')}\n" for row in values.reshape(-1, 16))


def format_indexed(values):
    return "".join(f"out[{index}] = {value}\n" for index, value in enumerate(values))


def format_single_line(values):
    return " ".join(map(str, values)) + "\n"


def format_impulse_boxes(scene):
    """A heading and no closing line, so that only the next heading ends the frame."""
    lines = [
        f"  class{box.class_index} ({box.score:.6f}) [ x: {x}, y: {y}, width: {w}, height: {h} ]\n"
        for box in analyse_scene(scene).detections.boxes
        for x, y, w, h in [map(round, box.xywh)]
    ]
    return "".join(["Object detection bounding boxes:\n", *lines])


def send_and_check(rig, text, count):
    rig.connect(case=Case.open([MODEL]))
    rig.cable.send(text.replace("\n", "\r\n").encode())
    return rig.wait_for_checks(count)


def get_outputs(checks):
    return [check.analysis.outputs[0].values.ravel() for check in checks]


@pytest.mark.parametrize("printed", [format_rows, format_hex, format_indexed, format_single_line])
def test_each_tensor_is_checked_against_the_boxes_after_it(rig, printed):
    text = "".join(
        f"took 31 ms\n{printed(get_output_codes(scene))}{build_scene_log(scene)}"
        for scene in SCENES
    )
    checks = send_and_check(
        rig, text + printed(get_output_codes("fox")) + build_scene_log("deer"), 4
    )
    assert [check.status for check in checks] == ["match"] * 3 + ["mismatch"]
    assert np.array_equal(get_outputs(checks[:3]), [get_output_codes(scene) for scene in SCENES])


def test_boxes_that_only_the_next_heading_ends_keep_their_own_tensor(rig):
    checks = send_and_check(
        rig, "".join(format_rows(get_output_codes(s)) + format_impulse_boxes(s) for s in SCENES), 2
    )
    assert np.array_equal(
        get_outputs(checks), [get_output_codes("fox"), get_output_codes(SCENES[1])]
    )
    assert len(checks[0].analysis.frame.boxes.boxes) == 1


def test_a_tensor_that_was_given_no_boxes_is_a_frame_of_its_own(rig):
    checks = send_and_check(
        rig,
        format_rows(get_output_codes("empty"))
        + format_rows(get_output_codes("fox"))
        + build_scene_log("fox"),
        2,
    )
    assert [check.status for check in checks] == ["unchecked", "match"]


def test_a_lost_line_and_a_late_start_are_incomplete_and_no_mismatch(rig):
    lines = (format_rows(get_output_codes("fox")) + build_scene_log("fox")).splitlines(
        keepends=True
    )
    checks = send_and_check(rig, "".join([*lines[40:], *lines[:9], *lines[10:], *lines]), 3)
    assert [check.status for check in checks] == ["incomplete", "incomplete", "match"]


def test_boxes_printed_before_their_tensor_are_checked_against_it(rig):
    checks = send_and_check(
        rig,
        "".join(build_scene_log(scene) + format_rows(get_output_codes(scene)) for scene in SCENES),
        3,
    )
    assert [check.status for check in checks] == ["match"] * 3


def test_a_board_that_prints_no_boxes_gives_a_frame_at_each_pause(rig):
    send_and_check(rig, format_rows(get_output_codes("fox")), 1)
    rig.cable.send(format_rows(get_output_codes("crowd")).encode())
    assert np.array_equal(
        get_outputs(rig.wait_for_checks(2)), [get_output_codes("fox"), get_output_codes("crowd")]
    )


def test_a_transposed_tensor_is_reordered_once(rig):
    spec = analyse_scene("fox").outputs[0].spec
    profile = (
        f"[[outputs]]\nshape = {list(spec.shape)}\nscale = {spec.quantization.scale}\n"
        f"zero_point = {spec.quantization.zero_point}\naxes = 'NCW'\norder = 'NWC'\n"
    )
    rig.connect(case=Case.open([MODEL]).with_files([create_input_file("p.toml", profile.encode())]))
    rig.cable.send(
        (
            format_rows(get_output_codes("fox").reshape(spec.shape[1:]).T.ravel())
            + build_scene_log("fox")
        ).encode()
    )
    assert rig.wait_for_checks(1)[0].status == "match"


def build_log(layout, format_tensor=format_rows, format_boxes=build_scene_log):
    """`layout` has T for the scene's tensor, B for its boxes, U for an unparsed result, and a
    space before each new scene."""
    writers = {
        "T": lambda scene: format_tensor(get_output_codes(scene)),
        "B": format_boxes,
        "U": lambda _: "found person score=0.81 x=10 y=20 w=30 h=40\n",
        "t": lambda scene: format_tensor(get_output_codes(scene))[:-2000] + "\n",
    }
    frames = zip(layout.split(), SCENES * 100, strict=False)
    return "".join(
        "took 31 ms\n\n" + "".join(writers[letter](scene) for letter in letters)
        for letters, scene in frames
    )


def summarize_frame(frame):
    tensors = {key: tensor.to_bytes() for key, tensor in frame.tensors.items()}
    unparsed_line = frame.unparsed and frame.unparsed.first_line_number
    return tensors, frame.boxes, len(frame.losses), unparsed_line


def read_in_chunks(path, content, rng):
    stream, events, offset = LiveStream(FileLink(path), Case.open([MODEL]).inputs), [], 0
    while offset < len(content):
        size = rng.choice([1, 2, 7, 64, 1000, 30_000])
        events += stream.feed(content[offset : offset + size])
        offset += size
    return [event for event in events + stream.finish() if isinstance(event, Frame)]


@pytest.mark.parametrize(
    ("arguments", "frame_count"),
    [
        (("TB " * 12,), 12),
        (("BT " * 12,), 12),
        (("B TB TB TB TB T",), 6),
        (("T BT BT BT BT B",), 6),
        (("TB tB TB B TB T TB", format_hex), 7),
        (("UTB TBU TB TUB TB TBU", format_indexed), 6),
        (("TB " * 5, format_single_line, format_impulse_boxes), 5),
        (("T TB",), 2),
        (("B " * 5,), 5),
        (("T " * 250,), 250),  # overflows the buffer
    ],
    ids=lambda value: value[0][:21] if isinstance(value, tuple) else "",
)
def test_a_stream_in_random_chunks_gives_the_frames_of_its_saved_log(
    tmp_path, arguments, frame_count
):
    text, path = build_log(*arguments), tmp_path / "uart.log"
    formats = [("\n", "utf-8"), ("\r\n", "utf-8"), ("\r\n", "utf-16")]
    for seed, (line_end, encoding) in enumerate(formats[: 1 if frame_count > 100 else None]):
        path.write_bytes(content := text.replace("\n", line_end).encode(encoding))
        saved = Case.open([MODEL, path]).inputs.captured_frames
        streamed = read_in_chunks(path, content, random.Random(seed))
        assert len(saved) == frame_count
        assert list(map(summarize_frame, streamed)) == list(map(summarize_frame, saved))


def test_a_change_of_scene_corrects_the_order_of_a_stream_joined_mid_frame(rig):
    fox, other = (format_rows(get_output_codes(s)) + build_scene_log(s) for s in ("fox", SCENES[1]))
    send_and_check(rig, build_scene_log("fox") + fox * 5 + other + fox, 8)
    assert "mismatch" not in rig.session.statuses and rig.session.statuses[-2:] == ["match"] * 2


def test_endless_text_takes_no_more_memory(tmp_path):
    stream = LiveStream(FileLink(tmp_path), Case.open([MODEL]).inputs)
    log_text = (b"exposure " * 100 + b"\n") * 100
    tracemalloc.start()
    for _ in range(150):
        stream.feed(log_text)
    allocated_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    stream.feed((format_rows(get_output_codes("fox")) + build_scene_log("fox")).encode())
    (frame,) = stream.flush_idle()
    assert allocated_bytes < 150 * len(log_text) / 5 and frame.tensors and not frame.losses


def test_a_search_sends_nothing_to_a_board_without_the_probe(rig):
    send_and_check(rig, build_scene_log("fox"), 1)
    with pytest.raises(InspectorError, match="add the probe"):
        rig.session.find_faulty_layer()
    assert not select.select([rig.cable.board_descriptor], [], [], 0)[0]
