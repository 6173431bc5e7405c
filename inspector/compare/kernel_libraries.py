"""Reproduces the rescaling of two common kernel libraries, which no rounding mode matches."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from inspector.core.settings import Rounding
from inspector.core.tensor import Array
from inspector.model.graph import Graph
from inspector.sim.fixed_point import multiply_high
from inspector.sim.layer import Kernel, Layer, require_quantization
from inspector.sim.run import kernel_of
from inspector.sim.weighted import WeightedLayer, get_activation_index


@dataclass(frozen=True)
class KernelLibrary:
    """The arithmetic of a kernel library.

    `rescale` converts the accumulators of a layer with weights to LSB. `build_add_kernel`, if
    given, implements ADD and SUB. All other layers use `rounding`.
    """

    name: str
    rounding: Rounding
    rescale: Callable[[WeightedLayer, Array], Array]
    build_add_kernel: Callable[[Layer], Kernel] | None = None

    def build_kernel(self, graph: Graph, index: int) -> Kernel | None:
        """Return the kernel for layer `index`, or None if the simulator's is equivalent."""
        base_layer = Layer(graph, graph.operators[index])
        if self.build_add_kernel and base_layer.kind in ("ADD", "SUB") and base_layer.is_int8:
            return self.build_add_kernel(base_layer)
        layer = kernel_of(graph, index)
        if not isinstance(layer, WeightedLayer):
            return None

        def run_kernel(*inputs: Array) -> Array:
            codes = self.rescale(layer, layer.accumulators(*inputs)) + layer.rescale.zero_point
            return np.asarray(codes.clip(layer.rescale.low, layer.rescale.high), np.int8)

        return run_kernel


def _rescale_halves_up(layer: WeightedLayer, accumulators: Array) -> Array:
    """Rescale as vqrdmulh and vrshl do, with no correction for negative halves."""
    left_shifts, right_shifts = (np.maximum(sign * layer.rescale.shifts, 0) for sign in (1, -1))
    high = multiply_high(accumulators, layer.rescale.multipliers << left_shifts)
    return np.asarray((high + ((1 << right_shifts) >> 1)) >> right_shifts)


def _rescale_in_float32(layer: WeightedLayer, accumulators: Array) -> Array:
    operator = layer.layer
    input_scale = require_quantization(operator.get_input(get_activation_index(operator))).scale
    weight_quantization = operator.get_input(1).quantization
    assert weight_quantization
    factors = np.float32(input_scale) * np.array(weight_quantization.scales, np.float32)
    factors /= np.float32(require_quantization(operator.output).scale)
    return np.asarray(np.rint(accumulators.astype(np.float32) * factors))


def _build_21_bit_add_kernel(layer: Layer) -> Kernel:
    """Return a kernel that scales each input to the output's scale and rounds the sum once."""
    input_quantizations, output_quantization = (
        [require_quantization(layer.get_input(i)) for i in (0, 1)],
        require_quantization(layer.output),
    )
    ratios = np.array(
        [quantization.scale for quantization in input_quantizations], np.float32
    ) / np.float32(output_quantization.scale)
    shift = int(np.clip(21 - np.frexp(ratios.max())[1], 1, 40))
    factors = np.rint(np.ldexp(ratios, shift)).astype(np.int64) * (
        1,
        -1 if layer.kind == "SUB" else 1,
    )

    def run_kernel(*inputs: Array) -> Array:
        terms = zip(inputs, input_quantizations, factors, strict=True)
        total = sum(
            (codes.astype(np.int64) - quantization.zero_point) * factor
            for codes, quantization, factor in terms
        )
        rescaled = (total + (1 << (shift - 1))) >> shift
        return np.asarray(
            np.clip(rescaled + output_quantization.zero_point, *layer.get_activation_range()),
            np.int8,
        )

    return run_kernel


KERNEL_LIBRARIES = (
    KernelLibrary("double rounding with halves up", "double", _rescale_halves_up),
    KernelLibrary("a rescale in float32", "single", _rescale_in_float32, _build_21_bit_add_kernel),
)
"""LiteRT's optimized kernels, and XNNPACK."""
