"""The table of all layers, and the plot of their errors or timings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import Signal

from inspector.compare.result import Comparison, LayerStatus
from inspector.core.frame import Timings
from inspector.gui.jobs import JobScheduler
from inspector.gui.plots import ThemedPlot, pg
from inspector.gui.table import LazyTable, LazyTableRow
from inspector.gui.theme import get_role_colour

_STATUS_COLOUR_ROLES = {"faulty": "bad", "unchecked": "unsure", "not captured": "plain"}
_STATUS_SORT_ORDER = ("missing", "exact", "rounding", "unchecked", "faulty")
TIMING_UNIT_LABELS = {"instructions": "Instructions", "cycles": "Cycles", "us": "Time (µs)"}


class LayerTable(LazyTable):
    def __init__(self, jobs: JobScheduler) -> None:
        columns = {"#": "0000", "Operator": "DEPTHWISE_CONV", "Status": "not captured"}
        metric_columns = {
            "Local LSB": "",
            "Accum. LSB": "",
            "Differ": "100.0%",
            "Satur.": "100.0%",
            "Cosine": "-0.0000",
        }
        super().__init__(columns | metric_columns | {"Instructions": ""}, (0, *range(3, 9)), jobs)
        self.setAccessibleName("Layers")
        self.horizontalHeader().setToolTip(
            "Errors are in LSB: local on the board's own input to the layer, and accumulated "
            "from the model's input. Satur. is the fraction of saturated values."
        )

    def show_layers(
        self, comparison: Comparison, labels: Sequence[str], timings: Timings | None
    ) -> None:
        spans = timings.spans if timings else {}
        self.setColumnHidden(8, not any(layer.key in spans for layer in comparison.layers))
        self.set_column_title(8, TIMING_UNIT_LABELS[timings.unit] if timings else "")

        def get_row(index: int) -> LazyTableRow:
            layer = comparison.layers[index]
            local_error, accumulated_error = layer.local_error, layer.accumulated_error
            metrics = (
                (local_error and local_error.max_error, ".0f"),
                (accumulated_error and accumulated_error.max_error, ".0f"),
                (local_error and local_error.differing_fraction, ".1%"),
                (layer.saturation, ".1%"),
                (local_error and local_error.cosine, ".4f"),
                (spans.get(layer.key), ",.0f"),
            )
            cells = [
                "" if value is None else format(value, format_spec)
                for value, format_spec in metrics
            ]
            keys = [-2 if value is None else value for value, _ in metrics]
            return LazyTableRow(
                [str(index), layer.op, labels[index], *cells],
                [index, layer.op, _STATUS_SORT_ORDER.index(layer.status), *keys],
                _STATUS_COLOUR_ROLES.get(labels[index], ""),
            )

        self.show_rows(len(comparison.layers), get_row)


class LayerPlot(ThemedPlot):
    """Plots errors on a square-root scale, so that both 1 LSB and 200 LSB are visible."""

    layer_selected = Signal(int)

    def __init__(self) -> None:
        super().__init__("layer")
        self.setAccessibleName("Errors over the layers")
        self.setMouseEnabled(x=True, y=False)
        self._layer_count = 0
        self._cursor = pg.InfiniteLine()
        self.scene().sigMouseClicked.connect(self._handle_click)

    def show_errors(self, comparison: Comparison) -> None:
        self._reset_plot(comparison, "max error (LSB)")
        compared_layers = [layer for layer in comparison.layers if layer.local_error]
        accumulated_errors = [
            (layer.index, layer.accumulated_error.max_error)
            for layer in compared_layers
            if layer.accumulated_error
        ]
        x, y = np.array(accumulated_errors).reshape(-1, 2).T
        pen = pg.mkPen(get_role_colour("plain", self), width=1.5)
        local_errors = [
            layer.local_error.max_error for layer in compared_layers if layer.local_error
        ]
        self.plot(x, np.sqrt(y), pen=pen)
        colours = [
            get_role_colour("bad" if layer.status is LayerStatus.FAULTY else "accent", self)
            for layer in compared_layers
        ]
        symbol_style = {"symbol": "o", "symbolPen": None, "symbolSize": 6, "pen": None}
        grey, blue = (get_role_colour(name, self).name() for name in ("plain", "accent"))
        legend = f"— accumulated &nbsp; <font color='{blue}'>●</font> local"
        self.setTitle(legend, color=grey, size=f"{self.font().pointSize()}pt")
        self.plotItem.titleLabel.setMaximumHeight(self.fontMetrics().height())
        self.plotItem.layout.setRowFixedHeight(0, self.fontMetrics().height())
        self.plot(
            [layer.index for layer in compared_layers],
            np.sqrt(local_errors),
            symbolBrush=colours,
            **symbol_style,
        )
        max_error = max([4.0, *local_errors, *y])
        ticks = [value for value in (0, 1, 4, 16, 64, 128, 255) if value <= 1.5 * max_error]
        ticks = [value for value in ticks if not 0 < value < max_error / 100]
        self.getAxis("left").setTicks([[(value**0.5, str(value)) for value in ticks]])
        self.setYRange(0, 1.05 * max_error**0.5)

    def show_timings(self, comparison: Comparison, timings: Timings) -> None:
        is_count = timings.unit != "us"
        self._reset_plot(comparison, f"million {timings.unit}" if is_count else "ms")
        spans = np.array([timings.spans.get(layer.key, 0) for layer in comparison.layers])
        heights = spans / (1e6 if is_count else 1e3)
        brush = get_role_colour("accent", self)
        self.addItem(
            pg.BarGraphItem(
                x=range(len(spans)), height=heights, width=0.9, brush=brush, pen=pg.mkPen(None)
            )
        )
        self.getAxis("left").setTicks(None)
        self.setYRange(0, heights.max(initial=0) or 1)

    def set_cursor_layer(self, layer: int) -> None:
        self._cursor.setValue(layer)

    def _reset_plot(self, comparison: Comparison, quantity: str) -> None:
        self._layer_count = len(comparison.layers)
        self.clear()
        self.setTitle(None)
        self.setLabel("left", quantity)
        self._cursor.setPen(pg.mkPen(get_role_colour("unsure", self)))
        self.addItem(self._cursor, ignoreBounds=True)
        self.setXRange(-0.5, self._layer_count - 0.5, padding=0.01)

    def _handle_click(self, event: Any) -> None:
        layer = round(self.getViewBox().mapSceneToView(event.scenePos()).x())
        if 0 <= layer < self._layer_count:
            self.layer_selected.emit(layer)
