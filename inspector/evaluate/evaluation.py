"""Scoring a batch against labels: metrics at any threshold, frame ranking, the best threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
from typing import Literal

import numpy as np

from inspector.core.errors import InspectorError
from inspector.core.progress import Progress, ignore_progress
from inspector.core.tensor import Array
from inspector.evaluate.annotations import ImageLabels, LabelSet
from inspector.evaluate.batch import BatchResult
from inspector.evaluate.frame_result import FrameResult
from inspector.evaluate.metrics import (
    FALSE_POSITIVE,
    NO_BOXES,
    BoxArray,
    DetectionScore,
    DetectionScorer,
)
from inspector.preprocess.transform import compute_resize_transform

FrameOrder = Literal["worst", "differences", "labels", "score", "name"]


@dataclass(frozen=True)
class ThresholdSuggestion:
    """The threshold with the best F1, placed midway between the scores on either side of it."""

    conf: float
    code: int | None
    score: DetectionScore


@dataclass(frozen=True, eq=False)
class ScoredFrame:
    """One frame's detections and labels, in the model's classes. `image_labels` is their source."""

    detections: BoxArray
    labels: BoxArray
    image_labels: ImageLabels | None


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A batch and its labels. Frame indices refer to `batch.frame_results`.

    `scored_frames` is empty without labels. `class_map` maps label ids to the model's classes.
    `label_errors` gives the reason that a frame's labels are unusable. `missing_frame_count` is
    the number of labelled images without a frame, if the labels are the only list of the frames
    that the board should have run.
    """

    batch: BatchResult
    labels: LabelSet | None = None
    scored_frames: Mapping[int, ScoredFrame] = field(default_factory=dict)
    class_map: Mapping[int, int] = field(default_factory=dict)
    label_errors: Mapping[int, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    missing_frame_count: int = 0

    @cached_property
    def scorer(self) -> DetectionScorer:
        frames = self.scored_frames.values()
        return DetectionScorer(
            [scored.detections for scored in frames], [scored.labels for scored in frames]
        )

    @cached_property
    def frame_errors(self) -> Mapping[int, str]:
        return {
            frame_index: error_message
            for frame_index, result in enumerate(self.batch.frame_results)
            if (error_message := result.error_message or self.label_errors.get(frame_index))
        }

    @cached_property
    def unchecked(self) -> Mapping[int, str]:
        """The reason, by frame index, that a usable frame was not fully read or not checked."""
        results, has_images = self.batch.frame_results, self.batch.has_image_files
        reasons = {}
        for index, result in enumerate(results):
            if index in self.frame_errors:
                continue
            scored = self.scored_frames.get(index)
            # A capture with neither image nor label file, among images, is probably misnamed.
            is_scored = scored and (scored.image_labels or result.has_image or not has_images)
            if result.losses:
                reasons[index] = result.losses[0]
            elif is_scored or result.mismatches is not None:
                continue
            elif result.from_board:
                reasons[index] = (
                    "There is nothing to compare it with; add the model and an image or labels of "
                    "the same name."
                )
            elif self.labels:
                reasons[index] = f"It is not listed in {self.labels.path.name}."
        return reasons

    @property
    def is_complete(self) -> bool:
        """Whether everything that was supplied was read and checked."""
        return not (self.frame_errors or self.unchecked or self.missing_frame_count)

    def get_class_name(self, index: int) -> str:
        pipeline, names = self.batch.case.pipeline, self.labels.names if self.labels else {}
        label_names = (
            names.get(label_id)
            for label_id, class_index in self.class_map.items()
            if class_index == index
        )
        return (None if pipeline.labels else next(label_names, None)) or pipeline.get_label(index)

    def score_overall(self, conf: float) -> DetectionScore:
        return self.scorer.score_overall(self.batch.compute_min_score(conf))

    def score_by_class(self, conf: float) -> dict[int, DetectionScore]:
        scores = self.scorer.score_by_class(self.batch.compute_min_score(conf))
        return {
            index: score
            for index, score in scores.items()
            if score.true_positives + score.false_positives + score.false_negatives
        }

    def count_by_frame(self, conf: float) -> Array:
        """Return [frame_count, 3] counts of TP, FP and FN; zeros for an unscored frame."""
        counts = np.zeros((len(self.batch.frame_results), 3), np.intp)
        counts[self._scored_indices] = self.scorer.count_by_frame(
            self.batch.compute_min_score(conf)
        )
        return counts

    def find_passing_frames(self, conf: float) -> Array:
        """Return a mask of the checked frames with no mismatch and no error against the labels."""
        failed, severity, _ = self._sort_columns
        is_passing = np.asarray(
            failed + severity + self.count_by_frame(conf)[:, 1:].sum(axis=1) == 0
        )
        is_passing[list(self.unchecked)] = False
        return is_passing

    def split_boxes(self, frame_index: int, conf: float) -> tuple[BoxArray, BoxArray, BoxArray]:
        """Return the frame's (other detections, false positives, missed labels) at `conf`."""
        min_score, scored = self.batch.compute_min_score(conf), self.scored_frames.get(frame_index)
        if scored is None:
            detections = self.batch.frame_results[frame_index].detections
            return detections.select_rows(detections.score >= min_score), NO_BOXES, NO_BOXES
        passing, matches = (
            scored.detections.score >= min_score,
            self.scorer.get_matches(self._scorer_rows[frame_index]),
        )
        is_missed = ~scored.labels.crowd
        is_missed[matches[passing & (matches >= 0)]] = False
        is_false = matches == FALSE_POSITIVE
        return (
            scored.detections.select_rows(passing & ~is_false),
            scored.detections.select_rows(passing & is_false),
            scored.labels.select_rows(is_missed),
        )

    def rank_frames(self, conf: float, order: FrameOrder = "worst") -> Array:
        """Return the frame indices sorted by `order`.

        "worst" sorts by unusable frames first, then by mismatch severity, then by the number of
        false positives and false negatives.
        """
        failed, severity, top_score = self._sort_columns
        errors = self.count_by_frame(conf)[:, 1:].sum(axis=1)
        keys = {
            "worst": (errors, severity, failed),
            "differences": (severity,),
            "labels": (errors,),
            "score": (top_score,),
            "name": (np.zeros(len(failed)),),
        }
        return np.lexsort(-np.array(keys[order]))

    @cached_property
    def suggestion(self) -> ThresholdSuggestion | None:
        batch, curve = self.batch, self.scorer.compute_curve()
        min_kept_score = batch.decoding.min_kept_score
        if min_kept_score is None or not curve.f1.any():
            return None
        best = int(curve.f1.argmax())
        high, low = curve.threshold[best], np.append(curve.threshold, min_kept_score)[best + 1]
        for target in ((low + high) / 2, (low + 3 * high) / 4, high):
            for digits in (2, 3, 4, 6, 17):
                conf = min(round(float(target), digits), 1.0)
                if (
                    curve.threshold >= batch.compute_min_score(conf)
                ).sum() == best + 1 and conf >= min_kept_score:
                    return ThresholdSuggestion(
                        conf, batch.compute_threshold_code(conf), self.score_overall(conf)
                    )
        return None

    @cached_property
    def _scored_indices(self) -> Array:
        return np.array(list(self.scored_frames), np.intp)

    @cached_property
    def _scorer_rows(self) -> Mapping[int, int]:
        return {frame_index: row for row, frame_index in enumerate(self.scored_frames)}

    @cached_property
    def _sort_columns(self) -> Array:
        results = enumerate(self.batch.frame_results)
        return np.array(
            [(i in self.frame_errors, result.severity, result.top_score) for i, result in results],
            float,
        ).T


def evaluate_batch(
    batch: BatchResult, labels: LabelSet | None, progress: Progress = ignore_progress
) -> Evaluation:
    """Score `batch`. Raises `InspectorError` if `labels` match no frame or no model class."""
    if labels is None:
        return Evaluation(batch, notes=_describe_uncompared_frames(batch))
    usable = {
        frame_index: entry
        for frame_index, entry in enumerate(batch.frame_results)
        if not entry.error_message
    }
    labels_by_frame: dict[int, tuple[ImageLabels | None, BoxArray]] = {}
    errors = {}
    for frame_index, result in usable.items():
        progress(frame_index, len(batch.frame_results), "labels")
        try:
            image_labels = labels.find_labels(_get_label_key(result))
            if image_labels or labels.ids_are_classes:
                labels_by_frame[frame_index] = (
                    image_labels,
                    _map_labels_to_frame(image_labels, result, batch) if image_labels else NO_BOXES,
                )
        except InspectorError as error:
            errors[frame_index] = str(error)
    matched = {image_labels for image_labels, _ in labels_by_frame.values() if image_labels}
    if not matched:
        raise InspectorError(
            next(iter(errors.values()), None)
            or f"{labels.path.name} has labels for none of these frames, such as "
            f"{next(iter(usable.values())).name}; labels are matched to images by name."
        )

    names = batch.case.pipeline.labels
    used_ids = {
        index for _, boxes in labels_by_frame.values() for index in boxes.class_index.tolist()
    }
    class_map = labels.map_classes(names, len(names) or batch.decoding.class_count, used_ids)
    scored_classes = (
        None if labels.ids_are_classes and not labels.names else set(class_map.values())
    )
    position = {image_labels: index for index, image_labels in enumerate([*labels.images, None])}
    scored = {}
    for frame_index in sorted(
        labels_by_frame, key=lambda frame_index: position[labels_by_frame[frame_index][0]]
    ):
        (image_labels, boxes), detections = (
            labels_by_frame[frame_index],
            usable[frame_index].detections,
        )
        class_indices = np.array(
            [class_map.get(entry, -1) for entry in boxes.class_index.tolist()], np.int64
        )
        if scored_classes is not None:
            detections = detections.select_rows(
                np.array(
                    [entry in scored_classes for entry in detections.class_index.tolist()], bool
                )
            )
        scored[frame_index] = ScoredFrame(
            detections,
            replace(boxes, class_index=class_indices).select_rows(class_indices >= 0),
            image_labels,
        )

    unknown_names = [
        labels.names.get(entry) or f"class {entry}" for entry in sorted(used_ids - class_map.keys())
    ]
    counts = {
        "Frames that are not in the labels, and so not scored": len(usable)
        - len(labels_by_frame)
        - len(errors),
        "Frames with no label file, which count as empty": sum(
            entry is None for entry, _ in labels_by_frame.values()
        ),
        "Labelled images with no usable frame, ignored": len(labels.images) - len(matched),
    }
    notes = list(_format_count_notes(counts))
    if unknown_names:
        notes.append(
            f"Labels of classes that the model lacks, ignored: {_format_names(unknown_names)}."
        )
    lists_frames = not (batch.is_simulated or batch.has_image_files)
    missing_frame_count = len(labels.images) - len(matched) if lists_frames else 0
    return Evaluation(batch, labels, scored, class_map, errors, tuple(notes), missing_frame_count)


def _describe_uncompared_frames(batch: BatchResult) -> tuple[str, ...]:
    """Return notes on the frames that were not compared, and so cannot fail without labels."""
    is_board_result = [
        result.from_board
        for result in batch.frame_results
        if not result.error_message and result.mismatches is None
    ]
    counts = {
        "Captures that were not checked, for lack of the model or a matching image": sum(
            is_board_result
        ),
        "Frames that were only simulated, for lack of a capture or labels": is_board_result.count(
            False
        ),
    }
    return _format_count_notes(counts)


def _format_count_notes(counts: Mapping[str, int]) -> tuple[str, ...]:
    return tuple(f"{description}: {count:,}." for description, count in counts.items() if count)


def _format_names(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def _get_label_key(result: FrameResult) -> PurePath:
    """Return the path under which the frame's labels are looked up."""
    group = result.origin.group
    if group and (group.image or result.name == group.name):
        return group.paths[-1]
    if result.image_name:
        return PurePath(result.image_name)
    if result.board_name:
        return PurePath(result.board_name)
    if result.index_in_file is not None:
        raise InspectorError(
            f"{result.name} has no image and no name of its own, so its labels cannot be found; "
            "have the board name each frame, or add as many images as there are frames."
        )
    return PurePath(result.name)


def _map_labels_to_frame(
    image_labels: ImageLabels, result: FrameResult, batch: BatchResult
) -> BoxArray:
    """Return the labels in the frame's coordinates: the image's, or without one the input's."""
    fit = batch.case.pipeline.input.fit
    if result.has_image:
        return image_labels.scale_to_image(result.size)
    if image_labels.size is None or (fit != "stretch" and image_labels.size == (1, 1)):
        raise InspectorError(f"The labels of {result.name} need the image size; add the image.")
    size = max(round(image_labels.size[0]), 1), max(round(image_labels.size[1]), 1)
    boxes, transform = image_labels.read_boxes(), compute_resize_transform(size, result.size, fit)
    input_xywh = [transform.map_to_input(box) for box in boxes.xywh.tolist()]
    return BoxArray.from_columns(boxes.class_index, input_xywh, crowd=boxes.crowd)
