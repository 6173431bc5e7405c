"""A clip's waveform, with the model's input window."""

import numpy as np
from PySide6.QtCore import QSignalBlocker, Signal

from inspector.core.frame import AudioClip
from inspector.core.tensor import Array
from inspector.gui.plots import ThemedPlot, pg
from inspector.gui.theme import get_role_colour

AXIS_WIDTH_PX = 44
"""The y axis width of every plot over time, so that their x axes align."""

_MAX_POINT_COUNT = 1 << 19


def compute_envelope(clip: AudioClip) -> tuple[Array, Array]:
    """Return the times and samples to plot. A long clip is reduced to a min and max per block."""
    samples, step = clip.samples, 1
    if len(samples) > _MAX_POINT_COUNT:
        step = -(-len(samples) // _MAX_POINT_COUNT)
        starts = np.arange(0, len(samples), 2 * step)
        extremes = [extreme.reduceat(samples, starts) for extreme in (np.minimum, np.maximum)]
        samples = np.stack(extremes, 1).ravel()
    return np.arange(len(samples)) * (step / clip.sample_rate), samples


class Waveform(ThemedPlot):
    """A plot that emits `window_moved` with the start in seconds after the window is dragged."""

    window_moved = Signal(float)

    def __init__(self) -> None:
        super().__init__(left="amplitude")
        self.setAccessibleName("Waveform")
        self.setToolTip("Drag the shaded region to move the model's input window. Scroll to zoom.")
        self.plotItem.getAxis("left").setWidth(AXIS_WIDTH_PX)
        self.plotItem.setMouseEnabled(y=False)
        self.curve = self.plotItem.plot(antialias=False)
        self.curve.setDownsampling(auto=True, method="peak")
        self.curve.setClipToView(True)
        self.input_window = pg.LinearRegionItem()
        for edge in self.input_window.lines:
            edge.setMovable(False)
        self.plotItem.addItem(self.input_window, ignoreBounds=True)
        self.input_window.sigRegionChangeFinished.connect(
            lambda: self.window_moved.emit(float(self.input_window.getRegion()[0]))
        )

    def show_samples(self, times: Array, samples: Array) -> None:
        self.curve.setData(times, samples)
        peak, end = float(np.abs(samples).max()) or 1.0, float(times[-1])
        self.plotItem.setRange(xRange=(0, end), yRange=(-peak, peak), padding=0.02)

    def show_input_window(self, start: float, duration_s: float | None) -> None:
        self.input_window.setVisible(duration_s is not None)
        with QSignalBlocker(self.input_window):
            self.input_window.setRegion((start, start + (duration_s or 0)))
        self.curve.setPen(get_role_colour("plain", self))
        colour = get_role_colour("accent", self)
        for edge in self.input_window.lines:
            edge.setPen(colour)
        for alpha, set_brush in (
            (40, self.input_window.setBrush),
            (70, self.input_window.setHoverBrush),
        ):
            colour.setAlpha(alpha)
            set_brush(pg.mkBrush(colour))
