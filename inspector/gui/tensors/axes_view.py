"""An array view with labelled axes and a colour bar."""

import html
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QEvent, QRectF
from PySide6.QtGui import QPalette

from inspector.core.tensor import Array
from inspector.gui.array_view import ArrayView
from inspector.gui.plots import pg

Ticks = Sequence[tuple[float, str]]
_COLOUR_MAP = "viridis"
_LINEAR_FRACTION = 0.01  # of a logarithmic scale's range up to 1, within which it is linear
_TICK_COUNT = 6
_MAX_NAME_LENGTH = 24
_GRADIENT_WIDTH_PX = 14


@dataclass(frozen=True)
class ColourScale:
    """Maps `low` to 0 and `high` to 1. A logarithmic scale is linear near 0 and takes any sign."""

    low: float
    high: float
    is_logarithmic: bool = False

    @classmethod
    def from_values(cls, values: Array, is_logarithmic: bool | None = None) -> "ColourScale":
        """Span the finite `values`. By default it is logarithmic if most of them are near 0."""
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
        if is_logarithmic is None:
            is_logarithmic = bool((np.abs(finite) < (high - low) / 10).sum() > finite.size / 2)
        return cls(low, high if high > low else low + max(abs(low), 1), is_logarithmic)

    def normalize_values(self, values: Array) -> Array:
        low, high = self._warp_values(np.array([self.low, self.high]))
        return np.asarray((self._warp_values(values) - low) / (high - low), np.float32).clip(0, 1)

    def list_ticks(self) -> Ticks:
        """Return about evenly spaced (position, text), for values of two significant digits."""
        low, high = self._warp_values(np.array([self.low, self.high]))
        values = np.linspace(low, high, _TICK_COUNT)
        if self.is_logarithmic:
            values = np.sinh(values) * self._linear_range
        rounded = np.array([float(f"{value:.2g}") for value in values])
        rounded[[0, -1]] = self.low, self.high
        positions = self.normalize_values(rounded).tolist()
        return [(position, f"{v:.3g}") for position, v in zip(positions, rounded, strict=True)]

    @property
    def _linear_range(self) -> float:
        return min(max(abs(self.low), abs(self.high)), 1) * _LINEAR_FRACTION

    def _warp_values(self, values: Array) -> Array:
        return np.arcsinh(values / self._linear_range) if self.is_logarithmic else values


class _IndexAxis(pg.AxisItem):
    """Labels only the whole numbers from 0 to `index_count`."""

    index_count = 0

    def tickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        return [f"{v:.0f}" if 0 <= v <= self.index_count and v % 1 == 0 else "" for v in values]


