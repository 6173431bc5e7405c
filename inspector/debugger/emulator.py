"""The emulated board, behind QEMU's GDB server."""

import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from inspector.captures.probe.protocol import FrameContent
from inspector.case.case import Case
from inspector.core.errors import InspectorError, LinkError
from inspector.live.sources import iter_input_tensors
from inspector.target.emulate import live_board
from inspector.target.job import Boot
from inspector.target.qemu import start_process

_HOST = "127.0.0.1"
_START_TIMEOUT_S = 30.0
DEFAULT_BOOT = Boot(pause_ms=0, parts=FrameContent.NOTHING, first_input=False)


@contextmanager
def serve_qemu(command: Sequence[str]) -> Iterator[str]:
    """Start QEMU halted at reset, and yield the address of its GDB server."""
    with socket.create_server((_HOST, 0)) as placeholder:
        port = placeholder.getsockname()[1]
    command = [*command, "-S", "-gdb", f"tcp:{_HOST}:{port}"]
    process = start_process(command, subprocess.DEVNULL, subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not _is_listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise LinkError("QEMU did not start its GDB server; check that it is 7.2 or later.")
            time.sleep(0.02)
        yield f"{_HOST}:{port}"
    finally:
        process.kill()
        process.wait()


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((_HOST, port)) == 0


@contextmanager
def serve_emulated_board(case: Case, boot: Boot = DEFAULT_BOOT) -> Iterator[str]:
    """Run the case's model on its first image or clip, and yield the GDB server's address."""
    values = next(iter_input_tensors(case), None)
    if values is None:
        raise InspectorError("The emulated board needs an input; add an image (--image).")
    model = case.inputs.require_model()
    with (
        live_board(model, [values], case.pipeline, boot, serial="null") as command,
        serve_qemu(command) as address,
    ):
        yield address
