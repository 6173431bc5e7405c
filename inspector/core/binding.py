"""Binding of an array to a tensor spec: its shape, axis order, dtype and validity mask."""

from dataclasses import replace

import numpy as np

from inspector.core.axis_order import AxisOrder, squeeze_shape
from inspector.core.errors import InspectorError
from inspector.core.tensor import Array, Tensor, TensorSpec


def bind_tensor(
    spec: TensorSpec,
    values: Array,
    valid: Array | None = None,
    *,
    order: AxisOrder | None = None,
    source_spec: TensorSpec | None = None,
    allow_prefix: bool = False,
) -> Tensor:
    """Return `values`, with the mask `valid` of the same shape, in the shape and dtype of `spec`.

    A flat array is in memory order, and with `allow_prefix` it may hold only the first values. Any
    other array must have the shape of `spec`, apart from axes of length 1. With `order`, the values
    are instead reinterpreted as memory in that axis order. With `source_spec`, they are requantized
    from its dtype and scale; without it, only a wider dtype whose values fit is converted.

    Raises `InspectorError` if the shape or dtype does not match.
    """
    values = np.asarray(values)
    is_flat = order is not None or values.ndim == 1
    if is_flat:
        has_shape = values.size == spec.size or (allow_prefix and values.size < spec.size)
    else:
        has_shape = values.shape == spec.shape or (
            squeeze_shape(values.shape) == squeeze_shape(spec.shape)
        )
    if not (has_shape and (source_spec or _is_convertible(values, spec))):
        raise InspectorError(
            f"The model's {spec.key} is {spec.describe()}, but {values.dtype.name} "
            f"{list(values.shape)} was given; give a tensor of that type and shape."
        )
    if source_spec:
        values = _requantize(values, source_spec, spec)
    values = values.astype(spec.dtype, copy=False)
    if values.size < spec.size:
        padding = (0, spec.size - values.size)
        valid = np.pad(np.ones(values.size, np.bool_) if valid is None else valid.ravel(), padding)
        values = np.pad(values.ravel(), padding)
    stored_spec = spec if order is None else replace(spec, order=order)

    def arrange(array: Array) -> Array:
        if is_flat:
            return stored_spec.from_memory_order(array.ravel())
        return array if array.shape == spec.shape else array.reshape(spec.shape)

    return Tensor(spec, arrange(values), None if valid is None or valid.all() else arrange(valid))


def recover_quantized_tensor(spec: TensorSpec, floats: Tensor) -> Tensor | None:
    """Return the tensor of `spec` that dequantizes to `floats`; None if they are off its grid.

    The tolerance allows for floats that were printed with six decimals.
    """
    if spec.quantization is None or spec.shape != floats.spec.shape:
        return None
    tensor = bind_tensor(spec, floats.values, floats.valid, source_spec=floats.spec)
    is_on_grid = np.isclose(tensor.dequantize(), floats.values, rtol=1e-4, atol=1e-6)
    return tensor if is_on_grid.all(where=True if tensor.valid is None else tensor.valid) else None


def _is_convertible(values: Array, spec: TensorSpec) -> bool:
    if values.dtype == spec.dtype or values.dtype.kind == spec.dtype.kind == "f":
        return True
    is_wider = values.dtype.kind in "iu" and values.itemsize > spec.dtype.itemsize
    return (
        is_wider and spec.dtype.kind in "iu" and np.array_equal(values, values.astype(spec.dtype))
    )


def _requantize(values: Array, source: TensorSpec, target: TensorSpec) -> Array:
    if (source.dtype, source.quantization) == (target.dtype, target.quantization):
        return values
    real = source.quantization.dequantize(values) if source.quantization else values
    if target.quantization is None or target.dtype.kind == "f":
        return real
    with np.errstate(all="ignore"):
        return target.quantization.quantize(real, target.dtype)
