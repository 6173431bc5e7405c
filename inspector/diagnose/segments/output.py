"""Symptoms in the output tensors that need no search: whether they hold this frame's result."""

import itertools
from collections.abc import Sequence

import numpy as np

from inspector.compare.metrics import compute_errors, estimate_lsb_size
from inspector.compare.noise import Run
from inspector.compare.tolerances import TOLERANCES
from inspector.core.errors import InspectorError
from inspector.core.frame import Frame, SourceImage
from inspector.core.tensor import Array, Tensor
from inspector.detect.anchors import Anchors
from inspector.diagnose.catalogue.boxes import OUTPUT_ORDER
from inspector.diagnose.catalogue.outputs import STALE, UNWRITTEN
from inspector.diagnose.context import DiagnosisContext
from inspector.diagnose.fits.network import is_dense, select_valid_values
from inspector.diagnose.result import Finding, Stage, StageResult, ViewTarget

FILL_BYTES = (0x00, 0x55, 0xFF, 0xAA, 0xA5, 0xCD)
_VIEW = ViewTarget("output")
_MIN_FILL_ERROR_LSB = 8.0  # on average, which is more than any rounding
_LONG_FILL_COUNT, _SHORT_FILL_COUNT = 16, 4  # equal values that are no coincidence


def check_outputs(context: DiagnosisContext, expected: Run | None) -> Finding | StageResult:
    """`expected` is the reference run of this frame, if there is one."""
    outputs = [tensor for tensor in context.outputs if select_valid_values(tensor).size]
    if not outputs:
        return StageResult.create_unchecked(Stage.OUTPUT, "No output tensor was captured")
    if expected and any(
        tensor.spec.key not in expected or expected[tensor.spec.key].dtype != tensor.spec.dtype
        for tensor in outputs
    ):
        expected = None
    return (
        _find_fill(context, outputs, expected)
        or _find_stale_output(context, outputs, expected)
        or (_find_exchanged_outputs(outputs, expected) if expected else None)
        or StageResult.create_passed(
            Stage.OUTPUT, "The output holds no fill byte, and is no earlier frame's"
        )
    )


def describe_score_symptom(context: DiagnosisContext) -> str:
    """Describe captured scores that are all 0 or exceed 1. Neither proves a fault by itself."""
    try:
        scores = Anchors.read(context.decodable_outputs, context.pipeline).scores
    except InspectorError:
        return ""
    scores = scores[np.isfinite(scores)]
    if not scores.size or 0 < scores.max() <= 1.05:
        return ""
    if scores.max() > 0:
        return (
            f"the output's scores reach {scores.max():.3g}, which is above 1: its scale, zero "
            "point or layout is not the stated one, or it holds logits"
        )
    return (
        f"all {scores.size:,} scores are at the zero point, as for an empty scene or a blank input"
    )


def _compute_errors(tensor: Tensor, values: Array) -> Array:
    errors = compute_errors(tensor.values, values, estimate_lsb_size(values))
    return np.abs(select_valid_values(tensor, errors))


def _get_bytes(values: Array) -> Array:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)


def _find_fill(
    context: DiagnosisContext, outputs: Sequence[Tensor], expected: Run | None
) -> Finding | None:
    arrays = [select_valid_values(tensor) for tensor in outputs]
    fills = [int(b[0]) if b.size > 1 and not np.ptp(b) else None for b in map(_get_bytes, arrays)]
    is_everywhere = len(set(fills)) == 1 and len(outputs) == len(context.outputs)
    for index, (tensor, values, fill) in enumerate(zip(outputs, arrays, fills, strict=True)):
        if fill is None:
            continue
        # Scores that are all zero are what an empty scene gives.
        is_minimum = values[0] == (0 if values.dtype.kind == "f" else np.iinfo(values.dtype).min)
        is_long, is_known = values.size >= _LONG_FILL_COUNT, fill in FILL_BYTES
        if expected:
            error = _compute_errors(tensor, expected[tensor.spec.key]).mean()
            is_fill = (is_known or is_long) and (is_everywhere or not is_minimum)
            is_fill &= error > _MIN_FILL_ERROR_LSB * (1 if is_long else 4)
        elif is_long:
            is_fill = is_everywhere or (is_known and not is_minimum)
            is_fill &= not is_minimum or (not fill and all(t.is_complete for t in outputs))
        else:
            is_fill = is_known and not is_minimum and values.size >= _SHORT_FILL_COUNT
            is_fill &= tensor.is_complete or fill not in (0x00, 0xFF)
        if is_fill and not is_long and "input" not in context.frame.tensors:
            # A classifier's equal probabilities are a result that another resize filter can give.
            is_real = tensor.spec.quantization or values.dtype.kind == "f"
            is_fill = not (is_real and abs(float(tensor.dequantize().sum()) - 1) < 0.05)
        if is_fill:
            name = "the output" if is_everywhere else f"output {index}"
            size = sum(array.nbytes for array in arrays) if is_everywhere else values.nbytes
            message = f"{name} was never written: all {size:,} bytes are 0x{fill:02X}"
            return UNWRITTEN.create_finding(message, bool(expected), _VIEW, fill_byte=fill)
    return None


