"""The Boxes tab, which connects the canvas, the box table and the controls."""

from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton, QSplitter, QStackedWidget

from inspector.case.analysis import Analysis
from inspector.case.background import create_background
from inspector.case.box_pairing import BoxPairing, ReferenceSource, list_reference_sources
from inspector.core.formatting import format_count
from inspector.core.tensor import Array
from inspector.detect import Detections, decode
from inspector.detect.decode_trace import compute_heat_map, explain_nms_step, mask_boxes_containing
from inspector.detect.matching import stack_corners
from inspector.gui.detect import overlays, trace_pane
from inspector.gui.detect.box_table import BoxTable
from inspector.gui.detect.canvas import BoxCanvas
from inspector.gui.detect.legend import PairLegend
from inspector.gui.detect.nms_controls import NmsControls
from inspector.gui.detect.pairing_updater import PairingUpdater
from inspector.gui.detect.stage_bar import DecodeStageBar
from inspector.gui.detect.threshold import ThresholdControl
from inspector.gui.icons import create_icon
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
from inspector.gui.window import Window
from inspector.report.overlay import OverlayBoxGroup, describe_pairing, has_class, iter_pair_groups

if TYPE_CHECKING:
    from inspector.gui.detect.tracing_bar import TracingBar

_EMPTY_CASE_HINT = (
    "Drop a model, an image and the board's output here, in any order, or paste a dump."
)
_NO_ROWS = np.empty(0, np.intp)


