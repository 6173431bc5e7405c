"""The Sent pane: the cost of sending low-confidence frames, by threshold."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, get_args

import numpy as np
from PySide6.QtWidgets import QWidget

from inspector.budget.case_reports import TimingCache, compute_energy_budget, get_limits
from inspector.budget.energy.confidence import compute_confidences, extract_confidences
from inspector.budget.energy.parameters import LINK_TITLES, Downlink, EnergyParameters
from inspector.budget.energy.sending import (
    FrameConfidences,
    SendingPolicy,
    build_sending_report,
    evaluate_policies,
)
from inspector.budget.report import BudgetReport
from inspector.core.progress import Progress
from inspector.evaluate.evaluation import Evaluation
from inspector.gui.budget.charts import BudgetChart
from inspector.gui.budget.controls import ValueField
from inspector.gui.budget.energy import read_optional_timings
from inspector.gui.budget.pane import BudgetPane, LimitControl, PanePrompt
from inspector.gui.evaluate.runner import EvaluationRunner
from inspector.gui.plots import pg
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import ValueComboBox, create_column, create_panel, create_row
from inspector.gui.window import Window

_THRESHOLDS = np.linspace(0, 1, 201).tolist()


class SendingPane(BudgetPane[list[SendingPolicy]]):
    """Uses the Evaluation tab's frames, and its result if that is up to date.

    Running the frames can be slow, so this pane does so only while it is selected.
    """

    LIMITS: ClassVar[Mapping[str, LimitControl]] = {
        "Sent": LimitControl("sent_percent", "Send at most", "%")
    }

    def __init__(self, window: Window, timing_cache: TimingCache) -> None:
        super().__init__(window)
        self._timing_cache = timing_cache
        self._cached_confidences: tuple[object, FrameConfidences] | None = None
        self.threshold_field = ValueField(
            "Confidence", lambda text: self.apply_settings("energy", send_below=text)
        )
        self.downlink_choice = ValueComboBox(
            "Downlink", lambda: self.apply_settings("energy", downlink=self.downlink_choice.value)
        )
        self.downlink_choice.setMinimumContentsLength(12)
        self.session.jobs.busy_changed.connect(self._on_busy_changed)
        self.add_button.setText("Open a directory…")
        self.controls.addLayout(
            create_row(
                "Send a frame whose confidence is under",
                self.threshold_field,
                "by",
                self.downlink_choice,
            )
        )

    @property
    def _runner(self) -> EvaluationRunner | None:
        return self.main_window.findChild(EvaluationRunner)

    def _get_current_evaluation(self) -> tuple[Evaluation, float] | None:
        """Return the Evaluation tab's result and threshold, if they are up to date.

        That tab runs only while it is visible, so its input files are checked too.
        """
        runner = self._runner
        if not runner or not runner.evaluation or runner.is_stale:
            return None
        same_files = runner.evaluation.batch.case.inputs.files == self.case_inputs.files
        return (runner.evaluation, runner.conf) if same_files else None

    def get_subject_key(self) -> object:
        runner, files = self._runner, self.case_inputs.files
        if runner and runner.directory:
            files = tuple(file for file in files if file.kind in ("model", "profile", "labels"))
        return runner and (runner.directory, runner.labels_path), files, self.session.case.pipeline

    def _get_frames_key(self) -> object:
        """Return a key that covers everything the confidences depend on."""
        runner = self._runner
        return (
            self.get_subject_key(),
            None if runner and runner.directory else self.get_recording_key(),
        )

    def check_inputs(self) -> PanePrompt | None:
        runner = self._runner
        if not (runner and runner.directory) and self.session.frame_count < 2:
            return PanePrompt(
                "add a directory",
                "Open a directory of images or captures, or a long recording, to see the saving "
                "from sending only low-confidence frames.",
            )
        if (
            self._get_current_evaluation()
            or self.isVisible()
            or (self._cached_confidences and self._cached_confidences[0] == self._get_frames_key())
        ):
            return None
        return PanePrompt("click to run", "")

    def get_cache_key(self) -> object:
        return self._get_frames_key(), self.get_settings("energy"), self.get_settings("limits")

    def create_job(self) -> Callable[[Progress], tuple[list[SendingPolicy], BudgetReport]]:
        case, runner, frames_key, timing_cache = (
            self.session.case,
            self._runner,
            self._get_frames_key(),
            self._timing_cache,
        )
        directory, labels = (runner.directory, runner.labels_path) if runner else (None, None)
        current_evaluation = self._get_current_evaluation()

        def compute_policies(progress: Progress) -> tuple[list[SendingPolicy], BudgetReport]:
            if self._cached_confidences is None or self._cached_confidences[0] != frames_key:
                computed = (
                    extract_confidences(*current_evaluation)
                    if current_evaluation
                    else compute_confidences(case, directory, labels, progress)
                )
                self._cached_confidences = frames_key, computed
            confidences = self._cached_confidences[1]
            energy, _ = compute_energy_budget(
                case.inputs, read_optional_timings(timing_cache, case.inputs, progress)
            )
            report = build_sending_report(confidences, energy, get_limits(case.inputs))
            return evaluate_policies(confidences, energy, _THRESHOLDS), report

        return compute_policies

    def prompt_for_inputs(self) -> None:
        if directory := self.main_window.prompt_directory("Open a directory of images or captures"):
            self.main_window.open_paths([directory])
            self.main_window.show_tab("budget")

    def show_controls(self) -> None:
        settings = self.get_settings("energy")
        self.threshold_field.show_value(settings.get("send_below", EnergyParameters.send_below))
        event_link = str(settings.get("link", EnergyParameters.link)).lower()
        event_link_title = f"{LINK_TITLES.get(event_link, '?')}, as events"
        self.downlink_choice.set_entries(
            [(LINK_TITLES.get(key, event_link_title), key) for key in get_args(Downlink)]
        )
        self.downlink_choice.show_value(settings.get("downlink"))

    def build_charts(self) -> QWidget:
        self.percent_chart, self.life_chart = (
            BudgetChart("", "% of frames"),
            BudgetChart("confidence threshold", "days"),
        )
        self.percent_chart.getAxis("left").setTicks(
            [[(tick, str(tick)) for tick in range(0, 101, 20)]]
        )
        self.threshold_line = pg.InfiniteLine(angle=90, movable=True, bounds=(0, 1))
        self.threshold_line.addMarker("o", 0.96, 10)
        self.threshold_line.setSpan(0, 0.86)
        self.threshold_line.setToolTip("Drag to move the threshold")
        self.threshold_line.sigPositionChangeFinished.connect(self._on_threshold_dragged)
        layout = create_column(self.percent_chart, self.life_chart)
        layout.setStretch(0, 3)
        layout.setStretch(1, 2)
        return create_panel(layout)

    def draw_charts(self, data: list[SendingPolicy], report: BudgetReport) -> None:
        sent_fraction, days, kept_accuracy, accuracy = np.array(
            [
                (policy.sent_fraction, policy.days, policy.kept_accuracy, policy.accuracy)
                for policy in data
            ],
            float,
        ).T
        self.percent_chart.reset_axes(100, 0, 1.01)
        self.percent_chart.add_line(_THRESHOLDS, 100 * sent_fraction, "accent", "sent")
        if data[0].accuracy is not None:
            self.percent_chart.add_line(_THRESHOLDS, 100 * accuracy, "good", "overall accuracy")
            self.percent_chart.add_line(
                _THRESHOLDS, 100 * kept_accuracy, "unsure", "unsent accuracy", connect="finite"
            )
        self.percent_chart.add_horizontal_line(self.limits.sent_percent, "bad", "at most")
        self.threshold_line.setPen(pg.mkPen(get_role_colour("plain"), width=2))
        self.threshold_line.setPos(report.values["threshold"])
        self.percent_chart.addItem(self.threshold_line)
        # Logarithmic axis: on a slow link, sending images dominates the consumption.
        min_days = self.limits.days
        low, high = np.log10([min(days.min(), min_days or np.inf), max(days.max(), min_days or 0)])
        self.life_chart.reset_axes(high, 0, 1.01)
        self.life_chart.setYRange(low - 0.15, high + 0.15 + (high - low) / 3, padding=0)
        ticks = [mantissa * 10.0**power for power in range(-3, 7) for mantissa in (1, 3)]
        self.life_chart.getAxis("left").setTicks(
            [[(np.log10(tick), f"{tick:,g}") for tick in ticks]]
        )
        self.life_chart.add_line(_THRESHOLDS, np.log10(days), "accent")
        self.life_chart.add_horizontal_line(min_days and np.log10(min_days), "bad", "at least")
        self.life_chart.add_point(report.values["threshold"], np.log10(report.values["days"]))

    def on_row_selected(self, key: str, values: tuple[Any, ...]) -> None:
        self.apply_settings("energy", send_below=values[0])

    def _on_busy_changed(self, busy: bool) -> None:
        if not busy and self.isVisible():
            self.update_result()

    def _on_threshold_dragged(self) -> None:
        self.apply_settings("energy", send_below=round(self.threshold_line.value(), 2))
