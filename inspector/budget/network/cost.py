"""MACs, weight bytes and live activation bytes of each layer."""

from collections.abc import Sequence
from dataclasses import dataclass

from inspector.model import Graph
from inspector.sim.support import count_macs
from inspector.target.arena import Arena, compute_live_bytes, plan_arena


@dataclass(frozen=True)
class LayerCost:
    """One layer's cost. `weight_bytes` counts the constants that no earlier layer reads."""

    index: int
    kind: str
    mac_count: int
    weight_bytes: int
    live_bytes: int


@dataclass(frozen=True, eq=False)
class ModelCost:
    """A model's cost. `npu_scratch_bytes` is the arena that Vela planned, if it compiled it."""

    graph: Graph
    layers: Sequence[LayerCost]
    arena: Arena
    npu_scratch_bytes: int

    @property
    def mac_count(self) -> int:
        return sum(layer.mac_count for layer in self.layers)

    @property
    def weight_bytes(self) -> int:
        return sum(layer.weight_bytes for layer in self.layers)

    @property
    def arena_bytes(self) -> int:
        return max(self.arena.size, self.npu_scratch_bytes)

    @property
    def peak_layer(self) -> LayerCost | None:
        return max(self.layers, key=lambda layer: layer.live_bytes, default=None)


def compute_model_cost(graph: Graph) -> ModelCost:
    layers, seen_buffers, scratch_bytes = [], set(), 0
    for operator, live_byte_count in zip(graph.operators, compute_live_bytes(graph), strict=True):
        weight_bytes = 0
        for index in operator.inputs:
            values = graph.constants.get(index)
            # Tensors that share a buffer of the file are stored once.
            if (
                values is not None
                and (buffer_id := (values.ctypes.data, values.nbytes)) not in seen_buffers
            ):
                seen_buffers.add(buffer_id)
                weight_bytes += values.nbytes
            elif values is None and operator.kind == "ethos-u" and not graph.tensors[index].key:
                scratch_bytes = max(scratch_bytes, graph.tensors[index].nbytes)
        mac_count = count_macs(graph, operator)
        layers.append(
            LayerCost(operator.index, operator.kind, mac_count, weight_bytes, live_byte_count)
        )
    return ModelCost(graph, layers, plan_arena(graph), scratch_bytes)
