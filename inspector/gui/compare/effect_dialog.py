"""The dialog that shows one layer's effect on the detections."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from inspector.case.analysis import Analysis
from inspector.case.background import create_background
from inspector.gui.detect import overlays
from inspector.gui.detect.canvas import BoxCanvas
from inspector.gui.widgets import create_button, create_column, create_label, create_row


class LayerEffectDialog(QDialog):
    """Shows how the boxes change when one layer's output is replaced with the board's."""

    def __init__(self, parent: QWidget, analysis: Analysis, summary: str) -> None:
        super().__init__(parent)
        self.setWindowTitle("Effect on detections")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.summary, self.canvas = create_label(summary, wrap=True), BoxCanvas()
        legend = create_label(
            "Solid: the reference's boxes. Dashed: with the board's layer.", muted=True
        )
        self.canvas.show_background(create_background(analysis))
        if analysis.detections:
            reference_groups = overlays.iter_stage_groups(analysis.detections, "kept", None)
            self.canvas.show_box_groups(
                [*reference_groups, *overlays.iter_board_groups(analysis, None)]
            )
        footer = create_row(legend, None, create_button("Close", self.close))
        self.setLayout(create_column(self.summary, self.canvas, footer, margin=10))
        self.resize(720, 620)
