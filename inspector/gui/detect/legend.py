"""The legend of the paired boxes, whose check boxes filter them by outcome."""

import numpy as np
from PySide6.QtCore import QSize, Signal
from PySide6.QtGui import QColor, QIcon, QPainter, QPixmap
from PySide6.QtWidgets import QCheckBox, QLabel, QWidget

from inspector.case.background import BLANK_GREY_LEVEL
from inspector.case.box_pairing import BoxPairing, PairOutcome
from inspector.gui.detect.overlay_item import draw_boxes
from inspector.gui.widgets import create_row
from inspector.report.overlay import OUTCOME_MARKS, REFERENCE_MARK, LegendMark

_MARK_SIZE = (32, 22)
_TOOLTIPS = {
    PairOutcome.SAME: "The board's boxes that equal the reference's",
    PairOutcome.DIFFERENT: "The board's boxes with another position, size, score or class",
    PairOutcome.MISSED: "The reference's boxes that the board lacks",
    PairOutcome.EXTRA: "The board's boxes that the reference lacks",
}


def _create_mark_pixmap(mark: LegendMark) -> QPixmap:
    width, height = _MARK_SIZE
    pixmap = QPixmap(width, height)
    pixmap.fill(QColor(*[BLANK_GREY_LEVEL] * 3))
    with QPainter(pixmap) as painter:
        draw_boxes(painter, np.array([[5, 5, width - 5, height - 5]]), mark, _MARK_SIZE, 3)
    return pixmap


class PairLegend(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        reference_mark = QLabel()
        reference_mark.setPixmap(_create_mark_pixmap(REFERENCE_MARK))
        layout = create_row(reference_mark, "reference")
        self.checkboxes = {outcome: QCheckBox() for outcome in PairOutcome}
        for outcome, checkbox in self.checkboxes.items():
            checkbox.setIcon(QIcon(_create_mark_pixmap(OUTCOME_MARKS[outcome])))
            checkbox.setIconSize(QSize(*_MARK_SIZE))
            checkbox.setChecked(True)
            checkbox.setToolTip(f"{_TOOLTIPS[outcome]}. Clear to hide them.")
            checkbox.toggled.connect(self.changed)
            layout.addSpacing(14)
            layout.addWidget(checkbox)
        layout.addStretch(1)
        self.setLayout(layout)
        self.setMinimumWidth(1)  # large type must not widen the window

    def is_outcome_shown(self, outcome: PairOutcome) -> bool:
        return self.checkboxes[outcome].isChecked()

    def show_counts(self, pairing: BoxPairing) -> None:
        for outcome, count in pairing.count_outcomes().items():
            self.checkboxes[outcome].setText(f"{count} {outcome}")
