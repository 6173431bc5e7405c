import json
import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.core.binding import bind_tensor
from inspector.detect import CandidateStatus, decode
from inspector.detect.case_log import format_case_log
from inspector.detect.thresholds import ThresholdSteps
from tests.detect import reference_decoder
from tests.detect.factories import encode_boxes, make_pipeline, make_tensor


def test_every_reference_log_is_matched_line_for_line(corpus):
    directories = [path.parent for path in sorted(corpus.glob("postprocess/*/expected.log"))]
    assert len(directories) == 12
    for directory in directories:
        detections = analyse(
            Case.open([directory / "output.bin", directory / "profile.toml"])
        ).detections
        assert (
            format_case_log(detections, directory.name)
            == (directory / "expected.log").read_text().splitlines()
        )


def test_every_real_head_gives_the_reference_boxes(corpus):
    directories = sorted((corpus / "detections").iterdir())
    assert len(directories) == 10
    for directory in directories:
        expected = json.loads((directory / "expected.json").read_text())
        model = corpus / "models" / directory.name
        files = [
            model.with_suffix(".tflite"),
            model.with_suffix(".toml"),
            directory / "outputs.npz",
        ]
        boxes = analyse(Case.open(files, {"postprocess.conf": expected["conf"]})).detections.boxes
        assert [box.class_index for box in boxes] == [box["class"] for box in expected["boxes"]]
        for box, expected_box in zip(boxes, expected["boxes"], strict=True):
            assert box.score == pytest.approx(expected_box["score"], abs=1e-5), directory.name
            assert box.xywh == pytest.approx(expected_box["input_xywh"], abs=0.006), directory.name


def detect_in_image(corpus, model, image_name, **edits):
    files = [corpus / "models" / f"{model}.{suffix}" for suffix in ("tflite", "toml")]
    edits = {key.replace("_", ".", 1): value for key, value in edits.items()}
    return analyse(Case.open([*files, corpus / "images" / image_name], edits)).detections.boxes


def test_face_boxes_equal_those_published_by_arm(corpus):
    couple = detect_in_image(corpus, "yolo_fastest_face", "couple.bmp", postprocess_conf=0.5)
    assert [tuple(map(int, box.xywh)) for box in couple] == [(89, 17, 41, 56), (27, 81, 48, 53)]
    assert [box.score for box in couple] == pytest.approx([0.999246, 0.995367], abs=1e-6)
    (face,) = detect_in_image(corpus, "yolo_fastest_face", "glasses.bmp", postprocess_conf=0.5)
    assert tuple(map(int, face.xywh)) == (87, 35, 53, 64)


