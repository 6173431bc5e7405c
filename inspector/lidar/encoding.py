"""Encoding of a LiDAR stage's outputs as int8 or BF16."""

import numpy as np

from inspector.core.layout import round_to_bfloat16
from inspector.core.tensor import Array, TensorSpec


def encode_values(values: Array, spec: TensorSpec, multiplier: float) -> Array:
    """Multiply, round to nearest even, add the zero point, saturate. NaN gives the zero point."""
    if spec.quantization is None:
        return round_to_bfloat16(values)
    codes = np.rint(values.astype(np.float32, copy=False) * np.float32(multiplier))
    codes[np.isnan(codes)] = 0
    codes += spec.quantization.zero_point
    return np.asarray(codes.clip(-128, 127, out=codes), np.int8)


def create_zero_tensor(spec: TensorSpec) -> Array:
    """Return a tensor that dequantizes to 0. Per-channel zero points lie along the last axis."""
    if spec.quantization is None:
        return np.zeros(spec.shape, spec.dtype)
    return np.full(spec.shape, np.array(spec.quantization.zero_points, spec.dtype))


def sort_with_indices(keys: Array) -> tuple[Array, Array]:
    """Return `keys` in stable ascending order, and the original index of each."""
    # Sorting packed (key, index) pairs is several times faster than a stable argsort.
    pairs = keys.astype(np.int64) << 32 | np.arange(len(keys))
    pairs.sort()
    return pairs >> 32, pairs & 0xFFFFFFFF
