"""Readers for audio files (through libsndfile) and for PCM dumps from a board."""

import io
import re

import numpy as np

from inspector.captures.binding.matching import TENSOR_WORDS
from inspector.captures.binding.tensors import has_tensor_size
from inspector.captures.dumps import Dump
from inspector.captures.options import CaptureOptions
from inspector.core import limits
from inspector.core.errors import InspectorError
from inspector.core.formatting import format_count
from inspector.core.frame import AudioClip, Frame
from inspector.core.notes import create_assumptions
from inspector.core.signature import Signature
from inspector.core.tensor import Array

_SAMPLE_RATE_RANGE_HZ = range(1000, 768_001)
_DEFAULT_SAMPLE_RATE_HZ = 16000
_PCM_WORDS = {"pcm", "mic", "microphone"}
# The libsndfile subtype and the full-scale value of each format.
_PCM_FORMATS = {
    "s16": ("PCM_16", 1 << 15),
    "s24": ("PCM_24", 1 << 23),
    "s32": ("PCM_32", 1 << 31),
    "s8": ("PCM_S8", 1 << 7),
    "u8": ("PCM_U8", 1 << 7),
    "f32": ("FLOAT", 1),
}


def read_clip(content: bytes, name: str, **raw_format: object) -> AudioClip:
    """Decode an audio file and average its channels.

    For headerless samples, `raw_format` holds the keyword arguments of `soundfile.SoundFile`.
    """
    import soundfile

    try:
        with soundfile.SoundFile(io.BytesIO(content), **raw_format) as file:
            limits.TENSOR_VALUES.check(file.frames * file.channels, name)
            return _create_clip(name, file.read(dtype="float32", always_2d=True), file.samplerate)
    except soundfile.LibsndfileError as error:
        reason = error.error_string.rstrip(".")
        raise InspectorError(
            f"{name} cannot be read as audio ({reason}); save it as a PCM WAV file."
        ) from error


def _create_clip(name: str, samples: Array, sample_rate: int) -> AudioClip:
    """Validate `samples` of shape [sample, channel], and average them to mono."""
    if not samples.size:
        raise InspectorError(f"{name} contains no samples; record it again.")
    if sample_rate not in _SAMPLE_RATE_RANGE_HZ:
        raise InspectorError(
            f"{name} has an invalid sample rate of {sample_rate:,} Hz; correct its header."
        )
    if not -1e6 < samples.min() <= samples.max() < 1e6:
        raise InspectorError(f"{name} has NaN or samples far beyond full scale; check its format.")
    return AudioClip(name, samples.mean(1, np.float32), sample_rate)


def read_pcm_dump(dump: Dump, options: CaptureOptions) -> Frame:
    """Return a frame whose source is the PCM in `dump`, given as raw bytes or printed numbers."""
    if dump.damage or dump.is_elided:
        raise InspectorError(f"{dump.location} {dump.damage or 'is truncated'}; capture it again.")
    pcm_format = options.pcm_format or _infer_pcm_format(dump)
    sample_type, _, byte_order = pcm_format.partition("-")
    sample_rate = options.pcm_rate or _DEFAULT_SAMPLE_RATE_HZ
    channel_count = options.pcm_channels or 1
    if dump.kind == "memory":
        clip = read_clip(
            dump.values.tobytes(),
            dump.location,
            samplerate=sample_rate,
            channels=channel_count,
            subtype=_PCM_FORMATS[sample_type][0],
            endian="BIG" if byte_order else "LITTLE",
            format="RAW",
        )
    else:
        values = dump.values.squeeze()
        values = values.T if values.ndim == 2 and len(values) < values.shape[1] else values
        channel_count = values.shape[1] if values.ndim == 2 else channel_count
        samples = _normalize_samples(
            values.ravel()[: values.size // channel_count * channel_count],
            sample_type,
            dump.location,
        )
        clip = _create_clip(dump.location, samples.reshape(-1, channel_count), sample_rate)
    note = (
        f"{dump.location} was read as {pcm_format} PCM at {sample_rate:,} Hz, in "
        f"{format_count(channel_count, 'channel')}; "
        "if that is wrong, set pcm_format, pcm_rate and pcm_channels under [capture]."
    )
    return Frame(source=clip, notes=create_assumptions(*dump.notes, note))


def _infer_pcm_format(dump: Dump) -> str:
    return "f32" if dump.values.dtype.kind == "f" else "s16"


def _normalize_samples(values: Array, sample_type: str, location: str) -> Array:
    """Scale `values` to ±1. Signed samples may be printed as unsigned bit patterns, as in hex."""
    full_scale = _PCM_FORMATS[sample_type][1]
    if sample_type != "f32" and values.size:
        if (
            values.dtype.kind == "f"
            or not -full_scale <= values.min() <= values.max() < 2 * full_scale
        ):
            raise InspectorError(
                f"{location} has values from {values.min():,} to {values.max():,}, which are not "
                f"{sample_type} samples; set pcm_format under [capture]."
            )
        int64_values = values.astype(np.int64)
        values = (
            int64_values - full_scale
            if sample_type == "u8"
            else (int64_values + full_scale) % (2 * full_scale) - full_scale
        )
    return np.asarray(values / full_scale, np.float32)


def is_pcm(dump: Dump, signature: Signature, has_pcm_format: bool) -> bool:
    """Return whether `dump` is PCM: by its label or, if `has_pcm_format`, by fitting no tensor."""
    if any(has_tensor_size(dump, spec) for spec in (*signature.inputs, *signature.outputs)):
        return False
    for label in dump.labels:
        words = set(re.findall("[a-z]+", label.rpartition("/")[2].lower()))
        if words & (_PCM_WORDS | TENSOR_WORDS):
            return not words & TENSOR_WORDS or label.lower().endswith(".pcm")
    return has_pcm_format and not any(has_tensor_size(dump, spec) for spec in signature.layers)
