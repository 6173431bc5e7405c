"""Serializing an evaluation to JSON, text and COCO results."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from inspector.case.box_mismatch import MISMATCH_WEIGHTS
from inspector.core.formatting import format_count
from inspector.core.text_table import format_table
from inspector.evaluate.evaluation import Evaluation
from inspector.evaluate.frame_result import FrameResult
from inspector.evaluate.metrics import DetectionScore

_MAX_LISTED_FRAMES = 10


def format_ratio(value: float | None) -> str:
    return "–" if value is None else f"{value:.3f}"


def format_threshold(conf: float, code: int | None) -> str:
    return f"{conf:g}" if code is None else f"{conf:g} (quantized {code})"


def count_mismatches(frame_result: FrameResult) -> dict[str, int]:
    counts = Counter(mismatch.kind for mismatch in frame_result.mismatches or ())
    return {kind: counts[kind] for kind in MISMATCH_WEIGHTS if counts[kind]}


def describe_frame_errors(
    evaluation: Evaluation, frame_index: int, counts: Sequence[int], brief: bool = False
) -> str:
    """Describe a frame's errors, if any. `counts` is its row of `Evaluation.count_by_frame`."""
    mismatch_counts = count_mismatches(evaluation.batch.frame_results[frame_index])
    label_counts = {"false positive": counts[1], "false negative": counts[2]}
    errors_by_baseline = {
        "board against reference": [f"{count} {kind}" for kind, count in mismatch_counts.items()],
        "against labels": [format_count(n, noun) for noun, n in label_counts.items() if n],
    }
    texts = {baseline: ", ".join(errors) for baseline, errors in errors_by_baseline.items()}
    error_message = evaluation.frame_errors.get(frame_index)
    if reason := evaluation.unchecked.get(frame_index):
        error_message = "not checked" if brief else f"not checked: {reason}"
    descriptions = [
        text if brief else f"{text} ({baseline})" for baseline, text in texts.items() if text
    ]
    return "; ".join(filter(None, [error_message, *descriptions]))


def format_headline(evaluation: Evaluation) -> str:
    batch = evaluation.batch
    count, differing = (
        len(batch.frame_results),
        sum(bool(frame_result.mismatches) for frame_result in batch.frame_results),
    )
    parts = [f"{count:,} frame{'s' * (count != 1)}"]
    if batch.compared_count:
        verdict = f"differ on {differing:,} of" if differing else "agree on all"
        parts.append(f"board and reference {verdict} {batch.compared_count:,}")
    if evaluation.frame_errors:
        parts.append(f"{len(evaluation.frame_errors):,} unusable")
    if evaluation.unchecked:
        parts.append(f"{len(evaluation.unchecked):,} not checked")
    if batch.is_simulated:
        parts.append("simulator only, no board was checked")
    return "; ".join(parts)


def describe_incompleteness(evaluation: Evaluation) -> str:
    """Describe why the result does not cover all inputs; empty if it does."""
    counts = {
        "unusable frame": len(evaluation.frame_errors),
        "unchecked frame": len(evaluation.unchecked),
        "missing labelled frame": evaluation.missing_frame_count,
    }
    omissions = ", ".join(format_count(count, noun) for noun, count in counts.items() if count)
    return omissions and f"The result is incomplete: {omissions}."


def _serialize_score(score: DetectionScore) -> dict[str, Any]:
    return {
        "true": score.true_positives,
        "false": score.false_positives,
        "missed": score.false_negatives,
        "ap50": score.ap50,
        "ap": score.ap,
        "precision": score.precision,
        "recall": score.recall,
    }


