"""Turns trial results into the benchmark's figures."""

from collections import Counter
from collections.abc import Iterator

from testkit.trials.board import Level
from testkit.trials.generator import GROUPS
from testkit.trials.scoring import Outcome, TrialResult, format_command

_GROUP_TITLES = {
    "unlisted": "Unlisted faults, at the right stage",
    "catalogued": "Catalogued faults, named first",
    "healthy": "Healthy boards, called healthy",
    "unattributable": "Faults below their level, called faulty",
}


def summarize_results(results: list[TrialResult]) -> Iterator[tuple[str, str]]:
    """Yield the description and the value of each figure."""
    subtle = [result for result in results if result.trial.is_within_healthy_range]
    distinct = [result for result in results if not result.trial.is_within_healthy_range]
    for group in GROUPS:
        in_group = [result for result in distinct if result.trial.group == group]
        for level in [*(level.name.lower() for level in Level), "all"]:
            if rows := [result for result in in_group if level in ("all", result.trial.level)]:
                yield f"{_GROUP_TITLES[group]}: {level}", _format_outcomes(rows)
    if subtle:
        yield (
            "Faults within the range of healthy boards, not counted above",
            _format_outcomes(subtle),
        )
    healthy = [result for result in results if result.trial.group == "healthy"]
    yield "False alarms", f"{sum(result.is_false_alarm for result in healthy)} of {len(healthy)}"
    for title, rows in (("outside", distinct), ("within", subtle)):
        missed_count = sum(result.is_missed_fault for result in rows)
        total = sum(result.trial.changes_detections for result in rows)
        yield (
            f"Faults that change the detections, called healthy: {title} the healthy range",
            f"{missed_count} of {total}",
        )
    yield "Exceptions, counted as wrong", str(sum(result.verdict == "error" for result in results))


def _format_outcomes(results: list[TrialResult]) -> str:
    counts = Counter(result.outcome for result in results)
    return (
        f"{counts[Outcome.RIGHT]} of {len(results)} right "
        f"({counts[Outcome.RIGHT] / len(results):.0%}), "
        f"{counts[Outcome.UNDECIDED]} undecided, {counts[Outcome.WRONG]} wrong"
    )


def format_miss(result: TrialResult) -> str:
    trial = result.trial
    flags = {
        "FALSE ALARM": result.is_false_alarm,
        "CHANGES DETECTIONS": result.is_missed_fault,
        "within the healthy range": trial.is_within_healthy_range,
        f"layer {trial.layer}": trial.layer is not None,
    }
    facts = [trial.group, trial.stage, trial.model, *(flag for flag in flags if flags[flag])]
    return (
        f"{result.outcome.upper()} {result.directory} ({', '.join(filter(None, facts))})\n"
        f"  board: {trial.board}\n  {result.verdict}: {result.summary}\n"
        f"  {format_command(result.directory)}"
    )
