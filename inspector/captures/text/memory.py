"""Readers for rows that start with an address, as debuggers and hex dump tools print them."""

import re
from itertools import pairwise

import numpy as np

from inspector.captures.text.fragments import DumpFragment, ParseContext, create_damaged_fragment
from inspector.captures.text.lists import TEXT_COLUMN, read_labelled
from inspector.captures.text.numbers import (
    NumberParseError,
    ParsedNumbers,
    detect_style,
    normalize_separators,
    parse_integers,
    parse_numbers,
)
from inspector.core import limits
from inspector.core.errors import InspectorError
from inspector.core.flash_images import read_record_segments
from inspector.core.tensor import Array

_ROW = re.compile(rb"\n[ \t]*+(?:0[xX])?([0-9a-fA-F]++|\*)(?: <.*?>(?=:))?+(?:[ \t]*+[:=])?+(.*)")
_OD_TEXT = re.compile(rb"(?m)  >.*<$")
_OCTAL_ROWS = re.compile(rb"(?:\n(?:\*|[\da-f]++(?: [0-3][0-7]{2})*+ *+))++")
_ASCII_COLUMN = bytes(code if 32 <= code < 127 else ord(".") for code in range(256))


def read_rows(block: bytes, context: ParseContext) -> list[DumpFragment]:
    """Return one fragment per contiguous address range."""
    rows = _ROW.findall(_OD_TEXT.sub(b"", block) if b"<\n" in block[:200] else block)
    end = None if rows[-1][1].strip() or rows[-1][0] == b"*" else rows.pop()[0]
    repeated_rows: list[int] = []
    if b"\n*" in block:
        star_indices = [index for index, row in enumerate(rows) if row[0] == b"*"]
        repeated_rows = [index - count - 1 for count, index in enumerate(star_indices)]
        rows = [row for row in rows if row[0] != b"*"]
    bodies = [body for _, body in rows]
    text_start = _find_text_column(bodies[0])
    text = b"\n" + b"\n".join([body[:text_start] for body in bodies] if text_start else bodies)
    has_bars = b"|" in text
    text = normalize_separators(TEXT_COLUMN.sub(b"", text) if has_bars else text)
    if text_start and len(rows) > 1 and len(set(map(len, bodies[0][:text_start].split()))) > 1:
        text = text.replace(b" ", b"")  # xxd, with lines that are no whole number of groups
    style = detect_style(text)
    if style == "unsure":  # only GDB and od print decimals beside addresses
        style = "decimal" if bodies[0].startswith((b"\t", b"   ")) and not has_bars else "hex"
    try:
        numbers = _parse_octal(text) if _OCTAL_ROWS.fullmatch(block) else parse_numbers(text, style)
        addresses, value_bytes = _parse_addresses(
            [row[0] for row in rows] + [end] * bool(end), numbers, repeated_rows
        )
    except NumberParseError as error:
        return [create_damaged_fragment(str(error), text)]
    first = block.lstrip()[:40]
    if len(rows) > 1 and numbers.row_lengths[0] > 1 and np.median(np.diff(addresses)) == 1:
        return read_labelled(block, context)  # not addresses, but numbered lines
    is_indexed = re.match(rb"[\da-f]{1,5}\s*[:=]", first) or numbers.values.dtype.kind == "f"
    if not numbers.word_bytes and value_bytes == 1 and is_indexed:
        kind, values = "numbers", numbers.values  # not addresses, but the index of each row
    else:
        kind, values = "memory", _as_memory(numbers, value_bytes, style == "float")
    notes: tuple[str, ...] = ()
    if numbers.word_bytes > 1 and re.match(rb"[\da-f]+: (?! )", first) and not has_bars:
        values, notes = _resolve_byte_order(
            values, numbers, [body[text_start:] for body in bodies if text_start]
        )
    sizes = numbers.row_lengths * (values.size // numbers.values.size)
    fragments = _split_at_address_jumps(values, sizes, addresses, repeated_rows)
    for fragment in fragments:
        fragment.notes = notes
        if kind == "numbers":
            fragment.kind, fragment.starts_dump, fragment.address = (
                "numbers",
                fragment.address == 0,
                None,
            )
        if symbol := re.match(rb"\w+ <([^+>]+)", first):
            fragment.label = symbol[1].decode(errors="replace")
    return fragments


def _parse_octal(text: bytes) -> ParsedNumbers:
    """Parse bytes as `hexdump -b` and `od -b` print them. In decimal, od pads with spaces."""
    if not re.search(rb" (?:[03]|2[6-7]|25[6-7])", text):
        raise NumberParseError("reads as both octal and decimal")
    values, _, rows = parse_integers(text, 8)
    return ParsedNumbers(values.astype(np.uint8), rows, 1)


def _find_text_column(body: bytes) -> int | None:
    """Return the offset of the row's ASCII column, which may look like hex; else None.

    A row may also have a wide gap in its middle, but the text after that gap is longer than the
    byte count before it.
    """
    for gap in re.finditer(rb"(?<=\S)  ", body[:2048]):
        words, rest = body[: gap.start()].split(), body[gap.end() :].strip()
        try:
            ascii_text = bytes.fromhex(b"".join(words).decode("latin-1")).translate(_ASCII_COLUMN)
        except ValueError:
            return None
        continues = re.fullmatch(rb"(?:-?[\da-fA-F]++ *+)*+", rest)
        is_same_text = sorted(ascii_text.replace(b" ", b"")) == sorted(rest.replace(b" ", b""))
        if len(rest) <= len(ascii_text) and (is_same_text or not continues):
            return gap.start()
    return None


def _parse_addresses(
    printed: list[bytes], numbers: ParsedNumbers, repeated_rows: list[int]
) -> tuple[Array, int]:
    """Return the addresses, in the radix that makes most contiguous, and the bytes per value."""
    text = b"\n" + b"\n".join(printed)
    lengths = numbers.row_lengths[: len(printed) - 1]
    value_sizes = (
        (1,) if numbers.word_bytes else (4, 8, 1) if numbers.values.dtype.kind == "f" else (1, 2, 4)
    )
    repeated = [row for row in repeated_rows if row < len(lengths)]
    candidates = []
    for radix in (16, 10, 8):
        try:
            addresses = parse_integers(text, radix)[0].astype(np.int64)
        except NumberParseError:
            break
        for value_bytes in value_sizes:
            spans = np.diff(addresses)
            is_consecutive = spans == lengths * value_bytes
            is_consecutive[repeated] = (
                spans[repeated] % np.maximum(lengths[repeated] * value_bytes, 1) == 0
            )
            consecutive_count = int(np.count_nonzero(is_consecutive))
            candidates.append((consecutive_count, addresses, value_bytes))
        if max(candidate[0] for candidate in candidates) == len(lengths):
            break
    if not candidates or not numbers.values.size:
        raise NumberParseError("has an address that cannot be read")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _as_memory(numbers: ParsedNumbers, value_bytes: int, is_float: bool) -> Array:
    values = numbers.values
    if numbers.word_bytes:
        return values
    return values.astype(f"<{'f' if is_float else 'u'}{value_bytes}").view(np.uint8)


def _resolve_byte_order(
    values: Array, numbers: ParsedNumbers, columns: list[bytes]
) -> tuple[Array, tuple[str, ...]]:
    """Take the byte order from the ASCII column: xxd prints memory order unless given -e."""
    width = numbers.word_bytes
    aligned_size = values.size - values.size % width
    as_printed = np.concatenate(
        [values[:aligned_size].reshape(-1, width)[:, ::-1].ravel(), values[aligned_size:][::-1]]
    )
    start = 0
    for column, size in zip(columns, numbers.row_lengths.tolist(), strict=False):
        little, big = (
            candidate[start : start + size].tobytes().translate(_ASCII_COLUMN).strip()
            == column.strip()
            for candidate in (values, as_printed)
        )
        if little != big:
            return (values if little else as_printed), ()
        start += size
    if width == 2:
        return as_printed, ()
    return values, (f"The hex was read as little-endian words of {width} bytes.",)


def _split_at_address_jumps(
    values: Array, sizes: Array, addresses: Array, repeated_rows: list[int]
) -> list[DumpFragment]:
    """Expand `repeated_rows` up to the next address, and split. An extra address is the end."""
    spans = np.diff(addresses)
    if len(addresses) > len(sizes) and 0 < sizes[-1] - spans[-1] < 8:
        values = values[: spans[-1] - sizes[-1]]  # hexdump fills its last word with zeros
        sizes[-1] = spans[-1]
    end_offsets = np.cumsum(sizes)
    if repeated_rows:
        repeats = [
            row for row in repeated_rows if row < len(spans) and sizes[row] and spans[row] > 0
        ]
        limits.FILE_BYTES.check(
            sum(int(spans[row]) for row in repeats), "A dump with repeated rows"
        )
        parts, cursor = [], 0
        for row in repeats:
            if spans[row] % sizes[row] == 0:
                repeated = np.tile(
                    values[end_offsets[row] - sizes[row] : end_offsets[row]],
                    spans[row] // sizes[row],
                )
                parts += [values[cursor : end_offsets[row]], repeated[sizes[row] :]]
                cursor, sizes[row] = end_offsets[row], spans[row]
        values, end_offsets = np.concatenate([*parts, values[cursor:]]), np.cumsum(sizes)
    jumps = np.flatnonzero(spans[: len(sizes) - 1] != sizes[:-1]) + 1
    return [
        DumpFragment(
            "memory",
            values[end_offsets[first] - sizes[first] : end_offsets[last - 1]],
            address=int(addresses[first]),
            line=first,
        )
        for first, last in pairwise([0, *jumps.tolist(), len(sizes)])
    ]


def read_records(block: bytes, context: ParseContext) -> list[DumpFragment]:
    """Read Intel HEX or S-records, and verify their checksums."""
    try:
        segments = read_record_segments(block, "The dump")
    except InspectorError:
        return [
            create_damaged_fragment("has a record with a wrong length, address or checksum", block)
        ]
    return [
        DumpFragment("memory", np.frombuffer(content, np.uint8), address=address)
        for address, content in segments
    ]
