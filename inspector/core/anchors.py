"""Parsing anchors and SSD priors from the text that training tools print."""

import re
from contextlib import suppress

from inspector.core.documents import find_value, load_document
from inspector.core.errors import ProfileError

Anchors = tuple[tuple[tuple[float, float], ...], ...]

_NUMBER_PATTERN = r"(?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NON_DATA_PATTERN = re.compile(
    r"(?:#|//).*"  # comments
    r"|/\*(?s:.*?)\*/"
    r"|(?<=\w)\[[^\]\n]*\](?=[\[\]\d ]*=)"  # the length of a C array
    r"|\b(?:device|dtype|shape)\s*=\s*(?:\([^)]*\)|[^,)]*)"  # suffixes of torch and numpy reprs
)


def parse_anchors(text: str) -> Anchors:
    """Return (width, height) pairs, grouped by grid if `text` groups them.

    The formats are YAML, JSON and Python literals (a list, or any document with an `anchors` key),
    Darknet's `anchors = 12,18, 37,49`, printed tensors and C arrays. Ungrouped text gives one
    group, which a head with several grids divides among them, finest grid first.
    """
    groups = _parse_grids(text)
    numbers = [number for group in groups for number in group]
    if not numbers or len(numbers) % 2 or min(numbers) <= 0:
        raise ProfileError(
            f"Anchors are pairs of positive numbers, but this text holds {len(numbers)} numbers; "
            "paste them as width, height, width, height."
        )
    if any(len(group) % 2 for group in groups):
        groups = [numbers]
    return tuple(tuple(zip(group[::2], group[1::2], strict=True)) for group in groups)


def parse_priors(text: str) -> list[list[float]]:
    """Return SSD priors: centre y, centre x, height and width for each anchor."""
    numbers = _find_numbers(_NON_DATA_PATTERN.sub("", text))
    if not numbers or len(numbers) % 4:
        raise ProfileError(
            f"Each prior has four numbers (y, x, height, width), but the file holds {len(numbers)} "
            "numbers; export them again."
        )
    return [numbers[start : start + 4] for start in range(0, len(numbers), 4)]


def _parse_grids(text: str) -> list[list[float]]:
    """Return the numbers of each grid."""
    with suppress(ProfileError, RecursionError):  # Darknet, C and printed tensors are not YAML
        document = load_document(text, "The anchor text")
        anchors = find_value(document, "anchors") or document
        if isinstance(anchors, list | tuple):
            return _group_numbers(anchors)
        if anchors is not document:
            text = str(anchors)
    return _scan_printed_array(text)


def _group_numbers(node: object) -> list[list[float]]:
    """Return the grids in nested lists. A list of numbers, or a list of pairs, is one grid."""
    if not isinstance(node, list | tuple):
        return _scan_printed_array(str(node))
    groups = [group for child in node for group in _group_numbers(child)]
    if all(_is_scalar(child) or _is_pair(child) for child in node):
        return [[number for group in groups for number in group]] if groups else []
    return groups


def _is_scalar(node: object) -> bool:
    return not isinstance(node, list | tuple) and len(_find_numbers(str(node))) <= 2


def _is_pair(node: object) -> bool:
    return isinstance(node, list | tuple) and len(node) == 2 and all(map(_is_scalar, node))


def _scan_printed_array(text: str) -> list[list[float]]:
    text = _NON_DATA_PATTERN.sub("", text)
    if darknet_match := re.search(r"(?im)^\s*anchors\s*=([-\d\s.,]+)$", text):
        text = darknet_match[1]
    # Brackets around one pair delimit only that pair; the enclosing brackets delimit a grid.
    text = re.sub(r"[\[({]([^\[\](){}]*)[\])}]", _strip_pair_brackets, text)
    return [numbers for part in re.split(r"[\[\](){}]", text) if (numbers := _find_numbers(part))]


def _strip_pair_brackets(match: re.Match[str]) -> str:
    return f" {match[1]} " if len(_find_numbers(match[1])) == 2 else match[0]


def _find_numbers(text: str) -> list[float]:
    return [float(number) for number in re.findall(_NUMBER_PATTERN, text)]
