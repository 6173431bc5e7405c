"""The bar that steps through a lesson by setting the window's controls."""

from collections.abc import Sequence
from itertools import pairwise

from PySide6.QtCore import QEvent, QObject, QPoint, QRect, Qt
from PySide6.QtGui import QFontDatabase, QKeySequence, QPainter, QPaintEvent, QPen, QShortcut
from PySide6.QtWidgets import QWidget

from inspector.demo.lessons import LESSONS, Lesson
from inspector.demo.lessons.step import LessonStep
from inspector.gui.compare.tab import LayersTab
from inspector.gui.demo.dock_hider import DockHider
from inspector.gui.demo.live_steps import LiveLessonController
from inspector.gui.detect.tab import BoxesTab
from inspector.gui.diagnose.bar import VerdictBar
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import Banner, create_button, create_label, create_tool_button
from inspector.gui.window import Window

_FONT_SCALE = 1.25


class _FocusOutline(QWidget):
    """An outline around the control that a step refers to. It is transparent to mouse events."""

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.target: QWidget | None = None
        self.hide()

    def set_target(self, target: QWidget | None) -> None:
        if self.target:
            self.target.removeEventFilter(self)
        self.target = target
        if target:
            target.installEventFilter(self)
        self._update_geometry()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        event_types = QEvent.Type
        if event.type() in (
            event_types.Paint,
            event_types.Resize,
            event_types.Move,
            event_types.Show,
            event_types.Hide,
        ):
            self._update_geometry()
        return False

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(get_role_colour("accent", self), 3))
        painter.drawRoundedRect(self.rect().adjusted(2, 2, -2, -2), 5, 5)

    def _update_geometry(self) -> None:
        self.setVisible(bool(self.target and self.target.isVisible()))
        if self.target:
            corner = self.target.mapTo(self.window(), QPoint())
            outline = QRect(corner, self.target.size()).adjusted(-4, -4, 4, 4)
            self.setGeometry(outline & self.window().rect())
            self.raise_()


