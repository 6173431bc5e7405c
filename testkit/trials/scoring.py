"""Diagnoses a trial's files through the public API and scores the result."""

import shlex
import time
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path

import inspector
from testkit.trials.generator import Trial, list_trial_files, load_trial
from testkit.trials.network import load_network
from testkit.trials.splits import MODELS

_load_model = cache(inspector.load_model)


class Outcome(StrEnum):
    RIGHT = "right"
    UNDECIDED = "undecided"
    WRONG = "wrong"


@dataclass(frozen=True)
class TrialResult:
    directory: Path
    trial: Trial
    outcome: Outcome
    verdict: str
    """The diagnosis's verdict, or "error" if the product raised an exception."""
    summary: str
    cpu_seconds: float

    @property
    def is_missed_fault(self) -> bool:
        return self.trial.changes_detections and self.verdict == "healthy"

    @property
    def is_false_alarm(self) -> bool:
        return self.trial.group == "healthy" and self.verdict == "faulty"


def score_diagnosis(trial: Trial, verdict: str, findings) -> Outcome:
    if verdict not in ("healthy", "faulty"):
        return Outcome.UNDECIDED
    if trial.group == "healthy" or verdict == "healthy":
        is_right = trial.group == verdict
    elif trial.group == "unattributable":
        is_right = True
    elif trial.group == "catalogued":
        is_right = findings[0].cause == trial.fault and trial.layer in (None, findings[0].layer)
    else:
        stages = {str(findings[0].stage), trial.stage}
        is_right = len(stages) == 1 or stages == {"decode", "mapping"}
        if trial.stage == "output":  # The same bytes are the output of the model's last layer.
            outputs = load_network(MODELS[trial.model].path).outputs
            is_right |= findings[0].layer in [int(output.key[2:5]) for output in outputs]
    return Outcome.RIGHT if is_right else Outcome.WRONG


def run_trial(directory: Path) -> TrialResult:
    trial, (captures, model, profile) = load_trial(directory), list_trial_files(directory)
    start = time.process_time()
    try:
        case = inspector.open_case(*captures, model=_load_model(model), profile=profile)
        diagnosis = inspector.diagnose_case(case)
    except Exception as error:  # One crash must not lose the results of the other trials.
        outcome, verdict, summary = Outcome.WRONG, "error", repr(error)
    else:
        verdict = str(diagnosis.verdict)
        outcome = score_diagnosis(trial, verdict, diagnosis.findings)
        causes = [f"{finding.stage}/{finding.cause}" for finding in diagnosis.findings]
        summary = " ".join([*causes, diagnosis.headline])
    return TrialResult(directory, trial, outcome, verdict, summary, time.process_time() - start)


def format_command(directory: Path) -> str:
    captures, model, profile = list_trial_files(directory)
    arguments = ["inspector", "diagnose", *captures, "--model", model, "--profile", profile]
    return shlex.join(map(str, arguments))
