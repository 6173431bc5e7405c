from pathlib import Path
from typing import Any

import click

from inspector.cli import options
from inspector.cli.output import show_progress_bar
from inspector.cli.output_paths import OUTPUT_FILE


@click.command("decode")
@click.argument("captures", metavar="CAPTURE...", nargs=-1, required=True, type=options.FILE)
@options.model_option
@options.image_option
@options.add_setting_options
@options.add_capture_options
@click.option("--png", type=OUTPUT_FILE, help="Draw the boxes; several frames are numbered.")
@options.json_option
def command(captures: tuple[Path, ...], png: Path | None, as_json: bool, **flags: Any) -> None:
    """Decode a captured output tensor to boxes."""
    from inspector import decode_frame
    from inspector.cli.frames import FramePrinter

    case = options.open_case_from_flags(captures, **flags)
    frame_count = case.inputs.frame_count
    printer = FramePrinter(as_json, png, frame_count)
    printer.check_png_paths(case)
    with show_progress_bar("Decoding") as progress:
        for index in range(frame_count):
            printer.add_frame(decode_frame(case, index, strict=False))
            if as_json:
                progress(index, frame_count, "")
    printer.require_result()
    printer.finish()
