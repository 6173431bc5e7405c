"""Combining the diagnoses of a capture's frames into one, in constant memory."""

from collections import Counter
from dataclasses import replace

from inspector.diagnose.result import Diagnosis, FrameState


class CaptureSummary:
    """Keeps the worst frame, the count of frames in each state, and how often each cause recurs."""

    def __init__(self) -> None:
        self._state_counts = Counter[FrameState]()
        self._cause_counts = Counter[str]()
        self._worst: Diagnosis | None = None
        self._worst_rank: tuple[int, bool, bool] | None = None
        self._first_consistent: Diagnosis | None = None
        self._consistent_count = 0
        self._notes: dict[str, None] = {}

    @property
    def has_fault(self) -> bool:
        return bool(self._state_counts[FrameState.FAULTY])

    def add_note(self, note: str) -> None:
        self._notes[note] = None

    def add_frame(self, state: FrameState, diagnosis: Diagnosis) -> None:
        if diagnosis.is_consistent:
            self._first_consistent = self._first_consistent or diagnosis
            self._consistent_count += 1
            return
        self._state_counts[state] += 1
        self._cause_counts.update({finding.cause for finding in diagnosis.findings})
        is_secondary = bool(diagnosis.findings) and diagnosis.findings[0].is_secondary
        is_unproven = bool(diagnosis.findings) and not diagnosis.findings[0].proven
        rank = [*FrameState].index(state), is_secondary, is_unproven
        if self._worst_rank is None or rank < self._worst_rank:
            self._worst, self._worst_rank = diagnosis, rank

    def build_diagnosis(self, frame_count: int) -> Diagnosis:
        """Return the worst frame's diagnosis. Frames that were never added count as unchecked.

        A frame that agrees with the reference but holds too little to prove it, such as one with no
        box, is healthy if another frame is.
        """
        counts, worst = self._state_counts.copy(), self._worst or self._first_consistent
        assert worst is not None
        consistent_state = (
            FrameState.HEALTHY if counts[FrameState.HEALTHY] else FrameState.UNDECIDED
        )
        counts[consistent_state] += self._consistent_count
        checked_count = counts.total()
        counts[FrameState.UNCHECKED] = frame_count - checked_count
        notes = [*worst.notes, *self._notes]
        notes += (
            f"{finding.cause} was found in {self._cause_counts[finding.cause]:,} of the "
            f"{checked_count:,} checked frames."
            for finding in worst.findings
        )
        return replace(worst, notes=tuple(notes), frame_counts=dict(+counts))
