"""Parsing class names from the formats of training tools and firmware."""

import csv
import re
from collections.abc import Mapping

from inspector.core import limits
from inspector.core.c_source import CSource, is_c_source
from inspector.core.documents import find_value, load_document
from inspector.core.errors import InspectorError, ProfileError
from inspector.core.formatting import format_names

_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_INDEX = re.compile(r"[0-9]{1,5}")
_NUMBERED_LINE = re.compile(r"""['"]?(\d{1,5})['"]?\s*[\s:,;]\s*(\S.*)""")
_NAMES_KEY = re.compile(
    r"""(?m)(?:^[ \t]*+names|['"]names['"])[ \t]*+:|[{,]\s*+names[ \t]*+:\s*+[\[{&*]"""
)
_MAPPING_KEY = re.compile(r'"(id2label|label2id|class_to_idx|categories)"\s*+:\s*+[\[{]')
_YAML_LIST = re.compile(r"\s*+(?:---\s++)?(?:- |\[\s*+[^\W\d][^\[\]]*+\]\s*+\Z)")
# The body of a bracketed literal of strings, alone or assigned to a Python variable.
_LITERAL = re.compile(
    r"""(?:[^{}]{0,500}?=)??\s*+[\[{(](?=\s*+(?:\d++ *+: *+)?['"])"""
    rf"(?P<body>(?P<key>\s*+(?:\d++|{_QUOTED})\s*+:)?(?:{_QUOTED}|[^\]}})])*+)"
)
_COMMENT = re.compile(rf"({_QUOTED})|(?<!\S)#.*|//.*|/\*(?s:.*?)(?:\*/|\Z)")
_LABEL_MAP_ITEM = re.compile(r"\bitem\s*\{([^{}]*)")
_NAME_THEN_INDEX = re.compile(r"(\S.{0,200}?)(?:\s*+[:,;=]\s*+|\s++)(\d{1,5})")
_INDEX_COLUMN = re.compile(r"(?i)(?:(?:class|label|category)[ _]?)?(?:id|index|idx|number|no)|#|")
# In order of preference.
_NAME_COLUMNS = (
    r"display[ _]?name",
    r"(?:(?:class|label|category)[ _]?)?names?",
    r"labels?|class(?:es)?|category",
)
_TABLE_HEADER = re.compile(
    rf"(?i)(?=.*[,;\t])(?:[^,;\t]*+[,;\t])*?[ \"]*+(?:{'|'.join(_NAME_COLUMNS)})[ \"]*+(?:[,;\t]|$)"
)
_LABEL_ARRAY_NAME = re.compile(r"(?i)label|class|categor")
_BACKGROUND = re.compile(r"(?i)_*(?:background|bg|unlabell?ed|\?+|class 0)_*")


def parse_labels(text: str, file_name: str = "The text") -> tuple[str, ...]:
    """Return the class names in `text`, which may hold other data, or () if it is malformed."""
    try:
        return parse_label_file(text, file_name)
    except ProfileError:
        return ()


def parse_label_file(text: str, file_name: str) -> tuple[str, ...]:
    """Return the class names in `text`, by class index.

    The formats are one name per line, with its index before or after it, or all on one line; CSV
    with a header; YAML, JSON, a Python literal or a C array; and TensorFlow's label map. An index
    without a name gets "class N". Raise `ProfileError`, which refers to `file_name`, for a
    malformed document.
    """
    limits.PROFILE_BYTES.check(len(text), file_name)
    text = "\n".join(text.splitlines())
    if (names := _parse_c_labels(text.encode(errors="replace"), file_name)) is not None:
        return names
    if key := _MAPPING_KEY.search(text):
        return _convert_names(find_value(load_document(text, file_name), key[1]), file_name)
    if has_names_key(text):
        return _convert_names(find_value(load_document(text, file_name), "names"), file_name)
    if items := _LABEL_MAP_ITEM.findall(text):
        return _parse_entries([_format_label_map_entry(item) for item in items])
    uncommented = _COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    if literal := _LITERAL.match(uncommented):
        # A C initializer has braces, which Python would read as an unordered set.
        body = "\n" * uncommented.count("\n", 0, literal.start("body")) + literal["body"]
        source = f"{{{body}}}" if literal["key"] else f"[{body}]"
        return _convert_names(load_document(source, file_name), file_name)
    if _YAML_LIST.match(uncommented):
        return _convert_names(load_document(text, file_name), file_name)
    return _parse_table(text, file_name) or _parse_entries(_split_entries(text))


def has_names_key(text: str) -> bool:
    """Return whether `text` has the `names` key of an Ultralytics or YOLOv5 data file."""
    return _NAMES_KEY.search(text) is not None


def is_background(name: str) -> bool:
    """Return whether `name` is a placeholder for the background class at index 0."""
    return _BACKGROUND.fullmatch(name) is not None


def _parse_c_labels(content: bytes, file_name: str) -> tuple[str, ...] | None:
    """Return the names in the string array of C source, or None if `content` has no such array."""
    arrays = CSource(content, file_name).arrays if is_c_source(content) else []
    if not (arrays := [array for array in arrays if array.is_string_list]):
        return None
    arrays = [array for array in arrays if _LABEL_ARRAY_NAME.search(array.name)] or arrays
    try:
        candidates = {_convert_names(array.read_strings(), file_name) for array in arrays}
    except InspectorError as error:
        raise ProfileError(str(error)) from error
    if len(candidates) > 1:
        raise ProfileError(
            f"{file_name} has several lists of names, {format_names(a.name for a in arrays)}; "
            "copy the model's list into a file of its own."
        )
    return candidates.pop()


