"""Top views of each LiDAR stage: the reference output, the board's output and their differences.

A map is indexed [y, x], with both coordinates ascending.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from inspector.compare.result import Comparison
from inspector.core.errors import InspectorError
from inspector.core.tensor import Array, TensorSpec
from inspector.lidar.analysis import SweepSummary
from inspector.lidar.frames import find_stage
from inspector.lidar.pillars import find_scattered_pillars
from inspector.lidar.plan_file import read_plan

_MAP_SIZE_PX, _MARGIN_FRACTION = 400, 0.08
_STATUS_DRAW_ORDER = (4, 1, 0, 2, 3)  # dropped points are drawn last, so they stay visible


@dataclass(frozen=True, eq=False)
class TopView:
    """The maps of one stage. The two labels describe the values and the differences.

    `corner` and `cell` are (x, y) in metres. `corner` is None if the profile does not give it.
    """

    value_label: str
    difference_label: str
    reference: Array | None
    board: Array | None
    differences: Array | None
    corner: tuple[float, float] | None
    cell: tuple[float, float]


def build_status_map(
    sweep: SweepSummary, comparison: Comparison
) -> tuple[Array, tuple[float, ...]]:
    """Return a map of point statuses (−1 where empty) and its (x, y, width, height) in metres."""
    stage = find_stage(comparison.graph, "VOXELIZE")
    assert stage
    extent = np.multiply(stage.options["size"], stage.options["grid"])[:2]
    corner = stage.options["low"][:2] - _MARGIN_FRACTION * extent
    extent = (1 + 2 * _MARGIN_FRACTION) * extent
    map_size = np.maximum(np.rint(_MAP_SIZE_PX * extent / extent.max()), 1).astype(int)
    with np.errstate(all="ignore"):
        pixels = (sweep.points[:, :2] - corner) / extent * map_size
    visible = ((pixels >= 0) & (pixels < map_size)).all(1)
    status_map = np.full(map_size[::-1], -1, np.int8)
    for status in _STATUS_DRAW_ORDER:
        x, y = pixels[visible & (sweep.status == status)].astype(int).T
        status_map[y, x] = status
    return status_map, (*corner.tolist(), *extent.tolist())


def build_top_view(comparison: Comparison, index: int) -> TopView:
    return _VIEW_BUILDERS[comparison.graph.operators[index].kind](comparison, index)


def _get_stage_outputs(
    comparison: Comparison, index: int
) -> tuple[list[Array] | None, list[Array] | None]:
    """Return the reference and board outputs of stage `index`, each None if unavailable."""
    graph = comparison.graph
    keys = [graph.tensors[output].key for output in graph.operators[index].outputs]
    computed = keys[0] in comparison.replayed
    dumped = not comparison.board.keys().isdisjoint(keys) and comparison.estimated.keys() >= {*keys}
    return (
        [comparison.replayed[key] for key in keys] if computed else None,
        [comparison.estimated[key] for key in keys] if dumped else None,
    )


def _mask_unequal(reference: Array, board: Array) -> Array:
    unequal: Array = reference != board
    return (
        unequal & ~(np.isnan(reference) & np.isnan(board))
        if reference.dtype.kind == "f"
        else unequal
    )


def _get_pillar_grid(
    comparison: Comparison,
) -> tuple[tuple[float, float] | None, tuple[float, float]]:
    stage = find_stage(comparison.graph, "VOXELIZE")
    return (stage.options["low"][:2], stage.options["size"][:2]) if stage else (None, (1, 1))


def _get_bev_grid(comparison: Comparison) -> tuple[tuple[float, float], tuple[float, float]]:
    stage = find_stage(comparison.graph, "BEV_PLAN")
    assert stage
    (x, y, _), (width, height, _) = stage.options["bx"], stage.options["dx"]
    return (x - width / 2, y - height / 2), (width, height)


def _build_pillar_view(comparison: Comparison, index: int) -> TopView:
    stage = comparison.graph.operators[index]
    quantization = comparison.graph.tensors[stage.outputs[0]].quantization
    (columns, rows, _) = stage.options["grid"]
    zero_point = quantization.zero_point if quantization else 0

    def scatter_to_map(values: Array, coordinates: Array, count: Array) -> Array:
        cell_map = np.zeros((rows, columns), np.int32)
        pillars = find_scattered_pillars(coordinates, count, rows, columns)
        cell_map[coordinates[pillars, 0], coordinates[pillars, 1]] = values[pillars]
        return cell_map

    reference_outputs, board_outputs = _get_stage_outputs(comparison, index)
    reference_map, board_map = (
        scatter_to_map((outputs[0][0] != zero_point).any(2).sum(1), *outputs[1:])
        if outputs
        else None
        for outputs in (reference_outputs, board_outputs)
    )
    differences = None
    if reference_outputs and board_outputs:
        feature_mask = _mask_unequal(reference_outputs[0], board_outputs[0])[0]
        coordinate_mask = reference_outputs[1] != board_outputs[1]
        difference_counts = feature_mask.sum((1, 2)) + coordinate_mask.sum(1)
        differences = np.maximum(
            scatter_to_map(difference_counts, *reference_outputs[1:]),
            scatter_to_map(difference_counts, *board_outputs[1:]),
        )
    labels = "points in the pillar", "values differ"
    return TopView(*labels, reference_map, board_map, differences, *_get_pillar_grid(comparison))


def _compute_max_magnitude(values: Array, spec: TensorSpec) -> Array:
    """Return max |value| over the last axis, in LSB from the zero point if quantized."""
    if spec.quantization is None:
        return np.asarray(np.nan_to_num(np.abs(values).max(-1), posinf=0))
    zero_points = np.array(spec.quantization.zero_points, np.int16)
    return np.asarray(np.abs(values - zero_points).max(-1))


def _build_feature_view(comparison: Comparison, index: int) -> TopView:
    stage = comparison.graph.operators[index]
    spec, is_pool = comparison.graph.tensors[stage.outputs[0]], stage.kind == "BEV_POOL"
    reference_values, board_values = (
        (values[0][0].T if is_pool else values[0][0]) if values else None
        for values in _get_stage_outputs(comparison, index)
    )
    reference_map, board_map = (
        None if values is None else _compute_max_magnitude(values, spec)
        for values in (reference_values, board_values)
    )
    differences = (
        None
        if reference_values is None or board_values is None
        else _mask_unequal(reference_values, board_values).sum(2)
    )
    value_label = "LSB in the largest channel" if spec.quantization else "in the largest channel"
    grid = _get_bev_grid(comparison) if is_pool else _get_pillar_grid(comparison)
    return TopView(value_label, "channels differ", reference_map, board_map, differences, *grid)


def _build_plan_view(comparison: Comparison, index: int) -> TopView:
    sizes = comparison.graph.operators[index].options["sizes"]

    def build_point_keys(outputs: list[Array] | None) -> Array | None:
        """Return one key per point of the plan: cell index << 32 | point index."""
        if outputs is None:
            return None
        try:
            plan = read_plan(outputs[0], sizes)
        except InspectorError:
            return None  # the comparison reports the invalid plan
        return np.asarray(
            np.arange(len(plan.point_counts)).repeat(plan.point_counts) << 32 | plan.points
        )

    def count_per_cell(keys: Array | None) -> Array | None:
        if keys is None:
            return None
        counts = np.bincount(keys >> 32, minlength=np.prod(sizes[4:]))
        return np.asarray(counts.reshape(sizes[4:]).sum(2).T)

    reference_keys, board_keys = map(build_point_keys, _get_stage_outputs(comparison, index))
    unshared_keys = (
        None
        if reference_keys is None or board_keys is None
        else np.setxor1d(reference_keys, board_keys, assume_unique=True)
    )
    labels = "frustum points", "points are in one plan only"
    return TopView(
        *labels,
        count_per_cell(reference_keys),
        count_per_cell(board_keys),
        count_per_cell(unshared_keys),
        *_get_bev_grid(comparison),
    )


_VIEW_BUILDERS: Mapping[str, Callable[[Comparison, int], TopView]] = {
    "VOXELIZE": _build_pillar_view,
    "PILLAR_SCATTER": _build_feature_view,
    "BEV_PLAN": _build_plan_view,
    "BEV_POOL": _build_feature_view,
}
