"""Comparing a board's audio features with the reference, and finding the settings that differ."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from inspector.audio.features import (
    compute_input_sample_count,
    preprocess_clip,
    resample_clip,
    reshape_to_frames,
)
from inspector.compare.metrics import Difference, estimate_lsb_size, measure_difference
from inspector.core.errors import InspectorError
from inspector.core.frame import AudioClip
from inspector.core.progress import Progress, ignore_progress
from inspector.core.settings import AudioSettings
from inspector.core.tables import get_choices
from inspector.core.tensor import Array, Tensor
from inspector.diagnose.result import Cause, Stage
from inspector.diagnose.search import Hypothesis, search_hypotheses

_SAMPLE_RATES = (8000, 16000, 22050, 32000, 44100, 48000)
_LOW_EDGES_HZ, _HIGH_EDGES_HZ = (0, 20, 40, 60, 80, 125, 300), (3800, 4000, 7500, 7600, 8000)
_MAX_START_COUNT, _MAX_RUN_COUNT, _BEAM_WIDTH = 3000, 2000, 24
_INVALID_ERROR_LSB = 1e6  # for settings that cannot give the model's input

CAUSES = {
    name: Cause(
        f"audio-{name}",
        Stage.INPUT,
        "Audio front end mismatch",
        f"On the board, use the {subject} of the profile's [audio] table.",
    )
    for name, subject in {
        "window": "window function",
        "normalization": "sample normalization",
        "spectrum": "spectrum",
        "log": "logarithm",
        "dct": "DCT scaling",
        "mel-range": "mel range",
        "mel-bins": "number of mel bands",
        "pre-emphasis": "pre-emphasis",
        "framing": "window, hop and FFT sizes",
        "sample-rate": "sample rate",
        "transposed": "axis order",
        "start": "start time",
    }.items()
}

# For each key of [audio]: its cause, and the description of each value.
_CHOICES: Mapping[str, tuple[str, Mapping[str, str]]] = {
    "taper": (
        "window",
        {
            "hann": "a periodic Hann window",
            "hann-symmetric": "a symmetric Hann window",
            "hamming": "a periodic Hamming window",
            "hamming-symmetric": "a symmetric Hamming window",
            "none": "no window function",
        },
    ),
    "normalize": (
        "normalization",
        {
            "peak": "division by the largest sample",
            "absolute-peak": "division by the largest absolute sample",
            "none": "no normalization",
        },
    ),
    "spectrum": ("spectrum", {"magnitude": "the magnitude", "power": "the power spectrum"}),
    "log": (
        "log",
        {"ln": "the natural logarithm", "log2": "log2", "log10": "log10", "db": "decibels"},
    ),
    "dct": (
        "dct",
        {
            "tensorflow": "TensorFlow's scaling of the DCT",
            "orthonormal": "an orthonormal DCT",
            "unscaled": "an unscaled DCT",
        },
    ),
}


@dataclass(frozen=True, eq=False)
class FeatureChange:
    """`actual` describes the board, and `expected` the profile.

    `settings` edit [audio]. `sample_rate` is that of samples that are processed as if they had the
    profile's rate.
    """

    actual: str
    expected: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    sample_rate: int | None = None
    is_transposed: bool = False


AudioHypothesis = Hypothesis[FeatureChange]


@dataclass(frozen=True)
class FeatureCheck:
    """`difference` is against the profile's features; `residual` remains with `faults`."""

    status: Literal["exact", "rounding", "faulty"]
    difference: Difference
    faults: tuple[AudioHypothesis, ...] = ()
    residual: Difference | None = None

    @property
    def causes(self) -> list[Cause]:
        return [fault.cause for fault in self.faults if fault.cause]

    @property
    def message(self) -> str:
        difference, count = self.difference, self.difference.count
        if self.status == "exact":
            return f"The board's {count:,} features equal the PC's."
        amount = (
            f"{difference.differing_count:,} of {count:,} differ, by up to "
            f"{difference.max_error:.3g} code(s)"
        )
        if self.status == "rounding":
            return f"The board's features are the PC's within rounding: {amount}."
        if self.residual is None:
            return f"The board's features are not those of this clip: {amount}."
        faults = ", and ".join(fault.description for fault in self.faults)
        precision = " to within one code" if self.residual.differing_count else ""
        return f"The board uses {faults}: that reproduces all {count:,} features{precision}."

    @property
    def fix(self) -> str:
        if self.faults:
            expected = " and ".join(fault.change.expected for fault in self.faults)
            return f"On the board, use {expected}."
        if self.status == "faulty":
            return "Capture the board's own PCM with them, and check [audio] against the training."
        return ""


