import numpy as np
import pytest

from inspector.captures import CaptureOptions, parse_captures
from inspector.case.front_ends import read_source_dump
from inspector.core.errors import InspectorError
from inspector.core.signature import Signature
from tests.captures.samples import encode_npy

SAMPLES = (np.sin(np.arange(2000) / 3) * 100).astype(np.int16) * 256


def format_pcm_log(values, number_format):
    return (
        "pcm:\n" + ", ".join(number_format % value for value in values.tolist()) + "\n"
    ).encode()


def read_pcm(name, content, **options):
    files = [(name, content)]
    parsed = parse_captures(files, Signature(), CaptureOptions(**options), read_source_dump)
    return parsed.build_frames([candidates[0] for candidates in parsed.candidates])


PCM = {
    "mic.pcm": (SAMPLES.tobytes(), {}),
    "big.bin": (SAMPLES.astype(">i2").tobytes(), {"pcm_format": "s16-be"}),
    "i2s.bin": ((SAMPLES.astype("<i4") << 16).tobytes(), {"pcm_format": "s32"}),
    "bytes.bin": ((SAMPLES // 256 + 128).astype("u1").tobytes(), {"pcm_format": "u8"}),
    "stereo.pcm": (SAMPLES.repeat(2).tobytes(), {"pcm_channels": 2}),
    "uart.log": (format_pcm_log(SAMPLES, "%d"), {}),
    "hex.log": (format_pcm_log(SAMPLES.view(np.uint16), "0x%04x"), {}),
    "pcm.npy": (encode_npy(SAMPLES / 32768), {}),
    "stereo_pcm.npy": (encode_npy(np.stack([SAMPLES] * 2)), {}),
}


@pytest.mark.parametrize("name", PCM)
def test_each_form_of_pcm_gives_the_same_clip(name):
    content, options = PCM[name]
    (frame,) = read_pcm(name, content, **options)
    np.testing.assert_array_equal(frame.source.samples, SAMPLES / 32768)
    assert frame.source.sample_rate == 16000 and "PCM at 16,000 Hz" in frame.notes[-1].message


def test_samples_too_wide_for_their_format_are_refused():
    with pytest.raises(InspectorError, match="not s16 samples"):
        read_pcm("pcm.npy", encode_npy(SAMPLES.astype(np.int32) << 8))
