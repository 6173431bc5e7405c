"""The M55 build in QEMU, in instructions (not cycles) and bytes"""

import statistics
from collections.abc import Iterator

import numpy as np

from inspector.core.pipeline import Pipeline
from inspector.model import load_model
from inspector.target.emulate import emulate
from scripts.bench.measure import BenchmarkRow
from testkit.corpus import get_corpus_directory
from testkit.firmware_measurements import load_postprocess_case, measure_code_bytes, read_baseline

TFLM = "TFLM with CMSIS-NN"
REFERENCE = "reference C with Helium"
# Measured with the same compiler and emulator as the corpus's baseline.csv files.
TFLM_CODE_BYTES = 131_000
REFERENCE_CODE_BYTES = 2488
WITHOUT_BASELINE = (
    *("yolov8n_coco", "yolo11n_coco", "yolo_fastest_face"),
    *("yolo_fastest_coco", "yolox_nano"),
)


def _compare_counts(description: str, count: int, peer_name: str, peer_count: int) -> BenchmarkRow:
    ratio = (
        f"{peer_count / count:.2f}× fewer"
        if peer_count >= count
        else f"{count / peer_count:.2f}× as many"
    )
    return BenchmarkRow(description, f"{count:,}", f"{peer_name}: {peer_count:,}", ratio)


def measure_figures() -> Iterator[BenchmarkRow]:
    yield _compare_counts(
        "Runtime, bytes of code", measure_code_bytes("runtime"), TFLM, TFLM_CODE_BYTES
    )
    size = measure_code_bytes("postprocess")
    yield _compare_counts("Post-processing, bytes of code", size, REFERENCE, REFERENCE_CODE_BYTES)

    ratios = []
    for row in read_baseline(get_corpus_directory() / "postprocess"):
        count = emulate(
            *load_postprocess_case(get_corpus_directory() / "postprocess" / row["case"])
        ).instructions
        peer_count = int(row["instructions_helium"])
        ratios.append(peer_count / count)
        yield _compare_counts(
            f"Post-processing `{row['case']}`, instructions", count, REFERENCE, peer_count
        )
    mean = statistics.geometric_mean(ratios)
    yield BenchmarkRow("Post-processing, geometric mean", "", "", f"{mean:.2f}× fewer")

    for row in read_baseline(get_corpus_directory() / "layers"):
        name, peer_count = row["model"], int(row["instructions"])
        graph = load_model(get_corpus_directory() / "models" / f"{name}.tflite")
        values = np.load(get_corpus_directory() / "layers" / f"{name}.npz")["input"]
        result = emulate(graph, values, Pipeline(), layers=False)
        yield _compare_counts(f"`{name}`, instructions", result.instructions, TFLM, peer_count)
        if sigmoid_count := int(row["of_which_logistic"]):
            peer_name = f"{TFLM}, its sigmoid left out"
            yield _compare_counts(
                f"`{name}`, instructions",
                result.instructions,
                peer_name,
                peer_count - sigmoid_count,
            )
        yield _compare_counts(
            f"`{name}`, arena bytes", result.arena_bytes, TFLM, int(row["arena_bytes"])
        )

    for name in WITHOUT_BASELINE:
        graph = load_model(get_corpus_directory() / "models" / f"{name}.tflite")
        spec = graph.signature.inputs[0]
        result = emulate(graph, np.zeros(spec.shape, spec.dtype), Pipeline(), layers=False)
        counts = f"{result.instructions:,}; {result.arena_bytes:,}"
        yield BenchmarkRow(f"`{name}`, instructions; arena bytes", counts)
