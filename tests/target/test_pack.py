import zlib

import numpy as np
import pytest

from inspector import InspectorError, load_model
from inspector.core.tensor import Quantization
from inspector.model.builder import GraphBuilder
from inspector.target.build import get_bundled_image_path
from inspector.target.pack import find_packed_models, pack_model

QUANTIZATION = Quantization.per_tensor(0.1, 0)


def build_one_layer_graph(kind, shape=(1, 4, 4, 2), quantization=QUANTIZATION, **options):
    builder = GraphBuilder()
    source = builder.add_tensor((1, 4, 4, 2), np.int8, QUANTIZATION)
    result = builder.add_tensor(shape, np.int8, quantization)
    builder.add_operator(kind, [source], [result], **options)
    return builder.build_graph([source], [result], "tiny.tflite")


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        (
            build_one_layer_graph("RESIZE_BILINEAR"),
            "tiny.tflite has RESIZE_BILINEAR, which the M55 build",
        ),
        (
            build_one_layer_graph("SOFTMAX"),
            r"SOFTMAX with an output scale other than 1/256 \(layer 0\)",
        ),
        (
            build_one_layer_graph("RELU", (1, 400, 400, 2)),
            r"Layer 0 \(RELU\).*convert the model again",
        ),
        (
            build_one_layer_graph(
                "CONCATENATION", quantization=Quantization.per_tensor(0.2, 0), axis=3
            ),
            "CONCATENATION of tensors with different scales",
        ),
    ],
)
def test_unsupported_operator_is_rejected_by_name(graph, words):
    with pytest.raises(InspectorError, match=words):
        pack_model(graph)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("resnet_float", "CONV_2D in float32"),
        ("yolo_fastest_vela", "before Vela"),
        ("yolox_nano_16x8", "int16"),
    ],
)
def test_unsupported_corpus_model_is_rejected_with_the_reason(corpus, name, words):
    with pytest.raises(InspectorError, match=words):
        pack_model(load_model(corpus / "models" / f"{name}.tflite"))


def test_a_pack_is_found_inside_an_image_and_names_its_model(corpus):
    path = corpus / "models" / "kws.tflite"
    pack, image = pack_model(load_model(path)).content, get_bundled_image_path().read_bytes()
    expected_range = range(len(image), len(image) + len(pack))
    assert list(find_packed_models(image + pack + b"more")) == [
        (expected_range, zlib.crc32(path.read_bytes()))
    ]
    assert list(find_packed_models(image + pack[:-1])) == []
