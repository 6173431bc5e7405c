import shutil
import tomllib

import pytest

from inspector.case.analysis import analyse
from inspector.case.archive import load_case
from inspector.case.case import Case
from tests.cli.runner import MODEL, SCENE, run_cli

# docs/teaching.md: int8 [1, 7, 336] with scale 1/256 and zero point -128.
OUTPUT = "[[outputs]]\nshape = [1, 7, 336]\nscale = 0.00390625\nzero_point = -128\n"
STALE_OUTPUT = OUTPUT.replace("0.00390625", "0.001953125")


@pytest.fixture
def write_profile(tmp_path):
    def write(text):
        (path := tmp_path / "profile.toml").write_text(text)
        return path

    return write


def simulate_scene(*args):
    return run_cli("simulate", MODEL, SCENE, "--json", *args)


def get_top_score(result):
    return result.json["frames"][0]["boxes"][0]["score"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (STALE_OUTPUT, "scale is 0.001953125 in the profile and 0.00390625 in the model"),
        (OUTPUT.replace("-128", "0"), "zero_point is 0 in the profile and -128 in the model"),
        (OUTPUT.replace("7, 336", "336, 7"), "[1, 336, 7] in the profile and [1, 7, 336] in"),
        (OUTPUT + 'dtype = "int16"', "dtype is int16 in the profile and int8 in the model"),
        (OUTPUT * 2, "outputs is 2 in the profile and 1 in the model"),
        ("[input]\nsize = 192", "input.size is [192, 192] in the profile and [128, 128] in"),
        ("[input]\nrange = [-1, 1]", "range is [-1, 1] in the profile and [0, 1] in the model"),
        ('labels = ["animal", "person", "vehicle"]', "'animal' is 0 in the profile and 1 in"),
    ],
)
def test_a_conflict_names_both_values_and_the_remedy(write_profile, text, expected):
    profile = write_profile(text)
    result = simulate_scene("--profile", profile)
    assert result.status == 2 and expected in result.err and "conflicts.prefer" in result.err
    resolved = simulate_scene("--profile", profile, "--set", "conflicts.prefer=model")
    assert resolved.json == simulate_scene().json


@pytest.mark.parametrize(
    "text",
    [
        OUTPUT.replace("0.00390625", "0.003906").replace("[1, 7", "[7"),
        "[[outputs]]\nshape = [1, 7, 336]",
        "[input]\nsize = 128\nrange = [0, 255]\nstd = 255",
        'labels = ["Person", "Tier", "Fahrzeug"]',
    ],
)
def test_an_equivalent_value_is_no_conflict(write_profile, text):
    result = simulate_scene("--profile", write_profile(text))
    assert get_top_score(result) == get_top_score(simulate_scene())


def test_an_explicit_override_applies_and_is_reported(write_profile):
    result = simulate_scene(
        "--profile", write_profile(f'{STALE_OUTPUT}[conflicts]\nprefer = "profile"')
    )
    assert get_top_score(result) == pytest.approx(get_top_score(simulate_scene()) / 2, abs=1e-4)


def test_no_command_reports_a_result_under_a_conflict(write_profile, tmp_path):
    layers, images = tmp_path / "layers.npz", tmp_path / "images"
    run_cli("simulate", MODEL, SCENE, "--out", layers)
    images.mkdir()
    shutil.copy(SCENE, images)
    for args in (
        ("diagnose", layers, "--model", MODEL),
        ("decode", layers, "--model", MODEL),
        ("compare", MODEL, layers),
        ("evaluate", images, "--model", MODEL),
        ("export-input", MODEL, SCENE, "--out", tmp_path / "input.bin"),
    ):
        result = run_cli(*args, "--profile", write_profile(STALE_OUTPUT))
        assert result.status == 2 and "conflicts with the model" in result.err, args


def test_a_case_with_a_conflict_is_saved_and_loaded_unchanged(write_profile, tmp_path):
    path = tmp_path / "stale.m55case"
    assert run_cli("save", MODEL, SCENE, write_profile(STALE_OUTPUT), "--out", path).status == 0
    assert load_case(path).inputs.profile.outputs[0].scale == 0.001953125
    assert run_cli("decode", path).status == 2
    assert run_cli("decode", path, "--set", "conflicts.prefer=model").status == 0


def test_a_saved_profile_holds_nothing_from_the_model():
    case = Case.open([MODEL, SCENE], {"postprocess.conf": 0.6})
    assert tomllib.loads(case.to_profile().to_toml()) == {"postprocess": {"conf": 0.6}}


def test_a_saved_edit_that_contradicts_the_model_still_applies(write_profile):
    case = Case.open([MODEL, SCENE], {"input.range": (-1, 1)})
    reopened = Case.open([MODEL, SCENE, write_profile(case.to_profile().to_toml())])
    assert analyse(reopened).pipeline.input.range == (-1, 1)
