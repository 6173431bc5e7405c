"""pyqtgraph configuration, and base classes for zoomable views and themed plots."""

import pyqtgraph as pg
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QPalette

pg.setConfigOptions(imageAxisOrder="row-major", antialias=True)

__all__ = ["ThemedPlot", "ZoomableView", "pg"]

_NO_CACHE = pg.GraphicsView.CacheModeFlag.CacheNone  # a cache would keep the old theme


class ZoomableView(pg.GraphicsView):
    """A view that zooms and pans, with the y axis pointing down."""

    def __init__(self, square_pixels: bool = True) -> None:
        super().__init__(background=None)
        self.setCacheMode(_NO_CACHE)
        self.view_box = pg.ViewBox(
            lockAspect=square_pixels, invertY=True, enableMenu=False, defaultPadding=0.01
        )
        self.setCentralItem(self.view_box)
        self.setMinimumSize(80, 80)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)


class ThemedPlot(pg.PlotWidget):
    """A plot in the theme's colours. Titles and legends are HTML, so escape user text."""

    def __init__(self, bottom: str = "", left: str = "", **options: object) -> None:
        super().__init__(background=None, enableMenu=False, **options)
        self.setCacheMode(_NO_CACHE)
        self.plotItem.hideButtons()
        for axis_name, text in (("bottom", bottom), ("left", left)):
            self.plotItem.getAxis(axis_name).enableAutoSIPrefix(False)
            if text:
                self.plotItem.setLabel(axis_name, text)
        self.setMinimumSize(120, 80)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self._apply_theme()

    def add_legend(self, **options: object) -> pg.LegendItem:
        legend = self.plotItem.addLegend(**options)
        self._apply_theme()
        return legend

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange and vars(self).get("plotItem"):
            self._apply_theme()

    def _apply_theme(self) -> None:
        text_colour = self.palette().color(QPalette.ColorRole.PlaceholderText)
        for axis_name in ("left", "bottom", "right", "top"):
            self.plotItem.getAxis(axis_name).setPen(self.palette().color(QPalette.ColorRole.Mid))
            self.plotItem.getAxis(axis_name).setTextPen(text_colour)
        if legend := self.plotItem.legend:
            legend.setLabelTextColor(text_colour)
            for _, text in legend.items:
                text.setText(text.text)
