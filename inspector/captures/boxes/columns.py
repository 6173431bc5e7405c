"""The numeric columns and the class name of a box layout, with the fields that their keys state."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

from inspector.captures.boxes.layouts import BoxLayout
from inspector.captures.boxes.tokens import BOX_WORDS, FIELDS_BY_NAME, UNIT_WORDS, Token, TokenKind

_MAX_CLASS_INDEX = 2000


@dataclass(frozen=True)
class Column:
    """The number at `token_index` of each record, inside `depth` brackets.

    `field` is what its key states, or None. It `is_anonymous` if it has no key at all.
    """

    token_index: int
    values: tuple[float, ...]
    field: str | None
    is_anonymous: bool
    is_integer: bool
    depth: int

    @property
    def has_decimals(self) -> bool:
        return not self.is_integer

    @property
    def is_fraction(self) -> bool:
        return self.has_decimals and max(map(abs, self.values)) <= 1.5

    @property
    def is_class_like(self) -> bool:
        return all(value.is_integer() and 0 <= value <= _MAX_CLASS_INDEX for value in self.values)

    @property
    def is_index_like(self) -> bool:
        """Whether most values count up by one or restart at 0 or 1. A line may be lost."""
        base = min(*self.values, 1)
        errors = sum(second not in (base, first + 1) for first, second in pairwise(self.values))
        return base in self.values and base >= 0 and 4 * errors <= len(self.values)


@dataclass(frozen=True)
class LabelPosition:
    """The class name is the text token at `token_index`, after the constant `prefix`."""

    token_index: int
    prefix: str


def list_columns(layout: BoxLayout) -> list[Column]:
    tokens = layout.records[0].tokens
    columns: list[Column] = []
    stated_fields, depth = _read_header_fields(layout), 0
    keys: list[Token] = []
    for index, token in enumerate(tokens):
        if token.kind is TokenKind.SYMBOL:
            depth += (token.text in "[({") - (token.text in "])}")
        elif token.kind is not TokenKind.NUMBER:
            if not re.fullmatch(r"np|(float|u?int)\d*|array|tensor", token.text):
                keys.append(token)
        else:
            before = "".join(other.text for other in tokens[max(index - 1, 0) : index])
            after = "".join(other.name for other in tokens[index + 1 : index + 2])
            if _is_size_separator(tokens, index - 1):
                stated_fields = ["h"] if columns[-1].field == "w" else []
            elif keys:
                stated_fields = _read_key_fields(keys, tokens[index:])
            field = stated_fields.pop(0) if stated_fields else None
            if after == "%" and field in (None, "score", "class"):
                field = "percent"
            elif after in UNIT_WORDS:
                field = "time" if field == "time" or not columns else "number"
            elif field is None and _is_size_separator(tokens, index + 1):
                field = "w"
            elif (
                field is None
                and (not columns or (before, after) == ("[", "]"))
                and _is_index(keys, before, after)
            ):
                field = "index"
            texts = [record.tokens[index].text for record in layout.records]
            is_integer = all(re.fullmatch(r"-?\d+", text) for text in texts)
            has_key = before in ("=", ":") and bool(keys) and keys[-1].name not in BOX_WORDS
            values = tuple(map(float, texts))
            columns.append(Column(index, values, field, not (has_key or field), is_integer, depth))
            keys = []
    # In x0, y0, x1, y1 the second corner has the number 1.
    corner = "" if any(column.field in ("x2", "w") for column in columns) else "2"
    return [
        replace(column, field=column.field[0] + corner) if column.field in ("x1", "y1") else column
        for column in columns
    ]


def _is_size_separator(tokens: Sequence[Token], index: int) -> bool:
    """Return whether the token at `index` is the x of "40x60"."""
    if not 0 < index < len(tokens) - 1 or tokens[index].text not in (
        "x",
        "\N{MULTIPLICATION SIGN}",
    ):
        return False
    before, separator, after = tokens[index - 1 : index + 2]
    return (
        before.kind is after.kind is TokenKind.NUMBER
        and separator.has_leading_space == after.has_leading_space
        and not any(token.name == "y" for token in tokens)
    )


def _is_index(keys: Sequence[Token], before: str, after: str) -> bool:
    """Return whether a record's first number is written like "#0", "Box[0]", "obj 0:" or "0)"."""
    has_box_word = bool(keys) and keys[-1].name in BOX_WORDS
    return (
        before == "#"
        or (before, after) in (("[", "]"), ("", ")"), ("", "."))
        or (after == ":" and (has_box_word or not keys))
    )


def _read_key_fields(keys: Sequence[Token], values: Sequence[Token]) -> list[str]:
    """Return the fields that the last of `keys` states, or a list such as "(x,y,w,h)" does."""
    fields = [FIELDS_BY_NAME.get(key.name, "") for key in keys]
    if keys[-1].name == "id" and fields[-2:-1] in (["class"], ["frame"]):
        return fields[-2:-1]
    if fields[-2:-1] == ["cx cy"] and fields[-1] in ("x", "y"):
        return ["c" + fields[-1]]
    for count in (4, 2):
        is_list = len(fields) >= count and all(0 < len(field) <= 2 for field in fields[-count:])
        if is_list and all(t.kind is not TokenKind.KEYWORD for t in values[: 2 * count - 1]):
            return fields[-count:]
    return fields[-1].split()


def _read_header_fields(layout: BoxLayout) -> list[str]:
    """Return the fields that a table header above the first record gives to its numbers."""
    first = layout.records[0]
    header = layout.lines[first.line_index - 1].text if first.line_index else ""
    names = re.findall(r"\w+", header.lower().replace("_", ""))
    cells = [token for token in first.tokens if token.kind is not TokenKind.SYMBOL]
    if len(names) != len(cells) or sum(name in FIELDS_BY_NAME for name in names) < 4:
        return []
    return [
        FIELDS_BY_NAME.get(name, "number")
        for name, cell in zip(names, cells, strict=True)
        if cell.kind is TokenKind.NUMBER
    ]


def find_label(layout: BoxLayout, labels: Sequence[str]) -> LabelPosition | None:
    """Return the text that is one of `labels`, has a key such as "label", or varies."""
    tokens, known = layout.records[0].tokens, {label.casefold() for label in labels}
    candidates = []
    for index, token in enumerate(tokens):
        if token.kind is not TokenKind.TEXT:
            continue
        texts = {record.tokens[index].text for record in layout.records}
        word_columns = zip(*(text.split()[:-1] for text in texts), strict=False)
        common_words = [words[0] for words in takewhile(lambda w: len(set(w)) == 1, word_columns)]
        prefixes = [" ".join(common_words[:count]) for count in range(len(common_words) + 1)]
        key = next((t for t in reversed(tokens[:index]) if t.kind is not TokenKind.SYMBOL), None)
        following = "".join(other.text for other in tokens[index + 1 : index + 3]).lstrip("\"'")
        for prefix in prefixes:
            if any(text[len(prefix) :].strip().casefold() in known for text in texts):
                candidates.append((4, -len(prefix), index, prefix))
        if key and FIELDS_BY_NAME.get(key.name) == "class":
            candidates.append((3, 0, index, ""))
        elif len(texts) > 1:
            candidates.append((2, 0, index, prefixes[-1]))
        elif not known and token.text.isalpha() and len(token.text) > 2:
            is_key = following.startswith(("=", ":", "/", "]")) or following[:1] == "("
            if not is_key or (following[:1] == "(" and tokens[index + 1].has_leading_space):
                candidates.append((1, 0, index, ""))
    return LabelPosition(*max(candidates)[2:]) if candidates else None
