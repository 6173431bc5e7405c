"""Each head is given one object, encoded without the decoder, on a 96×64 input."""

import numpy as np
import pytest

from inspector.case.case import Case
from inspector.core.errors import InspectorError
from inspector.detect import decode, resolve_head_kind
from inspector.detect.decode_trace import (
    compute_heat_map,
    explain_nms_step,
    find_anchor_for_value,
    find_anchors_at,
    trace_anchor,
)
from tests.detect.factories import encode_boxes, make_pipeline, make_tensor

SIZE = (96, 64)
BOX = (28, 12, 32, 16)  # centred on (44, 20): column 5, row 2 at stride 8
CELL = 2 * 12 + 5
ANCHOR_COUNT = 12 * 8 + 6 * 4 + 3 * 2
LOGIT = np.log(0.8 / 0.2)


def make_table(count, width, anchor, values, fill=0.0):
    table = np.full((count, width), fill, float)
    table[anchor] = values
    return table


def to_nchw(values):
    return values.transpose(0, 3, 1, 2)


def encode_yolov8():
    return make_table(ANCHOR_COUNT, 7, CELL, [44 / 96, 20 / 64, 32 / 96, 16 / 64, 0, 0.8, 0.1])


def encode_dfl(bins):
    def encode_distance(cells):
        return list(np.where(np.arange(16) == cells, 30, 0)) if bins else [cells]

    distances = [value for cells in (2, 1, 2, 1) for value in encode_distance(cells)]
    fine = make_table(96, len(distances) + 3, CELL, [*distances, -9, LOGIT, -9], -9)
    coarse = [np.full((1, h, w, len(distances) + 3), -9.0) for h, w in ((4, 6), (2, 3))]
    return [fine.reshape(1, 8, 12, -1), *coarse]


def split_outputs(grids):
    flat = [grid.reshape(1, -1, grid.shape[-1]) for grid in grids]
    return [
        part
        for grid_values in flat[::-1]
        for part in (grid_values[..., -3:], grid_values[..., :-3])
    ]


def encode_anchored():
    fields = [0, 0, np.log(2), 0, LOGIT, -30, 30, -30]
    return make_table(2 * 96, 8, 2 * CELL + 1, fields, -9).reshape(1, 8, 12, 16)


PRIORS = [(0.5, 0.5, 1, 1)] * 9 + [(0.25, 0.5, 0.25, 1 / 6)]
CELLS, PIXELS = [[(1, 1), (2, 2)]], [[(8, 8), (16, 16)], [(30, 30), (50, 50)]]
SSD_SCORES = make_table(10, 4, 9, [0.1, 0, 0.8, 0.1])[None]
HEADS = {
    "yolov8": ([encode_yolov8().T[None]], {}),
    "yolov8 transposed": ([encode_yolov8()[None]], {}),
    "yolov8 split": ([encode_yolov8()[None, :, 4:], encode_yolov8().T[None, :4]], {}),
    "yolov8 in pixels": ([(encode_yolov8() * [96, 64, 96, 64, 1, 1, 1]).T[None]], {}),
    "yolov8-dfl": (encode_dfl(True), {}),
    "yolov8-dfl NCHW": (list(map(to_nchw, encode_dfl(True))), {}),
    "yolov8-dfl split": (split_outputs(encode_dfl(True)), {}),
    "yolov8-dfl direct": (split_outputs(encode_dfl(False)), {}),
    "yolo-e2e": ([make_table(300, 6, 7, [28, 12, 60, 28, 0.8, 1])[None]], {}),
    "yolo-e2e normalized": (
        [make_table(300, 6, 7, [28 / 96, 12 / 64, 60 / 96, 28 / 64, 0.8, 1])[None]],
        {},
    ),
    "yolov5": (
        [make_table(3 * ANCHOR_COUNT, 8, 40, [44, 20, 32, 16, 0.9, 0, 0.8 / 0.9, 0])[None]],
        {},
    ),
    "yolov2": ([encode_anchored()], {"anchors": CELLS}),
    "yolov2 NCHW": ([to_nchw(encode_anchored())], {"anchors": CELLS}),
    "yolov2 times softmax": ([encode_anchored()], {"anchors": CELLS, "score": "product"}),
    "yolov3": ([np.full((1, 4, 6, 16), -9), encode_anchored()], {"anchors": PIXELS}),
    "yolov3 NCHW": (
        [to_nchw(encode_anchored()), np.full((1, 16, 4, 6), -9)],
        {"anchors": [PIXELS[0] + PIXELS[1]]},
    ),
    "yolox": (
        [make_table(ANCHOR_COUNT, 8, CELL, [0.5, 0.5, np.log(4), np.log(2), 1, 0, 0.8, 0])[None]],
        {},
    ),
    "ssd": (
        [make_table(10, 4, 9, [2.5, -2.5, 0, 5 * np.log(2)])[None], SSD_SCORES],
        {"priors": PRIORS},
    ),
    "ssd of ST": (
        [
            make_table(10, 4, 9, [28 / 48, 12 / 32, 12 / 48, -4 / 32])[None],
            make_table(10, 4, 9, [0, 0, 0.5, 0.5])[None],
            SSD_SCORES,
        ],
        {},
    ),
}


