"""Top views of one stage: the reference output, the board's output and their differences."""

import numpy as np
from PySide6.QtWidgets import QWidget

from inspector.gui.array_view import LinkedArrayViews
from inspector.gui.widgets import create_column, create_readout, create_row
from inspector.lidar.maps import TopView

_TITLES = ("Reference", "Board", "Differences")


class StageMaps(QWidget):
    def __init__(self, left_widget: QWidget) -> None:
        """Place `left_widget` to the left of the maps, with the same size as each map."""
        super().__init__()
        self.view: TopView | None = None
        self.maps, self.readout = LinkedArrayViews(_TITLES), create_readout()
        for plane in self.maps.views:
            plane.view_box.invertY(False)
        self.maps.hovered.connect(self._on_hover)
        self._maps_layout = create_row(left_widget, self.maps)
        self._maps_layout.setStretch(0, 1)
        layout = create_column(self._maps_layout, self.readout)
        layout.setStretch(0, 1)
        self.setLayout(layout)

    def show_view(self, view: TopView) -> None:
        self.view = view
        available = [array for array in (view.reference, view.board) if array is not None]
        # Cells near the sensor have much larger values, so the maximum would leave the rest dark.
        positive_values = np.concatenate([[0], *(array[array > 0] for array in available)])
        max_level = float(np.percentile(positive_values, 90))
        reference, board, differences = self.maps.views
        reference.show_values(view.reference, (0, max_level))
        board.show_values(view.board, (0, max_level))
        differences.show_values(view.differences, (-1, 1), signed=True)
        cell_count = 0 if view.differences is None else np.count_nonzero(view.differences)
        titles = (
            f"Reference: {view.value_label}",
            f"Board: {view.value_label}",
            f"{cell_count:,} cells differ",
        )
        for index, values in enumerate((view.reference, view.board, view.differences)):
            self.maps.titles[index].setText(titles[index])
            self.maps.panes[index].setVisible(values is not None)
        self._maps_layout.setStretch(1, max(len(available) + (view.differences is not None), 1))
        self.readout.clear()

    def _on_hover(self, y: int, x: int) -> None:
        if view := self.view:
            position_text = f"cell x {x}, y {y}"
            if view.corner:
                metres = np.add(view.corner, np.multiply(view.cell, (x + 0.5, y + 0.5)))
                position_text += f" ({metres[0]:.2f} m, {metres[1]:.2f} m)"
            pairs = (
                ("reference", view.reference),
                ("board", view.board),
                (view.difference_label, view.differences),
            )
            value_texts = [
                f"{name} {values[y, x]:g}" for name, values in pairs if values is not None
            ]
            self.readout.setText(f"{position_text}: {', '.join(value_texts)}")
