"""The search for an interpreter's tables, with other strides and field orders than today's."""

import numpy as np
import pytest

from inspector.model import load_model
from inspector.model.tflite.extent import measure_required_size
from inspector.model.tflite.offsets import ABSENT_OFFSET, read_file_offsets
from inspector.target.tflm_tables import find_tflm_tables
from testkit.tflite_reference import build_silu_network
from tests.cli.runner import MODEL

BASE = 0x2400_0000


@pytest.fixture(scope="module")
def model_offsets():
    return [read_file_offsets(load_model(MODEL)), read_file_offsets(build_silu_network()[0])]


@pytest.mark.parametrize("seed", range(40))
def test_tables_of_any_stride_and_field_order_are_found(model_offsets, seed):
    rng, offsets = np.random.default_rng(seed), model_offsets[seed % 2]
    model_address = 16 * int(rng.integers(0x100, 0x900_0000))
    tensor_stride, node_stride = rng.integers(2, 17, 2)
    data_field, shape_field = rng.permutation(tensor_stride)[:2]
    tensor_start, node_start = rng.permutation([0, 4096]) + rng.integers(0, 500, 2)
    tensor_rows = tensor_start + tensor_stride * np.arange(len(offsets.shapes))
    node_rows = node_start + node_stride * np.arange(len(offsets.operator_inputs))
    activations = BASE + 16 * rng.integers(0, 1000, len(tensor_rows))
    is_constant = offsets.constants != ABSENT_OFFSET
    expected = np.where(is_constant, model_address + offsets.constants, activations)
    words = rng.integers(0, 2**32 if seed % 4 < 2 else 1, 9000).astype("<u4")
    assert not list(find_tflm_tables(words.tobytes(), BASE, offsets))

    words[tensor_rows + data_field] = expected
    words[tensor_rows + shape_field] = model_address + offsets.shapes
    words[node_rows] = model_address + offsets.operator_inputs
    words[rng.choice(tensor_rows) + shape_field] = BASE  # a kernel copied this shape to the arena
    skew = seed % 3
    (tables,) = find_tflm_tables(bytes(skew) + words.tobytes(), BASE - skew, offsets)
    assert tables.model_address == model_address
    np.testing.assert_array_equal(tables.tensor_addresses, expected)
    np.testing.assert_array_equal(tables.node_addresses, BASE + 4 * node_rows)


def test_a_model_is_read_from_memory_in_few_steps():
    content = build_silu_network()[0].content
    sizes = [8]
    while (size := measure_required_size(content[: sizes[-1]])) > sizes[-1]:
        sizes.append(size)
    assert sizes[-1] == len(content) and len(sizes) < 20
