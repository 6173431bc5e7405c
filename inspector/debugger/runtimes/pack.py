"""The runtime in firmware/runtime, through the tables of its model pack."""

from inspector.case.case import Case
from inspector.core.errors import InspectorError
from inspector.debugger.firmware import require_elf
from inspector.debugger.layout import AttachOptions, Call, RuntimeLayout, WeightRange
from inspector.debugger.target import DebugTarget
from inspector.sim.run import ROUNDINGS
from inspector.target.pack import IDENTITY_SIZE, pack_model

_RUN_LAYER = "runtime_run_layer"


def is_applicable(case: Case, options: AttachOptions) -> bool:
    return case.inputs.elf is not None and _RUN_LAYER in case.inputs.elf.symbol_table.rows


def find_layout(target: DebugTarget, case: Case, options: AttachOptions) -> RuntimeLayout:
    graph = case.inputs.model
    if graph is None:
        raise InspectorError("A pack cannot be converted back to a model; give it with --model.")
    address = require_elf(case).get_symbol(_RUN_LAYER).address
    engine = target.run_to(address).registers[0]
    pack_address, arena_address = target.read_words(engine, 2)
    identity = target.read_memory(pack_address, IDENTITY_SIZE)
    packs = (pack_model(graph, rounding) for rounding in ROUNDINGS)
    pack = next((pack for pack in packs if pack.content.startswith(identity)), None)
    if pack is None:
        raise InspectorError(
            f"The pack at {pack_address:#010x} was not made from {graph.name} by this version; "
            "give the model that the firmware runs, or pack it again."
        )
    calls = (
        Call(address, {0: engine, 1: op.index}, tuple(graph.tensors[i] for i in op.outputs), op)
        for op in graph.operators
    )
    weights = (
        WeightRange(layer, pack_address + span.start, pack.content[span.start : span.stop])
        for layer, span in pack.weights.items()
    )
    addresses = {key: arena_address + offset for key, offset in pack.arena_offsets.items()}
    return RuntimeLayout(graph, graph.signature.inputs, tuple(calls), addresses, tuple(weights))
