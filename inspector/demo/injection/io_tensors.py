"""Injecting faults into the input tensor and the output tensors."""

from dataclasses import replace
from itertools import combinations

from inspector.compare.tolerances import TOLERANCES
from inspector.demo.injection.board import (
    InjectionOptions,
    InjectionResult,
    SimulatedBoard,
    is_visibly_different,
)
from inspector.demo.injection.memory import insert_old_lines
from inspector.diagnose.catalogue.inputs import FIT, PITCH, list_input_hypotheses
from inspector.diagnose.fits.memory import ByteRange
from inspector.diagnose.fits.network import is_dense
from inspector.diagnose.result import Cause
from inspector.diagnose.search import COMMON_COST_BITS
from inspector.diagnose.segments.output import FILL_BYTES, exchange_outputs


def inject_input_fault(
    cause: Cause, board: SimulatedBoard, options: InjectionOptions
) -> InjectionResult | None:
    # Another fit is a fault only if the profile states one.
    stated = replace(board.input_builder, pipeline=board.pipeline.edit(board.fit_edits))
    faults = [entry for entry in list_input_hypotheses(stated) if entry.cause is cause]
    for fault in options.shuffle(entry for entry in faults if entry.cost_bits <= COMMON_COST_BITS):
        values = board.input_builder.build_input([fault.change])
        if is_visibly_different(values, board.healthy_run["input"], values.size // 20):
            run = board.run(values)
            is_output_sufficient = is_dense(board.get_output_tensors(run)) and cause is not PITCH
            tensors = {
                **({} if is_output_sufficient else {"input": values}),
                **board.get_outputs(run),
            }
            return InjectionResult((tensors,), edits=board.fit_edits if cause is FIT else {})
    return None


def inject_uncleaned_input(
    board: SimulatedBoard, options: InjectionOptions
) -> InjectionResult | None:
    old = board.previous_run["input"]
    values = insert_old_lines(board.healthy_run["input"], old, 0.15, options.rng)
    return InjectionResult(({"input": values, **board.get_outputs(board.run(values))},))


def inject_unwritten_output(
    board: SimulatedBoard, options: InjectionOptions
) -> InjectionResult | None:
    fill_byte, outputs = options.shuffle(FILL_BYTES[:2])[0], board.get_outputs(board.healthy_run)
    tensors = {
        key: ByteRange(0, values.nbytes, bytes([fill_byte])).overwrite(values)
        for key, values in outputs.items()
    }
    is_output_small = sum(values.size for values in outputs.values()) < 16
    return InjectionResult(
        ({"input": board.healthy_run["input"], **tensors} if is_output_small else tensors,)
    )


def inject_stale_output(board: SimulatedBoard, options: InjectionOptions) -> InjectionResult | None:
    old, new = board.get_outputs(board.previous_run), board.get_outputs(board.healthy_run)
    min_value_count, tolerance_lsb = (
        (2, 3)
        if is_dense(board.get_output_tensors(board.previous_run))
        else (1, int(TOLERANCES.min_decisive_error))
    )
    if not any(
        is_visibly_different(old[key], new[key], min_value_count, tolerance_lsb) for key in old
    ):
        return None
    return InjectionResult(
        tuple({"input": run["input"], **old} for run in (board.previous_run, board.healthy_run))
    )


def inject_output_order(board: SimulatedBoard, options: InjectionOptions) -> InjectionResult | None:
    outputs = board.get_outputs(board.healthy_run)
    for first, second in options.shuffle(combinations(range(len(outputs)), 2)):
        arrays = exchange_outputs([*outputs.values()], first, second)
        if any(map(is_visibly_different, arrays, outputs.values())):
            return InjectionResult((dict(zip(outputs, arrays, strict=True)),))
    return None
