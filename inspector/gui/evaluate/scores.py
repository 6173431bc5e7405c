"""Precision and recall plots and per-class scores at the current threshold."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QSizePolicy, QWidget

from inspector.evaluate.evaluation import Evaluation
from inspector.evaluate.metrics import DetectionScore, PrecisionRecallCurve
from inspector.evaluate.summary import format_ratio, format_threshold
from inspector.gui.plots import ThemedPlot, pg
from inspector.gui.table import LazyTable, LazyTableRow
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import create_button, create_column, create_label, create_readout

_MAX_CURVE_POINTS = 400


def _create_unit_plot(x_label: str, y_label: str = "") -> ThemedPlot:
    plot = ThemedPlot(x_label, y_label)
    plot.setMouseEnabled(False, False)
    plot.setRange(xRange=(0, 1), yRange=(0, 1), padding=0.03)
    for axis in ("bottom", "left"):
        plot.getAxis(axis).setTicks([[(x, f"{x:g}") for x in (0, 0.5, 1)], []])
    return plot


class ScorePanel(QWidget):
    """Plots the class selected in the table, whose first row aggregates all classes."""

    def __init__(self, set_conf: Callable[[float], object]) -> None:
        super().__init__()
        self._evaluation: Evaluation | None = None
        self._conf = 0.0
        self._class: int | None = None
        self._classes: list[int | None] = []
        self._plotted: tuple[Evaluation, int | None] | None = None
        self.ratios_label, self.counts_label = create_label(bold=True), create_readout()
        self.suggestion_button = create_button(
            "", lambda: self._use_suggestion(set_conf), "The threshold with the best F1"
        )

        by_threshold, self._precision_recall_plot = (
            _create_unit_plot("threshold"),
            _create_unit_plot("recall", "precision"),
        )
        by_threshold.setYRange(0, 1.22, padding=0.03)  # room for the legend
        by_threshold.add_legend(colCount=2).anchor((1, 0), (1, 0), (0, -8))
        self._precision, self._recall = (
            by_threshold.plot(name=name) for name in ("precision", "recall")
        )
        self.threshold_line = pg.InfiniteLine(movable=True, bounds=(0, 1))
        self.threshold_line.setCursor(Qt.CursorShape.SplitHCursor)
        self.threshold_line.sigPositionChanged.connect(
            lambda line: set_conf(round(line.value(), 3))
        )
        by_threshold.addItem(self.threshold_line)
        by_threshold.setToolTip("Drag the line to move the threshold.")
        self._curve, self._point = (
            self._precision_recall_plot.plot(),
            pg.ScatterPlotItem(size=9, pen=None),
        )
        self._precision_recall_plot.addItem(self._point)

        titles = {
            "Class": "motorcycle",
            "AP50": "0.000",
            "AP": "0.000",
            "Prec.": "0.000",
            "Recall": "0.000",
        }
        self.table = LazyTable(titles, numeric_columns=(1, 2, 3, 4))
        self.table.setAccessibleName("Scores by class")
        self.table.row_selected.connect(self._select_class)
        layout = create_column(
            self.ratios_label,
            self.counts_label,
            by_threshold,
            self.suggestion_button,
            self._precision_recall_plot,
            self.table,
        )
        for widget in (by_threshold, self._precision_recall_plot, self.table):
            widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
            layout.setStretchFactor(widget, 1)
        self.setLayout(layout)
        # The last column is stretched, so its own width is no minimum.
        self.setMinimumWidth(self.table.columnWidth(0) + len(titles) * self.table.columnWidth(1))

    def show_scores(self, evaluation: Evaluation, conf: float) -> None:
        self._evaluation, self._conf = evaluation, conf
        scores: dict[int | None, DetectionScore] = {None: evaluation.score_overall(conf)}
        scores.update(evaluation.score_by_class(conf).items())
        self._classes = list(scores)
        selected_class = self._class if self._class in scores else None

        def get_class_name(index: int | None) -> str:
            return "all" if index is None else evaluation.get_class_name(index)

        rows = [
            LazyTableRow(
                [
                    get_class_name(index),
                    *map(format_ratio, (score.ap50, score.ap, score.precision, score.recall)),
                ]
            )
            for index, score in scores.items()
        ]
        position = self.table.verticalScrollBar().value()
        self.table.show_rows(len(rows), rows.__getitem__)
        self.table.set_selected_index(self._classes.index(selected_class))
        self.table.verticalScrollBar().setValue(position)

        score = scores[selected_class]
        self.ratios_label.setText(
            f"Precision {format_ratio(score.precision)}   Recall {format_ratio(score.recall)}"
        )
        counts = f"{score.true_positives:,} TP, {score.false_positives:,} FP, "
        counts += f"{score.false_negatives:,} FN"
        self.counts_label.setText(f"{get_class_name(selected_class)}: {counts}")
        if self._plotted != (evaluation, selected_class):
            self._plotted = evaluation, selected_class
            self._plot_curve(evaluation.scorer.compute_curve(selected_class))
        self._point.setData(
            [score.recall or 0], [1 if score.precision is None else score.precision]
        )
        with QSignalBlocker(self.threshold_line):
            self.threshold_line.setValue(conf)
        suggestion = evaluation.suggestion
        self.suggestion_button.setVisible(suggestion is not None)
        if suggestion:
            self.suggestion_button.setText(
                f"Use suggested {format_threshold(suggestion.conf, suggestion.code)}"
            )
        self._apply_theme()

    def _plot_curve(self, curve: PrecisionRecallCurve) -> None:
        count = len(curve.threshold)
        sample_indices = np.linspace(0, count - 1, min(count, _MAX_CURVE_POINTS)).astype(int)
        self._curve.setData(curve.recall[sample_indices], curve.precision[sample_indices])
        # A point's values hold for every threshold down to the next score.
        assert self._evaluation
        min_kept_score = self._evaluation.batch.decoding.min_kept_score or 0.0
        edges = np.append(
            curve.threshold[sample_indices], min(min_kept_score, curve.threshold.min(initial=1))
        )
        for line, values in ((self._precision, curve.precision), (self._recall, curve.recall)):
            line.setData(edges.repeat(2)[1:-1], values[sample_indices].repeat(2))

    def _apply_theme(self) -> None:
        text_colour = self.palette().text().color()
        for line, name in (
            (self._precision, "accent"),
            (self._recall, "unsure"),
            (self._curve, "good"),
        ):
            if pg.mkPen(line.opts["pen"]).color() != get_role_colour(name, self):
                line.setPen(pg.mkPen(get_role_colour(name, self), width=2))
        self.threshold_line.setPen(pg.mkPen(text_colour, width=2))
        self.threshold_line.setHoverPen(pg.mkPen(text_colour, width=4))
        self._point.setBrush(text_colour)

    def _select_class(self, row: int) -> None:
        self._class = self._classes[row]
        if self._evaluation:
            self.show_scores(self._evaluation, self._conf)

    def _use_suggestion(self, set_conf: Callable[[float], object]) -> None:
        if self._evaluation and self._evaluation.suggestion:
            set_conf(self._evaluation.suggestion.conf)
