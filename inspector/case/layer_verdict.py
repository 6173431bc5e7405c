"""Makes a frame's layer comparison consistent with what its diagnosis inferred."""

from inspector.case.analysis import Analysis
from inspector.compare.result import Comparison, LayerStatus
from inspector.core.verdict import Verdict
from inspector.diagnose.result import Diagnosis, Stage, StageResult, StageStatus


def apply_inferred_settings(analysis: Analysis, diagnosis: Diagnosis | None) -> Analysis:
    """Return an analysis for comparing layers, with the inferred preprocessing and rounding."""
    inferred = diagnosis.profile_edits if diagnosis else {}
    edits = {key: inferred[key] for key in inferred if key.startswith(("input.", "network."))}
    if not edits:
        return analysis
    return Analysis(analysis.case, analysis.frame, analysis.pipeline.edit(edits))


def find_overriding_pass(comparison: Comparison, diagnosis: Diagnosis | None) -> StageResult | None:
    """Return the diagnosis's result for the layers, if it passes them and `comparison` does not."""
    rows = diagnosis.stages if diagnosis and comparison.verdict is not Verdict.HEALTHY else ()
    return next((r for r in rows if r.stage is Stage.LAYER and r.status is StageStatus.OK), None)


def describe_layers(comparison: Comparison, diagnosis: Diagnosis | None) -> str:
    if row := find_overriding_pass(comparison, diagnosis):
        return (
            f"The layers passed. {row.detail} This view starts from the input that the settings "
            "give, so its differences come from the input."
        )
    return comparison.summary


def list_status_labels(comparison: Comparison, diagnosis: Diagnosis | None) -> list[str]:
    """Return each layer's status, or "verified" if only a later tensor or `diagnosis` passes it."""
    unverified_layers = set(comparison.unverified_layers)
    if (problem_index := comparison.first_problem_layer) is not None:
        # A saturated tensor can match although its inputs carry the fault.
        unverified_layers.update(range(problem_index, len(comparison.layers)))
    has_passed = find_overriding_pass(comparison, diagnosis) is not None

    def get_label(index: int, status: LayerStatus) -> str:
        if status.is_passed or not (has_passed or status is LayerStatus.MISSING):
            return status
        return "not captured" if index in unverified_layers and not has_passed else "verified"

    return [get_label(layer.index, layer.status) for layer in comparison.layers]
