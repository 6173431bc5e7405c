"""Decoding of a raw camera buffer in a known pixel format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from inspector.core import limits
from inspector.core.errors import CaptureError
from inspector.core.frame import SourceImage
from inspector.core.tables import create_unknown_name_error
from inspector.core.tensor import Array


@dataclass(frozen=True)
class PixelLayout:
    """`decode` maps uint8 [plane_count × height, width, bytes_per_pixel] to RGB."""

    bytes_per_pixel: int
    decode: Callable[[Array], Array]
    plane_count: int = 1


def _decode_rgb565(byte_order: str, pixel_bytes: Array) -> Array:
    """Expand each channel to 8 bits by replicating its top bits, so that white stays 255."""
    words = np.ascontiguousarray(pixel_bytes).view(f"{byte_order}u2")[..., 0]
    red, green, blue = words >> 11, words >> 5 & 63, words & 31
    channels = [red << 3 | red >> 2, green << 2 | green >> 4, blue << 3 | blue >> 2]
    return np.stack(channels, axis=-1).astype(np.uint8)


def _decode_yuv422(luma_index: int, pixel_bytes: Array) -> Array:
    """Decode full-range BT.601, as in JPEG. Each pair of pixels shares its U and V."""
    y = pixel_bytes[..., luma_index].astype(np.float32)
    chroma = pixel_bytes[..., 1 - luma_index].astype(np.float32) - 128
    u, v = (np.repeat(chroma[:, first::2], 2, axis=1) for first in (0, 1))
    rgb = np.stack([y + 1.402 * v, y - 0.344136 * u - 0.714136 * v, y + 1.772 * u], axis=-1)
    pixels: Array = np.clip(np.rint(rgb), 0, 255).astype(np.uint8)
    return pixels


def _decode_planar(pixel_bytes: Array) -> Array:
    return np.moveaxis(pixel_bytes.reshape(3, -1, pixel_bytes.shape[1]), 0, -1)


PIXEL_LAYOUTS: Mapping[str, PixelLayout] = {
    "rgb888": PixelLayout(3, lambda pixel_bytes: pixel_bytes),
    "bgr888": PixelLayout(3, lambda pixel_bytes: pixel_bytes[..., ::-1]),
    "rgb888-int8": PixelLayout(3, lambda pixel_bytes: pixel_bytes ^ 0x80),
    "bgr888-int8": PixelLayout(3, lambda pixel_bytes: pixel_bytes[..., ::-1] ^ 0x80),
    "rgb888-planar": PixelLayout(1, _decode_planar, plane_count=3),
    "rgb888-planar-int8": PixelLayout(
        1, lambda pixel_bytes: _decode_planar(pixel_bytes) ^ 0x80, plane_count=3
    ),
    "rgb565-le": PixelLayout(2, partial(_decode_rgb565, "<")),
    "rgb565-be": PixelLayout(2, partial(_decode_rgb565, ">")),
    "bgr565-le": PixelLayout(2, lambda pixel_bytes: _decode_rgb565("<", pixel_bytes)[..., ::-1]),
    "bgr565-be": PixelLayout(2, lambda pixel_bytes: _decode_rgb565(">", pixel_bytes)[..., ::-1]),
    "rgba8888": PixelLayout(4, lambda pixel_bytes: pixel_bytes[..., :3]),
    "bgra8888": PixelLayout(4, lambda pixel_bytes: pixel_bytes[..., 2::-1]),
    "yuyv": PixelLayout(2, partial(_decode_yuv422, 0)),
    "uyvy": PixelLayout(2, partial(_decode_yuv422, 1)),
    "grey": PixelLayout(1, lambda pixel_bytes: np.repeat(pixel_bytes, 3, axis=2)),
    "grey-int8": PixelLayout(1, lambda pixel_bytes: np.repeat(pixel_bytes ^ 0x80, 3, axis=2)),
}


def read_pixels(
    content: bytes, name: str, pixel_format: str, size: tuple[int, int], pitch: int | None = None
) -> SourceImage:
    """Decode a raw buffer. `size` is (width, height), and `pitch` the row stride in bytes."""
    if pixel_format not in PIXEL_LAYOUTS:
        raise create_unknown_name_error("pixel format", pixel_format, PIXEL_LAYOUTS)
    layout, (width, height) = PIXEL_LAYOUTS[pixel_format], size
    limits.IMAGE_PIXELS.check(width * height, name)
    row_bytes, row_count = width * layout.bytes_per_pixel, height * layout.plane_count
    pitch = pitch or row_bytes
    description = f"{width}×{height} {pixel_format}"
    if pitch < row_bytes or min(size) < 1:
        raise CaptureError(
            f"A row of {description} takes {row_bytes:,} bytes; raise the pitch to that."
        )
    if width % 2 and pixel_format in ("yuyv", "uyvy"):
        raise CaptureError(f"{pixel_format} holds pixels in pairs; give an even width.")
    # The last row's padding is often left out of a dump.
    if not pitch * (row_count - 1) + row_bytes <= len(content) <= pitch * row_count:
        raise CaptureError(
            f"{name} has {len(content):,} bytes, but {description} takes {pitch * row_count:,}; "
            "correct the size, pixel format or pitch."
        )
    pixel_bytes = np.ndarray(
        (row_count, width, layout.bytes_per_pixel),
        np.uint8,
        content,
        0,
        (pitch, layout.bytes_per_pixel, 1),
    )
    return SourceImage(name, np.ascontiguousarray(layout.decode(pixel_bytes)))


def unpack_pixels(packed: Array, name: str, size: tuple[int, int]) -> SourceImage:
    """Decode one 0xRRGGBB integer per pixel, the format of Edge Impulse's feature lists."""
    return read_pixels(packed.astype("<u4").tobytes(), name, "bgra8888", size)
