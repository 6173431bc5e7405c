"""The confidence and correctness of each frame of a directory or a recording."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from inspector.budget.energy.sending import FrameConfidences, compute_frame_confidence
from inspector.case.analysis import analyse
from inspector.case.case import Case
from inspector.core.errors import InspectorError
from inspector.core.progress import Progress, ignore_progress
from inspector.detect import CLASSIFIER, resolve_head_kind
from inspector.evaluate.batch import describe_missing_result, open_group_case, run_batch
from inspector.evaluate.dataset import DatasetDirectory, read_labels
from inspector.evaluate.evaluation import Evaluation, evaluate_batch
from inspector.evaluate.file_groups import FileGroup
from inspector.evaluate.frame_result import has_inference_data


def compute_confidences(
    case: Case,
    directory: DatasetDirectory | None,
    labels_path: Path | None,
    progress: Progress = ignore_progress,
) -> FrameConfidences:
    """Run the frames of `directory` or, if it is None, of `case`."""
    outputs = case.inputs.signature.outputs
    if outputs and resolve_head_kind(outputs, case.pipeline) == CLASSIFIER:
        return _compute_classifier_confidences(case, directory, progress)
    label_set = read_labels(labels_path) if labels_path else None
    batch_result = run_batch(case, directory, progress)
    return extract_confidences(
        evaluate_batch(batch_result, label_set, progress), batch_result.decoding.settings.conf
    )


def extract_confidences(evaluation: Evaluation, score_threshold: float) -> FrameConfidences:
    """Read the confidences from `evaluation`. A correct frame has no false or missed box."""
    frame_results, min_score = (
        evaluation.batch.frame_results,
        evaluation.batch.compute_min_score(score_threshold),
    )
    error_counts = evaluation.count_by_frame(score_threshold)[:, 1:].sum(axis=1)
    frames = [
        (
            compute_frame_confidence(frame_result.detections.score, min_score),
            frame_result.size_bytes,
            not error_counts[index] if index in evaluation.scored_frames else None,
        )
        for index, frame_result in enumerate(frame_results)
        if index not in evaluation.frame_errors
    ]
    return FrameConfidences.from_frames(
        frames, len(frame_results) - len(frames), evaluation.batch.is_simulated
    )


def _compute_classifier_confidences(
    case: Case, directory: DatasetDirectory | None, progress: Progress
) -> FrameConfidences:
    groups = directory.groups if directory else (None,)
    results, error_messages = [], []
    is_board_run = False
    for group_index, group in enumerate(groups):
        progress(group_index, len(groups), group.name if group else "")
        try:
            group_case = open_group_case(case, group) if group else case
            results += [
                (group, classification) for classification in _classify_frames(group_case, group)
            ]
        except InspectorError as error:
            error_messages.append(str(error))
            is_board_run |= bool(group and group.captures)
        is_board_run |= bool(group and group.image and group.captures)
    is_board_run |= any(classification.implies_board_run for _, classification in results)
    frames = []
    for group, classification in results:
        if is_board_run and not classification.from_board:
            error_messages.append(describe_missing_result(group))
        else:
            frames.append(classification.sample)
    if not frames:
        raise InspectorError(
            next(iter(error_messages), "There is no frame; add images or captures.")
        )
    return FrameConfidences.from_frames(frames, len(error_messages), not is_board_run)


@dataclass(frozen=True)
class _Classification:
    """`sample` is one element of the argument of `FrameConfidences.from_frames`."""

    sample: tuple[float, int, bool | None]
    from_board: bool
    implies_board_run: bool


def _classify_frames(case: Case, group: FileGroup | None) -> Iterator[_Classification]:
    """Classify each frame. Its label is the name of its directory, if that is a class name."""
    class_indices = {name.casefold(): index for index, name in enumerate(case.pipeline.labels)}
    true_class = (
        class_indices.get(PurePosixPath(group.name).parent.name.casefold()) if group else None
    )
    file_sizes = {file.name: len(file.content) for file in case.inputs.get_files("source")}
    input_bytes = sum(spec.nbytes for spec in case.inputs.signature.inputs)
    for index in range(case.inputs.frame_count):
        analysis = analyse(case, index)
        if not analysis.classes:
            raise InspectorError(analysis.error_message)
        top_class, source = analysis.classes[0], analysis.frame.source
        size = file_sizes.get(source.name if source else "", input_bytes)
        sample = (
            top_class.score,
            size,
            None if true_class is None else top_class.class_index == true_class,
        )
        yield _Classification(sample, analysis.from_board, has_inference_data(analysis.frame))
