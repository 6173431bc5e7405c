"""Corrupt captures give frames or an `InspectorError`. `FUZZ_SECONDS` extends the run."""

import os
import random
import time

import pytest
from PIL import Image

from inspector.core.errors import InspectorError
from inspector.core.signature import Signature
from tests.captures.samples import (
    PRINTERS,
    WRAPPERS,
    encode_npy,
    encode_npz,
    make_codes,
    make_spec,
    read_capture,
    run_tool,
)
from tests.captures.test_boxes import LOGS
from tests.captures.test_images import PIXELS, encode_image

VALUES = make_codes(120)
LAYERS = (make_spec([1, 4, 4, 3], "op000"), make_spec([1, 6, 20], "op001"))
SIGNATURES = [Signature(), Signature((make_spec([1, 8, 8, 3], "input"),), LAYERS[1:], LAYERS)]
OPTIONS = [{}, {}, {}, {"address": 0x2000_0F10}, {"radix": 10}, {"frame_size": (8, 5)}]
FRAGMENTS = [
    *(bytes([code]) for code in b"\n\n ,:=*|.-x{}[]\"'\\<\0\xff9f"),
    *b"...|0x|\n*\n|<repeats 9 times>|99999999999999999999|1e999|nan|\nlayer 0: |\n$1 = ".split(
        b"|"
    ),
]


def build_seed_inputs():
    texts = [printer(VALUES, 16) for printer in PRINTERS.values()] + [
        text for text, _ in LOGS.values()
    ]
    tools = ("xxd", "xxd -e", "hexdump", "hexdump -C", "od -A d -t d1")
    return [
        *(text.encode() for text in texts),
        WRAPPERS["utf-16"](texts[0]),
        *(run_tool(*tool.split(), stdin=VALUES.tobytes()) for tool in tools),
        b"$1 = \"ab\\200\", '\\200' <repeats 116 times>, <incomplete sequence \\372>",
        b"$1 = {{1, 2 <repeats 19 times>} <repeats 6 times>}",
        b":020000042000DA\n:0400000001020304F2\n:00000001FF\n",
        b"S00400006F8C\nS30934200EC080808080D4\n",
        VALUES.tobytes(),
        encode_npy(VALUES),
        encode_npz(op001=VALUES, op000=VALUES[:9]),
        *(
            encode_image(Image.fromarray(PIXELS[:8, :8]), kind)
            for kind in ("PNG", "JPEG", "BMP", "TIFF")
        ),
    ]


def mutate_input(content, others, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        start = rng.randint(0, rng.choice([len(content), min(len(content), 60)]))
        end = start + rng.choice([0, 1, 1, 3, 40, 4000])
        spliced = rng.choice(others)[: rng.randint(0, 200)]
        content[start:end] = rng.choice([b"", rng.choice(FRAGMENTS), rng.randbytes(1), spliced])
    return bytes(content)


@pytest.mark.filterwarnings("error")
def test_corrupt_capture_gives_frames_or_an_inspector_error():
    samples, rng = build_seed_inputs(), random.Random(0)
    deadline = time.monotonic() + float(os.environ.get("FUZZ_SECONDS", 0))
    attempt_count = opened_count = 0
    while attempt_count < 4000 or time.monotonic() < deadline:
        attempt_count += 1
        content = mutate_input(rng.choice(samples), samples, rng)
        try:
            frames = list(read_capture(content, rng.choice(SIGNATURES), **rng.choice(OPTIONS)))
        except InspectorError:
            continue
        except Exception as error:
            error.add_note(repr(content))
            raise
        opened_count += 1
        for tensor in (tensor for frame in frames for tensor in frame.tensors.values()):
            assert (tensor.values.shape, tensor.values.dtype) == (
                tensor.spec.shape,
                tensor.spec.dtype,
            )
    print(f"{attempt_count:,} tried, {opened_count:,} opened")
    assert opened_count > attempt_count / 50
