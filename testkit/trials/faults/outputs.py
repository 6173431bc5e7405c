"""Faults in the output buffers, the export and the runtime's start-up."""

from dataclasses import replace
from functools import partial

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from testkit.trials.board import Hook, Level, require_condition
from testkit.trials.faults.registry import FaultList

FAULTS = FaultList()
_unlisted = partial(FAULTS.register, stage="output", level=Level.LAYERS, hook=Hook.OUTPUT)
_catalogued = partial(_unlisted, level=Level.OUTPUT, is_catalogued=True)


@_catalogued("output-unwritten")
def fill_output(values, context):
    return np.full_like(values, context.rng.choice((0, 0, 0x55, -1)))


@_catalogued("output-stale", level=Level.INPUT, needs_two_frames=True)
def read_previous_output(values, context):
    return context.previous[f"op{context.layer.index:03}"]


@_catalogued("output-order", hook=Hook.QUANTIZATION, heads=("yolov3", "blazeface"))
def swap_output_quantization(outputs, context):
    pairs = zip(outputs, reversed(outputs), strict=True)
    return [replace(other, key=output.key) for output, other in pairs]


@_catalogued("model-invalid", stage="model", level=Level.BOXES, hook=Hook.LOG)
def print_runtime_error(lines, context):
    return context.rng.choice(
        (
            ["Model provided is schema version 0 not equal to supported version 3."],
            [
                "Failed to resize buffer. Requested: 442368, available 261120, missing: 181248",
                "AllocateTensors() failed",
            ],
            [
                "E: NPU config mismatch. npu.macs_per_cc=8, optimizer.macs_per_cc=7",
                "Node ethos-u (number 0) failed to invoke with status 1",
            ],
        )
    )


@_catalogued("score-capped", stage="model", hook=Hook.MODEL, heads=("yolov2", "yolov3"))
def set_maximum_zero_point(model, context):
    for index in context.board.network.output_indices:
        model.subgraphs[0].tensors[index].quantization.zeroPoint = np.array([127])
    return model


@_catalogued("shared-scale", stage="model", hook=Hook.MODEL, heads=("yolov8",))
def export_pixel_boxes(model, context):
    """Append a MUL that turns the box rows into pixels, in the tensor that holds the scores."""
    graph, network = model.subgraphs[0], context.board.network
    require_condition(list(graph.outputs) == network.output_indices)
    shape, width = graph.tensors[graph.outputs[0]].shape, network.input_size[0]
    factors = np.where(np.arange(shape[1]) < 4, width, 1) - 128
    model.buffers.append(schema.BufferT(data=factors.astype(np.int8).view(np.uint8)))
    for name, tensor_shape, scale, buffer in (
        ("factors", [1, shape[1], 1], 1, len(model.buffers) - 1),
        ("pixel_detections", shape, width * network.outputs[0].scale, 0),
    ):
        quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[-128])
        graph.tensors.append(
            schema.TensorT(tensor_shape, schema.TensorType.INT8, buffer, name, quantization)
        )
    last = len(graph.tensors) - 1
    code = schema.BuiltinOperator.MUL
    model.operatorCodes.append(schema.OperatorCodeT(code, version=2, builtinCode=code))
    graph.operators.append(
        schema.OperatorT(
            len(model.operatorCodes) - 1,
            [graph.outputs[0], last - 1],
            [last],
            schema.BuiltinOptions.MulOptions,
            schema.MulOptionsT(),
        )
    )
    graph.outputs, model.signatureDefs = [last], None
    return model


@_unlisted("output-half-copied", level=Level.OUTPUT)
def copy_first_part(values, context):
    values.reshape(-1)[values.size // context.rng.choice((2, 4)) :] = 0
    return values


@_unlisted("output-isr-overwrite")
def write_over_output(values, context):
    count = values.size // 8
    start = context.rng.randrange(values.size - count)
    values.reshape(-1)[start : start + count] = context.generator.integers(-128, 128, count)
    return values


@_unlisted("output-pointer-offset")
def shift_output(values, context):
    return np.roll(values, context.rng.choice((1, 4, 16)))
