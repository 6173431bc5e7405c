"""Models in C source, ELF files and flash images, with binutils as the writer."""

import struct

import pytest

from inspector import open_case
from inspector.core.errors import InspectorError, ModelError
from inspector.model import load_model
from inspector.model.tflite.extent import find_tflite_spans
from testkit.firmware_builds import HARD_FLOAT_FLAGS, MODEL, link_program, run_arm_tool
from testkit.tflite_reference import build_silu_network

CONTENT, OTHER_CONTENT = (build_silu_network(seed)[0].content for seed in (0, 1))


def format_array(name, content):
    elements = ", ".join(f"{byte:#04x}" for byte in content)
    return f"const unsigned char {name}[] __attribute__((aligned(16))) = {{{elements}}};\n"


def link_models(directory, **contents):
    source = "".join(format_array(name, content) for name, content in contents.items())
    source += f"int _start(int i) {{ return {' + '.join(f'{name}[i]' for name in contents)}; }}"
    (directory / "models.cc").write_text(source)
    return link_program(directory, "firmware", source, *HARD_FLOAT_FLAGS, "-nostdlib")


def convert_to_uf2(content):
    offsets = range(0, len(content), 256)
    return b"".join(
        struct.pack(
            "<8I476sI",
            *(0x0A324655, 0x9E5D5157, 0, 0x1000_0000 + offset, 256, index, len(offsets), 0),
            *(content[offset : offset + 256], 0x0AB16F30),
        )
        for index, offset in enumerate(offsets)
    )


def test_every_container_gives_the_exact_file(tmp_path):
    elf = link_models(tmp_path, g_model=CONTENT)
    for output_format in ("binary", "ihex", "srec"):
        run_arm_tool("objcopy", "-O", output_format, elf, tmp_path / output_format)
    run_arm_tool("strip", elf, "-o", tmp_path / "stripped")
    (tmp_path / "uf2").write_bytes(convert_to_uf2((tmp_path / "binary").read_bytes()))
    (tmp_path / "wide.cc").write_text(format_array("g_model", CONTENT), "utf-16")
    (tmp_path / "a.inc").write_text(",".join(map(str, CONTENT)))
    names = "stripped", "models.cc", "wide.cc", "a.inc", "binary", "ihex", "srec", "uf2"
    for name in (elf, *names):
        path = tmp_path / name
        assert load_model(path).content == CONTENT
        for case in (open_case(path), open_case(model=path)):
            assert case.inputs.model.content == CONTENT and not case.inputs.get_files("capture")


def test_several_models_are_named_and_selected(tmp_path):
    for path in (
        link_models(tmp_path, first=CONTENT, second=OTHER_CONTENT),
        tmp_path / "models.cc",
    ):
        with pytest.raises(ModelError, match=r"(?=.*first \()(?=.*second \()"):
            load_model(path)
        assert load_model(f"{path}:second").content == OTHER_CONTENT
        assert open_case(model=f"{path}:first").read_paths == (path,)
        with pytest.raises(ModelError, match="select one"):
            load_model(f"{path}:third")


def test_a_truncated_model_is_rejected(tmp_path):
    (tmp_path / "a.cc").write_text(format_array("g_model", CONTENT)[:-500])
    with pytest.raises(InspectorError, match=r"g_model in a\.cc .* truncated"):
        open_case(tmp_path / "a.cc")
    (tmp_path / "a.bin").write_bytes(bytes(64) + CONTENT[:-100])
    with pytest.raises(ModelError, match="no complete one"):
        load_model(tmp_path / "a.bin")


def test_a_ram_dump_with_an_address_is_a_capture_and_supplies_its_model(tmp_path):
    spec = load_model(MODEL).signature.outputs[0]
    (tmp_path / "ram.bin").write_bytes(b"\x81" * spec.nbytes + MODEL.read_bytes())
    settings = {"capture.base": 0x2000_0000, "capture.address": 0x2000_0000}
    frame = open_case(tmp_path / "ram.bin", settings=settings).inputs.get_frame(0)
    assert (frame.tensors[spec.key].values == -127).all()


def test_the_extent_of_corpus_models_is_their_file_size(corpus):
    paths = sorted(corpus.glob("models/*.tflite"))
    assert paths
    for path in paths:
        content = path.read_bytes()
        assert list(find_tflite_spans(bytes(16) + content + bytes(64))) == [
            range(16, 16 + len(content))
        ]
