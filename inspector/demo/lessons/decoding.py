"""Lessons on decoding, the score threshold and NMS."""

import numpy as np

from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.demo.examples import load_recorded_case, load_teaching_case
from inspector.demo.lessons.step import LessonStep
from inspector.detect import Box, CandidateStatus, Detections
from inspector.detect.decode_trace import trace_anchor
from inspector.detect.thresholds import ThresholdSteps


def decode_case(case: Case) -> Detections:
    detections = analyse(case).detections
    assert detections
    return detections


def get_box_centre(box: Box) -> tuple[float, float]:
    x, y, width, height = box.xywh
    return x + width / 2, y + height / 2


def build_bytes_lesson() -> list[LessonStep]:
    case = load_recorded_case("coffee")
    detections = decode_case(case)
    cup, spec = detections.boxes[0], detections.anchors.outputs[0].spec
    trace, quantization = trace_anchor(detections, cup.anchor), spec.quantization
    assert quantization
    cx, anchor_count = trace.fields[0], detections.anchors.head.anchor_count
    return [
        LessonStep(
            f"This is all that a board gets from YOLOv8n: {spec.nbytes:,} bytes. Each of the "
            f"{anchor_count} columns is an anchor. The top four rows are its box, and the other 80 "
            "are class scores, of which the highest are shown. Zoom in to read the bytes.",
            case,
            tab_id="output",
        ),
        LessonStep(
            "Every anchor proposes a box, whatever its score. Each dot is the centre of one.",
            case,
            stage="anchors",
            focus="stages",
        ),
        LessonStep(
            "The anchors lie on three grids. The coarsest sees large objects: here is its best "
            "score in each cell.",
            case,
            heat_map_grid=2,
        ),
        LessonStep(
            f"The cup comes from five bytes, {anchor_count} apart. The one at offset {cx.offset} "
            f"holds {cx.stored}. Subtract the zero point ({quantization.zero_point}) and multiply "
            f"by the scale: {cx.real:.3f}, the centre as a fraction of the input's width.",
            case,
            anchor=cup.anchor,
            focus="trace",
        ),
        LessonStep(
            "Centre and size give the corners, in pixels of the input. The image was letterboxed "
            "into that input, so the last step is to undo this.",
            case,
            tab_id="input",
        ),
    ]


def build_threshold_lesson() -> list[LessonStep]:
    case = load_recorded_case("coffee")
    detections = decode_case(case)
    steps, table = ThresholdSteps.from_anchors(detections.anchors), detections.boxes[1]
    assert steps.codes is not None and table.code is not None
    code_index = int(steps.codes.searchsorted(table.code))
    case_at_code, case_above_code = (
        case.edit({"postprocess.conf": steps.compute_conf(n)}) for n in (code_index, code_index + 1)
    )
    score_step = steps.scores[code_index + 1] - steps.scores[code_index]
    return [
        LessonStep(
            f"A score is one byte, so it moves in steps of {score_step:.4f}. The firmware turns "
            f"the threshold 0.25 into the quantized value {detections.threshold_code} once, and "
            f"then compares bytes: {detections.above_threshold_count} anchors pass.",
            case,
            stage="above",
            focus="threshold",
        ),
        LessonStep(
            f"The dining table's best anchor has the quantized score {table.code}. With the "
            "threshold at exactly that value it still passes.",
            case_at_code,
            anchor=table.anchor,
            focus="threshold",
        ),
        LessonStep(
            "One LSB higher it is gone. No threshold lies between the two, however many decimals "
            "you type. A click where the box was shows what removed it.",
            case_above_code,
            anchor=table.anchor,
            focus="trace",
        ),
        LessonStep(
            "Few values occur, so ties are common, and the lower anchor index wins. Try it: drag "
            "the line, or press [ and ].",
            case,
            stage="above",
            focus="table",
        ),
    ]


