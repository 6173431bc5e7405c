"""Choosing among the readings of unknown box lines by their agreement with the reference boxes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, get_args

import numpy as np

from inspector.captures.boxes.layouts import BoxLayout
from inspector.captures.boxes.readings import BoxReading, list_readings
from inspector.captures.boxes.template import BoxSpace, quote_template
from inspector.captures.options import CaptureOptions
from inspector.case.analysis import Analysis, analyse_frame
from inspector.case.case import Case
from inspector.core.errors import InspectorError
from inspector.core.frame import BoardBox, BoxLineReading, Frame
from inspector.core.notes import Note, NoteKind
from inspector.core.settings import Fit
from inspector.core.tensor import Array
from inspector.detect import Box
from inspector.detect.matching import stack_corners
from inspector.detect.nms import compute_iou
from inspector.preprocess.transform import compute_resize_transform

if TYPE_CHECKING:
    from inspector.case.inputs import CaseInputs

_MAX_REFERENCE_FRAMES = 4
_MAX_BOXES_PER_FRAME = 30
_MAX_REFERENCE_CONF = 0.2  # the board's threshold may be below the profile's
_TOLERANCE_PX = 2.0
_AGREEMENT_MARGIN = 0.1
_PENALTY_MARGIN = 1.0
_MAX_NAMED_READINGS = 4
_MAX_OFFERED_READINGS = 12


@dataclass(frozen=True)
class BoxFormat:
    """An inferred `box_line` and `box_space`. `box_line` is None if no reading can be trusted.

    `is_confirmed` if the reference agrees with this reading and with no other. `readings` are the
    remaining ones, if the user has a choice.
    """

    box_line: str | None
    space: BoxSpace | None
    messages: tuple[str, ...]
    is_confirmed: bool = False
    readings: tuple[BoxLineReading, ...] = ()

    def apply(self, options: CaptureOptions) -> CaptureOptions:
        return replace(options, box_line=self.box_line, box_space=self.space)

    def annotate(self, frame: Frame) -> Frame:
        """Add the format to a frame that it was read with, or that has unparsed lines."""
        if frame.boxes and self.box_line:
            frame = replace(frame, boxes=replace(frame.boxes, inferred_box_line=self.box_line))
        elif not frame.unparsed:
            return frame
        notes = (Note(NoteKind.INFERRED_BOX_FORMAT, message) for message in self.messages)
        return replace(frame, notes=(*frame.notes, *notes), box_line_readings=self.readings)


@dataclass(frozen=True, eq=False)
class _Reference:
    """The `corners` [4, n] of `boxes` in one coordinate space, whose size is `size`."""

    space: BoxSpace
    size: tuple[int, int]
    boxes: Sequence[Box]
    corners: Array
    tolerance_px: float


@dataclass(frozen=True)
class _Candidate:
    """`is_exact` if a sample has a reference box's edges, `is_related` if some, or its score."""

    reading: BoxReading
    space: BoxSpace | None
    agreement: float = 0.0
    is_exact: bool = False
    is_related: bool = False


def choose_box_format(
    inputs: "CaseInputs", layouts: Sequence[BoxLayout], frames: Iterator[Frame]
) -> BoxFormat | None:
    """Return the best format for `layouts`, or None if none of them holds boxes.

    `frames` give the reference boxes. They are pooled, so they need not be paired with the lines.
    """
    case = Case(replace(inputs, external_frames=()))
    case = case.edit({"postprocess.conf": min(case.pipeline.postprocess.conf, _MAX_REFERENCE_CONF)})
    analyses = list(islice(_analyse_frames(case, frames), _MAX_REFERENCE_FRAMES))
    stated_space = inputs.capture_options.box_space
    references = [
        reference
        for analysis in analyses
        for reference in _list_references(analysis)
        if stated_space in (None, reference.space)
    ]
    rankings = []
    for layout in layouts:
        readings = list_readings(layout, case.pipeline.labels)
        ranking = [_evaluate_reading(reading, references, stated_space) for reading in readings]
        best = _select_best(ranking) if ranking else None
        if best and (layout.is_box_like or best.is_exact):
            rankings.append((best, ranking))
    if not rankings:
        return None
    best, ranking = max(rankings, key=lambda pair: (pair[0].is_exact, pair[0].is_related))
    return _describe_choice(best, ranking, has_reference=bool(references))


def _analyse_frames(case: Case, frames: Iterator[Frame]) -> Iterator[Analysis]:
    for frame in frames:
        try:
            analysis = analyse_frame(case, frame)
        except InspectorError:
            return
        if analysis.detections:
            yield analysis


def _list_references(analysis: Analysis) -> Iterator[_Reference]:
    """Yield the boxes in input pixels, and in image pixels for each fit that the board may use."""
    assert analysis.detections
    boxes = analysis.detections.boxes[:_MAX_BOXES_PER_FRAME]
    input_size, image = analysis.detections.anchors.head.size, analysis.frame.image
    yield _Reference("input", input_size, boxes, stack_corners(boxes), _TOLERANCE_PX)
    for fit in get_args(Fit) if image else ():
        assert image
        transform = compute_resize_transform(image.size, input_size, fit)
        corners = stack_corners([BoardBox(transform.map_to_image(box.xywh)) for box in boxes])
        yield _Reference("image", image.size, boxes, corners, _TOLERANCE_PX + max(transform.scale))


