"""The verdict on a whole monitoring session."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from inspector.compare.checksums import ChecksumResult
from inspector.core.formatting import format_count
from inspector.core.verdict import Verdict
from inspector.diagnose.messages.model import describe_runtime_error
from inspector.diagnose.result import format_sentence
from inspector.live.checks import FrameCheck, FrameStatus
from inspector.live.session import LiveSession

STATUSES_WORST_FIRST: tuple[FrameStatus, ...] = (
    "crashed",
    "mismatch",
    "incomplete",
    "unchecked",
    "match",
)


@dataclass(frozen=True)
class SessionResult:
    """`frame_counts` is ordered worst first. `reasons` say what prevents a healthy verdict."""

    verdict: Verdict
    frame_counts: dict[FrameStatus, int]
    reasons: tuple[str, ...]

    @property
    def summary(self) -> str:
        counts = ", ".join(f"{n:,} {status}" for status, n in self.frame_counts.items() if n)
        total = format_count(sum(self.frame_counts.values()), "frame")
        return f"{self.verdict.capitalize()}. {total}{f': {counts}' if counts else ''}."


class FrameStatusCounter:
    """Accumulates the checks of a session's frames in constant memory."""

    def __init__(self) -> None:
        self._counts: Counter[FrameStatus] = Counter()
        self._first_messages: dict[FrameStatus, str] = {}
        self._first_frame_status: FrameStatus | None = None
        self._omission = ""
        self._omission_count = 0
        self._has_box_mismatch = self._has_fault = False

    def add_check(self, index: int, check: FrameCheck) -> None:
        self._counts[check.status] += 1
        if index == 0:
            self._first_frame_status = check.status
        name = check.analysis.frame.name
        self._first_messages.setdefault(
            check.status, f"Frame {name}, {check.status}: {check.message}"
        )
        if check.status == "match" and check.omission:
            self._omission = self._omission or check.omission
            self._omission_count += 1
        self._has_box_mismatch |= check.has_box_fault
        self._has_fault |= check.has_box_fault or check.has_layer_fault

    def get_result(
        self,
        session: LiveSession,
        expected_count: int | None,
        search_result: ChecksumResult | None = None,
    ) -> SessionResult:
        """Return the verdict on a stopped `session` that was to receive `expected_count` frames.

        `search_result` overrides the frames' checksum results, since the search fetched the values,
        and their transmission errors, since it retried them.
        """
        counts = self._counts.copy()
        pending_count = len(session.frames) - counts.total() - (search_result is not None)
        if pending_count > 0:  # the session was stopped before their check
            is_truncated = bool(session.frames[len(session.frames) - 1].losses)
            counts["incomplete"] += is_truncated
            counts["unchecked"] += pending_count - is_truncated
        frame_counts = {status: counts[status] for status in STATUSES_WORST_FIRST}
        has_crashed = session.annotator.has_crashed or counts["crashed"] > 0
        fault_statuses = [status for status in STATUSES_WORST_FIRST[:2] if counts[status]]
        if has_crashed or (self._has_box_mismatch if search_result else self._has_fault):
            faults = [self._first_messages[status] for status in fault_statuses]
            if has_crashed and not counts["crashed"]:
                faults.insert(0, "The board printed a fault report.")
            return SessionResult(Verdict.FAULTY, frame_counts, tuple(faults))
        if (error := session.annotator.runtime_error) and not counts["match"]:
            message = format_sentence(describe_runtime_error(error)[0])
            return SessionResult(Verdict.FAULTY, frame_counts, (message,))
        if search_result:
            return SessionResult(search_result.verdict, frame_counts, ())
        if session.joined_mid_frame and self._first_frame_status == "incomplete":
            counts["incomplete"] -= 1
        reasons = (*self._describe_frames(counts, expected_count), *_describe_link(session))
        return SessionResult(
            Verdict.UNDECIDED if reasons else Verdict.HEALTHY, frame_counts, reasons
        )

    def _describe_frames(
        self, counts: Counter[FrameStatus], expected_count: int | None
    ) -> Iterator[str]:
        if not counts.total():
            yield (
                "No frame was received, so nothing was checked; check the baud rate, and that the "
                "firmware sends probe frames or prints its boxes."
            )
        if counts["mismatch"]:
            yield (
                f"{self._first_messages['mismatch']} Checksums alone cannot tell a fault from an "
                "unknown rounding rule; fetch the layer's values with --find-layer."
            )
        if counts["incomplete"]:
            yield f"{format_count(counts['incomplete'], 'frame')} arrived incomplete."
        if counts["unchecked"]:
            example = self._first_messages.get("unchecked", "The session was stopped first.")
            yield f"{format_count(counts['unchecked'], 'frame')} could not be checked. {example}"
        if self._omission:
            yield f"{format_count(self._omission_count, 'frame')} matched in part. {self._omission}"
        if expected_count and 0 < counts.total() < expected_count:
            yield f"Only {counts.total():,} of the {expected_count:,} requested frames arrived."


def _describe_link(session: LiveSession) -> Iterator[str]:
    counters = session.parser.counters
    if counters.lost or counters.damaged:
        yield (
            f"{format_count(counters.lost + counters.damaged, 'probe line')} did not arrive "
            "intact; lower the baud rate, or make the write function given to probe.c block."
        )
    if session.garbled_line_count:
        yield (
            f"{format_count(session.garbled_line_count, 'line')} of the log could not be read as "
            "text; check the baud rate."
        )
    if session.ended_mid_line:
        yield "The stream ends in the middle of a probe line."
