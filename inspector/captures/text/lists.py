"""Readers for value lists as printf, numpy and C print them, with or without line labels."""

import re
from functools import lru_cache
from itertools import groupby, pairwise

import numpy as np

from inspector.captures.binding.matching import has_tensor_number, is_layer_label
from inspector.captures.text.fragments import DumpFragment, ParseContext, create_damaged_fragment
from inspector.captures.text.numbers import (
    NumberParseError,
    ParsedNumbers,
    detect_style,
    normalize_separators,
    parse_integers,
    parse_numbers,
)
from inspector.core.tensor import Array

_AMBIGUOUS_RADIX = "reads as both hex and decimal (radix = 10 or 16 under [capture] settles which)"
_AMBIGUOUS_BYTE_ORDER = (
    "has one hex word a line, which may be a number or bytes in memory order (0x before a number "
    "settles which, as does xxd -p with its usual width)"
)
_ELIDED = (
    'has "..." in place of most values, as numpy prints above 1,000 of them and ulab above 10 '
    "(numpy.save keeps them all, as does printing .tolist())"
)
_ANNOTATION = re.compile(
    rb", *(?:dtype|shape|device)=.*|\n *(?:dtype|shape)=.*|np\.\w+\(|(?:array|tensor)\("
    rb"(?:'\w',)?"
)
_SAMPLE_BYTES = 1200
_MAX_ROW_BYTES = 1 << 18
_ROW_END = re.compile(rb"[\]})]")
_COLUMNS = re.compile(rb"(?:\n(?:   \d|  [-\d]\d| [-\d]\d\d|-\d{3})*+)++")
_TAG = re.compile(rb"\n[ \t]*+(?:\[([^\]\n]++)\]|(\d++) ->)")
_RESTATED = re.compile(rb"([:=] *+-?\w++) ++\([-+.\w]++\)(?=\n|$)")
TEXT_COLUMN = re.compile(rb"\|.*")
_LABELLED = re.compile(rb"\n(.*)[:=](.*)")
_INDICES = re.compile(rb"(?i)(?<!layer)(?<!node)(?<!op)\[[\d, ]*+\]")
_ZERO_DIGITS = bytes.maketrans(b"123456789", b"0" * 9)
_ONLY_DIGITS = bytes(code if code in b"0123456789\n" else 32 for code in range(256))


def _strip_annotations(block: bytes) -> bytes:
    """Remove the text that numpy and torch print around the values."""
    return _ANNOTATION.sub(b"", block) if b")" in block or b"(" in block else block


def _unwrap_long_line(block: bytes) -> bytes:
    """Rejoin a long line that a terminal wrapped, possibly within a number.

    Printed rows may also have equal lengths, but then they all end in the same kind of character.
    """
    rows = block[:_SAMPLE_BYTES].split(b"\n")[2:-1]
    if len(set(map(len, rows))) != 1 or len({row[-1:] in b" ,;" for row in rows}) != 2:
        return block
    if len(rows) < 4 or len(rows[0]) < 40 or len(set(map(len, block.split(b"\n")[2:-1]))) > 1:
        return block
    return b"\n" + block.replace(b"\n", b"")


def _split_columns(block: bytes) -> bytes:
    """Insert the space that %4d omits before -100, if complete columns show no lost byte."""
    return block.replace(b"-", b" -") if _COLUMNS.fullmatch(block) else block


def read_list(block: bytes, context: ParseContext) -> list[DumpFragment]:
    text, is_elided = (
        normalize_separators(_strip_annotations(_split_columns(_unwrap_long_line(block)))),
        False,
    )
    if b"..." in text:
        text, _, after = text.partition(b"...")
        if after.strip():
            return [create_damaged_fragment(_ELIDED, block)]
        is_elided = True
    if text.isspace():
        return []
    style = detect_style(text)
    if context.radix and style != "float":
        style = "hex" if context.radix == 16 else "decimal"
    elif style == "unsure":
        style = context.style
    try:
        numbers = parse_numbers(text, style)
    except NumberParseError as error:
        return [create_damaged_fragment(str(error), text)]
    fragment = DumpFragment(
        "memory" if numbers.word_bytes else "numbers", numbers.values, numbers.row_lengths
    )
    fragment.is_elided, fragment.damage = is_elided, _AMBIGUOUS_RADIX * (style == "unsure")
    if not numbers.word_bytes:
        fragment.column_count = _count_columns(block, numbers.row_lengths, fragment.size)
    if numbers.word_bytes > 1 and _is_byte_order_ambiguous(text, numbers):
        fragment.damage = _AMBIGUOUS_BYTE_ORDER
    elif numbers.word_bytes > 1:
        fragment.notes = (
            f"The hex was read as little-endian words of {numbers.word_bytes} bytes.",
        )
    return [fragment]


