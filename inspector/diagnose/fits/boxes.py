"""Fitting the map from reference boxes to a board's boxes."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from inspector.compare.boxes import UNKNOWN_CLASS, BoxTable
from inspector.core.tensor import Array

_EDGE_PX = 1.5  # a coordinate this near the image's edge may have been clipped
_MAX_PAIRING_COUNT, _MAX_SEED_COUNT = 6, 12


class Term(StrEnum):
    """A change of one axis, which is linear in its coefficient. The likeliest is first."""

    SCALE = "scale"
    OFFSET = "offset"
    SHIFT_BY_SIZE = "shift_by_size"
    SIZE_ABOUT_CENTRE = "size_about_centre"
    SIZE_ABOUT_CORNER = "size_about_corner"
    CENTRE_SCALE = "centre_scale"
    POSITION_IN_SIZE = "position_in_size"
    OTHER_SIZE = "other_size"
    OTHER_AXIS = "other_axis"
    MIRROR = "mirror"


SIZE_TERMS = {Term.SIZE_ABOUT_CENTRE, Term.SIZE_ABOUT_CORNER, Term.SHIFT_BY_SIZE}
_TERMS = list(Term)
_UNIT_TERMS = _TERMS[7:]  # valid only with a coefficient of 1
_TERM_SETS = [
    [[*terms] for terms in itertools.combinations(range(5 if count == 3 else len(Term)), count)]
    for count in range(4)
]
AxisMap = Mapping[Term, float]


@dataclass(frozen=True, eq=False)
class PairingProblem:
    """`costs` [actual, reference] is infinite for boxes that cannot be the same object.

    `tolerances` [reference, 4] is in pixels. `bounds` are the corners of the reference's region,
    `size` is that of the board's coordinate space, and `grids` holds each reference box's grid.
    """

    actual: BoxTable
    reference: BoxTable
    costs: Array
    tolerances: Array
    grids: Array
    bounds: Array
    size: tuple[int, int]

    def append(self, other: "PairingProblem") -> "PairingProblem":
        """Pool another frame's boxes, which pair only among themselves."""
        rows, columns = self.costs.shape
        costs = np.full(np.add(self.costs.shape, other.costs.shape), np.inf)
        costs[:rows, :columns], costs[rows:, columns:] = self.costs, other.costs
        return PairingProblem(
            BoxTable.concatenate((self.actual, other.actual)),
            BoxTable.concatenate((self.reference, other.reference)),
            costs,
            np.concatenate((self.tolerances, other.tolerances)),
            np.concatenate((self.grids, other.grids)),
            self.bounds,
            self.size,
        )


@dataclass(frozen=True, eq=False)
class BoxMap:
    """`axes` holds the x and y terms for each grid, or under None for all grids.

    `actual` and `reference` are the paired boxes, row by row. `error` is the mean, in tolerances.
    """

    axes: Mapping[int | None, tuple[AxisMap, AxisMap]]
    actual: BoxTable
    reference: BoxTable
    size: tuple[int, int]
    error: float

    @property
    def terms(self) -> list[Term]:
        return [term for pair in self.axes.values() for axis in pair for term in axis]

    @property
    def class_offsets(self) -> set[int]:
        is_known = self.actual.classes != UNKNOWN_CLASS
        return set((self.actual.classes - self.reference.classes)[is_known].tolist()) or {0}

    @property
    def cost(self) -> float:
        return len(self.terms) + len(self.axes) + len(self.class_offsets - {0}) + self.error

    def fit_scores(self) -> tuple[float, float]:
        """Return the gain and offset from the reference's scores to the board's."""
        expected, actual = self.reference.scores, np.nan_to_num(self.actual.scores)
        if np.ptp(expected) < 0.02:
            return float(actual.sum() / max(expected.sum(), 1e-9)), 0.0
        gain, offset = np.polyfit(expected, actual, 1)
        return float(gain), float(offset)


def fit_box_map(
    problem: PairingProblem, by_grid: bool = False, outlier_fraction: float = 0
) -> BoxMap | None:
    """Return the map with the fewest terms that gives the board's boxes, if there is one."""
    maps, count = [], len(problem.actual)
    pairings = _list_pairings(problem, count - int(outlier_fraction * count))
    for (inliers, columns), is_clipped in itertools.product(pairings, (False, True)):
        actual = problem.actual.select(inliers)
        reference, grids = problem.reference.select(columns), problem.grids[columns]
        clipped = reference.corners.clip(*np.tile(problem.bounds.reshape(2, 2), 2))
        if is_clipped and np.array_equal(clipped, reference.corners):
            continue
        arrays = actual.corners, clipped if is_clipped else reference.corners
        axes: dict[int | None, tuple[AxisMap, AxisMap]] = {}
        errors: list[float] = []
        for grid in np.unique(grids).tolist() if by_grid else [None]:
            rows = slice(None) if grid is None else grids == grid
            data = arrays[0][rows], arrays[1][rows], problem.tolerances[columns][rows]
            x_fit = _fit_axis(*data, 0, problem.size[0])
            if not (x_fit and (y_fit := _fit_axis(*data, 1, problem.size[1]))):
                break
            axes[grid] = x_fit[0], y_fit[0]
            errors += x_fit[1], y_fit[1]
        else:
            maps.append(BoxMap(axes, actual, reference, problem.size, sum(errors) / len(errors)))
    return min(maps, key=lambda box_map: box_map.cost, default=None)


