"""The checksum search: fetches a board's values only where the layer comparison needs them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Protocol
from zlib import crc32

import numpy as np

from inspector.compare.identity import describe_model_mismatch
from inspector.compare.layers import LAYER_HOOK_ADVICE, compare_tensors, has_layer_keys
from inspector.compare.result import Comparison, LayerStatus
from inspector.core.errors import InspectorError
from inspector.core.frame import Frame
from inspector.core.notes import Note, NoteKind
from inspector.core.progress import Progress, ignore_progress
from inspector.core.settings import Rounding
from inspector.core.tensor import Array, Tensor, TensorSpec
from inspector.core.verdict import Verdict
from inspector.model.graph import Graph
from inspector.sim import why_not_simulated


class LayerSource(Protocol):
    """A running board, from which parts of a layer can be requested."""

    def fetch_block_checksums(
        self, key: str, crc: int, block_bytes: int, /
    ) -> Mapping[int, int]: ...

    def fetch_bytes(self, key: str, crc: int, start: int, end: int, /) -> bytes: ...


class NondeterministicOutputError(Exception):
    """A second run on the same input produced different bytes."""


_INITIAL_WINDOW_BYTES = 12 * 1024
"""The size of the first window fetched. More is fetched only if it shows no fault."""


_BLOCK_COUNT = 64


@dataclass(frozen=True, eq=False)
class ChecksumResult:
    """The result of a checksum comparison.

    `layer` is the faulty layer or, if undecided, the first whose checksum differs. `frame` holds
    the known tensors of the board. `received_bytes` counts what the board sent for the search,
    excluding its input. `frame_index` is the index of `frame` in a live session.
    """

    verdict: Verdict
    message: str
    layer: int | None
    frame: Frame
    received_bytes: int = 0
    frame_index: int = 0

    @property
    def summary(self) -> str:
        return f"{self.message} The search took {self.received_bytes:,} bytes."


def compare_checksums(
    graph: Graph,
    frame: Frame,
    input_array: Array,
    rounding: Rounding,
    progress: Progress = ignore_progress,
    layer_source: LayerSource | None = None,
) -> ChecksumResult:
    """Compare the checksums and tensors of `frame` with a simulation of the board's `input_array`.

    Without `layer_source`, a mismatch is undecided unless a later tensor shows a fault.
    """
    check_model(graph, frame)
    tensors = {**frame.tensors, "input": Tensor(graph.signature.inputs[0], input_array)}
    has_hook = has_layer_keys(graph, frame.checksums) or not has_layer_keys(
        graph, graph.index_by_key
    )
    windows: dict[str, Iterator[Tensor]] = {}
    while True:
        comparison = compare_tensors(
            graph, tensors, None, rounding, progress, checksums=frame.checksums
        )
        verdict, message = comparison.verdict, comparison.summary
        layer = comparison.first_checksum_mismatch
        is_unchecked = any(
            result.key in windows and result.status is LayerStatus.UNCHECKED and result is not layer
            for result in comparison.layers
        )
        if not (layer and layer_source and has_hook) or is_unchecked or verdict is Verdict.FAULTY:
            break
        if layer.key not in windows:
            windows[layer.key] = _fetch_windows(
                layer_source, comparison, layer.key, frame.checksums[layer.key]
            )
        try:
            tensors[layer.key] = next(windows[layer.key])
        except NondeterministicOutputError:
            verdict = Verdict.FAULTY
            message = (
                f"Layer {layer.index} ({layer.op}) differs from the simulator, and from one run to "
                "the next on the same input; look for a stale cache, DMA or an interrupt writing "
                "into the arena."
            )
            break
    if not (has_hook or layer):
        message += f" {LAYER_HOOK_ADVICE}"
    note = "Where the board's checksum equals the simulator's, the bytes were not fetched."
    known_frame = replace(
        frame,
        name=f"{frame.name} layers",
        tensors=comparison.board,
        boxes=None,
        losses=(),
        notes=(Note(NoteKind.ADVICE, note),),
    )
    is_located = layer or verdict is Verdict.FAULTY or is_unchecked
    return ChecksumResult(
        verdict, message, comparison.first_problem_layer if is_located else None, known_frame
    )


def check_model(graph: Graph, frame: Frame) -> None:
    """Raise unless `graph` can be simulated, has one input and is the model of `frame`."""
    if reason := why_not_simulated(graph) or describe_model_mismatch(frame, [graph]):
        raise InspectorError(reason)
    if len(graph.inputs) != 1:
        raise InspectorError(f"{graph.name} has several inputs; compare a full dump instead.")


def to_array(spec: TensorSpec, content: bytes) -> Array:
    return np.frombuffer(content, spec.dtype).reshape(spec.shape)


def _fetch_windows(
    layer_source: LayerSource, comparison: Comparison, key: str, crc: int
) -> Iterator[Tensor]:
    """Yield the tensor with more differing blocks fetched each time, and last complete."""
    spec = comparison.graph.tensors[comparison.graph.index_by_key[key]]
    content = bytearray(comparison.replayed[key].tobytes())
    block_bytes = max(256, -(-spec.nbytes // _BLOCK_COUNT // 4) * 4)
    block_checksums = layer_source.fetch_block_checksums(key, crc, block_bytes)
    block_offsets = range(0, spec.nbytes, block_bytes)
    pending_offsets = [
        offset
        for offset in block_offsets
        if block_checksums.get(offset) != crc32(content[offset : offset + block_bytes])
    ]
    valid, window_bytes = np.zeros(spec.size, np.bool_), _INITIAL_WINDOW_BYTES
    while pending_offsets:
        start = pending_offsets[0]
        end = min(
            max(offset for offset in pending_offsets if offset < start + window_bytes)
            + block_bytes,
            spec.nbytes,
        )
        content[start:end] = layer_source.fetch_bytes(key, crc, start, end)
        valid[start // spec.dtype.itemsize : end // spec.dtype.itemsize] = True
        pending_offsets, window_bytes = (
            [offset for offset in pending_offsets if offset >= end],
            window_bytes * 4,
        )
        if pending_offsets:
            yield Tensor(spec, to_array(spec, bytes(content)), valid.reshape(spec.shape))
    if crc32(content) != crc:
        raise NondeterministicOutputError
    yield Tensor(spec, to_array(spec, bytes(content)))
