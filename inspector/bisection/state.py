"""Stores a bisection in a directory: the input, each cut model and the progress file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from inspector.bisection import PROGRESS_FILE, npu_cuts
from inspector.bisection.cut_files import read_outputs, write_cut
from inspector.bisection.input_export import require_input_array
from inspector.bisection.npu_search import assess_arena_dumps
from inspector.bisection.search import Assessment, BuildOutputs, assess_builds
from inspector.case.analysis import Analysis
from inspector.case.board_input import BoardInput, create_input_mapping
from inspector.case.case import Case
from inspector.case.compiled_model import get_replay_model
from inspector.case.conversion import save_layers
from inspector.case.input_file import create_input_file, load_input_file
from inspector.case.input_paths import create_write_guard
from inspector.core.errors import InspectorError
from inspector.core.files import create_directory, has_content, write_bytes
from inspector.core.progress import Progress, ignore_progress
from inspector.core.settings import Rounding
from inspector.core.tensor import Array
from inspector.core.versioned_zip import MemberReader, VersionedZipFormat
from inspector.model import Graph, parse_model
from inspector.model.cutting import get_cut_outputs, get_file_suffix
from inspector.sim import simulate, why_not_simulated
from inspector.sim.inputs import prepare_input_tensors

FORMAT_VERSION = 1
INPUT_FILE = "input.bin"
PROOF_FILE = "proof.npz"
"""A layer file with the faulty layer's inputs and output, for diagnosing the cause."""
_GENERATED_NAME = re.compile(rf"{re.escape(PROOF_FILE)}|build\d+_to_\d+\.(?:tflite|onnx)")
_FILL_BYTES = (b"\x00", b"\x55")


@dataclass(frozen=True)
class _BisectionHeader:
    """The header of the progress file, a zip with the raw `model`, `input` and each `BUILD/KEY`."""

    format: int
    model_name: str
    rounding: Rounding
    board: BoardInput
    refused: tuple[int, ...]
    builds: tuple[tuple[str, ...], ...]
    pending: tuple[str, ...]


_PROGRESS_FORMAT = VersionedZipFormat(
    "bisection", FORMAT_VERSION, "bisection.json", _BisectionHeader, is_compressed=False
)


@dataclass(frozen=True, eq=False)
class Bisection:
    """The stored state. `pending_outputs` are the next build's outputs received so far."""

    directory: Path
    model: Graph
    input: Array
    rounding: Rounding
    board_input: BoardInput
    skipped_layers: tuple[int, ...] = ()
    builds: tuple[BuildOutputs, ...] = ()
    pending_outputs: BuildOutputs | None = None


@dataclass(frozen=True, eq=False)
class BisectionStep:
    """A bisection and its assessment. `cut_file` is the cut model to compile, if any."""

    bisection: Bisection
    assessment: Assessment
    cut_file: Path | None = None
    notes: tuple[str, ...] = ()

    @property
    def missing_keys(self) -> tuple[str, ...]:
        """The keys of the next build's outputs that have not been added yet."""
        cut, pending = self.assessment.cut, self.bisection.pending_outputs or {}
        return tuple(key for key in (cut.outputs if cut else ()) if key not in pending)


def start_bisection(
    analysis: Analysis,
    directory: Path,
    board_input: BoardInput,
    progress: Progress = ignore_progress,
) -> BisectionStep:
    """Create a bisection in `directory` for the model and the input of `analysis`.

    A compiled model is preferred to its source, since its cuts need no compiler.
    """
    model, pairing = analysis.case.inputs.require_model(), analysis.case.inputs.pairing
    if pairing and not pairing.warning and get_replay_model(pairing):
        model = pairing.deployed
    if reason := why_not_simulated(model):
        raise InspectorError(reason)
    if (directory / PROGRESS_FILE).exists():
        raise InspectorError(
            f"{directory} already holds a bisection; open it, or choose a new directory."
        )
    link = create_input_mapping(model, board_input)
    array = prepare_input_tensors(model, require_input_array(analysis))["input"]
    data = link.to_deployed(array).tobytes()
    guard = create_write_guard(analysis.case.inputs.files)
    for path in list_generated_files(directory):
        guard.check_derived_output(path)
    has_input_file = has_content(directory / INPUT_FILE, data)
    if not has_input_file:
        guard.check_derived_output(directory / INPUT_FILE)
    create_directory(directory)
    if not has_input_file:
        write_bytes(directory / INPUT_FILE, data)
    bisection = Bisection(
        directory.absolute(), model, array, analysis.pipeline.network.rounding, board_input
    )
    return _save_step(_compute_step(bisection, progress))


