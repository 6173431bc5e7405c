"""Formats a bisection step as text and as JSON, for the window and the command line."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from inspector.bisection import npu_cuts
from inspector.bisection.cut_files import FUSION_WARNING
from inspector.bisection.segments import LayerSegment, SegmentStatus
from inspector.bisection.state import INPUT_FILE, PROOF_FILE, BisectionStep
from inspector.case.board_input import create_input_mapping
from inspector.core.formatting import format_count
from inspector.core.tensor import TensorSpec
from inspector.core.text_table import format_table
from inspector.model import Graph
from inspector.sim.ethosu.schedule import build_schedule

STATUS_LABELS: dict[SegmentStatus, str] = {
    "exact": "exact",
    "rounding": "within rounding",
    "suspicious": "suspicious",
    "wrong": "wrong",
}


@dataclass(frozen=True)
class SegmentRow:
    """A segment, with the number of the last build that exposed its output."""

    build: int
    op: str
    segment: LayerSegment

    @property
    def layer_range(self) -> str:
        layers = self.segment.layers
        return f"{layers[0]}–{layers[-1]} ({len(layers)})" if layers[1:] else str(layers[0])


def list_segment_rows(step: BisectionStep) -> list[SegmentRow]:
    """Return one row for each exposed tensor, in execution order."""
    model, builds = step.bisection.model, step.bisection.builds
    build_numbers = {key: number for number, build in enumerate(builds, 1) for key in build}
    operations = build_schedule(model).operations if model.is_compiled else model.operators
    return [
        SegmentRow(build_numbers[key], operations[segment.layers[-1]].kind, segment)
        for key, segment in step.assessment.segments.items()
    ]


def list_cut_outputs(step: BisectionStep) -> list[TensorSpec]:
    model, cut = step.bisection.model, step.assessment.cut
    keys = cut.outputs if cut else ()
    if model.is_compiled:
        return [npu_cuts.get_arena_spec(model, key) for key in keys]
    return [model.tensors[model.index_by_key[key]] for key in keys]


def get_cut_warning(model: Graph) -> str:
    return npu_cuts.SILICON_WARNING if model.is_compiled else FUSION_WARNING


def get_step_noun(model: Graph) -> str:
    """Return what the indices of a bisection of `model` count."""
    return "operation" if model.is_compiled else "layer"


def format_heading(step: BisectionStep) -> str:
    cut, build_count = step.assessment.cut, len(step.bisection.builds)
    if cut is None:
        return f"Finished after {format_count(build_count, 'build')}"
    noun = get_step_noun(step.bisection.model)
    layers = f"{noun}{'s' * (len(cut.layers) > 1)} {', '.join(map(str, cut.layers))}"
    descriptions = {"whole": "the whole model", "halving": f"a cut at {layers}"}
    return f"Build {build_count + 1}: {descriptions.get(cut.kind, f'{layers} in isolation')}"


def list_instructions(step: BisectionStep) -> list[str]:
    """Return the instructions for the next build. The last introduces the list of outputs."""
    bisection = step.bisection
    if step.assessment.cut is None:
        return []
    spec = create_input_mapping(bisection.model, bisection.board_input).deployed
    build_instruction = f"Flash {bisection.model.name} as you compiled it before."
    dump_instruction = "Run it, and dump each output before anything overwrites it:"
    if bisection.model.is_compiled:
        build_instruction = f"Flash {(step.cut_file or bisection.model).name} as it is."
        stop_index = npu_cuts.parse_arena_key(step.assessment.cut.outputs[0])
        dump_time = npu_cuts.describe_dump_time(bisection.model, stop_index)
        dump_instruction = f"Run it, halt {dump_time}, and dump the start of the tensor arena:"
    elif step.cut_file:
        build_instruction = f"Compile {step.cut_file.name} with the vendor's tool, and flash it."
    return [
        build_instruction,
        f"Stop before inference, and load {INPUT_FILE} ({spec.describe()}, {spec.nbytes:,} bytes) "
        "into the input.",
        dump_instruction,
    ]


def format_step(step: BisectionStep) -> Iterator[str]:
    """Yield the lines that `inspector bisect` prints."""
    rows = [
        (
            row.build,
            row.segment.key,
            row.layer_range,
            f"{row.segment.difference.mean_error:.2f}",
            f"{row.segment.noise_mean:.2f}",
            STATUS_LABELS[row.segment.status],
        )
        for row in list_segment_rows(step)
    ]
    if rows:
        noun = get_step_noun(step.bisection.model)
        titles = ("build", "tensor", f"{noun}s", "error", "rounding", "status")
        yield from format_table([titles, *rows], right_aligned=(0, 3, 4))
    yield from (f"Note: {note}" for note in step.notes)
    yield step.assessment.message
    yield f"{format_heading(step)}, in {step.bisection.directory}"
    yield from (f"  {number}. {text}" for number, text in enumerate(list_instructions(step), 1))
    for spec in list_cut_outputs(step):
        received_suffix = "" if spec.key in step.missing_keys else "  (received)"
        yield f"       {spec.key}.bin  {spec.describe()}, {spec.nbytes:,} bytes{received_suffix}"
    if step.cut_file:
        yield get_cut_warning(step.bisection.model)
    if step.assessment.layer is not None:
        yield f"For the cause, give {PROOF_FILE} and the model to `inspector diagnose`."


def serialize_step(step: BisectionStep) -> dict[str, Any]:
    """Return the object that `inspector bisect --json` prints."""
    assessment, directory = step.assessment, step.bisection.directory
    next_build = assessment.cut and {
        "kind": assessment.cut.kind,
        "layers": assessment.cut.layers,
        "model": str(step.cut_file) if step.cut_file else None,
        "input": str(directory / INPUT_FILE),
        "outputs": [serialize_tensor_spec(spec) for spec in list_cut_outputs(step)],
        "awaited": step.missing_keys,
    }
    tensors = [
        {
            "key": row.segment.key,
            "build": row.build,
            "layers": row.segment.layers,
            "status": row.segment.status,
            "mean_error": row.segment.difference.mean_error,
            "largest_error": row.segment.difference.max_error,
            "rounding_error": row.segment.noise_mean,
        }
        for row in list_segment_rows(step)
    ]
    return {
        "verdict": assessment.verdict,
        "layer": assessment.layer,
        "operation": assessment.operation,
        "message": assessment.message,
        "builds": len(step.bisection.builds),
        "tensors": tensors,
        "next": next_build,
        "notes": step.notes,
    }


def serialize_tensor_spec(spec: TensorSpec) -> dict[str, Any]:
    quantization = spec.quantization
    return {
        "key": spec.key,
        "name": spec.name,
        "shape": spec.shape,
        "dtype": spec.dtype.name,
        "bytes": spec.nbytes,
        "scale": quantization.scale if quantization else None,
        "zero_point": quantization.zero_point if quantization else None,
    }
