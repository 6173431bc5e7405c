"""Assigning captures to frames: the order of numbered files, and the frame boundaries of a log."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING

from inspector.captures.binding.matching import get_natural_sort_key
from inspector.captures.text.segmentation import Segmentation, select_sample_indices
from inspector.case.input_file import InputFile
from inspector.core.errors import InspectorError
from inspector.core.frame import Frame

if TYPE_CHECKING:
    from inspector.case.inputs import CaseInputs

_NUMBER_PATTERN = re.compile(r"\d+")
_MIN_BOX_SCORE = 0.05  # below this score, an output is treated as empty


def sort_numbered_files(files: Sequence[InputFile]) -> tuple[InputFile, ...]:
    """Sort each series of numbered files by number, within the indices that the series occupies.

    A shell lists out_10.bin before out_2.bin. It cannot misorder numbers of equal width, so such a
    series keeps the order given.
    """
    paths = [file.path or PurePath(file.name) for file in files]
    series = defaultdict(list)
    for index, (file, path) in enumerate(zip(files, paths, strict=True)):
        if file.kind in ("capture", "source"):
            directory = _NUMBER_PATTERN.sub("0", str(path.parent))
            prefix = _NUMBER_PATTERN.split(path.stem)[0]
            series[file.kind, directory, prefix, path.suffix.lower()].append(index)
    sorted_files = list(files)
    for indices in series.values():
        widths = {tuple(map(len, _NUMBER_PATTERN.findall(str(paths[index])))) for index in indices}
        if len(widths) > 1:
            sorted_indices = sorted(
                indices, key=lambda index: get_natural_sort_key(str(paths[index]))
            )
            for target, source in zip(indices, sorted_indices, strict=True):
                sorted_files[target] = files[source]
    return tuple(sorted_files)


def select_by_mismatch(
    candidates: Sequence[Segmentation], measure: Callable[[Frame], int | None]
) -> Segmentation:
    """Return the first of `candidates`, unless another has under half its mean mismatch.

    The margin keeps a faulty board, which matches no candidate, from being paired by chance.
    """
    chosen, *alternatives = candidates
    if not alternatives:
        return chosen
    sample_indices = select_sample_indices(chosen.parts)

    def compute_mean_mismatch(candidate: Segmentation) -> float | None:
        results = map(measure, candidate.load_frames(sample_indices))
        values = [value for value in results if value is not None]
        return sum(values) / len(values) if values else None

    threshold = (compute_mean_mismatch(chosen) or 0) / 2
    for candidate in alternatives:
        mismatch = compute_mean_mismatch(candidate) if threshold else None
        if mismatch is not None and mismatch < threshold:
            chosen, threshold = candidate, mismatch
    return chosen


def measure_mismatch(inputs: "CaseInputs", frame: Frame) -> int | None:
    """Return the weighted count of boxes on which the parts of `frame` disagree.

    Return None if nothing can be compared, or if neither the board nor the reference has a box.
    """
    from inspector.case import box_mismatch
    from inspector.case.case import Case

    case = Case(replace(inputs, external_frames=()))
    try:
        analysis, _ = box_mismatch.analyse_complete_data(case, frame)
        matches = box_mismatch.analyse_against_reference(analysis).matches
    except InspectorError:
        return None
    if matches is None or analysis.detections is None:
        return None
    severity = sum(box_mismatch.MISMATCH_WEIGHTS.get(match.difference, 0) for match in matches)
    if frame.boxes:
        has_boxes = bool(frame.boxes.boxes)
    else:
        min_score = min(_MIN_BOX_SCORE, analysis.pipeline.postprocess.conf)
        has_boxes = bool((analysis.detections.anchors.scores >= min_score).any())
    return severity if severity or has_boxes else None
