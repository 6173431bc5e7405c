"""The Audio tab: the waveform, the reference and board features, and the scores or spectrum."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QDoubleSpinBox, QSplitter, QTabWidget

from inspector.audio.analysis import FeatureComparison, compare_features, get_duration_s, scan_clip
from inspector.audio.tone import ToneMeasurement, measure_tone
from inspector.core.errors import InspectorError
from inspector.core.frame import AudioClip
from inspector.core.tensor import Array
from inspector.gui.audio.feature_maps import FeatureMaps
from inspector.gui.audio.scores import SIDEBAR_WIDTH_PX, KeywordScoresView
from inspector.gui.audio.spectrum import SpectrumView
from inspector.gui.audio.waveform import Waveform, compute_envelope
from inspector.gui.keyed_job import KeyedJob
from inspector.gui.session import WindowSession
from inspector.gui.widgets import (
    AnalysisView,
    create_column,
    create_label,
    create_panel,
    create_row,
)

_ClipMeasurements = tuple[tuple[Array, Array], ToneMeasurement | str]


class AudioTab(AnalysisView):
    """A view filled by three background jobs, each of which reruns only when its inputs change."""

    def __init__(self, session: WindowSession) -> None:
        super().__init__(session)
        self._window_duration_s: float | None = None
        self.waveform, self.features = Waveform(), FeatureMaps()
        self.scores, self.spectrum = KeywordScoresView(session), SpectrumView()
        self.clip_description = create_label(wrap=True, muted=True)
        self.classes = create_label(wrap=True)
        self.start = QDoubleSpinBox(decimals=3, minimum=-1e5, maximum=1e5, singleStep=0.1)
        self.start.setSuffix(" s")
        self.start.setKeyboardTracking(False)
        self.start.setAccessibleName("Start of the input window")
        self._start_panel = create_panel(
            create_row(create_label("Window start", bold=True), self.start, None)
        )
        sidebar = create_panel(
            create_column(self.clip_description, self._start_panel, self.classes, None)
        )
        sidebar.setFixedWidth(SIDEBAR_WIDTH_PX)
        self.pages = QTabWidget()
        self.pages.setDocumentMode(True)
        self.pages.addTab(self.scores, "Scores over time")
        self.pages.addTab(self.spectrum, "Test tone")
        self._waveform_panel = create_panel(create_row(self.waveform, sidebar))
        self._splitter = QSplitter(Qt.Orientation.Vertical)
        for widget in (self._waveform_panel, self.features, self.pages):
            self._splitter.addWidget(widget)
        self._splitter.setChildrenCollapsible(False)
        self._splitter.setSizes([1300, 2500, 2400])
        self.setLayout(create_column(self._splitter, margin=6))
        self.scores.plot.setXLink(self.waveform)
        self.waveform.window_moved.connect(self._set_window_start)
        self.start.valueChanged.connect(self._set_window_start)
        jobs = session.jobs
        self._clip_job = KeyedJob(jobs, "clip", self._show_measurements)
        self._features_job = KeyedJob(
            jobs, "features", self._show_features, self._show_features_error
        )
        self._scan_job = KeyedJob(
            jobs,
            "scan",
            self.scores.show_scan,
            lambda message: self.scores.show_scan(None, message),
        )

    def refresh(self) -> None:
        analysis = self.session.analysis
        pipeline = analysis.pipeline
        model = analysis.case.inputs.model
        frame = analysis.frame
        clip = frame.source if isinstance(frame.source, AudioClip) else None
        theme = self.palette().window().color()
        if self._clip_job.update_key((clip, theme)):
            self._waveform_panel.setVisible(clip is not None)
            self.pages.setVisible(clip is not None)
            self.clip_description.setText(_describe_clip(clip))
            if clip:
                self._clip_job.submit(lambda _: _measure_clip(clip))
        if self._features_job.update_key((frame, model, pipeline.audio, pipeline.has_audio)):
            self._features_job.submit(partial(compare_features, model, frame, pipeline))
        settings = (
            replace(pipeline.audio, start=0),
            pipeline.has_audio,
            pipeline.network,
            pipeline.head,
        )
        if self._scan_job.update_key((clip, model, pipeline.labels, settings, theme)):
            self.scores.show_scan(None, "Scanning the clip…")
            self._scan_job.submit(partial(scan_clip, model, frame, pipeline))
        self.scores.show_threshold(pipeline.postprocess.conf)
        top_classes = ", ".join(
            f"{class_score.label} {class_score.score:.3f}" for class_score in analysis.classes[:3]
        )
        origin = "Board" if analysis.from_board else "Reference"
        self.classes.setText(top_classes and f"{origin}: {top_classes}")
        self._show_input_window()

    def _show_measurements(self, measurements: _ClipMeasurements) -> None:
        envelope, tone = measurements
        self.waveform.show_samples(*envelope)
        self.spectrum.show_tone(tone)
        if isinstance(tone, ToneMeasurement) and tone.is_dominant:
            # Zoom to ten cycles, at which clipping is visible.
            self.waveform.plotItem.setXRange(0, 10 / tone.hz)
            self.pages.setCurrentWidget(self.spectrum)
        else:
            self.pages.setCurrentWidget(self.scores)

    def _show_features(self, features: FeatureComparison) -> None:
        self._window_duration_s = features.duration_s
        self.features.show_features(features)
        self._show_input_window()

    def _show_features_error(self, message: str) -> None:
        self._window_duration_s = None
        self.features.show_error(message)
        self._show_input_window()

    def _show_input_window(self) -> None:
        start = self.session.analysis.pipeline.audio.start
        self.waveform.show_input_window(start, self._window_duration_s)
        self._start_panel.setVisible(self._window_duration_s is not None)
        with QSignalBlocker(self.start):
            self.start.setValue(start)

    def _set_window_start(self, start: float) -> None:
        self.session.edit_settings({"audio.start": round(start, 3)})


def _describe_clip(clip: AudioClip | None) -> str:
    if clip is None:
        return ""
    return f"{clip.name}: {get_duration_s(clip):.2f} s at {clip.sample_rate:,} Hz"


def _measure_clip(clip: AudioClip) -> _ClipMeasurements:
    try:
        return compute_envelope(clip), measure_tone(clip)
    except InspectorError as error:
        return compute_envelope(clip), str(error)
