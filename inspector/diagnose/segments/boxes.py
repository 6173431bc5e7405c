"""From the output tensor to the boxes on the image."""

from dataclasses import replace

from inspector.compare.boxes import Decoding, count_duplicates
from inspector.compare.tolerances import TOLERANCES
from inspector.core.errors import InspectorError
from inspector.core.frame import BoardBoxes
from inspector.core.verdict import Verdict
from inspector.detect.matching import match_boxes
from inspector.diagnose.box_results import VIEW, create_map_finding, iter_explanation_results
from inspector.diagnose.box_search import (
    Agreement,
    BoxExplanation,
    BoxSearch,
    apply_changes,
    list_coordinate_spaces,
)
from inspector.diagnose.catalogue import boxes as catalogue
from inspector.diagnose.context import CheckResults, DiagnosisContext
from inspector.diagnose.fits.boxes import SIZE_TERMS, BoxMap, PairingProblem, fit_box_map
from inspector.diagnose.messages import boxes as messages
from inspector.diagnose.result import InconclusiveReason, NextCapture, Stage, StageResult
from inspector.diagnose.segments.boxes_alone import check_boxes_alone
from inspector.preprocess.transform import compute_resize_transform


def check_boxes(context: DiagnosisContext) -> CheckResults:
    frame, outputs, board = context.frame, context.decodable_outputs, context.frame.boxes
    if board is None or frame.has_unparsed_boxes:
        return  # a box on an unparsed line would be reported as lost by the firmware
    if frame.losses or not all(tensor.is_complete for tensor in outputs):
        message = "the boxes were not checked, as part of the frame was lost"
        yield InconclusiveReason(message, NextCapture.COMPLETE_FRAME)
        return
    reference = Decoding(outputs, context.pipeline, frame.image.size if frame.image else None)
    try:
        if outputs and context.outputs:
            results = list(_check_own_output(context, reference, board))
        else:
            results = list(check_boxes_alone(context, reference, board)) if outputs else []
            results = results or list(_check_duplicates(context, board))
    except InspectorError as error:
        message = f"the board's boxes were not checked: {error}"
        results = [
            StageResult.create_unchecked(Stage.DECODE, str(error)),
            InconclusiveReason(message, "A profile that describes the head."),
        ]
    yield from results


def _check_duplicates(context: DiagnosisContext, board: BoardBoxes) -> CheckResults:
    """Check the one property that needs no output: NMS leaves no duplicates within a class."""
    settings, min_iou = context.pipeline.postprocess, TOLERANCES.duplicate_iou
    count = count_duplicates(replace(board, boxes=board.boxes[:300]), min_iou)
    if count > 1 and settings.nms == "greedy" and settings.iou < min_iou - 0.1:
        text = f"duplicates survive: {count} of the board's boxes lie on another of the same class"
        yield catalogue.NMS_MISSING.create_finding(text, False, VIEW)
    elif not context.decodable_outputs:
        text = "the boxes were not checked, as there is no output to decode"
        yield InconclusiveReason(text, NextCapture.OUTPUT)
    elif not context.findings:
        text = "the board's boxes differ from the reference's, and boxes alone do not show why"
        yield InconclusiveReason(text, NextCapture.OUTPUT)


def _check_own_output(
    context: DiagnosisContext, reference: Decoding, board: BoardBoxes
) -> CheckResults:
    transform = context.board.input_transform
    if transform is None or transform.image_size != reference.image_size:
        transform = None
        if reference.image_size and context.has_passed(Stage.INPUT):
            sizes = reference.image_size, reference.anchors.head.size
            transform = compute_resize_transform(*sizes, reference.pipeline.input.fit)
    search = BoxSearch(list_coordinate_spaces(reference, board, transform), board)
    benign = best = search.explain_selection()
    if board.boxes and best.agreement is Agreement.UNPAIRED:
        best = search.explain_decoding(fits_quantization=context.thorough)
        best = best if best.agreement else benign
    if best.agreement is Agreement.SELECTED or (best.agreement and best.faults):
        yield from iter_explanation_results(best, board)
        return
    decoding = best.decoding
    matches = match_boxes(
        decoding.boxes, board, decoding.pipeline, decoding.get_tolerance_px(board)
    )
    differences = messages.describe_differences(matches)
    message = f"the board's boxes are not those that its output holds ({differences})"
    if not board.boxes:
        lost = messages.describe_boxes(decoding.boxes, decoding)
        message = f"the board reports no box, although its output holds {lost}"
    fit = _fit_spaces(context, search, best) if board.boxes and not best.agreement else None
    # Firmware is free to choose the size of a merged box, so only its position counts.
    if best.verdict is Verdict.UNDECIDED and not (fit and {*fit[0].terms} - SIZE_TERMS):
        request = "The board's thresholds, class filter and preset, in the profile."
        yield InconclusiveReason(message, request, is_primary=True)
    elif best.agreement is Agreement.PAIRED:
        yield StageResult.create_passed(Stage.DECODE, "each box is one that the output holds")
        message += ": each is decoded correctly, but no threshold or NMS keeps just these"
        yield catalogue.NMS_UNEXPLAINED.create_finding(message, False, VIEW)
    elif fit:
        yield create_map_finding(*fit, board)
    else:
        message += ", if the boxes and the output are of one frame"
        yield catalogue.UNEXPLAINED.create_finding(message, False, VIEW)


def _fit_spaces(
    context: DiagnosisContext, search: BoxSearch, best: BoxExplanation
) -> tuple[BoxMap, Decoding, bool] | None:
    """Return the simplest map, its decoding, and whether the scores paired the boxes."""
    changes = [hypothesis.change for hypothesis in best.hypotheses]
    decodings = [apply_changes(space, changes) for space in search.spaces]
    for by_score, by_grid in ((True, False), (True, True), (False, False)):
        fits = []
        for rank, decoding in enumerate(decodings):
            problem = search.create_problem(decoding, by_score)
            box_map = fit_box_map(problem, by_grid)
            # Any box is near some anchor, so without scores only the geometry can pair them.
            if box_map and (by_score or not box_map.terms) and (box_map.terms or not by_grid):
                fits.append((box_map.cost + 0.3 * bool(rank), box_map, problem, decoding))
        if fits:
            _, box_map, problem, decoding = min(fits, key=lambda fit: fit[0])
            pooled = _pool_frames(context, problem, decoding, by_score)
            return fit_box_map(pooled, by_grid) or box_map, decoding, by_score
    return None


def _pool_frames(
    context: DiagnosisContext, problem: PairingProblem, decoding: Decoding, by_score: bool
) -> PairingProblem:
    for frame in filter(None, context.other_frames):
        tensors = [frame.tensors.get(tensor.spec.key) for tensor in decoding.outputs]
        pairs = zip(decoding.outputs, tensors, strict=True)
        outputs = [replace(own, values=new.values) for own, new in pairs if new and new.is_complete]
        has_same_size = frame.image is None or frame.image.size == decoding.image_size
        if frame.boxes and frame.boxes.boxes and len(outputs) == len(tensors) and has_same_size:
            other = replace(decoding, outputs=tuple(outputs))
            problem = problem.append(
                BoxSearch([other], frame.boxes).create_problem(other, by_score)
            )
    return problem
