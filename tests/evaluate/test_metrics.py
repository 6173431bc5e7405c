import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.evaluate.metrics import NO_BOXES, BoxArray, DetectionScorer
from testkit.coco_reference import run_coco_evaluation, to_coco_document, to_coco_results


def generate_coarse_boxes(rng, max_count, crowd_fraction=0.0):
    """Generate boxes on a small grid with few scores, so that ties and exact IoUs are common."""
    count = rng.integers(max_count + 1)
    boxes = np.hstack([rng.integers(0, 3, (count, 2)), rng.integers(3, 7, (count, 2))])
    return BoxArray.from_columns(
        rng.integers(3, size=count),
        boxes,
        rng.integers(1, 9, count) / 8,
        rng.random(count) < crowd_fraction,
    )


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.25, 0.6]), st.sampled_from([4, 12, 400]))
def test_ap_and_counts_equal_pycocotools_at_any_threshold(seed, threshold, max_count):
    rng = np.random.default_rng(seed)
    true_positive = BoxArray.from_columns([0], [(0, 0, 5, 5)])
    detections = [true_positive, *(generate_coarse_boxes(rng, max_count) for _ in range(5))]
    labels = [
        true_positive,
        *(generate_coarse_boxes(rng, 6, crowd_fraction=0.15) for _ in range(5)),
    ]
    expected = run_coco_evaluation(
        to_coco_document(labels, 3), to_coco_results(detections, threshold)
    )
    actual = DetectionScorer(detections, labels).score_overall(threshold)
    assert (actual.ap, actual.ap50) == pytest.approx(tuple(expected.stats[:2]), abs=1e-9)
    frames = [entry for entry in expected.evalImgs if entry and entry["aRng"] == [0, 1e10]]
    matched_ids = np.concatenate(
        [entry["dtMatches"][0][entry["dtIgnore"][0] == 0] for entry in frames]
    )
    assert (actual.true_positives, actual.false_positives) == (
        (matched_ids > 0).sum(),
        (matched_ids == 0).sum(),
    )


def test_precision_and_recall_follow_the_threshold():
    first_box, second_box, unlabelled_box = (0, 0, 10, 10), (20, 0, 10, 10), (50, 50, 5, 5)
    detections = [
        BoxArray.from_columns([0, 0, 0], [first_box, unlabelled_box, second_box], [0.9, 0.6, 0.3]),
        NO_BOXES,
    ]
    scorer = DetectionScorer(
        detections,
        [
            BoxArray.from_columns([0, 0], [first_box, second_box]),
            BoxArray.from_columns([0], [first_box]),
        ],
    )
    assert scorer.count_by_frame(0.5).tolist() == [[1, 1, 1], [0, 0, 1]]
    assert scorer.count_by_frame(0.3).tolist() == [[2, 1, 0], [0, 0, 1]]
    assert scorer.compute_curve().precision == pytest.approx([1, 1 / 2, 2 / 3])
    assert scorer.compute_curve().recall == pytest.approx([1 / 3, 1 / 3, 2 / 3])
    assert (scorer.score_overall(0.95).precision, scorer.score_overall(0.95).ap50) == (None, 0)


def test_without_any_label_there_is_no_ap():
    score = DetectionScorer([BoxArray.from_columns([1], [(0, 0, 1, 1)])], [NO_BOXES]).score_overall(
        0
    )
    assert (score.false_positives, score.recall, score.ap) == (1, None, None)
