import subprocess
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.compare.layers import compare_tensors
from inspector.compare.planes import build_layer_view
from inspector.core.errors import InspectorError
from inspector.core.pipeline import Pipeline
from inspector.core.tensor import Tensor
from inspector.detect.matching import match_boxes, to_board_boxes
from inspector.model import is_model, load_model, parse_model
from inspector.sim import run_layer, simulate, why_not_simulated
from inspector.sim.influence import compute_affected_outputs
from inspector.sim.trace import trace_layer
from inspector.target.emulate import emulate
from testkit.qdq_models import (
    OnnxModelBuilder,
    build_detector,
    create_session,
    measure_layer_errors,
    run_onnxruntime_layers,
)

PADDED = {"kernel_shape": [3, 2], "pads": [1, 1, 1, 0], "strides": [2, 1]}
FLOOR = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
CORNERS = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}

# Each is given x of [1, 4, 8, 6].
LAYERS = {
    "lopsided conv": lambda n, x: n.add_conv(x, 5, 4, pads=[2, 0, 1, 1], strides=[2, 1]),
    "dilated conv": lambda n, x: n.add_conv(x, 5, 4, pads=[2] * 4, dilations=[2, 2]),
    "same lower": lambda n, x: n.add_conv(x, 5, 4, auto_pad="SAME_LOWER", strides=[2, 2]),
    "same upper": lambda n, x: n.add_conv(x, 5, 4, auto_pad="SAME_UPPER", strides=[2, 2]),
    "depthwise": lambda n, x: n.add_conv(x, 8, 1, group=4, pads=[1] * 4),
    "grouped": lambda n, x: n.add_conv(x, 6, 2, group=2),
    "transposed": lambda n, x: n(
        "ConvTranspose",
        *(x, n.generate_weights(4, 3, 3, 3), n.generate_weights(3)),
        strides=[2, 2],
        pads=[1] * 4,
        output_padding=[1, 1],
    ),
    "gemm": lambda n, x: n(
        "Gemm", n("Flatten", x), n.generate_weights(5, 192), n.generate_weights(5), transB=1
    ),
    "matmul by weights": lambda n, x: n("MatMul", x, n.generate_weights(6, 7)),
    "attention": lambda n, x: n("MatMul", x, n("Transpose", x, perm=[0, 1, 3, 2])),
    "max pool": lambda n, x: n("MaxPool", x, **PADDED),
    "ceil mode": lambda n, x: n("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    "average pool": lambda n, x: n("AveragePool", x, **PADDED),
    "counted padding": lambda n, x: n("AveragePool", x, count_include_pad=1, **PADDED),
    "global pools": lambda n, x: n("Add", n("GlobalAveragePool", x), n("GlobalMaxPool", x)),
    "reductions": lambda n, x: n("Sub", n("ReduceMean", x, axes=[1]), n("ReduceSum", x, [-3])),
    "extremes": lambda n, x: n("Max", n("ReduceMax", x, axes=[2]), n("Min", x, 0.2)),
    "constants": lambda n, x: n(
        "Div", n("Mul", n("Sub", n.generate_weights(4, 1, 1), x), 3.0), 2.0
    ),
    "relus": lambda n, x: n("Add", n("Relu", x), n("Clip", n("Mul", x, 9.0), 0.0, 6.0)),
    "clip": lambda n, x: n("Clip", x, -0.3, 0.4),
    "leaky": lambda n, x: n("PRelu", n("LeakyRelu", x, alpha=0.3), n.generate_weights(4, 1, 1)),
    "curves": lambda n, x: n("Exp", n("Tanh", n("HardSwish", n("HardSigmoid", x)))),
    "softmax of channels": lambda n, x: n("Softmax", x, axis=1),
    "softmax": lambda n, x: n("Softmax", x),
    "nearest": lambda n, x: n("Resize", x, "", [1.0, 1, 3, 2]),
    "floor": lambda n, x: n("Resize", x, "", "", [1, 4, 16, 9], **FLOOR),
    "bilinear": lambda n, x: n("Resize", x, "", [1.0, 1, 2, 2], mode="linear"),
    "corners": lambda n, x: n("Resize", x, "", [1.0, 1, 2, 2], **CORNERS),
    "slices": lambda n, x: n("Slice", x, [1, -1], [2**63 - 1, -(2**63)], [1, -1], [2, -1]),
    "pad": lambda n, x: n("Pad", x, [0, 0, 1, 2, 0, 1, 0, 3]),
    "pad with": lambda n, x: n("Pad", x, [0, 0, 1, 2, 0, 1, 0, 3], 0.25),
    "reflect": lambda n, x: n("Pad", x, [0, 0, 1, 2, 0, 0, 0, 3], mode="reflect"),
    "gather": lambda n, x: n("Unsqueeze", n("Gather", x, -1, axis=1), [0]),
    "repeats": lambda n, x: n("Expand", n("Tile", x, [1, 2, 1, 1]), [2, 1, 1, 1]),
    "blocks": lambda n, x: n("SpaceToDepth", n("DepthToSpace", x, blocksize=2), blocksize=4),
    "computed shape": lambda n, x: n(
        "Reshape", x, n("Concat", n("Slice", n("Shape", x), [0], [2]), [-1], axis=0)
    ),
}


@pytest.fixture(scope="module")
def small_model():
    builder = OnnxModelBuilder((1, 3, 16, 16))
    return builder.quantize_model(build_detector(builder)), builder.generate_input()


@pytest.mark.parametrize("quant_type", ["QInt8", "QUInt8"])
@pytest.mark.parametrize("layer", LAYERS)
def test_each_layer_is_within_one_code_of_onnxruntime(layer, quant_type):
    builder = OnnxModelBuilder((1, 3, 8, 6))
    result = LAYERS[layer](builder, builder.add_conv("images", 4, 3, 1))
    graph = parse_model(
        builder.quantize_model(result, activations=quant_type, weights=quant_type), "net.onnx"
    )
    assert max(measure_layer_errors(graph, builder.generate_input()).values()) <= 1


@pytest.mark.parametrize(
    "quantizer_options",
    [
        {"per_channel": False},
        {"activations": "QUInt8"},
        {"activations": "QInt16", "extra_options": {"UseQDQContribOps": True}},
        {"op_types_to_quantize": ["Conv"]},
        {"extra_options": {"DedicatedQDQPair": True}},
        {"extra_options": {"AddQDQPairToWeight": True, "QuantizeBias": False}},
        {"extra_options": {"OpTypesToExcludeOutputQuantization": ["Conv"]}},
    ],
    ids=str,
)
def test_every_way_of_quantizing_gives_onnxruntimes_output(quantizer_options):
    builder = OnnxModelBuilder((1, 3, 16, 16))
    content, array = (
        builder.quantize_model(build_detector(builder), **quantizer_options),
        builder.generate_input(),
    )
    graph = parse_model(content, "net.onnx")
    assert max(measure_layer_errors(graph, array).values()) <= 1
    actual = simulate(graph, array, "single")[graph.tensors[graph.outputs[0]].key]
    assert np.abs(actual - create_session(content).run(None, {"images": array})[0]).max() < 0.02


def test_a_bias_at_the_end_of_int32_does_not_wrap():
    builder = OnnxModelBuilder()
    weights = np.abs(builder.generate_weights(2, 3, 9, 9)) * np.reshape([1, 1e-7], (2, 1, 1, 1))
    graph = parse_model(
        builder.quantize_model(builder("Conv", "images", weights, [0.0, 3.0])), "net.onnx"
    )
    stored = map(numpy_helper.to_array, onnx.load_from_string(graph.content).graph.initializer)
    assert max(values.max() for values in stored) > 0.999 * 2**31
    assert max(measure_layer_errors(graph, builder.generate_input()).values()) <= 1


@pytest.mark.parametrize("image_name", ["couple", "faces", "glasses", "person"])
def test_yolo26n_gives_onnxruntimes_layers_and_boxes(corpus, image_name, tmp_path):
    model = corpus / "models/yolo26n_person.onnx"
    actual = analyse(Case.open([model, corpus / f"images/{image_name}.bmp"]))
    graph, array = actual.case.inputs.model, actual.compute_input()
    assert max(measure_layer_errors(graph, array).values()) <= 1
    np.save(tmp_path / "out.npy", create_session(graph.content).run(None, {"images": array})[0])
    expected = analyse(Case.open([model, tmp_path / "out.npy"])).detections.boxes
    matches = match_boxes(expected, to_board_boxes(actual.detections.boxes), actual.pipeline)
    confident_ious = [
        match.iou
        for match in matches
        if match.reference_index is not None and expected[match.reference_index].score >= 0.5
    ]
    assert min(confident_ious) > 0.75


def test_a_float_model_runs_as_it_is():
    builder = OnnxModelBuilder((1, 3, 16, 16))
    graph = parse_model(
        builder.build_model(build_detector(builder)).SerializeToString(), "net.onnx"
    )
    assert max(measure_layer_errors(graph, builder.generate_input()).values()) <= 1


def test_layers_are_the_files_own_nodes_in_its_own_shapes(small_model):
    graph, nodes = (
        parse_model(small_model[0], "net.onnx"),
        onnx.load_from_string(small_model[0]).graph.node,
    )
    layer_nodes = [node for node in nodes if "uantizeLinear" not in node.op_type]
    assert [op.kind for op in graph.operators[:: len(layer_nodes) + 1]] == [
        "QUANTIZE",
        "DEQUANTIZE",
    ]
    for index, node in enumerate(layer_nodes[:-1], 1):
        assert graph.signature.find(node.output[0]).key == f"op{index:03d}"
    first = graph.signature.find("op001")
    assert (first.shape, first.axes, first.dtype) == ((1, 8, 8, 8), "NCHW", np.int8)
    for suffix in ("", "_QuantizeLinear_Output", "_DequantizeLinear_Output"):
        assert graph.signature.find(f"/0/Conv_output_0{suffix}") == first


def test_a_relu_before_a_qdq_pair_is_fused_and_integer_io_is_kept():
    builder = OnnxModelBuilder((1, 3, 4, 4))
    builder.constants += [
        numpy_helper.from_array(np.array(5, np.uint8), "zero"),
        numpy_helper.from_array(builder.rng.integers(-99, 99, (2, 3, 1, 1), np.int8), "w"),
    ]
    real = builder(
        "DequantizeLinear", builder("Transpose", "images", perm=[0, 1, 3, 2]), 0.1, "zero"
    )
    sums = builder("Conv", real, builder("DequantizeLinear", "w", 0.01))
    result = builder("QuantizeLinear", builder("Relu", sums), 0.2, "zero")
    io_infos = [
        [helper.make_tensor_value_info(name, TensorProto.UINT8, shape)]
        for name, shape in (("images", ["batch", 3, 4, 4]), (result, None))
    ]
    onnx_graph = helper.make_graph(builder.nodes, "net", *io_infos, builder.constants)
    model = helper.make_model(onnx_graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    graph = parse_model(model.SerializeToString(), "net.onnx")
    assert [op.kind for op in graph.operators] == ["TRANSPOSE", "CONV_2D"]
    assert graph.signature.inputs[0].quantization.zero_point == 5
    array = builder.rng.integers(0, 255, builder.shape, np.uint8)
    assert max(measure_layer_errors(graph, array).values()) <= 1


def test_class_names_and_an_open_size_come_from_the_metadata(small_model):
    model = onnx.load_from_string(small_model[0])
    for dim in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        dim.dim_param = "side"
    with pytest.raises(InspectorError, match="has a dynamic input size"):
        parse_model(model.SerializeToString(), "net.onnx")
    helper.set_model_props(model, {"names": "{0: 'cerf', 1: 'être'}", "imgsz": "[32, 16]"})
    graph = parse_model(model.SerializeToString(), "net.onnx")
    assert (graph.labels, graph.signature.inputs[0].shape) == (("cerf", "être"), (1, 3, 32, 16))


def test_an_operator_without_a_kernel_is_named_and_the_outputs_still_read():
    builder = OnnxModelBuilder()
    graph = parse_model(
        builder.quantize_model(builder.add_conv(builder("Erf", "images"), 2, 3)), "net.onnx"
    )
    assert "(Erf)" in why_not_simulated(graph)
    assert graph.signature.outputs[0].shape == (1, 2, 15, 12)


def test_external_weights_are_never_read(small_model, tmp_path, monkeypatch):
    path = tmp_path / "net.onnx"
    onnx.save(
        onnx.load_from_string(small_model[0]), path, save_as_external_data=True, size_threshold=0
    )
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InspectorError, match="keeps its weights in another file"):
        load_model(path)


def test_it_is_recognised_by_content_without_importing_onnx(small_model, tmp_path):
    assert is_model(small_model[0]) and not is_model(small_model[0][:-3])
    assert not any(map(is_model, (b"", b"\x08" * 4000, bytes(range(8, 256)))))
    (path := tmp_path / "net.bin").write_bytes(small_model[0])
    code = (
        "import sys, inspector.model.cutting as c, inspector.case.case, inspector.model as m;"
        "assert m.is_model(open(sys.argv[1], 'rb').read()) and 'onnx' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)
    with pytest.raises(InspectorError, match="corrupt or truncated"):
        parse_model(small_model[0][:999], "net.onnx")


@settings(max_examples=300)
@given(st.integers(0, 10**6).map(np.random.default_rng))
def test_a_corrupt_file_runs_or_raises_an_inspector_error(small_model, rng):
    content = np.frombuffer(small_model[0], np.uint8).copy()
    content[rng.integers(0, content.size, 2)] = rng.choice([0, 1, 2, 3, 9, 127, 255], 2)
    try:
        graph = parse_model(content.tobytes(), "net.onnx")
        assert simulate(graph, small_model[1])
    except InspectorError as error:
        assert str(error).endswith(".")


@pytest.mark.parametrize("quant_type", ["QInt8", "QUInt8"])
def test_the_comparison_passes_onnxruntime_and_finds_an_injected_fault(quant_type):
    builder = OnnxModelBuilder((1, 3, 16, 16))
    graph = parse_model(
        builder.quantize_model(build_detector(builder), activations=quant_type), "net.onnx"
    )
    layers = run_onnxruntime_layers(graph, builder.generate_input())

    def compare_arrays(arrays):
        return compare_tensors(
            graph, {k: Tensor(graph.signature.find(k), a) for k, a in arrays.items()}
        )

    assert compare_arrays(layers).verdict == "healthy"
    assert (
        compare_arrays({k: a for k, a in layers.items() if k != "op004"}).first_faulty_layer is None
    )
    assert compare_arrays(layers | {"op005": layers["op005"] // 2}).first_faulty_layer == 5
    trace = trace_layer(graph, 5, layers).at((0, 3, 7, 1))
    assert trace.code == run_layer(graph, 5, layers)["op005"][0, 3, 7, 1]
    view = build_layer_view(compare_arrays(layers), 5, accumulated=False)
    assert view.describe_value(3, 7, 1).endswith(trace.describe())
    marked = np.zeros(layers["op000"].shape, bool)
    marked[0, 2, 0, 15] = True
    reached = compute_affected_outputs(graph, 1, {"op000": layers["op000"]}, {"op000": marked})[
        "op001"
    ]
    assert np.argwhere(reached).tolist() == [[0, channel, 0, 7] for channel in range(8)]


def build_perceptron(builder, source):
    x = builder(
        "Gemm",
        builder("Reshape", source, [1, 48]),
        builder.generate_weights(12, 48),
        builder.generate_weights(12),
        transB=1,
    )
    return builder("Add", x, builder("Mul", x, builder("Sigmoid", x)))


@pytest.mark.parametrize(
    ("first", "quant_type", "message"),
    [
        (
            lambda builder: builder.add_conv("images", 3, 3, 1),
            "QInt8",
            "CONV_2D with its channels first",
        ),
        (lambda builder: builder("HardSwish", "images"), "QInt8", "HARD_SWISH in float32"),
        (lambda builder: builder("Sigmoid", "images"), "QUInt8", "in uint8"),
    ],
)
def test_the_m55_build_refuses_layers_that_it_would_get_wrong(first, quant_type, message):
    builder = OnnxModelBuilder((1, 3, 4, 4))
    content = builder.quantize_model(
        build_perceptron(builder, first(builder)), activations=quant_type
    )
    with pytest.raises(InspectorError, match=message):
        emulate(parse_model(content, "net.onnx"), builder.generate_input(), Pipeline())


def test_the_m55_build_gives_the_simulators_bytes_for_the_other_layers():
    builder = OnnxModelBuilder((1, 3, 4, 4))
    content = builder.quantize_model(build_perceptron(builder, builder("Sigmoid", "images")))
    graph, array = parse_model(content, "net.onnx"), builder.generate_input()
    board = emulate(graph, array, Pipeline()).frame.tensors
    for key, values in simulate(graph, array).items():
        np.testing.assert_array_equal(board[key].values, values)


def test_a_constant_output_is_simulated(corpus):
    graph = load_model(corpus / "regressions/onnx-constant-output/constant_output.onnx")
    run = simulate(graph, np.full((1, 3, 8, 8), -1, np.float32))
    activations, priors = (run[spec.key] for spec in graph.signature.outputs)
    np.testing.assert_array_equal(activations, np.zeros((1, 3, 8, 8)))
    np.testing.assert_array_equal(priors, np.ones((1, 4, 4)))
