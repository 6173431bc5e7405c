import json
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

from inspector.bisection import PROGRESS_FILE
from inspector.captures.probe.protocol import FrameContent
from inspector.captures.probe.stream import ProbeParser
from inspector.case.board_input import BoardInput, create_input_mapping
from inspector.live.client import ProbeClient
from inspector.live.layer_search import find_faulty_layer
from inspector.model import load_model
from inspector.sim import simulate
from testkit.host_probe import RERUN, HostProbe, make_probe_tensor
from testkit.qdq_models import OnnxModelBuilder, build_detector
from tests.cli.runner import MODEL, SCENE, run_cli

PIXELS = np.asarray(Image.open(SCENE).resize((128, 128), Image.BILINEAR))
CODES = (PIXELS.astype(int) - 128).astype(np.int8)[None]  # the teaching model takes pixel - 128
FORMATS = {
    "uint8": (PIXELS, ("--input-type", "uint8")),
    "nchw": (CODES[0].transpose(2, 0, 1), ("--channels", "first")),
    "both": (PIXELS.transpose(2, 0, 1), ("--input-type", "uint8", "--channels", "first")),
    "float32": (PIXELS / np.float32(255), ("--set", "board_input.type=float32")),
}


def write_dumps(directory, input_buffer, network_input=CODES, model=MODEL):
    graph = load_model(model)
    output = simulate(graph, network_input)[graph.signature.outputs[0].key]
    (directory / "input.bin").write_bytes(input_buffer.tobytes())
    (directory / "output.bin").write_bytes(output.tobytes())
    return directory / "input.bin", directory / "output.bin"


def diagnose_dumps(*args, model=MODEL):
    return run_cli("diagnose", *args, "--model", model, "--image", SCENE, "--json").json


def list_findings(result):
    return [(finding["cause"], finding["proven"]) for finding in result["findings"]]


@pytest.mark.parametrize("name", FORMATS)
def test_every_command_reads_the_stated_format(tmp_path, name):
    buffer, flags = FORMATS[name]
    dumps = write_dumps(tmp_path, buffer)
    assert diagnose_dumps(*dumps, *flags)["verdict"] == "healthy"
    assert run_cli("compare", MODEL, *dumps, *flags).status == 0
    run_cli("convert", dumps[0], "--model", MODEL, "--out", tmp_path / "input.npy", *flags)
    assert np.array_equal(np.load(tmp_path / "input.npy"), CODES)
    expected = run_cli("simulate", MODEL, SCENE, "--json").json["frames"][0]["boxes"]
    for source in (dumps[0], tmp_path / "input.npy"):
        boxes = run_cli("simulate", MODEL, source, "--json", *flags).json["frames"][0]["boxes"]
        assert [box["score"] for box in boxes] == [box["score"] for box in expected]
    (frame_directory := tmp_path / "frames" / "first").mkdir(parents=True)
    for path in (*dumps, SCENE):
        shutil.copy(path, frame_directory)
    assert (
        run_cli("evaluate", frame_directory.parent, "--model", MODEL, "--strict", *flags).status
        == 0
    )


def test_monitor_checks_the_layers_of_a_board_with_a_uint8_input(tmp_path):
    probe, pixels = HostProbe(), np.ascontiguousarray(PIXELS[None])
    probe.frame_begin(0)
    probe.tensor(make_probe_tensor("input", pixels, 1 / 255, 0))
    for key, values in simulate(load_model(MODEL), CODES).items():
        if key != "input":
            buffer = np.ascontiguousarray(values)
            probe.checksum(make_probe_tensor(key, buffer))
    probe.frame_end()
    (log := tmp_path / "board.log").write_bytes(probe.log)
    result = run_cli("monitor", log, "--model", MODEL, "--input-type", "uint8", "--json")
    assert [frame["check"] for frame in result.json["frames"]] == ["match"]


