"""The scalar reference acts as the board, and its outputs are written as dump files."""

import numpy as np
import pytest
import tomli_w

from inspector.demo.lidar_examples import create_lidar_table, generate_stage_inputs
from inspector.lidar.graph import build_stage_graph
from testkit import lidar_reference
from tests.cli.runner import run_cli

STAGES = ["voxelize", "scatter", "plan", "pool"]


def simulate_board(dtype, fault=None):
    """Return the [lidar] table, each tensor by name and the drop counts. `fault` names a stage."""
    table = create_lidar_table(dtype)
    table["voxelize"] |= {"max_points": 640, "max_pillars": 150, "points_per_pillar": 3}
    table["voxelize"] |= {"cell": [2, 2, 8]}
    table["plan"] |= {
        "cameras": 2,
        "feature_size": [6, 3],
        "depths": [1, 30, 4],
        "cell": [4, 4, 10],
    }
    table["pool"] |= {"channels": 3, "multiplier": 2**-9} if dtype == "int8" else {"channels": 3}
    dumps = generate_stage_inputs(build_stage_graph(table, ""), table)
    settings = table["voxelize"] | ({"low": [-32.1, -32, -5]} if fault == "voxelize" else {})
    *outputs, dropped = lidar_reference.voxelize(dumps["points"], 640, settings)
    dumps |= zip(("pillars", "coordinates", "pillar_count"), outputs, strict=True)
    count = outputs[2][0] - (fault == "scatter")
    dumps["canvas"] = lidar_reference.scatter(
        dumps["features"], outputs[1], count, (32, 32), table["scatter"]
    )
    names = "camera2lidar", "intrinsics", "image_augmentation", "lidar_augmentation"
    frustum = (
        np.linspace(0, 703, 6),
        np.linspace(0, 255, 3),
        np.arange(1, 30, 4) + (fault == "plan"),
    )
    frustum = [axis.astype(np.float32) for axis in frustum]
    dumps["plan"] = lidar_reference.build_plan(*map(dumps.get, names), *frustum, table["plan"])
    dumps["bev"] = lidar_reference.pool(
        dumps["depth"], dumps["context"], dumps["plan"], table["pool"]
    )
    if fault == "pool":  # a 1 LSB error in one value
        dumps["bev"].view(f"u{dumps['bev'].itemsize}")[0, 1, 8, 8] ^= (
            1 if dtype == "int8" else 1 << 16
        )
    return table, dumps, dropped


def encode_dump(name, values, dtype):
    values = values.transpose(0, 2, 3, 1) if name == "bev" else values
    if dtype == "bfloat16" and name in ("pillars", "features", "canvas", "depth", "context", "bev"):
        values = (values.view(np.uint32) >> 16).astype("<u2")
        if name == "canvas":
            values = np.concatenate([values & 0xFF, values >> 8], -1).astype(np.uint8)
    return values.tobytes()


def write_dumps(directory, table, dumps):
    dtype = table["pool"].get("dtype", "int8")
    (directory / "dumps").mkdir()
    for name, values in dumps.items():
        content = values if isinstance(values, bytes) else encode_dump(name, values, dtype)
        (directory / "dumps" / f"{name}.bin").write_bytes(content)
    (directory / "car.toml").write_text(tomli_w.dumps({"lidar": table}))
    return directory / "car.toml", directory / "dumps"


def list_statuses(result):
    return [layer["status"] for layer in result.json["layers"]]


@pytest.mark.parametrize("dtype", ["int8", "bfloat16"])
@pytest.mark.parametrize("fault", [None, *STAGES])
def test_a_fault_is_found_in_its_own_stage_alone(tmp_path, dtype, fault):
    files = write_dumps(tmp_path, *simulate_board(dtype, fault)[:2])
    for command in ("lidar", "compare"):
        result = run_cli(command, *files, "--json")
        assert list_statuses(result) == [
            "faulty" if stage == fault else "exact" for stage in STAGES
        ]
        assert result.status == bool(fault)
    result = run_cli("diagnose", *files, "--json")
    assert [finding["layer"] for finding in result.json["findings"]] == (
        [STAGES.index(fault)] if fault else []
    )
    assert result.status == bool(fault)


