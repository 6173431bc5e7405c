"""Where an operation's data is in the NPU's memory regions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from inspector.core.tensor import Array
from inspector.sim.layer import require

FLASH_REGION, SCRATCH_REGION, FAST_SCRATCH_REGION, SHRAM_REGION = 0, 1, 2, 0x103
BRICK_DEPTH = 16

Regions = Mapping[int, Array]
"""The bytes of each region, by its number."""


@dataclass(frozen=True)
class Span:
    region: int
    address: int
    size: int

    def get_view(self, regions: Regions) -> Array:
        view = regions[self.region][self.address : self.address + self.size]
        require(view.size == self.size, f"it accesses memory past the end of region {self.region}")
        return view

    def get_byte_views(self, region: Array) -> list[Array]:
        """Return the entries of `region`, which has one for each byte, that this span covers."""
        return [self.get_view({self.region: region})]


@dataclass(frozen=True)
class _Block:
    """A strided part of a feature map. Its axes are y, x, brick, and channel within the brick."""

    index: tuple[slice, slice, slice]
    address: int
    shape: tuple[int, int, int, int]
    strides: tuple[int, int, int, int]


@dataclass(frozen=True)
class FeatureMap:
    """An array of `shape` (height, width, depth), in up to four tiles.

    Columns from `tile_width` are in tiles 1 and 3. Rows from `tile_heights`, which is by column of
    tiles, are in tiles 2 and 3. `strides` are (y, x, channel or brick) in bytes. With `has_bricks`,
    the layout is NHCWB16.
    """

    region: int
    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    zero_point: int
    bases: tuple[int, ...]
    tile_width: int
    tile_heights: tuple[int, int]
    strides: tuple[int, int, int]
    has_bricks: bool

    def read(self, regions: Regions) -> Array:
        """Return the values, which may be a view of the region."""
        if len(self._blocks) == 1:
            return self._get_view(regions, self._blocks[0]).reshape(self.shape)
        values = np.empty(self.shape, self.dtype)
        for block in self._blocks:
            values[block.index].reshape(block.shape)[...] = self._get_view(regions, block)
        return values

    def write(self, regions: Regions, values: Array) -> None:
        for block in self._blocks:
            self._get_view(regions, block)[...] = values[block.index].reshape(block.shape)

    def get_byte_views(self, region: Array, padding: bool = False) -> list[Array]:
        """Return the entries of `region`, which has one for each byte, that hold the values.

        With `padding`, return those of the unused lanes of the last brick instead.
        """
        size, views = self.dtype.itemsize, []
        for block in self._blocks:
            shape, address = block.shape, block.address
            if padding:
                if not self.has_bricks or shape[3] == BRICK_DEPTH:
                    continue
                shape, address = (*shape[:3], BRICK_DEPTH - shape[3]), address + shape[3] * size
            offset, *strides = (n * region.itemsize for n in (address, *block.strides, 1))
            views.append(np.ndarray((*shape, size), region.dtype, region.data, offset, strides))
        return views

    def _get_view(self, regions: Regions, block: _Block) -> Array:
        region = regions[self.region]
        return np.ndarray(block.shape, self.dtype, region.data, block.address, block.strides)

    @cached_property
    def _blocks(self) -> list[_Block]:
        height, width, _ = self.shape
        blocks: list[_Block] = []
        for tile, base in enumerate(self.bases):
            is_lower, is_right = divmod(tile, 2)
            x, y = min(self.tile_width, width), min(self.tile_heights[is_right], height)
            columns = slice(x, width) if is_right else slice(0, x)
            rows = slice(y, height) if is_lower else slice(0, y)
            if rows.start < rows.stop and columns.start < columns.stop:
                blocks += self._iter_tile_blocks(base, rows, columns)
        return blocks

    def _iter_tile_blocks(self, base: int, rows: slice, columns: slice) -> Iterator[_Block]:
        size = rows.stop - rows.start, columns.stop - columns.start
        depth, item_size = self.shape[2], self.dtype.itemsize
        y_stride, x_stride, brick_stride = self.strides
        if not self.has_bricks:
            strides = y_stride, x_stride, 0, item_size
            yield _Block((rows, columns, slice(None)), base, (*size, 1, depth), strides)
            return
        strides = y_stride, BRICK_DEPTH * item_size, brick_stride, item_size
        brick_count, tail = divmod(depth, BRICK_DEPTH)
        if brick_count:
            channels = slice(depth - tail)
            yield _Block(
                (rows, columns, channels), base, (*size, brick_count, BRICK_DEPTH), strides
            )
        if tail:
            index, address = (rows, columns, slice(-tail, None)), base + brick_count * brick_stride
            yield _Block(index, address, (*size, 1, tail), strides)
