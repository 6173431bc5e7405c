"""Injecting faults into the layers of the network."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from inspector.core.errors import InspectorError
from inspector.core.tensor import Array
from inspector.demo.injection.board import (
    InjectionOptions,
    InjectionResult,
    SimulatedBoard,
    is_visibly_different,
)
from inspector.demo.injection.memory import insert_old_lines
from inspector.diagnose.catalogue.layers import KERNEL_HYPOTHESES, list_weighted_layers
from inspector.diagnose.fits.memory import ByteRange
from inspector.diagnose.result import Cause
from inspector.sim.layer import Kernel
from inspector.sim.run import kernel_of, run_layer
from inspector.sim.weighted import WeightedLayer


def inject_layer_fault(
    cause: Cause, board: SimulatedBoard, options: InjectionOptions
) -> InjectionResult | None:
    for index in options.list_candidate_layers(board.graph):
        kernel = _get_kernel(board, index)
        for hypothesis in options.shuffle(h for h in KERNEL_HYPOTHESES if h.cause is cause):
            faulty_kernel = hypothesis.change.apply(board.graph.operators[index].kind, kernel)
            if faulty_kernel and (result := _run_with_kernel(board, index, faulty_kernel)):
                return result
    return None


def inject_weight_bit_flip(
    board: SimulatedBoard, options: InjectionOptions
) -> InjectionResult | None:
    """Flip the sign bit of one weight."""
    for index in options.list_candidate_layers(board.graph):
        if isinstance(layer := _get_kernel(board, index), WeightedLayer):
            for weight_index in options.rng.integers(layer.weights.size, size=16):
                weights = layer.weights.copy()
                weights.flat[weight_index] ^= -128
                if result := _run_with_kernel(board, index, replace(layer, weights=weights)):
                    return result
    return None


def inject_output_corruption(
    corrupt_values: Callable[[SimulatedBoard, InjectionOptions, Array], Array],
    board: SimulatedBoard,
    options: InjectionOptions,
) -> InjectionResult | None:
    """Apply `corrupt_values` to the correct output of one layer."""
    for index in options.list_candidate_layers(board.graph):
        reference_kernel = _get_kernel(board, index)

        def run_faulty_kernel(*inputs: Array, reference_kernel: Kernel = reference_kernel) -> Array:
            return corrupt_values(board, options, np.asarray(reference_kernel(*inputs)))

        is_large = board.graph.tensors[board.graph.operators[index].outputs[0]].size >= 256
        if is_large and (result := _run_with_kernel(board, index, run_faulty_kernel)):
            return result
    return None


def insert_stale_lines(board: SimulatedBoard, options: InjectionOptions, values: Array) -> Array:
    # The previous input stands in for the earlier content of this arena range.
    return insert_old_lines(values, board.previous_run["input"], 0.05, options.rng)


def overwrite_bytes(board: SimulatedBoard, options: InjectionOptions, values: Array) -> Array:
    start = int(options.rng.integers(values.nbytes - 64))
    return ByteRange(start, start + 64, b"\x55").overwrite(values)


def scatter_values(board: SimulatedBoard, options: InjectionOptions, values: Array) -> Array:
    rng = options.rng
    shuffled = rng.permutation(values.ravel()).reshape(values.shape)
    return np.where(rng.random(values.shape) < 0.2, shuffled, values)


def inject_model_mismatch(
    board: SimulatedBoard, options: InjectionOptions
) -> InjectionResult | None:
    """Run the same architecture with perturbed weights, as after retraining."""
    rng, kernels = options.rng, {}
    for index in list_weighted_layers(board.graph):
        if isinstance(layer := _get_kernel(board, index), WeightedLayer):
            weights = layer.weights + rng.integers(-24, 25, layer.weights.shape)
            kernels[index] = replace(layer, weights=weights.clip(-127, 127).astype(np.int8))
    return (
        InjectionResult((board.run(board.healthy_run["input"], kernels),))
        if len(kernels) > 2
        else None
    )


def inject_overwritten_capture(
    board: SimulatedBoard, options: InjectionOptions
) -> InjectionResult | None:
    graph, run = board.graph, board.healthy_run
    for index in options.list_candidate_layers(graph):
        later_layers = [
            layer_index for layer_index in list_weighted_layers(graph) if layer_index > index
        ][1:2]
        key, *later_keys = (
            graph.tensors[graph.operators[i].outputs[0]].key for i in (index, *later_layers)
        )
        for later in (run[later_key].tobytes() for later_key in later_keys):
            values = ByteRange(0, min(len(later), run[key].nbytes), later).overwrite(run[key])
            if is_visibly_different(values, run[key], 64):
                return InjectionResult(({**run, key: values},), layer=index)
    return None


def _run_with_kernel(board: SimulatedBoard, index: int, kernel: Kernel) -> InjectionResult | None:
    rounding = board.pipeline.network.rounding
    key, values = next(
        iter(run_layer(board.graph, index, board.healthy_run, rounding, kernel).items())
    )
    if not is_visibly_different(values, board.healthy_run[key]):
        return None
    return InjectionResult((board.run(board.healthy_run["input"], {index: kernel}),), layer=index)


def _get_kernel(board: SimulatedBoard, index: int) -> Kernel:
    if not 0 <= index < len(board.graph.operators):
        raise InspectorError(f"There is no layer {index}; choose another.")
    return kernel_of(board.graph, index, board.pipeline.network.rounding)
