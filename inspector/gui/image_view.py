"""An image that pans and zooms. The first window shows it, so it does not import pyqtgraph."""

import numpy as np
from PySide6.QtCore import QPoint, QPointF, Qt, Signal
from PySide6.QtGui import (
    QImage,
    QMouseEvent,
    QPalette,
    QPixmap,
    QResizeEvent,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QGraphicsItem, QGraphicsPixmapItem, QGraphicsScene, QGraphicsView

from inspector.core.tensor import Array

_FIT_FRACTION = 0.98  # leaves a margin for the outline of a box at the image's edge
_MIN_RELATIVE_SCALE, _MAX_SCALE = 0.1, 200.0
_ZOOM_PER_WHEEL_STEP, _ANGLE_PER_WHEEL_STEP = 1.3, 120
_MAX_CLICK_DISTANCE_PX = 4


def create_pixmap(pixels: Array) -> QPixmap:
    """Convert a uint8 array, [height, width, 3] RGB or [height, width, 4] RGBA, to a pixmap."""
    pixels = np.ascontiguousarray(pixels)
    height, width, channel_count = pixels.shape
    formats = {3: QImage.Format.Format_RGB888, 4: QImage.Format.Format_RGBA8888}
    image = QImage(pixels.data, width, height, channel_count * width, formats[channel_count])
    return QPixmap.fromImage(image)


class ImageView(QGraphicsView):
    """The wheel zooms, a drag pans and a double click fits.

    Scene coordinates are widget coordinates, and children of `image_item` are in image pixels.
    `position_clicked` emits the widget position of a left click.
    """

    position_clicked = Signal(QPointF)

    def __init__(self) -> None:
        super().__init__()
        scene = QGraphicsScene(self)
        self.setScene(scene)
        self.image_item = QGraphicsPixmapItem()
        self.image_item.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
        self.image_item.setShapeMode(QGraphicsPixmapItem.ShapeMode.BoundingRectShape)
        self.image_item.setTransformationMode(Qt.TransformationMode.SmoothTransformation)
        scene.addItem(self.image_item)
        self.setFrameShape(QGraphicsView.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignTop)
        self.setSceneRect(0, 0, 1, 1)  # smaller than the viewport, so the view never scrolls
        self.setMinimumSize(80, 80)
        self.setAcceptDrops(False)  # the window opens dropped files
        self.viewport().setAcceptDrops(False)
        self.viewport().setBackgroundRole(QPalette.ColorRole.Window)
        self._is_fitted = True
        self._press_position: QPointF | None = None
        self._drag_position: QPointF | None = None

    @property
    def image_scale(self) -> float:
        """Screen pixels per image pixel."""
        return self.image_item.transform().m11()

    def map_widget_to_image(self, position: QPointF) -> QPointF:
        return self.image_item.mapFromScene(position)

    def map_image_to_widget(self, point: QPointF) -> QPoint:
        return self.image_item.mapToScene(point).toPoint()

    def fit_to_view(self) -> None:
        """Show the whole image, also after each resize until the next pan or zoom."""
        image_centre = self.image_item.pixmap().rect().toRectF().center()
        self._set_view(image_centre, self._get_centre(), self._compute_fit_scale())
        self._is_fitted = True

    def zoom(self, factor: float, anchor: QPointF | None = None) -> None:
        """Zoom about the widget position `anchor`, by default the centre."""
        anchor = self._get_centre() if anchor is None else anchor
        min_scale = _MIN_RELATIVE_SCALE * self._compute_fit_scale()
        scale = min(max(self.image_scale * factor, min_scale), max(_MAX_SCALE, self.image_scale))
        self._set_view(self.map_widget_to_image(anchor), anchor, scale)

    def pan_by(self, offset: QPointF) -> None:
        """Move the image by `offset` screen pixels."""
        self._set_view(self.map_widget_to_image(QPointF()), offset, self.image_scale)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self._is_fitted:
            self.fit_to_view()
        elif event.oldSize().isValid():
            growth = event.size() - event.oldSize()
            self.pan_by(QPointF(growth.width(), growth.height()) / 2)

    def wheelEvent(self, event: QWheelEvent) -> None:
        step_count = event.angleDelta().y() / _ANGLE_PER_WHEEL_STEP
        self.zoom(_ZOOM_PER_WHEEL_STEP**step_count, event.position())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._press_position = self._drag_position = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = event.position()
        if self._press_position is not None:
            if (position - self._press_position).manhattanLength() <= _MAX_CLICK_DISTANCE_PX:
                return
            self._press_position = None
        if self._drag_position is not None:
            self.pan_by(position - self._drag_position)
            self._drag_position = position

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        is_click = self._press_position is not None
        self._press_position = self._drag_position = None
        if is_click and event.button() == Qt.MouseButton.LeftButton:
            self.position_clicked.emit(event.position())

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.fit_to_view()

    def _get_centre(self) -> QPointF:
        return self.viewport().rect().toRectF().center()

    def _compute_fit_scale(self) -> float:
        image, viewport = self.image_item.pixmap(), self.viewport()
        return _FIT_FRACTION * min(
            viewport.width() / max(image.width(), 1), viewport.height() / max(image.height(), 1)
        )

    def _set_view(self, image_point: QPointF, position: QPointF, scale: float) -> None:
        """Show `image_point` at the widget position `position`."""
        origin = position - image_point * scale
        self.image_item.setTransform(QTransform(scale, 0, 0, scale, origin.x(), origin.y()))
        self._is_fitted = False
        self.viewport().update()
