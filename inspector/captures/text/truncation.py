"""Detection of a log that ends in the middle of a number."""

import re

TRUNCATION_CAUSE = (
    "the file ends in the middle of a number, which was dropped (if that number is complete, end "
    "the file with a newline)"
)
_TAIL_BYTES = 2048
_SAMPLE_COUNT = 64
_TOKEN = re.compile(rb"[-+\w.]++")
_PARTIAL_NUMBER = re.compile(rb"[-+]?[\da-fA-FxX.+-]*")
_FIXED_POINT = re.compile(rb"-?\d++(\.\d{2,}+(?:[eE][-+]\d++)?)")


def find_truncated_number(content: bytes) -> int | None:
    """Return the offset of the last number of `content` if it is cut short; else None.

    A complete file need not end in a newline, so that alone is no evidence.
    """
    tail = content[-_TAIL_BYTES:]
    tokens = _TOKEN.findall(tail)[-_SAMPLE_COUNT - 1 :]
    if len(tokens) <= 8 or not tail.endswith(last := tokens.pop()):
        return None
    if not _PARTIAL_NUMBER.fullmatch(last) or last.endswith(b"..."):
        return None
    is_cut = (
        last.endswith((b"-", b"+", b"x"))
        or _is_prefix_of_repeated_value(last, tokens)
        or _has_missing_decimals(last, tokens)
        or _is_in_open_list(content)
    )
    return len(content) - len(last) if is_cut else None


def _is_prefix_of_repeated_value(last: bytes, tokens: list[bytes]) -> bool:
    """Return whether `last` is new and starts most recent values, as -12 does after many -128."""
    recent = tokens[-16:]
    count = max(recent.count(token) * token.startswith(last) for token in recent)
    return last not in tokens and last != b"0" and 3 * count > len(recent)


def _has_missing_decimals(last: bytes, tokens: list[bytes]) -> bool:
    matches = list(map(_FIXED_POINT.fullmatch, tokens[1:]))
    widths = {len(match[1]) if match else 0 for match in matches}
    is_fixed_format = len(widths) == 1 and len(set(tokens)) > 4
    return is_fixed_format and len(b"".join(last.partition(b".")[1:])) < widths.pop()


def _is_in_open_list(content: bytes) -> bool:
    start = max(content.rfind(b"["), content.rfind(b"{"))
    return start >= 0 and not content[start + 1 :].translate(None, b"0123456789+-.,e \t\r\n")
