"""Types that describe a detection head: the layout of its anchor fields, and its box formula."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from inspector.core.settings import HeadSettings, Nms
from inspector.core.tensor import Array, TensorSpec
from inspector.detect.arithmetic import Arithmetic

STRIDE_SETS = ((8, 16, 32), (4, 8, 16, 32), (8, 16, 32, 64), (16, 32))


@dataclass(frozen=True)
class FieldColumns:
    """Fields `start` to `stop` of the `width` fields per anchor in the output with index `output`.

    A planar output stores each field contiguously for all cells, as [1, 4 + nc, N] and NCHW do.
    """

    output: int
    width: int
    planar: bool = False
    per_cell: int = 1
    start: int = 0
    stop: int | None = None

    def slice_fields(self, start: int, stop: int | None = None) -> "FieldColumns":
        return FieldColumns(self.output, self.width, self.planar, self.per_cell, start, stop)

    @property
    def count(self) -> int:
        return (self.width if self.stop is None else self.stop) - self.start

    def extract(self, values: Array) -> Array:
        """Return these fields of `values` as [anchors, fields], by row, column and anchor."""
        if not self.planar:
            return values.reshape(-1, self.width)[:, self.start : self.stop]
        if self.per_cell == 1:
            return values.reshape(self.width, -1)[self.start : self.stop].T
        planes = values.reshape(self.per_cell, self.width, -1)[:, self.start : self.stop]
        return planes.transpose(2, 0, 1).reshape(-1, self.count)

    def compute_flat_index(self, anchor_count: int, anchor: int, field: int) -> int:
        """Return the flat index of `extract(values)[anchor, field]` in the output."""
        if not self.planar:
            return anchor * self.width + self.start + field
        cell, index_in_cell = divmod(anchor, self.per_cell)
        cell_count = anchor_count // self.per_cell
        return (index_in_cell * self.width + self.start + field) * cell_count + cell


@dataclass(frozen=True)
class AnchorGroup:
    """`count` consecutive anchors whose fields are stored in the same outputs.

    `best_class` is the maximum of `classes`, if the network computes it. `extras` are keypoint
    fields or mask coefficients, which do not affect the box.
    """

    count: int
    box: tuple[FieldColumns, ...]
    classes: FieldColumns | None = None
    objectness: FieldColumns | None = None
    class_index: FieldColumns | None = None
    best_class: FieldColumns | None = None
    extras: FieldColumns | None = None

    @property
    def columns(self) -> tuple[FieldColumns, ...]:
        others = (self.objectness, self.classes, self.class_index, self.best_class)
        return (*self.box, *(columns for columns in others if columns))


@dataclass(frozen=True)
class AnchorGrid:
    """`count` anchors that cover the input in `rows` × `columns` cells.

    They are ordered by row, column and anchor. If `ordered` is False, the cell of an anchor is
    known only from the centre of its box.
    """

    rows: int
    columns: int
    count: int
    ordered: bool = True

    @property
    def per_cell(self) -> int:
        return self.count // (self.rows * self.columns)


@dataclass(frozen=True)
class BoxGeometry:
    """The parameters that convert box fields to corners. `extent` is pixels per coordinate unit."""

    arithmetic: Arithmetic
    settings: HeadSettings
    size: tuple[int, int]
    extent: tuple[int, int]

    def from_centres(self, centres: Array, sizes: Array) -> Array:
        """Return corners [n, 4] in input pixels from `centres` [n, 2] and `sizes` [n, 2]."""
        if self.settings.box_origin == "corner":
            return self.from_corners(centres, centres + sizes)
        half = sizes * 0.5
        return self.from_corners(centres - half, centres + half)

    def from_corners(self, low: Array, high: Array) -> Array:
        """Return (x0, y0, x1, y1) as [n, 4] in input pixels from `low` and `high`, each [n, 2]."""
        if self.settings.box_axes == "yx":
            low, high = low[:, ::-1], high[:, ::-1]
        corners: Array = np.concatenate((low, high), axis=1)
        corners *= np.array(self.extent * 2, corners.dtype)
        return corners


@dataclass(frozen=True, eq=False)
class KeypointLayout:
    """`count` keypoints of `field_count` fields each: x, y and optionally the visibility.

    With `origins` [anchors, 2], x and y are pixel offsets from the origin of their anchor.
    """

    count: int
    field_count: int
    origins: Array | None = None


@dataclass(frozen=True)
class PrototypeLayout:
    """The mask prototypes: one field of `fields` per prototype, on `rows` × `columns` cells."""

    fields: FieldColumns
    rows: int
    columns: int


@dataclass(frozen=True, eq=False)
class Head:
    """A kind of head, bound to one model's outputs and input size.

    `compute_corners` takes the dequantized box fields [n, k] and the indices of n anchors. `units`
    is None if it varies between exporters; the range of the box fields then determines it.
    `missing_setting_message` names a setting that the user must supply before decoding.

    `score_exponents` apply to the objectness and the class score of a product. With
    `objectness_gate`, a class score passes the threshold only if the objectness does too.
    `count_output` is the index of an output that holds the number of valid anchors.
    """

    size: tuple[int, int]
    groups: tuple[AnchorGroup, ...]
    grids: tuple[AnchorGrid, ...]
    compute_corners: Callable[[Array, Array, BoxGeometry], Array]
    box_fields: Sequence[str]
    formula: str
    units: Literal["normalized", "pixels"] | None = None
    score: Literal["objectness", "class", "product"] = "class"
    sigmoid_count: int = 0
    class_softmax: bool = False
    first_class: int = 0
    nms: Nms = "greedy"
    missing_setting_message: str = ""
    score_exponents: tuple[float, float] | None = None
    objectness_gate: bool = False
    count_output: int | None = None
    keypoints: KeypointLayout | None = None
    prototypes: PrototypeLayout | None = None

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """The first anchor index of each group, followed by the total anchor count."""
        return tuple(np.cumsum([0, *(group.count for group in self.groups)]).tolist())

    @property
    def anchor_count(self) -> int:
        return self.starts[-1]


@dataclass(frozen=True)
class HeadRequest:
    """The inputs for binding a head. Without `settings.kind`, only a clear match may bind."""

    outputs: tuple[TensorSpec, ...]
    size: tuple[int, int]
    settings: HeadSettings
    label_count: int

    @property
    def is_inferring(self) -> bool:
        return self.settings.kind is None

    def find_columns(self, output: int, count: int) -> FieldColumns | None:
        """Return the fields of `output` if either of its two axes has length `count`."""
        sizes = self.get_matrix_shape(output)
        if sizes is None or count not in sizes:
            return None
        rows, columns = sizes
        return (
            FieldColumns(output, columns)
            if rows == count
            else FieldColumns(output, rows, planar=True)
        )

    def find_grid_columns(self, grid: AnchorGrid, planar: bool) -> list[FieldColumns]:
        """Return the outputs that have one row per cell of `grid`."""
        tables = []
        for output, spec in enumerate(self.outputs):
            if len(spec.shape) < 3:
                continue
            width, cells = (
                (spec.shape[1], spec.shape[2:]) if planar else (spec.shape[-1], spec.shape[1:-1])
            )
            if cells in ((grid.count,), (grid.rows, grid.columns)):
                tables.append(FieldColumns(output, width, planar))
        return tables

    def get_min_value(self, table: FieldColumns) -> float:
        """Return the minimum real value of the output of `table`, or 0 if it is not quantized."""
        return (self.get_real_range(table.output) or (0, 0))[0]

    def get_matrix_shape(self, output: int) -> tuple[int, int] | None:
        """Return the shape of `output` without its axes of size 1, or None if it is not 2-D."""
        shape = self.outputs[output].shape
        sizes = [size for size in shape if size != 1]
        if len(sizes) == 1 and len(shape) > 2:
            return sizes[0], 1
        return (sizes[0], sizes[1]) if len(sizes) == 2 else None

    def get_real_range(self, output: int) -> tuple[float, float] | None:
        """Return the minimum and maximum real value of `output`, or None if it is not quantized."""
        return compute_real_range(self.outputs[output])

    def build_grids(self, strides: Sequence[int], per_cell: int = 1) -> tuple[AnchorGrid, ...]:
        width, height = self.size
        shapes = [(-(-height // stride), -(-width // stride)) for stride in strides]
        return tuple(
            AnchorGrid(rows, columns, rows * columns * per_cell) for rows, columns in shapes
        )

    def build_unordered_grid(self, count: int) -> tuple[AnchorGrid, ...]:
        """Return a stride-8 grid for `count` anchors whose order matches no known grid."""
        (grid,) = self.build_grids([8])
        return (AnchorGrid(grid.rows, grid.columns, count, ordered=False),)

    def get_first_class_index(self, scored_class_count: int) -> int:
        """Return the first class after the background: 0 if the labels omit background, else 1."""
        return 0 if self.label_count == scored_class_count else 1


def compute_real_range(spec: TensorSpec) -> tuple[float, float] | None:
    if spec.quantization is None:
        return None
    dtype_range = np.iinfo(spec.dtype)
    scale = spec.quantization.scale
    zero_point = spec.quantization.zero_point
    return (dtype_range.min - zero_point) * scale, (dtype_range.max - zero_point) * scale


def count_anchors(grids: Sequence[AnchorGrid]) -> int:
    return sum(grid.count for grid in grids)


def compute_anchor_cells(grids: Sequence[AnchorGrid]) -> Array:
    """Return the (column, row) of each anchor within its own grid, as [anchors, 2]."""
    cells = [np.arange(grid.count) // grid.per_cell for grid in grids]
    pairs = [np.divmod(cell, grid.columns)[::-1] for cell, grid in zip(cells, grids, strict=True)]
    return np.concatenate(pairs, axis=1).T


def broadcast_to_anchors(grids: Sequence[AnchorGrid], values: Sequence[object]) -> Array:
    """Repeat each grid's entry of `values` once per anchor of that grid."""
    return np.repeat(np.array(values), [grid.count for grid in grids], axis=0)
