from pathlib import Path
from typing import Any

import click

from inspector.cli import options
from inspector.cli.output import show_progress_bar
from inspector.cli.output_paths import OUTPUT_FILE


@click.command("simulate")
@click.argument("model", type=options.FILE)
@click.argument("source", metavar="INPUT", type=options.FILE)
@click.option("--out", type=OUTPUT_FILE, help="Save the input and every layer as an .npz.")
@options.rounding_option
@options.add_setting_options
@click.option("--png", type=OUTPUT_FILE, help="Draw the boxes.")
@options.json_option
def command(
    model: Path, source: Path, out: Path | None, png: Path | None, as_json: bool, **flags: Any
) -> None:
    """Run a model in the simulator, exactly as TensorFlow Lite Micro would.

    INPUT is an image, an audio clip or an input tensor.
    """
    from inspector import decode_frame
    from inspector.case.conversion import save_layers
    from inspector.cli.frames import FramePrinter
    from inspector.core.errors import InspectorError

    case = options.open_model_with_input(model, source, **flags)
    frame_count = case.inputs.frame_count
    if out and frame_count > 1:
        raise InspectorError(
            f"{source.name} holds {frame_count:,} inputs and --out takes one; give one."
        )
    printer = FramePrinter(as_json, png, frame_count)
    printer.check_png_paths(case)
    with show_progress_bar("Simulating") as progress:
        for index in range(frame_count):
            analysis = decode_frame(case, index, strict=False, progress=progress)
            if out or not analysis.outputs:
                layers = analysis.simulate_layers()  # raises if the model cannot be run
                if out:
                    save_layers({**layers, **analysis.simulate_npu_operations()}, out)
            printer.add_frame(analysis)
    if not out:  # the layers are a result even where no head fits
        printer.require_result()
    printer.finish()
