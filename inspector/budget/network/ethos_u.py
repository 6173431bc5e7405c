"""What the cost report adds for a model that Vela compiled: its operations, and its source's."""

from dataclasses import asdict, replace
from pathlib import Path

from inspector.budget import amounts
from inspector.budget.report import BudgetNote, BudgetReport, ReportColumn, ReportTable
from inspector.case.compiled_model import compare_with_source, create_random_inputs
from inspector.case.inputs import CaseInputs
from inspector.case.model_pairing import ModelPairing
from inspector.compare.npu.source_layers import match_source_layers, read_debug_database
from inspector.core.errors import InspectorError, ModelError
from inspector.core.files import read_bytes
from inspector.model import Graph
from inspector.sim.ethosu.listing import NpuListing, list_npu_operations

_COLUMNS = (
    ReportColumn("index", "Operation", str),
    ReportColumn("layer", "Layer", str),
    ReportColumn("source_layer", "Source layer", str),
    ReportColumn("op", "Kind"),
    ReportColumn("kernel", "Kernel", lambda size: "×".join(map(str, size))),
    ReportColumn("inputs", "Inputs", lambda locations: ", ".join(map(str, locations))),
    ReportColumn("output", "Output", str),
    ReportColumn("weight_bytes", "Weights", amounts.format_memory),
    ReportColumn("multiply_adds", "MACs", amounts.format_si_count),
)


def add_npu_operations(
    report: BudgetReport, inputs: CaseInputs, debug_database: Path | None = None
) -> BudgetReport:
    """Return `report` with the operations of the compiled model among `inputs`, if there is one."""
    graph, pairing = inputs.models.get("deployed"), inputs.pairing
    if graph is None:
        if debug_database:
            raise InspectorError(
                f"{debug_database.name} describes a Vela file; give that file too."
            )
        return report
    try:
        listing = list_npu_operations(graph, _find_source_layers(graph, pairing, debug_database))
        comparison = pairing and compare_with_source(pairing, create_random_inputs(pairing.source))
    except ModelError as error:
        return replace(report, notes=[*report.notes, BudgetNote(str(error), "unsure")])
    notes = [*report.notes, BudgetNote(_describe_listing(graph, listing))]
    if pairing and comparison:
        text = comparison.describe(pairing, "a random input")
        notes.append(BudgetNote(text, "bad" if comparison.exceeds_rounding else "good"))
    elif pairing and pairing.warning:
        notes.append(BudgetNote(pairing.warning, "unsure"))
    rows = [
        (
            *(operation.index, operation.layer, operation.source_layer, operation.kind),
            *(operation.kernel_size, operation.inputs, operation.output),
            *(operation.weight_bytes or None, operation.mac_count or None),
        )
        for operation in listing.operations
    ]
    accelerator = {"name": str(listing.accelerator), **asdict(listing.accelerator)}
    values = {
        "accelerator": accelerator,
        "planned_arena_bytes": listing.arena_bytes,
        "source_comparison": comparison and asdict(comparison),
    }
    table = ReportTable("npu_operations", "Operations of the compiled model", _COLUMNS, rows)
    tables = [*report.tables, table]
    return replace(report, notes=notes, tables=tables, values={**report.values, **values})


def _find_source_layers(
    graph: Graph, pairing: ModelPairing | None, debug_database: Path | None
) -> dict[int, int]:
    if debug_database:
        return read_debug_database(graph, read_bytes(debug_database), debug_database.name)
    if pairing is None or any(m.source.describe() != m.deployed.describe() for m in pairing.inputs):
        return {}
    return match_source_layers(graph, pairing.source, create_random_inputs(graph))


def _describe_listing(graph: Graph, listing: NpuListing) -> str:
    kinds = [operation.kind for operation in listing.operations if operation.is_on_npu]
    mac_count = sum(operation.mac_count for operation in listing.operations)
    return (
        f"{graph.name} is for the accelerator configuration {listing.accelerator}, and has "
        f"{len(kinds):,} NPU operations ({kinds.count('DMA'):,} of them DMA) and "
        f"{amounts.format_si_count(mac_count)} MACs."
    )
