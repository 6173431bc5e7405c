"""Shortening a compiled model's command streams in place, so that it stops after an operation."""

import numpy as np

from inspector.core.errors import ModelError
from inspector.model.tflite.offsets import read_file_offsets
from inspector.sim.ethosu.payload import ACTION_NOP, ACTION_STREAM
from inspector.sim.ethosu.schedule import Schedule

_STOP_COMMAND = 0xFFFF_0000


def list_stop_indices(schedule: Schedule) -> list[int]:
    """Return the operations after which the NPU can stop: its own, and one before a stream."""
    operations = schedule.operations
    return [
        operation.index
        for operation in operations
        if any(other.command for other in operations[operation.index : operation.index + 2])
    ]


def truncate_streams(schedule: Schedule, stop_index: int) -> bytes:
    """Return the model's file without the NPU operations after `stop_index`, in the same size.

    The driver fails if a stream stops before its stated end, and reads what follows it as actions.
    """
    graph, content = schedule.graph, bytearray(schedule.graph.content)
    constant_offsets = read_file_offsets(graph).constants
    offsets = {i: int(constant_offsets[graph.operators[i].inputs[0]]) for i in schedule.programs}
    if len(set(offsets.values())) < len(offsets) or any(
        not content.startswith(b"COP1", offset) for offset in offsets.values()
    ):
        raise ModelError(
            f"{graph.name} has a COP2 or shared payload, which cannot be shortened in place; cut "
            "the .tflite that it was compiled from."
        )
    ends = {layer: program.payload.stream.start for layer, program in schedule.programs.items()}
    for operation in schedule.operations[: stop_index + 1]:
        if operation.command:
            ends[operation.layer.index] = operation.command.word_index + 1
    for layer in {operation.layer.index for operation in schedule.operations[stop_index + 1 :]}:
        if program := schedule.programs.get(layer):
            stream, end = program.payload.stream, ends[layer]
            words = np.frombuffer(content, "<u4", stream.stop, offsets[layer])
            length = end + 1 - stream.start
            words[stream.start - 1] = ACTION_STREAM | length >> 16 << 8 | (length & 0xFFFF) << 16
            words[end], words[end + 1 :] = _STOP_COMMAND, ACTION_NOP
    return bytes(content)
