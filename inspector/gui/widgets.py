"""Shared widgets and layout helpers. Text from users and boards is never parsed as markup."""

import html
from collections.abc import Callable, Iterable, Iterator
from functools import cmp_to_key

from PySide6.QtCore import QEvent, QSignalBlocker, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPalette, QShowEvent, QWheelEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from inspector.gui.session import WindowSession
from inspector.gui.theme import get_role_colour


def create_label(
    text: str = "", *, wrap: bool = False, muted: bool = False, bold: bool = False
) -> QLabel:
    widget = QLabel(text)
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setWordWrap(wrap)
    if wrap:
        widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    if muted:
        widget.setForegroundRole(QPalette.ColorRole.PlaceholderText)
    if bold:
        font = widget.font()
        font.setBold(True)
        widget.setFont(font)
    return widget


def create_readout() -> QLabel:
    """Create a one-line label whose changing text does not affect the layout."""
    widget = create_label(muted=True)
    widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return widget


def create_placeholder(text: str = "") -> QLabel:
    """Create the centred label that an empty pane shows instead of its content."""
    widget = create_label(text, wrap=True, muted=True)
    widget.setAlignment(Qt.AlignmentFlag.AlignCenter)
    widget.setMargin(40)
    return widget


def format_tooltip(text: str) -> str:
    """Escape `text` as rich text, so that its tooltip wraps and shows it literally."""
    return f"<p>{html.escape(text)}</p>"


def create_button(text: str, on_click: Callable[[], object], tooltip: str = "") -> QPushButton:
    widget = QPushButton(text)
    widget.setToolTip(tooltip)
    widget.clicked.connect(lambda: on_click())
    return widget


def create_tool_button(text: str, on_click: Callable[[], object], tooltip: str) -> QToolButton:
    widget = QToolButton()
    widget.setText(text)
    widget.setToolTip(tooltip)
    widget.setAccessibleName(tooltip)
    widget.clicked.connect(lambda: on_click())
    return widget


class ValueComboBox(QComboBox):
    """A combo box of (text, value) entries. `on_change` is called for user selections only."""

    def __init__(
        self, name: str, on_change: Callable[[], object], entries: Iterable[tuple[str, object]] = ()
    ) -> None:
        super().__init__()
        self._entries: list[tuple[str, object]] = []
        self.setAccessibleName(name)
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(6)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.set_entries(entries)
        self.currentIndexChanged.connect(lambda _: on_change())

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Pass the event to the parent, so that scrolling a form cannot change a setting."""
        event.ignore()

    @property
    def value(self) -> object:
        return self._entries[self.currentIndex()][1] if self._entries else None

    def set_entries(self, entries: Iterable[tuple[str, object]]) -> None:
        """Replace the entries, keeping the current value if `entries` contains it."""
        entries, value = list(entries), self.value
        if entries != self._entries:
            self._entries = entries
            with QSignalBlocker(self):
                self.clear()
                self.addItems([text for text, _ in entries])
            self.show_value(value)
            self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 24)

    def show_value(self, value: object) -> None:
        """Select `value` without calling `on_change`."""
        with QSignalBlocker(self):
            self.select_value(value)

    def select_value(self, value: object) -> None:
        """Select `value`, or else the first entry, and call `on_change` if the index changed."""
        values = [entry_value for _, entry_value in self._entries]
        self.setCurrentIndex(values.index(value) if value in values else 0)


def _populate_layout(layout: QBoxLayout, items: Iterable[QWidget | QLayout | str | None]) -> None:
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(create_label(item) if isinstance(item, str) else item)


def create_row(*items: QWidget | QLayout | str | None, margin: int = 0) -> QHBoxLayout:
    """Create a horizontal layout. A string item becomes a label, and None a stretch."""
    layout = QHBoxLayout()
    layout.setContentsMargins(margin, margin, margin, margin)
    _populate_layout(layout, items)
    return layout


def create_column(*items: QWidget | QLayout | str | None, margin: int = 0) -> QVBoxLayout:
    """Create a vertical layout. A string item becomes a label, and None a stretch."""
    layout = QVBoxLayout()
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(5)
    _populate_layout(layout, items)
    return layout


def create_panel(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def iter_tab_stops(parent: QWidget) -> Iterator[QWidget]:
    """Yield the visible focusable widgets inside `parent`, pane by pane in reading order."""

    def compare_positions(first: QWidget, second: QWidget) -> int:
        a, b = first.geometry(), second.geometry()
        return a.x() - b.x() if a.top() <= b.bottom() and b.top() <= a.bottom() else a.y() - b.y()

    visible_children = [
        child for child in parent.children() if isinstance(child, QWidget) and child.isVisible()
    ]
    for child in sorted(visible_children, key=cmp_to_key(compare_positions)):
        if not child.isWindow():
            if child.focusPolicy() & Qt.FocusPolicy.TabFocus and not child.focusProxy():
                yield child
            yield from iter_tab_stops(child)


class AnalysisView(QWidget):
    """Calls `refresh` when the session's analysis changes, deferred while the view is hidden."""

    def __init__(self, session: WindowSession) -> None:
        super().__init__()
        self.session = session
        self._is_stale = True
        session.analysed.connect(self.invalidate)

    def refresh(self) -> None:
        raise NotImplementedError

    def invalidate(self) -> None:
        self._is_stale = not self.isVisible()
        if not self._is_stale:
            self.refresh()

    def showEvent(self, event: QShowEvent) -> None:
        if self._is_stale:
            self.invalidate()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and not self._is_stale:
            self.invalidate()


class Banner(QWidget):
    """A full-width message bar tinted by `colour_role`, with buttons on the right."""

    def __init__(self) -> None:
        super().__init__()
        self.colour_role = "plain"
        self.text_label = create_label(wrap=True)
        self.text_layout, self.button_layout = create_column(self.text_label), create_row()
        self.text_layout.setSpacing(1)
        layout = create_row(self.text_layout, self.button_layout)
        layout.setContentsMargins(14, 5, 8, 5)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.hide()

    def show_message(self, text: str, colour_role: str = "plain") -> None:
        """Display `text`, or hide the banner if it is empty."""
        if colour_role != self.colour_role:
            self.colour_role = colour_role
            self.update()
        self.text_label.setText(text)
        self.setVisible(bool(text))

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, colour = QPainter(self), get_role_colour(self.colour_role, self)
        painter.fillRect(0, 0, 5, self.height(), colour)
        colour.setAlpha(36)
        painter.fillRect(self.rect(), colour)
