"""The result of lowering an operator: calls of the kernels in firmware/runtime."""

from dataclasses import dataclass
from enum import IntEnum

from inspector.core.tensor import Array
from inspector.sim.layer import Layer

MAX_RANK = 6


@dataclass(frozen=True, eq=False)
class FirmwareLayer(Layer):
    """A layer to lower. Its live activations are `spare_bytes` below the model's peak."""

    spare_bytes: int = 0


class FirmwareKernel(IntEnum):
    """An index into the kernel table in runtime.c."""

    CONVOLVE = 0
    DEPTHWISE = 1
    MAX_POOL = 2
    AVERAGE_POOL = 3
    ADD = 4
    MULTIPLY = 5
    SOFTMAX = 6
    LOOKUP = 7
    DEQUANTIZE = 8
    QUANTIZE = 9
    COPY = 10
    GATHER = 11
    FILL = 12
    MATMUL = 13


@dataclass(frozen=True)
class BufferLocation:
    """A byte offset into a graph tensor or, if `tensor` is None, the layer's scratch memory."""

    tensor: int | None
    offset: int = 0


KernelParameter = int | float | Array
"""One word of a kernel's struct in pack.h. An array is stored in the pack, as its location."""


@dataclass(frozen=True, eq=False)
class KernelCommand:
    """One kernel call, which uses `scratch_bytes` of scratch. `weights` is one of `parameters`."""

    kernel: FirmwareKernel
    parameters: tuple[KernelParameter, ...]
    output: BufferLocation
    inputs: tuple[BufferLocation, ...] = ()
    scratch_bytes: int = 0
    weights: Array | None = None


class UnsupportedOperatorError(Exception):
    """An operator variant that has no kernel. The message qualifies the operator: "from int16"."""
