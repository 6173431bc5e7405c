"""Conversion of saved or printed values back to the tensor's dtype."""

import numpy as np

from inspector.core.errors import CaptureError
from inspector.core.tensor import Array, TensorSpec

_GRID_TOLERANCE_LSB = 0.02
"""The error that float32 arithmetic may leave in a dequantized value."""
_SAMPLE_COUNT = 4096


def convert_to_spec_dtype(
    values: Array, spec: TensorSpec, location: str
) -> tuple[Array, tuple[str, ...]]:
    """Return `values` in `spec.dtype`, and a note for each assumption made in converting."""
    if values.dtype == spec.dtype:
        return values, ()
    if spec.dtype.kind not in "iu":
        if values.dtype.kind in "iu" and values.itemsize == 1 and spec.dtype.kind == "f":
            raise CaptureError(
                f"{location} holds {values.dtype.name} values, but {spec.key} is "
                f"{spec.describe()}; open the quantized model, or give the scale and zero_point in "
                "the profile."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            return values.astype(spec.dtype), ()
    if values.dtype.kind == "f":
        return _convert_floats(values, spec, location)
    return _convert_integers(values, spec, location)


def _convert_integers(
    values: Array, spec: TensorSpec, location: str
) -> tuple[Array, tuple[str, ...]]:
    low, high = int(values.min()), int(values.max())
    type_range = np.iinfo(spec.dtype)
    if type_range.min <= low and high <= type_range.max:
        return values.astype(spec.dtype), ()
    other_range = np.iinfo(f"{'u' if type_range.kind == 'i' else 'i'}{spec.dtype.itemsize}")
    if other_range.min <= low and high <= other_range.max:
        codes, summary = values.astype(spec.dtype), f"Values from {low} to {high} were read as"
        if _is_offset_by_128(codes, spec):
            sign = "+" if spec.dtype == np.int8 else "−"
            note = f"{summary} {spec.dtype} {sign} 128, which fits the zero point and the range."
            return (codes.view(np.uint8) ^ 0x80).view(spec.dtype), (note,)
        return codes, (f"{summary} the {other_range.dtype} view of {spec.dtype}.",)
    raise CaptureError(
        f"{location} has values from {low:,} to {high:,}, which {spec.dtype} cannot hold; check "
        f"that it is {spec.key}, and print each value with %d and a separator."
    )


def _is_offset_by_128(codes: Array, spec: TensorSpec) -> bool:
    """Return whether the 8-bit `codes` are clearly more plausible with their top bit inverted.

    Many values of a tensor equal its zero point, and few are near both ends of its range. An input
    is never corrected, since pixels that lack the offset are a fault of the firmware.
    """
    if spec.dtype.itemsize != 1 or spec.quantization is None or spec.key.startswith("input"):
        return False
    minimum = np.iinfo(spec.dtype).min
    counts = np.bincount(codes.ravel().astype(np.intp) - minimum, minlength=256)
    offset_counts = np.roll(counts, 128)
    zero_index = (spec.quantization.zero_points[0] - minimum) % 256
    at_zero, offset_at_zero = counts[zero_index], offset_counts[zero_index]
    if max(at_zero, offset_at_zero) > max(codes.size / 20, 4 * min(at_zero, offset_at_zero), 8):
        return bool(offset_at_zero > at_zero)
    # The extremes themselves are left out, since a faulty layer may saturate.
    near_ends, offset_near_ends = (
        min(histogram[1:17].sum(), histogram[-17:-1].sum()) for histogram in (counts, offset_counts)
    )
    return bool(near_ends > 4 * offset_near_ends + 8)


def _convert_floats(
    values: Array, spec: TensorSpec, location: str
) -> tuple[Array, tuple[str, ...]]:
    if not np.isfinite(values).all():
        raise CaptureError(
            f"{location} holds NaN or infinity, which {spec.dtype} cannot represent; capture the "
            "tensor before it is dequantized."
        )
    are_integers = bool((values == np.rint(values)).all() and np.abs(values).max() < 2**31)
    quantization = spec.quantization
    if quantization is None or quantization.is_per_channel:
        if are_integers:
            return _convert_integers(values.astype(np.int64), spec, location)
        raise CaptureError(
            f"{location} holds fractions, but {spec.key} is {spec.describe()} with no single "
            "scale; capture its bytes instead."
        )
    grid_error = _measure_grid_error(values, spec)
    if are_integers and grid_error > _GRID_TOLERANCE_LSB:
        codes, notes = _convert_integers(values.astype(np.int64), spec, location)
        return codes, ("The floats are integers, and were read as quantized values.", *notes)
    if grid_error > 1:
        raise CaptureError(
            f"{location} has values from {values.min():.6g} to {values.max():.6g}, beyond what "
            f"{spec.key} can hold with scale {quantization.scale:.6g} and zero point "
            f"{quantization.zero_point}; check the model, or capture the {spec.dtype} bytes."
        )
    codes = quantization.quantize(values, spec.dtype)
    step = _estimate_decimal_step(values) / quantization.scale
    if grid_error > _GRID_TOLERANCE_LSB and step >= 1:
        raise CaptureError(
            f"{location} has too few decimals for a scale of {quantization.scale:.3g}; print "
            f"the {spec.dtype} values with %d, or the floats with %.9g."
        )
    if grid_error > _GRID_TOLERANCE_LSB + step / 2:
        return codes, (
            f"The floats of {spec.key} lie up to {grid_error:.2f} LSB off the quantization grid, "
            "so they were not made with its scale and zero point; they were rounded to the grid.",
        )
    return codes, (f"Floats were quantized back to {spec.dtype}.",)


def _measure_grid_error(values: Array, spec: TensorSpec) -> float:
    """Return the maximum distance, in LSB, from a value to the quantization grid of `spec`."""
    assert spec.quantization
    type_range = np.iinfo(spec.dtype)
    with np.errstate(all="ignore"):
        unrounded = (
            values.astype(np.float64) / spec.quantization.scale + spec.quantization.zero_point
        )
        grid_error = float(
            np.abs(unrounded - np.clip(np.rint(unrounded), type_range.min, type_range.max)).max()
        )
    return grid_error if np.isfinite(grid_error) else np.inf


def _estimate_decimal_step(values: Array) -> float:
    """Return the unit of the last decimal digit that `values` use; 0 above six decimals."""
    sample = np.unique(values.ravel()[:: max(1, values.size // _SAMPLE_COUNT)]).astype(np.float64)
    for decimals in range(7):
        scaled = sample * 10.0**decimals
        if np.abs(scaled - np.rint(scaled)).max() < 1e-3:
            return 10.0**-decimals
    return 0.0


def view_widened_values(memory: Array, spec: TensorSpec) -> Array | None:
    """Return `memory` as wider floats or integers, if it holds whole frames of them; else None.

    Unrelated bytes almost never pass: as floats they span seventy orders of magnitude.
    """
    for width in (8, 4, 2):
        frame_bytes = width * spec.size
        if width <= spec.dtype.itemsize or not memory.size or memory.size % frame_bytes:
            continue
        sample = memory[: max(frame_bytes, _SAMPLE_COUNT * width)]
        # Small tensors divide almost any length, so several frames need many values as evidence.
        if (memory.size > frame_bytes and sample.size < 256 * width) or not sample.any():
            continue
        if (spec.quantization or spec.dtype.kind == "f") and _are_floats(sample, width, spec):
            return memory.view(f"<f{width}")
        if spec.dtype.itemsize == 1 and all(
            integers.min() >= -128 and integers.max() <= 255
            for integers in (part.view(f"<i{width}") for part in (sample, memory))
        ):
            return memory.view(f"<i{width}")
    return None


@np.errstate(all="ignore")
def _are_floats(memory: Array, width: int, spec: TensorSpec) -> bool:
    floats = memory.view(f"<f{width}")
    magnitudes = np.abs(floats[floats != 0]).astype(np.float64)
    if not magnitudes.size or not (magnitudes < 1e6).all():
        return False
    if width == 2:
        # Most byte pairs are a valid float16, so the values must also fit the quantization.
        if not spec.quantization or spec.quantization.is_per_channel or floats.size < 32:
            return False
        negative_subnormal_share = ((floats < 0) & (floats > -(2.0**-14))).mean()
        return bool(
            negative_subnormal_share < 0.1
            and magnitudes.max() > 4 * spec.quantization.scale
            and _measure_grid_error(floats, spec) <= 1
        )
    # The low word of a float64 that was widened from a float32 has only three bits.
    low_words = memory[: memory.size // 8 * 8].view("<u4")[::2]
    is_widened_float32 = low_words.size >= 16 and not (low_words & 0x1FFF_FFFF).any()
    if width == 4:
        return bool((magnitudes > 1e-20).all()) and not (is_widened_float32 and low_words.any())
    is_float32 = (np.abs(memory.view("<f4")) < 1e15).all() and not is_widened_float32
    return bool((magnitudes > 1e-50).all()) and not is_float32