def serialize_evaluation(evaluation: Evaluation, conf: float) -> dict[str, Any]:
    """Return the `--json` result. Frames are sorted worst first; scores are null without labels."""
    batch, suggestion = evaluation.batch, evaluation.suggestion
    frame_results, counts = batch.frame_results, evaluation.count_by_frame(conf).tolist()
    overall = _serialize_score(evaluation.score_overall(conf))

    def serialize_frame(frame_index: int) -> dict[str, Any]:
        frame_result = frame_results[frame_index]
        result = {
            "name": frame_result.name,
            "by": "board" if frame_result.from_board else "pc",
            "top_score": frame_result.top_score,
            "differences": None
            if frame_result.mismatches is None
            else count_mismatches(frame_result),
        }
        if frame_index in evaluation.scored_frames:
            result |= dict(zip(("true", "false", "missed"), counts[frame_index], strict=True))
        return result

    return (overall if evaluation.labels else dict.fromkeys(overall)) | {
        "conf": conf,
        "threshold_code": batch.compute_threshold_code(conf),
        "suggested": suggestion
        and {
            "conf": suggestion.conf,
            "threshold_code": suggestion.code,
            **_serialize_score(suggestion.score),
        },
        "classes": [
            {"class": index, "label": evaluation.get_class_name(index), **_serialize_score(score)}
            for index, score in evaluation.score_by_class(conf).items()
        ],
        "scored": len(evaluation.scored_frames),
        "compared": batch.compared_count,
        "differing": sum(bool(frame_result.mismatches) for frame_result in frame_results),
        "frames": [
            serialize_frame(i)
            for i in evaluation.rank_frames(conf).tolist()
            if not frame_results[i].error_message
        ],
        "failed": [
            {"name": frame_results[frame_index].name, "problem": error_message}
            for frame_index, error_message in evaluation.frame_errors.items()
        ],
        "unchecked": [
            {"name": frame_results[frame_index].name, "reason": reason}
            for frame_index, reason in evaluation.unchecked.items()
        ],
        "complete": evaluation.is_complete,
        "simulated": batch.is_simulated,
        "notes": list(evaluation.notes),
    }


def _format_score_table(evaluation: Evaluation, conf: float) -> list[str]:
    scores = [("all", evaluation.score_overall(conf))]
    scores += [
        (evaluation.get_class_name(index), score)
        for index, score in evaluation.score_by_class(conf).items()
    ]
    titles = ("class", "AP50", "AP", "precision", "recall", "TP", "FP", "FN")
    rows = [
        (
            name,
            *map(format_ratio, (score.ap50, score.ap, score.precision, score.recall)),
            score.true_positives,
            score.false_positives,
            score.false_negatives,
        )
        for name, score in scores
    ]
    return format_table([titles, *rows], right_aligned=range(1, len(titles)))


def format_evaluation(evaluation: Evaluation, conf: float) -> Iterator[str]:
    batch, suggestion = evaluation.batch, evaluation.suggestion
    threshold = format_threshold(conf, batch.compute_threshold_code(conf))
    yield f"{format_headline(evaluation)}. Threshold {threshold}."
    if evaluation.labels:
        yield ""
        yield from _format_score_table(evaluation, conf)
    if suggestion:
        yield (
            f"\nSuggested threshold {format_threshold(suggestion.conf, suggestion.code)}: "
            f"precision {format_ratio(suggestion.score.precision)}, "
            f"recall {format_ratio(suggestion.score.recall)}."
        )
    counts, is_passing = (
        evaluation.count_by_frame(conf).tolist(),
        evaluation.find_passing_frames(conf),
    )
    worst = [
        i
        for i in evaluation.rank_frames(conf).tolist()
        if not is_passing[i] and i not in evaluation.frame_errors
    ]
    if worst:
        yield f"\nWorst frames ({min(len(worst), _MAX_LISTED_FRAMES)} of {len(worst):,}):"
        for frame_index in worst[:_MAX_LISTED_FRAMES]:
            verdict = describe_frame_errors(evaluation, frame_index, counts[frame_index])
            yield f"  {batch.frame_results[frame_index].name}: {verdict}"
    if evaluation.frame_errors:
        yield "\nUnusable, and excluded from the scores:"
        yield from (
            f"  {batch.frame_results[i].name}: {error_message}"
            for i, error_message in evaluation.frame_errors.items()
        )
    yield from (f"Note: {note}" for note in evaluation.notes)
    if not evaluation.is_complete:
        yield describe_incompleteness(evaluation)


def to_coco_results(evaluation: Evaluation, conf: float) -> list[dict[str, Any]]:
    """Return the detections in COCO's results format, with the labels' ids if they have any."""
    min_score, results = evaluation.batch.compute_min_score(conf), []
    category = {class_index: label_id for label_id, class_index in evaluation.class_map.items()}
    for frame_index, frame_result in enumerate(evaluation.batch.frame_results):
        scored = evaluation.scored_frames.get(frame_index)
        if evaluation.labels and scored is None:
            continue
        detections, image_labels = (
            (scored.detections, scored.image_labels) if scored else (frame_result.detections, None)
        )
        detections = detections.select_rows(detections.score >= min_score)
        image = (
            frame_result.name
            if image_labels is None or image_labels.image_id is None
            else image_labels.image_id
        )
        columns = (
            detections.class_index.tolist(),
            detections.xywh.tolist(),
            detections.score.tolist(),
        )
        results += [
            {
                "image_id": image,
                "category_id": category.get(index, index),
                "bbox": box,
                "score": score,
            }
            for index, box, score in zip(*columns, strict=True)
        ]
    return results
