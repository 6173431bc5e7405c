"""Running every frame of a directory or a case. A bad file yields a result with an error."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from inspector.case.case import Case
from inspector.case.input_file import InputFile, load_input_file
from inspector.core.errors import InspectorError
from inspector.core.frame import Frame
from inspector.core.progress import Progress, ignore_progress
from inspector.detect.decoding import find_threshold_code
from inspector.evaluate.dataset import DatasetDirectory
from inspector.evaluate.file_groups import FileGroup
from inspector.evaluate.frame_result import (
    FrameOrigin,
    FrameResult,
    ScoreDecoding,
    compute_frame_result,
)
from inspector.evaluate.parallel import map_in_order

# A capture of this size is treated as a recording, and its frames become separate tasks.
_MIN_SPLIT_RECORDING_BYTES = 4 << 20

_FrameTask = FileGroup | tuple[FrameOrigin, Frame] | FrameResult


@dataclass(frozen=True, eq=False)
class BatchResult:
    """The results of one run. At least one of `frame_results` has no error."""

    case: Case
    frame_results: Sequence[FrameResult]

    @cached_property
    def decoding(self) -> ScoreDecoding:
        return next(result.decoding for result in self.frame_results if result.decoding)

    @cached_property
    def compared_count(self) -> int:
        """The number of frames that have both a board result and a reference result."""
        return sum(result.mismatches is not None for result in self.frame_results)

    @cached_property
    def is_simulated(self) -> bool:
        """Whether all results are the simulator's. Otherwise all of them are the board's."""
        return not any(result.from_board for result in self.frame_results)

    @cached_property
    def has_image_files(self) -> bool:
        groups = (result.origin.group for result in self.frame_results)
        return any(group and group.image for group in groups) or any(
            result.image_name for result in self.frame_results
        )

    def is_valid_at(self, conf: float) -> bool:
        """Whether this result also applies at the threshold `conf`, without another run."""
        floor = self.decoding.min_kept_score
        return not self.compared_count and floor is not None and conf >= floor

    def compute_threshold_code(self, conf: float) -> int | None:
        """Return the lowest quantized score that passes `conf`, or None if there is none."""
        scale, settings = self.decoding.scale, replace(self.decoding.settings, conf=conf)
        return find_threshold_code(scale, settings) if scale else None

    def compute_min_score(self, conf: float) -> float:
        """Return the minimum score of the stored detections that pass the threshold `conf`."""
        decoding, code = self.decoding, self.compute_threshold_code(conf)
        if decoding.min_kept_score is None and conf <= decoding.settings.conf:
            return 0.0
        if decoding.scale is None:
            is_exclusive = decoding.settings.threshold == "above"
            return float(np.nextafter(conf, 2)) if is_exclusive else conf
        if code is None:
            return np.inf
        # Midway to the next lower quantized value, so that float32 and float64 scores agree.
        code_index = code - decoding.scale.min_code
        return (
            float(decoding.scale.scores[code_index - 1 : code_index + 1].mean())
            if code_index
            else -np.inf
        )


def run_batch(
    case: Case,
    directory: DatasetDirectory | None = None,
    progress: Progress = ignore_progress,
    *,
    worker_count: int | None = None,
    with_thumbnails: bool = False,
) -> BatchResult:
    """Run the frames of `directory` (None: of `case`) with the case's model and settings.

    `worker_count` is the number of processes; None chooses it from the job's duration and the
    CPU count. Raises `InspectorError` only if no frame is usable.
    """
    processor = _FrameProcessor(_remove_frames(case), with_thumbnails)
    sources: list[tuple[FileGroup | None, Case | None]] = [(None, case)]
    if directory:
        sources = [
            (group, _open_large_recording(processor.case, group)) for group in directory.groups
        ]
    # The counts are read once, because a live board may add frames during the run.
    frame_counts = [group_case.inputs.frame_count if group_case else 1 for _, group_case in sources]

    def iter_tasks() -> Iterator[_FrameTask]:
        for (group, group_case), count in zip(sources, frame_counts, strict=True):
            if group_case:
                yield from (
                    _create_frame_task(group_case, FrameOrigin(group, index))
                    for index in range(count)
                )
            elif group:
                yield group

    results: list[FrameResult] = []
    total = sum(frame_counts)
    progress(0, total, "")
    with closing(map_in_order(processor, iter_tasks(), total, worker_count)) as result_stream:
        for done_count, task_results in enumerate(result_stream, 1):
            results += task_results
            progress(done_count, total, results[-1].name if results else "")
    first_error = next((result.error_message for result in results if result.error_message), "")
    if (directory or case.inputs.captured_frames) and any(map(_is_board_run_implied, results)):
        results = [_reject_simulated_result(result) for result in results]
    if all(result.error_message for result in results):
        if not results:
            raise InspectorError("There is no frame; add images or captures.")
        raise InspectorError(first_error or results[0].error_message)
    return BatchResult(case, _with_image_file_sizes(results, case))


def _is_board_run_implied(result: FrameResult) -> bool:
    """Whether `result` shows that a board ran. An unreadable or image-paired capture does."""
    group = result.origin.group
    has_captures = group is None or bool(group.captures)
    is_paired = bool(group and group.image and group.captures)
    is_unreadable = has_captures and bool(result.error_message)
    return result.from_board or result.expects_board_result or is_paired or is_unreadable


def _reject_simulated_result(result: FrameResult) -> FrameResult:
    """In a board run, the simulator's result must not be scored in place of a missing one."""
    if result.error_message or result.from_board:
        return result
    error_message = describe_missing_result(result.origin.group)
    return FrameResult(result.name, result.origin, " ".join([*result.losses[:1], error_message]))


