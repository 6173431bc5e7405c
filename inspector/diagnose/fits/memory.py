"""Fits to the bytes of a tensor: constant ranges, cache lines and the bytes of other tensors."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from inspector.core.tensor import Array
from inspector.model.graph import Graph
from inspector.sim.influence import compute_affected_outputs
from inspector.sim.weighted import WEIGHTED_KINDS

CACHE_LINE_BYTES = 32
"""The line size of the Cortex-M55's data cache."""

_SAMPLE_BYTES = 24
_COMPUTING_KINDS = (*WEIGHTED_KINDS, "ADD", "MUL", "LOGISTIC", "AVERAGE_POOL_2D", "SOFTMAX")


@dataclass(frozen=True)
class ByteRange:
    """The bytes from `start` to before `end`. They repeat `fill`, unless that is empty."""

    start: int
    end: int
    fill: bytes = b""

    @property
    def size(self) -> int:
        return self.end - self.start

    def overwrite(self, values: Array) -> Array:
        content = to_bytes(values).copy()
        content[self.start : self.end] = np.resize(np.frombuffer(self.fill, np.uint8), self.size)
        return content.view(values.dtype).reshape(values.shape)


def to_bytes(values: Array) -> Array:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)


def find_wrong_ranges(values: Array, is_wrong: Array, max_count: int) -> list[ByteRange]:
    """Return at most `max_count` dense ranges that hold all wrong values, if there are such."""
    content, offsets = to_bytes(values), np.flatnonzero(is_wrong) * values.itemsize
    breaks = np.flatnonzero(np.diff(offsets) > CACHE_LINE_BYTES) + 1
    if not offsets.size or breaks.size >= max_count:
        return []
    ranges = []
    for group in np.split(offsets, breaks):
        start, end = int(group[0]), int(group[-1]) + values.itemsize
        data = content[start:end]
        periods = (n for n in (1, 2, 4) if data.size >= 4 * n and (data[n:] == data[:-n]).all())
        fill = data[: next(periods, 0)].tobytes()
        if not fill and (group.size < 6 or 2 * group.size * values.itemsize < data.size):
            return []
        ranges.append(ByteRange(start, end, fill))
    return ranges