@pytest.mark.parametrize("test_input", [None, CODES[:, ::-1]])
def test_the_layer_search_loads_and_fetches_the_boards_format(test_input):
    graph, parser = load_model(MODEL), ProbeParser()
    buffer = PIXELS.transpose(2, 0, 1)[None].copy()

    def handle_request(request):
        if probe.feed(request) != RERUN:
            return
        codes = (buffer.transpose(0, 2, 3, 1).astype(int) - 128).astype(np.int8)
        probe.frame_begin(0)
        for key, values in (simulate(graph, codes) | {"input": buffer}).items():
            contiguous = np.ascontiguousarray(values)
            probe.offer(1 if key == "input" else 2, make_probe_tensor(key, contiguous))
        probe.frame_end()

    client = ProbeClient(handle_request, parser.counters)
    probe = HostProbe(write=lambda line: [client.put_event(event) for event in parser.feed(line)])
    probe.listen(buffer, FrameContent.NOTHING)
    mapping = create_input_mapping(graph, BoardInput("uint8", "first"))
    assert find_faulty_layer(graph, client, "double", test_input, (), mapping).verdict == "healthy"


def test_the_profile_selects_the_format_of_an_export_and_a_bisection(tmp_path):
    (profile := tmp_path / "board.toml").write_text(
        '[board_input]\ntype = "uint8"\nlayout = "nchw"'
    )
    run_cli("export-input", MODEL, SCENE, "--out", tmp_path / "x.bin", "--profile", profile)
    run_cli("bisect", tmp_path / "work", "--model", MODEL, "--input", SCENE, "--profile", profile)
    for path in (tmp_path / "x.bin", tmp_path / "work" / "input.bin"):
        assert path.read_bytes() == PIXELS.transpose(2, 0, 1).tobytes()
    with zipfile.ZipFile(tmp_path / "work" / PROGRESS_FILE) as archive:
        stored = json.loads(archive.read("bisection.json"))
    assert stored["board"] == {"dtype": "uint8", "channels": "first"}  # as in format 1


@pytest.mark.parametrize("name", ["uint8", "nchw", "both"])
def test_the_output_reveals_a_format_that_was_not_stated(tmp_path, name):
    result = diagnose_dumps(*write_dumps(tmp_path, FORMATS[name][0]))
    assert result["verdict"] == "healthy" and "[board_input]" in " ".join(result["notes"])


def test_a_float_onnx_model_with_a_camera_input_is_healthy(tmp_path):
    network = OnnxModelBuilder((1, 3, 32, 48))
    (model := tmp_path / "net.onnx").write_bytes(network.quantize_model(build_detector(network)))
    pixels = np.asarray(Image.open(SCENE).resize((48, 32), Image.BILINEAR))
    floats = (pixels.transpose(2, 0, 1)[None] / 255).astype(np.float32)
    dumps = write_dumps(tmp_path, pixels, floats, model)
    assert "--input-type" in run_cli("diagnose", *dumps, "--model", model).err
    result = diagnose_dumps(*dumps, "--input-type", "uint8", "--channels", "last", model=model)
    assert result["verdict"] == "healthy"


def test_a_correct_output_rules_out_any_input_fault(tmp_path):
    result = diagnose_dumps(*write_dumps(tmp_path, CODES[..., ::-1]))
    assert (result["verdict"], result["findings"]) == ("healthy", [])


def test_a_real_sign_fault_is_still_proven(tmp_path):
    dumps = write_dumps(tmp_path, PIXELS, PIXELS.view(np.int8)[None])
    assert list_findings(diagnose_dumps(*dumps)) == [("input-sign", True)]


def test_a_uint8_board_with_swapped_channels_gets_only_that_cause(tmp_path):
    dumps = write_dumps(tmp_path, PIXELS[..., ::-1], CODES[..., ::-1])
    assert list_findings(diagnose_dumps(*dumps)) == [("input-bgr", True)]


def test_an_st_input_without_its_output_proves_no_sign_fault(tmp_path):
    input_path, _ = write_dumps(tmp_path, PIXELS)
    assert list_findings(diagnose_dumps(input_path, "--preset", "st")) == [("input-sign", False)]
