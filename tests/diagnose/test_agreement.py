"""`diagnose`, `monitor` and `evaluate` give one frame one verdict, in a capture of any length."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from inspector.case import diagnosis
from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.core.frame import BoardBox, BoardBoxes, Frame, SourceImage
from inspector.core.tensor import Tensor
from inspector.detect.matching import are_all_same, to_board_boxes
from inspector.diagnose.result import FrameState
from inspector.evaluate.frame_result import FrameOrigin, compute_frame_result
from inspector.live.checks import FrameChecker
from inspector.preprocess.transform import compute_resize_transform
from tests.cli.runner import MODEL
from tests.diagnose import test_boxes
from tests.diagnose.test_boxes import create_frame, diagnose_frames
from tests.diagnose.test_firmware import GRAPH, OUTPUT, WIDE, create_output, simulate_pixels

scene = test_boxes.scene
CASE = Case.open([MODEL])
INPUT_SPEC, OUTPUT_SPEC = GRAPH.signature.inputs[0], GRAPH.signature.outputs[0]


def list_causes(result):
    return [finding.cause for finding in result.findings]


def create_output_frame(run, **fields):
    return Frame(tensors={OUTPUT: Tensor(OUTPUT_SPEC, run[OUTPUT])}, **fields)


def analyse_frames(*frames, edits=None):
    case = CASE.edit(edits or {})
    return analyse(replace(case, inputs=replace(case.inputs, external_frames=frames)))


@pytest.mark.parametrize(("shift_px", "verdict"), [(0, "healthy"), (20, "faulty")])
def test_evaluate_allows_the_benign_variation_that_diagnose_does(scene, shift_px, verdict):
    nearest = analyse(scene.case.edit({"input.resize": "nearest"}))
    source = SourceImage("scene", scene.frame.image.pixels)
    frame = create_frame(nearest, lambda b: (b[0] + shift_px, *b[1:]), tensors={}, source=source)
    assert not are_all_same(analyse_frames(frame).matches)
    assert diagnose_frames(frame).verdict == verdict
    result = compute_frame_result(CASE, frame, FrameOrigin(), False)
    kinds = {mismatch.kind for mismatch in result.mismatches}
    assert bool(kinds - {"moved"}) == (verdict == "faulty")  # moved boxes fail only --strict


def test_monitor_reports_a_full_candidate_list(scene):
    edits = {"postprocess.preset": "m55", "postprocess.max_candidates": 8}
    capped = analyse(scene.case.edit(edits))
    frame = replace(create_frame(scene), boxes=to_board_boxes(capped.detections.boxes))
    assert list_causes(diagnose_frames(frame, edits=edits)) == ["candidate-cap"]
    check = FrameChecker(CASE.edit(edits)).check_frame(frame)
    assert check.status == "mismatch" and "8 candidates" in check.message


@pytest.mark.parametrize(("fit", "causes"), [("stretch", []), ("letterbox", ["mapping"])])
def test_monitor_checks_the_mapping_against_a_captured_input(tmp_path, fit, causes):
    cv2.imwrite(str(tmp_path / "wide.png"), WIDE.pixels[..., ::-1])
    case = Case.open([MODEL, tmp_path / "wide.png"])
    board, values = analyse(case), analyse(case).compute_input()
    transform = compute_resize_transform(WIDE.size, (128, 128), fit)
    frame = create_frame(board, transform.map_to_image, space="image")
    frame = replace(frame, tensors={**frame.tensors, "input": Tensor(INPUT_SPEC, values)})
    assert list_causes(diagnose_frames(frame)) == causes
    check = FrameChecker(case).check_frame(replace(frame, source=None))
    assert check.status == ("mismatch" if causes else "match")


def test_a_long_noisy_capture_is_healthy_after_few_full_searches(monkeypatch):
    searches, diagnose_frame = [], diagnosis.diagnose_frame

    def count_searches(analysis, progress, **options):
        searches.append(options.get("thorough", True))
        return diagnose_frame(analysis, progress, **options)

    monkeypatch.setattr(diagnosis, "diagnose_frame", count_searches)
    monkeypatch.setattr(diagnosis, "_MAX_FULL_SEARCH_COUNT", 1)
    frames = []
    for offset in (0, 30, 60):
        pixels = np.ascontiguousarray(WIDE.pixels[:, offset:])
        run = simulate_pixels(cv2.resize(pixels, (128, 128), interpolation=cv2.INTER_CUBIC))
        frames.append(create_output_frame(run, source=SourceImage(f"{offset}", pixels)))
    assert diagnose_frames(*frames).frame_counts == {FrameState.HEALTHY: 3}
    assert searches == [True, False, False]


def test_older_sscma_firmware_is_no_fault():
    """Its NMS reads centres as corners, so a small box at a large one's centre has less overlap."""
    run = create_output(
        (0.4, 0.4, 0.4, 0.4, 0.9), (0.33, 0.33, 0.3, 0.3, 0.8), (0.5, 0.5, 0.3, 0.3, 0.7)
    )
    edits = {"postprocess.preset": "sscma", "postprocess.iou": 0.45, "postprocess.conf": 0.25}
    frame = create_output_frame(run)
    current = analyse_frames(frame, edits=edits).detections.boxes
    older = analyse_frames(frame, edits=edits | {"postprocess.overlap": "centre-as-corner"})
    assert older.detections.boxes != current
    result = diagnose_frames(
        replace(frame, boxes=to_board_boxes(older.detections.boxes)), edits=edits
    )
    assert not result.findings
    assert result.profile_edits == {"postprocess.overlap": "centre-as-corner"}


@pytest.mark.parametrize("preset", ["st", "himax", "sscma"])
@pytest.mark.parametrize("kept_index", [0, 1])
def test_either_of_two_equal_scores_may_be_kept(preset, kept_index):
    run = create_output((0.5, 0.5, 0.4, 0.4, 0.9), (0.54, 0.5, 0.4, 0.4, 0.9))
    box = BoardBox(((0.3, 0.34)[kept_index] * 128, 38.4, 51.2, 51.2), 0, score=0.9)
    frame = create_output_frame(run, boxes=BoardBoxes((box,), "input", False, 0.01))
    assert not diagnose_frames(frame, edits={"postprocess.preset": preset}).findings


def test_coordinates_printed_as_coarse_fractions_are_no_fault(scene):
    step_px = 12.8
    frame = create_frame(
        scene, lambda b: tuple((np.rint(np.divide(b, step_px)) * step_px).tolist())
    )
    boxes = replace(frame.boxes, coordinate_step=step_px, boxes=frame.boxes.boxes[:3])
    assert diagnose_frames(replace(frame, boxes=boxes)).verdict == "healthy"


def test_confident_boxes_that_vanished_are_a_fault_without_a_cause(scene):
    frame = create_frame(scene, boxes=(), tensors={})
    assert list_causes(diagnose_frames(frame)) == ["input-unexplained"]


def test_a_preset_that_contradicts_the_profile_explains_nothing():
    run = create_output((0.5, 0.5, 0.4, 0.4, 0.9), (0.54, 0.5, 0.4, 0.4, 0.8))
    values = run[OUTPUT].copy()
    values[0, [4, 5], 1] = values[0, [5, 4], 1]
    box = BoardBox((38.4, 38.4, 51.2, 51.2), 0, score=0.9)
    frame = create_output_frame({OUTPUT: values}, boxes=BoardBoxes((box,), "input", False, 0.01))
    edits = {"postprocess.agnostic": False, "postprocess.conf": 0.25}
    assert list_causes(diagnose_frames(frame, edits=edits)) == ["nms-agnostic"]
