"""Analysis of a LiDAR frame: each stage compared with the reference, and each point's status."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from inspector.compare.result import Comparison, LayerResult, LayerStatus, serialize_comparison
from inspector.core.files import create_directory, write_bytes
from inspector.core.frame import Frame, PointCloud
from inspector.core.tensor import Array, Tensor
from inspector.core.text_table import format_table
from inspector.core.verdict import Verdict
from inspector.core.write_guard import WriteGuard
from inspector.lidar.frames import find_stage, get_spec_by_name
from inspector.lidar.pillars import Voxelizer
from inspector.lidar.plan_file import count_used_words
from inspector.sim.run import kernel_of

STAGE_TITLES = {
    "VOXELIZE": "voxelize",
    "PILLAR_SCATTER": "scatter",
    "BEV_PLAN": "plan",
    "BEV_POOL": "pool",
}

POINT_STATUS_LABELS = {
    "kept": "kept",
    "out_of_range": "out of range",
    "no_pillar": "dropped: over max_pillars",
    "no_slot": "dropped: over points_per_pillar",
    "beyond_count": "beyond point_count or max_points",
}
"""Labels by JSON key, in the order of the status values in `pillars.py`, plus a final entry."""


@dataclass(frozen=True, eq=False)
class SweepSummary:
    """The points of a sweep. `status` holds an index into `POINT_STATUS_LABELS` for each point."""

    points: Array
    status: Array
    occupied_cell_count: int
    max_pillars: int

    @property
    def status_counts(self) -> dict[str, int]:
        counts = np.bincount(self.status, minlength=len(POINT_STATUS_LABELS)).tolist()
        return dict(zip(POINT_STATUS_LABELS, counts, strict=True))

    def describe(self) -> str:
        dropped = max(self.occupied_cell_count - self.max_pillars, 0)
        suffix = f": {dropped:,} cells dropped" if dropped else ""
        return (
            f"{len(self.points):,} points in {self.occupied_cell_count:,} cells, for "
            f"{self.max_pillars:,} pillars{suffix}"
        )


@dataclass(frozen=True, eq=False)
class LidarAnalysis:
    """The comparison of a frame's stages, and its sweep if the voxelize stage has an input."""

    comparison: Comparison
    sweep: SweepSummary | None

    def describe_stage(self, layer: LayerResult) -> str:
        """Return the result of the stage's comparison, or the tensors that it is missing."""
        comparison, graph = self.comparison, self.comparison.graph
        operator = graph.operators[layer.index]
        specs = [graph.tensors[index] for index in operator.inputs]
        absent_names = (spec.name for spec in specs if spec.key not in comparison.estimated)
        if missing_inputs := [
            name for name in absent_names if name not in operator.options.get("defaults", ())
        ]:
            return f"Needs {', '.join(missing_inputs)}."
        if layer.status is LayerStatus.MISSING:
            output_name = graph.tensors[operator.outputs[0]].name
            return layer.note or f"Computed; add the board's {output_name} to compare."
        return layer.note or "Every value is equal."

    def collect_references(self) -> Mapping[str, Tensor]:
        """Return the reference output of each stage that could be run, by tensor name."""
        comparison = self.comparison
        computed_keys = comparison.replayed.keys() & comparison.reference.keys()
        specs = (spec for spec in comparison.graph.signature.layers if spec.key in computed_keys)
        return {spec.name: Tensor(spec, comparison.reference[spec.key]) for spec in specs}


def analyse_stages(comparison: Comparison, frame: Frame) -> LidarAnalysis:
    """Add the sweep summary to `comparison`, which compares `frame` with a LiDAR stage graph."""
    return LidarAnalysis(comparison, _summarise_sweep(frame, comparison))


def _summarise_sweep(frame: Frame, comparison: Comparison) -> SweepSummary | None:
    graph, source = comparison.graph, frame.source
    stage = find_stage(graph, "VOXELIZE")
    if stage is None or get_spec_by_name(graph, "points").key not in comparison.estimated:
        return None
    points, count = (comparison.estimated[graph.tensors[index].key] for index in stage.inputs)
    voxelizer = kernel_of(graph, stage.index)
    assert isinstance(voxelizer, Voxelizer)
    assignment = voxelizer.assign(points, count)
    assigned_count = len(assignment.status)
    excess_points = source.values[assigned_count:] if isinstance(source, PointCloud) else points[:0]
    status = np.pad(
        assignment.status, (0, len(excess_points)), constant_values=len(POINT_STATUS_LABELS) - 1
    )
    all_points = np.concatenate([points[:assigned_count], excess_points])
    return SweepSummary(all_points, status, assignment.occupied_cell_count, voxelizer.spec.shape[1])


def serialize_stages(stages: LidarAnalysis) -> dict[str, Any]:
    """Return the output of `inspector lidar --json`."""
    result, sweep = serialize_comparison(stages.comparison), stages.sweep
    for entry, layer in zip(result["layers"], stages.comparison.layers, strict=True):
        entry |= {"stage": STAGE_TITLES[layer.op], "note": stages.describe_stage(layer)}
    return result | {
        "points": sweep and {**sweep.status_counts, "occupied_cells": sweep.occupied_cell_count}
    }


def format_stages(stages: LidarAnalysis) -> Iterator[str]:
    if sweep := stages.sweep:
        yield sweep.describe()
        counts = sweep.status_counts.items()
        rows = [(f"{count:,}", POINT_STATUS_LABELS[status]) for status, count in counts]
        yield from format_table(rows, right_aligned=[0], indent=2)
    yield from format_table(
        (STAGE_TITLES[layer.op], layer.status, stages.describe_stage(layer))
        for layer in stages.comparison.layers
    )
    if stages.comparison.verdict is Verdict.UNDECIDED and stages.comparison.passed_count:
        yield stages.comparison.summary


def check_reference_directory(directory: Path) -> None:
    """Raise if `directory` has a .bin file, since references must not mix with a board's dumps."""
    for path in directory.glob("*.bin"):
        WriteGuard().check_derived_output(path)


def save_references(stages: LidarAnalysis, directory: Path) -> None:
    """Write one raw file per tensor, in the storage layout that the profile gives for the board."""
    check_reference_directory(directory)
    create_directory(directory)
    graph = stages.comparison.graph
    for name, tensor in stages.collect_references().items():
        content = tensor.to_bytes()
        stage = graph.producers[graph.index_by_key[tensor.spec.key]]
        if stage.kind == "BEV_PLAN":
            content = content[: 4 * count_used_words(tensor.values, stage.options["sizes"])]
        write_bytes(directory / f"{name}.bin", content)
