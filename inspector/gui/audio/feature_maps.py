"""Reference and board features side by side, with time along x and the lowest band at y = 0."""

import numpy as np
from PySide6.QtWidgets import QWidget

from inspector.audio.analysis import FeatureComparison
from inspector.gui.array_view import LinkedArrayViews
from inspector.gui.widgets import Banner, create_column, create_readout

_TITLES = ("Reference features", "Board features", "Board − reference")
_UNLIMITED_HEIGHT_PX = (1 << 24) - 1


class FeatureMaps(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.verdict = Banner()
        self.maps = LinkedArrayViews(_TITLES)
        self.readout = create_readout()
        self.maps.set_square_pixels(False)
        self.maps.setMinimumHeight(130)
        self.maps.hovered.connect(self._on_hover)
        layout = create_column(self.verdict, self.maps, self.readout)
        layout.setStretch(1, 1)
        self.setLayout(layout)

    def show_error(self, message: str) -> None:
        self.verdict.show_message(message)
        self.maps.hide()
        self.readout.hide()
        self.setMaximumHeight(3 * self.fontMetrics().height())

    def show_features(self, features: FeatureComparison) -> None:
        reference, board_values, valid = (
            None if array is None else array.T[::-1]
            for array in (features.reference, features.board, features.valid)
        )
        available = [
            np.nan_to_num(array) for array in (reference, board_values) if array is not None
        ]
        if not available:
            self.show_error("Add a clip, or the board's input tensor.")
            return
        levels = float(min(map(np.min, available))), float(max(map(np.max, available)))
        reference_plane, board_plane, difference_plane = self.maps.views
        reference_plane.show_values(reference, levels)
        board_plane.show_values(board_values, levels, valid)
        difference, max_difference = None, 1.0
        if reference is not None and board_values is not None:
            difference = np.nan_to_num(
                board_values.astype(np.result_type(board_values, np.int32)) - reference
            )
            max_difference = (
                float(np.abs(difference if valid is None else difference[valid]).max()) or 1.0
            )
        difference_plane.show_values(
            difference, (-max_difference, max_difference), valid, signed=True
        )
        for pane, values in zip(
            self.maps.panes, (reference, board_values, difference), strict=True
        ):
            pane.setVisible(values is not None)
        self.maps.show()
        self.readout.setText("Time runs to the right, and the first feature is at the bottom.")
        self.readout.show()
        self.setMaximumHeight(_UNLIMITED_HEIGHT_PX)
        if check := features.check:
            severity = "bad" if check.status == "faulty" else "good"
            self.verdict.show_message(f"{check.message} {check.fix}", severity)
        else:
            missing_input = "the clip" if reference is None else "the board's input tensor"
            self.verdict.show_message(
                f"Add {missing_input} to compare the board's features with the reference."
            )

    def _on_hover(self, y: int, x: int) -> None:
        pairs = zip(("reference", "board"), self.maps.views, strict=False)
        visible = [(name, plane.values) for name, plane in pairs if plane.values.size]
        values_text = ", ".join(f"{name} {values[y, x]:.4g}" for name, values in visible)
        self.readout.setText(f"frame {x}, feature {len(visible[0][1]) - 1 - y}: {values_text}")
