"""Everything about a model's diagram that no capture changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from inspector.core.errors import InspectorError
from inspector.core.settings import Rounding
from inspector.diagram.addresses import TargetLocation, locate_model
from inspector.diagram.layout import DiagramLayout, compute_layout
from inspector.diagram.metrics import LayerMetric, list_cost_metrics
from inspector.diagram.nodes import list_nodes
from inspector.model import Graph
from inspector.sim.ethosu.listing import OperationSummary, list_npu_operations
from inspector.target.elf.file import Elf


@dataclass(frozen=True, eq=False)
class ModelDiagram:
    """`npu_operations` are by `ethos-u` layer. `npu_error` says why they could not be listed."""

    graph: Graph
    layout: DiagramLayout
    cost_metrics: Sequence[LayerMetric]
    location: TargetLocation | None
    npu_operations: Mapping[int, Sequence[OperationSummary]]
    npu_error: str


def build_diagram(
    graph: Graph, elf: Elf | None = None, rounding: Rounding = "double"
) -> ModelDiagram:
    operations: dict[int, list[OperationSummary]] = {}
    error_message = ""
    try:
        for operation in list_npu_operations(graph).operations if graph.is_compiled else ():
            if operation.is_on_npu:
                operations.setdefault(operation.layer, []).append(operation)
    except InspectorError as error:
        error_message = str(error)
    npu_macs = {layer: sum(op.mac_count for op in ops) for layer, ops in operations.items()}
    layout, metrics = compute_layout(list_nodes(graph)), list_cost_metrics(graph, npu_macs)
    location = locate_model(graph, elf, rounding) if elf else None
    return ModelDiagram(graph, layout, metrics, location, operations, error_message)
