"""The mapping between the rows of the log view and the indices of the log's lines."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from inspector.core.tensor import Array
from inspector.logs.outline import Fold


class RowMap(Protocol):
    def __len__(self) -> int: ...

    def get_line_index(self, row: int) -> int: ...

    def find_row(self, line_index: int) -> int:
        """Return the row that shows or folds the line, or else the next row."""


class FoldState:
    """The ascending, disjoint `folds` of a log, and which of them are collapsed."""

    def __init__(self, folds: Sequence[Fold] = ()) -> None:
        self.folds = folds
        self.starts = np.array([fold.start for fold in folds], np.int64)
        self.stops = np.array([fold.stop for fold in folds], np.int64)
        self.is_collapsed = np.ones(len(folds), bool)

    def find_fold(self, line_index: int) -> int | None:
        """Return the index in `folds` of the fold that contains the line."""
        index = bisect_right(self.folds, line_index, key=lambda fold: fold.start) - 1
        return index if index >= 0 and line_index < self.folds[index].stop else None


class FoldedRows:
    """One row for each of `indices`, but only the first line of each collapsed fold."""

    def __init__(self, indices: range, state: FoldState) -> None:
        self._indices = indices
        self._starts, self._stops = (
            state.starts[state.is_collapsed],
            state.stops[state.is_collapsed],
        )
        self._hidden_counts = np.concatenate([[0], np.cumsum(self._stops - self._starts - 1)])
        self._fold_rows = self._starts - indices.start - self._hidden_counts[:-1]

    def __len__(self) -> int:
        return len(self._indices) - int(self._hidden_counts[-1])

    def get_line_index(self, row: int) -> int:
        return self._indices[row + int(self._hidden_counts[self._fold_rows.searchsorted(row)])]

    def find_row(self, line_index: int) -> int:
        fold_count = int(self._starts.searchsorted(line_index))
        if fold_count and line_index < self._stops[fold_count - 1]:
            return int(self._fold_rows[fold_count - 1])
        return max(0, line_index - self._indices.start - int(self._hidden_counts[fold_count]))


class FilteredRows:
    """One row for each of the ascending `line_indices`."""

    def __init__(self, line_indices: Array) -> None:
        self._line_indices = line_indices

    def __len__(self) -> int:
        return len(self._line_indices)

    def get_line_index(self, row: int) -> int:
        return int(self._line_indices[row])

    def find_row(self, line_index: int) -> int:
        return int(self._line_indices.searchsorted(line_index))
