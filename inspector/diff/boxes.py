"""The boxes of two captures, paired."""

from dataclasses import dataclass, replace
from typing import Literal

from inspector.case.analysis import Analysis
from inspector.core.frame import BoardBox, BoardBoxes
from inspector.detect import Box
from inspector.detect.matching import match_boxes, to_board_boxes

BoxSource = Literal["printed", "decoded"]
_STATUS_BY_DIFFERENCE = {"missed": "only_a", "extra": "only_b"}


@dataclass(frozen=True)
class DiffBox:
    """`box` has the coordinates that were compared, and `input_xywh` is in input pixels."""

    box: BoardBox
    label: str
    input_xywh: tuple[float, float, float, float]


@dataclass(frozen=True)
class BoxDiff:
    """`status` is same, rescored, moved, misclassified, only_a or only_b."""

    status: str
    a: DiffBox | None
    b: DiffBox | None
    iou: float


def list_box_sources(analysis: Analysis) -> list[BoxSource]:
    """Return the complete box lists that the board supplied. Simulated boxes are no capture."""
    sources: list[BoxSource] = []
    if analysis.frame.boxes is not None and not analysis.frame.has_unparsed_boxes:
        sources.append("printed")
    if analysis.from_board and analysis.detections and all(t.is_complete for t in analysis.outputs):
        sources.append("decoded")
    return sources


def select_box_sources(a: Analysis, b: Analysis) -> tuple[BoxSource, BoxSource] | None:
    """Return the sources to compare: the same kind if possible, and None if a side has none."""
    sources_a, sources_b = list_box_sources(a), list_box_sources(b)
    if common_sources := [source for source in sources_a if source in sources_b]:
        return common_sources[0], common_sources[0]
    return (sources_a[0], sources_b[0]) if sources_a and sources_b else None


def diff_boxes(
    a: Analysis, b: Analysis, sources: tuple[BoxSource, BoxSource]
) -> tuple[BoxDiff, ...]:
    """Pair the boxes. Lists of one kind must be equal; otherwise printing may round them."""
    (boxes_a, input_a), (boxes_b, input_b) = map(_get_boxes, (a, b), sources)
    is_same_format = sources[0] == sources[1] and boxes_a.space == boxes_b.space
    if not is_same_format:
        boxes_a, boxes_b = input_a, input_b
    items_a, items_b = _label_boxes(a, boxes_a, input_a), _label_boxes(b, boxes_b, input_b)

    all_boxes = [item.box for item in (*items_a, *items_b)]
    has_indices = all(box.class_index is not None for box in all_boxes)
    has_labels = all(item.label for item in (*items_a, *items_b))
    has_scores = all(box.score is not None for box in all_boxes)
    class_ids: dict[object, int] = {}

    def to_box(item: DiffBox) -> Box:
        box = item.box
        class_key = box.class_index if has_indices else has_labels and item.label.casefold()
        return Box(
            xywh=box.xywh,
            class_index=class_ids.setdefault(class_key, len(class_ids)),
            score=(box.score or 0.0) * has_scores,
            code=box.code,
            anchor=0,
        )

    is_exact = is_same_format and boxes_a.whole_pixels == boxes_b.whole_pixels
    score_step = max(boxes_a.score_step, boxes_b.score_step)
    coordinate_step = max(boxes_a.coordinate_step, boxes_b.coordinate_step)
    reference = [to_box(item) for item in items_a]
    board = replace(
        to_board_boxes([to_box(item) for item in items_b], whole_pixels=True),
        score_step=score_step / 2 if boxes_a.score_step == boxes_b.score_step else score_step,
        coordinate_step=coordinate_step / 2 if is_exact else coordinate_step,
    )
    return tuple(
        BoxDiff(
            _STATUS_BY_DIFFERENCE.get(match.difference, match.difference),
            None if match.reference_index is None else items_a[match.reference_index],
            None if match.board_index is None else items_b[match.board_index],
            match.iou,
        )
        for match in match_boxes(reference, board, a.pipeline, 0 if is_exact else None)
    )


def _get_boxes(analysis: Analysis, source: BoxSource) -> tuple[BoardBoxes, BoardBoxes]:
    """Return the boxes in the capture's own coordinates, and in input pixels."""
    if source == "decoded":
        boxes = to_board_boxes(analysis.boxes)
        return boxes, boxes
    assert analysis.frame.boxes and analysis.board_boxes
    return analysis.frame.boxes, analysis.board_boxes


def _label_boxes(analysis: Analysis, boxes: BoardBoxes, input_boxes: BoardBoxes) -> list[DiffBox]:
    def get_label(box: BoardBox) -> str:
        if box.label or box.class_index is None:
            return box.label or ""
        return analysis.pipeline.get_label(box.class_index)

    return [
        DiffBox(box, get_label(box), input_box.xywh)
        for box, input_box in zip(boxes.boxes, input_boxes.boxes, strict=True)
    ]
