import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.core.errors import InspectorError
from inspector.demo.lidar_examples import create_lidar_table
from inspector.demo.lidar_scenes import generate_camera_ring
from inspector.lidar import bev
from inspector.lidar.graph import build_stage_graph
from inspector.lidar.pillars import NO_PILLAR, NO_SLOT
from inspector.sim.run import kernel_of, run_layer
from testkit import lidar_reference

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:testkit.lidar_reference")

SEEDS, TYPES = st.integers(0, 2**32 - 1), st.sampled_from(["int8", "bfloat16"])
SPECIAL_FLOATS = np.array([np.nan, np.inf, -np.inf, -0.0, 3e38, 1e-42], np.float32)


def run_last_stage(table, *inputs):
    """The outputs of the table's last stage."""
    graph = build_stage_graph(table, "test.toml")
    stage = graph.operators[-1]
    keys = [graph.tensors[index].key for index in stage.inputs]
    return list(run_layer(graph, stage.index, dict(zip(keys, inputs, strict=True))).values())


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    bits_dtype = f"u{actual.itemsize}"
    np.testing.assert_array_equal(actual.view(bits_dtype), expected.view(bits_dtype))


def draw_quantization_settings(rng, dtype, multiplier):
    if dtype == "bfloat16":
        return {"dtype": dtype}
    return {"multiplier": multiplier, "zero_point": int(rng.integers(-128, 128))}


def draw_values(rng, shape, dtype):
    if dtype == "int8":
        return rng.integers(-128, 128, shape, np.int8)
    real = (rng.normal(size=shape) * 10.0 ** rng.integers(-3, 4, shape)).astype(np.float32)
    real = np.where(rng.random(shape) < 0.004, rng.choice(SPECIAL_FLOATS, shape), real)
    return (real.view(np.uint32) & 0xFFFF0000).view(np.float32)


@given(SEEDS, TYPES, st.sampled_from([0.25, 0.16, 0.3]), st.sampled_from([2.720007, 4, 1000]))
@settings(max_examples=150)
def test_voxelize_equals_a_loop(seed, dtype, cell, multiplier):
    rng = np.random.default_rng(seed)
    low, size = np.array([-2 * cell, -cell, -1]), np.array([cell, cell, 2])
    keys = {
        "low": low.tolist(),
        "high": (low + size * [4, 3, 1]).tolist(),
        "cell": size.tolist(),
        "max_pillars": int(rng.integers(1, 14)),
        "points_per_pillar": int(rng.integers(1, 12)),
        "max_points": 120,
    } | draw_quantization_settings(rng, dtype, multiplier)
    # Eighths of a cell fall on range limits, cell edges and ties; some are moved by one ulp.
    points = np.c_[low + size * rng.integers(-1, [34, 26, 10], (120, 3)) / 8, np.zeros(120)]
    points[:, 3] = rng.integers(0, 1024, 120) / 512
    points = points.astype(np.float32)
    chance = rng.random(points.shape)
    points = np.where(
        chance < 0.2, np.nextafter(points, rng.choice(SPECIAL_FLOATS[1:3], (120, 4))), points
    )
    points = np.where(chance > 0.7, points + rng.normal(0, 0.02, (120, 4)), points)
    points = np.where(chance > 0.97, rng.choice(SPECIAL_FLOATS, (120, 4)), points).astype(
        np.float32
    )
    count = np.array([rng.choice([-1, 0, 1, 60, 120, 120, 500])], np.int32)

    *expected, dropped = lidar_reference.voxelize(points, count[0], keys)
    for actual, expected_output in zip(
        run_last_stage({"voxelize": keys}, points, count), expected, strict=True
    ):
        assert_same_bits(actual, expected_output)
    status = kernel_of(build_stage_graph({"voxelize": keys}, ""), 0).assign(points, count).status
    assert ((status == NO_PILLAR).sum(), (status == NO_SLOT).sum()) == dropped


def test_a_pillar_equals_its_worked_example():
    keys = {"low": [0, 0, 0], "high": [4, 4, 2], "cell": [2, 2, 2], "max_pillars": 2}
    keys |= {"points_per_pillar": 3, "max_points": 3, "multiplier": 2, "zero_point": 8}
    points = np.array([[2.25, 0.5, 1, np.nan], [4, 0, 0, 0], [2.75, 1.5, 0, 100]], np.float32)
    pillars, coordinates, count = run_last_stage(
        {"voxelize": keys}, points, np.array([3], np.int32)
    )
    # The mean is (2.5, 1, 0.5) and the centre (3, 1, 1). Ties go to even: 4.5 → 4, 5.5 → 6.
    assert (pillars[0, 0].astype(int) - 8).tolist() == [
        [4, 1, 2, 0, 0, -1, 1, -2, -1, 0],
        [6, 3, 0, 119, 0, 1, -1, 0, 1, -2],
        [0] * 10,
    ]
    assert (coordinates.tolist(), count.tolist()) == ([[0, 1], [0, 0]], [1])


@given(SEEDS, TYPES, st.booleans())
def test_scatter_equals_a_loop(seed, dtype, per_channel):
    rng = np.random.default_rng(seed)
    keys = {"channels": 16, "size": [3, 5], "max_pillars": 9, "dtype": dtype}
    if dtype == "int8":
        keys |= {"scale": [0.5] * 16 if per_channel else 0.5}
        keys |= {"zero_point": rng.integers(-128, 128, 16 if per_channel else ()).tolist()}
    features, coordinates = draw_values(rng, (9, 16), dtype), rng.integers(-1, 6, (9, 2), np.int32)
    count = rng.integers(-1, 12, 1, np.int32)
    (canvas,) = run_last_stage({"scatter": keys}, features, coordinates, count)
    assert_same_bits(canvas, lidar_reference.scatter(features, coordinates, count[0], (3, 5), keys))


