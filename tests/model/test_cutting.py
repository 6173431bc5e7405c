import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import OpResolverType

from inspector.core.errors import InspectorError
from inspector.model import load_model, parse_model
from inspector.model.cutting import cut_model, find_layer, get_cut_outputs
from inspector.sim import run_layer, simulate
from inspector.sim.support import list_simulated_operators
from testkit.npu_board import run_litert
from testkit.qdq_models import (
    OnnxModelBuilder,
    build_detector,
    create_session,
    run_onnxruntime_layers,
)
from testkit.vela import compile_with_vela
from tests.cli.runner import MODEL, run_cli

REFERENCE = {"experimental_op_resolver_type": OpResolverType.BUILTIN_REF}


def generate_random_input(graph):
    spec = graph.signature.inputs[0]
    return np.random.default_rng(0).integers(0, 256, spec.shape).astype(spec.dtype)


def assert_cut_gives_the_simulators_tensors(graph, layer, array, full_run):
    """Assert equality in the simulator, and a local error of at most 1 LSB in LiteRT."""
    exposed = get_cut_outputs(graph, [layer], with_inputs=True)
    content, keys = cut_model(graph, exposed), [graph.tensors[index].key for index in exposed]
    cut = parse_model(content, "cut.tflite")
    cut_run = simulate(cut, array)
    for key, index in zip(keys, cut.outputs, strict=True):
        assert np.array_equal(cut_run[cut.tensors[index].key], full_run[key])
    expected = dict(zip(keys, run_litert(content, array, **REFERENCE), strict=True))
    for key, actual in run_layer(graph, layer, {"input": array, **expected}).items():
        assert np.abs(actual.astype(float) - expected[key]).max() <= 1


def test_a_cut_at_any_layer_runs_in_litert():
    graph = load_model(MODEL)
    full_run = simulate(graph, array := generate_random_input(graph))
    for operator in graph.operators:
        assert_cut_gives_the_simulators_tensors(graph, operator.index, array, full_run)


@pytest.mark.parametrize("name", ["yolov8n_192", "blazeface", "swift_yolo_person", "kws"])
def test_a_cut_after_each_kind_of_operator_runs_in_litert(corpus, name):
    graph = load_model(corpus / "models" / f"{name}.tflite")
    full_run = simulate(graph, array := generate_random_input(graph))
    for layer in {op.kind: op.index for op in list_simulated_operators(graph)[::-1]}.values():
        assert_cut_gives_the_simulators_tensors(graph, layer, array, full_run)


def test_vela_compiles_a_cut_yolov8n(corpus, tmp_path):
    model, out = corpus / "models/yolov8n_192.tflite", tmp_path / "cut.tflite"
    result = run_cli("cut", model, "--at", 47, "--with-inputs", "--out", out, "--json")
    compiled = compile_with_vela(load_model(out))
    assert [operator.kind for operator in compiled.operators] == ["ethos-u"]
    shapes = [list(spec.shape) for spec in compiled.signature.outputs]
    assert shapes == [output["shape"] for output in result.json["outputs"]]
    assert len(shapes) == 3


def test_a_cut_drops_the_branches_that_do_not_lead_to_it():
    graph = load_model(MODEL)
    sizes = [
        len(parse_model(cut_model(graph, op.outputs), "cut").operators) - op.index
        for op in graph.operators
    ]
    assert max(sizes) == 1 and min(sizes) < 0


@pytest.mark.parametrize("codes", ["QInt8", "QUInt8"])
def test_an_onnx_cut_at_any_layer_is_valid_and_gives_that_layer(codes):
    builder = OnnxModelBuilder((1, 3, 16, 16))
    graph = parse_model(
        builder.quantize_model(build_detector(builder), activations=codes), "net.onnx"
    )
    full_run = run_onnxruntime_layers(graph, array := builder.generate_input())
    actual = simulate(graph, array)
    for operator in graph.operators[:-1]:
        exposed = get_cut_outputs(graph, [operator.index], with_inputs=True)
        content = cut_model(graph, exposed)
        onnx.checker.check_model(content, full_check=True)
        cut = parse_model(content, "cut.onnx")
        cut_run, onnxruntime_outputs = (
            simulate(cut, array),
            create_session(content).run(None, {"images": array}),
        )
        for index, floats, output_spec in zip(
            exposed, onnxruntime_outputs, cut.signature.outputs, strict=True
        ):
            spec = graph.tensors[index]
            assert np.array_equal(
                spec.quantization.quantize(floats, spec.dtype), full_run[spec.key]
            )
            assert np.array_equal(cut_run[output_spec.key], actual[spec.key])


def test_a_layer_is_chosen_by_number_key_or_name():
    builder = OnnxModelBuilder((1, 3, 16, 16))
    graph = parse_model(builder.quantize_model(build_detector(builder)), "net.onnx")
    assert {find_layer(graph, label).index for label in ("2", "op2", "/1/Sigmoid_output_0")} == {2}
    for label in ("999", "-1", "input", "", "²"):
        with pytest.raises(InspectorError, match="has no layer"):
            find_layer(graph, label)


def test_the_command_keeps_the_model_and_its_format(tmp_path):
    (model := tmp_path / "моя модель.tflite").write_bytes(MODEL.read_bytes())
    assert "would overwrite" in run_cli("cut", model, "--at", 3, "--out", model).err
    assert (
        "end the name in .tflite"
        in run_cli("cut", model, "--at", 3, "--out", tmp_path / "a.onnx").err
    )
    assert model.read_bytes() == MODEL.read_bytes()
    result = run_cli("cut", model, "--at", 3, "--at", 5, "--out", tmp_path / "a.tflite")
    assert (result.status, "fuses" in result.out) == (0, True)
    assert len(load_model(tmp_path / "a.tflite").outputs) == 2
