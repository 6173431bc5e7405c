"""Format 1 of a pooling plan: little-endian u32 words.

A header of 16 words, then a start for each cell and one for the end, then the frustum's points,
ascending within each cell.
"""

import math
from dataclasses import dataclass

import numpy as np

from inspector.core.errors import InspectorError
from inspector.core.tensor import Array

MAGIC, HEADER_WORD_COUNT = 0x4C505642, 16
_SIZE_NAMES = (
    "cameras (N)",
    "depths (D)",
    "feature rows (fH)",
    "feature columns (fW)",
    "nX",
    "nY",
    "nZ",
)
_POINT_COUNT_INDEX = 2 + len(_SIZE_NAMES)


@dataclass(frozen=True, eq=False)
class PoolingPlan:
    """`sizes` is (N, D, fH, fW, nX, nY, nZ). Cell i sums `points[starts[i] : starts[i + 1]]`."""

    sizes: tuple[int, ...]
    starts: Array
    points: Array

    @property
    def point_counts(self) -> Array:
        """The number of points in each cell."""
        return np.diff(self.starts)

    def to_words(self, length: int) -> Array:
        """Return the plan in format 1, zero-padded to `length` words."""
        header = (MAGIC, 1, *self.sizes, len(self.points), self.point_counts.max())
        words, end = np.zeros(length, np.uint32), HEADER_WORD_COUNT + len(self.starts)
        words[: len(header)] = header
        words[HEADER_WORD_COUNT:end] = self.starts
        words[end : end + len(self.points)] = self.points
        return words


def count_used_words(words: Array, sizes: tuple[int, ...]) -> int:
    """Return the plan's length in words from its header; raise if that contradicts `sizes`."""
    if len(words) < HEADER_WORD_COUNT or words[0] != MAGIC:
        raise InspectorError(
            f"The plan's magic is not {MAGIC:#x}; dump it from the start of its 64-byte header."
        )
    if words[1] != 1:
        reason = "which is device-specific" if words[1] == 2 else "which is unknown"
        raise InspectorError(f"The plan's format is {words[1]}, {reason}; build it in format 1.")
    for name, actual, expected in zip(
        _SIZE_NAMES, words[2:_POINT_COUNT_INDEX].tolist(), sizes, strict=True
    ):
        if actual != expected:
            raise InspectorError(
                f"The plan's header gives {actual:,} for {name}, but [lidar.plan] gives "
                f"{expected:,}; use the profile of the board's build."
            )
    return HEADER_WORD_COUNT + math.prod(sizes[4:]) + 1 + int(words[_POINT_COUNT_INDEX])


def read_plan(words: Array, sizes: tuple[int, ...]) -> PoolingPlan:
    end = count_used_words(words, sizes)
    points_offset = HEADER_WORD_COUNT + math.prod(sizes[4:]) + 1
    plan = PoolingPlan(
        sizes, words[HEADER_WORD_COUNT:points_offset].astype(np.int64), words[points_offset:end]
    )
    if end > len(words):
        problem = "count of kept points exceeds its length"
    elif plan.starts[0] or plan.starts[-1] != len(plan.points) or plan.point_counts.min() < 0:
        problem = "start offsets do not ascend from 0 to its count of kept points"
    elif plan.points.max(initial=0) >= math.prod(sizes[:4]):
        problem = "point indices are outside the frustum"
    else:
        return plan
    raise InspectorError(f"The plan's {problem}, so it cannot be used for pooling; rebuild it.")
