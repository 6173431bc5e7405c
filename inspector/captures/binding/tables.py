"""Printed tables whose rows are the tensor's columns, such as one anchor a row."""

import numpy as np

from inspector.captures.dumps import Dump
from inspector.core.axis_order import squeeze_shape
from inspector.core.tensor import Array, TensorSpec

_USUAL_LINE_LENGTHS = (4, 8, 10, 16, 20, 32, 64)
_MAX_VARIANCE_RATIO = 0.8
"""A reading wins if its variance within channels is below this fraction of the other's."""


def restore_table_order(
    dump: Dump, spec: TensorSpec, values: Array
) -> tuple[Array, tuple[str, ...]]:
    """Return the flat `values` of whole frames in memory order, and a note if they were moved.

    A flat tensor can also be printed with that many values a line. The wrong reading mixes the
    channels, so that each has the variance of the whole tensor.
    """
    shape = squeeze_shape(spec.shape)
    if len(shape) != 2 or dump.column_count != shape[0] or shape[0] == shape[1] or spec.order:
        return values, ()
    flat = values.reshape(-1, *shape)
    transposed = values.reshape(-1, *shape[::-1]).swapaxes(1, 2)
    with np.errstate(all="ignore"):
        flat_variance, transposed_variance = (
            reading[0].var(int(np.argmax(shape)), np.float64).sum()
            for reading in (flat, transposed)
        )
    if flat_variance < _MAX_VARIANCE_RATIO * transposed_variance:
        return values, ()
    summary = f"{dump.location} has {shape[1]:,} rows of {shape[0]:,}, but {spec.key} is {[*shape]}"
    is_undecided = not transposed_variance < _MAX_VARIANCE_RATIO * flat_variance
    if is_undecided and dump.column_count in _USUAL_LINE_LENGTHS:
        return values, (f"{summary}; its values were read in memory order, not transposed.",)
    return transposed.ravel(), (f"{summary}: it was read as the transposed tensor.",)
