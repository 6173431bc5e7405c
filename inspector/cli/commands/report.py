from pathlib import Path
from typing import Any

import click

from inspector.cli import options
from inspector.cli.output import print_json, print_lines, show_progress_bar
from inspector.cli.output_paths import OUTPUT_FILE


@click.command("report")
@click.argument("captures", metavar="CAPTURE...", nargs=-1, required=True, type=options.FILE)
@click.option("--out", required=True, type=OUTPUT_FILE, help="The .html file to write.")
@click.option(
    "--photos", "with_images", is_flag=True, help="Include the camera image, and anyone in it."
)
@click.option(
    "--log", "with_log", is_flag=True, help="Include the board's log text, and any secret in it."
)
@click.option(
    "--frame", "frame_number", type=click.IntRange(1), help="Which frame, from 1; else the worst."
)
@options.model_option
@options.image_option
@options.add_setting_options
@options.add_capture_options
@options.json_option
def command(
    captures: tuple[Path, ...],
    out: Path,
    with_images: bool,
    with_log: bool,
    frame_number: int | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Write the verdict and its plots as one HTML page, for a bug tracker."""
    from inspector import decode_frame, diagnose_case
    from inspector.case.conversion import select_frame_index
    from inspector.core.files import write_bytes
    from inspector.report.html import render_html_report

    case = options.open_case_from_flags(captures, **flags)
    with show_progress_bar("Diagnosing") as progress:
        worst_frame = None
        if not (frame_number or case.frame_index) and len(case.inputs.captured_frames) > 1:
            worst_frame = diagnose_case(case, progress=progress)
            frame_number = worst_frame.frame_index + 1
        index = select_frame_index(case.inputs, frame_number or case.frame_index + 1)
        analysis = decode_frame(case, index, strict=False)
        page = render_html_report(
            analysis, with_images, progress, with_log=with_log, worst_frame=worst_frame
        )
        write_bytes(out, page.encode())
    if as_json:
        print_json({"out": str(out)})
    else:
        print_lines([f"Wrote {out}, {'with' if with_images else 'without'} the camera image."])
