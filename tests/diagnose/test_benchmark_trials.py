"""The benchmark's generator and scoring, and the engine on a few of its healthy boards."""

from types import SimpleNamespace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from testkit.trials.board import Board, Level, compute_tensors
from testkit.trials.generator import Trial, TrialPlan, generate_trial
from testkit.trials.network import KERNELS, load_network
from testkit.trials.scoring import run_trial, score_diagnosis
from testkit.trials.splits import MODELS, SPLITS


@pytest.mark.parametrize("level", Level)
@pytest.mark.parametrize("number", range(3))
def test_healthy_board_raises_no_false_alarm(tmp_path, level, number):
    plan = TrialPlan("calibration", 1, 4 * number + level, "healthy", level)
    assert generate_trial(plan, tmp_path / "trial", "teaching")
    result = run_trial(tmp_path / "trial")
    assert result.verdict in ("healthy", "undecided"), result.summary


def test_plan_generates_identical_files(tmp_path):
    plan = TrialPlan("calibration", 1, 0, "unlisted", Level.INPUT, "torn-frame")
    contents = []
    for directory in (tmp_path / "first", tmp_path / "second"):
        generate_trial(plan, directory, "teaching")
        contents.append({path.name: path.read_bytes() for path in directory.iterdir()})
    assert "input.bin" in contents[0] and contents[0] == contents[1]


def test_splits_share_no_model_and_no_image():
    calibration, held_out = (
        {name for model in models for name in (model.name, *model.images)}
        for models in SPLITS.values()
    )
    assert not calibration & held_out


def test_board_output_equals_one_litert_run():
    model = MODELS["teaching"]
    values = np.random.default_rng(0).integers(-128, 128, (1, 128, 128, 3), np.int8)
    interpreter = Interpreter(str(model.path), experimental_op_resolver_type=KERNELS["reference"])
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], values)
    interpreter.invoke()
    expected = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    actual = compute_tensors(Board(model, load_network(model.path)), values)["op050"]
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize(
    ("group", "stage", "verdict", "finding", "expected"),
    [
        ("healthy", "", "healthy", None, "right"),
        ("healthy", "", "faulty", ("shift", "layer", 3), "wrong"),
        ("unlisted", "mapping", "faulty", ("decode-transform", "decode", None), "right"),
        ("unlisted", "nms", "faulty", ("decode-transform", "decode", None), "wrong"),
        ("unlisted", "output", "faulty", ("layer-unexplained", "layer", 50), "right"),
        ("unlisted", "output", "faulty", ("layer-unexplained", "layer", 3), "wrong"),
        ("unlisted", "input", "undecided", None, "undecided"),
        ("catalogued", "layer", "faulty", ("shift", "layer", 3), "right"),
        ("catalogued", "layer", "faulty", ("shift", "layer", 4), "wrong"),
        ("catalogued", "layer", "faulty", ("padding", "layer", 3), "wrong"),
        ("unattributable", "layer", "healthy", None, "wrong"),
    ],
)
def test_scoring_rule(group, stage, verdict, finding, expected):
    trial = Trial(group, "layers", "shift", stage, 3, "teaching", "", True, False)
    findings = (
        [SimpleNamespace(cause=finding[0], stage=finding[1], layer=finding[2])] if finding else []
    )
    assert score_diagnosis(trial, verdict, findings) == expected
