import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from inspector.cli import options
from inspector.cli.output import (
    EXIT_FAULT,
    EXIT_UNDECIDED,
    print_json,
    print_lines,
    show_progress_bar,
)
from inspector.core.text_table import format_table

if TYPE_CHECKING:
    from inspector.diff.result import CaptureDiff

_FRAME_NUMBER = click.IntRange(1)
_MAX_ROW_COUNT = 10


@click.command("diff")
@click.argument("path_a", metavar="A", type=options.FILE)
@click.argument("path_b", metavar="B", type=options.FILE)
@options.model_option
@options.image_option
@click.option("--frame", "frame_number", type=_FRAME_NUMBER, help="Which frame, counted from 1.")
@click.option("--frame-b", "frame_number_b", type=_FRAME_NUMBER, help="Another frame for B.")
@click.option("--all", "show_all", is_flag=True, help="List every tensor and box.")
@options.rounding_option
@options.add_setting_options
@options.add_capture_options
@options.json_option
def command(
    path_a: Path,
    path_b: Path,
    frame_number: int | None,
    frame_number_b: int | None,
    show_all: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Compare two captures or saved cases with each other, and name the first difference."""
    from inspector import diff_cases
    from inspector.case.conversion import select_frame_index
    from inspector.diff.cases import prepare_cases
    from inspector.diff.result import DiffVerdict

    a, b = (options.open_case_from_flags([path], **flags) for path in (path_a, path_b))
    index_a = index_b = None
    if frame_number or frame_number_b:
        a, b = prepare_cases(a, b)
        index_a = select_frame_index(a.inputs, frame_number)
        number_b = frame_number_b or (frame_number if b.inputs.frame_count > 1 else None)
        index_b = select_frame_index(b.inputs, number_b)
    with show_progress_bar("Comparing") as progress:
        result = diff_cases(a, b, index_a, index_b, progress=progress)
    if as_json:
        print_json(result.to_json())
    else:
        print_lines(_format_result(result, show_all))
    statuses = {DiffVerdict.DIFFERENT: EXIT_FAULT, DiffVerdict.INCOMPARABLE: EXIT_UNDECIDED}
    sys.exit(statuses.get(result.verdict, 0))


def _format_result(result: "CaptureDiff", show_all: bool) -> Iterator[str]:
    from inspector.diff.result import DiffVerdict
    from inspector.diff.tables import BOX_TITLES, LAYER_TITLES, format_box_row, format_layer_row

    layers = result.layers if show_all else result.different_layers
    boxes = [pair for pair in result.boxes if show_all or pair.status != "same"]
    layer_rows = [format_layer_row(result, layer) for layer in layers]
    column_count = len(LAYER_TITLES) - (0 if any(result.comparisons) else 2)
    for titles, rows in (
        (LAYER_TITLES[:column_count], [row[:column_count] for row in layer_rows]),
        (BOX_TITLES, [format_box_row(pair) for pair in boxes]),
    ):
        listed_rows = rows if show_all else rows[:_MAX_ROW_COUNT]
        if rows:
            yield from format_table([titles, *listed_rows])
            if len(listed_rows) < len(rows):
                yield f"({len(rows) - len(listed_rows):,} more; --all lists them)"
            yield ""
    if result.verdict is DiffVerdict.SAME and result.frame_pair_count > 1:
        yield f"No difference in {result.frame_pair_count:,} frames. The first of them:"
    elif max(side.case.inputs.frame_count for side in (result.a, result.b)) > 1:
        yield f"Frame {result.a.index + 1} of A against frame {result.b.index + 1} of B:"
    yield result.summary
    for name, comparison in zip("AB", result.comparisons, strict=True):
        if comparison:
            yield f"{name} against the simulator: {comparison.summary}"
    yield from (f"Note: {note}" for note in result.notes)
