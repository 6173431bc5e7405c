"""Seeded int8 graphs of odd shapes, which leave tails in every vector loop."""

import math

import numpy as np

from inspector.core.tensor import Quantization
from inspector.model.builder import GraphBuilder

ACTIVATIONS = ("NONE", "NONE", "RELU", "RELU6")


class RandomGraph:
    """Each step reads the input or an earlier feature map, so that lifetimes overlap."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.builder = GraphBuilder()
        shape = (
            self.select(1, 1, 2),
            *self.generate_integers(3, 14, 2),
            self.select(1, 3, 5, 8, 17, 35),
        )
        self.feature_maps = [self.builder.add_tensor(shape, np.int8, self.generate_quantization())]
        self.input = self.generate_codes(shape)

    def build(self, rounds):
        for step in self.rng.permutation(np.array(STEPS * rounds, object)):
            source = self.select(self.feature_maps[0], *self.feature_maps[-4:])
            result = step(self, source, self.builder.tensors[source])
            if result is not None and self.builder.tensors[result].size < 6000:
                self.feature_maps.append(result)
        return self.builder.build_graph(self.feature_maps[:1], self.feature_maps[-2:], "random")

    def select(self, *options):
        return options[self.rng.integers(len(options))]

    def generate_integers(self, low, high, count):
        return self.rng.integers(low, high, count).tolist()

    def generate_codes(self, shape):
        return self.rng.integers(-128, 128, shape, np.int8)

    def generate_quantization(self):
        return Quantization.per_tensor(
            self.rng.uniform(0.02, 0.1), *self.generate_integers(-128, 100, 1)
        )

    def add_int32_constant(self, values):
        return self.builder.add_constant(np.array(values, np.int32))

    def add(self, kind, inputs, shape, quantization=None, dtype=np.int8, **options):
        scales = None if dtype == np.float32 else quantization or self.generate_quantization()
        result = self.builder.add_tensor(shape, dtype, scales)
        self.builder.add_operator(kind, inputs, [result], **options)
        return result

    def generate_window(self, spec, dilations):
        size, stride = self.generate_integers(1, 6, 2), [self.select(1, 1, 2, 3) for _ in "yx"]
        size = [1, 1] if self.select(0, 0, 1) else size
        dilation = [self.select(*dilations) for _ in "yx"]
        valid_lengths = [spec.shape[1 + i] - (size[i] - 1) * dilation[i] for i in (0, 1)]
        same = min(valid_lengths) < 1 or self.select(True, False)
        lengths = spec.shape[1:3] if same else valid_lengths
        options = {
            "padding": "SAME" if same else "VALID",
            "stride_h": stride[0],
            "stride_w": stride[1],
            "dilation_h_factor": dilation[0],
            "dilation_w_factor": dilation[1],
            "fused_activation_function": self.select(*ACTIVATIONS),
        }
        positions = [math.ceil(lengths[i] / stride[i]) for i in (0, 1)]
        return size, (spec.shape[0], *positions), options

    def add_weights(self, shape, axis):
        channels = shape[axis]
        # Most scales fill the output's range; some give a multiplier above 1.
        base_scale = 0.005 / math.sqrt(math.prod(shape) / channels)
        scales = np.float32(self.rng.uniform(0.3, 2, channels) * base_scale)
        scales[0] = self.select(*[scales[0]] * 6, 3.0, 1e-14)
        quantization = Quantization(tuple(scales.tolist()), (0,) * channels, axis)
        bias = self.add_int32_constant(self.generate_integers(-9000, 9000, channels))
        return self.builder.add_constant(self.generate_codes(shape), quantization), bias

    def add_convolution(self, source, spec):
        size, shape, options = self.generate_window(spec, (1, 1, 2))
        groups = self.select(1, 1, 2) if spec.shape[3] % 2 == 0 else 1
        channels = groups * self.select(1, 2, 3, 4, 7, 16, 19)
        weights = self.add_weights((channels, *size, spec.shape[3] // groups), 0)
        return self.add("CONV_2D", [source, *weights], (*shape, channels), **options)

    def add_depthwise(self, source, spec):
        size, shape, options = self.generate_window(spec, (1, 1, 2))
        channels = spec.shape[3] * self.select(1, 1, 1, 2)
        weights = self.add_weights((1, *size, channels), 3)
        return self.add("DEPTHWISE_CONV_2D", [source, *weights], (*shape, channels), **options)

    def add_fully_connected(self, source, spec):
        depth = self.select(spec.size, spec.shape[3])
        channels = self.select(1, 6, 13)
        inputs = [source, *self.add_weights((channels, depth), 0)]
        self.add("FULLY_CONNECTED", inputs, (spec.size // depth, channels))

    def add_batch_matmul(self, source, adj_x, adj_y, column_count):
        """Multiply `source` by a constant or a computed matrix, with batch axes that broadcast."""
        shape = self.builder.tensors[source].shape
        row_count, depth = shape[:1:-1] if adj_x else shape[2:]
        batch_shape = self.select((), shape[:2], (shape[0], 1), (2, 1, 1))
        other_shape = (*batch_shape, *((column_count, depth) if adj_y else (depth, column_count)))
        codes = self.generate_codes(other_shape)
        other = self.builder.add_constant(codes, self.generate_quantization())
        other = self.select(other, self.add("QUANTIZE", [other], other_shape))
        output_shape = (*np.broadcast_shapes(shape[:2], batch_shape), row_count, column_count)
        quantization = Quantization.per_tensor(0.4 * depth, -5)
        return self.add(
            "BATCH_MATMUL", [source, other], output_shape, quantization, adj_x=adj_x, adj_y=adj_y
        )

    def add_pool(self, source, spec):
        (height, width), shape, options = self.generate_window(spec, (1,))
        options |= {"filter_height": height, "filter_width": width}
        kind = self.select("MAX_POOL_2D", "AVERAGE_POOL_2D")
        return self.add(kind, [source], (*shape, spec.shape[3]), spec.quantization, **options)

    def add_mean(self, source, spec):
        axes = self.select([1, 2], [3], [2])
        shape = [1 if axis in axes else size for axis, size in enumerate(spec.shape)]
        self.add("MEAN", [source, self.add_int32_constant(axes)], shape, keep_dims=True)

    def add_binary(self, source, spec):
        shape = self.select(spec.shape, (), spec.shape[3:], (*spec.shape[:3], 1))
        other = self.builder.add_constant(self.generate_codes(shape), self.generate_quantization())
        other = self.select(other, self.add_activation(source, spec))
        options = {"fused_activation_function": self.select(*ACTIVATIONS)}
        inputs = self.select([source, other], [other, source])
        return self.add(self.select("ADD", "SUB", "MUL"), inputs, spec.shape, **options)

    def add_activation(self, source, spec):
        kind = self.select("LEAKY_RELU", "QUANTIZE", "TANH", "RELU")
        return self.add(kind, [source], spec.shape, alpha=0.1)

    def add_type_conversions(self, source, spec):
        real = self.add("DEQUANTIZE", [source], spec.shape, dtype=np.float32)
        # Twice the scale makes every other value a rounding tie.
        coarse = Quantization.per_tensor(spec.quantization.scale * self.select(2, 0.3), 130)
        unsigned = self.add("QUANTIZE", [real], spec.shape, coarse, np.uint8)
        return self.add("QUANTIZE", [unsigned], spec.shape)

    def add_softmax(self, source, spec):
        shape = self.select((1, spec.size), (spec.size // spec.shape[3], spec.shape[3]))
        if shape[1] < 8192:
            flat = self.add("RESHAPE", [source], shape, spec.quantization)
            self.add("SOFTMAX", [flat], shape, Quantization.per_tensor(1 / 256, -128), beta=1.0)

    def add_pad(self, source, spec):
        pairs = [[0, 0], *(self.generate_integers(0, 3, 2) for _ in range(3))]
        shape = [size + sum(pair) for size, pair in zip(spec.shape, pairs, strict=True)]
        fill = self.select(
            [], [self.builder.add_constant(self.generate_codes(()), spec.quantization)]
        )
        inputs = [source, self.add_int32_constant(pairs), *fill]
        return self.add("PADV2" if fill else "PAD", inputs, shape, spec.quantization)

    def add_transpose(self, source, spec):
        order = [0, *self.rng.permutation([1, 2, 3]).tolist()]
        shape = [spec.shape[axis] for axis in order]
        return self.add(
            "TRANSPOSE", [source, self.add_int32_constant(order)], shape, spec.quantization
        )

    def add_slice(self, source, spec):
        starts = [int(self.rng.integers(size)) for size in spec.shape]
        steps = [self.select(1, 1, 2, -1) for _ in spec.shape]
        ranges = zip(spec.shape, starts, steps, strict=True)
        shape = [len(range(size)[start::step]) for size, start, step in ranges]
        inputs = [
            source,
            self.add_int32_constant(starts),
            self.add_int32_constant([0] * 4),
            self.add_int32_constant(steps),
        ]
        return self.add("STRIDED_SLICE", inputs, shape, spec.quantization, end_mask=15)

    def add_concatenation_and_split(self, source, spec):
        axis = self.select(1, 2, 3, -1)
        shape = list(spec.shape)
        shape[axis] *= 3
        constant = self.builder.add_constant(self.generate_codes(spec.shape), spec.quantization)
        inputs = [source, constant, source]
        joined = self.add("CONCATENATION", inputs, shape, spec.quantization, axis=axis)
        parts = [self.builder.add_tensor(spec.shape, np.int8, spec.quantization) for _ in range(3)]
        self.builder.add_operator(
            "SPLIT", [self.add_int32_constant(axis), joined], parts, num_splits=3
        )
        return joined

    def add_resize(self, source, spec):
        size = self.generate_integers(2, 12, 2)
        shape = (spec.shape[0], *size, spec.shape[3])
        options = {self.select("half_pixel_centers", "align_corners"): self.select(True, False)}
        inputs = [source, self.add_int32_constant(size)]
        return self.add("RESIZE_NEAREST_NEIGHBOR", inputs, shape, spec.quantization, **options)


STEPS = [
    *[
        RandomGraph.add_convolution,
        RandomGraph.add_depthwise,
        RandomGraph.add_binary,
        RandomGraph.add_pool,
    ]
    * 2,
    RandomGraph.add_fully_connected,
    RandomGraph.add_mean,
    RandomGraph.add_type_conversions,
    RandomGraph.add_softmax,
    RandomGraph.add_pad,
    RandomGraph.add_transpose,
    RandomGraph.add_slice,
    RandomGraph.add_concatenation_and_split,
    RandomGraph.add_resize,
]
