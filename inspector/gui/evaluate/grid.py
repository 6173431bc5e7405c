"""The thumbnail grid. Only visible thumbnails are decoded and drawn."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from PySide6.QtCore import (
    QAbstractListModel,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    QRectF,
    QSize,
    QSizeF,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QKeyEvent, QPainter, QPen, QPixmap, QResizeEvent
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from inspector.case.background import BLANK_GREY_LEVEL, DIFFERENCE_COLOUR
from inspector.core.tensor import Array
from inspector.evaluate.evaluation import Evaluation
from inspector.evaluate.summary import describe_frame_errors
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import format_tooltip

_Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()
_MIN_CELL_WIDTH_PX, _CELL_MARGIN_PX = 160, 6
_MAX_DRAWN_BOXES = 60
_BOX_PENS = {
    "detection": QPen(QColor("white"), 1),
    "false positive": QPen(QColor("#FF6EC7"), 2),
    "false negative": QPen(QColor("#F0E442"), 2, Qt.PenStyle.DotLine),
    "differs from reference": QPen(QColor(DIFFERENCE_COLOUR), 2),
}


def _draw_outlines(painter: QPainter, boxes: list[QRectF], pen: QPen) -> None:
    """Draw `boxes` with a dark border, so that they are visible on any image."""
    for stroke_pen in (QPen(QColor(0, 0, 0, 150), pen.width() + 2), pen):
        painter.setPen(stroke_pen)
        painter.drawRects(boxes)


class _FrameListModel(QAbstractListModel):
    def __init__(self, grid: "ThumbnailGrid") -> None:
        super().__init__(grid)
        self.order: Array = np.zeros(0, np.intp)
        self._describe = grid.describe_frame

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return len(self.order)

    def data(self, index: _Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.AccessibleTextRole:
            return self._describe(int(self.order[index.row()]))
        if role == Qt.ItemDataRole.ToolTipRole:
            return format_tooltip(self._describe(int(self.order[index.row()])))
        return None


class _ThumbnailDelegate(QStyledItemDelegate):
    def __init__(self, grid: "ThumbnailGrid") -> None:
        super().__init__(grid)
        self._grid = grid

    def sizeHint(self, option: QStyleOptionViewItem, index: _Index) -> QSize:
        return self._grid.gridSize()

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        selected = bool(option.state & QStyle.StateFlag.State_Selected)
        painter.save()
        self._grid.paint_frame(painter, option.rect, int(self._grid.order[index.row()]), selected)
        painter.restore()


class ThumbnailGrid(QListView):
    """A grid of frames. `opened` emits a frame's index on a double-click or Enter."""

    opened = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._evaluation: Evaluation | None = None
        self._conf, self._aspect = 0.0, 1.0
        self._counts: Array = np.zeros((0, 3))
        self._get_pixmap: Callable[[bytes], QPixmap] = lru_cache(maxsize=512)(_decode_thumbnail)
        self._list_model = _FrameListModel(self)
        self.setModel(self._list_model)
        self.setItemDelegate(_ThumbnailDelegate(self))
        self.setAccessibleName("Frames")
        self.setFlow(self.Flow.LeftToRight)
        self.setWrapping(True)
        self.setUniformItemSizes(True)
        self.setResizeMode(self.ResizeMode.Adjust)
        self.setVerticalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.doubleClicked.connect(lambda index: self.opened.emit(int(self.order[index.row()])))

    @property
    def order(self) -> Array:
        return self._list_model.order

    @property
    def selected_frame(self) -> int | None:
        rows = self.selectedIndexes()
        return int(self.order[rows[0].row()]) if rows else None

    def show_frames(self, evaluation: Evaluation, conf: float, order: Array) -> None:
        is_same_batch = self._evaluation is not None and evaluation.batch is self._evaluation.batch
        current = self.selected_frame if is_same_batch else None
        self._evaluation, self._conf, self._counts = (
            evaluation,
            conf,
            evaluation.count_by_frame(conf),
        )
        if not is_same_batch:
            sizes = [
                result.size
                for result in evaluation.batch.frame_results[:200]
                if not result.error_message
            ]
            self._aspect = float(np.clip(np.median([h / w for w, h in sizes] or 1), 0.5, 1))
            self._fit_cells()
        # A model reset lays out every cell, which is slow, and is needed only for a new count.
        if len(order) == len(self.order):
            self._list_model.order = order
        else:
            self._list_model.beginResetModel()
            self._list_model.order = order
            self._list_model.endResetModel()
        self.setAutoScroll(False)
        rows = np.flatnonzero(order == current)
        self.setCurrentIndex(self._list_model.index(int(rows[0])) if len(rows) else _ROOT)
        self.setAutoScroll(True)
        self.viewport().update()

    def describe_frame(self, frame_index: int) -> str:
        assert self._evaluation
        caption = describe_frame_errors(
            self._evaluation, frame_index, self._counts[frame_index].tolist()
        )
        name = self._evaluation.batch.frame_results[frame_index].name
        return f"{name}: {caption}" if caption else name

    def paint_frame(self, painter: QPainter, cell: QRect, frame_index: int, selected: bool) -> None:
        assert self._evaluation
        result, metrics = self._evaluation.batch.frame_results[frame_index], painter.fontMetrics()
        if selected:
            tint = get_role_colour("accent", self)
            tint.setAlpha(70)
            painter.fillRect(cell, tint)
        content_rect, line_height = (
            cell.adjusted(
                _CELL_MARGIN_PX, _CELL_MARGIN_PX, -_CELL_MARGIN_PX, -_CELL_MARGIN_PX // 2
            ),
            metrics.height(),
        )
        image_rect = QRectF(content_rect.adjusted(0, 0, 0, -2 * line_height - 2))
        if result.error_message:
            painter.fillRect(image_rect, self.palette().window())
            painter.setPen(self.palette().placeholderText().color())
            painter.drawText(
                image_rect.adjusted(5, 4, -5, -4), Qt.TextFlag.TextWordWrap, result.error_message
            )
        else:
            self._paint_thumbnail(painter, image_rect, frame_index)
        caption, tone_name = self._get_caption(frame_index)
        fits = metrics.horizontalAdvance(result.name) <= content_rect.width()
        name = result.name if fits else PurePosixPath(result.name).name
        for baseline_offset, text, colour, elision in (
            (line_height, name, self.palette().text().color(), Qt.TextElideMode.ElideLeft),
            (0, caption, get_role_colour(tone_name, self), Qt.TextElideMode.ElideRight),
        ):
            painter.setPen(colour)
            baseline = content_rect.bottom() - baseline_offset - metrics.descent()
            painter.drawText(
                content_rect.left(),
                baseline,
                metrics.elidedText(text, elision, content_rect.width()),
            )

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.selected_frame is not None:
            self.opened.emit(self.selected_frame)
        else:
            super().keyPressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_cells()
        super().resizeEvent(event)

    def updateGeometries(self) -> None:
        super().updateGeometries()
        self.verticalScrollBar().setSingleStep(30)  # Qt's own step is a whole row

    def _fit_cells(self) -> None:
        """Size the cells so that the columns fill the viewport's width."""
        available_width, line_height = self.viewport().width() - 2, self.fontMetrics().height()
        width = max(
            available_width // max(available_width // max(_MIN_CELL_WIDTH_PX, 10 * line_height), 1),
            4 * _CELL_MARGIN_PX,
        )
        height = (
            round((width - 2 * _CELL_MARGIN_PX) * self._aspect)
            + 2 * line_height
            + 2 * _CELL_MARGIN_PX
        )
        if self.gridSize() != QSize(width, height):
            self.setGridSize(QSize(width, height))

    def _paint_thumbnail(self, painter: QPainter, image_rect: QRectF, frame_index: int) -> None:
        assert self._evaluation
        result = self._evaluation.batch.frame_results[frame_index]
        size = QSizeF(*result.size).scaled(image_rect.size(), Qt.AspectRatioMode.KeepAspectRatio)
        target = QRectF(image_rect.topLeft(), size)
        target.moveCenter(image_rect.center())
        if result.thumbnail:
            pixmap = self._get_pixmap(result.thumbnail)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawPixmap(target, pixmap, QRectF(pixmap.rect()))
        else:
            painter.fillRect(target, QColor(BLANK_GREY_LEVEL, BLANK_GREY_LEVEL, BLANK_GREY_LEVEL))
        groups = [entry.xywh for entry in self._evaluation.split_boxes(frame_index, self._conf)]
        groups.append(np.array([entry.xywh for entry in result.mismatches or ()]).reshape(-1, 4))
        zoom, corner = size.width() / result.size[0], (target.x(), target.y(), 0, 0)
        for boxes, pen in zip(groups, _BOX_PENS.values(), strict=True):
            if len(boxes):
                scaled_boxes = (boxes[:_MAX_DRAWN_BOXES] * zoom + corner).round().tolist()
                _draw_outlines(
                    painter, [QRectF(*box).intersected(target) for box in scaled_boxes], pen
                )

    def _get_caption(self, frame_index: int) -> tuple[str, str]:
        assert self._evaluation
        evaluation, counts = self._evaluation, self._counts[frame_index].tolist()
        result = evaluation.batch.frame_results[frame_index]
        if frame_index in evaluation.frame_errors:
            return "unusable" if result.error_message else "labels unusable", "unsure"
        if caption := describe_frame_errors(evaluation, frame_index, counts, brief=True):
            return caption, "bad"
        if frame_index in evaluation.scored_frames:
            return f"✓ {counts[0]} correct" if counts[0] else "✓ empty", "good"
        count = len(evaluation.split_boxes(frame_index, self._conf)[0])
        boxes = f"{count} box{'es' * (count != 1)}"
        return (
            (boxes, "plain") if result.mismatches is None else (f"✓ {boxes}, as reference", "good")
        )