def test_two_face_models_with_different_heads_agree_on_the_faces(corpus):
    edits = {"postprocess_conf": 0.4, "input_fit": "crop"}
    cells = detect_in_image(corpus, "fomo_face", "faces.bmp", **edits)
    faces = np.array(
        [box.xywh for box in detect_in_image(corpus, "blazeface", "faces.bmp", **edits)]
    )
    assert len(cells) == 3  # as OpenMV's own test expects
    centres = [(np.add(box.xywh[:2], np.divide(box.xywh[2:], 2))) * 128 / 96 for box in cells]
    inside = [
        ((faces[:, :2] < c) & (c < faces[:, :2] + faces[:, 2:])).all(1).any() for c in centres
    ]
    assert sum(inside) >= 2


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    grid_head=st.booleans(),
    m55=st.booleans(),
    agnostic=st.booleans(),
    classes=st.integers(1, 4),
    levels=st.sampled_from([2, 3, 6, 256]),
    size=st.sampled_from([(32, 32), (96, 64), (128, 128)]),
    conf=st.sampled_from([0, 0.1, 0.25, 0.5, 0.9, 1]),
    percent=st.sampled_from([0, 25, 45, 50, 100]),
)
def test_every_anchor_status_equals_the_scalar_reference(
    seed, grid_head, m55, agnostic, classes, levels, size, conf, percent
):
    rng = np.random.default_rng(seed)
    # Few levels give tied scores, equal boxes, and IoUs that equal the threshold.
    palette = rng.choice(np.arange(-128, 128), levels, replace=False)
    if grid_head:
        anchors, scale, zero_point = [(1.1, 2.4), (2.5, 1.0)], 0.03, int(rng.integers(-60, 60))
        codes = rng.choice(palette, (1, size[1] // 16, size[0] // 16, 2 * (5 + classes)))
        head = {"kind": "yolov2", "anchors": [anchors]}
    else:
        anchors = None
        scale = rng.choice([1 / 256, 0.005075])
        zero_point = rng.choice([-128, -110])
        codes = rng.choice(palette, (1, 4 + classes, size[0] * size[1] * 21 // 1024))
        head = {"kind": "yolov8"}
    decoded = list(reference_decoder.decode_anchors(codes, scale, int(zero_point), anchors, m55))
    statuses, kept = reference_decoder.select_boxes(decoded, size, conf, percent, agnostic, m55)

    postprocess = {"preset": "m55" if m55 else "exact", "conf": conf, "iou": percent / 100}
    result = decode(
        [make_tensor(codes, scale, zero_point)],
        make_pipeline(size, agnostic=agnostic, **postprocess, **head),
    )

    assert [(box.anchor, box.class_index) for box in result.boxes] == kept
    assert set(np.flatnonzero(result.anchor_statuses != CandidateStatus.UNDER_THRESHOLD)) == set(
        statuses
    )
    for row, anchor in enumerate(result.anchor.tolist()):
        status, box, suppressor = statuses[anchor]
        assert CandidateStatus(result.status[row]).name == status
        assert result.corners[row].tolist() == pytest.approx(box, abs=0 if m55 else 1e-9)
        if suppressor is not None:
            intersection, union = reference_decoder.compute_intersection_and_union(
                box, statuses[suppressor][1]
            )
            assert result.anchor[result.suppressed_by[row]] == suppressor
            assert result.iou[row] == pytest.approx(intersection / union)


@pytest.mark.parametrize("agnostic", [False, True])
def test_thousands_of_candidates_are_suppressed_as_opencv_does(agnostic):
    rng = np.random.default_rng(5)
    boxes = np.hstack((rng.integers(0, 500, (3000, 2)), rng.integers(20, 120, (3000, 2))))
    scores, class_indices = (rng.permutation(3000) + 1500) / 4608, rng.integers(0, 3, 3000)
    rows = [
        (*box, score, class_index)
        for box, score, class_index in zip(boxes, scores, class_indices, strict=True)
    ]
    result = decode(*encode_boxes(rows, (640, 640), 3, agnostic=agnostic, iou=0.4501))
    groups = (class_indices * (not agnostic)).astype(np.int32)
    expected = cv2.dnn.NMSBoxesBatched(boxes.tolist(), scores.tolist(), groups, 0.25, 0.4501)
    assert [box.anchor for box in result.boxes] == list(expected)


def test_an_iou_equal_to_the_threshold_suppresses_nothing():
    pair = [(0, 0, 20, 10, 0.9, 0), (0, 0, 9, 10, 0.8, 0)]  # IoU = 90 / 200
    assert len(decode(*encode_boxes(pair, preset="m55", iou=0.45)).boxes) == 2
    assert len(decode(*encode_boxes(pair, preset="m55", iou=0.4499)).boxes) == 1


def test_soft_nms_decays_scores_and_reorders():
    boxes = [
        (0, 0, 10, 10, 0.9, 0),
        (5, 0, 10, 10, 0.8, 1),
        (1, 0, 10, 10, 0.7, 0),
        (50, 50, 9, 9, 0.625, 0),
    ]
    result = decode(*encode_boxes(boxes, preset="openmv"))
    assert [box.anchor for box in result.boxes] == [0, 3, 1]
    assert result.boxes[2].score == pytest.approx(0.8 * math.exp(-((1 / 3) ** 2) / 0.1))
    assert result.anchor_statuses[2] == CandidateStatus.SUPPRESSED
    result = decode(*encode_boxes(boxes, preset="openmv", conf=0.625))
    assert result.above_threshold_count == 3  # the comparison is strict


@pytest.mark.parametrize(
    ("preset", "second", "kept"),
    [
        ("exact", (40, 40, 30, 30), 1),  # inside the first: IoU 0.56
        ("himax", (40, 40, 30, 30), 1),
        ("sscma", (40, 40, 30, 30), 1),
        ("exact", (50, 50, 30, 30), 1),
        ("himax", (50, 50, 30, 30), 2),  # about their corners the two share 25 × 25: IoU 0.33
        ("sscma", (50, 50, 30, 30), 1),
        ("exact", (35, 35, 30, 30), 2),  # IoU 0.33
        ("himax", (35, 35, 30, 30), 1),
    ],
)
def test_vendor_presets_use_their_own_iou_convention(preset, second, kept):
    boxes = [(40, 40, 40, 40, 0.9, 0), (*second, 0.8, 0)]
    assert len(decode(*encode_boxes(boxes, preset=preset)).boxes) == kept


def test_centres_can_be_taken_for_corners():
    boxes = [(40, 40, 40, 40, 0.9, 0), (40, 40, 30, 30, 0.8, 0)]  # from 60 and 55: 25 × 25 shared
    assert len(decode(*encode_boxes(boxes, overlap="centre-as-corner")).boxes) == 2


def test_esp_dl_adds_one_to_width_and_height():
    boxes = [(0, 0, 3, 10, 0.9, 0), (0, 0, 2, 10, 0.8, 1)]  # IoU 2/3, or 3/4 with +1
    assert len(decode(*encode_boxes(boxes, preset="esp-dl")).boxes) == 1
    assert len(decode(*encode_boxes(boxes, iou=0.7, agnostic=True)).boxes) == 2


def test_presets_limit_the_box_count():
    boxes = [(4 * n, 0, 3, 3, 0.99 - n / 100, n % 2) for n in range(24)]
    assert [box.anchor for box in decode(*encode_boxes(boxes, preset="st")).boxes] == list(
        range(20)
    )
    result = decode(*encode_boxes(boxes, preset="esp-dl"))
    assert (len(result.boxes), result.anchor_statuses[10]) == (10, CandidateStatus.OVER_LIMIT)


def test_st_rounds_its_threshold_to_the_nearest_code():
    output = [make_tensor(np.zeros((1, 5, 21)), 0.1, 0)]
    assert (
        decode(
            output, make_pipeline((32, 32), kind="yolov8", preset="st", conf=0.42)
        ).threshold_code
        == 4
    )
    assert decode(output, make_pipeline((32, 32), kind="yolov8", conf=0.42)).threshold_code == 5


def test_bytes_that_were_not_captured_make_no_box():
    complete = make_tensor(np.full((1, 5, 21), 100), 1 / 256, -128)
    truncated = bind_tensor(complete.spec, complete.values.ravel()[: 4 * 21 + 3], allow_prefix=True)
    result = decode([truncated], make_pipeline((32, 32), conf=0))
    assert result.anchor.tolist() == [0, 1, 2]
    assert set(result.anchor_statuses[3:]) == {CandidateStatus.NOT_CAPTURED}


def test_nan_and_infinity_make_no_box():
    boxes = [(np.nan, 0, 9, 9, 0.9, 0), (0, 0, 9, 9, np.nan, 0), (20, 20, 9, 9, 0.8, 0)]
    assert [box.anchor for box in decode(*encode_boxes(boxes)).boxes] == [2]


@pytest.mark.parametrize("preset", ["exact", "m55", "st", "openmv"])
@pytest.mark.parametrize("grid_head", [False, True])
def test_each_threshold_step_selects_its_own_code(preset, grid_head):
    output = (
        make_tensor(np.zeros((1, 2, 2, 6)), 0.05, 7)
        if grid_head
        else make_tensor(np.zeros((1, 5, 21)), 0.0039, -128)
    )
    head = {"anchors": [[(1, 1)]]} if grid_head else {}
    steps = ThresholdSteps.from_anchors(
        decode([output], make_pipeline((32, 32), preset=preset, **head)).anchors
    )
    assert len(steps.codes) == 256
    for step in range(1, 256):
        result = decode(
            [output], make_pipeline((32, 32), preset=preset, conf=steps.compute_conf(step), **head)
        )
        assert (result.threshold_code, steps.find_step(result)) == (step - 128, step)
