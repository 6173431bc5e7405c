"""Cuts of a Vela-compiled model, which need no compiler, and the arena dumps that they give."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

import numpy as np

from inspector.captures import read_captures
from inspector.compare.npu.dataflow import analyse_dataflow
from inspector.core.errors import InspectorError, ModelError
from inspector.core.files import decode_text, write_bytes
from inspector.core.signature import Signature
from inspector.core.tensor import Array, TensorSpec
from inspector.model import Graph
from inspector.sim.ethosu.operations import Computation
from inspector.sim.ethosu.schedule import build_schedule
from inspector.sim.ethosu.truncation import list_stop_indices, truncate_streams
from inspector.target.tflm_arena import find_tflm_arena

SILICON_WARNING = (
    "The command stream was shortened in place, so the file needs no compiler and has the same "
    "size. This has run only in the simulator, never on silicon."
)
_ARENA_KEY = re.compile(r"arena(\d{1,9})")


def format_arena_key(stop_index: int) -> str:
    return f"arena{stop_index:03d}"


def parse_arena_key(key: str) -> int:
    return int(key.removeprefix("arena"))


def get_arena_spec(graph: Graph, key: str) -> TensorSpec:
    return TensorSpec(key, (build_schedule(graph).arena_bytes,), np.dtype(np.uint8))


def find_stop_index(graph: Graph, label: str) -> int:
    """Return the operation index in `label`, if the NPU can stop after that operation."""
    schedule = build_schedule(graph)
    index = int(label) if re.fullmatch(r"[0-9]{1,9}", label) else None
    if index is None or index not in list_stop_indices(schedule):
        raise ModelError(
            f"{graph.name} has no NPU operation {label!r:.80}; give the index of one, from 0 to "
            f"{len(schedule.operations) - 1}, as `inspector cost --all` lists them."
        )
    return index


def write_truncated_model(graph: Graph, stop_index: int, path: Path) -> None:
    if path.suffix.lower() == ".onnx":
        raise InspectorError(f"A cut keeps the format of {graph.name}; end the name in .tflite.")
    write_bytes(path, truncate_streams(build_schedule(graph), stop_index))


def describe_dump_time(graph: Graph, stop_index: int) -> str:
    """CPU operators after the cut still run, and may overwrite what it exposes."""
    schedule = build_schedule(graph)
    later_operations = schedule.operations[stop_index:]
    if all(operation.command for operation in later_operations[1:]):
        return "when Invoke returns"
    layer = next(operation.layer for operation in later_operations if operation.command)
    return f"when call {list(schedule.programs).index(layer.index) + 1} of ethosu_invoke returns"


def read_arena_dump(
    graph: Graph,
    key: str,
    files: Sequence[tuple[str, bytes]],
    builds: Sequence[Mapping[str, Array]],
) -> Array:
    """Return the planned arena in `files`, which hold it alone or within TFLM's whole arena."""
    spec = get_arena_spec(graph, key)
    expectation = f"dump the first {spec.nbytes:,} bytes of the tensor arena as {key}.bin"
    if len(files) != 1:
        raise InspectorError(f"A build of a compiled model takes one file; {expectation}.")
    name, content = files[0]
    if (match := _ARENA_KEY.fullmatch(PurePath(name).stem)) and int(match[1]) != parse_arena_key(
        key
    ):
        raise InspectorError(f"{name} is named after another build; {expectation}.")
    arena = _extract_arena(graph, name, content, spec)
    if arena is None:
        raise InspectorError(f"{name} does not hold the arena; {expectation}.")
    dump = np.frombuffer(arena, np.uint8)
    if dump.min() == dump.max():
        raise InspectorError(f"Every byte of {name} is {dump[0]:#04x}; {expectation}.")
    for number, build in enumerate(builds, 1):
        ((earlier_key, earlier),) = build.items()
        if np.array_equal(dump, earlier) and _must_differ(graph, key, earlier_key):
            raise InspectorError(
                f"{name} has the same bytes as the dump of build {number}; flash the new cut, run "
                "it and dump the arena again."
            )
    return dump


def _must_differ(graph: Graph, *keys: str) -> bool:
    """RAM keeps an earlier run's results, so two dumps differ only if one overwrites a result."""
    first, last = sorted(map(parse_arena_key, keys))
    overwrites = analyse_dataflow(graph).first_overwrites
    return any(
        isinstance(operation.command, Computation) and first < overwrites[operation.index] <= last
        for operation in build_schedule(graph).operations[: first + 1]
    )


def _extract_arena(graph: Graph, name: str, content: bytes, spec: TensorSpec) -> bytes | None:
    if len(content) > spec.nbytes and (arena := find_tflm_arena(content, graph)):
        return arena.read_planned_arena()
    if len(content) == spec.nbytes or decode_text(content) is None:
        return content[: spec.nbytes] if len(content) >= spec.nbytes else None
    try:
        frames = read_captures([(name, content)], Signature((), (spec,), (spec,)))
        tensor = frames[0].tensors.get(spec.key) if len(frames) == 1 else None
    except InspectorError:  # its advice is about tensors
        return None
    return tensor.values.tobytes() if tensor and tensor.is_complete else None
