import itertools
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspector.core.errors import InspectorError
from inspector.core.layout import to_bfloat16_bits
from inspector.core.profile import Output, parse_profile
from inspector.core.tensor import Tensor


@pytest.mark.parametrize(
    ("bits", "rounded"),
    [
        (0x3F808000, 0x3F80),
        (0x3F818000, 0x3F82),
        (0x3F808001, 0x3F81),
        (0x7F7FFFFF, 0x7F80),
        (0x00008001, 0x0001),
        (0x80000000, 0x8000),
        (0xFFC12345, 0x7FC0),
        (0x7F800001, 0x7FC0),
    ],
)
def test_bfloat16_rounds_to_even_and_has_one_nan(bits, rounded):
    assert to_bfloat16_bits(np.array([bits], np.uint32).view(np.float32)).tolist() == [rounded]


@given(
    st.lists(st.integers(1, 4), min_size=3, max_size=3),
    st.permutations(range(3)),
    st.lists(st.integers(0, 3), min_size=3, max_size=3),
    st.sampled_from([("int8", "b"), ("int16", "h"), ("float32", "f"), ("bfloat16", "f")]),
    st.booleans(),
    st.integers(0, 200),
)
def test_each_value_is_stored_at_its_strided_offset(shape, order, padding, kind, planes, cut):
    (dtype, code), strides = kind, [0, 0, 0]
    planes &= dtype == "bfloat16"
    width = 2 if dtype == "bfloat16" else struct.calcsize(code)
    stride = 1 if planes else width
    for axis in reversed(order):
        strides[axis] = stride + padding[axis]
        stride = strides[axis] * shape[axis] * (2 if planes and axis == order[-1] else 1)
    codes = {"scale": 1.0, "zero_point": 0} if code != "f" else {}
    letters = "".join("ABC"[axis] for axis in order)
    spec = Output(
        tuple(shape),
        dtype=dtype,
        axes="ABC",
        order=letters,
        strides=tuple(strides),
        planes=planes,
        **codes,
    ).to_spec(0)
    values = (np.arange(spec.size) - 30).reshape(shape).astype(spec.dtype)

    memory, last_offsets = bytearray(stride), []
    byte_distance = shape[order[-1]] * strides[order[-1]] if planes else 1
    for index in itertools.product(*map(range, shape)):
        for number, byte in enumerate(struct.pack(f"<{code}", values[index].item())[-width:]):
            memory[offset := int(np.dot(index, strides)) + number * byte_distance] = byte
        last_offsets.append(offset)
    assert Tensor(spec, values).to_bytes() == memory
    layout, stored = spec.layout, spec.stored_shape
    unpacked = layout.unpack(np.frombuffer(memory, np.uint8), stored, spec.dtype)
    np.testing.assert_array_equal(spec.from_memory_order(unpacked.ravel()), values)
    assert layout.count_values_within(cut, stored, spec.dtype) == sum(
        last_offset < cut for last_offset in last_offsets
    )


def parse_output_profile(keys):
    return parse_profile(f"[[outputs]]\nshape = [1, 5, 6]\n{keys}".encode(), "p.toml", bytes)


def test_a_declared_layout_round_trips_through_toml():
    original = parse_output_profile(
        'dtype = "bfloat16"\naxes = "NCA"\norder = "NAC"\nplanes = true'
    )
    reloaded = parse_profile(original.to_toml().encode(), "p.toml", bytes)
    assert reloaded.outputs[0].to_spec(0) == original.outputs[0].to_spec(0)
    assert reloaded.outputs[0].to_spec(0).order == (0, 2, 1)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ('dtype = "bfloat16"\nscale = 0.5', "remove outputs.scale"),
        ("planes = true", "outputs.planes"),
        ('axes = "NC"', "outputs.axes"),
        ('order = "NAC"', "outputs.order needs"),
        ("strides = [6, 1]", "outputs.strides has 2"),
        ("strides = [30, 6, 1]", "overlap"),
        ('axes = "NCA"\norder = "NAC"\nstrides = [120, 24, 4]', "in the order NAC"),
        ("strides = [1, 99999999999, 4]", "over the limit"),
    ],
)
def test_an_inconsistent_layout_error_names_the_field(keys, named):
    with pytest.raises(InspectorError, match=named):
        parse_output_profile(keys)
