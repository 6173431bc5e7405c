"""The operations of a compiled model as plain data, for reports and the window's graph."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from inspector.model.graph import Graph
from inspector.sim.ethosu import memory
from inspector.sim.ethosu.operations import Computation, OperationKind
from inspector.sim.ethosu.payload import Accelerator
from inspector.sim.ethosu.schedule import ScheduledOperation, build_schedule
from inspector.sim.support import count_macs

_REGION_NAMES = {
    memory.FLASH_REGION: "constants",
    memory.SCRATCH_REGION: "arena",
    memory.FAST_SCRATCH_REGION: "fast scratch",
    memory.SHRAM_REGION: "SHRAM",
}


@dataclass(frozen=True, order=True)
class DataLocation:
    """`offset` is that of the first value within `region`. `layout` is NHWC, NHCWB16 or bytes."""

    region: str
    offset: int
    dtype: str
    shape: tuple[int, ...]
    layout: str

    def __str__(self) -> str:
        values = f"{self.dtype} {'×'.join(map(str, self.shape))} {self.layout}"
        content = f"{self.shape[0]:,} bytes" if self.layout == "bytes" else values
        return f"{content} at {self.region}+{self.offset:#x}"


@dataclass(frozen=True)
class OperationSummary:
    """An NPU operation or DMA transfer of the `ethos-u` operator `layer`, or a CPU operator.

    `weight_bytes` counts the encoded weights and scales that it reads. `source_layer` is the layer
    of the source model that it computes, if known.
    """

    index: int
    layer: int
    kind: str
    is_on_npu: bool
    inputs: tuple[DataLocation, ...]
    output: DataLocation
    kernel_size: tuple[int, int] | None
    weight_bytes: int
    mac_count: int
    source_layer: int | None


@dataclass(frozen=True)
class NpuListing:
    """`operations` are in execution order, and `cut` and `bisect` use their indices."""

    accelerator: Accelerator
    arena_bytes: int
    operations: tuple[OperationSummary, ...]


def list_npu_operations(graph: Graph, source_layers: Mapping[int, int] = {}) -> NpuListing:
    """List the compiled `graph`, or raise `ModelError`. See `source_layers.py` for the mapping."""
    schedule = build_schedule(graph)

    def locate_tensor(index: int) -> DataLocation:
        spec, span = graph.tensors[index], schedule.addresses[index]
        is_planned = span.stop <= schedule.arena_bytes
        region, offset = ("arena", span.start) if is_planned else ("unplanned", 0)
        return DataLocation(region, offset, spec.dtype.name, spec.shape, "NHWC")

    def summarize_operation(operation: ScheduledOperation) -> OperationSummary:
        layer, command = operation.layer, operation.command
        kernel_size, weight_bytes, mac_count = None, 0, count_macs(graph, layer)
        if command is None:
            inputs = [locate_tensor(index) for index in layer.inputs if index in schedule.addresses]
            output = locate_tensor(layer.outputs[0])
        else:
            feature_maps = [s for s in command.sources if isinstance(s, memory.FeatureMap)]
            inputs = [*map(_locate_data, feature_maps or command.sources)]
            output = _locate_data(command.destination)
        if isinstance(command, Computation) and command.window:
            kernel_size = command.window.size
            if weights := command.weights:
                weight_bytes = sum(span.size for span in (*weights.weights, *weights.scales))
                depth = command.input.shape[2] if command.kind is OperationKind.CONV else 1
                mac_count = math.prod((*output.shape, *kernel_size, depth))
        return OperationSummary(
            operation.index,
            layer.index,
            operation.kind,
            command is not None,
            tuple(inputs),
            output,
            kernel_size,
            weight_bytes,
            mac_count,
            source_layers.get(operation.index),
        )

    accelerator = next(iter(schedule.programs.values())).payload.accelerator
    operations = tuple(map(summarize_operation, schedule.operations))
    return NpuListing(accelerator, schedule.arena_bytes, operations)


def _locate_data(data: memory.Span | memory.FeatureMap) -> DataLocation:
    region = _REGION_NAMES[data.region]
    if isinstance(data, memory.Span):
        return DataLocation(region, data.address, "uint8", (data.size,), "bytes")
    layout = "NHCWB16" if data.has_bricks else "NHWC"
    return DataLocation(region, data.bases[0], data.dtype.name, data.shape, layout)
