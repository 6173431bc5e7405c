"""Determines which layers of a network the board's tensors or checksums verify."""

from collections.abc import Collection, Sequence
from itertools import groupby

from inspector.core.formatting import format_count
from inspector.model.graph import Graph
from inspector.sim.support import list_simulated_operators

_MAX_LISTED_RANGES = 6


def find_unverified_layers(
    graph: Graph, complete_keys: Collection[str], passed_keys: Collection[str]
) -> tuple[int, ...]:
    """Return the indices of the layers in which the capture would not show a fault.

    `complete_keys` are the tensors that the board supplied in full, and `passed_keys` those of
    them that agree with the simulator in every value. A passed tensor verifies its layer and the
    layers before it, back to the previous complete tensors. The QUANTIZE of a model input and the
    DEQUANTIZE of a model output need only their quantized side.
    """
    verified = {graph.index_by_key[key] for key in passed_keys}
    complete = {graph.index_by_key[key] for key in complete_keys}
    operators = list_simulated_operators(graph)
    required = set(graph.outputs).union(*(operator.inputs for operator in graph.operators))
    unverified = []
    for operator in reversed(operators):
        inputs, outputs = set(operator.inputs), required.intersection(operator.outputs)
        is_input_conversion = operator.kind == "QUANTIZE" and inputs <= set(graph.inputs) - complete
        is_output_conversion = operator.kind == "DEQUANTIZE" and outputs <= set(graph.outputs)
        if is_input_conversion and outputs <= complete:
            continue
        if is_output_conversion and inputs <= verified and outputs.isdisjoint(complete):
            continue
        if outputs and outputs <= verified:
            verified |= inputs - complete
        elif outputs:
            unverified.append(operator.index)
    return tuple(reversed(unverified))


def describe_unverified_layers(indices: Sequence[int], layer_count: int) -> str:
    """Format ascending `indices`, as in "4 of 51 layers are not verified (3, 48 to 50)"."""
    runs = groupby(enumerate(indices), lambda pair: pair[1] - pair[0])
    ranges = [[index for _, index in run] for _, run in runs]
    texts = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in ranges]
    if len(texts) > _MAX_LISTED_RANGES:
        texts[_MAX_LISTED_RANGES:] = ["…"]
    return (
        f"{len(indices):,} of {format_count(layer_count, 'layer')} "
        f"{'is' if len(indices) == 1 else 'are'} not verified ({', '.join(texts)})"
    )