def _evaluate_reading(
    reading: BoxReading, references: Sequence[_Reference], stated_space: BoxSpace | None
) -> _Candidate:
    """Return `reading` in the space that agrees best. The space stays open if none is better."""
    candidates = {}
    for space in get_args(BoxSpace):
        results = [_compare_samples(reading, r) for r in references if r.space == space and r.boxes]
        if results:
            agreement, is_exact, is_related = np.max(results, axis=0)
            candidates[space] = _Candidate(
                reading, space, float(agreement.sum()), is_exact.any(), is_related.mean() >= 0.5
            )
    if not candidates:
        return _Candidate(reading, stated_space)
    best = max(candidates.values(), key=lambda c: c.agreement + 0.01 * (c.space == "input"))
    return best if best.is_exact or best.agreement >= 0.25 else replace(best, space=stated_space)


def _compare_samples(reading: BoxReading, reference: _Reference) -> Array:
    """Return [3, samples]: the agreement, whether it is exact, and whether there is any."""
    samples = reading.samples.scale_fractions(reference.size)
    corners, expected = stack_corners(samples.boxes)[:, :, None], reference.corners[:, None]
    tolerance_px = reference.tolerance_px + samples.coordinate_step
    edge_counts = (np.abs(corners - expected) <= tolerance_px).sum(axis=0)
    with np.errstate(all="ignore"):
        overlap = np.nan_to_num(compute_iou(corners, expected))
    # One equal edge is chance. Two are a fault on the other axis, or a wrong size.
    geometry = (edge_counts >= 2) * (edge_counts / 4) ** 2 + (overlap > 0.5) * overlap / 2

    def subtract_field(name: str) -> Array:
        printed, decoded = (
            np.array([getattr(box, name) for box in boxes], np.float64)
            for boxes in (samples.boxes, reference.boxes)
        )
        return np.abs(printed[:, None] - decoded)

    has_score = (subtract_field("score") <= max(samples.score_step, 0.005)) | (
        subtract_field("code") == 0
    )
    has_class = subtract_field("class_index") == 0
    agreement = geometry * (1 + (has_score + 1.0 * has_class) / 2) + has_score / 8
    is_exact = (edge_counts == 4) & (overlap > 0.5)
    return np.asarray(np.max([agreement, is_exact, has_score | (geometry > 0.25)], axis=2))


def _list_equal_candidates(ranking: Sequence[_Candidate]) -> list[_Candidate]:
    """Return the candidates that agree about as well as the best, most plausible first."""
    allowed = [candidate for candidate in ranking if not candidate.reading.contradicts_names]
    highest = max(candidate.agreement for candidate in allowed)
    equal = [c for c in allowed if c.agreement >= highest * (1 - _AGREEMENT_MARGIN) - 0.05]
    return [c for c in equal if c.reading.penalty <= equal[0].reading.penalty + _PENALTY_MARGIN]


def _select_best(ranking: Sequence[_Candidate]) -> _Candidate:
    return _list_equal_candidates(ranking)[0]


def _format_settings(candidate: _Candidate) -> str:
    space = f' and box_space = "{candidate.space}"' if candidate.space else ""
    return f"box_line = {quote_template(candidate.reading.box_line)}{space}"


def _format_readings(candidates: Sequence[_Candidate]) -> str:
    omitted_count = len(candidates) - _MAX_NAMED_READINGS
    more = f"; and {omitted_count} less likely" if omitted_count > 0 else ""
    return "; or ".join(map(_format_settings, candidates[:_MAX_NAMED_READINGS])) + more


def _list_offered_readings(candidates: Sequence[_Candidate]) -> tuple[BoxLineReading, ...]:
    offered = candidates[:_MAX_OFFERED_READINGS]
    return tuple(BoxLineReading(entry.reading.box_line, entry.space) for entry in offered)


def _describe_choice(
    best: _Candidate, ranking: Sequence[_Candidate], has_reference: bool
) -> BoxFormat:
    equal, sample = _list_equal_candidates(ranking), best.reading.samples.boxes[0]
    has_score = sample.score is not None or sample.code is not None
    is_self_describing = best.reading.has_named_coordinates and has_score
    if has_reference and not (best.is_exact or best.is_related or is_self_describing):
        message = (
            "No reading of the lines that look like boxes agrees with the reference. If they are "
            f"boxes, set under [capture] in the profile: {_format_readings(equal)}."
        )
        return BoxFormat(None, None, (message,), readings=_list_offered_readings(equal))
    evidence = "names and ranges"
    if best.is_exact:
        evidence = "agreement with the reference"
    messages = [f"The box format was inferred from its {evidence}: {_format_settings(best)}."]
    if not has_score:
        messages.append("No score was recognised in the box lines, so no score is checked.")
    if equal[1:]:
        messages.append(
            "Other readings of the box lines fit as well. To choose one, set under [capture] in "
            f"the profile: {_format_readings(equal[1:])}."
        )
    renamed = [c for c in ranking if c.reading.contradicts_names and c.is_exact]
    remaining = list(equal)
    if renamed and not best.is_exact:
        remaining.insert(1, renamed[0])
        messages.append(
            "The printed x and y equal the reference's box centres. If the firmware intends that, "
            f"set under [capture] in the profile: {_format_readings(renamed[:1])}."
        )
    is_confirmed = best.is_exact and len(equal) == 1
    readings = _list_offered_readings(remaining) if remaining[1:] else ()
    return BoxFormat(best.reading.box_line, best.space, tuple(messages), is_confirmed, readings)
