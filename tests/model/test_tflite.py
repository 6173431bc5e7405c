import io
import zipfile

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import flexbuffers
from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.case.model_settings import infer_settings
from inspector.core.errors import InspectorError
from inspector.core.files import get_resource_path
from inspector.core.tensor import Quantization
from inspector.model import load_model, parse_model
from inspector.model.builder import GraphBuilder
from inspector.model.tflite.writer import write_tflite

TEACHING_MODEL = get_resource_path("assets") / "teaching" / "trailcam.tflite"


def build_small_model():
    builder, quantization = GraphBuilder(), Quantization.per_tensor(0.5, 3)
    source, middle = (builder.add_tensor((1, 4), np.int8, quantization) for _ in range(2))
    bias, result = (
        builder.add_constant(np.int8([4, 5, 6, 7]), quantization),
        builder.add_tensor((1, 4), np.float32),
    )
    builder.add_operator("ADD", [source, bias], [middle], fused_activation_function="RELU")
    builder.add_operator("DEQUANTIZE", [middle], [result])
    return write_tflite(builder.build_graph([source], [result]))


def test_tensors_are_read_as_litert_reads_them():
    graph = load_model(TEACHING_MODEL)
    for detail in Interpreter(str(TEACHING_MODEL)).get_tensor_details():
        spec, expected = graph.tensors[detail["index"]], detail["quantization_parameters"]
        assert (spec.name, spec.shape, spec.dtype) == (
            detail["name"],
            tuple(detail["shape"]),
            detail["dtype"],
        )
        scales = spec.quantization.scales if spec.quantization else ()
        assert list(scales) == expected["scales"].tolist()


def test_a_written_model_runs_in_litert():
    interpreter = Interpreter(model_content=build_small_model())
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, np.int8([[-20, 3, 4, 5]]))
    interpreter.invoke()
    assert interpreter.get_tensor(3).tolist() == [[0, 1, 2, 3]]


def test_the_output_of_a_model_that_ends_in_dequantize_is_its_codes():
    (output,) = parse_model(build_small_model(), "m").signature.outputs
    assert (output.key, output.dtype, output.quantization.zero_point) == ("op000", np.int8, 3)


def test_an_npu_model_still_gives_its_outputs(corpus):
    outputs = load_model(corpus / "models" / "yolo_fastest_vela.tflite").signature.outputs
    assert [spec.shape for spec in outputs] == [(1, 20, 20, 255), (1, 10, 10, 255)]
    assert all(spec.quantization for spec in outputs)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("temp_meta.txt", str({"task": "detect", "names": {0: "cat", 1: "Käfer's"}})),
        ("metadata.json", '{"names": {"0": "cat", "1": "K\\u00e4fer\'s"}}'),
        ("labelmap.txt", "cat\nKäfer's\n"),
    ],
)
def test_class_names_come_from_an_appended_zip(name, text):
    file = io.BytesIO(build_small_model())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(name, text)
    assert parse_model(file.getvalue(), "m").labels == ("cat", "Käfer's")


def test_tensorflows_ssd_operator_gives_its_inputs_priors_and_scales():
    builder = GraphBuilder()
    source, offsets, scores, *results = (
        builder.add_tensor(shape, np.float32)
        for shape in [(1, 8, 8, 3), (1, 2, 4), (1, 2, 3), (1, 9, 4), (1, 9), (1, 9), (1,)]
    )
    priors = builder.add_constant(np.float32([[0.5, 0.5, 1, 1], [0.25, 0.25, 0.5, 0.5]]))
    scales = {"y_scale": 8.0, "x_scale": 7.0, "h_scale": 4.0, "w_scale": 3.0}
    builder.add_operator("backbone", [source], [offsets, scores])
    options = bytes(flexbuffers.Dumps(scales))
    builder.add_operator(
        "TFLite_Detection_PostProcess", [offsets, scores, priors], results, custom=options
    )
    graph = parse_model(write_tflite(builder.build_graph([source], results)), "ssd")
    assert [spec.key for spec in graph.signature.outputs] == ["op000", "op000.1"]
    implied = infer_settings(graph)
    assert (implied["head.prior_scales"], implied["head.priors"][1]) == (
        [8, 7, 4, 3],
        [0.25, 0.25, 0.5, 0.5],
    )


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 255)), max_size=6), st.integers(8, 2000)
)
def test_a_damaged_model_is_read_or_refused(changes, length):
    content = bytearray(build_small_model())
    for offset, value in changes:
        content[offset % len(content)] = value
    try:
        graph = parse_model(bytes(content[:length]), "bad.tflite")
    except InspectorError as error:
        assert "bad.tflite" in str(error)
    else:
        assert graph.signature.inputs
