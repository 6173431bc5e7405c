import io
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from inspector.audio.features import compute_features, preprocess_clip
from inspector.audio.reader import read_clip
from inspector.audio.tone import measure_tone
from inspector.core.errors import InspectorError
from inspector.core.frame import AudioClip
from inspector.core.settings import AudioSettings
from testkit.audio_reference import KWS_SETTINGS, SPEC, TAPERS, compute_features_with_scipy


@given(
    st.integers(0, 1000),
    st.builds(
        AudioSettings,
        sample_rate=st.sampled_from([8000, 16000, 44100]),
        window=st.sampled_from([400, 480, 511]),
        hop=st.sampled_from([160, 320]),
        fft=st.sampled_from([512, 1024]),
        mel_bins=st.integers(13, 64),
        mel_range=st.sampled_from([(0, 4000), (20, 4000), (125, 3800)]),
        mfcc=st.sampled_from([0, 10, 13]),
        normalize=st.sampled_from(["peak", "absolute-peak", "none"]),
        gain=st.sampled_from([1, 32768]),
        pre_emphasis=st.sampled_from([0, 0.97]),
        taper=st.sampled_from([*TAPERS, "hann-symmetric", "hamming-symmetric"]),
        spectrum=st.sampled_from(["magnitude", "power"]),
        log=st.sampled_from(["ln", "log2", "log10", "db"]),
        dct=st.sampled_from(["tensorflow", "orthonormal", "unscaled"]),
    ),
)
def test_features_agree_with_scipy(seed, settings):
    samples = np.random.default_rng(seed).normal(0, 0.1, 3000).astype(np.float32)
    np.testing.assert_allclose(
        compute_features(samples, settings),
        compute_features_with_scipy(samples, settings),
        atol=1e-7,
    )


@pytest.mark.parametrize("word", ["yes", "no", "silence", "noise"])
def test_features_of_real_speech_agree_with_scipy(corpus, word):
    from scipy.io import wavfile

    path = corpus / "audio" / f"{word}.wav"
    actual = preprocess_clip(read_clip(path.read_bytes(), path.name), SPEC, KWS_SETTINGS)
    np.testing.assert_allclose(
        actual[0, :, :, 0],
        compute_features_with_scipy(wavfile.read(path)[1], KWS_SETTINGS),
        atol=1e-4,
    )


def generate_sine(rate=16000, hz=1000.0, level=0.5, seconds=1):
    return level * np.sin(2 * np.pi * hz * np.arange(int(rate * seconds)) / rate + 0.3)


def encode_audio_file(samples, rate, subtype="PCM_16", kind="WAV"):
    content = io.BytesIO()
    soundfile.write(content, samples, rate, subtype, format=kind)
    return content.getvalue()


@pytest.mark.parametrize(
    ("rate", "subtype", "kind"),
    [
        (48000, "PCM_24", "WAVEX"),
        (44100, "FLOAT", "WAV"),
        (22050, "PCM_32", "RF64"),
        (32000, "PCM_24", "FLAC"),
    ],
)
def test_stereo_and_other_rates_and_formats_give_the_same_features(rate, subtype, kind):
    def generate_chord(rate):
        fade = np.sin(np.pi * np.arange(rate) / rate) ** 0.5
        return fade * sum(generate_sine(rate, hz, 0.01) for hz in range(47, 4000, 53))

    stereo = np.c_[
        generate_chord(rate) + generate_sine(rate, 700, 0.2),
        generate_chord(rate) - generate_sine(rate, 700, 0.2),
    ]
    settings = replace(KWS_SETTINGS, normalize="none")
    actual = preprocess_clip(
        read_clip(encode_audio_file(stereo, rate, subtype, kind), "a"), SPEC, settings
    )
    np.testing.assert_allclose(
        actual[0, :, :, 0], compute_features_with_scipy(generate_chord(16000), settings), atol=0.02
    )


@pytest.mark.parametrize(("start", "before"), [(0, 0), (-0.25, 4000)])
def test_a_short_clip_is_filled_with_silence(start, before):
    short = generate_sine(seconds=0.5).astype(np.float32)
    actual = preprocess_clip(AudioClip("a", short, 16000), SPEC, replace(KWS_SETTINGS, start=start))
    expected = compute_features_with_scipy(np.pad(short, (before, 8000 - before)), KWS_SETTINGS)
    np.testing.assert_allclose(actual[0, :, :, 0], expected, atol=1e-4)


