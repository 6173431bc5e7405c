"""Readers for LiDAR sweeps: PCD, .npy, and the raw float32 records of KITTI and nuScenes."""

import io
import re

import numpy as np

from inspector.captures.arrays import is_npy, read_npy
from inspector.captures.dumps import Dump
from inspector.core import limits
from inspector.core.errors import InspectorError
from inspector.core.frame import PointCloud
from inspector.core.tensor import Array

_FOURTH_FIELD_NAMES = ("time", "t", "timestamp", "intensity", "i", "reflectivity")
_MAX_DISTANCE_M = 1e4


def read_point_cloud(content: bytes, name: str) -> PointCloud:
    """Read points as float32 [count, 4]: x, y, z, and the time, or else the intensity, or 0."""
    data_line = re.search(rb"(?m)^DATA[ \t]+(\w+)[ \t\r]*\n", content[:4096])
    if data_line:
        columns = _read_pcd(
            content[: data_line.start()].decode("latin-1"),
            data_line[1],
            content[data_line.end() :],
            name,
        )
    elif is_npy(content):
        ((dump,),) = read_npy(content, name)
        assert isinstance(dump, Dump)
        columns = dump.values.reshape(dump.values.shape[dump.values.shape[:-2] == (1,) :])
    else:
        columns = _read_raw_points(content, name)
    if columns.ndim != 2 or not 3 <= columns.shape[1] <= 8 or columns.dtype.kind != "f":
        raise InspectorError(
            f"{name} is {columns.dtype.name} {list(columns.shape)}, which is not a point cloud; "
            "save the points as float32 [count, 4]."
        )
    limits.TENSOR_VALUES.check(columns.size, name)
    values = np.zeros((len(columns), 4), np.float32)
    with np.errstate(over="ignore"):
        values[:, : columns.shape[1]] = columns[:, :4]
    return PointCloud(name, values)


def _read_raw_points(content: bytes, name: str) -> Array:
    width = 5 if name.lower().endswith(".pcd.bin") else 4
    if content and len(content) % (4 * width) == 0:
        columns = np.frombuffer(content, "<f4").reshape(-1, width)
        with np.errstate(invalid="ignore"):
            magnitudes = np.abs(columns[:4096, :3])
            # Other data, read as float32, spans seventy orders of magnitude.
            implausible = (magnitudes > _MAX_DISTANCE_M) | ((magnitudes > 0) & (magnitudes < 1e-20))
            if implausible.mean() < 0.1:
                return columns
    raise InspectorError(
        f"{name} is not a sweep of {width} float32 values per point; save it in that format, or as "
        "a .pcd or .npy file."
    )


def _read_pcd(header: str, encoding: bytes, body: bytes, name: str) -> Array:
    if encoding not in (b"ascii", b"binary"):
        raise InspectorError(f"{name} is a compressed PCD file; save it as binary or ascii.")
    lines = {words[0]: words[1:] for line in header.lower().splitlines() if (words := line.split())}
    try:
        fields, count = lines["fields"], int(lines["points"][0])
        repeats = [int(word) for word in lines.get("count", ["1"] * len(fields))]
        kinds = zip(lines["type"], lines["size"], repeats, strict=True)
        record = np.dtype([("", f"<{kind}{size}", (repeat,)) for kind, size, repeat in kinds])
        selected_fields = [*"xyz", *[field for field in _FOURTH_FIELD_NAMES if field in fields][:1]]
        field_indices = [fields.index(field) for field in selected_fields]
        if not 0 < count <= len(body):
            raise ValueError("no points")
        if encoding == b"binary":
            records = np.frombuffer(body, record, count)
            return np.stack(
                [records[f"f{index}"][:, 0].astype(np.float64) for index in field_indices], 1
            )
        columns = [sum(repeats[:index]) for index in field_indices]
        return np.loadtxt(io.BytesIO(body), usecols=columns).reshape(count, len(columns))
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InspectorError(
            f"{name} is a PCD file that is empty, truncated or lacks x, y and z; save it again."
        ) from error
