"""The anchors lesson. The teaching model is anchor-free, so a YOLOv2 output is generated."""

import numpy as np

from inspector.case.case import Case
from inspector.case.input_file import create_input_file
from inspector.core.profile import Output, Profile
from inspector.demo.examples import load_teaching_case, with_board_log
from inspector.demo.lessons.decoding import decode_case
from inspector.demo.lessons.step import LessonStep

_GRID_SIZE = 13
_ANCHORS = np.array([(1.5, 4.0), (4.0, 3.0), (7.0, 4.5)])
_OUTPUT = Output((1, _GRID_SIZE, _GRID_SIZE, len(_ANCHORS) * 8), 0.05, 0)

NORMALIZED_ANCHOR_EDITS = {"head.anchors": [(_ANCHORS / _GRID_SIZE).round(4).tolist()]}
"""The fault of passing anchors normalized to the image size where grid cells are expected."""


def create_yolov2_case() -> Case:
    scene = load_teaching_case("person-by-car")
    detections = decode_case(scene)
    logits = np.zeros((_GRID_SIZE, _GRID_SIZE, len(_ANCHORS), 8))
    logits[..., 4] = -6
    for box in detections.boxes:
        corner, box_size = np.reshape(box.xywh, (2, 2)) / detections.anchors.head.size * _GRID_SIZE
        (column, row), cell_offset = np.divmod(corner + box_size / 2, 1)
        anchor_index = int(np.abs(np.log(box_size / _ANCHORS)).sum(axis=1).argmin())
        probabilities = np.clip([*cell_offset, box.score], 0.02, 0.98)
        tx, ty, objectness = np.log(probabilities / (1 - probabilities))
        fields = logits[int(row), int(column), anchor_index]
        fields[:5] = tx, ty, *np.log(box_size / _ANCHORS[anchor_index]), objectness
        fields[5 + box.class_index] = 5
    spec = _OUTPUT.to_spec(0)
    assert spec.quantization
    settings = {"input.size": (416, 416), "head.kind": "yolov2", "postprocess.preset": "m55"}
    profile = Profile(
        settings | {"head.anchors": [_ANCHORS.tolist()]}, detections.pipeline.labels, (_OUTPUT,)
    )
    generated_files = (
        create_input_file("yolov2.toml", profile.to_toml().encode()),
        create_input_file(
            "generated.bin", spec.quantization.quantize(logits, spec.dtype).tobytes()
        ),
    )
    return Case().with_files([*generated_files, *scene.inputs.get_files("source")])


def build_anchors_lesson() -> list[LessonStep]:
    case = create_yolov2_case()
    return [
        LessonStep(
            "A YOLOv2 head gives no sizes, only factors: each box is an anchor times exp(t). This "
            "output was generated for the lesson, with anchors in cells of a 13×13 grid.",
            case,
            anchor=decode_case(case).boxes[0].anchor,
            focus="trace",
        ),
        LessonStep(
            "Some tools print anchors as fractions of the image. Read as cells, they are 13 times "
            "too small. Centres and scores stay correct, which is the symptom.",
            case.edit(NORMALIZED_ANCHOR_EDITS),
            focus="canvas",
        ),
        LessonStep(
            "Here a board has that fault, and printed its boxes. The inspector tries other "
            "units until it reproduces those boxes.",
            with_board_log(case, NORMALIZED_ANCHOR_EDITS),
            focus="verdict",
        ),
    ]
