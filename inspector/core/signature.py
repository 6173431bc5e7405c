"""The tensors that a capture may hold, as declared by a model or a profile."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec
import numpy as np

from inspector.core import limits
from inspector.core.errors import ModelError, ProfileError
from inspector.core.tensor import Array, TensorSpec

_LAYER_KEY_PATTERN = re.compile(r"op(\d{1,9})(?:\.(\d{1,9}))?", re.IGNORECASE)


def format_indexed_key(stem: str, index: int) -> str:
    """Return `stem` for index 0, and otherwise `stem.index`: `input`, `input.1`, `input.2`."""
    return f"{stem}.{index}" if index else stem


def format_layer_key(operator_index: int, output_index: int = 0) -> str:
    return format_indexed_key(f"op{operator_index:03d}", output_index)


def parse_layer_key(key: str) -> tuple[int, int] | None:
    """Return the operator index and output index in `key`, or None if it names no layer."""
    match = _LAYER_KEY_PATTERN.fullmatch(key)
    return (int(match[1]), int(match[2] or 0)) if match else None


@dataclass(frozen=True, eq=False)
class Signature:
    """The specs of a network's inputs, outputs and layers.

    `outputs` are the tensors that a head decodes: for a model that ends in DEQUANTIZE, its
    quantized input. `layers` holds every operator's outputs in execution order, and is empty
    without a model. `model_inputs` is set if `inputs` have the board's type and layout instead of
    the model's.
    """

    inputs: tuple[TensorSpec, ...] = ()
    outputs: tuple[TensorSpec, ...] = ()
    layers: tuple[TensorSpec, ...] = ()
    model_inputs: tuple[TensorSpec, ...] = field(default=(), kw_only=True)

    def find(self, label: str) -> TensorSpec | None:
        """Return the spec for `label`: a key, a tensor name, `output` or `output.N`."""
        if position := parse_layer_key(label):
            label = format_layer_key(*position)
        return self._specs_by_label.get(label) or self._specs_by_label.get(label.lower())

    def resolve_spec(self, spec: TensorSpec, values: Array) -> TensorSpec:
        """Return the model's own input spec if `values` has its type and shape, else `spec`."""
        candidates = (model_spec for model_spec in self.model_inputs if model_spec.key == spec.key)
        return next(
            (model_spec for model_spec in candidates if model_spec.matches_array(values)), spec
        )

    def with_output_layouts(self, declared: Sequence[TensorSpec]) -> "Signature":
        """Return a copy whose outputs have the memory layouts in `declared`, if it has any."""
        if len(declared) != len(self.outputs) or not any(spec.layout for spec in declared):
            return self
        outputs = tuple(map(_apply_declared_layout, self.outputs, declared))
        by_key = {spec.key: spec for spec in outputs}
        layers = tuple(by_key.get(spec.key, spec) for spec in self.layers)
        return replace(self, outputs=outputs, layers=layers)

    def to_json(self) -> bytes:
        return msgspec.json.encode(self, enc_hook=lambda dtype: dtype.name)

    @classmethod
    def from_json(cls, content: bytes) -> "Signature":
        try:
            signature = msgspec.json.decode(
                content, type=cls, dec_hook=lambda _, name: np.dtype(name)
            )
        except msgspec.DecodeError as error:
            raise ModelError("The model's shapes are corrupt; add the model.") from error
        for spec in (*signature.inputs, *signature.outputs, *signature.layers):
            limits.TENSOR_VALUES.check(spec.size, f"The tensor {spec.key}")
        return signature

    @cached_property
    def _specs_by_label(self) -> dict[str, TensorSpec]:
        specs = (*self.layers, *self.inputs, *self.outputs)
        return (
            {format_indexed_key("output", i): spec for i, spec in enumerate(self.outputs)}
            | {spec.name: spec for spec in specs if spec.name}
            | {spec.key: spec for spec in specs}
        )


def _apply_declared_layout(model_spec: TensorSpec, declared: TensorSpec) -> TensorSpec:
    if declared.layout is None:
        return model_spec
    for name in ("shape", "dtype"):
        if getattr(model_spec, name) != getattr(declared, name):
            raise ProfileError(
                f"outputs.{name} gives {declared.describe()}, but the model's output is "
                f"{model_spec.describe()}; correct the profile."
            )
    axes = declared.axes or model_spec.axes
    return replace(model_spec, axes=axes, order=declared.order, layout=declared.layout)
