"""Heads that share a shape are distinguished by their values, or else the user is asked."""

import io
import zipfile

import numpy as np
import pytest
from flatbuffers import flexbuffers

from inspector.case.model_settings import infer_settings
from inspector.core.pipeline import Pipeline
from inspector.detect import decode
from inspector.detect.heads import AmbiguousHeadError
from inspector.detect.inference import refine_head_settings
from inspector.detect.keypoints import compute_keypoints
from inspector.detect.plausibility import describe_implausible_result, find_plausible_readings
from inspector.model.builder import GraphBuilder
from inspector.model.formats import parse_model
from inspector.model.tflite.writer import write_tflite
from tests.detect.factories import make_pipeline, make_tensor
from tests.detect.test_heads import ANCHOR_COUNT, BOX, CELL, LOGIT, SIZE, make_table

GRID_SHAPES = ((8, 12), (4, 6), (2, 3))


def infer_boxes(arrays, pipeline):
    outputs = [make_tensor(array) for array in arrays]
    detections = decode(outputs, refine_head_settings(outputs, pipeline))
    return [(box.class_index, box.score, *box.xywh) for box in detections.boxes]


def expect_box(class_index, score):
    return [pytest.approx((class_index, score, *BOX), abs=1e-4)]


@pytest.mark.parametrize("has_corners", [True, False])
def test_corners_are_distinguished_from_centres(has_corners):
    centres = np.array(
        [((x + 0.5) / w, (y + 0.5) / h) for h, w in GRID_SHAPES for y, x in np.ndindex(h, w)]
    )
    sizes = np.broadcast_to((32 / 96, 16 / 64), centres.shape)
    boxes = (centres - sizes / 2, centres + sizes / 2) if has_corners else (centres, sizes)
    table = np.hstack((*boxes, make_table(ANCHOR_COUNT, 2, CELL, [0, 0.8])))
    assert infer_boxes([table[None]], make_pipeline(SIZE)) == expect_box(1, 0.8)


def test_one_box_that_fits_several_heads_is_ambiguous():
    table = make_table(ANCHOR_COUNT, 5, CELL, [0.3, 0.2, 0.6, 0.4, 0.8])
    with pytest.raises(AmbiguousHeadError, match=r"head\.kind=yolov8 or head\.kind=yolo-pro"):
        infer_boxes([table[None]], make_pipeline(SIZE))


@pytest.mark.parametrize("seed", range(4))
def test_openmv_yolox_outputs_may_come_in_any_order(seed):
    arrays = []
    for shape in GRID_SHAPES:
        box, objectness, classes = (np.full((1, *shape, width), -9.0) for width in (4, 1, 3))
        if shape == GRID_SHAPES[0]:
            box[0, 2, 5], objectness[0, 2, 5] = (0.5, 0.5, np.log(4), np.log(2)), 0
            classes[0, 2, 5, 2] = LOGIT
        arrays += [box, objectness, classes, classes.max(axis=3, keepdims=True)]
    shuffled = [arrays[i] for i in np.random.default_rng(seed).permutation(12)]
    assert infer_boxes(shuffled, make_pipeline(SIZE)) == expect_box(2, 0.4)


def test_three_anchored_grids_with_several_classes_need_a_head_or_a_preset():
    arrays = [np.full((1, *shape, 7), -9.0) for shape in GRID_SHAPES]
    arrays[0][0, 2, 5] = 0, 0, 0, 0, LOGIT, 0, np.log(3)
    anchors = [[(32, 16)]] * 3
    with pytest.raises(AmbiguousHeadError, match="yolov2 or yolov3"):
        infer_boxes(arrays, make_pipeline(SIZE, anchors=anchors))
    pipeline = make_pipeline(SIZE, anchors=anchors, preset="st")
    assert infer_boxes(arrays, pipeline) == expect_box(1, 0.8 * 0.75)


@pytest.mark.parametrize(
    "output",
    [
        make_table(ANCHOR_COUNT, 10, CELL, [44, 20, 32, 16, 0, 0.8, 30, 15, 50, 25]).T,
        make_table(300, 10, 7, [28, 12, 60, 28, 0.8, 1, 30, 15, 50, 25]),
    ],
    ids=["yolov8", "yolo-e2e"],
)
def test_the_metadata_separates_scores_from_keypoints(output):
    builder = GraphBuilder()
    source, result = (
        builder.add_tensor(shape, np.float32) for shape in [(1, 64, 96, 3), (1, *output.shape)]
    )
    builder.add_operator("backbone", [source], [result])
    file = io.BytesIO(write_tflite(builder.build_graph([source], [result])))
    with zipfile.ZipFile(file, "a") as archive:
        metadata = {"task": "pose", "names": {0: "cat", 1: "dog"}, "kpt_shape": [2, 2]}
        archive.writestr("temp_meta.txt", str(metadata))
    pipeline = Pipeline().edit(infer_settings(parse_model(file.getvalue(), "pose")))
    assert infer_boxes([output[None]], pipeline) == expect_box(1, 0.8)
    detections = decode([make_tensor(output[None])], pipeline)
    keypoints = compute_keypoints(detections.anchors, detections.anchor)
    assert keypoints.tolist() == [[[30, 15, 1], [50, 25, 1]]]


