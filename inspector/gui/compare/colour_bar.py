"""A horizontal colour bar with three labels."""

from collections.abc import Sequence

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QLinearGradient, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

_MAX_BAR_WIDTH = 360


class ColourBar(QWidget):
    """`labels` are the texts at the low end, the middle and the high end."""

    def __init__(self, colours: Sequence[str | QColor]) -> None:
        super().__init__()
        self._colours, self.labels = colours, ("", "", "")
        self.setFixedHeight(self.fontMetrics().height() + 12)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def set_labels(self, low: str, middle: str, high: str) -> None:
        self.labels = low, middle, high
        self.setAccessibleName(f"Colour bar: {low}, {middle}, {high}")
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        width = min(self.width() - 8, _MAX_BAR_WIDTH)
        bar = QRectF((self.width() - width) // 2, 1, width, 9)
        gradient = QLinearGradient(bar.topLeft(), bar.topRight())
        for index, colour in enumerate(self._colours):
            gradient.setColorAt(index / (len(self._colours) - 1), QColor(colour))
        text_area = QRectF(bar.left(), bar.bottom() + 1, width, self.fontMetrics().height())
        flag = Qt.AlignmentFlag
        with QPainter(self) as painter:
            painter.setPen(self.palette().mid().color())
            painter.setBrush(gradient)
            painter.drawRect(bar)
            painter.setPen(self.palette().placeholderText().color())
            alignments = flag.AlignLeft, flag.AlignHCenter, flag.AlignRight
            for alignment, text in zip(alignments, self.labels, strict=True):
                painter.drawText(text_area, alignment, text)
