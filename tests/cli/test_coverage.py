"""A comparison passes only if the captured data verifies every layer."""

import numpy as np
import pytest

from inspector.case.analysis import analyse
from inspector.demo.audio_examples import create_audio_case
from inspector.demo.examples import load_teaching_case
from testkit.host_probe import HostProbe, make_probe_tensor
from tests.cli.runner import MODEL, SCENE, run_cli
from tests.cli.test_audio import write_case_files
from tests.cli.test_lidar import simulate_board, write_dumps

TENSORS = analyse(load_teaching_case("person-by-car")).simulate_layers()
LAYERS = {key: values for key, values in TENSORS.items() if key != "input"}


@pytest.mark.parametrize(
    ("dump", "expected_unverified"),
    [
        (LAYERS, []),
        ({"op050": LAYERS["op050"]}, []),
        ({"op000": LAYERS["op000"]}, list(range(1, 51))),
        ({"op003": LAYERS["op003"].ravel()[:64]}, list(range(51))),
        ({"op050": LAYERS["op050"].ravel()[:64]}, list(range(51))),
        ({k: v.ravel()[:64] for k, v in LAYERS.items() if v.size > 64}, list(range(51))),
    ],
)
def test_compare_lists_the_unverified_layers(tmp_path, dump, expected_unverified):
    np.savez(tmp_path / "dump.npz", **dump)
    result = run_cli("compare", MODEL, tmp_path / "dump.npz", "--input", SCENE, "--json")
    assert result.json["unverified_layers"] == expected_unverified
    assert result.status == (3 if expected_unverified else 0)


def test_a_layer_without_its_input_is_not_verified(tmp_path):
    np.savez(tmp_path / "dump.npz", **LAYERS)
    result = run_cli("compare", MODEL, tmp_path / "dump.npz")
    assert result.status == 3 and "1 of 51 layers is not verified (0)" in result.out


def test_compare_passes_neither_several_frames_nor_a_truncated_one(tmp_path):
    probe, log = HostProbe(), tmp_path / "board.log"
    for _ in range(2):
        probe.send_frame(input=TENSORS["input"], output=TENSORS["op050"])
    log.write_bytes(b"".join(probe.lines[:-1]))
    assert run_cli("compare", MODEL, log).status == 2
    assert [run_cli("compare", MODEL, log, "--frame", number).status for number in (1, 2)] == [0, 3]


def test_lidar_is_undecided_on_one_output_of_one_stage(tmp_path):
    table, dumps, _ = simulate_board("int8")
    result = run_cli(
        "lidar", *write_dumps(tmp_path, table, {k: dumps[k] for k in ("points", "pillars")})
    )
    assert result.status == 3 and "4 of 4 layers are not verified" in result.out


def test_audio_is_undecided_on_part_of_the_features(tmp_path):
    case = create_audio_case()
    features = case.inputs.get_frame(0).tensors["input"].values
    captures = {file.name for file in case.inputs.get_files("capture")}
    files = [
        path for path in write_case_files(case, tmp_path).values() if path.name not in captures
    ]
    probe = HostProbe()
    probe.frame_begin(0)
    probe.window(make_probe_tensor("input", features), 0, 64)
    probe.frame_end()
    (tmp_path / "board.log").write_bytes(probe.log)
    result = run_cli("audio", *files, tmp_path / "board.log")
    assert result.status == 3 and "Only 64 of" in result.out


def test_audio_fails_on_a_wrong_output_with_correct_features(tmp_path):
    case = create_audio_case()
    tensors = {key: tensor.values for key, tensor in case.inputs.get_frame(0).tensors.items()}
    captures = {file.name for file in case.inputs.get_files("capture")}
    files = [
        path for path in write_case_files(case, tmp_path).values() if path.name not in captures
    ]
    dump = {key: values if key == "input" else ~values for key, values in tensors.items()}
    np.savez(tmp_path / "dump.npz", **dump)
    result = run_cli("audio", *files, tmp_path / "dump.npz", "--json")
    assert (result.status, result.json["features"]["status"]) == (1, "exact")
