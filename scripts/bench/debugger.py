"""Capturing every layer through QEMU's GDB server"""

from collections.abc import Iterator

from inspector import AttachOptions, attach_debugger, open_case
from inspector.debugger.capture import run_to_call, run_to_return
from inspector.debugger.emulator import serve_emulated_board
from inspector.debugger.runtimes import pack
from inspector.debugger.target import connect_target
from inspector.target.build import get_bundled_image_path
from scripts.bench.measure import BenchmarkRow, compare_times, measure_interleaved
from testkit.corpus import get_corpus_directory


def measure_figures() -> Iterator[BenchmarkRow]:
    corpus = get_corpus_directory()
    case = open_case(
        model=corpus / "models" / "yolov8n_192.tflite",
        image=corpus / "images" / "person.bmp",
        elf=get_bundled_image_path(),
    )
    options = AttachOptions(all_layers=True, check_weights=False)

    def read_layers() -> None:
        with connect_target(address, options.timeout, lambda: None) as target:
            layout = pack.find_layout(target, case, options)
            for call in layout.calls:
                run_to_return(target, run_to_call(target, call))
                for spec in call.outputs:
                    start = layout.addresses[spec.key]
                    assert isinstance(start, int)
                    target.read_memory(start, spec.nbytes)

    with serve_emulated_board(case) as address:
        seconds, peer_seconds = measure_interleaved(
            lambda: attach_debugger(address, case, options), read_layers, rounds=3
        )
    yield compare_times(
        "yolov8n_192 on this project's runtime, with the diagnosis",
        seconds,
        "only running to each layer and reading it",
        peer_seconds,
    )
