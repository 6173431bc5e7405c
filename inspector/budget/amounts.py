"""Formatting of sizes, counts and durations."""

import math
from collections.abc import Sequence


def format_rounded(value: float) -> str:
    """Format `value` with three significant digits, or as an integer if it has more."""
    if not value or not math.isfinite(value):
        return f"{value:g}"
    decimal_count = 2 - math.floor(math.log10(abs(float(f"{value:.3g}"))))
    return f"{value:,.{min(max(decimal_count, 0), 6)}f}"


def _format_with_unit(value: float, units: Sequence[tuple[float, str]]) -> str:
    """Format `value` in the largest of `units` (ascending size, name) that does not exceed it."""
    unit_size, unit_name = next((unit for unit in units[::-1] if abs(value) >= unit[0]), units[0])
    is_exact = unit_size == 1 and isinstance(value, int)
    return f"{f'{value:,}' if is_exact else format_rounded(value / unit_size)} {unit_name}".rstrip()


def format_memory(size: int) -> str:
    return _format_with_unit(int(size), ((1, "B"), (2**10, "KiB"), (2**20, "MiB"), (2**30, "GiB")))


def format_data_volume(size: float) -> str:
    return _format_with_unit(round(size), ((1, "B"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB")))


def format_si_count(number: float) -> str:
    return _format_with_unit(round(number), ((1, ""), (1e3, "k"), (1e6, "M"), (1e9, "G")))


def format_duration(seconds: float) -> str:
    units = ((1e-6, "µs"), (1e-3, "ms"), (1.0, "s"), (60, "min"), (3600, "h"), (86400, "days"))
    return _format_with_unit(float(seconds), units) if seconds else "0 s"


def format_percent(fraction: float) -> str:
    return f"{100 * fraction:.{1 if fraction >= 0.001 or not fraction else 3}f} %"


def format_integer(number: float) -> str:
    return f"{number:,.0f}"


def format_name_list(names: Sequence[str], max_count: int = 3) -> str:
    """Join the first `max_count` names, followed by the number omitted."""
    omitted_count = len(names) - max_count
    return ", ".join(names[:max_count]) + (
        f" and {omitted_count:,} more" if omitted_count > 0 else ""
    )
