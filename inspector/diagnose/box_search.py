"""Explaining a board's boxes from an output tensor. Every command judges boxes with this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import reduce
from typing import get_args

import numpy as np

from inspector.compare import boxes as comparison
from inspector.compare.boxes import BoxTable, Decoding, Selection
from inspector.compare.tolerances import TOLERANCES
from inspector.core.errors import InspectorError
from inspector.core.frame import BoardBoxes
from inspector.core.pipeline import PRESET_KEY
from inspector.core.settings import Fit
from inspector.core.tensor import Array
from inspector.core.verdict import Verdict
from inspector.diagnose.catalogue import boxes as catalogue
from inspector.diagnose.catalogue.boxes import USUAL_THRESHOLDS, BoxChange, BoxHypothesis
from inspector.diagnose.fits.boxes import PairingProblem, iter_display_sizes
from inspector.diagnose.search import Candidate, search_hypotheses
from inspector.preprocess.transform import ResizeTransform, compute_resize_transform

FITS: tuple[Fit, ...] = get_args(Fit)
_USUAL_IOUS = (0.45, 0.5, 0.7, 0.3, 0.4, 0.6, 0.65, 0.55, 0.35, 0.25, 0.2, 0.1)
_HIGH_IOUS = (0.75, 0.8)
_LIST_LENGTHS = (5, 8, 10, 16, 20, 25, 30, 32, 40, 50, 64, 100)
_DISPLAY_SIZES = (
    *((160, 120), (240, 135), (240, 240), (320, 240), (320, 320), (412, 412), (480, 272)),
    *((480, 320), (480, 480), (640, 360), (640, 480), (720, 720), (800, 480), (800, 600)),
    *((854, 480), (1024, 600), (1024, 768), (1280, 720), (1280, 800), (1280, 960), (1920, 1080)),
)
_SAMPLE_COUNT, _MAX_PAIRED_COUNT = 8, 400  # boxes
# Costs in bits, on the scale of the catalogue's. A fault costs 6.
_USUAL_BITS, _HIGH_IOU_BITS, _UNUSUAL_BITS, _CONTRADICTION_BITS = 2.0, 7.0, 9.0, 14.0
_INEXACT_BITS, _UNSELECTED_BITS, _UNPAIRED_BITS, _MAX_BITS = 0.4, 40.0, 60.0, 400.0


class Agreement(IntEnum):
    """`PAIRED`: each box is an anchor's. `SELECTED`: some thresholds also keep just those."""

    UNPAIRED = 0
    PAIRED = 1
    SELECTED = 2


@dataclass(frozen=True, eq=False)
class BoxExplanation:
    """`decoding` is `reference` with `hypotheses` applied, and `edits` are its fitted thresholds.

    `is_contradicted` if `edits` differ from stated values. `is_ambiguous` if a benign setting
    explains the boxes almost as well as the fault, or if only an unusual one does. `alternative` is
    an equally likely fault. `is_selection_only` if each box is an anchor's even without the faults.
    """

    reference: Decoding
    decoding: Decoding
    agreement: Agreement
    cost_bits: float = 0.0
    edits: dict[str, object] = field(default_factory=dict)
    is_contradicted: bool = False
    is_ambiguous: bool = False
    hypotheses: tuple[BoxHypothesis, ...] = ()
    alternative: BoxHypothesis | None = None
    is_selection_only: bool = False

    @property
    def faults(self) -> list[BoxHypothesis]:
        return [hypothesis for hypothesis in self.hypotheses if hypothesis.cause]

    @property
    def verdict(self) -> Verdict:
        if self.is_ambiguous:
            return Verdict.UNDECIDED
        is_benign = self.agreement is Agreement.SELECTED and not self.is_contradicted
        return Verdict.HEALTHY if is_benign and not self.faults else Verdict.FAULTY


def apply_changes(decoding: Decoding, changes: Sequence[BoxChange]) -> Decoding:
    return reduce(lambda current, change: change(current), changes, decoding)


