"""Image files and raw camera buffers."""

import base64
import io

import cv2
import numpy as np
import pytest
from PIL import Image

from inspector.captures import CaptureOptions, read_captures
from inspector.captures.images.format_inference import infer_buffer_formats
from inspector.captures.images.image_files import is_image_file, read_image
from inspector.captures.images.pixel_formats import read_pixels
from inspector.core import limits
from inspector.core.errors import InspectorError
from inspector.core.notes import NoteKind
from inspector.core.signature import Signature
from tests.captures.samples import format_rows, make_codes, make_spec, read_capture


def make_scene(width, height):
    """Return a smooth RGB image with correlated channels, like a natural image."""
    rng = np.random.default_rng(width)
    coarse = rng.integers(30, 190, (6, 8, 1)) + rng.integers(0, 50, (6, 8, 3))
    return cv2.resize(coarse.astype(np.uint8), (width, height), interpolation=cv2.INTER_LINEAR)


def encode_image(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


PIXELS = make_scene(48, 32)
GREY = PIXELS[..., 0]


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF", "PPM", "WEBP"])
def test_each_format_gives_the_pixels(kind):
    content = encode_image(Image.fromarray(PIXELS), kind, lossless=True)
    assert is_image_file(content)
    assert np.array_equal(read_image(content, "image").pixels, PIXELS)


def test_avif_is_decoded():
    content = encode_image(Image.new("RGB", (16, 8), (200, 100, 50)), "AVIF", quality=100)
    assert is_image_file(content)
    pixels = read_image(content, "image").pixels
    assert pixels.shape == (8, 16, 3) and np.allclose(pixels, (200, 100, 50), atol=3)


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    content = encode_image(Image.fromarray(PIXELS), "PNG", exif=exif)
    assert np.array_equal(read_image(content, "image").pixels, np.rot90(PIXELS, -1))


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(GREY),
        Image.fromarray(GREY).convert("LA"),
        Image.fromarray(GREY).convert("RGBA"),
        Image.fromarray(GREY).convert("P"),
        Image.fromarray(GREY.astype(np.uint16) * 257),
    ],
    ids=lambda image: image.mode,
)
def test_grey_alpha_palette_and_16_bits_become_rgb(image):
    assert np.array_equal(
        read_image(encode_image(image, "PNG"), "image").pixels, np.dstack([GREY] * 3)
    )


def test_truncated_or_oversized_image_is_rejected(monkeypatch):
    content = encode_image(Image.fromarray(PIXELS), "JPEG")
    with pytest.raises(InspectorError, match="truncated"):
        read_image(content[:-200], "image")
    monkeypatch.setattr(limits, "IMAGE_PIXELS", limits.Limit(1000, "pixels"))
    with pytest.raises(InspectorError, match="1,536 pixels"):
        read_image(content, "image")


def test_tensor_that_starts_like_a_bitmap_is_not_an_image():
    assert not is_image_file(b"BM" + make_codes(500).tobytes())


def _encode_yuyv(rgb):
    y, v, u = np.moveaxis(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb), 2, 0)
    return np.dstack([y[:, ::2], u[:, ::2], y[:, 1::2], v[:, ::2]])


ENCODERS = {
    "rgb888": lambda rgb: rgb,
    "rgb888-int8": lambda rgb: (rgb.astype(int) - 128).astype(np.int8),
    "rgb888-planar": lambda rgb: rgb.transpose(2, 0, 1),
    "rgb565-le": lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR565),
    "rgb565-be": lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR565)[..., ::-1],
    "rgba8888": lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA),
    "yuyv": _encode_yuyv,
    "uyvy": lambda rgb: _encode_yuyv(rgb)[..., [1, 0, 3, 2]],
    "grey": lambda rgb: rgb[..., 0],
}


@pytest.mark.parametrize("size", [(96, 96), (320, 240), (176, 144)])
@pytest.mark.parametrize("pixel_format", ENCODERS)
def test_correct_format_ranks_first_with_or_without_the_size(pixel_format, size):
    rgb = make_scene(*size)
    content = ENCODERS[pixel_format](rgb).tobytes()
    for given in (size, None):
        best = infer_buffer_formats(content, given)[0]
        assert (best.pixel_format, best.size) == (pixel_format, size)
    expected = np.dstack([rgb[..., 0]] * 3) if pixel_format == "grey" else rgb
    assert np.abs(best.image.pixels.astype(int) - expected).max() <= 8


def test_row_padding_is_detected_and_converts_to_options():
    rgb = make_scene(100, 80)
    content = np.pad(rgb.reshape(80, 300), ((0, 0), (0, 20))).tobytes()
    best = infer_buffer_formats(content)[0]
    assert best.describe() == "100×80 rgb888, pitch 320"
    options = CaptureOptions(pixel_format=best.pixel_format, frame_size=best.size, pitch=best.pitch)
    [frame] = read_captures([("frame", content)], Signature(), options)
    assert np.array_equal(frame.image.pixels, rgb)


def test_size_in_the_file_name_selects_a_camera_buffer():
    [frame] = read_capture(PIXELS.tobytes(), Signature(), "cam_48x32.raw")
    assert np.array_equal(frame.image.pixels, PIXELS)
    assert frame.notes[0].kind is NoteKind.GUESSED_PIXEL_FORMAT


def test_a_buffer_of_the_wrong_length_gives_both_sizes():
    with pytest.raises(InspectorError, match=r"4,608 bytes.*takes 3,072"):
        read_pixels(PIXELS.tobytes(), "frame", "rgb565-le", (48, 32))


@pytest.mark.parametrize("value_format", ["{:#x}", "0x{:06x}", "{}", "{:.1f}"])
def test_edge_impulse_packed_list_is_an_image(value_format):
    packed = PIXELS.astype(int) @ [1 << 16, 1 << 8, 1]
    signature = Signature((make_spec([1, 32, 48, 3], "input"),), (make_spec([10]),))
    [frame] = read_capture(format_rows(packed.ravel(), packed.size, value_format), signature)
    assert np.array_equal(frame.image.pixels, PIXELS)


@pytest.mark.parametrize("layout", ["{}", "Framebuffer: {}\nOK", "data:image/jpeg;base64,{}"])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.encodebytes])
def test_base64_jpeg_is_a_lossy_image(layout, encode):
    jpeg = encode_image(Image.fromarray(PIXELS), "JPEG")
    [frame] = read_capture(layout.format(encode(jpeg).decode().strip()), Signature())
    assert frame.image.lossy
    assert np.array_equal(frame.image.pixels, Image.open(io.BytesIO(jpeg)))
