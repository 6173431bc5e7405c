"""Where a model's constants are in its file, and in the memory of a firmware that holds it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from inspector.budget.firmware.embedded import find_embedded_models
from inspector.budget.firmware.footprint import measure_footprint
from inspector.core.errors import InspectorError
from inspector.core.settings import Rounding
from inspector.model import Graph
from inspector.target.elf.file import Elf
from inspector.target.pack import pack_model


@dataclass(frozen=True, eq=False)
class TargetLocation:
    """The model in an ELF: its file at `address`, or a pack with `packed_weights` by operator."""

    symbol: str
    address: int | None = None
    packed_weights: Mapping[int, range] = field(default_factory=dict)


def find_file_range(graph: Graph, tensor: int) -> range | None:
    """Return the bytes of the constant `tensor`; None if the reader converted or copied it."""
    values = graph.constants.get(tensor)
    if values is None or not values.size:
        return None
    if values.flags.c_contiguous:
        offset = values.ctypes.data - np.frombuffer(graph.content, np.uint8).ctypes.data
        if 0 <= offset <= len(graph.content) - values.nbytes:
            return range(offset, offset + values.nbytes)
    # An ONNX initializer is a copy, perhaps transposed, of bytes that occur once in the file.
    for order in (range(values.ndim), *([(0, 3, 1, 2), (3, 0, 1, 2)] * (values.ndim == 4))):
        content = values.transpose(tuple(order)).tobytes()
        offset = graph.content.find(content)
        if offset >= 0 and offset == graph.content.rfind(content):
            return range(offset, offset + len(content))
    return None


def locate_model(graph: Graph, elf: Elf, rounding: Rounding = "double") -> TargetLocation | None:
    """Return where `elf` holds exactly this model, or None."""
    with suppress(InspectorError):
        for model in find_embedded_models(measure_footprint(elf)):
            if not model.matches_graph(graph):
                continue
            if model.crc is None:
                return TargetLocation(model.name, model.address)
            pack = pack_model(graph, rounding)
            if len(pack.content) == model.size:
                weights = {i: shift_range(span, model.address) for i, span in pack.weights.items()}
                return TargetLocation(model.name, packed_weights=weights)
    return None


def shift_range(span: range, offset: int) -> range:
    return range(span.start + offset, span.stop + offset)


def format_range(span: range) -> str:
    """Return the first and the last address of `span`."""
    return f"{span.start:#010x} – {span.stop - 1:#010x}"
