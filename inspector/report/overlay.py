"""Box overlays as data, which the window and the PNG draw alike. Corners are in input pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from inspector.case.analysis import Analysis
from inspector.case.background import CLASS_COLOURS, DIFFERENCE_COLOUR, get_class_colour
from inspector.case.box_pairing import BoxPair, BoxPairing, PairOutcome
from inspector.core.frame import BoardBox
from inspector.core.tensor import Array
from inspector.detect import Box, Detections
from inspector.detect.keypoints import compute_keypoints
from inspector.detect.matching import stack_corners
from inspector.report.mask_layer import render_mask_layer
from inspector.report.results import get_box_label

WHITE = "#FFFFFF"
REFERENCE_COLOUR, MISSED_COLOUR = CLASS_COLOURS[:2]
MAX_LABEL_COUNT = 100
OverlayStyle = Literal[
    "solid", "faint", "dashed", "dots", "filled", "heavy", "hatched", "crossed", "link", "handles"
]
DASHED_STYLES = ("dashed", "crossed")
LegendMark = tuple[str, OverlayStyle]
REFERENCE_MARK: LegendMark = (REFERENCE_COLOUR, "solid")
OUTCOME_MARKS: dict[PairOutcome, LegendMark] = {
    PairOutcome.SAME: (WHITE, "dashed"),
    PairOutcome.DIFFERENT: (DIFFERENCE_COLOUR, "dashed"),
    PairOutcome.MISSED: (MISSED_COLOUR, "hatched"),
    PairOutcome.EXTRA: (DIFFERENCE_COLOUR, "crossed"),
}
"""The mark of the board's box, or of the reference's box where the board has none."""


@dataclass(frozen=True, eq=False)
class OverlayBoxGroup:
    """Rectangles drawn in one colour and style. `corners` is [n, 4] of x0, y0, x1, y1.

    The style "link" draws a line between the two points instead. `keypoints` [n, k, 3] and the RGBA
    `mask_layer` over the input belong to the same boxes.
    """

    corners: Array
    colour: str
    style: OverlayStyle = "solid"
    labels: Sequence[str] = ()
    labels_below: bool = False
    keypoints: Array | None = None
    mask_layer: Array | None = None

    def has_same_content(self, other: "OverlayBoxGroup") -> bool:
        return all(
            np.array_equal(value, other_value)
            if isinstance(value, np.ndarray) or isinstance(other_value, np.ndarray)
            else value == other_value
            for value, other_value in zip(vars(self).values(), vars(other).values(), strict=True)
        )


def format_box_name(box: Box | BoardBox, analysis: Analysis) -> str:
    label = " ".join(get_box_label(box, analysis).split())
    if box.score is None:
        return label
    return f"{label}{',' if label[-1:].isdigit() else ''} {box.score:.2f}"


def has_class(box: Box | BoardBox, class_filter: int | None, analysis: Analysis) -> bool:
    """Return whether `box` passes `class_filter`. A box of an unknown class always does."""
    if class_filter is None or box.class_index is not None:
        return class_filter in (None, box.class_index)
    label = box.label if isinstance(box, BoardBox) and analysis.pipeline.labels else None
    return not label or label.casefold() == analysis.pipeline.get_label(class_filter).casefold()


def describe_pairing(analysis: Analysis, pairing: BoxPairing) -> str:
    boxes = analysis.frame.boxes
    origin = "decoded from its output" if boxes is None else "as logged"
    origin = "as traced" if boxes and boxes.is_traced else origin
    return f"Reference: from {pairing.source}. Board: {origin}."


def iter_kept_groups(
    detections: Detections, rows: Array, omit_rank: bool = False
) -> Iterator[OverlayBoxGroup]:
    """Yield the kept boxes `rows` in their class colours, labelled."""
    top_rows = detections.kept_rows[:MAX_LABEL_COUNT].tolist()
    ranks = {row: rank for rank, row in enumerate(top_rows, 1)}
    omit_class_name = detections.anchors.class_count == 1 and not detections.pipeline.labels

    def format_label(row: int) -> str:
        rank = "" if omit_rank else f"#{ranks[row]}"
        class_index = int(detections.class_index[row])
        label = "" if omit_class_name else detections.pipeline.get_label(class_index)
        return " ".join(f"{rank} {label} {detections.score[row]:.2f}".split())

    for colour, class_rows in group_rows_by_colour(detections, rows):
        labelled_rows = [row for row in class_rows.tolist() if row in ranks]
        yield OverlayBoxGroup(
            detections.corners[class_rows],
            colour,
            "solid",
            [format_label(row) for row in labelled_rows],
            keypoints=compute_keypoints(detections.anchors, detections.anchor[class_rows]),
            mask_layer=render_mask_layer(detections, np.array(labelled_rows, np.intp)),
        )


def group_rows_by_colour(detections: Detections, rows: Array) -> Iterator[tuple[str, Array]]:
    classes = detections.class_index[rows]
    for class_index in sorted(set(classes.tolist())):
        yield get_class_colour(class_index), rows[classes == class_index]


def iter_unpaired_board_groups(
    analysis: Analysis, class_filter: int | None = None
) -> Iterator[OverlayBoxGroup]:
    """Yield the board's boxes, dashed, without any statement on whether they are right."""
    if analysis.board_boxes:
        boxes = [
            box for box in analysis.board_boxes.boxes if has_class(box, class_filter, analysis)
        ]
        labels = [f"board: {format_box_name(box, analysis)}" for box in boxes[:MAX_LABEL_COUNT]]
        yield OverlayBoxGroup(stack_corners(boxes).T, WHITE, "dashed", labels, labels_below=True)


