"""The Input tab: the expected input, the board's input and their difference, as images."""

import numpy as np
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout

from inspector.case.analysis import Analysis
from inspector.core.tensor import Array
from inspector.gui.array_view import LinkedArrayViews
from inspector.gui.keyed_job import KeyedJob
from inspector.gui.session import WindowSession
from inspector.gui.tensors.axes_view import AxesArrayView, ColourScale
from inspector.gui.widgets import AnalysisView, create_column, create_label, create_readout
from inspector.preprocess.image import convert_input_to_pixels, fit_pixels

_TITLES = ("Expected", "The board's input", "Difference")
_DIFFERENCE_UNIT = "largest channel difference (levels of 255)"


class InputTab(AnalysisView):
    def __init__(self, session: WindowSession) -> None:
        super().__init__(session)
        self.array_views = LinkedArrayViews(_TITLES, AxesArrayView)
        self._views = [view for view in self.array_views.views if isinstance(view, AxesArrayView)]
        for view in self._views:
            view.set_axes("x (input pixels)", "y (input pixels)")
        self.summary, self.readout = create_label(wrap=True), create_readout()
        self._actual: Array | None = None
        self._actual_title = _TITLES[1]
        self._job = KeyedJob(session.jobs, "input", self._show_comparison, self.summary.setText)
        self.array_views.hovered.connect(self._show_pixel_values)
        layout = create_column(self.summary, self.array_views, self.readout, margin=6)
        layout.setStretch(1, 1)
        self.setLayout(layout)

    def refresh(self) -> None:
        analysis = self.session.analysis
        if self._job.update_key(_get_content_key(analysis)):
            self.show_input(analysis.board_input, _TITLES[1])

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Widen the last pane by its colour bar, so that the three images have one size."""
        bar_width, layout = self._views[2].colour_bar_width, self.array_views.layout()
        assert isinstance(layout, QBoxLayout)
        pane_width = max((self.width() - bar_width) // 3, 1)
        for index, width in enumerate((pane_width, pane_width, pane_width + bar_width)):
            layout.setStretch(index, width)

    def show_input(self, actual: Array | None, title: str) -> None:
        """Compare `actual`, [height, width, 3] RGB at the input size, with the expected input.

        It stays displayed until the frame or the input settings change.
        """
        analysis = self.session.analysis
        self._actual, self._actual_title = actual, title
        self._job.update_key(_get_content_key(analysis))
        self._job.submit(lambda _: _compute_expected_pixels(analysis))

    def _show_comparison(self, expected: Array | None) -> None:
        actual = self._actual
        settings, abs_errors = self.session.analysis.pipeline.input, None
        text = (
            f"Expected: the image with fit {settings.fit}, resize {settings.resize} and "
            f"channels {settings.channels.upper()}. "
        )
        if expected is None:
            text = "Add the image to see the expected input beside this one."
        elif actual is None:
            text += "Add the board's input tensor to see it beside this one."
        else:
            abs_errors = np.abs(expected.astype(np.int16) - actual).max(axis=2)
            text += (
                f"{(abs_errors > 0).mean():.1%} of the pixels differ, by up to {abs_errors.max()}."
                if abs_errors.any()
                else "Every pixel is equal."
            )
        self.summary.setText(text)
        self.array_views.titles[1].setText(self._actual_title)
        for pane, values in zip(
            self.array_views.panes, (expected, actual, abs_errors), strict=True
        ):
            pane.setVisible(values is not None)
        self._views[0].show_image(expected)
        self._views[1].show_image(actual)
        if abs_errors is None:
            self._views[2].show_image(None)
        else:
            scale = ColourScale(0, max(int(abs_errors.max()), 5))
            self._views[2].show_heat_map(abs_errors, abs_errors, scale, _DIFFERENCE_UNIT)

    def _show_pixel_values(self, y: int, x: int) -> None:
        pairs = zip(("expected", "board"), self.array_views.views, strict=False)
        descriptions = [
            f"{name} RGB {view.values[y, x].tolist()}" for name, view in pairs if view.values.size
        ]
        self.readout.setText(f"x {x}, y {y}: {', '.join(descriptions)}")


def _get_content_key(analysis: Analysis) -> object:
    return analysis.frame, analysis.pipeline.input


def _compute_expected_pixels(analysis: Analysis) -> Array | None:
    image = analysis.frame.image
    model = analysis.case.inputs.model
    settings = analysis.pipeline.input
    if image is None or analysis.input_size is None:
        return None
    if model is None:
        return fit_pixels(image.pixels, analysis.input_size, settings)
    array = analysis.compute_input()
    return (
        None
        if array is None
        else convert_input_to_pixels(array, model.signature.inputs[0], settings)
    )
