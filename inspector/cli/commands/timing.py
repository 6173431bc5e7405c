from pathlib import Path
from typing import Any

import click

from inspector.cli import options
from inspector.cli.budget import (
    add_report_options,
    apply_table_flags,
    clock_option,
    print_budget_report,
)
from inspector.cli.output import show_progress_bar


@click.command("timing")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=options.FILE)
@click.option("--deadline", metavar="MS", help="Exit with 1 if a frame takes longer.")
@clock_option
@options.model_option
@add_report_options
def command(
    files: tuple[Path, ...],
    deadline: str | None,
    clock: str | None,
    show_all: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Show frame and layer times against a deadline, with percentiles and jitter.

    FILE is a board's recording; or give a model and images, which are run in QEMU. Exits with 1
    above limits.frame_ms or frame_count, and with 3 if the deadline needs a clock.
    """
    from inspector.budget.case_reports import TimingCache, compute_time_budget, emulate_timings
    from inspector.case.analysis import Analysis

    case = options.open_case_from_flags(files, **flags)
    case = apply_table_flags(case, "limits", frame_ms=deadline, clock_mhz=clock)
    inputs = case.inputs
    with show_progress_bar("Timing") as progress:
        timings = TimingCache().read_timings(inputs, progress)
        if inputs.model and not inputs.get_files("capture"):
            for frame in map(inputs.get_frame, range(inputs.frame_count)):
                timings += emulate_timings(Analysis(case, frame, case.pipeline), progress)
    print_budget_report(compute_time_budget(inputs, timings)[1], as_json, show_all)
