"""Tensors whose order, width, sign or length must be inferred, and tensors in C source."""

import json
import sys

import numpy as np
import pytest

from inspector.core.errors import CaptureError
from inspector.core.signature import Signature
from inspector.core.tensor import Quantization, TensorSpec
from tests.captures.samples import make_spec, read_capture

SPEC = TensorSpec("output", (1, 7, 336), np.dtype("int8"), Quantization.per_tensor(1 / 256, -128))
INPUT_SPEC = make_spec((1, 32, 48, 3), "input")
SIGNATURE = Signature((INPUT_SPEC,), (SPEC,))
CODES = np.full((7, 336), -128, np.int8)
CODES[:4] = np.random.default_rng(0).integers(-100, 100, (4, 336))
CODES[5, 40] = 110
REALS = (CODES.astype(np.float32) + 128) / 256
PIXELS = (np.add.outer(np.arange(32), np.arange(48))[..., None] * [2, 3, 1] + 15).astype(np.uint8)


def join_rows(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def format_array(declaration, values):
    return f"/* 1, 2 */\nconst {declaration} = {{\n{join_rows([values.ravel()])}}};\n"


def read_outputs(content):
    return [
        frame.tensors["output"].values[0].tolist() for frame in read_capture(content, SIGNATURE)
    ]


TABLE_FORMATS = {
    "csv": lambda table: "cx,cy,w,h,person,animal,vehicle\n" + join_rows(table),
    "indexed csv": lambda table: join_rows([i, *row] for i, row in enumerate(table)),
    "labelled": lambda table: join_rows(([f"row {i}:", *row] for i, row in enumerate(table)), " "),
    "json": lambda table: json.dumps([table.tolist()]),
    "json object": lambda table: json.dumps({"output": table.tolist()}),
    "indented json": lambda table: json.dumps(table.tolist(), indent=2),
    "numpy": lambda table: np.array2string(table[None], threshold=sys.maxsize),
    "wrapped numpy": lambda table: np.array2string(table, 24, threshold=sys.maxsize),
    "c": lambda table: format_array(f"int8_t a[{len(table)}][{table.shape[1]}]", table),
}


@pytest.mark.parametrize("table_format", TABLE_FORMATS)
def test_anchors_as_rows_are_transposed(table_format):
    assert read_outputs(TABLE_FORMATS[table_format](CODES.T)) == [CODES.tolist()]


def test_memory_order_with_as_many_values_a_line_as_channels_is_kept():
    assert read_outputs(join_rows(CODES.reshape(-1, 7))) == [CODES.tolist()]


@pytest.mark.parametrize("dtype", ["<f2", "<f4", "<f8", "<i8"])
@pytest.mark.parametrize("frame_count", [1, 2])
def test_raw_wide_values_are_not_several_frames(dtype, frame_count):
    content = (REALS if "f" in dtype else CODES).astype(dtype).tobytes() * frame_count
    assert read_outputs(content) == [CODES.tolist()] * frame_count


@pytest.mark.parametrize("frame_count", [2, 4, 8])
def test_consecutive_int8_frames_are_not_wide_values(frame_count):
    assert read_outputs(CODES.tobytes() * frame_count) == [CODES.tolist()] * frame_count


@pytest.mark.parametrize(("dtype", "frame_count"), [("<f8", 1), ("<f4", 2)])
def test_float64_is_told_from_two_float32_frames(dtype, frame_count):
    signature = Signature(outputs=(make_spec((7, 336), dtype="float32"),))
    frames = read_capture(REALS.astype(dtype).tobytes() * frame_count, signature)
    assert [f.tensors["output"].values.tolist() for f in frames] == [REALS.tolist()] * frame_count


@pytest.mark.parametrize("is_offset", [False, True])
def test_uint8_is_read_as_a_view_or_with_an_offset(is_offset):
    logits = np.random.default_rng(0).normal(-30, 30, (7, 336)).clip(-128, 127).astype(np.int8)
    for codes, spec in ((CODES, SPEC), (logits, make_spec((1, 7, 336)))):
        unsigned = codes.astype(int) + 128 if is_offset else codes.view(np.uint8)
        [frame] = read_capture(join_rows(unsigned), Signature(outputs=(spec,)))
        np.testing.assert_array_equal(frame.tensors["output"].values[0], codes)


@pytest.mark.parametrize(
    "text",
    [
        join_rows(CODES.reshape(-1, 1))[:-2],
        str(CODES[::-1].ravel().tolist())[:-2],
        join_rows([[f"{value:.6f}" for value in REALS[::-1].ravel()]])[:-6],
    ],
    ids=["repeated value", "open bracket", "decimals"],
)
def test_a_truncated_last_number_is_not_a_value(text):
    with pytest.raises(CaptureError, match="middle of a number"):
        read_outputs(text)


def test_a_complete_file_needs_no_final_newline():
    assert read_outputs(join_rows(CODES[::-1]).rstrip()) == [CODES[::-1].tolist()]


def test_prefixes_of_the_input_and_output_are_partial_tensors():
    values = join_rows([CODES[0, :64]], " ")
    [frame] = read_capture(f"Input (first 64 values): {values}output: {values}", SIGNATURE)
    for key in ("input", "output"):
        tensor = frame.tensors[key]
        np.testing.assert_array_equal(tensor.values[tensor.valid], CODES[0, :64])
    with pytest.raises(CaptureError, match="too few"):
        read_capture(join_rows([CODES[0, :63]]), SIGNATURE, "output.txt")


def test_c_source_holds_an_image_and_a_golden_tensor():
    source = format_array("uint8_t im0[]", PIXELS) + format_array("int shape[]", np.arange(3))
    [frame] = read_capture(source + format_array("float golden[7 * 336]", REALS), SIGNATURE)
    np.testing.assert_array_equal(frame.image.pixels, PIXELS)
    np.testing.assert_array_equal(frame.tensors["output"].values[0], CODES)


def test_an_int8_input_in_an_unsigned_array_is_a_tensor():
    [frame] = read_capture(format_array("unsigned char data[]", PIXELS ^ 0x80), SIGNATURE)
    np.testing.assert_array_equal(frame.tensors["input"].values[0], PIXELS.astype(int) - 128)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (PIXELS.tobytes(), PIXELS),
        (join_rows(PIXELS.reshape(32, -1)), PIXELS),
        (format_array("int8_t a[]", PIXELS.astype(int) - 128), PIXELS),
        (
            "#define IMG_WIDTH 40\n#define IMG_HEIGHT 20\n"
            + format_array("uint8_t a[]", PIXELS[:20, :40]),
            PIXELS[:20, :40],
        ),
    ],
    ids=["raw", "list", "int8 array", "macros"],
)
def test_the_image_file_is_always_pixels(content, expected):
    [frame] = read_capture(content, SIGNATURE, "photo", image="photo")
    assert not frame.tensors
    np.testing.assert_array_equal(frame.image.pixels, expected)


def test_a_tensor_given_as_the_image_is_rejected():
    with pytest.raises(CaptureError, match="not an image"):
        read_capture(CODES.tobytes()[:-1], SIGNATURE, "photo", image="photo")
