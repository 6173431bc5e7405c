"""Painting box overlays with Qt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFontMetrics, QImage, QPainter, QPen, QTransform
from PySide6.QtWidgets import QGraphicsItem

from inspector.core.tensor import Array
from inspector.detect.keypoints import select_visible_parts
from inspector.report.overlay import DASHED_STYLES, LegendMark, OverlayBoxGroup
from inspector.report.overlay_layout import (
    LabelRequest,
    compute_leader_line,
    compute_mark_lines,
    layout_labels,
)

_PEN_WIDTHS = {"faint": 1, "heavy": 3, "dots": 3}
_SHADOW_COLOUR = QColor(0, 0, 0, 110)  # a dark outline gives contrast on any image
# Qt's rasteriser stalls on a dashed line that is far longer than the screen.
_MAX_SCREEN_COORDINATE = 1e5


@dataclass(frozen=True)
class _Label:
    rectangle: QRectF
    text: str
    colour: QColor
    leader_line: list[float] | None


class BoxOverlayItem(QGraphicsItem):
    """Positioned in input pixels but painted in screen pixels, so pens and text do not scale."""

    def __init__(self, parent: QGraphicsItem) -> None:
        super().__init__(parent)
        self.box_groups: Sequence[OverlayBoxGroup] = ()
        self.extent = QRectF()
        self.labels: list[_Label] = []
        self._layout_key: object = None

    def set_box_groups(self, groups: Sequence[OverlayBoxGroup]) -> None:
        """Repaint only if `groups` differ: most threshold steps change no box."""
        if len(groups) != len(self.box_groups) or not all(
            map(OverlayBoxGroup.has_same_content, groups, self.box_groups)
        ):
            self.box_groups, self._layout_key = groups, None
            self.update()

    def boundingRect(self) -> QRectF:
        return self.extent

    def paint(self, painter: QPainter, option: object, widget: Any = None) -> None:
        to_screen = painter.worldTransform()
        scale, offset = (to_screen.m11(), to_screen.m22()) * 2, (to_screen.dx(), to_screen.dy()) * 2
        view_size = widget.width(), widget.height()
        for group in self.box_groups:
            if (layer := group.mask_layer) is not None:
                height, width, _ = layer.shape
                image = QImage(layer.data, width, height, QImage.Format.Format_RGBA8888)
                painter.drawImage(0, 0, image)
        painter.setWorldTransform(QTransform())
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.setFont(widget.font())
        screen_corners = [
            np.nan_to_num(group.corners * scale + offset)
            .clip(-_MAX_SCREEN_COORDINATE, _MAX_SCREEN_COORDINATE)
            .round()
            for group in self.box_groups
        ]
        for group, corners in zip(self.box_groups, screen_corners, strict=True):
            draw_boxes(painter, corners, (group.colour, group.style), view_size)
            if group.keypoints is not None:
                keypoints = group.keypoints * (*scale[:2], 1) + (*offset[:2], 0)
                _draw_keypoints(painter, keypoints, QColor(group.colour))
        layout_key = scale, offset, view_size, widget.font().key()
        if layout_key != self._layout_key:
            self._layout_key = layout_key
            self.labels = self._layout_labels(screen_corners, painter.fontMetrics(), view_size)
        for label in self.labels:
            if label.leader_line:
                painter.setPen(label.colour)
                painter.drawLine(QLineF(*label.leader_line))
        painter.setPen(QColor("black"))
        for label in self.labels:
            painter.fillRect(label.rectangle, label.colour)
            painter.drawText(label.rectangle, Qt.AlignmentFlag.AlignCenter, label.text)

    def _layout_labels(
        self, screen_corners: Sequence[Array], metrics: QFontMetrics, view_size: tuple[int, int]
    ) -> list[_Label]:
        requests, contents = [], []
        for group, corners in zip(self.box_groups, screen_corners, strict=True):
            for box, text in zip(corners[: len(group.labels)].tolist(), group.labels, strict=False):
                size = metrics.horizontalAdvance(text) + 6, metrics.height()
                requests.append(LabelRequest(tuple(box), size, group.labels_below))
                contents.append((text, QColor(group.colour)))
        rectangles = layout_labels(requests, view_size)
        return [
            _Label(
                QRectF(*corners[:2], *request.size),
                *content,
                compute_leader_line(corners, request.box),
            )
            for corners, request, content in zip(rectangles, requests, contents, strict=True)
            if corners
        ]


def draw_boxes(
    painter: QPainter,
    corners: Array,
    mark: LegendMark,
    view_size: tuple[int, int],
    unit_px: float = 5,
) -> None:
    """Draw `corners` [n, 4], in screen pixels, with the colour and the style of `mark`."""
    colour, style = QColor(mark[0]), mark[1]
    rectangles = [QRectF(x0, y0, x1 - x0, y1 - y0) for x0, y0, x1, y1 in corners.tolist()]
    if style == "filled":
        colour.setAlpha(55)
        for rectangle in rectangles:
            painter.fillRect(rectangle, colour)
        return
    if style in ("faint", "dots"):
        colour.setAlpha(170)
    pen = QPen(colour, _PEN_WIDTHS.get(style, 2), j=Qt.PenJoinStyle.MiterJoin)
    if style == "dots":
        painter.setPen(pen)
        painter.drawPoints([rectangle.center() for rectangle in rectangles])
        return
    if lines := compute_mark_lines(corners, style, view_size, unit_px):
        painter.setPen(QPen(colour, 1 if style == "hatched" else 2))
        painter.drawLines([QLineF(*line) for line in lines])
    if style == "link":
        return
    if style in DASHED_STYLES:
        pen.setDashPattern([2, 3])
        shadow_pen = QPen(pen)
        shadow_pen.setColor(_SHADOW_COLOUR)
        painter.setPen(shadow_pen)
        painter.drawRects([rectangle.translated(1, 1) for rectangle in rectangles])
    elif style != "faint":
        painter.setPen(QPen(_SHADOW_COLOUR, pen.width() + 2, j=Qt.PenJoinStyle.MiterJoin))
        painter.drawRects(rectangles)
    painter.setPen(pen)
    painter.drawRects(rectangles)
    if style == "handles":
        for x0, y0, x1, y1 in corners.tolist():
            for x, y in ((x0, y0), (x1, y0), (x0, y1), (x1, y1)):
                painter.fillRect(QRectF(x - 5, y - 5, 10, 10), QColor("black"))
                painter.fillRect(QRectF(x - 4, y - 4, 8, 8), colour)


def _draw_keypoints(painter: QPainter, keypoints: Array, colour: QColor) -> None:
    points, lines = (
        part.clip(-_MAX_SCREEN_COORDINATE, _MAX_SCREEN_COORDINATE).tolist()
        for part in select_visible_parts(keypoints)
    )
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QPen(colour, 2))
    for line in lines:
        painter.drawLine(QLineF(*line))
    painter.setPen(QColor("black"))
    painter.setBrush(colour)
    for point in points:
        painter.drawEllipse(QPointF(*point), 4, 4)
    painter.restore()
