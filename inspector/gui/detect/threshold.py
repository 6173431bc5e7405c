"""The score threshold controls: real value, quantized value and histogram slider."""

import numpy as np
from PySide6.QtCore import QRectF, QSignalBlocker, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QPalette, QPen
from PySide6.QtWidgets import QAbstractSlider, QDoubleSpinBox, QSpinBox, QWidget

from inspector.detect import Detections
from inspector.detect.anchors import Anchors
from inspector.detect.thresholds import ThresholdSteps
from inspector.gui.detect.spin_values import show_spin_value
from inspector.gui.session import WindowSession
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import create_column, create_label, create_readout, create_row

_MARGIN_PX = 8


class ScoreHistogram(QAbstractSlider):
    """A slider over the indices of `steps`, drawn as a log-scale histogram of anchor scores."""

    def __init__(self) -> None:
        super().__init__()
        self.steps: ThresholdSteps | None = None
        self.setOrientation(Qt.Orientation.Horizontal)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setFixedHeight(76)
        self.setCursor(Qt.CursorShape.SplitHCursor)
        self.setAccessibleName("Threshold")
        self.setToolTip("Anchors by score, on a logarithmic scale. Drag, or use the arrow keys.")

    def map_score_to_x(self, score: float) -> float:
        return _MARGIN_PX + min(max(score, 0), 1) * (self.width() - 2 * _MARGIN_PX)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.steps:
            score = (event.position().x() - _MARGIN_PX) / (self.width() - 2 * _MARGIN_PX)
            self.setValue(int(np.abs(self.steps.scores - score).argmin()))

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, palette = QPainter(self), self.palette()
        baseline_y = self.height() - painter.fontMetrics().height() - 1
        painter.fillRect(0, 0, self.width(), baseline_y, palette.base())
        painter.setPen(palette.color(QPalette.ColorRole.PlaceholderText))
        axis_rect = QRectF(2, baseline_y, self.width() - 4, self.height() - baseline_y)
        alignments = (
            Qt.AlignmentFlag.AlignLeft,
            Qt.AlignmentFlag.AlignHCenter,
            Qt.AlignmentFlag.AlignRight,
        )
        for text, alignment in zip(("0", "score 0.5", "1"), alignments, strict=True):
            painter.drawText(axis_rect, alignment, text)
        if self.steps is None:
            return
        scores, counts = self.steps.histogram
        threshold, accent = float(self.steps.scores[self.value()]), get_role_colour("accent", self)
        heights = np.log1p(counts) / np.log1p(counts.max(initial=1)) * (baseline_y - 6)
        lefts = np.interp(scores, (0, 1), (self.map_score_to_x(0), self.map_score_to_x(1))) - 1
        bars = [
            QRectF(left, baseline_y - height, 2, height)
            for left, height in zip(lefts.tolist(), heights.tolist(), strict=True)
        ]
        first_passing_index = int(scores.searchsorted(min(threshold, 1)))
        painter.setPen(Qt.PenStyle.NoPen)
        for colour, rectangles in (
            (get_role_colour("plain", self), bars[:first_passing_index]),
            (accent, bars[first_passing_index:]),
        ):
            painter.setBrush(colour)
            painter.drawRects(rectangles)
        painter.setPen(palette.color(QPalette.ColorRole.PlaceholderText))
        painter.drawText(
            self.rect().adjusted(0, 0, -4, 0),
            Qt.AlignmentFlag.AlignRight,
            f"anchors: up to {counts.max(initial=1):,.0f}, log scale",
        )
        x = round(self.map_score_to_x(threshold))
        accent.setAlpha(30)
        painter.fillRect(x, 0, self.width() - x, baseline_y, accent)
        painter.setPen(QPen(palette.text(), 3 if self.hasFocus() else 1))
        painter.drawLine(x, 0, x, baseline_y)
        painter.fillRect(x - 4, 0, 9, 8, palette.text())


class ThresholdControl(QWidget):
    def __init__(self, session: WindowSession) -> None:
        super().__init__()
        self._session = session
        self._anchors: Anchors | None = None
        self.histogram = ScoreHistogram()
        self.value = QDoubleSpinBox(decimals=3, maximum=1, singleStep=0.05)
        self.code = QSpinBox()
        self.value.setKeyboardTracking(False)
        self.code.setKeyboardTracking(False)
        self.value.setAccessibleName("Threshold")
        self.code.setAccessibleName("Quantized threshold")
        self.code.setToolTip("The lowest quantized score that passes, as the board compares it")
        self._code_label, self.score_label = create_label("quantized"), create_readout()
        heading = create_row(
            create_label("Threshold", bold=True), self.value, self._code_label, self.code
        )
        self.score_label.setMinimumWidth(self.fontMetrics().horizontalAdvance("unreachable"))
        heading.addWidget(self.score_label, 1)
        self.setLayout(create_column(heading, self.histogram))
        self.value.valueChanged.connect(self._set_conf)
        self.code.valueChanged.connect(self._set_code)
        self.histogram.valueChanged.connect(self._set_step)

    def step_by(self, step_count: int) -> None:
        self.histogram.setValue(self.histogram.value() + step_count)

    def show_detections(self, detections: Detections) -> None:
        with QSignalBlocker(self.value), QSignalBlocker(self.code), QSignalBlocker(self.histogram):
            if detections.anchors is not self._anchors:
                self._anchors = detections.anchors
                self._show_steps(ThresholdSteps.from_anchors(detections.anchors))
            steps = self.histogram.steps
            assert steps
            step, conf = steps.find_step(detections), detections.pipeline.postprocess.conf
            self.histogram.setValue(step)
            show_spin_value(self.value, conf)
            if steps.codes is not None:
                show_spin_value(self.code, int(steps.codes[step]))
        score = steps.scores[step]
        is_reachable = detections.above_threshold_count or score >= conf - 1e-7
        text = f"= {score:.4f}" if steps.codes is not None else "no 8-bit score"
        self.score_label.setText(text if is_reachable else "unreachable")

    def _show_steps(self, steps: ThresholdSteps) -> None:
        self.histogram.steps = steps
        self.histogram.setRange(0, len(steps.scores) - 1)
        self.histogram.update()
        self.code.setVisible(steps.codes is not None)
        self._code_label.setVisible(steps.codes is not None)
        if steps.codes is not None:
            code_range = int(steps.codes[0]), int(steps.codes[-1])
            if code_range != (self.code.minimum(), self.code.maximum()):  # it resets typed text
                self.code.setRange(*code_range)

    def _set_conf(self, conf: float) -> None:
        self._session.edit_settings({"postprocess.conf": conf})

    def _set_step(self, step: int) -> None:
        if self.histogram.steps:
            self._set_conf(self.histogram.steps.compute_conf(step))

    def _set_code(self, code: int) -> None:
        steps = self.histogram.steps
        if steps and steps.codes is not None:
            self._set_step(int(steps.codes.searchsorted(code)))
