"""The verdict bar: a word, an icon and one line, with buttons that lead to the evidence."""

from typing import TYPE_CHECKING, cast

from PySide6.QtGui import QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QApplication, QWidget

from inspector.core.verdict import Verdict
from inspector.diagnose.result import Diagnosis, Finding, Stage
from inspector.gui.diagnose.appearance import (
    StatusAppearance,
    describe_basis,
    get_verdict_appearance,
)
from inspector.gui.diagnose.labels import SummaryLabel, VerdictBadge
from inspector.gui.diagnose.strip import PipelineStrip
from inspector.gui.diagnose.updater import VerdictUpdater
from inspector.gui.icons import create_icon
from inspector.gui.jobs import JobInterruption
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import create_button, create_column, create_row, format_tooltip
from inspector.gui.window import Window

if TYPE_CHECKING:
    from inspector.gui.compare.tab import LayersTab
    from inspector.gui.diagnose.details import DiagnosisDetailsPane
    from inspector.gui.tensors.input_tab import InputTab

_NO_CAPTURE = "No capture from a board is open"
_REFERENCE_ONLY = f"{_NO_CAPTURE}, so this is the reference result."
_SEARCH_HINT = "Next: press Find the faulty layer in the Console. It fetches missing layers."
_DEMO_HINTS = (
    "This is a demo. Click a box, drag the threshold or play the NMS; Start has the lessons.",
    "For your own board, drop its model, an image and its output here, or paste a dump (Ctrl+V).",
)
_DEMO = StatusAppearance("Demo", "flask-outline", "plain")
_CHECKING = StatusAppearance("Checking", "progress-clock", "plain")
_NO_VERDICT = StatusAppearance("No verdict", "information-outline", "plain")