def list_generated_files(directory: Path) -> list[Path]:
    """Return the existing files in `directory` whose names a bisection step may write."""
    return [path for path in directory.glob("*") if _GENERATED_NAME.fullmatch(path.name)]


def resume_bisection(path: Path, progress: Progress = ignore_progress) -> BisectionStep:
    """Load a bisection from its directory or its progress file."""
    progress_path = path / PROGRESS_FILE if path.is_dir() or not path.suffix else path
    if not progress_path.exists():
        raise InspectorError(f"{path} holds no bisection; start one with a model and an input.")
    return _compute_step(_load_bisection(progress_path), progress)


def add_outputs(
    step: BisectionStep, files: Sequence[tuple[str, bytes]], progress: Progress = ignore_progress
) -> BisectionStep:
    """Add all or some of the next build's dumps, as (name, content), and save the result."""
    previous, cut = step.bisection, step.assessment.cut
    if cut is None:
        raise InspectorError("This bisection is over; undo its last build, or start another.")
    model, notes = previous.model, list[str]()
    if model.is_compiled:
        (key,) = cut.outputs
        arrays = {key: npu_cuts.read_arena_dump(model, key, files, previous.builds)}
    else:
        expected = simulate(model, previous.input, previous.rounding, progress)
        arrays, notes = read_outputs(model, cut.outputs, step.missing_keys, files, expected)
        _reject_stale_dumps(arrays, previous.builds, expected)
    pending = {**(previous.pending_outputs or {}), **arrays}
    if pending.keys() < set(cut.outputs):
        partial = replace(previous, pending_outputs=pending)
        return _save_step(replace(step, bisection=partial, notes=tuple(notes)))
    build = {key: pending[key] for key in cut.outputs}
    updated = replace(previous, builds=(*previous.builds, build), pending_outputs=None)
    return _save_step(replace(_compute_step(updated, progress), notes=tuple(notes)))


def _reject_stale_dumps(
    arrays: BuildOutputs, builds: Sequence[BuildOutputs], expected: BuildOutputs
) -> None:
    """Raise if a dump is stale or unwritten, since it would be reported as a layer fault."""
    for key, values in arrays.items():
        if values.min() == values.max():
            continue  # a fault can make many tensors constant
        for number, build in enumerate(builds, 1):
            for earlier_key, earlier_values in build.items():
                is_repeated = earlier_key != key and earlier_values.tobytes() == values.tobytes()
                if (
                    is_repeated
                    and expected[earlier_key].tobytes() != expected[key].tobytes()
                    and earlier_key not in arrays
                ):
                    raise InspectorError(
                        f"The dump of {key} has the same bytes as {earlier_key} in build {number}; "
                        "flash the new cut, run it and dump it again."
                    )
    content = b"".join(values.tobytes() for values in arrays.values())
    if len(arrays) > 1 and any(not content.strip(fill) for fill in _FILL_BYTES):
        raise InspectorError(
            f"Every byte of these outputs is {content[0]:#04x}, so they were never written; check "
            "their addresses, and dump them once inference is over."
        )


def undo_build(step: BisectionStep, progress: Progress = ignore_progress) -> BisectionStep:
    """Discard the dumps of an unfinished build, or else the last build and the skipped cuts."""
    previous = step.bisection
    if not (previous.pending_outputs or previous.builds):
        raise InspectorError("There is no build to undo; add the board's output first.")
    updated = (
        previous
        if previous.pending_outputs
        else replace(previous, builds=previous.builds[:-1], skipped_layers=())
    )
    return _save_step(_compute_step(replace(updated, pending_outputs=None), progress))


