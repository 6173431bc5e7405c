"""Timing, memory measurement and the report row that the benchmarks share."""

import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class BenchmarkRow:
    """A measurement's description and result, and optionally the peer's result and the ratio."""

    description: str
    result: str
    peer: str = ""
    ratio: str = ""


def measure_interleaved(*functions: Callable[[], object], rounds: int = 15) -> list[float]:
    """Return each function's median seconds. Calls are interleaved, so load affects all alike."""
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(rounds + 1):
        for function, samples in zip(functions, times, strict=True):
            start = time.perf_counter()
            function()
            samples.append(time.perf_counter() - start)
    return [statistics.median(samples[1:]) for samples in times]


def run_inspector(*arguments: object) -> None:
    """Run the command line in a subprocess. Exit statuses that report a verdict are no error."""
    command = [sys.executable, "-m", "inspector", *map(str, arguments)]
    if subprocess.run(command, stdout=subprocess.DEVNULL).returncode not in (0, 1, 3):
        raise RuntimeError(f"{command} failed")


def measure_peak_megabytes(function: Callable[[], object]) -> float:
    """Return the peak memory that Python and numpy allocate during `function`, in MB."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def format_duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def compare_times(
    description: str, seconds: float, peer_name: str, peer_seconds: float
) -> BenchmarkRow:
    digits = 0 if peer_seconds > 20 * seconds else 1
    ratio = (
        f"{peer_seconds / seconds:,.{digits}f}× as fast"
        if peer_seconds >= seconds
        else f"{seconds / peer_seconds:.2f}× the time"
    )
    return BenchmarkRow(
        description,
        format_duration(seconds),
        f"{peer_name}: {format_duration(peer_seconds)}",
        ratio,
    )