def count_wrong_lines(is_wrong: Array, itemsize: int = 1, live_fraction: float = 1) -> int:
    """Return the number of cache lines with wrong values if those fill whole lines, and else 0.

    `live_fraction` is the fraction of the values that can differ between two frames.
    """
    offsets, line_size = np.flatnonzero(is_wrong) * itemsize, CACHE_LINE_BYTES // itemsize
    if not offsets.size:
        return 0
    # A tensor is aligned to at least 16 bytes. With any other phase, its runs touch more lines.
    counts = {
        phase: 1 + np.count_nonzero(np.diff((offsets + phase) // CACHE_LINE_BYTES))
        for phase in range(0, CACHE_LINE_BYTES, 4)
    }
    line_count, phase = min((counts.pop(phase), phase) for phase in (0, 16))
    run_count = 1 + np.count_nonzero(np.diff((offsets + phase) // CACHE_LINE_BYTES) > 1)
    others = list(counts.values())
    is_aligned = line_count <= min(others) and np.median(others) - line_count >= run_count / 2
    min_per_line = max(live_fraction * line_size / 4, min(line_size / 4, 3))
    is_dense = offsets.size >= line_count * min_per_line
    is_partial = line_count * line_size <= 0.9 * is_wrong.size
    return int(line_count) if is_aligned and is_dense and is_partial else 0


def find_byte_source(values: Array, is_wrong: Array, tensors: Mapping[str, Array]) -> str | None:
    """Return the key of the one of `tensors` that contains the wrong bytes of `values`."""
    content, offsets = to_bytes(values), np.flatnonzero(is_wrong) * values.itemsize
    starts = offsets[:: max(1, offsets.size // 24)].tolist()
    samples = [content[start : start + _SAMPLE_BYTES].tobytes() for start in starts]
    samples = [sample for sample in samples if len(set(sample)) >= _SAMPLE_BYTES // 3][:8]
    for key, array in tensors.items() if samples else ():
        haystack = array.tobytes()
        if sum(sample in haystack for sample in samples) >= min(2, len(samples)):
            return key
    return None


def select_later_tensors(graph: Graph, index: int, run: Mapping[str, Array]) -> dict[str, Array]:
    """Return the outputs of the layers after `index`, except copies of earlier tensors."""
    operators = [op for op in graph.operators[index + 1 :] if op.kind in _COMPUTING_KINDS]
    keys = [graph.tensors[operator.outputs[0]].key for operator in operators]
    return {key: run[key] for key in keys if key in run}


def list_source_ranges(
    graph: Graph, index: int, inputs: Mapping[str, Array], key: str, is_wrong: Array
) -> list[ByteRange]:
    """Return short ranges of the input `key` of layer `index` that reach all its wrong outputs."""
    shape, size = inputs[key].shape, inputs[key].size
    if len(shape) != 4 or inputs[key].itemsize != 1:
        return []

    def count_affected(start: int, end: int) -> int:
        """Return the number of outputs that the range affects, or 0 if it misses a wrong one."""
        mask = np.zeros(size, np.bool_)
        mask[start:end] = True
        masks = compute_affected_outputs(graph, index, inputs, {key: mask.reshape(shape)})
        is_affected = next(iter(masks.values()))
        return int(is_affected.sum()) if is_affected[is_wrong].all() else 0

    first = bisect_left(range(size), True, key=lambda start: not count_affected(start, size)) - 1
    last = bisect_left(range(size), True, key=lambda offset: count_affected(0, offset + 1) > 0)
    pixel_size, row_size = shape[3], shape[2] * shape[3]
    ranges = []
    # With a stride, the same outputs are reached from more than one row.
    for before, after in ((0, 0), (row_size, 0), (0, row_size), (row_size, row_size)):
        low, high = sorted((first - before, last + after))
        start, end = low - low % pixel_size, high - high % pixel_size + pixel_size
        if 0 <= start < end <= size and 0 < 3 * count_affected(start, end) <= is_wrong.size:
            ranges.append(ByteRange(start, end))
    return sorted(set(ranges), key=lambda entry: (entry.size, entry.start))


def fit_constant_range(
    measure_errors: Callable[[ByteRange], Array],
    regions: Iterable[ByteRange],
    fills: Iterable[int],
    size: int,
) -> ByteRange | None:
    """Find the range of `size` bytes, and its fill byte, whose replay is within 1 LSB.

    This is a pattern search from the best of `regions` and their quarters, with each of `fills`.
    """

    @cache
    def measure(point: tuple[int, int, int]) -> float:
        start, end, fill = point
        if not 0 <= start < end <= size:
            return np.inf
        return float(np.square(measure_errors(ByteRange(start, end, bytes([fill])))).sum())

    bounds = [
        (region.start + region.size * low // 4, region.start + region.size * high // 4)
        for region in regions
        for low, high in ((0, 4), (0, 1), (1, 2), (2, 3), (3, 4))
    ]
    best = min(((start, end, fill) for fill in fills for start, end in bounds), key=measure)
    for _ in range(2):
        step = 1 << max(best[1] - best[0], 32).bit_length() - 1
        while step and measure(best):
            start, end, fill = best
            neighbours = [
                point
                for move in (step, -step)
                for point in (
                    (start + move, end, fill),
                    (start, end + move, fill),
                    (start, end, (fill + move) % 256),
                )
            ]
            best, previous = min([best, *neighbours], key=measure), best
            step //= 2 if best == previous else 1
    fitted = ByteRange(best[0], best[1], bytes([best[2]]))
    return fitted if measure_errors(fitted).max() <= 1 else None
