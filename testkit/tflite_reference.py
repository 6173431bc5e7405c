"""Independent reference runtimes, and a builder of random models to run on them."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_micro.python.tflite_micro import runtime

from inspector.core.tensor import Quantization
from inspector.model import parse_model
from inspector.model.builder import GraphBuilder
from inspector.model.tflite.writer import write_tflite

REFERENCE_KERNELS = OpResolverType.BUILTIN_REF
OPTIMIZED_KERNELS = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES


def run_tflite_micro(graph, inputs):
    """Return every layer's output by key, computed by TensorFlow Lite Micro."""
    interpreter = runtime.Interpreter.from_bytes(
        graph.content,
        arena_size=2**20 + 3 * sum(spec.nbytes for spec in graph.tensors),
        intrepreter_config=runtime.InterpreterConfig.kPreserveAllTensors,
    )
    for position, values in enumerate(inputs):
        interpreter.set_input(values, position)
    interpreter.invoke()
    return {
        graph.tensors[index].key: interpreter.GetTensor(index, 0)["tensor_data"].copy()
        for index in graph.producers
    }


def run_litert(graph, inputs, kernels=REFERENCE_KERNELS):
    """Return every layer's output by key, computed by LiteRT."""
    interpreter = Interpreter(
        model_content=graph.content,
        experimental_op_resolver_type=kernels,
        experimental_preserve_all_tensors=True,
        num_threads=1,
    )
    interpreter.allocate_tensors()
    for index, values in zip(graph.inputs, inputs, strict=True):
        interpreter.set_tensor(index, values)
    interpreter.invoke()
    return {graph.tensors[index].key: interpreter.get_tensor(index) for index in graph.producers}


def generate_random_values(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        return rng.normal(0, 2, shape).astype(dtype)
    dtype_range = np.iinfo(dtype)
    return rng.integers(dtype_range.min, dtype_range.max, shape, dtype, endpoint=True)


class RandomModel(GraphBuilder):
    """A builder that draws scales, weights and inputs from one seed."""

    def __init__(self, seed, dtype=np.int8):
        super().__init__()
        self.rng = np.random.default_rng(seed)
        self.dtype = np.dtype(dtype)
        self.inputs = []

    def draw_integer(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def draw_choice(self, *options):
        return options[self.draw_integer(0, len(options) - 1)]

    def draw_shape(self, rank=None, max_size=6):
        return [self.draw_integer(1, max_size) for _ in range(rank or self.draw_integer(1, 4))]

    def draw_scale(self, typical_scale=0.05):
        """Draw a scale, often a power of two, since that puts many values on a rounding tie."""
        exponent = np.log2(typical_scale) + self.rng.uniform(-1.5, 1.5)
        return 2.0 ** self.draw_choice(exponent, exponent, round(exponent))

    def draw_quantization(self, typical_scale=0.05):
        zero_point = self.draw_choice(
            -128, 0, self.draw_integer(-128, 127), self.draw_integer(-20, 20)
        )
        if self.dtype == np.int16:
            return self.make_quantization(self.draw_scale(typical_scale / 256), 0)
        return self.make_quantization(self.draw_scale(typical_scale), zero_point)

    def make_quantization(self, scale, zero_point):
        return Quantization.per_tensor(scale, zero_point) if self.dtype.kind != "f" else None

    def add_input(self, shape, quantization=None, dtype=None):
        self.inputs.append(
            self.add_tensor(shape, dtype or self.dtype, quantization or self.draw_quantization())
        )
        return self.inputs[-1]

    def add_random_constant(self, shape, quantization=None, dtype=None):
        values = generate_random_values(self.rng, shape, dtype or self.dtype)
        return self.add_constant(values, quantization or self.draw_quantization())

    def add_int32_constant(self, values):
        return self.add_constant(np.array(values, np.int32))

    def add_weights(self, source, shape, axis=0, per_channel=True, int16_bias="i8"):
        """Add weights and a bias; return their indices and a rarely saturating quantization."""
        channels = shape[axis]
        if self.dtype.kind == "f":
            return self.add_random_constant(shape), self.add_random_constant([channels]), None
        scales = [
            float(np.float32(self.draw_scale(0.01))) for _ in range(channels if per_channel else 1)
        ]
        zeros, input_scale = (0,) * len(scales), self.tensors[source].quantization.scale
        weights = self.rng.integers(-127, 128, shape, np.int8)
        bias = self.rng.integers(-9000, 9000, channels, np.int32)
        output_scale = input_scale * 1.5 * (weights.size / channels) ** 0.5
        if self.dtype == np.int16:
            bias, output_scale = bias.astype(int16_bias) * 256, output_scale * 256
        return (
            self.add_constant(weights, Quantization(tuple(scales), zeros, axis)),
            self.add_constant(
                bias, Quantization(tuple(input_scale * scale for scale in scales), zeros)
            ),
            self.draw_quantization(output_scale),
        )

    def add_layer(self, kind, inputs, shape, quantization=None, dtype=None, **options):
        output = self.add_tensor(shape, dtype or self.dtype, quantization)
        self.add_operator(kind, inputs, [output], **options)
        return output

    def get_quantization(self, source):
        return self.tensors[source].quantization

    def finish(self):
        """Return the graph after a round trip through its file, and one random array per input."""
        graph = self.build_graph(self.inputs, self.operators[-1].outputs)
        graph = parse_model(write_tflite(graph), "random.tflite")
        specs = graph.signature.inputs
        return graph, [generate_random_values(self.rng, spec.shape, spec.dtype) for spec in specs]


def build_silu_network(seed=0, shape=(1, 16, 16, 8)):
    """Return a graph of four CONV_2D, LOGISTIC and MUL blocks, and an input for it."""
    m = RandomModel(seed)
    x = m.add_input(shape, m.make_quantization(0.02, 3))
    for _ in range(4):
        *constants, _ = m.add_weights(x, [8, 3, 3, 8])
        options = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
        x = m.add_layer("CONV_2D", [x, *constants], shape, m.make_quantization(0.25, 5), **options)
        gate = m.add_layer("LOGISTIC", [x], shape, m.make_quantization(1 / 256, -128))
        x = m.add_layer("MUL", [x, gate], shape, m.make_quantization(0.15, -110))
    graph, (values,) = m.finish()
    return graph, values
