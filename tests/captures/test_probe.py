import io
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from inspector.captures import read_captures
from inspector.captures.probe.protocol import encode_line
from inspector.captures.probe.reader import has_probe_lines, read_probe
from inspector.captures.probe.stream import MAX_LINE_BYTES, BoardStarted, ProbeParser
from inspector.core.errors import InspectorError
from inspector.core.frame import BoardBox, Frame
from inspector.core.notes import NoteKind
from inspector.core.signature import Signature
from inspector.core.tensor import Quantization, TensorSpec
from testkit.host_probe import TYPES, HostProbe, generate_codes, make_probe_tensor

SENT = [generate_codes((1, 5, 200), seed) for seed in range(4)]
INT8 = np.dtype(np.int8)


@pytest.fixture(scope="module")
def lines():
    """A reset line, then four frames of 12 lines: start, header, 7 data, 2 box lines, end."""
    probe = HostProbe()
    for number, values in enumerate(SENT):
        probe.frame_begin(0)
        probe.tensor(make_probe_tensor("output", values))
        probe.boxes(0, 1)
        probe.box((number, 2, 3, 4))
        probe.frame_end()
    return probe.lines


def parse_chunks(*chunks):
    parser = ProbeParser()
    events = [event for chunk in chunks for event in parser.feed(chunk)] + parser.finish()
    return events, parser.counters


def parse_frames(content):
    return [event for event in parse_chunks(content)[0] if isinstance(event, Frame)]


def summarize_event(event):
    if not isinstance(event, Frame):
        return event
    return event.name, event.losses, event.boxes, [t.to_bytes() for t in event.tensors.values()]


@settings(max_examples=40)
@given(st.sampled_from(TYPES), st.lists(st.integers(1, 6), max_size=5), st.integers(1, 60))
def test_any_tensor_arrives_as_it_was_sent(dtype, shape, key_length):
    values = np.frombuffer(generate_codes(4 * 6**5).tobytes(), dtype, int(np.prod(shape))).reshape(
        shape
    )
    probe = HostProbe()
    probe.send_frame(**{"k" * key_length: values})
    ((key, tensor),) = parse_frames(probe.log)[0].tensors.items()
    assert key == "k" * min(key_length, 40)
    assert (tensor.spec.shape, tensor.spec.dtype) == (values.shape, values.dtype)
    assert tensor.is_complete and tensor.to_bytes() == values.tobytes()
    assert tensor.spec.quantization == (
        None if dtype is np.float32 else Quantization((0.5,), (-3,))
    )
    assert max(map(len, probe.lines)) <= 256


def test_every_part_of_a_frame_arrives():
    probe = HostProbe(b"Jan 2 @ 10*")
    probe.frame_begin(0xCAFEF00D)
    probe.checksum(make_probe_tensor("op003", SENT[0]))
    probe.setting(b"postprocess.conf", b"0.4")
    probe.count(b"threshold_code", -49)
    probe.count(b"clock_hz", 400_000_000)
    probe.boxes(1, 2)
    probe.box((1.5, -2, 30, 40), 7, score=0.75)
    probe.box((0, 0, 1, 1), code=-128)
    probe.time(b"frame", 1, 5_000_000_000)
    probe.register(b"CFSR", 0x8200)
    probe.frame_end()
    (started, frame), counters = parse_chunks(probe.log)
    assert started == BoardStarted("Jan_2___10_")
    assert (frame.model_crc, frame.firmware_id, frame.losses) == (0xCAFEF00D, "Jan_2___10_", ())
    assert frame.checksums == {"op003": zlib.crc32(SENT[0])}
    assert frame.boxes.boxes == (
        BoardBox((1.5, -2, 30, 40), 7, score=0.75),
        BoardBox((0, 0, 1, 1), 0, code=-128),
    )
    assert (frame.boxes.space, frame.boxes.whole_pixels) == ("image", False)
    assert frame.boxes.settings == {"postprocess.conf": 0.4}
    assert frame.boxes.counts["threshold_code"] == -49
    assert (frame.timings.unit, frame.timings.clock_hz) == ("cycles", 400e6)
    assert frame.timings.spans == {"frame": 5_000_000_000}
    assert frame.fault_registers == {"cfsr": 0x8200}
    assert (counters.lost, counters.damaged) == (0, 0)


def send_image(pixels, content):
    probe = HostProbe()
    probe.frame_begin(0)
    probe.image(pixels, 2, 1, content, len(content))
    probe.frame_end()
    return parse_frames(probe.log)[0]


@pytest.mark.parametrize(
    ("pixels", "content", "expected"),
    [
        (0, b"\xff\0\0\0\0\xff", [[255, 0, 0], [0, 0, 255]]),
        (1, b"\0\0\xff\xff\0\0", [[255, 0, 0], [0, 0, 255]]),
        (2, b"\x10\xf0", [[16] * 3, [240] * 3]),
        (3, b"\0\xf8\x1f\0", [[255, 0, 0], [0, 0, 255]]),
        (4, b"\xf8\0\0\x1f", [[255, 0, 0], [0, 0, 255]]),
        (5, b"\0\x80\xff\x80", [[0] * 3, [255] * 3]),
    ],
)
def test_image_is_decoded_in_its_declared_format(pixels, content, expected):
    assert send_image(pixels, content).image.pixels.tolist() == [expected]


