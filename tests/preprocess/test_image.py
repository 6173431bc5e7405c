import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspector.core.errors import InspectorError
from inspector.core.settings import InputSettings
from inspector.core.tensor import Quantization, TensorSpec
from inspector.preprocess.image import convert_image_to_input, convert_input_to_pixels, fit_pixels
from inspector.preprocess.resize import resize
from inspector.preprocess.transform import compute_resize_transform

SIZES = st.tuples(st.integers(2, 150), st.integers(2, 150))
INPUT_QUANTIZATION = Quantization.per_tensor(1 / 255, -128)


def generate_random_image(width, height):
    return np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)


@given(SIZES, SIZES)
def test_opencvs_filters_give_opencvs_bytes(old, new):
    for name, flag in (
        ("opencv-bilinear", cv2.INTER_LINEAR),
        ("opencv-nearest", cv2.INTER_NEAREST),
    ):
        expected = cv2.resize(generate_random_image(*old), new, interpolation=flag)
        assert np.array_equal(resize(generate_random_image(*old), new, name), expected)


@pytest.mark.parametrize("fit", ["stretch", "letterbox", "crop"])
@pytest.mark.parametrize("size", [(400, 200), (200, 400)])
def test_a_patch_found_in_the_input_maps_back_onto_itself(fit, size):
    image = np.zeros((size[1], size[0], 3), np.uint8)
    image[120:160, 104:144] = 255
    input_pixels = fit_pixels(image, (100, 100), InputSettings(fit=fit, resize="nearest"))
    rows, columns = np.nonzero(input_pixels[..., 0] == 255)
    box = columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1
    transform = compute_resize_transform(size, (100, 100), fit)
    assert transform.map_to_image(box) == pytest.approx((104, 120, 40, 40))
    assert transform.map_to_input((104, 120, 40, 40)) == pytest.approx(box)


def test_a_letterbox_is_centred_on_grey_and_clips_boxes_to_the_image():
    input_pixels = fit_pixels(
        np.zeros((50, 100, 3), np.uint8), (20, 20), InputSettings(fit="letterbox")
    )
    assert input_pixels[:, 0, 0].tolist() == [114] * 5 + [0] * 10 + [114] * 5
    assert compute_resize_transform((100, 50), (20, 20), "letterbox").map_to_image(
        (0, 0, 20, 20)
    ) == (0, 0, 100, 50)


def test_pixels_become_codes_in_the_models_layout():
    image = generate_random_image(6, 4)
    interleaved = TensorSpec("input", (1, 4, 6, 3), np.dtype(np.int8), INPUT_QUANTIZATION)
    codes = convert_image_to_input(image, interleaved, InputSettings(channels="bgr"))
    assert np.array_equal(codes[0], image[..., ::-1].astype(int) - 128)
    assert np.array_equal(
        convert_input_to_pixels(codes, interleaved, InputSettings(channels="bgr")), image
    )

    planar, settings = (
        TensorSpec("input", (1, 3, 4, 6), np.dtype(np.float32)),
        InputSettings(mean=(0.5, 0.4, 0.3), std=(0.2, 0.2, 0.4)),
    )
    real = convert_image_to_input(image, planar, settings)
    assert real[0, 2] == pytest.approx((image[..., 2] / 255 - 0.3) / 0.4, abs=1e-6)
    assert np.array_equal(convert_input_to_pixels(real, planar, settings), image)


def test_a_grey_image_reaches_a_grey_model_unchanged():
    image = np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(3, axis=2)
    spec = TensorSpec("input", (1, 16, 16, 1), np.dtype(np.int8), INPUT_QUANTIZATION)
    assert convert_image_to_input(image, spec, InputSettings()).ravel().tolist() == list(
        range(-128, 128)
    )


def test_a_model_without_an_image_input_is_rejected():
    with pytest.raises(InspectorError, match="not an image"):
        convert_image_to_input(
            generate_random_image(4, 4),
            TensorSpec("input", (1, 640), np.dtype(np.int8)),
            InputSettings(),
        )