def _find_stale_output(
    context: DiagnosisContext, outputs: Sequence[Tensor], expected: Run | None
) -> Finding | None:
    for frame in context.previous_frames:
        pairs = [(frame.tensors.get(tensor.spec.key), tensor) for tensor in outputs]
        if not all(old and _are_equal(old, new) for old, new in pairs):
            continue
        # A few scores can repeat by chance, so they must be ones that this input cannot give.
        is_proven = is_stale = is_dense(outputs)
        if expected:
            error = max(_compute_errors(t, expected[t.spec.key]).max() for t in outputs)
            is_stale = error > (0 if is_proven else TOLERANCES.min_decisive_error)
        if is_stale and _has_input_changed(frame, context.frame):
            name = f"that of {frame.name}" if frame.name else "an earlier frame's"
            message = f"the output is {name}, byte for byte, although the input changed"
            return STALE.create_finding(message, is_proven, _VIEW)
    return None


def _are_equal(first: Tensor, second: Tensor) -> bool:
    if first.values.shape != second.values.shape:
        return False
    masks = [tensor.valid for tensor in (first, second) if tensor.valid is not None]
    valid = np.logical_and.reduce(masks) if masks else np.True_
    return bool(valid.any() and (first.values == second.values).all(where=valid))


def _has_input_changed(old: Frame, new: Frame) -> bool:
    if "input" in old.tensors and "input" in new.tensors:
        return not _are_equal(old.tensors["input"], new.tensors["input"])
    if "input" in old.checksums and "input" in new.checksums:
        return old.checksums["input"] != new.checksums["input"]
    if old.source is None or new.source is None or old.source is new.source:
        return False
    if isinstance(old.source, SourceImage) and isinstance(new.source, SourceImage):
        return not np.array_equal(old.source.pixels, new.source.pixels)
    return old.source.name != new.source.name


def exchange_outputs(arrays: Sequence[Array], first: int, second: int) -> list[Array]:
    """Return what is read if two of the adjacent `arrays` are stored in exchanged order."""
    stored = list(map(_get_bytes, arrays))
    stored[first], stored[second] = stored[second], stored[first]
    parts = np.split(np.concatenate(stored), np.cumsum([array.nbytes for array in arrays])[:-1])
    return [p.copy().view(a.dtype).reshape(a.shape) for p, a in zip(parts, arrays, strict=True)]


def _find_exchanged_outputs(outputs: Sequence[Tensor], expected: Run) -> Finding | None:
    def measure_errors(arrays: Sequence[Array]) -> Array:
        return np.array([errors.sum() for errors in map(_compute_errors, outputs, arrays)])

    if not (1 < len(outputs) <= 12 and is_dense(outputs)):
        return None
    reference = [expected[tensor.spec.key] for tensor in outputs]
    errors = measure_errors(reference)
    for first, second in itertools.combinations(range(len(outputs) * bool(errors.any())), 2):
        remaining = measure_errors(exchange_outputs(reference, first, second))
        is_moved = remaining != errors
        if remaining[is_moved].sum() < 0.4 * errors[is_moved].sum():
            effect = "makes them fit the reference" if remaining.any() else "reproduces every byte"
            message = (
                f"outputs {first} and {second} are taken for one another: exchanging them {effect}"
            )
            return OUTPUT_ORDER.create_finding(message, not remaining.any(), _VIEW)
    return None
