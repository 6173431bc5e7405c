"""Analysis of an audio clip: reference and board features, and class scores over time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from inspector.audio.faults import FeatureCheck, check_features
from inspector.audio.features import compute_input_sample_count, reshape_to_frames
from inspector.audio.front_end import AudioFrontEnd
from inspector.audio.tone import ToneMeasurement
from inspector.core.errors import InspectorError
from inspector.core.frame import AudioClip, Frame
from inspector.core.pipeline import Pipeline
from inspector.core.progress import Progress, ignore_progress
from inspector.core.tensor import Array, Tensor
from inspector.model import Graph

WINDOW_STRIDE_S = 0.1
"""The time between two consecutive positions of the sliding window."""

_FRONT_END = AudioFrontEnd()
_BACKGROUND_LABELS = {"silence", "unknown", "noise", "background", "background_noise", "other"}


@dataclass(frozen=True, eq=False)
class FeatureComparison:
    """The reference and board input tensors, and the board's validity mask, as [frame, feature].

    `duration_s` is the length of audio that one input tensor covers.
    """

    duration_s: float
    reference: Array | None
    board: Array | None
    valid: Array | None
    check: FeatureCheck | None


@dataclass(frozen=True)
class Keyword:
    """A sequence of `windows` consecutive windows with the same top class.

    `start` is the start of the highest-scoring window, in seconds. The field names other than
    `class_index` are JSON keys.
    """

    class_index: int
    label: str
    score: float
    start: float
    windows: int


@dataclass(frozen=True, eq=False)
class ClipScan:
    """Class `scores` as [window, class], and the start time of each window in seconds."""

    starts: Array
    window_duration_s: float
    scores: Array
    labels: tuple[str, ...]

    def is_keyword(self, class_index: int) -> bool:
        return self.labels[class_index].lower().strip("_") not in _BACKGROUND_LABELS

    def find_keywords(self, threshold: float) -> list[Keyword]:
        """Return the keywords whose score is at least `threshold`, in time order."""
        best_classes, best_scores = self.scores.argmax(1), self.scores.max(1)
        is_keyword = np.array([self.is_keyword(index) for index in range(len(self.labels))])
        is_detected = (best_scores >= threshold) & is_keyword[best_classes]
        classes = np.where(is_detected, best_classes, -1)
        keywords = []
        for run in np.split(np.arange(len(classes)), np.flatnonzero(np.diff(classes)) + 1):
            if (class_index := int(classes[run[0]])) >= 0:
                peaks = run[best_scores[run] == best_scores[run].max()]
                peak_window = peaks[len(peaks) // 2]
                start, score = float(self.starts[peak_window]), float(best_scores[peak_window])
                label = self.labels[class_index]
                keywords.append(Keyword(class_index, label, score, start, len(run)))
        return keywords


def require_clip(frame: Frame) -> AudioClip:
    if not isinstance(frame.source, AudioClip):
        raise InspectorError("There is no audio clip; add a WAV file, or the board's PCM dump.")
    return frame.source


def _require_model(model: Graph | None) -> Graph:
    if model is None:
        raise InspectorError("Features and scores need the model; add it, and its [audio] profile.")
    return model


def compare_features(
    model: Graph | None, frame: Frame, pipeline: Pipeline, progress: Progress = ignore_progress
) -> FeatureComparison:
    """Compute the reference features, and check the board's input tensor against them."""
    spec = _require_model(model).signature.inputs[0]
    source, settings = frame.source, pipeline.audio
    computed = _FRONT_END.compute_input(source, spec, pipeline) if source else None
    window_duration_s = compute_input_sample_count(spec, settings) / settings.sample_rate
    board, check = frame.tensors.get(spec.key), None
    if board and isinstance(source, AudioClip):
        check = check_features(source, replace(board, spec=spec), settings, progress)
    arrays = (computed, board.values, board.valid) if board else (computed, None, None)
    reference_features, board_features, valid = (
        None if array is None else reshape_to_frames(array, settings) for array in arrays
    )
    return FeatureComparison(window_duration_s, reference_features, board_features, valid, check)


def list_partial_clip_notes(model: Graph, frame: Frame, pipeline: Pipeline) -> list[str]:
    """Return a note if the model's input window covers only part of the clip."""
    clip, settings = require_clip(frame), pipeline.audio
    window_duration_s = (
        compute_input_sample_count(model.signature.inputs[0], settings) / settings.sample_rate
    )
    if get_duration_s(clip) < window_duration_s + WINDOW_STRIDE_S:
        return []
    return [
        f"The input window covers {window_duration_s:g} s of {get_duration_s(clip):.1f} s, from "
        f"{settings.start:g} s; set audio.start, or scan the whole clip with `inspector audio`.",
    ]


def get_duration_s(clip: AudioClip) -> float:
    return len(clip.samples) / clip.sample_rate


def scan_clip(
    model: Graph | None, frame: Frame, pipeline: Pipeline, progress: Progress = ignore_progress
) -> ClipScan:
    """Run the model on a window whose centre slides from the start of the clip to its end."""
    from inspector.sim import simulate

    model = _require_model(model)
    clip, settings = require_clip(frame), pipeline.audio
    spec, output = model.signature.inputs[0], model.signature.outputs[0]
    _FRONT_END.compute_input(clip, spec, pipeline)  # raises if the settings are missing or invalid
    window_duration_s = compute_input_sample_count(spec, settings) / settings.sample_rate
    clip_duration_s = get_duration_s(clip)
    steps = np.arange(
        -int(window_duration_s / 2 / WINDOW_STRIDE_S),
        max(int((clip_duration_s - window_duration_s / 2) / WINDOW_STRIDE_S), 0) + 1,
    )
    starts = np.round(steps * WINDOW_STRIDE_S, 6)
    scores = np.empty((len(starts), output.size), np.float32)
    for window_index, start in enumerate(starts.tolist()):
        progress(window_index, len(starts), "Scanning the clip")
        window_pipeline = replace(pipeline, audio=replace(settings, start=start))
        run = simulate(
            model, _FRONT_END.compute_input(clip, spec, window_pipeline), pipeline.network.rounding
        )
        scores[window_index] = (
            Tensor(output, run[output.key]).dequantize().ravel() / pipeline.head.score_max
        )
    return ClipScan(
        starts, window_duration_s, scores, tuple(map(pipeline.get_label, range(output.size)))
    )


def serialize_keyword(keyword: Keyword) -> dict[str, Any]:
    """Return `keyword` as an entry of `inspector audio --json`."""
    fields = vars(keyword).copy()
    return {"class": fields.pop("class_index"), **fields}


def serialize_tone(tone: ToneMeasurement) -> dict[str, float]:
    """Return the scalar fields of `tone`, for `inspector audio --tone --json`."""
    return {name: value for name, value in vars(tone).items() if isinstance(value, float)}
