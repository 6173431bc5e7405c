"""Controls for the NMS settings, and for alternative settings to compare with."""

from collections.abc import Callable
from dataclasses import replace

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QGridLayout, QSpinBox, QWidget

from inspector.case.analysis import Analysis
from inspector.core.pipeline import PRESET_KEY, Pipeline
from inspector.core.presets import PRESETS
from inspector.core.settings import PostprocessSettings
from inspector.core.tables import get_choices
from inspector.gui.detect.spin_values import show_spin_value
from inspector.gui.session import WindowSession
from inspector.gui.widgets import ValueComboBox, create_label

_PINNED_NAME = "the pinned settings"
_ALTERNATIVE_EDITS: dict[str, dict[str, object]] = {
    "agnostic NMS": {"postprocess.agnostic": True},
    "per-class NMS": {"postprocess.agnostic": False},
    "soft NMS": {"postprocess.nms": "soft"},
    "no NMS": {"postprocess.nms": "none"},
    "no candidate cap": {"postprocess.max_candidates": 0},
    **{f"preset {name}": {PRESET_KEY: name} for name in PRESETS},
}


class NmsControls(QWidget):
    def __init__(self, session: WindowSession, on_alternative_change: Callable[[], object]) -> None:
        super().__init__()
        self._session, self._on_alternative_change = session, on_alternative_change
        self._pinned_settings = PostprocessSettings()
        self.preset = ValueComboBox(
            "Preset",
            lambda: self._edit_setting("preset", self.preset.value),
            [(name, name) for name in PRESETS],
        )
        methods = [(name, name) for name in get_choices(PostprocessSettings, "nms")]
        self.method = ValueComboBox(
            "NMS", lambda: self._edit_setting("nms", self.method.value), methods
        )
        self.iou = QDoubleSpinBox(maximum=1, singleStep=0.05)
        self.iou.setKeyboardTracking(False)
        self.iou.valueChanged.connect(lambda value: self._edit_setting("iou", value))
        self.max_candidates = QSpinBox(maximum=99_999)
        self.max_candidates.setSpecialValueText("none")
        self.max_candidates.setKeyboardTracking(False)
        self.max_candidates.setToolTip("The capacity of the firmware's candidate list")
        self.max_candidates.valueChanged.connect(
            lambda value: self._edit_setting("max_candidates", value)
        )
        self.agnostic = QCheckBox("Agnostic")
        self.agnostic.setToolTip("Let a box suppress boxes of other classes too")
        self.agnostic.toggled.connect(lambda value: self._edit_setting("agnostic", value))
        alternatives = [("nothing", None), ("these settings, pinned", _PINNED_NAME)]
        self.alternative = ValueComboBox(
            "Compare with",
            self._select_alternative,
            alternatives + [(name, name) for name in _ALTERNATIVE_EDITS],
        )
        self.alternative.setToolTip("Marks the boxes that other settings would lose, add or move")

        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(4)
        fields = {
            "Preset": self.preset,
            "NMS": self.method,
            "Max candidates": self.max_candidates,
            "IoU": self.iou,
        }
        for index, (title, field) in enumerate(fields.items()):
            field.setAccessibleName(title)
            grid.addWidget(create_label(title), index // 2, index % 2 * 2)
            grid.addWidget(field, index // 2, index % 2 * 2 + 1)
        grid.addWidget(create_label("Compare"), 2, 0)
        grid.addWidget(self.alternative, 2, 1)
        grid.addWidget(self.agnostic, 2, 2, 1, 2)
        grid.setColumnStretch(1, 1)

    def show_settings(self, settings: PostprocessSettings) -> None:
        self.preset.show_value(settings.preset)
        self.method.show_value(settings.nms)
        with (
            QSignalBlocker(self.iou),
            QSignalBlocker(self.max_candidates),
            QSignalBlocker(self.agnostic),
        ):
            show_spin_value(self.iou, settings.iou)
            show_spin_value(self.max_candidates, settings.max_candidates)
            self.agnostic.setChecked(settings.agnostic)
        self.iou.setEnabled(settings.nms == "greedy")

    def get_alternative_pipeline(self, analysis: Analysis) -> Pipeline | None:
        """Return the pipeline with the selected alternative settings, or None if there are none."""
        name = self.alternative.value
        if name is None:
            return None
        if name == _PINNED_NAME:
            return replace(analysis.pipeline, postprocess=self._pinned_settings)
        alternative = analysis.case.edit(_ALTERNATIVE_EDITS[str(name)]).get_frame_pipeline(
            analysis.frame
        )
        return replace(analysis.pipeline, postprocess=alternative.postprocess)

    def _edit_setting(self, name: str, value: object) -> None:
        self._session.edit_settings({f"postprocess.{name}": value})

    def _select_alternative(self) -> None:
        self._pinned_settings = self._session.analysis.pipeline.postprocess
        self._on_alternative_change()