PLAN = {"low": [-6, -4, -2], "high": [6, 4, 2], "cell": [1, 0.5, 2], "cameras": 2}
PLAN |= {"image_size": [704, 256], "feature_size": [5, 3], "depths": [1, 9, 1]}


@given(SEEDS, st.booleans())
@settings(max_examples=60)
def test_the_plan_equals_a_loop(seed, on_the_edges):
    rng = np.random.default_rng(seed)
    matrices = list(generate_camera_ring(2, (704, 256)).values())
    frustum = [np.linspace(0, 703, 5), np.linspace(0, 255, 3), np.arange(1.0, 9)]
    if on_the_edges:  # integers throughout, so v is often exactly −1, 0 or the grid's size
        matrices = [np.broadcast_to(np.eye(4), matrix.shape).copy() for matrix in matrices]
        matrices[0][:, :3, 3] = rng.integers(-7, 1, (2, 3))
        frustum[:2] = np.arange(-2.0, 3), np.array([-0.5, rng.choice(SPECIAL_FLOATS), 0.5])
    else:
        matrices = [m + rng.normal(0, 0.01, m.shape) * (0.1 + np.abs(m)) for m in matrices]
    inputs = [array.astype(np.float32) for array in (*matrices, *frustum)]
    (words,), expected = (
        run_last_stage({"plan": PLAN}, *inputs),
        lidar_reference.build_plan(*inputs, PLAN),
    )
    assert_same_bits(words[: len(expected)], expected)
    assert not words[len(expected) :].any()


def test_a_camera_that_looks_along_x_fills_the_cells_ahead():
    to_lidar = np.array([[[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]]], np.float32)
    keys = PLAN | {"cameras": 1, "feature_size": [1, 1], "cell": [1, 8, 4]}
    eye, zero, depths = np.eye(4, dtype=np.float32), np.zeros(1, np.float32), np.arange(1, 9)
    (words,) = run_last_stage(
        {"plan": keys}, to_lidar, eye[None], eye[None], eye, zero, zero, depths + 0.0
    )
    assert words[:16].tolist() == [0x4C505642, 1, 1, 8, 1, 1, 12, 1, 1, 5, 1, 0, 0, 0, 0, 0]
    assert words[16:34].tolist() == [0] * 8 + [1, 2, 3, 4, 5] + [0, 1, 2, 3, 4]


@given(SEEDS, TYPES, st.sampled_from([1, 3, 16]), st.sampled_from([1, 5, 576]), st.booleans())
@settings(max_examples=80)
def test_pooling_equals_a_loop(seed, dtype, channels, cell_count, small_blocks):
    rng = np.random.default_rng(seed)
    sizes, runs = (2, 8, 3, 5, 12, 16, 2), [[] for _ in range(384)]
    for point, cell in enumerate(rng.integers(0, cell_count, 240) * 7 % 576):
        if cell < 384:
            runs[cell].append(point)
    words = lidar_reference.encode_plan(sizes, runs)
    keys = {"channels": channels} | draw_quantization_settings(
        rng, dtype, rng.choice([0.5, 2**-9, 0.00137]).item()
    )
    if dtype == "int8":
        keys |= {"scale": 1, "depth_scale": 1, "context_scale": 1}
        keys |= {"depth_zero_point": -128, "context_zero_point": int(rng.integers(-9, 9))}
    depth = draw_values(rng, sizes[:4], dtype)
    context = draw_values(rng, (2, 3, 5, channels), dtype)
    if dtype == "bfloat16":  # terms that cancel, so that only the plan's order gives these sums
        depth.flat[rng.integers(0, 240, 2)] = 2.0**30, -(2.0**30)
        context[..., 0] = 1
    padded_words = np.pad(words, (0, 16 + 385 + 240 - len(words)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bev, "_BLOCK_PRODUCT_COUNT", 40 if small_blocks else bev._BLOCK_PRODUCT_COUNT)
        (pooled,) = run_last_stage({"plan": PLAN, "pool": keys}, depth, context, padded_words)
    assert_same_bits(pooled, lidar_reference.pool(depth, context, words, keys))


@pytest.mark.parametrize(
    ("stage", "keys", "expected_message"),
    [
        ("voxelize", {"cell": [0.3, 0.5, 8]}, "lidar.voxelize.cell divides x"),
        ("voxelize", {"cell": [0.5, 0.5, 4]}, "must span all of z"),
        ("voxelize", {"dtype": "bfloat16"}, "remove lidar.voxelize.multiplier"),
        ("voxelize", {"max_pilars": 3}, "did you mean max_pillars"),
        ("voxelize", {"max_pillars": 1 << 24}, "over the limit"),
        ("scatter", {"channels": 24}, "multiple of 16"),
        ("scatter", {"scale": [1, 2, 3]}, "one for each of the 16 channels"),
        ("plan", {"depths": [5, 1, 1]}, "lidar.plan.depths"),
        ("pool", {"context_scale": [0.1] * 8}, "lidar.pool.context_scale has 8 values"),
        ("storage", {"canvas": {"planes": True}}, "lidar.storage.canvas.planes"),
        ("storage", {"bev": {"order": "NHWC"}}, "each letter of NCXY"),
        ("storage", {"canvass": {}}, "did you mean canvas"),
    ],
)
def test_a_contradictory_profile_is_refused_by_its_key(stage, keys, expected_message):
    table = create_lidar_table()
    with pytest.raises(InspectorError, match=expected_message):
        build_stage_graph(table | {stage: table.get(stage, {}) | keys}, "test.toml")
