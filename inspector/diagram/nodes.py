"""The nodes of a model's diagram, and searching them."""

from dataclasses import dataclass
from enum import Enum, auto

from inspector.core.tensor import TensorSpec
from inspector.model import Graph


class NodeRole(Enum):
    OPERATOR = auto()
    INPUT = auto()
    OUTPUT = auto()


@dataclass(frozen=True)
class DiagramNode:
    """`tensor` is the node's first output, or the graph's input or output that it stands for.

    `sources` are the indices of the nodes that it reads from.
    """

    role: NodeRole
    title: str
    tensor: int
    sources: tuple[int, ...]


def list_nodes(graph: Graph) -> tuple[DiagramNode, ...]:
    """Return the operators, so that their indices are kept, and then the inputs and outputs."""
    writers = {tensor: len(graph.operators) + i for i, tensor in enumerate(graph.inputs)}
    nodes = []
    for operator in graph.operators:
        sources = tuple(dict.fromkeys(writers[i] for i in operator.inputs if i in writers))
        title = f"{operator.index} {operator.kind}"
        nodes.append(DiagramNode(NodeRole.OPERATOR, title, operator.outputs[0], sources))
        writers |= dict.fromkeys(operator.outputs, operator.index)
    for role, tensors in ((NodeRole.INPUT, graph.inputs), (NodeRole.OUTPUT, graph.outputs)):
        for position, tensor in enumerate(tensors):
            title = role.name.capitalize() + (f" {position}" if len(tensors) > 1 else "")
            sources = (writers[tensor],) if role is NodeRole.OUTPUT and tensor in writers else ()
            nodes.append(DiagramNode(role, title, tensor, sources))
    return tuple(nodes)


def format_shape(spec: TensorSpec) -> str:
    return "×".join(map(str, spec.shape)) or "scalar"


def search_nodes(graph: Graph, nodes: tuple[DiagramNode, ...], query: str) -> list[int]:
    """Return the nodes that contain every word of `query` in their title, key, shape or names.

    A layer number, such as "134", selects only that layer.
    """
    words = query.casefold().replace("×", "x").split()
    if len(words) == 1 and words[0].isdecimal() and len(words[0]) < 9:
        return [int(words[0])] if int(words[0]) < len(graph.operators) else []

    def get_text(index: int) -> str:
        node = nodes[index]
        spec = graph.tensors[node.tensor]
        inputs = graph.operators[index].inputs if node.role is NodeRole.OPERATOR else ()
        names = (graph.tensors[i].name for i in inputs if i in graph.constants)
        shape = format_shape(spec).replace("×", "x")
        return " ".join((node.title, spec.key, spec.name, shape, *names)).casefold()

    texts = map(get_text, range(len(nodes)) if words else ())
    return [index for index, text in enumerate(texts) if all(word in text for word in words)]
