"""The firmware report of a Keil map file, which has sizes but no code to audit."""

from collections.abc import Sequence

from inspector.budget import amounts
from inspector.budget.firmware.keil_map import KeilRegion, KeilTotals
from inspector.budget.firmware.report import REGION_COLUMNS
from inspector.budget.limits import BudgetLimits
from inspector.budget.report import (
    BudgetMetric,
    BudgetNote,
    BudgetReport,
    NoteLevel,
    ReportTable,
    check_limit,
)


def build_keil_report(
    name: str,
    totals: KeilTotals,
    regions: Sequence[KeilRegion],
    limits: BudgetLimits,
    baseline: KeilTotals | None = None,
) -> BudgetReport:
    """Report the map file `name` and, if `baseline` is given, the change since that build."""
    values: dict[str, object] = {
        "text_bytes": totals.text_bytes,
        "data_bytes": totals.data_bytes,
        "bss_bytes": totals.bss_bytes,
    }
    metrics, notes = [], list[BudgetNote]()
    for title, size, earlier_size in (
        ("Flash", totals.rom_bytes, baseline.rom_bytes if baseline else None),
        ("RAM", totals.ram_bytes, baseline.ram_bytes if baseline else None),
    ):
        key, detail = title.lower(), f"{size:,} bytes"
        limit = limits.get_bytes("flash" if key == "flash" else "ram")
        failures = check_limit(title, size, limit, amounts.format_memory)
        values[f"{key}_bytes"] = size
        if earlier_size is not None:
            values[f"{key}_change"], detail = size - earlier_size, f"{size - earlier_size:+,} bytes"
        metrics.append(BudgetMetric(title, amounts.format_memory(size), detail, bool(failures)))
        notes += failures
    rows, row_levels = [], dict[int, NoteLevel]()
    for index, region in enumerate(regions):
        capacity, used_bytes = region.capacity_bytes, region.used_bytes
        share = used_bytes / capacity if capacity else None
        rows.append((region.name, region.start, capacity, used_bytes, share))
        if capacity is not None and used_bytes > capacity:
            row_levels[index] = "bad"
            overflow = f"{region.name} overflows by {used_bytes - capacity:,} bytes."
            notes.append(BudgetNote(overflow, "bad"))
    summary = (
        f"{name}: Total ROM Size {totals.rom_bytes:,} and Total RW Size {totals.ram_bytes:,} "
        "bytes. For sizes by symbol, the audit and the embedded model, open the .axf file."
    )
    table = ReportTable("regions", "Regions", REGION_COLUMNS, rows, row_levels)
    return BudgetReport(metrics, [*notes, BudgetNote(summary)], [table], values)
