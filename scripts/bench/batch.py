"""Evaluation"""

import contextlib
import io
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from inspector.case.case import Case
from inspector.evaluate.batch import run_batch
from inspector.evaluate.dataset import DatasetDirectory, read_labels
from inspector.evaluate.evaluation import Evaluation, evaluate_batch
from inspector.evaluate.metrics import BoxArray, DetectionScorer
from scripts.bench.measure import BenchmarkRow, compare_times, format_duration, measure_interleaved
from testkit.coco_reference import to_coco_document, to_coco_results
from testkit.scenes.generator import generate_scene
from testkit.teaching_captures import LABELS, MODEL, SCENES

FRAME_COUNT = 10_000


def _generate_noisy_frames(
    frame_count: int, class_count: int
) -> tuple[list[BoxArray], list[BoxArray]]:
    """Return detections and labels: up to 8 labels a frame, and as many false positives."""
    rng, detections, labels = np.random.default_rng(0), [], []
    for size in rng.integers(0, 9, frame_count):
        boxes = np.hstack([rng.uniform(0, 500, (2 * size, 2)), rng.uniform(20, 140, (2 * size, 2))])
        class_indices = rng.integers(class_count, size=2 * size)
        scores = np.concatenate([rng.beta(4, 2, size), rng.beta(2, 5, size)])
        labels.append(BoxArray.from_columns(class_indices[:size], boxes[:size]))
        detections.append(
            BoxArray.from_columns(
                class_indices, boxes + rng.normal(0, 4, boxes.shape), np.ceil(scores * 256) / 256
            )
        )
    return detections, labels


def _measure_scoring(frame_count: int, class_count: int) -> Iterator[BenchmarkRow]:
    detections, labels = _generate_noisy_frames(frame_count, class_count)
    scoring, truth = DetectionScorer(detections, labels), COCO()
    truth.dataset = to_coco_document(labels, class_count)
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        peer = COCOeval(truth, truth.loadRes(to_coco_results(detections, 0.25)), "bbox")
        # Restrict the peer to what the inspector computes: one area range and one maxDets.
        peer.params.areaRng, peer.params.maxDets = [[0, 1e10]], [100]
        rescore_seconds, first_seconds, peer_seconds = measure_interleaved(
            lambda: (scoring.score_overall(0.25), scoring.count_by_frame(0.25)),
            lambda: DetectionScorer(detections, labels).score_overall(0.25),
            lambda: (peer.evaluate(), peer.accumulate()),
            rounds=2,
        )
    assert abs(scoring.score_overall(0.25).ap - peer.eval["precision"].mean()) < 1e-9
    description = f"{frame_count:,} frames of {class_count} classes"
    yield compare_times(
        f"Re-scoring {description} at a new threshold", rescore_seconds, "pycocotools", peer_seconds
    )
    yield compare_times(
        f"First scoring of {description}", first_seconds, "pycocotools", peer_seconds
    )


def _measure_directory(frame_count: int) -> Iterator[BenchmarkRow]:
    with tempfile.TemporaryDirectory() as directory:
        for seed in range(frame_count):
            generate_scene(seed).render(512, 1).save(Path(directory, f"{seed}.jpg"))
        case, dataset = Case.open([MODEL]), DatasetDirectory.open(Path(directory))
        parallel_seconds, serial_seconds = measure_interleaved(
            lambda: run_batch(case, dataset),
            lambda: run_batch(case, dataset, worker_count=1),
            rounds=1,
        )
    description = f"{frame_count:,} images through the teaching model on {os.cpu_count()} cores"
    yield compare_times(description, parallel_seconds, "one process", serial_seconds)


def _build_long_evaluation() -> Evaluation:
    """Repeat the bundled scenes, with distinct thumbnails so that each must be decoded."""
    case = Case.open([MODEL], {"input.channels": "bgr"})
    batch = run_batch(case, DatasetDirectory.open(SCENES), with_thumbnails=True)
    results = [
        replace(result, thumbnail=result.thumbnail + str(number).encode())
        for number, result in zip(range(FRAME_COUNT), cycle(batch.frame_results))
    ]
    return evaluate_batch(replace(batch, frame_results=results), read_labels(LABELS))


def _measure_window() -> Iterator[BenchmarkRow]:
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    from PySide6.QtCore import QSettings
    from PySide6.QtWidgets import QApplication

    from inspector.gui.app import wait_until_idle
    from inspector.gui.window import Window

    application = QApplication([])
    with tempfile.TemporaryDirectory() as directory:
        window = Window(QSettings(f"{directory}/settings.ini", QSettings.Format.IniFormat))
        window.show()
        evaluation = _build_long_evaluation()
        window.session.open_case(evaluation.batch.case)
        window.open_paths([SCENES])
        wait_until_idle(window)
        tab = window.show_tab("evaluation")
        tab.runner.evaluation = evaluation
        tab.invalidate()
        wait_until_idle(window)
        bar = tab.grid.verticalScrollBar()
        for description, action in (
            ("Scrolling by a wheel step", lambda step: bar.setValue(90 * step)),
            ("Jumping to another page", lambda step: bar.setValue(bar.maximum() * step // 60)),
            ("Moving the threshold", lambda step: tab.threshold.setValue(0.1 + step / 80)),
        ):
            times = []
            for step in range(1, 61):
                start = time.perf_counter()
                action(step)
                application.processEvents()
                times.append(time.perf_counter() - start)
            assert len(tab.grid.order) == FRAME_COUNT
            yield BenchmarkRow(
                f"{description}, {FRAME_COUNT:,} frames, drawn",
                format_duration(statistics.median(times)),
            )
        window.close_guards.clear()
        window.close()


def measure_figures() -> Iterator[BenchmarkRow]:
    yield from _measure_scoring(FRAME_COUNT, 3)
    yield from _measure_scoring(1000, 80)
    yield from _measure_directory(700)
    yield from _measure_window()