def test_ssd_logits_need_a_vendor():
    offsets = make_table(10, 4, 9, [-2.5, 2.5, 5 * np.log(2), 0])[None]
    logits = make_table(10, 3, 9, np.log([1, 1, 8]), [6, 0, -2])[None]
    priors = [(0.5, 0.25, 1 / 6, 0.25)] * 10
    with pytest.raises(AmbiguousHeadError, match=r"head\.kind=ssd-st or head\.sigmoids=1"):
        infer_boxes([offsets, logits], make_pipeline(SIZE, priors=priors))
    pipeline = make_pipeline(SIZE, priors=priors, preset="st")
    assert infer_boxes([logits, offsets], pipeline) == expect_box(2, 0.8)


@pytest.mark.parametrize(
    ("preset", "score"), [("exact", 0.63), ("openmv", 0.9), ("sscma", 0.9), ("st", 0.7)]
)
def test_a_preset_sets_the_yolov5_score(preset, score):
    table = make_table(3 * ANCHOR_COUNT, 7, 40, [44, 20, 32, 16, 0.9, 0, 0.7])
    table[41] = 80, 50, 10, 10, 0.1, 0.95, 0  # ST also requires the objectness to pass
    assert infer_boxes([table[None]], make_pipeline(SIZE, preset=preset)) == expect_box(1, score)


def test_percent_scores_are_inferred_and_offered():
    arrays = [make_table(3 * ANCHOR_COUNT, 6, 40, [44, 20, 32, 16, 80, 100])[None]]
    pipeline, outputs = make_pipeline(SIZE), [make_tensor(arrays[0])]
    assert infer_boxes(arrays, pipeline) == expect_box(0, 0.8)
    assert "above 1" in describe_implausible_result(decode(outputs, pipeline))
    readings = find_plausible_readings(outputs, pipeline)
    assert {"head.score_max": 100} in [reading.edits for reading in readings]


@pytest.mark.parametrize("use_regular_nms", [False, True])
def test_the_ssd_operator_supplies_its_thresholds(use_regular_nms):
    builder = GraphBuilder()
    source, offsets, scores, *results = (
        builder.add_tensor(shape, np.float32)
        for shape in [(1, 64, 96, 3), (1, 5, 4), (1, 5, 3), (1, 2, 4), (1, 2), (1, 2), (1,)]
    )
    priors = np.float32([[0.5, x, 0.1, 0.1] for x in (0.1, 0.1, 0.5, 0.7, 0.9)])
    options = dict.fromkeys(("y_scale", "x_scale", "h_scale", "w_scale"), 1.0) | {
        "num_classes": 2,
        "nms_score_threshold": 0.125,
        "nms_iou_threshold": 0.5,
        "max_detections": 2,
        "use_regular_nms": use_regular_nms,
    }
    builder.add_operator("backbone", [source], [offsets, scores])
    inputs, custom = [offsets, scores, builder.add_constant(priors)], flexbuffers.Dumps(options)
    builder.add_operator("TFLite_Detection_PostProcess", inputs, results, custom=bytes(custom))
    pipeline = Pipeline().edit(infer_settings(builder.build_graph([source], results)))
    values = [[0, 0.9, 0], [0, 0, 0.8], [0, 0, 0.2], [0, 0, 0.15], [0, 0, 0.1]]
    boxes = infer_boxes([np.zeros((1, 5, 4)), [values]], pipeline)
    expected = [(0, 0.9), (1, 0.8 if use_regular_nms else 0.2)]
    assert [box[:2] for box in boxes] == [pytest.approx(pair) for pair in expected]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 0, 3, 1)])
def test_the_ssd_operators_results_are_read_up_to_their_count(order):
    corners = [[12 / 64, 28 / 96, 28 / 64, 60 / 96], [0, 0, 1, 1]]
    results = [[corners], [[3, 1]], [[0.8, 0.9]], [1]]
    assert infer_boxes([results[i] for i in order], make_pipeline(SIZE)) == expect_box(3, 0.8)
