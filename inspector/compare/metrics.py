"""Error metrics between two tensors, in LSB."""

import math
from dataclasses import dataclass

import numpy as np

from inspector.core.tensor import Array, TensorSpec
from inspector.model.graph import Graph

_NON_FINITE_ERROR = 1e9  # replaces NaN and infinity, so that errors can be sorted and plotted


@dataclass(frozen=True)
class Difference:
    """Absolute errors in LSB over `count` values. `cosine` is that of the dequantized values."""

    count: int
    differing_count: int
    max_error: float
    mean_error: float
    cosine: float

    @property
    def differing_fraction(self) -> float:
        return self.differing_count / self.count


@dataclass(frozen=True)
class ChannelError:
    channel: int
    mean_error: float
    max_error: float
    differing_fraction: float


def get_lsb_size(graph: Graph, key: str, expected: Array) -> float:
    """Return 1 LSB in the units of the tensor `key`.

    For a float tensor this is the scale of the DEQUANTIZE that produced it, or else the scale that
    int8 would need to span `expected`.
    """
    if expected.dtype.kind != "f":
        return 1.0
    producer = graph.producers.get(graph.index_by_key[key])
    is_dequantized = producer and producer.kind == "DEQUANTIZE"
    if (
        producer
        and is_dequantized
        and (quantization := graph.tensors[producer.inputs[0]].quantization)
    ):
        return quantization.scale * (1 + 1e-4)  # so that float error cannot push 1 LSB above 1
    return estimate_lsb_size(expected, include_zero=True)


def estimate_lsb_size(
    values: Array, *, include_zero: bool = False, default: float = 1 / 255
) -> float:
    """Return 1 for integers, and for floats the scale that int8 needs to span the finite `values`.

    `include_zero` extends the range to 0. `default` is returned if the range has no width.
    """
    if values.dtype.kind != "f":
        return 1.0
    finite = values[np.isfinite(values)]
    if not finite.size:
        return default
    low, high = float(finite.min()), float(finite.max())
    if include_zero:
        low, high = min(low, 0.0), max(high, 0.0)
    return (high - low) / 255 or default


def compute_errors(actual: Array, expected: Array, lsb: float = 1.0) -> Array:
    """Return (actual − expected) / lsb as float32."""
    if expected.dtype.kind != "f" and expected.itemsize < 4:
        return np.asarray(np.subtract(actual, expected, dtype=np.float32))
    with np.errstate(all="ignore"):
        errors_lsb = np.subtract(actual, expected, dtype=np.float64) / lsb
    equal_mask = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(
        equal_mask,
        0,
        np.nan_to_num(errors_lsb, nan=_NON_FINITE_ERROR).clip(
            -_NON_FINITE_ERROR, _NON_FINITE_ERROR
        ),
    ).astype(np.float32)


def measure_difference(
    spec: TensorSpec, actual: Array, expected: Array, valid: Array | None, lsb: float
) -> Difference:
    """Measure the error over the values where `valid` is true. There must be at least one."""
    if valid is not None:
        actual, expected = actual[valid], expected[valid]
    if actual is expected or np.array_equal(actual, expected):
        return Difference(actual.size, 0, 0.0, 0.0, 1.0)
    abs_errors = np.abs(compute_errors(actual, expected, lsb))
    zero_point = spec.quantization.zero_point if spec.quantization else 0
    a, b = (
        compute_errors(values, np.array(zero_point, values.dtype)).ravel()
        for values in (actual, expected)
    )
    norms = math.sqrt(float(a @ a)) * math.sqrt(float(b @ b))
    cosine = max(-1.0, min(1.0, float(a @ b) / norms)) if norms else 0.0
    differing_count = int(np.count_nonzero(abs_errors != 0))
    return Difference(
        abs_errors.size, differing_count, float(abs_errors.max()), float(abs_errors.mean()), cosine
    )


def measure_saturation(values: Array, valid: Array | None) -> float:
    """Return the fraction of the valid values at either limit of their dtype."""
    if values.dtype.kind == "f":
        return 0.0
    values, dtype_range = values if valid is None else values[valid], np.iinfo(values.dtype)
    return np.count_nonzero((values == dtype_range.min) | (values == dtype_range.max)) / values.size


def get_channel_axis(spec: TensorSpec) -> int:
    """Return the C axis. Without axis names it is the last, or 1 for [batch, few, many]."""
    if "C" in spec.axes:
        return spec.axes.index("C")
    return 1 if len(spec.shape) == 3 and 1 < spec.shape[1] < spec.shape[2] else -1


def group_by_channel(spec: TensorSpec, values: Array) -> Array:
    """Reshape `values` to [channel, all other axes]."""
    channels_first = np.moveaxis(np.atleast_1d(values), get_channel_axis(spec), 0)
    return channels_first.reshape(len(channels_first), -1)


def compute_channel_errors(
    spec: TensorSpec, signed_errors: Array, valid: Array | None
) -> list[ChannelError]:
    """Return the error of each channel that has a valid value, largest first."""
    mask = group_by_channel(spec, np.ones(spec.shape, np.bool_) if valid is None else valid)
    abs_errors, counts = np.abs(group_by_channel(spec, signed_errors)) * mask, mask.sum(1)
    columns = zip(
        *(
            c.tolist()
            for c in (counts, abs_errors.sum(1), abs_errors.max(1), (abs_errors != 0).sum(1))
        ),
        strict=True,
    )
    results = [
        ChannelError(channel, total / count, max_error, differing_count / count)
        for channel, (count, total, max_error, differing_count) in enumerate(columns)
        if count
    ]
    return sorted(results, key=lambda error: (-error.mean_error, -error.max_error))
