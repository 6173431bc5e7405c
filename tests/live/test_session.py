"""A live session with the real firmware in QEMU, through pyserial and through TCP."""

import random
import re
import socket
import subprocess
import time
from dataclasses import replace
from itertools import count
from zlib import crc32

import numpy as np
import pytest

from inspector.captures.probe.protocol import FrameContent, encode_line
from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.case.input_file import create_input_file
from inspector.live.checks import FrameChecker
from inspector.live.sources import iter_input_tensors
from inspector.sim import simulate
from inspector.target.build import get_bundled_image_path
from testkit.host_probe import HostProbe, make_probe_tensor
from testkit.npu_board import create_compiled_model
from tests.link.terminal import wait_until
from tests.live.emulated_session import MODEL, get_convolution_index, open_teaching_case


def get_statuses(checks):
    return [check.status for check in checks]


def test_frames_from_a_serial_port_are_checked_and_the_recording_opens(rig):
    session = rig.connect()
    rig.start_board(frames=2)
    checks = rig.wait_for_checks(2)
    assert get_statuses(checks) == ["match"] * 2 and "51 exact" in checks[1].message
    assert (session.parser.counters.lost, session.parser.counters.damaged) == (0, 0)
    assert list(session.timeline.box_counts) == [2, 2] and session.timeline.unit == "instructions"
    recorded = Case.open([MODEL, session.connection.recorder.path]).inputs
    key = recorded.signature.outputs[0].key
    expected = simulate(recorded.model, next(iter_input_tensors(open_teaching_case())))[key]
    assert recorded.frame_count == 2
    assert np.array_equal(recorded.get_frame(1).tensors[key].values, expected)


def test_qemus_own_pseudo_terminal_is_joined_while_the_board_runs(rig):
    qemu = rig.start_board(subprocess.PIPE, serial="pty")
    rig.connect(re.search(r"/dev/\S+", qemu.stdout.readline().decode())[0])
    wait_until(lambda: "match" in get_statuses(rig.checks))
    assert rig.session.find_faulty_layer().verdict == "healthy"


def test_semihosting_over_tcp_keeps_a_frame_truncated_by_the_peer(rig):
    with socket.create_server(("127.0.0.1", 0)) as server:
        session = rig.connect(f"tcp:127.0.0.1:{server.getsockname()[1]}")
        qemu = rig.start_board(subprocess.PIPE, semihosting=True, frames=2, first_input=False)
        log = qemu.stdout.readall()
        with server.accept()[0] as peer:
            peer.sendall(log[: log.rindex(b" D ") - 500])
    session.wait()
    assert get_statuses(rig.checks) == ["match", "incomplete"]
    assert session.parser.counters.bytes == log.rindex(b" D ") - 500


def test_any_chunking_with_noise_and_an_endless_line_between_loses_nothing(rig):
    rng = random.Random(1)

    def split_line(line):
        cut = rng.randrange(len(line))
        rig.cable.send(b"x" * 1_200_000 * (b" F " in line) + rng.randbytes(3) + line[:cut])
        time.sleep(0.0005)
        return line[cut:]

    session = rig.connect()
    rig.start_board_with_relay(split_line, frames=1, first_input=False)
    assert get_statuses(rig.wait_for_checks(1)) == ["match"] and session.parser.counters.lost == 0
    assert max(len(line.text) for line in rig.lines) < 2100


def test_a_lost_data_line_makes_the_frame_incomplete(rig):
    data_lines = count()

    def drop_one_line(line):
        return b"" if b" D " in line and next(data_lines) == 3 else line

    session = rig.connect()
    rig.start_board_with_relay(drop_one_line, frames=2, first_input=False)
    incomplete, complete = rig.wait_for_checks(2)
    assert (incomplete.status, incomplete.layer, complete.status) == ("incomplete", None, "match")
    assert (
        ~incomplete.analysis.outputs[0].valid
    ).sum() == 144 and session.parser.counters.lost == 1


def test_a_frame_joined_halfway_is_kept_but_not_counted(rig):
    numbers = count()
    session = rig.connect(max_frame_count=1)
    rig.start_board_with_relay(
        lambda line: line if next(numbers) > 30 else b"", frames=3, first_input=False
    )
    session.wait()
    assert get_statuses(rig.checks) == ["incomplete", "match"] and session.parser.counters.lost == 0


def test_a_reset_in_mid_tensor_and_an_unplug_are_both_survived(rig):
    session, numbers = rig.connect(), count()
    stop_board = rig.start_board_with_relay(lambda line: line if next(numbers) < 100 else b"")
    wait_until(lambda: session.parser.counters.probe_lines == 100)
    stop_board()
    rig.start_board(frames=1).wait()
    truncated, complete = rig.wait_for_checks(2)
    assert (
        "reset" in truncated.message and not truncated.analysis.frame.tensors["input"].is_complete
    )

    rig.cable.disconnect()
    wait_until(lambda: session.connection.state == "waiting")
    rig.cable.connect()
    wait_until(lambda: session.connection.state == "connected")
    rig.start_board(frames=1)
    assert get_statuses([truncated, complete, rig.wait_for_checks(3)[2]]) == [
        "incomplete",
        "match",
        "match",
    ]


