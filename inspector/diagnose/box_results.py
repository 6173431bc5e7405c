"""The findings, remarks and stage results for an explanation of a board's boxes."""

from inspector.compare.boxes import Decoding
from inspector.core.frame import BoardBoxes
from inspector.detect import Box
from inspector.diagnose.box_search import FITS, Agreement, BoxExplanation, apply_changes
from inspector.diagnose.catalogue import boxes as catalogue
from inspector.diagnose.context import CheckResults
from inspector.diagnose.fits.boxes import BoxMap, Term
from inspector.diagnose.messages import boxes as messages
from inspector.diagnose.result import (
    Finding,
    InconclusiveReason,
    Remark,
    Stage,
    StageResult,
    ViewTarget,
)
from inspector.preprocess.transform import compute_resize_transform

VIEW = ViewTarget("boxes")
_SETTINGS_REQUEST = "The firmware's score threshold and IoU threshold, in the profile."


def iter_explanation_results(
    explanation: BoxExplanation, board: BoardBoxes, is_exact: bool = True
) -> CheckResults:
    variants = [hypothesis for hypothesis in explanation.hypotheses if not hypothesis.cause]
    settings = messages.describe_settings(explanation.edits)
    text = " and ".join([*(variant.description for variant in variants), *settings])
    if explanation.is_ambiguous:
        message = "the board reports no box where the reference finds one"
        if board.boxes:
            message = "the board's boxes are those of a high IoU threshold, or of no NMS at all"
        message += ": a threshold can cause that, and so can a fault"
        yield InconclusiveReason(message, _SETTINGS_REQUEST, is_primary=True)
        return
    if explanation.is_contradicted:
        message = f"the board's boxes are those of {text}, not of the settings that are stated"
        yield catalogue.NMS_THRESHOLD.create_finding(message, False, VIEW)
    elif text:
        edits = {key: value for variant in variants for key, value in variant.edits.items()}
        message = f"the board's boxes are those of {text}, which is not a fault"
        yield Remark(message, {**edits, **explanation.edits} if board.boxes else {})
    yield from _iter_faults(explanation, board, is_exact)
    if is_exact and not explanation.faults:
        yield from _check_limits(explanation.decoding.edit(explanation.edits))
    detail = f"the output gives {messages.describe_board_boxes(len(board.boxes))}"
    yield StageResult.create_passed(Stage.DECODE, detail, is_exact)
    if explanation.agreement is Agreement.SELECTED:
        yield StageResult.create_passed(Stage.NMS, detail, is_exact)
    if board.boxes and not explanation.faults:
        yield from _describe_space(explanation.decoding, board, is_exact)


def _iter_faults(explanation: BoxExplanation, board: BoardBoxes, is_exact: bool) -> CheckResults:
    faulty = explanation.decoding.edit(explanation.edits)
    boxes = messages.describe_board_boxes(len(board.boxes))
    is_selected = explanation.agreement is Agreement.SELECTED
    for fault in explanation.faults:
        assert fault.cause
        others = [entry.change for entry in explanation.hypotheses if entry is not fault]
        correct = apply_changes(explanation.reference, others).edit(explanation.edits)
        lost, extra = _list_lost_boxes(correct, faulty), _list_lost_boxes(faulty, correct)
        message, is_proven = (
            fault.description,
            is_exact and is_selected and not explanation.alternative,
        )
        if fault.cause.stage is not Stage.NMS:
            is_proven &= not explanation.is_selection_only
        elif lost:
            message += f", and loses {messages.describe_boxes(lost, correct)}"
        message += f": replaying that {'reproduces' if is_exact else 'approximates'} {boxes}"
        if not is_selected:
            message += ", among others"
        elif explanation.alternative:
            message += f", but so would another fault ({explanation.alternative.description})"
            yield InconclusiveReason("few boxes fit several faults", "A frame with more boxes.")
        elif fault.cause.stage is Stage.NMS and extra and not lost:
            message += f", of which NMS would keep {len(correct.boxes)}"
        anchor = next((box.anchor for box in (*lost, *extra, *correct.boxes)), None)
        yield fault.cause.create_finding(message, is_proven, ViewTarget("boxes", anchor=anchor))


def _check_limits(decoding: Decoding) -> CheckResults:
    """Report the boxes that the board's known settings cost it."""
    settings = decoding.pipeline.postprocess
    if 0 < settings.max_candidates <= decoding.detections.candidate_count:
        unlimited = decoding.edit({"postprocess.max_candidates": 0})
        if lost := _list_lost_boxes(unlimited, decoding):
            message = (
                f"the list of {settings.max_candidates} candidates is too short for the "
                f"{unlimited.detections.candidate_count} that pass the threshold, and loses "
                f"{messages.describe_boxes(lost, decoding)}"
            )
            view = ViewTarget("boxes", anchor=lost[0].anchor)
            yield catalogue.CANDIDATE_CAP.create_finding(message, True, view)
    if settings.agnostic and (
        lost := _list_lost_boxes(decoding.edit({"postprocess.agnostic": False}), decoding)
    ):
        yield Remark(f"NMS across classes removes {messages.describe_boxes(lost, decoding)}")


def _list_lost_boxes(complete: Decoding, partial: Decoding) -> list[Box]:
    kept = {box.anchor for box in partial.boxes}
    return [box for box in complete.boxes if box.anchor not in kept]


def _describe_space(decoding: Decoding, board: BoardBoxes, is_exact: bool) -> CheckResults:
    size, transform = decoding.anchors.head.size, decoding.transform
    if transform is None:
        if board.space == "image" and decoding.image_size not in (None, size):
            yield Remark("the board's boxes are in pixels of the input, not of this image")
    elif transform.image_size != decoding.image_size:
        width, height = transform.image_size
        yield Remark(f"the board's boxes are scaled to an image or display of {width}×{height}")
    else:
        yield StageResult.create_passed(Stage.MAPPING, "the boxes fit the image", is_exact)
        fits = [
            f for f in FITS if compute_resize_transform(transform.image_size, size, f) == transform
        ]
        if fits and decoding.pipeline.input.fit not in fits:
            yield Remark(f"the board maps its boxes as for a {fits[0]}", {"input.fit": fits[0]})


def create_map_finding(
    box_map: BoxMap, decoding: Decoding, has_equal_scores: bool, board: BoardBoxes, suffix: str = ""
) -> Finding | InconclusiveReason:
    """Return the fault that `box_map` describes, unless a missing setting could give that map."""
    message = messages.describe_box_map(box_map, decoding, has_equal_scores) + suffix
    terms, offsets = box_map.terms, box_map.class_offsets
    is_resize = terms.count(Term.SCALE) == 2 and {*terms} <= {Term.SCALE, Term.OFFSET}
    if is_resize and offsets == {0} and decoding.image_size is None and board.space != "input":
        return InconclusiveReason(message, "The image, if the boxes are in its pixels.", True)
    if not terms and offsets == {-decoding.anchors.head.first_class} != {0}:
        return InconclusiveReason(message, "The board's labels, in the profile.", True)
    parameters = {
        "axes": [
            {"grid": grid, "x": dict(x), "y": dict(y)} for grid, (x, y) in box_map.axes.items()
        ],
        "class_offsets": sorted(offsets),
        "box_count": len(box_map.actual),
    }
    cause = catalogue.TRANSFORM if terms or offsets == {0} else catalogue.CLASS
    return cause.create_finding(message, False, VIEW, None, **parameters)
