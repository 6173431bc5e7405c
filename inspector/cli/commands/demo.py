import sys
from pathlib import Path

import click

from inspector.cli import options
from inspector.cli.output import print_json, print_lines
from inspector.cli.output_paths import OUTPUT_DIRECTORY, OUTPUT_FILE, check_outputs
from inspector.core.text_table import format_table


@click.command("demo")
@click.argument("name", required=False)
@click.option("--list", "listing", is_flag=True, help="List the lessons.")
@click.option("--step", type=click.IntRange(1), default=1, help="Start at this step.")
@click.option("--present", is_flag=True, help="Presenter mode: full screen, with a large font.")
@click.option("--screenshot", type=OUTPUT_FILE, help="Save the window once idle, and exit.")
@click.option("--export", type=OUTPUT_DIRECTORY, help="Write example files to this directory.")
@options.json_option
def command(
    name: str | None,
    listing: bool,
    step: int,
    present: bool,
    screenshot: Path | None,
    export: Path | None,
    as_json: bool,
) -> None:
    """Open a lesson in the window: the first, unless one is named."""
    if export:
        from inspector.demo.example_files import write_example_files

        check_outputs()
        paths = list(map(str, write_example_files(export)))
        if as_json:
            print_json({"files": paths})
        else:
            print_lines(paths)
        return

    from inspector.demo.lessons import LESSONS

    name = (name or next(iter(LESSONS))).lower()
    if name not in LESSONS:
        from inspector.core.tables import create_unknown_name_error

        raise create_unknown_name_error("lesson", name, LESSONS)
    if as_json:
        lessons = LESSONS.values() if listing or not screenshot else [LESSONS[name]]
        print_json(
            {"lessons": [{"name": lesson.name, "title": lesson.title} for lesson in lessons]}
        )
    elif listing:
        print_lines(format_table((lesson.name, lesson.title) for lesson in LESSONS.values()))
    if listing or (as_json and not screenshot):
        return

    check_outputs()
    from inspector.cli.display import prepare_for_window

    prepare_for_window(screenshot is not None)
    from inspector.gui.app import run_application
    from inspector.gui.demo import set_presenter_mode, start_lesson
    from inspector.gui.window import Window

    def initialize_window(window: Window) -> None:
        set_presenter_mode(window, present, uses_full_screen=screenshot is None)
        start_lesson(window, name, step - 1)

    sys.exit(run_application(initialize_window, screenshot))
