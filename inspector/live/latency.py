"""Formats a board's frame latencies."""

import numpy as np

from inspector.core.tensor import Array

_UNITS = {"us": (1e3, "ms"), "cycles": (1e6, "M cycles"), "instructions": (1e6, "M instructions")}


def scale_latencies(latencies: Array, unit: str) -> tuple[Array, str]:
    """Return `latencies` converted from `unit` to a display unit, and that unit's name."""
    divisor, name = _UNITS.get(unit, (1.0, unit))
    return latencies / divisor, name


def describe_latency(latencies: Array, unit: str) -> str:
    """Format the mean, standard deviation (jitter) and maximum. NaN values are ignored."""
    finite_latencies = latencies[np.isfinite(latencies)]
    if not finite_latencies.size:
        return "The board sends no frame times"
    mean, jitter, maximum = finite_latencies.mean(), finite_latencies.std(), finite_latencies.max()
    return f"{mean:,.2f} {unit}, jitter {jitter:,.3f}, worst {maximum:,.2f}"
