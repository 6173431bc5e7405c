import contextlib
import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest

from inspector.core.errors import InspectorError
from inspector.model import load_model, parse_model
from inspector.sim import resume, run_layer, simulate, trace_layer, why_not_simulated
from inspector.sim.fast_rescale import build_fast_rescale
from inspector.sim.fixed_point import quantize_multiplier
from inspector.sim.rescale import Rescale
from inspector.sim.run import ROUNDINGS, kernel_of
from testkit.tflite_reference import (
    RandomModel,
    build_silu_network,
    generate_random_values,
    run_litert,
    run_tflite_micro,
)
from tests.sim.operators import OPERATOR_BUILDERS


def test_board_dumps_are_reproduced(corpus):
    paths = [path for path in corpus.glob("layers/*.npz") if "." not in path.stem]
    assert len(paths) == 10
    for path in paths:
        with np.load(path) as dump:
            run = simulate(load_model(corpus / f"models/{path.stem}.tflite"), dump["input"])
            assert [key for key in dump if not np.array_equal(run[key], dump[key])] == []


@pytest.mark.parametrize(
    "name",
    [
        *("swift_yolo_person", "yolo11n_coco", "yolo_fastest_coco", "yolo_fastest_face"),
        *("yolov8n_coco", "yolov8n_coco_split", "yolov8n_dfl", "yolox_nano", "yolox_nano_16x8"),
        *("resnet_float", "yolo_fastest_coco_float"),
    ],
)
def test_other_models_equal_their_oracle(corpus, name):
    graph = load_model(corpus / f"models/{name}.tflite")
    spec = graph.signature.inputs[0]
    values = generate_random_values(np.random.default_rng(0), spec.shape, spec.dtype)
    run = simulate(graph, values)
    oracle = run_litert if "11" in name or "float" in name else run_tflite_micro
    for key, expected in oracle(graph, [values]).items():
        tolerance = 1e-4 * np.abs(expected).max() if "float" in name else 0
        assert np.abs(run[key].astype(np.float32) - expected).max() <= tolerance, key


def test_an_unsupported_model_gives_its_reason(corpus):
    model = load_model(corpus / "models" / "yolox_nano_dynamic_range.tflite")
    assert "dynamic-range" in why_not_simulated(model)


def test_attention_with_computed_weights_is_within_one_lsb_of_litert(corpus):
    # TensorFlow Lite Micro cannot load this model, and LiteRT rescales in floating point.
    graph = load_model(corpus / "zoo/yolo11n_pose.tflite")
    spec = graph.signature.inputs[0]
    values = generate_random_values(np.random.default_rng(0), spec.shape, spec.dtype)
    expected = run_litert(graph, [values])
    indices = [op.index for op in graph.operators if op.kind == "FULLY_CONNECTED"]
    assert len(indices) == 4
    for index in indices:
        ((key, actual),) = run_layer(graph, index, expected).items()
        assert np.abs(actual.astype(int) - expected[key]).max() <= 1


def test_a_spliced_gate_is_used_and_earlier_layers_are_kept():
    graph, values = build_silu_network()
    run = simulate(graph, values)
    assert all(np.array_equal(run[key], v) for key, v in run_tflite_micro(graph, [values]).items())
    after = resume(graph, run, {"op004": np.full_like(run["op004"], -128)})
    assert after["op003"] is run["op003"]
    assert (after["op005"] == graph.signature.find("op005").quantization.zero_point).all()


def test_a_changed_layer_equals_a_model_with_that_change():
    graph, values = build_silu_network()
    layer = kernel_of(graph, 3)
    zeros = np.zeros_like(layer.bias)
    changed = replace(graph, constants={**graph.constants, graph.operators[3].inputs[2]: zeros})
    run = simulate(graph, values, overrides={3: replace(layer, bias=zeros)})
    assert np.array_equal(run["op011"], simulate(changed, values)["op011"])
    assert not np.array_equal(run["op011"], simulate(graph, values)["op011"])


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_fast_rescaling_equals_integer_arithmetic(rounding):
    graph, values = build_silu_network()
    layer, codes = kernel_of(graph, 0, rounding), run_layer(graph, 0, {"input": values}, rounding)
    assert np.array_equal(codes["op000"], layer.rescale(layer.accumulators(values)))
    trace = trace_layer(graph, 0, {"input": values}, rounding).at((0, 3, 4, 5))
    assert trace.code == codes["op000"][0, 3, 4, 5]
    assert abs(np.clip(trace.unrounded, -128, 127) - trace.code) < 1


def test_a_graph_is_freed_after_a_run():
    graph, values = build_silu_network()
    simulate(graph, values)
    graph_reference = weakref.ref(graph)
    del graph
    gc.collect()
    assert graph_reference() is None


@pytest.mark.parametrize("kind", OPERATOR_BUILDERS)
def test_a_damaged_file_runs_or_is_refused(kind):
    model = RandomModel(1)
    OPERATOR_BUILDERS[kind](model, kind)
    graph, inputs = model.finish()
    inputs_by_key = {
        spec.key: array for spec, array in zip(graph.signature.inputs, inputs, strict=True)
    }
    for _ in range(60):
        content = bytearray(graph.content)
        for _ in range(2):
            content[model.draw_integer(8, len(content) - 1)] = model.draw_choice(
                0, 1, 2, 7, 127, 255
            )
        with contextlib.suppress(InspectorError):
            damaged = parse_model(bytes(content), "damaged.tflite")
            run = simulate(damaged, inputs_by_key)
            assert all(run[spec.key].shape == spec.shape for spec in damaged.signature.layers)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("rows", [40, 600])
@pytest.mark.parametrize(("zero_point", "low"), [(5, -128), (-20, -20)])
def test_the_fast_rescale_equals_the_plain_one_at_rounding_ties(rounding, rows, zero_point, low):
    rng = np.random.default_rng(rows)
    # Powers of two put many values exactly on a rounding tie.
    real = np.r_[2.0 ** -np.arange(1, 9), 0, 2.0**-32, 10 ** rng.uniform(-7, 0, 22)]
    rescale = Rescale(*quantize_multiplier(real), zero_point, low, 127, rounding)
    max_sum = np.minimum(200 / np.maximum(real, 1e-9), 2**24).astype(np.int64)
    bias = rng.integers(-max_sum, max_sum) // 4
    sums = rng.integers(-max_sum, max_sum, (rows, real.size))
    fast = build_fast_rescale(rescale, bias, rows, 2**24)
    assert np.array_equal(fast(sums.astype(np.float32)), rescale(sums + bias))
