"""Conversion of a dump into its matched tensor, with an explanation of any mismatch."""

from dataclasses import replace
from functools import partial

import numpy as np

from inspector.captures.binding.contract import apply_contract
from inspector.captures.binding.conversion import convert_to_spec_dtype, view_widened_values
from inspector.captures.binding.tables import restore_table_order
from inspector.captures.debugger_commands import format_recapture_remedy
from inspector.captures.dumps import Dump, FramePart
from inspector.core import limits
from inspector.core.axis_order import find_transposition, squeeze_shape
from inspector.core.binding import bind_tensor
from inspector.core.errors import CaptureError
from inspector.core.frame import Frame
from inspector.core.notes import create_assumptions
from inspector.core.tensor import Array, TensorSpec

_ALIGNMENTS = (4, 8, 16, 32, 64)


def get_expected_size(dump: Dump, spec: TensorSpec) -> int:
    """Return the `dump.size` that `spec` needs: bytes for memory, and otherwise values."""
    return spec.nbytes if dump.kind == "memory" else spec.size


def has_tensor_size(dump: Dump, spec: TensorSpec) -> bool:
    """Return whether `dump` holds `spec` exactly once, in its own or a wider dtype."""
    if dump.kind == "memory" and (widened := view_widened_values(dump.values, spec)) is not None:
        return widened.size == spec.size
    return dump.size + (
        dump.is_open_ended and dump.size < get_expected_size(dump, spec)
    ) == get_expected_size(dump, spec)


