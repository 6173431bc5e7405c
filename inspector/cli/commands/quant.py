from pathlib import Path
from typing import Any

import click

from inspector.cli import options
from inspector.cli.budget import add_report_options, print_budget_report
from inspector.cli.output import show_progress_bar


@click.command("quant")
@click.argument("model", type=options.FILE)
@click.argument("float_model", metavar="FLOAT_MODEL", type=options.FILE)
@click.argument("source", metavar="INPUT", type=options.FILE)
@options.rounding_option
@add_report_options
def command(
    model: Path, float_model: Path, source: Path, show_all: bool, as_json: bool, **flags: Any
) -> None:
    """Measure each int8 layer's error against the float model, and its effect on the result.

    Exits with 1 if a layer's local error is above limits.error_steps.
    """
    from dataclasses import replace

    from inspector.budget.case_reports import compute_quantization_budget
    from inspector.case.analysis import Analysis
    from inspector.case.conversion import select_frame
    from inspector.case.input_file import load_input_file

    case = options.open_model_with_input(model, source, **flags)
    files = (*case.inputs.files, load_input_file(float_model, "model"))
    case = replace(case, inputs=replace(case.inputs, files=files))
    analysis = Analysis(case, select_frame(case.inputs, None), case.pipeline)
    with show_progress_bar("Comparing layers") as progress:
        _, report = compute_quantization_budget(analysis, progress)
    print_budget_report(report, as_json, show_all)
