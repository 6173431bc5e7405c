"""Discovery of a directory's frames, labels, model and profile."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from inspector.case.case import Case
from inspector.case.input_file import InputFile, load_input_file
from inspector.case.inputs import CaseInputs
from inspector.core.errors import InspectorError
from inspector.evaluate.annotations import LabelSet
from inspector.evaluate.coco import read_coco
from inspector.evaluate.file_groups import IMAGE_SUFFIXES, FileGroup, group_files, list_files
from inspector.evaluate.yolo import are_labels, filter_label_files, read_yolo

_SETTING_SUFFIXES = (".tflite", ".onnx", ".toml")
# Files that often accompany images and captures but are neither.
_IGNORED_SUFFIXES = {
    *_SETTING_SUFFIXES,
    ".elf",
    ".md",
    ".yaml",
    ".yml",
    ".xml",
    ".cache",
    ".db",
    ".ini",
    ".names",
    ".labels",
    ".pdf",
    ".html",
    ".m55case",
}
_IGNORED_NAME_PREFIXES = ("readme", "licen", "classes.txt", "labels.txt", "labelmap.txt")
_JSON_OBJECT_START = re.compile(rb"(?:\xef\xbb\xbf)?[\s\[]*+\{")
_BOARD_DATA_PATTERN = re.compile(
    rb'"boxes"|(?:[-\d.e]{1,24}+[\s\]]*+,[\s\[]*+){16}|(?<!"imageData": )"[\w+/]{200}'
)
_HEADER_BYTES = 1 << 16
_MAX_SAMPLED_ENTRIES = 2000


@dataclass(frozen=True, eq=False)
class DatasetDirectory:
    """A directory of frames. `label_paths` lists labels in or beside it, most likely first."""

    path: Path
    groups: tuple[FileGroup, ...]
    label_paths: tuple[Path, ...]
    setting_paths: tuple[Path, ...]

    @classmethod
    def open(cls, path: Path) -> "DatasetDirectory":
        path = path.absolute()
        files = list_files(path)
        by_parent = defaultdict(list)
        for file in files:
            by_parent[file.parent].append(file)
        coco = [file for file in files if file.suffix.lower() == ".json" and _is_coco(file)]
        yolo = [
            parent
            for parent, entries in by_parent.items()
            if "labels" in parent.relative_to(path).parts or are_labels(entries)
        ]
        skipped = {
            *coco,
            *(file for parent in yolo for file in filter_label_files(by_parent[parent])),
        }
        frames = [
            file
            for file in files
            if file not in skipped
            and file.suffix.lower() not in _IGNORED_SUFFIXES
            and not file.name.lower().startswith(_IGNORED_NAME_PREFIXES)
            and not _is_metadata(file)
        ]
        if not frames:
            raise InspectorError(f"{path} has no images or captures; choose another directory.")
        labels = [
            *coco[: len(coco) == 1],
            *(yolo if len(yolo) < 2 else [path]),
            *_find_sibling_label_directories(path),
        ]
        settings = [f for f in by_parent[path] if f.suffix.lower() in _SETTING_SUFFIXES]
        return cls(path, tuple(group_files(frames, path)), tuple(labels), tuple(settings))

    def load_setting_files(self) -> list[InputFile]:
        """Load the model and the profile at the top level of the directory."""
        files = [load_input_file(path) for path in self.setting_paths]
        if len(CaseInputs().with_files(files).files) < len(files):
            raise InspectorError(
                f"{self.path.name} holds several models or profiles; open the ones to use (--model "
                "and --profile)."
            )
        return files

    def apply_setting_files(self, case: Case) -> Case:
        """Return `case` with the directory's model and profile, if it has neither."""
        if case.inputs.model or case.inputs.get_files("profile"):
            return case
        return replace(case, inputs=case.inputs.with_files(self.load_setting_files()))


def contains_labels(path: Path) -> bool:
    """Guess cheaply whether `path` is a COCO file or a directory of only YOLO labels."""
    if not path.is_dir():
        return path.suffix.lower() == ".json" and _is_coco(path)
    entries = _sample_entries(path)
    if any(entry.suffix.lower() in IMAGE_SUFFIXES for entry in entries):
        return False
    return path.name == "labels" or are_labels(entries)


def contains_multiple_frames(path: Path) -> bool:
    """Guess cheaply whether `path` is a dataset. Dumps with at most one image are one case."""
    entries = _sample_entries(path)
    image_count = sum(entry.suffix.lower() in IMAGE_SUFFIXES for entry in entries)
    return (
        image_count > 1
        or len(entries) == _MAX_SAMPLED_ENTRIES
        or any(entry.is_dir() for entry in entries)
    )


def _sample_entries(directory: Path) -> list[Path]:
    return list(islice(directory.glob("[!.]*"), _MAX_SAMPLED_ENTRIES))


def get_label_source(path: Path) -> Path:
    """Return what `read_labels(path)` reads: for a single YOLO file, its directory."""
    return path.absolute().parent if path.suffix.lower() == ".txt" and path.is_file() else path


def read_labels(path: Path) -> LabelSet:
    """Read a COCO file or a directory of YOLO files."""
    path = get_label_source(path)
    return read_yolo(path.absolute()) if path.is_dir() else read_coco(path)


def _find_sibling_label_directories(directory: Path) -> list[Path]:
    """Return label directories in the Ultralytics layout, such as labels/val for images/val."""
    candidates = [directory.parent / "labels"]
    if directory.parent.name == "images":
        candidates.append(directory.parent.parent / "labels" / directory.name)
    return [candidate for candidate in candidates if candidate.is_dir()]


def _is_coco(path: Path) -> bool:
    header = _read_header(path)
    return any(key in header for key in (b'"file_name"', b'"annotations"', b'"categories"'))


def _is_metadata(path: Path) -> bool:
    """Whether `path` is a JSON sidecar, as from a camera, with no boxes and no tensor."""
    header = _read_header(path) if path.suffix.lower() == ".json" else b""
    return bool(_JSON_OBJECT_START.match(header)) and not _BOARD_DATA_PATTERN.search(header)


def _read_header(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_HEADER_BYTES)
    except OSError:
        return b""  # It is then reported like any capture that cannot be read.