def list_coordinate_spaces(
    reference: Decoding, board: BoardBoxes, input_transform: ResizeTransform | None = None
) -> list[Decoding]:
    """Return `reference` in each space that the boxes may be in, the log's own first.

    A known `input_transform`, like a stated fit, rules out the other fits.
    """
    size, image_size = reference.anchors.head.size, reference.image_size
    if image_size is None or image_size == size:
        return [reference]
    fits = [reference.pipeline.input.fit]
    if not (input_transform or reference.is_stated("input.fit")):
        fits += FITS
    transforms = [compute_resize_transform(image_size, size, fit) for fit in fits]
    on_image = map(
        reference.with_transform, dict.fromkeys([input_transform or transforms[0], *transforms])
    )
    if _is_on_stated_image(board):
        return list(on_image)
    return [*on_image, reference] if board.space == "image" else [reference, *on_image]


class BoxSearch:
    """Searches for the settings and faults under which an output gives `board`."""

    def __init__(self, spaces: Sequence[Decoding], board: BoardBoxes) -> None:
        self.spaces, self.board = spaces, board
        self.table = BoxTable.from_board(board, spaces[0].pipeline)
        self._sample = self.table.select(slice(None, None, len(self.table) // _SAMPLE_COUNT + 1))
        self._pairs: dict[object, tuple[Decoding, Array, float]] = {}

    def explain_selection(self) -> BoxExplanation:
        """Try the benign variants and the selection faults, which decides the verdict."""
        for space in self.spaces:
            if comparison.is_replayed_exactly(space, self.board):
                return BoxExplanation(space, space, Agreement.SELECTED)
        if not self.board.boxes:
            return self._explain_no_boxes(self.spaces[0])
        best = self._search_spaces(sorted(self.spaces, key=lambda s: self._pair_boxes(s)[1]), False)
        if best.agreement is Agreement.UNPAIRED and (displays := self._list_displays(best)):
            on_display = self._search_spaces(displays, False)
            best = on_display if on_display.agreement else best
        if best.agreement is Agreement.UNPAIRED and self._has_secondary_classes(best.decoding):
            return replace(best, is_ambiguous=True)  # the reference keeps one class per anchor
        if best.agreement is Agreement.UNPAIRED and best.reference.nms in ("merge", "soft"):
            # Firmware implements these in many ways, but none moves a box off its anchors.
            is_ambiguous = is_display_allowed(best.decoding, self.board) or any(
                map(self._are_boxes_on_anchors, self.spaces)
            )
            return replace(best, is_ambiguous=is_ambiguous)
        return best

    def explain_decoding(self, fits_quantization: bool) -> BoxExplanation:
        """Try the decoding faults too; with `fits_quantization`, any scale and zero point."""
        best = self._search_spaces(self.spaces, True)
        if best.agreement is Agreement.UNPAIRED and fits_quantization:
            for space in dict.fromkeys((best.reference, self.spaces[0])):
                benign = [entry.change for entry in best.hypotheses if not entry.cause]
                faults = list(self._iter_fitted_faults(apply_changes(space, benign)))
                if faults and (fitted := self._search_space(space, faults)).agreement:
                    return fitted
        return best

    def create_problem(self, decoding: Decoding, by_score: bool = True) -> PairingProblem:
        """Return the anchors that each box may be: those of its score, or else the best ones."""
        table, anchors = self.table.select(slice(24)), decoding.anchors
        errors = comparison.compute_score_errors(decoding, self.board, table) * by_score
        order = np.argsort(-np.nan_to_num(anchors.scores), kind="stable")
        indices = order[(errors == 0).any(axis=0)[order]][:400]
        reference = BoxTable.from_anchors(decoding, indices)
        is_kept = np.isin(indices, decoding.detections.anchor[decoding.detections.kept_rows])
        costs = 0.2 * table.compare_classes(reference) + 0.1 * ~is_kept
        grid_ends = np.cumsum([grid.count for grid in anchors.head.grids])
        return PairingProblem(
            table,
            reference,
            np.where(errors[:, indices] == 0, costs, np.inf),
            np.full((len(indices), 4), decoding.get_tolerance_px(self.board) + 0.5),
            grid_ends.searchsorted(indices, "right"),
            decoding.bounds,
            decoding.transform.image_size if decoding.transform else anchors.head.size,
        )

    def _explain_no_boxes(self, space: Decoding) -> BoxExplanation:
        score, settings = space.boxes[0].score, space.pipeline.postprocess
        if score <= settings.conf + TOLERANCES.threshold_slack:
            return BoxExplanation(space, space, Agreement.SELECTED)
        if space.is_stated("postprocess.conf") or score > TOLERANCES.max_usual_threshold:
            return BoxExplanation(space, space, Agreement.UNPAIRED)
        is_ambiguous = score > TOLERANCES.max_common_threshold
        edits: dict[str, object] = {"postprocess.conf": TOLERANCES.max_common_threshold}
        return BoxExplanation(space, space, Agreement.SELECTED, 0, edits, False, is_ambiguous)

    def _search_spaces(self, spaces: Sequence[Decoding], has_faults: bool) -> BoxExplanation:
        explanations = []
        for space in spaces:
            faults = [*catalogue.iter_decode_faults(space, self.board.space)] if has_faults else []
            explanations.append(self._search_space(space, faults))
            if explanations[-1].agreement is Agreement.SELECTED:
                break
        return min(explanations, key=lambda explanation: explanation.cost_bits)

    def _search_space(self, space: Decoding, faults: Sequence[BoxHypothesis]) -> BoxExplanation:
        replays: dict[tuple[BoxChange, ...], BoxExplanation] = {}

        def measure_distance(changes: Sequence[BoxChange]) -> float:
            if (key := tuple(changes)) not in replays:
                try:
                    replays[key] = self._replay(space, apply_changes(space, changes))
                except InspectorError:  # no head reads the changed outputs
                    replays[key] = BoxExplanation(space, space, Agreement.UNPAIRED, _MAX_BITS)
            return replays[key].cost_bits

        def get_explanation(candidate: Candidate[BoxChange]) -> BoxExplanation:
            replay = replays[tuple(candidate.changes)]
            return replace(replay, cost_bits=candidate.score_bits, hypotheses=candidate.hypotheses)

        if (base_bits := measure_distance(())) <= _USUAL_BITS + _INEXACT_BITS:
            return replays[()]
        variants = catalogue.iter_benign_variants(space)
        hypotheses = [*variants, *faults, *catalogue.iter_selection_faults(space)]
        # Distances are in bits already, and a high noise floor keeps their scale linear.
        seeds = [[entry] for entry in sorted(hypotheses, key=lambda entry: entry.cost_bits)]
        result = search_hypotheses(hypotheses, measure_distance, base_bits, 1e6, 600, seeds=seeds)
        best, benign = get_explanation(result.best), get_explanation(result.best_benign)
        if best.agreement is Agreement.UNPAIRED and not faults:
            return benign
        if best.agreement is Agreement.PAIRED and not best.faults:
            # A firmware that reports only some classes may do so by design.
            expected = {box.class_index for box in best.decoding.boxes}
            reported = set(self.table.classes.tolist())
            return replace(best, is_ambiguous=reported < expected and self._is_filtered(best))
        if not (cause := best.faults and best.faults[0].cause):
            if best.decoding.pipeline.postprocess.iou > space.pipeline.postprocess.iou:
                # A preset's high IoU threshold is no explanation if it suppressed nothing.
                without_nms = self._replay(space, space.edit({"postprocess.nms": "none"}))
                if without_nms.agreement is Agreement.SELECTED:
                    return replace(best, is_ambiguous=True)
            return best
        alternative = result.get_best_without(cause)
        is_close = alternative.score_bits < best.cost_bits + 1.5
        is_ambiguous = is_close and not alternative.faults and benign.is_ambiguous
        is_tied = bool(alternative.faults) and alternative.score_bits < best.cost_bits + 0.25
        best = replace(best, is_selection_only=bool(benign.agreement))
        return replace(
            best, is_ambiguous=is_ambiguous, alternative=alternative.faults[0] if is_tied else None
        )

    def _has_secondary_classes(self, decoding: Decoding) -> bool:
        """Return whether each box is an anchor's, if any of its classes may give a box."""
        table, anchors = self._sample, decoding.anchors
        columns = table.classes - anchors.head.first_class
        if (
            np.isnan(table.scores).any()
            or columns.min() < 0
            or columns.max() >= anchors.class_count
        ):
            return False
        for corners, score, class_index in zip(
            table.corners, table.scores, table.classes, strict=True
        ):
            score_errors = np.abs(anchors.compute_class_scores(class_index) - score)
            indices = np.flatnonzero(score_errors <= self.board.score_step + TOLERANCES.score_slack)
            expected = decoding.clip_corners(decoding.compute_corners(indices))
            errors_px = np.abs(expected - decoding.clip_corners(corners)).max(axis=1)
            if not (errors_px <= decoding.get_tolerance_px(self.board)).any():
                return False
        return True

    def _are_boxes_on_anchors(self, decoding: Decoding) -> bool:
        """Return whether each box touches an anchor with at least half of its score."""
        table, scores = self._sample, np.nan_to_num(decoding.anchors.scores)
        corners = decoding.compute_corners(np.arange(len(scores)))
        gaps_px = np.maximum(
            corners[:, :2] - table.corners[:, None, 2:], table.corners[:, None, :2] - corners[:, 2:]
        )
        is_near = gaps_px.max(axis=2) <= decoding.get_tolerance_px(self.board)
        min_scores = np.nan_to_num(table.scores / 2, nan=TOLERANCES.min_varied_score)
        return bool(((is_near * scores).max(axis=1) >= min_scores).all())

    def _is_filtered(self, explanation: BoxExplanation) -> bool:
        """Return whether no box of the reported classes is missing or extra."""
        scores = explanation.decoding.anchors.scores[self._pair_boxes(explanation.decoding)[0]]
        boxes = (box for box in explanation.decoding.boxes if box.score >= scores.min())
        return sum(box.class_index in self.table.classes for box in boxes) == len(self.table)

    def _pair_boxes(self, decoding: Decoding) -> tuple[Array, float]:
        """Return each box's anchor and the mean distance. A sample must pair before the rest."""
        key = decoding.anchors, decoding.transform, decoding.nms == "soft"
        if key not in self._pairs:
            indices, distances = comparison.pair_anchors(decoding, self.board, self._sample)
            if not distances.any() and len(self._sample) < len(self.table) <= _MAX_PAIRED_COUNT:
                indices, distances = comparison.pair_anchors(decoding, self.board, self.table)
            self._pairs[key] = decoding, indices, float(distances.mean())
        return self._pairs[key][1:]

    def _replay(self, space: Decoding, decoding: Decoding) -> BoxExplanation:
        indices, distance = self._pair_boxes(decoding)
        is_greedy = decoding.nms in ("greedy", "none")
        may_replay = not distance or decoding.nms == "merge"
        if may_replay and comparison.is_replayed_exactly(decoding, self.board):
            return BoxExplanation(space, decoding, Agreement.SELECTED)
        if distance or not is_greedy:
            cost_bits = _UNPAIRED_BITS + 200 * distance + 100 * (not is_greedy)
            return BoxExplanation(space, decoding, Agreement.UNPAIRED, cost_bits)
        ious = (decoding.pipeline.postprocess.iou, *_USUAL_IOUS, *_HIGH_IOUS)
        selections = comparison.iter_selections(decoding, self.board, indices, ious)
        options = [BoxExplanation(space, decoding, Agreement.PAIRED, _UNSELECTED_BITS)]
        if len(indices) == len(self.table):
            options += (self._evaluate_selection(space, decoding, entry) for entry in selections)
        return min(options, key=lambda option: option.cost_bits)

    def _evaluate_selection(
        self, space: Decoding, decoding: Decoding, selection: Selection
    ) -> BoxExplanation:
        settings, slack = decoding.pipeline.postprocess, TOLERANCES.threshold_slack
        low, high, count = selection.max_dropped, selection.min_kept, len(self.table)
        changes: dict[str, tuple[object, float]] = {}
        is_high = selection.iou > max(_USUAL_IOUS) - 0.01 * (not selection.needs_nms)
        if selection.iou != settings.iou:
            changes["iou"] = selection.iou, _HIGH_IOU_BITS if is_high else _USUAL_BITS
        is_list_full = count == settings.max_boxes
        if settings.conf > high + slack or (settings.conf <= low - slack and not is_list_full):
            usual = [conf for conf in USUAL_THRESHOLDS if low - 0.005 < conf <= high + 0.005]
            is_open = not decoding.is_stated("postprocess.conf")
            is_cut = settings.conf <= high and count in _LIST_LENGTHS
            if is_cut and not (usual and is_open):
                changes["max_boxes"] = count, 2 * _USUAL_BITS
            elif usual:
                changes["conf"] = min(usual, key=lambda conf: abs(conf - 0.5)), _USUAL_BITS
            else:
                changes["conf"] = min(max(int(high * 1000) / 1000, 0), 1), _UNUSUAL_BITS
        edits = {f"postprocess.{key}": value for key, (value, _) in changes.items()}
        contradictions = sum(map(decoding.is_stated, edits))
        contradictions += "max_boxes" in changes and decoding.is_stated(PRESET_KEY)
        cost_bits = sum(bits for _, bits in changes.values()) + contradictions * _CONTRADICTION_BITS
        cost_bits += _INEXACT_BITS
        is_ambiguous = "iou" in changes and is_high and not contradictions
        return BoxExplanation(
            space, decoding, Agreement.SELECTED, cost_bits, edits, contradictions > 0, is_ambiguous
        )

    def _list_displays(self, best: BoxExplanation) -> list[Decoding]:
        """Return the spaces of plausible displays or images in which every box is an anchor's."""
        if not is_display_allowed(best.decoding, self.board):
            return []
        decoding = best.decoding.with_transform(None)
        estimates = iter_display_sizes(self.create_problem(decoding), decoding.anchors.head.size)
        return [
            best.reference.with_transform(transform)
            for transform in list_display_transforms(decoding, [*dict.fromkeys(estimates)], FITS)
            if not self._pair_boxes(decoding.with_transform(transform))[1]
        ]

    def _iter_fitted_faults(self, decoding: Decoding) -> Iterator[BoxHypothesis]:
        """Yield the zero points and scales, which may be any constant, that pair every box."""

        def measure_fault(fault: BoxHypothesis) -> float:
            try:
                return float(comparison.pair_anchors(fault.change(decoding), *sample)[1].mean())
            except InspectorError:
                return 1.0

        sample = self.board, self.table.select(slice(3 * _SAMPLE_COUNT))
        # Without a sigmoid, the best scores give the ratio of the scales.
        top_score = max(float(np.nan_to_num(decoding.anchors.scores).max()), 0.01)
        score_ratio = float(np.nan_to_num(self.table.scores.max() / top_score, nan=1).clip(0.1, 10))
        for group in catalogue.list_quantizations(decoding):
            ratio, value = 1.0, 0
            for reach, count in ((8, 43), (1.11, 21), (1.011, 15)):
                ratios = [*(ratio * np.geomspace(1 / reach, reach, count)).tolist(), score_ratio]
                errors = [measure_fault(catalogue.create_scale_fault(group, r)) for r in ratios]
                ratio = float(np.median(np.array(ratios)[np.equal(errors, min(errors))]))
            for reach, step in ((128, 4), (3, 1)):
                faults = {
                    other: catalogue.create_zero_point_fault(group, other)
                    for other in range(value - reach, value + reach + 1, step)
                }
                value = min(faults, key=lambda other: measure_fault(faults[other]))
            fitted = faults[value], catalogue.create_scale_fault(group, ratio)
            yield from (fault for fault in fitted if not measure_fault(fault))


def is_display_allowed(decoding: Decoding, board: BoardBoxes) -> bool:
    """Return whether the boxes may be scaled to another size than the input's and the image's."""
    return board.space != "input" and not (decoding.image_size and _is_on_stated_image(board))


def _is_on_stated_image(board: BoardBoxes) -> bool:
    """A vendor's format refers to the camera's frame, which the open image need not equal."""
    return board.space == "image" and board.preset is None


def list_display_transforms(
    decoding: Decoding, estimates: Sequence[tuple[int, int]], fits: Sequence[Fit]
) -> list[ResizeTransform]:
    """Use the common display sizes near `estimates`; without an image, any larger size too."""
    image_size, input_size = decoding.image_size, decoding.anchors.head.size
    common = [*_DISPLAY_SIZES, *(size[::-1] for size in _DISPLAY_SIZES)]
    if image_size:
        common += ((w, round(w * image_size[1] / image_size[0])) for w, _ in _DISPLAY_SIZES)
        # A size made of the image's own width and height is one of them taken for the other.
        common = [size for size in common if not set(size) <= set(image_size)]
    sizes: list[tuple[int, int]] = []
    for width, height in estimates:
        sizes += ((w, h) for w, h in common if max(abs(w / width - 1), abs(h / height - 1)) < 0.05)
    for width, height in () if image_size else estimates:
        if min(width / input_size[0], height / input_size[1]) > 1.05 and 0.4 < width / height < 2.5:
            sizes.append((width, height))
    transforms = (compute_resize_transform(size, input_size, fit) for size in sizes for fit in fits)
    return list(dict.fromkeys(transforms))
