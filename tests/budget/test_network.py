"""Model cost and quantization error, with LiteRT and published counts as references."""

from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

from inspector.budget.case_reports import compute_cost_budget, compute_quantization_budget
from inspector.budget.network import vela
from inspector.budget.network.cost import compute_model_cost
from inspector.budget.network.layer_pairs import pair_layers
from inspector.budget.network.neural_art import find_unsupported_layers
from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.core.errors import InspectorError
from inspector.core.tensor import Tensor
from inspector.model import load_model, parse_model
from inspector.sim import simulate
from testkit.firmware_builds import FLOAT_MODEL, MODEL, TEACHING
from testkit.tflite_reference import RandomModel, run_litert, run_tflite_micro

IMAGE = TEACHING / "scenes" / "person-by-car.jpg"


@pytest.fixture(params=["trailcam", "resnet", "yolo_fastest_coco"])
def paired_analysis(request):
    """An analysis of an image with an int8 model and its float model."""
    if request.param == "trailcam":
        return analyse(Case.open([MODEL, FLOAT_MODEL, IMAGE]))
    directory = request.getfixturevalue("corpus") / "models"
    names = (f"{request.param}{suffix}" for suffix in (".tflite", "_float.tflite", ".toml"))
    return analyse(Case.open([*(directory / name for name in names), IMAGE]))


def test_the_float_run_and_the_accumulated_error_match_litert(paired_analysis):
    models = paired_analysis.case.inputs.models
    model, float_model, codes = models["trained"], models["float"], paired_analysis.compute_input()
    real = Tensor(model.signature.inputs[0], codes).dequantize().astype(np.float32)
    litert_outputs, simulated_outputs = run_litert(float_model, [real]), simulate(float_model, real)
    for key, expected in litert_outputs.items():
        assert np.abs(simulated_outputs[key] - expected).max() <= 2e-5 * np.abs(expected).max(), key

    loss, _ = compute_quantization_budget(paired_analysis)
    assert not loss.unpaired_layers and not loss.mismatched_layers
    for output in loss.float_outputs:
        expected = litert_outputs[output.spec.key]
        assert np.abs(output.dequantize() - expected).max() <= 2e-5 * np.abs(expected).max()
    last = loss.layers[-1]
    spec = model.tensors[model.operators[last.index].outputs[0]]
    counterpart = float_model.tensors[
        pair_layers(model, float_model).tensors[model.index_by_key[spec.key]]
    ]
    errors = (
        Tensor(spec, run_tflite_micro(model, [codes])[spec.key]).dequantize()
        - litert_outputs[counterpart.key]
    )
    rms = np.sqrt(np.square(errors).mean()) / spec.quantization.scale
    assert last.accumulated_error == approx(rms, rel=1e-2)
    convolutions = [layer.local_error for layer in loss.layers if layer.kind == "CONV_2D"]
    assert np.median(convolutions) == approx(0.29, abs=0.06)


def test_a_degraded_layer_has_local_error_and_later_layers_only_accumulate_it(tmp_path):
    graph = load_model(MODEL)
    weights = graph.constants[graph.operators[9].inputs[1]]
    coarse = (weights // 16 * 16 + 8).astype(np.int8)
    (path := tmp_path / "m.tflite").write_bytes(
        graph.content.replace(weights.tobytes(), coarse.tobytes())
    )
    (healthy, healthy_report), (degraded, report) = (
        compute_quantization_budget(analyse(Case.open([model_path, FLOAT_MODEL, IMAGE])))
        for model_path in (MODEL, path)
    )
    assert (
        degraded.worst_layer.index == 9
        and degraded.worst_layer.local_error > 0.7 > healthy.worst_layer.local_error
    )
    assert degraded.layers[10].local_error == approx(healthy.layers[10].local_error, abs=0.05)
    assert degraded.layers[10].accumulated_error > 1.3 * healthy.layers[10].accumulated_error
    assert any("9 (CONV_2D)" in note.text and note.level == "unsure" for note in report.notes)
    boxes = {(row["label"], row["fate"]) for row in healthy_report.to_json()["boxes"]}
    assert boxes == {("person", "kept"), ("vehicle", "kept")}


def test_a_float_model_from_another_checkpoint_or_network_is_reported(corpus):
    float_model = load_model(FLOAT_MODEL)
    weights = float_model.constants[float_model.operators[9].inputs[1]]
    other = parse_model(
        float_model.content.replace(weights.tobytes(), (-weights).tobytes()), "other"
    )
    assert pair_layers(load_model(MODEL), other).mismatched_layers == (9,)
    with pytest.raises(InspectorError, match="that it was made from"):
        pair_layers(load_model(MODEL), load_model(corpus / "models" / "resnet_float.tflite"))


def test_the_cost_of_an_autoencoder_is_what_its_shapes_give(corpus):
    widths = [640, *[128] * 4, 8, *[128] * 4, 640]
    pairs = pairwise(widths)
    cost = compute_model_cost(load_model(corpus / "models" / "ad01.tflite"))
    assert [(layer.mac_count, layer.weight_bytes, layer.live_bytes) for layer in cost.layers] == [
        (a * b, a * b + 4 * b, a + b) for a, b in pairs
    ]
    assert (cost.peak_layer.index, cost.arena_bytes) == (0, 768)


def test_a_skip_connection_counts_towards_live_bytes(corpus):
    cost = compute_model_cost(load_model(corpus / "models" / "resnet.tflite"))
    assert (cost.peak_layer.index, cost.peak_layer.live_bytes) == (2, 3 * 32 * 32 * 16)
    assert cost.layers[0].mac_count == 32 * 32 * 16 * 3 * 3 * 3


def test_only_documented_neural_art_restrictions_are_reported(corpus):
    def get_reasons(name):
        return set(
            find_unsupported_layers(load_model(corpus / "models" / f"{name}.tflite")).values()
        )

    assert get_reasons("resnet") == set()
    assert get_reasons("resnet_float") == {"float: runs on the CPU"}
    assert "hybrid: runs on the CPU" in get_reasons("yolox_nano_dynamic_range")
    assert "int16, not int8" in get_reasons("yolox_nano_16x8")


def test_vela_names_the_operator_that_stays_on_the_cpu():
    builder = RandomModel(0)
    x = builder.add_input((1, 8, 8, 8), builder.make_quantization(0.02, 3))
    *constants, scale = builder.add_weights(x, [8, 3, 3, 8])
    options = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
    x = builder.add_layer("CONV_2D", [x, *constants], (1, 8, 8, 8), scale, **options)
    builder.add_layer("DEQUANTIZE", [x], (1, 8, 8, 8), dtype=np.float32)
    compilation = vela.compile_model(builder.finish()[0], "ethos-u55-128")
    assert [operator.kind for operator in compilation.cpu_operators] == ["DEQUANTIZE"]
    assert compilation.seconds > 0 and compilation.memory["SRAM"] >= 512


def test_a_compiled_model_has_velas_arena_and_the_sources_layers(corpus):
    files = [corpus / "models" / f"yolo_fastest_{suffix}.tflite" for suffix in ("coco", "vela")]
    both, compiled_only = (
        compute_cost_budget(Case.open(paths).inputs)[1].values for paths in (files, files[1:])
    )
    assert both["arena_bytes"] == compiled_only["arena_bytes"] > 320 * 320 * 3
    assert (compiled_only["multiply_adds"], compiled_only["cpu_operators"]) == (None, 0)
    assert both["multiply_adds"] > 1e8
