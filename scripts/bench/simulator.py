"""The simulator and the layer comparison, on one thread with every layer kept"""

import statistics
from functools import partial

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from inspector.compare.layers import compare_tensors
from inspector.core.tensor import Tensor
from inspector.model import load_model
from inspector.sim import simulate
from scripts.bench.measure import (
    BenchmarkRow,
    compare_times,
    format_duration,
    measure_interleaved,
    measure_peak_megabytes,
)
from testkit.corpus import get_corpus_directory

DETECTORS = (
    "yolov8n_192",
    "yolov8n_coco",
    "yolov8n_coco_split",
    "yolov8n_dfl",
    "yolo11n_coco",
    "swift_yolo_person",
    "yolox_nano",
    "yolo_fastest_coco",
    "yolo_fastest_face",
    "yolo_lc_192",
    "blazeface",
    "fomo_face",
)
CLASSIFIERS = ("vww", "kws", "ad01")

REFERENCE = "LiteRT's reference kernels"
PEERS = {
    REFERENCE: OpResolverType.BUILTIN_REF,
    "LiteRT's optimized kernels": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "LiteRT with XNNPACK, which keeps no layer": OpResolverType.AUTO,
}


def _generate_input(graph):
    spec, rng = graph.signature.inputs[0], np.random.default_rng(0)
    if spec.dtype.kind == "f":
        return rng.uniform(-1, 1, spec.shape).astype(spec.dtype)
    return rng.integers(0, 256, spec.shape).astype(spec.dtype)


def _make_litert_runner(path, values, kernels):
    interpreter = Interpreter(
        model_content=path.read_bytes(),
        experimental_op_resolver_type=kernels,
        experimental_preserve_all_tensors=kernels != OpResolverType.AUTO,
        num_threads=1,
    )
    interpreter.allocate_tensors()
    index = interpreter.get_input_details()[0]["index"]

    def invoke():
        interpreter.set_tensor(index, values)
        interpreter.invoke()

    return invoke


def _measure_inference():
    ratios = {name: [] for name in PEERS}
    for model in (*DETECTORS, *CLASSIFIERS):
        path = get_corpus_directory() / "models" / f"{model}.tflite"
        graph = load_model(path)
        values = _generate_input(graph)
        peers = [_make_litert_runner(path, values, kernels) for kernels in PEERS.values()]
        simulator_seconds, *peer_seconds = measure_interleaved(
            partial(simulate, graph, values), *peers, rounds=7
        )
        for name, seconds in zip(PEERS, peer_seconds, strict=True):
            if model in DETECTORS:
                ratios[name].append(seconds / simulator_seconds)
            if name == REFERENCE or model == DETECTORS[0]:
                yield compare_times(model, simulator_seconds, name, seconds)
    for name, speedups in ratios.items():
        mean = statistics.geometric_mean(speedups)
        yield BenchmarkRow(
            f"Geometric mean of {len(speedups)} detectors", "", name, f"{mean:.2f}× as fast"
        )


def _measure_loading_and_comparison():
    path = get_corpus_directory() / "models" / "yolov8n_192.tflite"
    graph = load_model(path)
    values = _generate_input(graph)
    (load_seconds,) = measure_interleaved(partial(load_model, path), rounds=5)
    yield BenchmarkRow("yolov8n_192: loading", format_duration(load_seconds))

    def load_and_simulate():
        return simulate(load_model(path), values)

    simulator_seconds, peer_seconds = measure_interleaved(
        load_and_simulate, lambda: _make_litert_runner(path, values, PEERS[REFERENCE])(), rounds=5
    )
    yield compare_times(
        "yolov8n_192: from the file to the first result", simulator_seconds, REFERENCE, peer_seconds
    )
    yield BenchmarkRow(
        "yolov8n_192: peak memory of that", f"{measure_peak_megabytes(load_and_simulate):.0f} MB"
    )

    for description, dump in (
        ("an exact", "yolov8n_192"),
        ("a rounded", "yolov8n_192.other_rounding"),
    ):
        with np.load(get_corpus_directory() / "layers" / f"{dump}.npz") as arrays:
            tensors = {key: Tensor(graph.signature.find(key), arrays[key]) for key in arrays}
        job = partial(compare_tensors, graph, tensors)
        (seconds,) = measure_interleaved(job, rounds=5)
        memory = f"{measure_peak_megabytes(job):.0f} MB"
        yield BenchmarkRow(
            f"yolov8n_192: comparing {description} dump", f"{format_duration(seconds)}, {memory}"
        )


def measure_figures():
    yield from _measure_inference()
    yield from _measure_loading_and_comparison()
