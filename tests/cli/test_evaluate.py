import json

import pytest

from inspector.cli import main
from testkit.coco_reference import run_coco_evaluation
from testkit.teaching_captures import (
    LABELS,
    MODEL,
    SCENES,
    TEACHING,
    write_file,
    write_scene_captures,
)
from tests.cli.runner import run_cli


@pytest.fixture
def run_evaluate(capsys):
    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(["evaluate", *map(str, arguments)])
        out, err = capsys.readouterr()
        return exit_info.value.code, json.loads(out) if out and "--json" in arguments else out + err

    return run_command


@pytest.mark.parametrize("flags", [(), ("--conf", "0.001", "--preset", "ultralytics")])
def test_ap_on_real_images_equals_pycocotools(run_evaluate, corpus, tmp_path, flags):
    labelled, boxes = corpus / "labelled", tmp_path / "boxes.json"
    common = (
        labelled / "images",
        "--model",
        corpus / "models/yolov8n_coco.tflite",
        *flags,
        "--json",
    )
    status, coco = run_evaluate(
        *common, "--labels", labelled / "instances.json", "--detections", boxes
    )
    _, yolo = run_evaluate(*common, "--labels", labelled / "labels")
    document = json.loads((labelled / "instances.json").read_text())
    stats = run_coco_evaluation(document, json.loads(boxes.read_text())).stats
    assert status == 0 and stats[1] > 0.3
    assert (coco["ap"], coco["ap50"]) == pytest.approx(tuple(stats[:2]), abs=1e-9)
    # YOLO text cannot mark a crowd.
    document["annotations"] = [entry for entry in document["annotations"] if not entry["iscrowd"]]
    stats = run_coco_evaluation(document, json.loads(boxes.read_text())).stats
    assert (yolo["ap"], yolo["ap50"]) == pytest.approx(tuple(stats[:2]), abs=1e-3)


def test_a_directory_with_a_model_and_labels_needs_no_flags(run_evaluate):
    status, result = run_evaluate(TEACHING, "--json")
    assert (status, result["ap50"], result["true"], result["threshold_code"]) == (0, 1, 27, -64)
    assert [entry["label"] for entry in result["classes"]] == ["person", "animal", "vehicle"]


def test_a_board_that_differs_from_the_reference_fails_the_job(run_evaluate, tmp_path):
    status, text = run_evaluate(write_scene_captures(tmp_path), "--model", MODEL)
    assert status == 1
    assert "differ on 2 of 12" in text and "dumps/deer.bin: 1 missed" in text


def test_a_healthy_board_with_its_own_resize_fails_only_a_strict_job(
    run_evaluate, corpus, tmp_path
):
    for name in ("image.bmp", "output.bin"):
        write_file(tmp_path / "frame" / name, corpus / "faults/healthy-own-resize" / name)
    arguments = (tmp_path, "--model", corpus / "models/yolov8n_192.tflite")
    assert (run_evaluate(*arguments)[0], run_evaluate(*arguments, "--strict")[0]) == (0, 1)


def test_an_ap_under_the_minimum_fails_the_job(run_evaluate):
    assert run_evaluate(TEACHING, "--min-ap50", "0.85")[0] == 0
    status, text = run_evaluate(TEACHING, "--min-ap50", "0.85", "--set", "input.channels=bgr")
    assert status == 1 and "below the minimum of 0.85" in text


def test_a_bad_file_is_listed_and_leaves_the_result_undecided(run_evaluate, tmp_path):
    write_file(tmp_path / "deer.jpg", SCENES / "deer.jpg")
    write_file(tmp_path / "fox.jpg", b"not a photo")
    arguments = (tmp_path, "--model", MODEL, "--labels", LABELS, "--json")
    status, result = run_evaluate(*arguments)
    assert (status, result["true"], result["failed"][0]["name"]) == (3, 1, "fox.jpg")
    assert run_evaluate(*arguments, "--strict")[0] == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((SCENES,), "model"),
        ((SCENES / "absent", "--model", MODEL), "Cannot read"),
        ((SCENES, "--model", MODEL, "--labels", MODEL), "not a COCO file"),
    ],
)
def test_unusable_input_gives_a_one_line_error(run_evaluate, arguments, cause):
    status, text = run_evaluate(*arguments)
    assert status == 2 and cause in text and text.count("\n") == 1


def test_a_data_yaml_in_another_order_than_the_model_gives_the_same_score(tmp_path):
    labels = tmp_path / "valid" / "labels"
    labels.mkdir(parents=True)
    (tmp_path / "data.yaml").write_text("nc: 3\nnames: ['vehicle', 'animal', 'person']\n")
    for path in (TEACHING / "labels").glob("*.txt"):
        rows = [f"{2 - int(row[0])}{row[1:]}\n" for row in path.read_text().splitlines()]
        (labels / path.name).write_text("".join(rows))
    scores = [
        run_cli(
            "evaluate", TEACHING / "scenes", "--model", MODEL, "--labels", entry, "--json"
        ).json["ap"]
        for entry in (labels, TEACHING / "labels")
    ]
    assert scores[0] == pytest.approx(scores[1]) and scores[0] > 0.5
