from pathlib import Path
from typing import Any

import click

from inspector.cli import options
from inspector.cli.output import show_progress_bar
from inspector.cli.output_paths import OUTPUT_FILE


@click.command("emulate")
@click.argument("model", type=options.FILE)
@click.argument("source", metavar="INPUT", type=options.FILE)
@click.option("--out", type=OUTPUT_FILE, help="Save the input and every layer as an .npz.")
@click.option("--log", type=OUTPUT_FILE, help="Save the board's full output for this frame.")
@options.add_setting_options
@options.json_option
def command(
    model: Path, source: Path, out: Path | None, log: Path | None, as_json: bool, **flags: Any
) -> None:
    """Run a model on an emulated Cortex-M55, in QEMU.

    INPUT is an image, an audio clip or an input tensor.
    """
    from dataclasses import replace

    from inspector.case.analysis import Analysis, analyse_frame
    from inspector.case.conversion import save_layers, select_frame
    from inspector.case.emulation import emulate_frame
    from inspector.cli.frames import FramePrinter
    from inspector.core.files import write_bytes

    case = options.open_model_with_input(model, source, **flags)
    source_frame = select_frame(case.inputs, None)
    with show_progress_bar("Emulating") as progress:
        emulation = emulate_frame(
            Analysis(case, source_frame, case.pipeline), progress, bool(out or log)
        )
    if log:
        write_bytes(log, emulation.log)
    if out:
        save_layers({key: tensor.values for key, tensor in emulation.frame.tensors.items()}, out)
    printer = FramePrinter(as_json)
    frame = replace(emulation.frame, name=source_frame.name, source=source_frame.source)
    printer.add_frame(analyse_frame(case, frame))
    instruction_count, arena_bytes = emulation.instructions, emulation.arena_bytes
    printer.finish(
        {"instructions": instruction_count, "arena_bytes": arena_bytes},
        [f"{instruction_count:,} instructions (not cycles); arena {arena_bytes:,} bytes."],
    )
