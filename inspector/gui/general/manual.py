"""The manual's viewer, which shows the README and the pages of docs/."""

import re
from collections.abc import Iterator
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, QUrl
from PySide6.QtGui import (
    QDesktopServices,
    QKeySequence,
    QShortcut,
    QTextBlock,
    QTextCursor,
    QTextTable,
)
from PySide6.QtWidgets import QDialog, QLineEdit, QListWidget, QTextBrowser

from inspector.core.files import get_resource_path
from inspector.gui.icons import create_icon
from inspector.gui.widgets import create_column, create_row, create_tool_button
from inspector.gui.window import APPLICATION_TITLE, Window

_IMAGE_LINE = re.compile(r"^!\[.*\]\(.*\)$", re.MULTILINE)  # screenshots of the open window


def show_manual(window: Window, page_name: str = "README.md") -> "ManualDialog":
    dialog = window.findChild(ManualDialog) or ManualDialog(window)
    dialog.show()
    dialog.raise_()
    dialog.search_field.clear()
    dialog.open_page(next(path for path in dialog.page_texts if path.name == page_name))
    return dialog


class ManualDialog(QDialog):
    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self.setWindowTitle(f"{APPLICATION_TITLE} manual")
        directory = get_resource_path("docs").resolve()
        paths = [directory.parent / "README.md", *sorted(directory.glob("*.md"))]
        self.page_texts = {path: path.read_text("utf-8") for path in paths}
        self._history: list[Path] = []
        self.search_field = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.page_list = QListWidget()
        self.page_list.setSpacing(1)
        self.page_list.setAccessibleName("Pages")
        self.page_list.setFixedWidth(self.fontMetrics().horizontalAdvance("0" * 32))
        self.page_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.page_list.addItems(
            [text.partition("\n")[0].lstrip("# ") for text in self.page_texts.values()]
        )
        self.browser = QTextBrowser(openLinks=False)
        self.browser.document().setDocumentMargin(18)
        self.back_button = create_tool_button("", self._go_back, "Back (Alt+Left)")
        self.back_button.setIcon(create_icon("arrow-left"))
        sidebar = create_column(create_row(self.back_button, self.search_field), self.page_list)
        layout = create_row(sidebar, self.browser, margin=8)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.resize(1080, 680)
        self.search_field.textChanged.connect(self._filter_pages)
        self.search_field.returnPressed.connect(self._find_next)
        self.page_list.currentRowChanged.connect(lambda row: self.open_page(paths[row]))
        self.browser.anchorClicked.connect(self._open_link)
        QShortcut(QKeySequence.StandardKey.Back, self, self._go_back)
        QShortcut(QKeySequence.StandardKey.Find, self, self.search_field.setFocus)
        window.closing.connect(self.close)

    def open_page(self, path: Path, anchor: str = "") -> None:
        """Show the page `path` at the heading `anchor`, or else at the search text."""
        if self._history[-1:] != [path]:
            self._history.append(path)
        self.back_button.setEnabled(len(self._history) > 1)
        with QSignalBlocker(self.page_list):
            self.page_list.setCurrentRow(list(self.page_texts).index(path))
        self.browser.setMarkdown(_IMAGE_LINE.sub("", self.page_texts[path]))
        self._format_document()
        self.browser.moveCursor(QTextCursor.MoveOperation.Start)
        for block in self._iter_headings():
            if re.sub(r"[^\w -]", "", block.text().lower()).replace(" ", "-") == anchor:
                self.browser.moveCursor(QTextCursor.MoveOperation.End)  # puts the heading on top
                self.browser.setTextCursor(QTextCursor(block))
                return
        self._find_next()

    def _iter_headings(self) -> Iterator[QTextBlock]:
        document = self.browser.document()
        blocks = map(document.findBlockByNumber, range(document.blockCount()))
        return (block for block in blocks if block.blockFormat().headingLevel())

    def _format_document(self) -> None:
        for block in self._iter_headings():
            block_format = block.blockFormat()
            block_format.setTopMargin(16 if block.blockNumber() else 0)
            block_format.setBottomMargin(8)
            QTextCursor(block).setBlockFormat(block_format)
        for table in self.browser.document().rootFrame().childFrames():
            if isinstance(table, QTextTable):
                table_format = table.format()
                table_format.setCellPadding(4)
                table_format.setBorderBrush(self.palette().mid())
                table_format.setBorderStyle(table_format.BorderStyle.BorderStyle_Solid)
                table_format.setBorder(0.5)
                table_format.setBorderCollapse(False)
                table_format.setCellSpacing(0)
                table_format.setTopMargin(8)
                table_format.setBottomMargin(8)
                table.setFormat(table_format)

    def _open_link(self, link: QUrl) -> None:
        current_path = self._history[-1]
        path = (current_path.parent / link.path()).resolve() if link.path() else current_path
        if not link.isRelative():
            QDesktopServices.openUrl(link)
        elif path in self.page_texts:
            self.open_page(path, link.fragment())
        else:
            QDesktopServices.openUrl(QUrl.fromLocalFile(path))

    def _go_back(self) -> None:
        if len(self._history) > 1:
            self._history.pop()
            self.open_page(self._history[-1])

    def _filter_pages(self, query: str) -> None:
        paths = [path for path, text in self.page_texts.items() if query.lower() in text.lower()]
        for row, path in enumerate(self.page_texts):
            self.page_list.setRowHidden(row, path not in paths)
        if query and paths:
            self.open_page(self._history[-1] if self._history[-1] in paths else paths[0])

    def _find_next(self) -> None:
        if (query := self.search_field.text()) and not self.browser.find(query):
            self.browser.moveCursor(QTextCursor.MoveOperation.Start)
            self.browser.find(query)
