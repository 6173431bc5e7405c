import json
import multiprocessing

import numpy as np
import pytest

from inspector import InspectorError, load_model
from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.core.progress import JobCancelledError
from inspector.evaluate import batch as batch_module
from inspector.evaluate.batch import open_group_case, run_batch
from inspector.evaluate.dataset import DatasetDirectory, read_labels
from inspector.evaluate.evaluation import evaluate_batch
from inspector.evaluate.summary import count_mismatches
from inspector.target.emulate import emulate
from testkit.teaching_captures import (
    LABELS,
    MODEL,
    SCENES,
    analyse_scene,
    build_scene_log,
    get_output_bytes,
    write_file,
    write_scene_captures,
)

BGR = ("input.channels", "bgr")


def evaluate_directory(directory, edits=None, labels=LABELS, **options):
    batch = run_batch(Case.open([MODEL], edits), DatasetDirectory.open(directory), **options)
    return evaluate_batch(batch, labels and read_labels(labels))


def get_ranked_results(evaluation):
    return [evaluation.batch.frame_results[frame] for frame in evaluation.rank_frames(0.25)]


def test_frames_where_board_and_reference_differ_rank_first(tmp_path):
    fox, deer, *rest = get_ranked_results(
        evaluate_directory(write_scene_captures(tmp_path), labels=None)
    )
    assert (fox.name, deer.name) == ("dumps/fox.bin", "dumps/deer.bin")
    assert count_mismatches(deer) == {"missed": 1}
    assert count_mismatches(fox) == {"missed": 1, "extra": 3}
    assert [result.mismatches for result in rest] == [()] * 10
    assert deer.size_bytes == (SCENES / "deer.jpg").stat().st_size


def test_a_box_that_the_board_moved_is_reported(tmp_path):
    x = round(analyse_scene("walker", ("postprocess.preset", "m55")).detections.boxes[0].xywh[0])
    write_file(
        tmp_path / "walker.log", build_scene_log("walker").replace(f" x={x} ", f" x={x + 5} ")
    )
    write_file(tmp_path / "walker.jpg", SCENES / "walker.jpg")
    assert count_mismatches(get_ranked_results(evaluate_directory(tmp_path))[0]) == {"moved": 1}


def test_a_box_of_another_class_is_reported(tmp_path):
    write_file(tmp_path / "walker.log", build_scene_log("walker").replace("cls=0", "cls=1"))
    write_file(tmp_path / "walker.jpg", SCENES / "walker.jpg")
    assert count_mismatches(get_ranked_results(evaluate_directory(tmp_path))[0]) == {
        "misclassified": 1
    }


def test_the_boards_result_is_what_is_scored(tmp_path):
    score = evaluate_directory(write_scene_captures(tmp_path)).score_overall(0.25)
    assert (score.true_positives, score.false_positives, score.false_negatives) == (25, 3, 2)


@pytest.mark.parametrize("preset", ["exact", "m55", "st"])
@pytest.mark.parametrize("conf", [0.05, 0.3, 0.5, 0.9])
def test_moving_the_threshold_gives_the_boxes_of_a_fresh_run(tmp_path, preset, conf):
    write_file(tmp_path / "crowd.bin", get_output_bytes("crowd", BGR))
    edits = {"postprocess.preset": preset}
    moved = evaluate_directory(tmp_path, edits, None).split_boxes(0, conf)[0]
    fresh = analyse(Case.open([MODEL, tmp_path / "crowd.bin"], edits | {"postprocess.conf": conf}))
    assert moved.xywh.tolist() == [list(box.xywh) for box in fresh.detections.boxes]


