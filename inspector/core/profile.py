"""The profile: a TOML file with the settings that a model file does not store."""

import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from inspector.core import limits
from inspector.core.errors import InspectorError, ProfileError
from inspector.core.files import decode_text, read_bytes
from inspector.core.labels import parse_label_file
from inspector.core.layout import Layout
from inspector.core.pipeline import TABLES, Edits, Pipeline
from inspector.core.settings import Positive
from inspector.core.signature import format_indexed_key
from inspector.core.storage import Storage
from inspector.core.tables import create_unknown_name_error, read_table
from inspector.core.tensor import Quantization, TensorSpec

T = TypeVar("T")

FEATURE_TABLES = ("capture", "limits", "memory", "energy", "lidar", "board_input", "conflicts")
"""Tables that belong to one feature, which validates them with `Profile.get_table`."""


@dataclass(frozen=True)
class ConflictSettings:
    """The [conflicts] table. With `neither`, a value that contradicts the model is an error."""

    prefer: Literal["neither", "model", "profile"] = "neither"


@dataclass(frozen=True)
class Output(Storage):
    """One [[outputs]] entry. `axes` gives a letter to each axis of `shape`."""

    shape: tuple[int, ...]
    scale: Positive | None = None
    zero_point: int | None = None
    dtype: Literal["int8", "uint8", "int16", "float32", "bfloat16"] | None = None
    axes: str | None = None

    def to_spec(self, index: int) -> TensorSpec:
        """Return the validated spec of the output at `index`."""
        if not self.shape or min(self.shape) < 1:
            raise ProfileError(f"outputs.shape cannot be {list(self.shape)}: give its sizes.")
        name = self.dtype or ("int8" if self.scale else "float32")
        if name == "bfloat16" and (self.scale, self.zero_point) != (None, None):
            raise ProfileError("BF16 has no quantization; remove outputs.scale and zero_point.")
        dtype = np.dtype("float32" if name == "bfloat16" else name)
        quantization = None
        if dtype.kind != "f":
            if self.scale is None or self.zero_point is None:
                raise ProfileError(f"An output of {dtype} needs both its scale and zero_point.")
            dtype_range = np.iinfo(dtype)
            if not dtype_range.min <= self.zero_point <= dtype_range.max:
                raise ProfileError(
                    f"outputs.zero_point cannot be {self.zero_point} for {dtype}: it lies between "
                    f"{dtype_range.min} and {dtype_range.max}; for unsigned values add "
                    'dtype = "uint8".'
                )
            quantization = Quantization.per_tensor(self.scale, self.zero_point)
        spec = TensorSpec(format_indexed_key("output", index), self.shape, dtype, quantization)
        limits.TENSOR_VALUES.check(spec.size, f"The output {spec.describe()}")
        return self._apply_storage(spec)

    def _apply_storage(self, spec: TensorSpec) -> TensorSpec:
        axes, bfloat16 = (self.axes or "").upper(), self.dtype == "bfloat16"
        if axes and not len(axes) == len(set(axes)) == len(spec.shape):
            raise ProfileError(
                f"outputs.axes cannot be {self.axes!r:.20}: give a different letter to each axis "
                f"of {list(spec.shape)}."
            )
        if not (axes or bfloat16 or self.order or self.strides or self.planes):
            return spec
        return self.apply_to(replace(spec, axes=axes, layout=Layout(bfloat16)), "outputs")

    @classmethod
    def from_spec(cls, spec: TensorSpec) -> "Output":
        quantization = spec.quantization
        scale, zero_point = (
            (quantization.scale, quantization.zero_point) if quantization else (None, None)
        )
        return cls(spec.shape, scale, zero_point, spec.type_name)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Profile:
    """The values that a profile file states. `Pipeline` supplies the defaults."""

    settings: Edits = field(default_factory=dict)
    labels: tuple[str, ...] = ()
    outputs: tuple[Output, ...] = ()
    tables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def get_table(self, table_name: str, table_type: type[T]) -> T:
        """Return the feature table `table_name`, validated, as the dataclass `table_type`."""
        return read_table(table_type, table_name, self.tables.get(table_name, {}))

    def to_toml(self) -> str:
        """Return a self-contained profile, with labels and priors inlined."""
        import tomli_w

        document: dict[str, Any] = {"labels": self.labels} if self.labels else {}
        for key, value in self.settings.items():
            table_name, name = key.split(".")
            if value is not None:
                document.setdefault(table_name, {})[name] = value
        if self.outputs:
            document["outputs"] = [
                {name: value for name, value in vars(output).items() if value is not None}
                for output in self.outputs
            ]
        return tomli_w.dumps(document | dict(self.tables))


