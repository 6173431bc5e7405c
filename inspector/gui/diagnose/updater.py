"""Recomputes the diagnosis in the background when the session's analysis changes."""

import time
from dataclasses import dataclass, replace
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from inspector.case.analysis import Analysis
from inspector.case.case import Case
from inspector.core.progress import Progress
from inspector.diagnose.result import Diagnosis, FrameState
from inspector.gui.session import WindowSession

_FRAME_CHANNEL, _CAPTURE_CHANNEL = "verdict", "capture verdict"
_DEBOUNCE_S = 0.08  # leaves the GIL to painting and to a dragged control
_LIVE_INTERVAL_MS = 2000  # minimum time between verdicts on a live board


@dataclass(frozen=True)
class DisplayedVerdict:
    """The diagnosis of frame `frame_index`, which need not be the current frame.

    A live board may have advanced, or another frame may be worse. In the second case,
    `current_frame_state` is the state of the current frame.
    """

    frame_index: int
    diagnosis: Diagnosis
    state: FrameState
    current_frame_state: FrameState | None = None


class VerdictUpdater(QObject):
    """Holds `verdict` for the current inputs. While it is None, `status` gives the reason."""

    changed = Signal()

    def __init__(self, session: WindowSession) -> None:
        super().__init__(session)
        self._session = session
        self.verdict: DisplayedVerdict | None = None
        self.status = ""
        self._requested_analysis = session.analysis
        self._current_frame_verdict: DisplayedVerdict | None = None
        self._worst_frame_verdict: DisplayedVerdict | None = None
        self._is_checking_capture = False
        self._throttle_timer = QTimer(self, singleShot=True, interval=_LIVE_INTERVAL_MS)
        self._throttle_timer.timeout.connect(self._finish_throttling)
        self._is_throttled = False
        session.analysed.connect(self._handle_analysis)
        session.opened.connect(self._discard_verdict)

    def start_diagnosis(self) -> None:
        """Diagnose the current frame: first the quick checks, then the search for known faults."""
        session = self._session
        analysis, previous = session.analysis, self._requested_analysis
        self._requested_analysis, self._is_throttled = analysis, session.is_following
        self._throttle_timer.stop()
        same_inputs = analysis.case.inputs is previous.case.inputs
        self._current_frame_verdict = None
        if not (same_inputs and analysis.case.edits == previous.case.edits):
            session.jobs.discard(_CAPTURE_CHANNEL)
            self._worst_frame_verdict, self._is_checking_capture = None, False
        if not session.frame_count:
            session.jobs.discard(_FRAME_CHANNEL)
            self._publish_verdict(None)
            return
        same_frame = analysis.frame is previous.frame
        # A dragged threshold keeps the verdict until the next one; other settings outdate it.
        same_settings = same_inputs and all(
            getattr(analysis.pipeline, name) == getattr(previous.pipeline, name)
            for name in ("inference_settings", "head")
        )
        if not (same_settings and self.verdict and (session.is_following or same_frame)):
            self._publish_verdict(None, "Checking…")

        def run_quick_checks(progress: Progress) -> DisplayedVerdict:
            deadline = time.monotonic() + _DEBOUNCE_S
            while time.monotonic() < deadline:
                time.sleep(0.01)
                progress(0, 0, "")
            return _compute_frame_verdict(analysis, progress, thorough=False)

        def run_all_checks(progress: Progress) -> DisplayedVerdict:
            return _compute_frame_verdict(analysis, progress, thorough=True)

        def start_search(quick_verdict: DisplayedVerdict) -> None:
            if quick_verdict.diagnosis.findings and self.verdict is None:
                self._publish_verdict(quick_verdict)
            session.jobs.submit(
                _FRAME_CHANNEL, run_all_checks, self._finish_frame_check, self._finish_frame_check
            )

        session.jobs.submit(
            _FRAME_CHANNEL, run_quick_checks, start_search, self._finish_frame_check
        )

    def _discard_verdict(self) -> None:
        """Drop the previous case's verdict, without waiting for the new case's analysis."""
        session = self._session
        if session.analysis.case.inputs is not session.case.inputs:
            for channel in (_FRAME_CHANNEL, _CAPTURE_CHANNEL):
                session.jobs.discard(channel)
            self._throttle_timer.stop()
            self._is_throttled = self._is_checking_capture = False
            self._publish_verdict(None, "Reading the files…")

    def _publish_with_capture(self, current: DisplayedVerdict) -> None:
        """Publish the worst frame of the capture, and never "healthy" before all are checked."""
        case, worst = self._requested_analysis.case, self._worst_frame_verdict
        if worst:
            if _get_rank(current) <= _get_rank(worst):
                diagnosis = replace(current.diagnosis, frame_counts=worst.diagnosis.frame_counts)
                self._publish_verdict(replace(current, diagnosis=diagnosis))
            else:
                self._publish_verdict(replace(worst, current_frame_state=current.state))
            return
        status = f"Checking all {case.inputs.frame_count:,} frames…"
        self._publish_verdict(current if current.diagnosis.findings else None, status)
        if not self._is_checking_capture:
            self._is_checking_capture = True
            check_capture, on_finish = (
                partial(_compute_capture_verdict, case),
                self._finish_capture_check,
            )
            self._session.jobs.submit(_CAPTURE_CHANNEL, check_capture, on_finish, on_finish)

    def _finish_capture_check(self, result: DisplayedVerdict | str) -> None:
        self._is_checking_capture = False
        if isinstance(result, DisplayedVerdict):
            self._worst_frame_verdict = result
            if self._current_frame_verdict:
                self._publish_with_capture(self._current_frame_verdict)
        elif not (self.verdict and self.verdict.diagnosis.findings):
            self._publish_verdict(None, result)

    def _finish_throttling(self) -> None:
        self._is_throttled = False
        self._handle_analysis()

    def _handle_analysis(self) -> None:
        session = self._session
        if session.analysis is not self._requested_analysis and not (
            self._is_throttled and session.is_following
        ):
            self.start_diagnosis()

    def _finish_frame_check(self, result: DisplayedVerdict | str) -> None:
        if self._is_throttled:
            self._throttle_timer.start()
        if isinstance(result, str):
            self._publish_verdict(None, result)
            return
        self._update_box_marks(result.diagnosis)
        if (
            self._requested_analysis.case.inputs.external_frames is None
            and self._session.frame_count > 1
        ):
            self._current_frame_verdict = result
            self._publish_with_capture(result)
        else:
            self._publish_verdict(result)

    def _update_box_marks(self, diagnosis: Diagnosis) -> None:
        from inspector.case.diagnosis import apply_diagnosis

        analysis = self._session.analysis
        if analysis is self._requested_analysis:
            self._requested_analysis = apply_diagnosis(analysis, diagnosis)
            if self._requested_analysis is not analysis:
                self._session.refine_analysis(self._requested_analysis)

    def _publish_verdict(self, verdict: DisplayedVerdict | None, status: str = "") -> None:
        self.verdict, self.status = verdict, status
        self.changed.emit()


def _compute_frame_verdict(
    analysis: Analysis, progress: Progress, thorough: bool
) -> DisplayedVerdict:
    from inspector.case.diagnosis import diagnose_frame, get_frame_state

    diagnosis = diagnose_frame(analysis, progress, thorough=thorough)
    state = get_frame_state(analysis, diagnosis)
    return DisplayedVerdict(analysis.index, replace(diagnosis, frame_counts={state: 1}), state)


def _compute_capture_verdict(case: Case, progress: Progress) -> DisplayedVerdict:
    from inspector.case.diagnosis import diagnose_case

    diagnosis = diagnose_case(case, progress=progress)
    return DisplayedVerdict(diagnosis.frame_index, diagnosis, diagnosis.worst_frame_state)


def _get_rank(verdict: DisplayedVerdict) -> int:
    return list(FrameState).index(verdict.state)
