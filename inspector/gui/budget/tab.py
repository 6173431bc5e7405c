"""The Budget tab's layout: a row of metric tiles above the selected metric's pane."""

from typing import Any

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QFont, QPainter, QPaintEvent, QPalette, QPen
from PySide6.QtWidgets import QAbstractButton, QSizePolicy, QStackedWidget

from inspector.budget.case_reports import TimingCache
from inspector.budget.report import BudgetMetric
from inspector.gui.budget.charts import get_translucent_colour
from inspector.gui.budget.energy import EnergyPane
from inspector.gui.budget.firmware import FirmwarePane
from inspector.gui.budget.network import CostPane, QuantizationPane
from inspector.gui.budget.pane import BudgetPane
from inspector.gui.budget.sending import SendingPane
from inspector.gui.budget.timing import TimePane
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import AnalysisView, create_column, create_row, format_tooltip
from inspector.gui.window import Window

_MARGIN_PX = 9
_VALUE_FONT_SCALE = 1.45


class MetricTile(QAbstractButton):
    def __init__(self, title: str) -> None:
        super().__init__()
        self.budget_metric = BudgetMetric(title, "", "")
        self.setCheckable(True)
        self.setAutoExclusive(True)
        self.setAccessibleName(title)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def show_metric(self, metric: BudgetMetric) -> None:
        self.budget_metric = metric
        description = ", ".join(
            filter(None, (metric.value, metric.detail, "fails" * metric.failed))
        )
        self.setAccessibleDescription(description)
        self.setToolTip(format_tooltip(description))
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(120, round((2 + _VALUE_FONT_SCALE) * self.fontMetrics().height()) + 14)

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, metric, colour = QPainter(self), self.budget_metric, self.palette().color
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        is_selected = self.isChecked()
        border_colour = (
            get_role_colour("accent", self) if is_selected else colour(QPalette.ColorRole.Mid)
        )
        outline = self.rect().toRectF().adjusted(1, 1, -1, -1)
        has_keyboard_focus = self.window().testAttribute(Qt.WidgetAttribute.WA_KeyboardFocusChange)
        style = (
            Qt.PenStyle.DashLine
            if self.hasFocus() and has_keyboard_focus
            else Qt.PenStyle.SolidLine
        )
        painter.setPen(QPen(border_colour, 1 + is_selected, style))
        painter.setBrush(
            colour(QPalette.ColorRole.Base if metric.value else QPalette.ColorRole.Window)
        )
        painter.drawRoundedRect(outline, 6, 6)
        text_colour, muted = (
            colour(QPalette.ColorRole.Text),
            colour(QPalette.ColorRole.PlaceholderText),
        )
        if metric.failed:
            text_colour = get_role_colour("bad", self)
            painter.setBrush(get_translucent_colour("bad", 36))
            painter.drawRoundedRect(outline, 6, 6)

        value_font = QFont(self.font())
        value_font.setBold(True)
        value_font.setPointSizeF(value_font.pointSizeF() * _VALUE_FONT_SCALE)
        top, width = 7, self.width() - 2 * _MARGIN_PX
        for text, font, pen in (
            (
                metric.title + (" · fails" if metric.failed else ""),
                self.font(),
                text_colour if metric.failed else muted,
            ),
            (metric.value or "–", value_font, text_colour if metric.value else muted),
            (metric.detail, self.font(), muted),
        ):
            painter.setFont(font)
            painter.setPen(pen)
            metrics = painter.fontMetrics()
            elided_text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, width)
            painter.drawText(_MARGIN_PX, top + metrics.ascent(), elided_text)
            top += metrics.height()


class BudgetTab(AnalysisView):
    def __init__(self, window: Window) -> None:
        super().__init__(window.session)
        timing_cache = TimingCache()
        self.panes: list[BudgetPane[Any]] = [
            FirmwarePane(window),
            CostPane(window),
            QuantizationPane(window),
            TimePane(window, timing_cache),
            EnergyPane(window, timing_cache),
            SendingPane(window, timing_cache),
        ]
        self.tiles: dict[str, MetricTile] = {}
        self._pane_by_title = {title: pane for pane in self.panes for title in pane.LIMITS}
        self._stack = QStackedWidget()
        for pane in self.panes:
            self._stack.addWidget(pane)
            pane.changed.connect(self._show_metrics)
        for title in self._pane_by_title:
            self.tiles[title] = tile = MetricTile(title)
            tile.toggled.connect(self._show_selected_pane)
            tile.clicked.connect(self._pane_by_title[title].retry_if_failed)
        layout = create_column(create_row(*self.tiles.values()), self._stack, margin=6)
        layout.setSpacing(8)
        layout.setStretch(1, 1)
        self.setLayout(layout)

    @property
    def pane(self) -> BudgetPane[Any]:
        return self._pane_by_title[self._selected_title or "Battery"]

    @property
    def _selected_title(self) -> str | None:
        return next((title for title, tile in self.tiles.items() if tile.isChecked()), None)

    def refresh(self) -> None:
        if self._selected_title is None:
            inputs = self.session.case.inputs
            default_title = (
                "Flash" if inputs.get_files("elf") else "Arena" if inputs.model else "Battery"
            )
            self.tiles[default_title].setChecked(True)
        for pane in self.panes:
            pane.update_result()
        self.pane.show_result()

    def _show_selected_pane(self, checked: bool) -> None:
        if checked and (title := self._selected_title):
            self._stack.setCurrentWidget(self.pane)
            self.pane.select_metric(title)

    def _show_metrics(self) -> None:
        for pane in self.panes:
            for metric in pane.metrics:
                self.tiles[metric.title].show_metric(metric)
