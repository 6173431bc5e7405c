"""Checking a microphone path with a recording of a test tone."""

from dataclasses import dataclass

import numpy as np

from inspector.core.errors import InspectorError
from inspector.core.frame import AudioClip
from inspector.core.tensor import Array

TEST_TONE_HZ = 1000.0
MIN_SNR_DB = 58.0

_MAX_DC_OFFSET = 0.01
_MAX_RELATIVE_FREQUENCY_ERROR = 0.02
_FULL_SCALE = 0.9999
_MIN_SAMPLE_COUNT = 1024
# With this beta, the side lobes of the Kaiser window are below the noise floor of any ADC.
_KAISER_BETA, _LOBE_HALF_WIDTH_BINS = 18, 7
_POWER_FLOOR = 1e-20


@dataclass(frozen=True, eq=False)
class ToneMeasurement:
    """Measurements of the strongest tone in a clip. Levels are in dB relative to a full-scale sine.

    `snr_db` counts harmonics as noise: a 1 kHz tone sampled at 16 kHz repeats exactly, so all its
    quantization noise falls on them. `clipped` is a fraction of the samples, and `offset` is the DC
    offset as a fraction of full scale. `spectrum_db` has one level per entry of `frequencies`. The
    names of the float fields are JSON keys.
    """

    hz: float
    level_db: float
    snr_db: float
    distortion_db: float
    clipped: float
    offset: float
    frequencies: Array
    spectrum_db: Array

    @property
    def is_dominant(self) -> bool:
        """Whether the clip is mainly a tone, rather than speech or noise."""
        return self.snr_db > 6

    def list_faults(
        self, expected_hz: float = TEST_TONE_HZ, min_snr_db: float = MIN_SNR_DB
    ) -> list[str]:
        """Return a message with a remedy for each measurement that is out of bounds."""
        messages = []
        if not self.is_dominant:
            return [
                f"No steady tone was found; play {expected_hz:g} Hz for the whole recording, and "
                "check the samples' format and byte order."
            ]
        if self.clipped:
            messages.append(f"{self.clipped:.1%} of the samples are clipped; lower the gain.")
        if abs(self.hz / expected_hz - 1) > _MAX_RELATIVE_FREQUENCY_ERROR:
            messages.append(
                f"The tone is at {self.hz:,.0f} Hz, not {expected_hz:,.0f}: the true sample rate "
                f"is {expected_hz / self.hz:.3g} times the stated one; check the clock and the "
                "number of channels."
            )
        if self.snr_db < min_snr_db:
            messages.append(
                f"The signal-to-noise ratio is {self.snr_db:.1f} dB, below {min_snr_db:g}; look "
                "for clipping, lost samples, too few bits or a noisy supply."
            )
        if abs(self.offset) > _MAX_DC_OFFSET:
            messages.append(
                f"The samples are offset by {self.offset:+.1%} of full scale; add a high-pass "
                "filter, or check their sign."
            )
        return messages

    def format_metrics(self) -> list[str]:
        return [
            f"Tone: {self.hz:,.1f} Hz at {self.level_db:.1f} dBFS",
            f"Signal-to-noise: {self.snr_db:.1f} dB",
            f"Harmonics: {self.distortion_db:.1f} dB",
            f"Clipped: {self.clipped:.2%} of the samples",
            f"Offset: {self.offset:+z.2%} of full scale",
        ]


def measure_tone(clip: AudioClip) -> ToneMeasurement:
    """Measure the frequency, level, SNR, distortion, clipping and DC offset of a test tone."""
    samples = clip.samples
    if len(samples) < _MIN_SAMPLE_COUNT:
        raise InspectorError(
            f"{clip.name} has only {len(samples):,} samples; record at least {_MIN_SAMPLE_COUNT:,}."
        )
    # Bins of at most 4 Hz separate mains hum from the main lobe of the DC offset.
    segment_length = 1 << min(len(samples).bit_length() - 1, (clip.sample_rate // 4).bit_length())
    window = np.kaiser(max(segment_length, _MIN_SAMPLE_COUNT), _KAISER_BETA)
    power, offset = _compute_welch_spectrum(samples, window)
    frequencies = np.fft.rfftfreq(len(window), 1 / clip.sample_rate)
    bins = np.arange(len(power))
    non_dc_bins = bins > _LOBE_HALF_WIDTH_BINS
    tone_bins = non_dc_bins & (
        np.abs(bins - np.argmax(power * non_dc_bins)) <= _LOBE_HALF_WIDTH_BINS
    )
    noise_bins = non_dc_bins & ~tone_bins
    signal_power, noise_power = power[tone_bins].sum(), power[noise_bins].sum()
    centre_bin = float(power[tone_bins] @ bins[tone_bins] / signal_power)
    harmonic_bins = noise_bins & (
        np.abs(bins - centre_bin * np.maximum(np.rint(bins / centre_bin), 2))
        <= _LOBE_HALF_WIDTH_BINS
    )
    distortion_db = _to_db(power[harmonic_bins].sum() / signal_power)
    return ToneMeasurement(
        centre_bin * float(frequencies[1]),
        _to_db(2 * signal_power),
        _to_db(signal_power / noise_power),
        distortion_db,
        _measure_clipped_fraction(samples, is_distorted=distortion_db > -35),
        offset,
        frequencies,
        10 * np.log10(2 * power * len(window) * (window @ window) / window.sum() ** 2),
    )


def _to_db(ratio: float) -> float:
    return float(10 * np.log10(max(ratio, _POWER_FLOOR)))


def _compute_welch_spectrum(samples: Array, window: Array) -> tuple[Array, float]:
    """Return the power per bin, and the mean, windowed so that a partial cycle does not bias it."""
    size = len(window)
    segments = np.lib.stride_tricks.sliding_window_view(samples, size)[:: size // 4]
    total, offset = np.zeros(size // 2 + 1), 0.0
    for start in range(0, len(segments), 64):
        spectra = np.fft.rfft(segments[start : start + 64] * window)
        total += (np.abs(spectra) ** 2).sum(0)
        offset += float(spectra[:, 0].real.sum())
    power = 2 * total / (len(segments) * size * (window @ window))
    return np.maximum(power, _POWER_FLOOR), offset / (len(segments) * float(window.sum()))


def _measure_clipped_fraction(samples: Array, is_distorted: bool) -> float:
    """Return the fraction of samples at full scale or, if `is_distorted`, on any flat peak."""
    clipped = np.abs(samples) >= _FULL_SCALE
    low, high = samples.min(), samples.max()
    for extreme in (low, high) if is_distorted and low < high else ():
        at_extreme = samples == extreme
        if (at_extreme[2:] & at_extreme[1:-1] & at_extreme[:-2]).any():
            clipped |= at_extreme
    return float(clipped.mean())
