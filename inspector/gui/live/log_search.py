"""The Filter and Find fields of the log view."""

from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QApplication, QCheckBox, QLineEdit

from inspector.core.errors import InspectorError
from inspector.core.tensor import Array
from inspector.gui.jobs import JobScheduler
from inspector.gui.live.log_scan import LogScan
from inspector.gui.live.log_view import LogView
from inspector.gui.widgets import Banner, create_label
from inspector.logs.log_file import LogFile
from inspector.logs.query import LineQuery, parse_filter, parse_search


def _create_line_edit(name: str, tooltip: str) -> QLineEdit:
    field = QLineEdit(placeholderText=name, clearButtonEnabled=True)
    field.setToolTip(tooltip)
    field.setAccessibleName(name)
    field.setMinimumWidth(80)
    field.setMaximumWidth(320)
    return field


class LogSearch(QObject):
    """Owns the rows of `view`. Patterns run on worker threads, and errors go to `banner`."""

    def __init__(self, view: LogView, jobs: JobScheduler) -> None:
        super().__init__(view)
        self._view = view
        self._filter_scan = LogScan(jobs, "log filter", self._show_results)
        self._search_scan = LogScan(jobs, "log search", self._show_results)
        self._pending_step = 0
        self.filter_field = _create_line_edit(
            "Filter", "Show lines with every word; -word hides those with it"
        )
        self.search_field = _create_line_edit(
            "Find", "Enter goes to the next match, and Shift+Enter in the other direction"
        )
        self.regex_box = QCheckBox("Regex")
        self.regex_box.setToolTip("Read Filter and Find as regular expressions")
        self.count_label, self.banner = create_label(muted=True), Banner()
        self.count_label.setFixedWidth(self.count_label.fontMetrics().horizontalAdvance("0" * 14))
        self.filter_field.textChanged.connect(self._start_filter)
        self.search_field.textChanged.connect(self._start_search)
        self.search_field.returnPressed.connect(self._request_next_match)
        self.regex_box.toggled.connect(self.restart)
        view.search_requested.connect(self.search_field.setFocus)

    def restart(self) -> None:
        """Apply both fields to the view's buffer from its start."""
        self._search_scan.stop()
        self._start_filter()
        self._start_search()

    def update_results(self) -> None:
        """Apply both fields to the lines that were added to the buffer."""
        self._filter_scan.update()
        self._search_scan.update()
        self._show_results()

    def _start_filter(self) -> None:
        self._start_scan(self._filter_scan, self.filter_field.text(), parse_filter)
        self._show_results()

    def _start_search(self) -> None:
        self._pending_step = 0
        query = self._start_scan(self._search_scan, self.search_field.text(), parse_search)
        self._view.search_query = query
        self._show_results()

    def _start_scan(
        self, scan: LogScan, text: str, parse: Callable[[str, bool], LineQuery]
    ) -> LineQuery | None:
        scan.stop()
        if not text:
            return None
        try:
            query = parse(text, self.regex_box.isChecked())
        except InspectorError as error:
            scan.stop(str(error))
            return None
        scan.start(
            self._view.buffer,
            lambda lines, check: ((index, 0) for index in query.find_lines(lines, check)),
        )
        return query

    def _request_next_match(self) -> None:
        """A file is searched from its start, and a live log from its newest line."""
        is_reversed = bool(QApplication.keyboardModifiers() & Qt.KeyboardModifier.ShiftModifier)
        self._pending_step = 1 if isinstance(self._view.buffer, LogFile) != is_reversed else -1
        self._show_results()

    def _show_results(self) -> None:
        view, filter_scan, search_scan = self._view, self._filter_scan, self._search_scan
        view.update_rows(filter_scan.line_indices if filter_scan.is_active else None)
        errors = {"Filter": filter_scan.error_message, "Find": search_scan.error_message}
        self.banner.show_message(
            " ".join(f"{k}: {text}" for k, text in errors.items() if text), "bad"
        )
        if not search_scan.is_active:
            view.search_query = None
        if any(scan.is_active and not scan.has_result for scan in (filter_scan, search_scan)):
            self.count_label.setText("Searching…")
        elif search_scan.is_active:
            matches = search_scan.line_indices
            if filter_scan.is_active:
                matches = matches[np.isin(matches, filter_scan.line_indices)]
            self._show_match(matches)
        else:
            self.count_label.setText(f"{len(view.rows):,} shown" if filter_scan.is_active else "")

    def _show_match(self, matches: Array) -> None:
        step, self._pending_step, view = self._pending_step, 0, self._view
        if step and matches.size:
            position = -(step < 0)
            if view.selected_index is not None:
                position += int(matches.searchsorted(view.selected_index + (step > 0)))
            view.reveal_line(int(matches[position % matches.size]))
        position = int(matches.searchsorted(view.selected_index or 0))
        is_at_match = position < matches.size and matches[position] == view.selected_index
        total = f"{matches.size:,}"
        self.count_label.setText(
            f"{position + 1:,} of {total}" if is_at_match else f"{total} found"
        )
