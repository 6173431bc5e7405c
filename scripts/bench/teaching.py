"""The teaching model"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from inspector.case.case import Case
from inspector.core.files import get_resource_path
from inspector.evaluate.batch import run_batch
from inspector.evaluate.dataset import DatasetDirectory, read_labels
from inspector.evaluate.evaluation import evaluate_batch
from scripts.bench.measure import BenchmarkRow
from testkit.scenes.gallery import write_scenes
from testkit.scenes.generator import generate_scene

SEEDS = range(400_000, 400_300)


def measure_figures() -> Iterator[BenchmarkRow]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        write_scenes(directory, {str(seed): generate_scene(seed) for seed in SEEDS}, oversampling=2)
        for file in ("trailcam.tflite", "trailcam_float.tflite"):
            model = get_resource_path("assets") / "teaching" / file
            batch = run_batch(Case.open([model]), DatasetDirectory.open(directory))
            score = evaluate_batch(batch, read_labels(directory / "labels")).score_overall(0.25)
            yield BenchmarkRow(
                f"`{file}` ({model.stat().st_size:,} bytes) on {len(SEEDS)} held-out scenes",
                f"AP50 {score.ap50:.3f}, AP {score.ap:.3f}",
            )
