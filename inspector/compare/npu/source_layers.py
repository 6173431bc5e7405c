"""Mapping a compiled model's operations to the layers of its source, by operation index."""

import csv
from collections import Counter, defaultdict
from xml.etree import ElementTree

import numpy as np

from inspector.compare.npu.dataflow import analyse_dataflow
from inspector.core.errors import InspectorError
from inspector.core.tensor import Array
from inspector.model.graph import Graph
from inspector.sim.ethosu.operations import Computation
from inspector.sim.ethosu.schedule import build_schedule
from inspector.sim.ethosu.weights import read_filters
from inspector.sim.inputs import ModelInputs
from inspector.sim.run import simulate
from inspector.sim.support import why_not_simulated
from inspector.sim.weighted import WEIGHTED_KINDS

_MIN_SAMPLE_BYTES = 8
_SAMPLE_COUNT = 5
_MAX_LAYER_DISTANCE = 2
_FOLDED_KINDS = ("RESHAPE", "SQUEEZE", "SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "PAD")


def match_source_layers(compiled: Graph, source: Graph, inputs: ModelInputs) -> dict[int, int]:
    """Match an operation with weights by its filters, and others by their result on `inputs`.

    An operation whose result is in no layer, such as one step of a softmax, is left out.
    """
    schedule, layers = build_schedule(compiled), dict[int, int]()
    producers, filter_layers = analyse_dataflow(compiled).producers, _index_filters(source)
    values = {} if why_not_simulated(source) else simulate(source, inputs)
    layer_by_name = {source.tensors[i].name: op.index for i, op in source.producers.items()}
    consumers = _find_consumers(source)
    nearest_layers: list[int] = []  # by operation: its own layer, or the latest before it
    memory = schedule.create_memory(inputs)
    for operation, result in schedule.iter_results(memory):
        command, layer = operation.command, None
        previous = max((nearest_layers[i] for i in producers[operation.index]), default=-1)
        if command is None:
            layer = layer_by_name.get(compiled.tensors[operation.layer.outputs[0]].name)
        elif isinstance(command, Computation) and command.weights:
            accelerator = schedule.programs[operation.layer.index].payload.accelerator
            regions = schedule.get_regions(memory, operation.layer.index)
            weights = read_filters(command, accelerator, regions).weights
            votes = Counter(i for key in _hash_filters(weights) for i in filter_layers.get(key, ()))
            layer = max(votes, key=lambda i: (votes[i], i > previous, -i), default=None)
            layer = layer if layer is not None and 2 * votes[layer] > len(weights) else None
        elif result is not None and values:
            candidates, frontier = [], {previous}
            for _ in range(_MAX_LAYER_DISTANCE):
                frontier = {i for index in frontier for i in consumers[index]}
                candidates += sorted(frontier)
            outputs = (
                (i, values.get(source.tensors[index].key))
                for i in candidates
                for index in source.operators[i].outputs
            )
            layer = next((i for i, array in outputs if _contains_result(array, result)), None)
        nearest_layers.append(previous if layer is None else layer)
        if layer is not None:
            layers[operation.index] = layer
    return layers


def _find_consumers(source: Graph) -> defaultdict[int, set[int]]:
    """Return each layer's readers, past layers that Vela folds into addresses. -1 is the input."""
    consumers = defaultdict[int, set[int]](set)
    for operator in reversed(source.operators):
        readers = consumers[operator.index] if operator.kind in _FOLDED_KINDS else {operator.index}
        for index in set(operator.inputs) - source.constants.keys():
            producer = source.producers.get(index)
            consumers[producer.index if producer else -1] |= readers
    return consumers


def _hash_filters(weights: Array) -> list[int]:
    """Hash each output channel whatever its order and zeros, since Vela reshapes some kernels."""
    table = np.random.default_rng(0).integers(0, 1 << 40, 1024)
    table[0] = 0
    return list(table.take(weights.reshape(len(weights), -1), mode="wrap").sum(1).tolist())


def _index_filters(source: Graph) -> dict[int, set[int]]:
    layers = defaultdict[int, set[int]](set)
    for operator in source.operators:
        if operator.kind in WEIGHTED_KINDS and operator.inputs[1] in source.constants:
            weights = source.constants[operator.inputs[1]]
            if weights.dtype == np.int8:
                is_depthwise = operator.kind == "DEPTHWISE_CONV_2D"
                for key in _hash_filters(weights.T if is_depthwise else weights):
                    layers[key].add(operator.index)
    return layers


def _contains_result(layer_values: Array | None, result: Array) -> bool:
    """A result may be a stripe or a depth slice of a layer, so several short runs are searched."""
    if layer_values is None or layer_values.dtype != result.dtype:
        return False
    height, width, depth = result.shape
    runs = result.reshape(height * width if depth >= _MIN_SAMPLE_BYTES else height, -1)
    content = layer_values.tobytes()
    indices = np.linspace(0, len(runs) - 1, _SAMPLE_COUNT, dtype=int)
    return all(runs[index].tobytes() in content for index in indices)


def read_debug_database(compiled: Graph, content: bytes, name: str) -> dict[int, int]:
    """Read the mapping from the file that Vela's --enable-debug-db writes."""
    schedule = build_schedule(compiled)
    try:
        tables = {
            table.get("name"): list(csv.DictReader((table.text or "").strip().splitlines()))
            for table in ElementTree.fromstring(content)
        }
        source_layers = {row["id"]: int(row["ext_key"]) for row in tables["source"]}
        source_ids = {row["id"]: row["source_id"] for row in tables["optimised"]}
        streams = defaultdict[int, dict[int, int]](dict)
        for row in tables["queue"]:
            layer = source_layers.get(source_ids.get(row["optimised_id"], ""), -1)
            streams[int(row["cmdstream_id"])][int(row["offset"])] = layer
    except (ElementTree.ParseError, csv.Error, LookupError, TypeError, ValueError) as error:
        raise InspectorError(
            f"{name} is not a debug database with source layer numbers; write one with "
            "--enable-debug-db of a current Vela, or give the source model instead."
        ) from error
    layers: dict[int, int] = {}
    for layer_index, program in schedule.programs.items():
        indices = {
            4 * (operation.command.word_index - program.payload.stream.start): operation.index
            for operation in schedule.operations
            if operation.layer.index == layer_index and isinstance(operation.command, Computation)
        }
        stream_id = next((i for i in sorted(streams) if indices.keys() <= streams[i].keys()), None)
        if indices and stream_id is None:
            raise InspectorError(
                f"{name} does not list the commands of layer {layer_index} of {compiled.name}; "
                "give the database that Vela wrote with that file."
            )
        stream = streams.pop(stream_id) if indices and stream_id is not None else {}
        layers |= {i: stream[offset] for offset, i in indices.items() if stream[offset] >= 0}
    return layers
