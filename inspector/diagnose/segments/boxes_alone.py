"""Boxes without their output tensor: comparing them with the boxes of simulated benign runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inspector.compare.box_variation import BoxVariation
from inspector.compare.boxes import Decoding, count_duplicates
from inspector.compare.noise import Run
from inspector.compare.tolerances import TOLERANCES
from inspector.core.errors import InspectorError
from inspector.core.frame import BoardBoxes
from inspector.core.tensor import Array
from inspector.core.verdict import Verdict
from inspector.detect.matching import stack_corners
from inspector.diagnose import box_search
from inspector.diagnose.box_results import VIEW, create_map_finding, iter_explanation_results
from inspector.diagnose.box_search import Agreement, BoxExplanation, BoxSearch, apply_changes
from inspector.diagnose.catalogue import boxes as catalogue
from inspector.diagnose.catalogue.boxes import BoxHypothesis
from inspector.diagnose.catalogue.inputs import UNEXPLAINED as INPUT_UNEXPLAINED
from inspector.diagnose.catalogue.inputs import describe_assumption, list_input_hypotheses
from inspector.diagnose.context import CheckResult, CheckResults, DiagnosisContext
from inspector.diagnose.fits.boxes import PairingProblem, fit_box_map, iter_display_sizes
from inspector.diagnose.input_builder import InputChange
from inspector.diagnose.messages.boxes import describe_board_boxes
from inspector.diagnose.network_replay import NetworkReplay
from inspector.diagnose.result import InconclusiveReason, NextCapture, Remark, Stage, StageResult
from inspector.diagnose.search import Hypothesis

_MIN_GUESSED_COUNT = 3  # boxes; fewer can match a guessed constant or list length by chance
_MAX_BOX_COUNT = 60
_ASSUMPTION = ", if this image is the frame that the board took"


def check_boxes_alone(
    context: DiagnosisContext, reference: Decoding, board: BoardBoxes
) -> CheckResults:
    """Yield nothing if the boxes differ from the reference's and no cause fits."""
    if outputs := context.board.reference_outputs:
        pairs = zip(reference.outputs, outputs, strict=True)
        reference = replace(reference, outputs=tuple(replace(a, values=b.values) for a, b in pairs))
    search = BoxSearch(box_search.list_coordinate_spaces(reference, board), board)
    exact, has_several = search.explain_selection(), len(board.boxes) >= _MIN_GUESSED_COUNT
    if exact.verdict is Verdict.HEALTHY and (board.boxes or not exact.edits):
        yield from iter_explanation_results(exact, board)
        if board.boxes and not context.inconclusive_reasons:
            yield _pass_network(exact.decoding, board, is_exact=True)
        return
    check = None
    if context.measures_noise and not context.findings and len(board.boxes) <= _MAX_BOX_COUNT:
        check = _StatisticalCheck(context, reference, board)
    # Another output than the reference's can lose or gain a box by itself.
    is_exact_fault = exact.agreement is Agreement.SELECTED and exact.faults and has_several
    if check and not is_exact_fault and (benign := check.find_benign()):
        yield from check.iter_passed_results(benign)
        return
    if board.boxes and exact.agreement is Agreement.UNPAIRED:
        exact = search.explain_decoding(fits_quantization=has_several and context.thorough)
        is_plausible = len(exact.faults) == 1 or (exact.faults and has_several)
        is_exact_fault = exact.agreement is Agreement.SELECTED and is_plausible
    if is_exact_fault:
        yield from iter_explanation_results(exact, board)
    elif check and context.thorough:
        yield from check.iter_faults()
    elif context.thorough and not context.findings and board.boxes[0].score is not None:
        # Of a very long list, the best boxes can still show that something is wrong.
        best_boxes = sorted(board.boxes, key=lambda box: -(box.score or 0))[: _MAX_BOX_COUNT // 2]
        check = _StatisticalCheck(context, reference, replace(board, boxes=tuple(best_boxes)))
        if not (count_duplicates(check.board, TOLERANCES.duplicate_iou) or check.find_benign()):
            yield from check.iter_unexplained()


def _pass_network(
    decoding: Decoding, board: BoardBoxes, is_exact: bool
) -> StageResult | InconclusiveReason:
    """Pass the network on matching boxes, unless a geometric fault would give the same ones."""
    origin, end = decoding.bounds.reshape(2, 2)
    corners = decoding.clip_corners(stack_corners(board.boxes).T)
    tolerance_px = decoding.get_tolerance_px(board)
    is_clipped = (np.abs(corners - decoding.bounds) <= tolerance_px).sum(axis=1) >= 3
    x0, y0, x1, y1 = corners[0]
    asymmetry_px = min(abs(x0 + x1 - origin[0] - end[0]), max(abs(x0 - y0), abs(x1 - y1)))
    if is_clipped.all() or (len(corners) == 1 and asymmetry_px <= 2 * tolerance_px):
        reason = "clipped to the frame's edges" if is_clipped.all() else "nearly symmetric"
        message = f"the board agrees with the reference, but a box that is {reason} proves little"
        return InconclusiveReason(message, NextCapture.OUTPUT, is_weak=True)
    subject = "the reference gives" if is_exact else "benign variation accounts for"
    boxes = "the board's boxes" if is_exact else describe_board_boxes(len(corners))
    return StageResult.create_passed(Stage.LAYER, f"{subject} {boxes}", is_exact)


@dataclass(frozen=True, eq=False)
class _Comparison:
    """The board's boxes against the runs `decodings`, in one space and under `hypotheses`."""

    inputs: tuple[Hypothesis[InputChange], ...]
    decodings: Sequence[Decoding]
    hypotheses: tuple[BoxHypothesis, ...]
    variation: BoxVariation
    deviations: Array

    @property
    def is_within(self) -> bool:
        """Among many boxes a few may deviate somewhat more, as the largest of any sample does."""
        is_rare = (self.deviations > 1).sum() <= len(self.deviations) // 6
        return bool(is_rare and self.deviations.max(initial=0) <= 2)

    @property
    def distance(self) -> float:
        return float(np.log1p(self.deviations).mean()) if len(self.deviations) else 0.0


class _StatisticalCheck:
    def __init__(self, context: DiagnosisContext, reference: Decoding, board: BoardBoxes) -> None:
        self.context, self.reference, self.board = context, reference, board
        self.replay = NetworkReplay(context, context.board.input_values)
        is_input_open = context.board.input_values is None
        self.inputs = list_input_hypotheses(self.replay.builder) if is_input_open else []
        self.benign: list[_Comparison] = []

    def find_benign(self) -> _Comparison | None:
        """Return a benign board whose variation includes the boxes; `benign` keeps those tried."""
        variants = [entry for entry in self.inputs if not entry.cause and entry.change.setting]
        for inputs in [(), *((entry,) for entry in variants if entry.cost_bits <= 4)]:
            rare = [entry.change for entry in inputs if entry.cost_bits > 3]
            if rare and self._compare_run(self.replay.run(rare), inputs) > np.log1p(1.5):
                continue  # a rare variant must first match on one run
            for comparison in self._iter_comparisons(self._list_runs(inputs), inputs):
                self.benign.append(comparison)
                if comparison.is_within:
                    return comparison
        return next((entry for entry in self._iter_displays() if entry.is_within), None)

    def iter_passed_results(self, benign: _Comparison) -> CheckResults:
        if not self.board.boxes:
            message = (
                "the board reports no box, and no reference box is certain to pass a threshold"
            )
            yield InconclusiveReason(message, NextCapture.OUTPUT, is_weak=True)
            return
        yield from self._iter_results(benign)
        yield _pass_network(benign.variation.decoding, self.board, is_exact=False)

    def iter_faults(self) -> CheckResults:
        """Name a fault only if the boxes are far beyond benign variation, and within it after."""
        nearest = min(self.benign, key=lambda comparison: comparison.distance)
        if min(entry.deviations.max() for entry in self.benign) < TOLERANCES.min_fault_deviation:
            return
        results = self._name_fault(nearest) if self.board.boxes else []
        if results := results or [*self.iter_unexplained()]:
            yield from results
            yield InconclusiveReason("boxes alone prove no cause", NextCapture.OUTPUT)

    def _name_fault(self, nearest: _Comparison) -> list[CheckResult]:
        decode_fault = min(self._iter_decode_faults(), key=lambda c: c.distance, default=None)
        input_fault = self._find_input_fault()
        results = list(self._iter_results(decode_fault) if decode_fault else self._fit_map(nearest))
        if input_fault and not (results and self._has_reference_scores(input_fault, nearest)):
            return list(self._iter_results(input_fault))
        return results

    def iter_unexplained(self) -> CheckResults:
        """Report boxes that no benign board gives. A decoding fault keeps the scores."""
        board, benign = self.board, self.benign
        if any(e.variation.has_only_wrong_classes(board, e.deviations) for e in benign):
            cause, text = catalogue.CLASS, "The coordinates and scores agree, but not the classes"
        elif not all(e.variation.is_gross(board, e.deviations) for e in benign):
            return
        elif board.boxes and any(e.variation.has_same_scores(board) for e in benign):
            cause, text = catalogue.UNEXPLAINED, "The scores agree, which favours the decoding"
        else:
            cause, text = INPUT_UNEXPLAINED, "The input is the likeliest stage, but any is possible"
        count = min(int((entry.deviations > 1).sum()) for entry in benign)
        symptom = f"{count} boxes are" if count > 1 else "a box is"
        symptom += " missing or beyond benign variation" if board.boxes else " missing"
        yield cause.create_finding(f"{symptom}{_ASSUMPTION}. {text}", False, VIEW, box_count=count)

    def _has_reference_scores(self, input_fault: _Comparison, benign: _Comparison) -> bool:
        """Return whether the scores favour an unchanged input. A decoding fault keeps them."""
        scores = benign.variation.read_board(self.board).scores
        errors = []
        for variation in (benign.variation, input_fault.variation):
            ranked = np.zeros((variation.runs.max(initial=0) + 1, len(scores)))
            for run, row in enumerate(ranked):
                top = variation.table.scores[variation.runs == run][: len(scores)]
                row[: len(top)] = top
            errors.append(np.abs(ranked.mean(axis=0) - np.sort(scores)[::-1]).mean())
        return not errors[1] < errors[0]

    def _iter_results(self, comparison: _Comparison) -> CheckResults:
        for entry in comparison.inputs:
            if entry.cause:
                message = entry.description + describe_assumption(self.replay.builder, entry)
                boxes = describe_board_boxes(len(self.board.boxes))
                view = self.replay.builder.create_view_target(
                    self.replay.build_input([entry.change])
                )
                message += f": replaying that approximates {boxes}{_ASSUMPTION}"
                yield entry.cause.create_finding(message, False, view)
            else:
                yield Remark(f"the board probably {entry.description}", entry.edits)
        decodings, hypotheses = (
            (comparison.decodings[0], comparison.variation.decoding),
            comparison.hypotheses,
        )
        explanation = BoxExplanation(*decodings, Agreement.SELECTED, hypotheses=hypotheses)
        yield from iter_explanation_results(explanation, self.board, is_exact=False)

    def _list_runs(self, inputs: Sequence[Hypothesis[InputChange]]) -> list[Run]:
        changes = [entry.change for entry in inputs]
        return [self.replay.run(changes), *self.replay.build_ensemble(changes).runs]

    def _decode_run(self, decoding: Decoding, run: Run) -> Decoding:
        outputs = tuple(replace(t, values=run[t.spec.key]) for t in decoding.outputs)
        return replace(decoding, outputs=outputs)

    def _compare(
        self,
        inputs: tuple[Hypothesis[InputChange], ...],
        decodings: Sequence[Decoding],
        hypotheses: tuple[BoxHypothesis, ...],
    ) -> _Comparison:
        changes = [hypothesis.change for hypothesis in hypotheses]
        variation = BoxVariation.from_runs([apply_changes(entry, changes) for entry in decodings])
        deviations = variation.measure_deviations(self.board)
        return _Comparison(inputs, decodings, hypotheses, variation, deviations)

    def _iter_comparisons(
        self, runs: Sequence[Run], inputs: tuple[Hypothesis[InputChange], ...]
    ) -> Iterator[_Comparison]:
        """Yield a comparison for each coordinate space and score formula."""
        builder = self.replay.builder
        fits = {k: v for entry in inputs for k, v in entry.edits.items() if not entry.cause}
        transform = builder.compute_transform([entry.change for entry in inputs])
        transform = self.context.board.input_transform or transform
        decodings = [self._decode_run(self.reference.edit(fits), run) for run in runs]
        formulas = [
            (h,) for h in catalogue.iter_benign_variants(decodings[0]) if h.group == "score"
        ]
        for space in box_search.list_coordinate_spaces(decodings[0], self.board, transform):
            mapped = [decoding.with_transform(space.transform) for decoding in decodings]
            yield from (self._compare(inputs, mapped, entry) for entry in [(), *formulas])

    def _compare_run(self, run: Run, inputs: tuple[Hypothesis[InputChange], ...] = ()) -> float:
        return min(comparison.distance for comparison in self._iter_comparisons([run], inputs))

    def _iter_displays(self) -> Iterator[_Comparison]:
        for entry in self.benign:
            decoding = entry.variation.decoding
            if decoding.transform or not box_search.is_display_allowed(decoding, self.board):
                continue
            size, fit = decoding.anchors.head.size, decoding.pipeline.input.fit
            estimates = list(iter_display_sizes(self._create_problem(entry.variation), size))
            for transform in box_search.list_display_transforms(decoding, estimates, [fit]):
                mapped = [run.with_transform(transform) for run in entry.decodings]
                yield self._compare(entry.inputs, mapped, entry.hypotheses)

    def _iter_decode_faults(self) -> Iterator[_Comparison]:
        """Yield the catalogued faults that one run suggests and all runs then confirm."""
        for entry in self.benign:
            first = entry.decodings[0]
            faults = catalogue.iter_decode_faults(first, self.board.space)
            for fault in (*faults, *catalogue.iter_selection_faults(first)):
                hypotheses = *entry.hypotheses, fault
                try:
                    screened = self._compare(entry.inputs, [first], hypotheses)
                except InspectorError:  # no head reads the changed outputs
                    continue
                if screened.distance < min(np.log1p(2), entry.distance + 0.5):
                    confirmed = self._compare(entry.inputs, entry.decodings, hypotheses)
                    if confirmed.is_within:
                        yield confirmed

    def _find_input_fault(self) -> _Comparison | None:
        faults = [entry for entry in self.inputs if entry.cause or entry.change.setting]
        has_scores = not np.isnan(self.benign[0].variation.read_board(self.board).scores).all()
        evidence_bits = len(self.board.boxes) * TOLERANCES.box_evidence_bits * (1 + has_scores)
        result = self.replay.search(self._compare_run, evidence_bits, 1.0, faults, 40)
        single = [entry for entry in result.candidates if len(entry.faults) == 1]
        if not single or single[0].score_bits > result.best_benign.score_bits:
            return None
        inputs = tuple(entry for entry in faults if entry in single[0].hypotheses)
        comparisons = self._iter_comparisons(self._list_runs(inputs), inputs)
        return next((comparison for comparison in comparisons if comparison.is_within), None)

    def _create_problem(
        self, variation: BoxVariation, board: BoardBoxes | None = None
    ) -> PairingProblem:
        board, table, decoding = board or self.board, variation.table, variation.decoding
        actual, tolerances = variation.read_board(board), variation.compute_tolerances(board)
        errors = np.nan_to_num(np.abs(actual.scores[:, None] - table.scores) / tolerances[:, 4])
        costs = 0.2 * (errors + actual.compare_classes(table) + 1 - table.scores)
        is_allowed = (errors <= 1) & (variation.min_scores > 0)
        size = decoding.transform.image_size if decoding.transform else decoding.anchors.head.size
        costs, grids = np.where(is_allowed, costs, np.inf), np.zeros(len(table), int)
        return PairingProblem(actual, table, costs, tolerances[:, :4], grids, decoding.bounds, size)

    def _fit_map(self, nearest: _Comparison) -> CheckResults:
        if np.mean(nearest.deviations[: len(self.board.boxes)] <= 1.2) >= 0.5:
            return  # many boxes agree, and a map would change them too
        fit_map = partial(fit_box_map, outlier_fraction=0.25)
        fits = [
            (box_map.cost + 0.3 * (len(entry.inputs) + len(entry.hypotheses)), box_map, entry)
            for entry in self.benign
            if (box_map := fit_map(self._create_problem(entry.variation)))
        ]
        if not fits:
            return
        _, box_map, entry = min(fits, key=lambda fit: fit[0])
        problem, decoding = self._create_problem(entry.variation), entry.variation.decoding
        for frame in filter(None, self.context.other_frames):
            has_same_size = frame.image and frame.image.size == decoding.image_size
            if frame.boxes and frame.boxes.boxes and has_same_size:
                changes = [hypothesis.change for hypothesis in entry.inputs]
                run = NetworkReplay(replace(self.context, frame=frame)).run(changes)
                variation = BoxVariation.from_runs([self._decode_run(decoding, run)])
                variation = replace(
                    variation, spreads=variation.spreads + entry.variation.spreads.mean(0)
                )
                problem = problem.append(self._create_problem(variation, frame.boxes))
        box_map = fit_map(problem) or box_map
        offsets, parameter_count = box_map.class_offsets, len(box_map.terms)
        parameter_count += 2 * (offsets != {0})
        if len(offsets) == 1 and 0 < parameter_count <= 2 * len(box_map.actual):
            yield create_map_finding(box_map, decoding, True, self.board, _ASSUMPTION)
