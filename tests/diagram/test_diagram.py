import numpy as np
import pytest

from inspector.diagram.addresses import find_file_range
from inspector.diagram.layout import NODE_HEIGHT, NODE_WIDTH, compute_layout
from inspector.diagram.model import build_diagram
from inspector.diagram.nodes import DiagramNode, NodeRole, list_nodes, search_nodes
from inspector.diagram.properties import list_property_groups
from inspector.model import load_model, parse_model
from testkit.qdq_models import OnnxModelBuilder, build_detector
from tests.cli.runner import MODEL


@pytest.mark.parametrize("seed", range(5))
def test_edges_point_down_and_cross_no_node(seed):
    rng = np.random.default_rng(seed)
    nodes = [DiagramNode(NodeRole.INPUT, "", 0, ())]
    for index in range(1, 80):
        sources = {max(index - int(step), 0) for step in rng.geometric(0.2, rng.integers(0, 4))}
        nodes.append(DiagramNode(NodeRole.OPERATOR, "", index, tuple(sources)))
    layout = compute_layout(tuple(nodes))
    assert len({*map(tuple, layout.positions)}) == len(nodes)
    edges = {(source, index) for index, node in enumerate(nodes) for source in node.sources}
    assert {*map(tuple, layout.segment_nodes.tolist())} == edges
    assert all(layout.positions[a, 1] < layout.positions[b, 1] for a, b in edges)
    starts, ends = layout.segments[:, :2], layout.segments[:, 2:]
    for fraction in np.linspace(0.05, 0.95, 10):
        offsets = (starts + fraction * (ends - starts))[:, None] - layout.positions
        assert not ((offsets > 0) & (offsets < (NODE_WIDTH, NODE_HEIGHT))).all(axis=2).any()


def test_search_matches_a_number_a_key_or_all_words():
    graph = load_model(MODEL)
    nodes = list_nodes(graph)
    assert search_nodes(graph, nodes, "3") == search_nodes(graph, nodes, "OP003") == [3]
    expected = [op.index for op in graph.operators if op.kind == "DEPTHWISE_CONV_2D"]
    assert search_nodes(graph, nodes, "conv depthwise") == expected
    assert search_nodes(graph, nodes, "999") == search_nodes(graph, nodes, " ") == []


def test_the_file_range_of_a_constant_holds_its_bytes():
    graph = load_model(MODEL)
    for tensor, values in graph.constants.items():
        span = find_file_range(graph, tensor)
        assert graph.content[span.start : span.stop] == values.tobytes()


def test_an_onnx_weight_is_located_in_the_file():
    import onnx

    network = OnnxModelBuilder((1, 3, 16, 16))
    graph = parse_model(network.quantize_model(build_detector(network)), "model.onnx")
    operator = next(op for op in graph.operators if op.kind == "CONV_2D")
    span = find_file_range(graph, operator.inputs[1])
    initializers = onnx.load_from_string(graph.content).graph.initializer
    assert graph.content[span.start : span.stop] in [tensor.raw_data for tensor in initializers]


def test_an_unknown_operator_still_has_a_node_with_properties(corpus):
    diagram = build_diagram(load_model(corpus / "st" / "ssd.tflite"))
    for index in range(len(diagram.layout.nodes)):
        assert list_property_groups(diagram, index, diagram.cost_metrics)
