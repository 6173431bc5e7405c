"""Measuring what remains between a board's input and a replay of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inspector.compare.metrics import compute_errors, estimate_lsb_size
from inspector.compare.tolerances import TOLERANCES
from inspector.core.tensor import Array, Tensor
from inspector.diagnose.input_builder import ArrayFunction, InputBuilder, InputChange
from inspector.preprocess.image import is_planar

BLOCK_SIZE = 8
_CACHE_LINE_BYTES, _MIN_RUN_LENGTH = 32, 24


def sum_blocks(pixels: Array, size: int = BLOCK_SIZE) -> Array:
    for axis in (0, 1):
        pixels = np.add.reduceat(pixels, range(0, pixels.shape[axis], size), axis, np.float32)
    return pixels


@dataclass(eq=False)
class InputResidual:
    """Compares replays with `tensor`. Except for `measure_error`, the input must be an image."""

    builder: InputBuilder
    tensor: Tensor

    def __post_init__(self) -> None:
        values, valid = self.tensor.values, self.tensor.valid
        self.valid = np.ones(values.shape, bool) if valid is None else valid
        self.captured = values[self.valid]
        self.lsb_size = estimate_lsb_size(self.builder.build_input(), include_zero=True)
        self._shift_models: dict[ArrayFunction | None, tuple[Array, Array, Array]] = {}

    def compute_errors(self, values: Array) -> Array:
        """Return the absolute errors in LSB, with 0 for a value that was not captured."""
        errors = np.abs(compute_errors(self.tensor.values, values, self.lsb_size))
        if values.dtype.kind == "f":  # another order of operations gives other low bits
            errors = np.where(errors < 0.01, 0, np.minimum(errors, 255))
        return errors if self.tensor.valid is None else errors * self.valid

    def measure_error(self, changes: Sequence[InputChange]) -> float:
        errors = self.compute_errors(self.builder.build_input(changes))
        return float(errors.sum()) / self.captured.size

    def reshape_to_image(self, array: Array) -> Array:
        width, height = self.builder.size
        if is_planar(self.tensor.spec):
            return array.reshape(-1, height, width).transpose(1, 2, 0)
        return array.reshape(height, width, -1)

    @cached_property
    def pixels(self) -> Array:
        return self.builder.convert_to_pixels(self.tensor.values)

    @cached_property
    def block_counts(self) -> Array:
        return sum_blocks(self.reshape_to_image(self.valid))

    def build_pixels(self, changes: Sequence[InputChange]) -> Array:
        values = self.builder.build_input(changes)
        if self.tensor.valid is not None:
            values = np.where(self.valid, values, self.tensor.values)
        return self.builder.convert_to_pixels(values)

    def measure_mismatch(self, changes: Sequence[InputChange]) -> float:
        """Return the mean error of the block means, in pixel levels, after aligning the images.

        Resize filters differ in fine detail and in phase, so neither counts. A change that can be
        undone is compared without it, since it may amplify those differences.
        """
        undo = next((change.undo for change in changes if change.undo), None)
        undo = undo if self.tensor.is_complete else None
        expected = self.build_pixels(changes)
        sums, slopes, inverse = self._get_shift_model(undo)
        errors = (sums - sum_blocks(undo(expected) if undo else expected)).ravel()
        image = self.builder.image
        upscale = max(np.divide(self.builder.size, image.size)) if image else 1
        limit = max(TOLERANCES.input_max_shift_px, upscale)
        errors = errors - slopes @ (inverse @ errors).clip(-limit, limit)
        return float(np.abs(errors).sum() / (3 * self.block_counts.mean(axis=2).sum()))

    def _get_shift_model(self, undo: ArrayFunction | None) -> tuple[Array, Array, Array]:
        """Return the block sums, their derivatives by the four edges, and the pseudo-inverse."""
        if undo not in self._shift_models:
            pixels = (undo(self.pixels) if undo else self.pixels).astype(np.float32)
            is_whole = self.block_counts == BLOCK_SIZE**2
            if not self.tensor.is_complete:  # a gradient at the end of the capture is invalid
                is_whole &= np.roll(self.block_counts, -1, axis=0) > 0
            dy, dx = (
                sum_blocks(np.gradient(pixels, axis=axis) if size > 1 else pixels) * is_whole
                for axis, size in enumerate(pixels.shape[:2])
            )
            u, v = (
                np.linspace(0, 1, dx.shape[1])[:, None],
                np.linspace(0, 1, len(dx))[:, None, None],
            )
            slopes = np.stack((dx * (1 - u), dy * (1 - v), dx * u, dy * v), axis=3).reshape(-1, 4)
            self._shift_models[undo] = sum_blocks(pixels), slopes, np.linalg.pinv(slopes)
        return self._shift_models[undo]

    def compute_detail(self, changes: Sequence[InputChange]) -> Array:
        """Return for each pixel by how many levels another resize filter or phase can move it."""
        smooth, sharp = (
            self.builder.convert_to_pixels(
                self.builder.build_input([*changes, InputChange({"input.resize": name})])
            ).astype(np.float32)
            for name in ("bilinear", "nearest")
        )
        steps = (np.abs(np.diff(sharp, axis=a, append=sharp.take([-1], a))) for a in (0, 1))
        return np.asarray(sum(steps) / 2 + np.abs(sharp - smooth))

    @cached_property
    def fill(self) -> tuple[Array, Array]:
        """The value with the most repeats, and the label of each long run of it (0 elsewhere)."""
        values = self.tensor.values.ravel()
        starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
        lengths = np.diff(starts, append=values.size)
        is_long = np.add.reduceat(self.valid.ravel(), starts, dtype=int) >= _MIN_RUN_LENGTH
        levels, groups = np.unique(values[starts], return_inverse=True)
        value = levels[np.bincount(groups, lengths * is_long).argmax()]
        labels = np.arange(1, len(starts) + 1) * (is_long & (values[starts] == value))
        return value, labels.repeat(lengths).reshape(self.valid.shape) * self.valid

    def find_unwritten(self, changes: Sequence[InputChange]) -> Array:
        """Return the mask of the constant runs that replace a different part of the image."""
        labels = self.fill[1].copy()
        if transform := self.builder.compute_transform(changes):
            # Padding may have any value, and its edge may be rounded either way.
            (left, top), (scale_x, scale_y) = transform.origin, transform.scale
            for axis, origin, scale in ((0, top, scale_y), (1, left, scale_x)):
                positions = origin + scale * (np.arange(self.builder.size[1 - axis]) + 0.5)
                is_outside = (positions < 0) | (positions > transform.image_size[1 - axis])
                is_padding = np.convolve(is_outside, np.ones(3))[1:-1] > 0
                self.reshape_to_image(labels).swapaxes(0, axis)[is_padding] = 0
        errors = self.compute_errors(self.builder.build_input(changes))
        counts = np.bincount(labels.ravel())
        wrong_counts = np.bincount(labels.ravel(), errors.ravel() > TOLERANCES.input_outlier_levels)
        is_wrong = (wrong_counts >= _MIN_RUN_LENGTH) & (wrong_counts > 0.3 * counts)
        return np.asarray(is_wrong[labels] & (labels > 0))

    def count_stale_lines(self, errors: Array) -> int:
        """Return the number of wrong cache lines, if `errors` start and stop where lines do.

        The image's own edges do not count: the end of a row, or a column with an edge in most rows.
        """
        line_size, sizes = (
            _CACHE_LINE_BYTES // self.captured.itemsize,
            np.minimum(errors.ravel(), 16),
        )
        radius = max(line_size // 4, 2)
        if sizes.size < 4 * line_size:
            return 0
        sums = np.concatenate(([0], np.cumsum(sizes, dtype=np.float64)))
        indices = np.arange(radius, sizes.size - radius)
        steps = np.abs(sums[indices + radius] + sums[indices - radius] - 2 * sums[indices]) / radius
        edges, weights = indices[steps > 10], steps[steps > 10] - 10
        if shape := self.builder.shape:
            row_size = shape[1] * (1 if is_planar(self.tensor.spec) else shape[2])
            columns = edges % row_size
            is_rare = (
                np.bincount(columns, minlength=row_size)[columns] < 0.6 * sizes.size / row_size
            )
            weights = weights * ((columns >= radius) & (columns <= row_size - radius) & is_rare)
        phases = np.bincount(edges % line_size, weights, line_size)
        start = int(phases.argmax())
        aligned_weight = np.roll(phases, radius // 2 - start)[: radius + 1].sum()
        if start % (line_size // 2) or aligned_weight <= 0.75 * phases.sum() or phases[start] < 10:
            return 0
        lines = sizes[start:][: (sizes.size - start) // line_size * line_size]
        return int(np.count_nonzero(lines.reshape(-1, line_size).mean(axis=1) > 8))
