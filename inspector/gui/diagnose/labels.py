"""The verdict bar's labels, whose sizes do not depend on their text."""

import re

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QSizePolicy, QWidget

from inspector.gui.diagnose.appearance import UNCHECKED, StatusAppearance
from inspector.gui.icons import draw_icon
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import format_tooltip

_CLAUSE_END = re.compile(r"[.:;] ")
_TEXT_FLAGS = Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextWordWrap


class SummaryLabel(QLabel):
    """The leading clauses of `text()` that fit `line_count` lines. The tooltip has all of it."""

    def __init__(self) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.line_count = 1
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    @property
    def visible_text(self) -> str:
        text, metrics = self.text().replace("\n", " "), self.fontMetrics()
        prefixes = [f"{text[: match.start()]}." for match in _CLAUSE_END.finditer(text)]
        for candidate in (text, *reversed(prefixes)):
            bounds = metrics.boundingRect(self.rect(), _TEXT_FLAGS, candidate)
            is_short_enough = bounds.height() < (self.line_count + 0.5) * metrics.lineSpacing()
            if is_short_enough and bounds.width() <= self.width():
                if candidate is text or 5 * metrics.horizontalAdvance(candidate) > self.width():
                    return candidate
                break  # a fragment such as "Add next." says less than the elided text
        return metrics.elidedText(text, Qt.TextElideMode.ElideRight, self.width())

    def sizeHint(self) -> QSize:
        return QSize(0, self.line_count * self.fontMetrics().height())

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def show_text(self, text: str, line_count: int = 1) -> None:
        if line_count != self.line_count:
            self.line_count = line_count
            self.updateGeometry()
        self.setText(text)
        self.setToolTip(format_tooltip(text))
        self.setVisible(bool(text))

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        painter.setPen(self.palette().color(self.foregroundRole()))
        painter.drawText(self.rect(), _TEXT_FLAGS, self.visible_text)


class VerdictBadge(QWidget):
    """The verdict's icon and word, above `basis`."""

    def __init__(self) -> None:
        super().__init__()
        self.appearance, self.basis = UNCHECKED, ""
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)

    def show_verdict(self, appearance: StatusAppearance, basis: str) -> None:
        if (appearance, basis) != (self.appearance, self.basis):
            self.appearance, self.basis = appearance, basis
            self.setAccessibleName(f"{appearance.word} {basis}")
            self.update()

    def sizeHint(self) -> QSize:
        metrics = QFontMetrics(self._get_word_font())
        height = metrics.height() + self.fontMetrics().height() + 2
        return QSize(height + metrics.horizontalAdvance("Fault in Mapping") + 16, height)

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, colour = QPainter(self), get_role_colour(self.appearance.colour_role)
        draw_icon(
            painter, QRect(0, 0, self.height() - 4, self.height()), self.appearance.icon, colour
        )
        text_area = self.rect().adjusted(self.height() + 3, 0, 0, 0)
        painter.setPen(self.palette().placeholderText().color())
        painter.drawText(text_area, Qt.AlignmentFlag.AlignBottom, self.basis)
        painter.setFont(self._get_word_font())
        painter.setPen(colour)
        alignment = Qt.AlignmentFlag.AlignTop if self.basis else Qt.AlignmentFlag.AlignVCenter
        painter.drawText(text_area, alignment, self.appearance.word)

    def _get_word_font(self) -> QFont:
        font = self.font()
        font.setBold(True)
        font.setPointSizeF(1.2 * font.pointSizeF())
        return font
