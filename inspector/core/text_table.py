"""Aligning rows of text in columns, for terminal output."""

import re
from collections.abc import Container, Iterable, Sequence

_COLUMN_GAP = 2
_MAX_ALIGNED_LENGTH = 60
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def format_table(
    rows: Iterable[Sequence[object]], right_aligned: Container[int] = (), indent: int = 0
) -> list[str]:
    """Return one line of plain text for each of `rows`, which must have equal lengths.

    `right_aligned` holds column indices. Cells are never read as markup, wrapped or truncated,
    whatever the terminal's width; control characters become U+FFFD. A cell longer than
    `_MAX_ALIGNED_LENGTH` shifts the rest of its own row instead of widening every row.
    """
    split_rows = [_split_overflow(row) for row in rows]
    if not split_rows:
        return []
    # rich's Table adds 30 ms to a command's start, so only its cell widths are used.
    from rich.cells import cell_len

    columns = []
    for index, cells in enumerate(zip(*(cells for cells, _ in split_rows), strict=True)):
        width = max(map(cell_len, cells))
        pad = str.rjust if index in right_aligned else str.ljust
        columns.append([pad(cell, width + len(cell) - cell_len(cell)) for cell in cells])
    return [
        (" " * indent + (" " * _COLUMN_GAP).join(cells).rstrip() + overflow).rstrip()
        for *cells, (_, overflow) in zip(*columns, split_rows, strict=True)
    ]


def _split_overflow(row: Sequence[object]) -> tuple[list[str], str]:
    """Return the cells to align, and the text after the first cell that is too long to align."""
    cells = [_CONTROL_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", str(cell)) for cell in row]
    for index, cell in enumerate(cells):
        if len(cell) > _MAX_ALIGNED_LENGTH:
            prefix = cell[:_MAX_ALIGNED_LENGTH].rstrip()
            overflow = (" " * _COLUMN_GAP).join([cell[len(prefix) :], *cells[index + 1 :]])
            return [*cells[:index], prefix, *[""] * (len(cells) - index - 1)], overflow
    return cells, ""
