"""The window"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

import numpy as np

from scripts.bench.measure import BenchmarkRow, compare_times, measure_interleaved

# Both programs exit after their first paint, which for the inspector shows the demo's boxes.
_BASELINE_PROGRAM = """
import os, pyqtgraph as pg
app = pg.mkQApp()
window = pg.PlotWidget()
window.resize(1366, 768)
window.show()
app.processEvents()
os._exit(0)
"""
_INSPECTOR_PROGRAM = """
import os, sys
from PySide6.QtWidgets import QApplication
from inspector.cli import main
def first_paint():
    from inspector.gui.window import Window
    (window,) = [widget for widget in QApplication.topLevelWidgets() if isinstance(widget, Window)]
    while not window.session.analysis.detections:
        QApplication.processEvents()
    QApplication.processEvents()
    os._exit(0)
QApplication.exec = staticmethod(first_paint)
main([])
"""


def _measure_first_window() -> BenchmarkRow:
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"XDG_CONFIG_HOME": home}

        def run(program: str) -> None:
            subprocess.run([sys.executable, "-c", program], env=environment, check=True)

        seconds, baseline_seconds = measure_interleaved(
            lambda: run(_INSPECTOR_PROGRAM), lambda: run(_BASELINE_PROGRAM), rounds=9
        )
    return compare_times(
        "First window, with the demo's boxes", seconds, "a bare pyqtgraph window", baseline_seconds
    )


def _create_bare_repaint(size: object) -> Callable[[], None]:
    """Return a function that repaints the demo's image in a pyqtgraph window of `size`."""
    from inspector.demo.examples import load_recorded_case
    from inspector.gui.plots import pg

    image = pg.ImageItem(np.array(load_recorded_case("coffee").inputs.get_frame(0).image.pixels))
    plot = pg.PlotWidget()
    plot.addItem(image)
    plot.resize(size)
    plot.show()

    def repaint(_keep_alive: object = plot) -> None:
        image.update()
        pg.QtWidgets.QApplication.processEvents()

    return repaint


def _measure_threshold_steps() -> Iterator[BenchmarkRow]:
    from PySide6.QtCore import QSettings

    from inspector.case.input_file import create_input_file
    from inspector.demo.examples import load_recorded_case
    from inspector.gui.app import start_application, wait_until_idle
    from inspector.gui.window import Window
    from scripts.bench.decoding import generate_output

    application = start_application()
    demo, large_output = load_recorded_case("coffee"), generate_output(640, 80, 30, 10, 8)
    profile = b"[[outputs]]\nshape = [1, 84, 8400]\nscale = 0.00392157\nzero_point = -128"
    large_case = demo.with_files([create_input_file("large.toml", profile)])
    large_case = type(large_case)(
        large_case.inputs.remove_file(large_case.inputs.get_files("capture")[0])
    )
    large_case = large_case.with_files([create_input_file("large.bin", large_output.to_bytes())])
    with tempfile.TemporaryDirectory() as directory:
        window = Window(QSettings(str(Path(directory) / "s.ini"), QSettings.Format.IniFormat))
        window.show()
        repaint = _create_bare_repaint(window.size())
        for name, case in (
            ("the demo", demo),
            ("[1, 84, 8400] with 300 anchors above", large_case),
        ):
            window.session.open_case(case)
            wait_until_idle(window)
            threshold = window.show_tab("boxes").threshold
            steps = cycle([1] * 100 + [-1] * 100)

            def step(threshold=threshold, steps=steps) -> None:
                threshold.step_by(next(steps))
                application.processEvents()

            seconds, peer_seconds = measure_interleaved(step, repaint, rounds=199)
            yield compare_times(
                f"A threshold step until painted: {name}", seconds, "a bare repaint", peer_seconds
            )
        window.close_guards.clear()
        window.close()


def _build_residual_model(block_count: int) -> bytes:
    """Each block has four operators, and two edges that skip a row."""
    from inspector.core.tensor import Quantization
    from inspector.model.builder import GraphBuilder
    from inspector.model.tflite.writer import write_tflite

    builder, quantization = GraphBuilder(), Quantization.per_tensor(1 / 256, -128)

    def add_operator(kind: str, *inputs: int) -> int:
        output = builder.add_tensor((1, 24, 24, 32), np.int8, quantization)
        builder.add_operator(kind, inputs, [output])
        return output

    first = last = builder.add_tensor((1, 24, 24, 32), np.int8, quantization)
    for _ in range(block_count):
        branch = add_operator("RELU", last)
        last = add_operator(
            "ADD", last, add_operator("MUL", branch, add_operator("LOGISTIC", branch))
        )
    return write_tflite(builder.build_graph([first], [last]))


def _measure_graph_navigation() -> BenchmarkRow:
    """Time a pan and a zoom step at each zoom level, and report the level that is slowest."""
    from PySide6.QtCore import QPointF, QSettings
    from PySide6.QtWidgets import QApplication

    from inspector.case.case import Case
    from inspector.case.input_file import create_input_file
    from inspector.gui.app import start_application, wait_until_idle
    from inspector.gui.window import Window

    application = QApplication.instance() or start_application()
    model = create_input_file("large.tflite", _build_residual_model(125))
    with tempfile.TemporaryDirectory() as directory:
        window = Window(QSettings(str(Path(directory) / "s.ini"), QSettings.Format.IniFormat))
        window.show()
        window.session.open_case(Case().with_files([model]))
        wait_until_idle(window)
        canvas = window.show_tab("layers").graph.canvas
        repaint = _create_bare_repaint(window.size())
        canvas.select_node(250, centre=True)
        results = []
        for scale in (2, 1, 0.6, 0.25, 0.1, 0.015):
            steps = cycle([(20, 1), (0, 1.1), (-20, 1), (0, 1 / 1.1)])
            canvas.set_view(canvas.centre, scale)

            def step(steps=steps) -> None:
                distance, factor = next(steps)
                canvas.set_view(canvas.centre + QPointF(0, distance), canvas.scale * factor)
                application.processEvents()

            results.append(measure_interleaved(step, repaint, rounds=99))
        window.close_guards.clear()
        window.close()
    seconds, peer_seconds = max(results, key=lambda result: result[0] / result[1])
    description = "Panning and zooming 500 operators, at the slowest zoom level"
    return compare_times(description, seconds, "a bare repaint", peer_seconds)


def measure_figures() -> Iterator[BenchmarkRow]:
    if not os.environ.get("DISPLAY") and sys.platform == "linux":
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    yield _measure_first_window()
    yield from _measure_threshold_steps()
    yield _measure_graph_navigation()
