import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from inspector.compare.axis_order import describe_other_order
from inspector.core.binding import bind_tensor
from inspector.core.profile import Output
from inspector.core.tensor import Tensor, TensorSpec

SPEC = TensorSpec("op000", (1, 4, 4, 3), np.dtype(np.int8), axes="NHWC")
VALUES = np.random.default_rng(0).integers(-99, 99, SPEC.shape, np.int8)


@given(st.permutations([1, 2, 3]), st.integers(0, 1))
def test_the_axis_order_of_a_dump_is_identified(moved, error):
    dump = bind_tensor(SPEC, VALUES.transpose(0, *moved).ravel() + np.int8(error))
    letters = "".join("NHWC"[axis] for axis in (0, *moved))
    expected = None if letters == "NHWC" else f"the axis order {letters} rather than NHWC"
    assert describe_other_order(dump, VALUES, tolerance=error) == expected


def test_one_wrong_value_is_no_match():
    flat = VALUES.transpose(0, 3, 1, 2).ravel()
    flat[7] += 1
    assert describe_other_order(bind_tensor(SPEC, flat), VALUES) is None


def test_dense_bfloat16_instead_of_planes_is_identified():
    spec = Output(SPEC.shape, dtype="bfloat16", planes=True).to_spec(0)
    values = VALUES.astype(np.float32)
    dense = (values.view(np.uint32) >> 16).astype("<u2").view(np.uint8).astype(np.uint32)
    misread = (dense[..., :3] << 16 | dense[..., 3:] << 24).view(np.float32)
    assert describe_other_order(Tensor(spec, misread), values).startswith("dense BF16 rather than")
