import subprocess

import numpy as np
import pytest
from PIL import Image

from inspector.model import load_model
from inspector.target.elf.file import Elf
from testkit.npu_board import run_litert
from testkit.qdq_models import OnnxModelBuilder, build_detector
from tests.cli.runner import MODEL, SCENE, run_cli


@pytest.fixture(scope="module")
def codes():
    """The teaching model takes pixel − 128."""
    pixels = np.asarray(Image.open(SCENE).resize((128, 128), Image.BILINEAR))
    return (pixels.astype(int) - 128).astype(np.int8)[None]


def test_raw_bytes_are_exported_with_the_expected_output(codes, tmp_path):
    result = run_cli("export-input", MODEL, SCENE, "--out", tmp_path / "вход 1.bin", "--json")
    assert (tmp_path / "вход 1.bin").read_bytes() == codes.tobytes()
    assert {box["label"] for box in result.json["frames"][0]["boxes"]} >= {"person"}
    expected = np.load(tmp_path / "вход 1.expected.npz")[load_model(MODEL).signature.outputs[0].key]
    assert np.abs(expected - run_litert(MODEL.read_bytes(), codes)[0].astype(int)).mean() < 1
    assert run_cli("compare", MODEL, tmp_path / "вход 1.expected.npz").status == 0


def test_the_c_array_compiles_to_the_same_bytes(codes, tmp_path):
    run_cli("export-input", MODEL, SCENE, "--out", tmp_path / "input.c")
    flags = ["-Wall", "-Wextra", "-Werror", "-nostdlib", "-Wl,-e0", "-o", tmp_path / "input.elf"]
    subprocess.run(["arm-none-eabi-gcc", tmp_path / "input.c", *flags], check=True)
    elf = Elf((tmp_path / "input.elf").read_bytes(), "input.elf")
    symbol = elf.get_symbol("test_input")
    assert elf.read(symbol.address, symbol.size) == codes.tobytes()
    assert elf.get_symbol("test_expected_0").size == 7 * 336


def test_the_gdb_script_names_a_file_that_gdb_can_parse(codes, tmp_path):
    output_path = tmp_path / "my input.gdb"
    assert "give its address" in run_cli("export-input", MODEL, SCENE, "--out", output_path).err
    assert (
        run_cli("export-input", MODEL, SCENE, "--out", output_path, "--symbol", "a\nshell b").status
        == 2
    )
    assert not list(tmp_path.iterdir())
    run_cli("export-input", MODEL, SCENE, "--out", output_path, "--address", "34200000")
    assert output_path.read_text().endswith("\nrestore my_input.bin binary 0x34200000\n")
    assert (tmp_path / "my_input.bin").read_bytes() == codes.tobytes()


def test_an_onnx_input_can_be_exported_as_uint8_channels_last(tmp_path):
    net, output_path = OnnxModelBuilder((1, 3, 16, 24)), tmp_path / "input.bin"
    (model := tmp_path / "net.onnx").write_bytes(net.quantize_model(build_detector(net)))
    pixels = np.asarray(Image.open(SCENE).resize((24, 16), Image.BILINEAR))
    assert (
        "drops its first QUANTIZE"
        in run_cli("export-input", model, SCENE, "--out", output_path).out
    )
    assert np.allclose(
        np.fromfile(output_path, np.float32), pixels.transpose(2, 0, 1).ravel() / 255
    )
    run_cli(
        "export-input",
        model,
        SCENE,
        "--out",
        output_path,
        "--input-type",
        "uint8",
        "--channels",
        "last",
    )
    assert output_path.read_bytes() == pixels.tobytes()
