"""Models inside other files: C source, an ELF, or a raw, Intel HEX, S-record or UF2 image."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from inspector.core import flash_images
from inspector.core.c_source import CSource, is_c_source
from inspector.core.elf_symbols import demangle_name, read_symbols
from inspector.core.errors import InspectorError, ModelError
from inspector.core.files import decode_text
from inspector.model.formats import is_model
from inspector.model.tflite.extent import find_tflite_spans

_MAX_LISTED_MODEL_COUNT = 20
_ELEMENTS_START = re.compile(rb"\s*+(?:0x\w\w|\d++),")
_IDENTIFIER_ELEMENTS = re.compile(rb"(?i)0x54,\s*0x46,\s*0x4c,\s*0x33|84,\s*70,\s*76,\s*51")


@dataclass(frozen=True)
class ContainedModel:
    """`name` is the model's array or symbol, or else its address or file offset in hex."""

    name: str
    content: bytes = field(repr=False)

    def describe(self) -> str:
        return f"{self.name} ({len(self.content):,} bytes)"


def find_contained_models(content: bytes, name: str) -> list[ContainedModel]:
    """Return the models in the file `name`. Raise `ModelError` if the container is corrupt."""
    if content.startswith(b"\x7fELF"):
        return _find_models_in_elf(content)
    # PowerShell redirects the output of xxd as UTF-16.
    if content.startswith(codecs.BOM_UTF16_LE) and (text := decode_text(content)):
        content = text.encode(errors="replace")
    if _ELEMENTS_START.match(content) and _IDENTIFIER_ELEMENTS.search(content, 0, 200):
        content = b"char model[] = {%b};" % content  # an initializer for #include
    if is_c_source(content):
        return list(_find_models_in_source(CSource(content, name)))
    segments = [(0, content)]
    try:
        if flash_images.is_record_file(content):
            segments = flash_images.read_record_segments(content, name)
        elif flash_images.is_uf2(content):
            segments = flash_images.read_uf2_segments(content, name)
    except InspectorError as error:
        raise ModelError(str(error)) from error
    return [
        ContainedModel(f"{address + span.start:#x}", memory[span.start : span.stop])
        for address, memory in segments
        for span in find_tflite_spans(memory)
    ]


def select_model(
    models: Sequence[ContainedModel], file_name: str, selector: str = ""
) -> ContainedModel:
    """Return the model named `selector`, or else the only one. Raise `ModelError` otherwise."""
    if not models:
        raise ModelError(
            f"{file_name} is not a model, and contains no complete one; open the .tflite or .onnx "
            "file that the board runs, or the C array, ELF or flash image that holds it."
        )
    selected = [model for model in models if selector in ("", model.name)]
    if len({model.content for model in selected}) != 1:
        listed = ", ".join(model.describe() for model in models[:_MAX_LISTED_MODEL_COUNT])
        raise ModelError(
            f"{file_name} holds {listed}; select one by its name, as in "
            f"--model {file_name}:{models[0].name}."
        )
    return selected[0]


def _find_models_in_source(source: CSource) -> Iterator[ContainedModel]:
    names: set[str] = set()
    for index, array in enumerate(source.arrays):
        try:
            content = array.read_values().astype(array.dtype or "u1").tobytes()
        except InspectorError as error:
            if _IDENTIFIER_ELEMENTS.search(array.initializer, 0, 200):
                raise ModelError(str(error)) from error
            continue
        if is_model(content):
            # The branches of an #if may define one name twice.
            name = f"{array.name}.{index}" if array.name in names else array.name
            names.add(name)
            yield ContainedModel(name, content)


def _find_models_in_elf(content: bytes) -> list[ContainedModel]:
    spans = list(find_tflite_spans(content))
    symbols = _read_object_symbols(content) if spans else {}
    models = []
    for span in spans:
        name, size = symbols.get(span.start, (f"{span.start:#x}", 0))
        # The symbol's size includes the file's trailing padding, which its CRC covers.
        stop = span.start + size if len(span) < size < len(span) + 16 else span.stop
        models.append(ContainedModel(name, content[span.start : stop]))
    return models


def _read_object_symbols(content: bytes) -> dict[int, tuple[str, int]]:
    """Return the name and size of the symbols of an ELF, by file offset."""
    from elftools.elf.elffile import ELFFile

    # pyelftools raises many types on corrupt input, and a model needs no symbol.
    with suppress(Exception):
        file = ELFFile(io.BytesIO(content))
        sections = list(file.iter_sections())
        table = read_symbols(file, content, sections)
        columns = table.names, table.section.tolist(), table.offset.tolist(), table.size.tolist()
        return {
            file_offset: (demangle_name(name), size)
            for name, section, offset, size in reversed(list(zip(*columns, strict=True)))
            if section < len(sections) and name[:1] != "$"
            for file_offset in [sections[section]["sh_offset"] + offset]
            if content[file_offset + 4 : file_offset + 8] == b"TFL3"
        }
    return {}
