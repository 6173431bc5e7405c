"""Starting QEMU's Cortex-M55 board, mps3-an547."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

from inspector.core.errors import InspectorError

DDR_ADDRESS = 0x6000_0000
DDR_BYTES = 0x1000_0000
"""The load address of a job, and the size of the memory that the firmware uses there."""

_PROGRAM = "qemu-system-arm"
_INSTALL_COMMANDS = {
    "win32": "winget install SoftwareFreedomConservancy.QEMU",
    "darwin": "brew install qemu",
}
_POLL_INTERVAL_S = 0.05


def find_qemu() -> str:
    """Return the QEMU executable: INSPECTOR_QEMU if it is set, or else the one on PATH."""
    configured = os.environ.get("INSPECTOR_QEMU")
    # The Windows installer does not add its directory to PATH.
    directories = [*os.get_exec_path(), str(Path(os.environ.get("PROGRAMFILES", "/opt"), "qemu"))]
    program = shutil.which(configured or _PROGRAM, path=os.pathsep.join(directories))
    if program is None:
        install_command = _INSTALL_COMMANDS.get(sys.platform, "sudo apt install qemu-system-arm")
        raise InspectorError(
            f"QEMU was not found as {configured or _PROGRAM}; install it with `{install_command}`, "
            "or set INSPECTOR_QEMU to the program's path."
        )
    return program


def is_qemu_installed() -> bool:
    try:
        find_qemu()
    except InspectorError:
        return False
    return True


@cache
def _supports_user_networking(program: str) -> bool:
    """Return whether `program` has libslirp, which provides the `user` network backend."""
    result = run_until_exit([program, "-machine", "none", "-netdev", "help"], 30, lambda _: None)
    return b"user" in result.stdout.split()


def build_qemu_command(image: Path, *, serial: str = "stdio", job: Path | None = None) -> list[str]:
    """Return the command line that runs any ELF on this board, with instruction counting.

    `serial` is UART0's backend, in QEMU's syntax: `stdio`, `pty`, a terminal's path, or
    `tcp:127.0.0.1:PORT,server=on`. Semihosting is always enabled: writes to `:tt` go to stdout,
    and SYS_WRITE0 to stderr.
    """
    program = find_qemu()
    command = [program, "-machine", "mps3-an547", "-display", "none", "-monitor", "none"]
    # Both isolate the guest from every network. With "none", QEMU warns that the NIC has no peer.
    nic = "user,restrict=on" if _supports_user_networking(program) else "none"
    command += ["-nic", nic, "-icount", "shift=0", "-serial", serial]
    command += ["-semihosting-config", "enable=on,target=native", "-kernel", str(image.absolute())]
    if job is not None:
        escaped = str(job.absolute()).replace(",", ",,")
        command += ["-device", f"loader,file={escaped},addr={DDR_ADDRESS:#x},force-raw=on"]
    return command


def run_until_exit(
    command: list[str], timeout: float, on_output: Callable[[bytes], None]
) -> subprocess.CompletedProcess[bytes]:
    """Run `command` until it exits. The process is always terminated before this call returns.

    `watch` receives new output several times a second, and may raise to stop the run.
    `timeout` is the maximum number of seconds without output.
    """
    # Output goes to files, because Windows has no non-blocking read from a pipe.
    with tempfile.TemporaryDirectory() as directory:
        stdout_path, stderr_path = Path(directory, "stdout"), Path(directory, "stderr")
        with (
            stdout_path.open("wb") as stdout,
            stderr_path.open("wb") as stderr,
            stdout_path.open("rb") as log,
        ):
            process = start_process(command, stdout.fileno(), stderr.fileno())
            try:
                status = _wait_for_exit(process, log.read, timeout, on_output)
            finally:
                process.kill()
                process.wait()
        return subprocess.CompletedProcess(
            command, status, stdout_path.read_bytes(), stderr_path.read_bytes()
        )


def start_process(command: list[str], stdout: int, stderr: int) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise InspectorError(
            f"Cannot start {command[0]}: {error.strerror}; install QEMU again."
        ) from error


def _wait_for_exit(
    process: subprocess.Popen[bytes],
    read: Callable[[], bytes],
    timeout: float,
    on_output: Callable[[bytes], None],
) -> int:
    last_output_time = time.monotonic()
    while True:
        try:
            return process.wait(_POLL_INTERVAL_S)
        except subprocess.TimeoutExpired:
            chunk = read()
        on_output(chunk)
        if chunk:
            last_output_time = time.monotonic()
        elif time.monotonic() - last_output_time > timeout:
            raise InspectorError(
                f"QEMU timed out: no firmware output for timeout={timeout:g} s; "
                "try again when this computer is less busy."
            )
