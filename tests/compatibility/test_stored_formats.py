"""Files that release 0.1.0 wrote. The expected values are the ones that it printed for them."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np

from tests.cli.runner import MODEL, run_cli

FORMAT_1_DIRECTORY = Path(__file__).with_name("format_1")
DEER_BOX = {
    "class": 1,
    "label": "animal",
    "score": 0.9765625,
    "code": 122,
    "input_xywh": [36, 58, 50, 52],
    "image_xywh": None,
}


def test_a_saved_profile_decodes_with_and_without_its_model(tmp_path):
    output = tmp_path / "output.bin"
    output.write_bytes(zipfile.Path(FORMAT_1_DIRECTORY / "full.m55case", "files/0").read_bytes())
    for model in ([], ["--model", MODEL]):
        profile = ["--profile", FORMAT_1_DIRECTORY / "saved-profile.toml"]
        (frame,) = run_cli("decode", output, *profile, *model, "--json").json["frames"]
        assert (frame["threshold_code"], frame["boxes"]) == (-51, [DEER_BOX])


def test_a_case_keeps_its_model_image_profile_and_capture():
    (frame,) = run_cli("decode", FORMAT_1_DIRECTORY / "full.m55case", "--json").json["frames"]
    assert frame["threshold_code"] == -51
    assert frame["boxes"] == [DEER_BOX | {"image_xywh": [144, 232, 200, 208]}]
    assert (
        run_cli("diagnose", FORMAT_1_DIRECTORY / "full.m55case", "--json").json["verdict"]
        == "healthy"
    )


def test_a_case_that_is_saved_again_keeps_its_notes_and_settings(tmp_path):
    copy = tmp_path / "copy.m55case"
    assert run_cli("save", FORMAT_1_DIRECTORY / "full.m55case", "--out", copy).status == 0
    manifest = json.loads(zipfile.Path(copy, "m55case.json").read_bytes())
    assert manifest["notes"] == "Seit der DMA-Änderung"
    assert manifest["settings"] == {"postprocess.iou": 0.5}
    assert manifest["tables"] == {"energy": {"events": 20}}
    assert [file["kind"] for file in manifest["files"]] == ["capture", "model", "profile", "source"]


def test_a_recording_gives_both_frames_and_replays_live():
    recording = (FORMAT_1_DIRECTORY / "recording.log", "--model", MODEL, "--json")
    frames = run_cli("decode", *recording).json["frames"]
    assert [frame["boxes"] for frame in frames] == [[DEER_BOX]] * 2
    assert [frame["board_boxes"] for frame in frames] == [[DEER_BOX | {"score": None}]] * 2
    assert [frame["check"] for frame in run_cli("monitor", *recording).json["frames"]] == [
        "match"
    ] * 2


def test_a_bisection_resumes_with_its_builds_and_its_skipped_cut(tmp_path):
    shutil.copy(FORMAT_1_DIRECTORY / "progress.bisection", tmp_path)
    result = run_cli("bisect", tmp_path, "--json")
    assert (result.status, result.json["builds"]) == (3, 1)
    (tensor,) = result.json["tensors"]
    assert (tensor["key"], tensor["status"], tensor["largest_error"]) == ("op050", "wrong", 154)
    assert np.isclose(tensor["mean_error"], 4.348214)
    assert result.json["next"]["layers"] not in ([25], [50])
