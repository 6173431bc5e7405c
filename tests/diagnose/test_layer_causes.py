"""Memory and weight faults in captured layers. LiteRT runs the boards with a changed model file."""

import re
import zlib
from dataclasses import replace

import cv2
import numpy as np
import pytest

from inspector.case.case import Case
from inspector.case.diagnosis import diagnose_case
from inspector.case.input_file import create_input_file
from inspector.case.layer_comparison import compare_layers
from inspector.core.frame import Frame
from inspector.core.tensor import Tensor
from inspector.demo.injection.captures import create_simulated_board
from inspector.diagnose.fits.layers import find_flipped_bit
from inspector.sim import resume, simulate
from inspector.sim.run import kernel_of
from testkit.boards import LiteRtBoard, NoisyBoard
from tests.cli.runner import DEMO_DIRECTORY, MODEL, SCENE

CASE = Case.open([MODEL, SCENE])
BOARD = create_simulated_board(CASE, 0)
GRAPH, HEALTHY = BOARD.graph, BOARD.healthy_run
CONVOLUTION = 13
DEPTHWISE = next(op.index for op in GRAPH.operators if op.kind == "DEPTHWISE_CONV_2D")


def create_case(run, **fields):
    tensors = {key: Tensor(GRAPH.signature.find(key), values) for key, values in run.items()}
    frames = (Frame(tensors=tensors, **fields),)
    return replace(CASE, inputs=replace(CASE.inputs, external_frames=frames))


def find_constant_offset(index, position=1):
    return GRAPH.content.index(GRAPH.constants[GRAPH.operators[index].inputs[position]].tobytes())


def run_changed_model(offset, data):
    """Return LiteRT's run of the model file with `data` at `offset`, and that file's CRC."""
    content = GRAPH.content[:offset] + data + GRAPH.content[offset + len(data) :]
    graph = create_input_file("changed.tflite", content).graph
    return LiteRtBoard(graph, BOARD.source, BOARD.pipeline).run(HEALTHY["input"]), zlib.crc32(
        content
    )


def overwrite_bytes(values, start, data):
    changed = values.copy()
    changed.ravel()[start : start + len(data)] = np.frombuffer(data, np.int8)
    return changed


@pytest.mark.parametrize("index", [1, DEPTHWISE])
def test_a_flipped_weight_bit_is_located_in_the_model_file(index):
    offset = find_constant_offset(index) + 101
    expected = GRAPH.content[offset]
    run, crc = run_changed_model(offset, bytes([expected ^ 0x40]))
    for model_crc in (crc, None):
        (finding,) = diagnose_case(create_case(run, model_crc=model_crc)).findings
        assert (finding.cause, finding.layer, finding.proven) == ("weights-corrupt", index, True)
        assert (
            f"0x{offset:X} reads 0x{expected ^ 0x40:02X}, not 0x{expected:02X}" in finding.message
        )


def test_the_model_crc_locates_a_flipped_bit_without_layers():
    offset = find_constant_offset(CONVOLUTION, position=2) + 4 * 5 + 2
    run, crc = run_changed_model(offset, bytes([GRAPH.content[offset] ^ 0x10]))
    assert find_flipped_bit(GRAPH.content, crc) == (offset, 0x10)
    finding = diagnose_case(create_case({"op050": run["op050"]}, model_crc=crc)).findings[0]
    assert (finding.cause, finding.layer) == ("weights-corrupt", CONVOLUTION)
    assert f"bias byte at file offset 0x{offset:X}" in finding.message


def test_an_erased_range_of_weights_is_fitted():
    offset = find_constant_offset(CONVOLUTION) + 70
    run, crc = run_changed_model(offset, b"\xff" * 256)
    (finding,) = diagnose_case(create_case(run, model_crc=crc)).findings
    assert finding.proven and f"0x{offset:X} to 0x{offset + 255:X} all read 0xFF" in finding.message


@pytest.mark.parametrize(
    ("start", "data"),
    [
        (640, b"\x55" * 64),
        (644, b"\xef\xbe\xad\xde" * 9),
        (650, np.random.default_rng(0).bytes(90)),
    ],
    ids=["aligned-constant", "word", "random"],
)
def test_an_overwritten_range_is_no_cache_fault(start, data):
    run = resume(GRAPH, HEALTHY, {"op013": overwrite_bytes(HEALTHY["op013"], start, data)})
    (finding,) = diagnose_case(create_case(run)).findings
    assert (finding.cause, finding.layer) == ("memory-overwrite", 13)
    assert (finding.parameters["start"], finding.parameters["end"]) == (start, start + len(data))


