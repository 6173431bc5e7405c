"""The firmware report: checks against the memory map, limits, model and an earlier build."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from inspector.budget import amounts
from inspector.budget.firmware.audit import AuditWarning, FirmwareCode, run_audit
from inspector.budget.firmware.embedded import EmbeddedModel, find_embedded_models
from inspector.budget.firmware.footprint import Footprint, compare_footprints, measure_footprint
from inspector.budget.firmware.memory import (
    BOARD_REGIONS,
    BoardName,
    MemoryOccupancy,
    MemorySettings,
    compute_occupancy,
    detect_board,
)
from inspector.budget.limits import BudgetLimits
from inspector.budget.report import (
    BudgetMetric,
    BudgetNote,
    BudgetReport,
    NoteLevel,
    ReportColumn,
    ReportTable,
    check_limit,
)
from inspector.core.formatting import format_count
from inspector.model import Graph
from inspector.target.elf.file import Elf

_N6_MIN_POOL_ADDRESS = 0x6000_0000
_MODEL_ALIGNMENT = 16


@dataclass(frozen=True, eq=False)
class FirmwareAnalysis:
    """The results that depend only on the ELF file."""

    footprint: Footprint
    warnings: Sequence[AuditWarning]
    models: Sequence[EmbeddedModel]
    likely_board: BoardName | None


def read_firmware(elf: Elf) -> FirmwareAnalysis:
    footprint = measure_footprint(elf)
    firmware_code = FirmwareCode(footprint)
    board = detect_board(footprint.sections) if firmware_code.may_have_helium else None
    return FirmwareAnalysis(
        footprint, run_audit(firmware_code), find_embedded_models(footprint), board
    )


def _map_to_regions(
    firmware: FirmwareAnalysis, memory: MemorySettings
) -> tuple[str | None, MemoryOccupancy]:
    """Return the name of the memory map (None if there is none) and its occupancy."""
    board = firmware.likely_board if memory.board == "auto" else memory.board
    regions = memory.regions or (BOARD_REGIONS[board] if board else ())
    if not regions or not firmware.footprint.is_linked:
        return None, MemoryOccupancy()
    return "own" if memory.regions else board, compute_occupancy(
        firmware.footprint.sections, regions
    )


def build_firmware_report(
    firmware: FirmwareAnalysis,
    limits: BudgetLimits,
    memory: MemorySettings,
    models: Sequence[Graph] = (),
    baseline: Footprint | None = None,
) -> BudgetReport:
    footprint = firmware.footprint
    board, occupancy = _map_to_regions(firmware, memory)
    text, data, bss = (
        footprint.sum_section_sizes("text"),
        footprint.sum_section_sizes("data"),
        footprint.sum_section_sizes("bss"),
    )
    flash_failures = check_limit(
        "Flash", footprint.flash_bytes, limits.get_bytes("flash"), amounts.format_memory
    )
    ram_failures = check_limit(
        "RAM", footprint.ram_bytes, limits.get_bytes("ram"), amounts.format_memory
    )
    details = [f"{footprint.flash_bytes:,} bytes", f"{footprint.ram_bytes:,} bytes"]
    values = {
        "flash_bytes": footprint.flash_bytes,
        "ram_bytes": footprint.ram_bytes,
        "text_bytes": text,
        "data_bytes": data,
        "bss_bytes": bss,
        "machine": footprint.machine,
        "board": board,
        "audit": [vars(warning) for warning in firmware.warnings],
        "models": [_serialize_model(entry, models) for entry in firmware.models],
    }
    tables = [
        _build_symbol_table(footprint),
        _build_section_table(footprint),
        _build_region_table(occupancy),
    ]
    summary = f"{footprint.elf.name}: text {text:,}, data {data:,} and bss {bss:,} bytes."
    if baseline:
        growth = (
            footprint.flash_bytes - baseline.flash_bytes,
            footprint.ram_bytes - baseline.ram_bytes,
        )
        details = [f"{entry:+,} bytes" for entry in growth]
        values |= {"flash_change": growth[0], "ram_change": growth[1]}
        summary += f" Since {baseline.elf.name}: flash {growth[0]:+,}, RAM {growth[1]:+,}."
        tables.insert(0, _build_change_table(baseline, footprint))
    model_notes = list(_compare_embedded_models(firmware.models, models))
    failed = [bool(flash_failures), bool(ram_failures)]
    if any(note.level == "bad" for note in model_notes):
        failed[0], details[0] = True, "another model"
    for section, address in occupancy.unplaced_sections:
        in_ram = section.in_ram and 0 <= address - section.address < section.size
        failed[in_ram], details[in_ram] = True, "does not fit"
    notes = [
        *flash_failures,
        *ram_failures,
        *_describe_overflows(occupancy),
        BudgetNote(summary),
        *_describe_limitations(footprint),
        *_describe_code_in_ram(footprint, board),
        *(note for entry in firmware.models for note in _check_model_address(entry, board)),
        *model_notes,
        *(BudgetNote(warning.message, "unsure") for warning in firmware.warnings),
    ]
    metrics = (
        BudgetMetric("Flash", amounts.format_memory(footprint.flash_bytes), details[0], failed[0]),
        BudgetMetric("RAM", amounts.format_memory(footprint.ram_bytes), details[1], failed[1]),
    )
    return BudgetReport(metrics, notes, tables, values)


def _describe_limitations(footprint: Footprint) -> Iterator[BudgetNote]:
    name = footprint.elf.name
    if not footprint.elf.is_arm:
        yield BudgetNote(
            f"{name} is built for {footprint.machine}, not for a Cortex-M: its sizes are counted, "
            "but its instructions are not audited.",
            "unsure",
        )
    if not footprint.is_linked:
        yield BudgetNote(f"{name} is an object file; open the linked ELF for full sizes.", "unsure")
    if not footprint.symbols.names:
        yield BudgetNote(
            f"{name} is stripped, so there are no sizes by symbol and no audit; open the file "
            "from before `strip`.",
            "unsure",
        )


def _describe_code_in_ram(footprint: Footprint, board: str | None) -> Iterator[BudgetNote]:
    on_chip = (section for section in footprint.sections if section.address < _N6_MIN_POOL_ADDRESS)
    if board == "stm32n6" and (
        size := sum(section.size for section in on_chip if not section.in_ram)
    ):
        yield BudgetNote(
            f"The STM32N6 has no internal flash, so {amounts.format_memory(size)} of code and "
            "constants take RAM too: the regions count them, and the RAM total does not."
        )


def _describe_overflows(occupancy: MemoryOccupancy) -> Iterator[BudgetNote]:
    for usage in occupancy.usages:
        if usage.overflow_bytes:
            size = amounts.format_memory(usage.region.capacity_bytes)
            yield BudgetNote(
                f"{usage.region.name} ({size}) overflows by {usage.overflow_bytes:,} bytes.", "bad"
            )
    if occupancy.unmapped_sections:
        unmapped = amounts.format_name_list(
            [
                f"{section.name} at {address:#010x}"
                for section, address in occupancy.unmapped_sections
            ]
        )
        yield BudgetNote(
            f"No region holds {unmapped}; check the linker script and the board.", "bad"
        )


def _check_model_address(model: EmbeddedModel, board: str | None) -> Iterator[BudgetNote]:
    if model.content and model.address % _MODEL_ALIGNMENT:
        yield BudgetNote(
            f"{model.name} at {model.address:#010x} is not aligned to {_MODEL_ALIGNMENT} bytes, as "
            f"a .tflite should be; declare it alignas({_MODEL_ALIGNMENT}).",
            "unsure",
        )
    if board == "stm32n6" and model.address < _N6_MIN_POOL_ADDRESS:
        yield BudgetNote(
            f"{model.name} takes on-chip RAM. Weights belong in external flash from 0x70000000, "
            "and ST's runtime refuses relocatable model pools under 0x60000000.",
            "unsure",
        )


def _compare_embedded_models(
    embedded: Sequence[EmbeddedModel], models: Sequence[Graph]
) -> Iterator[BudgetNote]:
    """Describe each embedded model. It is a failure only if none matches any of `models`."""
    has_match = any(
        embedded_model.matches_graph(model) for embedded_model in embedded for model in models
    )
    for embedded_model in embedded:
        size = amounts.format_memory(embedded_model.size)
        kind = ".tflite" if embedded_model.content else "model pack"
        description = f"{embedded_model.name} holds a {kind} of {size}"
        if matching_model := next(
            (model for model in models if embedded_model.matches_graph(model)), None
        ):
            yield BudgetNote(f"{description}, which is {matching_model.name}.", "good")
        elif has_match or not models:
            yield BudgetNote(f"{description}.")
        else:
            different_count = next(
                filter(None, map(embedded_model.count_different_bytes, models)), None
            )
            difference = (
                f" (they differ in {format_count(different_count, 'byte')})"
                if different_count
                else ""
            )
            names = " or ".join(model.name for model in models)
            yield BudgetNote(
                f"{description} that is not {names}{difference}; rebuild, or open that one.", "bad"
            )


def _serialize_model(model: EmbeddedModel, models: Sequence[Graph]) -> dict[str, object]:
    return {
        "name": model.name,
        "kind": "tflite" if model.content else "pack",
        "address": model.address,
        "bytes": model.size,
        "matches": any(map(model.matches_graph, models)) if models else None,
    }


def _format_address(address: int) -> str:
    return f"{address:#010x}"


_SYMBOL_COLUMN, _SECTION_COLUMN = ReportColumn("name", "Symbol"), ReportColumn("section", "Section")
_BYTES_COLUMN = ReportColumn("bytes", "Bytes", amounts.format_integer)
REGION_COLUMNS = (
    ReportColumn("name", "Region"),
    ReportColumn("start", "Start", _format_address),
    ReportColumn("size", "Size", amounts.format_memory),
    ReportColumn("used", "Used", amounts.format_integer),
    ReportColumn("share", "Usage", amounts.format_percent),
)


def _build_symbol_table(footprint: Footprint) -> ReportTable:
    return ReportTable(
        "symbols",
        "Symbols",
        (_BYTES_COLUMN, _SECTION_COLUMN, _SYMBOL_COLUMN),
        footprint.symbol_sizes,
    )


def _build_section_table(footprint: Footprint) -> ReportTable:
    columns = (
        ReportColumn("name", "Section"),
        ReportColumn("kind", "Kind"),
        _BYTES_COLUMN,
        ReportColumn("address", "Address", _format_address),
        ReportColumn("load_address", "Load address", _format_address),
    )
    rows = [
        (section.name, section.kind, section.size, section.address, section.load_address)
        for section in footprint.sections
    ]
    return ReportTable("sections", "Sections", columns, rows)


def _build_region_table(occupancy: MemoryOccupancy) -> ReportTable:
    rows = [
        (
            region.name,
            region.address_ranges[0].start,
            size,
            usage.used_bytes,
            usage.used_bytes / (size or 1),
        )
        for usage in occupancy.usages
        for region, size in [(usage.region, usage.region.capacity_bytes)]
    ]
    row_levels: dict[int, NoteLevel] = {
        index: "bad" for index, usage in enumerate(occupancy.usages) if usage.overflow_bytes
    }
    return ReportTable("regions", "Regions", REGION_COLUMNS, rows, row_levels)


def _build_change_table(before: Footprint, after: Footprint) -> ReportTable:
    columns = (
        ReportColumn("change", "Change", "{:+,}".format),
        ReportColumn("before", "Before", amounts.format_integer),
        ReportColumn("after", "After", amounts.format_integer),
        _SECTION_COLUMN,
        _SYMBOL_COLUMN,
    )
    rows = [
        (change.after - change.before, change.before, change.after, change.section, change.name)
        for change in compare_footprints(before, after)
    ]
    return ReportTable("changes", "Changes", columns, rows)
