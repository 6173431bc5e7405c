"""The real firmware in QEMU, wired to a live session."""

import os
import select
import subprocess
import threading
from contextlib import ExitStack, suppress
from functools import cache

from inspector.case.case import Case
from inspector.core.files import get_resource_path
from inspector.link.base import LinkSettings
from inspector.link.sources import create_link
from inspector.live.session import LiveSession
from inspector.live.sources import iter_input_tensors
from inspector.target.build import get_bundled_image_path
from inspector.target.emulate import live_board
from inspector.target.job import Boot
from tests.link.terminal import PseudoTerminal, wait_until

MODEL = get_resource_path("assets") / "teaching" / "trailcam.tflite"
IMAGE = get_resource_path("assets") / "teaching" / "scenes" / "two-hikers.jpg"


@cache
def open_teaching_case():
    return Case.open([MODEL, IMAGE, get_bundled_image_path()])


def get_convolution_index(case, position):
    return [op.index for op in case.inputs.model.operators if op.kind == "CONV_2D"][position]


class LiveRig(ExitStack):
    """Starts boards and sessions, and stops them on exit."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.lines, self.checks = [], []
        self.cable = PseudoTerminal(directory / "ttyACM0")
        self.callback(self.cable.disconnect)

    def connect(self, source=None, case=None, **options):
        link = create_link(source or str(self.cable.path), LinkSettings())
        self.session = LiveSession(
            link,
            case or open_teaching_case(),
            self.lines.extend,
            lambda _, check: self.checks.append(check),
            **options,
        )
        self.session.start(self.directory / "recording.log")
        self.callback(self.session.stop)
        return self.session

    def start_board(self, uart=None, case=None, serial="stdio", **boot_options):
        """Start QEMU with its UART on `uart`, by default the board's end of the cable."""
        case, uart = (
            case or open_teaching_case(),
            self.cable.board_descriptor if uart is None else uart,
        )
        options = Boot(**{"pause_ms": 0} | boot_options)
        command = self.enter_context(
            live_board(
                case.inputs.model,
                list(iter_input_tensors(case)),
                case.pipeline,
                options,
                serial=serial,
            )
        )
        process = subprocess.Popen(
            command, bufsize=0, stdin=uart, stdout=uart, stderr=subprocess.DEVNULL
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def start_board_with_relay(
        self, transform_line, transform_request=lambda line: line, **boot_options
    ):
        """Pass each of the board's lines through `transform_line`; return a function to stop it."""
        process = self.start_board(subprocess.PIPE, **boot_options)

        board, partial_line = self.cable.board_descriptor, b""

        def run_relay():
            nonlocal partial_line
            while True:
                ready = select.select([board, process.stdout], [], [])[0]
                if process.stdout in ready:
                    if not (data := process.stdout.read(1 << 16)):
                        return
                    *lines, partial_line = (partial_line + data).split(b"\n")
                    for line in lines:
                        self.cable.send(transform_line(line + b"\n"))
                if board in ready:
                    with suppress(BrokenPipeError):
                        process.stdin.write(transform_request(os.read(board, 4096)))

        thread = threading.Thread(target=run_relay, daemon=True)
        thread.start()

        def stop_board():
            process.kill()
            thread.join()

        self.callback(stop_board)
        return stop_board

    def wait_for_checks(self, count):
        wait_until(lambda: len(self.checks) >= count, 200)
        return self.checks[:count]

    def get_annotations(self):
        return "\n".join(line.text for line in self.lines if line.is_annotation)
