"""Selecting int8 or float arithmetic for a QDQ layer, and converting its constants to match."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from inspector.core.tensor import Array, Quantization, TensorSpec
from inspector.model.onnx.nodes import Operand, TranslatedLayer


def resolve_arithmetic(layer: TranslatedLayer, outputs: Sequence[TensorSpec]) -> TranslatedLayer:
    """Convert `layer`'s constants, and set `computes_in` if its tensors have another type."""
    io_tensors: list[Operand | TensorSpec] = [
        *(layer.operands[index] for index in layer.data_indices),
        *outputs,
    ]
    on_codes = _can_compute_on_codes(layer, io_tensors)
    operands = list(layer.operands)
    for operand_index in layer.data_indices:
        operands[operand_index] = (_to_int8 if on_codes else _as_float)(operands[operand_index])
    if layer.has_weights:
        operands[1] = (_to_int8 if on_codes else _as_float)(operands[1])
        has_bias = len(operands) > max(*layer.data_indices, 1) + 1
        if has_bias and on_codes:
            source, axis = operands[layer.data_indices[0]], _get_output_axis(layer)
            operands[1] = _with_headroom(
                operands[1], axis, _to_accumulator_units(operands[-1], source, operands[1])
            )
            operands[-1] = _quantize_bias(operands[-1], source, operands[1])
        elif has_bias:
            operands[-1] = _as_float(operands[-1])
    compute_dtype = "int8" if on_codes else "float32"
    needs_conversion = any(
        tensor.quantization and tensor.dtype != compute_dtype for tensor in io_tensors
    )
    options = {**layer.options, "computes_in": compute_dtype} if needs_conversion else layer.options
    return replace(layer, operands=operands, options=options)


def _can_compute_on_codes(
    layer: TranslatedLayer, io_tensors: Sequence[Operand | TensorSpec]
) -> bool:
    if layer.codes == "inexact" or not all(
        tensor.dtype.itemsize == 1
        and tensor.quantization
        and not tensor.quantization.is_per_channel
        for tensor in io_tensors
    ):
        return False
    if layer.has_weights:
        weights = layer.operands[1]
        quantization, axis = weights.quantization, _get_output_axis(layer)
        is_axis_supported = quantization is not None and (
            quantization.axis == axis or not quantization.is_per_channel
        )
        return is_axis_supported and weights.dtype.itemsize == 1
    return (
        layer.codes == "rescales"
        or len({(tensor.quantization, tensor.dtype) for tensor in io_tensors}) == 1
    )


def _get_output_axis(layer: TranslatedLayer) -> int:
    return 3 if layer.kind == "DEPTHWISE_CONV_2D" else 0


def _as_float(operand: Operand) -> Operand:
    if operand.values is None or operand.quantization is None:
        return operand
    return replace(Operand.from_values(operand.dequantize(), np.float32), name=operand.name)


def _to_int8(operand: Operand) -> Operand:
    values, quantization = operand.values, operand.quantization
    if values is None or quantization is None or values.dtype == np.int8:
        return operand
    shift = 128 if values.dtype == np.uint8 else 0  # 4-bit values fit without a shift
    signed = Operand.from_values(values.astype(np.int16) - shift, np.int8)
    zero_points = tuple(zero_point - shift for zero_point in quantization.zero_points)
    return replace(
        signed, quantization=replace(quantization, zero_points=zero_points), name=operand.name
    )


def _compute_accumulator_scales(source: Operand, weights: Operand) -> Array:
    assert source.quantization and weights.quantization
    scales = np.array(weights.quantization.scales, np.float32)
    return np.asarray(scales * np.float32(source.quantization.scale))


def _to_accumulator_units(bias: Operand, source: Operand, weights: Operand) -> Array:
    """Return `bias` in units of the accumulator's scale, whatever its scale in the file."""
    with np.errstate(all="ignore"):
        scaled_bias = bias.dequantize().astype(np.float64).ravel() / _compute_accumulator_scales(
            source, weights
        )
    return np.asarray(np.nan_to_num(np.rint(scaled_bias)))


def _with_headroom(weights: Operand, axis: int, bias: Array) -> Operand:
    """Return `weights`, with a coarser scale in each channel whose accumulator could overflow.

    onnxruntime's quantizer gives a nearly dead channel a bias at the limit of int32, and ONNX's
    sums do not wrap. With such a bias, the weights' low bits contribute far less than 1 LSB of
    output.
    """
    assert weights.values is not None and weights.quantization
    if np.abs(bias).max() + math.prod(weights.shape) // bias.size * 255**2 < 2**31:
        return weights
    quantization = weights.quantization
    zero_points = np.broadcast_to(quantization.zero_points, bias.size)
    centred_weights = np.moveaxis(weights.values, axis, -1) - zero_points
    max_accumulator = np.abs(bias) + 255 * np.abs(centred_weights).reshape(-1, bias.size).sum(0)
    scale_factors = np.floor(max_accumulator / (2**31 - 1)) + 1
    values = np.ascontiguousarray(
        np.moveaxis(np.rint(centred_weights / scale_factors) + zero_points, -1, axis), np.int8
    )
    scales = (scale_factors * quantization.scales).astype(np.float32)
    quantization = Quantization(tuple(scales.tolist()), tuple(zero_points.tolist()), axis)
    return replace(weights, values=values, quantization=quantization)


def _quantize_bias(bias: Operand, source: Operand, weights: Operand) -> Operand:
    scales, dtype_range = _compute_accumulator_scales(source, weights), np.iinfo(np.int32)
    quantized_bias = Operand.from_values(
        _to_accumulator_units(bias, source, weights).clip(dtype_range.min, dtype_range.max)
    )
    quantization = Quantization(tuple(scales.tolist()), (0,) * scales.size)
    return replace(quantized_bias, quantization=quantization, name=bias.name)
