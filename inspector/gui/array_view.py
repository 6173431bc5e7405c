"""Zoomable views of 2-D arrays, which draw each cell's value at high zoom."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QTransform
from PySide6.QtWidgets import QWidget

from inspector.core.tensor import Array
from inspector.gui.plots import ZoomableView, pg
from inspector.gui.widgets import create_column, create_readout, create_row

DIVERGING_COLOURS = ("#7DC0FF", "#2269C4", "#1A1C20", "#C2410C", "#FFC27D")


class _CellValueOverlay(pg.GraphicsObject):
    def __init__(self) -> None:
        super().__init__()
        self.values: Array = np.empty((0, 0))
        self.valid: Array | None = None

    def boundingRect(self) -> QRectF:
        return QRectF(0, 0, self.values.shape[1], self.values.shape[0])

    def paint(self, painter: QPainter, option: object, widget: Any = None) -> None:
        to_screen, is_float = painter.worldTransform(), self.values.dtype.kind == "f"
        metrics = painter.fontMetrics()
        min_cell_size = (
            metrics.horizontalAdvance("-0.0000" if is_float else "-1280"),
            metrics.height(),
        )
        if (
            self.values.ndim > 2
            or to_screen.m11() < min_cell_size[0]
            or to_screen.m22() < min_cell_size[1]
        ):
            return
        visible_cells = self.viewRect().intersected(self.boundingRect()).toAlignedRect()
        painter.setWorldTransform(QTransform())
        for y in range(visible_cells.top(), visible_cells.bottom() + 1):
            for x in range(visible_cells.left(), visible_cells.right() + 1):
                if self.valid is None or self.valid[y, x]:
                    cell = to_screen.mapRect(QRectF(x, y, 1, 1))
                    text = f"{self.values[y, x]:.3g}" if is_float else str(self.values[y, x])
                    for colour, offset in (("black", 1), ("white", 0)):
                        painter.setPen(QColor(colour))
                        painter.drawText(
                            cell.translated(offset, offset), Qt.AlignmentFlag.AlignCenter, text
                        )


class ArrayView(ZoomableView):
    """One array as an image. `hovered` and `clicked` emit (row, column)."""

    hovered = Signal(int, int)
    clicked = Signal(int, int)

    def __init__(self, square_pixels: bool = True) -> None:
        super().__init__(square_pixels)
        self._image_item, self._value_overlay = pg.ImageItem(), _CellValueOverlay()
        self.view_box.addItem(self._image_item)
        self.view_box.addItem(self._value_overlay, ignoreBounds=True)
        self.scene().sigMouseMoved.connect(
            lambda scene_position: self._emit_cell(scene_position, self.hovered)
        )
        self.scene().sigMouseClicked.connect(self._handle_click)

    @property
    def values(self) -> Array:
        return self._value_overlay.values

    def show_values(
        self,
        values: Array | None,
        levels: tuple[float, float] = (0, 255),
        valid: Array | None = None,
        signed: bool = False,
    ) -> None:
        """Show [rows, columns] on a colour scale over `levels`, or [rows, columns, 3] as RGB.

        Cells where `valid` is False stay blank. `signed` selects a diverging colour map.
        """
        values = np.empty((0, 0)) if values is None else values
        shape_changed = values.shape != self.values.shape
        self._value_overlay.prepareGeometryChange()
        self._value_overlay.values, self._value_overlay.valid = values, valid
        if not values.size:
            self._image_item.clear()
        elif values.ndim > 2:
            self._image_item.setImage(values, levels=levels, lut=None)
        else:
            colour_map = (
                pg.ColorMap(None, DIVERGING_COLOURS) if signed else pg.colormap.get("viridis")
            )
            masked_values = (
                values.astype(np.float32) if valid is None else np.where(valid, values, np.nan)
            )
            low, high = levels
            value_range = (low, high if high > low else low + 1)
            self._image_item.setImage(
                masked_values, levels=value_range, lut=colour_map.getLookupTable(nPts=255)
            )
        if shape_changed:
            self.view_box.enableAutoRange()

    def map_cell_to_widget(self, row_index: int, column_index: int) -> Any:
        """Return the centre of a cell in widget coordinates."""
        centre = QPointF(column_index + 0.5, row_index + 0.5)
        return self.mapFromScene(self.view_box.mapViewToScene(centre))

    def _handle_click(self, event: Any) -> None:
        if event.double():
            self.view_box.enableAutoRange()
        else:
            self._emit_cell(event.scenePos(), self.clicked)

    def _emit_cell(self, scene_position: QPointF, signal: Any) -> None:
        point = self.view_box.mapSceneToView(scene_position)
        if 0 <= point.y() < self.values.shape[0] and 0 <= point.x() < self.values.shape[1]:
            signal.emit(int(point.y()), int(point.x()))


class LinkedArrayViews(QWidget):
    """A row of titled `ArrayView`s that zoom and pan together."""

    hovered = Signal(int, int)

    def __init__(
        self, titles: Sequence[str], create_view: Callable[[], ArrayView] = ArrayView
    ) -> None:
        super().__init__()
        self.views = [create_view() for _ in titles]
        self.titles = [create_readout() for _ in titles]
        self.panes = [QWidget() for _ in titles]
        for pane, view, title, text in zip(
            self.panes, self.views, self.titles, titles, strict=True
        ):
            title.setText(text)
            title.setAlignment(Qt.AlignmentFlag.AlignCenter)
            pane.setLayout(create_column(title, view))
            view.setAccessibleName(text)
            view.hovered.connect(self.hovered)
            view.view_box.sigRangeChangedManually.connect(
                lambda _, source_view=view: self._sync_ranges(source_view)
            )
            view.scene().sigMouseClicked.connect(
                lambda event: self.fit_to_view() if event.double() else None
            )
        layout = create_row(*self.panes)
        for index in range(len(titles)):
            layout.setStretch(index, 1)
        self.setLayout(layout)

    def fit_to_view(self) -> None:
        for view in self.views:
            view.view_box.enableAutoRange()

    def set_square_pixels(self, square: bool) -> None:
        for view in self.views:
            view.view_box.setAspectLocked(square)

    def _sync_ranges(self, source_view: ArrayView) -> None:
        for view in self.views:
            if view is not source_view:
                view.view_box.setRange(source_view.view_box.viewRect(), padding=0)
