"""Search for the axis order in which a tensor's values are stored."""

from collections.abc import Callable, Iterator
from itertools import chain, permutations

AxisOrder = tuple[int, ...]
"""A permutation of a shape's axes, outermost first."""


def squeeze_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(dimension for dimension in shape if dimension != 1)


def get_channels_last_order(rank: int) -> AxisOrder:
    """Return the order that moves axis 1 to the end: NCHW becomes NHWC."""
    return (0, *range(2, rank), 1)


def get_channels_first_order(rank: int) -> AxisOrder:
    """Return the order that moves the last axis to position 1: NHWC becomes NCHW."""
    return (0, rank - 1, *range(1, rank - 1))


def find_axis_order(
    shape: tuple[int, ...], is_match: Callable[[AxisOrder], bool]
) -> AxisOrder | None:
    """Return the first order of the axes of `shape` that satisfies `is_match`; else None.

    The identity is tried first, then channels last and channels first, then every other order.
    Axes of length 1 do not move.
    """
    return next(filter(is_match, _iterate_axis_orders(shape)), None)


def find_transposition(shape: tuple[int, ...], target: tuple[int, ...]) -> AxisOrder | None:
    """Return the order that transposes `shape` into `target`, ignoring axes of length 1."""
    dimensions = squeeze_shape(target)
    if sorted(squeeze_shape(shape)) != sorted(dimensions):
        return None
    return find_axis_order(
        shape, lambda order: squeeze_shape(tuple(shape[axis] for axis in order)) == dimensions
    )


def _iterate_axis_orders(shape: tuple[int, ...]) -> Iterator[AxisOrder]:
    axes = tuple(axis for axis, dimension in enumerate(shape) if dimension != 1)
    common = dict.fromkeys([axes, axes[1:] + axes[:1], axes[-1:] + axes[:-1]])
    for permutation in chain(
        common, (other for other in permutations(axes) if other not in common)
    ):
        moved = dict(zip(axes, permutation, strict=True))
        yield tuple(moved.get(axis, axis) for axis in range(len(shape)))
