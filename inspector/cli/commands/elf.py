from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from inspector.cli import options
from inspector.cli.budget import add_report_options, apply_table_flags, print_budget_report
from inspector.cli.output_paths import OUTPUT_FILE

if TYPE_CHECKING:
    from inspector.budget.report import BudgetReport


@click.command("elf")
@click.argument("file", type=options.FILE)
@click.option("--against", type=options.FILE, help="An earlier build, to list what changed.")
@click.option("--board", help="stm32n6 or mps3-an547; detected by default.")
@click.option("--regions", type=options.FILE, help="A linker script or map file with the regions.")
@click.option("--extract", type=OUTPUT_FILE, help="Save the .tflite that is linked in.")
@options.model_option
@add_report_options
def command(
    file: Path,
    against: Path | None,
    board: str | None,
    regions: Path | None,
    extract: Path | None,
    show_all: bool,
    as_json: bool,
    **flags: Any,
) -> None:
    """Measure a firmware's flash and RAM usage, and audit it.

    FILE is an ELF, or a Keil map file for its totals and regions alone.

    Exits with 1 above limits.flash or limits.ram, if a region overflows, or if the embedded model
    is not the one given with --model.
    """
    from inspector.budget.case_reports import compute_firmware_budget
    from inspector.budget.firmware.embedded import get_single_tflite
    from inspector.budget.firmware.keil_map import is_keil_map
    from inspector.budget.firmware.linker import read_regions
    from inspector.core.errors import InspectorError
    from inspector.core.files import read_bytes, write_bytes
    from inspector.target.elf.file import load_elf

    if is_keil_map(content := read_bytes(file)):
        if board or regions or extract or flags["models"]:
            raise InspectorError(
                f"{file.name} is a map file, but --board, --regions, --extract and --model need "
                "the ELF; open the .axf file."
            )
        print_budget_report(_build_map_report(file, content, against, flags), as_json, show_all)
        return
    custom_regions = (
        read_regions(read_bytes(regions), regions.name) if regions else [] if board else None
    )
    case = apply_table_flags(
        options.open_case_from_flags(elf=file, **flags),
        "memory",
        board=board,
        regions=custom_regions,
    )
    firmware, report = compute_firmware_budget(case.inputs, load_elf(against) if against else None)
    if extract:
        write_bytes(extract, get_single_tflite(firmware.models, file.name).content)
    print_budget_report(report, as_json, show_all)


def _build_map_report(
    path: Path, content: bytes, against: Path | None, flags: dict[str, Any]
) -> "BudgetReport":
    from inspector.budget.case_reports import get_limits
    from inspector.budget.firmware.keil_map import read_keil_regions, read_keil_totals
    from inspector.budget.firmware.keil_report import build_keil_report
    from inspector.core.files import read_bytes

    return build_keil_report(
        path.name,
        read_keil_totals(content, path.name),
        read_keil_regions(content),
        get_limits(options.open_case_from_flags(**flags).inputs),
        read_keil_totals(read_bytes(against), against.name) if against else None,
    )
