"""A log view that lays out only the visible lines and never interprets markup."""

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import (
    QFontDatabase,
    QGuiApplication,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
)
from PySide6.QtWidgets import QAbstractScrollArea

from inspector.core.tensor import Array
from inspector.gui.live.log_painting import DisplayedRow, RowPainter
from inspector.live.ansi import to_plain_text
from inspector.live.lines import LogLine
from inspector.logs.buffers import LogBuffer, Scrollback
from inspector.logs.highlighting import LineKind, classify_line
from inspector.logs.log_file import LogFile
from inspector.logs.query import LineQuery
from inspector.logs.rows import FilteredRows, FoldedRows, FoldState, RowMap

_MAX_COPIED_LINE_COUNT = 200_000
_Key = Qt.Key


class LogView(QAbstractScrollArea):
    """Follows the end of a growing log until the user scrolls away.

    `line_selected` emits the line index of a user's selection. `partial_line` is drawn after the
    rows, and the lines of `frame_index` are marked.
    """

    line_selected = Signal(int)
    search_requested = Signal()
    copy_refused = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.buffer: LogBuffer = Scrollback()
        self.folds = FoldState()
        self.rows: RowMap = FoldedRows(range(0), self.folds)
        self.partial_line = ""
        self.show_timestamps = True
        self.search_query: LineQuery | None = None
        self.box_line: str | None = None
        self.frame_index: int | None = None
        self._selection: tuple[int, int] | None = None
        self.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.setAccessibleName("Log")
        self.setMinimumSize(200, 50)
        self.horizontalScrollBar().setSingleStep(20)

    @property
    def selected_index(self) -> int | None:
        index = self._selection[1] if self._selection else None
        return index if index is not None and index in self.buffer.indices else None

    def set_buffer(self, buffer: LogBuffer) -> None:
        self.buffer, self.folds, self._selection, self.partial_line = buffer, FoldState(), None, ""
        self.rows = FoldedRows(range(0), self.folds)
        self.horizontalScrollBar().setMaximum(0)
        self.verticalScrollBar().setMaximum(0)

    def update_rows(self, filtered_indices: Array | None) -> None:
        """Show `filtered_indices`, or else all lines with their folds. The top line stays."""
        bar = self.verticalScrollBar()
        is_following = bar.value() == bar.maximum() and not isinstance(self.buffer, LogFile)
        top_index = self.rows.get_line_index(bar.value()) if bar.value() < len(self.rows) else 0
        self.rows = (
            FoldedRows(self.buffer.indices, self.folds)
            if filtered_indices is None
            else FilteredRows(filtered_indices)
        )
        self._update_scroll_range()
        bar.setValue(bar.maximum() if is_following else self.rows.find_row(top_index))
        self.viewport().update()

    def get_row(self, row: int) -> DisplayedRow:
        index = self.rows.get_line_index(row)
        line, fold_index = self.buffer.get_line(index), self.folds.find_fold(index)
        kind, fold, is_collapsed = None, None, False
        if fold_index is not None:
            kind, fold = LineKind.DUMP, self.folds.folds[fold_index]
            is_collapsed = bool(self.folds.is_collapsed[fold_index])
            if fold.start != index or fold.stop == index + 1 or not self._has_folded_rows:
                fold = None
        elif line.number:
            kind = classify_line(line.text, self.box_line)
        frame_index = self.buffer.find_line_frame(index)
        is_frame_start = (
            frame_index is not None and self.buffer.find_frame_start(frame_index) == index
        )
        first, last = sorted(self._selection or (-1, -1))
        return DisplayedRow(
            line,
            kind,
            fold,
            is_collapsed,
            line_number=index + 1 if line.number or line.is_annotation else None,
            frame_number=frame_index + 1 if frame_index is not None and is_frame_start else None,
            is_current_frame=frame_index is not None and frame_index == self.frame_index,
            is_selected=first <= index <= last,
        )

    def select_line(self, index: int, is_extended: bool = False) -> None:
        """Select the line at `index` as the user does, and scroll until it is visible."""
        anchor = self._selection[0] if self._selection and is_extended else index
        self._selection = anchor, index
        row, bar = self.rows.find_row(index), self.verticalScrollBar()
        bar.setValue(min(max(bar.value(), row - self._visible_row_count + 1), row))
        self.viewport().update()
        self.line_selected.emit(index)

    def reveal_line(self, index: int) -> None:
        """Expand the fold that hides the line at `index`, centre the line and select it."""
        fold_index = self.folds.find_fold(index)
        if fold_index is not None and self.folds.folds[fold_index].start != index:
            self._set_collapsed(fold_index, False)
        self.verticalScrollBar().setValue(self.rows.find_row(index) - self._visible_row_count // 2)
        self.select_line(index)

    def scroll_to_line(self, index: int) -> None:
        self.verticalScrollBar().setValue(self.rows.find_row(index) - 1)

    def set_all_collapsed(self, is_collapsed: bool) -> None:
        self._set_collapsed(slice(None), is_collapsed)

    def copy_selection(self) -> None:
        """Copy the selected lines, including those that a fold hides but not those filtered out."""
        if not self._selection or not len(self.rows):
            return
        first, last = sorted(self._selection)
        rows = range(self.rows.find_row(first), min(self.rows.find_row(last) + 1, len(self.rows)))
        if self._has_folded_rows:
            stop = self.rows.get_line_index(rows.stop) if rows.stop < len(self.rows) else None
            rows = range(max(first, self.buffer.indices.start), stop or self.buffer.indices.stop)
        if len(rows) > _MAX_COPIED_LINE_COUNT:
            self.copy_refused.emit(f"Select at most {_MAX_COPIED_LINE_COUNT:,} lines to copy.")
            return
        indices = rows if self._has_folded_rows else map(self.rows.get_line_index, rows)
        QGuiApplication.clipboard().setText(
            "\n".join(
                f"{line.time_text}  " * bool(self.show_timestamps and line.time)
                + to_plain_text(line.text)
                for line in map(self.buffer.get_line, indices)
            )
        )

    def get_line_position(self, index: int) -> QPoint:
        """Return the viewport position of the start of the line's row, in its gutter."""
        row = self.rows.find_row(index) - self.verticalScrollBar().value()
        return QPoint(8, int((row + 0.5) * self.fontMetrics().height()))

    @property
    def _has_folded_rows(self) -> bool:
        return isinstance(self.rows, FoldedRows)

    @property
    def _visible_row_count(self) -> int:
        return max(1, self.viewport().height() // self.fontMetrics().height())

    def _set_collapsed(self, folds: int | slice, is_collapsed: bool) -> None:
        self.folds.is_collapsed[folds] = is_collapsed
        if self._has_folded_rows:
            self.update_rows(None)

    def _toggle_fold(self, index: int) -> None:
        if (fold_index := self.folds.find_fold(index)) is not None and self._has_folded_rows:
            self._set_collapsed(fold_index, not self.folds.is_collapsed[fold_index])
            self.select_line(self.folds.folds[fold_index].start)

    def _update_scroll_range(self) -> None:
        bar = self.verticalScrollBar()
        bar.setPageStep(self._visible_row_count)
        bar.setMaximum(max(0, len(self.rows) + bool(self.partial_line) - self._visible_row_count))

    def _find_line_at(self, y: float) -> int | None:
        row = self.verticalScrollBar().value() + int(y // self.fontMetrics().height())
        row_count = len(self.rows)
        return self.rows.get_line_index(max(0, min(row, row_count - 1))) if row_count else None

    def paintEvent(self, event: QPaintEvent) -> None:
        top, bar = self.verticalScrollBar().value(), self.horizontalScrollBar()
        stop = top + self._visible_row_count + 1
        rows = list(map(self.get_row, range(top, min(stop, len(self.rows)))))
        if self.partial_line and len(self.rows) < stop:
            rows.append(DisplayedRow(LogLine(0, self.partial_line)))
        with QPainter(self.viewport()) as painter:
            row_painter = RowPainter(
                self, painter, self.buffer.indices.stop, self.show_timestamps, self.search_query
            )
            width = row_painter.paint_rows(rows, bar.value())
        bar.setPageStep(self.viewport().width())
        # The range only grows, so that the scroll bar does not flicker as lines change.
        bar.setMaximum(max(bar.maximum(), int(width) - self.viewport().width()))

    def resizeEvent(self, event: QResizeEvent) -> None:
        bar = self.verticalScrollBar()
        is_following = bar.value() == bar.maximum() and not isinstance(self.buffer, LogFile)
        self._update_scroll_range()
        if is_following:
            bar.setValue(bar.maximum())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (index := self._find_line_at(event.position().y())) is None:
            return
        first, last = sorted(self._selection or (-1, -1))
        if event.button() == Qt.MouseButton.RightButton and first <= index <= last:
            return
        self.select_line(index, bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier))
        is_click = event.button() == Qt.MouseButton.LeftButton and not event.modifiers()
        if is_click and self.get_row(self.rows.find_row(index)).fold:
            self._toggle_fold(index)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        index = self._find_line_at(event.position().y())
        if event.buttons() & Qt.MouseButton.LeftButton and index not in (None, self.selected_index):
            assert index is not None
            self.select_line(index, is_extended=True)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        row_count, page, index = len(self.rows), self._visible_row_count, self.selected_index
        steps: dict[int, int] = {
            _Key.Key_Up: -1,
            _Key.Key_PageUp: -page,
            _Key.Key_Home: -row_count,
            _Key.Key_Down: 1,
            _Key.Key_PageDown: page,
            _Key.Key_End: row_count,
        }
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy_selection()
        elif event.matches(QKeySequence.StandardKey.Find):
            self.search_requested.emit()
        elif event.matches(QKeySequence.StandardKey.SelectAll):
            self._selection = self.buffer.indices.start, self.buffer.indices.stop - 1
            self.viewport().update()
        elif event.key() in (_Key.Key_Return, _Key.Key_Enter, _Key.Key_Space) and index is not None:
            self._toggle_fold(index)
        elif event.key() in steps and row_count:
            step, top = steps[event.key()], self.verticalScrollBar().value()
            row = -1 if index is None else self.rows.find_row(index)
            if not top <= row <= top + page:  # the cursor enters the visible rows at the top
                row = top - (step == 1)
            is_extended = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
            self.select_line(
                self.rows.get_line_index(max(0, min(row + step, row_count - 1))), is_extended
            )
            if event.key() == _Key.Key_End:
                self.verticalScrollBar().setValue(self.verticalScrollBar().maximum())
        else:
            super().keyPressEvent(event)
