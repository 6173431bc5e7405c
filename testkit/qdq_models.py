"""Small QDQ models quantized by onnxruntime, and reference runs of them in onnxruntime."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

from inspector.sim import run_layer

onnxruntime.set_default_logger_severity(4)


class OnnxModelBuilder:
    """Builds an ONNX model. Calling it adds a node, whose array arguments become constants."""

    def __init__(self, shape=(1, 3, 17, 14), seed=0):
        self.shape, self.rng = shape, np.random.default_rng(seed)
        self.nodes, self.constants = [], []

    def __call__(self, kind, *inputs, outputs=1, **attributes):
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        results = [f"/{len(self.nodes)}/{kind}_output_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, results[0][:-9], **attributes))
        return results if outputs > 1 else results[0]

    def _add_constant(self, values):
        values = np.asarray(values)
        values = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def generate_weights(self, *shape):
        return self.rng.normal(0, 1.5 / np.sqrt(np.prod(shape[1:])), shape)

    def add_conv(self, source, channels, depth, size=3, **attributes):
        weights = self.generate_weights(channels, depth, size, size)
        return self("Conv", source, weights, self.generate_weights(channels) / 4, **attributes)

    def generate_input(self):
        return self.rng.random(self.shape, np.float32)

    def build_model(self, *outputs, opset=17):
        inputs = [helper.make_tensor_value_info("images", TensorProto.FLOAT, self.shape)]
        graph_outputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs
        ]
        graph = helper.make_graph(self.nodes, "net", inputs, graph_outputs, self.constants)
        opsets = [helper.make_opsetid("", opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        return onnx.shape_inference.infer_shapes(model, data_prop=True)

    def quantize_model(self, *outputs, activations="QInt8", weights="QInt8", **settings):
        samples = iter([{"images": self.generate_input()} for _ in range(4)])

        class Reader(quantization.CalibrationDataReader):
            def get_next(self):
                return next(samples, None)

        with tempfile.TemporaryDirectory() as directory:
            source, result = Path(directory, "float.onnx"), Path(directory, "qdq.onnx")
            onnx.save(self.build_model(*outputs), source)
            quantization.quantize_static(
                source,
                result,
                Reader(),
                activation_type=quantization.QuantType[activations],
                weight_type=quantization.QuantType[weights],
                **{"per_channel": True, **settings},
            )
            return result.read_bytes()


def build_detector(builder):
    """Add a miniature YOLOv8: SiLU, a split, a shortcut, a feature pyramid and a flat head."""

    def add_block(source, channels, depth, stride=1):
        x = builder.add_conv(source, channels, depth, pads=[1] * 4, strides=[stride] * 2)
        return builder("Mul", x, builder("Sigmoid", x))

    a, b = builder("Split", add_block("images", 8, 3, 2), [4, 4], axis=1, outputs=2)
    fine = builder("Concat", a, b, builder("Add", b, add_block(b, 4, 4)), axis=1)
    coarse = builder("MaxPool", add_block(fine, 8, 12, 2), kernel_shape=[3, 3], pads=[1] * 4)
    up = builder("Resize", coarse, "", [1.0, 1, 2, 2], mode="nearest")
    head = builder.add_conv(builder("Concat", up, fine, axis=1), 5, 20, 1)
    return builder("Sigmoid", builder("Reshape", head, [1, 5, -1]))


def create_session(content, optimized=False):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimized:  # then every node runs as the standard defines it
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(content, options)


def run_onnxruntime_layers(graph, array):
    """Return the input and every layer's output from onnxruntime, by tensor key."""
    model = onnx.ModelProto.FromString(graph.content)
    specs, graph_outputs = graph.signature.layers, {value.name for value in model.graph.output}
    model.graph.output.extend(
        onnx.ValueInfoProto(name=s.name) for s in specs if s.name not in graph_outputs
    )
    feeds = {graph.signature.inputs[0].name: array}
    arrays = create_session(model.SerializeToString()).run([spec.name for spec in specs], feeds)
    return {"input": array} | {spec.key: a for spec, a in zip(specs, arrays, strict=True)}


def measure_layer_errors(graph, array):
    """Return each layer's maximum local error in LSB. For floats, 1 is 0.01 % of its peak."""
    expected, errors = run_onnxruntime_layers(graph, array), {}
    for operator in graph.operators:
        for key, actual in run_layer(graph, operator.index, expected).items():
            assert (actual.shape, actual.dtype) == (expected[key].shape, expected[key].dtype)
            unit = 1e-4 * np.abs(expected[key]).max() if actual.dtype.kind == "f" else 1
            errors[key] = np.abs(actual.astype(np.float64) - expected[key]).max() / unit
    return errors
