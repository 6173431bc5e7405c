"""The cost report: a model's cost against its limits, and the operators an NPU cannot run."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from inspector.budget import amounts
from inspector.budget.limits import BudgetLimits
from inspector.budget.network.cost import ModelCost
from inspector.budget.network.neural_art import find_unsupported_layers
from inspector.budget.network.vela import VelaCompilation
from inspector.budget.report import (
    BudgetMetric,
    BudgetNote,
    BudgetReport,
    ReportColumn,
    ReportTable,
    check_limit,
)
from inspector.core.formatting import format_count

LAYER_COLUMN, OPERATOR_COLUMN = ReportColumn("index", "Layer", str), ReportColumn("op", "Operator")
_REASON_COLUMN = ReportColumn("reason", "Reason")


def build_cost_report(
    cost: ModelCost,
    deployed_cost: ModelCost,
    limits: BudgetLimits,
    compilation: VelaCompilation | None,
) -> BudgetReport:
    """Build the report. Memory figures come from `deployed_cost`: `cost` or its compiled form."""
    is_compiled, peak = cost.graph.is_compiled, cost.peak_layer
    unsupported = {} if is_compiled else find_unsupported_layers(cost.graph)
    cpu_operators = compilation.cpu_operators if compilation else ()
    failures = [
        *check_limit(
            "The arena", deployed_cost.arena_bytes, limits.get_bytes("arena"), amounts.format_memory
        ),
        *check_limit(
            "The size of the weights",
            deployed_cost.weight_bytes,
            limits.get_bytes("weights"),
            amounts.format_memory,
        ),
        *check_limit(
            "The MAC count",
            cost.mac_count,
            limits.multiply_adds,
            amounts.format_si_count,
        ),
        *check_limit("The CPU operator count", len(cpu_operators), limits.cpu_operators, str),
    ]
    notes = [
        *failures,
        BudgetNote(_summarize_cost(cost, is_compiled)),
        *_describe_ethos_u(compilation),
    ]
    if deployed_cost is not cost:
        notes.append(
            BudgetNote(
                f"The arena and weights are those of the compiled {deployed_cost.graph.name}."
            )
        )
    if not is_compiled:
        notes.append(_describe_neural_art(cost, unsupported))
    tables = [
        _build_layer_table(cost),
        _build_operator_table(cost),
        ReportTable(
            "ethos_u_cpu",
            "On the CPU of an Ethos-U",
            (LAYER_COLUMN, OPERATOR_COLUMN, _REASON_COLUMN),
            [(operator.index, operator.kind, operator.reason) for operator in cpu_operators],
        ),
        ReportTable(
            "neural_art_obstacles",
            "Unsupported by Neural-ART",
            (LAYER_COLUMN, OPERATOR_COLUMN, _REASON_COLUMN),
            [(index, cost.layers[index].kind, reason) for index, reason in unsupported.items()],
        ),
    ]
    values = {
        "arena_bytes": deployed_cost.arena_bytes,
        "peak_bytes": peak and peak.live_bytes,
        "peak_layer": peak and peak.index,
        "weight_bytes": deployed_cost.weight_bytes,
        "multiply_adds": None if is_compiled else cost.mac_count,
        "cpu_operators": len(cpu_operators) if compilation else None,
        "ethos_u": compilation
        and {key: value for key, value in vars(compilation).items() if key != "cpu_operators"},
    }
    detail = f"{amounts.format_memory(deployed_cost.weight_bytes)} of weights"
    metric = BudgetMetric(
        "Arena", amounts.format_memory(deployed_cost.arena_bytes), detail, bool(failures)
    )
    undecided = is_compiled and limits.multiply_adds is not None
    return BudgetReport([metric], notes, tables, values, undecided)


def _summarize_cost(cost: ModelCost, is_compiled: bool) -> str:
    name, peak = cost.graph.name, cost.peak_layer
    if is_compiled:
        return f"{name} was compiled by Vela, which planned its arena."
    text = f"{name}: {amounts.format_si_count(cost.mac_count)} MACs in "
    text += f"{format_count(len(cost.layers), 'layer')}."
    if peak:
        text += (
            f" Layer {peak.index} ({peak.kind}) sets the peak, with {peak.live_bytes:,} live bytes;"
        )
        text += " a runtime adds its own scratch memory."
    return text


def _format_operator_counts(kinds: Iterable[str]) -> str:
    return amounts.format_name_list(
        [f"{count} × {kind}" for kind, count in Counter(kinds).most_common()]
    )


def _describe_ethos_u(compilation: VelaCompilation | None) -> Iterator[BudgetNote]:
    if compilation is None:
        return
    text = f"{compilation.target}: every operator runs on the NPU."
    if compilation.cpu_operators:
        operators = _format_operator_counts(op.kind for op in compilation.cpu_operators)
        text = f"{compilation.target}: the CPU runs {operators}."
    if compilation.seconds:
        areas = (
            f"{amounts.format_memory(size)} of {area}" for area, size in compilation.memory.items()
        )
        text += (
            f" Vela estimates {', '.join(areas)} and "
            f"{amounts.format_duration(compilation.seconds)} on the NPU at "
            f"{compilation.clock_hz / 1e6:g} MHz."
        )
    yield BudgetNote(text, "unsure" if compilation.cpu_operators else "good")


def _describe_neural_art(cost: ModelCost, unsupported: Mapping[int, str]) -> BudgetNote:
    if unsupported:
        kinds = _format_operator_counts(cost.layers[index].kind for index in unsupported)
        reasons = "; ".join(dict.fromkeys(unsupported.values()))
        return BudgetNote(f"Neural-ART: ST's documented rules exclude {kinds} ({reasons}).")
    return BudgetNote(
        "Neural-ART: no layer breaks ST's documented rules; only ST's compiler can confirm support."
    )


_MAC_COLUMN = ReportColumn("multiply_adds", "MACs", amounts.format_si_count)
_WEIGHTS_COLUMN = ReportColumn("weight_bytes", "Weights", amounts.format_memory)


def _build_layer_table(cost: ModelCost) -> ReportTable:
    columns = (
        LAYER_COLUMN,
        OPERATOR_COLUMN,
        _MAC_COLUMN,
        _WEIGHTS_COLUMN,
        ReportColumn("live_bytes", "Live bytes", amounts.format_memory),
    )
    rows = [
        (layer.index, layer.kind, layer.mac_count, layer.weight_bytes, layer.live_bytes)
        for layer in cost.layers
    ]
    return ReportTable(
        "layers",
        "Layers",
        columns,
        rows,
        {cost.peak_layer.index: "unsure"} if cost.peak_layer else {},
    )


def _build_operator_table(cost: ModelCost) -> ReportTable:
    totals: dict[str, tuple[int, int, int]] = {}
    for layer in cost.layers:
        count, mac_count, weight_bytes = totals.get(layer.kind, (0, 0, 0))
        totals[layer.kind] = (
            count + 1,
            mac_count + layer.mac_count,
            weight_bytes + layer.weight_bytes,
        )
    rows = sorted(((kind, *sums) for kind, sums in totals.items()), key=lambda row: -row[2])
    columns = (OPERATOR_COLUMN, ReportColumn("layers", "Layers", str), _MAC_COLUMN, _WEIGHTS_COLUMN)
    return ReportTable("operators", "Operators", columns, rows)
