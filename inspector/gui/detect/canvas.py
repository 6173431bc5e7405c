"""The image canvas, with heat map and box overlays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFocusEvent, QKeyEvent, QPainter, QPen, QTransform
from PySide6.QtWidgets import QGraphicsPixmapItem

from inspector.case.background import BackgroundImage
from inspector.core.tensor import Array
from inspector.gui.detect.overlay_item import BoxOverlayItem
from inspector.gui.image_view import ImageView, create_pixmap
from inspector.report.overlay import OverlayBoxGroup

ARROW_KEY_STEPS: dict[int, tuple[int, int]] = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}
_HEAT_COLOUR_MAP = "inferno"


def _load_heat_colour_map() -> Any:
    from inspector.gui.plots import pg  # slow to import, and the first window has no heat map

    return pg.colormap.get(_HEAT_COLOUR_MAP)


class BoxCanvas(ImageView):
    """A zoomable image with overlays. `clicked` emits (x, y) in input pixels.

    The arrow keys move a crosshair, and Enter clicks at its position.
    """

    clicked = Signal(float, float)

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Image")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self._is_crosshair_visible = False
        self._crosshair_position = np.full(2, 0.5)  # fractions of the view size
        self._background: BackgroundImage | None = None
        self._backdrop_pixels: Array | None = None
        self._backdrop_item = QGraphicsPixmapItem(self.image_item)
        self._backdrop_item.setTransformationMode(Qt.TransformationMode.SmoothTransformation)
        self._heat_map_item = QGraphicsPixmapItem(self.image_item)
        self._heat_map_item.hide()
        self._overlay = BoxOverlayItem(self.image_item)
        self.position_clicked.connect(self._emit_click)

    @property
    def box_groups(self) -> Sequence[OverlayBoxGroup]:
        return self._overlay.box_groups

    @property
    def background(self) -> BackgroundImage | None:
        return self._background

    @property
    def label_rectangles(self) -> list[QRectF]:
        """The rectangles of the labels that were last painted, in widget coordinates."""
        return [label.rectangle for label in self._overlay.labels]

    def show_backdrop(self, pixels: Array | None) -> None:
        """Stretch the RGB `pixels` over the image, or uncover the image for None."""
        self._backdrop_item.setVisible(pixels is not None)
        if pixels is not None and self._background:
            if pixels is not self._backdrop_pixels:
                self._backdrop_pixels = pixels
                self._backdrop_item.setPixmap(create_pixmap(pixels))
            scale_y, scale_x = np.divide(self._background.pixels.shape[:2], pixels.shape[:2])
            self._backdrop_item.setTransform(QTransform.fromScale(scale_x, scale_y))

    def show_background(self, background: BackgroundImage) -> None:
        previous, self._background = self._background, background
        if previous is None or previous.pixels is not background.pixels:
            self.image_item.setPixmap(create_pixmap(background.pixels))
        if previous is None or previous.transform != background.transform:
            (scale_x, scale_y) = background.transform.scale
            (left, top) = background.transform.origin
            self._overlay.prepareGeometryChange()
            self._overlay.setTransform(QTransform(scale_x, 0, 0, scale_y, left, top))
            width, height = background.transform.target[2:]
            self._overlay.extent = QRectF(-4 * width, -4 * height, 9 * width, 9 * height)
            if previous is None or previous.transform.image_size != background.transform.image_size:
                self.fit_to_view()

    def show_box_groups(self, groups: Sequence[OverlayBoxGroup]) -> None:
        self._overlay.set_box_groups([group for group in groups if len(group.corners)])

    def show_heat_map(self, scores: Array | None, input_size: tuple[int, int] = (1, 1)) -> None:
        """Overlay a [rows, columns] grid of scores in 0..1 on the input, or hide it for None."""
        if self._heat_map_item.isVisible() != (scores is not None):
            self._heat_map_item.setVisible(scores is not None)
            self.viewport().update()  # the colour bar lies outside the item
        if scores is not None:
            colours = _load_heat_colour_map().getLookupTable(nPts=256, alpha=True)
            colours[:, 3] = np.linspace(130, 225, 256)
            indices = (np.nan_to_num(scores) * 256).clip(0, 255).astype(np.uint8)
            self._heat_map_item.setPixmap(create_pixmap(colours[indices]))
            cell_size = np.divide(input_size, scores.shape[::-1])
            self._heat_map_item.setTransform(
                QTransform.fromScale(*cell_size) * self._overlay.transform()
            )

    def map_input_to_widget(self, x: float, y: float) -> Any:
        """Return the widget position of the point (`x`, `y`) in input pixels."""
        return self.mapFromScene(self._overlay.mapToScene(QPointF(x, y)))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if step := ARROW_KEY_STEPS.get(event.key()):
            requested_position = self._crosshair_position + np.array(step) / 40
            self._crosshair_position = requested_position.clip(0.02, 0.98)
            if (
                overshoot := requested_position - self._crosshair_position
            ).any():  # pan at the view's edge
                self.pan_by(QPointF(*-overshoot * (self.width(), self.height())))
            self._set_crosshair_visible(True)
        elif self._is_crosshair_visible and event.key() in (
            Qt.Key.Key_Return,
            Qt.Key.Key_Enter,
            Qt.Key.Key_Space,
        ):
            self._emit_click(self._map_crosshair_to_scene())
        else:
            event.ignore()

    def focusInEvent(self, event: QFocusEvent) -> None:
        reasons = Qt.FocusReason
        self._set_crosshair_visible(
            event.reason() in (reasons.TabFocusReason, reasons.BacktabFocusReason)
        )

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._set_crosshair_visible(False)

    def drawForeground(self, painter: QPainter, exposed: object) -> None:
        if self._heat_map_item.isVisible():
            self._draw_colour_bar(painter)
        if self._is_crosshair_visible:
            centre = self._map_crosshair_to_scene()
            lines = [
                QLineF(centre - half_length, centre + half_length)
                for half_length in (QPointF(12, 0), QPointF(0, 12))
            ]
            for colour, width in (("black", 4), ("white", 2)):
                painter.setPen(QPen(QColor(colour), width))
                painter.drawLines(lines)

    def _draw_colour_bar(self, painter: QPainter) -> None:
        painter.setFont(self.font())
        line_height = self.fontMetrics().height()
        panel = QRectF(0, 0, 11 * line_height, 2 * line_height + 6)
        panel.moveBottomRight(QPointF(self.width() - 8, self.height() - 8))
        painter.fillRect(panel, self.palette().window())
        bar = panel.adjusted(6, 6, -6, -line_height - 3)
        gradient = _load_heat_colour_map().getGradient(bar.topLeft(), bar.topRight())
        painter.fillRect(bar, gradient)
        painter.setPen(self.palette().text().color())
        flags = Qt.AlignmentFlag
        for text, alignment in (
            ("0", flags.AlignLeft),
            ("best score in cell", flags.AlignHCenter),
            ("1", flags.AlignRight),
        ):
            painter.drawText(panel.adjusted(6, 0, -6, -2), alignment | flags.AlignBottom, text)

    def _set_crosshair_visible(self, visible: bool) -> None:
        self._is_crosshair_visible = visible
        self.viewport().update()

    def _map_crosshair_to_scene(self) -> QPointF:
        return QPointF(*self._crosshair_position * (self.width(), self.height()))

    def _emit_click(self, position: QPointF) -> None:
        point = self._overlay.mapFromScene(position)
        self.clicked.emit(point.x(), point.y())
