"""Widgets for a numeric setting, a report's notes and a report's tables."""

import html
from collections.abc import Callable, Sequence

from PySide6.QtCore import QSize, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import (
    QFrame,
    QLineEdit,
    QSizePolicy,
    QStackedWidget,
    QTabBar,
    QTextEdit,
    QWidget,
)

from inspector.budget.report import BudgetNote, ReportTable
from inspector.gui.jobs import JobScheduler
from inspector.gui.table import LazyTable, LazyTableRow
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import create_column

_MAX_NOTE_LINES = 7
_SAMPLE_ROW_COUNT = 50
_MAX_COLUMN_CHARS = 26


class ValueField(QLineEdit):
    """Calls `on_entered` with the text after the user edits it, or with None if it is empty."""

    def __init__(
        self, name: str, on_entered: Callable[[str | None], object], hint: str = ""
    ) -> None:
        super().__init__()
        self._on_entered = on_entered
        self.setAccessibleName(name)
        self.setPlaceholderText(hint)
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("0" * 7) + 14)
        self.editingFinished.connect(self._commit_text)

    def show_value(self, value: object) -> None:
        """Display `value`, unless the user has an uncommitted edit."""
        if not self.isModified():
            is_float = isinstance(value, float)
            self.setText("" if value is None else f"{value:.7g}" if is_float else str(value))

    def _commit_text(self) -> None:
        if self.isModified():
            self.setModified(False)
            self._on_entered(self.text().strip() or None)


class ReportNotesView(QTextEdit):
    """Displays a report's notes. Its height fits the text, up to `_MAX_NOTE_LINES` lines."""

    def __init__(self) -> None:
        super().__init__(readOnly=True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.viewport().setAutoFillBackground(False)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.document().setDocumentMargin(1)

    def show_notes(self, notes: Sequence[BudgetNote]) -> None:
        rows = []
        for note in notes:
            colour = f'style="color: {get_role_colour(note.level, self).name()}"'
            text = f"<td {colour * (note.level == 'bad')}>{html.escape(note.text)}</td>"
            rows.append(f'<tr><td width="16" {colour}>●</td>{text}</tr>')
        self.setHtml(f'<table cellspacing="0" cellpadding="1">{"".join(rows)}</table>')
        self.updateGeometry()

    def sizeHint(self) -> QSize:
        max_height = _MAX_NOTE_LINES * (self.fontMetrics().height() + 2) + 2
        return QSize(200, min(round(self.document().size().height()) + 1, max_height))

    def minimumSizeHint(self) -> QSize:
        return QSize(80, 0)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.updateGeometry()


class ReportTablesView(QWidget):
    """A report's tables in tabs. `row_selected` emits the table's key and the row's values."""

    row_selected = Signal(str, tuple)

    def __init__(self, jobs: JobScheduler) -> None:
        super().__init__()
        self._jobs = jobs
        self.tab_bar = QTabBar(expanding=False, drawBase=False)
        self._stack = QStackedWidget()
        self._report_tables: list[ReportTable] = []
        self._widths: list[int] = []
        self._table_widgets: dict[object, LazyTable] = {}
        self.setLayout(layout := create_column(self.tab_bar, self._stack))
        layout.setSpacing(0)
        self.tab_bar.currentChanged.connect(self._show_current_table)

    @property
    def current_table(self) -> ReportTable:
        return self._report_tables[self.tab_bar.currentIndex()]

    @property
    def table_widget(self) -> LazyTable:
        report_table = self.current_table
        return self._table_widgets[
            report_table.key, *(column.key for column in report_table.columns)
        ]

    def show_tables(self, report_tables: Sequence[ReportTable]) -> None:
        """Display the non-empty tables. The current tab is kept unless the first table is new."""
        previous_keys = [report_table.key for report_table in self._report_tables]
        current_key = self.current_table.key if previous_keys else None
        self._report_tables = [
            report_table.drop_empty_columns() for report_table in report_tables if report_table.rows
        ]
        keys = [report_table.key for report_table in self._report_tables]
        if keys != previous_keys:
            self.tab_bar.blockSignals(True)
            while self.tab_bar.count():
                self.tab_bar.removeTab(0)
            for report_table in self._report_tables:
                self.tab_bar.addTab(report_table.title)
            self.tab_bar.setCurrentIndex(
                keys.index(current_key) if current_key in keys and keys[0] in previous_keys else 0
            )
            self.tab_bar.blockSignals(False)
        self.setVisible(bool(keys))
        if keys:
            self._show_current_table()

    def _show_current_table(self) -> None:
        report_table = self.current_table
        widget_key = (report_table.key, *(column.key for column in report_table.columns))
        if widget_key not in self._table_widgets:
            numeric = [
                index for index, column in enumerate(report_table.columns) if column.formatter
            ]
            titles = {column.title: "" for column in report_table.columns}
            self._table_widgets[widget_key] = table = LazyTable(titles, numeric, self._jobs)
            table.row_selected.connect(self._emit_row_selected)
            self._stack.addWidget(table)

        def get_row(row_index: int) -> LazyTableRow:
            keys = [() if value is None else (value,) for value in report_table.rows[row_index]]
            level = report_table.row_levels.get(row_index, "plain")
            return LazyTableRow(
                report_table.format_row(row_index), keys, "" if level == "plain" else level
            )

        table, row_count = self.table_widget, len(report_table.rows)
        selected, scroll_position = table.selected_index, table.verticalScrollBar().value()
        same_rows = table.row_count == row_count
        table.show_rows(row_count, get_row)
        if same_rows:
            table.set_selected_index(selected)
            table.verticalScrollBar().setValue(scroll_position)
        advance = table.fontMetrics().horizontalAdvance
        sample_indices = {
            *range(min(row_count, _SAMPLE_ROW_COUNT)),
            *range(0, row_count, row_count // _SAMPLE_ROW_COUNT + 1),
        }
        sample = zip(
            report_table.columns, *map(report_table.format_row, sample_indices), strict=True
        )
        self._widths = [
            max(advance(cell[:_MAX_COLUMN_CHARS]) for cell in (report_column.title, *cells)) + 14
            for report_column, *cells in sample
        ]
        self._stack.setCurrentWidget(table)
        self._resize_columns()

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._report_tables:
            self._resize_columns()

    def _resize_columns(self) -> None:
        """Fit the columns to the widget's width.

        Spare width goes to the last column if it is text, and otherwise to all columns. A deficit
        is taken from the widest text column.
        """
        table, columns = self.table_widget, self.current_table.columns
        spare_width = (
            self.width() - table.verticalScrollBar().sizeHint().width() - sum(self._widths) - 4
        )
        text_columns = [
            index for index, report_column in enumerate(columns) if not report_column.formatter
        ]
        resized_columns: Sequence[int] = range(len(columns)) if columns[-1].formatter else ()
        if spare_width < 0:
            resized_columns = sorted(text_columns, key=self._widths.__getitem__)[-1:]
        for index, width in enumerate(self._widths):
            table.setColumnWidth(
                index,
                max(width + spare_width // len(resized_columns), min(width, 80))
                if index in resized_columns
                else width,
            )

    def _emit_row_selected(self, row_index: int) -> None:
        self.row_selected.emit(self.current_table.key, tuple(self.current_table.rows[row_index]))
