"""A model as trained and as compiled for an NPU, matched by their inputs and outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inspector.core.axis_order import (
    find_transposition,
)
from inspector.core.binding import bind_tensor
from inspector.core.errors import ModelError
from inspector.core.frame import Frame
from inspector.core.signature import Signature
from inspector.core.tensor import Array, Quantization, Tensor, TensorSpec
from inspector.model import Graph


@dataclass(frozen=True)
class TensorMapping:
    """One tensor in both models. Transposing `deployed` by `axes` gives the order of `source`."""

    source: TensorSpec
    deployed: TensorSpec
    axes: tuple[int, ...]

    @property
    def is_lossless(self) -> bool:
        """Whether values convert between the two specs without rounding."""
        source = _get_signed_quantization(self.source)
        deployed = _get_signed_quantization(self.deployed)
        return source is None or deployed is None or source == deployed

    def to_source(self, tensor: Tensor) -> Tensor:
        """Convert `tensor` to `source`. A different scale is kept, to decode as the board does."""
        spec, values = self.source, tensor.values.transpose(self.axes)
        if (
            _get_signed_quantization(tensor.spec) not in (None, _get_signed_quantization(spec))
            and spec.quantization
        ):
            spec = replace(spec, dtype=values.dtype, quantization=tensor.spec.quantization)
        valid = None if tensor.valid is None else tensor.valid.transpose(self.axes)
        return bind_tensor(spec, values, valid, source_spec=tensor.spec)

    def to_deployed(self, values: Array) -> Array:
        transposed_shape = [self.deployed.shape[axis] for axis in self.axes]
        transposed = values.reshape(transposed_shape).transpose(np.argsort(self.axes))
        return bind_tensor(self.deployed, transposed, source_spec=self.source).values


@dataclass(frozen=True, eq=False)
class ModelPairing:
    """A source model and its compiled form. The mappings are in the order of `deployed`."""

    source: Graph
    deployed: Graph
    inputs: tuple[TensorMapping, ...]
    outputs: tuple[TensorMapping, ...]

    @cached_property
    def signature(self) -> Signature:
        """The board's tensors under the source's keys, with all layers, since a cut exposes any."""
        inputs, outputs = (
            {
                mapping.source.key: replace(mapping.deployed, key=mapping.source.key)
                for mapping in mappings
            }
            for mappings in (self.inputs, self.outputs)
        )
        layers = (outputs.get(spec.key, spec) for spec in self.source.signature.layers)
        return Signature(tuple(inputs.values()), tuple(outputs.values()), tuple(layers))

    @property
    def warning(self) -> str:
        """A message if the two models cannot be compared byte for byte, or ""."""
        if all(mapping.is_lossless for mapping in (*self.inputs, *self.outputs)):
            return ""
        return (
            f"{self.deployed.name} has other scales than {self.source.name}, and compiling keeps "
            "them, so it was quantized separately: their boxes can be compared, but not their "
            "bytes. Open the same file that was given to the compiler."
        )

    def to_source(self, frame: Frame) -> Frame:
        """Convert a frame that was read under `signature` to the source's shapes and types."""
        tensors, checksums = dict(frame.tensors), dict(frame.checksums)
        for mapping in (*self.inputs, *self.outputs):
            key = mapping.source.key
            if key in tensors:
                tensors[key] = mapping.to_source(tensors[key])
            if replace(mapping.deployed, key=key, name=mapping.source.name) != mapping.source:
                checksums.pop(key, None)  # it covers the deployed bytes, not the source's
        return replace(frame, tensors=tensors, checksums=checksums)


def pair_models(source: Graph, deployed: Graph) -> ModelPairing:
    """Match the models' inputs and outputs. Raise `ModelError` if their shapes differ."""
    io_mappings = []
    for direction in ("inputs", "outputs"):
        source_specs = getattr(source.signature, direction)
        deployed_specs = getattr(deployed.signature, direction)
        mappings = _match_tensors(source_specs, deployed_specs)
        if mappings is None:
            raise ModelError(
                f"{deployed.name} was not compiled from {source.name}: its {direction} are "
                f"{_format_shapes(deployed_specs)}, against {_format_shapes(source_specs)}"
            )
        io_mappings.append(mappings)
    return ModelPairing(source, deployed, *io_mappings)


def _format_shapes(specs: Sequence[TensorSpec]) -> str:
    return " and ".join(str(list(spec.shape)) for spec in specs[:6])


def _get_signed_quantization(spec: TensorSpec) -> Quantization | None:
    quantization = spec.quantization
    if quantization is None or spec.dtype != np.uint8:
        return quantization
    return Quantization.per_tensor(quantization.scale, quantization.zero_point - 128)


def _match_tensors(
    source_specs: Sequence[TensorSpec], deployed_specs: Sequence[TensorSpec]
) -> tuple[TensorMapping, ...] | None:
    """Match tensors of equal dimensions by name, then quantization, then index; None on failure."""
    if len(source_specs) != len(deployed_specs):
        return None
    ranked = [
        (
            (
                a.name != b.name,
                _get_signed_quantization(a) != _get_signed_quantization(b),
                a.shape != b.shape,
                abs(i - j),
                i,
                j,
            ),
            TensorMapping(a, b, axes),
        )
        for i, a in enumerate(source_specs)
        for j, b in enumerate(deployed_specs)
        if a.size == b.size and (axes := find_transposition(b.shape, a.shape)) is not None
    ]
    mappings: dict[int, TensorMapping] = {}
    matched_indices = set()
    for (*_, i, j), mapping in sorted(ranked, key=lambda entry: entry[0]):
        if i not in matched_indices and j not in mappings:
            matched_indices.add(i)
            mappings[j] = mapping
    if len(mappings) != len(deployed_specs):
        return None
    return tuple(mappings[j] for j in sorted(mappings))
