"""The frame slider, the frame's status, and plots of latency and box count."""

from typing import Any

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QCheckBox, QSlider, QWidget

from inspector.gui.live.controller import STATUS_SEVERITIES, STATUS_SYMBOLS, LiveController
from inspector.gui.live.elided_label import ElidedLabel
from inspector.gui.plots import ThemedPlot, pg
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import (
    create_column,
    create_row,
)
from inspector.live.latency import describe_latency, scale_latencies

_PLOTTED_FRAME_COUNT = 300


class _FrameSeriesPlot(ThemedPlot):
    """Plots one value per frame and marks the frames with a problem. A click shows a frame."""

    def __init__(self, live: LiveController) -> None:
        super().__init__()
        self._live = live
        self.curve = self.plotItem.plot(connect="finite", antialias=False)
        self._markers = pg.ScatterPlotItem(size=6, pen=None)
        self._cursor = pg.InfiniteLine()
        self.plotItem.addItem(self._markers, ignoreBounds=True)
        self.plotItem.addItem(self._cursor, ignoreBounds=True)
        self.plotItem.setMouseEnabled(False, False)
        self.plotItem.getAxis("left").setWidth(38)
        self.setMinimumSize(120, 50)
        self.scene().sigMouseClicked.connect(self._on_click)

    def show_values(
        self, frames: range, values: Any, statuses: list[str], current_index: int
    ) -> None:
        finite_values = values[np.isfinite(values)]
        self.curve.setData(np.array(frames) + 1, values, pen=get_role_colour("accent", self))
        flagged_indices = [
            index for index, status in enumerate(statuses) if status in STATUS_SEVERITIES
        ]
        brushes = {
            status: pg.mkBrush(get_role_colour(severity, self))
            for status, severity in STATUS_SEVERITIES.items()
        }
        self._markers.setData(
            [frames[index] + 1 for index in flagged_indices],
            np.nan_to_num(values[flagged_indices]),
            brush=[brushes[statuses[index]] for index in flagged_indices],
        )
        self._cursor.setPen(get_role_colour("plain", self))
        self._cursor.setValue(current_index + 1)
        max_value = (
            float(finite_values.max()) if finite_values.size and finite_values.max() > 0 else 1.0
        )
        self.plotItem.getAxis("left").setTicks([[(0, "0"), (max_value, f"{max_value:.3g}")]])
        self.plotItem.setRange(
            xRange=(frames.start + 0.5, max(frames.stop, 20) + 0.5),
            yRange=(-0.25 * max_value, 1.25 * max_value),
            padding=0,
        )

    def _on_click(self, event: Any) -> None:
        if self._live.session and (count := len(self._live.session.statuses)):
            index = round(self.plotItem.vb.mapSceneToView(event.scenePos()).x()) - 1
            self._live.show_frame(max(0, min(index, count - 1)))


class FramesPane(QWidget):
    def __init__(self, live: LiveController) -> None:
        super().__init__()
        self._live = live
        self._drawn_state: object = None
        self.follow, self.stop = QCheckBox("Follow"), QCheckBox("Stop at the first mismatch")
        self.follow.setToolTip("Show each new frame")
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setMaximum(0)
        self.slider.setAccessibleName("Frame")
        self.verdict = ElidedLabel()
        self.latency, self.counts = ElidedLabel(muted=True), ElidedLabel(muted=True)
        self.counts.setText("Boxes in each frame")
        self.latencies, self.boxes = _FrameSeriesPlot(live), _FrameSeriesPlot(live)
        self.latencies.setToolTip("Jitter is the standard deviation over the frames plotted")
        plots = create_row(
            create_column(self.latency, self.latencies), create_column(self.counts, self.boxes)
        )
        plots.setStretch(0, 3)
        plots.setStretch(1, 2)
        self.setLayout(
            create_column(self.verdict, plots, create_row(self.follow, self.slider, self.stop))
        )
        self.follow.clicked.connect(live.set_following)
        self.stop.toggled.connect(lambda checked: setattr(live, "stop_at_mismatch", checked))
        self.slider.valueChanged.connect(live.show_frame)
        live.refreshed.connect(self.refresh)

    def refresh(self) -> None:
        live, session = self._live, self._live.session
        self.follow.setChecked(live.is_following)
        count = len(session.statuses) if session else 0
        self.setVisible(count > 0)
        if session is None or not count:
            self._drawn_state = None
            return
        current_index = (
            min(live.window.session.frame_index, count - 1) if live.is_attached else count - 1
        )
        start = max(0, min(count - _PLOTTED_FRAME_COUNT, current_index - _PLOTTED_FRAME_COUNT // 2))
        frames = range(start, min(count, start + _PLOTTED_FRAME_COUNT))
        statuses: list[str] = list(session.statuses[start : frames.stop])
        if self._drawn_state == (state := (id(session), count, current_index, statuses)):
            return
        self._drawn_state = state
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(count - 1)
            if not self.slider.isSliderDown():
                self.slider.setValue(current_index)
        symbol = STATUS_SYMBOLS[session.statuses[current_index]]
        message = f"{symbol} {session.timeline.messages[current_index]}"
        self.verdict.setText(f"Frame {current_index + 1:,} of {count:,}  {message}")
        latencies, unit = scale_latencies(
            np.array(session.timeline.latencies[start : frames.stop]), session.timeline.unit
        )
        self.latency.setText(describe_latency(latencies, unit))
        self.latencies.show_values(frames, latencies, statuses, current_index)
        counts = np.array(session.timeline.box_counts[start : frames.stop])
        self.boxes.show_values(frames, counts, statuses, current_index)
