"""Causes in a layer, and the kernel faults that replay them in one layer or in all."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from inspector.core.settings import Rounding
from inspector.core.tensor import Array
from inspector.diagnose.result import Cause, Stage
from inspector.diagnose.search import Hypothesis
from inspector.model.graph import Graph
from inspector.sim.layer import Kernel
from inspector.sim.run import kernel_of
from inspector.sim.weighted import WEIGHTED_KINDS, WeightedLayer

# fmt: off
ZERO_POINT_IGNORED = Cause("zero-point-ignored", Stage.LAYER, "Input zero point ignored",
    "Pass input_offset = −zero_point to the kernel, and fill its kernel sums before the first run.")
BIAS_MISSING = Cause("bias-missing", Stage.LAYER, "Bias left out",
    "Pass the layer's int32 bias to the kernel, and add it before rescaling.")
PADDING = Cause("padding", Stage.LAYER, "Padded with code 0",
    "Fill the border with the input's zero point, which is the code for a real 0.")
CHANNEL_SCALE = Cause("channel-scale", Stage.LAYER, "One scale for every channel",
    "Index the multiplier and the shift by output channel.")
WRAPAROUND = Cause("wraparound", Stage.LAYER, "Overflow wraps around",
    "Sum in 32 bits, and clamp to the activation's range before narrowing to int8.")
WEIGHTS_ERASED = Cause("weights-erased", Stage.LAYER, "Weights never flashed",
    "Flash the section that holds the weights, and map external flash before the first run.")
SHIFT = Cause("shift", Stage.LAYER, "Rescale off by a power of two",
    "Check the shift's sign and size: the factor is multiplier × 2^(shift − 31).")
CHANNEL_TAIL = Cause("channel-tail", Stage.LAYER, "Last channels wrong",
    "Handle the channels left after the last full vector, with a tail loop or a predicate (vctp).")
WEIGHT_LAYOUT = Cause("weight-layout", Stage.LAYER, "Weights in another axis order",
    "Export the weights in the order that the kernel reads; a .tflite holds OHWI, and 1HWO for "
    "depthwise layers.")
WEIGHTS_CORRUPT = Cause("weights-corrupt", Stage.LAYER, "Weights corrupted",
    "Read the model back from the board and compare it with the file; then check the flash's "
    "timing, and any code that writes near the model in RAM.")
MEMORY_OVERWRITE = Cause("memory-overwrite", Stage.LAYER, "Tensor overwritten",
    "Set a data watchpoint on those bytes, and look for an interrupt handler, DMA transfer or "
    "stack that overlaps the arena.")
STALE_LINES = Cause("stale-lines", Stage.LAYER, "Stale cache lines",
    "Call SCB_InvalidateDCache_by_Addr() on the buffer after the NPU or DMA has written it, and "
    "align it to 32 bytes.")
LAYER_UNEXPLAINED = Cause("layer-unexplained", Stage.LAYER, "A faulty layer",
    "Run that layer with the reference kernel, and check its scratch buffer and the arena for "
    "overlaps.")
CAPTURE_OVERWRITTEN = Cause("capture-overwritten", Stage.CAPTURE, "Dump taken too late",
    "Copy each tensor out before the next layer runs, and the input before the inference; the "
    "arena is reused.")
LIDAR_STAGE = Cause("lidar-stage", Stage.LAYER, "A faulty LiDAR stage",
    "Compare that stage's result with the PC's, which `inspector lidar` can save.")
# fmt: on

VECTOR_WIDTHS = (16, 8, 4, 32, 64)
"""The numbers of channels that a kernel may process at a time, commonest first."""


@dataclass(frozen=True, eq=False)
class KernelFault:
    """`build_kernel` changes a layer's kernel, and returns None if the fault cannot occur in it."""

    build_kernel: Callable[[Any], Kernel | None]
    operator_kinds: tuple[str, ...] = WEIGHTED_KINDS

    def apply(self, kind: str, kernel: Kernel) -> Kernel | None:
        is_supported = isinstance(kernel, WeightedLayer) or kind not in WEIGHTED_KINDS
        return self.build_kernel(kernel) if is_supported and kind in self.operator_kinds else None


def build_overrides(
    graph: Graph,
    rounding: Rounding,
    faults: Iterable[KernelFault],
    layer_indices: Iterable[int] | None = None,
) -> dict[int, Kernel]:
    """Return the kernels of those `layer_indices` (by default all) that `faults` change."""
    overrides: dict[int, Kernel] = {}
    indices = range(len(graph.operators)) if layer_indices is None else layer_indices
    for fault, index in itertools.product(faults, indices):
        if (kind := graph.operators[index].kind) in fault.operator_kinds:
            kernel = fault.apply(kind, overrides.get(index) or kernel_of(graph, index, rounding))
            overrides.update({index: kernel} if kernel else {})
    return overrides


