"""Saving and loading a case as a zip archive with a manifest. docs/window.md gives the format."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from inspector.case.case import Case
from inspector.case.input_file import FileKind, InputFile, validate_input_file
from inspector.case.inputs import CaseInputs
from inspector.core import limits
from inspector.core.errors import InspectorError
from inspector.core.pipeline import Pipeline
from inspector.core.profile import Output
from inspector.core.progress import Progress, ignore_progress
from inspector.core.versioned_zip import VersionedZipFormat

FORMAT_VERSION = 1
SUFFIX = ".m55case"
_MODEL_KINDS = ("model", "deployment", "elf")
_MANIFEST_NAME = "m55case.json"
_FIRST_NAME_OFFSET = 30  # of the file name in a zip's first local header


@dataclass(frozen=True)
class _ManifestEntry:
    name: str
    kind: FileKind


@dataclass(frozen=True)
class _CaseManifest:
    """The stored manifest. `files[n]` is the member `files/n`, so no name is used as a path."""

    format: int
    files: tuple[_ManifestEntry, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    outputs: tuple[Output, ...] = ()
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: str = ""
    frame: int = 0


_CASE_FORMAT = VersionedZipFormat(
    "case", FORMAT_VERSION, _MANIFEST_NAME, _CaseManifest, is_compressed=True
)


def is_case_file(path: Path) -> bool:
    """Detect a case by its header, or by its suffix so that a corrupt one is reported as such."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            header = file.read(_FIRST_NAME_OFFSET + len(_MANIFEST_NAME))
    except OSError:
        return False
    return header[_FIRST_NAME_OFFSET:] == _MANIFEST_NAME.encode() or path.suffix.lower() == SUFFIX


def split_saved_case(paths: Iterable[Path]) -> tuple[Case, list[Path]]:
    """Return the saved case among `paths`, or else an empty case, and the other paths."""
    paths = list(paths)
    case_paths = [path for path in paths if is_case_file(path)]
    if len(case_paths) > 1:
        raise InspectorError(
            f"{case_paths[0].name} and {case_paths[1].name} are both cases; open one."
        )
    case = load_case(case_paths[0]) if case_paths else Case()
    return case, [path for path in paths if path not in case_paths]


def save_case(case: Case, path: Path, progress: Progress = ignore_progress) -> None:
    """Write `case` to `path` atomically."""
    inputs = case.inputs
    contents = [_get_stored_content(input_file) for input_file in inputs.files]
    limits.ARCHIVE_BYTES.check(sum(map(len, contents)), "The case")
    entries = tuple(
        _ManifestEntry(_replace_surrogates(input_file.name), input_file.kind)
        for input_file in inputs.files
    )
    tables = {table_name: dict(table) for table_name, table in inputs.tables.items()}
    manifest = _CaseManifest(
        FORMAT_VERSION,
        entries,
        dict(case.edits),
        inputs.outputs,
        tables,
        _replace_surrogates(case.notes),
        case.frame_index,
    )
    members = {f"files/{index}": content for index, content in enumerate(contents)}
    _CASE_FORMAT.write_archive(path, manifest, members, progress)


def _get_stored_content(input_file: InputFile) -> bytes:
    from inspector.captures.images.metadata import strip_metadata

    if input_file.kind == "profile":
        # Inline the files that it references, which another machine will not have.
        return input_file.profile.to_toml().encode()
    if input_file.kind == "source":
        return strip_metadata(input_file.content, input_file.name)
    return input_file.content


def load_case(path: Path) -> Case:
    corruption_message = f"{path.name} is a corrupt or truncated case file; ask for another copy."
    with _CASE_FORMAT.open_archive(path, corruption_message) as (manifest, read_member):
        input_files = tuple(
            validate_input_file(InputFile(entry.name, entry.kind, read_member(f"files/{index}")))
            for index, entry in enumerate(manifest.files)
        )
    settings = Pipeline().edit(manifest.settings)
    edits = {key: settings.get(key) for key in manifest.settings}
    inputs = CaseInputs(input_files, manifest.outputs, manifest.tables)
    return Case(inputs, edits, manifest.notes, max(manifest.frame, 0))


def _replace_surrogates(text: str) -> str:
    """Make `text` encodable as UTF-8, since a file name may contain lone surrogates."""
    return text.encode(errors="replace").decode()


def remove_models(case: Case) -> Case:
    """Return `case` without its models and ELF, but with the metadata that decoding needs."""
    inputs = case.inputs
    kept_files = tuple(
        input_file for input_file in inputs.files if input_file.kind not in _MODEL_KINDS
    )
    if inputs.capture_options.symbol:
        inputs = inputs.with_table_values("capture", address=inputs.capture_options.address)
    if not (inputs.get_files("model") or inputs.deployment):
        return replace(case, inputs=replace(inputs, files=kept_files))
    signature = inputs.board_signature
    captured_keys = {key for i in range(inputs.frame_count) for key in inputs.get_frame(i).tensors}
    if captured_keys <= {spec.key for spec in (*signature.inputs, *signature.outputs)}:
        signature = replace(signature, layers=())  # layer shapes would disclose the architecture
    profile = replace(case.to_standalone_profile(), outputs=inputs.profile.outputs)
    substitute_files = (
        InputFile("shapes of the model", "signature", signature.to_json()),
        InputFile("profile.toml", "profile", profile.to_toml().encode()),
    )
    kept_files = tuple(input_file for input_file in kept_files if input_file.kind != "profile")
    return replace(case, inputs=replace(inputs, files=(*substitute_files, *kept_files)))
