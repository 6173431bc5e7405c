"""Conversion of a LiDAR frame's sweep and dumps into the input tensors of its stages."""

from dataclasses import replace
from pathlib import PurePath

import numpy as np

from inspector.core.errors import InspectorError
from inspector.core.frame import Frame, PointCloud
from inspector.core.notes import create_assumptions
from inspector.core.signature import Signature
from inspector.core.tensor import Array, Tensor, TensorSpec
from inspector.lidar.plan_file import count_used_words
from inspector.lidar.reader import read_point_cloud
from inspector.model import Graph, Operator


def find_stage(graph: Graph, kind: str) -> Operator | None:
    return next((operator for operator in graph.operators if operator.kind == kind), None)


def get_spec_by_name(graph: Graph, name: str) -> TensorSpec:
    return next(spec for spec in graph.tensors if spec.name == name)


def is_sweep(name: str, content: bytes, signature: Signature) -> bool:
    """Return whether a .bin or .npy file is a point cloud rather than a dump of another tensor."""
    path, points = PurePath(name), signature.find("points")
    if points is None or path.suffix.lower() not in (".bin", ".npy"):
        return False
    if spec := signature.find(path.stem):
        return spec is points
    others = [spec for spec in (*signature.inputs, *signature.layers) if spec is not points]
    if any(spec.nbytes == len(content) for spec in others):
        return False
    try:
        read_point_cloud(content, name)
    except InspectorError:
        return False
    return True


def add_stage_inputs(frame: Frame, graph: Graph) -> Frame:
    """Return `frame` with the sweep as a tensor and default inputs added; validate its plan."""
    tensors, notes = dict(frame.tensors), list(frame.notes)
    if find_stage(graph, "VOXELIZE"):
        tensors |= _build_point_tensors(
            frame, get_spec_by_name(graph, "points"), get_spec_by_name(graph, "point_count")
        )
    if stage := find_stage(graph, "BEV_PLAN"):
        defaults = {
            get_spec_by_name(graph, name): values
            for name, values in stage.options["defaults"].items()
        }
        absent = [spec for spec in defaults if spec.key not in tensors]
        if get_spec_by_name(graph, "camera2lidar").key in tensors:
            tensors |= {spec.key: Tensor(spec, defaults[spec]) for spec in absent}
            if names := [spec.name for spec in absent if spec.name.endswith("augmentation")]:
                notes += create_assumptions(
                    f"With no {' or '.join(names)} among the dumps, none is applied."
                )
        if plan := tensors.get(get_spec_by_name(graph, "plan").key):
            tensors[plan.spec.key] = _clear_unused_words(plan, stage.options["sizes"])
    return replace(frame, tensors=tensors, notes=tuple(notes))


def _build_point_tensors(frame: Frame, points: TensorSpec, count: TensorSpec) -> dict[str, Tensor]:
    """Return the `points` and `count` tensors. Captured points override the sweep file.

    A captured count may be less than the number of points.
    """
    if captured := frame.tensors.get(points.key):
        valid = captured.valid
        rows = captured.values if valid is None else captured.values[: valid.all(1).argmin()]
    elif isinstance(frame.source, PointCloud):
        rows = frame.source.values[: points.shape[0]]
    else:
        return {}
    count_tensor = frame.tensors.get(count.key) or Tensor(count, np.array([len(rows)], np.int32))
    if len(rows) < min(count_tensor.values.item(), points.shape[0]):
        raise InspectorError(
            f"point_count is {count_tensor.values.item():,}, but the sweep has {len(rows):,} "
            "points; open the sweep that the board was given."
        )
    padded: Array = np.pad(rows, ((0, points.shape[0] - len(rows)), (0, 0)))
    return {points.key: Tensor(points, padded), count.key: count_tensor}


def _clear_unused_words(plan: Tensor, sizes: tuple[int, ...]) -> Tensor:
    """Zero the words after the end of the plan, which are undefined, to match the reference."""
    used_word_count = count_used_words(plan.values, sizes)
    if plan.valid is not None and not plan.valid[:used_word_count].all():
        return plan
    values = plan.values.copy()
    values[used_word_count:] = 0
    return Tensor(plan.spec, values)
