"""Each feature through the command line and the window, on a small and a large case"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from inspector.case.case import Case
from inspector.core.files import get_resource_path
from inspector.demo.injection.captures import create_fault_captures
from scripts.bench.measure import BenchmarkRow, format_duration, measure_interleaved, run_inspector
from testkit.corpus import get_corpus_directory


@dataclass(frozen=True)
class BenchmarkFiles:
    """Input files. `output` has the fault `input-bgr`, and `layers` has `bias-missing`."""

    model: Path
    image: Path
    output: Path
    text: Path
    layers: Path
    log: Path


def _write_files(directory: Path, model: Path, image: Path, frame_count: int) -> BenchmarkFiles:
    directory.mkdir()
    files = BenchmarkFiles(
        model, image, *(directory / n for n in ("o.npz", "o.txt", "l.npz", "uart.log"))
    )
    case = Case.open([model, image])
    files.output.write_bytes(create_fault_captures(case, 0, "input-bgr")[0].content)
    files.layers.write_bytes(create_fault_captures(case, 0, "bias-missing")[0].content)
    with np.load(files.output) as arrays:
        values = next(iter(arrays.values())).reshape(-1, 12)
    frame = "".join(", ".join(map(str, row)) + ",\n" for row in values.tolist())
    files.text.write_text(frame)
    files.log.write_text("".join(f"output:\n{frame}done\n" for _ in range(frame_count)))
    return files


def _build_commands(files: BenchmarkFiles) -> dict[str, tuple[object, ...]]:
    model, image, out = files.model, files.image, files.log.parent
    case = files.output, model, image
    return {
        "`decode`": ("decode", *case),
        "`decode` of a log": ("decode", files.log, model),
        "`convert` of decimals": ("convert", files.text, model, "--out", out / "x.npy"),
        "`simulate`": ("simulate", model, image),
        "`compare`": ("compare", model, files.layers),
        "`diagnose` of an output": ("diagnose", *case),
        "`diagnose` of layers": ("diagnose", files.layers, model),
        "`emulate`": ("emulate", model, image),
        "`export-input`": ("export-input", model, image, "--out", out / "x.c"),
        "`cut`": ("cut", model, "--at", "20", "--out", out / "x.tflite"),
        "`save`": ("save", *case, "--out", out / "x.m55case"),
        "`report`": ("report", *case, "--out", out / "x.html"),
    }


def _measure_window(files: BenchmarkFiles) -> Iterator[tuple[str, float, float]]:
    """Yield each action's name, seconds until drawn, and longest event loop stall in seconds."""
    from PySide6.QtCore import QSettings, QTimer

    from inspector.gui.app import wait_until_idle
    from inspector.gui.diagnose.bar import VerdictBar
    from inspector.gui.window import Window

    window = Window(QSettings(str(files.log.parent / "s.ini"), QSettings.Format.IniFormat))
    window.show()
    wait_until_idle(window)
    ticks: list[float] = []
    timer = QTimer(window, interval=1)
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start()

    def open_in_new_case(*paths: Path) -> None:
        window.session.open_case(Case())
        window.open_paths(paths)

    actions = {
        "Drop three files, until the verdict": partial(
            open_in_new_case, files.model, files.image, files.output
        ),
        "Show the finding": window.findChild(VerdictBar).show_finding,
        "Open the Output tab": partial(window.show_tab, "output"),
        "Open the Budget tab": partial(window.show_tab, "budget"),
        "Drop layers on the Layers tab": lambda: (
            open_in_new_case(files.model, files.layers),
            window.show_tab("layers"),
        ),
        "Drop a log": lambda: (open_in_new_case(files.model, files.log), window.show_tab("boxes")),
    }
    for name, action in actions.items():
        ticks[:] = [time.perf_counter()]
        action()
        wait_until_idle(window)
        ticks.append(time.perf_counter())
        yield name, ticks[-1] - ticks[0], float(np.diff(ticks).max())
    window.close()


def measure_figures() -> Iterator[BenchmarkRow]:
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    from inspector.gui.app import start_application

    teaching = get_resource_path("assets") / "teaching"
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        Image.open(get_resource_path("assets") / "demo" / "coffee.jpg").resize((4000, 3000)).save(
            directory / "large.jpg"
        )
        large = _write_files(
            directory / "l",
            get_corpus_directory() / "models" / "yolov8n_coco.tflite",
            directory / "large.jpg",
            30,
        )
        small = _write_files(
            directory / "s", teaching / "trailcam.tflite", teaching / "scenes" / "deer.jpg", 3
        )
        (import_seconds,) = measure_interleaved(
            lambda: subprocess.run([sys.executable, "-c", "import numpy"]), rounds=5
        )
        yield BenchmarkRow("Starting Python and importing numpy", format_duration(import_seconds))
        for (description, small_arguments), large_arguments in zip(
            _build_commands(small).items(), _build_commands(large).values(), strict=True
        ):
            small_seconds, large_seconds = measure_interleaved(
                partial(run_inspector, *small_arguments),
                partial(run_inspector, *large_arguments),
                rounds=3,
            )
            yield BenchmarkRow(
                description,
                format_duration(small_seconds),
                f"large: {format_duration(large_seconds)}",
                f"{large_seconds / small_seconds:.1f}× the time",
            )
        _application = start_application()
        runs = list(_measure_window(small)), list(_measure_window(large))
        for (description, small_seconds, small_pause), (_, large_seconds, large_pause) in zip(
            *runs, strict=True
        ):
            yield BenchmarkRow(
                f"Window: {description}",
                f"{format_duration(small_seconds)}, longest pause {format_duration(small_pause)}",
                f"large: {format_duration(large_seconds)}, "
                f"longest pause {format_duration(large_pause)}",
                f"{large_seconds / small_seconds:.1f}× the time",
            )
