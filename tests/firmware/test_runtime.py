import struct
from itertools import product

import numpy as np
import pytest

from inspector import load_model, simulate
from inspector.core.pipeline import Pipeline
from inspector.core.tensor import Quantization
from inspector.target.job import Boot, make_job
from inspector.target.pack import MAGIC
from testkit.firmware_measurements import measure_code_bytes
from tests.firmware.boards import BUILDS, run_firmware, run_on_pc
from tests.firmware.random_graphs import RandomGraph

DUMPED_BY_TFLM = (
    *("yolov8n_192", "yolo_lc_192", "fomo_face", "blazeface", "person_detect"),
    *("micro_speech", "kws", "vww", "resnet", "ad01"),
)


def find_differing_keys(frame, expected):
    return [key for key in expected if not np.array_equal(frame.tensors[key].values, expected[key])]


@pytest.mark.parametrize("variant", BUILDS)
@pytest.mark.parametrize("name", DUMPED_BY_TFLM)
def test_every_layer_equals_tflite_micro_and_the_simulator(corpus, name, variant):
    graph = load_model(corpus / "models" / f"{name}.tflite")
    dump = dict(np.load(corpus / "layers" / f"{name}.npz"))
    _, frame = run_firmware(variant, graph, dump["input"], Pipeline())
    assert find_differing_keys(frame, dump) == []
    assert find_differing_keys(frame, simulate(graph, dump["input"])) == []
    assert frame.model_crc == graph.crc32


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        *(("yolo_fastest_face", variant) for variant in BUILDS),
        *((name, "helium") for name in ("yolo_fastest_coco", "yolox_nano", "swift_yolo_person")),
        ("yolo11n_coco", "helium"),
    ],
)
def test_every_layer_of_other_detectors_equals_the_simulator(corpus, name, variant):
    graph = load_model(corpus / "models" / f"{name}.tflite")
    values = np.random.default_rng(0).integers(-128, 128, graph.signature.inputs[0].shape, np.int8)
    _, frame = run_firmware(variant, graph, values, Pipeline())
    assert find_differing_keys(frame, simulate(graph, values)) == []
    assert (frame.boxes is None) == (name != "yolo11n_coco")


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_equal_the_simulator(seed):
    generator = RandomGraph(seed)
    graph = generator.build(rounds=4)
    rounding = {0: "single", 1: "shift"}.get(seed, "double")
    expected = simulate(graph, generator.input, rounding)
    assert np.median([len(np.unique(values)) for values in expected.values()]) > 10
    for variant in BUILDS:
        _, frame = run_firmware(
            variant, graph, generator.input, Pipeline().edit({"network.rounding": rounding})
        )
        assert find_differing_keys(frame, expected) == [], variant


def assert_builds_equal_simulator(generator, outputs):
    graph = generator.builder.build_graph(generator.feature_maps[:1], outputs[-1:], "random")
    expected = simulate(graph, generator.input)
    assert np.median([len(np.unique(values)) for values in expected.values()]) > 10
    for variant in BUILDS:
        _, frame = run_firmware(variant, graph, generator.input, Pipeline())
        assert find_differing_keys(frame, expected) == [], variant


@pytest.mark.parametrize("seed", range(3))
def test_batch_matmul_equals_the_simulator(seed):
    generator = RandomGraph(seed)
    outputs = [
        generator.add_batch_matmul(generator.feature_maps[0], adj_x, adj_y, column_count)
        for adj_x, adj_y, column_count in product((False, True), (False, True), (1, 7, 259))
    ]
    assert_builds_equal_simulator(generator, outputs)


def test_binary_operator_of_a_tensor_and_its_activation_equals_the_simulator():
    generator = RandomGraph(0)
    source, shape = generator.feature_maps[0], generator.input.shape
    sigmoid = generator.add("LOGISTIC", [source], shape, Quantization.per_tensor(1 / 256, -128))
    outputs = [
        generator.add(kind, inputs, shape)
        for kind in ("ADD", "SUB", "MUL")
        for inputs in ([source, sigmoid], [sigmoid, source], [source, source])
    ]
    assert_builds_equal_simulator(generator, outputs)


def test_runtime_code_fits_in_32_kib():
    assert 0 < measure_code_bytes("runtime") <= 32 * 1024


@pytest.mark.parametrize(
    ("offset", "change", "reason"),
    [
        (0, b"X", "the pack has no M55PACK signature"),
        (8, struct.pack("<I", 1), "the pack is for another version of the runtime"),
        (12, struct.pack("<I", 1 << 30), "the pack is truncated"),
        (12, struct.pack("<I", 4), "the pack is truncated"),
        (20, b"junk", "the pack fails its CRC-32"),
        (900, b"junk", "the pack fails its CRC-32"),
        (0, b"M", "arena_size is too small"),
    ],
)
def test_corrupt_pack_is_rejected_before_it_runs(offset, change, reason):
    generator = RandomGraph(0)
    job = make_job(generator.build(rounds=1), [generator.input], Pipeline(), Boot(frames=1))
    memory = bytearray(job.content + bytes(job.arena_bytes - 1))
    start = memory.index(MAGIC) + offset
    memory[start : start + len(change)] = change
    result = run_on_pc(memory)
    assert (result.returncode, result.stdout.decode()) == (2, f"Cannot start: {reason}\n")
