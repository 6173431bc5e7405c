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
from inspector.cli.output import show_progress_bar


@click.command("send")
@click.argument("source", metavar="DIRECTORY", type=options.FILE)
@click.option("--below", "send_below", metavar="0..1", help="Send frames below this confidence.")
@click.option("--downlink", help="uhf or s-band, if frames are not sent over --link.")
@click.option("--labels", type=options.FILE, help="A COCO file, or a directory of YOLO .txt files.")
@add_energy_options
@options.model_option
@add_report_options
def command(source: Path, labels: Path | None, show_all: bool, as_json: bool, **flags: Any) -> None:
    """Estimate the effect of sending only the frames with low confidence.

    DIRECTORY holds images or captures; it may also be one long recording. Exits with 1 above
    limits.sent_percent or below limits.days, and with 3 if a frame is unusable or has no capture.
    """
    from inspector.budget.case_reports import TimingCache, compute_energy_budget, get_limits
    from inspector.budget.energy.confidence import compute_confidences
    from inspector.budget.energy.sending import build_sending_report
    from inspector.evaluate.dataset import DatasetDirectory

    dataset = DatasetDirectory.open(source) if source.is_dir() else None
    case = open_energy_case([] if dataset else [source], flags)
    if dataset:
        case = dataset.apply_setting_files(case)
        labels = labels or next(iter(dataset.label_paths), None)
    limits = get_limits(case.inputs)
    energy, _ = compute_energy_budget(case.inputs, TimingCache().read_timings(case.inputs))
    with show_progress_bar("Running frames") as progress:
        confidences = compute_confidences(case, dataset, labels, progress)
    print_budget_report(build_sending_report(confidences, energy, limits), as_json, show_all)
