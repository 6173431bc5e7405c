"""Reader for YOLO labels: one text file per image, with one line per object."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from inspector.core import limits
from inspector.core.errors import InspectorError
from inspector.core.files import decode_text, read_bytes
from inspector.core.labels import has_names_key, parse_label_file
from inspector.evaluate.annotations import ImageLabels, LabelSet
from inspector.evaluate.file_groups import list_files
from inspector.evaluate.metrics import BoxArray

# The names of the class list in labelImg, Label Studio, CVAT and Roboflow exports.
_CLASS_LIST_NAMES = ("classes.txt", "obj.names", "_darknet.labels")
_DECIMAL_COMMAS = re.compile(r"\d+(?:[\s;]+-?\d+(?:,\d+)?(?:[eE]-?\d+)?){4,}[\s;]*")
# Exporters round coordinates, so a box may extend slightly past the image edge.
_EDGE_TOLERANCE = 0.01
_SAMPLE_FILE_COUNT = 50


def read_yolo(directory: Path) -> LabelSet:
    """List the label files under `directory`. Each file is read on demand."""
    files = filter_label_files(list_files(directory))
    if not files:
        raise InspectorError(f"{directory} holds no .txt files; give YOLO labels or a COCO file.")
    class_lists = _iter_class_lists(directory)
    names = next((parse_label_file(_read_text(path), path.name) for path in class_lists), ())
    has_keypoints = _declares_keypoints(directory) or _look_like_keypoints(
        files[:_SAMPLE_FILE_COUNT]
    )
    image_labels = [
        ImageLabels(path, partial(read_label_file, path, has_keypoints)) for path in files
    ]
    return LabelSet(directory, image_labels, dict(enumerate(names)), ids_are_classes=True)


def _iter_class_lists(directory: Path) -> Iterator[Path]:
    """Yield class lists, nearest first. Ultralytics' data.yaml is two levels above the labels."""
    directories = directory, *directory.absolute().parents[:2]
    list_paths = (parent / name for parent in directories[:2] for name in _CLASS_LIST_NAMES)
    yield from (path for path in list_paths if path.is_file())
    yield from (path for path in _list_data_files(directory) if has_names_key(_read_text(path)))


def _list_data_files(directory: Path) -> list[Path]:
    directories = directory, *directory.absolute().parents[:2]
    paths = (parent / name for parent in directories for name in ("data.yaml", "dataset.yaml"))
    return [path for path in paths if path.is_file()]


def _declares_keypoints(directory: Path) -> bool:
    paths = _list_data_files(directory)[:1]
    return any(re.search(r"(?m)^\s*kpt_shape\s*:", _read_text(path)) for path in paths)


def _look_like_keypoints(files: Sequence[Path]) -> bool:
    """Return whether the rows of `files` are a box and (x, y) keypoints, rather than polygons.

    Such rows are equally long and their points lie in the box. In a polygon, the third and fourth
    values are a vertex near the others; as a width and height they are often far from them.
    """
    try:
        rows = [_split_values(line)[1:] for path in files for _, line in _list_lines(path)]
    except (ValueError, InspectorError):
        return False  # `read_label_file` reports the line
    if len(set(map(len, rows))) != 1 or len(rows[0]) < 10 or len(rows[0]) % 2:
        return False
    table = np.array(rows).reshape(len(rows), -1, 2)
    centres, sizes = table[:, :1], table[:, 1:2]
    # An unlabelled keypoint is (0, 0).
    points = np.where(table[:, 2:].any(2, keepdims=True), table[:, 2:], centres)
    points = np.concatenate([centres, points], 1)
    with np.errstate(all="ignore"):
        is_inside = (np.abs(points - centres) <= 0.6 * sizes + _EDGE_TOLERANCE).all(2)
        low, high = points.min(1, keepdims=True), points.max(1, keepdims=True)
        is_size_apart = (np.abs(sizes - (low + high) / 2) > high - low).any(2)
    return bool(is_inside.mean() > 0.9 and is_size_apart.mean() > 1 / 3)


def filter_label_files(files: Sequence[Path]) -> list[Path]:
    return [
        path
        for path in files
        if path.suffix.lower() == ".txt" and path.name not in _CLASS_LIST_NAMES
    ]


def are_labels(files: Sequence[Path]) -> bool:
    """Whether one directory's .txt files are YOLO labels, rather than logs or dumps."""
    non_empty = (
        path for path in filter_label_files(files) if path.is_file() and path.stat().st_size
    )
    for path, _ in zip(non_empty, range(5), strict=False):
        try:
            boxes = read_label_file(path)
        except InspectorError:
            continue
        if len(boxes) and (boxes.xywh[:, 2:] % 1 > 0).any():
            return True
    return False


def read_label_file(path: Path, has_keypoints: bool = False) -> BoxArray:
    """Return boxes in normalized coordinates. A segmentation polygon becomes its bounding box.

    Keypoints are skipped. Those with a visibility column are recognised without `has_keypoints`.
    """
    classes, boxes = [], []
    for line_number, line in _list_lines(path):
        try:
            index, box = _parse_label_line(line, has_keypoints)
        except ValueError as error:
            raise InspectorError(
                f"Line {line_number} of {path.name} is {line[:40]!r}; write a class number, "
                "then the centre's x and y, the width and the height as fractions of the image."
            ) from error
        classes.append(index)
        boxes.append(box)
    return BoxArray.from_columns(classes, boxes)


def _list_lines(path: Path) -> list[tuple[int, str]]:
    """Return each line that has content, with its number and without its comment."""
    lines = (raw.partition("#")[0].strip() for raw in _read_text(path).splitlines())
    return [(line_number, line) for line_number, line in enumerate(lines, 1) if line]


def _split_values(line: str) -> list[float]:
    spaced = line.replace(",", "." if _DECIMAL_COMMAS.fullmatch(line) else " ").replace(";", " ")
    return list(map(float, spaced.split()))


def _has_visibility_flags(values: Sequence[float]) -> bool:
    """Return whether a box is followed by (x, y, visibility) triples that cannot be a polygon."""
    flags = set(values[6::3])
    is_polygon = len(values) % 2 == 0 and 2 not in flags and any(values[4:])
    return len(values) % 3 == 1 and flags <= {0, 1, 2} and not is_polygon


def _parse_label_line(
    line: str, has_keypoints: bool
) -> tuple[int, tuple[float, float, float, float]]:
    index, *values = _split_values(line)
    if has_keypoints or _has_visibility_flags(values):
        values = values[:4]
    is_in_range = all(-_EDGE_TOLERANCE <= value <= 1 + _EDGE_TOLERANCE for value in values)
    if not (is_in_range and index.is_integer() and 0 <= index < 1 << 16) or len(values) < 4:
        raise ValueError(line)
    if len(values) == 4:
        x, y, width, height = values
        return int(index), (x - width / 2, y - height / 2, width, height)
    xs, ys = zip(*zip(values[::2], values[1::2], strict=True), strict=True)
    return int(index), (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))


def _read_text(path: Path) -> str:
    content = read_bytes(path, limits.PROFILE_BYTES)
    text = decode_text(content) if content else ""
    if text is None:
        raise InspectorError(f"{path.name} is not text; save it as UTF-8.")
    return text