def load_profile(path: Path) -> Profile:
    return parse_profile(
        read_bytes(path, limits.PROFILE_BYTES),
        path.name,
        lambda name: read_bytes(path.parent / name),
    )


def parse_profile(
    content: bytes,
    name: str,
    read_referenced_file: Callable[[str], bytes],
    encoding: str | None = None,
) -> Profile:
    """Parse the profile `name`. `read_referenced_file` loads its label and prior files.

    `encoding` is that of `content`. By default it is detected.
    """
    limits.PROFILE_BYTES.check(len(content), name)
    text = content.decode(encoding) if encoding else _decode_file(content, name)
    try:
        return _parse_document(_to_lowercase_keys(tomllib.loads(text)), read_referenced_file)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        remedy = _find_toml_remedy(text, str(error))
        raise ProfileError(f"{name} is not valid TOML: {error}; {remedy}.") from error
    except InspectorError as error:
        raise ProfileError(f"{name}: {error}") from error


_TOML_REMEDIES = {
    r"\\": "write a path with / in place of \\",
    r"[\u2018-\u201e]": 'use straight quotes (")',
    r"= *(?:True|False|TRUE|FALSE)\b": "write true and false in lower case",
    r"= *-?\d+,\d": "write a decimal point, or put a list in [brackets]",
    r"= *[^\W\d]": 'put text in "quotes"',
}


def _find_toml_remedy(text: str, error: str) -> str:
    line_match = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(line_match[1]) - 1 if line_match else -1]
    remedies = (remedy for pattern, remedy in _TOML_REMEDIES.items() if re.search(pattern, line))
    return next(remedies, "correct that line")


def _decode_file(content: bytes, name: str) -> str:
    text = decode_text(content)
    if text is None:
        raise ProfileError(f"{name} is not text in a known encoding; save it as UTF-8.")
    return "\n".join(text.splitlines())


def _to_lowercase_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in table.items()}


def _parse_document(
    document: dict[str, Any], read_referenced_file: Callable[[str], bytes]
) -> Profile:
    labels = document.pop("labels", ())
    if isinstance(labels, str):
        labels = parse_label_file(_decode_file(read_referenced_file(labels), labels), labels)
    if not isinstance(labels, list | tuple) or not all(isinstance(name, str) for name in labels):
        raise ProfileError("labels must be a list of names, or the name of a text file.")

    entries = document.pop("outputs", [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ProfileError("Write each output under [[outputs]], with double brackets.")
    outputs = tuple(read_table(Output, "outputs", _to_lowercase_keys(entry)) for entry in entries)
    for index, output in enumerate(outputs):
        output.to_spec(index)

    settings: dict[str, object] = {}
    tables = {}
    for table_name, table in document.items():
        if owning_table := next(
            (candidate for candidate in TABLES if table_name in TABLES[candidate].__annotations__),
            None,
        ):
            raise ProfileError(
                f"{table_name} belongs to a table; put the line [{owning_table}] above it."
            )
        if isinstance(table, dict) and "labels" in table:
            raise ProfileError(f"labels is under [{table_name}]; move it above the first table.")
        if table_name not in (*TABLES, *FEATURE_TABLES) or not isinstance(table, dict):
            raise create_unknown_name_error(
                "table", table_name, (*TABLES, "outputs", *FEATURE_TABLES)
            )
        if table_name in TABLES:
            settings |= {
                f"{table_name}.{key}": value for key, value in _to_lowercase_keys(table).items()
            }
        else:
            tables[table_name] = _to_lowercase_keys(table)
    read_table(ConflictSettings, "conflicts", tables.get("conflicts", {}))
    _parse_head_strings(settings, read_referenced_file)
    pipeline = Pipeline().edit(settings)
    return Profile({key: pipeline.get(key) for key in settings}, tuple(labels), outputs, tables)


def _parse_head_strings(
    settings: dict[str, object], read_referenced_file: Callable[[str], bytes]
) -> None:
    """Parse `head.anchors` given as pasted text and `head.priors` as a file name, in place."""
    from inspector.core.anchors import parse_anchors, parse_priors

    if isinstance(anchors := settings.get("head.anchors"), str):
        settings["head.anchors"] = parse_anchors(anchors)
    if isinstance(priors := settings.get("head.priors"), str):
        settings["head.priors"] = parse_priors(_decode_file(read_referenced_file(priors), priors))
