"""The memory image that QEMU loads with the firmware: options (app/job.h), pack and inputs."""

import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from inspector.captures.probe.protocol import FrameContent
from inspector.core.errors import InspectorError
from inspector.core.pipeline import Pipeline
from inspector.core.tensor import Array
from inspector.model.graph import Graph
from inspector.sim.inputs import prepare_input_tensors
from inspector.target.board_head import encode_board_head
from inspector.target.pack import Pack, pack_model
from inspector.target.qemu import DDR_BYTES

CpuFault = Literal["nocp", "bus", "stack"]
"""A Helium instruction while CPACR disables it; a write just past DTCM; crossing MSPLIM."""

_MAGIC = b"JOB1"
_HEADER_FIELDS = struct.Struct("<4s19I")
_HEADER_STRINGS = struct.Struct("<32s24s24s")


@dataclass(frozen=True)
class Boot:
    """Firmware options. The default is a live board that runs until it is stopped.

    `parts` is the default content of a frame, which a request can override; `first_input` adds the
    first input tensor. `semihosting` redirects the output to stdout, while requests still use the
    UART. `corrupt_layer` corrupts that operator's weights after the pack's CRC check. `provoke`
    injects a CPU fault after `provoke_after` frames. `name` appears in the CASE line.
    `faulty_interrupt` enables a microphone's interrupt handler, which overflows its buffer into a
    live tensor in every inference.
    """

    frames: int = 0
    pause_ms: int = 200
    parts: FrameContent = FrameContent.OUTPUTS | FrameContent.CHECKSUMS
    first_input: bool = True
    case_lines: bool = False
    name: str = "frame"
    semihosting: bool = False
    corrupt_layer: int | None = None
    provoke: CpuFault | None = None
    provoke_after: int = 0
    faulty_interrupt: bool = False


@dataclass(frozen=True)
class FirmwareJob:
    """The initial content of the board's memory. The arena directly follows `content`."""

    content: bytes
    arena_bytes: int


def make_job(graph: Graph, inputs: Sequence[Array], pipeline: Pipeline, boot: Boot) -> FirmwareJob:
    """Build a job whose simulated camera cycles through `inputs`, preprocessed input tensors."""
    pack = pack_model(graph, pipeline.network.rounding)
    input_buffers = [prepare_input_tensors(graph, values)["input"].tobytes() for values in inputs]
    head = encode_board_head(graph, pipeline)
    content = bytearray(_HEADER_FIELDS.size + len(head.settings) + _HEADER_STRINGS.size)

    def append_aligned(data: bytes) -> int:
        start = len(content)
        content.extend(data + bytes(-(start + len(data)) % 16))
        return start

    append_aligned(b"")
    pack_start = append_aligned(pack.content)
    corrupt_range = _get_weight_range(graph, pack, boot.corrupt_layer)
    overflow_size, overflow_layer = _plan_overflow(graph, pack) if boot.faulty_interrupt else (0, 0)
    microphone_buffer = bytes(2 * overflow_size)
    fields = _HEADER_FIELDS.pack(
        _MAGIC,
        *(boot.semihosting, boot.frames, boot.pause_ms),
        *(boot.parts, boot.first_input, boot.case_lines),
        *((None, *get_args(CpuFault)).index(boot.provoke), boot.provoke_after),
        *(pack_start + corrupt_range.start, len(corrupt_range)),
        *(pack_start, len(pack.content)),
        *(append_aligned(b"".join(input_buffers)), len(input_buffers)),
        append_aligned(input_buffers[0]),
        append_aligned(head.anchor_sizes),
        *(len(microphone_buffer), overflow_layer),
        append_aligned(microphone_buffer) + len(microphone_buffer),
    )
    name = re.sub(r"[^\w.-]", "_", boot.name, flags=re.ASCII)[:31] or "frame"
    strings = (name, repr(pipeline.postprocess.conf), repr(pipeline.postprocess.iou))
    start = fields + head.settings + _HEADER_STRINGS.pack(*map(str.encode, strings))
    content[: len(start)] = start
    if len(content) + pack.arena_bytes > DDR_BYTES:
        raise InspectorError(
            f"{graph.name} needs {len(content) + pack.arena_bytes:,} bytes, but the emulated board "
            f"has {DDR_BYTES:,}; use the simulator instead."
        )
    return FirmwareJob(bytes(content), pack.arena_bytes)


def _plan_overflow(graph: Graph, pack: Pack) -> tuple[int, int]:
    """Return the size of an overflow into the arena, and the layer before which it occurs.

    It covers the first half of the lowest tensor that one layer passes to another.
    """
    computed = {index for operator in graph.operators for index in operator.outputs}
    candidates = [
        (pack.arena_offsets[spec.key], operator.index, spec.nbytes)
        for operator in graph.operators
        for spec in (graph.tensors[index] for index in operator.inputs if index in computed)
    ]
    if not candidates:
        raise InspectorError(
            f"{graph.name} has no tensor between layers to overwrite; use a model with more layers."
        )
    offset, layer, size = min(candidates)
    return (offset + size // 2 + 7) & ~7, layer  # twice this size keeps the arena aligned to 16


def _get_weight_range(graph: Graph, pack: Pack, layer: int | None) -> range:
    if layer is None:
        return range(0)
    if layer not in pack.weights:
        nearest = min(pack.weights, key=lambda index: abs(index - layer), default=None)
        remedy = "use a model with weights" if nearest is None else f"try layer {nearest}"
        raise InspectorError(f"Layer {layer} of {graph.name} has no weights to corrupt; {remedy}.")
    return pack.weights[layer]
