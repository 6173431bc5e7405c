"""The filter and the search of a log: plain words, or a regular expression with a timeout."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import regex

from inspector.core.errors import InspectorError

_LINE_TIMEOUT_S = 1.0
_HIGHLIGHT_TIMEOUT_S = 0.002
_MAX_EXPANDED_REPEAT_COUNT = 100_000
_REPEAT = re.compile(r"(\))?\s*(?:\{(\d+)|\+)")


@dataclass(frozen=True)
class LineQuery:
    """Matches lines with all `required_words`, no `excluded_words` and `pattern`, in any case."""

    required_words: tuple[str, ...] = ()
    excluded_words: tuple[str, ...] = ()
    pattern: "regex.Pattern[str] | None" = None

    def find_lines(self, lines: Sequence[str], check_cancelled: Callable[[], None]) -> list[int]:
        """Return the indices of the matching `lines`. A pattern is matched without the GIL."""
        if self.pattern:
            indices = []
            try:
                for index, line in enumerate(lines):
                    check_cancelled()
                    if self.pattern.search(line, concurrent=True, timeout=_LINE_TIMEOUT_S):
                        indices.append(index)
            except (TimeoutError, MemoryError) as error:
                raise InspectorError(
                    f"The regular expression exceeded the timeout of {_LINE_TIMEOUT_S:g} s on one "
                    "line; remove nested repeats such as (a+)+."
                ) from error
            return indices
        lines, indices = list(map(str.casefold, lines)), list(range(len(lines)))
        for word in self.required_words:
            indices = [index for index in indices if word in lines[index]]
        for word in self.excluded_words:
            indices = [index for index in indices if word not in lines[index]]
        return indices

    def find_spans(self, line: str) -> list[tuple[int, int]]:
        """Return the spans to highlight in `line`; none if that would delay a repaint."""
        pattern = self.pattern or regex.compile(
            "|".join(map(regex.escape, self.required_words)), regex.IGNORECASE
        )
        with suppress(TimeoutError):
            return [match.span() for match in pattern.finditer(line, timeout=_HIGHLIGHT_TIMEOUT_S)]
        return []


def parse_filter(text: str, is_regex: bool) -> LineQuery:
    """Parse a regular expression, or words of which "-word" excludes a line."""
    if is_regex:
        return parse_search(text, is_regex)
    words = text.casefold().split()
    excluded = [word for word in words if word.startswith("-") and word != "-"]
    required = [word for word in words if word not in excluded]
    return LineQuery(tuple(required), tuple(word[1:] for word in excluded))


def parse_search(text: str, is_regex: bool) -> LineQuery:
    """Parse a regular expression, or one literal phrase."""
    if not is_regex:
        return LineQuery((text.casefold(),))
    _check_repeat_counts(text)
    try:
        return LineQuery(pattern=regex.compile(text, regex.IGNORECASE))
    except (regex.error, ValueError, KeyError, RecursionError) as error:
        raise InspectorError(f"The regular expression is invalid: {error}.") from error


def _check_repeat_counts(text: str) -> None:
    """Compiling unrolls each repeat and has no timeout, so the unrolled size is bounded first."""
    repeats = [(bool(group), max(float(count or 2), 1)) for group, count in _REPEAT.findall(text)]
    group_count = math.prod(count for is_group, count in repeats if is_group)
    item_count = max((count for is_group, count in repeats if not is_group), default=1)
    if group_count * item_count > _MAX_EXPANDED_REPEAT_COUNT:
        raise InspectorError(
            "The repeat counts of the regular expression multiply to over "
            f"{_MAX_EXPANDED_REPEAT_COUNT:,}; use * or smaller counts."
        )
