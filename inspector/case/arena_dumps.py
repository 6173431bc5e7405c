"""Reading a RAM dump of TensorFlow Lite Micro, with no tensor address."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from inspector.captures.binding.tensors import has_tensor_size, is_memory_region
from inspector.captures.dumps import Dump
from inspector.captures.options import CaptureOptions
from inspector.case.front_ends import read_source_dump
from inspector.case.model_pairing import ModelPairing
from inspector.core.binding import bind_tensor
from inspector.core.errors import CaptureError
from inspector.core.frame import Frame
from inspector.core.notes import create_assumptions
from inspector.core.signature import Signature
from inspector.core.tensor import Tensor
from inspector.model import Graph
from inspector.model.formats import is_tflite
from inspector.model.tflite.offsets import (
    FileOffsets,
    get_planned_size,
    read_arena_offsets,
    read_file_offsets,
)

if TYPE_CHECKING:
    from inspector.target.tflm_arena import TflmArena

_MIN_REPEATED_TENSOR_BYTES = 1024


def select_interpreted_model(models: Iterable[Graph]) -> Graph | None:
    """Return the model that the interpreter loads: the compiled one, if there are two."""
    candidates = [model for model in models if is_tflite(model.content)]
    return max(candidates, key=lambda model: model.is_compiled, default=None)


@dataclass(frozen=True, eq=False)
class ArenaDumpReader:
    """`graph` is the model that the interpreter loads, if the case has one."""

    graph: Graph | None
    pairing: ModelPairing | None

    @cached_property
    def _offsets(self) -> FileOffsets | None:
        return read_file_offsets(self.graph) if self.graph else None

    def read_dump(self, dump: Dump, signature: Signature, options: CaptureOptions) -> Frame | None:
        """Return the frame in an arena, or else the source that a front end finds in `dump`."""
        if self.graph and _is_planned_arena(dump, self.graph, signature, options):
            return self._create_planned_frame(self.graph, dump, signature)
        if self.graph and _is_arena_candidate(dump, signature, options):
            from inspector.target.tflm_arena import find_tflm_arena

            base = dump.address or options.base  # xxd's addresses are file offsets, from 0
            if arena := find_tflm_arena(dump.values.tobytes(), self.graph, base, self._offsets):
                return self._create_frame(arena, dump, signature)
        return read_source_dump(dump, signature, options)

    def _create_frame(self, arena: "TflmArena", dump: Dump, signature: Signature) -> Frame:
        for index in arena.graph.outputs:
            if arena.read_tensor(index) is None:
                span = arena.get_span(index)
                raise CaptureError(
                    f"{dump.location} covers {arena.base:#x} to {arena.base + dump.size:#x}, but "
                    f"its tables put an output at {span.start:#x} to {span.stop:#x}; dump the "
                    "whole arena."
                )
        tensors = self._bind_tensors(arena.surviving_tensors, signature)
        note = (
            f"{dump.location} is a TensorFlow Lite Micro arena at {arena.base:#x}, read as it is "
            f"just after an inference: {len(tensors):,} of its {len(arena.graph.index_by_key):,} "
            "tensors were not overwritten."
        )
        return Frame(
            tensors=tensors,
            npu_arena=arena.read_planned_arena() if arena.graph.is_compiled else None,
            notes=create_assumptions(*dump.notes, note),
        )

    def _create_planned_frame(self, graph: Graph, dump: Dump, signature: Signature) -> Frame:
        content, offsets = dump.values.tobytes(), read_arena_offsets(graph)
        contents = {
            spec.key: content[offset : offset + spec.nbytes]
            for spec in graph.signature.outputs
            if (offset := offsets[graph.index_by_key[spec.key]]) >= 0
        }
        note = f"{dump.location} was read as the arena of {graph.name}, just after an inference."
        tensors, notes = (
            self._bind_tensors(contents, signature),
            create_assumptions(*dump.notes, note),
        )
        return Frame(tensors=tensors, npu_arena=content, notes=notes)

    def _bind_tensors(self, contents: dict[str, bytes], signature: Signature) -> dict[str, Tensor]:
        if self.pairing:  # the compiled model's other tensors have no key in the source model
            contents = {
                mapping.source.key: contents[mapping.deployed.key]
                for mapping in (*self.pairing.inputs, *self.pairing.outputs)
                if mapping.deployed.key in contents
            }
        specs = {s.key: s for s in (*signature.layers, *signature.outputs, *signature.inputs)}
        return {
            key: bind_tensor(specs[key], np.frombuffer(content, specs[key].dtype))
            for key, content in contents.items()
        }


def _is_planned_arena(
    dump: Dump, graph: Graph, signature: Signature, options: CaptureOptions
) -> bool:
    """Return whether `dump` has exactly the size of the arena that Vela planned for `graph`."""
    if dump.kind != "memory" or dump.damage or dump.is_image or options.address is not None:
        return False
    specs = (*signature.inputs, *signature.outputs)
    return (
        graph.is_compiled
        and dump.size == get_planned_size(graph)
        and not any(has_tensor_size(dump, spec) for spec in specs)
    )


def _is_arena_candidate(dump: Dump, signature: Signature, options: CaptureOptions) -> bool:
    """Return False for a dump that is stated to be, or has the size of, tensors or an image."""
    if dump.kind != "memory" or dump.damage or dump.is_image or options.address is not None:
        return False
    specs = (*signature.inputs, *signature.outputs)
    if any(has_tensor_size(dump, spec) for spec in specs):
        return False
    is_repeated_tensor = any(
        spec.nbytes >= _MIN_REPEATED_TENSOR_BYTES and dump.size % spec.nbytes == 0 for spec in specs
    )
    return options.base is not None or is_memory_region(dump) or not is_repeated_tensor
