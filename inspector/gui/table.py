"""A read-only table that computes a row only when it is displayed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from PySide6.QtCore import (
    QAbstractTableModel,
    QModelIndex,
    QPersistentModelIndex,
    QSignalBlocker,
    Qt,
    QTimer,
    Signal,
)
from PySide6.QtGui import QColor, QResizeEvent
from PySide6.QtWidgets import QTableView

from inspector.core.progress import Progress, ignore_progress
from inspector.gui.jobs import JobScheduler
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import format_tooltip

_AnyModelIndex = QModelIndex | QPersistentModelIndex
_ROOT_INDEX = QModelIndex()
_MAX_SYNCHRONOUS_SORT_ROW_COUNT = 5000
_Role = Qt.ItemDataRole
_DISPLAY = _Role.DisplayRole.value
_DECORATION = _Role.DecorationRole.value
_FOREGROUND = _Role.ForegroundRole.value
_ALIGNMENT = _Role.TextAlignmentRole.value
_TOOLTIP = _Role.ToolTipRole.value
_ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_ALIGN_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


@dataclass(frozen=True)
class LazyTableRow:
    """The cell texts and style of one row.

    `sort_keys` replace `cells` for sorting. `swatch_colour` fills a square in the first cell.
    """

    cells: Sequence[str]
    sort_keys: Sequence[Any] | None = None
    colour_role: str = ""
    swatch_colour: str = ""


class _LazyTableModel(QAbstractTableModel):
    def __init__(
        self, parent: QTableView, titles: list[str], numeric_columns: Sequence[int]
    ) -> None:
        super().__init__(parent)
        self.titles, self.numeric_columns = titles, frozenset(numeric_columns)
        self.row_order: Sequence[int] = ()
        self.get_row: Callable[[int], LazyTableRow] = lambda _: LazyTableRow(())

    def rowCount(self, parent: _AnyModelIndex = _ROOT_INDEX) -> int:
        return len(self.row_order)

    def columnCount(self, parent: _AnyModelIndex = _ROOT_INDEX) -> int:
        return len(self.titles)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        if role == _ALIGNMENT:
            return _ALIGN_RIGHT if section in self.numeric_columns else _ALIGN_LEFT
        is_horizontal = orientation == Qt.Orientation.Horizontal
        return self.titles[section] if role == _DISPLAY and is_horizontal else None

    def data(self, index: _AnyModelIndex, role: int = _DISPLAY) -> Any:
        if role == _ALIGNMENT:
            return _ALIGN_RIGHT if index.column() in self.numeric_columns else None
        if role not in (_DISPLAY, _DECORATION, _FOREGROUND, _TOOLTIP):
            return None
        row = self.get_row(self.row_order[index.row()])
        if role == _DECORATION:
            return QColor(row.swatch_colour) if row.swatch_colour and not index.column() else None
        if role == _FOREGROUND:
            return get_role_colour(row.colour_role) if row.colour_role else None
        return (
            row.cells[index.column()]
            if role == _DISPLAY
            else format_tooltip(row.cells[index.column()])
        )


def _sort_row_indices(
    row_count: int,
    get_row: Callable[[int], LazyTableRow],
    column: int,
    descending: bool,
    progress: Progress,
) -> list[int]:
    keys = []
    for index, row in enumerate(map(get_row, range(row_count))):
        progress(index, row_count, "Sorting")
        keys.append((row.sort_keys or row.cells)[column])
    return sorted(range(row_count), key=keys.__getitem__, reverse=descending)


class LazyTable(QTableView):
    """Row indices are independent of the sort order. `row_selected` emits user selections."""

    row_selected = Signal(int)

    def __init__(
        self,
        columns: dict[str, str],
        numeric_columns: Sequence[int] = (),
        sort_jobs: JobScheduler | None = None,
    ) -> None:
        """`columns` maps each title to a sample of its widest text.

        With `sort_jobs` the table is sortable, and a long table is sorted in the background.
        """
        super().__init__()
        self._sort_jobs = sort_jobs
        self._model = _LazyTableModel(self, list(columns), numeric_columns)
        self._get_row = self._model.get_row
        self._sort_state: tuple[int, bool] | None = None
        self.setModel(self._model)
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setSelectionMode(self.SelectionMode.SingleSelection)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setAlternatingRowColors(True)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(1)
        header = self.horizontalHeader()
        header.setStretchLastSection(True)
        header.setHighlightSections(False)
        header.setMinimumSectionSize(16)
        self._column_samples = list(columns.items())
        self._fit_to_font()
        if sort_jobs:
            header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
            header.setSortIndicatorShown(True)
            header.sortIndicatorChanged.connect(self._sort_by_column)
        self.selectionModel().selectionChanged.connect(lambda *_: self._emit_selection())

    @property
    def row_count(self) -> int:
        return len(self._model.row_order)

    @property
    def selected_index(self) -> int | None:
        selected_rows = self.selectionModel().selectedRows()
        return self._model.row_order[selected_rows[0].row()] if selected_rows else None

    def get_cells(self, index: int) -> Sequence[str]:
        return self._model.get_row(index).cells

    def show_rows(self, row_count: int, get_row: Callable[[int], LazyTableRow]) -> None:
        model = self._model
        model.beginResetModel()
        self._get_row = get_row
        self.repaint_rows()
        model.row_order = range(row_count)
        if self._sort_jobs and self._sort_state:
            sort_rows = partial(_sort_row_indices, row_count, get_row, *self._sort_state)
            channel = f"sorting {id(self)}"
            self._sort_jobs.discard(channel)
            if row_count > _MAX_SYNCHRONOUS_SORT_ROW_COUNT:
                self._sort_jobs.submit(channel, sort_rows, self._apply_row_order)
            else:
                model.row_order = sort_rows(ignore_progress)
        model.endResetModel()

    def set_column_title(self, column: int, title: str) -> None:
        self._model.titles[column] = title
        self._model.headerDataChanged.emit(Qt.Orientation.Horizontal, column, column)

    def extend_rows(self, row_count: int) -> None:
        """Extend an unsorted table to `row_count` rows, keeping its scroll position."""
        if row_count > self.row_count:
            self._model.beginInsertRows(_ROOT_INDEX, self.row_count, row_count - 1)
            self._model.row_order = range(row_count)
            self._model.endInsertRows()

    def repaint_rows(self) -> None:
        """Clear the row cache and repaint. Call it when the results of `get_row` change."""
        self._model.get_row = lru_cache(maxsize=256)(self._get_row)
        self.viewport().update()

    def set_selected_index(self, index: int | None) -> None:
        """Select row `index`, or none, without emitting `row_selected`."""
        with QSignalBlocker(self):
            if index is None or index >= self.row_count:
                self.clearSelection()
            elif index != self.selected_index:
                self.selectRow(self._model.row_order.index(index))

    def scroll_to_selection(self) -> None:
        """Centre the selected row after the next layout pass: a new table has no height yet."""
        scroll_hint = self.ScrollHint.PositionAtCenter
        QTimer.singleShot(0, self, lambda: self.scrollTo(self.currentIndex(), scroll_hint))

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Keep the selected row in view if it was in view at the previous size."""
        rows = self.selectionModel().selectedRows()
        was_visible = (
            rows and 0 <= self.rowViewportPosition(rows[0].row()) < event.oldSize().height()
        )
        super().resizeEvent(event)
        if was_visible and event.size().height() < event.oldSize().height():
            self.scrollTo(rows[0])

    def changeEvent(self, event: Any) -> None:
        super().changeEvent(event)
        if event.type() == event.Type.FontChange:
            self._fit_to_font()

    def _fit_to_font(self) -> None:
        metrics = self.fontMetrics()
        self.verticalHeader().setDefaultSectionSize(metrics.height() + 5)
        for index, sample in enumerate(self._column_samples):
            self.setColumnWidth(index, max(map(metrics.horizontalAdvance, sample)) + 12)

    def _sort_by_column(self, column: int, order: Qt.SortOrder) -> None:
        selected_index = self.selected_index
        self._sort_state = (column, order == Qt.SortOrder.DescendingOrder)
        self.show_rows(self.row_count, self._get_row)
        self.set_selected_index(selected_index)

    def _apply_row_order(self, order: Sequence[int]) -> None:
        selected_index = self.selected_index
        self._model.beginResetModel()
        self._model.row_order = order
        self._model.endResetModel()
        self.set_selected_index(selected_index)

    def _emit_selection(self) -> None:
        if (index := self.selected_index) is not None:
            self.row_selected.emit(index)
