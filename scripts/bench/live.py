"""The live monitor: parsing, the console, memory and the search for a faulty layer"""

import os
import statistics
import sys
import tempfile
import threading
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import serial

from inspector.captures.probe.protocol import LINE, FrameContent, encode_line
from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.core.files import get_resource_path
from inspector.detect.case_log import format_case_log
from inspector.link.base import LinkSettings
from inspector.link.pipes import ProcessLink
from inspector.link.serial_port import SerialLink
from inspector.live.session import LiveSession
from inspector.live.sources import iter_input_tensors, list_corruptible_layers
from inspector.live.stream import LiveStream
from inspector.target.emulate import emulate, live_board
from inspector.target.job import Boot
from scripts.bench.measure import BenchmarkRow, compare_times, format_duration, measure_interleaved
from testkit.corpus import get_corpus_directory
from testkit.firmware_measurements import measure_probe_send_bytes

TEACHING_FILES = [
    get_resource_path("assets") / "teaching" / name
    for name in ("trailcam.tflite", "scenes/fox.jpg")
]


def generate_text_lines(first: int, count: int) -> bytes:
    line = b"\x1b[32mI (%d) camera: exposure 1250 us, gain 4, queue 2\x1b[0m\r\n"
    return b"".join(line % number for number in range(first, first + count))


def generate_printed_frames(case: Case, count: int) -> bytes:
    analysis = analyse(case.edit({"postprocess.preset": "m55"}))
    rows = (", ".join(map(str, row)) for row in analysis.outputs[0].values.reshape(-1, 16))
    return "\n".join([*rows, *format_case_log(analysis.detections, "fox"), ""]).encode() * count


@contextmanager
def open_pseudo_terminal(
    write_output: Callable[[Callable[[bytes], object]], object],
) -> Iterator[tuple]:
    """Yield a pseudo-terminal's name, and an unstarted thread that runs `write_output`."""
    master, slave = os.openpty()
    tty.setraw(slave)
    with os.fdopen(master, "wb") as writer, os.fdopen(slave, "rb"):

        def send(data: bytes) -> None:
            writer.write(data)
            writer.flush()

        yield os.ttyname(slave), threading.Thread(target=write_output, args=[send], daemon=True)


def measure_parsing(description: str, stream: bytes) -> BenchmarkRow:
    """Time two readers of `stream` from a pseudo-terminal. The peer does not parse its lines."""
    inputs = Case.open(TEACHING_FILES).inputs

    def read_with_inspector() -> None:
        with open_pseudo_terminal(lambda send: send(stream)) as (name, board):
            link = SerialLink(name, LinkSettings())
            reader = LiveStream(link, inputs)
            parser = reader.parser
            link.open()
            board.start()
            while parser.counters.bytes < len(stream):
                reader.feed(link.read())
            link.close()
        assert parser.counters.text_lines + parser.counters.probe_lines == stream.count(b"\n")

    def read_with_pyserial() -> None:
        with (
            open_pseudo_terminal(lambda send: send(stream)) as (name, board),
            serial.Serial(name) as port,
        ):
            board.start()
            for _ in range(stream.count(b"\n")):
                port.readline()

    seconds, peer_seconds = measure_interleaved(read_with_inspector, read_with_pyserial, rounds=2)
    title = f"Reading and parsing {len(stream) / 1000:.0f} kB of {description}"
    return compare_times(title, seconds, "a pyserial readline loop", peer_seconds)


def generate_probe_frames(case: Case, count: int, lines_between: int) -> Iterator[bytes]:
    """Yield an emulated frame's lines `count` times, with increasing line and frame numbers."""
    log = emulate(
        case.inputs.model, next(iter_input_tensors(case)), case.pipeline, layers=False
    ).log
    parts = [(match[4].decode(), match[5].decode().split()) for match in LINE.finditer(log)]
    parts = [(k, f) for k, f in parts if k != "H" and not (f and f[0].startswith(("input", "op")))]
    for frame in range(count):
        numbered = enumerate(parts, frame * len(parts))
        lines = (encode_line(number, frame, kind, *fields) for number, (kind, fields) in numbered)
        yield b"".join(lines) + generate_text_lines(frame * lines_between, lines_between)


