"""Diagnosis: the held-out trials by level of evidence, and the time against LiteRT."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

import inspector
from scripts.bench.measure import BenchmarkRow, format_duration, measure_interleaved
from testkit.corpus import get_corpus_directory
from testkit.trials.board import Board, Injection, compute_input, compute_tensors
from testkit.trials.faults import FAULTS
from testkit.trials.network import KERNELS, load_network
from testkit.trials.report import summarize_results
from testkit.trials.runner import generate_split, list_trial_directories, map_in_processes
from testkit.trials.scoring import run_trial
from testkit.trials.splits import MODELS

SEED = 0


def measure_figures() -> Iterator[BenchmarkRow]:
    with TemporaryDirectory() as directory:
        yield from measure_speed(Path(directory))
        yield from _measure_accuracy(Path(directory))


def _measure_accuracy(directory: Path) -> Iterator[BenchmarkRow]:
    job_count = os.cpu_count() or 1
    skipped = generate_split("held-out", SEED, directory, job_count)
    results = list(map_in_processes(run_trial, list_trial_directories(directory), job_count))
    for description, value in summarize_results(results):
        yield BenchmarkRow(description, value)
    yield BenchmarkRow("Trials skipped because the fault had no effect", str(len(skipped)))


def measure_speed(directory: Path) -> Iterator[BenchmarkRow]:
    """Time from the files to the verdict. Only the parsed model is kept between rounds."""
    spec, corpus = MODELS["yolov8n_192"], get_corpus_directory()
    model, image = inspector.load_model(spec.path), corpus / "images" / "person.bmp"
    board = Board(spec, load_network(spec.path))
    exact_input = inspector.preprocess_image(model, image)
    interpreter = Interpreter(
        str(spec.path), experimental_op_resolver_type=KERNELS["reference"], num_threads=1
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], exact_input)

    def capture_output(name: str, source: Board, input_values: np.ndarray) -> list[Path]:
        path = directory / f"{name}.bin"
        compute_tensors(source, input_values)[source.network.outputs[0].key].tofile(path)
        return [path, image]

    def measure_case(paths: list[Path]) -> list[float]:
        return measure_interleaved(
            lambda: inspector.diagnose_case(inspector.open_case(*paths, model=model)),
            interpreter.invoke,
            rounds=3,
        )

    def measure_slowest(description: str, cases: list[list[Path]]) -> BenchmarkRow:
        seconds, peer_seconds = max(map(measure_case, cases), key=lambda pair: pair[0] / pair[1])
        return BenchmarkRow(
            f"YOLOv8n, {description}",
            format_duration(seconds),
            f"LiteRT's reference kernels: {format_duration(peer_seconds)}",
            f"{seconds / peer_seconds:.1f} inferences",
        )

    yield measure_slowest("a healthy exact output", [capture_output("exact", board, exact_input)])
    input_faults = [
        [path for path in fault.iterdir() if path.stem != "expected"]
        for fault in (corpus / "faults").glob("input-*")
    ]
    with Image.open(image) as file:
        frame = np.asarray(file.convert("RGB"))
    for name, seed in (("unnormalized", 0), ("normalized-twice", 1), ("signed-range", 5)):
        input_values = compute_input(board, frame, Injection(FAULTS["input-range"], seed))
        input_faults.append(capture_output(name, board, input_values))
    yield measure_slowest("the slowest input fault", input_faults)
    noisy_output = capture_output("noisy", replace(board, noise_fraction=0.3), exact_input)
    yield measure_slowest("an output that no replay reproduces", [noisy_output])
