from pathlib import Path
from typing import Any

import click

from inspector.cli import options
from inspector.cli.output import print_json, print_lines
from inspector.cli.output_paths import OUTPUT_FILE


@click.command("convert")
@click.argument("captures", metavar="CAPTURE...", nargs=-1, required=True, type=options.FILE)
@click.option("--out", required=True, type=OUTPUT_FILE, help="A .npy, .npz, .bin or .png file.")
@click.option(
    "--frame", "frame_number", type=click.IntRange(1), help="Which frame, counted from 1."
)
@options.model_option
@options.add_setting_options
@options.add_capture_options
@options.json_option
def command(
    captures: tuple[Path, ...], out: Path, frame_number: int | None, as_json: bool, **flags: Any
) -> None:
    """Save a capture in any format as the tensor's quantized values, in its shape."""
    from inspector.case.conversion import save_frame, select_frame

    frame = select_frame(options.open_case_from_flags(captures, **flags).inputs, frame_number)
    saved_specs = save_frame(frame, out)
    if as_json:
        tensors = [
            {"key": spec.key, "shape": spec.shape, "dtype": spec.dtype.name} for spec in saved_specs
        ]
        print_json({"out": str(out), "tensors": tensors, "notes": frame.note_messages})
    else:
        description = (
            ", ".join(f"{spec.key} {spec.describe()}" for spec in saved_specs) or "the image"
        )
        print_lines(
            [f"Wrote {description} to {out}.", *(f"Note: {note}" for note in frame.note_messages)]
        )
