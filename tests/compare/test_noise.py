import numpy as np
import pytest
from PIL import Image

from inspector.compare.noise import build_image_ensemble, build_input_ensemble
from inspector.core.settings import InputSettings
from inspector.core.tensor import Tensor
from inspector.model import load_model
from inspector.preprocess.image import convert_image_to_input
from inspector.sim import simulate


@pytest.fixture(scope="module")
def graph(corpus):
    return load_model(corpus / "models/yolo_fastest_face.tflite")


@pytest.fixture(scope="module")
def pixels(corpus):
    return np.asarray(Image.open(corpus / "images/couple.bmp").convert("RGB").resize((320, 240)))


def simulate_outputs(graph, pixels, resize="bilinear", rounding="double", prefix_size=None):
    settings = InputSettings(resize=resize)
    values = convert_image_to_input(pixels, graph.signature.inputs[0], settings)
    run, tensors = simulate(graph, values, rounding), []
    for spec in graph.signature.outputs:
        valid = prefix_size and (np.arange(spec.size) < prefix_size).reshape(spec.shape)
        tensors.append(Tensor(spec, run[spec.key], valid))
    return tensors


@pytest.mark.parametrize("prefix_size", [None, 256])
def test_image_ensemble_covers_resize_filters_but_not_a_flip(graph, pixels, prefix_size):
    ensemble = build_image_ensemble(graph, pixels, InputSettings(), "double")
    for resize in ("opencv-nearest", "lanczos"):
        outputs = simulate_outputs(graph, pixels, resize, prefix_size=prefix_size)
        assert ensemble.measure_excess(outputs) < 1.2
    flipped = simulate_outputs(graph, pixels[::-1], prefix_size=prefix_size)
    assert ensemble.measure_excess(flipped) > 1.5
    assert build_image_ensemble(graph, pixels.copy(), InputSettings(), "double") is ensemble


def test_input_ensemble_covers_rounding_but_not_a_shift(graph, pixels):
    values = convert_image_to_input(pixels, graph.signature.inputs[0], InputSettings())
    ensemble = build_input_ensemble(graph, values, "double")
    assert ensemble.measure_excess(simulate_outputs(graph, pixels, rounding="single")) < 1
    assert ensemble.measure_excess(simulate_outputs(graph, np.roll(pixels, 8, 1))) > 1.5
