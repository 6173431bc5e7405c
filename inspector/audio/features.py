"""Log-mel and MFCC features. The default settings follow TensorFlow's definitions."""

from functools import lru_cache

import numpy as np

from inspector.core import limits
from inspector.core.errors import InspectorError
from inspector.core.frame import AudioClip
from inspector.core.settings import AudioSettings
from inspector.core.tensor import Array, TensorSpec

_LOG_FACTORS = {"ln": 1.0, "log2": 1 / np.log(2), "log10": 1 / np.log(10), "db": 10 / np.log(10)}


def preprocess_clip(clip: AudioClip, spec: TensorSpec, settings: AudioSettings) -> Array:
    """Return the input tensor for the window at `settings.start`, zero-padded outside the clip."""
    samples = resample_clip(clip, settings.sample_rate)
    first_index = get_first_sample_index(settings)
    segment = np.zeros(compute_input_sample_count(spec, settings), np.float32)
    overlap = samples[max(first_index, 0) : max(first_index + len(segment), 0)]
    segment[max(-first_index, 0) :][: len(overlap)] = overlap
    values = compute_features(segment, settings)[: compute_frame_count(spec, settings)]
    values = (values if settings.axes == "time-feature" else values.T).reshape(spec.shape)
    if spec.dtype.kind == "f":
        return values.astype(spec.dtype)
    if spec.quantization is None:
        raise InspectorError(
            f"The model's input is {spec.describe()} with no scale, so features cannot be "
            "quantized for it; supply a precomputed input tensor."
        )
    return spec.quantization.quantize(values, spec.dtype)


def reshape_to_frames(values: Array, settings: AudioSettings) -> Array:
    """Return an input tensor as [frame, feature]."""
    if settings.axes == "time-feature":
        return values.reshape(-1, get_feature_count(settings))
    return values.reshape(get_feature_count(settings), -1).T


def get_first_sample_index(settings: AudioSettings) -> int:
    return round(settings.start * settings.sample_rate)


def get_feature_count(settings: AudioSettings) -> int:
    return settings.mfcc or settings.mel_bins


def compute_frame_count(spec: TensorSpec, settings: AudioSettings) -> int:
    """Return the number of feature frames in `spec`; raise if `settings` do not fit its shape."""
    feature_count, key = get_feature_count(settings), "mfcc" if settings.mfcc else "mel_bins"
    frame_count, remainder = divmod(spec.size, feature_count)
    dimensions = [dimension for dimension in spec.shape if dimension > 1]
    expected = (
        [frame_count, feature_count]
        if settings.axes == "time-feature"
        else [feature_count, frame_count]
    )
    if (
        len(dimensions) == 2
        and not remainder
        and dimensions != expected
        and dimensions == expected[::-1]
    ):
        other_axes = "feature-time" if settings.axes == "time-feature" else "time-feature"
        raise InspectorError(
            f"The features are {expected}, but the model's input is {spec.describe()}; "
            f'set axes = "{other_axes}" under [audio].'
        )
    if remainder or (len(dimensions) > 1 and dimensions != expected):
        raise InspectorError(
            f"audio.{key} gives {feature_count} features per frame, which does not fit the model's "
            f"input ({spec.describe()}); correct [audio] in the profile, or open the audio model."
        )
    limits.SPECTRUM_VALUES.check(frame_count * settings.fft, "The model's input")
    return frame_count


def compute_input_sample_count(spec: TensorSpec, settings: AudioSettings) -> int:
    """Return the length of the input window in samples.

    Without `settings.length`, it is one second if that gives the input's frame count, and otherwise
    the minimum that does.
    """
    min_length = (compute_frame_count(spec, settings) - 1) * settings.hop + settings.window
    limits.SPECTRUM_VALUES.check(min_length, "The model's input")
    if settings.length is None:
        one_second_length = settings.sample_rate
        return (
            one_second_length
            if min_length <= one_second_length < min_length + settings.hop
            else min_length
        )
    if not min_length <= settings.length < min_length + settings.hop:
        raise InspectorError(
            f"audio.length cannot be {settings.length:,}: the model's frames need {min_length:,} "
            f"to {min_length + settings.hop - 1:,} samples; correct it, or the window and hop."
        )
    return settings.length


