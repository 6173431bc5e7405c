"""Validation of a dump against the layout that a profile declares for its tensor.

Nothing is transposed or converted to make it fit: the error names the contradicted field.
"""

from dataclasses import replace

import numpy as np

from inspector.captures.dumps import Dump
from inspector.core.axis_order import find_transposition, squeeze_shape
from inspector.core.binding import bind_tensor
from inspector.core.errors import CaptureError
from inspector.core.layout import Layout, from_bfloat16_bits, round_to_bfloat16
from inspector.core.tensor import Array, TensorSpec

_TYPES_BY_WIDTH = {1: "int8", 2: "BF16 or int16", 4: "float32 or int32"}
_MIN_BF16_BITS = 0x2000
"""As BF16 this is 1e-19, so printed bit patterns are zero or larger than it."""


def apply_contract(
    dump: Dump, spec: TensorSpec, layout: Layout, surplus_reason: str, allow_prefix: bool
) -> Dump:
    """Return `dump` as a flat array in memory order, or raise if it contradicts `spec`.

    A non-empty `surplus_reason` permits extra bytes, and `allow_prefix` permits too few.
    """
    values, notes = dump.values, dump.notes
    is_bytes = values.itemsize == 1 and values.dtype.kind in "iu"
    if dump.kind == "memory" or (is_bytes and values.size == spec.nbytes != spec.size):
        memory = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        if surplus_reason:
            notes += (
                f"Took the first {spec.nbytes:,} of {memory.size:,} bytes: {surplus_reason}.",
            )
        else:
            _check_length(dump, spec, layout, allow_prefix)
        values = _unpack_memory(memory[: spec.nbytes] if surplus_reason else memory, spec, layout)
    else:
        values = _convert_dtype(dump, _flatten_in_memory_order(dump, spec), spec, layout)
    return replace(dump, kind="array", values=values, notes=notes)


def _create_contract_error(
    dump: Dump, spec: TensorSpec, field: str, actual: str, declared: str
) -> CaptureError:
    return CaptureError(
        f"{dump.location} contradicts the {field} of {spec.name or spec.key}: it has {actual}, but "
        f"the profile declares {declared}; correct the profile, or capture it again."
    )


def _check_length(dump: Dump, spec: TensorSpec, layout: Layout, allow_prefix: bool) -> None:
    width, remainder = divmod(dump.size, spec.size)
    actual, expected_size = f"{dump.size:,} bytes", f"which take {spec.nbytes:,}"
    if dump.size and dump.size % spec.nbytes == 0 and dump.address is None:
        return
    if dump.size == spec.nbytes:
        return
    if not remainder and width == layout.get_item_size(spec.dtype):
        raise _create_contract_error(
            dump, spec, "strides", f"{actual}, no padding", f"strides {expected_size}"
        )
    if not remainder and width in _TYPES_BY_WIDTH:
        actual += f", as {_TYPES_BY_WIDTH[width]} would"
        raise _create_contract_error(
            dump, spec, "dtype", actual, f"{spec.type_name} values, {expected_size}"
        )
    if not (allow_prefix and layout.get_item_size(spec.dtype) <= dump.size < spec.nbytes):
        field = "shape or strides" if layout.strides else "shape"
        raise _create_contract_error(
            dump, spec, field, actual, f"{spec.describe()}, {expected_size}"
        )


def _unpack_memory(memory: Array, spec: TensorSpec, layout: Layout) -> Array:
    shape, dtype = spec.stored_shape, spec.dtype
    if memory.size < spec.nbytes:
        padded = layout.unpack(np.pad(memory, (0, spec.nbytes - memory.size)), shape, dtype)
        return padded.reshape(-1)[: layout.count_values_within(memory.size, shape, dtype)]
    samples = [layout.unpack(sample, shape, dtype) for sample in memory.reshape(-1, spec.nbytes)]
    return (samples[0] if len(samples) == 1 else np.stack(samples)).reshape(-1)


def _flatten_in_memory_order(dump: Dump, spec: TensorSpec) -> Array:
    """Flatten an array that has the logical shape, the stored shape or its first rows."""
    dimensions, logical, stored = map(
        squeeze_shape, (dump.values.shape, spec.shape, spec.stored_shape)
    )
    if len(dimensions) > 1 and dimensions == logical:
        tensor = bind_tensor(replace(spec, dtype=dump.values.dtype), dump.values)
        return spec.to_memory_order(tensor.values).reshape(-1)
    is_row_prefix = dimensions[1:] == stored[1:] and dimensions[:1] <= stored[:1]
    if len(dimensions) <= 1 or is_row_prefix or dimensions[1:] == stored:
        return dump.values.reshape(-1)
    actual = f"the shape {list(dump.values.shape)}"
    if find_transposition(dimensions, logical) is None:
        raise _create_contract_error(dump, spec, "shape", actual, str(list(spec.shape)))
    declared = f"{list(spec.shape)} as {spec.axes}" if spec.axes else str(list(spec.shape))
    raise _create_contract_error(
        dump, spec, "order", f"{actual}, the same axes reordered", declared
    )


def _convert_dtype(dump: Dump, values: Array, spec: TensorSpec, layout: Layout) -> Array:
    """Convert to `spec.dtype`. Printed numbers are untyped; a wider array's values must fit."""
    kind = values.dtype.kind
    if layout.bfloat16 and kind in "iu":
        is_printed = dump.kind == "numbers" and values.max(initial=0) <= 0xFFFF
        if values.itemsize == 2 and dump.kind == "array":
            return from_bfloat16_bits(values.view(np.uint16))
        if is_printed and ((values == 0) | (values >= _MIN_BF16_BITS)).all():
            return from_bfloat16_bits(values)
    if dump.kind == "numbers":
        return round_to_bfloat16(values) if layout.bfloat16 else values
    with np.errstate(all="ignore"):
        narrowed = values.astype(spec.dtype, copy=False)
    if (kind == "f") != (spec.dtype.kind == "f"):
        actual = f"{values.dtype.name} values"
    elif layout.bfloat16 and (narrowed.view(np.uint32) & 0xFFFF).any():
        actual = "more precision than BF16 holds"
    elif kind != "f" and narrowed is not values and not np.array_equal(narrowed, values):
        actual = f"{values.dtype.name} values from {values.min():,} to {values.max():,}"
    else:
        return narrowed
    raise _create_contract_error(dump, spec, "dtype", actual, spec.type_name)
