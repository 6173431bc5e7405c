from inspector.core.frame import BoardBox, BoardBoxes
from inspector.core.pipeline import Pipeline
from inspector.detect import Box
from inspector.detect.matching import match_boxes


def test_each_kind_of_difference_is_classified():
    reference = [Box(n, 0, 0.9, 50, (100 * n + 0.9, 0, 40.9, 40)) for n in range(5)]
    board = [
        BoardBox((900, 0, 40, 40), 0, code=50),
        BoardBox((300, 0, 40, 40), label="Dog"),
        BoardBox((208, 0, 40, 40), 0, code=50),
        BoardBox((100, 0, 40, 40), 0, code=49),
        BoardBox((1, 0, 39, 40), label="Cat", score=0.9),
    ]
    matches = match_boxes(reference, BoardBoxes(tuple(board)), Pipeline(labels=("cat", "dog")))
    assert [(match.difference, match.reference_index, match.board_index) for match in matches] == [
        ("same", 0, 4),
        ("rescored", 1, 3),
        ("moved", 2, 2),
        ("misclassified", 3, 1),
        ("missed", 4, None),
        ("extra", None, 0),
    ]


def test_two_empty_lists_give_no_matches():
    assert match_boxes([], BoardBoxes(()), Pipeline()) == ()