def test_the_suggested_code_has_the_best_f1_of_all_codes():
    def compute_f1(score):
        return (
            2
            * score.true_positives
            / (2 * score.true_positives + score.false_positives + score.false_negatives)
        )

    evaluation = evaluate_directory(SCENES, dict([BGR]))
    suggestion = evaluation.suggestion
    assert compute_f1(suggestion.score) == max(
        compute_f1(evaluation.score_overall(step / 256)) for step in range(13, 256)
    )
    assert suggestion.code == np.ceil(suggestion.conf * 256) - 128
    again = evaluate_directory(SCENES, dict([BGR, ("postprocess.conf", suggestion.conf)]))
    assert again.score_overall(suggestion.conf) == suggestion.score


def test_bad_files_are_reported_and_the_rest_is_scored(tmp_path):
    write_scene_captures(tmp_path / "day")
    write_file(tmp_path / "day/photos/bear.jpg", (SCENES / "bear.jpg").read_bytes()[:900])
    write_file(tmp_path / "day/dumps/crowd.bin", b"")
    write_file(tmp_path / "day/dumps/pickup.bin", get_output_bytes("pickup")[:1500])
    for path in LABELS.iterdir():
        write_file(tmp_path / "labels" / path.name, "0 1 2 3" if path.stem == "walker" else path)
    evaluation = evaluate_directory(tmp_path / "day", labels=tmp_path / "labels")
    failed = [result.name for result in get_ranked_results(evaluation)[:4]]
    assert failed == [f"dumps/{name}.bin" for name in ("bear", "crowd", "pickup", "walker")]
    assert (len(evaluation.frame_errors), len(evaluation.scored_frames)) == (4, 8)


def test_workers_give_the_same_result_as_one_process(tmp_path):
    directory = write_scene_captures(tmp_path / "день один")
    write_file(directory / "dumps/bear.bin", b"")
    sequential, parallel = (evaluate_directory(directory, worker_count=count) for count in (1, 2))
    assert parallel.count_by_frame(0.25).tolist() == sequential.count_by_frame(0.25).tolist()
    assert parallel.frame_errors == sequential.frame_errors != {}


def test_cancelling_terminates_all_workers():
    def cancel(done, total, description):
        if done > 2:
            assert multiprocessing.active_children()
            raise JobCancelledError

    with pytest.raises(JobCancelledError):
        evaluate_directory(SCENES, progress=cancel, worker_count=2)
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("recording_bytes", [1, 1 << 30])
def test_a_recordings_frames_find_their_labels_by_name(tmp_path, monkeypatch, recording_bytes):
    monkeypatch.setattr(batch_module, "_MIN_SPLIT_RECORDING_BYTES", recording_bytes)
    write_file(
        tmp_path / "uart.log",
        build_scene_log("trailhead") + build_scene_log("deer", BGR) + build_scene_log("empty"),
    )
    evaluation = evaluate_directory(tmp_path)
    assert evaluation.count_by_frame(0.25).tolist() == [[4, 0, 0], [0, 0, 1], [0, 0, 0]]
    origin = get_ranked_results(evaluation)[0].origin
    assert (
        "deer"
        in open_group_case(Case.open([MODEL]), origin.group).inputs.get_frame(origin.index).name
    )


def test_parentheses_in_a_file_name_are_not_part_of_the_board_name(tmp_path):
    write_file(tmp_path / "uart (1).log", build_scene_log("trailhead") + build_scene_log("empty"))
    assert evaluate_directory(tmp_path).count_by_frame(0.25).tolist() == [[4, 0, 0], [0, 0, 0]]


def test_boxes_printed_with_only_a_code_follow_the_threshold(tmp_path):
    write_file(tmp_path / "far-away.log", build_scene_log("far-away"))
    evaluation = evaluate_directory(tmp_path)
    assert [evaluation.score_overall(conf).true_positives for conf in (0.25, 0.85, 0.99)] == [
        2,
        1,
        0,
    ]