def iter_pair_groups(
    analysis: Analysis, pairing: BoxPairing, indices: Sequence[int]
) -> Iterator[OverlayBoxGroup]:
    """Yield the pairs `indices`. An earlier group's labels take precedence in a crowded view."""
    by_outcome: dict[PairOutcome, list[int]] = {outcome: [] for outcome in PairOutcome}
    for index in indices:
        by_outcome[pairing.pairs[index].outcome].append(index)
    paired = sorted(by_outcome[PairOutcome.SAME] + by_outcome[PairOutcome.DIFFERENT])
    moved = [index for index in paired if pairing.pairs[index].difference == "moved"]
    # The label of the board's box also names a moved or rescored reference box.
    unlabelled = [i for i in paired if pairing.pairs[i].difference in ("moved", "rescored")]
    labelled = sorted({i for i in paired if pairing.pairs[i].reference} - {*unlabelled})
    for mark, group_indices, prefix in (
        (OUTCOME_MARKS[PairOutcome.MISSED], by_outcome[PairOutcome.MISSED], "missed: "),
        (REFERENCE_MARK, labelled, ""),
        (REFERENCE_MARK, unlabelled, None),
    ):
        if group_indices:
            yield _create_reference_group(analysis, pairing, group_indices, mark, prefix)
    for outcome in (PairOutcome.SAME, PairOutcome.DIFFERENT, PairOutcome.EXTRA):
        pairs = [pairing.pairs[index] for index in by_outcome[outcome]]
        boxes = [pair.board for pair in pairs if pair.board]
        labels = [
            f"{pair.difference}: {format_box_name(pair.board, analysis)}"
            for pair in pairs[:MAX_LABEL_COUNT]
            if pair.board and outcome is not PairOutcome.SAME
        ]
        if boxes:
            yield OverlayBoxGroup(stack_corners(boxes).T, *OUTCOME_MARKS[outcome], labels, True)
    if moved:
        centres = np.array([_get_centres(pairing.pairs[index]) for index in moved])
        yield OverlayBoxGroup(centres, DIFFERENCE_COLOUR, "link")


def _create_reference_group(
    analysis: Analysis,
    pairing: BoxPairing,
    indices: list[int],
    mark: LegendMark,
    label_prefix: str | None,
) -> OverlayBoxGroup:
    """A `label_prefix` of None omits the labels."""
    reference = pairing.reference
    rows = reference.kept_rows[indices]
    labels = [
        label_prefix + format_box_name(reference.boxes[index], analysis)
        for index in indices[:MAX_LABEL_COUNT]
        if label_prefix is not None
    ]
    return OverlayBoxGroup(
        reference.corners[rows],
        *mark,
        labels,
        keypoints=compute_keypoints(reference.anchors, reference.anchor[rows]),
        mask_layer=render_mask_layer(reference, rows[:MAX_LABEL_COUNT]),
    )


def _get_centres(pair: BoxPair) -> list[float]:
    return [box.xywh[axis] + box.xywh[axis + 2] / 2 for box in pair.boxes for axis in (0, 1)]
