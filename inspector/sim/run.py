"""Running a graph, a part of one, or one layer.

Tensors are passed by key. Returned arrays are read-only and never reused.
"""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from inspector.core.binding import bind_tensor
from inspector.core.errors import InspectorError, ModelError
from inspector.core.progress import Progress, ignore_progress
from inspector.core.settings import Rounding
from inspector.core.tables import create_unknown_name_error
from inspector.core.tensor import Array
from inspector.model.graph import Graph
from inspector.sim.binary import fuse_silu
from inspector.sim.inputs import ModelInputs, prepare_input_tensors
from inspector.sim.kernels import get_kernel_entry
from inspector.sim.layer import INCONSISTENT_LAYER_ERRORS, Kernel, Layer
from inspector.sim.support import (
    explain_unsupported_layer,
    list_simulated_operators,
    why_not_simulated,
)

ROUNDINGS: tuple[Rounding, ...] = get_args(Rounding)

Overrides = Mapping[int, Kernel]
"""Replacement kernels, by operator index."""


class _PreparedLayer:
    """One layer, with its kernel prepared and its operands looked up."""

    def __init__(self, layer: Layer, get_kernel: Callable[[int], Kernel]) -> None:
        self.layer, graph, operator = layer, layer.graph, layer.operator
        with layer.translate_errors():
            self.kernel = get_kernel_entry(operator).prepare(layer)
            self.fused_silu = fuse_silu(layer, get_kernel)
        self._adapter = layer.adapter or None
        self._operands = [
            (graph.tensors[index].key if index >= 0 else "", graph.constants.get(index))
            for index in operator.inputs
        ]
        self._outputs = [graph.tensors[index] for index in operator.outputs]

    def get_operands(self, tensors: Mapping[str, Array]) -> list[Array | None]:
        if (adapter := self._adapter) is None:
            return [tensors[key] if key else constant for key, constant in self._operands]
        specs, index_by_key = self.layer.graph.tensors, self.layer.graph.index_by_key
        return [
            adapter.to_kernel(specs[index_by_key[key]], tensors[key]) if key else constant
            for key, constant in self._operands
        ]

    def run(self, tensors: Mapping[str, Array], kernel: Kernel | None) -> dict[str, Array]:
        outputs = {}
        try:
            results = (kernel or self.kernel)(*self.get_operands(tensors))
            parts = results if isinstance(results, (list, tuple)) else (results,)
            for spec, part in zip(self._outputs, parts, strict=True):
                if self._adapter is not None:
                    part = self._adapter.to_graph(spec, part)
                if part.shape != spec.shape or part.dtype != spec.dtype:
                    raise ValueError(
                        f"its output is {part.dtype} {[*part.shape]}, not {spec.describe()}"
                    )
                outputs[spec.key] = _make_read_only(part)
        except INCONSISTENT_LAYER_ERRORS as error:
            raise self.layer.create_error(error) from error
        return outputs


class _PreparedGraph:
    """A graph's cache of prepared layers. Threads may prepare one twice, which is harmless."""

    def __init__(self, graph: Graph) -> None:
        # A copy, since a reference to the graph would keep its entry in _PREPARED_GRAPHS alive.
        self._graph = replace(graph)
        self._layers: dict[tuple[int, Rounding], _PreparedLayer] = {}
        self.unsupported_reason = why_not_simulated(graph)
        keys = [spec.key for spec in graph.tensors]
        self.operator_keys = [
            (op, {keys[i] for i in op.inputs if i >= 0} - {""}, [keys[i] for i in op.outputs])
            for op in list_simulated_operators(graph)
        ]
        """Each operator, with the keys that it reads and those that it writes."""

    def get_layer(self, index: int, rounding: Rounding) -> _PreparedLayer:
        prepared_layer = self._layers.get((index, rounding))
        if prepared_layer is None:
            if rounding not in ROUNDINGS:
                raise create_unknown_name_error("rounding", rounding, ROUNDINGS)
            operator = self._graph.operators[index]
            unchecked = self.unsupported_reason or operator is self._graph.ssd_postprocess
            if reason := unchecked and explain_unsupported_layer(self._graph, operator):
                raise ModelError(reason)
            layer = Layer(self._graph, operator, rounding)
            prepared_layer = _PreparedLayer(
                layer, lambda earlier: self.get_layer(earlier, rounding).kernel
            )
            self._layers[index, rounding] = prepared_layer
        return prepared_layer


_PREPARED_GRAPHS: weakref.WeakKeyDictionary[Graph, _PreparedGraph] = weakref.WeakKeyDictionary()


def _get_prepared_graph(graph: Graph) -> _PreparedGraph:
    return _PREPARED_GRAPHS.get(graph) or _PREPARED_GRAPHS.setdefault(graph, _PreparedGraph(graph))


