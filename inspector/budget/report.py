"""The report type that every budget returns, and that the window and command line display."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from inspector.core.text_table import format_table

NoteLevel = Literal["plain", "good", "unsure", "bad"]


@dataclass(frozen=True)
class BudgetNote:
    """One message. Level `bad` marks an exceeded limit or a fault, and fails the report."""

    text: str
    level: NoteLevel = "plain"


@dataclass(frozen=True)
class BudgetMetric:
    """A headline value. If an input is missing, `value` is empty and `detail` names the input."""

    title: str
    value: str
    detail: str
    failed: bool = False


@dataclass(frozen=True)
class ReportColumn:
    """A table column. `key` is its JSON key. Only numeric columns have a `formatter`."""

    key: str
    title: str
    formatter: Callable[[Any], str] | None = None

    def format_value(self, value: object) -> str:
        return "" if value is None else (self.formatter or str)(value)


@dataclass(frozen=True, eq=False)
class ReportTable:
    """A table whose cells are plain values or None. `row_levels` highlights rows by index."""

    key: str
    title: str
    columns: Sequence[ReportColumn]
    rows: Sequence[Sequence[Any]]
    row_levels: Mapping[int, NoteLevel] = field(default_factory=dict)

    def drop_empty_columns(self) -> "ReportTable":
        """Return the table without the columns that are empty in every row."""
        kept_indices = [
            index
            for index in range(len(self.columns))
            if not self.rows or any(row[index] not in (None, "") for row in self.rows)
        ]
        if len(kept_indices) == len(self.columns):
            return self
        rows = [[row[index] for index in kept_indices] for row in self.rows]
        return replace(self, columns=[self.columns[index] for index in kept_indices], rows=rows)

    def format_row(self, row_index: int) -> list[str]:
        pairs = zip(self.columns, self.rows[row_index], strict=True)
        return [column.format_value(value) for column, value in pairs]

    def format_lines(self, max_row_count: int | None) -> Iterator[str]:
        """Format the first `max_row_count` rows (None: all) and every highlighted row."""
        row_indices = sorted({*range(len(self.rows))[:max_row_count], *self.row_levels})
        titles = [column.title for column in self.columns]
        numeric = [index for index, column in enumerate(self.columns) if column.formatter]
        yield from format_table([titles, *map(self.format_row, row_indices)], numeric)
        if omitted_count := len(self.rows) - len(row_indices):
            yield f"… and {omitted_count:,} more (--all)"


@dataclass(frozen=True, eq=False)
class BudgetReport:
    """One budget's result. `values` holds the raw numbers, by JSON key.

    `undecided` is true if a limit could not be checked.
    """

    metrics: Sequence[BudgetMetric]
    notes: Sequence[BudgetNote]
    tables: Sequence[ReportTable]
    values: Mapping[str, Any]
    undecided: bool = False

    @property
    def failures(self) -> list[str]:
        return [note.text for note in self.notes if note.level == "bad"]

    @property
    def sorted_notes(self) -> list[BudgetNote]:
        return sorted(self.notes, key=lambda note: note.level != "bad")

    def to_json(self) -> dict[str, Any]:
        tables = {}
        for table in self.tables:
            keys = [column.key for column in table.columns]
            tables[table.key] = [dict(zip(keys, row, strict=True)) for row in table.rows]
        notes = [note.text for note in self.notes if note.level != "bad"]
        return {**self.values, "failures": self.failures, "notes": notes, **tables}

    def format_lines(self, max_row_count: int | None = None) -> Iterator[str]:
        yield from (f"{metric.title}: {metric.value} ({metric.detail})" for metric in self.metrics)
        prefixes = {"bad": "FAILED: ", "unsure": "Warning: "}
        yield from (prefixes.get(note.level, "") + note.text for note in self.sorted_notes)
        for table in self.tables:
            if table.rows:
                yield from (
                    "",
                    table.title,
                    *table.drop_empty_columns().format_lines(max_row_count),
                )


def check_limit(
    description: str, amount: float, limit: float | None, formatter: Callable[[Any], str]
) -> list[BudgetNote]:
    """Return a failure note if `amount` exceeds `limit`. Equality passes."""
    if limit is None or amount <= limit:
        return []
    excess = f"{formatter(amount - limit)} over the limit of {formatter(limit)}"
    return [BudgetNote(f"{description} is {formatter(amount)}, {excess}.", "bad")]