class LessonBar(Banner):
    def __init__(self, window: Window) -> None:
        super().__init__()
        self._window, self._session = window, window.session
        self.steps: Sequence[LessonStep] = ()
        self.step_index = 0
        self.lesson: Lesson | None = None
        self._pending_step: LessonStep | None = None
        self._is_opening_case = False
        self._is_ended = False
        self._live_steps = LiveLessonController(window)
        (self._verdict_bar,) = window.findChildren(VerdictBar)
        (self._dock_hider,) = window.findChildren(DockHider)
        self.outline = _FocusOutline(window)
        self.heading, self.counter = create_label(muted=True), create_label(muted=True)
        self.text_layout.insertWidget(0, self.heading)
        self.source_label = create_label()
        self.text_layout.addWidget(self.source_label)
        self.back_button = create_button(
            "Back", lambda: self._request_step(self.step_index - 1), "Page Up"
        )
        self.next_button = create_button(
            "Next", lambda: self._request_step(self.step_index + 1), "Page Down"
        )
        for widget in (self.counter, self.back_button, self.next_button):
            self.button_layout.addWidget(widget)
        self.button_layout.addWidget(create_tool_button("✕", self.end_lesson, "End the lesson"))
        self.button_layout.setAlignment(Qt.AlignmentFlag.AlignTop)
        # These are the keys that a presenter's remote control sends.
        QShortcut(QKeySequence("PgDown"), self, self.next_button.click)
        QShortcut(QKeySequence("PgUp"), self, self.back_button.click)
        window.header.insertWidget(0, self)  # above the verdict, so that Next never moves
        self.text_label.installEventFilter(self)
        self._session.opened.connect(self._on_case_opened)
        window.closing.connect(lambda: self._dock_hider.release_docks(self))
        window.jobs.busy_changed.connect(self._apply_pending_step)
        self._scale_font()

    def start_lesson(self, lesson: Lesson, step_index: int = 0) -> None:
        def show_lesson(steps: Sequence[LessonStep]) -> None:
            if self._is_ended:
                return
            self.steps, self.lesson = steps, lesson
            self.show_step(min(step_index, len(steps) - 1))
            self.next_button.setFocus()

        self._is_ended = False
        self._window.load_replacement_case(lesson.build_steps, show_lesson)

    def _request_step(self, step_index: int) -> None:
        """Show a step, after confirming that the open case's unsaved notes may be discarded."""
        if self._window.confirm_close_case():
            self.show_step(step_index)

    def show_step(self, step_index: int) -> None:
        """Show step `step_index`. An index past the last step starts the next lesson."""
        assert self.lesson
        next_lesson = dict(pairwise(LESSONS.values())).get(self.lesson)
        if step_index >= len(self.steps):
            if next_lesson:
                self.start_lesson(next_lesson)
            else:
                self.end_lesson()
            return
        self.step_index, step = step_index, self.steps[step_index]
        self.show_message(step.text, "accent")
        self.source_label.setText(step.source_code)
        self.source_label.setVisible(bool(step.source_code))
        self.counter.setText(f"{step_index + 1} / {len(self.steps)}")
        self.back_button.setEnabled(step_index > 0)
        last_step_label = "Next lesson" if next_lesson else "Finish"
        self.next_button.setText("Next" if step_index + 1 < len(self.steps) else last_step_label)
        self.heading.setText(self.lesson.title)
        self._fit_caption_height()
        self.outline.set_target(None)
        self._verdict_bar.set_suppressed(not step.shows_verdict)
        if not self._live_steps.prepare_step(step):
            self._is_opening_case = True
            self._session.open_case(step.case, is_example=True)
            self._is_opening_case = False
        self._pending_step = step
        self._apply_pending_step()

    def end_lesson(self) -> None:
        """Hide the bar. The last step's case stays open."""
        self._pending_step = None
        self._is_ended = True
        self._live_steps.stop()
        self.outline.set_target(None)
        self._verdict_bar.set_suppressed(False)
        self._dock_hider.release_docks(self)
        self.hide()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.FontChange:
            self._scale_font()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._fit_caption_height()
        return False

    def _fit_caption_height(self) -> None:
        """The header is in a toolbar, whose layout ignores a label's `heightForWidth`."""
        label = self.text_label
        text_rect = label.fontMetrics().boundingRect(
            QRect(0, 0, label.width(), 0), Qt.TextFlag.TextWordWrap, label.text()
        )
        label.setFixedHeight(text_rect.height())

    def _scale_font(self) -> None:
        font = self.font()
        font.setPointSizeF(font.pointSizeF() * _FONT_SCALE)
        self.text_label.setFont(font)
        source_font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
        source_font.setPointSizeF(self.font().pointSizeF())
        self.source_label.setFont(source_font)
        self._fit_caption_height()

    def _on_case_opened(self) -> None:
        if not self._is_opening_case and not self.isHidden():
            self.end_lesson()

    def _apply_pending_step(self) -> None:
        step = self._pending_step
        if step is None or self._window.jobs.is_busy:
            return
        self._pending_step = None
        self._dock_hider.hide_docks(self)
        tab = self._window.show_tab(step.tab_id)
        if step.shows_all_layers and self._window.jobs.is_busy:
            self._pending_step = step  # that page appears when the comparison has finished
            return
        targets: dict[str | None, QWidget | None] = {"verdict": self._verdict_bar}
        if isinstance(tab, BoxesTab):
            self._set_controls(tab, step)
            targets |= {
                "canvas": tab.canvas,
                "trace": tab.trace_pane,
                "table": tab.table,
                "threshold": tab.threshold,
                "nms": tab.nms,
                "stages": tab.stage_bar,
                "playback": tab.stage_bar.playback_controls,
            }
        elif isinstance(tab, LayersTab):
            page = tab.overview_page if step.shows_all_layers else tab.values_page
            tab.pages.setCurrentWidget(page)
        if step.show_finding:
            self._verdict_bar.show_finding()
        self._live_steps.run_step(step)
        self.outline.set_target(targets.get(step.focus))

    def _set_controls(self, tab: BoxesTab, step: LessonStep) -> None:
        tab.stage_bar.stage_buttons[step.stage].click()
        if step.nms_step is not None:
            tab.stage_bar.slider.setValue(step.nms_step)
        tab.class_filter.select_value(None)
        tab.heat_map_selector.select_value(step.heat_map_grid)
        tab.nms.alternative.select_value(step.alternative)
        tab.canvas.fit_to_view()
        tab.set_query_point(step.point)
        self._session.select_anchor(step.anchor)
