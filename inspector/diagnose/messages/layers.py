"""Sentences on faulty layers, overwritten tensors and the model's identity."""

from collections.abc import Sequence

import numpy as np

from inspector.core.formatting import format_count
from inspector.core.tensor import Array
from inspector.diagnose.fits.layers import ChannelGain, ConstantChange, get_file_offset
from inspector.diagnose.fits.memory import ByteRange
from inspector.model.graph import Graph

_MAX_LISTED_COUNT = 6


def format_layer(graph: Graph, index: int) -> str:
    return f"layer {index} ({graph.operators[index].kind})"


def format_channels(channels: Sequence[int], channel_count: int) -> str:
    if len(channels) == 1:
        return f"channel {channels[0]}"
    if len(channels) == channel_count:
        return f"all {channel_count} channels"
    if channels[-1] - channels[0] == len(channels) - 1:
        return f"channels {channels[0]} to {channels[-1]}"
    if len(channels) <= _MAX_LISTED_COUNT:
        return f"channels {', '.join(map(str, channels))}"
    return f"{len(channels)} of {channel_count} channels"


def format_ranges(ranges: Sequence[ByteRange]) -> str:
    """Return text such as "bytes 20,000 to 20,063 (64 bytes of 0x55)"."""
    return "bytes " + " and ".join(
        f"{entry.start:,} to {entry.end - 1:,} ({entry.size:,} bytes"
        + (f" of 0x{entry.fill[::-1].hex().upper()})" if entry.fill else ")")
        for entry in ranges
    )


def describe_replay(errors: Array) -> str:
    tolerance = " to within 1 LSB" if errors.any() else ""
    return f"replaying that reproduces all {errors.size:,} values{tolerance}"


def describe_improvement(before: Array, after: Array) -> str:
    means = f"{before.mean():.1f} to {after.mean():.1f}"
    return f"replaying that lowers the mean error from {means} LSB"


def describe_changes(graph: Graph, index: int, changes: Sequence[ConstantChange]) -> str:
    parts = []
    for change in changes[:_MAX_LISTED_COUNT]:
        base = get_file_offset(graph, index, change.is_bias)
        name, size = ("bias", 4) if change.is_bias else ("weight byte", 1)
        location = f"index {change.index:,}"
        if base is not None:
            location = f"file offset 0x{base + size * change.index:X}"
        actual, expected = (
            f"{value:,}" if change.is_bias else f"0x{value & 255:02X}"
            for value in (change.actual, change.expected)
        )
        parts.append(f"the {name} at {location} reads {actual}, not {expected}")
    more_count = len(changes) - len(parts)
    return "; ".join(parts) + (f"; and {more_count} more" if more_count else "")


def describe_weight_range(graph: Graph, index: int, entry: ByteRange) -> str:
    location = f"indices {entry.start:,} to {entry.end - 1:,}"
    if (base := get_file_offset(graph, index, False)) is not None:
        location = f"file offsets 0x{base + entry.start:X} to 0x{base + entry.end - 1:X}"
    content = f" all read 0x{entry.fill[0]:02X}" if entry.fill else ""
    return f"the weight bytes at {location}{content}"


def describe_gains(gains: Sequence[ChannelGain]) -> str:
    """State the fit, and the kernel parameter that it points to."""
    factors, offsets = np.transpose([(entry.gain, entry.offset) for entry in gains])

    def format_values(values: Array, tolerance: float, spec: str) -> str:
        low, median, high = np.percentile(values, (10, 50, 90))
        return f"{median:{spec}}" if high - low <= tolerance else f"{low:{spec}} to {high:{spec}}"

    has_gain, has_offset = np.median(abs(factors - 1)) > 0.02, np.median(abs(offsets)) > 1
    if not (has_gain or has_offset):
        return "its unsaturated values are right, so check the activation's minimum and maximum"
    terms = [f"{format_values(factors, 0.05, '.3g')} times"] * int(has_gain) + ["the reference"]
    terms += [f"with an offset of {format_values(offsets, 2, '+.0f')} LSB"] * int(has_offset)
    offset_source = "output zero point" if np.ptp(offsets) <= 2 else "bias and the zero points"
    parameter = "multipliers and shifts" if has_gain else offset_source
    return f"the board's values are {' '.join(terms)}, so check the {parameter}"


def describe_geometry(is_wrong: Array, axes: str) -> str:
    """Describe the wrong positions of a feature map, if they are its border, rows or columns."""
    if is_wrong.ndim != 4 or not is_wrong.any():
        return ""
    plane = np.asarray(is_wrong.any(axis=(0, 1) if axes == "NCHW" else (0, 3)))
    if min(plane.shape) < 4 or plane.all():
        return ""
    if not plane[1:-1, 1:-1].any() and plane.sum() >= min(plane.shape):
        return "only on the border"
    for name, lines in (("row", plane), ("column", plane.T)):
        indices = np.flatnonzero(lines.any(axis=1))
        if lines[indices].all() and len(indices) < len(lines):
            return f"in {format_count(len(indices), f'whole {name}')} from {name} {indices[0]} on"
    return ""


def describe_late_dump(name: str, evidence: str) -> str:
    return f"the dump of {name} was taken after its buffer was reused: {evidence}"
