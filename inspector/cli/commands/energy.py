from pathlib import Path
from typing import Any

import click

from inspector.cli import options
from inspector.cli.budget import (
    add_energy_options,
    add_report_options,
    open_energy_case,
    print_budget_report,
)


@click.command("energy")
@click.argument("recordings", metavar="[RECORDING]...", nargs=-1, type=options.FILE)
@add_energy_options
@options.model_option
@add_report_options
def command(recordings: tuple[Path, ...], show_all: bool, as_json: bool, **flags: Any) -> None:
    """Estimate the battery life of a camera that wakes on motion.

    A recording's phase times replace the estimates. Any parameter can be set, as in
    --set energy.npu_ma=150. Exits with 1 below limits.days.
    """
    from inspector.budget.case_reports import TimingCache, compute_energy_budget
    from inspector.core.errors import InspectorError

    inputs = open_energy_case(recordings, flags).inputs
    timings = TimingCache().read_timings(inputs)
    if inputs.get_files("capture") and not timings:
        raise InspectorError("The recording has no timings; have the board call probe_time.")
    print_budget_report(compute_energy_budget(inputs, timings)[1], as_json, show_all)
