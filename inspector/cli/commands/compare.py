import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from inspector.cli import options
from inspector.cli.output import get_exit_status, print_json, print_lines, show_progress_bar
from inspector.core.text_table import format_table

if TYPE_CHECKING:
    from inspector.compare.result import Comparison


@click.command("compare")
@click.argument("model", type=options.FILE)
@click.argument("dumps", metavar="DUMP...", nargs=-1, required=True, type=options.FILE)
@click.option("--input", "--image", "source", type=options.FILE, help="The board's image or input.")
@click.option(
    "--frame", "frame_number", type=click.IntRange(1), help="Which frame, counted from 1."
)
@click.option("--all", "show_all", is_flag=True, help="List every layer, also those that pass.")
@options.rounding_option
@options.add_setting_options
@options.add_capture_options
@options.json_option
def command(
    model: Path,
    dumps: tuple[Path, ...],
    source: Path | None,
    frame_number: int | None,
    show_all: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Compare a board's layers with the simulator, and name the first faulty one."""
    from inspector import compare_layers
    from inspector.case.conversion import select_frame_index
    from inspector.compare.result import serialize_comparison

    case = options.open_case_from_flags(dumps, models=[model], **flags)
    index = select_frame_index(case.inputs, frame_number)
    source_file = source and options.resolve_standard_input(source)
    with show_progress_bar("Comparing") as progress:
        comparison = compare_layers(case, index, source=source_file, progress=progress)
    frame = case.inputs.get_frame(index)
    messages = (*frame.losses, *frame.note_messages)
    if as_json:
        print_json(serialize_comparison(comparison) | {"notes": messages})
    else:
        notes = (f"Note: {message}" for message in messages if message not in comparison.summary)
        print_lines([*_format_layer_table(comparison, show_all), comparison.summary, *notes])
    sys.exit(get_exit_status(comparison.verdict))


def _format_layer_table(comparison: "Comparison", show_all: bool) -> Iterator[str]:
    from inspector.compare.result import LayerStatus

    layers = [
        layer
        for layer in comparison.layers
        if show_all or layer.status in (LayerStatus.FAULTY, LayerStatus.UNCHECKED)
    ]
    rows = []
    for layer in layers if show_all else layers[:20]:
        errors = (layer.local_error, layer.accumulated_error)
        max_errors = (f"{error.max_error:.0f}" if error else "" for error in errors)
        fraction = f"{layer.local_error.differing_fraction:.1%}" if layer.local_error else ""
        rows.append((layer.index, layer.op, layer.status, *max_errors, fraction))
    if rows:
        titles = ("layer", "operator", "status", "local", "accum.", "differ")
        yield from format_table([titles, *rows], right_aligned=(0, 3, 4, 5))