class BoxesTab(AnalysisView):
    def __init__(self, window: Window) -> None:
        super().__init__(window.session)
        session, self._window = window.session, window
        self._query_point: tuple[float, float] | None = None
        self._selected_pair_key: tuple[int | None, int | None] | None = None
        self._background_key: object = None
        self._classes: list[tuple[str, int]] = []
        self._differences: tuple[Detections, list[OverlayBoxGroup]] | None = None
        self._pairing_updater = PairingUpdater(session, self)
        self.tracing_bar: TracingBar | None = None
        self.canvas, self.stage_bar, self.table = BoxCanvas(), DecodeStageBar(), BoxTable()
        self.threshold, self.trace_pane = ThresholdControl(session), trace_pane.DecodeTracePane()
        self.nms, self.legend = NmsControls(session, self._compare_alternative), PairLegend()
        self.class_filter = ValueComboBox("Class", self._show_analysis)
        self.heat_map_selector = ValueComboBox("Heat map", self._show_heat_map)
        self.reference_selector = ValueComboBox("Reference", self._select_reference_source)
        for combo_box, character_count in (
            (self.class_filter, 8),
            (self.heat_map_selector, 9),
            (self.reference_selector, 25),
        ):
            combo_box.setMinimumContentsLength(character_count)
            combo_box.setMinimumWidth(60)
        self.trace_button = QPushButton(create_icon("vector-square-edit"), "Trace boxes")
        self.trace_button.setCheckable(True)
        self.trace_button.setToolTip("Draw the boxes that the board shows, to diagnose them")
        self.placeholder = create_placeholder()
        self.error_label = create_label(wrap=True, muted=True)
        self.readings_button = create_button(
            "Choose how to read the outputs…", self._choose_head_reading
        )
        self.box_line_button = create_button(
            "Choose how to read the box lines…", self._choose_box_line_reading
        )
        self._create_layout()

        self._pairing_updater.changed.connect(self._show_analysis)
        self.canvas.clicked.connect(self._handle_click)
        self.stage_bar.changed.connect(self._draw_boxes)
        self.legend.changed.connect(self._draw_boxes)
        self.trace_button.toggled.connect(self._set_tracing)
        self.table.pair_selected.connect(self._select_pair)
        self.table.anchor_selected.connect(session.select_anchor)
        self.trace_pane.anchor_selected.connect(session.select_anchor)
        session.selection_changed.connect(self._draw_selection)
        session.opened.connect(self._reset_view)

    @property
    def pairing(self) -> BoxPairing | None:
        """The pairing on the canvas. It is None while a decode stage or other settings are."""
        stage_bar = self.stage_bar
        is_final = stage_bar.stage == "kept" and stage_bar.step is None
        is_shown = is_final and self.nms.alternative.value is None
        return self._pairing_updater.current.pairing if is_shown else None

    @property
    def _analysis(self) -> Analysis:
        """The displayed analysis, which may lag behind a live board's."""
        return self._pairing_updater.current.analysis

    def refresh(self) -> None:
        self._pairing_updater.update_pairing()

    def set_query_point(self, point: tuple[float, float] | None) -> None:
        """Set the input point whose best anchors are listed while no box is selected."""
        self._query_point = point

    def _create_layout(self) -> None:
        self._filters = create_panel(
            create_row(self.class_filter, self.heat_map_selector, self.reference_selector)
        )
        self._toolbar_layout = create_row(self._filters, None)
        self._stack, self._footer = QStackedWidget(), QStackedWidget()
        self._stack.addWidget(self.canvas)
        self._stack.addWidget(self.placeholder)
        self._footer.addWidget(self.stage_bar.caption)
        self._footer.addWidget(self.legend)
        message_layout = create_row(self.error_label, self.readings_button, self.box_line_button)
        message_layout.setStretch(0, 1)
        stage_layout = create_row(self.stage_bar)
        stage_layout.setStretch(0, 1)
        stage_layout.addSpacing(16)
        stage_layout.addWidget(self.trace_button, 0, Qt.AlignmentFlag.AlignRight)
        left = create_column(
            self._toolbar_layout,
            self._stack,
            message_layout,
            self._footer,
            stage_layout,
            margin=6,
        )
        left.setStretch(1, 1)
        self._controls = create_panel(
            create_column(self.threshold, self.nms, self.stage_bar.playback_controls)
        )
        details = QSplitter(Qt.Orientation.Vertical)
        details.addWidget(self.table)
        details.addWidget(self.trace_pane)
        details.setSizes([130, 200])
        details.setMinimumHeight(60)  # a short window shrinks these instead of the controls
        right = create_column(self._controls, details, margin=6)
        right.setStretch(1, 1)
        self._side_panel = create_panel(right)
        splitter = QSplitter()
        splitter.addWidget(create_panel(left))
        splitter.addWidget(self._side_panel)
        splitter.setStretchFactor(0, 1)
        splitter.setSizes([700, 370])
        self.setLayout(create_column(splitter))

    def _show_analysis(self) -> None:
        analysis = self._analysis
        self._show_background(analysis)
        self._update_visibility(analysis)
        if detections := analysis.detections:
            self.threshold.show_detections(detections)
            self.nms.show_settings(detections.pipeline.postprocess)
            self.stage_bar.show_detections(detections)
        if pairing := self._pairing_updater.current.pairing:
            sources = list_reference_sources(analysis)
            self.reference_selector.set_entries((f"Reference from {s}", s) for s in sources)
            self.reference_selector.show_value(pairing.source)
            self.legend.show_counts(pairing)
        if tracing_bar := self._get_active_tracing_bar():
            tracing_bar.show_frame(analysis, self._classes)
        self._show_heat_map()
        self._compare_alternative()

    def _update_visibility(self, analysis: Analysis) -> None:
        detections, frame = analysis.detections, analysis.frame
        visible = bool(detections or frame.image or frame.boxes) or analysis.board_input is not None
        self._stack.setCurrentWidget(self.canvas if visible else self.placeholder)
        self.placeholder.setText(
            analysis.error_message if analysis.case.inputs.files else _EMPTY_CASE_HINT
        )
        symptom = analysis.implausibility
        message = f"This reading is probably wrong: {symptom}." if symptom else ""
        self.error_label.setText(message or analysis.error_message)
        self.error_label.setVisible(visible and bool(self.error_label.text()))
        self.readings_button.setVisible(bool(symptom or analysis.ambiguous_readings))
        is_file = analysis.case.inputs.external_frames is None
        self.box_line_button.setVisible(is_file and bool(frame.box_line_readings))
        can_trace = visible and not analysis.classes
        self.trace_button.setVisible(can_trace)
        if not can_trace:
            self.trace_button.setChecked(False)
        if detections is None and self.session.is_following and self._controls.isVisible():
            return  # hiding the controls for one damaged frame would take their focus
        is_tracing, has_detections = self.trace_button.isChecked(), detections is not None
        has_rows = bool(detections or analysis.classes or frame.boxes)
        self._side_panel.setVisible(has_rows or is_tracing)
        self._filters.setVisible(has_detections and not is_tracing)
        self.reference_selector.setVisible(bool(list_reference_sources(analysis)))
        for controls in (self.stage_bar, self.stage_bar.playback_controls):
            controls.setEnabled(not is_tracing)
        for widget in (self._controls, self.stage_bar):
            widget.setVisible(has_detections)
        for pane in (self._footer, self.trace_pane):
            pane.setVisible(has_detections or is_tracing)

    def _reset_view(self) -> None:
        self.trace_button.setChecked(False)
        self._pairing_updater.preferred_source = None
        for checkbox in self.legend.checkboxes.values():
            checkbox.setChecked(True)

    def _get_active_tracing_bar(self) -> "TracingBar | None":
        return self.tracing_bar if self.trace_button.isChecked() else None

    def _set_tracing(self, is_tracing: bool) -> None:
        from inspector.gui.detect.tracing_bar import TracingBar

        if self.tracing_bar is None:
            self.tracing_bar = TracingBar(self._window, self.canvas)
            self._toolbar_layout.insertWidget(0, self.tracing_bar)
            self.tracing_bar.changed.connect(self._draw_boxes)
            self.tracing_bar.editor.finished.connect(self.trace_button.toggle)
        self.tracing_bar.set_active(is_tracing)
        self.tracing_bar.setVisible(is_tracing)
        self.trace_button.setText("Finish tracing" if is_tracing else "Trace boxes")
        if is_tracing:
            if self.session.is_following:
                self.session.pin_frame(self._analysis.index)
            self.canvas.setFocus()
        self._show_analysis()

    def _choose_head_reading(self) -> None:
        from inspector.gui.detect.readings import HeadReadingDialog

        HeadReadingDialog(self.session, self).open()

    def _choose_box_line_reading(self) -> None:
        from inspector.gui.detect.readings import BoxLineReadingDialog

        BoxLineReadingDialog(self.session, self).open()

    def _select_reference_source(self) -> None:
        self._pairing_updater.preferred_source = ReferenceSource(str(self.reference_selector.value))
        self.refresh()

    def _show_background(self, analysis: Analysis) -> None:
        anchors = analysis.detections and analysis.detections.anchors
        background_key = (analysis.frame, analysis.pipeline.input, anchors)
        if background_key == self._background_key:
            return
        self._background_key = background_key
        self._query_point = self._selected_pair_key = None
        self.canvas.show_background(create_background(analysis))
        first_class = anchors.head.first_class if anchors else 0
        class_count = (anchors and anchors.class_count) or len(analysis.pipeline.labels)
        indices = range(first_class, first_class + class_count)
        classes = [(analysis.pipeline.get_label(index), index) for index in indices]
        self._classes = sorted(classes, key=_get_class_sort_key)
        if anchors:
            self.class_filter.set_entries([("All classes", None), *self._classes])
            grids = enumerate(anchors.head.grids)
            heat_map_entries = [
                (f"Heat: {grid.columns}×{grid.rows}", index) for index, grid in grids
            ]
            self.heat_map_selector.set_entries([("No heat map", None), *heat_map_entries])

    def _get_class_filter(self) -> int | None:
        return value if isinstance(value := self.class_filter.value, int) else None

    def _show_heat_map(self) -> None:
        detections, grid = self._analysis.detections, self.heat_map_selector.value
        if detections and isinstance(grid, int) and not self.trace_button.isChecked():
            scores = compute_heat_map(detections, grid, self._get_class_filter())
            self.canvas.show_heat_map(scores, detections.anchors.head.size)
        else:
            self.canvas.show_heat_map(None)

    def _compare_alternative(self) -> None:
        analysis, name = self._analysis, str(self.nms.alternative.value)
        detections, pipeline = analysis.detections, self.nms.get_alternative_pipeline(analysis)
        self._differences = None
        self.session.jobs.discard("alternative settings")
        if detections and pipeline:

            def show_differences(groups: list[OverlayBoxGroup]) -> None:
                self._differences = detections, groups
                self._draw_boxes()

            self.session.jobs.submit(
                "alternative settings",
                lambda _: overlays.create_difference_groups(
                    detections, decode(analysis.outputs, pipeline), name
                ),
                show_differences,
            )
        self._draw_boxes()

    def _get_listed_rows(self, detections: Detections) -> Array:
        stage = self.stage_bar.stage if self.stage_bar.step is None else "candidates"
        return overlays.get_stage_rows(detections, stage, self._get_class_filter())

    def _list_pair_indices(self, pairing: BoxPairing) -> list[int]:
        class_filter = self._get_class_filter()
        return [
            index
            for index, pair in enumerate(pairing.pairs)
            if self.legend.is_outcome_shown(pair.outcome)
            and any(has_class(box, class_filter, self._analysis) for box in pair.boxes)
        ]

    def _get_selected_anchor(self) -> int | None:
        """Return the session's selection, unless it belongs to a frame that is not shown yet."""
        return self.session.selected_anchor if self._analysis is self.session.analysis else None

    def _find_selected_pair(self, pairing: BoxPairing, indices: list[int]) -> int | None:
        """Pairs can share an anchor or lack one, so the key of the last selected pair decides."""
        anchor = self._get_selected_anchor()
        candidates = [index for index in indices if pairing.pairs[index].anchor == anchor]
        chosen = (i for i in candidates if pairing.pairs[i].key == self._selected_pair_key)
        return next(chosen, candidates[0] if candidates and anchor is not None else None)

    def _select_pair(self, index: int | None) -> None:
        pair = self.pairing.pairs[index] if self.pairing and index is not None else None
        self._selected_pair_key = pair.key if pair else None
        self.session.select_anchor(pair.anchor if pair else None)

    def _draw_selection(self) -> None:
        """Redraw, or defer while hidden: the controls may still hold an earlier frame's ranges."""
        if self.isVisible():
            self._draw_boxes()
        else:
            self.invalidate()

    def _draw_boxes(self) -> None:
        analysis, pairing = self._analysis, self.pairing
        tracing_bar = self._get_active_tracing_bar()
        is_paired = pairing is not None and tracing_bar is None
        self._footer.setCurrentWidget(self.legend if is_paired else self.stage_bar.caption)
        if analysis.classes:
            self.table.show_classes(analysis)
        elif pairing:
            self.table.show_pairs(analysis, pairing, self._list_pair_indices(pairing))
        else:
            detections = analysis.detections
            rows = self._get_listed_rows(detections) if detections else _NO_ROWS
            self.table.show_boxes(analysis, rows)
        if tracing_bar:
            self.canvas.show_box_groups(list(tracing_bar.iter_box_groups()))
            self.stage_bar.caption.setText(tracing_bar.CAPTION)
            self.trace_pane.show_html(tracing_bar.HELP_HTML)
        elif pairing:
            self._draw_pairs(analysis, pairing)
        elif analysis.detections:
            self._draw_stage(analysis, analysis.detections)
        else:
            self.canvas.show_box_groups(list(overlays.iter_board_groups(analysis, None)))

    def _draw_pairs(self, analysis: Analysis, pairing: BoxPairing) -> None:
        assert analysis.detections
        indices, anchor = self._list_pair_indices(pairing), self._get_selected_anchor()
        selected_index = self._find_selected_pair(pairing, indices)
        groups = list(iter_pair_groups(analysis, pairing, indices))
        if selected_index is not None:
            pair = pairing.pairs[selected_index]
            groups[:0] = overlays.iter_pair_selection_groups(pair)
            self.trace_pane.show_html(trace_pane.format_pair_html(analysis, pairing, pair))
        else:
            if anchor is not None:
                groups += overlays.iter_selection_groups(analysis.detections, anchor)
            hint = trace_pane.format_pairing_hint(describe_pairing(analysis, pairing))
            self._show_trace(analysis, anchor, hint)
        self.canvas.show_box_groups(groups)
        self.table.set_selected_pair(selected_index)

    def _draw_stage(self, analysis: Analysis, detections: Detections) -> None:
        selected, step = self._get_selected_anchor(), self.stage_bar.step
        if step is not None:
            decision = explain_nms_step(detections, step)
            selected = int(detections.anchor[decision.row])
            groups = list(overlays.iter_nms_step_groups(detections, step))
            caption = f"Step {step + 1} of {detections.candidate_count}: {decision.text}"
        else:
            class_filter = self._get_class_filter()
            groups = list(
                overlays.iter_stage_groups(detections, self.stage_bar.stage, class_filter)
            )
            if selected is not None:
                groups += overlays.iter_selection_groups(detections, selected)
            groups += overlays.iter_board_groups(analysis, class_filter)
            caption = "From the captured output." if analysis.from_board else "Simulated."
            caption = f"{caption} {self._pairing_updater.current.message}".strip()
            if self._differences and self._differences[0] is detections:
                groups += self._differences[1]
                count = format_count(len(self._differences[1]), "box")
                caption = f"{count} would differ with {self.nms.alternative.value}."
        self.canvas.show_box_groups(groups)
        self.stage_bar.caption.setText(caption)
        self.table.set_selected_anchor(selected)
        self._show_trace(analysis, selected, trace_pane.HINT_HTML)

    def _show_trace(self, analysis: Analysis, anchor: int | None, hint_html: str) -> None:
        if anchor is not None:
            html = trace_pane.format_anchor_html(analysis, anchor)
        elif self._query_point and analysis.detections:
            html = trace_pane.format_point_html(analysis.detections, *self._query_point)
        else:
            html = hint_html
        self.trace_pane.show_html(html)

    def _handle_click(self, x: float, y: float) -> None:
        """Select the smallest box at (`x`, `y`). A second click lists the anchors there instead."""
        detections, pairing = self._analysis.detections, self.pairing
        if detections is None:
            return
        self.set_query_point((x, y))
        if pairing:
            indices = self._list_pair_indices(pairing)
            entries = [(index, box) for index in indices for box in pairing.pairs[index].boxes]
            row = _find_smallest_box(stack_corners([box for _, box in entries]).T, x, y)
            index = None if row is None else entries[row][0]
            self._select_pair(
                None if index == self._find_selected_pair(pairing, indices) else index
            )
        else:
            rows = self._get_listed_rows(detections)
            row = _find_smallest_box(detections.corners[rows], x, y)
            anchor = None if row is None else int(detections.anchor[rows[row]])
            self.session.select_anchor(None if anchor == self.session.selected_anchor else anchor)


def _find_smallest_box(corners: Array, x: float, y: float) -> int | None:
    rows = np.flatnonzero(mask_boxes_containing(corners, x, y))
    areas = np.prod(corners[rows, 2:] - corners[rows, :2], axis=1)
    return int(rows[areas.argmin()]) if len(rows) else None


def _get_class_sort_key(entry: tuple[str, int]) -> tuple[str, int]:
    return entry[0].rstrip("0123456789").casefold(), entry[1]