def list_weighted_layers(graph: Graph) -> list[int]:
    return [operator.index for operator in graph.operators if operator.kind in WEIGHTED_KINDS]


def _replace_rescale(layer: WeightedLayer, **changes: Any) -> WeightedLayer:
    return replace(layer, rescale=replace(layer.rescale, **changes))


def _scale_zero_point(factor: int, padding_factor: int, layer: WeightedLayer) -> Kernel | None:
    if not (zero_point := layer.input_zero_point):
        return None
    return replace(
        layer, input_zero_point=factor * zero_point, padding_value=padding_factor * zero_point
    )


def _omit_bias(layer: WeightedLayer) -> Kernel | None:
    return replace(layer, bias=np.zeros_like(layer.bias)) if layer.bias.any() else None


def _pad_with_zero(kernel: Kernel) -> Kernel | None:
    if isinstance(kernel, WeightedLayer):
        is_padded = kernel.window and kernel.padding_value and any(kernel.window.after)
        return replace(kernel, padding_value=0) if is_padded else None

    def run_pad(image: Array, *others: Array) -> Array:
        zeros, ones = (kernel(np.full_like(image, code), *others) for code in (0, 1))
        padded = np.asarray(kernel(image, *others))
        return np.where(np.equal(zeros, ones), padded.dtype.type(0), padded)

    return run_pad


def _share_scale(select_channel: Callable[[Array], Any], layer: WeightedLayer) -> Kernel | None:
    if np.ptp(layer.rescale.factors) == 0:
        return None
    channel = select_channel(layer.rescale.factors)
    multipliers, shifts = (
        np.full_like(values, values[channel])
        for values in (layer.rescale.multipliers, layer.rescale.shifts)
    )
    return _replace_rescale(layer, multipliers=multipliers, shifts=shifts)


def _clamp_minimum_only(layer: WeightedLayer) -> Kernel:
    return lambda *inputs: np.maximum(
        layer.rescale.apply_unclamped(layer.accumulators(*inputs)), layer.rescale.low
    ).astype(np.int8)


def _narrow_accumulators(layer: WeightedLayer) -> Kernel:
    return lambda *inputs: layer.rescale(
        layer.accumulators(*inputs).astype(np.int16).astype(np.int32)
    )


def _erase_weights(value: int, includes_bias: bool, layer: WeightedLayer) -> Kernel:
    bias = np.full_like(layer.bias, value) if includes_bias else layer.bias
    return replace(layer, weights=np.full_like(layer.weights, value), bias=bias)


def _change_shift(factor: int, bit_count: int, layer: WeightedLayer) -> Kernel:
    shifts = np.clip(layer.rescale.shifts * factor + bit_count, -31, 30)
    return _replace_rescale(layer, shifts=shifts)


def get_tail_start(channel_count: int, vector_width: int) -> int:
    """Return the first channel after the last full vector, or 0 if there is no such channel."""
    return channel_count % vector_width and channel_count // vector_width * vector_width


def _skip_output_tail(vector_width: int, layer: WeightedLayer) -> Kernel | None:
    start = get_tail_start(layer.bias.size, vector_width)
    is_written = np.arange(layer.bias.size) < start
    return (lambda *inputs: layer(*inputs) * is_written) if start else None


def _skip_input_tail(vector_width: int, layer: WeightedLayer) -> Kernel | None:
    start = get_tail_start(depth := layer.weights.shape[-1], vector_width)
    if not start or layer.layer.kind == "DEPTHWISE_CONV_2D":
        return None
    return replace(layer, weights=layer.weights * (np.arange(depth) < start))


def _permute_weights(order: tuple[int, ...], is_read: bool, layer: WeightedLayer) -> Kernel | None:
    """A matrix counts as OHWI with H = W = 1, and depthwise 1HWO weights as OHWI with I = 1."""
    is_depthwise = layer.layer.kind == "DEPTHWISE_CONV_2D"
    stored = layer.weights if layer.weights.ndim == 4 else layer.weights[:, None, None]
    if is_depthwise:
        order = tuple({0: 3, 3: 0}.get(axis, axis) for axis in order)
    if is_read:
        weights = stored.reshape([stored.shape[i] for i in order]).transpose(np.argsort(order))
    else:
        weights = stored.transpose(order)
    weights = np.ascontiguousarray(weights).reshape(layer.weights.shape)
    return None if np.array_equal(weights, layer.weights) else replace(layer, weights=weights)


