"""Explaining tensors after the input: detection by size, and attribution by direction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inspector.compare.metrics import compute_errors, get_lsb_size
from inspector.compare.noise import NoiseEnsemble, OutputExcess, Run
from inspector.compare.tolerances import TOLERANCES
from inspector.core.errors import InspectorError
from inspector.core.tensor import Array, Tensor
from inspector.detect import decode
from inspector.detect.nms import compute_iou
from inspector.diagnose.catalogue.outputs import (
    INPUT_PARAMETERS,
    InputParameter,
    iter_runtime_faults,
)
from inspector.diagnose.network_replay import NetworkChange, NetworkHypothesis, NetworkReplay
from inspector.diagnose.result import Stage
from inspector.diagnose.search import COMMON_COST_BITS, Candidate, SearchResult

_FLOAT_TOLERANCE_LSB = 0.01  # another order of summation changes the low bits
_CHEAP_COST_BITS, _CHEAP_RUN_COUNT = 2.5, 10
_EVIDENCE_BITS, _DISTANCE_FLOOR = 200.0, 0.05
_MODELLED_GROUPS = ("resize", "pixels")  # benign variants that every ensemble covers
_MAX_SEED_COST_BITS = 9
_MAX_CANDIDATE_COUNT = 300

NetworkCandidate = Candidate[NetworkChange]


def select_valid_values(tensor: Tensor, values: Array | None = None) -> Array:
    values = tensor.values if values is None else values
    return values.ravel() if tensor.valid is None else values[tensor.valid]


def is_dense(tensors: Sequence[Tensor]) -> bool:
    """Return whether so many values differ from the background that no match is chance."""
    varied_count = 0
    for values in map(select_valid_values, tensors):
        counts = np.unique(values[:: 1 + values.size // 20_000], return_counts=True)[1]
        varied_count += int(np.sort(counts)[:-4].sum())
    return varied_count >= TOLERANCES.min_varied_value_count


@dataclass(frozen=True)
class ScoreChange:
    """The detection whose score on the board is furthest from its mean in the benign runs.

    `max_shift` is the largest change of any detection's score from the unperturbed run's.
    """

    label: str = ""
    expected: float = 0.0
    actual: float = 0.0
    z_score: float = 0.0
    max_shift: float = 0.0

    @property
    def is_changed(self) -> bool:
        return abs(self.actual - self.expected) >= TOLERANCES.min_score_change

    def is_suspect(self, excess: float) -> bool:
        """A noisy model hides faults in its variation, so a changed detection lowers the limits."""
        min_shift, min_excess, min_z_score = TOLERANCES.suspect_detection
        return self.max_shift >= min_shift and (excess >= min_excess or self.z_score >= min_z_score)


@dataclass(frozen=True, eq=False)
class NetworkFit:
    """The `hypotheses` that the tensors support, and what remains with them.

    `cosine` is between the board's z-scores and the replay's, and `benign_cosine` is the best
    without a fault. `closest` is the best candidate with an input fault, supported or not.
    """

    hypotheses: tuple[NetworkHypothesis, ...]
    is_exact: bool = True
    cosine: float = 1.0
    benign_cosine: float = 1.0
    excess: OutputExcess = OutputExcess(0, 0, 0, 0)  # noqa: RUF009
    score_change: ScoreChange | None = None
    closest: NetworkCandidate | None = None

    @property
    def changes(self) -> list[NetworkChange]:
        return [hypothesis.change for hypothesis in self.hypotheses]

    @property
    def has_fault(self) -> bool:
        return any(hypothesis.cause for hypothesis in self.hypotheses)

    @property
    def is_explained(self) -> bool:
        has_changed = self.score_change and self.score_change.is_changed
        return self.is_exact or self.has_fault or (self.excess.size <= 1 and not has_changed)

    @property
    def closest_cosine(self) -> float:
        return 1 - self.closest.distance if self.closest else 0.0


class NetworkFitter:
    """Compares the board's `tensors`, complete or partial, with the runs of `replay`."""

    def __init__(self, replay: NetworkReplay, tensors: Sequence[Tensor]) -> None:
        self.replay, self.tensors, self.is_dense = replay, tensors, is_dense(tensors)

    def compute_errors(self, run: Run) -> Array:
        """Return the absolute error of each valid value, in LSB."""
        parts = []
        for tensor in self.tensors:
            expected = run[tensor.spec.key]
            lsb = get_lsb_size(self.replay.graph, tensor.spec.key, expected)
            parts.append(select_valid_values(tensor, compute_errors(tensor.values, expected, lsb)))
        errors = np.abs(np.concatenate(parts))
        return np.where(errors < _FLOAT_TOLERANCE_LSB, 0, np.minimum(errors, 255))

    def measure_error(self, run: Run) -> float:
        return float(self.compute_errors(run).mean())

    def is_beyond_noise(self, excess: float) -> bool:
        """Return whether the size of the residual alone shows a fault."""
        image, is_input_known = self.replay.builder.image, self.replay.input_values is not None
        if not (is_input_known or image):
            return False  # the noise model does not cover other front ends
        limit = TOLERANCES.min_faulty_excess * (
            2 if image and image.lossy and not is_input_known else 1
        )
        return excess >= limit if self.is_dense else excess >= 2 * limit and self._has_outlier

    def fit(self) -> NetworkFit:
        """Try exact replay of the commonest benign variants, and then every hypothesis."""
        replay, hypotheses = self.replay, self.replay.list_hypotheses()
        if not replay.context.thorough:
            return self._fit_benign([entry for entry in hypotheses if not entry.cause])
        cheap = [entry for entry in hypotheses if entry.cost_bits <= _CHEAP_COST_BITS]
        best = replay.search(self.measure_error, _EVIDENCE_BITS, 1e-3, cheap, _CHEAP_RUN_COUNT).best
        if not best.distance:
            return NetworkFit(best.hypotheses)
        if self._excess.size > TOLERANCES.max_healthy_excess and not replay.keys:
            hypotheses += iter_runtime_faults(replay)
        rare = [entry for entry in hypotheses if entry.cause and entry.cost_bits > COMMON_COST_BITS]
        result = self._search([entry for entry in hypotheses if entry not in rare])
        candidates = [*result.candidates]
        fit = self._select_fit(candidates)
        benign = fit.hypotheses
        if not fit.is_explained and rare and fit.excess.size > TOLERANCES.max_healthy_excess:
            candidates += self._search([*cheap, *rare], benign).candidates
            fit = self._select_fit(candidates)
        if not fit.is_explained and replay.input_values is None and replay.builder.image:
            candidates += self._search(self._list_parameter_values(benign), benign).candidates
            fit = self._select_fit(candidates)
        return fit

    def _fit_benign(self, variants: Sequence[NetworkHypothesis]) -> NetworkFit:
        """Try the settings as they are, then the noise model, and only then `variants`."""
        if not self.measure_error(self.replay.reference_run):
            return NetworkFit(())
        fit = self._select_fit(self._search([]).candidates)
        return fit if fit.is_explained else self._select_fit(self._search(variants).candidates)

    @cached_property
    def _ensemble(self) -> NoiseEnsemble:
        return self.replay.build_ensemble()

    @cached_property
    def _excess(self) -> OutputExcess:
        return self._ensemble.measure_output_excess(self.tensors)

    @cached_property
    def _has_outlier(self) -> bool:
        errors = np.min([self.compute_errors(run) for run in self._ensemble.runs], 0)
        return bool(errors.max() >= TOLERANCES.min_decisive_error)

    @cached_property
    def _statistics(self) -> tuple[Array, Array]:
        return self._ensemble.compute_statistics(self.tensors)

    @cached_property
    def _board_direction(self) -> Array:
        return self._compute_direction(None)

    def _compute_direction(self, run: Run | None) -> Array:
        """Return the z-scores as a unit vector, compressed so that no outlier decides."""
        mean, spread = self._statistics
        z_scores = np.arcsinh((self._ensemble.select_values(self.tensors, run) - mean) / spread)
        return np.asarray(z_scores / (np.linalg.norm(z_scores) or 1))

    def _measure_angle(self, run: Run) -> float:
        """Return 1 − cosine, which is 0 only for a run that reproduces the tensors."""
        distance = 1 - float(self._board_direction @ self._compute_direction(run))
        return max(distance, 1e-3) if distance > 0.05 or self.measure_error(run) else 0.0

    def _search(
        self, hypotheses: Sequence[NetworkHypothesis], base: Sequence[NetworkHypothesis] = ()
    ) -> SearchResult[NetworkChange]:
        options = [*dict.fromkeys([*base, *hypotheses])]
        seeds = [
            [*base, entry]
            for entry in hypotheses
            if entry.cause and entry.cost_bits <= _MAX_SEED_COST_BITS
        ]
        return self.replay.search(
            self._measure_angle, _EVIDENCE_BITS, _DISTANCE_FLOOR, options, seeds=seeds
        )

    def _list_parameter_values(self, base: Sequence[NetworkHypothesis]) -> list[NetworkHypothesis]:
        """Return the values of the input parameter whose probe has the closest direction."""

        def measure_probes(parameter: InputParameter) -> float:
            probes = map(parameter.create_hypothesis, parameter.probe_values)
            runs = (self.replay.run([entry.change for entry in (*base, probe)]) for probe in probes)
            return min(map(self._measure_angle, runs))

        closest = min(INPUT_PARAMETERS, key=measure_probes)
        return [*map(closest.create_hypothesis, (*closest.probe_values, *closest.values))]

    def _select_fit(self, candidates: Sequence[NetworkCandidate]) -> NetworkFit:
        """Return the best candidate whose faults are supported and leave only benign variation."""
        ranked = sorted(candidates, key=lambda candidate: candidate.score_bits)
        benign_cosine = 1 - min(entry.distance for entry in ranked if not entry.faults)
        input_faults = (
            entry
            for entry in ranked
            if entry.faults and all(f.cause and f.cause.stage is Stage.INPUT for f in entry.faults)
        )
        closest = next(input_faults, None)
        best = next(c for c in ranked if all(self._is_supported(c, f, ranked) for f in c.faults))
        for candidate in (best, next(entry for entry in ranked if not entry.faults)):
            hypotheses = tuple(
                entry
                for entry in candidate.hypotheses
                if (not candidate.distance and (self.is_dense or entry.group != "fit"))
                or self._is_supported(candidate, entry, ranked)
            )
            if not candidate.distance and hypotheses == candidate.hypotheses:
                return NetworkFit(hypotheses, benign_cosine=benign_cosine)
            changes = [entry.change for entry in hypotheses if entry.group not in _MODELLED_GROUPS]
            ensemble = self.replay.build_ensemble(changes)
            run = self.replay.run([entry.change for entry in hypotheses])
            # The replay is one more benign run, so it cannot be an excess itself.
            replayed = [replace(tensor, values=run[tensor.spec.key]) for tensor in self.tensors]
            actual, benign = map(ensemble.measure_output_excess, (self.tensors, replayed))
            excess = OutputExcess(*(a / max(b, 1) for a, b in zip(actual, benign, strict=True)))
            if not candidate.faults or excess.size < TOLERANCES.min_faulty_excess:
                break
        score_change, cosine = self._measure_score_change(ensemble), 1 - candidate.distance
        return NetworkFit(hypotheses, False, cosine, benign_cosine, excess, score_change, closest)

    def _is_supported(
        self,
        candidate: NetworkCandidate,
        hypothesis: NetworkHypothesis,
        candidates: Sequence[NetworkCandidate],
    ) -> bool:
        """Return whether `candidate` is clearly closer than any without `hypothesis`."""
        other_faults = set(candidate.faults) - {hypothesis}
        remaining = min(
            entry.distance
            for entry in candidates
            if other_faults.issuperset(entry.faults)
            and all(other.exclusion_key != hypothesis.exclusion_key for other in entry.hypotheses)
        )
        if not self.is_dense:
            level_count = sum(np.unique(select_valid_values(t)).size for t in self.tensors)
            alternatives = (
                c
                for c in candidates
                if c.faults and hypothesis.cause not in [f.cause for f in c.faults]
            )
            if (
                level_count < TOLERANCES.min_level_count
                or self._excess.size < TOLERANCES.min_faulty_excess
                or (
                    hypothesis.cause
                    and any(c.distance <= 3 * candidate.distance for c in alternatives)
                )
            ):
                return False
        low, high = TOLERANCES.min_cosine_range
        min_cosine = min(low * max(self._excess.total, 1), high)
        min_cosine = low if hypothesis.group == "rounding" else min_cosine
        max_distance = max(remaining - TOLERANCES.min_cosine_gain, 0.3 * remaining)
        return candidate.distance < min(max_distance, 1 - min_cosine)

    def _measure_score_change(self, ensemble: NoiseEnsemble) -> ScoreChange | None:
        """Return None without detections. The user's threshold and NMS settings do not count."""
        context, specs = self.replay.context, self.replay.graph.signature.outputs
        if self.replay.keys or sum(tensor.is_complete for tensor in self.tensors) < len(specs):
            return None
        pipeline = context.pipeline.edit({"postprocess.conf": 0.05, "postprocess.nms": "none"})
        runs = [{tensor.spec.key: tensor.values for tensor in self.tensors}, *ensemble.runs]
        try:
            tables = [decode([Tensor(s, run[s.key]) for s in specs], pipeline) for run in runs]
        except InspectorError:
            return None
        rows = [np.flatnonzero(table.score[:_MAX_CANDIDATE_COUNT] >= 0.25) for table in tables]
        pairs = list(zip(tables[:2], rows, strict=False))
        corners = np.concatenate([table.corners[indices] for table, indices in pairs])
        classes = np.concatenate([table.class_index[indices] for table, indices in pairs])
        if not classes.size:
            return None
        scores = []
        for table in tables:
            top = slice(_MAX_CANDIDATE_COUNT)
            iou = compute_iou(corners.T[:, :, None], table.corners[top].T[:, None])
            is_match = (iou > 0.5) & (classes[:, None] == table.class_index[top])
            scores.append((table.score[top] * is_match).max(1, initial=0))
        mean = np.mean(scores[1:], 0)
        z_scores = np.abs(scores[0] - mean) / np.hypot(np.std(scores[1:], 0), 0.04)
        row = int(z_scores.argmax())
        label = pipeline.get_label(int(classes[row]))
        max_shift = np.abs(scores[0] - scores[1]).max()
        return ScoreChange(
            label, *map(float, (mean[row], scores[0][row], z_scores[row], max_shift))
        )
