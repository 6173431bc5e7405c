from pathlib import Path
from typing import Any

import click

from inspector.cli import options
from inspector.cli.budget import add_report_options, apply_table_flags, print_budget_report
from inspector.cli.output import show_progress_bar


@click.command("cost")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True, type=options.FILE)
@click.option("--ethos-u", metavar="TARGET", help="Compile with Vela, such as for ethos-u55-128.")
@click.option("--debug-db", type=options.FILE, help="The *_debug.xml of Vela's --enable-debug-db.")
@add_report_options
def command(
    ethos_u: str | None, debug_db: Path | None, show_all: bool, as_json: bool, **flags: Any
) -> None:
    """List a model's MACs, weights and arena, and the operators that an NPU leaves to the CPU.

    For a Vela file, list its NPU operations too. Exits with 1 above limits.arena, weights,
    multiply_adds or cpu_operators, or if a Vela file does not compute what its source does.
    """
    from inspector.budget.case_reports import compute_cost_report
    from inspector.core.errors import InspectorError

    case = apply_table_flags(options.open_case_from_flags(**flags), "memory", ethos_u=ethos_u)
    models = case.inputs.models
    has_two_forms = {"trained", "deployed"} <= models.keys() or case.inputs.deployment is not None
    if len(flags["models"]) > 1 + has_two_forms:
        raise InspectorError(
            case.inputs.rejection_message
            or "Give one model, or one with the form that Vela compiled; run this once for each."
        )
    with show_progress_bar("Running Vela") as progress:
        report = compute_cost_report(case.inputs, progress, debug_db)
    print_budget_report(report, as_json, show_all)
