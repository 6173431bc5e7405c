"""Opening a case from paths and settings."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from inspector.case.archive import split_saved_case
from inspector.case.case import Case
from inspector.case.input_file import InputFile, load_input_file, load_input_files
from inspector.case.input_paths import list_input_paths
from inspector.case.model_containers import add_contained_models
from inspector.core.pipeline import Edits
from inspector.model import Graph

StrPath = str | PathLike[str]
FileArgument = StrPath | InputFile
"""A path, or a file that is already in memory, such as standard input."""

_logger = logging.getLogger(__name__)


def open_case(
    *paths: FileArgument,
    model: StrPath | Graph | Sequence[StrPath | Graph] | None = None,
    image: FileArgument | None = None,
    profile: StrPath | None = None,
    elf: StrPath | None = None,
    settings: Edits | None = None,
) -> Case:
    """Read the files of a case into memory. Captures are parsed on first use.

    Args:
        paths: Captures, directories, a saved case or any other file, recognised by content.
        model: A file that `load_model` reads or a loaded model, or a list of it and its compiled
            form.
        image: The image that the board processed, or a directory of images.
        profile: A TOML profile.
        elf: The firmware, for symbols and fault reports.
        settings: Values by dotted profile key, such as {"postprocess.conf": 0.5}. They override
            the profile.

    Raises:
        InspectorError: If a file is unreadable; `ModelError` or `ProfileError` if the model, the
            profile or a setting is invalid.
    """
    arguments = [path if isinstance(path, InputFile) else Path(path) for path in paths]
    case, other_paths = split_saved_case(path for path in arguments if isinstance(path, Path))
    case_paths = {path for path in arguments if isinstance(path, Path)} - set(other_paths)
    files = _load_files(path for path in arguments if path not in case_paths)
    models = [model] if isinstance(model, str | PathLike | Graph) else model or []
    files += map(_load_model_file, models)
    files += [load_input_file(Path(profile), "profile")] if profile else []
    image_files = _load_files([image] if image else [])
    files += image_files
    settings = dict(settings or {})
    if [file.kind for file in image_files] == ["capture"]:
        settings["capture.image"] = image_files[0].name
    files = add_contained_models(files, case.inputs, settings)
    files += [load_input_file(Path(elf), "elf")] if elf else []

    case = replace(case.with_files(files), read_paths=tuple(list_input_paths(files)))
    for file in case.inputs.files:
        _logger.info("Opened %r: %s, %d bytes", file.name, file.kind, len(file.content))
    if case.inputs.rejection_message:
        _logger.warning("%s", case.inputs.rejection_message)
    return case.with_settings(settings)


def bind_captures_to_input(case: Case) -> Case:
    """Return a case that reads an unnamed dump as the network's input, not as its output."""
    if not case.inputs.get_files("capture"):
        return case
    return replace(case, inputs=case.inputs.with_table_values("capture", tensor="input"))


def open_source_case(case: Case, source: FileArgument) -> Case:
    """Return a case with the models and profile of `case`, and `source` as the only input.

    `source` is an image, an audio clip or an input tensor.
    """
    inputs = replace(
        case.inputs,
        files=tuple(file for file in case.inputs.files if file.kind not in ("capture", "source")),
        # Overrides of [capture], such as an address, describe the dumps of `case` only.
        tables={name: table for name, table in case.inputs.tables.items() if name != "capture"},
        external_frames=None,
    )
    return bind_captures_to_input(Case(inputs).with_files(_load_files([source])))


def _load_files(paths: Iterable[FileArgument]) -> list[InputFile]:
    files = []
    for path in paths:
        files += [path] if isinstance(path, InputFile) else load_input_files([Path(path)])
    return files


def _load_model_file(model: StrPath | Graph) -> InputFile:
    if isinstance(model, Graph):
        return InputFile.from_graph(model)
    return load_input_file(Path(model), "model")
