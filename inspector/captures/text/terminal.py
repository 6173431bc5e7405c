"""Removal of the prefixes, escape codes and line endings that terminals and loggers add."""

import io
import re
from collections.abc import Iterator

import numpy as np

from inspector.core.files import detect_encoding

_SAMPLE_BYTES = 1 << 16
_ENCODING_SAMPLE_BYTES = 1 << 12
_CHUNK_BYTES = 1 << 18
# After all line-end characters, so that a chunk never splits CR LF or LF CR.
_LINE_END = re.compile(rb"[\r\n]++")
_PRINTABLE = bytes([*range(32, 127), *b"\t\n\r\x1b"])
ESCAPE_SEQUENCE = re.compile(
    rb"\x1b(?:\[[0-?]{0,64}+[ -/]{0,2}+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[()][AB0]|[78=>])"
)
"""CSI, OSC and the common short sequences. A stray ESC must not swallow the digit after it."""
_CLOCK = rb"\d\d?:\d\d:\d\d(?:[.,:]\d{1,9}){0,2}(?: ?[AP]M)?"
_DATE = rb"(?:\d{4}[-/.]\d\d[-/.]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\w{3} \w{3} +\d\d?)"
_PREFIXES = (
    rb"\[(?:%b[ T])?%b(?:Z| \d{4})?\]:? ?" % (_DATE, _CLOCK),  # minicom, Tera Term, tio, Zephyr
    rb"(?:%b[ T])?%bZ?(?: ?->| ?>|:| -)?(?: |\t|(?=\n))" % (_DATE, _CLOCK),  # Arduino, PlatformIO
    rb"\[ {0,8}\d{1,9}\.\d{3,6}\] (?=[^\s\[])",  # seconds since boot
    rb"[EWIDV] \([\d:.]{1,16}\) [^:\n]{1,40}: ?",  # ESP-IDF
    rb"<(?:err|wrn|inf|dbg)> [\w.]{1,60}: ?",  # Zephyr
    rb"(?:INFO|DEBUG|TRACE|WARN|ERROR) - ",  # Arm's evaluation kit
    rb"\[(?:INFO|DEBUG|TRACE|WARN|ERROR|INF|DBG|[IDWE])\]:? ?",
    rb"\d\d> ",  # SEGGER's RTT Viewer
    rb"\(gdb\) |uart:~\$ ",
)
# The newline is matched rather than looked for, which lets the search skip ahead to it.
_LINE_PREFIXES = re.compile(rb"\n(?!0x|-|\d++[, ])(?:%b){1,4}+" % b"|".join(_PREFIXES))
CLOCK_PATTERN, DATE_PATTERN = _CLOCK.decode(), _DATE.decode()
PREFIX_PATTERN = b"|".join(_PREFIXES).decode()
_TYPESET = (("\N{MINUS SIGN}", b"-"), ("\N{NO-BREAK SPACE}", b" "))
DROPPED_MESSAGES = re.compile(r"--- (\d+) messages dropped ---")


