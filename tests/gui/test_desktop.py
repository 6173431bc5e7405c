"""Runs the installed command on a real X server, driven by key presses."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from inspector.case.case import Case
from inspector.demo.injection.captures import create_fault_captures
from tests.cli.runner import MODEL, SCENE, run_cli


@pytest.fixture
def x11_environment(tmp_path):
    """The environment variables for a 1366×768 Xvfb display."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1366x768x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        display = f":{int(server.stdout.readline())}"
        yield os.environ | {
            "DISPLAY": display,
            "QT_QPA_PLATFORM": "xcb",
            "XDG_CONFIG_HOME": str(tmp_path),
        }
        server.terminate()


def test_a_case_is_saved_and_closed_with_the_keyboard_alone(x11_environment, tmp_path):
    def run_xdotool(*arguments):
        return subprocess.run(
            ["xdotool", *arguments], env=x11_environment, capture_output=True, text=True
        ).stdout

    def find_windows(title):
        return run_xdotool("search", "--onlyvisible", "--name", title).split()

    def send_keys_until(title, arguments, is_done):
        """Retry until `is_done`: without a window manager, focus is set manually and may lag."""
        deadline = time.monotonic() + 90
        while not is_done():
            assert time.monotonic() < deadline, (title, arguments)
            for window_id in find_windows(title)[:1]:
                run_xdotool("windowfocus", window_id, "sleep", "0.3", *arguments)
            time.sleep(0.3)

    (board,) = create_fault_captures(Case.open([MODEL, SCENE]), 0, "input-bgr")
    (tmp_path / board.name).write_bytes(board.content)
    command = [sys.executable, "-m", "inspector", MODEL, SCENE, board.name]
    with subprocess.Popen(
        command, env=x11_environment, cwd=tmp_path, stderr=subprocess.PIPE
    ) as app:
        try:
            send_keys_until("M55 Inspector", ["key", "ctrl+s"], lambda: find_windows("^Save"))
            send_keys_until("^Save the", ["key", "Return"], lambda: find_windows("^case.m55case"))
            send_keys_until("^case.m55case", ["key", "ctrl+q"], lambda: app.poll() is not None)
        finally:
            app.kill()
        assert app.wait() == 0 and b"Traceback" not in app.stderr.read()
    verdict = run_cli("diagnose", tmp_path / "case.m55case", "--json").json
    assert [finding["cause"] for finding in verdict["findings"]] == ["input-bgr"]
