"""A captured input, or its checksum, against the source. The board's output plays no part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import log1p
from zlib import crc32

import numpy as np

from inspector.compare.tolerances import TOLERANCES
from inspector.core.formatting import format_count
from inspector.core.tensor import Array, Tensor
from inspector.diagnose.catalogue import inputs as catalogue
from inspector.diagnose.catalogue.fitted_inputs import find_smoothing_fault, fit_seeds
from inspector.diagnose.catalogue.inputs import InputHypothesis, list_input_hypotheses
from inspector.diagnose.catalogue.layers import MEMORY_OVERWRITE
from inspector.diagnose.context import CheckResult, CheckResults, DiagnosisContext
from inspector.diagnose.fits.input_residual import BLOCK_SIZE, InputResidual, sum_blocks
from inspector.diagnose.fits.inputs import measure_roughness
from inspector.diagnose.fits.memory import find_wrong_ranges
from inspector.diagnose.input_builder import InputBuilder, InputChange
from inspector.diagnose.messages import inputs as messages
from inspector.diagnose.messages.layers import format_ranges
from inspector.diagnose.result import Finding, InconclusiveReason, Remark, Stage, StageResult
from inspector.diagnose.search import COMMON_COST_BITS, search_hypotheses

_MAX_RUN_COUNT, _QUICK_RUN_COUNT = 400, 24
_MIN_VARIED_COUNT, _MIN_VALUE_COUNT = 48, 256  # fewer values can match a fault by chance
_BITS_PER_E_FOLD, _MISMATCH_FLOOR = 16, 0.5
_ASSUMPTION = "if this image is the frame that the board took"


@dataclass(frozen=True, eq=False)
class InputExplanation:
    """`hypotheses` replay the board's input, exactly if `is_exact`, and `results` report it."""

    results: Sequence[CheckResult]
    hypotheses: Sequence[InputHypothesis] = ()
    is_exact: bool = False

    @property
    def changes(self) -> list[InputChange]:
        return [hypothesis.change for hypothesis in self.hypotheses]


def explain_checksum(
    context: DiagnosisContext, builder: InputBuilder, checksum: int
) -> InputExplanation | None:
    def measure_distance(changes: Sequence[InputChange]) -> float:
        return float(crc32(builder.build_input(changes).tobytes()) != checksum)

    run_count = _MAX_RUN_COUNT if context.thorough else _QUICK_RUN_COUNT
    hypotheses = list_input_hypotheses(builder)
    best = search_hypotheses(
        hypotheses, measure_distance, 32, 1, run_count, context.progress, beam_width=4
    ).best
    if best.distance:
        return None
    values, evidence = builder.build_input(best.changes), "the checksum of its input"
    return _explain_exactly(builder, best.hypotheses, values, evidence)


def explain_without_source(builder: InputBuilder, tensor: Tensor) -> CheckResults:
    noun = builder.front_end.source_noun
    yield StageResult.create_unchecked(Stage.INPUT, f"Needs the {noun} that the board was given")
    if not (tensor.is_complete and min(builder.size) >= 2 * BLOCK_SIZE):
        return
    view = builder.create_view_target(tensor.values)
    pixels = builder.convert_to_pixels(tensor.values)
    if smoothing := find_smoothing_fault(pixels, list_input_hypotheses(builder)):
        fault, ratio = smoothing
        assert fault.cause
        message = (
            f"{fault.description}: undoing that makes the image {min(ratio, 99):.0f}× smoother"
        )
        yield fault.cause.create_finding(message, False, view)


