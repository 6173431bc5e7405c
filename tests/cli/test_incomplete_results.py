"""`evaluate` and `send` exit with 0 only if everything supplied was read and checked."""

import json

import pytest

from testkit.teaching_captures import (
    LABELS,
    MODEL,
    SCENES,
    build_scene_log,
    get_output_bytes,
    write_file,
)
from tests.cli.runner import run_cli

AP_CHECK_ARGUMENTS = ("--model", MODEL, "--labels", LABELS, "--min-ap50", "0.9")


def create_directory(directory, captures):
    for scene in ("deer", "walker"):
        write_file(directory / f"{scene}.jpg", SCENES / f"{scene}.jpg")
    for name, content in captures.items():
        write_file(directory / name, content)
    return directory


def test_images_alone_score_the_simulator_and_report_it(tmp_path):
    result = run_cli("evaluate", create_directory(tmp_path, {}), *AP_CHECK_ARGUMENTS, "--json")
    assert (result.status, result.json["simulated"], result.json["ap50"]) == (0, True, 1)
    assert "simulator only" in run_cli("evaluate", tmp_path, *AP_CHECK_ARGUMENTS).out
    send_result = run_cli("send", tmp_path, "--model", MODEL)
    assert send_result.status == 0 and "simulator's" in send_result.out


def test_a_capture_for_every_image_passes(tmp_path):
    captures = {f"{scene}.bin": get_output_bytes(scene) for scene in ("deer", "walker")}
    result = run_cli(
        "evaluate", create_directory(tmp_path, captures), *AP_CHECK_ARGUMENTS, "--json"
    )
    assert (result.status, result.json["simulated"], result.json["complete"]) == (0, False, True)


@pytest.mark.parametrize("is_readable", [True, False])
def test_the_simulator_does_not_replace_unpaired_dumps(tmp_path, is_readable):
    content = get_output_bytes("empty") if is_readable else b""
    create_directory(tmp_path, {"deer_out.bin": content, "walker_out.bin": content})
    result = run_cli("evaluate", tmp_path, *AP_CHECK_ARGUMENTS)
    assert result.status == 2 and "deer_out.bin" in result.err


def test_an_image_without_a_dump_is_excluded_from_scores_and_detections(tmp_path):
    directory = create_directory(tmp_path / "day", {"deer.bin": get_output_bytes("deer")})
    detections = tmp_path / "detections.json"
    result = run_cli(
        "evaluate", directory, *AP_CHECK_ARGUMENTS, "--detections", detections, "--json"
    )
    assert (result.status, result.json["scored"]) == (3, 1)
    assert [entry["name"] for entry in result.json["failed"]] == ["walker.jpg"]
    assert [entry["image_id"] for entry in json.loads(detections.read_text())] == ["deer.bin"]
    send_result = run_cli("send", directory, "--model", MODEL, "--json")
    assert (send_result.status, send_result.json["frames"]) == (3, 1)


def test_a_dump_with_nothing_to_compare_is_undecided(tmp_path):
    write_file(tmp_path / "deer.bin", get_output_bytes("deer"))
    result = run_cli("evaluate", tmp_path, "--model", MODEL, "--json")
    assert (result.status, result.json["unchecked"][0]["name"]) == (3, "deer.bin")


def test_dumps_for_only_some_of_the_labelled_images_are_undecided(tmp_path):
    write_file(tmp_path / "deer.bin", get_output_bytes("deer"))
    result = run_cli("evaluate", tmp_path, *AP_CHECK_ARGUMENTS)
    assert result.status == 3 and "missing labelled frames" in result.out


def test_a_lost_box_line_beside_a_complete_tensor_is_undecided(tmp_path):
    lines = build_scene_log("crowd").splitlines(keepends=True)
    write_file(tmp_path / "crowd.log", "".join([*lines[:2], *lines[3:]]))
    write_file(tmp_path / "crowd.bin", get_output_bytes("crowd"))
    write_file(tmp_path / "crowd.jpg", SCENES / "crowd.jpg")
    assert run_cli("evaluate", tmp_path, "--model", MODEL).status == 3


def test_send_excludes_a_classifier_image_without_a_dump(corpus, tmp_path):
    create_directory(tmp_path, {"deer.bin": bytes([127, *[128] * 9])})
    model = corpus / "models" / "resnet.tflite"
    profile = model.with_suffix(".toml")
    result = run_cli("send", tmp_path, "--model", model, "--profile", profile, "--json")
    assert (result.status, result.json["frames"]) == (3, 1)


def test_a_result_line_that_was_not_parsed_is_undecided(tmp_path):
    tensor = ", ".join(map(str, get_output_bytes("deer")))
    write_file(tmp_path / "deer.log", f"{tensor}\ndetected animal score=0.9 left=3 top=4 rig\n")
    write_file(tmp_path / "deer.jpg", SCENES / "deer.jpg")
    result = run_cli("evaluate", tmp_path, "--model", MODEL, "--json")
    assert result.status == 3 and "could not be parsed" in result.json["unchecked"][0]["reason"]
