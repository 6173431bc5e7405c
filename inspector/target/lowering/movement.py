"""Lowering of data movement operators.

numpy represents a slice or a transpose as an offset and strides. Each operator is therefore applied
to an uninitialized placeholder array, and the resulting view defines the firmware's strided copy.
"""

import numpy as np

from inspector.core.tensor import Array, TensorSpec
from inspector.sim.kernels import KERNELS
from inspector.sim.layer import Layer
from inspector.sim.resize import compute_nearest_indices
from inspector.target.lowering.commands import (
    BufferLocation,
    FirmwareKernel,
    KernelCommand,
    UnsupportedOperatorError,
)


def make_placeholder(spec: TensorSpec) -> Array:
    return np.empty(spec.shape, np.int8)


def make_copy_command(
    source: Array, source_location: BufferLocation, target: Array, target_location: BufferLocation
) -> KernelCommand:
    """Return a copy between two views of equal shape, which start at the given locations."""
    run_bytes = 1
    axes: list[tuple[int, int, int]] = []  # innermost first
    for count, source_stride, target_stride in reversed(
        [*zip(source.shape, source.strides, target.strides, strict=True)]
    ):
        if count == 1:
            continue
        if not axes and source_stride == target_stride == run_bytes:
            run_bytes *= count
        elif axes and (source_stride, target_stride) == (
            axes[-1][0] * axes[-1][1],
            axes[-1][0] * axes[-1][2],
        ):
            axes[-1] = (axes[-1][0] * count, *axes[-1][1:])
        else:
            axes.append((count, source_stride, target_stride))
    # The firmware's innermost loop has the least overhead, so it gets the longest axis.
    axes = sorted(axes) or [(1, 0, 0)]
    fields = (run_bytes, len(axes), *(field for axis in axes for field in axis))
    return KernelCommand(FirmwareKernel.COPY, fields, target_location, (source_location,))


def lower_reshape(layer: Layer) -> list[KernelCommand]:
    """Return no command, because both tensors share a buffer, unless the input is a constant."""
    source, placeholder = layer.operator.inputs[0], make_placeholder(layer.output)
    if source not in layer.graph.constants:
        return []
    return [
        make_copy_command(
            placeholder,
            BufferLocation(source),
            placeholder,
            BufferLocation(layer.operator.outputs[0]),
        )
    ]


def lower_view(layer: Layer) -> list[KernelCommand]:
    input_index = 1 if layer.kind == "SPLIT" else 0
    placeholder = make_placeholder(layer.get_input(input_index))
    input_count = len(layer.operator.inputs)
    operands = [
        placeholder if index == input_index else _require_constant(layer, index)
        for index in range(input_count)
    ]
    result = KERNELS[layer.kind].prepare(layer)(*operands)
    parts: list[Array] = [result] if isinstance(result, np.ndarray | np.generic) else [*result]
    if isinstance(parts[0], np.generic):  # a scalar is a copy, so its offset is unknown
        raise UnsupportedOperatorError("down to a single value")
    source = layer.operator.inputs[input_index]
    return [
        make_copy_command(
            part,
            _locate_view(source, placeholder, part),
            np.empty(part.shape, np.int8),
            BufferLocation(output),
        )
        for part, output in zip(parts, layer.operator.outputs, strict=True)
    ]


def lower_pad(layer: Layer) -> list[KernelCommand]:
    source, placeholder = make_placeholder(layer.get_input()), make_placeholder(layer.output)
    output = layer.operator.outputs[0]
    paddings = zip(_require_constant(layer, 1).tolist(), source.shape, strict=True)
    interior = placeholder[tuple(slice(before, before + size) for (before, _), size in paddings)]
    quantization = layer.output.quantization
    zero_point = quantization.zero_point if quantization else 0
    fill_value = int(_require_constant(layer, 2).item()) if layer.has_input(2) else zero_point
    return [
        KernelCommand(FirmwareKernel.FILL, (placeholder.size, fill_value), BufferLocation(output)),
        make_copy_command(
            source,
            BufferLocation(layer.operator.inputs[0]),
            interior,
            _locate_view(output, placeholder, interior),
        ),
    ]


def lower_concatenation(layer: Layer) -> list[KernelCommand]:
    specs = [layer.graph.tensors[index] for index in layer.operator.inputs]
    if any(spec.quantization != layer.output.quantization for spec in specs):
        raise UnsupportedOperatorError("of tensors with different scales")
    placeholder = make_placeholder(layer.output)
    axis, output = layer.get_option("axis"), layer.operator.outputs[0]
    parts = np.split(placeholder, np.cumsum([spec.shape[axis] for spec in specs])[:-1], axis)
    return [
        make_copy_command(
            make_placeholder(spec),
            BufferLocation(index),
            part,
            _locate_view(output, placeholder, part),
        )
        for index, spec, part in zip(layer.operator.inputs, specs, parts, strict=True)
        if part.size
    ]


def lower_resize(layer: Layer) -> list[KernelCommand]:
    batch, height, width, channels = layer.get_input().shape
    pixels = np.arange(batch * height * width, dtype=np.uint32).reshape(batch, height, width)
    rows, columns = compute_nearest_indices(layer, 1), compute_nearest_indices(layer, 2)
    source_pixels = pixels.take(rows, 1).take(columns, 2)
    source = BufferLocation(layer.operator.inputs[0])
    output = BufferLocation(layer.operator.outputs[0])
    return [
        KernelCommand(
            FirmwareKernel.GATHER,
            (channels, source_pixels.size, source_pixels * channels),
            output,
            (source,),
        )
    ]


def _require_constant(layer: Layer, input_index: int) -> Array:
    if layer.operator.inputs[input_index] not in layer.graph.constants:
        raise UnsupportedOperatorError("with sizes that are computed at run time")
    return layer.get_constant(input_index)


def _locate_view(tensor: int, base: Array, view: Array) -> BufferLocation:
    return BufferLocation(tensor, view.ctypes.data - base.ctypes.data)
