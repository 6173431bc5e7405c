"""A generated LiDAR case: a sweep, a profile, and a board's dump of every stage."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from inspector.case.case import Case
from inspector.case.input_file import InputFile, create_input_file
from inspector.core.layout import round_to_bfloat16
from inspector.core.profile import Profile
from inspector.core.tables import create_unknown_name_error
from inspector.core.tensor import Array, Tensor, TensorSpec
from inspector.demo.lidar_scenes import generate_camera_ring, generate_street_sweep
from inspector.lidar.analysis import STAGE_TITLES
from inspector.lidar.frames import get_spec_by_name
from inspector.lidar.graph import build_stage_graph
from inspector.model import Graph
from inspector.sim.run import kernel_of

FAULTS: Mapping[str, str] = {
    "voxelize": "The ring buffer is read from the wrong start, so other pillars are dropped.",
    "scatter": "Rows and columns are swapped, so the canvas is transposed.",
    "plan": "The image's crop is not undone, so every ray points the wrong way.",
    "pool": "The last camera is left out of the sums.",
}
"""The description of the injectable fault, by stage."""


def create_lidar_table(dtype: str = "int8", real_size: bool = False) -> dict[str, Any]:
    """Return the [lidar] table. Unless `real_size`, its capacities are too low for the sweep."""
    voxel_range, voxel_size, plan_range, plan_cell_size = (
        (50, 0.25, 54, 0.3) if real_size else (32, 0.5, 32, 0.5)
    )
    table: dict[str, Any] = {
        "voxelize": {
            "low": [-voxel_range, -voxel_range, -5],
            "high": [voxel_range, voxel_range, 3],
            "cell": [voxel_size, voxel_size, 8],
            "max_pillars": 40_000 if real_size else 3000,
            "points_per_pillar": 64 if real_size else 32,
            "max_points": 300_000 if real_size else 30_000,
        },
        "scatter": {"channels": 64 if real_size else 16},
        "plan": {
            "low": [-plan_range, -plan_range, -10],
            "high": [plan_range, plan_range, 10],
            "cell": [plan_cell_size, plan_cell_size, 20],
            "cameras": 6,
            "image_size": [704, 256],
            "feature_size": [88, 32] if real_size else [44, 8],
            "depths": [1, 60, 0.5] if real_size else [1, 32, 0.5],
        },
        "pool": {"channels": 80 if real_size else 8},
    }
    quantization_keys: dict[str, dict[str, float]] = {
        "voxelize": {"multiplier": 2.720007, "zero_point": 8},
        "scatter": {"scale": 0.03125, "zero_point": -128},
        "pool": {"depth_scale": 1 / 256, "depth_zero_point": -128, "context_scale": 0.03125}
        | {"context_zero_point": -3, "scale": 0.0625, "zero_point": 2},
    }
    for stage, keys in quantization_keys.items():
        table[stage] |= keys if dtype == "int8" else {"dtype": dtype}
    return table


def create_lidar_case(
    fault: str | None = None, dtype: str = "int8", seed: int = 0, real_size: bool = False
) -> Case:
    """Return a case with `fault`, a key of `FAULTS`. Later stages only inherit its error."""
    if fault is not None and fault not in FAULTS:
        raise create_unknown_name_error("LiDAR stage", fault, FAULTS)
    table = create_lidar_table(dtype, real_size)
    graph = build_stage_graph(table, "street.toml")
    dumps = run_stages(graph, generate_stage_inputs(graph, table, seed), fault)
    files = [create_input_file("street.toml", Profile(tables={"lidar": table}).to_toml().encode())]
    for name, values in dumps.items():
        files.append(
            InputFile(
                f"{name}.bin", "capture", Tensor(get_spec_by_name(graph, name), values).to_bytes()
            )
        )
    return Case().with_files(files)


def generate_stage_inputs(
    graph: Graph, table: Mapping[str, Any], seed: int = 0
) -> dict[str, Array]:
    """Return the stage inputs by name. Depth, context and features replace an NPU's outputs."""
    rng, plan = np.random.default_rng(seed), table["plan"]
    features, depth, context = (
        get_spec_by_name(graph, name) for name in ("features", "depth", "context")
    )
    camera_count, depth_count, _, column_count = depth.shape
    surface = 0.45 + 0.25 * np.sin(
        np.linspace(0, 5, column_count) + rng.uniform(0, 6, (camera_count, 1))
    )
    surface_distance = np.linspace(0, 1, depth_count)[:, None, None] - surface[:, None, None]
    probabilities = 0.004 + 0.2 * np.exp(-((surface_distance / 0.04) ** 2)) * rng.uniform(
        0.5, 1, depth.shape
    )
    points = generate_street_sweep(table["voxelize"]["max_points"], rng)
    return {
        "points": points,
        "point_count": np.array([len(points)], np.int32),
        "features": _to_stored_values(np.abs(rng.standard_normal(features.shape)), features),
        "depth": _to_stored_values(probabilities, depth),
        "context": _to_stored_values(rng.standard_normal(context.shape), context),
        **generate_camera_ring(camera_count, plan["image_size"]),
    }


def run_stages(graph: Graph, inputs: Mapping[str, Array], fault: str | None) -> dict[str, Array]:
    """Return `inputs` and every stage's outputs, by name."""
    values = dict(inputs)
    for stage in graph.operators:
        operands = {**stage.options.get("defaults", {}), **values}
        if STAGE_TITLES[stage.kind] == fault:
            operands |= _corrupt_stage_inputs(graph, operands, fault)
        results = kernel_of(graph, stage.index)(
            *(operands[graph.tensors[i].name] for i in stage.inputs)
        )
        names = [graph.tensors[index].name for index in stage.outputs]
        values.update(
            zip(names, [results] if isinstance(results, np.ndarray) else results, strict=True)
        )
    return values


def _corrupt_stage_inputs(
    graph: Graph, values: Mapping[str, Array], fault: str
) -> dict[str, Array]:
    """Return the inputs that the stage `fault` reads incorrectly, as it reads them."""
    if fault == "voxelize":
        return {"points": np.roll(values["points"], len(values["points"]) // 4, 0)}
    if fault == "scatter":
        return {"coordinates": values["coordinates"][:, ::-1]}
    if fault == "plan":
        uncropped = values["image_augmentation"].copy()
        uncropped[:, :3, 3] = 0
        return {"image_augmentation": uncropped}
    depth = values["depth"].copy()
    depth[-1] = _to_stored_values(np.zeros(1), get_spec_by_name(graph, "depth"))
    return {"depth": depth}


def _to_stored_values(real: Array, spec: TensorSpec) -> Array:
    quantization = spec.quantization
    return quantization.quantize(real, spec.dtype) if quantization else round_to_bfloat16(real)
