"""Generate a split of the diagnosis benchmark, or diagnose its trials and print each miss."""

import argparse
from fnmatch import fnmatch
from pathlib import Path

from testkit.trials.generator import load_trial
from testkit.trials.report import format_miss, summarize_results
from testkit.trials.runner import generate_split, list_trial_directories, map_in_processes
from testkit.trials.scoring import Outcome, run_trial
from testkit.trials.splits import SPLITS

_FILTERS = ("group", "level", "stage", "fault", "model")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m testkit.trials", description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--generate", choices=SPLITS, help="write this split to the directory")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    for name in _FILTERS:
        parser.add_argument(f"--{name}", default="*", help="comma-separated glob patterns")
    parser.add_argument("--count", type=int, help="the maximum number of trials to diagnose")
    parser.add_argument("--quiet", action="store_true", help="print only the figures")
    arguments = parser.parse_args()
    if arguments.generate:
        for plan in generate_split(
            arguments.generate, arguments.seed, arguments.directory, arguments.jobs
        ):
            print(f"Not generated, because the fault changed nothing on any board: {plan.name}")
        return

    def matches_filters(directory: Path) -> bool:
        trial = load_trial(directory)
        return all(
            any(fnmatch(getattr(trial, name), p) for p in getattr(arguments, name).split(","))
            for name in _FILTERS
        )

    directories = list(filter(matches_filters, list_trial_directories(arguments.directory)))
    if not directories:
        parser.error(f"no trial in {arguments.directory} matches the filters")
    results = []
    for result in map_in_processes(run_trial, directories[: arguments.count], arguments.jobs):
        results.append(result)
        if result.outcome is not Outcome.RIGHT and not arguments.quiet:
            print(format_miss(result), flush=True)
    for description, value in summarize_results(results):
        print(f"{description}: {value}")
    print(f"{len(results)} trials, {sum(result.cpu_seconds for result in results):.0f} s of CPU")


if __name__ == "__main__":
    main()
