"""An operator with its tensors, from which a kernel is prepared."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from inspector.core.errors import ModelError
from inspector.core.settings import Rounding
from inspector.core.tensor import Array, Quantization, TensorSpec
from inspector.model.graph import ABSENT_INPUT, Graph, Operator
from inspector.sim.fixed_point import round_half_away
from inspector.sim.onnx_adapter import OnnxAdapter

Kernel = Callable[..., Array | Sequence[Array]]
"""A function from an operator's inputs, including constants, to its outputs. It mutates nothing."""

INCONSISTENT_LAYER_ERRORS = (ValueError, IndexError, KeyError, TypeError, ArithmeticError)
"""The exceptions that a kernel or numpy raises for inconsistent shapes, scales or options."""

_ACTIVATION_RANGES = {
    "NONE": (-np.inf, np.inf),
    "RELU": (0.0, np.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU_0_TO_1": (0.0, 1.0),
}


def require(condition: object, message: str) -> None:
    """Raise a ValueError unless `condition` holds. `Layer.create_error` adds the context."""
    if not condition:
        raise ValueError(message)


@dataclass(frozen=True, eq=False)
class Layer:
    """An operator of `graph`. Its specs are in the kernel's layout, as converted by `adapter`."""

    graph: Graph
    operator: Operator
    rounding: Rounding = "double"

    @property
    def kind(self) -> str:
        return self.operator.kind

    @cached_property
    def adapter(self) -> OnnxAdapter:
        return OnnxAdapter.from_operator(self.operator)

    @cached_property
    def output(self) -> TensorSpec:
        return self.adapter.to_kernel_spec(self.graph.tensors[self.operator.outputs[0]])

    @property
    def is_int8(self) -> bool:
        return bool(self.output.dtype == np.int8)

    @property
    def is_int16(self) -> bool:
        return bool(self.output.dtype == np.int16)

    @property
    def is_quantized(self) -> bool:
        return self.is_int8 or self.is_int16

    def has_input(self, position: int) -> bool:
        return self.operator.inputs[position : position + 1] not in ((), (ABSENT_INPUT,))

    def get_input(self, position: int = 0) -> TensorSpec:
        require(self.has_input(position), "an input is missing")
        return self.adapter.to_kernel_spec(self.graph.tensors[self.operator.inputs[position]])

    def get_constant(self, position: int) -> Array:
        name = self.get_input(position).name or f"input {position}"
        index = self.operator.inputs[position]
        require(index in self.graph.constants, f"{name} is not a constant")
        return self.graph.constants[index]

    def get_option(self, name: str, default: Any = 0) -> Any:
        return self.operator.options.get(name, default)

    def expect_shape(self, shape: Sequence[int]) -> None:
        """Raise unless the output has `shape`. Call it before allocating: sizes may be corrupt."""
        actual, declared = [int(size) for size in shape], list(self.output.shape)
        require(actual == declared, f"its inputs give the shape {actual}, not {declared}")

    def get_activation_range(self, activation: str | None = None) -> tuple[Any, Any]:
        """Return the output bounds of `activation` (default: the fused one), in output units."""
        name = activation or self.get_option("fused_activation_function", "NONE")
        require(name in _ACTIVATION_RANGES, f"its fused activation {name} is unsupported")
        bounds = np.array(_ACTIVATION_RANGES[name], np.float32)
        if self.output.dtype.kind == "f":
            return bounds[0], bounds[1]
        minimum, maximum = _get_integer_range(self.output.dtype)
        if name == "NONE":
            return minimum, maximum
        quantization = self.output.quantization or Quantization.per_tensor(1, 0)
        codes = round_half_away(bounds / np.float32(quantization.scale)) + quantization.zero_point
        low, high = (int(min(max(code, minimum), maximum)) for code in codes.tolist())
        return low, high

    def create_error(self, error: Exception) -> ModelError:
        reason = str(error).strip().rstrip(".")[:200]
        return ModelError(
            f"Layer {self.operator.index} ({self.kind}) of {self.graph.name or 'the model'} "
            f"cannot be simulated: {reason}; convert the model again."
        )

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert the exceptions of an inconsistent layer to a `ModelError`."""
        try:
            with np.errstate(all="ignore"):
                yield
        except INCONSISTENT_LAYER_ERRORS as error:
            raise self.create_error(error) from error


@cache
def _get_integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def require_quantization(spec: TensorSpec) -> Quantization:
    """Return the per-tensor quantization of an activation; raise if it is missing or invalid."""
    quantization = spec.quantization
    if quantization is None or quantization.is_per_channel or not quantization.scale > 0:
        raise ValueError(f"{spec.name or spec.key} has no positive per-tensor scale")
    low, high = _get_integer_range(spec.dtype)
    require(low <= quantization.zero_point <= high, "a zero point is out of range")
    return quantization
