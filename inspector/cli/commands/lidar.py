import sys
from pathlib import Path

import click

from inspector.cli import options
from inspector.cli.output import get_exit_status, print_json, print_lines, show_progress_bar
from inspector.cli.output_paths import OUTPUT_DIRECTORY


@click.command("lidar")
@click.argument("profile", type=options.FILE)
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=options.FILE)
@click.option("--out", type=OUTPUT_DIRECTORY, help="A directory for the raw reference tensors.")
@click.option(
    "--frame", "frame_number", type=click.IntRange(1), help="Which frame, counted from 1."
)
@options.json_option
def command(
    profile: Path,
    files: tuple[Path, ...],
    out: Path | None,
    frame_number: int | None,
    as_json: bool,
) -> None:
    """Run the LiDAR stages of a profile, and compare a board's dumps of them.

    The files are a sweep, and dumps named after their tensors.
    """
    from inspector.case.analysis import Analysis
    from inspector.case.conversion import select_frame
    from inspector.case.layer_comparison import compare_frame_layers
    from inspector.core.errors import InspectorError
    from inspector.lidar.analysis import (
        analyse_stages,
        check_reference_directory,
        format_stages,
        save_references,
        serialize_stages,
    )

    case = options.open_case_from_flags(files, profile=profile)
    if case.inputs.stage_graph is None:
        raise InspectorError(f"{profile.name} has no [lidar] table; add one for each stage.")
    if out:
        check_reference_directory(out)
    frame = select_frame(case.inputs, frame_number)
    with show_progress_bar("Computing") as progress:
        stages = analyse_stages(
            compare_frame_layers(Analysis(case, frame, case.pipeline), progress), frame
        )
    if out:
        save_references(stages, out)
    notes = (*frame.losses, *frame.note_messages)
    if as_json:
        print_json(serialize_stages(stages) | {"notes": notes})
    else:
        print_lines([*format_stages(stages), *(f"Note: {note}" for note in notes)])
    comparison = stages.comparison
    is_reference_only = comparison.replayed and comparison.counts.keys() == {"missing"}
    sys.exit(
        0
        if is_reference_only and not comparison.capture_defects
        else get_exit_status(comparison.verdict)
    )