def read_resident_megabytes() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def measure_window(directory: Path) -> Iterator[BenchmarkRow]:
    from PySide6.QtCore import QEventLoop, QSettings, QTimer
    from PySide6.QtWidgets import QApplication

    from inspector.gui.live import get_live_controller
    from inspector.gui.live.console import Console
    from inspector.gui.window import Window

    application = QApplication(["bench", "-platform", "offscreen"])
    sys.setswitchinterval(0.0005)  # as the application does
    window = Window(QSettings(str(directory / "settings.ini"), QSettings.Format.IniFormat))
    case, live = Case.open(TEACHING_FILES), get_live_controller(window)
    window.session.open_case(case)
    window.show()

    def wait_until(condition: Callable[[], object]) -> list[float]:
        """Run the event loop until `condition` holds; return the intervals of a 5 ms timer."""
        loop, timer, tick_times = QEventLoop(), QTimer(interval=5), [time.perf_counter()]
        timer.timeout.connect(
            lambda: loop.quit() if condition() else tick_times.append(time.perf_counter())
        )
        timer.start()
        loop.exec()
        timer.stop()
        return list(np.diff(tick_times))

    def send_paced(send: Callable[[bytes], object]) -> None:
        start = time.perf_counter()
        for index, data in enumerate(frames):
            time.sleep(max(0, start + index / 10 - time.perf_counter()))
            send(data)

    frames = list(generate_probe_frames(case, 80, 500))
    with open_pseudo_terminal(send_paced) as (name, board):
        live.connect_to(name)
        wait_until(lambda: live.state == "connected" and not window.jobs.is_busy)
        log, start = window.findChild(Console).live_controls.scrollback, time.perf_counter()
        board.start()
        intervals = wait_until(
            lambda: log.indices and "(39999)" in log.get_line(log.indices[-1]).text
        )
        seconds = time.perf_counter() - start
        shown_count = sum("camera" in log.get_line(index).text for index in log.indices)
    yield BenchmarkRow(
        "5,000 lines and 10 frames a second from a serial port into the window, for 8 s",
        f"{shown_count:,} of 40,000 lines in {seconds:.1f} s; wait for the event loop: median "
        f"{format_duration(statistics.median(intervals))}, "
        f"99 % under {format_duration(np.quantile(intervals, 0.99))}, "
        f"longest {format_duration(max(intervals))}",
    )

    with (directory / "long.log").open("wb") as file:
        file.writelines(generate_probe_frames(case, 10_000, 100))
    live.connect_to(str(directory / "long.log"))
    wait_until(lambda: not live.is_opening)
    start, sizes = time.perf_counter(), []
    for count in (2_500, 5_000, 10_000):
        wait_until(lambda count=count: len(live.session.statuses) >= count)
        sizes.append(f"{read_resident_megabytes():.0f}")
    yield BenchmarkRow(
        "The window's memory after 2,500, 5,000 and 10,000 frames, with a million lines in all",
        f"{', '.join(sizes)} MB; {live.session.statuses.count('match'):,} frames checked and "
        f"matching in {time.perf_counter() - start:.0f} s",
    )
    window.close_guards.clear()
    window.close()
    application.shutdown()


def measure_layer_search() -> Iterator[BenchmarkRow]:
    case = Case.open(
        [
            get_corpus_directory() / "models/yolov8n_192.tflite",
            get_corpus_directory() / "images/person.bmp",
        ]
    )
    graph, inputs = case.inputs.model, list(iter_input_tensors(case))
    layer = list_corruptible_layers(graph)[0].index
    boot = Boot(parts=FrameContent.NOTHING, first_input=False, pause_ms=60_000, corrupt_layer=layer)
    link = ProcessLink("QEMU", lambda: live_board(graph, inputs, case.pipeline, boot))
    session = LiveSession(link, case, lambda _: None, lambda *_: None)
    session.start()
    try:
        finding = session.find_faulty_layer(case.inputs.get_frame(0).source)
    finally:
        session.stop()
    assert finding.layer == layer
    dump = sum(spec.nbytes for spec in graph.signature.layers)
    yield BenchmarkRow(
        f"Naming and showing corrupted layer {layer} of yolov8n_192, excluding the input",
        f"{finding.received_bytes:,} bytes, "
        f"{finding.received_bytes / 11_520:.1f} s of a 115200 baud line",
        f"every layer, raw: {dump:,} bytes",
        f"{finding.received_bytes / dump:.2%} of the bytes",
    )


def measure_figures() -> Iterator[BenchmarkRow]:
    for core in ("cortex-m55", "cortex-m0"):
        yield BenchmarkRow(
            f"probe.c's code for sending, {core}, -Os",
            f"{measure_probe_send_bytes(core):,} bytes",
        )
    case = Case.open(TEACHING_FILES)
    dump = emulate(
        case.inputs.model, next(iter_input_tensors(case)), case.pipeline, layers=False
    ).log
    yield measure_parsing("probe lines", dump)
    yield measure_parsing("coloured log lines", generate_text_lines(0, 1500))
    yield measure_parsing("printed tensors and boxes", generate_printed_frames(case, 10))
    with tempfile.TemporaryDirectory() as directory:
        os.environ["XDG_DATA_HOME"] = directory
        yield from measure_window(Path(directory))
        yield from measure_layer_search()
