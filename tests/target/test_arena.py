from itertools import combinations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.model.builder import GraphBuilder
from inspector.target.arena import compute_lifetimes, compute_live_bytes, plan_arena
from tests.firmware.random_graphs import RandomGraph


def build_residual_graph():
    builder = GraphBuilder()
    source, wide, flat, narrow, total = (
        builder.add_tensor([size], np.float32) for size in (8, 40, 40, 8, 8)
    )
    builder.add_operator("ANYTHING", [source, builder.add_constant(np.zeros(999))], [wide])
    builder.add_operator("RESHAPE", [wide], [flat])
    builder.add_operator("ANYTHING", [flat], [narrow])
    builder.add_operator("ADD", [source, narrow], [total])
    return builder.build_graph([source], [total])


def test_tensor_is_live_until_its_last_consumer_and_reshape_aliases_its_input():
    spans = [
        (buffer.tensors, buffer.first_step, buffer.last_step)
        for buffer in compute_lifetimes(build_residual_graph())
    ]
    assert spans == [((0,), 0, 3), ((1, 2), 0, 2), ((3,), 2, 3), ((4,), 3, 3)]
    assert compute_live_bytes(build_residual_graph()) == [192, 192, 224, 96]
    assert plan_arena(build_residual_graph()).size == 224


def test_input_of_final_dequantize_is_live_until_the_end():
    builder = GraphBuilder()
    source, codes, real, other = (builder.add_tensor([4], np.int8) for _ in range(4))
    builder.add_operator("RELU", [source], [codes])
    builder.add_operator("DEQUANTIZE", [codes], [real])
    builder.add_operator("RELU", [source], [other])
    assert {
        buffer.last_step
        for buffer in compute_lifetimes(builder.build_graph([source], [real, other]))
    } == {2}


@settings(max_examples=15)
@given(st.integers(0, 1000), st.dictionaries(st.integers(0, 15), st.integers(0, 5000)))
def test_buffers_with_overlapping_lifetimes_never_share_memory(seed, scratch):
    graph = RandomGraph(seed).build(rounds=2)
    arena = plan_arena(graph, scratch)
    for a, b in combinations(arena.buffers, 2):
        if a.first_step <= b.last_step and b.first_step <= a.last_step:
            assert a.offset + a.size <= b.offset or b.offset + b.size <= a.offset
    assert all(buffer.offset % 16 == 0 for buffer in arena.buffers)
    assert arena.size >= max(compute_live_bytes(graph))
