"""The Budget tab's charts: annotated plots, bar lists and a treemap."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QEvent, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QHelpEvent, QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QSizePolicy, QToolTip, QWidget

from inspector.gui.plots import ThemedPlot, pg
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import format_tooltip

_ALIGN_VCENTER = Qt.AlignmentFlag.AlignVCenter


def get_translucent_colour(severity: str, alpha: int) -> QColor:
    colour = get_role_colour(severity)
    colour.setAlpha(alpha)
    return colour


class BudgetChart(ThemedPlot):
    """A plot with a fixed range, without zoom or pan. Colours are named by theme severity."""

    def __init__(self, x_label: str, y_label: str) -> None:
        super().__init__(x_label, y_label)
        self.setMouseEnabled(False, False)
        self.plotItem.getAxis("left").setWidth(self.fontMetrics().horizontalAdvance("0" * 7))
        self.add_legend(offset=(-6, 1), colCount=4)
        self._cursor = pg.InfiniteLine(angle=90)

    def reset_axes(self, y_max: float, x_min: float, x_max: float) -> None:
        """Clear the plot and set its ranges, with headroom above `y_max` for the legend."""
        self.clear()
        self.setRange(xRange=(x_min, x_max), yRange=(0, 1.22 * y_max or 1), padding=0)

    def add_bars(
        self, x: Any, height: Any, colour: str, name: str | None = None, width: float = 0.8
    ) -> None:
        if len(x):
            self.addItem(
                pg.BarGraphItem(
                    x=x,
                    height=height,
                    width=width,
                    brush=get_role_colour(colour),
                    pen=pg.mkPen(None),
                    name=name,
                )
            )

    def add_line(self, x: Any, y: Any, colour: str, name: str | None = None, **style: Any) -> None:
        self.plot(
            np.asarray(x),
            np.asarray(y, float),
            pen=pg.mkPen(get_role_colour(colour), width=1 + (len(x) < 1000)),
            name=name,
            **style,
        )

    def add_point(self, x: float, y: float) -> None:
        self.plot(
            [x],
            [y],
            symbol="o",
            symbolSize=9,
            symbolBrush=get_role_colour("accent"),
            symbolPen=None,
        )

    def add_horizontal_line(self, y: float | None, colour: str, name: str) -> None:
        """Add a dashed line at `y`, unless `y` is None."""
        if y is not None:
            pen = pg.mkPen(get_role_colour(colour), style=Qt.PenStyle.DashLine)
            self.addItem(pg.InfiniteLine(y, 0, pen))
            self.plot([], [], pen=pen, name=name)  # its entry in the legend

    def move_cursor(self, x: float) -> None:
        self._cursor.setPen(pg.mkPen(self.palette().color(QPalette.ColorRole.Text)))
        self._cursor.setPos(x)
        if self._cursor.scene() is None:
            self.addItem(self._cursor)


class BarRow(NamedTuple):
    name: str
    fraction: float
    text: str
    severity: str = "accent"


class BarList(QWidget):
    """Horizontal bars, each with a name, a filled fraction and a value text."""

    def __init__(self) -> None:
        super().__init__()
        self.bars: Sequence[BarRow] = ()
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def show_bars(self, bars: Sequence[BarRow]) -> None:
        self.bars = bars
        self.setVisible(bool(bars))
        self.updateGeometry()
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(200, len(self.bars) * (self.fontMetrics().height() + 3))

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, metrics = QPainter(self), self.fontMetrics()
        height = metrics.height() + 3
        left = max((metrics.horizontalAdvance(bar.name) for bar in self.bars), default=0) + 10
        right = max((metrics.horizontalAdvance(bar.text) for bar in self.bars), default=0) + 10
        for index, bar in enumerate(self.bars):
            line = QRectF(0, index * height, self.width(), height)
            painter.drawText(line, _ALIGN_VCENTER, bar.name)
            painter.drawText(line, _ALIGN_VCENTER | Qt.AlignmentFlag.AlignRight, bar.text)
            track = line.adjusted(left, 4, -right, -4)
            painter.fillRect(track, get_translucent_colour("plain", 40))
            track.setWidth(max(track.width() * min(bar.fraction, 1), bar.fraction > 0))
            painter.fillRect(track, get_role_colour(bar.severity))


class TreemapBlock(NamedTuple):
    name: str
    size: int
    text: str
    colour: QColor


def compute_treemap_layout(sizes: Sequence[int], area: QRectF) -> Iterator[QRectF]:
    """Yield a squarified treemap of `sizes`, which must be in descending order, in `area`."""
    x, y, width, height = area.x(), area.y(), area.width(), area.height()
    remaining, start = sum(sizes), 0
    while start < len(sizes) and width > 0 and height > 0:
        short_edge, scale = min(width, height), width * height / remaining
        stop, total, worst_ratio = start, 0, np.inf
        while stop < len(sizes):
            thickness = (total + sizes[stop]) * scale / short_edge
            longest, shortest = (sizes[index] * scale / thickness for index in (start, stop))
            if (ratio := max(longest / thickness, thickness / shortest)) > worst_ratio:
                break
            stop, total, worst_ratio = stop + 1, total + sizes[stop], ratio
        thickness, offset, is_vertical = total * scale / short_edge, 0.0, width >= height
        for size in sizes[start:stop]:
            length = short_edge * size / total
            yield (
                QRectF(x, y + offset, thickness, length)
                if is_vertical
                else QRectF(x + offset, y, length, thickness)
            )
            offset += length
        x, width = (x + thickness, width - thickness) if is_vertical else (x, width)
        y, height = (y, height) if is_vertical else (y + thickness, height - thickness)
        remaining, start = remaining - total, stop


class Treemap(QWidget):
    """A two-level treemap. Groups, and the blocks in each, must be in descending size order."""

    def __init__(self) -> None:
        super().__init__()
        self.groups: Sequence[Sequence[TreemapBlock]] = ()
        self._highlighted_name = ""
        self.setMinimumSize(120, 80)

    def show_groups(self, groups: Sequence[Sequence[TreemapBlock]]) -> None:
        self.groups = groups
        self.update()

    def highlight_block(self, name: str) -> None:
        self._highlighted_name = name
        self.update()

    def iter_block_rects(self) -> Iterator[tuple[TreemapBlock, QRectF]]:
        totals = [sum(block.size for block in group) for group in self.groups]
        for group, area in zip(
            self.groups, compute_treemap_layout(totals, self.rect().toRectF()), strict=False
        ):
            block_rects = compute_treemap_layout(
                [block.size for block in group], area.adjusted(1, 1, -1, -1)
            )
            yield from zip(group, block_rects, strict=False)

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, metrics, colour = QPainter(self), self.fontMetrics(), self.palette().color
        for block, area in self.iter_block_rects():
            is_highlighted = block.name == self._highlighted_name
            painter.setPen(colour(QPalette.ColorRole.Window))
            painter.setBrush(
                colour(QPalette.ColorRole.Highlight) if is_highlighted else block.colour
            )
            painter.drawRect(area)
            painter.setPen(
                colour(
                    QPalette.ColorRole.HighlightedText
                    if is_highlighted
                    else QPalette.ColorRole.Text
                )
            )
            text_rect = area.adjusted(4, 2, -3, 0)
            lines = (block.name, block.text)[: int(text_rect.height()) // metrics.height()]
            if text_rect.width() > 4 * metrics.averageCharWidth():
                elided_lines = (
                    metrics.elidedText(line, Qt.TextElideMode.ElideRight, int(text_rect.width()))
                    for line in lines
                )
                painter.drawText(text_rect, "\n".join(elided_lines))

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            hovered_blocks = (
                block for block, area in self.iter_block_rects() if area.contains(event.pos())
            )
            text = next(
                (format_tooltip(f"{block.name}: {block.text}") for block in hovered_blocks), ""
            )
            QToolTip.showText(event.globalPos(), text, self)
            return True
        return super().event(event)
