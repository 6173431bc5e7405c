import csv
import io

import numpy as np
import pytest

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.case.input_file import create_input_file, detect_file_kind, load_input_file
from inspector.core.profile import parse_profile
from inspector.demo.examples import load_recorded_case, load_teaching_case
from inspector.report.results import format_boxes_csv
from tests.cli.runner import DEMO_DIRECTORY, MODEL, SCENE, TEACHING_DIRECTORY


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("x.bin", MODEL.read_bytes(), "model"),
        ("x.bin", SCENE.read_bytes(), "source"),
        ("paste", b"[postprocess]\r\nconf = 0.3", "profile"),
        ("x.txt", b"person\ntraffic light\n", "labels"),
        ("x.txt", b"DONE\n", "capture"),
        ("x.txt", b"ab cd ef 80 80\n", "capture"),
        ("x.txt", b"1\n2\n3\n", "capture"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_recognised_by_its_content(name, content, kind):
    assert detect_file_kind(name, content) == kind


def test_a_new_image_replaces_the_old_and_a_float_model_is_added():
    paths = [
        TEACHING_DIRECTORY / "scenes" / "deer.jpg",
        TEACHING_DIRECTORY / "trailcam_float.tflite",
    ]
    inputs = load_teaching_case("walker").with_files(map(load_input_file, paths)).inputs
    assert [file.name for file in inputs.files] == [
        "trailcam.tflite",
        "deer.jpg",
        "trailcam_float.tflite",
    ]
    assert inputs.model.name == "trailcam.tflite"


def test_images_are_paired_with_captures_by_name():
    names = ["coffee.npz", "astronaut.npz", "astronaut.jpg", "coffee.jpg", "yolov8n.toml"]
    case = Case.open(DEMO_DIRECTORY / name for name in names)
    assert [analyse(case, index).frame.image.name for index in (0, 1)] == [
        "coffee.jpg",
        "astronaut.jpg",
    ]


def test_logged_settings_apply_only_to_keys_that_the_user_did_not_set():
    log = create_input_file(
        "uart.log", b"CASE x kind=8 conf=75 agn=1 thr=14 above=0 cand=0 kept=0\nDONE\n"
    )
    case = load_recorded_case("coffee").with_files([log])
    settings = analyse(case).pipeline.postprocess
    assert (settings.preset, settings.conf, settings.agnostic) == ("m55", 0.75, True)
    assert analyse(case.edit({"postprocess.conf": 0.5})).pipeline.postprocess.conf == 0.5


def test_a_standalone_profile_decodes_without_the_model():
    case = load_teaching_case("walker").edit({"postprocess.preset": "m55", "postprocess.conf": 0.6})
    analysis, text = analyse(case), case.to_standalone_profile().to_toml().encode()
    assert parse_profile(text, "p", None).labels == ("person", "animal", "vehicle")
    standalone = Case().with_files(
        [create_input_file("p", text), create_input_file("o", analysis.outputs[0].to_bytes())]
    )
    assert analyse(standalone).detections.boxes == analysis.detections.boxes != ()


def test_profile_quantization_overrides_the_model_if_preferred():
    profile = create_input_file(
        "p",
        b"[conflicts]\nprefer = 'profile'\n"
        b"[[outputs]]\nshape = [1, 7, 336]\nscale = 0.001953125\nzero_point = -128",
    )
    scores = [
        analyse(case).detections.boxes[0].score
        for case in (
            load_teaching_case("walker"),
            load_teaching_case("walker").with_files([profile]),
        )
    ]
    assert scores[1] == scores[0] / 2


def test_board_boxes_in_image_coordinates_are_matched():
    case = load_recorded_case("coffee").edit({"postprocess.conf": 0.75})
    analysis = analyse(case)
    x, y, w, h = np.int32(analysis.transform.map_to_image(analysis.detections.boxes[0].xywh))
    inputs = case.with_files(
        [create_input_file("log", f"cup at {x},{y} size {w}x{h}\n".encode())]
    ).inputs
    inputs = inputs.with_table_values("capture", box_line="{label} at {x},{y} size {w}x{h}")
    assert [match.difference for match in analyse(Case(inputs, case.edits)).matches] == ["same"]


def test_a_label_stays_text_in_a_spreadsheet():
    labels = create_input_file(
        "p", (DEMO_DIRECTORY / "yolov8n.toml").read_bytes().replace(b'"cup"', b'"=cmd(),1"')
    )
    rows = list(
        csv.DictReader(
            io.StringIO(
                format_boxes_csv([analyse(load_recorded_case("coffee").with_files([labels]))])
            )
        )
    )
    assert [row["label"] for row in rows] == ["'=cmd(),1", "dining table"]