def test_pure_silence_is_not_divided_by_its_peak():
    actual = preprocess_clip(AudioClip("a", np.zeros(100, np.float32), 16000), SPEC, KWS_SETTINGS)
    np.testing.assert_allclose(actual[0, :, 0, 0], np.log(1e-6) * 80 / np.sqrt(80), rtol=1e-6)


@pytest.mark.parametrize(
    ("edits", "expected_message"),
    [
        ({"mfcc": 13}, "audio.mfcc gives 13"),
        ({"mfcc": 0, "mel_bins": 49}, 'axes = "feature-time"'),
        ({"fft": 256}, "audio.fft"),
        ({"mel_range": (20, 9000)}, "audio.mel_range"),
        ({"length": 8000}, "audio.length"),
    ],
)
def test_settings_that_cannot_make_the_input_are_refused_by_key(edits, expected_message):
    with pytest.raises(InspectorError, match=expected_message):
        preprocess_clip(
            AudioClip("a", np.ones(9, np.float32), 16000), SPEC, replace(KWS_SETTINGS, **edits)
        )


@given(st.integers(0, 400), st.integers(0, 60), st.binary(max_size=4))
def test_a_corrupt_wav_gives_a_clip_or_an_inspector_error(length, offset, replacement):
    content = bytearray(encode_audio_file(generate_sine(seconds=0.01), 16000))
    content[offset : offset + len(replacement)] = replacement
    try:
        clip = read_clip(bytes(content[:length]), "a.wav")
    except InspectorError as error:
        assert "a.wav" in str(error)
    else:
        assert 0 < len(clip.samples) <= 8 * length and np.isfinite(clip.samples).all()


def measure_samples(samples, rate=16000):
    return measure_tone(AudioClip("tone", samples.astype(np.float32), rate))


@pytest.mark.parametrize("snr", [20, 57, 59, 100])
@pytest.mark.parametrize(("rate", "hz"), [(16000, 1000), (44100, 997.3)])
def test_a_known_signal_to_noise_ratio_is_measured(snr, rate, hz):
    noise = np.random.default_rng(1).normal(0, 0.5 / np.sqrt(2) / 10 ** (snr / 20), 2 * rate)
    tone = measure_samples(generate_sine(rate, hz, seconds=2) + noise + 0.004, rate)
    assert tone.snr_db == pytest.approx(snr, abs=0.3)
    assert (tone.hz, tone.level_db) == pytest.approx((hz, -6.02), abs=0.05)
    assert (tone.offset, tone.clipped) == pytest.approx((0.004, 0), abs=5e-4)
    assert len(tone.list_faults()) == (snr < 58)


def test_the_spectrum_is_scipys_welch():
    samples = (generate_sine() + np.random.default_rng(0).normal(0, 1e-3, 16000)).astype(np.float32)
    _, power = signal.welch(
        samples.astype(float), 16000, np.kaiser(4096, 18), None, 3072, None, False, True, "spectrum"
    )
    np.testing.assert_allclose(
        measure_samples(samples).spectrum_db[1:-1], 10 * np.log10(2 * power[1:-1]), atol=1e-3
    )


@pytest.mark.parametrize(
    ("samples", "expected_message"),
    [
        (generate_sine(level=1.3).clip(-1, 1), "clipped"),
        (generate_sine(level=0.5).clip(-0.35, 0.35), "clipped"),
        (generate_sine() + 0.05, r"offset by +5.0%"),
        (generate_sine(hz=500), "2 times the stated one"),
        (np.rint(generate_sine() * 128) / 128, "signal-to-noise"),
        (np.delete(generate_sine(), 8000), "signal-to-noise"),
        (np.zeros(16000), "No steady tone"),
        (np.full(16000, 0.25), "No steady tone"),
    ],
)
def test_each_fault_of_a_microphone_path_is_named(samples, expected_message):
    assert expected_message in measure_samples(samples).list_faults()[0]