def resample_clip(clip: AudioClip, sample_rate: int) -> Array:
    return clip.samples if clip.sample_rate == sample_rate else _resample_cached(clip, sample_rate)


@lru_cache(maxsize=2)
def _resample_cached(clip: AudioClip, sample_rate: int) -> Array:
    import soxr

    limits.TENSOR_VALUES.check(
        len(clip.samples) * sample_rate // clip.sample_rate, f"{clip.name} at {sample_rate} Hz"
    )
    return np.asarray(soxr.resample(clip.samples, clip.sample_rate, sample_rate))


def compute_features(samples: Array, settings: AudioSettings) -> Array:
    """Return float64 features as [frame, feature], for every complete frame in `samples`."""
    _validate_settings(settings)
    signal = samples.astype(np.float64)
    if settings.normalize != "none":
        signal /= (signal if settings.normalize == "peak" else np.abs(signal)).max() or 1
    signal *= settings.gain
    if settings.pre_emphasis:
        signal[1:] -= settings.pre_emphasis * signal[:-1]
    frames = np.lib.stride_tricks.sliding_window_view(signal, settings.window)[:: settings.hop]
    spectra = np.abs(
        np.fft.rfft(frames * _build_taper(settings.taper, settings.window), settings.fft)
    )
    if settings.spectrum == "power":
        spectra *= spectra
    bands = _build_mel_filterbank(
        settings.sample_rate, settings.fft, settings.mel_bins, settings.mel_range
    )
    logs: Array = np.log(spectra @ bands + settings.log_offset) * _LOG_FACTORS[settings.log]
    return (
        logs @ _build_dct_matrix(settings.dct, settings.mel_bins, settings.mfcc)
        if settings.mfcc
        else logs
    )


def _validate_settings(settings: AudioSettings) -> None:
    low, high = settings.mel_range
    if settings.fft < settings.window:
        problem = f"fft ({settings.fft}) is shorter than the window ({settings.window})"
    elif settings.mfcc > settings.mel_bins:
        problem = f"mfcc ({settings.mfcc}) exceeds mel_bins ({settings.mel_bins})"
    elif not 0 <= low < high <= settings.sample_rate / 2:
        problem = f"mel_range must be ascending and within 0 to {settings.sample_rate / 2:g} Hz"
    else:
        return
    raise InspectorError(f"audio.{problem}; correct it in the profile.")


@lru_cache(maxsize=8)
def _build_taper(name: str, length: int) -> Array:
    pedestal = {"hann": 0.0, "hamming": 0.08, "none": 1.0}[name.removesuffix("-symmetric")]
    period = max(length - name.endswith("-symmetric"), 1)
    return np.asarray(pedestal + (1 - pedestal) * np.sin(np.pi * np.arange(length) / period) ** 2)


@lru_cache(maxsize=4)
def _build_mel_filterbank(
    sample_rate: int, fft_size: int, band_count: int, range_hz: tuple[float, float]
) -> Array:
    """Return triangular filters of height 1 on the mel scale, as [FFT bin, band]."""
    low, high = 1127 * np.log1p(np.array(range_hz) / 700)
    bins = 1127 * np.log1p(np.fft.rfftfreq(fft_size, 1 / sample_rate) / 700)
    band_positions = (bins - low) / (high - low) * (band_count + 1)
    return np.asarray(
        np.maximum(1 - np.abs(band_positions[:, None] - np.arange(1, band_count + 1)), 0)
    )


@lru_cache(maxsize=4)
def _build_dct_matrix(scaling: str, band_count: int, coefficient_count: int) -> Array:
    """Return the DCT-II basis as [band, coefficient]."""
    basis: Array = 2 * np.cos(
        np.pi / band_count * np.outer(np.arange(band_count) + 0.5, np.arange(coefficient_count))
    )
    if scaling != "unscaled":
        basis /= np.sqrt(2 * band_count)
    if scaling == "orthonormal":
        basis[:, 0] /= np.sqrt(2)
    return basis