def explain_surplus(dump: Dump, spec: TensorSpec) -> str:
    """Return the known tool behaviour that explains the extra bytes of `dump`; else ""."""
    if dump.kind != "memory" or dump.size <= spec.nbytes:
        return ""
    if dump.is_printed and dump.address is None:  # a doubled line would look like a surplus
        return ""
    if dump.size == spec.nbytes + 1:
        return "an end address counts too in Keil's SAVE"
    if dump.size == int(str(spec.nbytes), 16):
        return f"J-Link reads the count {spec.nbytes} as hex"
    if any(dump.size == -(-spec.nbytes // step) * step for step in _ALIGNMENTS):
        return "the dump is rounded up to whole words or rows"
    if dump.address is not None and dump.size < 2 * spec.nbytes:
        return "the dump runs past the tensor's end"
    return ""


def create_tensor_parts(
    dump: Dump, spec: TensorSpec, allow_prefix: bool = False
) -> list[FramePart]:
    """Return one part per copy of `spec` in `dump`. `allow_prefix` accepts its first values."""
    if dump.damage:
        summary = f"{dump.location} {dump.damage}"
        raise CaptureError(f"{summary}; {format_recapture_remedy(spec, dump.address)}", summary)
    dump = _restore_last_zero(dump, spec)
    if spec.layout:
        is_short = dump.size < get_expected_size(dump, spec)
        if dump.is_printed and is_short and not (allow_prefix and _is_intended_prefix(dump, spec)):
            raise _create_length_error(dump, spec)  # lost lines, not a wrong contract
        dump = apply_contract(dump, spec, spec.layout, explain_surplus(dump, spec), allow_prefix)
    values, notes = _extract_values(dump, spec)
    frame_count, remainder = divmod(values.size, spec.size)
    if frame_count == 0 and allow_prefix and values.size and _is_intended_prefix(dump, spec):
        notes += (f"Some tensors were captured only in part: their first {values.size:,} values.",)
    elif (
        frame_count == 0
        or remainder
        or dump.is_elided
        or (frame_count > 1 and is_memory_region(dump))
    ):
        raise _create_length_error(dump, spec)
    elif dump.kind == "array":
        values, order_notes = _restore_axis_order(dump, spec, frame_count)
        notes += order_notes
    elif dump.column_count:
        values, order_notes = restore_table_order(dump, spec, values)
        notes += order_notes
    limits.FRAME_COUNT.check(frame_count, dump.location)
    if frame_count > 1:
        notes += (
            f"{dump.location} is {frame_count:,} times the tensor's length: read as {frame_count} "
            "frames.",
        )
    codes, conversion_notes = convert_to_spec_dtype(values.reshape(-1), spec, dump.location)
    _check_sign(dump, spec, codes)
    frame_notes = create_assumptions(*dump.notes, *notes, *conversion_notes)

    # Built lazily, since a layer's prefix takes as much memory as the complete layer.
    def create_frame(flat: Array) -> Frame:
        tensor = bind_tensor(spec, flat, allow_prefix=True)
        return Frame(tensors={spec.key: tensor}, notes=frame_notes)

    slots = frozenset([spec.key])
    return [
        FramePart(slots, partial(create_frame, flat))
        for flat in codes.reshape(max(frame_count, 1), -1)
    ]


def _check_sign(dump: Dump, spec: TensorSpec, codes: Array) -> None:
    """Reject an image-shaped input of the other signedness: it may be pixels or a byte view."""
    if spec.key != "input" or len(squeeze_shape(dump.values.shape)) < 2 or spec.dtype.itemsize > 1:
        return
    low, high = value_range = np.array([dump.values.min(), dump.values.max()])
    code_range = np.array([codes.min(), codes.max()])
    quantization = value_range.dtype.kind == "f" and spec.quantization
    if quantization and np.array_equal(quantization.quantize(value_range, spec.dtype), code_range):
        return
    if not np.array_equal(value_range, code_range):
        raise CaptureError(
            f"{dump.location} has values from {low:g} to {high:g}, but the input is {spec.dtype}; "
            f"if they are pixels, give the image, and if its bytes, save them as {spec.dtype}."
        )


def _restore_last_zero(dump: Dump, spec: TensorSpec) -> Dump:
    if not (dump.is_open_ended and dump.size == get_expected_size(dump, spec) - 1):
        return dump
    note = "GDB leaves the last zero out of a string; it was restored."
    values = np.append(dump.values, dump.values.dtype.type(0))
    return replace(dump, values=values, notes=(*dump.notes, note))


def _extract_values(dump: Dump, spec: TensorSpec) -> tuple[Array, tuple[str, ...]]:
    values, notes = dump.values, tuple[str, ...]()
    if dump.kind == "numbers" and spec.dtype.kind == "f" and values.dtype.kind != "f":
        # Integers that fill a byte's range are quantized values; others are %g floats.
        looks_quantized = values.itemsize == 1 and np.ptp(values.astype(np.int16)) > 100
        return (values if looks_quantized else values.astype(spec.dtype)), notes
    if dump.kind != "memory":
        return values, notes
    if (widened := view_widened_values(values, spec)) is not None:
        return widened, (f"{dump.location} was read as {widened.dtype.name} values.",)
    if reason := explain_surplus(dump, spec):
        values = values[: spec.nbytes]
        notes = (f"Took the first {spec.nbytes:,} of {dump.size:,} bytes: {reason}.",)
    if values.size % spec.dtype.itemsize:
        raise _create_length_error(dump, spec)
    return values.view(spec.dtype), notes


def is_memory_region(dump: Dump) -> bool:
    """Return whether `dump` is a RAM bank, whose size is a multiple of many small tensors."""
    return dump.kind == "memory" and (dump.address is not None or dump.size % (1 << 16) == 0)


def _is_intended_prefix(dump: Dump, spec: TensorSpec) -> bool:
    """Return whether a short dump is a deliberate prefix. Lost lines would shift later values."""
    if dump.kind == "array":
        shape = squeeze_shape(dump.values.shape)
        return len(shape) <= 1 or shape[1:] == squeeze_shape(spec.shape)[1 - len(shape) :]
    if dump.suspected_cause and not dump.is_elided:
        return False
    if not dump.is_printed or dump.is_elided or dump.address is not None:
        return True
    return is_round_number(dump.size) or 2 * dump.size <= get_expected_size(dump, spec)


def is_round_prefix(dump: Dump, spec: TensorSpec) -> bool:
    """Return whether `dump` is as long as a deliberate sample of `spec`, such as 64 or 100 values.

    An input or output is usually dumped whole, so any other length is a truncation.
    """
    is_intact = not (dump.is_elided or dump.suspected_cause) and dump.values.ndim == 1
    return is_intact and is_round_number(dump.size) and 2 * dump.size <= spec.size


def is_round_number(count: int) -> bool:
    return count.bit_count() == 1 or len(str(count).rstrip("0")) == 1


def _restore_axis_order(
    dump: Dump, spec: TensorSpec, frame_count: int
) -> tuple[Array, tuple[str, ...]]:
    """Return an array's values in memory order, transposed if its shape needs it, and notes."""
    shape, target = squeeze_shape(dump.values.shape), squeeze_shape(spec.shape)
    if frame_count > 1 and shape[0] == frame_count:
        shape = shape[1:]
    elif frame_count > 1 and len(shape) > 1:
        raise _create_length_error(dump, spec)
    if len(shape) <= 1:
        return dump.values, ()
    values, notes = dump.values.reshape(frame_count, *shape), tuple[str, ...]()
    if shape != target:
        summary = f"{dump.location} has the shape {list(dump.values.shape)}, not {list(spec.shape)}"
        axes = tuple(range(len(shape)))
        order_names = {
            (axes[-1], *axes[:-1]): "channels last (NHWC)",
            (*axes[1:], 0): "transposed" if len(shape) == 2 else "channels first (NCHW)",
        }
        if (order := find_transposition(shape, target)) and order in order_names:
            values = values.transpose(0, *(axis + 1 for axis in order))
            notes = (f"{summary}: it was saved {order_names[order]}, and its axes were restored.",)
        elif _is_axis_merge(shape, target):
            return values, (f"{summary}; its values were read in memory order.",)
        else:
            raise CaptureError(f"{summary}; check that it comes from this model.", summary)
    if spec.order is not None:
        samples = (bind_tensor(replace(spec, dtype=values.dtype), sample) for sample in values)
        values = np.stack([spec.to_memory_order(sample.values) for sample in samples])
    return values, notes


def _is_axis_merge(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """Return whether one shape results from merging adjacent axes of the other."""
    boundaries, target_boundaries = set(np.cumprod(shape)), set(np.cumprod(target))
    return boundaries <= target_boundaries or target_boundaries <= boundaries


def _create_length_error(dump: Dump, spec: TensorSpec) -> CaptureError:
    unit = "bytes" if dump.kind == "memory" else "values"
    expected_size = get_expected_size(dump, spec)
    actual = f"{dump.size:,} {unit}"
    if dump.kind == "array":
        actual += f" in the shape {list(dump.values.shape)}"
    summary = (
        f"{dump.location} has {actual}, but {spec.key} ({spec.describe()}) takes {expected_size:,}"
    )
    return CaptureError(f"{summary}: {_explain_length(dump, spec, expected_size)}", summary)


def _explain_length(dump: Dump, spec: TensorSpec, expected_size: int) -> str:
    remedy = format_recapture_remedy(spec, dump.address)
    if dump.is_elided:
        return (
            'the printing stopped at "...", as GDB\'s does at 200 elements unless you '
            f"`set print elements unlimited`; {remedy}"
        )
    if dump.suspected_cause and dump.size < expected_size:
        return f"{dump.suspected_cause}; {remedy}"
    if dump.kind == "memory" and dump.size * spec.dtype.itemsize == expected_size:
        if spec.key == "input":
            return (
                "that is one byte a value; if the model was compiled with an 8-bit input, give "
                f"--input-type and --channels ([board_input] in the profile), or else {remedy}"
            )
        return (
            "that is one byte a value, so it is quantized, or the count was given in values; give "
            f"the scale and zero_point in the profile, or {remedy}"
        )
    is_line_lost = dump.is_printed and dump.size < expected_size
    for axis, dimension in enumerate(spec.shape):
        other_dimension, remainder = divmod(dump.size * dimension, expected_size)
        if (
            dimension > 1
            and 0 < other_dimension < 20 * dimension
            and not remainder
            and expected_size > 32 * dimension
            and not is_line_lost
        ):
            shape = [*spec.shape[:axis], other_dimension, *spec.shape[axis + 1 :]]
            return (
                f"that would fit {shape}, so it may come from another model; open the model that "
                f"the board runs, or {remedy}"
            )
    if dump.size < expected_size:
        cause = "a line was lost or corrupted" if is_line_lost else "it is truncated"
        return f"that is {expected_size - dump.size:,} too few, so {cause}; {remedy}"
    if dump.kind == "memory":
        return (
            "it is another tensor or a larger memory range; give the tensor's address or "
            f"symbol, and a raw file's base, under [capture] in the profile, or {remedy}"
        )
    return f"other numbers are mixed in, or it comes from another model; {remedy}"


def slice_at_address(dump: Dump, spec: TensorSpec, address: int, base: int | None) -> Dump:
    """Return the bytes of `spec` at `address`. `base` is the address of a raw file's first byte."""
    start = base if dump.address is None or (dump.address == 0 and base) else dump.address
    if dump.damage or (not start and (has_tensor_size(dump, spec) or explain_surplus(dump, spec))):
        return dump
    if start is None:
        raise CaptureError(
            f"{dump.location} has {dump.size:,} bytes and no addresses; give the address of its "
            "first byte as base under [capture] in the profile."
        )
    offset = address - start
    if not 0 <= offset <= dump.size - spec.nbytes:
        raise CaptureError(
            f"{dump.location} covers {start:#x} to {start + dump.size:#x}, but {spec.key} lies "
            f"from {address:#x} to {address + spec.nbytes:#x}; "
            f"{format_recapture_remedy(spec, address)}"
        )
    note = f"Took {spec.nbytes:,} bytes at {address:#x} from {dump.location}."
    values = dump.values[offset : offset + spec.nbytes].copy()
    return replace(dump, values=values, address=address, notes=(*dump.notes, note))