def explain_input(
    context: DiagnosisContext, builder: InputBuilder, tensor: Tensor
) -> InputExplanation:
    """Try exact replay, then fits, and then describe what remains."""
    residual = InputResidual(builder, tensor)
    captured, has_image = residual.captured, builder.image is not None
    evidence = f"all {captured.size:,} input {'bytes' if captured.itemsize == 1 else 'values'}"
    if not residual.measure_error(()):
        return _explain_exactly(builder, (), tensor.values, evidence)
    if (count := np.count_nonzero(~np.isfinite(captured))) and has_image:
        message = f"{count:,} of the board's input values are NaN or infinite"
        return InputExplanation([catalogue.UNEXPLAINED.create_finding(message, False)])
    is_constant = (captured == captured[0]).all()
    if is_constant and not tensor.is_complete:
        detail = "The captured part of the input is constant, as a letterbox's padding is"
        return InputExplanation([StageResult.create_unchecked(Stage.INPUT, detail)])
    corner = -1 if tensor.is_complete else 0
    padding = int(residual.pixels[corner, corner, 0]) if has_image else None
    hypotheses = list_input_hypotheses(builder, padding)
    run_count = _MAX_RUN_COUNT if context.thorough else _QUICK_RUN_COUNT
    search = partial(search_hypotheses, max_run_count=run_count, progress=context.progress)
    is_informative = captured.size >= _MIN_VALUE_COUNT or (
        np.count_nonzero(captured != captured[0]) >= _MIN_VARIED_COUNT
    )
    options = [entry for entry in hypotheses if is_informative or not entry.cause]
    search_exactly = partial(
        search, measure_distance=residual.measure_error, evidence_bits=1000, noise_floor=0.01
    )
    result = search_exactly(e for e in options if not e.cause or e.cost_bits <= COMMON_COST_BITS)
    best, benign, is_related = result.best, result.best_benign, False
    chosen: Sequence[InputHypothesis] = () if is_constant else benign.hypotheses
    can_fit = has_image and not is_constant and captured.size >= _MIN_VARIED_COUNT
    if best.distance and can_fit and context.thorough:
        chosen, is_related = _search_approximately(context, residual, hypotheses, benign.hypotheses)
        causes = {entry.cause for entry in chosen}
        related = [e for e in options if not e.cause or e.cause in causes]
        if causes - {None} and not any(entry.change.is_copied for entry in chosen):
            best = search_exactly(related, seeds=[chosen]).best
    if not best.distance:
        return _explain_exactly(builder, best.hypotheses, tensor.values, evidence)
    results = list(_report_residual(context, residual, chosen, benign.distance, is_related))
    return InputExplanation(results, chosen)


def _explain_exactly(
    builder: InputBuilder, hypotheses: Sequence[InputHypothesis], values: Array, evidence: str
) -> InputExplanation:
    replay = messages.describe_replay(0, 0, evidence)
    # Several faults give a constant input, and so does a buffer that was never written.
    is_proven = bool((values != values.flat[0]).any())
    results = list(catalogue.report_hypotheses(builder, hypotheses, values, replay, is_proven))
    detail = f"The {builder.front_end.source_noun} gives {evidence}"
    return InputExplanation(
        [*results, StageResult.create_passed(Stage.INPUT, detail)], hypotheses, True
    )


def _compute_tolerance(residual: InputResidual, changes: Sequence[InputChange]) -> float:
    """Return the mismatch that benign variation can leave: more for fine detail or few rows."""
    valid, counts = residual.reshape_to_image(residual.valid), residual.block_counts
    detail = residual.compute_detail(changes).mean(where=valid)
    return TOLERANCES.input_mismatch_levels + float(detail / np.sqrt(counts[counts > 0].mean()))


def _search_approximately(
    context: DiagnosisContext,
    residual: InputResidual,
    hypotheses: Sequence[InputHypothesis],
    benign: Sequence[InputHypothesis],
) -> tuple[Sequence[InputHypothesis], bool]:
    """Return the hypotheses that the input supports, and whether it shows the image's scene."""
    benign_changes = [entry.change for entry in benign]
    benign_mismatch = residual.measure_mismatch(benign_changes)
    if benign_mismatch <= TOLERANCES.input_visible_levels:
        return benign, True
    seeds, is_related = fit_seeds(residual, hypotheses)
    # Under a gross fault, a wrong variant can be the nearest and would hide the fault.
    seeds += ([entry] for entry in hypotheses if entry.cost_bits <= COMMON_COST_BITS)
    result = search_hypotheses(
        (entry for entry in hypotheses if entry.cost_bits < 12),
        residual.measure_mismatch,
        _BITS_PER_E_FOLD * log1p(residual.measure_mismatch(()) / _MISMATCH_FLOOR),
        _MISMATCH_FLOOR,
        _MAX_RUN_COUNT,
        context.progress,
        seeds=[benign, *seeds],
    )
    best, alternative = result.best, result.best_benign
    support_bits = alternative.score_bits - best.score_bits
    remaining = best.distance / min(alternative.distance, benign_mismatch)
    is_close = best.distance <= _compute_tolerance(residual, benign_changes) or (
        remaining < 0.3 and residual.tensor.is_complete and (is_related or len(best.faults) == 1)
    )
    if is_close and not is_related:
        # Block means also agree for two kinds of noise, or for a blank replay and a dull input.
        valid = residual.reshape_to_image(residual.valid)
        actual, replayed = residual.pixels, residual.build_pixels(best.changes)
        error = np.abs(actual.astype(np.float32) - replayed).mean(where=valid)
        spread, replayed_spread = (np.std(pixels, where=valid) for pixels in (actual, replayed))
        is_close = bool(error < 0.6 * spread or (error < 8 and replayed_spread > 0.5 * spread))
    if support_bits >= TOLERANCES.min_support_bits and (
        is_close or (is_related and remaining < 0.5)
    ):
        return best.hypotheses, is_related
    return (
        benign if benign_mismatch < 1.2 * alternative.distance else alternative.hypotheses,
        is_related,
    )


