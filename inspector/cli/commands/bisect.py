import sys
from pathlib import Path
from typing import Any

import click

from inspector.cli import options
from inspector.cli.output import get_exit_status, print_json, print_lines, show_progress_bar


@click.command("bisect")
@click.argument("directory", type=options.FILE)
@click.argument("dumps", metavar="[DUMP]...", nargs=-1, type=options.FILE)
@click.option("--model", type=options.FILE, help="To start: the source model or a Vela file.")
@click.option(
    "--input", "--image", "source", type=options.FILE, help="To start: an image or a tensor."
)
@click.option("--undo", is_flag=True, help="Discard the last build.")
@click.option("--skip", is_flag=True, help="Request another cut, if this one does not compile.")
@options.rounding_option
@options.add_setting_options
@options.json_option
def command(
    directory: Path,
    dumps: tuple[Path, ...],
    model: Path | None,
    source: Path | None,
    undo: bool,
    skip: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Find the faulty layer inside an NPU, one cut model at a time.

    DIRECTORY stores the state. Each call takes the board's outputs and names the next build.
    """
    from inspector.bisection import state
    from inspector.bisection.results import format_step, serialize_step
    from inspector.case.analysis import Analysis
    from inspector.case.conversion import select_frame
    from inspector.case.input_file import load_input_files
    from inspector.case.input_paths import create_write_guard
    from inspector.core.errors import InspectorError

    has_settings = any(value not in (None, ()) for value in flags.values())
    if (model or source or has_settings) and not (model and source):
        raise InspectorError(
            "Settings are fixed when a bisection starts; give both --model and --input, or none."
        )
    dump_files = load_input_files(dumps)
    guard = create_write_guard(dump_files)
    for path in state.list_generated_files(directory.parent if directory.is_file() else directory):
        guard.check_output(path)
    named_contents = [(file.name, file.content) for file in dump_files]
    with show_progress_bar("Comparing") as progress:
        if model and source:
            case = options.open_model_with_input(model, source, **flags)
            frame = select_frame(case.inputs, None)
            analysis = Analysis(case, frame, case.get_frame_pipeline(frame))
            step = state.start_bisection(analysis, directory, case.inputs.board_input, progress)
        else:
            step = state.resume_bisection(directory, progress)
        if undo:
            step = state.undo_build(step, progress)
        if skip:
            step = state.skip_cut(step, progress)
        if named_contents:
            step = state.add_outputs(step, named_contents, progress)
    if as_json:
        print_json(serialize_step(step))
    else:
        print_lines(format_step(step))
    sys.exit(get_exit_status(step.assessment.verdict))
