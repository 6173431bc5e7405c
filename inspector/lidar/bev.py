"""The BEVFusion stages outside the NPU: assigning frustum points to cells, and pooling them.

Arithmetic is float32 without fused multiply-add, so no matrix product goes through BLAS.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from inspector.core.errors import InspectorError
from inspector.core.tensor import Array, TensorSpec
from inspector.lidar.encoding import encode_values, sort_with_indices
from inspector.lidar.plan_file import PoolingPlan, read_plan
from inspector.sim.layer import Kernel, Layer

_BLOCK_PRODUCT_COUNT = 1 << 17
"""The number of products per block, chosen to fit in the CPU cache."""


def prepare_plan(layer: Layer) -> Kernel:
    return partial(_build_plan, layer)


def prepare_pool(layer: Layer) -> Kernel:
    return partial(_pool_features, layer)


def _rotate(matrix: Array, vector: Sequence[Array]) -> list[Array]:
    x, y, z = vector
    return [row[0] * x + row[1] * y + row[2] * z for row in matrix[:3]]


def _transform(matrix: Array, vector: Sequence[Array]) -> list[Array]:
    return [component + matrix[axis, 3] for axis, component in enumerate(_rotate(matrix, vector))]


def _invert_matrix(matrix: Array, name: str) -> Array:
    try:
        return np.linalg.inv(matrix[:3, :3].astype(np.float64)).astype(np.float32)
    except np.linalg.LinAlgError as error:
        raise InspectorError(f"{name} contains a singular matrix; check that dump.") from error


def _build_plan(
    layer: Layer,
    camera2lidar: Array,
    intrinsics: Array,
    image_augmentation: Array,
    lidar_augmentation: Array,
    xs: Array,
    ys: Array,
    ds: Array,
) -> Array:
    sizes = layer.get_option("sizes")
    grid, points_per_camera = sizes[4:], math.prod(sizes[1:4])
    bx, dx = (np.array(layer.get_option(name), np.float32) for name in ("bx", "dx"))
    origin, frustum = bx - dx / np.float32(2), (xs, ys[:, None], ds[:, None, None])
    cells, points = [], []
    for camera, augmentation in enumerate(image_augmentation):
        shifted = [component - augmentation[axis, 3] for axis, component in enumerate(frustum)]
        x, y, z = _rotate(_invert_matrix(augmentation, "image_augmentation"), shifted)
        to_lidar = camera2lidar[camera].copy()
        to_lidar[:3, :3] = _rotate(to_lidar, list(_invert_matrix(intrinsics[camera], "intrinsics")))
        position = _transform(lidar_augmentation, _transform(to_lidar, (x * z, y * z, z)))
        cell_positions = [((position[axis] - origin[axis]) / dx[axis]).ravel() for axis in range(3)]
        inside = [
            (cell_position > -1) & (cell_position < size)
            for cell_position, size in zip(cell_positions, grid, strict=True)
        ]
        kept = np.flatnonzero(inside[0] & inside[1] & inside[2])
        x, y, z = (cell_position[kept].astype(np.int32) for cell_position in cell_positions)
        cells.append((x * grid[1] + y) * grid[2] + z)
        points.append((kept + camera * points_per_camera).astype(np.uint32))
    cell, source_indices = sort_with_indices(np.concatenate(cells))
    starts = np.searchsorted(cell, np.arange(math.prod(grid) + 1))
    plan = PoolingPlan(sizes, starts, np.concatenate(points)[source_indices])
    return plan.to_words(layer.output.size)


def _subtract_zero_point(values: Array, spec: TensorSpec) -> Array:
    if spec.quantization is None:
        return values
    return np.asarray(np.subtract(values, spec.quantization.zero_point, dtype=np.int32))


def _pool_features(layer: Layer, depth: Array, context: Array, words: Array) -> Array:
    sizes = layer.get_option("sizes")
    plan, pixel_count = read_plan(words, sizes), sizes[2] * sizes[3]
    weights = _subtract_zero_point(depth.ravel()[plan.points], layer.get_input(0))
    rows = plan.points // (sizes[1] * pixel_count) * pixel_count + plan.points % pixel_count
    vectors = _subtract_zero_point(context, layer.get_input(1)).reshape(-1, context.shape[-1])
    sums = _sum_cells(plan, weights, rows, vectors)
    stored = encode_values(sums, layer.output, layer.get_option("multiplier"))
    return stored.reshape(1, *sizes[4:6], -1).transpose(0, 3, 1, 2)


def _sum_cells(plan: PoolingPlan, weights: Array, rows: Array, vectors: Array) -> Array:
    """Return [cell, channel] sums in plan order. Cells with equal point counts share a batch."""
    channel_count = vectors.shape[1]
    sums = np.zeros((len(plan.starts) - 1, channel_count), vectors.dtype)
    point_counts, cells = sort_with_indices(plan.point_counts)
    boundaries = np.flatnonzero(np.diff(point_counts, prepend=0, append=-1)).tolist()
    max_points = max(_BLOCK_PRODUCT_COUNT // channel_count, 1)
    for first, end in pairwise(boundaries):
        length = int(point_counts[first])
        cells_per_block = max(max_points // length, 1)
        for start in range(first, end, cells_per_block):
            group = cells[start : min(start + cells_per_block, end)]
            total = sums[group]
            for rank in range(0, length, max_points):
                point_indices = (
                    plan.starts[group] + np.arange(rank, min(rank + max_points, length))[:, None]
                )
                products = vectors.take(rows[point_indices], 0)
                products *= weights[point_indices][..., None]
                products[0] += total
                # numpy sums an outer axis sequentially, but a single column pairwise.
                is_single_column = total.size == 1
                total = (
                    products.cumsum(0, total.dtype)[-1]
                    if is_single_column
                    else products.sum(0, total.dtype)
                )
            sums[group] = total
    return sums