def test_frames_are_still_checked_on_a_full_disk(rig):
    (rig.directory / "recording.log").symlink_to("/dev/full")
    rig.connect()
    rig.start_board(frames=1)
    assert (
        get_statuses(rig.wait_for_checks(1)) == ["match"]
        and "No space left" in rig.get_annotations()
    )


@pytest.mark.parametrize(
    ("fault", "sentence"),
    [
        ("nocp", r"in use_helium_while_disabled \(fault.c:\d+\).*Helium.*CPACR"),
        ("bus", r"in write_past_dtcm \(fault.c:\d+\), with LR in \w+ \(\w+.c:\d+\).*0x20080000"),
        ("stack", r"stack overflowed"),
    ],
)
def test_a_cpu_fault_is_explained(rig, fault, sentence):
    rig.connect()
    rig.start_board(provoke=fault)
    (check,) = rig.wait_for_checks(1)
    assert check.status == "crashed" and re.search(sentence, check.message)


def test_a_fault_that_the_firmware_prints_itself_is_explained_too(rig):
    pc = open_teaching_case().inputs.elf.get_symbol("write_past_dtcm").address
    rig.connect()
    rig.cable.send(b"HardFault!\r\nPC = 0x%08X\r\nR0 = 0x00000000\r\nCFSR = 0x02000000\r\n" % pc)
    wait_until(lambda: "divided by zero" in rig.get_annotations())
    assert f"0x{pc:08X} is in write_past_dtcm (fault.c:" in rig.get_annotations()


def test_wrong_boxes_are_a_mismatch_and_are_rechecked_under_other_settings(rig):
    def move_box(line):
        _, number, frame, kind, *fields = line[:-10].decode().split()
        if kind != "B":
            return line
        return encode_line(int(number, 16), int(frame, 16), "B", 0x3F800000, *fields[1:])

    session = rig.connect()
    rig.start_board_with_relay(move_box, frames=1, first_input=False)
    assert get_statuses(rig.wait_for_checks(1)) == ["mismatch"]
    session.set_case(open_teaching_case().edit({"head.kind": "classes"}))
    wait_until(lambda: session.statuses == ["unchecked"])


def test_another_model_and_another_firmware_are_warned_of_once(rig):
    elf = get_bundled_image_path().read_bytes().replace(b"m55-", b"old-")
    files = [
        create_input_file("new.tflite", MODEL.read_bytes() + bytes(4)),
        create_input_file("old.elf", elf),
    ]
    rig.connect(case=Case().with_files(files))
    rig.start_board(provoke="bus", provoke_after=1)
    assert "write_past_dtcm" not in rig.wait_for_checks(2)[1].message
    assert [rig.get_annotations().count(f"is not {file.name}") for file in files] == [1, 1]


def test_a_board_that_accepts_no_requests_gets_the_checksum_verdict(rig):
    layer = get_convolution_index(open_teaching_case(), 4)
    rig.connect(case=Case.open([MODEL]))
    rig.start_board(frames=2, corrupt_layer=layer, parts=FrameContent.CHECKSUMS)
    assert [(check.status, check.layer) for check in rig.wait_for_checks(2)] == [
        ("mismatch", layer)
    ] * 2


def test_a_board_that_prints_only_box_lines_gives_frames(rig):
    session = rig.connect(case=Case())
    rig.cable.send(b"CASE a kind=8 kept=1\n  BOX cls=0 q=63 x=0 y=0 w=190 h=190\nDONE\n")
    assert get_statuses(rig.wait_for_checks(1)) == ["unchecked"]
    assert session.frames[0].boxes.boxes[0].xywh == (0, 0, 190, 190)


def test_a_board_that_runs_the_compiled_form_is_checked_against_its_source(rig):
    healthy = analyse(open_teaching_case())
    spec, codes = healthy.outputs[0].spec, healthy.outputs[0].values
    deployed = create_compiled_model(
        healthy.case.inputs.signature.inputs, [replace(spec, shape=(1, 336, 7))]
    )
    probe, transposed = HostProbe(), codes.transpose(0, 2, 1).copy()
    probe.frame_begin(crc32(deployed.content))
    probe.tensor(make_probe_tensor("output", transposed, spec.quantization.scale, -128))
    probe.boxes(0, len(healthy.detections.boxes))
    for box in healthy.detections.boxes:
        probe.box(box.xywh, box.class_index, box.score)
    probe.frame_end()
    rig.connect(case=Case.open([MODEL]).with_files([deployed]))
    rig.cable.send(probe.log)
    (check,) = rig.wait_for_checks(1)
    assert (check.status, check.warnings) == ("match", ())


def test_an_exception_in_the_checker_is_reported_as_a_failure(rig, monkeypatch):
    monkeypatch.setattr(FrameChecker, "check_frame", lambda *_: 1 / 0)
    session = rig.connect()
    rig.cable.send(b"DONE\n")
    session.wait()
    assert "ZeroDivisionError" in session.connection.error_message
