"""The Before and after view: the boxes of two captures on one image, and their layers."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QPixmap
from PySide6.QtWidgets import QCheckBox, QSplitter, QTabWidget

from inspector.case.background import CLASS_COLOURS, create_background
from inspector.case.diagnosis import diagnose_frame
from inspector.core.errors import InspectorError
from inspector.core.progress import Progress
from inspector.diff.boxes import DiffBox
from inspector.diff.cases import diff_cases, inherit_context
from inspector.diff.result import CaptureDiff, DiffVerdict
from inspector.diff.tables import (
    BOX_TITLES,
    LAYER_TITLES,
    format_box_label,
    format_box_row,
    format_layer_row,
)
from inspector.diff.tensors import TensorStatus
from inspector.gui.detect.canvas import BoxCanvas
from inspector.gui.diff.selector import SideSelector
from inspector.gui.keyed_job import KeyedJob
from inspector.gui.plots import ThemedPlot, pg
from inspector.gui.table import LazyTable, LazyTableRow
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import (
    AnalysisView,
    Banner,
    create_column,
    create_label,
    create_panel,
    create_placeholder,
    create_row,
)
from inspector.gui.window import Window
from inspector.report.overlay import MAX_LABEL_COUNT, WHITE, OverlayBoxGroup

_SIDE_COLOURS = CLASS_COLOURS[4], CLASS_COLOURS[0]
_VERDICT_ROLES = {DiffVerdict.SAME: "good", DiffVerdict.DIFFERENT: "accent"}
_EMPTY_HINT = (
    "To see whether a fix worked, press Keep current under A (Ctrl+Shift+B), and then open or "
    "capture the new result.\n\nTo compare two boards or two files, press Open… on either side."
)


class DiffTab(AnalysisView):
    def __init__(self, window: Window) -> None:
        super().__init__(window.session)
        self.result: CaptureDiff | None = None
        self._job = KeyedJob(window.jobs, "diff", self._show_result, self._show_placeholder)
        self._verdict_job = KeyedJob(window.jobs, "diff verdicts", self._show_verdicts)
        self.selectors = SideSelector(window, "A: before"), SideSelector(window, "B: after")
        self.summary, self.placeholder = Banner(), create_placeholder()
        self.notes = create_label(wrap=True, muted=True)
        self.canvas = BoxCanvas()
        self.side_toggles = QCheckBox("A: before (dashed)"), QCheckBox("B: after (solid)")
        for toggle, colour in zip(self.side_toggles, _SIDE_COLOURS, strict=True):
            swatch = QPixmap(12, 12)
            swatch.fill(QColor(colour))
            toggle.setIcon(QIcon(swatch))
            toggle.setChecked(True)
            toggle.toggled.connect(self._show_boxes)
        self._image_pane = create_panel(
            create_column(self.canvas, create_row(None, *self.side_toggles, None))
        )

        box_samples = ("misclassified", *["person 0.00, 000.0 000.0 000.0 000"] * 2)
        self.box_table = LazyTable(dict(zip(BOX_TITLES, box_samples, strict=True)))
        layer_samples = ("output.0", "DEPTHWISE_CONV_2D", "only in A", "", "by CRC ", "", "")
        self.layer_table = LazyTable(dict(zip(LAYER_TITLES, layer_samples, strict=True)), (3, 4))
        self.box_table.setAccessibleName("Boxes of A and B")
        self.layer_table.setAccessibleName("Tensors of A and B")
        self.plot = ThemedPlot("layer", "max |B − A| (LSB)")
        self.plot.setMouseEnabled(x=True, y=False)
        self._layer_page = QSplitter(Qt.Orientation.Vertical)
        self._layer_page.addWidget(self.layer_table)
        self._layer_page.addWidget(self.plot)
        self._layer_page.setSizes([3000, 2600])
        self.pages = QTabWidget()
        self.pages.addTab(self._layer_page, "Tensors")
        self.pages.addTab(self.box_table, "Boxes")
        self._body = QSplitter()
        self._body.addWidget(self._image_pane)
        self._body.addWidget(self.pages)
        self._body.setSizes([4200, 5800])

        sides = create_row(*self.selectors)
        sides.setSpacing(24)
        layout = create_column(
            sides, self.summary, self._body, self.placeholder, self.notes, margin=6
        )
        for index in range(2):
            sides.setStretch(index, 1)
            layout.setStretch(2 + index, 1)
            self.selectors[index].changed.connect(self.invalidate)
        self.setLayout(layout)
        self.box_table.row_selected.connect(self._show_boxes)
        window.case_cleared.connect(self._clear_sides)

    def refresh(self) -> None:
        a, b = (selector.side or selector.get_current_side() for selector in self.selectors)
        current_case = self.session.analysis.case
        is_empty = not any(selector.side for selector in self.selectors)
        if not self._job.update_key(
            (a, b, current_case, is_empty, self.palette().window().color())
        ):
            return
        self._verdict_job.reset()
        for selector in self.selectors:
            selector.show_side()
        if is_empty:
            self._show_placeholder(_EMPTY_HINT)
            return
        if not (self.session.is_following and self.result):
            self._show_placeholder("Comparing…")

        def compute_diff(progress: Progress) -> CaptureDiff:
            for name, inputs in (("A", a.case.inputs), ("B", b.case.inputs)):
                if not (inputs.get_files("capture") or inputs.external_frames):
                    raise InspectorError(f"{name} has no capture; press Open… under {name}.")
            case_a, case_b = (inherit_context(side.case, current_case) for side in (a, b))
            return diff_cases(case_a, case_b, a.frame_index, b.frame_index, progress=progress)

        self._job.submit(compute_diff)

    def _clear_sides(self) -> None:
        for selector in self.selectors:
            selector.set_side(None)
        self._job.reset()
        self._show_placeholder(_EMPTY_HINT)

    def _show_placeholder(self, text: str) -> None:
        self.result = None
        self.summary.show_message("")
        self._body.hide()
        self.notes.hide()
        self.placeholder.setText(text)
        self.placeholder.show()

    def _show_result(self, result: CaptureDiff) -> None:
        self.result = result
        summary = f"{result.verdict.capitalize()}. {result.summary}"
        summary = result.summary if result.verdict is DiffVerdict.INCOMPARABLE else summary
        self.summary.show_message(summary, _VERDICT_ROLES.get(result.verdict, "unsure"))
        self.notes.setText(" ".join(result.notes[:4]))
        self.notes.setVisible(bool(result.notes))
        self.placeholder.hide()
        self._body.show()
        for selector, analysis in zip(self.selectors, (result.a, result.b), strict=True):
            selector.show_frame(analysis.frame.name, analysis.case.inputs.frame_count)
        self.box_table.show_rows(
            len(result.boxes),
            lambda index: LazyTableRow(
                format_box_row(pair := result.boxes[index]),
                colour_role="plain" * (pair.status == "same"),
            ),
        )
        self._show_layers(result)
        for index, has_rows in enumerate((result.layers, result.box_sources)):
            self.pages.setTabVisible(index, bool(has_rows))
        self.pages.setVisible(bool(result.layers or result.box_sources))
        self._image_pane.setVisible(result.box_sources is not None)
        if result.box_sources:
            has_pixels = result.b.frame.image or result.b.board_input is not None
            self.canvas.show_background(create_background(result.b if has_pixels else result.a))
            self._show_boxes()
        self._verdict_job.submit(lambda progress: list(_iter_verdicts(result, progress)))

    def _show_verdicts(self, verdicts: list[str]) -> None:
        for selector, verdict in zip(self.selectors, verdicts, strict=True):
            selector.verdict_label.setText(verdict)

    def _show_layers(self, result: CaptureDiff) -> None:
        layers, table = result.layers, self.layer_table
        table.show_rows(
            len(layers),
            lambda index: LazyTableRow(
                format_layer_row(result, layers[index]),
                colour_role="plain" * (layers[index].status is not TensorStatus.DIFFERENT),
            ),
        )
        table.setColumnHidden(1, not any(layer.op for layer in layers))
        for column in (5, 6):
            table.setColumnHidden(column, not any(result.comparisons))
        if different_layers := result.different_layers:
            table.set_selected_index(layers.index(different_layers[0]))
            table.scroll_to_selection()
        points = [
            (layer.index, layer.difference.max_error)
            for layer in layers
            if layer.difference and layer.index is not None
        ]
        self.plot.clear()
        self.plot.setVisible(len(points) > 2 and any(error for _, error in points))
        if points:
            x, heights = np.array(points).T
            colour = get_role_colour("accent", self)
            self.plot.addItem(
                pg.BarGraphItem(x=x, height=heights, width=0.8, brush=colour, pen=colour)
            )
            self.plot.autoRange()

    def _show_boxes(self) -> None:
        pairs, groups = self.result.boxes if self.result else (), []
        selected = self.box_table.selected_index
        for side, toggle in enumerate(self.side_toggles):
            items = [(pair.a, pair.b)[side] if toggle.isChecked() else None for pair in pairs]
            boxes = [item for item in items if item]
            labels = [f"{'AB'[side]}: {format_box_label(box)}" for box in boxes[:MAX_LABEL_COUNT]]
            if selected is not None and selected < len(items) and (item := items[selected]):
                groups.append(OverlayBoxGroup(_stack_input_corners([item]), WHITE, "filled"))
            corners, colour = _stack_input_corners(boxes), _SIDE_COLOURS[side]
            groups.append(
                OverlayBoxGroup(corners, colour, "solid" if side else "dashed", labels, not side)
            )
        self.canvas.show_box_groups(groups[::-1])  # the dashes of A stay visible on an equal box


def _stack_input_corners(boxes: list[DiffBox]) -> np.ndarray:
    corners = np.array([box.input_xywh for box in boxes], float).reshape(-1, 4)
    corners[:, 2:] += corners[:, :2]
    return corners


def _iter_verdicts(result: CaptureDiff, progress: Progress) -> Iterator[str]:
    """Yield the diagnosis of each side in one line, or "" if it has none."""
    for analysis in (result.a, result.b):
        text = ""
        with suppress(InspectorError):
            diagnosis = diagnose_frame(analysis, progress)
            text = f"Diagnosis: {diagnosis.verdict}"
            if diagnosis.findings:
                finding = diagnosis.findings[0]
                layer = "" if finding.layer is None else f" {finding.layer}"
                text += f" in {finding.stage}{layer}. {finding.title}."
        yield text
