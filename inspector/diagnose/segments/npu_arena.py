"""From a dump of a compiled model's arena to the operations that must contain the fault."""

from dataclasses import replace

from inspector.compare.npu.arena import check_arena
from inspector.diagnose.catalogue.layers import LAYER_UNEXPLAINED
from inspector.diagnose.context import CheckResults, DiagnosisContext
from inspector.diagnose.network_replay import NetworkReplay
from inspector.diagnose.result import Remark, Stage, ViewTarget
from inspector.sim import why_not_simulated

_FIX = (
    "Check the model's bytes in the board's memory, cache maintenance and what else writes the "
    "arena. `inspector bisect` on the Vela file narrows a span to one operation."
)


def check_npu_arena(context: DiagnosisContext) -> CheckResults:
    """The firmware may reuse the arena after an inference, so exact outputs overrule it."""
    content, values = context.frame.npu_arena, context.board.input_values
    graph = next((model for model in context.models if model.is_compiled), None)
    result = context.get_stage_result(Stage.LAYER)
    if (
        content is None
        or graph is None
        or context.unsupported_reason
        or why_not_simulated(graph)
        or (values is None and context.frame.source is None)
        or (result and context.has_passed(Stage.LAYER) and result.is_exact)
        or any(finding.proven and finding.stage is not Stage.LAYER for finding in context.findings)
    ):
        return
    input_values = NetworkReplay(context).reference_run["input"] if values is None else values
    arena = check_arena(graph, input_values, content, context.pipeline.network.rounding)
    operations = arena.candidate_operations
    if operations and (values is not None or arena.is_input_confirmed):
        finding = LAYER_UNEXPLAINED.create_finding(
            arena.message,
            False,
            ViewTarget("output"),
            first_operation=operations[0],
            last_operation=operations[-1],
        )
        yield replace(finding, fix=_FIX)
    elif operations:
        yield Remark(f"If the board had exactly this input, {arena.message}")
    else:
        yield Remark(arena.message)
