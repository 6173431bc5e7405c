"""Search of a log excerpt for repeated records that may be boxes in an unknown format."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from inspector.captures.boxes.parser import BoxLogParser
from inspector.captures.boxes.template import TIMESTAMP_PATTERN, UPTIME_PATTERN, parse_timestamp
from inspector.captures.boxes.template_parser import MAX_LIST_LINE_CHARS, parse_box_count
from inspector.captures.boxes.tokens import (
    BOX_WORDS,
    FIELDS_BY_NAME,
    LINE_BREAK,
    UNIT_WORDS,
    Token,
    TokenKind,
    count_numbers,
    get_shape,
    tokenize_line,
)
from inspector.captures.boxes.unparsed import SETTING_WORDS, is_box_like
from inspector.captures.text.terminal import normalize_log

MATRIX_HEADING = "[["
_MAX_TOKENIZED_LINES = 600
_MAX_RECORD_COUNT = 60
_MAX_LAYOUT_COUNT = 3
_MAX_RECORD_LINES = 16
_MAX_RECORD_NUMBERS = 64
_UPTIME = re.compile(rf"^{UPTIME_PATTERN}\s*(?=\S)")
_TIMESTAMP = re.compile(TIMESTAMP_PATTERN)
_ANY_LINE = re.compile("")
# A row of a tensor dump: more consecutive values than a box has, with at most a short label.
_DUMP_ROW = re.compile(r".{0,24}?(?<![\w.])(?:[-+.0-9a-fA-Fx]++[ ,\t]++){11}")
# A row of a matrix as numpy and torch print it. A list of lists on one line is not one.
_MATRIX_ROW = re.compile(
    r"(?:\w+\()?\[?(\[[-+.\de ]+\])\]?\)?|(?:\w+\()?\[?(\[[-+.,\de ]+\]),|(\[[-+.,\de ]+\])\].*"
)
_SCORE_LINE = re.compile(r"[^\d=]{1,60}(?:[01]\.\d+|[\d.]+ ?%)\W*")
_SEPARATORS = (",", ";", "|")
_HEADING_WORD = re.compile(r"(?i)frame|invoke|inference|result|detect|predict")


@dataclass(frozen=True)
class LogLine:
    """`text` has no prefixes, and `timestamp` is the first time or count among them."""

    text: str
    timestamp: float | None


@dataclass(frozen=True)
class BoxRecord:
    """The tokens of one printed box, on the `line_count` lines from `line_index`."""

    tokens: Sequence[Token]
    line_index: int
    line_count: int = 1
    list_heading: Sequence[Token] | None = None
    """The tokens before the first box, if the line holds a list of boxes."""


@dataclass(frozen=True)
class BoxLayout:
    """Records of one shape among `lines`. `is_box_like` if their text alone suggests boxes."""

    records: Sequence[BoxRecord]
    lines: Sequence[LogLine]
    is_box_like: bool

    def find_frame_heading(self) -> str | None:
        """Return the text, up to its first digit, of a line that precedes every run of records."""
        if self.records[0].tokens[0].text == "[" and any(
            MATRIX_HEADING in self.lines[record.line_index].text for record in self.records
        ):
            return MATRIX_HEADING
        ends = {record.line_index + record.line_count for record in self.records}
        starts = {record.line_index for record in self.records} - ends - {0}
        previous_lines = [self.lines[start - 1].text for start in starts]
        headings = {re.split(r"[\d{}]", line)[0].strip() for line in previous_lines}
        if len(headings) != 1 or any(parse_box_count(line) for line in previous_lines):
            return None
        [heading] = headings
        shapes = [
            get_shape(tokenize_line(line.text))
            for line in self.lines
            if _HEADING_WORD.search(heading) and line.text.startswith(heading)
        ]
        return heading if len(shapes) > 1 and len(set(shapes)) == 1 else None


def find_box_layouts(excerpt: bytes) -> list[BoxLayout]:
    """Return the likeliest layouts in `excerpt`; none if a known dialect has boxes in it."""
    lines = _split_lines(excerpt)
    if _has_dialect_boxes(lines):
        return []
    groups: dict[object, list[BoxRecord]] = defaultdict(list)
    for record in _find_records(lines):
        group = groups[record.list_heading is None, get_shape(record.tokens)]
        if len(group) < _MAX_RECORD_COUNT:
            group.append(record)
    layouts = []
    for records in groups.values():
        first = records[0]
        record_lines = lines[first.line_index : first.line_index + first.line_count]
        text = " ".join(line.text for line in record_lines)
        item_text = "".join(" " * token.has_leading_space + token.text for token in first.tokens)
        is_likely = is_box_like(text) or (first.list_heading is not None and is_box_like(item_text))
        is_likely = is_likely and not _is_sensor_like(first.tokens)
        if is_likely or not _has_setting_word(text):
            layouts.append(BoxLayout(records, lines, is_likely))
    layouts.sort(key=_rank_layout, reverse=True)
    return layouts[:_MAX_LAYOUT_COUNT]


def find_line_layout(excerpt: bytes, line_index: int) -> BoxLayout | None:
    """Return the layout of the record on line `line_index` of `excerpt`, however unlikely it is."""
    lines = _split_lines(excerpt)
    index = len(_split_lines(b"\n".join(excerpt.split(b"\n")[: line_index + 1]))) - 1
    records = list(_find_records(lines))
    selected = next((r for r in records if 0 <= index - r.line_index < r.line_count), None)
    if selected is None:
        return None
    shape, is_list = get_shape(selected.tokens), selected.list_heading is not None
    similar = [
        record
        for record in records
        if get_shape(record.tokens) == shape and (record.list_heading is not None) == is_list
    ]
    return BoxLayout(similar[:_MAX_RECORD_COUNT], lines, is_box_like=True)


def _is_sensor_like(tokens: Sequence[Token]) -> bool:
    """Return whether `tokens` are decimal fractions with no known name, as a sensor prints."""
    return tokens[0].text != "[" and not any(
        token.kind is TokenKind.KEYWORD
        or (token.kind is TokenKind.NUMBER and "." not in token.text)
        for token in tokens
    )


def _rank_layout(layout: BoxLayout) -> tuple[bool, bool, int, int]:
    first = layout.records[0]
    is_list = first.list_heading is not None
    return layout.is_box_like, is_list, len(layout.records), count_numbers(first.tokens)


def _split_lines(excerpt: bytes) -> list[LogLine]:
    plain, prefixed = (
        normalize_log(excerpt, keep_prefix).decode(errors="replace").split("\n")
        for keep_prefix in (None, _ANY_LINE)
    )
    lines = []
    for text, prefixed_text in zip(plain, prefixed, strict=True):
        if text := _UPTIME.sub("", text.strip()):
            match = _TIMESTAMP.match(prefixed_text.rstrip().removesuffix(text))
            lines.append(LogLine(text, parse_timestamp(match["time"]) if match else None))
    return lines


def _has_dialect_boxes(lines: Sequence[LogLine]) -> bool:
    parser = BoxLogParser()
    keyword_pattern = re.compile("|".join(map(re.escape, parser.keywords)))
    for line in lines:
        if keyword_pattern.search(line.text):
            for _, part in (*parser.parse_line(line.text)[1], *parser.flush()):
                if "BOX cls=" in line.text or ((boxes := part.load().boxes) and boxes.boxes):
                    return True
    return False


def _has_setting_word(text: str) -> bool:
    return not SETTING_WORDS.isdisjoint(re.findall(r"[a-z]+", text.lower()))


def _find_records(lines: Sequence[LogLine]) -> Iterator[BoxRecord]:
    """Yield the records of one line, of a list on one line, and of several lines."""
    block: list[list[Token]] = []
    block_start = 0
    occurrence_counts: dict[str, int] = defaultdict(int)
    for index, line in enumerate([*lines, LogLine("", None)]):
        tokens = []
        if len(line.text) <= MAX_LIST_LINE_CHARS and not _DUMP_ROW.match(line.text):
            # Frequent lines are sampled, so that they leave the limit to the rare ones.
            line_format = re.sub(r"[-\d.]+", "", line.text)
            occurrence_counts[line_format] += 1
            is_sampled = occurrence_counts[line_format] <= 4 * _MAX_RECORD_COUNT
            if is_sampled and len(occurrence_counts) <= _MAX_TOKENIZED_LINES:
                row = _MATRIX_ROW.fullmatch(line.text)
                tokens = tokenize_line(row[row.lastindex or 0] if row else line.text)
        heading, items = _split_list(tokens)
        is_field_line = not items and _is_field_line(tokens, line.text, bool(block))
        if block and not (is_field_line and _continues_block(block, tokens)):
            yield from _join_block(block, block_start)
            block = []
        if is_field_line:
            block_start = block_start if block else index
            block.append(tokens)
        elif items:
            yield from (BoxRecord(item, index, 1, heading) for item in items)
        elif 4 <= count_numbers(tokens) <= _MAX_RECORD_NUMBERS:
            yield BoxRecord(tokens, index)


def _is_field_line(tokens: Sequence[Token], text: str, is_in_block: bool) -> bool:
    """Return whether a line may be one of several that describe a box."""
    names = {token.name for token in tokens if token.kind is TokenKind.KEYWORD}
    fields = {FIELDS_BY_NAME.get(name) for name in names} - {None}
    number_count = count_numbers(tokens)
    if not tokens or number_count > 4 or names & UNIT_WORDS or fields & {"frame", "time"}:
        return False
    if not names and _SCORE_LINE.fullmatch(text):
        return not _has_setting_word(text)
    if not names:  # an element of an indented JSON array, or its closing bracket
        return is_in_block and get_shape(tokens) in (("0",), ("0", ","), ("]",), ("]", ","))
    if _has_setting_word(text) or parse_box_count(text) is not None:
        return False
    opens_array = tokens[-1].text == "[" and not names.isdisjoint(("bbox", "box", "rect"))
    return bool(fields or opens_array or (number_count and names & {*BOX_WORDS, "pos", "position"}))


def _continues_block(block: Sequence[Sequence[Token]], tokens: Sequence[Token]) -> bool:
    has_word = any(token.kind in (TokenKind.KEYWORD, TokenKind.TEXT) for token in tokens)
    is_repeated = has_word and get_shape(tokens) in map(get_shape, block)
    return len(block) < _MAX_RECORD_LINES and not is_repeated


def _join_block(block: Sequence[Sequence[Token]], line_index: int) -> Iterator[BoxRecord]:
    tokens = [token for line in block for token in (LINE_BREAK, *line)][1:]
    if count_numbers(tokens) >= 4:
        yield BoxRecord(tokens, line_index, len(block))


def _split_list(tokens: Sequence[Token]) -> tuple[Sequence[Token], list[Sequence[Token]]]:
    """Return the heading and the items of a line that lists boxes, or no items."""
    shape = get_shape(tokens)
    bounds = _find_bracketed_items(shape) or _find_repeated_items(shape)
    heading = tokens[: bounds[0][0]] if bounds else ()
    return heading, [tokens[start:end] for start, end in bounds]


@lru_cache(maxsize=256)
def _find_bracketed_items(shape: tuple[str, ...]) -> list[tuple[int, int]]:
    """Return the bounds of the items in the first list of bracketed groups, as in JSON."""
    for list_start in [index for index, text in enumerate(shape) if text == "["][:8]:
        bounds, depth, start = [], 0, list_start + 1
        for index in range(start, len(shape)):
            depth += (shape[index] in "[({") - (shape[index] in "])}")
            if depth < 0 or (depth == 0 and shape[index] in _SEPARATORS):
                bounds.append((start, index))
                start = index + 1
            if depth < 0:
                break
        bounds = [(start, end) for start, end in bounds if end > start]
        items = [shape[start:end] for start, end in bounds]
        if items and all(
            4 <= item.count("0") <= _MAX_RECORD_NUMBERS and item[-1] in "])}" for item in items
        ):
            return bounds
    return []


@lru_cache(maxsize=256)
def _find_repeated_items(shape: tuple[str, ...]) -> list[tuple[int, int]]:
    """Return the bounds of two or more items of equal shape that end the line."""
    end = len(shape)
    while end and shape[end - 1] in _SEPARATORS:
        end -= 1
    for length in range(4, min(end // 2, 80) + 1):
        item = shape[end - length : end]
        if item.count("0") < 4 or item[0] in _SEPARATORS:
            continue
        separator = shape[end - length - 1]
        if set(item) <= {"0", ","} and separator not in (";", "|"):
            continue  # a plain list of numbers repeats with any period
        stride = length + (separator in _SEPARATORS)
        bounds, start = [], end - length
        while start >= 0 and shape[start : start + length] == item:
            bounds.append((start, start + length))
            start -= stride
        if len(bounds) > 1 and shape[: bounds[-1][0]].count("0") < 4:
            return bounds[::-1]
    return []
