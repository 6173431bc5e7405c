"""Firmware-style preprocessing in integer arithmetic."""

from dataclasses import dataclass

import numpy as np

RESIZE_FILTERS = ("nearest", "bilinear", "bilinear-half-pixel", "area")
FITS = ("stretch", "letterbox", "crop")


@dataclass(frozen=True)
class Placement:
    """The frame's rectangle `source` fills the input's `target`. Both are x, y, width, height."""

    source: tuple[int, int, int, int]
    target: tuple[int, int, int, int]


def compute_placement(frame_size, input_size, fit: str) -> Placement:
    (frame_width, frame_height), (width, height) = frame_size, input_size
    source, target = (0, 0, *frame_size), (0, 0, *input_size)
    if fit == "crop":
        w = min(frame_width, frame_height * width // height)
        h = min(frame_height, frame_width * height // width)
        source = ((frame_width - w) // 2, (frame_height - h) // 2, w, h)
    if fit == "letterbox":
        w = min(width, height * frame_width // frame_height)
        h = min(height, width * frame_height // frame_width)
        target = ((width - w) // 2, (height - h) // 2, w, h)
    return Placement(source, target)


def resize_frame(frame, placement: Placement, input_size, resize_filter: str, padding: int):
    (x, y, w, h), (left, top, width, height) = placement.source, placement.target
    rows = _resize_rows(frame[y : y + h, x : x + w].astype(np.int32), height, resize_filter)
    resized = _resize_rows(rows.swapaxes(0, 1), width, resize_filter).swapaxes(0, 1)
    pixels = np.full((*input_size[::-1], 3), padding, np.uint8)
    pixels[top : top + height, left : left + width] = resized
    return pixels


def _resize_rows(pixels, row_count: int, resize_filter: str):
    source_count, indices = len(pixels), np.arange(row_count)
    first = indices * source_count // row_count
    if resize_filter == "nearest":
        return pixels[first]
    if resize_filter == "area":
        end = np.maximum(first + 1, (indices + 1) * source_count // row_count)
        sums = np.concatenate([np.zeros_like(pixels[:1]), pixels.cumsum(0, np.int32)])
        counts = (end - first)[:, None, None]
        return (sums[end] - sums[first] + counts // 2) // counts
    step = (source_count << 16) // row_count  # Q16
    positions = indices * step
    if resize_filter == "bilinear-half-pixel":
        positions = np.maximum(positions + step // 2 - (1 << 15), 0)
    first, weights = positions >> 16, (positions >> 8 & 255)[:, None, None]
    second = np.minimum(first + 1, source_count - 1)
    return (pixels[first] * (256 - weights) + pixels[second] * weights + 128) >> 8


def pack_rgb565(pixels):
    red, green, blue = np.moveaxis(pixels.astype(np.uint16), -1, 0)
    return red >> 3 << 11 | green >> 2 << 5 | blue >> 3


def unpack_rgb565(words, replicates_bits: bool = False):
    channels = np.stack([words >> 11 << 3, (words >> 5 & 63) << 2, (words & 31) << 3], -1)
    if replicates_bits:
        channels |= channels >> np.array([5, 6, 5], np.uint16)
    return channels.astype(np.uint8)


def convert_to_grey(pixels):
    return (pixels.astype(np.int32) @ [77, 150, 29] >> 8).astype(np.uint8)[..., None]