def test_a_recording_of_the_emulated_board_shows_its_corrupted_frame(tmp_path):
    analysis = analyse_scene("trailhead")
    healthy, faulty = (
        emulate(
            load_model(MODEL),
            analysis.compute_input(),
            analysis.pipeline,
            layers=False,
            corrupt_layer=layer,
        ).log
        for layer in (None, 3)
    )
    case = Case.open([MODEL, write_file(tmp_path / "uart.log", healthy * 3 + faulty + healthy)])
    results = run_batch(case, worker_count=2, with_thumbnails=True).frame_results
    assert [bool(result.mismatches) for result in results] == [False, False, False, True, False]
    assert all(result.thumbnail and result.mismatches is not None for result in results)


def test_soft_nms_is_scored_as_it_ran_and_suggests_nothing(tmp_path):
    write_file(tmp_path / "crowd.bin", get_output_bytes("crowd"))
    edits = {"postprocess.preset": "openmv"}
    evaluation, fresh = (
        evaluate_directory(tmp_path, edits),
        analyse(Case.open([MODEL, tmp_path / "crowd.bin"], edits)),
    )
    score = evaluation.score_overall(0.6)
    assert score.true_positives + score.false_positives == len(fresh.detections.boxes)
    assert evaluation.suggestion is None and not evaluation.batch.is_valid_at(0.7)


def test_coco_labels_are_letterboxed_for_a_dump_without_an_image(tmp_path):
    x, y, width, height = analyse_scene("deer").detections.boxes[0].xywh
    write_file(tmp_path / "dumps/deer.bin", get_output_bytes("deer"))
    # A 256×192 image is halved, and has 16 rows of padding above it.
    document = {
        "images": [{"id": 1, "file_name": "deer.jpg", "width": 256, "height": 192}],
        "annotations": [
            {"image_id": 1, "category_id": 9, "bbox": [2 * x, 2 * (y - 16), 2 * width, 2 * height]}
        ],
        "categories": [{"id": 9, "name": "animal"}],
    }
    labels = write_file(tmp_path / "labels.json", json.dumps(document))
    assert (
        evaluate_directory(tmp_path / "dumps", {"input.fit": "letterbox"}, labels)
        .score_overall(0.25)
        .ap
        == 1
    )


def test_labels_of_other_images_are_rejected(tmp_path):
    write_file(tmp_path / "other.txt", "0 .5 .5 .2 .2")
    with pytest.raises(InspectorError, match="none of these frames"):
        evaluate_directory(SCENES, labels=tmp_path)


def test_a_lost_box_line_is_not_a_box_that_the_board_missed(tmp_path):
    lines = build_scene_log("crowd").splitlines(keepends=True)
    for name in ("alone", "with-tensor"):
        write_file(tmp_path / f"{name}.log", "".join([*lines[:2], *lines[3:]]))
        write_file(tmp_path / f"{name}.jpg", SCENES / "crowd.jpg")
    write_file(tmp_path / "with-tensor.bin", get_output_bytes("crowd"))
    log_only, with_tensor = get_ranked_results(evaluate_directory(tmp_path, labels=None))
    assert "but the log has" in log_only.error_message and with_tensor.mismatches == ()


def test_labels_match_an_image_name_in_decomposed_unicode(tmp_path):
    write_file(tmp_path / "photos" / "cafe\u0301.jpg", SCENES / "fox.jpg")
    write_file(tmp_path / "labels" / "caf\u00e9.txt", LABELS / "fox.txt")
    assert (
        evaluate_directory(tmp_path / "photos", labels=tmp_path / "labels")
        .score_overall(0.25)
        .true_positives
        == 1
    )


def test_unpaired_files_make_the_result_incomplete(tmp_path):
    write_file(tmp_path / "fox.jpg", SCENES / "fox.jpg")
    write_file(tmp_path / "output of fox.bin", get_output_bytes("deer"))
    evaluation = evaluate_directory(tmp_path, labels=None)
    assert "No capture is paired with fox.jpg" in evaluation.frame_errors[0]
    assert list(evaluation.unchecked) == [1] and not evaluation.is_complete