def _make_read_only(values: Array) -> Array:
    values = np.asarray(values, order="C")
    values.setflags(write=False)
    return values


def simulate(
    model: Graph,
    input_array: ModelInputs,
    rounding: Rounding = "double",
    progress: Progress = ignore_progress,
    overrides: Overrides | None = None,
) -> dict[str, Array]:
    """Run `model`, and return its input and every layer by key: `input`, `op000`, `op001`, …"""
    if unsupported_reason := _get_prepared_graph(model).unsupported_reason:
        raise ModelError(unsupported_reason)
    return resume(
        model, {}, prepare_input_tensors(model, input_array), rounding, progress, overrides
    )


def resume(
    model: Graph,
    tensors: Mapping[str, Array],
    spliced: Mapping[str, Array],
    rounding: Rounding = "double",
    progress: Progress = ignore_progress,
    overrides: Overrides | None = None,
) -> dict[str, Array]:
    """Return `tensors`, all or part of an earlier run, recomputed with the arrays in `spliced`.

    A layer is computed if it is overridden or downstream of a change, and its inputs are known.
    Other layers keep their arrays. A downstream layer that cannot be computed is omitted.
    """
    prepared, overrides = _get_prepared_graph(model), overrides or {}
    spliced_arrays = {
        key: _make_read_only(_coerce_tensor(model, key, array).copy())
        for key, array in spliced.items()
    }
    values = {**tensors, **spliced_arrays}
    changed = {model.index_by_key[key] for key in spliced_arrays}
    unmodified_keys: set[str] = set()  # computed here, by the layer's own kernel
    with np.errstate(all="ignore"):
        for done_count, (operator, sources, keys) in enumerate(prepared.operator_keys):
            stale = operator.index in overrides or not changed.isdisjoint(operator.inputs)
            if not stale and (sources or keys[0] in values):
                continue
            progress(done_count, len(prepared.operator_keys), operator.kind)
            changed.update(operator.outputs)
            if values.keys() >= sources:
                layer = prepared.get_layer(operator.index, rounding)
                fused = layer.fused_silu
                fused_kernel = fused[1] if fused and fused[0] in unmodified_keys else None
                values.update(layer.run(values, overrides.get(operator.index, fused_kernel)))
                if operator.index not in overrides and keys[0] not in spliced_arrays:
                    unmodified_keys.add(keys[0])
            else:
                for key in keys:
                    values.pop(key, None)
            if not spliced_arrays.keys().isdisjoint(keys):
                values.update(spliced_arrays)
    return values


def run_layer(
    model: Graph,
    index: int,
    tensors: Mapping[str, Array],
    rounding: Rounding = "double",
    kernel: Kernel | None = None,
) -> dict[str, Array]:
    """Return the outputs of layer `index` for its inputs in `tensors`. `kernel` overrides it."""
    prepared_layer = _get_prepared_layer(model, index, rounding)
    with np.errstate(all="ignore"):
        return prepared_layer.run(_collect_layer_inputs(model, index, tensors), kernel)


def kernel_of(model: Graph, index: int, rounding: Rounding = "double") -> Kernel:
    """Return the kernel of layer `index`: a `WeightedLayer` for an int8 layer with weights."""
    return _get_prepared_layer(model, index, rounding).kernel


def get_operands(model: Graph, index: int, tensors: Mapping[str, Array]) -> list[Any]:
    """Return the arguments of the kernel of layer `index`, including its constants."""
    return _get_prepared_layer(model, index, "double").get_operands(
        _collect_layer_inputs(model, index, tensors)
    )


def _get_prepared_layer(model: Graph, index: int, rounding: Rounding) -> _PreparedLayer:
    if not 0 <= index < len(model.operators):
        last = len(model.operators) - 1
        raise InspectorError(f"There is no layer {index}; choose one from 0 to {last}.")
    return _get_prepared_graph(model).get_layer(index, rounding)


def _collect_layer_inputs(
    model: Graph, index: int, tensors: Mapping[str, Array]
) -> dict[str, Array]:
    keys = [key for i in model.operators[index].inputs if i >= 0 and (key := model.tensors[i].key)]
    if missing_keys := [key for key in keys if key not in tensors]:
        raise InspectorError(f"Layer {index} reads {missing_keys[0]}; give that tensor too.")
    # Some kernels return a view of their input, so a writeable input is copied.
    arrays = {key: _coerce_tensor(model, key, tensors[key]) for key in keys}
    return {key: array.copy() if array.flags.writeable else array for key, array in arrays.items()}


def _coerce_tensor(model: Graph, key: str, values: Array) -> Array:
    if key not in model.index_by_key:
        raise InspectorError(f"The model has no tensor {key!r}; use a key such as input or op000.")
    return bind_tensor(model.tensors[model.index_by_key[key]], values).values
