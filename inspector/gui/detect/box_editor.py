"""Drawing, moving and resizing traced boxes on the canvas, by mouse and by keyboard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PySide6.QtCore import QEvent, QObject, QPointF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent

from inspector.case.traced_boxes import TracedBox
from inspector.core.tensor import Array
from inspector.detect.decode_trace import mask_boxes_containing
from inspector.gui.detect.canvas import ARROW_KEY_STEPS, BoxCanvas

_GRAB_DISTANCE_PX = 7  # on the screen
_FAST_STEP_PX = 10
_Key, _Modifier = Qt.Key, Qt.KeyboardModifier
_EDITOR_KEYS = (_Key.Key_Delete, _Key.Key_Backspace, _Key.Key_Escape, *ARROW_KEY_STEPS)


@dataclass(frozen=True, eq=False)
class _Drag:
    """The edges of `corners` in `edge_mask` follow the pointer's displacement from `start`."""

    start: Array
    corners: Array
    edge_mask: Array
    is_new: bool = False


def _get_corners(box: TracedBox) -> Array:
    x, y, w, h = box.xywh
    return np.array([x, y, x + w, y + h], float)


class BoxEditor(QObject):
    """Edits `boxes`, in pixels of the canvas's background, while it is enabled.

    `changed` is emitted for every visible change, and `committed` when an edit is complete.
    """

    changed = Signal()
    committed = Signal()
    finished = Signal()

    def __init__(self, canvas: BoxCanvas) -> None:
        super().__init__(canvas)
        self._canvas = canvas
        self.boxes: list[TracedBox] = []
        self.selected_index: int | None = None
        self.class_index: int | None = None
        self._drag: _Drag | None = None

    @property
    def is_dragging(self) -> bool:
        return self._drag is not None

    def set_enabled(self, is_enabled: bool) -> None:
        self._drag = None
        for widget in (self._canvas, self._canvas.viewport()):
            (widget.installEventFilter if is_enabled else widget.removeEventFilter)(self)
        shapes = Qt.CursorShape
        self._canvas.viewport().setCursor(shapes.CrossCursor if is_enabled else shapes.ArrowCursor)

    def load_boxes(self, boxes: Sequence[TracedBox]) -> None:
        self.boxes, self.selected_index, self._drag = list(boxes), None, None

    def add_box(self) -> None:
        """Add a box in the centre of the image."""
        size = self._get_size()
        self.boxes.append(TracedBox((0, 0, 0, 0), self.class_index))
        self.selected_index = len(self.boxes) - 1
        self._set_corners(np.concatenate((size * 3 / 8, size * 5 / 8)))
        self.committed.emit()

    def delete_box(self) -> None:
        if self.selected_index is not None:
            del self.boxes[self.selected_index]
            self._drag = None
            self._select_box(len(self.boxes) - 1 if self.boxes else None)
            self.committed.emit()

    def set_class(self, class_index: int | None) -> None:
        """Set the class of the selected box, and of the boxes that are added later."""
        self.class_index = class_index
        if (index := self.selected_index) is not None:
            self.boxes[index] = replace(self.boxes[index], class_index=class_index)
            self.changed.emit()
            self.committed.emit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent):
            if event.type() == QEvent.Type.ShortcutOverride and event.key() in _EDITOR_KEYS:
                event.accept()  # the key then arrives as a key press, and triggers no shortcut
                return True
            return event.type() == QEvent.Type.KeyPress and self._handle_key(event)
        if not isinstance(event, QMouseEvent) or watched is self._canvas:
            return False
        point, is_left = (
            self._map_point(event.position()),
            event.button() == Qt.MouseButton.LeftButton,
        )
        if event.type() == QEvent.Type.MouseMove:
            if self._drag:
                self._move_drag(self._drag, point)
            return self._drag is not None
        if is_left and event.type() != QEvent.Type.MouseButtonRelease:
            self._canvas.setFocus()
            self._start_drag(point, is_new=bool(event.modifiers() & _Modifier.ShiftModifier))
        elif is_left and self._drag:
            self._finish_drag(self._drag, point)
        return is_left

    def _handle_key(self, event: QKeyEvent) -> bool:
        key, index = event.key(), self.selected_index
        if key in (_Key.Key_N, _Key.Key_Insert):
            self.add_box()
        elif key in (_Key.Key_Delete, _Key.Key_Backspace):
            self.delete_box()
        elif key == _Key.Key_Space and self.boxes:
            self._select_box(0 if index is None else (index + 1) % len(self.boxes))
        elif key in (_Key.Key_Escape, _Key.Key_Return, _Key.Key_Enter):
            self.finished.emit()
        elif key in ARROW_KEY_STEPS:
            if index is not None:
                self._nudge_box(_get_corners(self.boxes[index]), event)
        else:
            return False
        return True

    def _nudge_box(self, corners: Array, event: QKeyEvent) -> None:
        modifiers = event.modifiers()
        step = np.array(ARROW_KEY_STEPS[event.key()])
        step *= _FAST_STEP_PX if modifiers & _Modifier.ControlModifier else 1
        if modifiers & _Modifier.ShiftModifier:
            corners[2:] = np.maximum(corners[2:] + step, corners[:2] + 1)
        else:
            corners += np.tile(step.clip(-corners[:2], self._get_size() - corners[2:]), 2)
        self._set_corners(corners)
        self.committed.emit()

    def _start_drag(self, point: Array, is_new: bool) -> None:
        """Resize the selected box by an edge, move it by its inside, or select or add a box."""
        margin = self._get_grab_distance()
        corners = np.array(list(map(_get_corners, self.boxes))).reshape(-1, 4)
        is_hit = mask_boxes_containing(corners + np.array([-1, -1, 1, 1]) * margin, *point)
        is_hit &= not is_new
        distances = np.abs(corners - np.tile(point, 2))
        is_near = (distances <= margin) & (distances <= np.roll(distances, 2, axis=1))
        index = self.selected_index
        on_outline = np.flatnonzero(is_hit & is_near.any(axis=1)).tolist()
        if index is not None and index in on_outline:
            self._drag = _Drag(point, corners[index], is_near[index])
        elif on_outline or (index is not None and is_hit[index]):
            self._select_box(index := on_outline[-1] if on_outline else index)
            self._drag = _Drag(point, corners[index], np.ones(4, bool))
        else:
            self.boxes.append(TracedBox((0, 0, 0, 0), self.class_index))
            self.selected_index = len(self.boxes) - 1
            self._drag = _Drag(point, np.tile(point, 2), np.arange(4) >= 2, is_new=True)

    def _move_drag(self, drag: _Drag, point: Array) -> None:
        step = point - drag.start
        if drag.edge_mask.all():
            step = step.clip(-drag.corners[:2], self._get_size() - drag.corners[2:])
        self._set_corners(drag.corners + np.tile(step, 2) * drag.edge_mask)

    def _finish_drag(self, drag: _Drag, point: Array) -> None:
        self._move_drag(drag, point)
        self._drag, index = None, self.selected_index
        assert index is not None
        size = self.boxes[index].xywh[2:]
        if drag.is_new and (max(size) < self._get_grab_distance() or not min(size)):
            del self.boxes[index]  # a click selects the smallest box under the pointer
            corners = np.array(list(map(_get_corners, self.boxes))).reshape(-1, 4)
            hits = np.flatnonzero(mask_boxes_containing(corners, *point)).tolist()
            self._select_box(min(hits, key=lambda i: np.prod(self.boxes[i].xywh[2:]), default=None))
        elif not min(size):
            self._set_corners(drag.corners)
        elif not np.array_equal(point, drag.start):
            self.committed.emit()

    def _select_box(self, index: int | None) -> None:
        self.selected_index = index
        if index is not None:
            self.class_index = self.boxes[index].class_index
        self.changed.emit()

    def _set_corners(self, corners: Array) -> None:
        """Set the selected box to `corners`, ordered, rounded and clipped to the image."""
        index = self.selected_index
        assert index is not None
        low, high = np.sort(corners.reshape(2, 2).clip(0, self._get_size()).round(), axis=0)
        (x, y), (w, h) = low.tolist(), (high - low).tolist()
        self.boxes[index] = replace(self.boxes[index], xywh=(x, y, w, h))
        self.changed.emit()

    def _get_size(self) -> Array:
        assert self._canvas.background
        return np.array(self._canvas.background.transform.image_size, float)

    def _get_grab_distance(self) -> float:
        return _GRAB_DISTANCE_PX / self._canvas.image_scale

    def _map_point(self, position: QPointF) -> Array:
        point = self._canvas.map_widget_to_image(position)
        return np.array([point.x(), point.y()])
