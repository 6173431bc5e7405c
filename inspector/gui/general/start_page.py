"""The start page: the three jobs, each with its first steps, and the recent cases."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QKeyEvent, QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QDockWidget, QLabel, QPushButton, QScrollArea, QWidget

from inspector.case.case import Case
from inspector.demo.examples import DEMOS, create_wrong_boxes_case, load_teaching_case
from inspector.demo.lessons import LESSONS
from inspector.gui.debugger import open_debugger_dialog
from inspector.gui.demo import start_lesson
from inspector.gui.files import opening
from inspector.gui.files.recent import RecentFiles, format_entry
from inspector.gui.general.manual import show_manual
from inspector.gui.icons import create_icon, draw_icon
from inspector.gui.live import get_live_controller
from inspector.gui.table import LazyTable, LazyTableRow
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import (
    create_button,
    create_column,
    create_label,
    create_panel,
    create_row,
    iter_tab_stops,
)
from inspector.gui.window import APPLICATION_TITLE, Window
from inspector.live.sources import EMULATOR

_MAX_CONTENT_WIDTH_PX = 1080
_CARD_ICON_AREA = QRect(14, 14, 36, 36)


def _create_heading(text: str, scale: float) -> QLabel:
    label = create_label(text, bold=True)
    font = label.font()
    font.setPointSizeF(scale * font.pointSizeF())
    label.setFont(font)
    return label


class _JobCard(QWidget):
    def __init__(self, icon: str, title: str, description: str, *buttons: QPushButton) -> None:
        super().__init__()
        self._icon = icon
        description_label = create_label(description, wrap=True, muted=True)
        layout = create_column(
            _create_heading(title, 1.3), description_label, None, *buttons, margin=16
        )
        layout.insertSpacing(0, _CARD_ICON_AREA.height() + 4)
        layout.setSpacing(7)
        self.setLayout(layout)

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(self.palette().mid().color())
        painter.setBrush(self.palette().base())
        painter.drawRoundedRect(self.rect().toRectF().adjusted(0.5, 0.5, -0.5, -0.5), 10, 10)
        draw_icon(painter, _CARD_ICON_AREA, self._icon, get_role_colour("accent"))


class StartPage(QScrollArea):
    def __init__(self, window: Window) -> None:
        super().__init__(widgetResizable=True)
        self._window = window
        (self._recent_files,) = window.findChildren(RecentFiles)
        self.buttons: dict[str, QPushButton] = {}
        self.recent_table = LazyTable({"Files": "0" * 64, "Directory": ""})
        self.recent_table.setAccessibleName("Recent cases")
        self.recent_table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.recent_table.horizontalHeader().hide()
        self.recent_table.activated.connect(self._open_recent_case)
        self._recent_placeholder = create_label("Cases that you open appear here.", muted=True)
        cards = create_row(*self._create_cards())
        cards.setSpacing(14)
        for index in range(cards.count()):
            cards.setStretch(index, 1)
        subtitle = "Finds out why an int8 detector on a microcontroller draws wrong boxes."
        column = create_column(
            *(_create_heading(APPLICATION_TITLE, 2), create_label(subtitle, muted=True), cards),
            *(_create_heading("Recent cases", 1.15), self._recent_placeholder, self.recent_table),
        )
        column.insertSpacing(3, 14)
        column.insertSpacing(2, 14)
        content = create_panel(column)
        content.setMaximumWidth(_MAX_CONTENT_WIDTH_PX)
        row = create_row(None, content, None)
        row.setStretch(1, 1000)
        self.setWidget(create_panel(create_column(None, row, None, None, margin=20)))
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        table, entries = self.recent_table, self._recent_files.list_entries()
        rows = [LazyTableRow([format_entry(paths), str(paths[0].parent)]) for paths in entries]
        table.show_rows(len(rows), rows.__getitem__)
        table.setFixedHeight(len(rows) * table.verticalHeader().defaultSectionSize() + 4)
        table.setVisible(bool(rows))
        self._recent_placeholder.setVisible(not rows)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._window.set_start_page_current(False)
        else:
            super().keyPressEvent(event)

    def _create_cards(self) -> list[_JobCard]:
        window, first_lesson = self._window, next(iter(LESSONS))
        titles = {create_case: title for title, create_case in DEMOS.items()}
        open_faulty_demo = partial(opening.open_demo, window, titles[create_wrong_boxes_case])
        triage = _JobCard(
            "file-search-outline",
            "Triage a capture",
            "Drop the model, an image and the board's log or dump on this window. The verdict "
            "names the first stage that is wrong.",
            self._add_button(
                "Open files…", "folder-open-outline", partial(opening.open_files, window)
            ),
            self._add_button(
                "Paste a dump", "content-paste", partial(opening.paste_clipboard, window)
            ),
            self._add_button("See a board with a bug", "alert-circle-outline", open_faulty_demo),
        )
        bench = _JobCard(
            "chip",
            "Debug at the bench",
            "Check each frame of a running board, and find its faulty layer. The emulated "
            "Cortex-M55 needs no hardware.",
            self._add_button("Connect a board", "usb-port", self._focus_console),
            self._add_button("Start the emulated board", "play-outline", self._start_emulator),
            self._add_button(
                "Attach a debugger…", "bug-outline", partial(open_debugger_dialog, window)
            ),
        )
        learn = _JobCard(
            "school-outline",
            "Learn",
            f"{len(LESSONS)} short lessons go from output bytes to boxes, and show what each "
            "common fault looks like.",
            self._add_button(
                "Start the first lesson",
                "presentation-play",
                partial(start_lesson, window, first_lesson),
            ),
            self._add_button(
                "Explore the demo",
                "flask-outline",
                partial(opening.open_demo, window, next(iter(DEMOS))),
            ),
            self._add_button("Read the manual", "book-open-outline", partial(show_manual, window)),
        )
        return [triage, bench, learn]

    def _add_button(self, text: str, icon: str, on_click: Callable[[], object]) -> QPushButton:
        self.buttons[text] = button = create_button(text, on_click)
        button.setIcon(create_icon(icon, "accent"))
        button.setStyleSheet("text-align: left; padding: 6px 10px")
        return button

    def _open_recent_case(self) -> None:
        if (index := self.recent_table.selected_index) is not None:
            self._recent_files.reopen_entry(self._recent_files.list_entries()[index])

    def _focus_console(self) -> None:
        dock = self._window.findChild(QDockWidget, "Console")
        assert dock
        dock.show()
        dock.raise_()
        if (console := dock.widget()) and (control := next(iter_tab_stops(console), None)):
            control.setFocus()
        self._window.show_status("Choose the board's port in the Console, and press Connect.")

    def _start_emulator(self) -> None:
        """Run the open model, or else the teaching model."""
        window = self._window

        def start_board(case: Case) -> None:
            window.session.open_case(case, is_example=True)
            get_live_controller(window).connect_to(EMULATOR)

        if window.session.case.inputs.get_files("model"):
            window.set_start_page_current(False)
            get_live_controller(window).connect_to(EMULATOR)
        elif window.confirm_close_case():
            window.load_replacement_case(partial(load_teaching_case, "person-by-car"), start_board)
