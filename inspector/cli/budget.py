"""The options, output and exit status that the budget commands share."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from inspector.cli import options
from inspector.cli.output import EXIT_FAULT, EXIT_UNDECIDED, print_json, print_lines

if TYPE_CHECKING:
    from inspector.budget.report import BudgetReport
    from inspector.case.case import Case

_DEFAULT_ROW_COUNT = 21
_ENERGY_FLAGS = ("link", "events", "cells", "temperature", "sleep", "send_below", "downlink")

clock_option = click.option("--clock", metavar="MHZ", help="The clock, to convert counts to time.")


def add_report_options(function: options.F) -> options.F:
    all_option = click.option("--all", "show_all", is_flag=True, help="Print every row.")
    return options.add_setting_options(all_option(options.json_option(function)))


def add_energy_options(function: options.F) -> options.F:
    for option in (
        clock_option,
        click.option("--sleep", help="standby (the default) or stop."),
        click.option(
            "--temperature", metavar="C", help="The cell and chip temperature; 20 by default."
        ),
        click.option("--cells", metavar="N", help="The number of parallel cells; 1 by default."),
        click.option("--events", metavar="N", help="Events per day; 50 by default."),
        click.option("--link", help="lora (the default), lte or wifi."),
    ):
        function = option(function)
    return function


def open_energy_case(files: Iterable[Path], flags: dict[str, Any]) -> "Case":
    energy, clock = {key: flags.pop(key, None) for key in _ENERGY_FLAGS}, flags.pop("clock")
    case = apply_table_flags(
        options.open_case_from_flags(files, **flags), "limits", clock_mhz=clock
    )
    return apply_table_flags(case, "energy", **energy)


def apply_table_flags(case: "Case", table_name: str, **flags: Any) -> "Case":
    """Override keys of the profile table `table_name` with the `flags` that are not None."""
    from inspector.budget.settings import with_settings

    values = {key: value for key, value in flags.items() if value is not None}
    return replace(case, inputs=with_settings(case.inputs, table_name, values)) if values else case


def print_budget_report(report: "BudgetReport", as_json: bool, show_all: bool) -> None:
    if as_json:
        print_json(report.to_json())
    else:
        print_lines(report.format_lines(None if show_all else _DEFAULT_ROW_COUNT))
    if report.failures or report.undecided:
        sys.exit(EXIT_FAULT if report.failures else EXIT_UNDECIDED)
