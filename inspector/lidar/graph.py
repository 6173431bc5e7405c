"""The LiDAR stages as graph operators, with a `TensorSpec` for each input and output."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from inspector.core import limits
from inspector.core.errors import InspectorError
from inspector.core.layout import Layout
from inspector.core.storage import Storage
from inspector.core.tables import create_unknown_name_error
from inspector.core.tensor import Array, Quantization, TensorSpec
from inspector.lidar import bev, pillars
from inspector.lidar.plan_file import HEADER_WORD_COUNT
from inspector.lidar.settings import (
    PlanSettings,
    PoolSettings,
    ScatterSettings,
    VoxelizeSettings,
    read_lidar_settings,
)
from inspector.model.builder import GraphBuilder
from inspector.model.graph import Graph
from inspector.sim.kernels import KernelEntry

_KERNELS: Mapping[str, KernelEntry] = {
    "VOXELIZE": KernelEntry(pillars.prepare_voxelize, exact=True, computes_values=True),
    "PILLAR_SCATTER": KernelEntry(pillars.prepare_scatter, exact=True),
    "BEV_PLAN": KernelEntry(bev.prepare_plan, exact=True, computes_values=True),
    "BEV_POOL": KernelEntry(bev.prepare_pool, exact=True, computes_values=True),
}


class _LidarGraphBuilder(GraphBuilder):
    """A graph builder whose tensor names are also the names of the board's dumps."""

    def __init__(self, storage: Mapping[str, Storage]) -> None:
        super().__init__()
        self.index_by_name: dict[str, int] = {}
        self._storage = storage

    def define_tensor(
        self,
        name: str,
        shape: Sequence[int],
        axes: str,
        dtype_name: str,
        quantization: Quantization | None = None,
        **default_storage: Any,
    ) -> int:
        """Add a tensor and return its index. [lidar.storage] overrides `default_storage`."""
        is_bfloat16, title = dtype_name == "bfloat16", f"lidar.storage.{name}"
        dtype = np.dtype("float32" if is_bfloat16 else dtype_name)
        spec = TensorSpec(
            "", tuple(shape), dtype, quantization, name, axes, None, Layout(is_bfloat16)
        )
        limits.TENSOR_VALUES.check(spec.size, f"{name} ({spec.describe()})")
        for storage in (Storage(**default_storage), self._storage.get(name, Storage())):
            spec = storage.apply_to(spec, title)
        self.index_by_name[name] = len(self.tensors)
        self.tensors.append(spec)
        return self.index_by_name[name]

    def add_stage(
        self, kind: str, inputs: Sequence[int], outputs: Sequence[int], **options: Any
    ) -> None:
        self.add_operator(kind, inputs, outputs, kernel=_KERNELS[kind], **options)

    def define_pillar_list(self, max_pillars: int) -> list[int]:
        return [
            self.define_tensor("coordinates", (max_pillars, 2), "MC", "int32"),
            self.define_tensor("pillar_count", (1,), "N", "int32"),
        ]


def build_stage_graph(table: Mapping[str, Any], name: str) -> Graph:
    """Build a graph from a profile's [lidar] table. Tensors that the NPU computes are inputs."""
    stages = read_lidar_settings(table)
    builder = _LidarGraphBuilder(stages.storage)
    if stages.voxelize:
        _add_voxelize(builder, stages.voxelize)
    if stages.scatter:
        _add_scatter(builder, _with_voxelize_sizes(stages.scatter, stages.voxelize))
    if stages.plan:
        _add_plan(builder, stages.plan)
    if stages.plan and stages.pool:
        _add_pool(builder, stages.pool, stages.plan)
    for unknown_name in sorted(stages.storage.keys() - builder.index_by_name.keys()):
        raise create_unknown_name_error(
            "tensor for [lidar.storage]", unknown_name, builder.index_by_name
        )
    output_indices = {index for operator in builder.operators for index in operator.outputs}
    inputs = [index for index in builder.index_by_name.values() if index not in output_indices]
    return builder.build_graph(
        inputs, [operator.outputs[0] for operator in builder.operators], name
    )


def _read_quantization(
    stage: VoxelizeSettings | ScatterSettings | PoolSettings,
    scale_key: str,
    zero_key: str,
    channels: int = 1,
) -> Quantization | None:
    """Return the quantization in two keys of `stage`, each one value or a list of `channels`."""
    title, columns = f"lidar.{stage.table_name}", []
    for key in (scale_key, zero_key):
        value = getattr(stage, key)
        if stage.dtype == "bfloat16" and value is not None:
            raise InspectorError(f"BF16 has no quantization; remove {title}.{key}.")
        if stage.dtype == "int8" and value is None:
            raise InspectorError(f'[{title}] has no {key}; add it, or dtype = "bfloat16".')
        column = value if isinstance(value, tuple) else (value,)
        if len(column) not in (1, channels):
            allowed = f"one, or one for each of the {channels} channels" if channels > 1 else "one"
            raise InspectorError(f"{title}.{key} has {len(column)} values; give {allowed}.")
        columns.append(column)
    if stage.dtype == "bfloat16":
        return None
    scales, zero_points = np.broadcast_arrays(np.array(columns[0], np.float32), columns[1])
    return Quantization(tuple(scales.tolist()), tuple(zero_points.tolist()))


