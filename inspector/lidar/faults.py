"""Diagnosis of LiDAR stages, which are bit-exact and have no weights."""

from inspector.compare.layers import compare_tensors
from inspector.compare.result import LayerStatus
from inspector.core.formatting import format_count
from inspector.core.verdict import Verdict
from inspector.diagnose.catalogue.layers import LIDAR_STAGE
from inspector.diagnose.context import CheckResults, DiagnosisContext
from inspector.diagnose.result import InconclusiveReason, Stage, StageResult, ViewTarget


def check_stages(context: DiagnosisContext) -> CheckResults:
    """Yield a finding for each stage whose output differs from the reference."""
    assert context.model
    rounding, tensors = context.pipeline.network.rounding, context.frame.tensors
    comparison = compare_tensors(context.model, tensors, None, rounding, context.progress)
    for layer in comparison.layers:
        if layer.status is LayerStatus.FAULTY:
            proven = layer.is_isolated and len(layer.candidate_layers) == 1
            yield LIDAR_STAGE.create_finding(layer.note, proven, ViewTarget("lidar"), layer.index)
    for stage in Stage:
        if stage not in (Stage.CAPTURE, Stage.LAYER):
            yield StageResult.create_unchecked(stage, "Does not apply to LiDAR stages")
    if comparison.verdict is Verdict.HEALTHY:
        count_text = format_count(comparison.passed_count, "LiDAR stage")
        yield StageResult.create_passed(Stage.LAYER, f"The reference reproduces {count_text}")
    elif comparison.verdict is Verdict.UNDECIDED:
        request = "The inputs and the result of every stage, from one sweep."
        yield InconclusiveReason(comparison.summary, request)
