"""The charts of one layer's error: by channel, and as a histogram."""

from typing import Any

import numpy as np
from PySide6.QtCore import Signal

from inspector.compare.planes import LayerView
from inspector.gui.plots import ThemedPlot, pg
from inspector.gui.theme import get_role_colour


class ChannelErrorChart(ThemedPlot):
    """`channel_selected` emits a clicked channel."""

    channel_selected = Signal(int)

    def __init__(self) -> None:
        super().__init__("channel", "mean error, LSB")
        self.setAccessibleName("Error by channel")
        self.setMouseEnabled(x=True, y=False)
        self.errors = np.zeros(0)
        self._cursor = pg.InfiniteLine()
        self.getAxis("bottom").setStyle(maxTickLevel=0)
        self.scene().sigMouseClicked.connect(self._handle_click)

    def show_errors(self, view: LayerView) -> None:
        self.clear()
        channels = [entry.channel for entry in view.channels]
        self.errors = np.zeros(max(channels, default=0) + 1)
        self.errors[channels] = [entry.mean_error for entry in view.channels]
        colour, different = get_role_colour("accent", self), np.flatnonzero(self.errors)
        if different.size:
            heights = self.errors[different]
            self.addItem(
                pg.BarGraphItem(x=different, height=heights, width=0.8, brush=colour, pen=colour)
            )
        self._cursor.setPen(pg.mkPen(get_role_colour("unsure", self), dash=(3, 3)))
        self.addItem(self._cursor, ignoreBounds=True)
        self._cursor.setVisible(view.is_spatial)
        self.setXRange(-0.5, len(self.errors) - 0.5, padding=0.01)
        self.setYRange(0, max(float(self.errors.max()), 1))

    def set_cursor_channel(self, channel: int) -> None:
        self._cursor.setValue(channel)

    def _handle_click(self, event: Any) -> None:
        channel = round(self.getViewBox().mapSceneToView(event.scenePos()).x())
        if 0 <= channel < len(self.errors):
            self.channel_selected.emit(channel)


class ErrorHistogram(ThemedPlot):
    """The count of each error, on a logarithmic scale."""

    def __init__(self) -> None:
        super().__init__("board − reference (LSB)", "values")
        self.setAccessibleName("Histogram of the error")
        self.setMouseEnabled(x=False, y=False)
        names = ("1", "100", "10k", "1M")
        ticks = [(np.log10(2) + 2 * power, name) for power, name in enumerate(names)]
        self.getAxis("left").setTicks([ticks])

    def show_errors(self, view: LayerView) -> None:
        self.clear()
        edges, counts = view.histogram
        heights, colour = np.log10(np.maximum(counts, 0.5) * 2), get_role_colour("accent", self)
        self.addItem(
            pg.BarGraphItem(x0=edges[:-1], x1=edges[1:], height=heights, brush=colour, pen=colour)
        )
        self.autoRange()
