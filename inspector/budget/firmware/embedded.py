"""Models embedded in a firmware ELF."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from inspector.budget.firmware.footprint import AllocatedSection, Footprint
from inspector.core.elf_symbols import demangle_name
from inspector.core.errors import InspectorError
from inspector.model import Graph
from inspector.model.tflite.extent import find_tflite_spans
from inspector.target.pack import find_packed_models


@dataclass(frozen=True, eq=False)
class EmbeddedModel:
    """A .tflite with its `content`, or a model pack with the `crc` of its source file."""

    name: str
    address: int
    size: int
    content: bytes = b""
    crc: int | None = None

    def matches_graph(self, graph: Graph) -> bool:
        if self.crc is not None:
            return self.crc == graph.crc32
        return bool(graph.content) and self.content.startswith(graph.content)

    def count_different_bytes(self, graph: Graph) -> int | None:
        """Return the number of bytes that differ from `graph`, or None if the lengths differ."""
        if len(self.content) != len(graph.content):
            return None
        embedded_bytes, graph_bytes = (
            np.frombuffer(content, np.uint8) for content in (self.content, graph.content)
        )
        return int(np.count_nonzero(embedded_bytes != graph_bytes))


def find_embedded_models(footprint: Footprint) -> list[EmbeddedModel]:
    return [
        model
        for section in footprint.sections
        for model in _find_models_in_section(footprint, section)
    ]


def get_single_tflite(models: Sequence[EmbeddedModel], elf_name: str) -> EmbeddedModel:
    files = [model for model in models if model.content]
    if len(files) != 1:
        raise InspectorError(
            f"{elf_name} holds {len(files)} .tflite files, not one; a pack or a vendor's generated "
            "code cannot be converted back, and --model FILE:NAME opens one of several."
        )
    return files[0]


def _find_models_in_section(
    footprint: Footprint, section: AllocatedSection
) -> Iterator[EmbeddedModel]:
    content = bytes(section.content)
    for span, crc in find_packed_models(content):
        name, _ = _find_symbol_at(footprint, section, span.start)
        yield EmbeddedModel(name, section.address + span.start, len(span), crc=crc)
    for span in find_tflite_spans(content):
        name, size = _find_symbol_at(footprint, section, span.start)
        model = content[span.start : span.start + max(size, len(span))]
        yield EmbeddedModel(name, section.address + span.start, len(model), model)


def _find_symbol_at(
    footprint: Footprint, section: AllocatedSection, offset: int
) -> tuple[str, int]:
    """Return the name and size of the symbol at `offset`, or the section's name and 0.

    A label without a size, as used with `.incbin`, extends to the next symbol.
    """
    symbols, span = footprint.symbols, footprint.symbols.get_section_rows(section.index)
    first_row = span.start + int(np.searchsorted(symbols.offset[span.start : span.stop], offset))
    rows = (row for row in range(first_row, span.stop) if symbols.names[row][:1] != "$")
    row = next(rows, None)
    if row is None or symbols.offset[row] != offset:
        return section.name, 0
    later_offsets = (
        int(symbols.offset[later_row]) for later_row in rows if symbols.offset[later_row] > offset
    )
    return demangle_name(symbols.names[row]), int(symbols.size[row]) or next(
        later_offsets, offset
    ) - offset
