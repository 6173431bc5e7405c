"""Expected against actual: the reference's boxes paired with the board's, for display.

A diagnosis checks each stage from the board's own input to it. A pairing spans the whole pipeline
instead, so it shows the effect of a fault in any stage.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from inspector.case.analysis import Analysis, analyse_frame
from inspector.case.box_comparison import BoxComparison, match_in_space
from inspector.core.frame import BoardBox, BoardBoxes
from inspector.core.progress import Progress, ignore_progress
from inspector.detect import Box, Detections
from inspector.detect.matching import BoxDifference, BoxMatch, to_board_boxes
from inspector.preprocess.transform import ResizeTransform

# Boxes of different classes with a lower IoU are two objects: one missed and one extra.
_MIN_MISCLASSIFIED_IOU = 0.7
_MAX_SCORE_PAIRING_COUNT = 200  # unpaired board boxes; among more, equal scores are chance


class ReferenceSource(StrEnum):
    """What the reference boxes are computed from. The values are shown to the user."""

    IMAGE = "the image"
    BOARD_INPUT = "the board's input"
    BOARD_OUTPUT = "the board's output"


class PairOutcome(StrEnum):
    SAME = "same"
    DIFFERENT = "different"
    MISSED = "missed"
    EXTRA = "extra"


@dataclass(frozen=True)
class BoxPair:
    """Two boxes in input pixels. A missed pair has no `board`, and an extra one no `reference`.

    A "same" pair lacks one box if a benign variant, such as another threshold, accounts for that.
    `anchor` is the anchor of the analysis's own outputs that explains the pair, if there is one.
    """

    difference: BoxDifference
    reference: Box | None
    board: BoardBox | None
    board_index: int | None
    anchor: int | None

    @property
    def outcome(self) -> PairOutcome:
        is_different = self.difference in ("moved", "rescored", "misclassified")
        return PairOutcome.DIFFERENT if is_different else PairOutcome(self.difference)

    @property
    def boxes(self) -> tuple[Box | BoardBox, ...]:
        return tuple(box for box in (self.reference, self.board) if box)

    @property
    def key(self) -> tuple[int | None, int | None]:
        """Identifies the pair within its frame, across changes of the threshold."""
        return self.reference.anchor if self.reference else None, self.board_index

    @property
    def status(self) -> str:
        return "benign" if self.difference == "same" and len(self.boxes) == 1 else self.difference


@dataclass(frozen=True, eq=False)
class BoxPairing:
    """`pairs` has one entry per box of `reference`, in order, and then the board's extra boxes.

    `reported` are the board's boxes in the log's pixels, to which `transform` maps input pixels.
    Without a log, they are decoded from the board's output.
    """

    source: ReferenceSource
    reference: Detections
    pairs: tuple[BoxPair, ...]
    reported: BoardBoxes
    transform: ResizeTransform | None

    def count_outcomes(self) -> dict[PairOutcome, int]:
        outcomes = [pair.outcome for pair in self.pairs]
        return {outcome: outcomes.count(outcome) for outcome in PairOutcome}


def list_reference_sources(analysis: Analysis) -> list[ReferenceSource]:
    """Return the sources that `analysis` can be paired with, earliest pipeline stage first."""
    frame, tensor = analysis.frame, analysis.frame.tensors.get("input")
    if analysis.detections is None or not (analysis.from_board or frame.boxes):
        return []
    has_model = analysis.case.inputs.model is not None
    has_input = tensor is not None and tensor.is_complete
    has_image = frame.source is not None and not (has_input and frame.image and frame.image.lossy)
    availability = {
        ReferenceSource.IMAGE: has_model and has_image,
        ReferenceSource.BOARD_INPUT: has_model and has_input,
        ReferenceSource.BOARD_OUTPUT: analysis.from_board and frame.boxes is not None,
    }
    return [source for source, is_available in availability.items() if is_available]


def is_own_reference(analysis: Analysis, source: ReferenceSource) -> bool:
    """Return whether `analysis` was itself computed from `source`, so that no run is needed."""
    if analysis.from_board:
        return source is ReferenceSource.BOARD_OUTPUT
    return [source] == list_reference_sources(analysis)[:1]


def compute_reference(
    analysis: Analysis, source: ReferenceSource, progress: Progress = ignore_progress
) -> Analysis:
    """Return the frame's analysis from `source`. If it fails, `error_message` gives the reason."""
    if is_own_reference(analysis, source):
        return analysis
    frame = analysis.frame
    tensors = {key: tensor for key, tensor in frame.tensors.items() if key == "input"}
    image = frame.source if source is ReferenceSource.IMAGE else None
    frame = replace(frame, source=image, tensors=tensors, losses=())
    return analyse_frame(analysis.case, frame, progress)


