"""A generated keyword spotter: whistled words, a model fitted to them, and captured features."""

import io
import wave
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from inspector.audio.features import compute_features, preprocess_clip
from inspector.audio.reader import read_clip
from inspector.case.case import Case
from inspector.case.input_file import create_input_file, create_layers_file
from inspector.core.profile import Profile
from inspector.core.settings import AudioSettings
from inspector.core.tables import create_unknown_name_error
from inspector.core.tensor import Array, Quantization
from inspector.model.builder import GraphBuilder
from inspector.model.tflite.writer import write_tflite

LABELS = ("rise", "fall", "beep", "silence")
WORDS = (("rise", 0.0), ("beep", 1.5), ("fall", 3.0))
"""Each word of the clip, and the start time in seconds of the 1 s window that holds it."""

FAULTS: Mapping[str, Mapping[str, object]] = {
    "window": {"taper": "none"},
    "mel-range": {"mel_range": (20.0, 8000.0)},
    "normalization": {"gain": 32768.0, "normalize": "none"},
    "spectrum": {"spectrum": "power"},
    "transposed": {},
}
"""The board's overrides of the audio settings, by fault name."""

_PROFILE_SETTINGS = {"mel_bins": 24, "mel_range": (20.0, 4000.0), "mfcc": 0, "normalize": "peak"}
_SETTINGS = replace(AudioSettings(), **_PROFILE_SETTINGS)  # type: ignore[arg-type]
_SAMPLE_RATE_HZ, _FRAME_COUNT = _SETTINGS.sample_rate, 49
_INPUT_QUANTIZATION = Quantization.per_tensor(0.06, 20)


def create_audio_case(fault: str | None = None, seed: int = 0) -> Case:
    """Return a case with the model, its profile, a clip, and a capture of its first second."""
    from inspector.sim import simulate

    if fault is not None and fault not in FAULTS:
        raise create_unknown_name_error("audio fault", fault, FAULTS)
    rng = np.random.default_rng(seed)
    samples = rng.normal(0, 0.002, int(4.2 * _SAMPLE_RATE_HZ))
    for label, start in WORDS:
        samples[int(start * _SAMPLE_RATE_HZ) :][:_SAMPLE_RATE_HZ] += _synthesize_word(label, rng)
    model, clip = (
        create_input_file("whistles.tflite", _build_model()),
        create_input_file("whistles.wav", encode_wav(samples)),
    )
    profile = Profile({f"audio.{key}": value for key, value in _PROFILE_SETTINGS.items()}, LABELS)
    profile = replace(profile, settings={**profile.settings, "postprocess.conf": 0.8})

    signature = model.graph.signature
    settings = replace(_SETTINGS, **FAULTS.get(fault or "", {}))  # type: ignore[arg-type]
    input_values = preprocess_clip(
        read_clip(clip.content, clip.name), signature.inputs[0], settings
    )
    if fault == "transposed":
        input_values = input_values[0].T.reshape(input_values.shape)
    output = simulate(model.graph, input_values)[signature.outputs[0].key]
    capture_file = create_layers_file("board.npz", {"input": input_values, "output": output})
    return Case().with_files(
        [model, clip, create_input_file("whistles.toml", profile.to_toml().encode()), capture_file]
    )


def encode_wav(samples: Array, sample_rate: int = _SAMPLE_RATE_HZ) -> bytes:
    """Encode `samples`, with full scale at ±1, as a 16-bit mono WAV file."""
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((1, 2, sample_rate, 0, "NONE", ""))
        file.writeframes(np.rint(samples * 32768).clip(-32768, 32767).astype("<i2").tobytes())
    return content.getvalue()


def _synthesize_word(label: str, rng: np.random.Generator, centre_s: float = 0.5) -> Array:
    """Return one second of samples, with the word `label` centred at `centre_s`."""
    time = np.arange(_SAMPLE_RATE_HZ) / _SAMPLE_RATE_HZ
    progress = np.clip((time - centre_s) / rng.uniform(0.45, 0.55) + 0.5, 0, 1)
    pitch_exponent = {
        "rise": progress,
        "fall": 1 - progress,
        "beep": np.full(_SAMPLE_RATE_HZ, 1.2),
    }[label]
    pitch = rng.uniform(520, 600) * 4**pitch_exponent
    waveform = np.sqrt(np.sin(np.pi * progress).clip(0)) * np.sin(
        2 * np.pi * pitch.cumsum() / _SAMPLE_RATE_HZ
    )
    return np.asarray(rng.uniform(0.2, 0.4) * waveform)


@cache
def _build_model() -> bytes:
    """Fit one dense layer by ridge regression. A word far off centre is labelled silence."""
    rng = np.random.default_rng(0)
    examples, classes = [], []
    for example_index in range(330):
        label, is_centred = LABELS[example_index % 3], example_index < 150
        offset_s = (
            rng.uniform(-0.1, 0.1) if is_centred else rng.choice([-1, 1]) * rng.uniform(0.3, 1)
        )
        samples = rng.normal(0, 0.002, _SAMPLE_RATE_HZ) + _synthesize_word(
            label, rng, 0.5 + offset_s
        )
        if example_index % 2:  # zero padding, as at either end of a clip
            before, after = (
                rng.integers(0, 2, 2) * rng.uniform(0, 0.2 if is_centred else 0.5) * _SAMPLE_RATE_HZ
            ).astype(int)
            samples[:before] = samples[_SAMPLE_RATE_HZ - after :] = 0
        examples.append(compute_features(samples, _SETTINGS).ravel())
        classes.append(LABELS.index(label if is_centred else "silence"))
    x, y = np.array(examples), 8 * np.eye(len(LABELS))[classes]
    centred = x - x.mean(0)
    weights = np.linalg.solve(centred @ centred.T + 500 * np.eye(len(x)), y - y.mean(0)).T @ centred
    bias = y.mean(0) - weights @ x.mean(0)

    weight_scale, builder = float(np.abs(weights).max()) / 127, GraphBuilder()
    input_values = builder.add_tensor(
        (1, _FRAME_COUNT, _SETTINGS.mel_bins), np.int8, _INPUT_QUANTIZATION, "features"
    )
    logits = builder.add_tensor(
        (1, len(LABELS)), np.int8, Quantization.per_tensor(0.125, 0), "logits"
    )
    scores = builder.add_tensor(
        (1, len(LABELS)), np.int8, Quantization.per_tensor(1 / 256, -128), "scores"
    )
    constants = [
        builder.add_constant(
            np.rint(values / scale).astype(dtype), Quantization.per_tensor(scale, 0)
        )
        for values, scale, dtype in (
            (weights, weight_scale, np.int8),
            (bias, weight_scale * _INPUT_QUANTIZATION.scale, np.int32),
        )
    ]
    builder.add_operator("FULLY_CONNECTED", [input_values, *constants], [logits])
    builder.add_operator("SOFTMAX", [logits], [scores], beta=1.0)
    return write_tflite(builder.build_graph([input_values], [scores]))
