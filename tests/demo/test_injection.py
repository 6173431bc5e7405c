"""Inject every cause into the teaching model, and check that the diagnosis finds it."""

import io
from pathlib import Path

import cv2
import pytest
from PIL import Image

from inspector.case.case import Case
from inspector.case.diagnosis import diagnose_case
from inspector.case.input_file import create_input_file, load_input_files
from inspector.core.errors import InspectorError
from inspector.demo.injection import INJECTABLE_CAUSES, inject_fault
from inspector.demo.injection.board import InjectionResult
from inspector.demo.injection.captures import (
    create_capture_files,
    create_fault_captures,
    create_simulated_board,
)
from inspector.diagnose.catalogue.boxes import OUTPUT_ORDER, iter_decode_faults
from testkit.boards import LiteRtBoard, NoisyBoard, generate_classifier
from tests.cli.runner import MODEL, SCENE, TEACHING_DIRECTORY

# The teaching model has one output and no anchors.
CORPUS_MODEL_BY_CAUSE = {"decode-anchors": "yolo_fastest_face", "output-order": "blazeface"}
TEACHING_MODEL_CAUSES = [cause for cause in INJECTABLE_CAUSES if cause not in CORPUS_MODEL_BY_CAUSE]
HEURISTIC_CAUSES = {
    "memory-overwrite",
    "stale-lines",
    "input-not-cleaned",
    "layer-unexplained",
    "model-mismatch",
}


def create_wide_image(path):
    """Return a non-square crop of `path`, since all fits are equal for a square image."""
    file = io.BytesIO()
    Image.open(path).crop((0, 128, 512, 512)).save(file, "BMP")
    return create_input_file("wide.bmp", file.getvalue())


@pytest.fixture(scope="module")
def case():
    return Case.open([MODEL, SCENE])


def select_scene(cause, case):
    if cause in ("candidate-cap", "decode-zero-point"):  # two boxes also fit a wrong scale
        return case.with_files(load_input_files([TEACHING_DIRECTORY / "scenes" / "crowd.jpg"]))
    return (
        case.with_files([create_wide_image(SCENE)]) if cause in ("input-fit", "mapping") else case
    )


@pytest.mark.parametrize("cause", TEACHING_MODEL_CAUSES)
def test_an_injected_fault_is_the_only_finding_and_has_a_view(case, cause):
    case = select_scene(cause, case)
    (finding,) = diagnose_case(case.with_files(create_fault_captures(case, 0, cause))).findings
    assert finding.cause == cause
    assert finding.proven == (cause not in HEURISTIC_CAUSES)
    view_target = finding.view_target
    if finding.stage == "input":
        assert (view_target.view, view_target.pixels.shape) == ("input", (128, 128, 3))
    elif finding.stage == "layer":
        assert (view_target.view, view_target.layer) == (
            "layers",
            finding.layer,
        ) and view_target.channel is not None
    elif finding.stage in ("decode", "nms", "mapping"):
        assert view_target.view == "boxes" and view_target.anchor is not None
    else:
        assert view_target.view in ("output", "layers")


@pytest.mark.parametrize("kind", ["litert", "noisy"])
@pytest.mark.parametrize("cause", TEACHING_MODEL_CAUSES)
def test_a_fault_is_the_first_finding_with_different_arithmetic(case, cause, kind):
    case = select_scene(cause, case)
    exact_board = create_simulated_board(case, 0, cause)
    board_fields = exact_board.graph, exact_board.source, exact_board.pipeline
    board = (
        LiteRtBoard(*board_fields, cv2.INTER_AREA)
        if kind == "litert"
        else NoisyBoard(*board_fields)
    )
    result = inject_fault(board, cause)
    first = diagnose_case(case.with_files(create_capture_files(case, result))).findings[0]
    assert (first.cause, first.layer) == (cause, result.layer)


@pytest.mark.parametrize("cause", CORPUS_MODEL_BY_CAUSE)
def test_causes_that_need_another_head(corpus, cause):
    case = Case.open(
        [*corpus.glob(f"models/{CORPUS_MODEL_BY_CAUSE[cause]}.*"), corpus / "images/couple.bmp"]
    )
    (finding,) = diagnose_case(case.with_files(create_fault_captures(case, 0, cause))).findings
    assert finding.cause == cause


def test_swapped_output_scales_are_detected_from_the_boxes(corpus):
    case = Case.open([*corpus.glob("models/yolov8n_coco_split.*"), corpus / "images/faces.bmp"])
    board = create_simulated_board(case, 0)
    faults = (fault for fault in iter_decode_faults(board.decoding) if fault.cause is OUTPUT_ORDER)
    decodings = (fault.change(board.decoding) for fault in faults)
    faulty_decoding = next(decoding for decoding in decodings if decoding.boxes)
    files = create_capture_files(
        case, InjectionResult((board.get_outputs(board.healthy_run),), faulty_decoding)
    )
    assert diagnose_case(case.with_files(files)).findings[0].cause == "output-order"


@pytest.mark.parametrize("seed", range(1, 5))
@pytest.mark.parametrize("cause", ["input-flip", "weight-layout", "shift", "stale-lines"])
def test_a_cause_is_found_in_a_generated_classifier(cause, seed):
    model = create_input_file("generated.tflite", generate_classifier(seed))
    case = Case.open([TEACHING_DIRECTORY / "scenes" / "trailhead.jpg"]).with_files([model])
    findings = diagnose_case(case.with_files(create_fault_captures(case, 0, cause, seed))).findings
    assert [candidate.cause for candidate in findings] == [cause]


def test_the_layer_can_be_chosen(case):
    diagnosis = diagnose_case(
        case.with_files(create_fault_captures(case, 0, "bias-missing", layer=20))
    )
    assert [candidate.layer for candidate in diagnosis.findings] == [20]


def test_a_bgr_finding_shows_the_swapped_input(case):
    shown = (
        diagnose_case(case.with_files(create_fault_captures(case, 0, "input-bgr")))
        .findings[0]
        .view_target.pixels
    )
    red, green, blue = Image.open(SCENE).resize((128, 128), Image.Resampling.BILINEAR).split()
    assert shown.tobytes() == Image.merge("RGB", (blue, green, red)).tobytes()


@pytest.mark.parametrize(
    ("cause", "layer", "message"),
    [
        ("input-fit", None, "cannot happen"),
        ("decode-anchors", None, "cannot happen"),
        ("shift", 999, "no layer 999"),
        ("gremlins", None, "gremlins"),
    ],
)
def test_an_inapplicable_fault_is_rejected(case, cause, layer, message):
    with pytest.raises(InspectorError, match=message):
        create_fault_captures(case, 0, cause, layer=layer)


def test_the_troubleshooting_page_leads_to_every_cause():
    page = (Path(__file__).parents[2] / "docs" / "diagnosis.md").read_text(encoding="utf-8")
    assert [cause for cause in INJECTABLE_CAUSES if f"`{cause}`" not in page] == []
