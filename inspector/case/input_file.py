"""The files of a case, recognised by their content."""

import io
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from inspector.captures.binding.matching import get_natural_sort_key
from inspector.captures.text.terminal import is_text
from inspector.case.front_ends import FRONT_ENDS, read_source_file
from inspector.core import limits
from inspector.core.c_source import CSource, is_c_source
from inspector.core.errors import InspectorError, ModelError
from inspector.core.files import decode_text, read_bytes
from inspector.core.flash_images import is_record_file
from inspector.core.frame import Source
from inspector.core.labels import has_names_key, is_background, parse_label_file, parse_labels
from inspector.core.pipeline import TABLES
from inspector.core.profile import FEATURE_TABLES, Profile, parse_profile
from inspector.core.tensor import Array
from inspector.diagnose.front_end import FrontEnd
from inspector.model import Graph, is_model, parse_model
from inspector.model.containers import ContainedModel, find_contained_models
from inspector.model.loading import read_model_content, split_model_selector
from inspector.model.st_edge_ai import (
    Deployment,
    describe_other_generated_file,
    is_deployment,
    parse_deployment,
)

if TYPE_CHECKING:
    from inspector.target.elf.file import Elf

FileKind = Literal[
    "model", "signature", "deployment", "profile", "labels", "source", "elf", "capture", "traced"
]

_TABLE_NAMES = "|".join((*TABLES, *FEATURE_TABLES, "outputs"))
_PROFILE_LINE = re.compile(
    rf"(?im)^[ \t]*(?:\[\[?(?:{_TABLE_NAMES})\]\]?[ \t\r]*(?:#|$)|labels *=)".encode()
)
# Without these, the ASCII of `_PROFILE_LINE` matches in any encoding, and no log has to be decoded.
_BOM_AND_NUL_BYTES = b"\0\xef\xbb\xbf\xff\xfe"
_CLASS_NAME = re.compile(r"(?!DONE$)[^\W\d][^\d=:{}\[\]]{0,80}\d{0,3}")
_MAX_TEXT_FILE_BYTES = 1 << 16
_LABEL_SUFFIXES = (".txt", ".names", ".labels", ".yaml", ".yml", ".json", ".pbtxt", ".csv", ".tsv")


class GeneratedFileError(ModelError):
    """A vendor's generated file that holds nothing to analyse. A directory may contain these."""


@dataclass(frozen=True, eq=False)
class InputFile:
    """One file in memory. `file_stat` is the (mtime in ns, size) of `path` when it was read.

    `encoding` is that of a profile, if it is known and needs no detection.
    """

    name: str
    kind: FileKind
    content: bytes = field(repr=False)
    path: Path | None = None
    file_stat: tuple[int, int] | None = None
    encoding: str | None = None

    @classmethod
    def from_graph(cls, graph: Graph) -> "InputFile":
        """Wrap a loaded model without parsing it again."""
        file = cls(graph.name, "model", graph.content)
        vars(file)["graph"] = graph  # fills the cached property
        return file

    @cached_property
    def referenced_files(self) -> set[str]:
        """The relative paths that parsing `profile` has read, such as its labels file."""
        return set()

    @cached_property
    def graph(self) -> Graph:
        return parse_model(self.content, self.name)

    @cached_property
    def contained_models(self) -> list[ContainedModel]:
        """The models inside an ELF, or inside a capture that is C source or a flash image."""
        if self.kind not in ("capture", "elf"):
            return []
        try:
            return find_contained_models(self.content, self.name)
        except ModelError:
            if is_record_file(self.content):
                return []  # it may be a dump, whose reader says how to capture it again
            raise

    @cached_property
    def deployment(self) -> Deployment:
        return parse_deployment(self.content, self.name)

    @cached_property
    def profile(self) -> Profile:
        return parse_profile(self.content, self.name, self._read_referenced_file, self.encoding)

    @cached_property
    def front_end_graph(self) -> tuple[FrontEnd, Graph] | None:
        """The graph that a profile describes in place of a model, and its front end."""
        for front_end in FRONT_ENDS:
            if graph := front_end.build_graph(self.profile, self.name):
                return front_end, graph
        return None

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return parse_label_file(decode_text(self.content) or "", self.name)

    @cached_property
    def elf(self) -> "Elf":
        from inspector.target.elf.file import Elf

        return Elf(self.content, self.name)

    def read_source(self) -> Source:
        """Decode the image, clip or sweep. It is not cached, since a case may hold many."""
        return read_source_file(self.content, self.name)

    def _read_referenced_file(self, name: str) -> bytes:
        if self.path is None:
            raise InspectorError(f"It names the file {name}; open the profile from its directory.")
        self.referenced_files.add(name)
        return read_bytes(self.path.parent / name, limits.PROFILE_BYTES)


