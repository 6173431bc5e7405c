"""The word, icon and colour of each verdict and stage status."""

from dataclasses import dataclass

from inspector.core.verdict import Verdict
from inspector.diagnose.result import Diagnosis, Stage, StageStatus

STAGE_TITLES = {stage: stage.capitalize() for stage in Stage} | {
    Stage.LAYER: "Layers",
    Stage.NMS: "NMS",
}


@dataclass(frozen=True)
class StatusAppearance:
    word: str
    icon: str
    colour_role: str


UNCHECKED = StatusAppearance("unchecked", "minus-circle-outline", "plain")
CHECKING = StatusAppearance("checking", "progress-clock", "plain")


def get_stage_appearance(diagnosis: Diagnosis, stage: Stage) -> StatusAppearance:
    (result,) = (row for row in diagnosis.stages if row.stage is stage)
    if result.status is StageStatus.UNCHECKED:
        return UNCHECKED
    if result.status is StageStatus.FAULTY:
        return StatusAppearance("fault", "close-circle", "bad")
    if result.is_exact:
        return StatusAppearance("passed", "check-circle", "good")
    return StatusAppearance("likely OK", "check-circle-outline", "good")


def get_verdict_appearance(diagnosis: Diagnosis) -> StatusAppearance:
    if diagnosis.findings:
        stage_title = STAGE_TITLES[diagnosis.findings[0].stage]
        return StatusAppearance(f"Fault in {stage_title}", "close-circle", "bad")
    if diagnosis.verdict is Verdict.HEALTHY:
        return StatusAppearance("Healthy", "check-circle", "good")
    return StatusAppearance("Undecided", "help-circle", "unsure")


def describe_basis(diagnosis: Diagnosis) -> str:
    """Return whether the verdict rests on exact replay or on a statistical test."""
    if diagnosis.verdict is Verdict.UNDECIDED:
        return "needs more data"
    basis = "exact" if diagnosis.is_exact else "statistical"
    return f"{diagnosis.label.lower()}, {basis}" if diagnosis.findings else basis