def test_a_jpeg_is_marked_lossy_and_a_wrong_size_is_noted():
    Image.new("RGB", (2, 1), "white").save(jpeg := io.BytesIO(), "JPEG")
    assert send_image(6, jpeg.getvalue()).image.lossy
    short = send_image(0, b"abc")
    assert short.image is None and "2×1" in short.notes[0].message


@given(st.data())
def test_events_do_not_depend_on_chunking(lines, data):
    content = "café\r\n".encode() + b"".join(lines).replace(b"\n", b"\r\n") + b"tail"
    split_offsets = sorted(data.draw(st.lists(st.integers(0, len(content)), max_size=40)))
    chunks = [
        content[a:b] for a, b in zip([0, *split_offsets], [*split_offsets, None], strict=True)
    ]
    events, counters = parse_chunks(*chunks)
    assert list(map(summarize_event, events)) == list(
        map(summarize_event, parse_chunks(content)[0])
    )
    assert (events[0], events[-1], counters.probe_lines) == ("café", "tail", len(lines))


@given(st.data())
def test_corrupt_or_lost_bytes_are_never_marked_valid(lines, data):
    content = bytearray(b"".join(lines))
    for _ in range(data.draw(st.integers(1, 8))):
        start = data.draw(st.integers(0, len(content)))
        length = data.draw(st.sampled_from([0, 1, 3, 300, 1700]))
        content[start : start + length] = data.draw(st.binary(max_size=3))
    live = parse_frames(bytes(content))
    for frame in live:
        tensor = frame.tensors.get("output")
        if not frame.losses:
            assert tensor.is_complete and frame.boxes.boxes[0].xywh[0] == frame.number
        if tensor:
            valid = ... if tensor.is_complete else tensor.valid
            assert np.array_equal(tensor.values[valid], SENT[frame.number][valid])
    if live:
        saved = read_probe(bytes(content), "uart.log", None)
        assert [summarize_event(f)[2:] for f in saved] == [summarize_event(f)[2:] for f in live]


def test_lost_and_damaged_lines_are_counted_separately_and_leave_exact_missing_ranges(lines):
    flipped = lines[7][:60] + bytes([lines[7][60] ^ 1]) + lines[7][61:]
    events, counters = parse_chunks(*lines[:4], *lines[5:7], flipped, *lines[8:])
    assert (counters.lost, counters.damaged) == (1, 1)
    missing_indices = np.flatnonzero(~events[1].tensors["output"].valid)
    assert missing_indices.tolist() == [*range(144, 288), *range(576, 720)]
    assert "lacks 288 of its 1,000 bytes, the first at offset 144" in events[1].losses[-1]
    assert events[2].losses == ()


def test_lost_box_line_invalidates_the_box_list(lines):
    frame = parse_frames(b"".join(lines[:11] + lines[12:]))[0]
    assert frame.boxes is None and frame.tensors["output"].is_complete


def test_joining_in_mid_frame_marks_that_frame_and_counts_no_loss(lines):
    events, counters = parse_chunks(b"".join(lines[5:])[20:])
    first, *rest = (event for event in events if isinstance(event, Frame))
    assert "start of this frame is missing" in first.losses[0] and not first.tensors
    assert [frame.losses for frame in rest] == [()] * 3
    assert counters.lost == 0


@pytest.mark.parametrize("skipped_count", [0, 2])
def test_reset_in_mid_tensor_keeps_the_received_bytes(lines, skipped_count):
    content = b"".join([*lines[:5], lines[5][:50], *lines[skipped_count:]])
    for truncated, after, *_ in (parse_frames(content), read_probe(content, "uart.log", None)):
        assert "reset" in truncated.losses[0] or "end of this frame" in truncated.losses[0]
        assert truncated.tensors["output"].valid.sum() == 288
        assert np.array_equal(after.tensors["output"].values, SENT[0])


def test_buffer_that_changes_during_transfer_is_ignored():
    values, lines = generate_codes(600), []

    def write_while_the_camera_runs(line):
        lines.append(line)
        values[-1] ^= len(lines) == 4

    HostProbe(write=write_while_the_camera_runs).send_frame(input=values)
    (frame,) = parse_frames(b"".join(lines))
    assert "changed while" in frame.losses[0] and not frame.tensors["input"].valid.any()


def test_windows_accumulate_without_a_loss():
    probe, values = HostProbe(), np.arange(100, dtype=np.int16)
    probe.frame_begin(0)
    probe.window(make_probe_tensor("op001", values), 3, 7)
    probe.window(make_probe_tensor("op001", values), 196, 50)
    probe.frame_end()
    (frame,) = parse_frames(probe.log)
    tensor = frame.tensors["op001"]
    assert tensor.values[tensor.valid].tolist() == [2, 3, 4, 98, 99] and not frame.losses


