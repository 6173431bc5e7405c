import os
import signal
import stat
import subprocess
import sys

import pytest

from inspector.core import limits
from inspector.core.errors import InspectorError
from inspector.core.files import open_atomic, read_bytes, write_bytes


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "kept"
    path.write_bytes(b"old")
    with pytest.raises(InspectorError, match="No space"), open_atomic(path) as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert [(entry.name, entry.read_bytes()) for entry in tmp_path.iterdir()] == [("kept", b"old")]


def test_a_file_past_its_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(limits.FILE_BYTES.maximum + 1)
    with pytest.raises(InspectorError, match="huge has 2,147,483,649 bytes, over the limit"):
        read_bytes(tmp_path / "huge")


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_open_atomic_sets_the_mode_before_the_first_write(tmp_path, mode):
    (path := tmp_path / "bug.m55case").write_bytes(b"old")
    path.chmod(mode)
    with open_atomic(path) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == mode
    assert stat.S_IMODE(path.stat().st_mode) == mode


def test_a_temporary_file_is_removed_only_after_its_writer_is_killed(tmp_path):
    path = tmp_path / "bug [1].m55case"
    script = (
        "import sys, pathlib; from inspector.core.files import open_atomic\n"
        "with open_atomic(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, path], **pipes) as writer:
        writer.stdout.readline()
        write_bytes(path, b"first")
        assert len(list(tmp_path.iterdir())) == 2
        writer.send_signal(signal.SIGKILL)
    write_bytes(path, b"second")
    assert list(tmp_path.iterdir()) == [path]
