"""Audio features, and the LiDAR stages at real size"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from inspector.audio.features import preprocess_clip
from inspector.core.frame import AudioClip
from inspector.core.tensor import Array
from inspector.demo.lidar_examples import (
    create_lidar_case,
    create_lidar_table,
    generate_stage_inputs,
    run_stages,
)
from inspector.lidar.analysis import STAGE_TITLES
from inspector.lidar.graph import build_stage_graph
from inspector.lidar.plan_file import read_plan
from inspector.sim.run import kernel_of
from scripts.bench.measure import (
    BenchmarkRow,
    compare_times,
    format_duration,
    measure_interleaved,
    measure_peak_megabytes,
)
from testkit import lidar_reference as loops
from testkit.audio_reference import KWS_SETTINGS, SPEC, compute_features_with_scipy

_SIZES = {
    "voxelize": "300,000 points into 40,000 × 64",
    "scatter": "64 channels onto 400 × 400",
    "plan": "6 × 118 × 32 × 88 into 360 × 360",
    "pool": "80 channels",
}


def measure_figures() -> Iterator[BenchmarkRow]:
    clip = AudioClip("", np.random.default_rng(0).normal(0, 0.1, 16000).astype(np.float32), 16000)
    seconds, scipy_seconds = measure_interleaved(
        lambda: preprocess_clip(clip, SPEC, KWS_SETTINGS),
        lambda: compute_features_with_scipy(clip.samples, KWS_SETTINGS),
    )
    yield compare_times(
        "49 × 10 MFCCs of one second", seconds, "scipy.signal and scipy.fft", scipy_seconds
    )
    for dtype in ("int8", "bfloat16"):
        yield from _measure_stages(dtype)
    for dtype in ("int8", "bfloat16"):
        yield _measure_window(dtype)


def _measure_stages(dtype: str) -> Iterator[BenchmarkRow]:
    table = create_lidar_table(dtype, real_size=True)
    graph = build_stage_graph(table, "")
    values = run_stages(graph, generate_stage_inputs(graph, table), None)
    for stage in graph.operators:
        name, kernel = STAGE_TITLES[stage.kind], kernel_of(graph, stage.index)
        tensors = {**stage.options.get("defaults", {}), **values}
        inputs = [tensors[graph.tensors[index].name] for index in stage.inputs]

        def run_kernel(
            kernel: Callable[..., object] = kernel, inputs: list[Array] = inputs
        ) -> object:
            return kernel(*inputs)

        # The loop's fixed overhead is counted once; only the remainder is extrapolated.
        (run_slice, fraction), (run_empty, _) = (
            _make_scalar_loop(name, inputs, table, part) for part in (True, False)
        )
        seconds, part, overhead_seconds = measure_interleaved(
            run_kernel, run_slice, run_empty, rounds=3
        )
        peer_name = "a scalar loop, scaled from a slice"
        row = compare_times(
            "", seconds, peer_name, overhead_seconds + (part - overhead_seconds) / fraction
        )
        result = f"{row.result}, {measure_peak_megabytes(run_kernel):.0f} MB"
        yield BenchmarkRow(f"{name}, {dtype}: {_SIZES[name]}", result, row.peer, row.ratio)


def _make_scalar_loop(
    name: str, inputs: list[Array], table: dict[str, dict], has_work: bool
) -> tuple[Callable[[], object], float]:
    """Return the scalar loop over a slice of the work (or none), and the slice's fraction."""
    options = table[name]
    if name == "voxelize":
        count = 6000 * has_work
        return lambda: loops.voxelize(inputs[0], count, options), count / len(inputs[0])
    if name == "scatter":
        count = 8000 * has_work
        return lambda: loops.scatter(*inputs[:2], count, (400, 400), options), count / inputs[2][0]
    if name == "plan":
        *calibration, xs, ys, ds = inputs
        rows = ys[16:][: int(has_work)]
        return lambda: loops.build_plan(*calibration, xs[::3], rows, ds, options), len(xs[::3]) / (
            xs.size * ys.size
        )
    plan = read_plan(inputs[2], tuple(inputs[2][2:9].tolist()))
    runs = [
        plan.points[start:end].tolist() if has_work and cell % 307 == 0 else []
        for cell, (start, end) in enumerate(pairwise(plan.starts.tolist()))
    ]
    words, options = loops.encode_plan(plan.sizes, runs), {"multiplier": 2**-9} | options
    return lambda: loops.pool(*inputs[:2], words, options), int(words[9]) / len(plan.points)


def _measure_window(dtype: str) -> BenchmarkRow:
    """Open a dump of every stage with an injected fault, and display each stage."""
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    from PySide6.QtCore import QSettings, QTimer
    from PySide6.QtWidgets import QApplication

    from inspector.gui.app import start_application, wait_until_idle
    from inspector.gui.window import Window

    application = QApplication.instance() or start_application()
    case = create_lidar_case("scatter", dtype, real_size=True)
    with tempfile.TemporaryDirectory() as directory:
        window = Window(QSettings(f"{directory}/settings.ini", QSettings.Format.IniFormat))
        window.show()
        tab = window.show_tab("lidar")
        wait_until_idle(window)
        ticks, timer = [time.perf_counter()], QTimer(application, interval=2)
        timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
        timer.start()
        window.session.open_case(case)
        wait_until_idle(window)
        display_seconds = time.perf_counter() - ticks[0]
        assert tab.table.selected_index == 1
        for stage in range(4):
            tab.show_stage(stage)
            wait_until_idle(window)
        timer.stop()
        window.close()
        window.settings.sync()
    result = (
        f"{format_duration(display_seconds)}; longest pause {format_duration(np.diff(ticks).max())}"
    )
    return BenchmarkRow(f"All four stages read, compared and shown in the window, {dtype}", result)
