"""The search over benign variants and at most two faults, for every segment."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from inspector.core.progress import Progress, ignore_progress
from inspector.diagnose.result import Cause

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

MAX_FAULT_COUNT = 2
COMMON_COST_BITS = 6.0
"""Hypotheses up to this cost are tried first; the others only while runs remain."""
_INTERRUPT_RATIO = 0.75


@dataclass(frozen=True, eq=False)
class Hypothesis(Generic[T_co]):
    """One way in which a board may differ from the reference: a fault, or a benign variant.

    `change` is what the segment needs to replay it. A candidate holds at most one hypothesis of
    each cause, or of each `group` of benign variants. `cost_bits` is −log2 of its prior
    probability. `edits` are the profile keys that describe it.
    """

    description: str
    change: T_co
    cause: Cause | None = None
    group: str = ""
    cost_bits: float = 4.0
    edits: Mapping[str, object] = field(default_factory=dict)

    @property
    def exclusion_key(self) -> str:
        return self.cause.id if self.cause else self.group


@dataclass(frozen=True, eq=False)
class Candidate(Generic[T]):
    """A replayed board. `distance` is 0 if it reproduces the capture; a lower score is better."""

    hypotheses: tuple[Hypothesis[T], ...]
    distance: float
    score_bits: float

    @property
    def faults(self) -> tuple[Hypothesis[T], ...]:
        return tuple(hypothesis for hypothesis in self.hypotheses if hypothesis.cause)

    @property
    def changes(self) -> list[T]:
        return [hypothesis.change for hypothesis in self.hypotheses]


@dataclass(frozen=True, eq=False)
class SearchResult(Generic[T]):
    """`candidates` are all that were replayed, best first."""

    candidates: tuple[Candidate[T], ...]

    @property
    def best(self) -> Candidate[T]:
        return self.candidates[0]

    @property
    def best_benign(self) -> Candidate[T]:
        return next(candidate for candidate in self.candidates if not candidate.faults)

    def get_best_without(self, cause: Cause) -> Candidate[T]:
        """Return the best alternative to a cause; the score difference is the support for it."""
        return next(
            candidate
            for candidate in self.candidates
            if all(fault.cause is not cause for fault in candidate.faults)
        )


def search_hypotheses(
    hypotheses: Iterable[Hypothesis[T]],
    measure_distance: Callable[[Sequence[T]], float],
    evidence_bits: float,
    noise_floor: float,
    max_run_count: int,
    progress: Progress = ignore_progress,
    seeds: Iterable[Sequence[Hypothesis[T]]] = (),
    beam_width: int = 0,
) -> SearchResult[T]:
    """Find the candidate with the shortest description of the capture.

    `measure_distance` replays the changes, benign ones first. Its result for no change costs
    `evidence_bits`, the information in the capture, and a distance d costs in proportion to
    log(1 + d / `noise_floor`). Each hypothesis adds its `cost_bits`, so a small capture cannot pay
    for a complex explanation. The result depends only on the arguments, never on timing.

    Two hypotheses may help only together. Such combinations are found if they are among the
    `seeds`, or if one of them is among the `beam_width` best single hypotheses.
    """
    ordered = sorted(hypotheses, key=lambda hypothesis: hypothesis.cost_bits)
    base_distance = measure_distance(())
    base = Candidate[T]((), base_distance, evidence_bits if base_distance else 0)
    candidates: dict[frozenset[Hypothesis[T]], Candidate[T]] = {frozenset(): base}
    bits_per_unit = evidence_bits / (math.log1p(min(base_distance, 1e9) / noise_floor) or 1)

    def get_result() -> SearchResult[T]:
        return SearchResult(tuple(sorted(candidates.values(), key=lambda entry: entry.score_bits)))

    def get_best_score() -> float:
        return min(candidate.score_bits for candidate in candidates.values())

    def replay_candidate(members: Iterable[Hypothesis[T]]) -> None:
        combined = tuple(sorted(members, key=lambda entry: entry.cause is not None))
        cost_bits = sum(hypothesis.cost_bits for hypothesis in combined)
        if (
            frozenset(combined) in candidates
            or len(candidates) >= max_run_count
            or sum(hypothesis.cause is not None for hypothesis in combined) > MAX_FAULT_COUNT
            or cost_bits > get_best_score()
        ):
            return
        progress(len(candidates), max_run_count, "Replaying hypotheses")
        distance = measure_distance([hypothesis.change for hypothesis in combined])
        score_bits = cost_bits + bits_per_unit * math.log1p(distance / noise_floor)
        candidates[frozenset(combined)] = Candidate(combined, distance, score_bits)

    def extend_candidate(parent: Candidate[T], options: Sequence[Hypothesis[T]]) -> bool:
        """Return False if a much better candidate interrupted it, to be extended first."""
        target_score = _INTERRUPT_RATIO * get_best_score()
        for removed in parent.hypotheses:  # an earlier gain may have been chance
            replay_candidate(old for old in parent.hypotheses if old is not removed)
        # After a fault, a benign variant is the likeliest remaining difference.
        for option in sorted(options, key=lambda option: bool(parent.faults and option.cause)):
            kept = [old for old in parent.hypotheses if old.exclusion_key != option.exclusion_key]
            replay_candidate([*kept, option])
            if get_best_score() < target_score:
                return False
        return True

    for seed in seeds:
        replay_candidate(seed)
    common = [hypothesis for hypothesis in ordered if hypothesis.cost_bits <= COMMON_COST_BITS]
    for options in (common, ordered):
        expanded: list[Candidate[T]] = []
        while parents := [
            candidate
            for candidate in (get_result().best, get_result().best_benign)
            if candidate not in expanded
        ]:
            expanded += parents[:1] * extend_candidate(parents[0], options)
        singles = [entry for entry in get_result().candidates if len(entry.hypotheses) == 1]
        for parent in singles[:beam_width]:
            while get_result().best.distance and not extend_candidate(parent, common):
                pass
    return get_result()