def _report_residual(
    context: DiagnosisContext,
    residual: InputResidual,
    chosen: Sequence[InputHypothesis],
    benign_error: float,
    is_related: bool,
) -> CheckResults:
    builder, values = residual.builder, residual.tensor.values
    noun = builder.front_end.source_noun
    error = residual.measure_error([entry.change for entry in chosen])
    # `_find_damage` describes a constant region from the data, and not from a hypothesis.
    named = [
        entry for entry in chosen if entry.cause is not catalogue.PARTIAL or not entry.change.values
    ]
    changes, has_fault = [entry.change for entry in named], any(entry.cause for entry in named)
    undamaged = [entry.change for entry in chosen if entry.cause is not catalogue.PARTIAL]
    has_fill = len(named) < len(chosen)
    damage = (
        _find_damage(context, residual, undamaged, has_fill) if context.measures_noise else None
    )
    replay = messages.describe_replay(error or 0.01, benign_error, "")
    if damage and (damage.proven or all(e.cause in (None, catalogue.PARTIAL) for e in chosen)):
        yield damage
        return
    reported = [entry for entry in named if entry.cause or entry.change.setting]
    if has_fault:
        yield from catalogue.report_hypotheses(builder, reported, values, replay, False)
        yield from [damage] if damage and has_fill else ()
        return
    excess = _describe_excess(residual, [entry.change for entry in chosen]) if builder.image else ""
    if not excess and (builder.image or error <= 1):
        yield from catalogue.report_hypotheses(builder, reported, values, replay, False)
        detail = f"The board's input shows the same as the {noun}"
        yield StageResult.create_passed(Stage.INPUT, detail, is_exact=False)
        reason = "another resize filter or decoder" if builder.image else "rounding"
        yield Remark(
            f"The board's input is {error:.2g} LSB from the reference's on average, as {reason} "
            "would make it"
        )
        return
    is_scrambled = excess and residual.tensor.is_complete and _is_scrambled(residual, changes)
    if context.thorough and (is_related or is_scrambled):
        excess = "it is not a coherent image" if is_scrambled and not is_related else excess
        message = f"{_ASSUMPTION}, the board's input is wrong: {excess}"
        view = builder.create_view_target(values)
        yield catalogue.UNEXPLAINED.create_finding(message, False, view, mean_error_lsb=error)
        return
    yield StageResult.create_unchecked(Stage.INPUT, f"No known fault makes it from the {noun}")
    yield InconclusiveReason(
        f"the board's input differs from this {noun}, and no known fault fits",
        f"The very {noun} that the board took, or a known input.",
        is_primary=True,
    )


def _describe_excess(residual: InputResidual, changes: Sequence[InputChange]) -> str:
    """Return how the input differs by more than benign variation, or "" if it does not."""
    errors = np.abs(residual.pixels.astype(np.float32) - residual.build_pixels(changes))
    detail, valid = residual.compute_detail(changes), residual.reshape_to_image(residual.valid)
    allowed = 1.5 * sum_blocks(detail * valid) + TOLERANCES.input_outlier_levels * BLOCK_SIZE**2
    outliers = sum_blocks(errors) > allowed
    error = float(errors.mean(where=valid))
    text = f"it differs from the image by {error:.0f} levels on average"
    if 2 <= outliers.any(axis=2).sum() < outliers.size / 6:
        return f"{text}, mostly within {messages.describe_extent(outliers, BLOCK_SIZE)}"
    is_noisy = error > TOLERANCES.input_noise_levels + 1.25 * detail.mean(where=valid)
    is_biased = residual.measure_mismatch(changes) > _compute_tolerance(residual, changes)
    return text if is_noisy or is_biased else ""


