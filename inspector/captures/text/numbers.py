"""Vectorized parsing of the numbers in a block of text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from inspector.core import limits
from inspector.core.tensor import Array

NumberStyle = Literal["hex", "decimal", "float", "unsure"]

_CHUNK_BYTES = 1 << 18
"""Small enough that the passes over it stay in the processor's cache."""
_MAX_DIGIT_COUNT = 16
_SEPARATORS = b",;:/|\t[]{}()\"'"
_TO_SPACES = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))
_DIGIT_VALUES = np.full(256, 255, np.uint8)
_DIGIT_VALUES[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_REPEATS = re.compile(rb"(\{[^{}<]*+\}|(?<![-\w.])[-\w.]++) <repeats (\d{1,10}) times>")
_DECIMAL_COMMA = re.compile(rb",(?:0\d|\d{4})")
_TWO_COMMAS = re.compile(rb",[-\d]*+,|, ")


class NumberParseError(Exception):
    """Text that is not a valid number list. The message completes "the dump ..."."""


@dataclass(frozen=True, eq=False)
class ParsedNumbers:
    """`row_lengths` counts each line's values. With `word_bytes`, `values` are the words' bytes."""

    values: Array
    row_lengths: Array
    word_bytes: int = 0


def normalize_separators(text: bytes) -> bytes:
    """Expand GDB's repeats, and replace decimal commas by points and separators by spaces."""
    for _ in range(8):
        if b"<repeats" not in text:
            break
        total = sum(int(match[2]) * (match[1].count(b",") + 1) for match in _REPEATS.finditer(text))
        limits.TENSOR_VALUES.check(total, "A printed array")
        limits.FILE_BYTES.check(
            sum(int(match[2]) * len(match[1]) for match in _REPEATS.finditer(text)),
            "A printed array",
        )
        text = _REPEATS.sub(lambda match: (match[1].strip(b"{}") + b",") * int(match[2]), text)
    if b"(" in text and b"-" not in text:  # a spreadsheet's accounting format
        text = re.sub(rb"\((\d[\d.]*+)\)", rb"-\1", text)
    head = text[:_CHUNK_BYTES]
    if b"," in head and b"." not in head and (b'","' in head or not _TWO_COMMAS.search(head)):
        unprefixed = not head.translate(None, b"0123456789,;-+eE\"' \t\n")
        if unprefixed and _DECIMAL_COMMA.search(head):
            text = text.replace(b'","', b" ").replace(b",", b".")
    return text.translate(_TO_SPACES)


def detect_style(text: bytes) -> NumberStyle:
    """Return the style; `unsure` if all tokens are decimal digits of one even width."""
    has_sign = b"-" in text or b"+" in text
    if has_sign and not any(mark in text for mark in b".nNeExX"):  # a byte is found fast
        return "decimal"
    others = text.translate(None, b"0123456789 \n").lower()
    if b"." in others or b"n" in others or (b"e-" in others and b"x" not in others):
        return "float"
    if has_sign:
        return "hex" if b"x" in others else "decimal"
    if others:
        return "hex"
    words = text[:_CHUNK_BYTES].split()[:-1] or text.split()
    widths = {len(word) for word in words}
    if len(widths) != 1 or widths.pop() % 2:
        return "decimal"
    return "hex" if any(len(word) > 3 or word.startswith(b"0") for word in words) else "unsure"


def parse_numbers(text: bytes, style: NumberStyle) -> ParsedNumbers:
    """Parse a result of `normalize_separators` that has a newline before each line."""
    if style == "float":
        return _parse_floats(text)
    if style == "hex":
        return _parse_hex(text)
    values, _, row_lengths = parse_integers(text, 10)
    return ParsedNumbers(values, row_lengths)


def _iterate_chunks(text: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(text):
        separator = re.compile(rb"[ \n]").search(text, start + _CHUNK_BYTES)
        end = separator.start() if separator else len(text)
        yield text[start:end]
        start = end


def _tokenize_chunk(chunk: bytes) -> tuple[Array, Array, Array, Array]:
    """Return the bytes, each token's start and end, and the token count before each newline."""
    codes = np.frombuffer(b"".join((b" " * _MAX_DIGIT_COUNT, chunk, b" ")), np.uint8)
    is_token = codes > 32
    edges = np.flatnonzero(is_token[1:] != is_token[:-1])
    starts, ends = edges[::2] + 1, edges[1::2] + 1
    return codes, starts, ends, np.searchsorted(starts, np.flatnonzero(codes == 10))


def _compute_row_lengths(breaks: list[Array], counts: list[int]) -> Array:
    offsets = np.cumsum([0, *counts])
    indices = [chunk_values + offset for chunk_values, offset in zip(breaks, offsets, strict=False)]
    return np.diff(np.concatenate([*indices, offsets[-1:]]))


def _create_parse_error(chunk: bytes, valid: bytes) -> NumberParseError:
    word = next((word for word in chunk.split() if not re.fullmatch(valid, word)), b"")
    return NumberParseError(f"has {word.decode(errors='replace')!r:.40} among its numbers")


def parse_integers(text: bytes, radix: int) -> tuple[Array, Array, Array]:
    """Return the values in the smallest dtype, their digit counts, and the row lengths."""
    values, widths, breaks = [], [], []
    for chunk in _iterate_chunks(text):
        codes, starts, ends, newline_indices = _tokenize_chunk(chunk)
        breaks.append(newline_indices)
        first = codes.take(starts)
        negative = first == ord("-")
        starts += negative | (first == ord("+"))
        if radix == 16 and (b"x" in chunk or b"X" in chunk):
            second = codes.take(starts + 1, mode="clip")
            prefixed = (codes[starts] == ord("0")) & (second | 32 == ord("x"))
            bare = ~prefixed & ((codes[starts] != ord("0")) | (ends - starts > 1))  # %#x prints 0
            if bare.any():
                raise _create_parse_error(chunk, rb"0|0[xX][0-9a-fA-F]+")
            starts += 2 * prefixed
        width = ends - starts
        max_width = int(width.max(initial=0))
        width = width.astype(np.uint8)
        dtype = np.int16 if max_width < 4 else np.int32 if max_width < 8 else np.int64
        total: Array = np.zeros(len(starts), dtype)
        is_invalid = max_width > _MAX_DIGIT_COUNT or not width.all()
        ends -= _MAX_DIGIT_COUNT
        for digit_index in range(0 if is_invalid else max_width, 0, -1):
            chars = codes[_MAX_DIGIT_COUNT - digit_index :].take(ends)
            digits = (chars - 48 if radix <= 10 else _DIGIT_VALUES.take(chars)) * (
                width >= digit_index
            )
            is_invalid |= bool(digits.max() >= radix)
            total *= radix
            total += digits
        if is_invalid:
            raise _create_parse_error(
                chunk, rb"[-+]?\d{1,16}" if radix < 16 else rb"(0x)?[\da-fA-F]{1,16}"
            )
        total *= 1 - 2 * negative.view(np.int8)
        values.append(_cast_to_smallest_dtype(total))
        widths.append(width)
    row_lengths = _compute_row_lengths(breaks, [len(chunk_values) for chunk_values in values])
    return np.concatenate(values), np.concatenate(widths), row_lengths


def _cast_to_smallest_dtype(values: Array) -> Array:
    low, high = values.min(initial=0), values.max(initial=0)
    if low >= -128 and high < 128:
        return values.astype(np.int8)
    return values.astype(np.int16) if low >= -32768 and high < 32768 else values


def _parse_floats(text: bytes) -> ParsedNumbers:
    values, breaks = [], []
    for chunk in _iterate_chunks(text):
        breaks.append(_tokenize_chunk(chunk)[3])
        words = re.sub(rb"(?<=[\d.])[fF]", b"", chunk) if b"f" in chunk.lower() else chunk
        try:
            with np.errstate(over="ignore"):
                values.append(np.array(list(map(float, words.split()))).astype(np.float32))
        except ValueError:
            raise _create_parse_error(chunk, rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?f?") from None
    return ParsedNumbers(
        np.concatenate(values),
        _compute_row_lengths(breaks, [len(chunk_values) for chunk_values in values]),
    )


def _parse_hex(text: bytes) -> ParsedNumbers:
    first = text[:_CHUNK_BYTES].split(maxsplit=1)[0]
    digits = len(first.lower().removeprefix(b"0x"))
    if digits > 8 and (digits != 16 or first[1:2] not in b"xX") and _is_unbroken(text, digits):
        return _parse_unbroken_hex(text)
    if digits == 2 and (pairs := _parse_hex_pairs(text)):
        return pairs
    values, widths, row_lengths = parse_integers(text, 16)
    max_width = int(widths.max())
    if max_width <= 2:
        return ParsedNumbers(values.astype(np.uint8), row_lengths, 1)
    is_byte = widths <= 2
    if max_width in (4, 8, 16) and is_byte[:-1].any():
        # printf's %x shows a negative byte with all the ones of an int before it.
        ones = (1 << 4 * max_width) - 128 if max_width < 16 else -128
        if (is_byte | (values.astype(np.int64) & ones == ones)).all():
            return ParsedNumbers(values.astype(np.uint8), row_lengths, 1)
    if max_width in (5, 6):  # pixels, packed as 0xRRGGBB
        return ParsedNumbers(values, row_lengths)
    prefixed = b"x" in text[:_CHUNK_BYTES].lower()
    if max_width not in (4, 8, 16) or (
        not prefixed and 2 * (widths == max_width).sum() < len(widths)
    ):
        raise NumberParseError("mixes hex and decimal digits, or has values that ran together")
    memory = values.astype(f"<u{max_width // 2}").view(np.uint8)
    row_lengths = row_lengths * (max_width // 2)
    if (
        not prefixed
        and (widths[:-1] == max_width).all()
        and (missing_bytes := (max_width - widths[-1]) // 2)
    ):
        memory = memory[: -int(missing_bytes)]  # xxd's last word may be a part of one
        row_lengths[np.flatnonzero(row_lengths)[-1]] -= missing_bytes
    return ParsedNumbers(memory, row_lengths, max_width // 2)


def _parse_hex_pairs(text: bytes) -> ParsedNumbers | None:
    """Parse two digits per byte, the most common format, with the fast `bytes.fromhex`."""
    try:
        memory = bytes.fromhex(text.decode("latin-1"))
    except ValueError:
        return None
    breaks, counts = [], []
    for chunk in _iterate_chunks(text):
        codes = np.frombuffer(chunk, np.uint8)
        starts = (codes[1:] > 32) & (codes[:-1] <= 32)
        counts.append(int(np.count_nonzero(starts)))
        breaks.append(np.searchsorted(np.flatnonzero(starts), np.flatnonzero(codes == 10)))
    if sum(counts) != len(memory):
        return None
    return ParsedNumbers(np.frombuffer(memory, np.uint8), _compute_row_lengths(breaks, counts), 1)


def _is_unbroken(text: bytes, digits: int) -> bool:
    """Return whether a long digit run is bytes. Several 64-bit tokens on a line are words."""
    return digits != 16 or len(text.lstrip()[:40].split(b"\n")[0].split()) == 1


def _parse_unbroken_hex(text: bytes) -> ParsedNumbers:
    digits = text.replace(b" ", b"").replace(b"0x", b"")
    breaks = np.flatnonzero(np.frombuffer(digits, np.uint8) == 10)
    row_lengths = np.diff(breaks, append=len(digits)) - 1
    try:
        memory = bytes.fromhex(digits.replace(b"\n", b"").decode("latin-1"))
    except ValueError:
        raise NumberParseError(
            "has an odd number of hex digits, or other characters among them"
        ) from None
    return ParsedNumbers(
        np.frombuffer(memory, np.uint8), np.diff(np.cumsum(row_lengths) // 2, prepend=0), 1
    )
