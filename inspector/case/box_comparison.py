"""A frame's boxes against the reference's, with the verdict that a diagnosis gives them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from inspector.core.frame import BoardBoxes, Frame
from inspector.core.verdict import Verdict
from inspector.detect import Detections
from inspector.detect.matching import BoxMatch, are_all_same, match_boxes
from inspector.preprocess.transform import ResizeTransform


@dataclass(frozen=True)
class BoxComparison:
    """`board_boxes` are in input pixels. `matches` is None without both kinds of boxes.

    If benign variants account for every difference, all matches are "same", including those of a
    box that only one side keeps. `transform` maps input pixels to those of the log; it is None if
    the log is in input pixels.
    """

    board_boxes: BoardBoxes | None
    matches: tuple[BoxMatch, ...] | None = None
    verdict: Verdict = Verdict.UNDECIDED
    transform: ResizeTransform | None = None

    def accept_differences(self) -> "BoxComparison":
        matches = tuple(replace(match, difference="same") for match in self.matches or ())
        return replace(self, matches=matches, verdict=Verdict.HEALTHY)


def compare_frame_boxes(
    frame: Frame,
    detections: Detections | None,
    transform: ResizeTransform | None,
    is_board_output: bool,
    get_image_size: Callable[[], tuple[int, int] | None],
) -> BoxComparison:
    """Match the boxes as the settings describe them, and search only if they differ."""
    board = frame.boxes
    if board is None:
        return BoxComparison(None)
    spaces = [transform if board.space == "image" else None]
    spaces += [transform] * (board.space is None)
    options = []
    for space in dict.fromkeys(spaces):
        options.append(match_in_space(board, detections, space))
        if detections is None or options[-1].verdict is Verdict.HEALTHY:
            return options[-1]
    nominal = max(options, key=lambda option: sum(match.iou for match in option.matches or ()))
    if detections is None or not (board.boxes or is_board_output):
        return nominal

    from inspector.compare.boxes import Decoding
    from inspector.diagnose.box_search import BoxSearch, list_coordinate_spaces

    reference = Decoding.from_detections(detections, get_image_size())
    explanation = BoxSearch(list_coordinate_spaces(reference, board), board).explain_selection()
    if explanation.agreement and board.boxes:
        nominal = match_in_space(board, detections, explanation.decoding.transform)
    if explanation.verdict is not Verdict.HEALTHY:
        return replace(nominal, verdict=explanation.verdict)
    return nominal.accept_differences()


def match_in_space(
    board: BoardBoxes, detections: Detections | None, transform: ResizeTransform | None
) -> BoxComparison:
    """Match `board` in input pixels, taking its boxes to be on the image of `transform`."""
    reference, tolerance_px = detections.boxes if detections else (), None
    if transform:
        to_image, to_input = transform.map_to_image, transform.map_to_input
        boxes = tuple(replace(box, xywh=to_input(box.xywh)) for box in board.boxes)
        step = board.coordinate_step / min(transform.scale)
        board = replace(board, boxes=boxes, space="image", coordinate_step=step)
        # The board's boxes are clipped to the image and rounded to its pixels.
        reference = tuple(replace(box, xywh=to_input(to_image(box.xywh))) for box in reference)
        tolerance_px = 1 + 1 / min(*transform.scale, 1)
    if detections is None:
        return BoxComparison(board, transform=transform)
    matches = match_boxes(reference, board, detections.pipeline, tolerance_px)
    verdict = Verdict.HEALTHY if are_all_same(matches) else Verdict.FAULTY
    return BoxComparison(board, matches, verdict, transform)