def _iter_kernel_faults() -> Iterator[tuple[Cause, float, str, Callable[[Any], Kernel | None]]]:
    """Yield the cause, the cost in bits, the description and the kernel builder of each fault."""
    for cost_bits, description, factors in (
        (4, "leaves out its input's zero point", (0, 0)),
        (6, "leaves out its input's zero point, except in the padding", (0, 1)),
        (6, "adds its input's zero point instead of subtracting it", (-1, -1)),
    ):
        yield ZERO_POINT_IGNORED, cost_bits, description, partial(_scale_zero_point, *factors)
    yield BIAS_MISSING, 4, "leaves out its bias", _omit_bias
    yield PADDING, 4, "pads with code 0 instead of the zero point", _pad_with_zero
    for cost_bits, name, select_channel in (
        (4, "scale of channel 0", lambda _: 0),
        (7, "scale of the last channel", lambda _: -1),
        (7, "largest scale", np.argmax),
        (7, "smallest scale", np.argmin),
    ):
        description = f"uses the {name} for every channel"
        yield CHANNEL_SCALE, cost_bits, description, partial(_share_scale, select_channel)
    description = "wraps around past the ends of int8 instead of saturating"
    yield WRAPAROUND, 5, description, partial(_replace_rescale, wrap=True)
    yield WRAPAROUND, 6, description, _clamp_minimum_only
    yield WRAPAROUND, 6, "keeps its sums in 16 bits, which wrap around", _narrow_accumulators
    for value, includes_bias in itertools.product((-1, 0), (False, True)):
        operands = "weights and a bias" if includes_bias else "weights"
        description = f"computes with {operands} that are all 0x{value & 255:02X}"
        yield WEIGHTS_ERASED, 5, description, partial(_erase_weights, value, includes_bias)
    for bits in (1, -1, 2, -2, 3, -3, 4, -4, 5, 6, 7, 8):
        description = f"scales its result {2 ** abs(bits)}× too {'high' if bits > 0 else 'low'}"
        yield SHIFT, 5 if abs(bits) == 1 else 8, description, partial(_change_shift, 1, bits)
    yield SHIFT, 7, "leaves out its right shift", partial(_change_shift, 0, 0)
    yield SHIFT, 7, "shifts left instead of right", partial(_change_shift, -1, 0)
    for rank, width in enumerate(VECTOR_WIDTHS):
        tail = f"channels after its last full vector of {width}"
        yield CHANNEL_TAIL, 6 + rank, f"never writes the {tail}", partial(_skip_output_tail, width)
        yield CHANNEL_TAIL, 6 + rank, f"skips the input {tail}", partial(_skip_input_tail, width)
    common_orders = [(1, 2, 3, 0), (0, 3, 1, 2), (3, 0, 1, 2)]
    for order in dict.fromkeys([*common_orders, *list(itertools.permutations(range(4)))[1:]]):
        name, cost_bits = "".join("OHWI"[i] for i in order), 6 if order in common_orders else 11
        description = f"has its weights stored as {name} instead of the model file's order"
        yield WEIGHT_LAYOUT, cost_bits, description, partial(_permute_weights, order, False)
        description = f"reads the model file's weights as {name}"
        yield WEIGHT_LAYOUT, cost_bits + 1, description, partial(_permute_weights, order, True)


KERNEL_HYPOTHESES = tuple(
    Hypothesis(
        description,
        KernelFault(build_kernel, (*WEIGHTED_KINDS, "PAD") if cause is PADDING else WEIGHTED_KINDS),
        cause,
        cost_bits=cost_bits,
    )
    for cause, cost_bits, description, build_kernel in _iter_kernel_faults()
)
"""Each description follows the name of a layer. `build_overrides` replays the changes."""
KERNEL_CAUSES = tuple(dict.fromkeys(entry.cause for entry in KERNEL_HYPOTHESES if entry.cause))


def list_kernel_hypotheses(is_output_uniform: bool) -> list[Hypothesis[KernelFault]]:
    """An output that is equal at all positions makes erased weights the likeliest cause."""
    return [
        replace(entry, cost_bits=2)
        if is_output_uniform and entry.cause is WEIGHTS_ERASED
        else entry
        for entry in KERNEL_HYPOTHESES
    ]
