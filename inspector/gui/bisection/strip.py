"""A bar chart of each layer's fault probability, with the cuts marked below it."""

import math

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QWidget

from inspector.bisection.search import Assessment
from inspector.gui.theme import get_role_colour

STATUS_SEVERITIES = {"exact": "good", "rounding": "good", "suspicious": "unsure", "wrong": "bad"}

_BAR_HEIGHT_PX = 40


class FaultProbabilityStrip(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._assessment: Assessment | None = None
        self._noun = "layer"
        self.setFixedHeight(_BAR_HEIGHT_PX + 16 + self.fontMetrics().height())
        self.setAccessibleName("Fault probability of each layer")
        self.setToolTip("Bars: fault probability. Dots: cuts so far. Line: the next cut.")

    def show_assessment(self, assessment: Assessment, noun: str) -> None:
        self._assessment, self._noun = assessment, noun
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (assessment := self._assessment):
            return
        painter, probabilities = QPainter(self), assessment.probabilities
        bar_width, max_probability = (
            (self.width() - 8) / len(probabilities),
            max(probabilities) or 1,
        )
        painter.fillRect(
            0, 0, self.width(), _BAR_HEIGHT_PX, self.palette().color(QPalette.ColorRole.Base)
        )
        has_excess_error = any(
            STATUS_SEVERITIES[segment.status] != "good" for segment in assessment.segments.values()
        )
        colour = get_role_colour("bad" if has_excess_error else "plain", self)
        colour.setAlpha(255 if assessment.layer is not None else 150)
        for layer, probability in enumerate(probabilities):
            height, left = (
                round((_BAR_HEIGHT_PX - 4) * math.sqrt(probability / max_probability)),
                int(4 + layer * bar_width),
            )
            width = max(int(4 + (layer + 1) * bar_width) - left, 3 * (layer == assessment.layer))
            painter.fillRect(left, _BAR_HEIGHT_PX - height, width, height, colour)

        def get_centre_x(layer: int) -> float:
            return 4 + (layer + 0.5) * bar_width

        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        for segment in sorted(
            assessment.segments.values(), key=lambda segment: segment.error_ratio
        ):
            painter.setBrush(get_role_colour(STATUS_SEVERITIES[segment.status], self))
            painter.drawEllipse(
                QPointF(get_centre_x(segment.layers[-1]), _BAR_HEIGHT_PX + 7), 3.5, 3.5
            )
        for layer in assessment.cut.layers if assessment.cut else ():
            painter.fillRect(
                QRectF(get_centre_x(layer) - 1, 0, 2, _BAR_HEIGHT_PX + 11),
                get_role_colour("accent", self),
            )
        painter.setPen(get_role_colour("plain", self))
        caption_rect = self.rect().adjusted(0, _BAR_HEIGHT_PX + 13, 0, 0)
        painter.drawText(caption_rect, Qt.AlignmentFlag.AlignLeft, f"{self._noun} 0")
        painter.drawText(caption_rect, Qt.AlignmentFlag.AlignHCenter, "fault probability")
        painter.drawText(caption_rect, Qt.AlignmentFlag.AlignRight, str(len(probabilities) - 1))
