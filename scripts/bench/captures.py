"""Reading captures"""

import io
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from statistics import median
from timeit import timeit

import numpy as np

from inspector.captures import read_captures
from inspector.captures.images.format_inference import infer_buffer_formats
from inspector.core.signature import Signature
from inspector.core.tensor import Quantization, TensorSpec
from scripts.bench.measure import (
    BenchmarkRow,
    compare_times,
    format_duration,
    measure_interleaved,
    measure_peak_megabytes,
)

SMALL_SHAPE, LARGE_SHAPE = (1, 5, 756), (1, 84, 8400)


def _generate_codes(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).integers(-128, 128, shape).astype(np.int8).ravel()


def _make_reader(content: bytes, shape: tuple[int, ...]) -> Callable[[], object]:
    """Return a function that reads the last frame, which requires parsing the entire capture."""
    spec = TensorSpec("output", shape, np.dtype("int8"), Quantization.per_tensor(0.005, -128))
    return lambda: read_captures([("capture", content)], Signature(outputs=(spec,)))[-1]


def _format_rows(values: np.ndarray, format_row: Callable[[int, np.ndarray], str]) -> bytes:
    return "".join(
        format_row(offset, values[offset : offset + 16]) for offset in range(0, values.size, 16)
    ).encode()


def _format_decimal_row(offset: int, row: np.ndarray) -> str:
    return ", ".join(map(str, row.tolist())) + ",\n"


def _format_hex_row(offset: int, row: np.ndarray) -> str:
    return f"{0x2000_0000 + offset:#010x}: {row.tobytes().hex(' ')}\n"


def _parse_with_split(content: bytes) -> np.ndarray:
    """Parse one known format with no validation, as an ad hoc script would."""
    rows = (line.partition(":")[2].split() for line in content.decode().splitlines())
    return np.array([int(word, 16) for row in rows for word in row], np.uint8)


def _measure_tensors() -> Iterator[BenchmarkRow]:
    values = _generate_codes(LARGE_SHAPE)
    hex_text = _format_rows(values, _format_hex_row)
    seconds, loop_seconds = measure_interleaved(
        _make_reader(hex_text, LARGE_SHAPE), partial(_parse_with_split, hex_text), rounds=5
    )
    memory = measure_peak_megabytes(_make_reader(hex_text, LARGE_SHAPE))
    description = (
        f"[1,84,8400] as addressed hex ({len(hex_text) / 1e6:.1f} MB; peak {memory:.0f} MB)"
    )
    yield compare_times(description, seconds, "split and int()", loop_seconds)

    decimal_text = _format_rows(values, _format_decimal_row)

    def parse_with_loadtxt() -> object:
        return np.loadtxt(io.BytesIO(decimal_text), np.int8, delimiter=",", usecols=range(16))

    def parse_with_findall() -> object:
        return np.array(list(map(int, re.findall(rb"-?\d+", decimal_text))), np.int8)

    seconds, loadtxt_seconds, findall_seconds = measure_interleaved(
        _make_reader(decimal_text, LARGE_SHAPE), parse_with_loadtxt, parse_with_findall, rounds=5
    )
    yield compare_times("[1,84,8400] as decimals", seconds, "re.findall and int()", findall_seconds)
    yield compare_times(
        "The same, against a reader that is given the format",
        seconds,
        "numpy.loadtxt",
        loadtxt_seconds,
    )


def _measure_log_seconds(frame: bytes, size: int) -> float:
    """Time one read. Call it in a new process, so that no memory is already mapped."""
    return timeit(_make_reader(frame * (size // len(frame)), SMALL_SHAPE), "gc.enable()", number=1)


def _measure_logs() -> Iterator[BenchmarkRow]:
    boxes = b"  BOX cls=0 q=63 x=10 y=20 w=90 h=120\n" * 5 + b"DONE\n"
    dump = (
        b"inference took 31 ms\noutput:\n"
        + _format_rows(_generate_codes(SMALL_SHAPE), _format_decimal_row)
        + boxes
    )
    timestamped = b"".join(b"[14:05:07.011] " + line + b"\r\n" for line in dump.splitlines())
    unrelated = b"wifi: rssi -61 dBm on channel 6, 3 retries since the last beacon\n" * 2000 + dump
    for title, frame in (
        ("time-stamped dumps", timestamped),
        ("other messages", unrelated),
        ("boxes", boxes),
    ):
        small = frame * (10**7 // len(frame))
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as executor:
            small_seconds, large_seconds = (
                median(executor.map(_measure_log_seconds, [frame] * 3, [size] * 3))
                for size in (10**7, 10**8)
            )
        memory_ratio = measure_peak_megabytes(_make_reader(small, SMALL_SHAPE)) / (len(small) / 1e6)
        yield BenchmarkRow(
            f"100 MB log of {title} (at 10 MB, peak memory is {memory_ratio:.1f}× the file)",
            format_duration(large_seconds),
            f"10 MB of the same: {format_duration(small_seconds)}",
            f"{large_seconds / small_seconds:.1f}× the time",
        )


def measure_figures() -> Iterator[BenchmarkRow]:
    yield from _measure_tensors()
    yield from _measure_logs()
    buffer = _generate_codes((480, 640, 2)).tobytes()
    [seconds] = measure_interleaved(lambda: infer_buffer_formats(buffer), rounds=5)
    yield BenchmarkRow(
        "Ranking the interpretations of a 640×480 buffer of unknown size", format_duration(seconds)
    )
