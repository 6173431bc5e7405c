"""Boards whose arithmetic differs from the simulator's, and a generated model for them."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from inspector.demo.injection.board import SimulatedBoard
from inspector.diagnose.input_builder import InputBuilder
from inspector.model.cutting import extract_subgraph
from inspector.model.tflite.writer import write_tflite
from inspector.preprocess.transform import compute_resize_transform
from inspector.sim import simulate
from inspector.sim.influence import has_rounding
from inspector.sim.run import kernel_of
from testkit.tflite_reference import OPTIMIZED_KERNELS, RandomModel

FILTERS = (cv2.INTER_LINEAR, cv2.INTER_LINEAR, cv2.INTER_AREA, cv2.INTER_NEAREST, cv2.INTER_CUBIC)
XNNPACK = OpResolverType.AUTO


class _OpenCvInputBuilder(InputBuilder):
    interpolation = cv2.INTER_LINEAR

    def fit_image(self, pixels, settings):
        size = self.size
        transform = compute_resize_transform(pixels.shape[1::-1], size, settings.fit)
        (x, y, w, h), (left, top, width, height) = transform.source, transform.target
        canvas = np.full((*size[::-1], 3), settings.padding, np.uint8)
        canvas[top : top + height, left : left + width] = cv2.resize(
            pixels[y : y + h, x : x + w], (width, height), interpolation=self.interpolation
        )
        return canvas


@cache
def _create_litert_kernel(graph, index, kernels):
    operator = graph.operators[index]
    input_indices = [
        i for i in dict.fromkeys(operator.inputs) if i >= 0 and i not in graph.constants
    ]
    layer_graph = extract_subgraph(replace(graph, inputs=()), operator.outputs, input_indices)
    interpreter = Interpreter(
        model_content=write_tflite(layer_graph),
        experimental_op_resolver_type=kernels,
        num_threads=1,
    )
    interpreter.allocate_tensors()

    def run_kernel(*operands):
        for inner, outer in zip(layer_graph.inputs, input_indices, strict=True):
            interpreter.set_tensor(inner, operands[operator.inputs.index(outer)])
        interpreter.invoke()
        return [interpreter.get_tensor(output_index) for output_index in layer_graph.outputs]

    return run_kernel


def _list_rounding_layers(graph):
    return [op.index for op in graph.operators if has_rounding(graph, op.index)]


@dataclass(frozen=True, eq=False)
class LiteRtBoard(SimulatedBoard):
    """Resizes with OpenCV, and runs every rounding layer but a faulty one in LiteRT."""

    interpolation: int = cv2.INTER_LINEAR
    kernels: OpResolverType = OPTIMIZED_KERNELS

    @cached_property
    def input_builder(self):
        builder = _OpenCvInputBuilder(self.source, self.graph.signature.inputs[0], self.pipeline)
        builder.interpolation = self.interpolation
        return builder

    def run(self, values, overrides=None):
        graph = self.graph
        kernels = {
            i: _create_litert_kernel(graph, i, self.kernels) for i in _list_rounding_layers(graph)
        }
        return simulate(graph, values, overrides={**kernels, **(overrides or {})})


@dataclass(frozen=True, eq=False)
class NoisyBoard(SimulatedBoard):
    """Adds ±1 LSB to `noise_fraction` of the values of every rounding layer, faulty or not."""

    seed: int = 0
    noise_fraction: float = 0.3

    def run(self, values, overrides=None):
        graph, overrides = self.graph, overrides or {}
        kernels = {
            i: partial(self._run_with_noise, i, overrides.get(i) or kernel_of(graph, i))
            for i in _list_rounding_layers(graph)
        }
        return simulate(graph, values, overrides={**overrides, **kernels})

    def _run_with_noise(self, index, kernel, *operands):
        values = np.asarray(kernel(*operands))
        if values.dtype != np.int8:
            return values
        draws = np.random.default_rng((self.seed, index)).random(values.shape, np.float32)
        noise = (draws < self.noise_fraction / 2).astype(np.int16) - (
            draws > 1 - self.noise_fraction / 2
        )
        return np.clip(values + noise, -128, 127).astype(np.int8)


def generate_classifier(seed):
    """Return the .tflite file of an image classifier with random layers, sizes and weights."""
    model = RandomModel(seed)
    height, width = model.draw_choice((48, 48), (40, 64), (64, 64))
    x, depth = model.add_input([1, height, width, 3], model.make_quantization(1 / 255, -128)), 3
    for layer_index in range(model.draw_integer(4, 7)):
        depthwise, stride = (
            layer_index % 2 and model.draw_choice(0, 1),
            2 if layer_index % 2 == 0 else 1,
        )
        channels, kernel_size = (
            depth if depthwise else model.draw_integer(10, 44),
            3 if depthwise else model.draw_choice(1, 3),
        )
        shape = (
            [1, kernel_size, kernel_size, depth]
            if depthwise
            else [channels, kernel_size, kernel_size, depth]
        )
        *constants, quantization = model.add_weights(x, shape, 3 * depthwise)
        height, width, depth = -(-height // stride), -(-width // stride), channels
        x = model.add_layer(
            "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D",
            [x, *constants],
            [1, height, width, depth],
            model.make_quantization(quantization.scale / 2, model.draw_integer(-60, 40)),
            padding="SAME",
            stride_h=stride,
            stride_w=stride,
            fused_activation_function=model.draw_choice("NONE", "RELU"),
        )
    class_count = model.draw_choice(10, 100)
    *constants, quantization = model.add_weights(
        x, [class_count, height * width * depth], per_channel=False
    )
    model.add_layer(
        "FULLY_CONNECTED",
        [x, *constants],
        [1, class_count],
        model.make_quantization(quantization.scale / 2, 0),
    )
    return model.finish()[0].content
