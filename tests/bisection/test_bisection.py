import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from inspector.bisection.search import MAX_CLEAN_BUILDS, assess_builds
from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.model import load_model
from inspector.sim import resume, simulate
from inspector.sim.run import kernel_of
from testkit.npu_board import NpuBoard, list_faults, run_bisection
from testkit.qdq_models import OnnxModelBuilder, build_detector, create_session
from tests.cli.runner import MODEL, SCENE, run_cli


@pytest.fixture(scope="module")
def graph():
    return load_model(MODEL)


@pytest.fixture(scope="module")
def input_array():
    return analyse(Case.open([MODEL, SCENE])).compute_input()


@pytest.mark.parametrize("seed", range(10))
def test_an_injected_fault_is_located_in_few_builds(graph, input_array, seed):
    rng = np.random.default_rng(seed)
    layer = int(rng.integers(len(graph.operators)))
    fault = str(rng.choice(list_faults(graph, layer)))
    assessment, builds = run_bisection(graph, input_array, NpuBoard.with_fault(graph, layer, fault))
    assert (assessment.verdict, assessment.layer) == ("faulty", layer)
    assert builds <= 7


def test_yolov8n_is_bisected_within_ten_builds(corpus):
    analysis = analyse(
        Case.open([corpus / "models/yolov8n_192.tflite", corpus / "images/faces.bmp"])
    )
    graph = analysis.case.inputs.model
    board = NpuBoard.with_fault(graph, 155, "bias-missing")
    assessment, builds = run_bisection(graph, analysis.compute_input(), board)
    assert assessment.layer == 155 and builds <= 10


def test_a_healthy_board_passes(graph, input_array):
    assessment, builds = run_bisection(graph, input_array, NpuBoard())
    assert (assessment.verdict, assessment.layer) == (
        "healthy",
        None,
    ) and builds <= MAX_CLEAN_BUILDS


@pytest.mark.parametrize("rule", ["single", "shift"])
def test_another_rounding_rule_is_not_reported_as_a_fault(graph, input_array, rule):
    board, builds = simulate(graph, input_array, rule), []
    while (assessment := assess_builds(graph, input_array, builds)).cut:
        builds.append({key: board[key] for key in assessment.cut.outputs})
    assert assessment.verdict != "faulty"


@pytest.mark.parametrize("layer", [None, 7, 22, 31])
def test_builds_with_different_rounding_give_the_correct_verdict(graph, input_array, layer):
    """As when each cut is fused differently."""
    builds = []
    while (assessment := assess_builds(graph, input_array, builds)).cut:
        rng = np.random.default_rng(len(builds))
        kernels = {
            op.index: kernel_of(graph, op.index, rng.choice(["double", "single"]))
            for op in graph.operators
        }
        if layer:
            kernels[layer] = lambda *inputs, healthy_kernel=kernels[layer]: (
                healthy_kernel(*inputs) // 2
            )
        board = simulate(graph, input_array, overrides=kernels)
        builds.append({key: board[key] for key in assessment.cut.outputs})
    assert (assessment.verdict, assessment.layer) == ("faulty" if layer else "healthy", layer)
    assert len(builds) <= 10


def test_a_bit_exact_board_passes_after_one_build(graph, input_array):
    key = graph.signature.outputs[0].key
    assessment = assess_builds(graph, input_array, [{key: simulate(graph, input_array)[key]}])
    assert (assessment.verdict, assessment.cut) == ("healthy", None)
    assert "before the network" in assessment.message


