"""RAM dumps of upstream TensorFlow Lite Micro, opened with no tensor address."""

import numpy as np
import pytest

import inspector
from inspector.case.archive import save_case
from inspector.model import load_model
from inspector.target.tflm_arena import find_tflm_arena
from testkit.firmware_builds import run_arm_tool
from tests.cli.runner import run_cli

BASE = 0x2100_0000
SMALL_DUMP = "yolo_lc_192.2026"
SURVIVORS = ["op002", "op011", "op014", "op015"]
OFFSETS = {"op002": 0x24000, "op011": 0xD800, "op014": 0x9000, "op015": 0}
SCRATCH_HANDLE_OFFSET = 0x9B998


def read_dump(corpus, name=SMALL_DUMP):
    return bytearray((corpus / "tflm" / f"{name}.arena.bin").read_bytes())


def get_model_path(corpus, name=SMALL_DUMP):
    return corpus / "models" / f"{name.split('.')[0]}.tflite"


def diagnose_dump(corpus, path, *arguments, name=SMALL_DUMP):
    model, image = get_model_path(corpus, name), corpus / "images" / "person.bmp"
    return run_cli("diagnose", path, "--model", model, "--image", image, "--json", *arguments)


def assert_healthy_layers(corpus, case, name=SMALL_DUMP):
    expected = np.load(corpus / "layers" / f"{name.split('.')[0]}.npz")
    tensors = case.inputs.get_frame(0).tensors
    for key, tensor in tensors.items():
        np.testing.assert_array_equal(tensor.values, expected[key], key)
    return sorted(tensors)


@pytest.mark.parametrize(
    ("name", "min_count"), [("yolo_lc_192.2024", 4), (SMALL_DUMP, 4), ("yolov8n_192.2026", 9)]
)
def test_a_healthy_arena_gives_only_true_layers(corpus, name, min_count):
    path = corpus / "tflm" / f"{name}.arena.bin"
    case = inspector.open_case(path, model=get_model_path(corpus, name))
    keys = assert_healthy_layers(corpus, case, name)
    assert len(keys) >= min_count and "input" not in keys
    result = diagnose_dump(corpus, path, "--base", hex(BASE), name=name)
    assert (result.status, result.json["verdict"]) == (0, "healthy")


@pytest.mark.parametrize("key", SURVIVORS)
def test_a_corrupt_surviving_tensor_is_faulty(corpus, tmp_path, key):
    content, start = read_dump(corpus), OFFSETS[key] + 1024
    content[start : start + 512] = b"\x55" * 512
    (path := tmp_path / "ram.bin").write_bytes(content)
    assert diagnose_dump(corpus, path).json["verdict"] == "faulty"


@pytest.mark.parametrize("base", [None, BASE - 4096, BASE + 0x1000_0000])
def test_the_base_is_inferred_in_a_larger_dump(corpus, base):
    content = np.random.default_rng(0).bytes(4096) + read_dump(corpus) + bytes(1000)
    arena = find_tflm_arena(content, load_model(get_model_path(corpus)), base)
    assert (arena.base, arena.tables.model_address) == (BASE - 4096, 0x2800_0000)
    assert sorted(arena.surviving_tensors) == SURVIVORS


def test_a_layer_that_a_later_scratch_buffer_may_overlap_is_left_out(corpus):
    content, address = read_dump(corpus), BASE + OFFSETS["op011"] - 16
    content[SCRATCH_HANDLE_OFFSET : SCRATCH_HANDLE_OFFSET + 4] = address.to_bytes(4, "little")
    arena = find_tflm_arena(bytes(content), load_model(get_model_path(corpus)))
    assert sorted(arena.surviving_tensors) == ["op002", "op014", "op015"]


def test_intel_hex_opens_and_is_saved_in_a_case(corpus, tmp_path):
    source, path = corpus / "tflm" / f"{SMALL_DUMP}.arena.bin", tmp_path / "ram.hex"
    run_arm_tool("objcopy", "-Ibinary", "-Oihex", f"--change-addresses={BASE}", source, path)
    save_case(inspector.open_case(path, model=get_model_path(corpus)), tmp_path / "saved.case")
    assert assert_healthy_layers(corpus, inspector.open_case(tmp_path / "saved.case")) == SURVIVORS


def test_gdb_text_opens(corpus, tmp_path):
    rows = np.frombuffer(read_dump(corpus), "<u4").reshape(-1, 4).tolist()
    lines = (
        f"{BASE + 16 * index:#x} <arena+{16 * index}>:\t" + "\t".join(f"{w:#010x}" for w in row)
        for index, row in enumerate(rows)
    )
    (path := tmp_path / "gdb.txt").write_text("\n".join(lines) + "\n")
    case = inspector.open_case(path, model=get_model_path(corpus))
    assert assert_healthy_layers(corpus, case) == SURVIVORS


def test_a_dump_without_the_output_says_so(corpus, tmp_path):
    (path := tmp_path / "ram.bin").write_bytes(read_dump(corpus)[0x8000:])
    result = diagnose_dump(corpus, path)
    assert result.status == 2 and "dump the whole arena" in result.err
