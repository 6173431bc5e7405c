"""Reconstructs the board's run from captured values, and simulated ones where those lack."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from inspector.compare.kernel_libraries import KernelLibrary
from inspector.core.settings import Rounding
from inspector.core.tensor import Array, Tensor
from inspector.model.graph import Graph
from inspector.sim.influence import compute_affected_outputs, has_rounding
from inspector.sim.run import run_layer

LayerSet = int
"""A bit set in which bit N is layer N, so that a union at every layer of a deep graph is cheap."""


def iter_layers(layers: LayerSet) -> Iterator[int]:
    """Yield the layer indices in `layers` in ascending order."""
    while layers:
        lowest_bit = layers & -layers
        yield lowest_bit.bit_length() - 1
        layers ^= lowest_bit


def merge_captured(captured: Tensor | None, computed: Array) -> Array:
    """Return the valid values of `captured`, and those of `computed` elsewhere."""
    if captured is None:
        return computed
    if captured.valid is None:
        return captured.values
    return np.where(captured.valid, captured.values, computed)


@dataclass(eq=False)
class LayerReplay:
    """A reconstruction, filled one layer at a time in execution order. Mappings are by tensor key.

    `estimated` is the closest available approximation of the board's tensor. `replayed` is a
    layer's output computed from its `estimated` inputs. `reference` is the simulator's own run,
    which uses a board's tensor only where it cannot be computed. `uncertain_masks` marks the values
    of `estimated` that may differ on a healthy board. `uncaptured_layers` holds the layers whose
    uncaptured values a tensor depends on, and `padded_keys` the tensors that depend on placeholder
    values.
    """

    graph: Graph
    board: Mapping[str, Tensor]
    rounding: Rounding
    estimated: dict[str, Array] = field(default_factory=dict)
    replayed: dict[str, Array] = field(default_factory=dict)
    reference: dict[str, Array] = field(default_factory=dict)
    uncertain_masks: dict[str, Array] = field(default_factory=dict)
    uncaptured_layers: dict[str, LayerSet] = field(default_factory=dict)
    padded_keys: set[str] = field(default_factory=set)

    def get_input_keys(self, index: int) -> list[str]:
        inputs = self.graph.operators[index].inputs
        return [key for i in inputs if i >= 0 and (key := self.graph.tensors[i].key)]

    def get_uncaptured_ancestors(self, index: int) -> LayerSet:
        layers = 0
        for key in self.get_input_keys(index):
            layers |= self.uncaptured_layers.get(key, 0)
        return layers

    def add_source_tensor(self, key: str, assumed: Array | None) -> None:
        """Add an uncomputed tensor. `assumed` fills its missing ranges if the rest agrees."""
        captured = self.board.get(key)
        if captured is None or captured.valid is None:
            values = assumed if captured is None else captured.values
        elif assumed is not None and np.array_equal(merge_captured(captured, assumed), assumed):
            values = assumed
        else:
            self.estimated[key], self.uncertain_masks[key] = captured.values, ~captured.valid
            self.padded_keys.add(key)
            return
        if values is not None:
            self.estimated[key] = self.reference[key] = values

    def compute_layer(self, index: int, outputs: Mapping[str, Array] = {}) -> dict[str, Array]:
        """Compute layer `index` from `estimated`, and return the masks of its uncertain outputs.

        `outputs` are the result of that computation, if the caller has it already.
        """
        input_keys = self.get_input_keys(index)
        inputs = {key: self.estimated[key] for key in input_keys}
        outputs = outputs or run_layer(self.graph, index, inputs, self.rounding)
        input_masks = {
            key: self.uncertain_masks[key] for key in input_keys if key in self.uncertain_masks
        }
        output_masks = (
            compute_affected_outputs(self.graph, index, inputs, input_masks) if input_masks else {}
        )
        if all(self.reference.get(key) is inputs[key] for key in input_keys):
            self.reference.update(outputs)
        elif all(key in self.reference for key in input_keys):
            self.reference.update(run_layer(self.graph, index, self.reference, self.rounding))
        self.replayed.update(outputs)
        for key, computed in outputs.items():
            self._store_output(index, key, computed, output_masks.get(key))
        return output_masks

    def _store_output(
        self, index: int, key: str, computed: Array, uncertain_mask: Array | None
    ) -> None:
        captured = self.board.get(key)
        values = merge_captured(captured, computed)
        # Sharing the array lets one computation serve both runs for as long as they agree.
        reference = self.reference.get(key)
        matches_reference = reference is not None and (
            values is reference or np.array_equal(values, reference)
        )
        self.estimated[key] = reference if reference is not None and matches_reference else values
        if captured is not None and captured.is_complete:
            self.reference.setdefault(key, values)
            return
        self.uncaptured_layers[key] = self.get_uncaptured_ancestors(index) | 1 << index
        if not self.padded_keys.isdisjoint(self.get_input_keys(index)):
            self.padded_keys.add(key)
        if has_rounding(self.graph, index):
            uncertain_mask = np.broadcast_to(True, computed.shape)
        if uncertain_mask is not None:
            valid = None if captured is None else captured.valid
            self.uncertain_masks[key] = uncertain_mask if valid is None else uncertain_mask & ~valid


class ReplayVariant:
    """The replay under another rounding mode or kernel library, computed on demand."""

    def __init__(
        self, replay: LayerReplay, rounding: Rounding, library: KernelLibrary | None = None
    ) -> None:
        self.replay, self.rounding, self.library = replay, rounding, library
        self._estimates: dict[str, Array] = {}
        self._computed_layers: LayerSet = 0

    def compute_outputs(self, index: int) -> dict[str, Array]:
        """Return the outputs of layer `index`, recomputing its uncaptured ancestors first."""
        for ancestor in iter_layers(
            self.replay.get_uncaptured_ancestors(index) & ~self._computed_layers
        ):
            for key, values in self._run_layer(ancestor).items():
                self._estimates[key] = merge_captured(self.replay.board.get(key), values)
            self._computed_layers |= 1 << ancestor
        return self._run_layer(index)

    def _run_layer(self, index: int) -> dict[str, Array]:
        tensors = ChainMap(self._estimates, self.replay.estimated)
        kernel = self.library.build_kernel(self.replay.graph, index) if self.library else None
        return run_layer(self.replay.graph, index, tensors, self.rounding, kernel)
