"""Lowering of element-wise operators, SOFTMAX and BATCH_MATMUL, with the simulator's tables."""

import math

import numpy as np

from inspector.core.tensor import Array
from inspector.sim.binary import compute_alignment, compute_binary_codes, compute_product_rescale
from inspector.sim.fixed_point import multiply
from inspector.sim.layer import Layer, require_quantization
from inspector.sim.reduction import compute_matmul_rescale
from inspector.sim.rescale import Rescale
from inspector.sim.run import ROUNDINGS
from inspector.sim.softmax import SUM_BITS, build_softmax_table
from inspector.sim.unary import FLOAT_FUNCTIONS, build_unary_table
from inspector.target.lowering.commands import (
    BufferLocation,
    FirmwareKernel,
    KernelCommand,
    KernelParameter,
    UnsupportedOperatorError,
)
from inspector.target.lowering.movement import make_copy_command, make_placeholder

_LANE_COUNT = 4
_CHUNK_SIZE = 256  # as in arithmetic.c
_ALL_BYTES = np.arange(256, dtype=np.uint8)


def pack_rescale(rescale: Rescale, channel_count: int) -> tuple[Array, tuple[int, ...]]:
    """Return one `pack_scales` per four channels, and the fields of `pack_requantization`."""
    multipliers = np.broadcast_to(rescale.multipliers, channel_count)
    shifts = np.where(multipliers == 0, -1, rescale.shifts)
    if shifts.max() > 30:
        raise UnsupportedOperatorError("with a multiplier over 2^30")
    table = np.pad(np.stack((multipliers, shifts)), ((0, 0), (0, -channel_count % _LANE_COUNT)))
    scales = table.reshape(2, -1, _LANE_COUNT).transpose(1, 0, 2).astype(np.int32)
    shifts_right = rescale.rounding == "double" and bool(shifts.max() < 0)
    rounding = ROUNDINGS.index(rescale.rounding)
    return scales, (rescale.zero_point, rescale.low, rescale.high, rounding, shifts_right)


def lower_activation(layer: Layer) -> list[KernelCommand]:
    return _make_unary_commands(
        layer, FirmwareKernel.LOOKUP, (layer.output.size, build_unary_table(layer))
    )


def lower_quantize(layer: Layer) -> list[KernelCommand]:
    if layer.get_input().dtype.itemsize == 1:
        return lower_activation(layer)
    if layer.get_input().dtype != np.float32:
        raise UnsupportedOperatorError(f"from {layer.get_input().dtype.name}")
    quantization, limits = require_quantization(layer.output), np.iinfo(layer.output.dtype)
    fields = (
        layer.output.size,
        float(quantization.scale),
        quantization.zero_point,
        limits.min,
        limits.max,
    )
    return _make_unary_commands(layer, FirmwareKernel.QUANTIZE, fields)


def lower_dequantize(layer: Layer) -> list[KernelCommand]:
    source = layer.get_input()
    if source.dtype.itemsize != 1:
        raise UnsupportedOperatorError(f"from {source.dtype.name}")
    table = require_quantization(source).dequantize(_ALL_BYTES.view(source.dtype), np.float32)
    return _make_unary_commands(layer, FirmwareKernel.DEQUANTIZE, (source.size, table))


