"""Boards with an NPU: ONNX against onnxruntime, and bisection with LiteRT as the NPU."""

import statistics
import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from inspector.case.analysis import Analysis, analyse, analyse_frame
from inspector.case.case import Case
from inspector.core.tensor import Array, Tensor
from inspector.detect.matching import match_boxes, to_board_boxes
from inspector.model.cutting import cut_model
from scripts.bench.measure import BenchmarkRow
from testkit.corpus import get_corpus_directory
from testkit.npu_board import NpuBoard, list_faults, run_bisection
from testkit.qdq_models import create_session, measure_layer_errors

TRIAL_COUNT = 20
"""`python -m scripts.bench.npu TRIALS SEED` runs more trials, and prints each."""


def measure_figures() -> Iterator[BenchmarkRow]:
    yield from _measure_onnx()
    yield from _measure_bisection(TRIAL_COUNT, seed=8812)


def _analyse_corpus_images(model: str) -> list[Analysis]:
    images = sorted(
        [
            *get_corpus_directory().glob("images/*"),
            *get_corpus_directory().glob("labelled/images/*"),
        ]
    )
    rounding = {"network.rounding": "single" if model.endswith(".onnx") else "double"}
    return [
        analyse(Case.open([get_corpus_directory() / "models" / model, image], rounding))
        for image in images
    ]


def _with_output(analysis: Analysis, values: Array) -> Analysis:
    spec = analysis.outputs[0].spec
    codes = spec.quantization.quantize(values, spec.dtype) if values.dtype.kind == "f" else values
    frame = replace(analysis.frame, tensors={spec.key: Tensor(spec, codes)})
    return analyse_frame(analysis.case, frame)


def _compute_box_ious(first: Analysis, second: Analysis, min_score: float = 0.5) -> list[float]:
    """Return, for each box of either with at least `min_score`, the IoU of its match, or 0."""
    first_boxes, second_boxes = first.detections.boxes, second.detections.boxes
    return [
        match.iou
        for match in match_boxes(first_boxes, to_board_boxes(second_boxes), first.pipeline)
        if (
            match.reference_index is not None
            and first_boxes[match.reference_index].score >= min_score
        )
        or (match.board_index is not None and second_boxes[match.board_index].score >= min_score)
    ]


def _measure_onnx() -> Iterator[BenchmarkRow]:
    analyses = _analyse_corpus_images("yolo26n_person.onnx")
    graph = analyses[0].case.inputs.model
    max_error = max(
        max(measure_layer_errors(graph, item.compute_input()).values()) for item in analyses
    )
    description = f"YOLO26n (ONNX), {len(graph.operators)} layers on {len(analyses)} images"
    yield BenchmarkRow(f"{description}: worst layer against onnxruntime", f"{max_error:.0f} LSB")
    plain, optimized = create_session(graph.content), create_session(graph.content, optimized=True)
    simulator_ious, optimized_ious = [], []
    for analysis in analyses:
        feeds = {"images": analysis.compute_input()}
        reference, optimized_result = (
            _with_output(analysis, s.run(None, feeds)[0]) for s in (plain, optimized)
        )
        simulator_ious += _compute_box_ious(reference, analysis)
        optimized_ious += _compute_box_ious(reference, optimized_result)

    def format_summary(ious: list[float]) -> str:
        matched_count = sum(iou > 0.5 for iou in ious)
        return f"{matched_count} of {len(ious)}, mean IoU {statistics.mean(ious):.2f}"

    peer = f"its own optimized kernels: {format_summary(optimized_ious)}"
    yield BenchmarkRow(
        f"{description}: onnxruntime's boxes of 0.5 and up", format_summary(simulator_ious), peer
    )


def _measure_bisection(
    trial_count: int, seed: int, verbose: bool = False
) -> Iterator[BenchmarkRow]:
    analyses = _analyse_corpus_images("yolov8n_192.tflite")
    graph, rng = analyses[0].case.inputs.model, np.random.default_rng(seed)
    full_model = cut_model(graph, [graph.index_by_key[graph.signature.outputs[0].key]])
    layers = [op.index for op in graph.operators if graph.tensors[op.outputs[0]].quantization]
    correct_count, incorrect_count, build_counts = 0, 0, []
    while len(build_counts) < trial_count:
        analysis, layer = analyses[rng.integers(len(analyses))], int(rng.choice(layers))
        board = NpuBoard.with_fault(graph, layer, str(rng.choice(list_faults(graph, layer))))
        array = analysis.compute_input()
        healthy, faulty = (
            _with_output(analysis, b.run(full_model, array)[0]) for b in (NpuBoard(), board)
        )
        if min(_compute_box_ious(healthy, faulty), default=1) > 0.8:
            continue  # the fault has no significant effect on the boxes
        result, build_count = run_bisection(graph, array, board)
        correct_count += result.layer == layer and build_count <= 10
        incorrect_count += result.layer not in (layer, None)
        build_counts.append(build_count)
        if verbose:
            print(layer, graph.operators[layer].kind, board.fault, "→", result.layer, build_count)
    yield BenchmarkRow(
        "YOLOv8n, a fault that changes the boxes: its layer named within 10 builds",
        f"{correct_count} of {trial_count} (median {statistics.median(build_counts):g} builds, "
        f"maximum {max(build_counts)}); another layer reported in {incorrect_count}",
    )
    verdicts = [
        run_bisection(graph, item.compute_input(), NpuBoard())[0].verdict
        for item in analyses[:trial_count]
    ]
    yield BenchmarkRow(
        "YOLOv8n, no fault: bisections that report a faulty layer",
        f"{verdicts.count('faulty')} of {len(verdicts)} ({verdicts.count('healthy')} end healthy)",
    )


if __name__ == "__main__":
    print(*_measure_bisection(int(sys.argv[1]), int(sys.argv[2]), verbose=True), sep="\n")
