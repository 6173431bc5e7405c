import subprocess
import sys

import numpy as np
import pytest

from inspector.demo.audio_examples import FAULTS, WORDS, create_audio_case, encode_wav
from tests.audio.test_features import generate_sine
from tests.cli.runner import MODEL, SCENE, run_cli


def write_case_files(case, directory):
    """Write the files of `case` to `directory`, and return their paths by suffix."""
    for input_file in case.inputs.files:
        (directory / input_file.name).write_bytes(input_file.content)
    return {path.suffix: path for path in directory.iterdir()}


@pytest.mark.parametrize(
    ("word", "expected_label"),
    [("yes", "yes"), ("silence", "silence"), ("noise", "unknown"), ("no", "go")],
)
def test_the_keyword_spotter_gives_tflms_classes_in_the_simulator_and_on_the_m55(
    corpus, tmp_path, word, expected_label
):
    files = corpus / "models/kws.tflite", corpus / f"audio/{word}.wav"
    flags = "--profile", corpus / "models/kws.toml", "--json", "--out"
    reference, m55 = (
        run_cli(command, *files, *flags, tmp_path / f"{command}.npz").json
        for command in ("simulate", "emulate")
    )
    assert (
        reference["classes"][0]["label"] == expected_label
        and m55["classes"] == reference["classes"]
    )
    with (
        np.load(tmp_path / "simulate.npz") as reference_layers,
        np.load(tmp_path / "emulate.npz") as board,
    ):
        assert len(reference_layers) == 14 and all(
            np.array_equal(reference_layers[key], board[key]) for key in reference_layers
        )


@pytest.mark.parametrize("seed", range(4))
def test_keywords_in_a_long_clip_are_found_at_their_start_times(tmp_path, seed):
    result = run_cli(
        "audio", *write_case_files(create_audio_case(seed=seed), tmp_path).values(), "--json"
    )
    assert (result.status, result.json["features"]["status"]) == (0, "exact")
    actual = [(entry["label"], entry["start"]) for entry in result.json["keywords"]]
    assert actual == [(label, pytest.approx(start, abs=0.15)) for label, start in WORDS]


@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_diagnose_identifies_an_injected_front_end_fault(tmp_path, fault):
    result = run_cli(
        "diagnose", *write_case_files(create_audio_case(fault), tmp_path).values(), "--json"
    )
    causes = [entry["cause"] for entry in result.json["findings"] if entry["proven"]]
    assert causes == ([f"audio-{fault}"] if fault else [])
    assert result.status == bool(fault)


def test_captured_pcm_serves_as_the_input(tmp_path):
    files = write_case_files(create_audio_case(), tmp_path)
    (pcm := tmp_path / "микрофон 1.pcm").write_bytes(files[".wav"].read_bytes()[44:])
    flags = "--profile", files[".toml"], "--json", "--set", "audio.start=3"
    from_pcm, from_wav = (
        run_cli("simulate", files[".tflite"], clip, *flags).json for clip in (pcm, files[".wav"])
    )
    assert from_pcm["classes"] == from_wav["classes"] and from_pcm["classes"][0]["label"] == "fall"
    assert "covers 1 s of 4.2 s, from 3 s" in from_pcm["frames"][0]["notes"][-1]


def test_no_features_are_assumed_without_a_profile(tmp_path):
    files = write_case_files(create_audio_case(), tmp_path)
    result = run_cli("simulate", files[".tflite"], files[".wav"])
    assert result.status == 2 and "[audio] table" in result.err


@pytest.mark.parametrize(("level", "status"), [(0.5, 0), (1.2, 1)])
def test_a_test_tone_needs_no_model(tmp_path, level, status):
    (path := tmp_path / "tone.wav").write_bytes(encode_wav(generate_sine(level=level)))
    result = run_cli("audio", path, "--tone", "--json")
    assert (result.status, result.json["clipped"] > 0) == (status, bool(status))
    assert result.json["hz"] == pytest.approx(1000, abs=0.1)


def test_a_camera_case_imports_no_audio_or_lidar_implementation(tmp_path):
    script = (
        "import sys; from inspector.cli import main\n"
        "try: main(sys.argv[1:])\n"
        "except SystemExit: print(*sys.modules)"
    )
    arguments = [MODEL, SCENE, "--screenshot", tmp_path / "window.png"]
    process = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    words = (
        "audio",
        "lidar",
        "clips",
        ".points",
        "pillars",
        "bev",
        "soundfile",
        "soxr",
        "ml_dtypes",
    )
    loaded = {name for name in process.stdout.split() if any(word in name for word in words)}
    # Only the entries in the table of front ends, and the titles of two hidden tabs.
    assert loaded == {
        *("inspector.audio", "inspector.audio.front_end", "inspector.gui.audio"),
        *("inspector.lidar", "inspector.lidar.front_end", "inspector.gui.lidar"),
    }
