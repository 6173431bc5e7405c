"""The zoomable view of a diagram, and its minimap."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QPoint, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPixmap,
    QResizeEvent,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QToolTip, QWidget

from inspector.diagram.layout import ROW_PITCH
from inspector.gui.compare.graph.painter import DiagramPainter, create_pen
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import format_tooltip

ZOOM_FACTOR = 1.25
_MAX_SCALE, _MARGIN, _MAX_CLICK_DISTANCE, _MINIMAP_WIDTH = 2.5, 20, 4, 56
_Key = Qt.Key
_ARROW_STEPS: dict[int, tuple[int, int]] = {
    _Key.Key_Left: (-1, 0),
    _Key.Key_Right: (1, 0),
    _Key.Key_Up: (0, -1),
    _Key.Key_Down: (0, 1),
}
KEY_HELP = (
    "Arrows follow the edges, Page Up and Page Down the execution order. Shift+arrows, a drag or "
    "the wheel pan. +, − or Ctrl+wheel zoom, and 0 fits."
)


class GraphCanvas(QWidget):
    """`node_selected` emits the user's selections, and `view_changed` every pan and zoom."""

    node_selected = Signal(int)
    view_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.diagram_painter: DiagramPainter | None = None
        self.selected_index: int | None = None
        self.matches: Sequence[int] = ()
        self.centre, self.scale = QPointF(), 1.0
        self._press: tuple[QPointF, QPointF] | None = None
        self.setAccessibleName("Model graph")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(200, 120)

    @property
    def bounds(self) -> QRectF:
        bounds = QRectF(*self.diagram_painter.layout.bounds) if self.diagram_painter else QRectF()
        return bounds.adjusted(-_MARGIN, -_MARGIN, _MARGIN, _MARGIN)

    @property
    def visible_region(self) -> QRectF:
        return self._get_transform().inverted()[0].mapRect(QRectF(self.rect()))

    def show_diagram(self, diagram_painter: DiagramPainter | None) -> None:
        """Show a diagram. The view and the selection are kept if its layout is the same."""
        previous, self.diagram_painter = self.diagram_painter, diagram_painter
        if not (previous and diagram_painter and previous.layout is diagram_painter.layout):
            self.selected_index, self.matches, self.scale = None, (), 1.0
        self.set_view(self.centre, self.scale)

    def select_node(self, index: int, centre: bool = False) -> None:
        """Select node `index`, and centre it if `centre` is set or it is not fully visible."""
        assert self.diagram_painter
        self.selected_index, rectangle = index, self.diagram_painter.rectangles[index]
        self.setAccessibleDescription(self.diagram_painter.layout.nodes[index].title)
        if centre or not self.visible_region.contains(rectangle):
            self.set_view(rectangle.center(), max(self.scale, 1.0) if centre else self.scale)
        self.update()

    def set_view(self, centre: QPointF, scale: float) -> None:
        """Centre the view on `centre`, as far as that keeps the diagram in view."""
        bounds = self.bounds
        fit_scale = min(self.width() / bounds.width(), self.height() / bounds.height(), 1)
        self.scale = min(max(scale, fit_scale), _MAX_SCALE)

        def clamp(value: float, low: float, high: float, size: int) -> float:
            margin = min(size / self.scale, high - low) / 2
            return min(max(value, low + margin), high - margin)

        self.centre = QPointF(
            clamp(centre.x(), bounds.left(), bounds.right(), self.width()),
            clamp(centre.y(), bounds.top(), bounds.bottom(), self.height()),
        )
        self.update()
        self.view_changed.emit()

    def zoom(self, factor: float, anchor: QPointF | None = None) -> None:
        """Zoom about the widget position `anchor`, by default the visible selection or centre."""
        centre = QRectF(self.rect()).center()
        if anchor is None and self.selected_index is not None:
            position = self.map_node_to_widget(self.selected_index)
            anchor = QPointF(position) if self.rect().contains(position) else None
        offset, previous_scale = QPointF() if anchor is None else anchor - centre, self.scale
        point = self.centre + offset / previous_scale
        self.set_view(self.centre, previous_scale * factor)
        self.set_view(point - offset / self.scale, self.scale)

    def fit_to_view(self) -> None:
        self.set_view(self.centre, 0)

    def map_node_to_widget(self, index: int) -> QPoint:
        assert self.diagram_painter
        return self._get_transform().map(self.diagram_painter.rectangles[index].center()).toPoint()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), self.palette().base())
            if diagram_painter := self.diagram_painter:
                painter.setTransform(self._get_transform())
                diagram_painter.paint(painter, self.visible_region, self.scale)
                diagram_painter.outline_nodes(painter, self.matches, "unsure", 2, 2)
                if self.selected_index is not None:
                    diagram_painter.highlight_edges(painter, self.selected_index)
                    diagram_painter.outline_nodes(painter, [self.selected_index], "accent", 2, 4)
                painter.resetTransform()
            palette = self.palette()
            painter.setPen((palette.highlight() if self.hasFocus() else palette.mid()).color())
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRect(self.rect().adjusted(0, 0, -1, -1))

    def event(self, event: QEvent) -> bool:
        """Name the node under the pointer, since a small node has no text."""
        if isinstance(event, QHelpEvent) and event.type() == QEvent.Type.ToolTip:
            index, text = self._find_node_at(QPointF(event.pos())), ""
            if self.diagram_painter and index is not None:
                style = self.diagram_painter.styles[index]
                parts = self.diagram_painter.layout.nodes[index].title, style.subtitle, style.value
                text = format_tooltip(", ".join(filter(None, parts)))
            QToolTip.showText(event.globalPos(), text, self)
            return True
        return super().event(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.set_view(self.centre, self.scale)

    def wheelEvent(self, event: QWheelEvent) -> None:
        steps = QPointF(event.angleDelta()) / 120
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom(ZOOM_FACTOR ** steps.y(), event.position())
        else:
            self.set_view(self.centre - steps * ROW_PITCH / self.scale, self.scale)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._press = event.position(), self.centre

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._press:
            position, centre = self._press
            self.set_view(centre - (event.position() - position) / self.scale, self.scale)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        press, self._press = self._press, None
        if press and (event.position() - press[0]).manhattanLength() <= _MAX_CLICK_DISTANCE:
            self._emit_selection(self._find_node_at(event.position()))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.set_view(self._get_transform().inverted()[0].map(event.position()), 1.0)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.diagram_painter is None:
            event.ignore()
            return
        layout, key, index = self.diagram_painter.layout, event.key(), self.selected_index or 0
        order = layout.order
        if (
            step := _ARROW_STEPS.get(key)
        ) and event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.set_view(self.centre + QPointF(*step) * ROW_PITCH / self.scale, self.scale)
        elif step:
            self._emit_selection(layout.find_neighbour(index, *step))
        elif key in (_Key.Key_PageUp, _Key.Key_PageDown):
            position = order.index(index) + (1 if key == _Key.Key_PageDown else -1)
            self._emit_selection(order[min(max(position, 0), len(order) - 1)])
        elif key in (_Key.Key_Home, _Key.Key_End):
            self._emit_selection(order[0 if key == _Key.Key_Home else -1])
        elif key in (_Key.Key_Plus, _Key.Key_Equal, _Key.Key_Minus):
            self.zoom(1 / ZOOM_FACTOR if key == _Key.Key_Minus else ZOOM_FACTOR)
        elif key == _Key.Key_0:
            self.fit_to_view()
        else:
            event.ignore()

    def _find_node_at(self, position: QPointF) -> int | None:
        point, painter = self._get_transform().inverted()[0].map(position), self.diagram_painter
        return painter.layout.find_node_at(point.x(), point.y()) if painter else None

    def _emit_selection(self, index: int | None) -> None:
        if index is not None:
            self.select_node(index)
            self.node_selected.emit(index)

    def _get_transform(self) -> QTransform:
        left = round(self.width() / 2 - self.centre.x() * self.scale)
        top = round(self.height() / 2 - self.centre.y() * self.scale)
        return QTransform(self.scale, 0, 0, self.scale, left, top)


class GraphMinimap(QWidget):
    """The whole diagram, stretched to a strip, with the visible region. A click or a drag pans."""

    def __init__(self, canvas: GraphCanvas) -> None:
        super().__init__()
        self._canvas, self._pixmap = canvas, QPixmap()
        self._pixmap_source: DiagramPainter | None = None
        self.setFixedWidth(_MINIMAP_WIDTH)
        self.setAccessibleName("Minimap")
        self.setToolTip("The whole model. Click or drag to move the view.")
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        canvas.view_changed.connect(self.update)

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Resize, QEvent.Type.PaletteChange):
            self._pixmap = QPixmap()
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._pixmap.isNull() or self._pixmap_source is not self._canvas.diagram_painter:
            self._render_pixmap()
        region = self._get_transform().mapRect(self._canvas.visible_region)
        colour = get_role_colour("accent", self)
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._pixmap)
            painter.setPen(create_pen(colour))
            colour.setAlpha(45)
            painter.setBrush(colour)
            painter.drawRect(region.intersected(QRectF(self.rect().adjusted(0, 0, -1, -1))))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        centre = self._get_transform().inverted()[0].map(event.position())
        self._canvas.set_view(centre, self._canvas.scale)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def _get_transform(self) -> QTransform:
        bounds = self._canvas.bounds
        scale = QTransform.fromScale(self.width() / bounds.width(), self.height() / bounds.height())
        return scale.translate(-bounds.left(), -bounds.top())

    def _render_pixmap(self) -> None:
        source = self._pixmap_source = self._canvas.diagram_painter
        self._pixmap = QPixmap(self.size() * self.devicePixelRatio())
        self._pixmap.setDevicePixelRatio(self.devicePixelRatio())
        self._pixmap.fill(self.palette().base().color())
        if source is None:
            return
        transform, mid = self._get_transform(), self.palette().mid().color()
        with QPainter(self._pixmap) as painter:
            for rectangle, style in zip(source.rectangles, source.styles, strict=True):
                mark = transform.mapRect(rectangle)
                if mark.height() < 4:  # gaps this small would draw a moiré pattern
                    mark.setHeight(max(ROW_PITCH * transform.m22(), 1))
                painter.fillRect(mark, QColor(style.fill).darker(125) if style.fill else mid)
            for rectangle, style in zip(source.rectangles, source.styles, strict=True):
                if style.is_faulty:
                    y = transform.map(rectangle.center()).y()
                    painter.fillRect(
                        QRectF(0, y - 1.5, self.width(), 3), get_role_colour("bad", self)
                    )