@pytest.mark.parametrize("dtype", ["int8", "bfloat16"])
def test_the_references_are_written_as_the_board_would_store_them(tmp_path, dtype):
    table, dumps, dropped = simulate_board(dtype)
    outputs = {
        name: dumps.pop(name) for name in ("pillars", "coordinates", "canvas", "plan", "bev")
    }
    del dumps["pillar_count"], dumps["point_count"], dumps["lidar_augmentation"]
    dumps["000042"] = np.tile(dumps.pop("points"), (2, 1))[:700]
    result = run_cli(
        "lidar", *write_dumps(tmp_path, table, dumps), "--out", tmp_path / "pc", "--json"
    )
    counts = result.json["points"]
    assert (result.status, list_statuses(result)) == (0, ["missing"] * 4)
    assert (counts["no_pillar"], counts["no_slot"], counts["beyond_count"]) == (*dropped, 60)
    assert min(dropped) > 0
    for name, values in outputs.items():
        assert (tmp_path / f"pc/{name}.bin").read_bytes() == encode_dump(name, values, dtype)


def test_a_wrong_axis_order_is_reported(tmp_path):
    table, dumps, _ = simulate_board("int8")
    result = run_cli(
        "lidar", *write_dumps(tmp_path, table, dumps | {"bev": dumps["bev"].tobytes()})
    )
    assert result.status == 1 and "axis order NCXY rather than NXYC" in result.out
    table["storage"] = {"bev": {"order": "NCXY"}}
    (tmp_path / "car.toml").write_text(tomli_w.dumps({"lidar": table}))
    assert run_cli("lidar", tmp_path / "car.toml", tmp_path / "dumps").status == 0


def test_words_past_the_end_of_the_plan_are_ignored(tmp_path):
    table, dumps, _ = simulate_board("int8")
    dumps["plan"] = np.pad(
        dumps["plan"], (0, 16 + 513 + 288 - len(dumps["plan"])), constant_values=7
    )
    assert (
        list_statuses(run_cli("lidar", *write_dumps(tmp_path, table, dumps), "--json"))
        == ["exact"] * 4
    )


def test_a_sweep_alone_is_enough_for_its_own_stage(tmp_path):
    table, dumps, _ = simulate_board("int8")
    files = write_dumps(tmp_path, table, {name: dumps[name] for name in ("points", "pillars")})
    for command in ("lidar", "compare"):
        assert list_statuses(run_cli(command, *files, "--json")) == ["exact", *["missing"] * 3]
    assert run_cli("diagnose", *files, "--json").json["findings"] == []


def test_a_stage_lists_its_missing_inputs(tmp_path):
    table, dumps, _ = simulate_board("int8")
    result = run_cli(
        "lidar", *write_dumps(tmp_path, table, {name: dumps[name] for name in ("plan", "bev")})
    )
    assert result.status == 3 and "Needs depth, context." in result.out


@pytest.mark.parametrize(
    ("word", "value", "expected_message"),
    [(0, 1, "magic"), (1, 2, "format is 2, which is device-specific"), (3, 9, "9 for depths (D)")],
)
def test_a_plan_is_refused_by_the_field_of_its_header(tmp_path, word, value, expected_message):
    table, dumps, _ = simulate_board("int8")
    dumps["plan"][word] = value
    result = run_cli("lidar", *write_dumps(tmp_path, table, dumps))
    assert result.status == 2 and expected_message in result.err


@pytest.mark.parametrize(("word", "value"), [(9, 1 << 31), (40, 1 << 31), (-1, 1 << 30)])
def test_a_corrupt_plan_is_faulty_and_pools_nothing(tmp_path, word, value):
    table, dumps, _ = simulate_board("int8")
    dumps["plan"][word] = value
    assert list_statuses(run_cli("lidar", *write_dumps(tmp_path, table, dumps), "--json"))[2:] == [
        "faulty",
        "unchecked",
    ]


def test_one_dump_of_another_dtype_in_a_directory_is_an_error(tmp_path):
    table, dumps, _ = simulate_board("bfloat16")
    dumps["canvas"] = np.full(dumps["canvas"].shape, -128, np.int8).tobytes()
    result = run_cli("lidar", *write_dumps(tmp_path, table, dumps))
    assert result.status == 2 and "contradicts the dtype of canvas" in result.err