def test_a_fault_that_depends_on_fusion_is_undecided(graph, input_array):
    """It shows only while layer 20's output stays inside the NPU."""
    healthy, builds = simulate(graph, input_array), []
    fused = resume(graph, healthy, {"op020": healthy["op020"] // 8})
    while (assessment := assess_builds(graph, input_array, builds)).cut:
        keys = assessment.cut.outputs
        builds.append({key: (healthy if "op020" in keys else fused)[key] for key in keys})
    assert (assessment.verdict, assessment.layer) == ("undecided", None)


def test_cuts_that_the_compiler_refuses_are_worked_around(graph, input_array):
    assessment, _ = run_bisection(
        graph, input_array, NpuBoard.with_fault(graph, 5, "halved"), skipped_layers=range(15, 40)
    )
    assert assessment.layer == 5


def start_bisection(directory, model=MODEL, source=SCENE, *flags):
    result = run_cli("bisect", directory, "--model", model, "--input", source, *flags, "--json")
    assert result.status == 3, result.err
    return result.json


def write_dumps(directory, next_build, arrays, names=None):
    names = names or [output["key"] for output in next_build["outputs"]]
    paths = [directory.parent / f"{name}.bin" for name in names]
    for path, values in zip(paths, arrays, strict=False):
        path.write_bytes(values.tobytes())
    return paths[: len(arrays)]


def run_requested_build(board, next_build, input_array):
    return board.run(Path(next_build["model"] or MODEL).read_bytes(), input_array)


@pytest.mark.parametrize("dump_style", ["named", "one at a time", "unnamed and reversed"])
def test_the_command_locates_the_layer_across_separate_runs(
    graph, input_array, tmp_path, dump_style
):
    directory, board = tmp_path / "поиск 1", NpuBoard.with_fault(graph, 22, "doubled")
    state = start_bisection(directory)
    assert (directory / "input.bin").read_bytes() == input_array.tobytes()
    while next_build := state["next"]:
        arrays, names = run_requested_build(board, next_build, input_array), None
        if dump_style == "unnamed and reversed":
            arrays, names = arrays[::-1], list("abcdef")
        paths = write_dumps(directory, next_build, arrays, names)
        for batch in [[path] for path in paths] if dump_style == "one at a time" else [paths]:
            result = run_cli("bisect", directory, *batch, "--json")
        state = result.json
    assert (result.status, state["layer"]) == (1, 22)
    assert "Layer 22" in run_cli("bisect", directory / "progress.bisection").out
    assert run_cli("bisect", directory, "--undo", "--json").json["builds"] == state["builds"] - 1


def test_an_onnx_model_is_bisected_from_unsigned_channels_last_dumps(tmp_path):
    net = OnnxModelBuilder((1, 3, 32, 32))
    (model := tmp_path / "net.onnx").write_bytes(net.quantize_model(build_detector(net)))
    np.save(source := tmp_path / "x.npy", input_array := net.generate_input())
    directory = tmp_path / "work"
    state = start_bisection(directory, model, source, "--input-type", "uint8", "--channels", "last")
    pixels = np.fromfile(directory / "input.bin", np.uint8).reshape(32, 32, 3)
    assert np.abs(pixels / 255 - input_array[0].transpose(1, 2, 0)).max() < 0.003
    while next_build := state["next"]:
        broken = onnx.load(next_build["model"] or model)
        for weights in broken.graph.initializer:
            if weights.name == "c3_quantized":  # those of the second convolution, layer 5
                weights.raw_data = b"\xff" * len(weights.raw_data)
        floats = create_session(broken.SerializeToString()).run(None, {"images": input_array})
        arrays = [
            np.moveaxis(np.rint(f / o["scale"]) + o["zero_point"] + 128, 1, -1).astype(np.uint8)
            for f, o in zip(floats, next_build["outputs"], strict=True)
        ]
        state = run_cli(
            "bisect", directory, *write_dumps(directory, next_build, arrays), "--json"
        ).json
    assert state["layer"] == 5
    assert any("uint8, channels last" in note for note in state["notes"])


def test_a_wrong_dump_is_refused_and_changes_nothing(graph, input_array, tmp_path):
    directory, board = tmp_path / "work", NpuBoard.with_fault(graph, 3, "doubled")
    next_build = start_bisection(directory)["next"]
    first = write_dumps(directory, next_build, run_requested_build(board, next_build, input_array))
    next_build = run_cli("bisect", directory, *first, "--json").json["next"]
    before = (directory / "progress.bisection").read_bytes()
    short = write_dumps(
        directory, next_build, [run_requested_build(board, next_build, input_array)[0].ravel()[:64]]
    )
    for arguments, expected_message in [
        (first, "no output of this build"),
        (short, "complete"),
        (["--model", MODEL, "--input", SCENE], "already holds a bisection"),
        (["--rounding", "single"], "fixed when a bisection starts"),
    ]:
        result = run_cli("bisect", directory, *arguments)
        assert result.status == 2 and expected_message in result.err
    assert (directory / "progress.bisection").read_bytes() == before
    assert (
        run_cli("bisect", directory, "--skip", "--json").json["next"]["layers"]
        != next_build["layers"]
    )


def test_a_newer_or_damaged_progress_file_is_refused(tmp_path):
    start_bisection(tmp_path)
    intact_content = (path := tmp_path / "progress.bisection").read_bytes()
    with zipfile.ZipFile(path) as archive:
        assert json.loads(archive.read("bisection.json"))["format"] == 1
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("bisection.json", '{"format": 2}')
    assert "update the inspector" in run_cli("bisect", tmp_path).err
    for content in (
        intact_content[:-40],
        intact_content[:5000] + b"?" * 9 + intact_content[5009:],
        b"",
    ):
        path.write_bytes(content)
        assert "is damaged" in run_cli("bisect", tmp_path).err