class VerdictBar(QWidget):
    """Its size and the positions of Show, Copy and Details are the same for every result."""

    def __init__(self, window: Window, strip: PipelineStrip) -> None:
        super().__init__()
        self._window, self._session, self._strip = window, window.session, strip
        self._pending_finding: tuple[int, Finding] | None = None
        self._is_suppressed = False
        self._frame_position = 0, 0
        self.details: DiagnosisDetailsPane | None = None
        self.updater = VerdictUpdater(window.session)
        self.badge, self.text_label, self.advice = VerdictBadge(), SummaryLabel(), SummaryLabel()
        self.advice.setForegroundRole(QPalette.ColorRole.PlaceholderText)
        self.retry_button = create_button("Check again", self.updater.start_diagnosis)
        self.apply_button = create_button("Apply settings", self.apply_inferred_settings)
        self.show_button = create_button(
            "Show", self.show_finding, "Open the view that shows the finding (Ctrl+E)"
        )
        self.copy_button = create_button(
            "Copy", self._copy_diagnosis, "Copy the whole diagnosis as text (Ctrl+Shift+C)"
        )
        self.details_button = create_button(
            "Details", self._refresh, "The reasons, the fix and every stage's result (Ctrl+D)"
        )
        self.details_button.setCheckable(True)
        icons = {
            self.retry_button: "refresh",
            self.apply_button: "auto-fix",
            self.show_button: "target",
            self.copy_button: "content-copy",
            self.details_button: "text-box-outline",
        }
        for button, icon in icons.items():
            button.setIcon(create_icon(icon))
        text_layout = create_column(None, self.text_label, self.advice, None)
        text_layout.setSpacing(0)
        layout = create_row(self.badge, text_layout, *icons)
        layout.setContentsMargins(12, 5, 8, 5)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.setAccessibleName("Verdict")
        self.updater.changed.connect(self._refresh)
        window.session.analysed.connect(self._handle_analysis)
        window.jobs.busy_changed.connect(self._end_checking_state)
        window.case_cleared.connect(self._close_details)
        window.stage_selected.connect(self._open_details_without_view)
        self._refresh()

    @property
    def diagnosis(self) -> Diagnosis | None:
        return self.updater.verdict.diagnosis if self.updater.verdict else None

    @property
    def colour_role(self) -> str:
        return self.badge.appearance.colour_role

    def show_finding(self, finding_index: int = 0) -> None:
        """Select the verdict's frame, and open the view of its finding `finding_index`, if any."""
        if verdict := self.updater.verdict:
            self._close_details()
            if finding_index < len(findings := verdict.diagnosis.findings):
                self._pending_finding = verdict.frame_index, findings[finding_index]
            self._session.pin_frame(verdict.frame_index)

    def apply_inferred_settings(self) -> None:
        if (diagnosis := self.diagnosis) and diagnosis.profile_edits:
            self._session.edit_settings(diagnosis.profile_edits)
            edits = diagnosis.format_profile_edits()
            self._window.show_status(f"Applied {edits}. Ctrl+Z undoes it.")

    def set_suppressed(self, is_suppressed: bool) -> None:
        """Hide or restore the bar and the stages' statuses, for lesson steps before the verdict."""
        self._is_suppressed = is_suppressed
        self.setVisible(not is_suppressed)
        self._refresh()

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, colour = QPainter(self), get_role_colour(self.colour_role)
        painter.fillRect(0, 0, 4, self.height(), colour)
        colour.setAlpha(30)
        painter.fillRect(self.rect(), colour)

    def _handle_analysis(self) -> None:
        if self._frame_position != (self._session.frame_index, self._session.frame_count):
            self._refresh()
        self._open_pending_finding()

    def _end_checking_state(self, is_busy: bool) -> None:
        """The last job may be another view's, which gives no verdict."""
        if not is_busy and self.badge.appearance is _CHECKING:
            self._refresh()

    def _refresh(self) -> None:
        session, updater, diagnosis = self._session, self.updater, self.diagnosis
        self._frame_position = session.frame_index, session.frame_count
        is_cancelled = updater.status is JobInterruption.CANCELLED
        is_checking = diagnosis is None and session.jobs.is_busy and not is_cancelled
        appearance = _CHECKING if is_checking else _NO_VERDICT
        basis, text, advice = "", updater.status or f"{_NO_CAPTURE}.", ""
        if session.is_example and not (is_cancelled or _is_decided(diagnosis)):
            appearance, (text, advice) = _DEMO, _DEMO_HINTS
        elif diagnosis and not (diagnosis.findings or self._has_captures()):
            text = f"{_NO_CAPTURE}." if session.analysis.error_message else _REFERENCE_ONLY
            advice = _format_advice(diagnosis)
        elif diagnosis:
            appearance, basis = get_verdict_appearance(diagnosis), describe_basis(diagnosis)
            text, advice = diagnosis.headline, _format_advice(diagnosis)
            if session.is_following and session.is_searchable and _can_layer_search_help(diagnosis):
                advice = _SEARCH_HINT
            advice = f"{self._describe_frames()} {advice}".strip()
        if appearance.colour_role != self.colour_role:
            self.update()
        self.badge.show_verdict(appearance, basis)
        self.text_label.show_text(text, line_count=1 if advice else 2)
        self.advice.show_text(advice)
        self.retry_button.setVisible(is_cancelled)
        self._update_buttons()
        self._update_details()
        stage_diagnosis = diagnosis
        self._strip.show_diagnosis(
            None if self._is_suppressed else stage_diagnosis,
            is_checking and not self._is_suppressed,
        )

    def _describe_frames(self) -> str:
        """Return which frame the verdict describes, and say so if the views show another."""
        verdict, session = self.updater.verdict, self._session
        if verdict is None or session.frame_count < 2:
            return ""
        text = f"This verdict is for frame {verdict.frame_index + 1}."
        if verdict.frame_index != session.frame_index:
            state = verdict.current_frame_state
            suffix = f", which is {state}" if state else ""
            text = (
                f"This verdict is for frame {verdict.frame_index + 1}, and the view shows "
                f"frame {session.frame_index + 1}{suffix}."
            )
        return f"{text} {verdict.diagnosis.format_frame_counts()}".strip()

    def _update_buttons(self) -> None:
        verdict, diagnosis = self.updater.verdict, self.diagnosis
        has_target = bool(diagnosis and diagnosis.findings and diagnosis.findings[0].view_target)
        is_other_frame = verdict is not None and verdict.frame_index != self._session.frame_index
        self.show_button.setEnabled(has_target or is_other_frame)
        self.copy_button.setEnabled(diagnosis is not None)
        edits = diagnosis.format_profile_edits() if diagnosis else ""
        self.apply_button.setVisible(bool(edits))
        self.apply_button.setToolTip(format_tooltip(f"Set {edits}. Ctrl+Z undoes it."))

    def _update_details(self) -> None:
        is_open = self.details_button.isChecked() and not self._is_suppressed
        if is_open and self.details is None:
            from inspector.gui.diagnose.details import DiagnosisDetailsPane

            self.details = DiagnosisDetailsPane(
                self._window.tabs, self.show_finding, self._close_details
            )
        if self.details:
            self.details.setVisible(is_open)
        if self.details and is_open:
            heading = self._describe_frames() if self.diagnosis else self.text_label.text()
            self.details.show_diagnosis(self.diagnosis, heading)

    def _close_details(self) -> None:
        self.details_button.setChecked(False)
        self._update_details()

    def _open_details_without_view(self, stage: Stage) -> None:
        self.details_button.setChecked(self._window.find_stage_tab(stage) is None)
        self._update_details()

    def _copy_diagnosis(self) -> None:
        if self.diagnosis:
            QApplication.clipboard().setText(self.diagnosis.format_text())
            self._window.show_status("Copied the diagnosis.")

    def _has_captures(self) -> bool:
        inputs = self._session.case.inputs
        return bool(inputs.get_files("capture")) or inputs.external_frames is not None

    def _open_pending_finding(self) -> None:
        pending, self._pending_finding = self._pending_finding, None
        if (
            pending is None
            or pending[0] != self._session.frame_index
            or not (target := pending[1].view_target)
        ):
            return
        if self._window.find_stage_tab(pending[1].stage) == target.view:
            self._window.show_stage(pending[1].stage)
        tab = self._window.show_tab(target.view)
        if target.view == "input" and target.pixels is not None:
            cast("InputTab", tab).show_input(target.pixels, "The network's actual input")
        elif target.view == "layers" and target.layer is not None:
            cast("LayersTab", tab).show_layer(target.layer, target.channel)
        elif target.view == "boxes":
            self._session.select_anchor(target.anchor)


def _is_decided(diagnosis: Diagnosis | None) -> bool:
    return diagnosis is not None and diagnosis.verdict is not Verdict.UNDECIDED


def _can_layer_search_help(diagnosis: Diagnosis) -> bool:
    """Return whether capturing layer outputs could refine `diagnosis`."""
    unproven = any(
        finding.stage == "layer" and not finding.proven for finding in diagnosis.findings
    )
    return unproven or diagnosis.verdict is Verdict.UNDECIDED


def _format_advice(diagnosis: Diagnosis) -> str:
    if not diagnosis.findings:
        return f"Add next: {diagnosis.next_capture}" if diagnosis.next_capture else ""
    return " ".join(f"Also found: {finding.title}." for finding in diagnosis.findings[1:])
