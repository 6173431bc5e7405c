"""Public models decode like their vendors' code, with no profile beyond the anchors."""

import io
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from PIL import Image

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.core.pipeline import Pipeline
from inspector.detect import decode, resolve_head_kind
from inspector.detect.inference import refine_head_settings
from inspector.report.image import render_boxes_png
from inspector.report.results import serialize_frame
from tests.detect import vendor_decoders as vendor
from tests.detect.factories import make_tensor

ST_FRACTIONS = np.array([[0.5, 0.5], [0.07, 0.25], [0.23, 0.7]])
ST_CELLS = [(ST_FRACTIONS * cells).tolist() for cells in (60, 30, 15)]
# The palm model finds only weak candidates in the corpus's photos.
DETECTORS = {
    "yolov8n_pose": (partial(vendor.decode_ultralytics, class_count=1), {}),
    "yolo11n_pose": (partial(vendor.decode_ultralytics, class_count=1), {}),
    "yolov8n_seg": (partial(vendor.decode_ultralytics, class_count=80), {}),
    "yolox_person_raw": (vendor.decode_openmv_yolox, {}),
    "st_yolox_nano": (
        partial(vendor.decode_st_yolox, anchors=ST_CELLS),
        {"head.anchors": ST_CELLS},
    ),
    "fastestdet": (vendor.decode_fastestdet, {}),
    "palm": (vendor.decode_mediapipe, {"postprocess.conf": 0.05}),
}


@cache
def analyse_model(corpus, name):
    paths = [corpus / "zoo" / f"{name}.tflite", corpus / "images" / "person.bmp"]
    return analyse(Case.open(paths, DETECTORS[name][1] if name in DETECTORS else {}))


def compute_expected_boxes(analysis, decoder):
    size, outputs = analysis.input_size[0], [tensor.dequantize()[0] for tensor in analysis.outputs]
    return vendor.select_boxes(decoder(outputs, size), size, analysis.pipeline.postprocess.conf)


def assert_same_boxes(boxes, expected):
    assert len(boxes) == len(expected) > 0
    for box, (score, class_index, xywh, _) in zip(boxes, expected, strict=True):
        assert (box.score, box.class_index, *box.xywh) == pytest.approx((score, class_index, *xywh))


@pytest.mark.parametrize("name", DETECTORS)
def test_boxes_equal_the_vendors_with_and_without_the_graph(corpus, name):
    analysis, (decoder, edits) = analyse_model(corpus, name), DETECTORS[name]
    expected = compute_expected_boxes(analysis, decoder)
    assert_same_boxes(analysis.boxes, expected)
    assert not analysis.reading_warning

    outputs = [make_tensor(tensor.dequantize()) for tensor in analysis.outputs]
    for tensors in (analysis.outputs, outputs):
        pipeline = Pipeline().edit({"input.size": analysis.input_size, **edits})
        boxes = decode(tensors, refine_head_settings(tensors, pipeline)).boxes
        assert [box.anchor for box in boxes] == [box.anchor for box in analysis.boxes]


@pytest.mark.parametrize(
    "anchors", [[(ST_FRACTIONS * 480).tolist()] * 3, [ST_FRACTIONS.tolist()]], ids=["px", "shared"]
)
def test_the_anchor_unit_does_not_change_boxes_or_scores(corpus, anchors):
    analysis = analyse_model(corpus, "st_yolox_nano")
    result = analysis.redecode(analysis.case.edit({"head.anchors": anchors}))
    assert_same_boxes(result.boxes, compute_expected_boxes(analysis, DETECTORS["st_yolox_nano"][0]))


def test_too_few_anchors_are_not_read_as_more_classes(corpus):
    analysis = analyse_model(corpus, "st_yolox_nano")
    result = analysis.redecode(
        analysis.case.edit({"head.anchors": [[(16, 16)], [(8, 8)], [(4, 4)]]})
    )
    assert "check the head, its anchors" in result.error_message


@pytest.mark.parametrize(("name", "scale"), [("yolov8n_pose", (192, 192, 1)), ("palm", 1)])
def test_keypoints_are_in_the_json_and_the_png(corpus, name, scale):
    analysis = analyse_model(corpus, name)
    fields = compute_expected_boxes(analysis, DETECTORS[name][0])[0][3]
    box = serialize_frame(analysis)["boxes"][0]
    expected = fields.reshape(len(box["keypoints"]), -1) * scale
    assert np.array(box["keypoints"])[:, : expected.shape[1]] == pytest.approx(expected)

    image_size = np.array(analysis.frame.image.size)
    index = np.array(box["keypoints"])[:, 2].argmax()
    point = expected[index, :2] * image_size / analysis.input_size
    assert box["image_keypoints"][index][:2] == pytest.approx(point)
    png = Image.open(io.BytesIO(render_boxes_png(analysis)))
    assert png.getpixel(tuple(map(int, point * png.size / image_size))) == (0x56, 0xB4, 0xE9)


def test_the_mask_is_the_prototypes_times_the_coefficients_inside_the_box(corpus):
    analysis = analyse_model(corpus, "yolov8n_seg")
    _, _, (x, y, w, h), coefficients = compute_expected_boxes(
        analysis, DETECTORS["yolov8n_seg"][0]
    )[0]
    expected = np.kron(
        analysis.outputs[1].dequantize()[0] @ coefficients > 0, np.ones((4, 4), bool)
    )
    rows, columns = np.indices(expected.shape) + 0.5
    expected &= (x <= columns) & (columns < x + w) & (y <= rows) & (rows < y + h)
    mask = serialize_frame(analysis)["boxes"][0]["mask"]
    pixels = np.repeat(np.arange(len(mask["counts"])) % 2 == 1, mask["counts"])
    pixels = pixels.reshape(mask["size"], order="F")
    assert pixels.sum() == mask["area"] > 5000
    assert (pixels & expected).sum() / (pixels | expected).sum() > 0.96  # bilinear against nearest

    blank_png = Image.open(io.BytesIO(render_boxes_png(analysis, with_image=False)))
    is_drawn = (np.asarray(blank_png.resize((256, 256), Image.Resampling.NEAREST)) != 60).any(
        axis=2
    )
    assert is_drawn[pixels].all()
    assert is_drawn[~pixels].mean() < 0.3


def test_heat_maps_are_not_a_detector(corpus):
    analysis = analyse_model(corpus, "movenet")
    assert "not a detector" in analysis.error_message
    assert (analysis.boxes, analysis.outputs[0].values.shape) == ((), (1, 48, 48, 17))
    pipeline = refine_head_settings(analysis.outputs, Pipeline().edit({"input.size": 192}))
    assert resolve_head_kind([analysis.outputs[0].spec], pipeline) == "heat-maps"


def test_a_wrong_reading_is_reported_with_the_plausible_ones(corpus):
    analysis = analyse_model(corpus, "yolov8n_pose")
    case = replace(analysis.case, edits={"head.keypoint_shape": None, "head.class_count": 52})
    assert "probably wrong" in " ".join(serialize_frame(analysis.redecode(case))["notes"])
