"""Painting of the log's rows: a gutter with line number, frame and kind, and then the text."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QFontMetricsF, QPainter
from PySide6.QtWidgets import QWidget

from inspector.gui.theme import get_role_colour
from inspector.live.ansi import split_styled_spans
from inspector.live.lines import LogLine
from inspector.logs.highlighting import LineKind
from inspector.logs.outline import Fold
from inspector.logs.query import LineQuery

_ANSI_COLOURS = {  # on light, on dark; black and white stay the text's colour, to be readable
    1: ("#C01C28", "#FF7B72"),
    2: ("#1A7F37", "#56D364"),
    3: ("#8F6400", "#E3B341"),
    4: ("#1A5DB4", "#79B8FF"),
    5: ("#A03AB5", "#D2A8FF"),
    6: ("#0B7285", "#56D4DD"),
}
_KIND_COLOUR_ROLES = {
    LineKind.BOXES: "good",
    LineKind.DUMP: "accent",
    LineKind.ERROR: "bad",
    LineKind.UNPARSED: "unsure",
}
_MARGIN_PX = 6


@dataclass(frozen=True)
class DisplayedRow:
    """`fold` is set on the first line of a fold, and `frame_number` on that of a frame."""

    line: LogLine
    kind: LineKind | None = None
    fold: Fold | None = None
    is_collapsed: bool = False
    line_number: int | None = None
    frame_number: int | None = None
    is_current_frame: bool = False
    is_selected: bool = False


def _with_alpha(colour: QColor, alpha: int) -> QColor:
    return QColor(colour.red(), colour.green(), colour.blue(), alpha)


class RowPainter:
    def __init__(
        self,
        view: QWidget,
        painter: QPainter,
        max_line_number: int,
        show_timestamps: bool,
        search_query: LineQuery | None,
    ) -> None:
        self._view, self._painter = view, painter
        self._show_timestamps, self._search_query = show_timestamps, search_query
        self._metrics, self._height = QFontMetricsF(view.font()), view.fontMetrics().height()
        self._number_digit_count = max(3, len(str(max_line_number)))
        gutter_text = "0" * self._number_digit_count + f" {LineKind.UNPARSED}"
        self._gutter_width = self._metrics.horizontalAdvance(gutter_text) + 2 * _MARGIN_PX

    def paint_rows(self, rows: Sequence[DisplayedRow], scroll_x: int) -> float:
        """Paint `rows` from the top, and return the width in pixels that the longest needs."""
        painter, view, max_width = self._painter, self._view, 0.0
        painter.fillRect(QRectF(0, 0, self._gutter_width, view.height()), view.palette().window())
        for position, row in enumerate(rows):
            area = QRectF(0, position * self._height, painter.device().width(), self._height)
            self._paint_background(row, area)
            painter.setClipRect(area.adjusted(self._gutter_width, 0, 0, 0))
            right = self._paint_text(row, self._gutter_width + _MARGIN_PX - scroll_x, area.top())
            max_width = max(max_width, 0 if row.fold and row.is_collapsed else right + scroll_x)
            if row.frame_number:
                self._paint_frame_label(row.frame_number, area)
            painter.setClipping(False)
        return max_width + _MARGIN_PX

    def _paint_background(self, row: DisplayedRow, area: QRectF) -> None:
        painter, view = self._painter, self._view
        muted_colour = get_role_colour("plain", view)
        kind_colour = get_role_colour(_KIND_COLOUR_ROLES[row.kind], view) if row.kind else None
        if row.is_selected:
            alpha = 100 if view.hasFocus() else 60
            painter.fillRect(area, _with_alpha(view.palette().highlight().color(), alpha))
        elif kind_colour:
            painter.fillRect(area, _with_alpha(kind_colour, 26))
        if row.is_current_frame:
            painter.fillRect(
                QRectF(0, area.top(), 3, area.height()), get_role_colour("accent", view)
            )
        number_text = f"{row.line_number or '':>{self._number_digit_count}} "
        x = self._draw_text(number_text, _MARGIN_PX, area.top(), muted_colour)
        if row.kind and kind_colour:
            self._draw_text(row.kind, x, area.top(), kind_colour)

    def _paint_frame_label(self, frame_number: int, area: QRectF) -> None:
        painter, palette, text = self._painter, self._view.palette(), f" frame {frame_number:,} "
        left = area.right() - self._metrics.horizontalAdvance(text)
        painter.fillRect(area.adjusted(left, 0, 0, 0), palette.window())
        painter.fillRect(QRectF(0, area.top(), area.width(), 1), palette.mid())
        self._draw_text(text, left, area.top(), get_role_colour("plain", self._view))

    def _paint_text(self, row: DisplayedRow, x: float, y: float) -> float:
        view, line = self._view, row.line
        muted_colour, accent_colour = (get_role_colour(role, view) for role in ("plain", "accent"))
        if self._show_timestamps and line.time:
            x = self._draw_text(f"{line.time_text}  ", x, y, muted_colour)
        if fold := row.fold:
            title = (
                f"▸ {fold.title}, {fold.stop - fold.start:,} lines  " if row.is_collapsed else "▾ "
            )
            x = self._draw_text(title, x, y, accent_colour, is_bold=True)
        spans = split_styled_spans(line.text.expandtabs())
        text = "".join(span_text for span_text, _ in spans)
        for start, end in self._search_query.find_spans(text) if self._search_query else ():
            left, right = (x + self._metrics.horizontalAdvance(text[:i]) for i in (start, end))
            self._painter.fillRect(
                QRectF(left, y, right - left, self._height), QColor(255, 200, 0, 110)
            )
        is_dark = view.palette().base().color().lightness() < 128
        for span_text, style in spans:
            number = style.color.number if style.color else None
            if number is not None and number < 16 and number % 8 in _ANSI_COLOURS:
                colour = QColor(_ANSI_COLOURS[number % 8][is_dark])
            elif line.is_annotation:
                colour = accent_colour
            else:
                colour = (
                    muted_colour if row.kind is LineKind.DUMP else view.palette().text().color()
                )
            x = self._draw_text(span_text, x, y, colour, bool(style.bold), line.is_annotation)
        return x

    def _draw_text(
        self,
        text: str,
        x: float,
        y: float,
        colour: QColor,
        is_bold: bool = False,
        is_italic: bool = False,
    ) -> float:
        """Draw `text` in the row at `y`, and return the x coordinate of its end."""
        font = self._view.font()
        font.setBold(is_bold)
        font.setItalic(is_italic)
        self._painter.setFont(font)
        self._painter.setPen(colour)
        self._painter.drawText(QPointF(x, y + self._metrics.ascent()), text)
        return x + self._metrics.horizontalAdvance(text)