def is_text(content: bytes) -> bool:
    """Return whether `content` is text. Logs have line noise, and tensors decode in most codecs."""
    step = max(1, len(content) // _SAMPLE_BYTES) | 1
    sample = content[::step]
    if detect_wide_encoding(content):
        sample = sample.replace(b"\0", b"")
    counts = np.bincount(np.frombuffer(sample, np.uint8), minlength=1)
    if 2 * counts.max() > len(sample) and int(counts.argmax()) not in b"0123456789AFf/ \t\r\n-,":
        return False  # memory that still holds its fill pattern
    unprintable_count = len(sample.translate(None, _PRINTABLE))
    if unprintable_count > 0.1 * len(sample):
        # Words in other alphabets are not noise.
        head = content[:_SAMPLE_BYTES].decode("utf-8", "replace")
        invalid_count = sum(
            char == "\ufffd" or (char < " " and char not in "\t\n\r\x1b") for char in head
        )
        return invalid_count <= 0.02 * len(head)
    return bool(sample)


def detect_wide_encoding(content: bytes) -> str | None:
    """Return the codec of a log in UTF-16 or UTF-32, as PowerShell saves it, or else None.

    Other logs are parsed as bytes, since their results are ASCII in every other encoding.
    """
    head = content[:_ENCODING_SAMPLE_BYTES]
    if 8 * head.count(0) <= len(head):  # spares ordinary files the detector's import time
        return None
    encoding = detect_encoding(head)
    return encoding if encoding and encoding.lower().startswith(("utf-16", "utf-32")) else None


def convert_to_utf8(content: bytes) -> bytes:
    """Return `content` as UTF-8 if it has a wide encoding, and otherwise unchanged."""
    encoding = detect_wide_encoding(content)
    return content.decode(encoding, "ignore").encode() if encoding else content


def normalize_log(content: bytes, keep_prefix: re.Pattern[str] | None = None) -> bytes:
    """Return the board's lines, each *preceded* by a newline, with one at the end.

    No line is added or removed, so the count of newlines up to an offset is its line number.
    A line that matches `keep_prefix` keeps its timestamp and logger prefixes.
    """
    # Text pasted from a web page is typeset. In a string from GDB, the same characters are data.
    is_typeset = not content.isascii() and not re.search(rb"\$\d+ = \{*[\"']", content)
    output = io.BytesIO()
    output.write(b"\n")
    for start, end in iterate_line_chunks(content, 0, len(content)):
        chunk = content[start:end].removeprefix(b"" if start else b"\xef\xbb\xbf")
        terminator = b"\n" * (end == len(content))
        output.write(_normalize_chunk(b"\n" + chunk + terminator, is_typeset, keep_prefix)[1:])
    return output.getvalue() if content else b"\n\n"


def iterate_line_chunks(text: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Split `text[start:end]` after line ends, to bound the size of temporary copies."""
    while start < end:
        line_end = _LINE_END.search(text, start + _CHUNK_BYTES, end)
        stop = line_end.end() if line_end else end
        yield start, stop
        start = stop


class LineCounter:
    """Converts offsets in `text` to line numbers, in time proportional to their distance.

    A newline belongs to the line after it, and `line_offset` counts the lines before `text`.
    """

    def __init__(self, text: bytes, line_offset: int = 0) -> None:
        self._text, self._offset, self._line_number = text, 0, line_offset

    def get_line_number(self, offset: int) -> int:
        end = offset + 1
        if end >= self._offset:
            self._line_number += self._text.count(b"\n", self._offset, end)
        else:
            self._line_number -= self._text.count(b"\n", end, self._offset)
        self._offset = end
        return self._line_number


def normalize_line_endings(text: bytes) -> bytes:
    """Return `text` with LF for each CR LF, CR CR LF, LF CR and CR."""
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n")
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\n\r", b"\n").replace(b"\r", b"\n")
    return text


def _normalize_chunk(text: bytes, is_typeset: bool, keep_prefix: re.Pattern[str] | None) -> bytes:
    text = normalize_line_endings(text)
    if b"\x1b" in text:
        text = ESCAPE_SEQUENCE.sub(b"", text)
    if is_typeset:
        for typeset, plain in _TYPESET:
            text = text.replace(typeset.encode(), plain)
    if b"\0" in text:
        text = text.replace(b"\0", b"")
    if keep_prefix is None:
        return _LINE_PREFIXES.sub(b"\n", text)

    def replace_prefix(match: re.Match[bytes]) -> bytes:
        end = text.find(b"\n", match.end())
        line = text[match.start() + 1 : end if end >= 0 else None]
        return match[0] if keep_prefix.search(line.decode(errors="replace")) else b"\n"

    return _LINE_PREFIXES.sub(replace_prefix, text)


def normalize_line(line: str, keep_prefix: re.Pattern[str] | None = None) -> str:
    """Return one live line without terminal prefixes and escape codes."""
    return (
        normalize_log(line.encode(errors="replace"), keep_prefix).decode(errors="replace").strip()
    )
