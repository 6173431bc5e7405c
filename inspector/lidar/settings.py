"""The tables under [lidar] in a profile: one for each stage, and one for how tensors are stored."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from msgspec import Meta

from inspector.core.errors import InspectorError
from inspector.core.settings import Dimension
from inspector.core.storage import Storage
from inspector.core.tables import create_unknown_name_error, read_table

T = TypeVar("T")
StageSettings = TypeVar(
    "StageSettings", "VoxelizeSettings", "ScatterSettings", "PlanSettings", "PoolSettings"
)

Capacity = Annotated[int, Meta(ge=1, le=1 << 24)]
Metres = Annotated[float, Meta(ge=-1e6, le=1e6)]
CellSize = Annotated[float, Meta(ge=1e-6, le=1e6)]
Scale = Annotated[float, Meta(ge=1e-12, le=1e12)]
ZeroPoint = Annotated[int, Meta(ge=-128, le=127)]
StageDtype = Literal["int8", "bfloat16"]


@dataclass(frozen=True)
class GridRegion:
    """A grid of cells. `low`, `high` and `cell` are in metres along x, y and z."""

    low: tuple[Metres, Metres, Metres]
    high: tuple[Metres, Metres, Metres]
    cell: tuple[CellSize, CellSize, CellSize]

    def compute_grid_size(self, title: str) -> tuple[int, int, int]:
        """Return the cell count along x, y and z. `title` names the table in an error."""
        counts = [(b - a) / step for a, b, step in zip(self.low, self.high, self.cell, strict=True)]
        for axis, count in zip("xyz", counts, strict=True):
            if not 1 <= round(count) <= 8192 or abs(count - round(count)) > 1e-3:
                raise InspectorError(
                    f"{title}.cell divides {axis} from low to high into {count:.6g} cells; make "
                    "that an integer from 1 to 8,192."
                )
        x, y, z = map(round, counts)
        return x, y, z


@dataclass(frozen=True)
class VoxelizeSettings(GridRegion):
    """The [lidar.voxelize] table. `max_points` is the capacity of the point buffer."""

    table_name: ClassVar[str] = "voxelize"

    max_pillars: Capacity
    points_per_pillar: Dimension
    max_points: Capacity = 300_000
    dtype: StageDtype = "int8"
    multiplier: Scale | None = None
    zero_point: ZeroPoint | None = None


@dataclass(frozen=True)
class ScatterSettings:
    """The [lidar.scatter] table. `size` (rows, columns) and `max_pillars` default to voxelize's."""

    table_name: ClassVar[str] = "scatter"

    channels: Dimension
    size: tuple[Dimension, Dimension] | None = None
    max_pillars: Capacity | None = None
    dtype: StageDtype = "int8"
    scale: Scale | tuple[Scale, ...] | None = None
    zero_point: ZeroPoint | tuple[ZeroPoint, ...] | None = None


@dataclass(frozen=True)
class PlanSettings(GridRegion):
    """The [lidar.plan] table. Sizes are (width, height); `depths` is (first, end, step) in m."""

    table_name: ClassVar[str] = "plan"

    cameras: Annotated[int, Meta(ge=1, le=64)]
    image_size: tuple[Dimension, Dimension]
    feature_size: tuple[Dimension, Dimension]
    depths: tuple[Metres, Metres, CellSize]

    @property
    def sizes(self) -> tuple[int, ...]:
        """The frustum and grid dimensions (N, D, fH, fW, nX, nY, nZ)."""
        first, end, step = self.depths
        depths = math.ceil((end - first) / step - 1e-6)
        if depths < 1:
            raise InspectorError("lidar.plan.depths is an empty range; give [first, end, step].")
        return (
            self.cameras,
            depths,
            *self.feature_size[::-1],
            *self.compute_grid_size("lidar.plan"),
        )


@dataclass(frozen=True)
class PoolSettings:
    """The [lidar.pool] table. `multiplier` quantizes a sum, and defaults to the scales' ratio."""

    table_name: ClassVar[str] = "pool"

    channels: Dimension
    dtype: StageDtype = "int8"
    depth_scale: Scale | tuple[Scale, ...] | None = None
    depth_zero_point: ZeroPoint | tuple[ZeroPoint, ...] | None = None
    context_scale: Scale | tuple[Scale, ...] | None = None
    context_zero_point: ZeroPoint | tuple[ZeroPoint, ...] | None = None
    scale: Scale | tuple[Scale, ...] | None = None
    zero_point: ZeroPoint | tuple[ZeroPoint, ...] | None = None
    multiplier: Scale | None = None


@dataclass(frozen=True)
class LidarSettings:
    voxelize: VoxelizeSettings | None
    scatter: ScatterSettings | None
    plan: PlanSettings | None
    pool: PoolSettings | None
    storage: Mapping[str, Storage]


def read_lidar_settings(table: Mapping[str, Any]) -> LidarSettings:
    for title in table:
        if title not in LidarSettings.__annotations__:
            raise create_unknown_name_error(
                "table under [lidar]", title, LidarSettings.__annotations__
            )

    def read_stage(schema: type[StageSettings]) -> StageSettings | None:
        name = schema.table_name
        return _read_settings(schema, f"lidar.{name}", table[name]) if name in table else None

    storage = {
        name: _read_settings(Storage, f"lidar.storage.{name}", keys)
        for name, keys in _normalize_keys("lidar.storage", table.get("storage", {})).items()
    }
    stages = LidarSettings(
        read_stage(VoxelizeSettings),
        read_stage(ScatterSettings),
        read_stage(PlanSettings),
        read_stage(PoolSettings),
        storage,
    )
    if stages.pool and not stages.plan:
        raise InspectorError("[lidar.pool] takes its sizes from [lidar.plan]; add that table.")
    if not (stages.voxelize or stages.scatter or stages.plan):
        raise InspectorError("[lidar] has no stage; add a table such as [lidar.voxelize].")
    return stages


def _normalize_keys(title: str, table: object) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InspectorError(f"{title} must be a table; write its keys under [{title}].")
    return {key.lower(): value for key, value in table.items()}


def _read_settings(schema: type[T], title: str, table: object) -> T:
    return read_table(schema, title, _normalize_keys(title, table))
