"""Prepares the link for a source, including the emulated board and a user's ELF in QEMU."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path

from inspector.captures.probe.protocol import FrameContent
from inspector.case.case import Case
from inspector.case.input_file import load_input_file
from inspector.case.simulation import compute_frame_input
from inspector.core.errors import InspectorError
from inspector.core.frame import Frame
from inspector.core.tensor import Array
from inspector.link.base import Link, LinkSettings
from inspector.link.pipes import ProcessLink
from inspector.model.graph import Graph, Operator

EMULATOR = "emulator"
QEMU_PREFIX = "qemu:"

_MAX_EMULATOR_IMAGES = 32


def iter_input_tensors(case: Case) -> Iterator[Array]:
    """Yield the input tensor for each of the case's images or audio clips."""
    model = case.inputs.require_model()
    for file in case.inputs.get_files("source"):
        values = compute_frame_input(model, Frame(source=file.read_source()), case.pipeline)
        assert values is not None
        yield values


def list_corruptible_layers(graph: Graph) -> list[Operator]:
    from inspector.sim.weighted import WEIGHTED_KINDS

    return [operator for operator in graph.operators if operator.kind in WEIGHTED_KINDS]


def prepare_source(
    source: str, case: Case, settings: LinkSettings, corrupt_layer: int | None = None
) -> tuple[Link, Case]:
    """Return the unopened link for `source`, and `case` with the firmware's ELF if known."""
    if source == EMULATOR:
        return _prepare_emulator(case, corrupt_layer)
    if corrupt_layer is not None:
        raise InspectorError(
            f"Only the emulated board can be corrupted; give {EMULATOR} as source."
        )
    if not source.startswith(QEMU_PREFIX):
        from inspector.link.sources import create_link

        return create_link(source, settings), case
    from inspector.target.qemu import build_qemu_command

    elf_file = load_input_file(path := Path(source.removeprefix(QEMU_PREFIX)), "elf")
    if not elf_file.elf.is_arm:
        raise InspectorError(f"{elf_file.name} is not for Arm; build it for the mps3-an547 board.")
    link = ProcessLink(f"QEMU with {elf_file.name}", lambda: nullcontext(build_qemu_command(path)))
    return link, case.with_files([elf_file])


def _prepare_emulator(case: Case, corrupt_layer: int | None) -> tuple[Link, Case]:
    from inspector.target.build import get_bundled_image_path
    from inspector.target.emulate import live_board
    from inspector.target.job import Boot

    model, case_inputs = case.inputs.require_model(), case.inputs
    inputs = list(islice(iter_input_tensors(case), _MAX_EMULATOR_IMAGES))
    if not inputs and case_inputs.frame_count:
        captured = compute_frame_input(model, case_inputs.get_frame(0), case.pipeline)
        inputs = [] if captured is None else [captured]
    if not inputs:
        raise InspectorError("The emulated board needs an input; add an image (--image).")
    # QEMU's UART costs one system call per byte, so it carries only the requests.
    boot = Boot(semihosting=True, case_lines=True, corrupt_layer=corrupt_layer)
    if len(inputs) > 1 or not case_inputs.get_files("source"):  # no single image fits all frames
        boot = replace(boot, parts=boot.parts | FrameContent.INPUT)
    link = ProcessLink("The emulated board", lambda: live_board(model, inputs, case.pipeline, boot))
    return link, case.with_files([load_input_file(get_bundled_image_path(), "elf")])
