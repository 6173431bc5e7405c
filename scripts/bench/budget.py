"""The budget"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from elftools.elf.elffile import ELFFile

from inspector.budget.firmware.memory import MemorySettings
from inspector.budget.firmware.report import build_firmware_report, read_firmware
from inspector.budget.limits import BudgetLimits
from inspector.target.elf.file import load_elf
from scripts.bench.measure import (
    BenchmarkRow,
    compare_times,
    format_duration,
    measure_interleaved,
    run_inspector,
)
from testkit.corpus import get_corpus_directory
from testkit.firmware_builds import FLOAT_MODEL, MODEL, TEACHING, build_many_functions_elf
from testkit.timed_logs import build_timed_log

FUNCTION_COUNT = 100_000


def _make_runner(*command: object) -> Callable[[], object]:
    return lambda: subprocess.run([*map(str, command)], stdout=subprocess.DEVNULL, check=True)


def _make_inspector_runner(*arguments: object) -> Callable[[], object]:
    return lambda: run_inspector(*arguments)


def _measure_large_elf(path: Path) -> Iterator[BenchmarkRow]:
    def read_with_pyelftools() -> object:
        with path.open("rb") as file:
            table = ELFFile(file).get_section_by_name(".symtab")
            return sorted((symbol["st_size"], symbol.name) for symbol in table.iter_symbols())

    def run_binutils() -> None:
        _make_runner("arm-none-eabi-size", path)()
        _make_runner("arm-none-eabi-nm", "--size-sort", "--demangle", path)()

    seconds, command_seconds, peer_seconds = measure_interleaved(
        lambda: build_firmware_report(
            read_firmware(load_elf(path)), BudgetLimits(), MemorySettings()
        ),
        _make_inspector_runner("elf", path),
        run_binutils,
        rounds=5,
    )
    description = (
        f"An ELF of {path.stat().st_size / 1e6:.0f} MB with {FUNCTION_COUNT:,} C++ functions"
    )
    (loop_seconds,) = measure_interleaved(read_with_pyelftools, rounds=1)
    yield compare_times(
        f"{description}: sizes, regions and audit",
        seconds,
        "a pyelftools symbol loop",
        loop_seconds,
    )
    yield compare_times(
        f"{description}: sizes, regions and audit", seconds, "size and nm, no audit", peer_seconds
    )
    yield compare_times(
        f"{description}: `inspector elf`, with start-up",
        command_seconds,
        "size and nm",
        peer_seconds,
    )


def _measure_scaling(
    name: str, small: tuple[object, ...], large: tuple[object, ...]
) -> BenchmarkRow:
    """Time command `name` on two inputs. Each tuple is a description, then the arguments."""
    small_seconds, large_seconds = measure_interleaved(
        _make_inspector_runner(name, *small[1:]), _make_inspector_runner(name, *large[1:]), rounds=3
    )
    return BenchmarkRow(
        f"`inspector {name}`, {large[0]}",
        format_duration(large_seconds),
        f"{small[0]}: {format_duration(small_seconds)}",
        f"{large_seconds / small_seconds:.1f}× the time",
    )


def _write_timing_log(directory: Path, frame_count: int) -> tuple[str, Path]:
    path = directory / f"{frame_count}.log"
    spans = {f"op{layer:03}": 500 for layer in range(20)}
    path.write_bytes(
        build_timed_log({**spans, "postprocess": 900 + n % 97} for n in range(frame_count))
    )
    return f"{frame_count:,} frames of 21 times", path


def _copy_images(directory: Path, copy_count: int) -> tuple[object, ...]:
    for copy in range(copy_count):
        shutil.copytree(TEACHING / "scenes", directory / f"images{copy_count}" / str(copy))
    return f"{12 * copy_count} images", directory / f"images{copy_count}", "--model", MODEL


def measure_figures() -> Iterator[BenchmarkRow]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        elf_files = [
            (f"{count:,} functions", build_many_functions_elf(directory, count))
            for count in (FUNCTION_COUNT // 10, FUNCTION_COUNT)
        ]
        yield from _measure_large_elf(elf_files[1][1])
        seconds, import_seconds = measure_interleaved(
            _make_inspector_runner("energy"),
            _make_runner(sys.executable, "-c", "import numpy, click"),
        )
        yield compare_times(
            "`inspector energy`, with start-up",
            seconds,
            "importing numpy and click",
            import_seconds,
        )
        yield _measure_scaling("elf", *elf_files)
        recordings = _write_timing_log(directory, 1000), _write_timing_log(directory, 10_000)
        yield _measure_scaling("timing", *recordings)
        yield _measure_scaling("energy", *recordings)
        yield _measure_scaling("send", _copy_images(directory, 1), _copy_images(directory, 10))
    models, image = get_corpus_directory() / "models", TEACHING / "scenes" / "person-by-car.jpg"
    small = "the teaching model (13 M MACs)", MODEL
    large = "YOLO-Fastest (125 M)", models / "yolo_fastest_coco.tflite"
    yield _measure_scaling("cost", small, large)
    float_model = models / "yolo_fastest_coco_float.tflite"
    yield _measure_scaling("quant", (*small, FLOAT_MODEL, image), (*large, float_model, image))
