import json
from dataclasses import replace

import numpy as np
import pytest

from inspector.compare.layers import compare_tensors
from inspector.core.binding import bind_tensor
from inspector.model import load_model
from inspector.sim import resume, simulate
from testkit.tflite_reference import build_silu_network


def build_dump(graph, arrays, keys=None, value_count=None):
    find = graph.signature.find
    return {
        k: bind_tensor(find(k), arrays[k].ravel()[:value_count], allow_prefix=True)
        for k in keys or arrays
    }


def simulate_with_fault(graph, values):
    run = simulate(graph, values)
    return resume(graph, run, {"op003": ~run["op003"]})


def test_every_corpus_fault_is_found_at_its_layer(corpus):
    paths = list(corpus.glob("faults/*/layers.npz"))
    assert paths
    for path in paths:
        expected = json.loads(path.with_name("expected.json").read_text())
        graph = load_model(corpus / f"models/{expected['model']}.tflite")
        comparison = compare_tensors(graph, build_dump(graph, dict(np.load(path))))
        assert comparison.first_faulty_layer == expected["layer"]
        assert comparison.counts["faulty"] == (expected["layer"] is not None)


@pytest.mark.parametrize(("step", "first"), [(1, None), (1, 64), (7, None), (32, None), (5, 999)])
def test_other_rounding_is_never_a_fault(corpus, step, first):
    graph = load_model(corpus / "models/yolov8n_192.tflite")
    arrays = dict(np.load(corpus / "layers/yolov8n_192.other_rounding.npz"))
    comparison = compare_tensors(
        graph, build_dump(graph, arrays, sorted(arrays)[::-step], first), arrays["input"]
    )
    assert comparison.first_faulty_layer is None, comparison.summary


@pytest.mark.parametrize("keys", [None, ["op011"]])
def test_the_rounding_rule_is_named(keys):
    graph, values = build_silu_network()
    comparison = compare_tensors(
        graph, build_dump(graph, simulate(graph, values, "shift"), keys), values
    )
    assert (comparison.layers[11].status, comparison.layers[11].rule) == ("rounding", "shift")


@pytest.mark.parametrize("first", [None, 100, 1500])
def test_only_the_faulty_layer_is_reported(first):
    graph, values = build_silu_network()
    comparison = compare_tensors(
        graph, build_dump(graph, simulate_with_fault(graph, values), value_count=first), values
    )
    assert [layer.index for layer in comparison.layers if layer.status == "faulty"] == [3]


def test_uncaptured_layers_give_a_span_and_splicing_gives_the_boards_output():
    graph, values = build_silu_network()
    run = simulate_with_fault(graph, values)
    comparison = compare_tensors(graph, build_dump(graph, run, ["input", "op002", "op005"]))
    assert comparison.layers[5].span == (3, 5)
    assert np.array_equal(comparison.outputs(5)[0].values, run["op011"])


def test_a_missing_range_is_not_a_fault_and_the_worst_channel_comes_first():
    graph, values = build_silu_network()
    tensors = build_dump(graph, simulate(graph, values))
    corrupted, valid = tensors["op002"].values.copy(), np.ones(values.shape, bool)
    corrupted[0, 4], valid[0, 4] = 99, False
    tensors["op002"] = replace(tensors["op002"], values=corrupted, valid=valid)
    last = tensors["op011"].values.copy()
    last[..., 6] ^= 64
    comparison = compare_tensors(graph, tensors | build_dump(graph, {"op011": last}))
    assert (comparison.counts["exact"], comparison.first_faulty_layer) == (11, 11)
    assert comparison.rank_channels("op011")[0].channel == 6


def test_an_unknown_operator_leaves_one_layer_unchecked():
    graph, values = build_silu_network()
    operators = tuple(replace(op, kind="Mish") if op.index == 4 else op for op in graph.operators)
    comparison = compare_tensors(
        replace(graph, operators=operators), build_dump(graph, simulate(graph, values))
    )
    assert (comparison.layers[4].status, comparison.counts["exact"]) == ("unchecked", 11)