def lower_softmax(layer: Layer) -> list[KernelCommand]:
    quantization, depth = require_quantization(layer.output), layer.output.shape[-1]
    if quantization.zero_point != -128 or abs(quantization.scale * 256 - 1) > 1e-3:
        raise UnsupportedOperatorError("with an output scale other than 1/256")
    if depth >= 2 << SUM_BITS:
        raise UnsupportedOperatorError(f"over {depth:,} values")
    fields = (layer.output.size // depth, depth, build_softmax_table(layer).astype(np.int32))
    return _make_unary_commands(layer, FirmwareKernel.SOFTMAX, fields)


def lower_binary(layer: Layer) -> list[KernelCommand]:
    for input_index, source in enumerate(layer.operator.inputs):
        other_codes = _tabulate_operand(layer, layer.operator.inputs[1 - input_index], source)
        if other_codes is not None:  # the output is a function of `source` alone, as in SiLU
            operands = [other_codes] * 2
            operands[input_index] = _ALL_BYTES.view(np.int8)
            fields = (layer.output.size, compute_binary_codes(layer, *operands))
            return _make_unary_commands(layer, FirmwareKernel.LOOKUP, fields, input_index)

    views = [
        np.broadcast_to(make_placeholder(layer.get_input(input_index)), layer.output.shape)
        for input_index in (0, 1)
    ]
    kernel = FirmwareKernel.MULTIPLY if layer.kind == "MUL" else FirmwareKernel.ADD
    return _make_binary_commands(layer, kernel, (), layer.output.size, views)


def lower_batch_matmul(layer: Layer) -> list[KernelCommand]:
    """Lower BATCH_MATMUL to dot products, with the reduced axis last in both operands."""
    batch_shape, views = layer.output.shape[:-2], []
    for input_index, transposed in enumerate(
        (layer.get_option("adj_x"), not layer.get_option("adj_y"))
    ):
        view = make_placeholder(layer.get_input(input_index))
        view = view.swapaxes(-1, -2) if transposed else view
        views.append(np.broadcast_to(view, (*batch_shape, *view.shape[-2:])))
    fields = (math.prod(batch_shape), *views[0].shape[-2:])
    return _make_binary_commands(
        layer, FirmwareKernel.MATMUL, fields, layer.output.shape[-1], views
    )


def _tabulate_operand(layer: Layer, tensor: int, source: int) -> Array | None:
    """Return the code of `tensor` for each byte of `source`, or None if it has other inputs."""
    graph = layer.graph
    if tensor == source:
        return _ALL_BYTES.view(np.int8)
    if tensor in graph.constants:
        return graph.constants[tensor].ravel() if graph.constants[tensor].size == 1 else None
    operator = graph.producers.get(tensor)
    if operator is None or operator.kind not in FLOAT_FUNCTIONS or operator.inputs[0] != source:
        return None
    return build_unary_table(Layer(graph, operator, layer.rounding))


def _make_binary_commands(
    layer: Layer,
    kernel: FirmwareKernel,
    leading_fields: tuple[int, ...],
    element_count: int,
    views: list[Array],
) -> list[KernelCommand]:
    """Return a call of `kernel`, after a copy to scratch of each input whose view is strided."""
    commands, locations = [], []
    scratch_bytes = 4 * min(element_count + _LANE_COUNT, _CHUNK_SIZE)
    for index, view in zip(layer.operator.inputs, views, strict=True):
        locations.append(BufferLocation(index))
        if not view.flags.c_contiguous:
            locations[-1] = BufferLocation(None, scratch_bytes)
            target = np.empty(view.shape, np.int8)
            commands.append(make_copy_command(view, BufferLocation(index), target, locations[-1]))
            scratch_bytes += view.size
    fields = (*leading_fields, *_pack_arithmetic(layer, element_count))
    output = BufferLocation(layer.operator.outputs[0])
    return [*commands, KernelCommand(kernel, fields, output, tuple(locations), scratch_bytes)]


def _pack_arithmetic(layer: Layer, element_count: int) -> tuple[KernelParameter, ...]:
    """Return the fields of `pack_arithmetic`."""
    offsets = [
        -require_quantization(layer.get_input(input_index)).zero_point for input_index in (0, 1)
    ]
    terms: list[KernelParameter] = [0, 0]
    if layer.kind == "MUL":
        rescale = compute_product_rescale(layer)
    elif layer.kind == "BATCH_MATMUL":
        rescale = compute_matmul_rescale(layer)
    else:
        alignment = compute_alignment(layer)
        rescale = alignment.rescale
        for input_index, sign in enumerate((1, -1 if layer.kind == "SUB" else 1)):
            shifted = (
                _ALL_BYTES.view(np.int8).astype(np.int64) + offsets[input_index]
            ) << alignment.left_shift
            scaled = multiply(
                shifted,
                alignment.multipliers[input_index],
                alignment.shifts[input_index],
                layer.rounding,
            )
            terms[input_index] = (sign * scaled).astype(np.int32)
    scales, output_fields = pack_rescale(rescale, _LANE_COUNT)
    return (element_count, *offsets, *terms, *scales.ravel().tolist(), *output_fields)


def _make_unary_commands(
    layer: Layer, kernel: FirmwareKernel, fields: tuple[KernelParameter, ...], input_index: int = 0
) -> list[KernelCommand]:
    operator = layer.operator
    return [
        KernelCommand(
            kernel,
            fields,
            BufferLocation(operator.outputs[0]),
            (BufferLocation(operator.inputs[input_index]),),
        )
    ]
