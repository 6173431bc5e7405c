"""Exit statuses of internal errors and closed pipes, measured on a real process."""

import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from inspector.live.checks import FrameChecker
from tests.cli.runner import DEMO_DIRECTORY, MODEL, run_cli

SCRIPT = """\
import os, sys, threading
from inspector.cli import main
from inspector.cli.commands import cost
from inspector.evaluate.parallel import map_in_order

def parse_value(text):
    return int(text)

def parse_captured_text():
    parse_value(os.environ["CAPTURED_TEXT"])

def raise_chained():
    try:
        parse_captured_text()
    except ValueError as error:
        raise EOFError(str(error)) from error

def exhaust_memory():
    bytearray(1 << 60)

def fail_on_thread():
    thread = threading.Thread(target=parse_captured_text)
    thread.start()
    thread.join()
    sys.exit(1)

def fail_in_process():
    list(map_in_order(parse_value, ["1", "2", os.environ["CAPTURED_TEXT"]], 3, 2))

def exit_if_nonzero(status):
    if status:
        os._exit(status)

def terminate_process():
    list(map_in_order(exit_if_nonzero, [0, 9, 9], 3, 2))

if __name__ == "__main__":
    cost.command.callback = lambda **_: globals()[sys.argv[1]]()
    main(["cost", sys.argv[2]])
"""


@pytest.fixture
def environment(tmp_path):
    variables = {"XDG_STATE_HOME": str(tmp_path / "state"), "CAPTURED_TEXT": "password=hunter2"}
    variables |= {"INSPECTOR_DEBUG": "", "PYTHONPATH": str(Path(__file__).parents[2])}
    return os.environ | variables


def run_failing_command(function_name, tmp_path, environment):
    script = tmp_path / "failing_command.py"
    script.write_text(SCRIPT)
    command = [sys.executable, script, function_name, MODEL]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("function_name", "expected_cause", "expected_frame"),
    [
        ("parse_captured_text", "ValueError", "parse_value"),
        ("raise_chained", "EOFError", "parse_value"),
        ("exhaust_memory", "out of memory", "exhaust_memory"),
        ("fail_on_thread", "ValueError", "parse_value"),
        ("fail_in_process", "ValueError", "parse_value"),
        ("terminate_process", "--workers 1", "terminate_process"),
    ],
)
def test_internal_error_exits_70_and_logs_no_captured_data(
    function_name, expected_cause, expected_frame, tmp_path, environment
):
    result = run_failing_command(function_name, tmp_path, environment)
    assert (result.returncode, result.stdout) == (70, "")
    match = re.fullmatch(r"Internal error \((.+)\); attach (.+) to a bug report\.\n", result.stderr)
    assert expected_cause in match[1]
    assert Path(match[2]).parent == tmp_path / "state" / "m55-inspector" / "log"
    log = Path(match[2]).read_text()
    assert f", in {expected_frame}\n" in log
    assert all(f"{name} {version(name)}\n" in log for name in ("m55-inspector", "numpy"))
    assert "hunter2" not in log + result.stderr


def test_monitor_exits_70_if_its_checking_thread_fails(monkeypatch):
    monkeypatch.delenv("INSPECTOR_DEBUG")
    monkeypatch.setattr(FrameChecker, "check_frame", lambda *_: int("hunter2"))
    result = run_cli(
        "monitor", f"replay:{DEMO_DIRECTORY / 'live-board.log'}", "--baud", 10**8, "--frames", 1
    )
    assert result.status == 70 and "hunter2" not in result.out
    assert re.fullmatch(r"Internal error \(ValueError\); attach .+ to a bug report\.\n", result.err)


def test_unwritable_log_directory_still_exits_70(tmp_path, environment):
    (tmp_path / "state").write_text("a file, not a directory")
    result = run_failing_command("parse_captured_text", tmp_path, environment)
    assert result.returncode == 70
    assert result.stderr == (
        "Internal error (ValueError); the log file cannot be written (Not a directory).\n"
    )


@pytest.mark.parametrize(
    ("arguments", "closed_stream", "expected_status"),
    [
        (["--help"], "stdout", 141),
        (["cost", "--help"], "stdout", 141),
        (["cost", MODEL, "--json"], "stdout", 141),
        (["cost", "missing.tflite"], "stderr", 2),
    ],
)
def test_closed_pipe_is_not_an_internal_error(
    arguments, closed_stream, expected_status, tmp_path, environment
):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "wb") as pipe:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, closed_stream: pipe}
        command = [sys.executable, "-m", "inspector", *arguments]
        result = subprocess.run(command, env=environment, **streams)
    assert result.returncode == expected_status
    assert not (result.stdout or result.stderr or (tmp_path / "state").exists())
