import io
import struct

import ml_dtypes
import numpy as np
import pytest

from inspector.captures import read_captures
from inspector.core.errors import InspectorError
from inspector.core.profile import Output
from inspector.core.signature import Signature

VALUES = (np.arange(105, dtype=np.float32).reshape(1, 3, 5, 7) - 40) / 4
BITS = (VALUES.view(np.uint32) >> 16).astype("<u2")
BF16 = {"dtype": "bfloat16", "axes": "NCHW"}
INT8 = {"scale": 0.25, "zero_point": 0, "axes": "NCHW"}
CODES = (VALUES * 4).astype(np.int8)


def encode_npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


def read_outputs(content, keys):
    signature = Signature(outputs=(Output((1, 3, 5, 7), **keys).to_spec(0),))
    return [frame.tensors["output"] for frame in read_captures([("dump", content)], signature)]


def split_byte_planes(bits):
    return np.concatenate([bits & 0xFF, bits >> 8], -1).astype(np.uint8)


def format_values(values, form):
    return ", ".join(form % value for value in values.ravel().tolist()).encode()


NHWC_ORDER = (0, 2, 3, 1)
ENCODINGS = {
    "dense": (BITS.tobytes(), BF16),
    "planes": (
        split_byte_planes(BITS.transpose(NHWC_ORDER)).tobytes(),
        BF16 | {"order": "NHWC", "planes": True},
    ),
    "planes as an array": (encode_npy(split_byte_planes(BITS)), BF16 | {"planes": True}),
    "bits": (encode_npy(BITS), BF16),
    "ml_dtypes": (encode_npy(VALUES.astype(ml_dtypes.bfloat16)), BF16),
    "floats": (encode_npy(VALUES), BF16 | {"order": "NHWC"}),
    "floats as stored": (encode_npy(VALUES.transpose(NHWC_ORDER)), BF16 | {"order": "NHWC"}),
    "printed floats": (format_values(VALUES, "%g"), BF16),
    "printed bits": (format_values(BITS, "0x%04x"), BF16),
    "printed bits in decimal": (format_values(BITS, "%d"), BF16),
    "padded channels": (
        np.pad(CODES.transpose(NHWC_ORDER), [(0, 0)] * 3 + [(0, 1)], constant_values=99).tobytes(),
        INT8 | {"strides": (140, 1, 28, 4)},
    ),
    "twice the room": (CODES.astype("<i2").tobytes(), INT8 | {"strides": (210, 70, 14, 2)}),
}


@pytest.mark.parametrize("form", ENCODINGS)
def test_each_declared_layout_gives_the_same_values(form):
    (tensor,) = read_outputs(*ENCODINGS[form])
    np.testing.assert_array_equal(tensor.dequantize(), VALUES)


def test_concatenated_frames_are_split():
    tensors = read_outputs(struct.pack("<315H", *BITS.ravel(), *[0] * 105, *BITS.ravel()), BF16)
    assert [tensor.dequantize().sum() for tensor in tensors] == [VALUES.sum(), 0, VALUES.sum()]


@pytest.mark.parametrize(
    ("content", "keys", "field"),
    [
        (CODES.tobytes(), BF16, "dtype"),
        (encode_npy(CODES), BF16, "dtype"),
        (encode_npy(VALUES + 0.001), BF16, "dtype"),
        (encode_npy(VALUES), INT8, "dtype"),
        (encode_npy(CODES.astype(int) * 9), INT8, "dtype"),
        (CODES.tobytes(), INT8 | {"strides": (140, 1, 28, 4)}, "strides"),
        (BITS.tobytes()[:-14], BF16, "shape"),
        (encode_npy(VALUES.reshape(15, 7)), BF16, "shape"),
        (encode_npy(VALUES.transpose(NHWC_ORDER)), BF16, "order"),
    ],
)
def test_a_capture_that_contradicts_its_contract_is_refused_by_field(content, keys, field):
    with pytest.raises(InspectorError, match=f"contradicts the {field} of output"):
        read_outputs(content, keys)
