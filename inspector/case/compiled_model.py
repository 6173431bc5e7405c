"""Running a compiled model in place of its source, and comparing the two."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from inspector.case.analysis import Analysis
from inspector.case.model_pairing import ModelPairing
from inspector.compare.layers import has_layer_keys
from inspector.compare.metrics import compute_errors, get_lsb_size
from inspector.compare.noise import build_input_ensemble
from inspector.compare.tolerances import TOLERANCES
from inspector.core.errors import InspectorError
from inspector.core.tensor import Array, Tensor
from inspector.diagnose.catalogue.capture import MODEL_MISCOMPILED
from inspector.diagnose.context import DiagnosisContext
from inspector.diagnose.result import Remark
from inspector.model import Graph
from inspector.sim import simulate, why_not_simulated


@dataclass(frozen=True)
class SourceComparison:
    """How the compiled model's `value_count` outputs differ from the source's on one input."""

    value_count: int
    differing_count: int
    max_error: float
    exceeds_rounding: bool

    def describe(self, pairing: ModelPairing, input_description: str) -> str:
        subject = f"On {input_description}, {pairing.deployed.name}"
        if not self.differing_count:
            return f"{subject} gives exactly the outputs of {pairing.source.name}."
        return (
            f"{subject} differs from {pairing.source.name} in {self.differing_count:,} of "
            f"{self.value_count:,} output values, by up to {self.max_error:,.0f} LSB, which "
            f"rounding {'cannot' if self.exceeds_rounding else 'can'} explain."
        )


@lru_cache(maxsize=2)
def get_replay_model(pairing: ModelPairing) -> Graph | None:
    """Return the compiled model under the source's input and output keys, if it can replace it."""
    graph, mappings = pairing.deployed, (*pairing.inputs, *pairing.outputs)
    if why_not_simulated(graph) or any(
        mapping.source.describe() != mapping.deployed.describe() for mapping in mappings
    ):
        return None
    keys = {mapping.deployed.key: mapping.source.key for mapping in mappings}
    tensors = tuple(
        replace(spec, key=keys.get(spec.key, f"compiled {spec.key}")) if spec.key else spec
        for spec in graph.tensors
    )
    return replace(graph, tensors=tensors)


def create_random_inputs(graph: Graph) -> dict[str, Array]:
    """Return seeded inputs by key: over the whole range of an integer type, or from 0 to 1."""
    rng = np.random.default_rng(0)
    return {
        spec.key: rng.random(spec.shape).astype(spec.dtype)
        if spec.dtype.kind == "f"
        else np.frombuffer(rng.bytes(spec.nbytes), spec.dtype).reshape(spec.shape)
        for spec in graph.signature.inputs
    }


def compare_with_source(pairing: ModelPairing, inputs: dict[str, Array]) -> SourceComparison | None:
    """Return None if either model cannot be simulated, or their scales differ."""
    source, compiled = pairing.source, get_replay_model(pairing)
    if compiled is None or pairing.warning or why_not_simulated(source):
        return None
    expected, actual = simulate(source, inputs), simulate(compiled, inputs)
    outputs = [Tensor(spec, actual[spec.key]) for spec in source.signature.outputs]
    errors = np.concatenate(
        [
            compute_errors(actual[key], expected[key], get_lsb_size(source, key, expected[key]))
            for key in (spec.key for spec in source.signature.outputs)
        ],
        axis=None,
    )
    max_error = float(np.abs(errors).max())
    exceeds_rounding = max_error > 1
    if exceeds_rounding and len(inputs) == 1:
        ensemble = build_input_ensemble(source, inputs["input"], "double")
        exceeds_rounding = ensemble.measure_excess(outputs) > TOLERANCES.min_faulty_excess
    return SourceComparison(errors.size, int(np.count_nonzero(errors)), max_error, exceeds_rounding)


@lru_cache(maxsize=4)
def _compare_on_input(pairing: ModelPairing, content: bytes) -> SourceComparison | None:
    spec = pairing.source.signature.inputs[0]
    values = np.frombuffer(content, spec.dtype).reshape(spec.shape)
    return compare_with_source(pairing, {spec.key: values})


def apply_compiled_model(context: DiagnosisContext, analysis: Analysis) -> DiagnosisContext:
    """Replay the board's outputs with the compiled model, which allows no rounding differences.

    The source runs faster, so it stays for a search over inputs if both give the same outputs.
    """
    pairing, frame = analysis.case.inputs.pairing, analysis.frame
    if (
        pairing is None
        or len(pairing.inputs) != 1
        or frame.model_crc == pairing.source.crc32
        or has_layer_keys(pairing.source, {*frame.tensors, *frame.checksums})
        or (model := get_replay_model(pairing)) is None
    ):
        return context
    try:
        values = analysis.compute_input()
        comparison = None if values is None else _compare_on_input(pairing, values.tobytes())
    except InspectorError:  # a segment reports an input that cannot be built
        return context
    if comparison is None or not comparison.differing_count:
        keeps_source = comparison and "input" not in frame.tensors
        return context if keeps_source else replace(context, model=model)
    message = comparison.describe(pairing, "this input")
    if comparison.exceeds_rounding:
        return replace(context, results=(MODEL_MISCOMPILED.create_finding(message, True),))
    return replace(context, model=model, results=(Remark(message),))
