"""The tensors and checksums of two captures, compared by key."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from inspector.compare.layers import compute_checksum, matches_checksum
from inspector.compare.metrics import (
    Difference,
    estimate_lsb_size,
    get_lsb_size,
    measure_difference,
)
from inspector.core.binding import bind_tensor
from inspector.core.errors import InspectorError
from inspector.core.signature import parse_layer_key
from inspector.core.tensor import Tensor
from inspector.model import Graph


class TensorStatus(StrEnum):
    SAME = "same"
    DIFFERENT = "different"
    INCOMPARABLE = "incomparable"
    ONLY_A = "only_a"
    ONLY_B = "only_b"


@dataclass(frozen=True)
class TensorDiff:
    """The result for the tensor `key`, which is an output of layer `index` if that is known.

    `difference` is B − A in LSB. It is None unless both captures hold values.
    """

    key: str
    index: int | None
    op: str | None
    status: TensorStatus
    difference: Difference | None = None
    note: str = ""

    @property
    def title(self) -> str:
        if self.index is None:
            return f"tensor {self.key}"
        return f"layer {self.index}" + (f" ({self.op})" if self.op else "")


@dataclass(frozen=True, eq=False)
class CapturedTensors:
    values: Mapping[str, Tensor]
    checksums: Mapping[str, int]

    @property
    def keys(self) -> list[str]:
        return [*self.values, *self.checksums]


def diff_tensors(
    a: CapturedTensors, b: CapturedTensors, graph: Graph | None
) -> tuple[TensorDiff, ...]:
    """Return one result for each key of either capture, in execution order."""
    results = []
    for key in sorted(dict.fromkeys([*a.keys, *b.keys]), key=_get_execution_order):
        index = position[0] if (position := parse_layer_key(key)) else None
        key_graph = graph if graph and key in graph.index_by_key else None
        op = key_graph.operators[index].kind if key_graph and index is not None else None
        result = TensorDiff(key, index, op, TensorStatus.INCOMPARABLE)
        results.append(_diff_tensor(result, a, b, key_graph))
    return tuple(results)


def _get_execution_order(key: str) -> tuple[int, ...]:
    """Inputs come first, then layers. Other names keep the order of the capture."""
    if position := parse_layer_key(key):
        return (1, *position)
    return ({"input": 0, "output": 3}.get(key.partition(".")[0], 2),)


def _diff_tensor(
    result: TensorDiff, a: CapturedTensors, b: CapturedTensors, graph: Graph | None
) -> TensorDiff:
    key = result.key
    if key not in a.values and key not in a.checksums:
        return replace(result, status=TensorStatus.ONLY_B)
    if key not in b.values and key not in b.checksums:
        return replace(result, status=TensorStatus.ONLY_A)
    if key in a.values and key in b.values:
        result = _diff_values(result, a.values[key], b.values[key], graph)
        if result.status is TensorStatus.DIFFERENT or not result.note:
            return result
    is_same = _compare_checksums(key, a, b, graph)
    if is_same is None:
        note = result.note or "one capture has its checksum, and the other only a part of it"
        return replace(result, note=note)
    status = TensorStatus.SAME if is_same else TensorStatus.DIFFERENT
    return replace(result, status=status, difference=None, note="compared by checksum")


def _compare_checksums(
    key: str, a: CapturedTensors, b: CapturedTensors, graph: Graph | None
) -> bool | None:
    """Return whether the checksums of `key` are equal, or None if one is unknown."""
    if key in a.checksums and key in b.checksums:
        return a.checksums[key] == b.checksums[key]
    for checksums, values in ((a.checksums, b.values), (b.checksums, a.values)):
        if key in checksums and (tensor := values.get(key)) and tensor.is_complete:
            if graph:
                return matches_checksum(graph, key, tensor.values, checksums[key])
            return compute_checksum(tensor.values) == checksums[key]
    return None


def _diff_values(result: TensorDiff, a: Tensor, b: Tensor, graph: Graph | None) -> TensorDiff:
    """Compare the values that both tensors hold. The note is empty if those are all values."""
    try:
        a, b = _bind_to_common_spec(a, b)
    except InspectorError:
        return replace(result, note=f"A is {a.spec.describe()}, and B is {b.spec.describe()}")
    masks = [tensor.valid for tensor in (a, b) if tensor.valid is not None]
    valid = np.logical_and.reduce(masks) if masks else None
    if not a.values.size or (valid is not None and not valid.any()):
        return replace(result, note="the captures hold different parts of it")
    expected = a.values if valid is None else a.values[valid]
    lsb = get_lsb_size(graph, result.key, expected) if graph else estimate_lsb_size(expected)
    difference = measure_difference(a.spec, b.values, a.values, valid, lsb)
    return replace(
        result,
        status=TensorStatus.DIFFERENT if difference.differing_count else TensorStatus.SAME,
        difference=difference,
        note="" if valid is None else f"{difference.count:,} of {a.spec.size:,} values compared",
    )


def _bind_to_common_spec(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Convert the tensor with the less specific spec to the other's shape, type and scale."""

    def get_specificity(tensor: Tensor) -> tuple[int, ...]:
        spec = tensor.spec
        return bool(spec.quantization), spec.size, len(spec.shape), -spec.dtype.itemsize

    def bind_to(target: Tensor, source: Tensor) -> Tensor:
        has_real_values = source.spec.quantization or source.spec.dtype.kind == "f"
        source_spec = source.spec if has_real_values and target.spec.quantization else None
        return bind_tensor(
            target.spec, source.values, source.valid, source_spec=source_spec, allow_prefix=True
        )

    return (a, bind_to(a, b)) if get_specificity(a) >= get_specificity(b) else (bind_to(b, a), b)