def test_unterminated_line_is_emitted_in_chunks_and_the_stream_recovers(lines):
    parser = ProbeParser()
    chunks = [event for _ in range(40) for event in parser.feed(b"x" * 100_000)]
    assert list(map(len, chunks)) == [MAX_LINE_BYTES] * 3
    assert sum(isinstance(event, Frame) for event in parser.feed(b"".join(lines))) == 4


def test_printf_output_between_and_before_the_lines_is_kept(lines):
    events, _ = parse_chunks(*lines[:3], b"temperature 41\n", b"Running...", *lines[3:13])
    assert events[1:3] == ["temperature 41", "Running..."] and events[3].losses == ()


def test_only_boxes_printed_inside_a_probe_frame_belong_to_it():
    printed = b"CASE a kind=8 kept=1\n  BOX cls=0 q=63 x=1 y=2 w=3 h=4\nDONE\n"
    probe = HostProbe()
    probe.send_frame(output=SENT[0])
    content = b"".join([printed, *probe.lines[:-1], printed, probe.lines[-1], printed])
    (frame,) = parse_frames(content)
    assert [box.xywh for box in frame.boxes.boxes] == [(1, 2, 3, 4)] and frame.tensors


@pytest.mark.parametrize(
    "save",
    [
        lambda lines: b"".join(b"[2027-01-02 10:11:12.345] " + line for line in lines),
        lambda lines: b"".join(b"10:11:12.345 -> " + line[:-1] + b"\r\n" for line in lines),
        lambda lines: b"".join(b"\x1b[32mI (1) app: " + line[:-1] + b"\x1b[0m\n" for line in lines),
        lambda lines: b"".join(lines).replace(b"\n", b"\r"),
        lambda lines: b"".join(lines).decode().encode("utf-16"),
        lambda lines: b"".join(lines).decode().encode("utf-8-sig").rstrip(),
    ],
)
def test_a_log_reads_the_same_however_a_terminal_saved_it(lines, save):
    assert has_probe_lines(save(lines))
    frames = read_probe(save(lines), "uart.log", None)
    assert list(map(summarize_event, frames)) == list(
        map(summarize_event, parse_frames(b"".join(lines)))
    )
    assert len(frames) == 4 and not any(frame.losses for frame in frames)


def test_tensors_take_the_keys_of_the_open_model(lines):
    spec = TensorSpec("op257", (5, 200), INT8, Quantization.per_tensor(0.25, 0))
    frames = read_captures([("uart.log", b"".join(lines))], Signature(outputs=(spec,)))
    tensor = frames[3].tensors["op257"]
    assert np.array_equal(tensor.values, SENT[3][0]) and tensor.spec.quantization.scale == 0.5
    other = Signature(outputs=(TensorSpec("op009", (7,), INT8),))
    frame = read_probe(b"".join(lines), "uart.log", other)[0]
    assert not frame.tensors and frame.notes[0].kind is NoteKind.TENSOR_MISMATCH


def test_another_version_and_a_log_without_frames_are_refused_by_cause(lines):
    assert not has_probe_lines(b"mail me @P1 0 0 H x*12345678\n")
    newer = b"@P2 0 0 F*%08x\n" % zlib.crc32(b"@P2 0 0 F")
    assert has_probe_lines(newer)
    with pytest.raises(InspectorError, match="version 2"):
        read_probe(newer, "uart.log", None)
    with pytest.raises(InspectorError, match="no frame"):
        read_probe(lines[0], "uart.log", None)


_FIELD = st.sampled_from(["0", "1", "4", "6", "7fc00000", "ffffffff", "-1", "op001", "AAA=", "é"])


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from("HFTIDCKNBSVMXAEZ"), st.lists(_FIELD, max_size=9))))
def test_valid_lines_with_invalid_fields_do_not_raise(parts):
    content = b"".join(encode_line(n, 0, kind, *fields) for n, (kind, fields) in enumerate(parts))
    assert parse_chunks(content)[1].probe_lines == len(parts)


def test_a_recording_of_version_1_still_opens():
    """Written by the first probe.c. It is never made again: people keep their recordings."""
    content = Path(__file__).with_name("probe_v1.log").read_bytes()
    first, crash = read_probe(content, "probe_v1.log", None)
    assert first.tensors["output"].values.ravel().tolist() == list(range(-100, 100))
    assert first.checksums == {"op000": zlib.crc32(np.arange(-100, 100, dtype=np.int8))}
    assert first.boxes.boxes == (BoardBox((10, 20, 30, 40), 1, score=0.5, code=63),)
    assert first.image.pixels.tolist() == [[[255, 0, 0], [0, 0, 255]]]
    assert (first.model_crc, first.timings.spans) == (0x12345678, {"frame": 1500})
    assert crash.fault_registers == {"cfsr": 0x8200, "bfar": 0x20080000}