def _decode_thumbnail(jpeg: bytes) -> QPixmap:
    pixmap = QPixmap()
    pixmap.loadFromData(jpeg)
    return pixmap


class ThumbnailLegend(QWidget):
    """The legend for the box outlines on the thumbnails."""

    def __init__(self) -> None:
        super().__init__()
        self._visible_names: Sequence[str] = ()

    def show_for(self, evaluation: Evaluation) -> None:
        applies = (True, evaluation.labels, evaluation.labels, evaluation.batch.compared_count)
        self._visible_names = [
            name for name, is_applicable in zip(_BOX_PENS, applies, strict=True) if is_applicable
        ]
        self.update()

    def minimumSizeHint(self) -> QSize:
        return QSize(0, self.fontMetrics().height() + 4)

    def sizeHint(self) -> QSize:
        return self.minimumSizeHint()

    def paintEvent(self, event: object) -> None:
        painter, metrics, x = QPainter(self), self.fontMetrics(), 4
        for name in self._visible_names:
            swatch = QRectF(x, 4, 18, self.height() - 8)
            painter.fillRect(swatch, QColor(BLANK_GREY_LEVEL, BLANK_GREY_LEVEL, BLANK_GREY_LEVEL))
            _draw_outlines(painter, [swatch], _BOX_PENS[name])
            painter.setPen(self.palette().placeholderText().color())
            painter.drawText(x + 25, 2 + metrics.ascent(), name)
            x += 42 + metrics.horizontalAdvance(name)