def _count_columns(block: bytes, row_lengths: Array, value_count: int) -> int:
    """Return the length of the innermost bracketed lists, or else of the lines; 0 if it varies."""
    first_row, *other_rows = _ROW_END.split(_strip_annotations(block[:_MAX_ROW_BYTES]), 1)
    if other_rows and 0 < (length := len(normalize_separators(first_row).split())) < value_count:
        return 0 if value_count % length else length
    lengths = row_lengths[row_lengths > 0]
    return int(lengths[0]) if len(lengths) > 1 and lengths.min() == lengths.max() else 0


def _is_byte_order_ambiguous(text: bytes, numbers: ParsedNumbers) -> bool:
    """Return whether the words could also be `xxd -p -c 4` output, in the other byte order."""
    if numbers.row_lengths.max() != numbers.word_bytes or b"x" in text[:_SAMPLE_BYTES].lower():
        return False
    aligned = numbers.values[: numbers.values.size // numbers.word_bytes * numbers.word_bytes]
    words = aligned.view(f"<i{numbers.word_bytes}")
    return bool(((words < -128) | (words > 255)).any())  # or else each holds one 8-bit value


def read_with_text_column(block: bytes, context: ParseContext) -> list[DumpFragment]:
    return read_list(TEXT_COLUMN.sub(b"", block), ParseContext(radix=16))


def read_tagged(block: bytes, context: ParseContext) -> list[DumpFragment]:
    """Read lines that start with a bracketed index or tag, or with `12 ->`."""
    return read_labelled(_TAG.sub(rb"\n\1\2:", block), context)


def is_status_block(block: bytes, min_value_count: int) -> bool:
    """Return whether labelled lines hold no dump. The result is cached, ignoring digits."""
    is_short = len(block) < _SAMPLE_BYTES and b"<repeats" not in block
    return is_short and _has_no_dump(block.translate(_ZERO_DIGITS), min_value_count)


@lru_cache(maxsize=4096)
def _has_no_dump(block: bytes, min_value_count: int) -> bool:
    return not read_labelled(block, ParseContext(min_value_count=min_value_count))


def read_labelled(block: bytes, context: ParseContext) -> list[DumpFragment]:
    """Read `label: values` lines. Labels that differ only in digits form one group."""
    if b")" in block:
        block = _RESTATED.sub(rb"\1", block)  # a value, repeated in hex or dequantized
    lines = _LABELLED.findall(_strip_annotations(block))
    fragments: list[DumpFragment] = []
    start = 0
    for _, same_label in groupby([label.translate(None, b"0123456789 ") for label, _ in lines]):
        group = lines[start : start + len(list(same_label))]
        for fragment in _read_label_group(group, context):
            fragment.line, fragment.end_line = fragment.line + start, start + len(group)
            fragments.append(fragment)
        start += len(group)
    return fragments


def _read_label_group(
    lines: list[tuple[bytes, bytes]], context: ParseContext
) -> list[DumpFragment]:
    body = b"\n" + b"\n".join([values for _, values in lines])
    if len(body) < 40 and _are_too_few(body.translate(_ZERO_DIGITS), context.min_value_count):
        return []
    label = lines[0][0].decode(errors="replace").strip()
    has_several_values = len(normalize_separators(lines[0][1][:200]).split()) > 1
    labels = [label for label, _ in lines]
    is_numbered = is_layer_label(label) or (has_several_values and has_tensor_number(label))
    if is_numbered and len(set(map(_strip_indices, labels))) > 1:
        return _split_by_label(lines, context)
    fragments = read_list(body, context)
    for fragment in fragments:
        fragment.label = _strip_indices(lines[0][0]).decode(errors="replace").strip()
    if len(lines) == 1 and fragments:
        fragments[0].has_open_bracket = body.count(b"{") + body.count(b"[") > (
            body.count(b"}") + body.count(b"]")
        )
    if len(lines) == 1 or not fragments or fragments[0].damage or fragments[0].is_elided:
        return fragments
    return _split_by_index(fragments[0], labels)


@lru_cache(maxsize=4096)
def _are_too_few(values: bytes, min_value_count: int) -> bool:
    return (
        b"<" not in values
        and b"{" not in values
        and len(normalize_separators(values).split()) < min_value_count
    )


def _strip_indices(label: bytes) -> bytes:
    """Return `out1` for `out1[3][7]`. In `layer[3]`, the brackets are part of the name."""
    return _INDICES.sub(b"", label)


def _split_by_label(lines: list[tuple[bytes, bytes]], context: ParseContext) -> list[DumpFragment]:
    """Return separate fragments for each numbered layer, output or frame."""
    fragments, start = [], 0
    for _, same_label in groupby(lines, lambda line: _strip_indices(line[0])):
        group = list(same_label)
        for fragment in _read_label_group(group, context):
            fragment.line, fragment.starts_dump = fragment.line + start, True
            fragments.append(fragment)
        start += len(group)
    return fragments


def _split_by_index(fragment: DumpFragment, labels: list[bytes]) -> list[DumpFragment]:
    """Split by the index in the labels: a skip is data loss, and a decrease a new frame."""
    assert fragment.row_lengths is not None
    try:
        numbers, _, counts = parse_integers(b"\n" + b"\n".join(labels).translate(_ONLY_DIGITS), 10)
    except NumberParseError:
        return [fragment]
    if not counts[0] or (counts != counts[0]).any():
        return [fragment]
    columns = numbers.reshape(len(labels), -1).T.astype(np.int64)
    columns = columns[(columns != columns[:, :1]).any(axis=1)]
    if not len(columns):
        return [fragment]
    is_bracketed = labels[0].rstrip().endswith(b"]")
    index = columns[-1]
    if is_bracketed and len(columns) > 1:
        index = np.zeros(len(labels), np.int64)
        for column in columns[-(labels[0].count(b"[") + labels[0].count(b",")) :]:
            index = index * (column.max() + 1) + column
    steps = np.diff(index)
    is_consecutive = max(steps == fragment.row_lengths[:-1], steps == 1, key=np.count_nonzero)
    if 2 * np.count_nonzero(is_consecutive) < len(steps):
        if is_bracketed:
            fragment.damage = "has indices that skip or are out of order"
        return [fragment]
    return _split_at_restarts(fragment, index, is_consecutive)


def _split_at_restarts(
    source: DumpFragment, index: Array, is_consecutive: Array
) -> list[DumpFragment]:
    assert source.row_lengths is not None
    offsets = np.concatenate([[0], np.cumsum(source.row_lengths)])
    restarts = np.flatnonzero(~is_consecutive & (index[1:] <= index[:-1])) + 1
    fragments = []
    for first, last in pairwise([0, *restarts.tolist(), len(index)]):
        fragment = DumpFragment(
            source.kind, source.values[offsets[first] : offsets[last]], label=source.label
        )
        fragment.column_count = source.column_count
        fragment.line, fragment.notes, fragment.starts_dump = (
            first,
            source.notes,
            first > 0 or index[0] == 0,
        )
        if index[first] > 1 or (last < len(index) and index[last] > 1):
            fragment.suspected_cause = "a line was lost or repeated, as its indices show"
        if not is_consecutive[first : last - 1].all():
            skip = first + int(np.argmin(is_consecutive[first : last - 1]))
            fragment.damage = (
                f"goes from index {index[skip]} to {index[skip + 1]}, so a line was lost"
            )
        fragments.append(fragment)
    return fragments
