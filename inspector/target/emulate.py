"""Running a model on the emulated Cortex-M55: for one frame, or as a live board."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

from inspector.captures.probe.protocol import LINE_PREFIX, FrameContent
from inspector.captures.probe.reader import read_probe
from inspector.core.errors import InspectorError
from inspector.core.files import write_bytes
from inspector.core.frame import Frame
from inspector.core.pipeline import Pipeline
from inspector.core.progress import Progress, ignore_progress
from inspector.core.tensor import Array
from inspector.model.graph import Graph
from inspector.target.build import get_bundled_image_path
from inspector.target.job import Boot, FirmwareJob, make_job
from inspector.target.qemu import build_qemu_command, run_until_exit

OUTPUT_TIMEOUT_S = 60.0
"""The maximum time without firmware output. The firmware sends a line after every layer."""

_EXIT_FAULT = 3  # as in an547.h
_LAYER_TIMING_MARKER = b" M op"


@dataclass(frozen=True, eq=False)
class Emulation:
    """The result of one emulated frame. `log` is a probe capture, and `frame` is parsed from it.

    `instructions` counts the layers and on-board post-processing, and excludes sending.
    `frame.boxes` is None for a head that the firmware does not decode.
    """

    log: bytes
    frame: Frame
    instructions: int
    arena_bytes: int


def emulate(
    graph: Graph,
    input_array: Array,
    pipeline: Pipeline,
    *,
    layers: bool = True,
    progress: Progress = ignore_progress,
    name: str = "frame",
    corrupt_layer: int | None = None,
    image: Path | None = None,
    timeout: float = OUTPUT_TIMEOUT_S,
) -> Emulation:
    """Run one frame, and capture the input, outputs, boxes, timings and, with `layers`, each layer.

    `name` appears in the CASE line, `image` replaces the bundled firmware image, and `timeout` is
    the maximum number of seconds without firmware output.
    """
    parts = (
        FrameContent.INPUT
        | FrameContent.OUTPUTS
        | FrameContent.TIMINGS
        | (FrameContent.LAYERS if layers else FrameContent.NOTHING)
    )
    boot = Boot(
        frames=1,
        parts=parts,
        case_lines=True,
        name=name,
        semihosting=True,
        corrupt_layer=corrupt_layer,
    )
    layer_count, completed_count = len(graph.operators), 0

    def on_output(chunk: bytes) -> None:
        nonlocal completed_count
        completed_count += chunk.count(_LAYER_TIMING_MARKER)
        progress(completed_count, layer_count, "Running on the emulated Cortex-M55")

    progress(0, layer_count, "Packing the model")
    job = make_job(graph, [input_array], pipeline, boot)
    with _prepare_command(job, image, "null") as command:
        result = run_until_exit(command, timeout, on_output)
    log = result.stdout
    if result.returncode:
        raise InspectorError(_describe_exit(result, image or get_bundled_image_path()))
    frame = read_probe(log, "The emulator's log", graph.signature)[0]
    if frame.losses or frame.timings is None:
        raise InspectorError(
            "The emulator's log is incomplete; check that the temporary directory has free space."
        )
    return Emulation(log, frame, int(frame.timings.spans["frame"]), job.arena_bytes)


@contextmanager
def live_board(
    graph: Graph,
    inputs: Sequence[Array],
    pipeline: Pipeline,
    boot: Boot | None = None,
    *,
    serial: str = "stdio",
    image: Path | None = None,
) -> Iterator[list[str]]:
    """Yield the QEMU command line of a board that cycles through `inputs` and handles requests.

    Its temporary files exist until the context exits. The caller starts the process, and must stop
    it. See `build_qemu_command` for `serial`, and to run any other ELF.
    """
    job = make_job(graph, inputs, pipeline, boot or Boot())
    with _prepare_command(job, image, serial) as command:
        yield command


def _describe_exit(result: CompletedProcess[bytes], image: Path) -> str:
    if result.returncode == _EXIT_FAULT and LINE_PREFIX in result.stdout:
        from inspector.target.elf.file import load_elf
        from inspector.target.faults import explain_fault

        registers = read_probe(result.stdout, "The emulator's log", None)[-1].fault_registers
        return explain_fault(registers or {}, load_elf(image))
    lines = (result.stdout[-200:] + result.stderr).decode(errors="replace").splitlines()
    last_line = next(filter(str.strip, reversed(lines)), "no error output")
    return (
        f"The emulator stopped with status {result.returncode} ({last_line:.200}); check that "
        "QEMU is version 7.2 or later, and that the firmware image is from this version."
    )


@contextmanager
def _prepare_command(job: FirmwareJob, image: Path | None, serial: str) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory(prefix="m55-") as directory:
        path = Path(directory, "job.bin")
        command = build_qemu_command(image or get_bundled_image_path(), serial=serial, job=path)
        write_bytes(path, job.content)
        yield command
