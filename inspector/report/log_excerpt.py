"""Extracting a log's messages for a report, without its dumps, which may hold a camera image."""

import re
from collections.abc import Iterable, Iterator

from inspector.captures.text.terminal import convert_to_utf8, is_text, normalize_log
from inspector.case.input_file import InputFile

_TAIL_BYTES = 1 << 18  # even, to keep UTF-16 aligned
_MAX_NUMBER_COUNT = 3
_NAMED_NUMBER = re.compile(r"\b[a-z_]+=-?[\d.]+", re.IGNORECASE)
_NUMBER = re.compile(r"\b(?:0x)?[\da-f]+\b", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d]{3}")
_ENCODED_DATA = re.compile(r"[\w+/=]{24}|\\[\dx]|\[\d+\]\W*[=:]|^@P\d|^\W*(?:0x)?[\da-fA-F]{8}\b")


def extract_log_messages(captures: Iterable[InputFile]) -> Iterator[str]:
    """Yield the message lines from the last `_TAIL_BYTES` of each text capture."""
    for file in captures:
        is_truncated = len(file.content) > _TAIL_BYTES
        if is_text(tail := file.content[-_TAIL_BYTES:]):
            text = normalize_log(convert_to_utf8(tail)).decode(errors="replace")
            lines = text.expandtabs().splitlines()
            yield from filter(_is_message, lines[1 + is_truncated :])


def _is_message(line: str) -> bool:
    """Return whether `line` has a word and at most `_MAX_NUMBER_COUNT` unnamed numbers."""
    words, number_count = _NUMBER.subn(" ", _NAMED_NUMBER.sub(" ", line))
    is_plain_text = line.isprintable() and len(line) < 300 and not _ENCODED_DATA.search(line)
    return is_plain_text and number_count <= _MAX_NUMBER_COUNT and bool(_WORD.search(words))
