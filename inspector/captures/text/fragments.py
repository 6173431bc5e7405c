"""The result type and the parameters of the block readers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from inspector.captures.text.numbers import NumberStyle
from inspector.core.tensor import Array


@dataclass(eq=False)
class DumpFragment:
    """Consecutive values from a log: a complete dump or a part of one.

    `row_lengths` counts the values on each line. `label` is the text before the values, and
    `heading` the text above them. `line` is relative to the block until the scan makes it a file
    line number, at byte `offset`. `span` is the byte range of the fragment's own lines. With
    `starts_dump`, it never continues the previous fragment. Other fields are as in `Dump`.
    """

    kind: Literal["memory", "numbers"]
    values: Array
    row_lengths: Array | None = None
    label: str = ""
    heading: str = ""
    address: int | None = None
    line: int = 0
    end_line: int = 0
    """In a labelled block, the index of the first line with another label."""
    offset: int = 0
    span: tuple[int, int] = (0, 0)
    starts_dump: bool = False
    has_open_bracket: bool = False
    """The fragment is the first line of a bracketed list that continues below it."""
    damage: str = ""
    suspected_cause: str = ""
    is_elided: bool = False
    is_open_ended: bool = False
    notes: tuple[str, ...] = ()
    column_count: int = 0

    @property
    def size(self) -> int:
        return self.values.size


def create_damaged_fragment(reason: str, text: bytes) -> DumpFragment:
    """Return a fragment sized like `text`, so that a lost dump differs from a stray line."""
    return DumpFragment("numbers", np.zeros(len(text) // 4, np.uint8), damage=reason)


@dataclass(frozen=True)
class ParseContext:
    """`style` resolves digits that are valid as hex and decimal; `radix` overrides detection.

    A labelled line with fewer than `min_value_count` numbers is a status line, such as "time: 31".
    """

    style: NumberStyle = "unsure"
    radix: int | None = None
    min_value_count: int = 4
