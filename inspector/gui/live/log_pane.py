"""The log view with its tools: filter, search, number plot and box templates."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QMenu, QPushButton, QSplitter, QWidget

from inspector.gui.live.log_search import LogSearch
from inspector.gui.live.log_view import LogView
from inspector.gui.widgets import create_button, create_column, create_row
from inspector.gui.window import Window
from inspector.live.ansi import to_plain_text
from inspector.logs.buffers import LogBuffer
from inspector.logs.numbers import NumberField, list_number_fields
from inspector.logs.rows import FoldState

if TYPE_CHECKING:
    from inspector.gui.live.number_plot import NumberPlot


class LogPane(QWidget):
    """`frame_selected` emits the frame of a line that the user selects.

    The console adds its own controls to `tools`, and its own panes to `splitter`.
    """

    frame_selected = Signal(int)

    def __init__(self, window: Window) -> None:
        super().__init__()
        self._window = window
        self.view = LogView()
        self.search = search = LogSearch(self.view, window.jobs)
        self.plot: NumberPlot | None = None
        self.plot_menu = QMenu("Plot a number", self)
        self.plot_button = QPushButton("Plot")
        self.plot_button.setToolTip("Plot a number of the selected line over the whole log")
        self.plot_button.setMenu(self.plot_menu)
        self.box_button = create_button(
            "This line is a box…", self._open_box_dialog, "Build a template from the selected line"
        )
        self.fold_box = QCheckBox("Fold dumps")
        self.fold_box.setChecked(True)
        self.fold_box.setToolTip("A click or Enter unfolds one dump")
        self.splitter = QSplitter(childrenCollapsible=False)
        self.splitter.addWidget(self.view)
        self.tools = create_row(
            *(search.filter_field, search.search_field, search.regex_box, search.count_label),
            *(self.plot_button, self.box_button, self.fold_box),
        )
        for field in (search.filter_field, search.search_field):
            self.tools.setStretchFactor(field, 1)
        layout = create_column(self.splitter, search.banner, self.tools)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.view.customContextMenuRequested.connect(self._show_context_menu)
        self.view.line_selected.connect(self._on_line_selected)
        self.view.copy_refused.connect(window.show_status)
        self.plot_menu.aboutToShow.connect(self._fill_plot_menu)
        self.fold_box.toggled.connect(self.view.set_all_collapsed)

    def show_buffer(self, buffer: LogBuffer) -> None:
        if buffer is not self.view.buffer:
            if self.plot:
                self.plot.close_plot()
            self.view.set_buffer(buffer)
            self.view.frame_index = None
            self.fold_box.hide()
            self.search.restart()

    def set_folds(self, folds: FoldState) -> None:
        self.view.folds = folds
        folds.is_collapsed[:] = self.fold_box.isChecked()
        self.fold_box.setVisible(bool((folds.stops - folds.starts > 1).any()))
        self.search.update_results()

    def show_new_lines(self) -> None:
        self.search.update_results()
        if self.plot:
            self.plot.scan.update()

    def mark_frame(self, frame_index: int | None, should_scroll: bool = True) -> None:
        """Mark the lines of the frame, and scroll to it unless the user selected it in the log."""
        view = self.view
        if frame_index == view.frame_index:
            return
        view.frame_index = frame_index
        start = None if frame_index is None else view.buffer.find_frame_start(frame_index)
        if should_scroll and start is not None:
            view.scroll_to_line(start)
        view.viewport().update()

    def equalize_panes(self) -> None:
        self.splitter.setSizes([1500] + [1000] * (self.splitter.count() - 1))

    def _on_line_selected(self, line_index: int) -> None:
        if (frame_index := self.view.buffer.find_line_frame(line_index)) is not None:
            self.mark_frame(frame_index, should_scroll=False)
            self.frame_selected.emit(frame_index)

    def _fill_plot_menu(self) -> None:
        self.plot_menu.clear()
        index = self.view.selected_index
        text = "" if index is None else to_plain_text(self.view.buffer.get_line(index).text)
        for field in list_number_fields(text):
            title = f"{field.name[-60:]}: {field.text} {field.unit}".strip().replace("&", "&&")
            self.plot_menu.addAction(title, partial(self._plot_field, field))
        if self.plot_menu.isEmpty():
            self.plot_menu.addAction("Select a line with a number first").setEnabled(False)

    def _plot_field(self, field: NumberField) -> None:
        from inspector.gui.live.number_plot import NumberPlot

        if self.plot is None:
            self.plot = NumberPlot(self.view, self._window.jobs)
            self.splitter.insertWidget(1, self.plot)
        self.plot.show_field(field)
        self.equalize_panes()

    def _open_box_dialog(self) -> None:
        from inspector.gui.live.box_line_dialog import BoxLineDialog
        from inspector.logs.box_templates import cut_excerpt

        if (index := self.view.selected_index) is None:
            self._window.show_status("Select a line that describes a box first.")
            self.view.setFocus()
        else:
            BoxLineDialog(
                self._window, cut_excerpt(self.view.buffer, self.view.folds, index)
            ).open()

    def _show_context_menu(self, position: QPoint) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addAction("Copy", self.view.copy_selection)
        menu.addMenu(self.plot_menu)
        menu.addAction(self.box_button.text(), self._open_box_dialog)
        menu.popup(self.view.viewport().mapToGlobal(position))
