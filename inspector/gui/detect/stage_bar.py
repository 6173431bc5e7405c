"""The decode stage buttons and the NMS playback controls."""

from PySide6.QtCore import QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtGui import QHideEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QButtonGroup, QPushButton, QSizePolicy, QSlider, QWidget

from inspector.detect import Detections
from inspector.gui.detect.overlays import DECODE_STAGES
from inspector.gui.theme import get_role_colour
from inspector.gui.widgets import create_panel, create_readout, create_row, create_tool_button

_STAGE_TOOLTIPS = (
    "Every anchor, as a dot at the centre of its box",
    "The anchors whose score passes the threshold",
    "The non-empty boxes that fit in the candidate list",
    "The boxes that NMS keeps",
)


def _format_stage(stage: str, count: int) -> str:
    return f"{count:,} {'above threshold' if stage == 'above' else stage}"


class _StageButton(QPushButton):
    """Underlined while checked, because the dark theme barely shows a pressed button."""

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.isChecked():
            QPainter(self).fillRect(
                2, self.height() - 3, self.width() - 4, 3, get_role_colour("accent", self)
            )


class DecodeStageBar(QWidget):
    """Selects what the canvas draws: NMS decision `step` (from 0), or `stage` if that is None."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.stage_buttons = {stage: _StageButton() for stage in DECODE_STAGES}
        self._button_group = QButtonGroup(self)
        stage_layout = create_row()
        for index, (stage, stage_button) in enumerate(self.stage_buttons.items()):
            stage_button.setCheckable(True)
            stage_button.setToolTip(_STAGE_TOOLTIPS[index])
            stage_button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            self._button_group.addButton(stage_button, index)
            stage_layout.addLayout(create_row("→") if index else create_row())
            stage_layout.addWidget(stage_button, len(_format_stage(stage, 10_000)) + 2)
        self.stage_buttons["kept"].setChecked(True)
        self._button_group.idClicked.connect(self._show_final_result)

        # The slider's maximum selects the final result.
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setMaximum(0)
        self.slider.setAccessibleName("NMS step")
        self.slider.valueChanged.connect(self._handle_step_change)
        self.first_button = create_tool_button(
            "|◀", lambda: self.slider.setValue(0), "First NMS step"
        )
        self.back_button = create_tool_button(
            "◀", lambda: self.step_by(-1), "Previous NMS step (,)"
        )
        self.play_button = create_tool_button(
            "Play NMS", self._toggle_playback, "Play NMS, one decision at a time"
        )
        self.play_button.setCheckable(True)
        self.forward_button = create_tool_button("▶", lambda: self.step_by(1), "Next NMS step (.)")
        self.last_button = create_tool_button("▶|", self._show_final_result, "Final result")
        self._timer = QTimer(self, interval=700)
        self._timer.timeout.connect(lambda: self.step_by(1))
        self.caption = create_readout()
        """Explains what the canvas draws. The tab positions it."""
        self.caption.setForegroundRole(self.foregroundRole())
        buttons = self.first_button, self.back_button, self.play_button, self.forward_button
        self.playback_controls = create_panel(create_row(*buttons, self.last_button, self.slider))
        """The NMS playback controls. The tab positions them with the NMS settings."""
        self.setLayout(stage_layout)

    @property
    def stage(self) -> str:
        return DECODE_STAGES[self._button_group.checkedId()]

    @property
    def step(self) -> int | None:
        return self.slider.value() if self.slider.value() < self.slider.maximum() else None

    def show_detections(self, detections: Detections) -> None:
        total = detections.anchors.head.anchor_count
        counts = (
            total,
            detections.above_threshold_count,
            detections.candidate_count,
            len(detections.kept_rows),
        )
        for (stage, stage_button), count in zip(self.stage_buttons.items(), counts, strict=True):
            stage_button.setText(_format_stage(stage, count))
        is_finished = self.step is None
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(detections.candidate_count)
            if is_finished:
                self.slider.setValue(detections.candidate_count)

    def step_by(self, step_count: int) -> None:
        """Move by `step_count` NMS decisions. Stepping forward from the final result restarts."""
        restart = self.step is None and step_count > 0
        self.slider.setValue(0 if restart else self.slider.value() + step_count)

    def hideEvent(self, event: QHideEvent) -> None:
        self._stop_playback()

    def _toggle_playback(self) -> None:
        if self.play_button.isChecked() and self.slider.maximum():
            self._timer.start()
            self.step_by(1)
        else:
            self._stop_playback()

    def _stop_playback(self) -> None:
        self._timer.stop()
        self.play_button.setChecked(False)

    def _handle_step_change(self) -> None:
        if self.step is None:
            self._stop_playback()
        self.changed.emit()

    def _show_final_result(self) -> None:
        with QSignalBlocker(self.slider):
            self.slider.setValue(self.slider.maximum())
        self._handle_step_change()
