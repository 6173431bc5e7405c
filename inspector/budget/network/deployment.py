"""The cost of a network as ST Edge AI deployed it."""

from collections import Counter

from inspector.budget import amounts
from inspector.budget.limits import BudgetLimits
from inspector.budget.report import (
    BudgetMetric,
    BudgetNote,
    BudgetReport,
    ReportColumn,
    ReportTable,
    check_limit,
)
from inspector.model.st_edge_ai import Deployment

_NAME_COLUMN = ReportColumn("name", "Name")
_ADDRESS_COLUMN = ReportColumn("address", "Address", "{:#010x}".format)


def build_deployment_report(
    deployment: Deployment, limits: BudgetLimits, model_report: BudgetReport | None = None
) -> BudgetReport:
    """The compiler's figures replace the estimates of `model_report`, whose tables are kept."""
    cpu_epochs = [epoch for epoch in deployment.epochs if epoch.uses_cpu]
    cpu_kinds = Counter(kind for epoch in cpu_epochs for kind in epoch.operator_kinds)
    arena_bytes, weight_bytes = deployment.activation_bytes, deployment.weight_bytes
    mac_count = model_report.values["multiply_adds"] if model_report else None
    format_memory = amounts.format_memory
    failures = [
        *check_limit("The arena", arena_bytes, limits.get_bytes("arena"), format_memory),
        *check_limit("The weights", weight_bytes, limits.get_bytes("weights"), format_memory),
        *check_limit("The CPU operator count", cpu_kinds.total(), limits.cpu_operators, str),
        *check_limit(
            "The MAC count", mac_count or 0, limits.multiply_adds, amounts.format_si_count
        ),
    ]
    kinds = ", ".join(f"{count} × {kind}" for kind, count in cpu_kinds.most_common())
    summary = BudgetNote(
        f"{deployment.name}: {len(cpu_epochs)} of {len(deployment.epochs)} epochs "
        f"run in software{kinds and f' ({kinds})'}."
    )
    tables = _build_tables(deployment)
    if model_report:
        tables += (table for table in model_report.tables if table.key != "neural_art_obstacles")
    values = {
        **(model_report.values if model_report else {}),
        "arena_bytes": arena_bytes,
        "weight_bytes": weight_bytes,
        "cpu_operators": cpu_kinds.total(),
    }
    detail = f"{format_memory(weight_bytes)} of weights"
    metric = BudgetMetric("Arena", format_memory(arena_bytes), detail, bool(failures))
    is_undecided = mac_count is None and limits.multiply_adds is not None
    return BudgetReport([metric], [*failures, summary], tables, values, is_undecided)


def _build_tables(deployment: Deployment) -> list[ReportTable]:
    buffers = ReportTable(
        "buffers",
        "Deployed inputs and outputs",
        (
            _NAME_COLUMN,
            ReportColumn("type", "Type"),
            ReportColumn("scale", "Scale", "{:.6g}".format),
            ReportColumn("zero_point", "Zero point", str),
            _ADDRESS_COLUMN,
        ),
        [
            (
                spec.name,
                spec.describe(),
                spec.quantization and spec.quantization.scale,
                spec.quantization and spec.quantization.zero_point,
                deployment.addresses.get(spec.name),
            )
            for spec in (*deployment.inputs, *deployment.outputs)
        ],
    )
    pools = ReportTable(
        "memory_pools",
        "Memory pools",
        (
            _NAME_COLUMN,
            _ADDRESS_COLUMN,
            ReportColumn("used_bytes", "Used", amounts.format_memory),
            ReportColumn("size_bytes", "Size", amounts.format_memory),
        ),
        [
            (pool.name, int(pool.address, 0), pool.used_size_bytes, pool.size_bytes)
            for pool in deployment.pools
            if pool.address.isdigit()
        ],
    )
    epochs = ReportTable(
        "epochs",
        "Epochs",
        (_NAME_COLUMN, ReportColumn("runs_on", "Runs on"), ReportColumn("operators", "Operators")),
        [
            (epoch.name, "CPU" if epoch.uses_cpu else "NPU", ", ".join(epoch.operator_kinds))
            for epoch in deployment.epochs
        ],
        {index: "unsure" for index, epoch in enumerate(deployment.epochs) if epoch.uses_cpu},
    )
    return [buffers.drop_empty_columns(), pools, epochs]
