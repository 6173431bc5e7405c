import sys
from pathlib import Path
from typing import Any

import click

from inspector.cli import options
from inspector.cli.output_paths import OUTPUT_FILE, check_outputs


@click.command("open")
@click.argument("files", metavar="[FILE...]", nargs=-1, type=options.FILE)
@options.model_option
@options.image_option
@options.add_setting_options
@options.add_capture_options
@click.option("--screenshot", type=OUTPUT_FILE, help="Save the window once idle, and exit.")
def command(files: tuple[Path, ...], screenshot: Path | None, **flags: Any) -> None:
    """Open the window on some files, or on the demo. This is the default command."""
    from inspector.cli.display import prepare_for_window

    prepare_for_window(screenshot is not None)
    from inspector.case.archive import is_case_file
    from inspector.demo.examples import DEMOS

    # The window has its own loaders for directories and, unless flags apply, for saved cases.
    has_flags = any(value not in (None, ()) for value in flags.values())
    deferred_paths = [
        path for path in files if path.is_dir() or (is_case_file(path) and not has_flags)
    ]
    case = options.open_case_from_flags(
        [path for path in files if path not in deferred_paths], **flags
    )
    check_outputs(other_inputs=deferred_paths)
    is_example = not (files or case.inputs.files)
    if is_example:
        case = next(iter(DEMOS.values()))().edit(case.edits)

    # Qt comes last: bad input needs no window, and PySide slows every import that follows it.
    from inspector.gui.app import run_application
    from inspector.gui.window import Window

    def open_files(window: Window) -> None:
        window.session.open_case(case, case.frame_index, is_example)
        if is_example and window.settings.contains("recent"):
            window.set_start_page_current(True)  # a returning user's cases come before the demo
        if deferred_paths:
            window.open_paths(deferred_paths)
        elif not is_example and (paths := [file.path for file in case.inputs.files if file.path]):
            window.paths_opened.emit(paths)

    sys.exit(run_application(open_files, screenshot))
