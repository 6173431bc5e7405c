"""The data flow that a Vela-compiled model leaves implicit.

Several `ethos-u` operators may each write one part of a concatenation, of which only one declares
it as an output. Each of the others gets that tensor as an added input, and a new version of it as
an added output, so that every tensor of the graph is written once.
"""

from dataclasses import replace

import numpy as np

from inspector.core.tensor import Array
from inspector.model.graph import Graph
from inspector.model.tflite.offsets import UPDATED_TENSORS_OPTION, read_arena_offsets

ADDED_INPUT_COUNT_OPTION = "added_input_count"
_DESTINATION_COMMANDS = (0x4010, 0x4031)  # the base address of an output, and that of a DMA copy


def link_updated_tensors(graph: Graph) -> Graph:
    offsets, tensors, operators = read_arena_offsets(graph), list(graph.tensors), []
    last_readers = {index: op.index for op in graph.operators for index in op.inputs}
    last_readers |= dict.fromkeys(graph.outputs, len(graph.operators))
    versions: dict[int, int] = {}  # the latest version of each planned tensor
    for op in graph.operators:
        inputs = tuple(versions.get(index, index) for index in op.inputs)
        payload = graph.constants.get(op.inputs[0]) if op.kind == "ethos-u" and op.inputs else None
        addresses = _list_destinations(payload)
        updated = [
            index
            for index in (versions if addresses.size else ())
            if last_readers.get(index, -1) > op.index
            and np.any(addresses - np.uint32(offsets[index]) < tensors[index].nbytes)
        ]
        added_inputs = [versions[index] for index in updated if index not in op.inputs]
        added_outputs = range(len(tensors), len(tensors) + len(updated))
        tensors += [tensors[index] for index in updated]
        versions |= zip(updated, added_outputs, strict=True)
        versions |= {index: index for index in op.outputs if offsets[index] >= 0}
        options = {ADDED_INPUT_COUNT_OPTION: len(added_inputs), UPDATED_TENSORS_OPTION: (*updated,)}
        operators.append(
            replace(
                op,
                inputs=(*inputs, *added_inputs),
                outputs=(*op.outputs, *added_outputs),
                options={**op.options, **options} if updated else op.options,
            )
        )
    outputs = tuple(versions.get(index, index) for index in graph.outputs)
    return replace(graph, tensors=tuple(tensors), operators=tuple(operators), outputs=outputs)


def _list_destinations(payload: Array | None) -> Array:
    """Return a superset of the addresses at which a command stream starts to write."""
    content = b"" if payload is None else payload.tobytes()
    words = np.frombuffer(content, "<u4", len(content) // 4)
    return np.unique(words[1:][np.isin(words[:-1] & 0xFFFF, _DESTINATION_COMMANDS)])