def describe_missing_result(group: FileGroup | None) -> str:
    """Return the error message for a frame of `group` that has no output from the board."""
    if group and group.image and not group.captures:
        stem = group.image.stem
        return (
            f"No capture is paired with {group.image.name}; name its capture {stem}.bin or "
            f"{stem}.log, or remove the image."
        )
    return "The capture has no output tensor and no boxes for this frame; capture one of them."


def open_group_case(case: Case, group: FileGroup) -> Case:
    """Return `case` with its images and captures replaced by the files of `group`."""
    files = [
        load_input_file(path, "source" if path == group.image else "capture")
        for path in group.paths
    ]
    shared_inputs = _remove_frames(case).inputs
    return replace(case, inputs=replace(shared_inputs, files=(*shared_inputs.files, *files)))


def _remove_frames(case: Case) -> Case:
    shared_files = tuple(
        file for file in case.inputs.files if file.kind not in ("source", "capture")
    )
    return replace(case, inputs=replace(case.inputs, files=shared_files, external_frames=None))


@dataclass(frozen=True)
class _FrameProcessor:
    case: Case
    with_thumbnails: bool

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the files' bytes, without the cached objects parsed from them."""
        files: tuple[InputFile, ...] = tuple(map(replace, self.case.inputs.files))
        case = replace(self.case, inputs=replace(self.case.inputs, files=files))
        return _FrameProcessor, (case, self.with_thumbnails)

    def __call__(self, task: _FrameTask) -> list[FrameResult]:
        if isinstance(task, FrameResult):
            return [task]
        if isinstance(task, FileGroup):
            try:
                group_case = open_group_case(self.case, task)
                count = group_case.inputs.frame_count
            except InspectorError as error:
                return [FrameResult(task.name, FrameOrigin(task), str(error))]
            origins = (FrameOrigin(task, index) for index in range(count))
            return [
                result
                for origin in origins
                for result in self(_create_frame_task(group_case, origin))
            ]
        origin, frame = task
        try:
            return [compute_frame_result(self.case, frame, origin, self.with_thumbnails)]
        except InspectorError as error:
            return [FrameResult(frame.name, origin, str(error))]


def _create_frame_task(group_case: Case, origin: FrameOrigin) -> _FrameTask:
    group, inputs = origin.group, group_case.inputs
    is_single_frame = group and inputs.frame_count == 1
    try:
        frame = inputs.get_frame(origin.index)
    except InspectorError as error:
        return FrameResult(group.name if group else f"frame {origin.index + 1}", origin, str(error))
    prefix = group.name[: group.name.rfind("/") + 1] if group else ""
    name = group.name if group and is_single_frame else prefix + frame.name
    return origin, replace(frame, name=name or f"frame {origin.index + 1}")


def _open_large_recording(case: Case, group: FileGroup) -> Case | None:
    """Open `group` as a case if it is a recording large enough to split into tasks."""
    if sum(map(_get_file_size, group.captures)) < _MIN_SPLIT_RECORDING_BYTES:
        return None
    try:
        group_case = open_group_case(case, group)
        return group_case if group_case.inputs.frame_count > 1 else None
    except InspectorError:
        return None  # It fails again as an ordinary task, and is reported there.


def _get_file_size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _with_image_file_sizes(results: Sequence[FrameResult], case: Case) -> list[FrameResult]:
    file_sizes = {file.name: len(file.content) for file in case.inputs.get_files("source")}

    def with_file_size(result: FrameResult) -> FrameResult:
        group = result.origin.group
        if group and group.image:
            return replace(result, size_bytes=_get_file_size(group.image))
        if not group and result.image_name in file_sizes:
            return replace(result, size_bytes=file_sizes[result.image_name])
        return replace(result, image_name="")

    return list(map(with_file_size, results))