def detect_file_kind(name: str, content: bytes) -> FileKind:
    """Classify a file by its content; the default is "capture".

    A known suffix decides only for unrecognised content, so that the matching parser reports it.
    """
    suffix = Path(name).suffix.lower()
    if is_model(content):
        return "model"
    if any(front_end.is_source_file(content) for front_end in FRONT_ENDS):
        return "source"
    if content.startswith(b"\x7fELF"):
        return "elf"
    if is_deployment(name, content):
        return "deployment"
    if message := describe_other_generated_file(name, content):
        raise GeneratedFileError(message)
    if suffix in _KIND_BY_SUFFIX:
        return _KIND_BY_SUFFIX[suffix]
    if len(content) >= _MAX_TEXT_FILE_BYTES:
        return "capture"
    if _PROFILE_LINE.search(content.translate(None, _BOM_AND_NUL_BYTES)) and is_text(content):
        return "profile"
    if is_c_source(content) and (arrays := CSource(content, name).arrays):
        return "labels" if all(array.is_string_list for array in arrays) else "capture"
    if suffix in _LABEL_SUFFIXES and (text := decode_text(content)):
        if suffix in (".yaml", ".yml") and has_names_key(text):
            parse_label_file(text, name)  # reports a malformed data.yaml as such, not as a dump
            return "labels"
        names = parse_labels(text, name)
        if names and all(is_background(name) or _CLASS_NAME.fullmatch(name) for name in names):
            return "labels"
    return "capture"


_KIND_BY_SUFFIX: dict[str, FileKind] = {
    ".toml": "profile",
    ".tflite": "model",
    ".onnx": "model",
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp", ".wav"), "source"),
}


def create_input_file(name: str, content: bytes) -> InputFile:
    return validate_input_file(InputFile(name, detect_file_kind(name, content), content))


def create_layers_file(name: str, tensors: Mapping[str, Array]) -> InputFile:
    """Return an in-memory .npz capture of `tensors`, by key."""
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **tensors)
    return create_input_file(name, file.getvalue())


def load_input_file(path: Path, kind: FileKind | None = None, name: str = "") -> InputFile:
    if kind == "model" and path.suffix.lower() == ".toml":  # it may describe a graph
        kind = "profile"
    if kind in ("model", "profile") and is_deployment(path.name, b""):
        kind = "deployment"
    name = name or path.name
    path, selector = split_model_selector(path)
    file_stat = get_file_stat(path)
    if selector or kind == "model":
        # A reloaded file has its selector in `name` only.
        kind, selector = "model", name.partition(f"{path.name}:")[2]
        content = read_model_content(path, selector)
    else:
        content = read_bytes(path, limits.PROFILE_BYTES if kind == "profile" else limits.FILE_BYTES)
    return validate_input_file(
        InputFile(
            name, kind or detect_file_kind(name, content), content, path.absolute(), file_stat
        )
    )


def validate_input_file(input_file: InputFile) -> InputFile:
    """Parse a model or a profile eagerly, so that an invalid one never enters a case."""
    if input_file.kind == "model":
        _ = input_file.graph
    elif input_file.kind == "deployment":
        _ = input_file.deployment
    elif input_file.kind == "profile":
        _ = input_file.profile, input_file.front_end_graph
    return input_file


def get_file_stat(path: Path) -> tuple[int, int] | None:
    """Return the (mtime in ns, size) of `path`, or None if it is inaccessible."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def load_input_files(paths: Iterable[Path]) -> list[InputFile]:
    """Load `paths`. A directory gives its files in natural order, named "directory/file"."""
    input_files = []
    for path in paths:
        if not path.is_dir():
            input_files.append(load_input_file(path))
            continue
        child_paths = [
            child for child in path.iterdir() if child.is_file() and child.name[0] != "."
        ]
        if not child_paths:
            raise InspectorError(f"{path} holds no files; choose the directory with the dumps.")
        limits.FILE_BYTES.check(sum(child.stat().st_size for child in child_paths), path.name)
        directory_name = path.resolve().name
        for child in sorted(child_paths, key=get_path_sort_key):
            with suppress(GeneratedFileError):
                input_files.append(load_input_file(child, name=f"{directory_name}/{child.name}"))
    return input_files


def get_path_sort_key(path: Path) -> list[str]:
    return get_natural_sort_key(path.name)
