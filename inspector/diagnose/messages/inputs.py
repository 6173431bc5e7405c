"""Sentences that state the fitted parameters of an input."""

from collections.abc import Iterable

import numpy as np

from inspector.core.tensor import Array
from inspector.diagnose.fits.inputs import LayoutFit


def _join_channels(values: Iterable[float], decimal_count: int) -> str:
    red, green, blue = (f"{round(float(value), decimal_count) + 0:g}" for value in values)
    return f"{red}, {green} and {blue}"


def describe_color_map(color_map: Array) -> str:
    """`color_map` is [4, 3]: the weights of the image's R, G and B, then the offsets."""
    matrix, offsets = color_map[:3], color_map[3]
    if np.ptp(gains := matrix.diagonal()) == np.ptp(offsets) == 0:
        return (
            f"each pixel of the board's input is {gains[0]:.2f} × the image's {round(offsets[0]):+}"
        )
    if np.count_nonzero(matrix) <= np.count_nonzero(gains):
        text = f"in the board's input, R, G and B have gains of {_join_channels(gains, 2)}"
        return text + f" and offsets of {_join_channels(offsets, 0)}" * bool(offsets.any())
    equations = []
    for name, weights, offset in zip("RGB", matrix.T, offsets, strict=True):
        terms = [f"{w:+.2f} {c}" for w, c in zip(weights, "RGB", strict=True) if abs(w) >= 0.05]
        terms += [f"{offset:+.0f}"] * bool(abs(offset) >= 2 or not terms)
        equations.append(f"{name} = {' '.join(terms).removeprefix('+')}")
    return f"the board's input mixes the image's channels ({', '.join(equations)})"


def describe_curves(names: list[str]) -> str:
    channels = zip(("red", "green", "blue"), names, strict=True)
    parts = [f"{channel} is {name}" for channel, name in channels if name != "unchanged"]
    text = f"every channel is {names[0]}" if len(set(names)) == 1 else ", and ".join(parts)
    return f"in the board's input, {text}"


def describe_tables(tables: Array) -> str:
    parts = [f"{level} becomes {_join_channels(tables[:, level], 0)}" for level in (64, 128, 192)]
    return f"in the board's input, R, G and B follow curves on which {'; '.join(parts)}"


def describe_layout(fit: LayoutFit, pixel_format: str, native_format: str, row_size: int) -> str:
    parts = [f"is {pixel_format} data read as {native_format}"] * (pixel_format != native_format)
    if fit.pitch != row_size:
        parts.append(f"has rows that repeat every {fit.pitch:,} bytes, not {row_size:,}")
    if fit.offset:
        parts.append(f"starts {abs(fit.offset):,} byte(s) {'late' if fit.offset > 0 else 'early'}")
    return f"the image in the board's input {' and '.join(parts)}"


def describe_extent(mask: Array, scale: int = 1) -> str:
    """Return the bounds of `mask` [row, column, channel], whose cells are `scale` wide."""
    rows, columns, _ = np.nonzero(mask)
    x, y = (f"{v.min() * scale}–{(v.max() + 1) * scale - 1}" for v in (columns, rows))
    return f"x {x}, y {y}"


def describe_replay(error_lsb: float, benign_error_lsb: float, evidence: str) -> str:
    if not error_lsb:
        return f"replaying that reproduces {evidence}"
    change = f"from {benign_error_lsb:.1f} to {error_lsb:.1f} LSB"
    return f"if this image is the frame that the board took, that brings the mean error {change}"
