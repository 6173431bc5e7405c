"""The numbers of a log line as fields, whose values can be read from every similar line."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_NUMBER = r"(?>0[xX][\da-fA-F]{1,16}|[-+]?\d{1,20}(?:\.\d{1,20})?(?:[eE][-+]?\d{1,2})?)"
_NUMBER_PATTERN = re.compile(rf"(?<![\w.]){_NUMBER}|(?<=\dx)\d+")
_UNIT = re.compile(
    r"(?i) ?([mnuµ]?s|[kmg]?i?b|bytes|[kmg]?hz|fps|cycles|ticks|dbm?|m?[vaw]|°?c|%)(?![\w=:])"
)
_KEY = re.compile(r"(?<![\w.])[^\W\d]\w*[\"']?=\W*$")
_LOG_LEVEL = re.compile(r"[EWIDV] \(")  # ESP-IDF prints the uptime after it
_LETTER = re.compile(r"[^\W\d]")
_PUNCTUATION = " \t:=,;|()[]{}<>\"'#/"
_MAX_FIELD_COUNT = 24


@dataclass(frozen=True)
class NumberField:
    """A number at `span` of its sample line. `pattern` captures it in other lines."""

    name: str
    unit: str
    text: str
    span: tuple[int, int]
    pattern: re.Pattern[str]

    @property
    def title(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def iter_values(self, lines: Sequence[str]) -> Iterator[tuple[int, float]]:
        """Yield the index of each of `lines` that has the field, with its value."""
        for index, match in enumerate(map(self.pattern.search, lines)):
            if match:
                yield index, int(match[1], 16) if "x" in match[1].lower() else float(match[1])


def list_number_fields(line: str) -> list[NumberField]:
    """Return the fields of the plain `line`. Each is identified by the nearest words before it."""
    numbers = list(_NUMBER_PATTERN.finditer(line))[: _MAX_FIELD_COUNT + 1]
    bounds = [0, *(bound for number in numbers for bound in number.span()), len(line)]
    literals = [line[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True)]
    fields = []
    for index, number in enumerate(numbers[:_MAX_FIELD_COUNT]):
        first = next((i for i in range(index, -1, -1) if _LETTER.search(literals[i])), None)
        if first is None:
            label_pattern, first = r"^\s*+" + _escape_literal(literals[0]), 0
            name, suffix = f"number {index + 1}", _escape_literal(literals[index + 1][:40])
        else:
            label_pattern, name = _parse_label(literals[first], is_line_start=first == 0)
            name, suffix = name + (f", number {index - first + 1}" if index > first else ""), ""
        if _LOG_LEVEL.fullmatch(literals[first]):
            name = f"number {index + 1}"
        prefix = _NUMBER.join(
            [label_pattern, *map(_escape_literal, literals[first + 1 : index + 1])]
        )
        unit = _UNIT.match(literals[index + 1])
        pattern = re.compile(f"{prefix}({_NUMBER}){suffix}")
        fields.append(NumberField(name, unit[1] if unit else "", number[0], number.span(), pattern))
    return fields


def _parse_label(literal: str, is_line_start: bool) -> tuple[str, str]:
    """Return the pattern and the name of the label in `literal`, omitting words that may vary."""
    if key := _KEY.search(literal):
        return _escape_label(key[0], [r"[\w.]"]), key[0].strip(_PUNCTUATION)
    label = next(
        part for part in reversed(re.split(r"(?<=[,;|])", literal)) if _LETTER.search(part)
    )
    label = literal[literal.rindex(label) :]
    unit = None if is_line_start or label != literal else _UNIT.match(label)
    name = label[unit.end() if unit else 0 :].strip(_PUNCTUATION) or label.strip(_PUNCTUATION)
    # "time: 5" must not match in "decode time: 5".
    is_word = _LETTER.match(label.lstrip())
    return _escape_label(
        label.lstrip(), [_LETTER.pattern, f"{_LETTER.pattern} "] if is_word else []
    ), name


def _escape_label(label: str, excluded_prefixes: Sequence[str]) -> str:
    """The lookbehinds follow the first word, as a pattern that starts with a literal is faster."""
    word = label.split()[0]
    lookbehinds = "".join(f"(?<!{prefix}{re.escape(word)})" for prefix in excluded_prefixes)
    return rf"{re.escape(word)}{lookbehinds}\s*+{_escape_literal(label[len(word) :].lstrip())}"


def _escape_literal(literal: str) -> str:
    """Return a pattern for `literal` with any padding, since numbers are often right-aligned."""
    words = "".join(re.escape(word) + r"\s*+" for word in literal.split())
    return r"\s*+" * literal[:1].isspace() + words
