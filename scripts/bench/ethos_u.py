"""Vela-compiled YOLOv8n: simulation against LiteRT on its source, and bisection in place."""

import statistics
import sys
import time
import timeit
from collections.abc import Iterator

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import inspector
from inspector.compare.npu.arena import check_arena
from scripts.bench.measure import BenchmarkRow
from testkit.corpus import get_corpus_directory
from testkit.ethos_u_board import EthosUBoard, list_computations, run_arena_bisection

TRIAL_COUNT = 20
"""`python -m scripts.bench.ethos_u TRIALS SEED` runs other trials."""

_COMPILED, _SOURCE = "zoo/yolov8n_coco_vela.tflite", "models/yolov8n_coco.tflite"
_IMAGE, _WARM_UP = "images/person.bmp", "models/yolov8n_192.tflite"


def measure_figures() -> Iterator[BenchmarkRow]:
    yield from _measure_speed()
    yield from _measure_bisection(TRIAL_COUNT, seed=2027)


def _measure_speed() -> Iterator[BenchmarkRow]:
    """This runs first, since decoded weights are cached. Times are CPU times, without imports."""
    corpus = get_corpus_directory()
    inspector.decode_frame(inspector.open_case(model=corpus / _WARM_UP, image=corpus / _IMAGE))
    start = time.process_time()
    analysis = inspector.decode_frame(
        inspector.open_case(model=corpus / _COMPILED, image=corpus / _IMAGE)
    )
    first_seconds = time.process_time() - start
    graph, values = analysis.case.inputs.model, analysis.compute_input()
    interpreter = Interpreter(
        str(corpus / _SOURCE),
        num_threads=1,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], values)
    seconds, reference_seconds = (
        statistics.median(timeit.repeat(run, timer=time.process_time, repeat=5, number=1))
        for run in (lambda: inspector.simulate(graph, values), interpreter.invoke)
    )
    peer = f"its source on LiteRT's reference kernels: {reference_seconds * 1e3:.0f} ms"
    for name, duration in (("one inference", seconds), ("open to first result", first_seconds)):
        result = f"{duration * 1e3:.0f} ms ({duration / reference_seconds:.2f}×)"
        yield BenchmarkRow(f"YOLOv8n compiled by Vela: {name}", result, peer)


def _measure_bisection(trial_count: int, seed: int) -> Iterator[BenchmarkRow]:
    graph = inspector.load_model(get_corpus_directory() / _COMPILED)
    values = inspector.preprocess_image(graph, get_corpus_directory() / _IMAGE)
    named_count, contained_count, run_counts = 0, 0, []
    for index in np.random.default_rng(seed).choice(list_computations(graph), trial_count).tolist():
        board = EthosUBoard.with_fault(graph, index)
        assessment, run_count = run_arena_bisection(graph, values, board)
        named_count += assessment.operation == index and run_count <= 10
        run_counts.append(run_count)
        arena = board.dump_arena(graph.content, values).tobytes()
        contained_count += index in check_arena(graph, values, arena).candidate_operations
    subject = "YOLOv8n compiled by Vela, a fault in a random operation"
    yield BenchmarkRow(
        f"{subject}: named within 10 runs",
        f"{named_count} of {trial_count} (median {statistics.median(run_counts):g} runs, "
        f"maximum {max(run_counts)})",
    )
    yield BenchmarkRow(
        f"{subject}: within the span from one arena dump", f"{contained_count} of {trial_count}"
    )


if __name__ == "__main__":
    print(*_measure_speed(), *_measure_bisection(int(sys.argv[1]), int(sys.argv[2])), sep="\n")