class AxesArrayView(ArrayView):
    """Where several cells share a screen pixel, a heat map shows their maximum."""

    def __init__(self, square_pixels: bool = True) -> None:
        super().__init__(square_pixels)
        self._normalized: Array | None = None
        self._pool_size = (0, 0)
        self._row_names: list[str] = []
        self._rows_by_peak: list[int] = []
        self._row_spacing = 0
        layout = pg.GraphicsLayout()
        self.setCentralItem(layout)
        layout.setContentsMargins(2, 8, 2, 2)
        layout.setSpacing(0)
        self.row_axis = _IndexAxis("left", linkView=self.view_box, maxTickLength=4)
        self.column_axis = _IndexAxis("bottom", linkView=self.view_box, maxTickLength=4)
        self._colour_bar = pg.ViewBox(enableMouse=False, enableMenu=False)
        self._colour_bar.setRange(QRectF(0, 0, 1, 1), padding=0)
        self._lookup_table = pg.colormap.get(_COLOUR_MAP).getLookupTable(nPts=255)
        gradient = pg.ImageItem(self._lookup_table[:, None], rect=QRectF(0, 0, 1, 1))
        self._colour_bar.addItem(gradient)
        self.colour_axis = pg.AxisItem("right", linkView=self._colour_bar, maxTickLength=4)
        self.colour_axis.setStyle(hideOverlappingLabels=False)
        for axis in (self.row_axis, self.column_axis, self.colour_axis):
            axis.enableAutoSIPrefix(False)
        layout.addItem(self.row_axis, 0, 0)
        layout.addItem(self.view_box, 0, 1)
        layout.addItem(self._colour_bar, 0, 3)
        layout.addItem(self.colour_axis, 0, 4)
        layout.addItem(self.column_axis, 1, 1)
        layout.layout.setColumnFixedWidth(2, 8)
        self.view_box.sigTransformChanged.connect(self._update_pooling)
        self._show_colour_bar(False)
        self._apply_theme()

    def set_axes(self, column_title: str, row_title: str, row_names: Sequence[str] = ()) -> None:
        """Without `row_names`, the rows are numbered."""
        self.column_axis.setLabel(html.escape(column_title))
        self.row_axis.setLabel(html.escape(row_title))
        self._row_names = [name[:_MAX_NAME_LENGTH] for name in row_names]
        self._fit_row_axis()
        self.row_axis.setTicks(None)

    def show_values(
        self,
        values: Array | None,
        levels: tuple[float, float] = (0, 255),
        valid: Array | None = None,
        signed: bool = False,
    ) -> None:
        super().show_values(values, levels, valid, signed)
        self.row_axis.index_count, self.column_axis.index_count = self.values.shape[:2]
        self._fit_row_axis()

    def _fit_row_axis(self) -> None:
        """pyqtgraph's automatic width lets the title overlap one-digit tick labels."""
        metrics, labels = self.fontMetrics(), self._row_names or [str(self.row_axis.index_count)]
        self.row_axis.setWidth(max(map(metrics.horizontalAdvance, labels)) + 2 * metrics.height())

    def show_image(self, pixels: Array | None) -> None:
        """Show [rows, columns, 3] as RGB, without a colour bar, or nothing for None."""
        self._normalized = None
        self._image_item.resetTransform()
        self.show_values(pixels)
        self._show_colour_bar(False)

    def show_heat_map(
        self, values: Array, real_values: Array, scale: ColourScale, unit: str
    ) -> None:
        """Colour the cells by `real_values`, blank for NaN, and label them with `values`."""
        self._normalized = None
        self.show_values(values, valid=~np.isnan(real_values))
        self._normalized, self._pool_size = scale.normalize_values(real_values), (0, 0)
        peaks = np.nan_to_num(self._normalized).max(axis=1, initial=0)
        self._rows_by_peak, self._row_spacing = np.argsort(-peaks, kind="stable").tolist(), 0
        self._update_pooling()
        self.colour_axis.setTicks([scale.list_ticks()])
        self.colour_axis.setLabel(unit + ", logarithmic" * scale.is_logarithmic)
        self._show_colour_bar(True)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange and "colour_axis" in vars(self):
            self._apply_theme()

    def _apply_theme(self) -> None:
        for axis in (self.row_axis, self.column_axis, self.colour_axis):
            axis.setPen(self.palette().color(QPalette.ColorRole.Mid))
            axis.setTextPen(self.palette().color(QPalette.ColorRole.Text))

    @property
    def colour_bar_width(self) -> int:
        """The width of the colour bar with its axis, when it is shown."""
        return _GRADIENT_WIDTH_PX + int(4.5 * self.fontMetrics().height())

    def _show_colour_bar(self, is_visible: bool) -> None:
        self._colour_bar.setVisible(is_visible)
        self._colour_bar.setFixedWidth(_GRADIENT_WIDTH_PX * is_visible)
        self.colour_axis.setVisible(is_visible)
        self.colour_axis.setWidth((self.colour_bar_width - _GRADIENT_WIDTH_PX) * is_visible)

    def _update_row_names(self, spacing: int) -> None:
        """Name rows that are at least `spacing` rows apart, those with the highest values first."""
        if not self._row_names or spacing == self._row_spacing:
            return
        self._row_spacing, ticks = spacing, []
        is_free = np.ones(len(self._row_names), bool)
        for row in self._rows_by_peak:
            if is_free[row]:
                ticks.append((row + 0.5, self._row_names[row]))
                is_free[max(row - spacing + 1, 0) : row + spacing] = False
        self.row_axis.setTicks([ticks])

    def _update_pooling(self) -> None:
        values, view_box = self._normalized, self.view_box
        if values is None or not values.size:
            return
        screen_size = np.maximum((view_box.height(), view_box.width()), 1)
        cells_per_pixel = np.ptp(view_box.viewRange(), axis=1)[::-1] / screen_size
        self._update_row_names(int(np.ceil(cells_per_pixel[0] * self.fontMetrics().height())))
        pool_size = tuple(np.ceil(cells_per_pixel).clip(1, values.shape).astype(int).tolist())
        if pool_size == self._pool_size:
            return
        self._pool_size = pool_size
        for axis, size in enumerate(pool_size):
            values = np.fmax.reduceat(values, np.arange(0, values.shape[axis], size), axis=axis)
        self._image_item.setImage(values, levels=(0, 1), lut=self._lookup_table)
        self._image_item.setRect(QRectF(0, 0, *self.values.shape[::-1]))
