"""Keeps the pairing of the reference's and the board's boxes up to date."""

from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from inspector.case.analysis import Analysis
from inspector.case.box_pairing import (
    BoxPairing,
    ReferenceSource,
    compute_reference,
    is_own_reference,
    list_reference_sources,
    pair_boxes,
)
from inspector.core.progress import Progress
from inspector.gui.session import WindowSession

_JOB_CHANNEL = "reference boxes"
_MAX_SYNCHRONOUS_ANCHOR_COUNT = 1500  # above the threshold; NMS on more can delay a repaint


@dataclass(frozen=True, eq=False)
class PairedAnalysis:
    """`pairing` is None if `analysis` has nothing to pair, or for the reason in `message`."""

    analysis: Analysis
    pairing: BoxPairing | None = None
    reference: Analysis | None = None
    message: str = ""


class PairingUpdater(QObject):
    """`current` is what the view shows. A simulation runs in the background.

    While it follows a live board, each simulation completes before its frame is shown, and frames
    that arrive meanwhile are skipped. A frame is thus never shown with another frame's reference.
    """

    changed = Signal()

    def __init__(self, session: WindowSession, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self.current = PairedAnalysis(session.analysis)
        self.preferred_source: ReferenceSource | None = None
        self._running_analysis: Analysis | None = None

    def update_pairing(self) -> None:
        session, analysis = self._session, self._session.analysis
        running = self._running_analysis
        if running and session.is_following and running.case.inputs is analysis.case.inputs:
            return
        sources = list_reference_sources(analysis)
        sources.sort(key=lambda source: source is not self.preferred_source)
        self._running_analysis = None
        session.jobs.discard(_JOB_CHANNEL)
        if not sources:
            self._publish_result(PairedAnalysis(analysis))
        elif reference := self._find_cached_reference(analysis, sources[0]):
            pairing = pair_boxes(analysis, sources[0], reference)
            self._publish_result(PairedAnalysis(analysis, pairing, reference))
        else:
            if not (session.is_following and self.current.pairing):
                message = f"Computing the reference from {sources[0]}…"
                self._publish_result(PairedAnalysis(analysis, message=message))
            self._running_analysis = analysis
            session.jobs.submit(
                _JOB_CHANNEL,
                lambda progress: _compute_pairing(analysis, sources, progress),
                self._finish_job,
                lambda message: self._finish_job(PairedAnalysis(analysis, message=message)),
            )

    def _find_cached_reference(
        self, analysis: Analysis, source: ReferenceSource
    ) -> Analysis | None:
        """Return the reference if it needs no simulation and little decoding."""
        if is_own_reference(analysis, source):
            return analysis
        previous, pairing = self.current, self.current.pairing
        if not (pairing and previous.reference and previous.analysis.frame is analysis.frame):
            return None
        scores, conf = pairing.reference.anchors.scores, analysis.pipeline.postprocess.conf
        if pairing.source is not source or (scores >= conf).sum() > _MAX_SYNCHRONOUS_ANCHOR_COUNT:
            return None
        return previous.reference.redecode(analysis.case)

    def _finish_job(self, result: PairedAnalysis) -> None:
        self._running_analysis = None
        self._publish_result(result)
        if result.analysis is not self._session.analysis:
            self.update_pairing()

    def _publish_result(self, result: PairedAnalysis) -> None:
        self.current = result
        self.changed.emit()


def _compute_pairing(
    analysis: Analysis, sources: list[ReferenceSource], progress: Progress
) -> PairedAnalysis:
    """Use the first of `sources` that gives a result."""
    message = ""
    for source in sources:
        reference = compute_reference(analysis, source, progress)
        if pairing := pair_boxes(analysis, source, reference):
            return PairedAnalysis(analysis, pairing, reference)
        message = f"No reference from {source}: {reference.error_message}"
    return PairedAnalysis(analysis, message=message)
