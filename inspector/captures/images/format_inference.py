"""Inference of a raw camera buffer's format: the correct decoding gives the smoothest image."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from inspector.captures.images.pixel_formats import PIXEL_LAYOUTS, read_pixels
from inspector.core import limits
from inspector.core.frame import SourceImage
from inspector.core.tensor import Array

Size = tuple[int, int]

MAX_IMAGE_ROUGHNESS = 0.5
"""The limit for accepting a buffer as an image when the user has not said that it is one."""
_MIN_DIMENSION, _MAX_DIMENSION = 16, 8192
_SAMPLE_ROW_COUNT = 24
_MAX_CANDIDATE_COUNT = 12


@dataclass(frozen=True)
class BufferFormat:
    """A candidate decoding of `content`. `size` is (width, height), and `pitch` is in bytes.

    `roughness` is near 0 for a natural image and near 1 for noise.
    """

    pixel_format: str
    size: Size
    pitch: int
    roughness: float
    content: bytes = field(repr=False)

    @cached_property
    def image(self) -> SourceImage:
        return read_pixels(self.content, self.describe(), self.pixel_format, self.size, self.pitch)

    @property
    def is_padded(self) -> bool:
        return self.pitch != self.size[0] * PIXEL_LAYOUTS[self.pixel_format].bytes_per_pixel

    def describe(self) -> str:
        return (
            f"{self.size[0]}×{self.size[1]} {self.pixel_format}"
            + f", pitch {self.pitch}" * self.is_padded
        )


def parse_size_from_name(name: str) -> Size | None:
    match = re.search(r"(?<!\d)([1-9]\d{1,3})[x×]([1-9]\d{1,3})(?!\d)", name.rpartition("/")[2])
    return (int(match[1]), int(match[2])) if match else None


def infer_buffer_formats(content: bytes, size: Size | None = None) -> list[BufferFormat]:
    """Return the candidates, most likely first. BGR is as smooth as RGB, and follows it."""
    limits.IMAGE_PIXELS.check(len(content) // 4, "The camera buffer")
    memory = np.frombuffer(content, np.uint8)
    layouts = _iterate_layouts_for_size(len(content), size) if size else _infer_layouts(memory)
    candidates = [
        BufferFormat(
            name, dimensions, pitch, _measure_roughness(memory, name, dimensions, pitch), content
        )
        for name, dimensions, pitch in dict.fromkeys(layouts)
        if not (dimensions[0] % 2 and name in ("yuyv", "uyvy"))
    ]
    candidates.sort(
        key=lambda candidate: round(candidate.roughness * _compute_penalty(candidate), 6)
    )
    return candidates[:_MAX_CANDIDATE_COUNT]


def _iterate_layouts_for_size(length: int, size: Size) -> Iterator[tuple[str, Size, int]]:
    for name, layout in PIXEL_LAYOUTS.items():
        row_bytes, rows = size[0] * layout.bytes_per_pixel, size[1] * layout.plane_count
        for pitch, remainder in (
            divmod(length, rows),
            divmod(length - row_bytes, max(rows - 1, 1)),
        ):
            if not remainder and row_bytes <= pitch < 2 * row_bytes:
                yield name, size, pitch


def _infer_layouts(memory: Array) -> Iterator[tuple[str, Size, int]]:
    """Yield (pixel format, size, pitch) for the three pitches at which bytes correlate best."""
    length = memory.size
    pitches = [
        pitch
        for pitch in range(_MIN_DIMENSION, min(4 * _MAX_DIMENSION, length // _MIN_DIMENSION) + 1)
        if length % pitch == 0
    ]
    offsets = np.random.default_rng(0).integers(0, max(1, length * 7 // 8), 4096)

    def measure_difference(pitch: int) -> float:
        difference = memory[offsets] - memory[offsets + pitch]
        return float(np.abs(difference.view(np.int8).astype(np.int16)).mean())

    for pitch in sorted(pitches, key=measure_difference)[:3]:
        rows = memory.reshape(-1, pitch)
        varying = np.flatnonzero((rows != rows[0, -1]).any(axis=0))
        used_bytes = int(varying[-1]) + 1 if len(varying) else pitch
        for name, layout in PIXEL_LAYOUTS.items():
            height, remainder = divmod(len(rows), layout.plane_count)
            for row_bytes in (
                (used_bytes, pitch) if pitch % 4 == 0 and pitch - used_bytes >= 4 else (pitch,)
            ):
                width = row_bytes // layout.bytes_per_pixel
                is_plausible = (
                    min(width, height) >= _MIN_DIMENSION and max(width, height) <= _MAX_DIMENSION
                )
                if is_plausible and not remainder and row_bytes % layout.bytes_per_pixel == 0:
                    yield name, (width, height), pitch


def _measure_roughness(memory: Array, name: str, size: Size, pitch: int) -> float:
    """Return the RMS difference of adjacent pixels over that of distant ones, on sampled rows."""
    layout, (width, height) = PIXEL_LAYOUTS[name], size
    top_rows = np.unique(np.linspace(0, max(height - 2, 0), _SAMPLE_ROW_COUNT).astype(int))
    lines = np.minimum(top_rows[:, None] + [0, 1], height - 1).ravel()
    lines = (np.arange(layout.plane_count)[:, None] * height + lines).ravel()
    pixel_bytes = memory[lines[:, None] * pitch + np.arange(width * layout.bytes_per_pixel)]
    pixels = layout.decode(pixel_bytes.reshape(len(lines), width, layout.bytes_per_pixel)).astype(
        np.float32
    )
    upper, lower = pixels[::2], pixels[1::2]
    # Squaring weights the few large jumps that a wrong sign or a wrapped channel causes.
    horizontal_error = np.square(upper - np.roll(upper, 1, axis=1))[:, 1:].sum() / max(
        upper[:, 1:].size, 1
    )
    neighbour_error = (horizontal_error + np.square(upper - lower).mean()) / 2
    return float(np.sqrt((neighbour_error + 1) / (2 * pixels.var(axis=(0, 1)).mean() + 1)))


def _compute_penalty(candidate: BufferFormat) -> float:
    """Penalize unusual aspect ratios and padding: three planes also decode as one tall plane."""
    width, height = candidate.size
    stretch = max(width / height / 1.8, height / width / 1.34, 1.0)
    padding = candidate.pitch / (width * PIXEL_LAYOUTS[candidate.pixel_format].bytes_per_pixel)
    return float(stretch * padding**0.5)
