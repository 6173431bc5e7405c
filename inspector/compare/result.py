"""The result of comparing a board's layers with the reference."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from inspector.compare.coverage import describe_unverified_layers, find_unverified_layers
from inspector.compare.metrics import (
    ChannelError,
    Difference,
    compute_channel_errors,
    compute_errors,
    get_lsb_size,
)
from inspector.core.errors import InspectorError
from inspector.core.formatting import format_count
from inspector.core.progress import Progress, ignore_progress
from inspector.core.settings import Rounding
from inspector.core.tensor import Array, Tensor
from inspector.core.verdict import Verdict
from inspector.model.graph import Graph
from inspector.sim.run import resume


class LayerStatus(StrEnum):
    """In order from worst to best."""

    FAULTY = "faulty"
    UNCHECKED = "unchecked"
    ROUNDING = "rounding"
    EXACT = "exact"
    MISSING = "missing"

    @property
    def is_passed(self) -> bool:
        return self in (LayerStatus.EXACT, LayerStatus.ROUNDING)


ROUNDING_NAMES: Mapping[Rounding, str] = {
    "double": "double rounding",
    "single": "single rounding",
    "shift": "a plain shift",
}


@dataclass(frozen=True)
class LayerResult:
    """The result for one operator. `key` is its output, or the worst of several.

    `local_error` is measured against the reference computed from the board's own inputs, and
    `accumulated_error` against the reference run from the model's input. `is_isolated` means that
    all inputs to `local_error` were captured; otherwise it includes the error of the uncaptured
    layers. `captured_fraction` is the fraction of values in the dump, and the saturations are
    fractions of those. `rule` is another rounding mode that reproduces the board's values. For a
    faulty layer, `candidate_layers` may contain the fault, and end with this one.
    `has_checksum_mismatch` marks the first layer on a path whose checksum differs, if its values
    were not captured in full. `is_input_assumed` means that no captured tensor lies between the
    layer and an input that was only assumed.
    """

    index: int
    op: str
    key: str
    status: LayerStatus
    note: str = ""
    local_error: Difference | None = None
    accumulated_error: Difference | None = None
    is_isolated: bool = False
    captured_fraction: float = 0.0
    saturation: float | None = None
    reference_saturation: float | None = None
    rule: Rounding | None = None
    candidate_layers: tuple[int, ...] = ()
    has_checksum_mismatch: bool = False
    is_input_assumed: bool = False

    @property
    def span(self) -> tuple[int, int] | None:
        return (self.candidate_layers[0], self.index) if self.candidate_layers else None


@dataclass(frozen=True, eq=False)
class Comparison:
    """One `LayerResult` for each operator, and the tensors compared, by key.

    `board` is the dump, with the tensors that a matching checksum proves. `estimated` adds
    simulated values where those lack. `replayed` is each layer computed from `estimated`, and
    `reference` the run from the model's input. A tensor that cannot be computed is absent.
    `passed_keys` are the tensors of which every value was compared and accepted. `capture_defects`
    describe received data that could not be compared. `compare_layers` sets `frame_index`.
    """

    graph: Graph
    rounding: Rounding
    layers: tuple[LayerResult, ...]
    board: Mapping[str, Tensor]
    estimated: Mapping[str, Array]
    replayed: Mapping[str, Array]
    reference: Mapping[str, Array]
    passed_keys: frozenset[str]
    capture_defects: tuple[str, ...]
    frame_index: int = field(default=0, kw_only=True)

    def __repr__(self) -> str:
        return (
            f"<Comparison frame_index={self.frame_index} verdict='{self.verdict}' "
            f"first_faulty_layer={self.first_faulty_layer}>"
        )

    @cached_property
    def counts(self) -> Counter[LayerStatus]:
        return Counter(layer.status for layer in self.layers)

    @property
    def first_faulty_layer(self) -> int | None:
        return next(
            (layer.index for layer in self.layers if layer.status is LayerStatus.FAULTY), None
        )

    @property
    def first_checksum_mismatch(self) -> LayerResult | None:
        return next((layer for layer in self.layers if layer.has_checksum_mismatch), None)

    @property
    def first_problem_layer(self) -> int | None:
        """The first faulty layer, else the first checksum mismatch, else the first unchecked."""
        if self.first_faulty_layer is not None:
            return self.first_faulty_layer
        unchecked = (layer for layer in self.layers if layer.status is LayerStatus.UNCHECKED)
        layer = self.first_checksum_mismatch or next(unchecked, None)
        return layer.index if layer else None

    @property
    def passed_count(self) -> int:
        return sum(layer.status.is_passed for layer in self.layers)

    @cached_property
    def unverified_layers(self) -> tuple[int, ...]:
        complete_keys = [key for key, tensor in self.board.items() if tensor.is_complete]
        return find_unverified_layers(self.graph, complete_keys, self.passed_keys)

    @property
    def verdict(self) -> Verdict:
        """The verdict on the whole network: healthy only if every layer is verified."""
        if self.counts[LayerStatus.FAULTY]:
            return Verdict.FAULTY
        has_unexplained_error = self.first_checksum_mismatch or any(
            layer.status is LayerStatus.UNCHECKED and layer.local_error for layer in self.layers
        )
        has_gaps = not self.passed_count or self.unverified_layers or self.capture_defects
        return Verdict.UNDECIDED if has_unexplained_error or has_gaps else Verdict.HEALTHY

    @property
    def summary(self) -> str:
        counts = self.counts
        if (first := self.first_faulty_layer) is not None:
            other_count = counts[LayerStatus.FAULTY] - 1
            verb = "is" if other_count == 1 else "are"
            others = f"; {format_count(other_count, 'layer')} further on {verb} faulty too"
            return f"{self.layers[first].note.rstrip('.')}{others if other_count else ''}."
        if mismatch := self.first_checksum_mismatch:
            return mismatch.note
        if not self.passed_count:
            notes = (layer.note for layer in self.layers if layer.status is LayerStatus.UNCHECKED)
            return next(notes, "The dump holds no layer; capture at least one layer's output.")
        rules = sorted({ROUNDING_NAMES[layer.rule] for layer in self.layers if layer.rule})
        named_count = sum(bool(layer.rule) for layer in self.layers)
        prefix = "" if named_count == counts[LayerStatus.ROUNDING] else f"{named_count} by "
        counts_by_label = {
            "exact": counts[LayerStatus.EXACT],
            "within rounding" + (f" ({prefix}{' or '.join(rules)})" if rules else ""): counts[
                LayerStatus.ROUNDING
            ],
            "unchecked": counts[LayerStatus.UNCHECKED],
            "not in the dump": counts[LayerStatus.MISSING],
        }
        count_summary = ", ".join(
            f"{count} {description}" for description, count in counts_by_label.items() if count
        )
        if partial := [layer for layer in self.layers if 0 < layer.captured_fraction < 1]:
            compared_count = sum(layer.local_error.count for layer in partial if layer.local_error)
            value_count = sum(self.board[layer.key].spec.size for layer in partial)
            count_summary += (
                f"; {format_count(len(partial), 'layer')} captured in part, with "
                f"{compared_count:,} of {value_count:,} values compared"
            )
        if self.verdict is Verdict.HEALTHY:
            return f"No fault found in {format_count(len(self.layers), 'layer')}: {count_summary}."
        sentences = [f"No fault in the compared values ({count_summary})"]
        if unverified := self.unverified_layers:
            sentences[0] += f", but {describe_unverified_layers(unverified, len(self.layers))}"
        sentences[0] += "."
        if unchecked := [layer for layer in self.layers if layer.status is LayerStatus.UNCHECKED]:
            sentences.append(unchecked[0].note)
        elif unverified:
            sentences.append("Capture their outputs in full, or the model's input and outputs.")
        return " ".join([*sentences, *self.capture_defects[:3]])

    def compute_errors(self, key: str, *, accumulated: bool = False) -> Array:
        """Return board − reference in LSB, as float32 in the tensor's shape; 0 where uncaptured."""
        expected = (self.reference if accumulated else self.replayed).get(key)
        if key not in self.board or expected is None:
            raise InspectorError(f"{key} was not compared; choose a layer that was checked.")
        captured = self.board[key]
        signed_errors = compute_errors(
            captured.values, expected, get_lsb_size(self.graph, key, expected)
        )
        return (
            signed_errors if captured.valid is None else np.where(captured.valid, signed_errors, 0)
        )

    def rank_channels(self, key: str, *, accumulated: bool = False) -> list[ChannelError]:
        """Return the errors along `get_channel_axis`, largest first."""
        signed_errors = self.compute_errors(key, accumulated=accumulated)
        return compute_channel_errors(self.board[key].spec, signed_errors, self.board[key].valid)

    def outputs(
        self, spliced: int | None = None, progress: Progress = ignore_progress
    ) -> list[Tensor]:
        """Return the reference's outputs, with the board's layer `spliced` substituted if given."""
        values = self.reference
        if spliced is not None:
            keys = [self.graph.tensors[i].key for i in self.graph.operators[spliced].outputs]
            layer = {key: self.estimated[key] for key in keys if key in self.board}
            if not layer:
                raise InspectorError(f"Layer {spliced} is not in the dump; choose one that is.")
            values = resume(self.graph, values, layer, self.rounding, progress)
        specs = self.graph.signature.outputs
        if not all(spec.key in values for spec in specs):
            raise InspectorError("The outputs cannot be computed from this dump; add its input.")
        return [Tensor(spec, values[spec.key]) for spec in specs]


def serialize_difference(difference: Difference | None) -> dict[str, float] | None:
    return (
        {
            "count": difference.count,
            "differing": difference.differing_count,
            "largest": difference.max_error,
            "mean": difference.mean_error,
            "cosine": difference.cosine,
            "share": difference.differing_fraction,
        }
        if difference
        else None
    )


def serialize_comparison(comparison: Comparison) -> dict[str, Any]:
    """Return the object that `inspector compare --json` prints."""
    layers = [
        {
            "index": layer.index,
            "op": layer.op,
            "key": layer.key,
            "status": layer.status,
            "own": serialize_difference(layer.local_error),
            "accumulated": serialize_difference(layer.accumulated_error),
            "saturation": layer.saturation,
            "captured": layer.captured_fraction,
            "rule": layer.rule,
            "span": layer.span,
            "note": layer.note,
        }
        for layer in comparison.layers
    ]
    return {
        "verdict": comparison.verdict,
        "summary": comparison.summary,
        "first_faulty_layer": comparison.first_faulty_layer,
        "unverified_layers": comparison.unverified_layers,
        "layers": layers,
    }
