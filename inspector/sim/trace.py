"""Tracing of a layer's output values back to their accumulators and rescale parameters."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from inspector.core.errors import InspectorError
from inspector.core.settings import Rounding
from inspector.core.tensor import Array
from inspector.model.graph import Graph
from inspector.sim.layer import Layer
from inspector.sim.reduction import AccumulatingKernel
from inspector.sim.rescale import Rescale
from inspector.sim.run import get_operands, kernel_of
from inspector.sim.weighted import WeightedLayer


@dataclass(frozen=True)
class ValueTrace:
    """The computation of one output value. `accumulator` includes the bias.

    `unrounded` is accumulator × multiplier × 2^(shift − 31) + zero_point, and `code` is the
    quantized value after rounding and clamping.
    """

    accumulator: int
    multiplier: int
    shift: int
    zero_point: int
    unrounded: float
    code: int

    def describe(self) -> str:
        return (
            f"accumulator {self.accumulator:,} × {self.multiplier:,} × 2^{self.shift - 31} "
            f"{self.zero_point:+} = {self.unrounded:.3f} → quantized value {self.code}"
        )


@dataclass(frozen=True, eq=False)
class LayerTrace:
    """A layer's `accumulators`, in the kernel's channels-last layout, and its rescale."""

    layer: Layer
    accumulators: Array
    rescale: Rescale

    def at(self, position: tuple[int, ...]) -> ValueTrace:
        """Return the trace of the output value at `position`, in the graph's axis order."""
        layer, rescale = self.layer, self.rescale
        output_spec = layer.graph.tensors[layer.operator.outputs[0]]
        if len(position) != len(output_spec.shape) or not all(
            0 <= i < n for i, n in zip(position, output_spec.shape, strict=True)
        ):
            raise InspectorError(
                f"Layer {layer.operator.index} has no value at {list(position)}; its shape is "
                f"{list(output_spec.shape)}."
            )
        position = layer.adapter.to_kernel_order(position)
        multiplier, shift, factor = (
            np.broadcast_to(values, layer.output.shape)[position]
            for values in (rescale.multipliers, rescale.shifts, rescale.factors)
        )
        accumulator = int(self.accumulators[position])
        # The kernel computes a uint8 output as int8.
        unsigned_offset = 128 if output_spec.dtype == np.uint8 else 0
        code = int(rescale(self.accumulators[position[:-1]])[position[-1:]]) + unsigned_offset
        zero_point = rescale.zero_point + unsigned_offset
        unrounded = float(accumulator * factor + zero_point)
        return ValueTrace(accumulator, int(multiplier), int(shift), zero_point, unrounded, code)


def trace_layer(
    model: Graph, index: int, tensors: Mapping[str, Array], rounding: Rounding = "double"
) -> LayerTrace | None:
    """Trace layer `index` on its inputs in `tensors`; return None if it has no accumulators."""
    kernel = kernel_of(model, index, rounding)
    if not isinstance(kernel, WeightedLayer | AccumulatingKernel):
        return None
    layer = Layer(model, model.operators[index])
    with layer.translate_errors():
        accumulators = np.asarray(kernel.accumulators(*get_operands(model, index, tensors)))
    return LayerTrace(layer, accumulators, kernel.rescale)