def skip_cut(step: BisectionStep, progress: Progress = ignore_progress) -> BisectionStep:
    """Skip the next cut, which the compiler rejects or which does not fit the board."""
    previous, cut = step.bisection, step.assessment.cut
    if cut is None or cut.kind == "whole":
        raise InspectorError("There is no cut to skip; add the output of the whole model first.")
    updated = replace(
        previous, skipped_layers=(*previous.skipped_layers, cut.layers[-1]), pending_outputs=None
    )
    return _save_step(_compute_step(updated, progress))


def open_proof_case(step: BisectionStep) -> Case:
    """Return a case with the model and the tensors that prove the faulty layer."""
    bisection = step.bisection
    files = (
        create_input_file(bisection.model.name, bisection.model.content),
        load_input_file(bisection.directory / PROOF_FILE),
    )
    return Case().with_files(files).edit({"network.rounding": bisection.rounding})


def _compute_step(bisection: Bisection, progress: Progress) -> BisectionStep:
    model, builds = bisection.model, bisection.builds
    arguments = model, bisection.input, builds, bisection.rounding, bisection.skipped_layers
    assessment = (
        assess_arena_dumps(*arguments) if model.is_compiled else assess_builds(*arguments, progress)
    )
    outputs = assessment.cut.outputs if assessment.cut else ()
    if bisection.pending_outputs and not bisection.pending_outputs.keys() <= set(outputs):
        bisection = replace(bisection, pending_outputs=None)  # they belong to an obsolete cut
    if assessment.layer is not None:
        keys = [
            model.tensors[i].key
            for i in get_cut_outputs(model, [assessment.layer], with_inputs=True)
        ]
        build = next(
            outputs_by_key
            for outputs_by_key in reversed(builds)
            if outputs_by_key.keys() >= set(keys)
        )
        proof = {key: build[key] for key in keys}
        save_layers({"input": bisection.input, **proof}, bisection.directory / PROOF_FILE)
    if assessment.cut is None or assessment.cut.kind == "whole":
        return BisectionStep(bisection, assessment)
    name = f"build{len(builds) + 1:02d}_to_{assessment.cut.layers[-1]}{get_file_suffix(model)}"
    if model.is_compiled:
        npu_cuts.write_truncated_model(model, assessment.cut.layers[-1], bisection.directory / name)
    else:
        write_cut(model, outputs, bisection.directory / name)
    return BisectionStep(bisection, assessment, bisection.directory / name)


def _save_step(step: BisectionStep) -> BisectionStep:
    bisection, pending = step.bisection, step.bisection.pending_outputs or {}
    keys = tuple(tuple(build) for build in bisection.builds)
    header = _BisectionHeader(
        FORMAT_VERSION,
        bisection.model.name,
        bisection.rounding,
        bisection.board_input,
        bisection.skipped_layers,
        keys,
        tuple(pending),
    )
    members = {"model": bisection.model.content, "input": bisection.input.tobytes()}
    for number, build in enumerate((*bisection.builds, pending), 1):
        members |= {f"{number}/{key}": values.tobytes() for key, values in build.items()}
    _PROGRESS_FORMAT.write_archive(bisection.directory / PROGRESS_FILE, header, members)
    return step


def _load_bisection(path: Path) -> Bisection:
    corruption_message = (
        f"{path} is damaged; restore a copy of it, or start again in a new directory."
    )
    with _PROGRESS_FORMAT.open_archive(path, corruption_message) as (header, read_member):
        return _read_bisection(header, read_member, path)


def _read_bisection(header: _BisectionHeader, read_member: MemberReader, path: Path) -> Bisection:
    model = parse_model(read_member("model"), header.model_name)
    layers = {spec.key: spec for spec in model.signature.layers}
    if model.is_compiled:
        layers = {key: npu_cuts.get_arena_spec(model, key) for (key,) in header.builds}

    def read_array(member: str, key: str) -> Array:
        spec = model.signature.inputs[0] if member == "input" else layers[key]
        return np.frombuffer(read_member(member), spec.dtype).reshape(spec.shape)

    *builds, pending = (
        {key: read_array(f"{number}/{key}", key) for key in keys}
        for number, keys in enumerate((*header.builds, header.pending), 1)
    )
    fields = path.absolute().parent, model, read_array("input", ""), header.rounding, header.board
    return Bisection(*fields, header.refused, tuple(builds), pending or None)