@pytest.mark.parametrize("index", [1, CONVOLUTION, DEPTHWISE])
def test_a_layer_whose_input_was_overwritten_after_its_dump_is_not_blamed(index):
    key = GRAPH.tensors[GRAPH.operators[index].inputs[0]].key
    run = resume(GRAPH, HEALTHY, {key: overwrite_bytes(HEALTHY[key], 1000, b"\x55" * 64)})
    (finding,) = diagnose_case(create_case({**run, key: HEALTHY[key]})).findings
    assert (finding.cause, finding.proven) == ("memory-overwrite", True) and finding.layer != index
    assert finding.parameters == {"tensor": key, "start": 1000, "end": 1064}


def test_a_captured_output_after_a_faulty_layer_is_not_requested():
    run, _ = run_changed_model(find_constant_offset(CONVOLUTION), bytes(2000))
    (result,) = (row for row in diagnose_case(create_case(run)).stages if row.stage == "output")
    assert "follows from the faulty layer" in result.detail


def test_an_unlisted_gain_is_stated():
    kernel = kernel_of(GRAPH, CONVOLUTION)
    rescale = replace(kernel.rescale, multipliers=kernel.rescale.multipliers * 4 // 5)
    overrides = {CONVOLUTION: replace(kernel, rescale=rescale)}
    run = simulate(GRAPH, HEALTHY["input"], overrides=overrides)
    (finding,) = diagnose_case(create_case(run)).findings
    gain = float(re.search(r"([\d.]+) times the reference", finding.message)[1])
    assert (finding.layer, gain) == (CONVOLUTION, pytest.approx(0.8, abs=0.01))


def test_a_checksum_alone_proves_a_kernel_fault():
    kernel = kernel_of(GRAPH, CONVOLUTION)
    overrides = {CONVOLUTION: replace(kernel, bias=0 * kernel.bias)}
    run = simulate(GRAPH, HEALTHY["input"], overrides=overrides)
    checksums = {key: zlib.crc32(values) for key, values in run.items()}
    (finding,) = diagnose_case(create_case({}, checksums=checksums)).findings
    assert (finding.cause, finding.layer, finding.proven) == ("bias-missing", CONVOLUTION, True)


def test_prefixes_of_layers_do_not_clear_the_network():
    case = create_case(HEALTHY)
    (frame,) = case.inputs.external_frames
    for key, tensor in frame.tensors.items():
        valid = (np.arange(tensor.spec.size) < 64).reshape(tensor.spec.shape)
        frame.tensors[key] = tensor if key == "input" else replace(tensor, valid=valid)
    assert diagnose_case(case).verdict == compare_layers(case).verdict == "undecided"


@pytest.mark.parametrize("noise_fraction", [0, 0.05])
def test_every_second_layer_of_a_healthy_board_verifies_the_network(noise_fraction):
    run = NoisyBoard(GRAPH, BOARD.source, BOARD.pipeline, noise_fraction=noise_fraction).healthy_run
    diagnosis = diagnose_case(create_case({key: run[key] for key in [*[*run][::2], "op050"]}))
    assert (diagnosis.verdict, diagnosis.is_exact) == ("healthy", not noise_fraction)


def test_another_resize_filter_before_the_first_captured_layer_is_healthy():
    pixels = cv2.resize(BOARD.source.pixels, (128, 128), interpolation=cv2.INTER_CUBIC)
    run = simulate(GRAPH, (pixels[None] ^ 0x80).view(np.int8))
    case = create_case({key: values for key, values in run.items() if key != "input"})
    diagnosis = diagnose_case(case)
    assert (diagnosis.verdict, diagnosis.is_exact) == ("healthy", False)
    assert compare_layers(case).verdict == "healthy"


def test_compare_and_diagnose_name_the_same_layer_of_a_recording():
    case = Case.open([MODEL, DEMO_DIRECTORY / "live-board.log"])
    assert compare_layers(case, 0).first_faulty_layer == 13
    assert diagnose_case(case, 0).findings[0].layer == 13
