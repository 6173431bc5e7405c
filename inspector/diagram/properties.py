"""The properties of one node of a diagram, as titled groups of rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from inspector.core.tensor import Quantization
from inspector.diagram.addresses import find_file_range, format_range, shift_range
from inspector.diagram.metrics import LayerMetric
from inspector.diagram.model import ModelDiagram
from inspector.diagram.nodes import NodeRole
from inspector.model.graph import ABSENT_INPUT

_MAX_LISTED_VALUE_COUNT = 8


@dataclass(frozen=True)
class Property:
    """With `node`, the value is a link to that node."""

    name: str
    value: str
    node: int | None = None


@dataclass(frozen=True)
class PropertyGroup:
    title: str
    rows: tuple[Property, ...]


def list_property_groups(
    diagram: ModelDiagram, index: int, metrics: Sequence[LayerMetric] = ()
) -> list[PropertyGroup]:
    layout, node = diagram.layout, diagram.layout.nodes[index]
    links = [
        Property(name, layout.nodes[other].title, other)
        for name, others in (("Producer", node.sources), ("Consumer", layout.consumers[index]))
        for other in others
    ]
    groups = [("Connections", links)]
    if node.role is not NodeRole.OPERATOR:
        groups.append(("Tensor", list(_iter_tensor_rows(diagram, node.tensor))))
    else:
        operator, options = diagram.graph.operators[index], diagram.graph.operators[index].options
        groups.append(("Attributes", [Property(k, _format_option(v)) for k, v in options.items()]))
        for role, tensors in (("Input", operator.inputs), ("Output", operator.outputs)):
            for position, tensor in enumerate(tensors):
                if tensor != ABSENT_INPUT:
                    suffix = " (constant)" if tensor in diagram.graph.constants else ""
                    rows = list(_iter_tensor_rows(diagram, tensor))
                    groups.append((f"{role} {position}{suffix}", rows))
        groups.append(("Measurements", list(_iter_measurements(diagram, index, metrics))))
    return [PropertyGroup(title, tuple(rows)) for title, rows in groups if rows]


def _iter_measurements(
    diagram: ModelDiagram, index: int, metrics: Sequence[LayerMetric]
) -> Iterator[Property]:
    for metric in metrics:
        if (value := metric.values[index]) is not None:
            yield Property(metric.kind, f"{value:,.0f} {metric.unit}")
    if (location := diagram.location) and (span := location.packed_weights.get(index)):
        yield Property("Packed weights", f"{format_range(span)} in {location.symbol}")
    if diagram.npu_error and diagram.graph.operators[index].kind == "ethos-u":
        yield Property("NPU operations", diagram.npu_error)


def _iter_tensor_rows(diagram: ModelDiagram, tensor: int) -> Iterator[Property]:
    graph, location = diagram.graph, diagram.location
    spec, values = graph.tensors[tensor], graph.constants.get(tensor)
    key = f"{spec.key}: " if spec.key else ""
    yield Property("Tensor", f"{key}{spec.describe()}, {spec.nbytes:,} bytes")
    if spec.name:
        yield Property("Name", spec.name)
    if spec.quantization:
        yield Property("Quantization", _format_quantization(spec.quantization))
    if values is not None and 0 < values.size <= _MAX_LISTED_VALUE_COUNT:
        yield Property("Values", ", ".join(map(str, values.ravel())))
    if span := find_file_range(graph, tensor):
        yield Property("File offset", format_range(span))
        if location and location.address is not None:
            target_span = format_range(shift_range(span, location.address))
            yield Property("Target address", f"{target_span} in {location.symbol}")


def _format_quantization(quantization: Quantization) -> str:
    def format_extent(values: Sequence[float]) -> str:
        low, high = min(values), max(values)
        return f"{low:.6g}" if low == high else f"{low:.4g} to {high:.4g}"

    text = (
        f"scale {format_extent(quantization.scales)}, "
        f"zero point {format_extent(quantization.zero_points)}"
    )
    return f"{text}, per index of axis {quantization.axis}" if quantization.is_per_channel else text


def _format_option(value: object) -> str:
    return f"{len(value):,} bytes" if isinstance(value, bytes) else f"{value!s:.200}"
