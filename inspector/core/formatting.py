"""Formatting counts and names for messages."""

from collections.abc import Iterable

_MAX_LISTED_NAME_COUNT = 4


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or plural: "1 box", "1,200 boxes"."""
    plural_suffix = "es" if noun.endswith(("x", "s", "ch")) else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural_suffix}"


def format_names(names: Iterable[str]) -> str:
    """Return a list of bounded length for a repr: "['a', 'b', 'c', 'd', 48 more]"."""
    texts = [f"{name!r:.40}" for name in names]
    if (omitted_count := len(texts) - _MAX_LISTED_NAME_COUNT) > 0:
        texts[_MAX_LISTED_NAME_COUNT:] = [f"{omitted_count:,} more"]
    return f"[{', '.join(texts)}]"
