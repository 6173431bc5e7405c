"""The Arena and Int8 error panes: per-layer memory, MACs and quantization error."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, get_args

import numpy as np
from PySide6.QtWidgets import QWidget

from inspector.budget.case_reports import compute_cost_budget, compute_quantization_budget
from inspector.budget.firmware.memory import EthosUTarget
from inspector.budget.network.cost import ModelCost
from inspector.budget.network.quantization import (
    ROUNDING_RMS_LSB,
    WARNING_THRESHOLD_LSB,
    QuantizationLoss,
)
from inspector.budget.report import BudgetReport
from inspector.core.progress import Progress
from inspector.gui.budget.charts import BudgetChart, get_translucent_colour
from inspector.gui.budget.pane import BudgetPane, LimitControl, PanePrompt
from inspector.gui.plots import pg
from inspector.gui.widgets import ValueComboBox, create_column, create_label, create_panel
from inspector.gui.window import Window


class CostPane(BudgetPane[ModelCost]):
    LIMITS: ClassVar[Mapping[str, LimitControl]] = {
        "Arena": LimitControl("arena", "Arena limit", "")
    }

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        targets = [(name, name) for name in ("none", *get_args(EthosUTarget))]
        self.ethos_u_choice = ValueComboBox(
            "Ethos-U",
            lambda: self.apply_settings("memory", ethos_u=self.ethos_u_choice.value),
            targets,
        )
        self.ethos_u_choice.setMinimumContentsLength(11)
        self.limit_field.setToolTip("Bytes, or a size such as 512 KB")
        self.controls.addWidget(create_label("Compile with Vela for"))
        self.controls.addWidget(self.ethos_u_choice)

    def check_inputs(self) -> PanePrompt | None:
        if self.case_inputs.model:
            return None
        return PanePrompt(
            "add the model",
            "Drop the model here, to see each layer's MACs and weights, the arena over "
            "time, and what an NPU would leave to the CPU.",
        )

    def get_subject_key(self) -> object:
        return self.case_inputs.get_files("model"), self.get_settings("memory", "ethos_u")

    def get_cache_key(self) -> object:
        limits = self.get_settings("limits", "arena", "weights", "multiply_adds", "cpu_operators")
        return self.get_subject_key(), limits

    def create_job(self) -> Callable[[Progress], tuple[ModelCost, BudgetReport]]:
        inputs = self.case_inputs
        return lambda progress: compute_cost_budget(inputs, progress)

    def show_controls(self) -> None:
        self.ethos_u_choice.show_value(self.get_settings("memory").get("ethos_u"))

    def build_charts(self) -> QWidget:
        self.arena_chart, self.percent_chart = (
            BudgetChart("", "arena, KiB"),
            BudgetChart("layer", "% of total"),
        )
        layout = create_column(self.arena_chart, self.percent_chart)
        layout.setStretch(0, 3)
        layout.setStretch(1, 2)
        return create_panel(layout)

    def draw_charts(self, data: ModelCost, report: BudgetReport) -> None:
        layers, limit = np.arange(len(data.layers)), self.limits.get_bytes("arena")
        x_range = -0.5, len(layers) - 0.5
        self.arena_chart.reset_axes(max(data.arena_bytes, limit or 0) / 1024, *x_range)
        first, last, offset, size = np.array(
            [
                (buffer.first_step, buffer.last_step, buffer.offset, buffer.size)
                for buffer in data.arena.buffers
            ]
        ).T
        self.arena_chart.addItem(
            pg.BarGraphItem(
                x0=first - 0.5,
                x1=last + 0.5,
                y0=offset / 1024,
                height=size / 1024,
                brush=get_translucent_colour("accent", 70),
                pen=pg.mkPen(get_translucent_colour("accent", 150)),
                name="tensors",
            )
        )
        if data.peak_layer:
            live_kib = [layer.live_bytes / 1024 for layer in data.layers]
            self.arena_chart.add_line(
                np.append(layers, len(layers)) - 0.5, live_kib, "unsure", "live", stepMode="center"
            )
        self.arena_chart.add_horizontal_line(limit and limit / 1024, "bad", "limit")

        mac_percent = [100 * layer.mac_count / (data.mac_count or 1) for layer in data.layers]
        weight_percent = [
            100 * layer.weight_bytes / (data.weight_bytes or 1) for layer in data.layers
        ]
        self.percent_chart.reset_axes(max([0, *mac_percent, *weight_percent]), *x_range)
        self.percent_chart.add_bars(layers - 0.2, mac_percent, "accent", "MACs", 0.4)
        self.percent_chart.add_bars(layers + 0.2, weight_percent, "good", "weights", 0.4)

    def on_row_selected(self, key: str, values: tuple[Any, ...]) -> None:
        if isinstance(values[0], int) and key != "npu_operations":
            self.arena_chart.move_cursor(values[0])
            self.percent_chart.move_cursor(values[0])


class QuantizationPane(BudgetPane[QuantizationLoss]):
    LIMITS: ClassVar[Mapping[str, LimitControl]] = {
        "Int8 error": LimitControl("error_steps", "Local error limit", "LSB")
    }

    def check_inputs(self) -> PanePrompt | None:
        analysis = self.session.analysis
        models, frame = analysis.case.inputs.models, analysis.frame
        purpose = "to see each layer's error in LSB, and its effect on the boxes or classes."
        if "trained" not in models:
            return PanePrompt(
                "add the model", f"Drop the int8 model and its float model here, {purpose}"
            )
        if "float" not in models:
            return PanePrompt(
                "add float model", f"Drop the float model from before quantization here, {purpose}"
            )
        if frame.source is None and "input" not in frame.tensors:
            return PanePrompt("add an image", f"Drop an image or an input tensor here, {purpose}")
        return None

    def get_cache_key(self) -> object:
        analysis = self.session.analysis
        return analysis.case.inputs, analysis.frame, analysis.pipeline

    def create_job(self) -> Callable[[Progress], tuple[QuantizationLoss, BudgetReport]]:
        analysis = self.session.analysis
        return lambda progress: compute_quantization_budget(analysis, progress)

    def build_charts(self) -> QWidget:
        self.local_chart = BudgetChart("", "local, LSB")
        self.accumulated_chart = BudgetChart("layer", "accumulated, LSB")
        return create_panel(create_column(self.local_chart, self.accumulated_chart))

    def draw_charts(self, data: QuantizationLoss, report: BudgetReport) -> None:
        layers, local_errors, accumulated_errors = np.array(
            [(layer.index, layer.local_error, layer.accumulated_error) for layer in data.layers]
        ).T
        x_range, is_high = (layers[0] - 0.5, layers[-1] + 0.5), local_errors > WARNING_THRESHOLD_LSB
        limit = self.limits.error_steps
        self.local_chart.reset_axes(
            max(local_errors.max(), WARNING_THRESHOLD_LSB, limit or 0), *x_range
        )
        self.local_chart.add_bars(layers[~is_high], local_errors[~is_high], "accent")
        self.local_chart.add_bars(layers[is_high], local_errors[is_high], "unsure")
        self.local_chart.add_horizontal_line(ROUNDING_RMS_LSB, "plain", "rounding alone")
        self.local_chart.add_horizontal_line(WARNING_THRESHOLD_LSB, "unsure", "warning")
        self.local_chart.add_horizontal_line(limit, "bad", "limit")
        self.accumulated_chart.reset_axes(accumulated_errors.max(), *x_range)
        self.accumulated_chart.add_line(layers, accumulated_errors, "accent")

    def on_row_selected(self, key: str, values: tuple[Any, ...]) -> None:
        if key == "layers":
            self.local_chart.move_cursor(values[0])
            self.accumulated_chart.move_cursor(values[0])
