"""A session's frames in order of arrival, with the result of each check."""

import math
import sys
from array import array
from collections.abc import Iterator
from dataclasses import replace
from threading import Condition

from inspector.case.case import Case
from inspector.compare.checksums import ChecksumResult
from inspector.core.frame import Frame
from inspector.core.verdict import Verdict
from inspector.link import recorder
from inspector.live.checks import FrameCheck, FrameChecker, FrameStatus
from inspector.live.store import FrameStore

_STATUS_BY_VERDICT: dict[str, FrameStatus] = {
    Verdict.HEALTHY: "match",
    Verdict.FAULTY: "mismatch",
    Verdict.UNDECIDED: "unchecked",
}


class FrameTimeline:
    """Any thread may add frames while one thread runs `iter_checks`.

    `statuses` and `messages` have an entry for each frame checked so far. `latencies` (in `unit`)
    and `box_counts` have one for each frame, which is NaN if the board did not report it.
    `first_line_numbers` holds the `LogLine.number` at which each frame starts.
    """

    def __init__(self, case: Case) -> None:
        self.frames = FrameStore(recorder.get_recordings_directory())
        self.statuses: list[FrameStatus] = []
        self.messages: list[str] = []
        self.latencies, self.box_counts = array("d"), array("d")
        self.first_line_numbers = array("Q")
        self.unit = ""
        self.checker = FrameChecker(case)
        self._search_results: dict[int, tuple[FrameStatus, str]] = {}
        self._condition = Condition()
        self._stale_count = 0
        self._is_closed = False

    def add_frame(
        self, frame: Frame, first_line_number: int, search_result: ChecksumResult | None = None
    ) -> int:
        """Append `frame` and return its index. `search_result` overrides its check."""
        spans = frame.timings.spans if frame.timings else {}
        self.unit = frame.timings.unit if frame.timings else self.unit
        with self._condition:
            index = len(self.frames)
            if search_result:
                self._search_results[index] = (
                    _STATUS_BY_VERDICT[search_result.verdict],
                    search_result.message,
                )
            self.first_line_numbers.append(max([first_line_number, *self.first_line_numbers[-1:]]))
            self.frames.append(frame if frame.name else replace(frame, name=f"#{index + 1}"))
            self.latencies.append(spans.get("frame", math.nan))
            self.box_counts.append(len(frame.boxes.boxes) if frame.boxes else math.nan)
            self._condition.notify()
        return index

    def set_case(self, case: Case) -> None:
        """Check frames against `case`. Earlier frames are rechecked when no new one is waiting."""
        with self._condition:
            self.checker = FrameChecker(case, self.checker.inputs)
            self._stale_count = len(self.frames)  # the one that is being checked included
            self._condition.notify()

    def close(self) -> None:
        """Make `iter_checks` end once every frame has a status."""
        with self._condition:
            self._is_closed = True
            self._condition.notify()

    def iter_checks(self) -> Iterator[tuple[int, FrameCheck, bool]]:
        """Yield each frame's index and check, and whether this is its first check."""
        while True:
            with self._condition:
                index, checker = len(self.statuses), self.checker
                is_new = index < len(self.frames)
                if not is_new and self._is_closed:
                    return
                if not is_new and not self._stale_count:
                    self._condition.wait()
                    continue
                if not is_new:
                    index = self._stale_count = self._stale_count - 1
            check = checker.check_frame(self.frames[index])
            if search_result := self._search_results.get(index):
                check = replace(check, status=search_result[0], message=search_result[1])
            self.messages[index : index + 1] = [sys.intern(check.message)]
            self.statuses[index : index + 1] = [check.status]
            yield index, check, is_new and not search_result
