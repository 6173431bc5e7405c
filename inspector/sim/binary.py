"""Element-wise operators of two inputs, which broadcast. On int8 each is a 256 × 256 table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from inspector.core.tensor import Array
from inspector.sim import unary
from inspector.sim.fixed_point import multiply, quantize_multiplier
from inspector.sim.layer import Kernel, Layer, require, require_quantization
from inspector.sim.rescale import Rescale

_BLOCK_VALUE_COUNT = 1 << 16  # `take` widens its indices to 64 bits, so blocks bound its memory

FLOAT_FUNCTIONS: Mapping[str, Callable[[Array, Array], Array]] = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "SQUARED_DIFFERENCE": lambda a, b: np.square(a - b),
    "PRELU": lambda x, alpha: np.where(x >= 0, x, x * alpha),
    "MINIMUM": np.minimum,
    "MAXIMUM": np.maximum,
}
"""The function of each operator on float32 values, and on the integers of shape arithmetic."""


@dataclass(frozen=True, eq=False)
class ScaleAlignment:
    """The parameters with which ADD, SUB and SQUARED_DIFFERENCE convert inputs to a common scale.

    Each input minus its zero point is shifted left by `left_shift`, then scaled by its entry of
    `multipliers` and `shifts`. `rescale` converts the combined value to the output scale.
    """

    left_shift: int
    multipliers: Array
    shifts: Array
    rescale: Rescale


def compute_alignment(layer: Layer) -> ScaleAlignment:
    scales = np.array([require_quantization(layer.get_input(i)).scale for i in (0, 1)])
    if layer.kind == "SQUARED_DIFFERENCE":
        left_shift, power = 0 if layer.is_int16 else 7, 2
    else:
        left_shift, power = 15 if layer.is_int16 else 20, 1
    common_scale = 2 * scales.max()
    real = (common_scale / 2**left_shift) ** power / require_quantization(layer.output).scale
    return ScaleAlignment(
        left_shift, *quantize_multiplier(scales / common_scale), Rescale.from_layer(layer, real)
    )


def compute_product_rescale(layer: Layer) -> Rescale:
    """Return the rescale for the product of both centred inputs, in MUL and negative PRELU."""
    first, second = (require_quantization(layer.get_input(i)).scale for i in (0, 1))
    return Rescale.from_layer(layer, first * second / require_quantization(layer.output).scale)


def compute_binary_codes(layer: Layer, first: Array, second: Array) -> Array:
    """Compute the quantized result directly, without a lookup table."""
    a, b = (
        codes.astype(np.int64) - require_quantization(layer.get_input(position)).zero_point
        for position, codes in enumerate((first, second))
    )
    if layer.kind == "MUL":
        return compute_product_rescale(layer)(a * b)
    if layer.kind == "PRELU":
        ratio = (
            require_quantization(layer.get_input()).scale / require_quantization(layer.output).scale
        )
        return np.where(
            a >= 0, Rescale.from_layer(layer, ratio)(a), compute_product_rescale(layer)(a * b)
        )
    alignment = compute_alignment(layer)
    a, b = (
        multiply(
            centred << alignment.left_shift,
            alignment.multipliers[i],
            alignment.shifts[i],
            layer.rounding,
        )
        for i, centred in enumerate((a, b))
    )
    return alignment.rescale(FLOAT_FUNCTIONS[layer.kind](a, b))


def build_binary_table(layer: Layer) -> Array:
    """Return an int8 [256, 256] table, indexed by the raw bytes of the first and second input."""
    codes = np.arange(256, dtype=np.uint8).view(np.int8)
    return compute_binary_codes(layer, codes[:, None], codes[None, :])


def fuse_silu(layer: Layer, get_kernel: Callable[[int], Kernel]) -> tuple[str, Kernel] | None:
    """For x × LOGISTIC(x), return the LOGISTIC output's key and a faster kernel that reads only x.

    The fused kernel is valid only if that output was neither spliced nor overridden.
    """
    if layer.kind != "MUL" or not layer.is_int8:
        return None
    for position in (0, 1):
        gate = layer.graph.producers.get(layer.operator.inputs[1 - position])
        if gate and gate.kind == "LOGISTIC" and gate.inputs == (layer.operator.inputs[position],):
            break
    else:
        return None
    codes = np.arange(256, dtype=np.uint8).view(np.int8)
    pair = codes, np.asarray(get_kernel(gate.index)(codes))
    apply = unary.make_lookup_kernel(
        compute_binary_codes(layer, pair[position], pair[1 - position])
    )
    return layer.get_input(1 - position).key, lambda *inputs: apply(inputs[position])


def prepare_divide(layer: Layer) -> Kernel:
    layer.expect_shape(np.broadcast_shapes(layer.get_input(0).shape, layer.get_input(1).shape))
    low, high = layer.get_activation_range()
    return lambda a, b: np.clip(a / b, low, high)


def prepare(layer: Layer) -> Kernel:
    layer.expect_shape(np.broadcast_shapes(layer.get_input(0).shape, layer.get_input(1).shape))
    function = FLOAT_FUNCTIONS[layer.kind]
    if layer.kind in ("MINIMUM", "MAXIMUM"):  # these compare quantized values without rescaling
        return function
    if layer.is_int16:
        return lambda a, b: compute_binary_codes(layer, a, b)
    if not layer.is_int8:
        require(layer.output.quantization is None, f"it computes in {layer.output.dtype.name}")
        low, high = layer.get_activation_range()
        return lambda a, b: np.clip(function(a, b), low, high)
    table, shape = cache(lambda: build_binary_table(layer).ravel()), layer.output.shape

    def run_kernel(first: Array, second: Array) -> Array:
        pairs = np.empty(shape, np.uint16)
        pairs[...] = first.view(np.uint8)
        pairs <<= 8
        pairs |= second.view(np.uint8)
        indices, result = pairs.ravel(), np.empty(pairs.size, np.int8)
        for start in range(0, pairs.size, _BLOCK_VALUE_COUNT):
            block = slice(start, start + _BLOCK_VALUE_COUNT)
            table().take(indices[block], out=result[block], mode="wrap")
        return result.reshape(shape)

    return run_kernel
