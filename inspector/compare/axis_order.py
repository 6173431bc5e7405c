"""Detects a dump that has the expected values in another memory order."""

from dataclasses import replace

import numpy as np

from inspector.core.axis_order import (
    AxisOrder,
    find_axis_order,
    squeeze_shape,
)
from inspector.core.binding import bind_tensor
from inspector.core.tensor import Array, Tensor, TensorSpec

_MAX_AXIS_COUNT = 5
_SAMPLE_COUNT = 256


def describe_other_order(captured: Tensor, expected: Array, tolerance: int = 0) -> str | None:
    """Describe the order in which `captured` equals `expected` within `tolerance` LSB.

    An example is "the axis order NCHW rather than NHWC". Return None if no order matches or the
    dump is incomplete.
    """
    spec = captured.spec
    if not captured.is_complete or not 1 < len(squeeze_shape(spec.shape)) <= _MAX_AXIS_COUNT:
        return None
    tolerance = tolerance if spec.dtype.kind in "iu" else 0
    declared_order = spec.order or tuple(range(len(spec.shape)))
    flat = spec.to_memory_order(captured.values).ravel()
    sample_indices = _sample_indices(expected)

    def reorder(permutation: AxisOrder) -> AxisOrder:
        return tuple(declared_order[axis] for axis in permutation)

    def is_match(permutation: AxisOrder) -> bool:
        order = reorder(permutation)
        values = bind_tensor(spec, flat, order=order).values
        return (
            order != declared_order
            and _is_within_tolerance(values[sample_indices], expected[sample_indices], tolerance)
            and _is_within_tolerance(values, expected, tolerance)
        )

    if permutation := find_axis_order(spec.stored_shape, is_match):
        actual = _format_order(spec, reorder(permutation))
        return f"the axis order {actual} rather than {_format_order(spec, declared_order)}"
    if spec.layout and spec.layout.bfloat16 and not spec.layout.strides:
        other_layout = replace(spec.layout, planes=not spec.layout.planes)
        memory = spec.layout.pack(spec.to_memory_order(captured.values))
        values = spec.from_memory_order(
            other_layout.unpack(memory, spec.stored_shape, spec.dtype).ravel()
        )
        if _is_within_tolerance(values, expected, 0):
            layout_names = ("dense BF16", "BF16 in low and high byte planes")
            actual, declared = layout_names[other_layout.planes], layout_names[spec.layout.planes]
            return f"{actual} rather than {declared}"
    return None


def _sample_indices(expected: Array) -> tuple[Array, ...]:
    """Return a few indices at which `expected` differs from its background value."""
    flat = expected.ravel()
    strided_indices = np.arange(0, flat.size, flat.size // (64 * _SAMPLE_COUNT) | 1)
    foreground_indices = strided_indices[flat[strided_indices] != flat[-1]]
    return np.unravel_index(
        foreground_indices[:: len(foreground_indices) // _SAMPLE_COUNT + 1], expected.shape
    )


def _is_within_tolerance(values: Array, expected: Array, tolerance: int) -> bool:
    if not tolerance:
        return np.array_equal(values, expected, equal_nan=values.dtype.kind == "f")
    return bool((np.abs(values.astype(np.int64) - expected) <= tolerance).all())


def _format_order(spec: TensorSpec, order: tuple[int, ...]) -> str:
    if len(spec.axes) == len(order):
        return "".join(spec.axes[axis] for axis in order)
    return str(list(order))