def build_nms_lesson() -> list[LessonStep]:
    case = load_recorded_case("coffee")
    detections = decode_case(case)
    statuses = detections.status[detections.decisions]
    suppressed_step = int(
        np.where(
            statuses == CandidateStatus.SUPPRESSED, detections.iou[detections.decisions], np.inf
        ).argmin()
    )
    second_kept_step = int(np.flatnonzero(statuses == CandidateStatus.KEPT)[1])
    high_iou_case = case.edit({"postprocess.iou": 0.95})
    return [
        LessonStep(
            f"Several anchors see each object: {detections.candidate_count} candidates for "
            f"{len(detections.boxes)} objects. NMS visits them by descending score.",
            case,
            stage="candidates",
        ),
        LessonStep("The best one always stays.", case, nms_step=0, focus="playback"),
        LessonStep(
            "Each later one is compared with the boxes kept so far. The shaded part, over the area "
            f"of both, is their IoU: {detections.iou[detections.decisions[suppressed_step]]:.2f}. "
            "That is over 0.45, so it is suppressed.",
            case,
            nms_step=suppressed_step,
        ),
        LessonStep(
            "The dining table covers the cup, but it is another class, so they are not compared. "
            "Press Play NMS to see the rest.",
            case,
            nms_step=second_kept_step,
            focus="playback",
        ),
        LessonStep(
            "With the IoU threshold at 0.95, duplicates survive: "
            f"{len(decode_case(high_iou_case).boxes)} boxes.",
            high_iou_case,
            focus="nms",
        ),
    ]


def build_agnostic_lesson() -> list[LessonStep]:
    case = load_teaching_case("person-by-car")
    agnostic_case = case.edit({"postprocess.agnostic": True})
    detections = decode_case(agnostic_case)
    (person,) = (box for box in decode_case(case).boxes if box not in detections.boxes)
    row = detections.find_row(person.anchor)
    step = detections.decisions.tolist().index(row)
    return [
        LessonStep("A person stands by a car. Per-class NMS keeps both.", case, focus="nms"),
        LessonStep(
            "Much firmware lets any box suppress any other. Now the person is gone, though the "
            f"network scored them {person.score:.2f}.",
            agnostic_case,
            focus="nms",
        ),
        LessonStep(
            f"This is the step: the two overlap with an IoU of {detections.iou[row]:.2f}, and the "
            "car has the higher score.",
            agnostic_case,
            nms_step=step,
        ),
        LessonStep(
            "Compare marks the boxes that other settings would change, before you flash them.",
            case,
            alternative="agnostic NMS",
            focus="nms",
        ),
    ]


def build_flood_lesson() -> list[LessonStep]:
    case = load_teaching_case("crowd")
    capped_case = case.edit({"postprocess.preset": "m55"})
    uncapped, capped = decode_case(case), decode_case(capped_case)
    missing_box = next(
        box
        for box in uncapped.boxes
        if capped.anchor_statuses[box.anchor] == CandidateStatus.EVICTED
    )
    larger_cap_case = capped_case.edit({"postprocess.max_candidates": 128})
    return [
        LessonStep(
            f"A crowd: {uncapped.candidate_count} candidates, which NMS brings down to "
            f"{len(uncapped.boxes)}.",
            case,
            stage="candidates",
            focus="stages",
        ),
        LessonStep(
            "A microcontroller has a fixed list. This one keeps the best 64, and now finds "
            f"{len(capped.boxes)}.",
            capped_case,
            alternative="no candidate cap",
            focus="nms",
        ),
        LessonStep(
            "The missing one passed the threshold and overlaps no box. Duplicates of clearer "
            "people filled the list first.",
            capped_case,
            point=get_box_centre(missing_box),
            focus="trace",
        ),
        LessonStep(
            f"With room for 128, all {len(decode_case(larger_cap_case).boxes)} are back.",
            larger_cap_case,
            focus="nms",
        ),
    ]
