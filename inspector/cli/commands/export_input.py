from pathlib import Path
from typing import Any

import click

from inspector.cli import options
from inspector.cli.output import print_json, print_lines, show_progress_bar
from inspector.cli.output_paths import OUTPUT_FILE


@click.command("export-input")
@click.argument("model", type=options.FILE)
@click.argument("source", metavar="INPUT", type=options.FILE)
@click.option("--out", required=True, type=OUTPUT_FILE, help="A .bin, .npy, .c, .h or .gdb file.")
@click.option("--address", "--symbol", "location", help="For .gdb: the input's address or symbol.")
@click.option("--elf", type=options.FILE, help="The firmware, in which to look up the symbol.")
@options.rounding_option
@options.add_setting_options
@options.json_option
def command(
    model: Path,
    source: Path,
    out: Path,
    location: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Write the exact input tensor, to load on the board, and the expected output.

    If the board is correct on it and wrong on its camera, the fault is before the network.
    """
    from inspector.bisection.input_export import export_input, parse_location
    from inspector.bisection.results import serialize_tensor_spec
    from inspector.case.analysis import Analysis
    from inspector.case.conversion import select_frame
    from inspector.report.results import format_frame_lines, serialize_frame

    case = options.open_model_with_input(model, source, **flags)
    frame = select_frame(case.inputs, None)
    analysis = Analysis(case, frame, case.get_frame_pipeline(frame))
    target_location = parse_location(location or "")
    with show_progress_bar("Simulating") as progress:
        export = export_input(analysis, out, case.inputs.board_input, target_location, progress)
    expected = [export.expected] if export.expected else []
    if as_json:
        result = {"out": str(out), "files": list(map(str, export.files)), "notes": export.notes}
        frames = list(map(serialize_frame, expected))
        print_json(result | {"input": serialize_tensor_spec(export.tensor.spec), "frames": frames})
    else:
        boxes = (
            line
            for expected_analysis in expected
            for line in ("Expected:", *format_frame_lines(expected_analysis))
        )
        print_lines([export.summary, *boxes, *(f"Note: {note}" for note in export.notes)])
