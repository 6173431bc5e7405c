"""The Layers tab: the model's graph beside the selected layer, at first the faulty one."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QSplitter, QTabWidget, QWidget

from inspector.case.analysis import Analysis
from inspector.case.layer_comparison import (
    compare_frame_layers,
    get_comparison_key,
    has_layers,
    splice_layer,
)
from inspector.case.layer_verdict import (
    apply_inferred_settings,
    describe_layers,
    list_status_labels,
)
from inspector.compare.result import Comparison, LayerStatus
from inspector.core.frame import Frame
from inspector.core.progress import Progress
from inspector.diagnose.result import Diagnosis
from inspector.diagram.metrics import iter_capture_metrics
from inspector.diagram.model import ModelDiagram, build_diagram
from inspector.diagram.properties import list_property_groups
from inspector.gui.compare.detail import LayerDetail
from inspector.gui.compare.effect_dialog import LayerEffectDialog
from inspector.gui.compare.graph.pane import GraphPane
from inspector.gui.compare.graph.properties import NodeProperties, NpuOperations
from inspector.gui.compare.overview import TIMING_UNIT_LABELS, LayerPlot, LayerTable
from inspector.gui.diagnose.updater import VerdictUpdater
from inspector.gui.icons import create_icon
from inspector.gui.jobs import JobInterruption
from inspector.gui.keyed_job import KeyedJob
from inspector.gui.session import WindowSession
from inspector.gui.table import LazyTableRow
from inspector.gui.widgets import (
    AnalysisView,
    ValueComboBox,
    create_button,
    create_column,
    create_label,
    create_panel,
    create_placeholder,
    create_row,
)

_NO_MODEL_HINT = (
    "Add the model to see its graph, its input to see every layer, and the board's dump to compare."
)
_NO_FRAME_HINT = "Add an image to see each layer's values, or the board's dump to compare them."
_NO_DUMP_HINT = (
    "These are the simulator's layers. Add the board's dump to compare, or run the emulator."
)
_ROLE_NAMES = {"trained": "Quantized model", "deployed": "Vela model", "float": "Float model"}


class LayersTab(AnalysisView):
    """The graph needs only the model. `comparison` adds the values and errors when it arrives."""

    def __init__(self, session: WindowSession, start_emulation: Callable[[], object]) -> None:
        super().__init__(session)
        self.comparison: Comparison | None = None
        self.diagram: ModelDiagram | None = None
        jobs = session.jobs
        self._comparison_job = KeyedJob(jobs, "layers", self._show_comparison, self._show_reason)
        self._diagram_job = KeyedJob(jobs, "diagram", self._show_diagram)
        self._pending_selection: tuple[int, int | None] | None = None
        self._statuses: list[str] = []
        self._selection_frame: Frame | None = None
        """The frame in which the user or a finding last selected a node."""
        self._page_choice: int | None = None

        self.summary, self.placeholder = create_label(wrap=True), create_placeholder()
        self.model_selector = ValueComboBox("Model", self.refresh)
        self.model_selector.setMinimumContentsLength(12)
        self.fault_button = create_button(
            "Go to the fault", self._select_next_fault, "Select the next faulty layer (F8)"
        )
        self.fault_button.setIcon(create_icon("crosshairs-gps", "bad"))
        self.fault_button.setShortcut(QKeySequence("F8"))
        self.emulate_button = create_button(
            "Run on the emulated M55", start_emulation, "Capture every layer's output (Ctrl+R)"
        )
        self.retry_button = create_button("Compare again", self._retry)
        heading = create_row(
            self.summary,
            self.model_selector,
            self.fault_button,
            self.retry_button,
            self.emulate_button,
        )
        heading.setStretch(0, 1)
        self.graph = GraphPane()
        self.graph.install_find_shortcut(self)
        self._body = QSplitter()
        self._body.addWidget(self.graph)
        self._body.addWidget(self._create_layer_pane())
        self._body.setHandleWidth(12)
        self._body.setChildrenCollapsible(False)
        self._body.setSizes([4300, 5700])
        layout = create_column(heading, self._body, self.placeholder, margin=6)
        layout.setStretch(1, 1)
        layout.setStretch(2, 1)
        self.setLayout(layout)

        (self._verdict_updater,) = session.findChildren(VerdictUpdater)
        self._verdict_updater.changed.connect(self.invalidate)
        self.graph.node_selected.connect(self._select_node)
        self.table.row_selected.connect(self._jump_to_node)
        self.plot.layer_selected.connect(self._jump_to_node)
        self.properties.node_activated.connect(self._jump_to_node)

    def _create_layer_pane(self) -> QWidget:
        jobs = self.session.jobs
        self.detail, self.properties = LayerDetail(jobs), NodeProperties()
        self.table, self.plot, self.npu_page = LayerTable(jobs), LayerPlot(), NpuOperations()
        self.title, self.note = (
            create_label(bold=True, wrap=True),
            create_label(wrap=True, muted=True),
        )
        self.plot_selector = ValueComboBox("Plot", self._show_plot)
        self.plot_selector.setMinimumContentsLength(10)
        self.effect_button = create_button(
            "Effect on detections",
            self._show_layer_effect,
            "Show which boxes this layer's error changes",
        )
        self.detail.toolbar.addWidget(self.effect_button)
        self.values_page = create_panel(create_column(self.detail, self.note, margin=4))
        self.overview_page = QSplitter(Qt.Orientation.Vertical)
        self.overview_page.addWidget(self.table)
        self.overview_page.addWidget(
            create_panel(create_column(create_row(None, self.plot_selector), self.plot))
        )
        self.overview_page.setSizes([3000, 2000])
        self.pages = QTabWidget()
        self.pages.addTab(self.values_page, "Values")
        self.pages.addTab(self.npu_page, "NPU operations")
        self.pages.addTab(self.properties, "Properties")
        self.pages.addTab(self.overview_page, "All layers")
        for page in (self.values_page, self.npu_page, self.overview_page):
            page.setAutoFillBackground(True)
        self.pages.currentChanged.connect(self._record_page_choice)
        return create_panel(create_column(self.title, self.pages))

    def refresh(self) -> None:
        analysis = apply_inferred_settings(self.session.analysis, self._get_diagnosis())
        inputs, theme = analysis.case.inputs, self.palette().window().color()
        self.model_selector.set_entries(
            (name, role) for role, name in _ROLE_NAMES.items() if role in inputs.models
        )
        self.model_selector.setVisible(len(inputs.models) > 1)
        model = next((m for r, m in inputs.models.items() if r == self.model_selector.value), None)
        elf_files, rounding = inputs.get_files("elf"), analysis.pipeline.network.rounding
        if self._diagram_job.update_key((model, elf_files, rounding)):
            self._show_diagram(None)
            if model:
                self._diagram_job.submit(lambda _: build_diagram(model, inputs.elf, rounding))
        if self._comparison_job.update_key((get_comparison_key(analysis), theme)):
            self._start_comparison(analysis)
        elif self.comparison:
            self._update_summary(self.comparison)
            if self._list_statuses() != self._statuses:
                self._update_views()

    def show_layer(self, index: int, channel: int | None = None) -> None:
        """Select layer `index`. If the comparison is still running, do so when it completes."""
        self._pending_selection, self._page_choice = (index, channel), None
        self.model_selector.select_value(None)
        if self.comparison and self.diagram:
            self._select_initial_node()

    def _start_comparison(self, analysis: Analysis) -> None:
        model, session = analysis.case.inputs.model, self.session
        is_next_live_frame = session.is_following and self._get_displayed_comparison()
        can_compare = bool(model and session.frame_count)
        self.emulate_button.setVisible(can_compare and not analysis.case.inputs.stage_graph)
        if not can_compare:
            self._pending_selection = None
            has_capture = analysis.case.inputs.get_files("capture")
            reason = (has_capture and analysis.error_message) or _NO_FRAME_HINT
            self._show_reason(reason if model else "")
            return

        def compute_comparison(progress: Progress) -> Comparison:
            if not has_layers(analysis):
                analysis.simulate_layers(progress)  # raises an error that names any missing input
            return compare_frame_layers(analysis, progress)

        self._comparison_job.submit(compute_comparison)
        if not is_next_live_frame:  # a live board would make the view flicker
            self._show_reason("Comparing…")

    def _retry(self) -> None:
        self._comparison_job.reset()
        self.refresh()

    def _show_reason(self, reason: str) -> None:
        """Show the graph without a comparison."""
        self.comparison = None
        self.summary.setText(reason)
        self.retry_button.setVisible(reason is JobInterruption.CANCELLED)
        self._update_views()

    def _show_comparison(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self._update_summary(comparison)
        self.retry_button.hide()
        self._update_views()

    def _get_diagnosis(self) -> Diagnosis | None:
        verdict = self._verdict_updater.verdict
        is_current = verdict and verdict.frame_index == self.session.analysis.index
        return verdict.diagnosis if verdict and is_current else None

    def _update_summary(self, comparison: Comparison) -> None:
        summary = describe_layers(comparison, self._get_diagnosis())
        self.summary.setText(summary if has_layers(self.session.analysis) else _NO_DUMP_HINT)

    def _list_statuses(self) -> list[str]:
        comparison = self._get_displayed_comparison()
        return list_status_labels(comparison, self._get_diagnosis()) if comparison else []

    def _show_diagram(self, diagram: ModelDiagram | None) -> None:
        self.diagram, self._selection_frame, self._page_choice = diagram, None, None
        self._update_views()

    def _get_displayed_comparison(self) -> Comparison | None:
        """Return the comparison if it is of the model whose graph is shown."""
        comparison, diagram = self.comparison, self.diagram
        return comparison if comparison and diagram and comparison.graph is diagram.graph else None

    def _update_views(self) -> None:
        diagram, comparison = self.diagram, self._get_displayed_comparison()
        analysis = self.session.analysis
        self._statuses = self._list_statuses()
        timings = analysis.frame.timings if comparison else None
        self._body.setVisible(diagram is not None)
        self.placeholder.setVisible(diagram is None)
        self.placeholder.setText("" if analysis.case.inputs.model else _NO_MODEL_HINT)
        self.fault_button.setVisible(bool(self._list_problem_layers()))
        self.graph.show_diagram(
            diagram,
            list(iter_capture_metrics(diagram.graph, comparison, timings)) if diagram else (),
            self._statuses if has_layers(analysis) else (),
        )
        plots: list[tuple[str, object]] = [("Errors", None)]
        if comparison:
            self.table.show_layers(comparison, self._statuses, timings)
            if timings and any(layer.key in timings.spans for layer in comparison.layers):
                plots.append((TIMING_UNIT_LABELS[timings.unit], "cost"))
            self.plot_selector.set_entries(plots)
            self.plot_selector.setVisible(len(plots) > 1)
            self._show_plot()
        else:
            self.table.show_rows(0, lambda _: LazyTableRow(()))
            self.plot.clear()
            self.detail.clear()
            self.note.clear()
        if diagram:
            self._select_initial_node()
        else:
            for widget in (self.title, self.properties):
                widget.clear()
            self.npu_page.show_operations(())

    def _select_initial_node(self) -> None:
        """Select the requested layer, else the user's, else the first with a problem."""
        assert self.diagram
        comparison, canvas = self._get_displayed_comparison(), self.graph.canvas
        layers, frame = comparison.layers if comparison else (), self.session.analysis.frame
        index, channel, is_requested = canvas.selected_index, None, False
        if comparison and self._pending_selection:
            (index, channel), self._pending_selection = self._pending_selection, None
            is_requested, self._selection_frame = True, frame
        elif comparison and comparison.first_problem_layer is not None:
            is_live_selection = self._selection_frame and self.session.is_following
            if self._selection_frame is not frame and not is_live_selection:
                index = comparison.first_problem_layer
        elif self._selection_frame is None:
            captured = (layer.index for layer in layers if layer.status is not LayerStatus.MISSING)
            index = next(captured, min(self.diagram.npu_operations, default=index or 0))
        index = min(index or 0, len(self.diagram.layout.nodes) - 1)
        canvas.select_node(index, centre=is_requested or index != canvas.selected_index)
        self._show_node(index, channel)

    def _list_problem_layers(self) -> list[int]:
        if (comparison := self._get_displayed_comparison()) is None:
            return []
        return [
            layer.index
            for layer in comparison.layers
            if self._statuses[layer.index] == LayerStatus.FAULTY or layer.has_checksum_mismatch
        ]

    def _select_next_fault(self) -> None:
        indices, selected = self._list_problem_layers(), self.graph.canvas.selected_index
        position = indices.index(selected) + 1 if selected in indices else 0
        self._jump_to_node(indices[position % len(indices)])

    def _jump_to_node(self, index: int) -> None:
        self.graph.canvas.select_node(index, centre=True)
        self._select_node(index)

    def _select_node(self, index: int) -> None:
        self._selection_frame = self.session.analysis.frame
        self._show_node(index)

    def _show_node(self, index: int, channel: int | None = None) -> None:
        diagram, comparison = self.diagram, self._get_displayed_comparison()
        assert diagram
        node = diagram.layout.nodes[index]
        layer = comparison.layers[index] if comparison and index < len(comparison.layers) else None
        title = f"{node.title}, {diagram.graph.tensors[node.tensor].describe()}"
        if comparison and layer and has_layers(self.session.analysis):
            title += f": {self._statuses[index]}"
        self.title.setText(title)
        self.properties.show_groups(list_property_groups(diagram, index, self.graph.metrics))
        operations = diagram.npu_operations.get(index, ())
        self.npu_page.show_operations(operations)
        if self.table.selected_index != (layer.index if layer else None):
            self.table.set_selected_index(layer.index if layer else None)
            self.table.scroll_to_selection()
        if comparison and layer:
            self.plot.set_cursor_layer(index)
            is_note_shown = layer.status == self._statuses[index]
            self.note.setText(
                layer.note * (is_note_shown and layer.note not in self.summary.text())
            )
            self.note.setVisible(bool(self.note.text()))
            self.effect_button.setVisible(layer.key in comparison.board)
            self.detail.show_layer(comparison, index, channel)
        is_pending = comparison is None and self._comparison_job.is_running
        has_values = layer is not None or is_pending
        self._show_pages((has_values, bool(operations), True, bool(comparison) or is_pending))

    def _show_pages(self, visibility: tuple[bool, ...]) -> None:
        """Show the pages that have content, and select the user's last choice among them."""
        choice = self._page_choice
        for index, is_visible in enumerate(visibility):
            if self.pages.isTabVisible(index) != is_visible:
                self.pages.setTabVisible(index, is_visible)
        is_available = choice is not None and visibility[choice]
        self.pages.setCurrentIndex(choice or 0 if is_available else visibility.index(True))
        self._page_choice = choice

    def _record_page_choice(self, index: int) -> None:
        self._page_choice = index

    def _show_plot(self) -> None:
        timings = self.session.analysis.frame.timings
        if self.comparison and timings and self.plot_selector.value:
            self.plot.show_timings(self.comparison, timings)
        elif self.comparison:
            self.plot.show_errors(self.comparison)

    def _show_layer_effect(self) -> None:
        analysis = self.session.analysis
        comparison = self.comparison
        layer = self.table.selected_index
        if comparison and layer is not None:
            self.session.jobs.submit(
                "splice",
                lambda progress: splice_layer(analysis, comparison, layer, progress),
                lambda result: LayerEffectDialog(self, *result).show(),
            )