def _add_voxelize(builder: _LidarGraphBuilder, stage: VoxelizeSettings) -> None:
    grid = stage.compute_grid_size("lidar.voxelize")
    if grid[2] > 1:
        raise InspectorError("lidar.voxelize.cell must span all of z, since these are pillars.")
    quantization = _read_quantization(stage, "multiplier", "zero_point")
    quantization = quantization and Quantization.per_tensor(
        1 / quantization.scale, quantization.zero_point
    )
    inputs = [
        builder.define_tensor("points", (stage.max_points, 4), "PC", "float32"),
        builder.define_tensor("point_count", (1,), "N", "int32"),
    ]
    shape = (1, stage.max_pillars, stage.points_per_pillar, 10)
    outputs = [builder.define_tensor("pillars", shape, "NMTC", stage.dtype, quantization)]
    outputs += builder.define_pillar_list(stage.max_pillars)
    options = {"low": stage.low, "size": stage.cell, "grid": grid, "multiplier": stage.multiplier}
    builder.add_stage("VOXELIZE", inputs, outputs, **options)


def _with_voxelize_sizes(
    stage: ScatterSettings, voxelize: VoxelizeSettings | None
) -> ScatterSettings:
    if voxelize is None:
        return stage
    if stage.max_pillars not in (None, voxelize.max_pillars):
        raise InspectorError(
            f"lidar.scatter.max_pillars ({stage.max_pillars}) differs from "
            f"lidar.voxelize.max_pillars ({voxelize.max_pillars}); remove it."
        )
    columns, rows, _ = voxelize.compute_grid_size("lidar.voxelize")
    return replace(stage, size=stage.size or (rows, columns), max_pillars=voxelize.max_pillars)


def _add_scatter(builder: _LidarGraphBuilder, stage: ScatterSettings) -> None:
    if stage.size is None or stage.max_pillars is None:
        raise InspectorError(
            "Without [lidar.voxelize], [lidar.scatter] needs size and max_pillars."
        )
    if stage.channels % 16:
        raise InspectorError(
            f"lidar.scatter.channels cannot be {stage.channels}: use a multiple of 16."
        )
    quantization = _read_quantization(stage, "scale", "zero_point", stage.channels)
    dtype_name = stage.dtype
    shape = (stage.max_pillars, stage.channels)
    features = builder.define_tensor(
        "features", shape, "MC", dtype_name, quantization and replace(quantization, axis=1)
    )
    if "coordinates" not in builder.index_by_name:
        builder.define_pillar_list(stage.max_pillars)
    canvas = builder.define_tensor(
        "canvas",
        (1, *stage.size, stage.channels),
        "NHWC",
        dtype_name,
        quantization and replace(quantization, axis=3),
        planes=dtype_name == "bfloat16",
    )
    inputs = [features, builder.index_by_name["coordinates"], builder.index_by_name["pillar_count"]]
    builder.add_stage("PILLAR_SCATTER", inputs, [canvas])


def _add_plan(builder: _LidarGraphBuilder, stage: PlanSettings) -> None:
    sizes = stage.sizes
    inputs = [
        builder.define_tensor(name, (stage.cameras, 4, 4), "NHW", "float32")
        for name in ("camera2lidar", "intrinsics", "image_augmentation")
    ]
    inputs.append(builder.define_tensor("lidar_augmentation", (4, 4), "HW", "float32"))
    for name, count in zip(("xs", "ys", "ds"), sizes[3:0:-1], strict=True):
        inputs.append(builder.define_tensor(name, (count,), "N", "float32"))
    word_count = HEADER_WORD_COUNT + math.prod(sizes[4:]) + 1 + math.prod(sizes[:4])
    builder.add_stage(
        "BEV_PLAN",
        inputs,
        [builder.define_tensor("plan", (word_count,), "N", "uint32")],
        sizes=sizes,
        bx=tuple(low + step / 2 for low, step in zip(stage.low, stage.cell, strict=True)),
        dx=stage.cell,
        defaults=_build_default_inputs(stage),
    )


def _build_default_inputs(stage: PlanSettings) -> dict[str, Array]:
    """Return the default of each optional input of the plan stage, by tensor name."""
    (width, height), (columns, rows) = stage.image_size, stage.feature_size
    defaults = {
        "image_augmentation": np.tile(np.eye(4), (stage.cameras, 1, 1)),
        "lidar_augmentation": np.eye(4),
        "xs": np.linspace(0, width - 1, columns),
        "ys": np.linspace(0, height - 1, rows),
        "ds": stage.depths[0] + stage.depths[2] * np.arange(stage.sizes[1]),
    }
    return {name: values.astype(np.float32) for name, values in defaults.items()}


def _add_pool(builder: _LidarGraphBuilder, stage: PoolSettings, plan: PlanSettings) -> None:
    cameras, depths, rows, columns, x_count, y_count, z_count = sizes = plan.sizes
    depth, context, result = (
        _read_quantization(stage, f"{prefix}scale", f"{prefix}zero_point")
        for prefix in ("depth_", "context_", "")
    )
    multiplier, dtype_name = stage.multiplier, stage.dtype
    if depth and context and result:
        multiplier = multiplier or depth.scale * context.scale / result.scale
    elif multiplier:
        raise InspectorError("BF16 has no quantization; remove lidar.pool.multiplier.")
    inputs = [
        builder.define_tensor("depth", (cameras, depths, rows, columns), "NDHW", dtype_name, depth),
        builder.define_tensor(
            "context", (cameras, rows, columns, stage.channels), "NHWC", dtype_name, context
        ),
        builder.index_by_name["plan"],
    ]
    shape = (1, z_count * stage.channels, x_count, y_count)
    bev = builder.define_tensor("bev", shape, "NCXY", dtype_name, result, order="NXYC")
    builder.add_stage("BEV_POOL", inputs, [bev], sizes=sizes, multiplier=multiplier)