def _list_pairings(problem: PairingProblem, inlier_count: int) -> list[tuple[Array, Array]]:
    """Return the likeliest (actual, reference) indices, each under a map that one pair gives."""
    actual, reference, costs = problem.actual.corners, problem.reference.corners, problem.costs
    if not inlier_count or np.isfinite(costs).any(axis=1).sum() < inlier_count:
        return []
    width, height = problem.size
    predictions = [reference, reference[:, [1, 0, 3, 2]]]
    predictions.append(reference[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0))
    predictions.append(reference[:, [0, 3, 2, 1]] * (1, -1, 1, -1) + (0, height, 0, height))
    for target, row in zip(actual[:3], costs.copy(), strict=False):
        for _ in range(_MAX_SEED_COUNT):
            if not np.isfinite(row.min()):
                break
            seed = reference[row.argmin()]
            row[(np.abs(reference - seed) < problem.tolerances).all(axis=1)] = np.inf
            gain = np.tile((target[2:] - target[:2]) / np.maximum(seed[2:] - seed[:2], 1), 2)
            predictions.append((reference - seed) * gain + target)
            predictions.append(reference * np.tile(target[2:] / np.maximum(seed[2:], 1), 2))
            predictions.append(reference + np.tile((target - seed).reshape(2, 2).mean(axis=0), 2))
    pairings: dict[bytes, tuple[float, Array, Array]] = {}
    for index, prediction in enumerate([None, *predictions]):
        distances = costs
        if prediction is not None:
            distances = costs + np.abs(actual[:, None] - prediction).mean(axis=2) * 16 / width
        rows = np.sort(distances.min(axis=1).argsort(kind="stable")[:inlier_count])
        columns = distances.argmin(axis=1)[rows]
        # The pairings by cost alone and by proximity are always tried.
        total = float(distances[rows, columns].sum()) if index > 1 else -1.0
        key = rows.tobytes() + columns.tobytes()
        if key not in pairings or total < pairings[key][0]:
            pairings[key] = total, rows, columns
    ranked = sorted(pairings.values(), key=lambda pairing: pairing[0])
    return [(rows, columns) for _, rows, columns in ranked[:_MAX_PAIRING_COUNT]]


def _fit_axis(
    actual: Array, reference: Array, tolerances: Array, axis: int, extent: int
) -> tuple[AxisMap, float] | None:
    """Fit the low and high edges of one axis. A clipped edge only bounds the prediction."""
    (low, high), other = reference.T[axis::2], reference.T[1 - axis :: 2]
    size, ones, centre = high - low, np.ones_like(low), (low + high) / 2
    half_difference, mirror = (other[1] - other[0] - size) / 2, extent - low - high
    basis = np.array(
        [
            *((low, high), (ones, ones), (size, size), (-size / 2, size / 2), (0 * size, size)),
            *((centre, centre), (0 * low, low), (-half_difference, half_difference)),
            *((other[0] - low, other[1] - high), (mirror, mirror)),
        ]
    ).reshape(len(Term), -1)
    edges, weights = actual.T[axis::2].ravel(), 1 / tolerances.T[axis::2].ravel()
    at_start, at_end = np.abs(edges) < _EDGE_PX, np.abs(edges - extent) < _EDGE_PX
    is_free, design = ~(at_start | at_end), (basis * weights).T
    targets = (edges - np.concatenate((low, high))) * weights
    for term_sets in _TERM_SETS[: max(int(is_free.sum()), 1)]:
        fits = []
        for indices in term_sets:
            columns = design[:, indices]
            values = np.linalg.lstsq(columns[is_free], targets[is_free], rcond=None)[0]
            errors = columns @ values - targets
            errors = np.abs(errors) * ~((at_start & (errors < 0)) | (at_end & (errors > 0)))
            terms = dict(zip((_TERMS[i] for i in indices), values.tolist(), strict=True))
            if errors.max() <= 1 and all(abs(terms.get(t, 1) - 1) < 0.1 for t in _UNIT_TERMS):
                fits.append((errors.mean() + 0.02 * sum(indices), terms, float(errors.mean())))
        if fits:
            return min(fits, key=lambda fit: fit[0])[1:]
    return None


def iter_display_sizes(
    problem: PairingProblem, input_size: Sequence[int]
) -> Iterator[tuple[int, int]]:
    """Yield the sizes to which a stretch, letterbox or crop may have scaled the input's boxes."""
    for _, columns in _list_pairings(problem, len(problem.actual)):
        actual = problem.actual.corners.reshape(-1, 2)
        reference = problem.reference.corners[columns].reshape(-1, 2)
        is_inside = (reference > 0) & (reference < input_size) & (actual > 0)
        is_free = is_inside & (actual < actual.max(axis=0))
        is_free = np.where(is_free.sum(axis=0) > 1, is_free, is_inside)
        weights = np.where(is_free, 1, 1e-6)
        reference = reference.clip(0, input_size)
        gains = (weights * actual * reference).sum(0) / ((weights * reference**2).sum(0) + 1e-12)
        for gain in (gains, gains[0], gains[1]):
            offsets = np.average(actual - gain * reference, axis=0, weights=weights)
            width, height = np.rint(gain * np.array(input_size) + 2 * offsets).clip(1, 1e5).tolist()
            yield int(width), int(height)
