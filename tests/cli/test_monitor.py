import json
import os
import select
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from inspector.case.analysis import analyse_frame
from inspector.case.case import Case
from inspector.case.layer_comparison import compare_frame_layers
from inspector.demo.lessons.faults import get_live_recording_path
from inspector.target.build import get_bundled_image_path
from tests.link.terminal import PseudoTerminal, wait_until
from tests.live.emulated_session import IMAGE, MODEL, get_convolution_index, open_teaching_case

EMULATOR_ARGUMENTS = ["emulator", "--model", MODEL, "--image", IMAGE]


@pytest.fixture
def run_inspector(tmp_path):
    def start(*arguments):
        command = [sys.executable, "-c", "from inspector.cli import main; main()", *arguments]
        home = {"XDG_DATA_HOME": str(tmp_path), "HOME": str(tmp_path)}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, env=os.environ | home, text=True, **pipes)

    def run(*arguments, stdin_text=None):
        process = start(*arguments)
        return *process.communicate(stdin_text), process.returncode

    run.start = start
    return run


def test_a_recording_of_the_emulator_decodes_and_replays(run_inspector, tmp_path):
    recording = tmp_path / "run 1.log"
    output, _, status = run_inspector(
        "monitor", *EMULATOR_ARGUMENTS, "--frames=2", "--record", recording, "--json"
    )
    live = json.loads(output)
    assert [frame["check"] for frame in live["frames"]] == ["match"] * 2 and status == 0
    decoded = json.loads(run_inspector("decode", recording, "--model", MODEL, "--json")[0])
    assert decoded["frames"][1]["board_boxes"] == [
        box | {"image_xywh": None} for box in live["frames"][1]["board_boxes"]
    ]
    output, _, _ = run_inspector(
        "monitor", f"replay:{recording}", "--baud=9000000", "--model", MODEL
    )
    assert output.count(", match: 2 boxes") >= 2


def test_the_faulty_layer_is_reported_with_status_1_and_again_from_the_recording(
    run_inspector, tmp_path
):
    layer = get_convolution_index(open_teaching_case(), 3)
    output, _, status = run_inspector(
        "monitor",
        *EMULATOR_ARGUMENTS,
        f"--corrupt-layer={layer}",
        "--find-layer",
        "--record",
        tmp_path / "search.log",
    )
    assert f"Layer {layer} (CONV_2D) is faulty" in output and status == 1
    inputs = Case.open([MODEL, IMAGE, tmp_path / "search.log"]).inputs
    frames = map(inputs.get_frame, range(inputs.frame_count))
    (search,) = (frame for frame in frames if f"op{layer:03d}" in frame.tensors)
    assert compare_frame_layers(analyse_frame(open_teaching_case(), search)).layers[
        layer
    ].candidate_layers == (layer,)
    output, _, status = run_inspector(
        "monitor", *EMULATOR_ARGUMENTS, f"--corrupt-layer={layer}", "--stop-at-mismatch", "--json"
    )
    assert [frame["layer"] for frame in json.loads(output)["frames"]] == [layer] and status == 1


def test_standard_input_is_shown_without_its_escapes(run_inspector):
    output, _, status = run_inspector(
        "monitor", "-", stdin_text="\x1b[31mred\x1b]0;title\x07\nlast"
    )
    assert output.splitlines()[:2] == ["red", "last"] and status == 3


def test_a_users_own_elf_runs_in_qemu(run_inspector):
    output, error, status = run_inspector("monitor", f"qemu:{get_bundled_image_path()}")
    assert "no job has been loaded" in output and "status 2" in error and status == 2


def test_displayed_lines_are_recorded_before_a_kill(run_inspector, tmp_path):
    with run_inspector.start("monitor", "-", "--record", tmp_path / "run.log") as process:
        print("one\ntwo", end="", file=process.stdin, flush=True)
        assert process.stdout.readline() == "one\n"
        process.kill()
    assert (tmp_path / "run.log").read_text() == "one\ntwo"


def test_an_unusable_source_is_one_sentence_and_status_2(run_inspector, tmp_path):
    output, error, status = run_inspector("monitor", tmp_path / "absent")
    assert (output, error.count("\n"), status) == ("", 1, 2)


def test_qemu_does_not_outlive_a_killed_monitor(run_inspector):
    def is_running(pid):
        with suppress(OSError):
            return " Z " not in Path(f"/proc/{pid}/stat").read_text()

    with run_inspector.start("monitor", *EMULATOR_ARGUMENTS) as process:
        assert "has started" in process.stdout.readline()
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        assert children and all(map(is_running, children))
        process.kill()
    wait_until(lambda: not any(map(is_running, children)))


def test_an_interrupted_search_is_undecided(run_inspector, tmp_path):
    cable = PseudoTerminal(tmp_path / "ttyACM0")
    with run_inspector.start("monitor", cable.path, "--model", MODEL, "--find-layer") as process:
        wait_until(lambda: select.select([cable.board_descriptor], [], [], 0)[0])
        process.terminate()
        assert process.wait() == 3
    cable.disconnect()


def test_a_log_from_powershell_gives_the_same_frames(run_inspector, tmp_path):
    log = get_live_recording_path().read_text()
    results = []
    for encoding in ("utf-8", "utf-16"):
        (path := tmp_path / f"{encoding}.log").write_text(log, encoding, newline="\r\n")
        os.utime(path, (0, 0))
        results.append(json.loads(run_inspector("monitor", path, "--model", MODEL, "--json")[0]))
    assert results[0] == results[1] and results[0]["probe_lines"] == log.count("@P1")
