"""Loading a model from a path, whether the file is the model or contains it."""

from os import PathLike
from pathlib import Path

from inspector.core import limits
from inspector.core.errors import ModelError
from inspector.core.files import read_bytes
from inspector.model.formats import is_model, parse_model
from inspector.model.graph import Graph


def load_model(path: str | PathLike[str]) -> Graph:
    """Read a .tflite or .onnx file, or the model in a C array, an ELF or a flash image.

    A `path` such as "firmware.elf:g_model" selects one of several models. Raise `ModelError` if
    the file is unreadable or holds no single model.
    """
    path = Path(path)
    return parse_model(read_model_content(*split_model_selector(path)), path.name)


def split_model_selector(path: Path) -> tuple[Path, str]:
    """Return the file and the model name of "file:model". Any other `path` has the name ""."""
    file_name, _, selector = path.name.partition(":")
    if selector and file_name and not path.exists() and (path.parent / file_name).is_file():
        return path.parent / file_name, selector
    return path, ""


def read_model_content(path: Path, selector: str = "") -> bytes:
    """Return the bytes of the model in `path`. `selector` names one of several."""
    content = read_bytes(path, limits.MODEL_BYTES)
    if is_model(content) or path.suffix.lower() == ".onnx":
        return content
    from inspector.model.containers import find_contained_models, select_model
    from inspector.model.st_edge_ai import describe_other_generated_file

    if message := describe_other_generated_file(path.name, content):
        raise ModelError(message)
    return select_model(find_contained_models(content, path.name), path.name, selector).content