def _parse_table(text: str, file_name: str) -> tuple[str, ...]:
    """Return the names in CSV whose header has a name column, or () for any other `text`."""
    lines = [line for line in text.split("\n") if line.strip(" \t,;") and line[:3] != "```"]
    # Exports may have a title or metadata above the header.
    header_index = next((i for i, line in enumerate(lines[:20]) if _TABLE_HEADER.match(line)), 0)
    if len(lines := lines[header_index:]) < 2:
        return ()
    delimiter = max(",;\t", key=lines[0].count)
    try:
        header, *rows = (
            [cell.strip() for cell in row]
            for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        )
    except (csv.Error, ValueError):
        return ()
    name_columns = [
        column
        for pattern in _NAME_COLUMNS
        for column, title in enumerate(header)
        if re.fullmatch(pattern, title, re.I)
    ]
    # Without a second column, only the file's type tells a header from the first class.
    is_table = len(header) > 1 or file_name.lower().endswith(".csv")
    if not (name_columns and rows and is_table):
        return ()
    if any(len(row) != len(header) for row in rows):
        raise ProfileError(
            f"{file_name} has rows that are not as long as its header; correct them."
        )
    columns = list(zip(*rows, strict=True))
    numeric_columns = [i for i, cells in enumerate(columns) if all(map(_INDEX.fullmatch, cells))]
    names = columns[min(name_columns, key=numeric_columns.__contains__)]
    # "label" and "class" may also head the indices, and pandas leaves their title empty.
    index_columns = [
        column
        for column in numeric_columns
        if columns[column] is not names
        and (column in name_columns or _INDEX_COLUMN.fullmatch(header[column]))
    ]
    indices = columns[max(index_columns, key=lambda i: bool(header[i]))] if index_columns else None
    if indices and len(set(indices)) < len(indices):
        raise ProfileError(f"{file_name} repeats a class index; list each class once.")
    return _to_dense_names(dict(zip(map(int, indices or range(len(names))), names, strict=True)))


def _convert_names(names: object, file_name: str) -> tuple[str, ...]:
    """Convert a list of names, or a mapping from class index to name or from name to index."""
    if isinstance(names, list) and names and all(isinstance(item, dict) for item in names):
        names = {item.get("id"): item.get("name") for item in names}  # COCO's categories
    elif isinstance(names, list | tuple):
        names = dict(enumerate(names))
    elif isinstance(names, dict) and not any(_INDEX.fullmatch(str(key)) for key in names):
        inverse = {str(index): name for name, index in names.items()}
        is_class_to_index = len(inverse) == len(names) and not inverse.keys().isdisjoint("01")
        names = inverse if is_class_to_index else None
    if not isinstance(names, dict) or not all(
        _INDEX.fullmatch(str(index)) and isinstance(name, str | int)
        for index, name in names.items()
    ):
        raise ProfileError(
            f"{file_name} has no list of class names; write them as `names: [cat, dog]` or "
            "`names: {0: cat, 1: dog}`."
        )
    # An escape sequence can produce a lone surrogate, which cannot be printed or saved.
    return _to_dense_names(
        {int(index): str(name).encode(errors="replace").decode() for index, name in names.items()}
    )


def _to_dense_names(names: Mapping[int, str]) -> tuple[str, ...]:
    return tuple(
        names.get(index) or f"class {index}" for index in range(max(names, default=-1) + 1)
    )


def _format_label_map_entry(item: str) -> str:
    fields = dict(re.findall(rf"\b(\w+):\s*({_QUOTED}|\d+)", item))
    return f"{fields.get('id', '')} {fields.get('display_name') or fields.get('name', '')}"


def _split_entries(text: str) -> list[str]:
    lines = [line for raw in text.split("\n") if (line := raw.strip()) and line[0] != "#"]
    is_single_row = len(lines) == 1 and len(lines[0]) < csv.field_size_limit()
    if is_single_row and not _NUMBERED_LINE.fullmatch(lines[0]):
        quote = "'" if lines[0][0] == "'" else '"'
        cells = next(csv.reader(lines, quotechar=quote, skipinitialspace=True))
        return [name for cell in cells if (name := cell.strip())]
    return [line.removesuffix(",") for line in lines]


def _parse_entries(entries: list[str]) -> tuple[str, ...]:
    """Use the entries' leading class indices if all have one, and otherwise their order."""
    matches = [match for entry in entries if (match := _NUMBERED_LINE.fullmatch(entry))]
    names = {int(match[1]): _strip_quotes(match[2]) for match in matches}
    if len(matches) < len(entries) and (inverse := _parse_trailing_indices(entries)):
        return _to_dense_names(inverse)
    # "30 km/h" and "50 km/h" are names that start with a number, not indexed names.
    if len(matches) < len(entries) or min(names, default=2) > 1:
        return tuple(map(_strip_quotes, entries))
    return _to_dense_names(names)


def _parse_trailing_indices(entries: list[str]) -> dict[int, str]:
    """Return the names by index of entries such as "cat 0", or {} if the numbers are no indices.

    "zone 1" and "zone 2" are names that end in a number.
    """
    matches = list(filter(None, map(_NAME_THEN_INDEX.fullmatch, entries)))
    names = {int(match[2]): _strip_quotes(match[1].strip()) for match in matches}
    is_unique = len(set(names.values())) == len(entries) > 1
    return names if is_unique and min(names) <= 1 and max(names) < 2 * len(names) else {}


def _strip_quotes(name: str) -> str:
    return name[1:-1] if len(name) > 2 and name[0] == name[-1] in "\"'" else name
