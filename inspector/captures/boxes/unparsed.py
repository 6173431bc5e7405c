"""Detection of log lines that look like detection results but that no reader parsed."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import lru_cache

from inspector.captures.boxes.template import FIELD
from inspector.captures.text.terminal import iterate_line_chunks, normalize_log
from inspector.core.frame import UnparsedLines

Span = tuple[int, int]
"""Byte offsets into a log: from the newline before one line to the newline after another."""

_CHUNK_BYTES = 1 << 20
_MAX_LINE_BYTES = 1000
_ZERO_DIGITS = bytes.maketrans(b"123456789", b"0" * 9)

# These patterns match lower-case text in which every digit is 0.
_METADATA = re.compile(
    r"^\s*\[[\s0.:,]+\]"  # an uptime prefix
    r"|\b0+(?:\.0+){2,}(?::0+)?"  # an IP address or a version
    r"|\b0+([:/-])0+\1[0.]+"  # a time or a date
    r"|\b0x[0a-f]{3,}\b|\b(?:[0a-f]{2}:){5}[0a-f]{2}\b"  # a memory address or a MAC address
    r"|(?<![0.])[0.]++\s*(?:[mun]?s|sec|[kmg]?i?b|bytes?|[kmg]?hz|fps|cycles|ticks|dbm?|m?[va])\b"
)
_NUMBER = re.compile(r"(?<![a-z0.])0+(?:\.0+)?|(?<=0x)0+")
_WORD = re.compile(r"[a-z]+")
_COORDINATE_KEY = re.compile(
    r"(?<![a-z])([xy](?:0|_?min|_?max)?|c[xy]|[wh]|width|height|left|top|right|bottom)"
    r"[\"']?\s*[=: ]\s*-?0"
)
_SCORE_KEY = re.compile(r"(?<![a-z])(?:score|conf|confidence|prob|probability|cls)\W{1,4}0")
_SCORE_VALUE = re.compile(r"(?<![\w.])0\.0+(?![0.])|0\s?%")
_COORDINATE_LIST = re.compile(r"(?<![\w.])0[0.]*+(?:(?:[^\w\n]|x|to|size){1,8}0[0.]*+){3}")
_BOX_PREFIX = re.compile(r"box cls=|detection box|\[ x:|\[category:|bbox\W{1,4}0")
_ZERO_COUNT = re.compile(
    rb"(?i)(?:(?<![\w.])(?:0|no) %(noun)b(?: found| detected)?|\b%(noun)b(?: found)? ?[=:] ?0)\W*$"
    % {b"noun": rb"(?:objects?|detections?|boxes|faces?|persons?|people)"}
)
_RESULT_WORDS = frozenset(
    """
    bbox box boxes class cls conf confidence det detect detected detection detections face label
    obj object objects person pred prediction prob rect result results score target
    """.split()  # noqa: SIM905
)
SETTING_WORDS = frozenset(
    """
    acc accelerometer gyr gyroscope magnetometer quat quaternion rpy
    accel anchor anchors arena awb calib calibration config cpu crop dims display fb gain gains
    gyro heap histogram imu init input iou latency layer lcd letterbox load loaded mean mem
    memory model pad padding perf pool profile quant resize resolution roi scale screen sensor
    shape stack stats std stride strides temp tensor thr thresh threshold time times timing
    touch version viewport window
    """.split()  # noqa: SIM905
)


class _LineKind(Enum):
    UNRELATED = auto()
    BOX = auto()
    COUNT = auto()


def subtract_spans(spans: Iterable[Span], excluded: Iterable[Span]) -> Iterator[Span]:
    """Yield the parts of the ascending `spans` that lie outside every `excluded` span."""
    pending = sorted(excluded, reverse=True)
    for start, end in spans:
        while pending and pending[-1][0] < end:
            if start < pending[-1][0]:
                yield start, pending[-1][0]
            start = max(start, pending[-1][1])
            if start > end:
                break
            pending.pop()
        if start < end:
            yield start, end


def find_unparsed_lines(
    text: bytes,
    spans: Iterable[Span],
    file_name: str,
    template: str | None = None,
    line_offset: int = 0,
) -> Iterator[tuple[int, UnparsedLines]]:
    """Yield the result-like lines of each ascending span, with the byte offset of the first.

    `text` comes from `terminal.normalize_log`, and `line_offset` counts the lines before it.
    `template` is the profile's `box_line`: a line with most of its words is a damaged box line.
    """
    template_words = frozenset(_WORD.findall(FIELD.sub(" ", template or "").lower()))
    counted_offset, line_number = 0, line_offset
    for span in spans:
        matches = _find_result_lines(text, span, template_words)
        if (first := next(matches, None)) is None:
            continue
        offset, kind = first
        line_count, has_box = 1, kind is _LineKind.BOX
        for _, kind in matches:
            line_count += 1
            has_box |= kind is _LineKind.BOX
        line_number += text.count(b"\n", counted_offset, offset)
        counted_offset = offset
        yield offset, UnparsedLines(file_name, line_number, line_count, not has_box)


def find_unparsed_text(
    content: bytes, file_name: str, line_offset: int = 0
) -> UnparsedLines | None:
    """Return the result-like lines in raw `content`, which follows `line_offset` lines."""
    text = normalize_log(content)
    groups = find_unparsed_lines(text, [(0, len(text))], file_name, None, line_offset)
    return next((lines for _, lines in groups), None)


def find_unparsed_offset(content: bytes) -> int | None:
    """Return the byte offset of the first box-like line in raw `content`."""
    for start, end in iterate_line_chunks(content, 0, len(content)):
        text = normalize_log(content[start:end])
        for offset, kind in _find_result_lines(text, (0, len(text)), frozenset()):
            if kind is _LineKind.BOX:
                previous_lines = content[start:end].splitlines(True)[: text.count(b"\n", 1, offset)]
                return start + sum(map(len, previous_lines))
    return None


def _find_result_lines(
    text: bytes, span: Span, template_words: frozenset[str]
) -> Iterator[tuple[int, _LineKind]]:
    """A log repeats a few formats with other digits, so each format is classified only once."""
    start, end = span
    while start < end:
        stop = text.find(b"\n", start + _CHUNK_BYTES, end)
        stop = end if stop < 0 else stop
        lines = text[start:stop].translate(_ZERO_DIGITS).split(b"\n")
        kinds = {
            line: kind
            for line in set(lines)
            if 0 < len(line) <= _MAX_LINE_BYTES
            and (kind := _classify_line(line, template_words)) is not _LineKind.UNRELATED
        }
        for line in lines if kinds else ():
            line_kind = kinds.get(line)
            if line_kind is _LineKind.BOX or (
                line_kind is _LineKind.COUNT and _ZERO_COUNT.search(text, start, start + len(line))
            ):
                yield start, line_kind
            start += len(line) + 1
        start = stop


def is_box_like(line: str) -> bool:
    """Return whether the normalized `line` looks like a box, judged by its text alone."""
    zeroed_line = line.encode()[:_MAX_LINE_BYTES].translate(_ZERO_DIGITS)
    return _classify_line(zeroed_line, frozenset()) is _LineKind.BOX


@lru_cache(maxsize=4096)
def _classify_line(zeroed_line: bytes, template_words: frozenset[str]) -> _LineKind:
    line = zeroed_line.decode(errors="replace").lower()
    if _BOX_PREFIX.search(line):
        return _LineKind.BOX
    words = set(_WORD.findall(line))
    is_setting = not words.isdisjoint(SETTING_WORDS)
    line = _METADATA.sub(" _ ", line)
    key_count, number_count = len(_COORDINATE_KEY.findall(line)), len(_NUMBER.findall(line))
    has_list, has_score_key = bool(_COORDINATE_LIST.search(line)), bool(_SCORE_KEY.search(line))
    has_score = has_score_key or bool(_SCORE_VALUE.search(line))
    has_result_word = not words.isdisjoint(_RESULT_WORDS)
    if has_score_key and key_count >= 4:
        return _LineKind.BOX
    if is_setting:
        return _LineKind.UNRELATED
    if (
        key_count >= 4
        or (key_count >= 2 and has_score and has_result_word)
        or (has_list and (has_result_word or (has_score and 5 <= number_count <= 8)))
        or (has_score and has_result_word and number_count >= 5)
        or (number_count and len(words & template_words) > max(len(template_words) / 2, 1))
    ):
        return _LineKind.BOX
    return _LineKind.COUNT if _ZERO_COUNT.search(zeroed_line) else _LineKind.UNRELATED
