"""The plot of one number of the log against the line in which it was printed."""

import html
from typing import Any

import numpy as np
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QWidget

from inspector.gui.jobs import JobScheduler
from inspector.gui.live.log_scan import LogScan
from inspector.gui.live.log_view import LogView
from inspector.gui.plots import ThemedPlot, pg
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import create_column, create_readout, create_row, create_tool_button
from inspector.logs.numbers import NumberField

_MAX_SYMBOL_COUNT = 200


class NumberPlot(QWidget):
    """A click in the plot selects the nearest line of `view`."""

    def __init__(self, view: LogView, jobs: JobScheduler) -> None:
        super().__init__()
        self._view, self._title = view, ""
        self.scan = LogScan(jobs, "log plot", self._show_values)
        self.summary_label = create_readout()
        self.plot = ThemedPlot(bottom="Line")
        self.plot.plotItem.setMouseEnabled(True, False)
        self.curve = self.plot.plotItem.plot(antialias=False)
        self.curve.setDownsampling(auto=True, method="peak")
        self._cursor = pg.InfiniteLine()
        self.plot.plotItem.addItem(self._cursor, ignoreBounds=True)
        self.close_button = create_tool_button("✕", self.close_plot, "Close the plot")
        self.setLayout(create_column(create_row(self.summary_label, self.close_button), self.plot))
        self.plot.scene().sigMouseClicked.connect(self._select_nearest_line)
        view.line_selected.connect(self._move_cursor)

    def show_field(self, field: NumberField) -> None:
        self._title = field.title
        self.plot.plotItem.setLabel("left", html.escape(field.unit) or "Value")
        self.plot.plotItem.enableAutoRange()
        self._cursor.hide()
        self.scan.start(self._view.buffer, lambda lines, _: field.iter_values(lines))
        self._show_values()
        self.show()

    def close_plot(self) -> None:
        self.scan.stop()
        self.hide()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self.isVisible():
            self._show_values()

    def _show_values(self) -> None:
        values, colour = self.scan.values, get_role_colour("accent", self)
        self.curve.setData(
            self.scan.line_indices + 1,
            values,
            pen=colour,
            symbol="o" if values.size <= _MAX_SYMBOL_COUNT else None,
            symbolSize=4,
            symbolPen=None,
            symbolBrush=colour,
        )
        self._cursor.setPen(get_role_colour("plain", self))
        summary = self.scan.error_message or ("no values" if self.scan.has_result else "reading…")
        if values.size:
            summary = f"{values.min():,.8g} to {values.max():,.8g} in {values.size:,} lines"
        self.summary_label.setText(f"{self._title}: {summary}")

    def _move_cursor(self, line_index: int) -> None:
        self._cursor.setValue(line_index + 1)
        self._cursor.show()

    def _select_nearest_line(self, event: Any) -> None:
        if (indices := self.scan.line_indices).size:
            x = self.plot.plotItem.vb.mapSceneToView(event.scenePos()).x()
            distances = np.abs(indices + 1 - x)
            self._view.reveal_line(int(indices[distances.argmin()]))
