"""Generates and diagnoses trials in worker processes."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from testkit.trials.generator import TrialPlan, generate_trial, plan_trials

TRIAL_COUNTS = {"calibration": (100, 280), "held-out": (300, 400)}
"""The numbers of healthy and of faulty trials."""


def map_in_processes(function: Callable, items: list, job_count: int) -> Iterator:
    if job_count == 1:
        yield from map(function, items)
        return
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(job_count, multiprocessing.get_context("spawn")) as executor:
        yield from executor.map(function, items)


def generate_split(split: str, seed: int, directory: Path, job_count: int) -> list[TrialPlan]:
    """Generate the trials that `directory` lacks. Return the plans that no drawn board shows."""
    plans = plan_trials(split, seed, *TRIAL_COUNTS[split])
    plans = [plan for plan in plans if not (directory / plan.name).exists()]
    successes = map_in_processes(partial(_generate_in, directory), plans, job_count)
    return [plan for plan, success in zip(plans, successes, strict=True) if not success]


def _generate_in(directory: Path, plan: TrialPlan) -> bool:
    return generate_trial(plan, directory / plan.name)


def list_trial_directories(directory: Path) -> list[Path]:
    return sorted(path.parent for path in directory.glob("*/trial.json"))
