"""The Time pane: frame times against the deadline, and the time of each layer."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from PySide6.QtWidgets import QWidget

from inspector.budget.case_reports import TimingCache, compute_time_budget, emulate_timings
from inspector.budget.report import BudgetReport
from inspector.budget.timing import TimingSamples, compute_percentile, parse_layer_index
from inspector.core.frame import Timings
from inspector.core.progress import Progress
from inspector.gui.budget.charts import BudgetChart
from inspector.gui.budget.controls import ValueField
from inspector.gui.budget.pane import BudgetPane, LimitControl, PaneInputMissingError
from inspector.gui.widgets import create_button, create_column, create_label, create_panel
from inspector.gui.window import Window
from inspector.model import Graph


class TimePane(BudgetPane[TimingSamples]):
    LIMITS: ClassVar[Mapping[str, LimitControl]] = {
        "Time": LimitControl("frame_ms", "Deadline", "ms")
    }

    def __init__(self, window: Window, timing_cache: TimingCache) -> None:
        super().__init__(window)
        self._timing_cache = timing_cache
        self._emulated: tuple[Graph | None, list[Timings]] = (None, [])
        self.emulate_button = create_button(
            "Run in QEMU",
            self._run_in_qemu,
            "Count this frame's instructions on an emulated Cortex-M55",
        )
        self.clock_field = ValueField(
            "Clock", lambda text: self.apply_settings("limits", clock_mhz=text), "unknown"
        )
        self.clock_field.setToolTip("Converts cycles or instructions to time")
        for widget in (
            self.emulate_button,
            create_label("Clock"),
            self.clock_field,
            create_label("MHz", muted=True),
        ):
            self.controls.addWidget(widget)

    def get_cache_key(self) -> object:
        return (
            self.get_recording_key(),
            self.case_inputs.model,
            self._emulated,
            self.get_settings("limits"),
        )

    def create_job(self) -> Callable[[Progress], tuple[TimingSamples, BudgetReport]]:
        inputs, (model, emulated), timing_cache = (
            self.case_inputs,
            self._emulated,
            self._timing_cache,
        )

        def compute_budget(progress: Progress) -> tuple[TimingSamples, BudgetReport]:
            timings = timing_cache.read_timings(inputs, progress) or (
                emulated if model is inputs.model else []
            )
            if not timings:
                raise PaneInputMissingError(
                    "run in QEMU" if inputs.model else "add a recording",
                    "Connect a board that calls probe_time, or drop its recording here, to see "
                    "frame and layer times against a deadline.\n\nWith a model and an image, Run "
                    "in QEMU counts instructions instead.",
                )
            return compute_time_budget(inputs, timings)

        return compute_budget

    def show_controls(self) -> None:
        self.clock_field.show_value(self.get_settings("limits").get("clock_mhz"))
        is_from_recording = (
            self.result is not None and self._emulated[0] is not self.case_inputs.model
        )
        self.emulate_button.setEnabled(self.case_inputs.model is not None and not is_from_recording)

    def build_charts(self) -> QWidget:
        self.frame_chart, self.layer_chart = BudgetChart("frame", " "), BudgetChart("layer", " ")
        self.histogram_chart = BudgetChart(" ", "frames")
        return create_panel(create_column(self.frame_chart, self.histogram_chart, self.layer_chart))

    def draw_charts(self, data: TimingSamples, report: BudgetReport) -> None:
        unit, factor = (
            ("ms", 1e3 * data.seconds_per_unit)
            if data.seconds_per_unit
            else (f"million {data.unit}", 1e-6)
        )
        frames, deadline = data.frames * factor, report.values["deadline"]
        frame_numbers = np.arange(1, len(frames) + 1)
        self.frame_chart.reset_axes(
            max(frames.max(), (deadline or 0) * factor), 0.5, len(frames) + 0.5
        )
        if len(frames) > 60:
            self.frame_chart.add_line(frame_numbers, frames, "accent", autoDownsample=True)
        else:
            is_late = data.frames > (np.inf if deadline is None else deadline)
            self.frame_chart.add_bars(frame_numbers[~is_late], frames[~is_late], "accent")
            self.frame_chart.add_bars(frame_numbers[is_late], frames[is_late], "bad")
        self.frame_chart.add_horizontal_line(deadline and deadline * factor, "bad", "deadline")

        medians = {
            index: compute_percentile(values, 50) * factor for index, values in data.layers.items()
        }
        self.layer_chart.reset_axes(
            max(medians.values(), default=0), -0.5, max(medians, default=0) + 0.5
        )
        self.layer_chart.add_bars([*medians], [*medians.values()], "accent")
        self.frame_chart.setVisible(len(frames) > 1 or not medians)
        self.layer_chart.setVisible(bool(medians))
        self.histogram_chart.setVisible(not medians and len(frames) > 1)
        counts, edges = np.histogram(frames, 40)
        self.histogram_chart.reset_axes(counts.max(), edges[0], edges[-1])
        self.histogram_chart.add_bars(
            (edges[1:] + edges[:-1]) / 2, counts, "accent", width=0.9 * np.ptp(edges) / 40
        )
        self.histogram_chart.setLabel("bottom", unit)
        for chart in (self.frame_chart, self.layer_chart):
            chart.setLabel("left", unit)

    def on_row_selected(self, key: str, values: tuple[Any, ...]) -> None:
        if (index := parse_layer_index(values[0])) is not None:
            self.layer_chart.move_cursor(index)

    def _run_in_qemu(self) -> None:
        analysis = self.session.analysis

        def store_timings(timings: list[Timings]) -> None:
            self._emulated = analysis.case.inputs.model, timings
            self.update_result()

        self.session.jobs.submit(
            "budget: QEMU", lambda progress: emulate_timings(analysis, progress), store_timings
        )
