"""The PointPillars stages outside the NPU, voxelize and scatter, in float32 arithmetic."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from inspector.core.tensor import Array, TensorSpec
from inspector.lidar.encoding import create_zero_tensor, encode_values, sort_with_indices
from inspector.sim.layer import Kernel, Layer

KEPT, OUT_OF_RANGE, NO_PILLAR, NO_SLOT = range(4)
"""Point statuses. NO_PILLAR exceeds `max_pillars`, and NO_SLOT exceeds `points_per_pillar`."""


@dataclass(frozen=True, eq=False)
class PillarAssignment:
    """The assignment of points to pillars. `status` has one entry per point.

    `kept` holds the indices of the kept points, in order within each pillar; `pillar` and `slot`
    hold their destinations. `cells` is [pillar, xyz] for the allocated pillars.
    `occupied_cell_count` also counts the cells that got no pillar.
    """

    status: Array
    kept: Array
    pillar: Array
    slot: Array
    cells: Array
    occupied_cell_count: int


@dataclass(frozen=True, eq=False)
class Voxelizer:
    """The voxelize kernel. `low`, `size` and `grid` are xyz; `spec` is [1, pillars, slots, 10]."""

    low: Array
    size: Array
    grid: tuple[int, int, int]
    multiplier: float
    spec: TensorSpec

    def assign(self, points: Array, count: Array) -> PillarAssignment:
        points = points[: max(int(count.item()), 0)]
        with np.errstate(all="ignore"):
            x, y, z = (np.floor((points[:, i] - self.low[i]) / self.size[i]) for i in range(3))
        columns, rows, layers = self.grid
        in_range = (x >= 0) & (x < columns) & (y >= 0) & (y < rows) & (z >= 0) & (z < layers)
        inside = np.flatnonzero(in_range)
        cell, source_indices = sort_with_indices(
            y[inside].astype(np.int64) * columns + x[inside].astype(np.int64)
        )
        point = inside[source_indices]
        starts = np.flatnonzero(np.diff(cell, prepend=-1))
        lengths = np.diff(starts, append=len(cell))
        by_appearance = np.argsort(point[starts])
        pillar_indices = np.empty_like(by_appearance)
        pillar_indices[by_appearance] = np.arange(len(starts))
        pillar, slot = pillar_indices.repeat(lengths), np.arange(len(cell)) - starts.repeat(lengths)

        max_pillars, max_slots = self.spec.shape[1:3]
        in_range_status = np.where(pillar >= max_pillars, NO_PILLAR, NO_SLOT * (slot >= max_slots))
        status = np.full(len(points), OUT_OF_RANGE, np.uint8)
        status[point] = in_range_status
        kept, first_points = in_range_status == KEPT, point[starts[by_appearance[:max_pillars]]]
        cells = np.stack([x[first_points], y[first_points], z[first_points]], 1)
        return PillarAssignment(status, point[kept], pillar[kept], slot[kept], cells, len(starts))

    def __call__(self, points: Array, count: Array) -> tuple[Array, Array, Array]:
        """Return the decorated pillars, their (row, column) coordinates and the pillar count."""
        assignment = self.assign(points, count)
        pillar, pillar_count = assignment.pillar, len(assignment.cells)
        kept = points.take(assignment.kept, 0)
        point_counts = np.bincount(pillar, minlength=pillar_count).astype(np.float32)
        centres = (assignment.cells + np.float32(0.5)) * self.size + self.low
        decorated = np.empty((len(kept), 10), np.float32)
        decorated[:, :4] = kept
        for axis in range(3):
            values, sums = np.ascontiguousarray(kept[:, axis]), np.zeros(pillar_count, np.float32)
            np.add.at(sums, pillar, values)  # sequential, so that rounding follows point order
            decorated[:, 4 + axis] = values - (sums / point_counts)[pillar]
            decorated[:, 7 + axis] = values - centres[pillar, axis]
        pillars = create_zero_tensor(self.spec)
        pillars[0, pillar, assignment.slot] = encode_values(decorated, self.spec, self.multiplier)
        coordinates = np.zeros((self.spec.shape[1], 2), np.int32)
        coordinates[:pillar_count] = assignment.cells[:, 1::-1]
        return pillars, coordinates, np.array([pillar_count], np.int32)


def prepare_voxelize(layer: Layer) -> Voxelizer:
    low, size = (np.array(layer.get_option(name), np.float32) for name in ("low", "size"))
    return Voxelizer(
        low, size, layer.get_option("grid"), layer.get_option("multiplier"), layer.output
    )


def prepare_scatter(layer: Layer) -> Kernel:
    return partial(_scatter_pillars, layer.output)


def find_scattered_pillars(coordinates: Array, count: Array, rows: int, columns: int) -> Array:
    """Return the indices of the pillars on the canvas. If several share a cell, the last wins."""
    row, column = coordinates[: max(int(count.item()), 0)].astype(np.int64).T
    inside = np.flatnonzero((row >= 0) & (row < rows) & (column >= 0) & (column < columns))
    cell, source_indices = sort_with_indices((row * columns + column)[inside])
    return np.asarray(inside[source_indices[np.diff(cell, append=-1) != 0]])


def _scatter_pillars(spec: TensorSpec, features: Array, coordinates: Array, count: Array) -> Array:
    canvas = create_zero_tensor(spec)
    pillars = find_scattered_pillars(coordinates, count, *spec.shape[1:3])
    canvas[0, coordinates[pillars, 0], coordinates[pillars, 1]] = features[pillars]
    return canvas
