"""The box comparison, on boards whose boxes are computed here from the reference's."""

import re
from dataclasses import replace

import numpy as np
import pytest

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.case.diagnosis import diagnose_case
from inspector.core.frame import BoardBox, BoardBoxes, Frame
from inspector.live.checks import FrameChecker
from tests.cli.runner import MODEL, TEACHING_DIRECTORY, run_cli


@pytest.fixture(scope="module")
def scene():
    return analyse(Case.open([MODEL, TEACHING_DIRECTORY / "scenes" / "crowd.jpg"]))


def create_frame(scene, map_box=tuple, class_offset=0, boxes=None, space="input", **fields):
    printed = tuple(
        BoardBox(map_box(box.xywh), box.class_index + class_offset, score=round(box.score, 3))
        for box in (scene.detections.boxes if boxes is None else boxes)
    )
    fields.setdefault("tensors", {tensor.spec.key: tensor for tensor in scene.outputs})
    fields.setdefault("source", scene.frame.source)
    return Frame(boxes=BoardBoxes(printed, space, False, 0.001), **fields)


def diagnose_frames(*frames, edits=None):
    case = Case.open([MODEL]).edit(edits or {})
    return diagnose_case(replace(case, inputs=replace(case.inputs, external_frames=frames)))


def check_live(frame, edits=None):
    return FrameChecker(Case.open([MODEL]).edit(edits or {})).check_frame(frame).status


def scale_box(x_gain, y_gain):
    return lambda xywh: tuple(np.multiply(xywh, (x_gain, y_gain) * 2).tolist())


@pytest.mark.parametrize("has_output", [True, False])
@pytest.mark.parametrize(
    ("map_box", "expected"),
    [
        (scale_box(1, 0.6), "x, w and scores agree; y and h are 0.[56]"),
        (lambda b: (128 - b[0] - b[2], *b[1:]), "x is mirrored"),
        (lambda b: (b[0] - b[2] / 2, *b[1:]), r"x is lower by 0.[45]\d* × w"),
    ],
)
def test_an_unlisted_transform_is_described(scene, map_box, expected, has_output):
    frame = create_frame(scene, map_box, **({} if has_output else {"tensors": {}}))
    (finding,) = diagnose_frames(frame).findings
    assert finding.cause == "decode-transform"
    assert re.search(expected, finding.message)
    assert check_live(frame) == ("mismatch" if has_output else "unchecked")


def test_a_class_offset_is_fitted_on_the_boxes_of_all_frames(scene):
    frames = [create_frame(scene, class_offset=1) for _ in range(2)]
    (finding,) = diagnose_frames(*frames).findings
    assert (finding.cause, finding.parameters["class_offsets"]) == ("decode-class", [1])
    assert finding.parameters["box_count"] == 2 * len(scene.detections.boxes)


def test_no_box_despite_confident_anchors_is_a_fault(scene):
    frame = create_frame(scene, boxes=())
    assert [finding.cause for finding in diagnose_frames(frame).findings] == ["decode-unexplained"]
    assert check_live(frame) == "mismatch"


def test_a_lost_best_box_is_an_nms_fault(scene):
    frame = create_frame(scene, boxes=scene.detections.boxes[1:])
    assert [finding.stage for finding in diagnose_frames(frame).findings] == ["nms"]


def test_a_short_result_list_is_a_fault_only_against_a_stated_preset(scene):
    frame = create_frame(scene, boxes=scene.detections.boxes[:5])
    diagnosis, stated = diagnose_frames(frame), {"postprocess.preset": "exact"}
    assert (diagnosis.verdict, check_live(frame)) == ("healthy", "match")
    assert diagnosis.profile_edits["postprocess.max_boxes"] == 5
    assert diagnose_frames(frame, edits=stated).findings[0].stage == "nms"
    assert check_live(frame, stated) == "mismatch"


def test_the_order_of_qsort_among_equal_scores_is_benign(corpus):
    directory = corpus / "regressions" / "ties"
    result = run_cli(
        *("diagnose", directory / "output.bin", directory / "st.log", "--preset", "st", "--json"),
        *("--model", corpus / "models" / "yolov8n_coco.tflite"),
        *("--set", "capture.box_line=det c={class} s={score} cx={cx} cy={cy} w={w} h={h}"),
    )
    statuses = {row["stage"]: row["status"] for row in result.json["stages"]}
    assert (statuses["decode"], statuses["nms"]) == ("ok", "ok")


@pytest.mark.parametrize(("width", "height"), [(800, 480), (500, 375)])
def test_boxes_scaled_to_a_display_or_an_unknown_image_are_benign(scene, width, height):
    frame = create_frame(scene, scale_box(width / 128, height / 128), space=None, source=None)
    diagnosis = diagnose_frames(frame)
    assert not diagnosis.findings and check_live(frame) == "match"
    assert any(f"{width}×{height}" in note for note in diagnosis.notes)


@pytest.mark.parametrize("has_scores", [True, False])
def test_boxes_alone_of_another_resize_filter_are_healthy(scene, has_scores):
    nearest = analyse(scene.case.edit({"input.resize": "nearest"}))
    boxes = tuple(
        BoardBox(tuple(np.rint(box.xywh).tolist()), score=box.score if has_scores else None)
        for box in nearest.detections.boxes
    )
    diagnosis = diagnose_frames(Frame(source=scene.frame.source, boxes=BoardBoxes(boxes)))
    assert diagnosis.verdict == "healthy"
    assert not (has_scores and diagnosis.is_exact)
