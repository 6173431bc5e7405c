"""Writes a cut model, and reads the outputs that the board computed from it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import permutations
from pathlib import Path, PurePath

import numpy as np

from inspector.captures import read_captures
from inspector.compare.metrics import compute_errors
from inspector.core.axis_order import (
    get_channels_first_order,
    get_channels_last_order,
)
from inspector.core.binding import bind_tensor
from inspector.core.errors import InspectorError
from inspector.core.files import write_bytes
from inspector.core.frame import Frame
from inspector.core.signature import Signature
from inspector.core.tensor import Array, Tensor, TensorSpec
from inspector.model import Graph
from inspector.model.cutting import cut_model, get_file_suffix

FUSION_WARNING = (
    "A cut can change how the compiler fuses and places layers, since a tensor that was internal "
    "must now be written out. A fault can move or vanish with it, so keep the compiler's options."
)

_MAX_ERROR_RATIO = 0.5  # another interpretation of a dump must cut its error by this factor


def write_cut(graph: Graph, keys: Sequence[str], path: Path) -> None:
    """Write a copy of `graph` whose outputs are the tensors `keys`, in the same format."""
    if path.suffix.lower() in {".onnx", ".tflite"} - {get_file_suffix(graph)}:
        raise InspectorError(
            f"A cut keeps the format of {graph.name}; end the name in {get_file_suffix(graph)}."
        )
    write_bytes(path, cut_model(graph, [graph.index_by_key[key] for key in keys]))


def read_outputs(
    graph: Graph,
    keys: Sequence[str],
    missing_keys: Collection[str],
    files: Sequence[tuple[str, bytes]],
    expected: Mapping[str, Array],
) -> tuple[dict[str, Array], list[str]]:
    """Return the tensors among `keys` that `files` contain, and the assumptions made.

    A compiler may reorder the outputs, move their channels last or make them unsigned. None of
    these is a fault, so each dump gets the interpretation nearest to the reference `expected`.
    """
    specs = tuple(graph.tensors[graph.index_by_key[key]] for key in keys)
    tensors: list[Tensor] = []
    named_keys, notes = set[str](), list[str]()
    for name, content in files:
        stem = PurePath(name).stem
        named_spec = graph.signature.find(stem) if stem.lower().startswith("op") else None
        if named_spec and named_spec.key not in keys:
            raise InspectorError(
                f"{name} is named after {named_spec.key}, which is no output of this build; add "
                f"{', '.join(keys)}."
            )
        frame = _read_single_frame(name, content, specs)
        tensors += frame.tensors.values()
        named_keys |= {named_spec.key} if named_spec else set()
        if named_spec or len({spec.size for spec in specs}) == len(specs):
            notes += frame.note_messages  # other notes would guess at the assignment made below

    arrays: dict[str, Array] = {}
    for size_and_dtype in dict.fromkeys(
        (tensor.spec.size, tensor.spec.dtype) for tensor in tensors
    ):
        dumps = [
            tensor for tensor in tensors if (tensor.spec.size, tensor.spec.dtype) == size_and_dtype
        ]
        matching_specs = [spec for spec in specs if (spec.size, spec.dtype) == size_and_dtype]
        dump_keys = [tensor.spec.key for tensor in dumps]
        is_named = sorted(named_keys.intersection(dump_keys)) == sorted(dump_keys)
        candidate_keys = named_keys if is_named else {*named_keys, *missing_keys}
        candidate_specs = [spec for spec in matching_specs if spec.key in candidate_keys]
        arrays |= _assign_outputs(
            dumps, candidate_specs or matching_specs, expected, is_named, notes
        )
    return arrays, notes


def _read_single_frame(name: str, content: bytes, specs: tuple[TensorSpec, ...]) -> Frame:
    frames = read_captures([(name, content)], Signature((), specs, specs))
    tensors = frames[0].tensors if len(frames) == 1 else {}
    has_known_keys = tensors.keys() <= {spec.key for spec in specs}
    if not (tensors and has_known_keys and all(tensor.is_complete for tensor in tensors.values())):
        expected_outputs = ", ".join(f"{spec.key} ({spec.nbytes:,} bytes)" for spec in specs)
        raise InspectorError(
            f"{name} does not hold one complete output of this build; dump {expected_outputs}."
        )
    return frames[0]


def _iter_interpretations(tensor: Tensor, spec: TensorSpec) -> Iterator[tuple[str, Array]]:
    """Yield (description, values) for each layout and signedness, the declared one first."""
    rank = len(spec.shape)
    orders = {"": tuple(range(rank))}
    if rank > 2 and spec.axes != "NHWC":
        orders["channels last"] = get_channels_last_order(rank)
    elif rank > 2:
        orders["channels first"] = get_channels_first_order(rank)
    layouts = {
        description: bind_tensor(spec, tensor.values, order=order).values
        for description, order in orders.items()
    }
    yield from layouts.items()
    if spec.dtype.itemsize == 1:
        other_dtype = "uint8" if spec.dtype == np.int8 else "int8"
        for description, values in layouts.items():
            flipped = (values.view(np.uint8) ^ 128).view(spec.dtype)
            yield f"{other_dtype}, {description}".rstrip(", "), flipped


def _find_best_interpretation(
    tensor: Tensor, spec: TensorSpec, expected: Array
) -> tuple[float, str, Array]:
    """Return the mean error, the description and the values of the best interpretation."""
    unchanged, *alternatives = (
        (float(np.abs(compute_errors(values, expected)).mean()), description, values)
        for description, values in _iter_interpretations(tensor, spec)
    )
    best = min(alternatives, key=lambda interpretation: interpretation[0], default=unchanged)
    return best if best[0] < _MAX_ERROR_RATIO * unchanged[0] else unchanged


def _assign_outputs(
    dumps: Sequence[Tensor],
    specs: Sequence[TensorSpec],
    expected: Mapping[str, Array],
    is_named: bool,
    notes: list[str],
) -> dict[str, Array]:
    """Assign `dumps` of equal size to `specs`. `is_named` means that their file names do so."""
    if len(dumps) > len(specs):
        raise InspectorError(
            f"{len(dumps)} dumps have the size of {specs[0].key}; give each output once, in a "
            "file named after it."
        )
    interpretations = [
        [_find_best_interpretation(tensor, spec, expected[spec.key]) for spec in specs]
        for tensor in dumps
    ]
    assignments = permutations(range(len(specs)), len(dumps))
    costs = {
        assignment: sum(interpretations[i][j][0] for i, j in enumerate(assignment))
        for assignment in assignments
    }
    assignment = min(costs, key=costs.__getitem__)
    named_assignment = tuple(specs.index(tensor.spec) for tensor in dumps) if is_named else None
    if named_assignment and costs[assignment] >= _MAX_ERROR_RATIO * costs[named_assignment]:
        assignment = named_assignment
    if len(specs) > 1 and assignment != named_assignment:
        notes.append("Outputs of equal size were identified by their values.")
    arrays = {}
    for i, j in enumerate(assignment):
        _, description, arrays[specs[j].key] = interpretations[i][j]
        notes += [f"{specs[j].key} was read as {description}."] if description else []
    return arrays