def compute_default_pairing(
    analysis: Analysis, progress: Progress = ignore_progress
) -> BoxPairing | None:
    """Pair the board's boxes with those of the earliest source that gives any result."""
    for source in list_reference_sources(analysis):
        if pairing := pair_boxes(analysis, source, compute_reference(analysis, source, progress)):
            return pairing
    return None


def pair_boxes(
    analysis: Analysis, source: ReferenceSource, reference: Analysis
) -> BoxPairing | None:
    """Pair the board's boxes with those of `reference`, the result of `compute_reference`."""
    expected, own = reference.detections, analysis.detections
    if expected is None or own is None:
        return None
    reported = analysis.frame.boxes or to_board_boxes(own.boxes)
    has_same_outputs = reference is analysis or _have_equal_outputs(analysis, reference)
    if has_same_outputs and analysis.frame.boxes:
        comparison = analysis.box_comparison
    else:
        comparison = match_in_space(reported, expected, _select_log_transform(analysis))
    matches = _split_unrelated_matches(comparison.matches or ())
    if has_same_outputs:
        matches = _pair_by_score(matches, expected, reported)
    pairs = _create_pairs(analysis, expected, comparison, matches)
    return BoxPairing(source, expected, pairs, reported, comparison.transform)


def _have_equal_outputs(first: Analysis, second: Analysis) -> bool:
    return len(first.outputs) == len(second.outputs) and all(
        a.is_complete and np.array_equal(a.values, b.values)
        for a, b in zip(first.outputs, second.outputs, strict=True)
    )


def _select_log_transform(analysis: Analysis) -> ResizeTransform | None:
    """Boxes on the image keep their position there, even if the board's fit is another one."""
    board, reference = analysis.box_comparison.transform, analysis.transform
    return reference if board and reference and board.image_size == reference.image_size else board


def _split_unrelated_matches(matches: Sequence[BoxMatch]) -> list[BoxMatch]:
    kept, extras = [], []
    for match in matches:
        if match.difference == "misclassified" and match.iou < _MIN_MISCLASSIFIED_IOU:
            kept.append(BoxMatch("missed", match.reference_index, None))
            extras.append(BoxMatch("extra", None, match.board_index))
        else:
            kept.append(match)
    return kept + extras


def _pair_by_score(
    matches: list[BoxMatch], reference: Detections, board: BoardBoxes
) -> list[BoxMatch]:
    """Join a missed and an extra box if they alone share a class and a score.

    A scale fault moves a box too far for any overlap, but keeps its score.
    """
    missed = [m.reference_index or 0 for m in matches if m.difference == "missed"]
    extra = [m.board_index or 0 for m in matches if m.difference == "extra"]
    if not (missed and 0 < len(extra) <= _MAX_SCORE_PAIRING_COUNT):
        return matches
    from inspector.compare.boxes import BoxTable, Decoding, compute_score_errors

    decoding = Decoding.from_detections(reference, None)
    table = BoxTable.from_board(board, reference.pipeline).select(np.array(extra))
    anchors = np.array([reference.boxes[index].anchor for index in missed])
    is_equal = compute_score_errors(decoding, board, table)[:, anchors] == 0
    is_equal &= ~(np.isnan(table.scores) & np.isnan(table.codes))[:, None]
    is_equal &= ~table.compare_classes(BoxTable.from_anchors(decoding, anchors))
    is_equal &= (is_equal.sum(axis=0) == 1) & (is_equal.sum(axis=1, keepdims=True) == 1)
    joined: dict[int | None, int] = {missed[j]: extra[i] for i, j in np.argwhere(is_equal)}
    return [
        BoxMatch("moved", match.reference_index, joined[match.reference_index])
        if match.reference_index in joined
        else match
        for match in matches
        if match.board_index not in joined.values()
    ]


def _create_pairs(
    analysis: Analysis, reference: Detections, comparison: BoxComparison, matches: list[BoxMatch]
) -> tuple[BoxPair, ...]:
    own = analysis.detections
    assert own and comparison.board_boxes
    board_anchors: dict[int | None, int] = {}
    if analysis.frame.boxes is None:
        board_anchors = {index: box.anchor for index, box in enumerate(own.boxes)}
    elif analysis.from_board and reference is not own:
        board_anchors = {
            match.board_index: own.boxes[match.reference_index].anchor
            for match in analysis.matches or ()
            if match.board_index is not None and match.reference_index is not None
        }
    has_same_anchors = reference.anchors.head.anchor_count == own.anchors.head.anchor_count
    pairs = []
    for match in matches:
        index = match.board_index
        box = None if match.reference_index is None else reference.boxes[match.reference_index]
        board_box = None if index is None else comparison.board_boxes.boxes[index]
        anchor = board_anchors.get(index, box.anchor if box and has_same_anchors else None)
        pairs.append(BoxPair(match.difference, box, board_box, index, anchor))
    return tuple(pairs)
