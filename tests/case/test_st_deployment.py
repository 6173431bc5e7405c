"""ST Edge AI's generated files."""

import json
import shutil

import numpy as np
import pytest

import inspector
from inspector.debugger.layout import AttachOptions
from inspector.debugger.runtimes import generic, select_runtime
from inspector.model.st_edge_ai import parse_deployment
from inspector.target.build import get_bundled_image_path
from testkit.tflite_reference import run_litert
from tests.cli.runner import MODEL, SCENE, run_cli

NPU_RAM = 0x342E_0000


def describe_buffer(buffer_id, name, type_name, shape, offset, scale, zero_point):
    return {
        "id": buffer_id,
        "name": name,
        "format": f"STAI_FORMAT_{type_name}",
        "shape": shape,
        "mpool_id": 1,
        "offset_start": offset,
        "intq": {"scales": [scale], "offsets": [zero_point]},
    }


@pytest.fixture
def deployment(tmp_path):
    """The teaching model, deployed with a uint8 input and its channels first."""
    output = inspector.load_model(MODEL).signature.outputs[0]
    quantization = output.quantization.scale, output.quantization.zero_point
    pool = {"id": 1, "name": "npuRAM5", "address": str(NPU_RAM), "size_bytes": 458752}
    document = {
        "buffers": [
            describe_buffer(7, "Input_0_out_0", "U8", [1, 3, 128, 128], 64, 1 / 255, 0),
            describe_buffer(8, "Quantize_9_out_0", "S8", output.shape, 65536, *quantization),
        ],
        "graphs": [{"inputs": [7], "outputs": [8], "nodes": []}],
        "memory_footprint": {"activations": 200000, "weights": 60000},
        "memory_pools": [pool | {"used_size_bytes": 200000}],
    }
    path = tmp_path / "network_c_info.json"
    path.write_text(json.dumps(document, indent=2), "utf-8-sig", newline="\r\n")
    return path


def test_the_input_is_exported_in_the_deployed_format_at_its_address(deployment, tmp_path):
    script = tmp_path / "input.gdb"
    result = run_cli("export-input", MODEL, SCENE, "--deployment", deployment, "--out", script)
    assert result.status == 0 and f"{NPU_RAM + 64:#x}" in script.read_text()
    pixels = inspector.preprocess_image(MODEL, SCENE).astype(int) + 128
    expected = pixels.transpose(0, 3, 1, 2).astype(np.uint8).tobytes()
    assert (tmp_path / "input.bin").read_bytes() == expected


def test_attach_takes_the_addresses_from_it(deployment):
    case = inspector.open_case(deployment, model=MODEL, elf=get_bundled_image_path())
    assert select_runtime(case, AttachOptions()) == "generic"
    layout = generic.find_layout(None, case, AttachOptions(function="0x34001001"))
    assert layout.addresses == {"input": NPU_RAM + 64, "op050": NPU_RAM + 65536}
    with pytest.raises(inspector.InspectorError, match="stai_network_run"):
        generic.find_layout(None, case, AttachOptions())


def test_a_wrong_count_of_output_locations_is_not_ignored(deployment):
    options = AttachOptions(function="0x34001001", output_locations=("0x34200000", "0x34300000"))
    with pytest.raises(inspector.InspectorError, match="--output once for each"):
        generic.find_layout(None, inspector.open_case(deployment, model=MODEL), options)


@pytest.mark.parametrize(("scale", "zero_point"), [(-1.0, 0), (1e300, 0), (0.5, 1 << 40)])
def test_an_impossible_quantization_is_refused(deployment, scale, zero_point):
    document = json.loads(deployment.read_bytes())
    document["buffers"][1]["intq"] = {"scales": [scale], "offsets": [zero_point]}
    with pytest.raises(inspector.ModelError, match="Quantize_9_out_0 has the scale"):
        parse_deployment(json.dumps(document).encode(), deployment.name)


def test_it_decodes_an_output_without_the_model(deployment, tmp_path):
    model = inspector.load_model(MODEL)
    output = tmp_path / "output.bin"
    output.write_bytes(run_litert(model, [inspector.preprocess_image(model, SCENE)])["op050"])
    boxes = inspector.decode_frame(inspector.open_case(output, deployment)).boxes
    assert sorted(box.class_index for box in boxes) == [0, 2]


@pytest.mark.parametrize("model_name", ["ssd.tflite", "ssd_OE_3_2_0.onnx"])
def test_float_outputs_of_a_real_deployment_are_healthy(corpus, tmp_path, model_name):
    source, image = inspector.load_model(corpus / "st/ssd.tflite"), corpus / "images/person.bmp"
    layers = run_litert(source, [inspector.preprocess_image(source, image)])
    for index, tensor in enumerate(source.outputs):
        (tmp_path / f"output.{index}.bin").write_bytes(layers[source.tensors[tensor].key])
    files = (*sorted(tmp_path.iterdir()), corpus / "st/network_c_info.json", image)
    assert run_cli("diagnose", *files, "--model", corpus / "st" / model_name).status == 0


@pytest.mark.parametrize("models", [[], ["ssd.tflite"]])
def test_the_budget_has_the_compilers_figures(corpus, models):
    paths = [corpus / "st" / name for name in ("network_c_info.json", *models)]
    result = run_cli("cost", *paths, "--json").json
    assert (result["arena_bytes"], result["weight_bytes"]) == (786432, 822337)
    assert result["cpu_operators"] == 9
    assert "9 of 69 epochs run in software (4 × Resize" in run_cli("cost", *paths).out


def test_the_file_of_another_model_is_refused(corpus, tmp_path):
    flags = "--deployment", corpus / "st/network_c_info.json", "--out", tmp_path / "input.bin"
    result = run_cli("export-input", MODEL, SCENE, *flags)
    assert result.status == 2 and "was not compiled from trailcam.tflite" in result.err


def test_a_truncated_file_is_refused(deployment):
    deployment.write_bytes(deployment.read_bytes()[:-200])
    with pytest.raises(inspector.ModelError, match="truncated"):
        inspector.open_case(deployment)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("network.c", "/**\n * @brief   NN Code autogenerated DO NOT MODIFY IT\n */"),
        ("network_atonbuf.xSPI2.raw", "\0\1\2"),
        ("model_OE_3_2_0_Q.json", "{}"),
    ],
)
def test_another_generated_file_names_the_one_to_open(deployment, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    for arguments in (["decode", tmp_path / name], ["simulate", tmp_path / name, SCENE]):
        result = run_cli(*arguments)
        assert result.status == 2 and "network_c_info.json" in result.err
    shutil.copy(MODEL, tmp_path)
    kinds = {file.kind for file in inspector.open_case(tmp_path).inputs.files}
    assert kinds == {"model", "deployment"}
