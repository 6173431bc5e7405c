"""The model: whether the board holds the open one, and faults of its export."""

from dataclasses import replace

import numpy as np

from inspector.compare.tolerances import TOLERANCES
from inspector.core.errors import InspectorError
from inspector.core.formatting import format_count
from inspector.core.notes import NoteKind
from inspector.detect.anchors import Anchors
from inspector.detect.head import AnchorGroup, FieldColumns, compute_real_range
from inspector.diagnose.catalogue.capture import (
    MODEL_INVALID,
    MODEL_MISMATCH,
    SCORE_CAPPED,
    SHARED_SCALE,
)
from inspector.diagnose.context import CheckResults, DiagnosisContext
from inspector.diagnose.messages import model as messages
from inspector.diagnose.result import Remark, Stage, StageResult, ViewTarget

_OUTPUT_VIEW = ViewTarget("output")


def check_model_identity(context: DiagnosisContext) -> CheckResults:
    frame, model = context.frame, context.model
    mismatches = [note for note in frame.notes if note.kind is NoteKind.LAYER_MISMATCH]
    yield from (Remark(note.message) for note in mismatches[:1])
    if model and len(mismatches) >= max(3, len(frame.tensors)):
        message = (
            f"the dump seems to come from another model: {len(mismatches)} of its layers do not "
            f"have the shapes of {model.name}"
        )
        yield MODEL_MISMATCH.create_finding(message, False, ViewTarget("layers"))
    elif mismatches[1:]:
        yield Remark(f"{format_count(len(mismatches) - 1, 'more layer')} had to be ignored too")


def check_runtime_error(context: DiagnosisContext) -> CheckResults:
    """A correct result shows that the logged error belongs to an earlier run."""
    if (error := context.runtime_error) is None:
        return
    message, fix = messages.describe_runtime_error(error)
    if context.has_passed(Stage.LAYER):
        yield Remark(f"{message}, but not for this frame")
    else:
        parameters = {"line": error.line_number, **error.values}
        yield replace(MODEL_INVALID.create_finding(message, True), fix=fix, parameters=parameters)


def check_quantization(context: DiagnosisContext) -> CheckResults:
    """Find the faults of the export that the outputs' quantization shows by itself."""
    if not context.decodable_outputs:
        return
    try:
        anchors = Anchors.read(context.decodable_outputs, context.pipeline)
    except InspectorError:  # the boxes segment reports an unknown head
        return
    groups = [group for group in anchors.head.groups if _list_score_columns(anchors, group)]
    if not groups:
        yield StageResult.create_passed(Stage.MODEL, "The scores are not quantized")
        return
    results = list(_check_shared_scale(anchors, groups[0]))
    yield from results
    caps = [
        min(_compute_score_cap(anchors, columns) for columns in _list_score_columns(anchors, group))
        for group in groups
    ]
    (lowest_cap, _), (highest_cap, zero_point) = min(caps), max(caps)
    if highest_cap <= TOLERANCES.max_capped_score and not results:
        message = messages.describe_score_cap(highest_cap, zero_point)
        yield SCORE_CAPPED.create_finding(message, True, _OUTPUT_VIEW, max_score=highest_cap)
    elif lowest_cap <= max(TOLERANCES.max_capped_score, context.pipeline.postprocess.conf):
        yield Remark(f"On one of the model's grids, no score can exceed {lowest_cap:.2f}")
    yield StageResult.create_passed(Stage.MODEL, "The output's quantization suits the scores")


def _list_score_columns(anchors: Anchors, group: AnchorGroup) -> list[FieldColumns]:
    """Return the quantized fields that a score is computed from."""
    uses_classes = anchors.score_rule != "objectness" and not anchors.head.class_softmax
    fields = (anchors.score_rule != "class" and group.objectness, uses_classes and group.classes)
    return [field for field in fields if field and anchors.outputs[field.output].spec.quantization]


def _compute_score_cap(anchors: Anchors, columns: FieldColumns) -> tuple[float, int]:
    """Return the score of the highest quantized value, and the zero point."""
    spec = anchors.outputs[columns.output].spec
    real_range = compute_real_range(spec)
    assert real_range and spec.quantization
    score = np.array(real_range[1])
    with np.errstate(all="ignore"):
        for _ in range(anchors.sigmoid_count):
            score = anchors.arithmetic.sigmoid(score)
    return float(score) / anchors.settings.score_max, spec.quantization.zero_point


def _check_shared_scale(anchors: Anchors, group: AnchorGroup) -> CheckResults:
    columns = _list_score_columns(anchors, group)[0]
    tensor, score_max = anchors.outputs[columns.output], anchors.settings.score_max
    assert tensor.spec.quantization
    scale = tensor.spec.quantization.scale
    step = scale / score_max
    box_columns = [box for box in group.box if box.output == columns.output]
    has_class_index = bool(group.class_index and group.class_index.output == columns.output)
    is_coarse = step * TOLERANCES.min_score_level_count >= 1
    if anchors.sigmoid_count or not is_coarse or not (box_columns or has_class_index):
        return
    values = tensor.dequantize()
    highest_score = float(np.nanmax(columns.extract(values)))
    if score_max == 1 and highest_score > 1 + 2 * step:
        if highest_score <= 100 + step:
            yield Remark("The scores seem to range from 0 to 100; set head.score_max = 100")
        return
    has_pixel_boxes = any(np.nanmax(box.extract(values)) > 2 + scale for box in box_columns)
    level_count = int(1 / step + 0.5)
    is_class_index = has_class_index and not has_pixel_boxes
    message = messages.describe_shared_scale(scale, level_count, is_class_index)
    yield SHARED_SCALE.create_finding(message, True, _OUTPUT_VIEW, scale=scale, levels=level_count)
