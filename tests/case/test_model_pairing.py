from dataclasses import replace

import numpy as np
import pytest

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.case.input_file import create_input_file
from inspector.case.layer_comparison import compare_frame_layers
from inspector.core.tensor import Quantization
from inspector.model import load_model
from inspector.model.cutting import cut_model
from testkit.npu_board import create_compiled_model
from testkit.qdq_models import OnnxModelBuilder, build_detector, run_onnxruntime_layers
from testkit.vela import compile_with_vela
from tests.cli.runner import MODEL, SCENE, run_cli


@pytest.fixture(scope="module")
def reference_analysis():
    return analyse(Case.open([MODEL, SCENE]))


def list_boxes(analysis):
    return [(box.class_index, box.score, box.xywh) for box in analysis.detections.boxes]


def test_a_vela_model_is_decoded_and_compared_with_and_without_its_source(
    reference_analysis, tmp_path
):
    (dump := tmp_path / "out.bin").write_bytes(reference_analysis.outputs[0].to_bytes())
    compiled = tmp_path / "net_vela.tflite"
    compiled.write_bytes(compile_with_vela(load_model(MODEL)).content)
    deployed_only = Case.open([compiled, dump, SCENE])
    assert not deployed_only.inputs.model_advice
    assert compare_frame_layers(analyse(deployed_only)).verdict == "healthy"
    assert list_boxes(analyse(deployed_only)) == list_boxes(reference_analysis) != []
    paired = deployed_only.with_files([create_input_file("net.tflite", MODEL.read_bytes())])
    assert paired.inputs.pairing and not paired.inputs.model_advice
    assert compare_frame_layers(analyse(paired)).counts["exact"] == 1


def test_an_output_in_another_layout_and_sign_gives_the_sources_codes(reference_analysis):
    spec, codes = reference_analysis.outputs[0].spec, reference_analysis.outputs[0].values
    unsigned = Quantization.per_tensor(spec.quantization.scale, spec.quantization.zero_point + 128)
    transposed_spec = replace(
        spec, shape=(1, 336, 7), dtype=np.dtype(np.uint8), quantization=unsigned
    )
    dump = (codes.astype(int) + 128).astype(np.uint8).transpose(0, 2, 1).tobytes()
    deployed = create_compiled_model(
        reference_analysis.case.inputs.signature.inputs, [transposed_spec]
    )
    analysis = analyse(
        reference_analysis.case.with_files([deployed, create_input_file("out.bin", dump)])
    )
    assert analysis.from_board and np.array_equal(analysis.outputs[0].values, codes)
    assert analysis.outputs[0].spec == spec


def test_outputs_of_one_shape_in_another_order_are_paired_by_name(reference_analysis):
    graph, layers = load_model(MODEL), reference_analysis.simulate_layers()
    first = graph.signature.layers[3]
    same_shape_specs = [spec for spec in graph.signature.layers if spec.shape == first.shape][:2]
    source = create_input_file(
        "net.tflite", cut_model(graph, [graph.index_by_key[s.key] for s in same_shape_specs])
    )
    dump = create_input_file(
        "out.bin", b"".join(layers[spec.key].tobytes() for spec in same_shape_specs[::-1])
    )
    case = Case().with_files(
        [create_compiled_model(graph.signature.inputs, same_shape_specs[::-1]), source, dump]
    )
    tensors = case.inputs.get_frame(0).tensors
    assert all(
        np.array_equal(tensors[spec.key].values, layers[spec.key]) for spec in same_shape_specs
    )


def test_a_model_that_does_not_pair_is_rejected_in_either_order(reference_analysis):
    signature = reference_analysis.case.inputs.signature
    other = create_compiled_model(
        signature.inputs, [replace(signature.outputs[0], shape=(1, 14, 168))]
    )
    source = create_input_file("net.tflite", MODEL.read_bytes())
    for first, second in ((source, other), (other, source)):
        for case in (
            Case().with_files([first]).with_files([second]),
            Case().with_files([first, second]),
        ):
            assert case.inputs.get_files("model") == [first]
            assert "was not compiled from net.tflite" in case.inputs.model_advice
            assert f"{second.name} was left out" in case.inputs.model_advice


def test_a_separately_quantized_pair_decodes_with_the_boards_scales(corpus, tmp_path):
    source, deployed = (corpus / f"models/yolo_fastest_{name}.tflite" for name in ("coco", "vela"))
    rng, paths = np.random.default_rng(0), [tmp_path / "a.bin", tmp_path / "b.bin"]
    for path, spec in zip(paths, load_model(deployed).signature.outputs, strict=True):
        rng.integers(-128, 95, spec.size, np.int8).tofile(path)
    arguments = [*paths, "--profile", source.with_suffix(".toml"), "--conf", 0.5, "--json"]
    deployed_only = run_cli("decode", "--model", deployed, *arguments).json["frames"][0]
    paired = run_cli("decode", "--model", source, "--model", deployed, *arguments).json["frames"][0]
    assert paired["boxes"] == deployed_only["boxes"] != []
    assert "quantized separately" in str(paired["notes"])


@pytest.mark.parametrize("is_channels_last", [False, True])
def test_raw_layers_of_an_onnx_model_are_read_in_either_order(is_channels_last):
    network = OnnxModelBuilder((1, 3, 32, 32))
    model = create_input_file("net.onnx", network.quantize_model(build_detector(network)))
    image = network.generate_input().cumsum(2).cumsum(3)
    layers = run_onnxruntime_layers(model.graph, image / image.max())
    files = [
        create_input_file(
            f"{key}.bin", (np.moveaxis(values, 1, -1) if is_channels_last else values).tobytes()
        )
        for key, values in layers.items()
        if values.ndim == 4 or key == model.graph.signature.outputs[0].key
    ]
    frame = Case().with_files([model, *files]).inputs.get_frame(0)
    assert len(frame.tensors) == len(files)
    assert all(np.array_equal(tensor.values, layers[key]) for key, tensor in frame.tensors.items())
    assert any("channels last" in note for note in frame.note_messages) == is_channels_last
