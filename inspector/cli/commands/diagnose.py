import sys
from pathlib import Path
from typing import Any

import click

from inspector.cli import options
from inspector.cli.output import get_exit_status, print_json, print_lines, show_progress_bar
from inspector.cli.output_paths import OUTPUT_FILE


@click.command("diagnose")
@click.argument("captures", metavar="CAPTURE...", nargs=-1, required=True, type=options.FILE)
@options.model_option
@options.image_option
@click.option(
    "--frame", "frame_number", type=click.IntRange(1), help="Only this frame, counted from 1."
)
@click.option(
    "--save-profile",
    "profile_path",
    type=OUTPUT_FILE,
    help="Write the profile, with the settings that the diagnosis inferred.",
)
@options.rounding_option
@options.add_setting_options
@options.add_capture_options
@options.json_option
def command(
    captures: tuple[Path, ...],
    frame_number: int | None,
    profile_path: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Find the cause of a board's wrong result, or verify that it is correct."""
    from inspector import diagnose_case
    from inspector.case.conversion import select_frame_index
    from inspector.core.files import write_bytes

    case = options.open_case_from_flags(captures, **flags)
    index = select_frame_index(case.inputs, frame_number) if frame_number else None
    with show_progress_bar("Diagnosing") as progress:
        diagnosis = diagnose_case(case, index, progress=progress)
    if profile_path:
        profile = case.with_settings(diagnosis.profile_edits).to_profile()
        write_bytes(profile_path, profile.to_toml().encode())
    frame_number, frame_count = diagnosis.frame_index + 1, case.inputs.frame_count
    if as_json:
        print_json(diagnosis.to_json() | {"frame": frame_number, "frame_count": frame_count})
    else:
        heading = [f"Frame {frame_number} of {frame_count}."] if frame_count > 1 else []
        print_lines([*heading, *diagnosis.format_text().splitlines()])
    sys.exit(get_exit_status(diagnosis.verdict))
