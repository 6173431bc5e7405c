import shutil

import numpy as np
import pytest

import inspector
from inspector.sim import resume
from tests.cli.runner import DEMO_DIRECTORY, MODEL, SCENE, run_cli

FAULTY_LAYER = 13


@pytest.fixture(scope="module")
def layers():
    """The layers of a healthy board, and of one that adds 40 to three values of a layer."""
    model = inspector.load_model(MODEL)
    healthy = dict(inspector.simulate(model, inspector.preprocess_image(model, SCENE)))
    corrupted = healthy["op013"].copy()
    corrupted.ravel()[np.argsort(corrupted, axis=None)[:3]] += 40
    return healthy, dict(resume(model, healthy, {"op013": corrupted}))


@pytest.fixture
def dumps(layers, tmp_path):
    np.savez(tmp_path / "before.npz", **layers[1])
    np.savez(tmp_path / "after.npz", **layers[0])
    return tmp_path / "before.npz", tmp_path / "after.npz"


def write_box_log(path, *frames):
    lines = [line for boxes in frames for line in (*(f"BOX {box}" for box in boxes), "DONE")]
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize("flags", [(), ("--model", MODEL)])
def test_the_first_different_layer_is_named_with_or_without_a_model(dumps, flags):
    result = run_cli("diff", *dumps, *flags, "--json")
    assert (result.status, result.json["first_different_layer"]) == (1, FAULTY_LAYER)
    rows = {row["key"]: row for row in result.json["layers"]}
    difference = rows["op013"]["difference"]
    assert (difference["differing"], difference["largest"]) == (3, 40)
    assert rows["op012"]["status"] == "same"
    expected = ("faulty", "exact") if flags else (None, None)
    assert (rows["op013"]["status_a"], rows["op013"]["status_b"]) == expected
    assert "layer 13" in run_cli("diff", *dumps, *flags).out
    same = run_cli("diff", dumps[0], dumps[0], *flags, "--json")
    assert (same.status, same.json["first_different_layer"]) == (0, None)


@pytest.mark.parametrize("flags", [(), ("--model", MODEL)])
def test_layers_are_paired_by_key_and_disjoint_dumps_are_incomparable(layers, tmp_path, flags):
    def diff_subsets(keys_a, keys_b):
        for name, keys in (("a", keys_a), ("b", keys_b)):
            np.savez(tmp_path / f"{name}.npz", **{key: layers[0][key] for key in keys})
        return run_cli("diff", tmp_path / "a.npz", tmp_path / "b.npz", *flags).status

    assert diff_subsets(["op015", "op016"], ["op016"]) == 0
    assert diff_subsets(["op015"], ["op016"]) == 3


def test_raw_dumps_need_no_model(layers, tmp_path):
    for name, run in zip("ab", layers, strict=True):
        (tmp_path / name).mkdir()
        for key in ("op012", "op013"):
            run[key].tofile(tmp_path / name / f"{key}.bin")
        run["op013"].tofile(tmp_path / f"{name}.bin")
    result = run_cli("diff", tmp_path / "a", tmp_path / "b", "--json")
    assert result.json["first_different_layer"] == FAULTY_LAYER
    result = run_cli("diff", tmp_path / "a.bin", tmp_path / "b.bin", "--json")
    assert (result.status, result.json["layers"][0]["difference"]["differing"]) == (1, 3)


def test_a_saved_case_lends_its_model_to_a_raw_dump(dumps, layers, tmp_path):
    case_path = tmp_path / "before fix.m55case"
    assert run_cli("save", dumps[0], "--model", MODEL, "--out", case_path).status == 0
    layers[1]["op050"].tofile(tmp_path / "output.bin")
    result = run_cli("diff", tmp_path / "output.bin", case_path, "--json")
    assert result.status == 0
    assert {(box["status"], box["b"]["label"]) for box in result.json["boxes"]} == {
        ("same", "person"),
        ("same", "vehicle"),
    }
    result = inspector.diff_cases(inspector.open_case(case_path), inspector.open_case(dumps[1]))
    assert result.first_different_layer == FAULTY_LAYER


def test_checksums_locate_the_layer_where_two_boards_differ(tmp_path):
    logs = tmp_path / "a.log", tmp_path / "b.log"
    for log, flags in zip(logs, ((), ("--corrupt-layer", 6)), strict=True):
        flags += ("--frames", 1, "--record", log)
        run_cli("monitor", "emulator", "--model", MODEL, "--image", SCENE, *flags)
    for flags in ((), ("--model", MODEL)):
        assert run_cli("diff", *logs, *flags, "--json").json["first_different_layer"] == 6


def test_a_recording_equals_its_copy(tmp_path):
    log = DEMO_DIRECTORY / "live-board.log"
    assert run_cli("diff", log, shutil.copy(log, tmp_path)).status == 0


def test_box_logs_are_compared_frame_by_frame(tmp_path):
    first, second = "cls=0 q=100 x=10 y=20 w=30 h=40", "cls=1 q=80 x=90 y=90 w=20 h=20"
    a = write_box_log(tmp_path / "a.log", [first, second], [first, second])
    b = write_box_log(tmp_path / "b.log", [second, first], [first.replace("x=10", "x=11")])
    result = run_cli("diff", a, b, "--json")
    assert (result.status, result.json["frame_index_a"]) == (1, 1)
    assert [box["status"] for box in result.json["boxes"]] == ["moved", "only_a"]
    assert result.json["boxes"][0]["b"]["xywh"] == [11, 20, 30, 40]
    assert run_cli("diff", a, b, "--frame", 2, "--frame-b", 1).status == 0
    assert run_cli("diff", a, b, "--frame", 3).status == 2


def test_simulated_results_are_not_compared():
    assert run_cli("diff", SCENE, SCENE, "--model", MODEL).status == 3
