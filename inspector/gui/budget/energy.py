"""The Battery pane: charge by phase, battery life against event rate, and the parameters."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, get_args

import numpy as np
from PySide6.QtWidgets import QWidget

from inspector.budget.amounts import format_rounded
from inspector.budget.case_reports import TimingCache, compute_energy_budget
from inspector.budget.energy.battery import BatteryModel
from inspector.budget.energy.parameters import (
    LINK_TITLES,
    PARAMETERS,
    EnergyParameters,
    ParameterSource,
    RadioLink,
)
from inspector.budget.report import BudgetReport
from inspector.case.inputs import CaseInputs
from inspector.core.errors import InspectorError
from inspector.core.frame import Timings
from inspector.core.progress import Progress
from inspector.gui.budget.charts import BarList, BarRow, BudgetChart
from inspector.gui.budget.controls import ValueField
from inspector.gui.budget.pane import BudgetPane, LimitControl
from inspector.gui.widgets import (
    ValueComboBox,
    create_column,
    create_label,
    create_panel,
    create_readout,
    create_row,
)
from inspector.gui.window import Window

_DEFAULT_PARAMETERS = EnergyParameters()


def read_optional_timings(
    timing_cache: TimingCache, inputs: CaseInputs, progress: Progress
) -> list[Timings]:
    """Return the timings, or none if the capture is unreadable; other views report that error."""
    with suppress(InspectorError):
        return timing_cache.read_timings(inputs, progress)
    return []


class EnergyPane(BudgetPane[EnergyParameters]):
    LIMITS: ClassVar[Mapping[str, LimitControl]] = {
        "Battery": LimitControl("days", "At least", "days")
    }

    def __init__(self, window: Window, timing_cache: TimingCache) -> None:
        super().__init__(window)
        self._timing_cache = timing_cache
        self._edited_key = ""
        self.choices = {
            "link": self._create_choice(
                "link", [(LINK_TITLES[key], key) for key in get_args(RadioLink)]
            ),
            "sleep": self._create_choice("sleep", [("Standby", "standby"), ("Stop", "stop")]),
        }
        self.fields = {key: self._create_field(key) for key in ("events", "cells", "temperature")}
        self.controls.addLayout(
            create_row(
                *("Link", self.choices["link"], "Events a day", self.fields["events"]),
                *("Cells", self.fields["cells"], "°C", self.fields["temperature"]),
                *("Sleep mode", self.choices["sleep"]),
            )
        )
        self.value_field = ValueField(
            "Value", lambda text: self.apply_settings("energy", **{self._edited_key: text})
        )
        self.value_field.setToolTip("Clear it to restore the previous value")
        self.source_choice = ValueComboBox(
            "Source", self._set_source, [(source, source) for source in get_args(ParameterSource)]
        )
        self.source_choice.setMinimumContentsLength(8)
        self._name_label, self._unit_label = create_readout(), create_label()
        self._editor = create_panel(
            layout := create_row(
                self._name_label, self.value_field, self._unit_label, self.source_choice
            )
        )
        layout.setStretch(0, 1)
        self.table_layout.addWidget(self._editor)
        self.tables_view.tab_bar.currentChanged.connect(self._show_editor)

    def get_cache_key(self) -> object:
        limits = self.get_settings("limits", "days", "clock_mhz")
        return (
            self.get_recording_key(),
            self.case_inputs.get_files("model"),
            self.get_settings("energy"),
            limits,
        )

    def create_job(self) -> Callable[[Progress], tuple[EnergyParameters, BudgetReport]]:
        inputs, timing_cache = self.case_inputs, self._timing_cache
        return lambda progress: compute_energy_budget(
            inputs, read_optional_timings(timing_cache, inputs, progress)
        )

    def show_controls(self) -> None:
        settings = self.get_settings("energy")
        for key, control in (self.choices | self.fields).items():
            control.show_value(settings.get(key, getattr(_DEFAULT_PARAMETERS, key)))

    def build_charts(self) -> QWidget:
        self.phase_bars, self.life_chart = BarList(), BudgetChart("events a day", "days")
        self.life_chart.plotItem.setLogMode(x=True)
        layout = create_column(self.phase_bars, self.life_chart)
        layout.setStretch(1, 1)
        return create_panel(layout)

    def draw_charts(self, data: EnergyParameters, report: BudgetReport) -> None:
        battery = BatteryModel(data)
        mah_by_phase = battery.daily_mah_by_phase | {"Self-discharge": battery.self_discharge_mah}
        max_mah = max(mah_by_phase.values()) or 1
        self.phase_bars.show_bars(
            [
                BarRow(name, mah / max_mah, f"{format_rounded(mah)} mAh a day")
                for name, mah in mah_by_phase.items()
            ]
        )

        events = np.geomspace(
            1, min(max(1e4, 2 * data.events), max(battery.max_events_per_day, 2)), 40
        )
        days_by_sleep_mode = {
            mode: [
                BatteryModel(replace(data, sleep=mode, events=event_count)).estimate_life_days()
                for event_count in events
            ]
            for mode in ("standby", "stop")
        }
        limit = self.limits.days
        self.life_chart.reset_axes(
            max(*days_by_sleep_mode["standby"], *days_by_sleep_mode["stop"], limit or 0),
            0,
            np.log10(events[-1]),
        )
        self.life_chart.getAxis("bottom").setTicks(
            [[(power, f"{10**power:,}") for power in range(10)]]
        )
        for mode, days in days_by_sleep_mode.items():
            self.life_chart.add_line(
                events, days, "accent" if mode == data.sleep else "plain", mode.title()
            )
        self.life_chart.add_point(max(data.events, 1), battery.estimate_life_days())
        self.life_chart.add_horizontal_line(limit, "bad", "at least")
        self._show_editor()

    def on_row_selected(self, key: str, values: tuple[Any, ...]) -> None:
        if key == "parameters":
            self._edited_key = values[-1]
            self._show_editor()

    def _create_choice(self, key: str, entries: list[tuple[str, str]]) -> ValueComboBox:
        return ValueComboBox(
            key, lambda: self.apply_settings("energy", **{key: self.choices[key].value}), entries
        )

    def _create_field(self, key: str) -> ValueField:
        return ValueField(key, lambda text: self.apply_settings("energy", **{key: text}))

    def _show_editor(self) -> None:
        table = self.tables_view.current_table
        self._editor.setVisible(table.key == "parameters")
        selected_rows = [cells for cells in table.rows if cells[-1] == self._edited_key]
        title, value, unit, source, _ = (
            selected_rows[0] if selected_rows else ("Select a row to edit", None, "", None, "")
        )
        self._name_label.setText(title)
        self._unit_label.setText(unit)
        self.value_field.show_value(value)
        self.source_choice.show_value(source or "estimate")
        self.value_field.setEnabled(bool(selected_rows))
        self.source_choice.setEnabled(bool(selected_rows))

    def _set_source(self) -> None:
        """Set the edited parameter's source, and its value, or the default's source would apply."""
        assert self.result and self._edited_key in PARAMETERS
        energy, key = self.result[0], self._edited_key
        keys_by_source = {
            source: [other_key for other_key in getattr(energy, source) if other_key != key]
            + [key] * (source == self.source_choice.value)
            for source in ("measured", "datasheet")
        }
        self.apply_settings("energy", **keys_by_source, **{key: getattr(energy, key)})
