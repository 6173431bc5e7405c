"""Compiled models give the outputs that the reference kernels give for their source."""

import numpy as np
import pytest
from ethosu import mlw_codec
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import inspector
from inspector.case.case import Case
from inspector.model import parse_model
from inspector.sim import simulate, why_not_simulated
from inspector.sim.ethosu.weight_codec import decode_weight_stream
from testkit.tflite_reference import (
    RandomModel,
    build_silu_network,
    generate_random_values,
    run_tflite_micro,
)
from testkit.vela import compile_with_vela
from tests.cli.runner import MODEL
from tests.sim.operators import OPERATOR_BUILDERS

SEEDS = st.integers(0, 2**32)
ACCELERATORS = [f"ethos-u55-{macs}" for macs in (32, 64, 128, 256)] + ["ethos-u65-512"]
NPU_KINDS = (
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "MAX_POOL_2D"),
    *("ADD", "SUB", "MUL", "MINIMUM", "MAXIMUM", "LOGISTIC", "LEAKY_RELU", "HARD_SWISH"),
    *("SOFTMAX", "MEAN", "PAD", "CONCATENATION", "TRANSPOSE"),
)


def assert_outputs_equal(source, compiled, inputs):
    expected = run_tflite_micro(source, inputs)
    keys = [spec.key for spec in compiled.signature.inputs]
    actual = simulate(compiled, dict(zip(keys, inputs, strict=True)))
    for source_index, index in zip(source.outputs, compiled.outputs, strict=True):
        np.testing.assert_array_equal(
            actual[compiled.tensors[index].key], expected[source.tensors[source_index].key]
        )


@pytest.mark.parametrize("kind", NPU_KINDS)
@settings(max_examples=6, deadline=None)
@given(SEEDS, st.sampled_from(ACCELERATORS))
def test_one_operator_equals_tflite_micro(kind, seed, accelerator):
    model = RandomModel(seed)
    OPERATOR_BUILDERS[kind](model, kind)
    source, inputs = model.finish()
    # For computed weights and a batch, Vela 5.3 emits a stream that reads past the weights.
    assume(kind != "FULLY_CONNECTED" or len(inputs) == 1)
    assert_outputs_equal(source, compile_with_vela(source, accelerator), inputs)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("kws", ("ethos-u55-64", "Size")),
        ("resnet", ("ethos-u55-256", "Performance", "--debug-force-legacy-core")),
        ("fomo_face", ("ethos-u65-256", "Size")),
        ("micro_speech", ("ethos-u55-128", "Size", "--cop-format=COP2")),
        ("yolo_lc_192", ("ethos-u55-128", "Size")),
    ],
)
def test_a_corpus_model_equals_tflite_micro(corpus, name, flags):
    source = inspector.load_model(corpus / "models" / f"{name}.tflite")
    spec = source.signature.inputs[0]
    values = generate_random_values(np.random.default_rng(0), spec.shape, spec.dtype)
    assert_outputs_equal(source, compile_with_vela(source, *flags), [values])


def test_a_concatenation_that_several_operators_write(corpus):
    source = inspector.load_model(corpus / "models" / "yolov8n_coco.tflite")
    compiled = inspector.load_model(corpus / "zoo" / "yolov8n_coco_vela.tflite")
    values = inspector.preprocess_image(source, corpus / "images" / "person.bmp")
    assert_outputs_equal(source, compiled, [values])


@settings(max_examples=60)
@given(SEEDS, st.sampled_from([0.0, 0.5, 0.9, 0.995]), st.sampled_from([0.4, 3, 30, 400]))
def test_weights_decode_to_what_vela_encoded(seed, sparsity, spread):
    rng = np.random.default_rng(seed)
    weights = rng.laplace(0, spread, rng.integers(1, 5000)).round().clip(-255, 255).astype(int)
    weights[rng.random(weights.size) < sparsity] = 0
    content = bytes(mlw_codec.encode(weights.tolist()))
    np.testing.assert_array_equal(decode_weight_stream(content, weights.size), weights)


def test_a_damaged_file_gives_a_result_or_a_model_error():
    source, values = build_silu_network()
    content, rng = compile_with_vela(source).content, np.random.default_rng(0)
    messages = []
    for offset in rng.integers(0, len(content) - 8, 150):
        damaged = content[:offset] + rng.bytes(8) + content[offset + 8 :]
        try:
            simulate(parse_model(damaged, "damaged.tflite"), values)
        except inspector.InspectorError as error:
            messages.append(str(error))
    assert any("weight stream" in message for message in messages)
    assert any("is no command" in message for message in messages)


def test_an_ethos_u85_file_is_refused():
    compiled = compile_with_vela(build_silu_network()[0], "ethos-u85-256")
    assert "Ethos-U85" in why_not_simulated(compiled)


def test_separate_io_regions_are_refused():
    flags = "ethos-u55-128", "Size", "--cop-format=COP2", "--separate-io-regions"
    assert "separate regions" in why_not_simulated(
        compile_with_vela(build_silu_network()[0], *flags)
    )


def test_a_mode_that_only_silicon_can_confirm_is_refused():
    model = RandomModel(0)
    quantization = model.make_quantization(0.1, 0)
    image = model.add_input((1, 8, 8, 4), quantization)
    window = {"filter_height": 3, "filter_width": 3, "stride_h": 1, "stride_w": 1}
    model.add_layer(
        "AVERAGE_POOL_2D", [image], (1, 8, 8, 4), quantization, padding="SAME", **window
    )
    assert "average pooling with padding" in why_not_simulated(compile_with_vela(model.finish()[0]))


def test_a_compiled_model_finds_the_boxes_of_its_source():
    source, image = inspector.load_model(MODEL), MODEL.parent / "scenes" / "person-by-car.jpg"
    expected, actual = (
        inspector.decode_frame(inspector.open_case(model=model, image=image)).boxes
        for model in (source, compile_with_vela(source))
    )
    assert len(actual) == 2
    assert [(box.xywh, box.score) for box in actual] == [(box.xywh, box.score) for box in expected]


# The anchors of the corpus's other YOLO-Fastest models.
FACE_ANCHORS = [[[14, 26], [19, 37], [28, 55]], [[38, 77], [47, 97], [61, 126]]]
COCO_ANCHORS = [[[12, 18], [37, 49], [52, 132]], [[115, 73], [119, 199], [242, 238]]]
# The centres of the faces that Arm's evaluation kit expects in these images.
FACE_CENTRES = {"couple.bmp": [(109, 45), (51, 107)], "glasses.bmp": [(113, 67)]}


@pytest.mark.parametrize("image", FACE_CENTRES)
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("zoo/yolo11n_vela", {}),
        ("zoo/face_vela", {"head.anchors": FACE_ANCHORS}),
        ("models/yolo_fastest_vela", {"head.anchors": COCO_ANCHORS}),
    ],
)
def test_a_model_with_no_source_finds_each_person(corpus, model, settings, image):
    case = Case.open([corpus / f"{model}.tflite", corpus / "images" / image], settings)
    boxes = [box.image_xywh for box in inspector.decode_frame(case).boxes if box.class_index == 0]
    contains_face = np.array(
        [
            [0 < x - left < width and 0 < y - top < height for x, y in FACE_CENTRES[image]]
            for left, top, width, height in boxes
        ]
    )
    assert contains_face.any(0).all() and contains_face.any(1).all()