def check_features(
    clip: AudioClip, board: Tensor, settings: AudioSettings, progress: Progress = ignore_progress
) -> FeatureCheck:
    """`board` is the input tensor, complete or partial."""
    lsb_size = estimate_lsb_size(preprocess_clip(clip, board.spec, settings), default=1.0)
    differences: dict[frozenset[FeatureChange], Difference] = {}

    def compare_features(changes: Sequence[FeatureChange]) -> Difference:
        if (key := frozenset(changes)) not in differences:
            values = _compute_features(clip, board, settings, changes)
            differences[key] = measure_difference(
                board.spec, board.values, values, board.valid, lsb_size
            )
        return differences[key]

    def measure_error(changes: Sequence[FeatureChange]) -> float:
        try:
            return compare_features(changes).mean_error
        except InspectorError:
            return _INVALID_ERROR_LSB

    def iter_explanations() -> Iterator[tuple[AudioHypothesis, ...]]:
        """Yield the result of a greedy search, the fitted start, then that of a wider search."""
        hypotheses = list(_iter_hypotheses(settings))
        arguments = hypotheses, measure_error, 200, 0.25, _MAX_RUN_COUNT, progress
        yield search_hypotheses(*arguments).best.hypotheses
        yield (_fit_start(clip, board, settings, measure_error, progress),)
        yield search_hypotheses(*arguments, beam_width=_BEAM_WIDTH).best.hypotheses

    difference = compare_features(())
    if not difference.differing_count:
        return FeatureCheck("exact", difference)
    if difference.max_error > 1 or difference.differing_fraction > 0.02:
        # Within 1 LSB of the profile's features, only a far closer match proves anything.
        max_mean_error = difference.mean_error / (4 if difference.max_error > 1 else 20)
        for faults in iter_explanations():
            residual = compare_features([fault.change for fault in faults])
            if residual.max_error <= 1 and residual.mean_error <= max_mean_error:
                return FeatureCheck("faulty", difference, faults, residual)
    return FeatureCheck("rounding" if difference.max_error <= 1 else "faulty", difference)


def _compute_features(
    clip: AudioClip, board: Tensor, settings: AudioSettings, changes: Sequence[FeatureChange]
) -> Array:
    for change in changes:
        settings = replace(settings, **change.settings)
        if not change.settings.keys().isdisjoint(("window", "hop")):
            settings = replace(settings, length=None)
        if change.sample_rate:
            samples = resample_clip(clip, change.sample_rate)
            clip = AudioClip(clip.name, samples, settings.sample_rate)
    values = preprocess_clip(clip, board.spec, settings)
    if any(change.is_transposed for change in changes):
        frames = reshape_to_frames(values, settings)
        values = (frames.T if settings.axes == "time-feature" else frames).reshape(values.shape)
    return values


def _fit_start(
    clip: AudioClip,
    board: Tensor,
    settings: AudioSettings,
    measure_error: Callable[[Sequence[FeatureChange]], float],
    progress: Progress,
) -> AudioHypothesis:
    """Scan the clip in steps of one hop, then refine the best start down to one sample."""
    length, step = compute_input_sample_count(board.spec, settings), settings.hop
    end = len(resample_clip(clip, settings.sample_rate)) - length // 2
    starts = range(-(length // 2), max(end, 1), step)[:_MAX_START_COUNT]
    describe = "the sound from {:.6g} s".format

    def create_start_fault(sample_index: int) -> AudioHypothesis:
        start = sample_index / settings.sample_rate
        return _create_fault("start", describe(start), describe(settings.start), {"start": start})

    while True:
        errors: list[float] = []
        for sample_index in starts:
            progress(len(errors), len(starts), "Fitting the start time")
            errors.append(measure_error([create_start_fault(sample_index).change]))
        best_index = starts[errors.index(min(errors))]
        if step == 1:
            return create_start_fault(best_index)
        step = max(step // 4, 1)
        starts = range(best_index - 6 * step, best_index + 7 * step, step)


def _create_fault(
    cause_name: str, actual: str, expected: str, settings: Mapping[str, Any], **fields: Any
) -> AudioHypothesis:
    change = FeatureChange(actual, expected, settings, **fields)
    return Hypothesis(f"{actual} instead of {expected}", change, CAUSES[cause_name])


def _iter_hypotheses(settings: AudioSettings) -> Iterator[AudioHypothesis]:
    low, high = settings.mel_range
    mel_ranges = [(a, b) for a in {low, *_LOW_EDGES_HZ} for b in {high, *_HIGH_EDGES_HZ}]
    alternatives: list[tuple[str, str, Sequence[Any], Callable[[Any], str]]] = [
        *(
            (cause_name, key, get_choices(AudioSettings, key), descriptions.__getitem__)
            for key, (cause_name, descriptions) in _CHOICES.items()
        ),
        ("pre-emphasis", "pre_emphasis", (0, 0.97, 0.98), "a pre-emphasis of {:g}".format),
        ("framing", "window", (320, 400, 480, 512, 640), "frames of {:,} samples".format),
        ("framing", "hop", (160, 256, 320, settings.window), "a hop of {:,} samples".format),
        ("framing", "fft", (512, 1024, 2048), "an FFT of {:,} points".format),
        ("mel-bins", "mel_bins", (26, 32, 40, 64), "{} mel bands".format),
        ("mel-range", "mel_range", mel_ranges, "mel bands from {0[0]:,g} to {0[1]:,g} Hz".format),
    ]
    for cause_name, key, values, describe in alternatives:
        expected_value = getattr(settings, key)
        for value in sorted(set(values) - {expected_value}):
            yield _create_fault(cause_name, describe(value), describe(expected_value), {key: value})
    if settings.gain == 1:
        normalization = _CHOICES["normalize"][1][settings.normalize]
        expected = "samples scaled to ±1" if settings.normalize == "none" else normalization
        unscaled = {"gain": 32768.0, "normalize": "none"}
        yield _create_fault("normalization", "raw 16-bit samples", expected, unscaled)
    for rate in _SAMPLE_RATES:
        if rate != settings.sample_rate:
            actual, expected = (
                f"samples at {value:,} Hz" for value in (rate, settings.sample_rate)
            )
            yield _create_fault("sample-rate", actual, expected, {}, sample_rate=rate)
    orders = ["features stored feature by feature", "features stored frame by frame"]
    actual, expected = orders if settings.axes == "time-feature" else orders[::-1]
    yield _create_fault("transposed", actual, expected, {}, is_transposed=True)
