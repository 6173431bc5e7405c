"""Paints the visible part of a diagram, with less detail as the zoom decreases."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPen, QStaticText
from PySide6.QtWidgets import QWidget

from inspector.diagram.layout import NODE_HEIGHT, NODE_WIDTH, DiagramLayout
from inspector.gui.compare.graph.colours import NodeStyle
from inspector.gui.theme import get_role_colour

_MIN_TEXT_SCALE, _MIN_OUTLINE_SCALE = 0.55, 0.2
_TEXT_MARGIN, _FONT_PIXEL_SIZE = 6, 11
_Text = tuple[QPointF, QStaticText]


def create_pen(colour: QColor, width: float = 1) -> QPen:
    """Create a pen whose `width` is in screen pixels at any zoom."""
    pen = QPen(colour, width, j=Qt.PenJoinStyle.MiterJoin)
    pen.setCosmetic(True)
    return pen


class DiagramPainter:
    """Holds the Qt primitives of one layout and one set of styles, in the theme of `widget`."""

    def __init__(self, layout: DiagramLayout, styles: Sequence[NodeStyle], widget: QWidget) -> None:
        self.layout, self.styles, self._widget = layout, styles, widget
        self.rectangles = [
            QRectF(x, y, NODE_WIDTH, NODE_HEIGHT) for x, y in layout.positions.tolist()
        ]
        self._lines = [QLineF(*segment) for segment in layout.segments.tolist()]
        ends = layout.segments.reshape(-1, 2, 2)
        self._line_bounds = np.vstack((ends.min(axis=1).T, ends.max(axis=1).T))
        positions = layout.positions.T
        self._node_bounds = np.vstack(
            (positions, positions + np.array([[NODE_WIDTH], [NODE_HEIGHT]]))
        )
        self._font = QFont(widget.font())
        self._font.setPixelSize(_FONT_PIXEL_SIZE)
        self._texts: dict[int, list[_Text]] = {}
        self._faulty_indices = [index for index, style in enumerate(styles) if style.is_faulty]

    def paint(self, painter: QPainter, region: QRectF, scale: float) -> None:
        """Paint `region` of the diagram. `painter` already maps diagram coordinates."""
        palette = self._widget.palette()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, scale >= _MIN_TEXT_SCALE)
        painter.setPen(create_pen(palette.placeholderText().color()))
        line_indices = _find_visible(
            self._line_bounds, region, 4 / scale * (scale < _MIN_OUTLINE_SCALE)
        )
        painter.drawLines([self._lines[index] for index in line_indices])
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)

        indices_by_fill = defaultdict(list)
        for index in _find_visible(self._node_bounds, region):
            indices_by_fill[self.styles[index].fill].append(index)
        for fill, indices in indices_by_fill.items():
            painter.setBrush(QColor(fill) if fill else palette.button())
            painter.drawRects([self.rectangles[index] for index in indices])
        if scale >= _MIN_TEXT_SCALE:
            painter.setFont(self._font)
            for fill, indices in indices_by_fill.items():
                painter.setPen(QColor("#16181C") if fill else palette.text().color())
                for index in indices:
                    for position, text in self._get_texts(index):
                        painter.drawStaticText(position, text)
        self.outline_nodes(painter, self._faulty_indices, "bad", 3)

    def outline_nodes(
        self,
        painter: QPainter,
        indices: Sequence[int],
        colour_role: str,
        width: int,
        gap: float = 0,
    ) -> None:
        if indices:
            painter.setPen(create_pen(get_role_colour(colour_role, self._widget), width))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRects([self.rectangles[i].adjusted(-gap, -gap, gap, gap) for i in indices])

    def highlight_edges(self, painter: QPainter, index: int) -> None:
        rows = np.flatnonzero((self.layout.segment_nodes == index).any(axis=1)).tolist()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(create_pen(get_role_colour("accent", self._widget), 1))
        lines = [self._lines[row] for row in rows]
        painter.drawLines(lines * 3)  # opaque, without the cost of a wide antialiased pen
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)

    def _get_texts(self, index: int) -> list[_Text]:
        if index not in self._texts:
            style, metrics = self.styles[index], QFontMetricsF(self._font)
            width, value_width = (
                NODE_WIDTH - 2 * _TEXT_MARGIN,
                metrics.horizontalAdvance(style.value),
            )
            title = self.layout.nodes[index].title + ("  ✗ faulty" if style.is_faulty else "")
            origin = self.rectangles[index].topLeft() + QPointF(_TEXT_MARGIN, 4)
            self._texts[index] = []
            for text, x, y, max_width in (
                (title, 0.0, 0, width),
                (style.subtitle, 0.0, 16, width - value_width - 4),
                (style.value, width - value_width, 16, width),
            ):
                static_text = QStaticText(
                    metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, max_width)
                )
                static_text.setTextFormat(Qt.TextFormat.PlainText)
                self._texts[index].append((origin + QPointF(x, y), static_text))
        return self._texts[index]


def _find_visible(bounds: np.ndarray, region: QRectF, min_length: float = 0) -> list[int]:
    """Return the columns of `bounds` [4, n] that intersect `region` and have `min_length`."""
    left, top, right, bottom = bounds
    mask = (right >= region.left()) & (left <= region.right())
    mask &= (bottom >= region.top()) & (top <= region.bottom())
    if min_length:
        mask &= right - left + bottom - top >= min_length
    return list(np.flatnonzero(mask).tolist())
