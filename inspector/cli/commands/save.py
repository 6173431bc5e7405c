from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from inspector.cli import options
from inspector.cli.output import print_json, print_lines
from inspector.cli.output_paths import OUTPUT_CASE, get_input_files
from inspector.core.errors import InspectorError


@click.command("save")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=options.FILE)
@click.option("--out", required=True, type=OUTPUT_CASE, help="The .m55case file to write.")
@click.option("--notes", help="Free text to store with the case.")
@click.option("--no-models", is_flag=True, help="Omit the models and the firmware.")
@click.option("--force", is_flag=True, help="Replace a case that has different content.")
@options.model_option
@options.image_option
@options.add_setting_options
@options.add_capture_options
@options.json_option
def command(
    files: tuple[Path, ...],
    out: Path,
    notes: str | None,
    no_models: bool,
    force: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Save files and settings as one case file."""
    from inspector.case.archive import is_case_file, remove_models, save_case
    from inspector.case.equality import contains_case
    from inspector.case.input_paths import create_write_guard

    if out.is_file() and out.stat().st_size and not is_case_file(out):
        raise InspectorError(f"{out} exists and is not a case; give --out a new name.")
    case = options.open_case_from_flags(files, **flags)
    guard = create_write_guard(case.inputs.files, get_input_files())
    case = replace(case, notes=case.notes if notes is None else notes)
    case = remove_models(case) if no_models else case
    if not contains_case(out, case):
        guard.check_output(out)
        if out.is_file() and out.stat().st_size and not force:
            raise InspectorError(
                f"{out} holds a case with different content; give --out a new name, or add "
                "--force to replace it."
            )
        save_case(case, out)
    names = [file.name for file in case.inputs.files]
    if as_json:
        print_json({"out": str(out), "files": names})
    else:
        print_lines([f"Saved {', '.join(names)} in {out}."])
