"""`monitor` exits with 0 only if everything that it received was checked and passed."""

import os
import random
import subprocess
import sys

import pytest

from inspector.captures.probe.protocol import FrameContent
from inspector.case.analysis import analyse
from testkit.host_probe import HostProbe, make_probe_tensor
from tests.cli.runner import run_cli
from tests.link.terminal import PseudoTerminal, wait_until
from tests.live.emulated_session import MODEL, open_teaching_case

ANALYSIS = analyse(open_teaching_case())
OUTPUT = ANALYSIS.outputs[0]
BOXES = ANALYSIS.detections.boxes
GARBAGE = random.Random(1).randbytes(2000) + b"\n"
UNKNOWN_RESULT = b"found person score=0.81 x=10 y=20 w=30 h=40\n"


@pytest.fixture(autouse=True)
def recordings_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("inspector.link.recorder.get_recordings_directory", lambda: tmp_path)


def build_frames(*box_lists):
    """The probe lines of one frame for each list of boxes. None sends no boxes."""
    probe, frames = HostProbe(), []
    quantization = OUTPUT.spec.quantization
    for boxes in box_lists:
        probe.lines.clear()
        probe.frame_begin(0)
        probe.tensor(
            make_probe_tensor("output", OUTPUT.values, quantization.scale, quantization.zero_point)
        )
        if boxes is not None:
            probe.boxes(0, len(boxes))
            for box in boxes:
                probe.box(box.xywh, box.class_index, box.score)
        probe.frame_end()
        frames.append(list(probe.lines))
    return frames


def monitor_log(tmp_path, lines, *flags):
    (path := tmp_path / "board.log").write_bytes(b"".join(lines))
    os.utime(path, (0, 0))
    return run_cli("monitor", path, "--model", MODEL, *flags)


@pytest.mark.parametrize(
    ("build_log", "expected_reason"),
    [
        (lambda a, b: [b"booting\n"], "No frame was received"),
        (lambda a, b: a + b[:-3], "1 frame arrived incomplete"),
        (lambda a, b: a[3:] + b, "1 frame arrived incomplete"),
        (lambda a, b: [*a, b[0][:10]], "middle of a probe line"),
        (lambda a, b: [*a, b"@P1 7 0 damaged*00000000\n", *b], "1 probe line did not arrive"),
        (lambda a, b: [*a, *b, GARBAGE], "could not be read as text"),
    ],
)
def test_a_defective_log_is_undecided(tmp_path, build_log, expected_reason):
    result = monitor_log(tmp_path, build_log(*build_frames(BOXES, BOXES)), "--json")
    assert (result.status, result.json["verdict"]) == (3, "undecided")
    assert expected_reason in " ".join(result.json["reasons"])


@pytest.mark.parametrize(("requested_count", "expected_status"), [(2, 0), (3, 3)])
def test_all_requested_frames_must_arrive(tmp_path, requested_count, expected_status):
    first, second = build_frames(BOXES, BOXES)
    result = monitor_log(tmp_path, first + second, "--frames", requested_count)
    assert result.status == expected_status


def test_the_summary_counts_every_status_worst_first(tmp_path):
    match, unchecked, mismatch, last = build_frames(BOXES, None, [], BOXES)
    assert monitor_log(tmp_path, match + unchecked).status == 3
    result = monitor_log(tmp_path, match + unchecked + mismatch + last[:-3])
    assert result.status == 1
    assert "Faulty. 4 frames: 1 mismatch, 1 incomplete, 1 unchecked, 1 match." in result.out


def test_an_unparsed_result_prevents_a_pass_on_checksums(tmp_path):
    probe, tensors = HostProbe(), ANALYSIS.simulate_layers()
    probe.listen(tensors["input"].copy(), FrameContent.INPUT | FrameContent.CHECKSUMS)
    probe.next()
    probe.frame_begin(0)
    for key, values in tensors.items():
        probe.offer(1 if key == "input" else 2, make_probe_tensor(key, values))
    probe.frame_end()
    assert monitor_log(tmp_path, probe.lines).status == 0
    result = monitor_log(tmp_path, [*probe.lines[:-1], UNKNOWN_RESULT, probe.lines[-1]])
    assert result.status == 3 and "looks like a result" in result.out


@pytest.mark.parametrize("position", [0, 1, -1, 99])
def test_an_unparsed_result_prevents_a_pass_on_printed_boxes(tmp_path, position):
    values = ", ".join(map(str, OUTPUT.values.ravel()))
    lines = [f"output: {values}\n".encode()]
    for box in BOXES:
        x, y, width, height = map(int, box.xywh)
        text = f"BOX cls={box.class_index} q={box.code} x={x} y={y} w={width} h={height}\n"
        lines.append(text.encode())
    lines.append(b"DONE\n")
    assert monitor_log(tmp_path, lines).status == 0
    lines.insert(position, UNKNOWN_RESULT)
    assert monitor_log(tmp_path, lines).status == 3


@pytest.mark.parametrize(
    ("build_stream", "expected_status", "expected_counts"),
    [
        (lambda a, b, c: a[3:] + b + c, 0, {"incomplete": 1, "match": 2}),
        (lambda a, b, c: a + b[:-3], 3, {"incomplete": 1, "match": 1}),
        (lambda a, b, c: [GARBAGE], 3, {}),
    ],
    ids=["connected-mid-frame", "unplugged-mid-frame", "wrong-baud"],
)
def test_the_status_on_a_serial_port(tmp_path, build_stream, expected_status, expected_counts):
    cable, recording = PseudoTerminal(tmp_path / "ttyACM0"), tmp_path / "recording.log"
    content = b"".join(build_stream(*build_frames(BOXES, BOXES, BOXES)))
    command = [sys.executable, "-m", "inspector", "monitor", cable.path, "--model", MODEL]
    command += ["--frames=2", "--record", recording]
    environment = os.environ | {"XDG_DATA_HOME": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, bufsize=0) as process:
        try:
            wait_until(recording.exists)
            cable.send(content)
            wait_until(lambda: recording.stat().st_size == len(content))
            if expected_status:
                while expected_counts and b", match:" not in process.stdout.readline():
                    assert process.poll() is None
                cable.disconnect()
                process.terminate()
            output = process.communicate(timeout=60)[0].decode()
        finally:
            process.kill()
            cable.disconnect()
    assert process.returncode == expected_status
    assert ", ".join(f"{count} {mark}" for mark, count in expected_counts.items()) in output


def test_a_tflm_release_build_is_named_and_not_called_faulty(corpus):
    log, model = corpus / "tflm/release-build.log", corpus / "models/yolo_lc_192.tflite"
    result = run_cli("monitor", log, "--model", model, "--json")
    assert result.json["frame_counts"]["mismatch"] == 0
    assert "TF_LITE_STRIP_ERROR_STRINGS" in result.json["frames"][-1]["message"]
