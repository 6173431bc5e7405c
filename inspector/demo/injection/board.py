"""The simulated board that faults are injected into, and the result of an injection."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np

from inspector.case.front_ends import select_front_end
from inspector.compare.boxes import Decoding
from inspector.compare.metrics import estimate_lsb_size
from inspector.compare.noise import Run
from inspector.core.errors import InspectorError
from inspector.core.frame import Source, SourceImage
from inspector.core.pipeline import Edits, Pipeline
from inspector.core.tensor import Array, Tensor, TensorSpec
from inspector.detect import CLASSIFIER, resolve_head_kind
from inspector.diagnose.catalogue.layers import list_weighted_layers
from inspector.diagnose.input_builder import InputBuilder, InputChange
from inspector.model.graph import Graph
from inspector.sim.run import Overrides, simulate

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class InjectionResult:
    """The capture of a board with an injected fault.

    `frames` hold tensors by key, with the faulty frame last. `decoding` gives the board's boxes.
    `outputs` describe a faulty export. `edits` are the settings that the profile must state for the
    deviation to count as a fault. `layer` is the index of the faulty layer.
    """

    frames: tuple[Run, ...]
    decoding: Decoding | None = None
    layer: int | None = None
    outputs: tuple[TensorSpec, ...] = ()
    edits: Edits = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class SimulatedBoard:
    """A fault-free board. A subclass may override the preprocessing (`input_builder`) or `run`."""

    graph: Graph
    source: Source
    pipeline: Pipeline

    @cached_property
    def input_builder(self) -> InputBuilder:
        front_end = select_front_end(self.source, self.pipeline)
        return InputBuilder(self.source, self.graph.signature.inputs[0], self.pipeline, front_end)

    @property
    def fit_edits(self) -> Edits:
        return {"input.fit": self.pipeline.input.fit}

    def run(self, values: Array, overrides: Overrides | None = None) -> Run:
        return simulate(self.graph, values, self.pipeline.network.rounding, overrides=overrides)

    @cached_property
    def healthy_run(self) -> Run:
        return self.run(self.input_builder.build_input())

    @cached_property
    def previous_run(self) -> Run:
        """The run of the preceding frame: the same scene, darker and shifted horizontally."""
        values = self.input_builder.build_input()
        if self.input_builder.shape:
            shift = self.input_builder.shape[1] // 3
            shift_change = InputChange(
                pixels=lambda pixels: np.roll(pixels // 4 * 3, shift, axis=1)
            )
            return self.run(self.input_builder.build_input([shift_change]))
        return self.run(np.roll(values, values.size // 3))

    def get_outputs(self, run: Run) -> dict[str, Array]:
        return {spec.key: run[spec.key] for spec in self.graph.signature.outputs}

    def get_output_tensors(self, run: Run) -> tuple[Tensor, ...]:
        return tuple(Tensor(spec, run[spec.key]) for spec in self.graph.signature.outputs)

    @cached_property
    def decoding(self) -> Decoding:
        if resolve_head_kind(self.graph.signature.outputs, self.pipeline) == CLASSIFIER:
            raise InspectorError("A classifier has no boxes; inject this fault into a detector.")
        size = self.source.size if isinstance(self.source, SourceImage) else None
        return Decoding(self.get_output_tensors(self.healthy_run), self.pipeline, size)

    @property
    def has_score_codes(self) -> bool:
        try:
            return self.decoding.anchors.codes is not None
        except InspectorError:
            return False


@dataclass(frozen=True)
class InjectionOptions:
    seed: int
    layer: int | None

    @property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def shuffle(self, options: Iterable[T]) -> list[T]:
        """Return `options` in their original order for seed 0, and otherwise shuffled."""
        values = list(options)
        return [values[i] for i in self.rng.permutation(len(values))] if self.seed else values

    def list_candidate_layers(self, graph: Graph) -> list[int]:
        if self.layer is not None:
            return [self.layer]
        weighted = list_weighted_layers(graph)
        return self.shuffle(weighted[len(weighted) // 3 :] + weighted[: len(weighted) // 3])


def is_visibly_different(
    actual: Array, reference: Array, min_value_count: int = 8, tolerance_lsb: int = 3
) -> bool:
    """Return whether at least `min_value_count` values differ by more than `tolerance_lsb`."""
    lsb = estimate_lsb_size(reference, default=0.0)
    return (
        int((np.abs(actual.astype(np.float64) - reference) > tolerance_lsb * lsb).sum())
        >= min_value_count
    )
