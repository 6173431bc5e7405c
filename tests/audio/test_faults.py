from dataclasses import replace

import numpy as np
import pytest
import soxr

from inspector.audio.faults import check_features
from inspector.core.frame import AudioClip
from inspector.core.tensor import Quantization, Tensor, TensorSpec
from testkit.audio_reference import KWS_SETTINGS, compute_features_with_scipy

QUANTIZATION = Quantization.per_tensor(0.5847, 83)
SPEC = TensorSpec("input", (1, 49, 10, 1), np.dtype(np.int8), QUANTIZATION)


def generate_speech_like_signal(seed, seconds=1):
    rng, time = np.random.default_rng(seed), np.arange(16000 * seconds) / 16000
    voice = np.sin(2 * np.pi * (300 + 200 * np.sin(5 * time + seed)).cumsum() / 16000) ** 7
    samples = 0.1 * voice * np.sin(9 * time) ** 4 + rng.normal(0, 0.001, time.size)
    return samples.astype(np.float32)


def check_board_features(samples, features):
    board = Tensor(SPEC, QUANTIZATION.quantize(features.reshape(SPEC.shape), SPEC.dtype))
    return check_features(AudioClip("clip", samples, 16000), board, KWS_SETTINGS)


def list_causes(check):
    return sorted(cause.id.removeprefix("audio-") for cause in check.causes)


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"taper": "hamming"}, ["window"]),
        ({"taper": "none"}, ["window"]),
        ({"mel_range": (40, 8000)}, ["mel-range"]),
        ({"normalize": "none"}, ["normalization"]),
        ({"normalize": "none", "gain": 32768}, ["normalization"]),
        ({"spectrum": "power"}, ["spectrum"]),
        ({"log": "log10"}, ["log"]),
        ({"dct": "orthonormal"}, ["dct"]),
        ({"pre_emphasis": 0.97}, ["pre-emphasis"]),
        ({"hop": 160}, ["framing"]),
        ({"spectrum": "power", "normalize": "none"}, ["normalization", "spectrum"]),
        ({"log": "log10", "mel_range": (20, 8000)}, ["log", "mel-range"]),
    ],
)
def test_front_end_faults_are_identified(edits, expected):
    samples = generate_speech_like_signal(1)
    samples[100] = 0.2  # the peak, wherever the frames end
    check = check_board_features(
        samples, compute_features_with_scipy(samples, replace(KWS_SETTINGS, **edits))[:49]
    )
    assert (check.status, list_causes(check)) == ("faulty", expected)


def test_transposed_features_are_named():
    samples = generate_speech_like_signal(2)
    check = check_board_features(samples, compute_features_with_scipy(samples, KWS_SETTINGS).T)
    assert list_causes(check) == ["transposed"]


def test_samples_at_another_rate_are_named():
    upsampled = soxr.resample(generate_speech_like_signal(2), 16000, 48000)[:16000]
    check = check_board_features(
        generate_speech_like_signal(2), compute_features_with_scipy(upsampled, KWS_SETTINGS)
    )
    assert "samples at 48,000 Hz instead of samples at 16,000 Hz" in check.message


def test_a_start_offset_is_found_to_the_sample():
    samples = generate_speech_like_signal(3, seconds=3)
    (fault,) = check_board_features(
        samples, compute_features_with_scipy(samples[21_111:][:16000], KWS_SETTINGS)
    ).faults
    assert fault.change.settings["start"] == 21_111 / 16000


@pytest.mark.parametrize("seed", range(3))
def test_lower_precision_is_reported_as_rounding(seed):
    samples = generate_speech_like_signal(seed)
    noise = np.random.default_rng(seed).uniform(-0.2, 0.2, (49, 10))
    features = compute_features_with_scipy(samples, KWS_SETTINGS) + noise
    check = check_board_features(samples, features)
    assert (check.status, check.fix) == ("rounding", "")


def test_features_of_another_clip_have_no_cause():
    check = check_board_features(
        generate_speech_like_signal(4),
        compute_features_with_scipy(generate_speech_like_signal(5), KWS_SETTINGS),
    )
    assert (check.status, check.faults) == ("faulty", ())
