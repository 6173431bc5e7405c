"""Runs a model on LiteRT one operator at a time, so that a board can alter any layer."""

import copy
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

KERNELS = {
    "reference": OpResolverType.BUILTIN_REF,
    "optimized": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": OpResolverType.AUTO,
}
_OPERATOR_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items()}
_DTYPES = {
    schema.TensorType.FLOAT32: np.float32,
    schema.TensorType.INT32: np.int32,
    schema.TensorType.INT64: np.int64,
    schema.TensorType.UINT8: np.uint8,
    schema.TensorType.INT8: np.int8,
}
CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
ROUNDING_OPERATORS = (*CONVOLUTIONS, "ADD", "SUB", "MUL", "LOGISTIC", "SOFTMAX")


def serialize_model(model: schema.ModelT) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def get_quantization(tensor: schema.TensorT) -> tuple[float, int]:
    return float(tensor.quantization.scale[0]), int(tensor.quantization.zeroPoint[0])


class Layer:
    """One operator as a model of its own. A fault patches a `copy()` of it."""

    def __init__(self, model: schema.ModelT, index: int):
        self._parent, self.index = model, index
        graph = model.subgraphs[0]
        self.operator = copy.deepcopy(graph.operators[index])
        code = model.operatorCodes[self.operator.opcodeIndex]
        self.name = _OPERATOR_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]
        self.options = self.operator.builtinOptions
        self.inputs = [int(i) for i in self.operator.inputs if i >= 0]
        self.outputs = [int(i) for i in self.operator.outputs]
        self.tensors = {i: copy.deepcopy(graph.tensors[i]) for i in self.inputs + self.outputs}
        self.constants = {
            i: np.frombuffer(data, _DTYPES[tensor.type]).reshape(tensor.shape).copy()
            for i, tensor in self.tensors.items()
            if (data := model.buffers[tensor.buffer].data) is not None and len(data)
        }
        self.variables = [i for i in dict.fromkeys(self.inputs) if i not in self.constants]
        self._interpreters = {}

    def copy(self) -> "Layer":
        return Layer(self._parent, self.index)

    @property
    def weights(self) -> np.ndarray:
        return self.constants[self.inputs[1]]

    @property
    def bias(self) -> np.ndarray:
        return self.constants[self.inputs[2]]

    @property
    def input_tensor(self) -> schema.TensorT:
        return self.tensors[self.inputs[0]]

    @property
    def output_tensor(self) -> schema.TensorT:
        return self.tensors[self.outputs[0]]

    def run(self, operands: list[np.ndarray], kernels: str) -> list[np.ndarray]:
        if kernels not in self._interpreters:
            self._interpreters[kernels] = Interpreter(
                model_content=self._serialize(),
                experimental_op_resolver_type=KERNELS[kernels],
                num_threads=1,
            )
            self._interpreters[kernels].allocate_tensors()
        interpreter, indices = self._interpreters[kernels], list(self.tensors)
        for index, values in zip(self.variables, operands, strict=True):
            interpreter.set_tensor(indices.index(index), values)
        interpreter.invoke()
        return [interpreter.get_tensor(indices.index(index)) for index in self.outputs]

    def _serialize(self) -> bytes:
        model, graph, operator = schema.ModelT(), schema.SubGraphT(), copy.copy(self.operator)
        model.version, model.subgraphs, model.buffers = 3, [graph], [schema.BufferT()]
        model.operatorCodes = [self._parent.operatorCodes[operator.opcodeIndex]]
        indices = list(self.tensors)
        graph.operators, graph.tensors = [operator], [*map(copy.copy, self.tensors.values())]
        for index, tensor in zip(indices, graph.tensors, strict=True):
            tensor.buffer, tensor.shapeSignature = 0, None
            if index in self.constants:
                tensor.buffer = len(model.buffers)
                model.buffers.append(schema.BufferT())
                model.buffers[-1].data = np.frombuffer(self.constants[index].tobytes(), np.uint8)
        operator.opcodeIndex = 0
        operator.inputs = [indices.index(i) if i >= 0 else -1 for i in operator.inputs]
        operator.outputs = graph.outputs = [indices.index(i) for i in self.outputs]
        graph.inputs = [indices.index(i) for i in self.variables]
        return serialize_model(model)


@dataclass(frozen=True)
class Output:
    """A quantized output. Firmware reads it before any final DEQUANTIZE."""

    key: str
    scale: float
    zero_point: int


class Network:
    def __init__(self, content: bytes):
        self.content = content
        model = schema.ModelT.InitFromPackedBuf(content, 0)
        graph = model.subgraphs[0]
        self.layers = [Layer(model, index) for index in range(len(graph.operators))]
        self.input_tensor = graph.tensors[graph.inputs[0]]
        self.input_dtype = _DTYPES[self.input_tensor.type]
        _, height, width, self.channel_count = map(int, self.input_tensor.shape)
        self.input_size = width, height
        self.keys = {int(graph.inputs[0]): "input"} | {
            output: f"op{layer.index:03}" + (f".{position}" if position else "")
            for layer in self.layers
            for position, output in enumerate(layer.outputs)
        }
        sources = {
            layer.outputs[0]: layer.inputs[0] for layer in self.layers if layer.name == "DEQUANTIZE"
        }
        self.output_indices = [sources.get(i, int(i)) for i in graph.outputs]
        self.outputs = [
            Output(self.keys[i], *get_quantization(graph.tensors[i])) for i in self.output_indices
        ]

    def quantize_input(self, values: np.ndarray) -> np.ndarray:
        if self.input_dtype is np.float32:
            return values.astype(np.float32)[None]
        (scale, zero_point), limits = (
            get_quantization(self.input_tensor),
            np.iinfo(self.input_dtype),
        )
        codes = np.clip(np.rint(values / scale) + zero_point, limits.min, limits.max)
        return codes.astype(self.input_dtype)[None]

    def run(self, input_values: np.ndarray, run_layer) -> dict[str, np.ndarray]:
        """Return every tensor by key. `run_layer(layer, operands)` returns a layer's outputs."""
        tensors = {"input": input_values}
        for layer in self.layers:
            results = run_layer(layer, [tensors[self.keys[i]] for i in layer.variables])
            tensors.update(zip((self.keys[i] for i in layer.outputs), results, strict=True))
        return tensors


@cache
def load_network(path: Path) -> Network:
    return Network(path.read_bytes())