def _is_scrambled(residual: InputResidual, changes: Sequence[InputChange]) -> bool:
    """Return whether the input is far rougher than an image, or is the image's values reordered."""
    actual, expected = residual.pixels, residual.build_pixels(changes)
    histogram_error = np.abs(np.sort(actual, None).astype(int) - np.sort(expected, None)).mean()
    is_rough = measure_roughness(actual) > TOLERANCES.input_max_roughness
    has_contrast = actual.std(axis=(0, 1)).max() > 24  # a dark frame is mostly sensor noise
    return bool(has_contrast and (is_rough or histogram_error < 1.5))


def _has_previous_frame_values(
    residual: InputResidual, changes: Sequence[InputChange], errors: Array, previous: Array
) -> bool:
    """Return whether the wrong values are those of `previous`, and others are new."""
    is_old = residual.tensor.values == previous
    if is_old.mean() > 0.98:  # a static scene repeats the errors of its resize filter too
        return False
    if errors[~is_old].max() <= 1:
        return bool(np.count_nonzero(errors > 1) > 64)
    is_wrong = errors > TOLERANCES.input_outlier_levels
    has_excess = residual.builder.image and _describe_excess(residual, changes)
    return bool(has_excess and is_wrong.sum() > 64 and is_old[is_wrong].mean() > 0.6)


def _find_damage(
    context: DiagnosisContext,
    residual: InputResidual,
    changes: Sequence[InputChange],
    has_fill: bool,
) -> Finding | None:
    """Return a finding if part of the buffer is constant or stale.

    `has_fill` says that the search found the image in all but the constant part.
    """
    builder, values = residual.builder, residual.tensor.values
    view = builder.create_view_target(values)
    errors = residual.compute_errors(builder.build_input(changes))
    is_wrong = errors > 1
    wrong_count, is_complete = int(is_wrong.sum()), residual.tensor.is_complete
    line_count = residual.count_stale_lines(errors) if is_complete and wrong_count >= 16 else 0
    previous = (builder.build_frame_input(frame, changes) for frame in context.previous_frames)
    is_previous = is_complete and any(
        old is not None and _has_previous_frame_values(residual, changes, errors, old)
        for old in previous
    )
    unwritten = residual.find_unwritten(changes) if builder.image else np.zeros(1, bool)
    run_count = np.count_nonzero(np.diff(unwritten.ravel().astype(int), prepend=0) > 0)
    # The second threshold ignores the errors of another resize filter.
    for mask in (is_wrong, errors > 48) if is_complete and not is_previous else ():
        ranges = find_wrong_ranges(values, mask.reshape(values.shape), max_count=2)
        # A range at either end of the buffer, or a long one, was never written.
        if ranges and all(
            entry.fill and entry.start and entry.end < values.nbytes and 8 <= entry.size <= 512
            for entry in ranges
        ):
            message = f"the input tensor was overwritten in {format_ranges(ranges)}"
            start, end = ranges[0].start, ranges[-1].end
            finding = MEMORY_OVERWRITE.create_finding(
                message, False, view, tensor="input", start=start, end=end
            )
            return replace(finding, stage=Stage.INPUT)
    if is_previous or (line_count and run_count != 1):
        lines = f"{format_count(line_count, 'cache line')} of 32 bytes"
        extent = lines if line_count else f"{wrong_count:,} values"
        message = (
            f"the board's input is right but for {extent}, where it holds "
            f"{'the previous frame' if is_previous else 'something else'}"
        )
        return catalogue.NOT_CLEANED.create_finding(
            message, is_previous, view, line_count=line_count
        )
    # What remains must be the image: another scene may be saturated or black in places.
    remainder = residual.valid & (residual.fill[1] == 0)
    shows_image = has_fill or not remainder.any() or np.median(errors[remainder]) <= 10
    if not (unwritten.any() and shows_image):
        return None
    count = int(unwritten.sum())
    extent = messages.describe_extent(residual.reshape_to_image(unwritten))
    message = (
        f"{count:,} of the input's {values.size:,} values, within {extent}, hold the constant "
        f"{residual.fill[0]:g} instead of the image, as if never written ({_ASSUMPTION})"
    )
    return catalogue.PARTIAL.create_finding(message, False, view, value_count=count)