@pytest.mark.parametrize("name", HEADS)
def test_the_object_is_found_explained_and_mapped(name):
    arrays, settings = HEADS[name]
    outputs = [make_tensor(array) for array in arrays]
    result = decode(outputs, make_pipeline(SIZE, ("a", "b", "c"), kind=name.split()[0], **settings))
    (box,) = result.boxes
    assert (box.class_index, box.code) == (1, None)
    assert (box.score, *box.xywh) == pytest.approx((0.8, *BOX), abs=1e-4)

    for field in trace_anchor(result, box.anchor).fields:
        memory = outputs[field.output].to_bytes()
        assert np.frombuffer(memory, "<f4", 1, field.offset)[0] == field.stored
        assert find_anchor_for_value(result, field.output, field.offset // 4) == box.anchor
    assert find_anchors_at(result, 44, 20)[0] == box.anchor
    heat_map = compute_heat_map(result, 0, 1)
    assert (heat_map.shape, heat_map.argmax(), heat_map.max()) == (
        (8, 12),
        CELL,
        pytest.approx(0.8),
    )
    assert compute_heat_map(result, 0, 0).max() < 0.2


def test_fomo_merges_touching_cells_of_a_class():
    cells = np.zeros((1, 8, 12, 3))
    for row, column, kind, score in [
        (2, 5, 1, 0.9),
        (3, 6, 1, 0.7),
        (3, 7, 1, 0.6),
        (2, 4, 2, 0.8),
        (6, 5, 1, 0.5),
    ]:
        cells[0, row, column, kind] = score
    for output in (cells, to_nchw(cells)):
        boxes = decode([make_tensor(output)], make_pipeline(SIZE)).boxes
        expected = [(1, (40, 16, 24, 16)), (2, (32, 16, 8, 8)), (1, (40, 48, 8, 8))]
        assert [(box.class_index, box.xywh) for box in boxes] == expected


def test_blazeface_offsets_are_from_the_cells_centre():
    fine = make_table(192, 16, 2 * CELL + 1, [1, -2, 32, 16] + [0] * 12)
    coarse = np.zeros((144, 16))
    scores = make_table(192, 1, 2 * CELL + 1, LOGIT, -9), np.full((144, 1), -9)
    for arrays in ([coarse, *scores, fine], [np.vstack((fine, coarse)), np.vstack(scores)]):
        (box,) = decode([make_tensor(array[None]) for array in arrays], make_pipeline(SIZE)).boxes
        assert (box.score, *box.xywh) == pytest.approx((0.8, 29, 10, 32, 16))


def test_missing_anchors_are_an_error():
    with pytest.raises(InspectorError, match="anchors that the model was trained with, in cells"):
        decode([make_tensor(encode_anchored())], make_pipeline(SIZE, kind="yolov2"))


def test_ambiguous_or_mismatched_shapes_are_an_error():
    with pytest.raises(InspectorError, match="yolov8 or yolox"):
        decode([make_tensor(encode_yolov8()[None])], make_pipeline(SIZE))
    with pytest.raises(InspectorError, match=r"\[1, 7, 126\]\) do not fit a yolov3 head"):
        decode([make_tensor(encode_yolov8().T[None])], make_pipeline(SIZE, kind="yolov3"))


@pytest.mark.parametrize(
    ("model", "kind"),
    {
        "yolov8n_192": "yolov8",
        "yolov8n_coco_split": "yolov8",
        "yolov8n_dfl": "yolov8-dfl",
        "swift_yolo_person": "yolov5",
        "yolo_lc_192": "yolov2",
        "yolo_fastest_vela": "yolov3",
        "yolox_nano": "yolox",
        "yolox_nano_16x8": "yolox",
        "fomo_face": "fomo",
        "blazeface": "blazeface",
        "vww": "classes",
    }.items(),
)
def test_a_real_models_head_is_inferred(corpus, model, kind):
    case = Case.open([corpus / "models" / f"{model}.tflite"])
    assert resolve_head_kind(case.inputs.signature.outputs, case.pipeline) == kind


def test_each_step_of_nms_names_its_pair():
    boxes = [
        (0, 0, 10, 10, 0.9, 0),
        (0, 0, 10, 8, 0.8, 0),
        (5, 0, 10, 10, 0.7, 0),
        (0, 0, 9, 9, 0.6, 1),
    ]
    result = decode(*encode_boxes(boxes))
    assert [explain_nms_step(result, step).text for step in range(4)] == [
        "class 0 0.900 is kept: it overlaps no kept class 0.",
        "class 0 0.800 is suppressed by class 0 #1: IoU 0.80 > 0.45.",
        "class 0 0.700 is kept: IoU 0.33 ≤ 0.45 with class 0 #1.",
        "class 1 0.600 is kept: it overlaps no kept class 1.",
    ]
