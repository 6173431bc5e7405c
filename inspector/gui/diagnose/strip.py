"""The pipeline strip: a button for each stage with its status, and one for each other view."""

from functools import partial

from PySide6.QtCore import QEvent, QRect, QSize, Qt
from PySide6.QtGui import QFont, QFontMetrics, QKeyEvent, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QAbstractButton, QSizePolicy, QWidget

from inspector.diagnose.result import Diagnosis, Stage
from inspector.gui.diagnose.appearance import (
    CHECKING,
    STAGE_TITLES,
    UNCHECKED,
    StatusAppearance,
    get_stage_appearance,
)
from inspector.gui.icons import draw_icon
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import format_tooltip
from inspector.gui.window import Window

_MARGIN_PX = 6
_ARROW_WIDTH_PX = 14
_GROUP_GAP_PX = 17


class NavigationButton(QAbstractButton):
    """An icon, a title and an optional status word. A narrow button drops the text or the icon."""

    def __init__(self, parent: QWidget, title: str, appearance: StatusAppearance) -> None:
        super().__init__(parent)
        self.appearance, self.is_current = appearance, False
        self.setText(title)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)

    @property
    def icon_size(self) -> int:
        return round(1.3 * self.fontMetrics().height())

    def set_current(self, is_current: bool) -> None:
        if is_current != self.is_current:
            self.is_current = is_current
            self.update()

    def set_appearance(self, appearance: StatusAppearance) -> None:
        if appearance != self.appearance:
            self.appearance = appearance
            self.setAccessibleDescription(appearance.word)
            self.update()

    def sizeHint(self) -> QSize:
        """The width of a stage's button does not depend on its status."""
        metrics = self.fontMetrics()
        text_width = (
            metrics.horizontalAdvance(UNCHECKED.word)
            if self.appearance.word
            else QFontMetrics(self._get_title_font()).horizontalAdvance(self.text())
        )
        return QSize(self.icon_size + text_width + 3 * _MARGIN_PX + 2, 2 * metrics.height() + 8)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.click()
        elif event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            event.ignore()  # the strip moves the selection
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, appearance = QPainter(self), self.appearance
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        colour, accent = get_role_colour(appearance.colour_role), get_role_colour("accent")
        is_faulty = appearance.colour_role == "bad"
        fill = get_role_colour("bad" if is_faulty else "accent" if self.is_current else "plain")
        fill.setAlpha(34 * (is_faulty or self.is_current) + 22 * self.underMouse())
        painter.setBrush(fill)
        painter.setPen(
            QPen(accent, 1, Qt.PenStyle.DashLine) if self.hasFocus() else Qt.PenStyle.NoPen
        )
        painter.drawRoundedRect(self.rect().toRectF().adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
        if self.is_current:
            painter.fillRect(_MARGIN_PX, self.height() - 2, self.width() - 12, 2, accent)

        is_narrow = self.width() < self.sizeHint().width() - _MARGIN_PX
        text_area = self.rect().adjusted(_MARGIN_PX, 3, 0, -5)
        if not (is_narrow and appearance.word):
            icon_area = QRect(_MARGIN_PX, 0, self.icon_size, self.height() - 2)
            draw_icon(painter, icon_area, appearance.icon, colour)
            text_area.setLeft(icon_area.right() + _MARGIN_PX)
            if is_narrow:
                return
        if appearance.word:
            painter.setPen(colour)
            painter.drawText(text_area, Qt.AlignmentFlag.AlignBottom, appearance.word)
        painter.setFont(self._get_title_font())
        painter.setPen(self.palette().text().color())
        alignment = Qt.AlignmentFlag.AlignTop if appearance.word else Qt.AlignmentFlag.AlignVCenter
        painter.drawText(text_area, alignment, self.text())

    def _get_title_font(self) -> QFont:
        font = self.font()
        font.setBold(True)
        return font


class PipelineStrip(QWidget):
    """The window's main navigation. A stage's position does not depend on any result."""

    def __init__(self, window: Window) -> None:
        super().__init__()
        self._window = window
        self._selected_stage: Stage | None = None
        self.stage_buttons: dict[Stage, NavigationButton] = {}
        self.view_buttons: dict[str, NavigationButton] = {}
        for stage in Stage:
            self.stage_buttons[stage] = NavigationButton(self, STAGE_TITLES[stage], UNCHECKED)
            self.stage_buttons[stage].clicked.connect(partial(self._open_stage, stage))
        self.setAccessibleName("Pipeline")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        window.stage_selected.connect(self._select_stage)
        window.navigation_changed.connect(self._update_buttons)

    def show_diagnosis(self, diagnosis: Diagnosis | None, is_checking: bool) -> None:
        details = {row.stage: row.detail for row in diagnosis.stages} if diagnosis else {}
        for number, (stage, button) in enumerate(self.stage_buttons.items(), 1):
            pending = CHECKING if is_checking else UNCHECKED
            button.set_appearance(get_stage_appearance(diagnosis, stage) if diagnosis else pending)
            text = f"{button.text()} (Ctrl+{number}). {details.get(stage, '')}"
            button.setToolTip(format_tooltip(text))

    def focus_current_button(self) -> None:
        buttons = self._list_buttons()
        next((button for button in buttons if button.is_current), buttons[0]).setFocus()

    def select_adjacent_view(self, offset: int) -> None:
        """Open the view `offset` buttons after the current one, wrapping around."""
        buttons = self._list_buttons()
        index = next((i for i, button in enumerate(buttons) if button.is_current), 0)
        buttons[(index + offset) % len(buttons)].click()

    def sizeHint(self) -> QSize:
        return QSize(0, self.stage_buttons[Stage.INPUT].sizeHint().height() + _MARGIN_PX + 2)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            buttons, offset = self._list_buttons(), 1 if event.key() == Qt.Key.Key_Right else -1
            index = next((i for i, button in enumerate(buttons) if button.hasFocus()), 0)
            button = buttons[(index + offset) % len(buttons)]
            button.click()
            button.setFocus()
        else:
            event.ignore()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._position_buttons()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.FontChange:
            self.updateGeometry()

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        *others, last = (button.geometry() for button in self.stage_buttons.values())
        for area in others:
            arrow_area = QRect(area.right() + 1, area.top(), _ARROW_WIDTH_PX, area.height())
            draw_icon(painter, arrow_area, "chevron-right", get_role_colour("plain"))
        if len(self._list_buttons()) > len(Stage):
            x = last.right() + _GROUP_GAP_PX // 2
            painter.fillRect(x, last.top() + 6, 1, last.height() - 12, self.palette().mid())

    def _list_buttons(self) -> list[NavigationButton]:
        views = [button for button in self.view_buttons.values() if not button.isHidden()]
        return [*self.stage_buttons.values(), *views]

    def _open_stage(self, stage: Stage) -> None:
        self._window.show_stage(stage)

    def _open_view(self, tab_id: str) -> None:
        self._window.show_tab(tab_id)

    def _select_stage(self, stage: Stage) -> None:
        self._selected_stage = stage
        self._update_buttons()

    def _update_buttons(self) -> None:
        window = self._window
        current_tab_id = None if window.is_start_page_current else window.current_tab_id
        stage_tabs = {stage: window.find_stage_tab(stage) for stage in Stage}
        stages = [
            stage for stage, tab_id in stage_tabs.items() if tab_id and tab_id == current_tab_id
        ]
        if self._selected_stage not in stages:
            self._selected_stage = next(iter(stages), None)
        for stage, button in self.stage_buttons.items():
            button.set_current(stage is self._selected_stage)
        for tab_id, tab in window.tab_descriptions.items():
            is_listed = window.is_tab_visible(tab_id) and tab_id not in stage_tabs.values()
            if is_listed and tab_id not in self.view_buttons:
                button = NavigationButton(self, tab.title, StatusAppearance("", tab.icon, "accent"))
                button.setToolTip(tab.title)
                button.clicked.connect(partial(self._open_view, tab_id))
                self.view_buttons[tab_id] = button
            if view_button := self.view_buttons.get(tab_id):
                view_button.setVisible(is_listed)
                view_button.set_current(tab_id == current_tab_id)
        self._position_buttons()

    def _position_buttons(self) -> None:
        """Without enough width, view buttons lose their titles first, and then stages shrink."""
        views = self._list_buttons()[len(Stage) :]
        sample = self.stage_buttons[Stage.INPUT]
        size, icon_width = sample.sizeHint(), sample.icon_size + 2 * _MARGIN_PX
        free_width = self.width() - 2 * _MARGIN_PX - _GROUP_GAP_PX - len(views) * icon_width
        pitch = min(size.width() + _ARROW_WIDTH_PX, free_width // len(Stage))
        free_width -= pitch * len(Stage) - _ARROW_WIDTH_PX
        x = _MARGIN_PX
        for button in self.stage_buttons.values():
            button.setGeometry(x, 4, pitch - _ARROW_WIDTH_PX, size.height())
            x += pitch
        x += _GROUP_GAP_PX - _ARROW_WIDTH_PX
        for button in views:
            title_width = button.sizeHint().width() - icon_width
            width = icon_width + (title_width if title_width <= free_width else 0)
            free_width -= width - icon_width
            button.setGeometry(x, 4, width, size.height())
            x += width
        self.update()
