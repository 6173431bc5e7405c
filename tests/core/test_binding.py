import numpy as np
import pytest

from inspector.core.axis_order import find_transposition
from inspector.core.binding import bind_tensor, recover_quantized_tensor
from inspector.core.errors import InspectorError
from inspector.core.tensor import Quantization, Tensor, TensorSpec

SPEC = TensorSpec("output", (1, 2, 3), np.dtype(np.int8), Quantization.per_tensor(0.5, -1))
FLOAT_SPEC = TensorSpec("op001", (1, 2, 3), np.dtype(np.float32))
VALUES = np.int8([[[0, 1, 2], [3, 4, 5]]])


@pytest.mark.parametrize("values", [VALUES, VALUES[0], VALUES.ravel(), VALUES.astype(np.int64)])
def test_flat_squeezed_and_wider_arrays_bind(values):
    tensor = bind_tensor(SPEC, values)
    assert (tensor.values.tolist(), tensor.values.dtype) == (VALUES.tolist(), np.int8)


@pytest.mark.parametrize(
    "values", [VALUES[0].T, VALUES.ravel()[:5], VALUES.astype(int) * 99, VALUES.astype(float)]
)
def test_other_shape_or_lossy_dtype_is_rejected(values):
    with pytest.raises(InspectorError, match=r"int8 \[1, 2, 3\]"):
        bind_tensor(SPEC, values)


def test_order_and_prefix_apply_to_the_values_and_the_mask():
    tensor = bind_tensor(SPEC, np.int8([7, 8, 9]), order=(0, 2, 1), allow_prefix=True)
    assert tensor.values.tolist() == [[[7, 9, 0], [8, 0, 0]]]
    assert tensor.valid.tolist() == [[[True, True, False], [True, False, False]]]


def test_only_floats_on_the_grid_give_quantized_values():
    floats = np.float32([[[0.5, 1, 1.5], [2, 2.5, 3]]])
    recovered = recover_quantized_tensor(SPEC, Tensor(FLOAT_SPEC, floats))
    assert recovered.values.tolist() == VALUES.tolist()
    for invalid in (floats + 0.1, floats * 100, floats * np.nan):
        assert recover_quantized_tensor(SPEC, Tensor(FLOAT_SPEC, invalid)) is None


def test_transposition_prefers_a_channel_move_if_dimensions_are_equal():
    assert find_transposition((1, 8, 8, 10), (1, 8, 10, 8)) == (0, 2, 3, 1)
    assert find_transposition((1, 8, 8, 3), (3, 8, 8)) == (0, 3, 1, 2)
    assert find_transposition((4, 6), (3, 8)) is None
