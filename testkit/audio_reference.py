"""Audio features computed with SciPy, as a reference."""

import numpy as np
from scipy import fft, signal

from inspector.core.settings import AudioSettings
from inspector.core.tensor import TensorSpec

KWS_SETTINGS = AudioSettings(mfcc=10, normalize="peak")


SPEC = TensorSpec("input", (1, 49, 10, 1), np.dtype(np.float32))


TAPERS = {"hann": "hann", "hamming": "hamming", "none": "boxcar"}


def compute_features_with_scipy(samples, settings):
    x = samples.astype(float)
    x = (
        x
        / {"peak": x.max(), "absolute-peak": abs(x).max(), "none": 1}[settings.normalize]
        * settings.gain
    )
    x = signal.lfilter([1, -settings.pre_emphasis], 1, x)
    name = settings.taper.removesuffix("-symmetric")
    window = signal.get_window(TAPERS[name], settings.window, fftbins=name == settings.taper)
    hz, _, spectra = signal.spectrogram(
        x,
        settings.sample_rate,
        window,
        None,
        settings.window - settings.hop,
        settings.fft,
        False,
        True,
        "spectrum",
        -1,
        "complex",
    )
    spectra = np.abs(spectra.T * window.sum()) ** (2 if settings.spectrum == "power" else 1)
    mels = 1127 * np.log(1 + hz / 700)
    edges = np.linspace(
        *(1127 * np.log(1 + f / 700) for f in settings.mel_range), settings.mel_bins + 2
    )
    bands = [np.interp(mels, edges[i : i + 3], [0, 1, 0]) for i in range(settings.mel_bins)]
    log = {"ln": np.log, "log2": np.log2, "log10": np.log10, "db": lambda v: 10 * np.log10(v)}
    logs = log[settings.log](spectra @ np.transpose(bands) + settings.log_offset)
    if not settings.mfcc:
        return logs
    terms = fft.dct(logs, norm="ortho" if settings.dct == "orthonormal" else None)[
        :, : settings.mfcc
    ]
    return terms / np.sqrt(2 * settings.mel_bins) if settings.dct == "tensorflow" else terms
