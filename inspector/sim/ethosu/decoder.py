"""Decoding a command stream into operations. Registers persist from one operation to the next."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from inspector.core import limits
from inspector.sim.ethosu import registers
from inspector.sim.ethosu.memory import FAST_SCRATCH_REGION, SHRAM_REGION, FeatureMap, Span
from inspector.sim.ethosu.operations import (
    Activation,
    Computation,
    NpuRounding,
    Operands,
    Operation,
    OperationKind,
    Scale,
    Transfer,
    Upscaling,
    WeightSource,
)
from inspector.sim.ethosu.payload import Accelerator, Payload, UnsupportedFeatureError
from inspector.sim.ethosu.registers import Opcode, Register
from inspector.sim.geometry import SlidingWindow
from inspector.sim.layer import require

_KINDS = list(OperationKind)
_KINDS_BY_OPCODE = {Opcode.POOL: _KINDS[2:5], Opcode.ELEMENTWISE: _KINDS[5:]}
_UNARY_KINDS = (OperationKind.LEAKY_RELU, OperationKind.ABS, OperationKind.CLZ)
_IGNORED_OPCODES = (Opcode.IRQ, Opcode.DMA_WAIT, Opcode.KERNEL_WAIT, Opcode.PMU_MASK)
_FORCED_RANGES: dict[int, np.dtype[Any]] = {2: np.dtype("u1"), 3: np.dtype("i1"), 5: np.dtype("i2")}
_FIRST_TABLE, _TABLE_AREA_BYTES, _TABLE_SLOT_BYTES = 16, 2048, 256
_WORD_MASK = 0xFFFF_FFFF


@lru_cache(maxsize=16)
def decode_operations(payload: Payload) -> tuple[Operation, ...]:
    """Raise ValueError if the stream is damaged, or `UnsupportedFeatureError`."""
    operations = tuple(_iter_operations(payload))
    for operation in operations:
        regions = {data.region for data in (*operation.sources, operation.destination)}
        if max(regions - {SHRAM_REGION}, default=0) > FAST_SCRATCH_REGION:
            raise UnsupportedFeatureError("separate regions for its inputs and outputs")
    return operations


def _iter_operations(payload: Payload) -> Iterator[Operation]:
    if payload.accelerator.product == "U85":
        raise UnsupportedFeatureError("the Ethos-U85's commands")
    state, words = _RegisterFile(payload.accelerator), payload.words
    indices = iter(payload.stream)
    for index in indices:
        code, parameter = words[index] & registers.CODE_MASK, words[index] >> 16
        if code in registers.KNOWN_REGISTERS:
            has_payload = code & registers.HAS_PAYLOAD
            state[code] = words[next(indices, 0)] | parameter << 32 if has_payload else parameter
        elif code == Opcode.STOP:
            return
        elif code == Opcode.DMA:
            yield state.decode_transfer(index)
        elif code in (Opcode.CONV, Opcode.DEPTHWISE):
            yield state.decode_computation(index, OperationKind[Opcode(code).name])
        elif code in _KINDS_BY_OPCODE:
            yield state.decode_computation(index, _KINDS_BY_OPCODE[Opcode(code)][parameter])
        else:
            require(code in _IGNORED_OPCODES, f"word {index} is no command")
    raise ValueError("its command stream has no end")


def _to_signed(value: int, bit_count: int) -> int:
    half = 1 << bit_count - 1
    return (value + half) % (2 * half) - half


def _decode_dtype(is_signed: int, log2_size: int) -> np.dtype[Any]:
    require(log2_size < 3, "a feature map has an invalid precision")
    return np.dtype(f"<{'i' if is_signed else 'u'}{1 << log2_size}")


class _RegisterFile(defaultdict[int, int]):
    def __init__(self, accelerator: Accelerator) -> None:
        super().__init__(int)
        self._accelerator = accelerator

    def decode_transfer(self, index: int) -> Transfer:
        source, destination = (
            self[Register.DMA_SOURCE_REGION],
            self[Register.DMA_DESTINATION_REGION],
        )
        if (source | destination) >> 9:
            raise UnsupportedFeatureError("a strided DMA transfer")
        size = self[Register.DMA_LENGTH]
        end = self[Register.DMA_DESTINATION] + size
        if destination == SHRAM_REGION and end > self._accelerator.shram_bytes:
            raise UnsupportedFeatureError(
                f"a lookup table past the end of the SHRAM of an {self._accelerator}, which "
                "indicates a compiler bug"
            )
        return Transfer(
            index,
            Span(source, self[Register.DMA_SOURCE], size),
            Span(destination, self[Register.DMA_DESTINATION], size),
        )

    def decode_computation(self, index: int, kind: OperationKind) -> Computation:
        output = self._decode_output()
        precision = self[Register.OFM_PRECISION]
        rounding, has_global_scale = self._decode_rounding(precision), precision >> 8 & 1
        scale = Scale(1, 0, rounding)
        if has_global_scale:
            scale = self._decode_scale(Register.OFM_SCALE, rounding)
        activation = self._decode_activation(output)
        if kind in _KINDS_BY_OPCODE[Opcode.ELEMENTWISE]:
            source = self._decode_input(output.shape)
            operands = None if kind in _UNARY_KINDS else self._decode_operands(output.shape)
            return Computation(index, kind, source, output, scale, activation, operands=operands)

        window, upscaling = self._decode_window(output), Upscaling(self[Register.IFM_UPSCALE])
        divides = any(window.before + window.after) or not has_global_scale
        if kind is OperationKind.AVERAGE_POOL and divides and window.size != (1, 1):
            raise UnsupportedFeatureError("average pooling with padding")
        height, width = (
            -(-window.get_input_extent(axis) // (2 if upscaling else 1)) for axis in (0, 1)
        )
        sums_channels = kind in (OperationKind.CONV, OperationKind.REDUCE_SUM)
        depth = self[Register.IFM_DEPTH_M1] + 1 if sums_channels else output.shape[2]
        source = self._decode_input((height, width, depth))
        has_weights = kind in (OperationKind.CONV, OperationKind.DEPTHWISE)
        weights = self._decode_weights() if has_weights else None
        return Computation(
            index, kind, source, output, scale, activation, window, upscaling, weights
        )

    def _decode_rounding(self, precision: int) -> NpuRounding:
        rounding = NpuRounding(precision >> 14)
        if rounding is NpuRounding.TRUNCATE:
            raise UnsupportedFeatureError("rounding by truncation")
        return rounding

    def _decode_scale(self, register: Register, rounding: NpuRounding) -> Scale:
        return Scale(self[register] & _WORD_MASK, self[register] >> 32 & 63, rounding)

    def _decode_value(self, register: int, dtype: np.dtype[Any]) -> int:
        return _to_signed(self[register], 16) if dtype.kind == "i" else self[register]

    def _decode_output(self) -> FeatureMap:
        precision = self[Register.OFM_PRECISION]
        shape = (
            self[Register.OFM_HEIGHT_M1] + 1,
            self[Register.OFM_WIDTH_M1] + 1,
            self[Register.OFM_DEPTH_M1] + 1,
        )
        dtype = _decode_dtype(precision & 1, precision >> 1 & 3)
        first_registers = Register.OFM_ZERO_POINT, Register.OFM_TILE_WIDTH_M1, Register.OFM_BASE
        return self._decode_feature_map(shape, dtype, precision, *first_registers)

    def _decode_input(self, shape: tuple[int, int, int], is_second: bool = False) -> FeatureMap:
        offset = Register.IFM2_PRECISION - Register.IFM_PRECISION if is_second else 0
        precision = self[Register.IFM_PRECISION + offset]
        return self._decode_feature_map(
            shape,
            _decode_dtype(precision & 1, precision >> 2 & 3),
            precision,
            Register.IFM_ZERO_POINT + offset,
            Register.IFM_TILE_WIDTH_M1 + offset,
            Register.IFM_BASE + offset,
        )

    def _decode_feature_map(
        self,
        shape: tuple[int, int, int],
        dtype: np.dtype[Any],
        precision: int,
        zero_point: int,
        tiles: int,
        base: int,
    ) -> FeatureMap:
        """The last three parameters are register numbers."""
        require(min(shape) > 0, "a feature map is empty")
        limits.TENSOR_VALUES.check(shape[0] * shape[1] * shape[2], "An NPU feature map")
        return FeatureMap(
            self[tiles + registers.REGION],
            shape,
            dtype,
            self._decode_value(zero_point, dtype),
            tuple(self[base + tile] & _WORD_MASK for tile in range(4)),
            self[tiles] + 1,
            (
                self[tiles + registers.LEFT_TILE_HEIGHT_M1] + 1,
                self[tiles + registers.RIGHT_TILE_HEIGHT_M1] + 1,
            ),
            (
                _to_signed(self[base + registers.STRIDE_Y], 32),
                _to_signed(self[base + registers.STRIDE_X], 32),
                _to_signed(self[base + registers.STRIDE_C], 32),
            ),
            bool(precision >> 6 & 1),
        )

    def _decode_window(self, output: FeatureMap) -> SlidingWindow:
        bits = self[Register.KERNEL_STRIDE]
        x_stride, y_stride = (1 + (bits >> i & 1) + 2 * (bits >> 6 + 3 * i & 7) for i in (0, 1))
        x_dilation, y_dilation = (1 + (bits >> i & 1) for i in (3, 4))
        size = (
            self[Register.KERNEL_HEIGHT_M1] // y_dilation + 1,
            self[Register.KERNEL_WIDTH_M1] // x_dilation + 1,
        )
        limits.MAC_COUNT.check(
            int(np.prod([*size, *output.shape], dtype=float)), "An NPU operation"
        )
        before = self[Register.PAD_TOP], self[Register.PAD_LEFT]
        after = self[Register.PAD_BOTTOM], self[Register.PAD_RIGHT]
        require(max(*before, *after) <= 128, "its padding is out of range")
        stride, dilation = (y_stride, x_stride), (y_dilation, x_dilation)
        return SlidingWindow(size, stride, dilation, before, after, output.shape[:2])

    def _decode_weights(self) -> WeightSource:
        cores = (Register.WEIGHT_BASE, Register.WEIGHT1_BASE)[: self._accelerator.core_count]

        def decode_spans(region: Register, base: int, length: int) -> tuple[Span, ...]:
            return tuple(Span(self[region], self[i + base], self[i + length]) for i in cores)

        return WeightSource(
            decode_spans(Register.WEIGHT_REGION, 0, registers.WEIGHT_LENGTH),
            decode_spans(Register.SCALE_REGION, registers.SCALE_BASE, registers.SCALE_LENGTH),
            self[Register.OFM_BLOCK_DEPTH_M1] + 1,
            bool(self[Register.KERNEL_STRIDE] & 4),
        )

    def _decode_operands(self, shape: tuple[int, int, int]) -> Operands:
        broadcast, precision = self[Register.IFM2_BROADCAST], self[Register.IFM_PRECISION]
        height, width, depth = (1 if broadcast >> i & 1 else size for i, size in enumerate(shape))
        second = self._decode_input((height, width, depth), is_second=True)
        scalar = self._decode_value(Register.IFM2_SCALAR, second.dtype) - second.zero_point
        rounding = self._decode_rounding(precision)
        return Operands(
            scalar if broadcast & 0x80 else second,
            bool(broadcast & 0x40),
            precision >> 8 & 3,
            (
                self._decode_scale(Register.OPA_SCALE, rounding),
                self._decode_scale(Register.OPB_SCALE, rounding),
            ),
        )

    def _decode_activation(self, output: FeatureMap) -> Activation:
        function, forced_range = self[Register.ACTIVATION] & 31, self[Register.ACTIVATION] >> 12 & 7
        dtype = _FORCED_RANGES[forced_range] if forced_range else output.dtype
        bounds = None
        if dtype.itemsize < 4:
            low = max(self._decode_value(Register.ACTIVATION_MIN, dtype), np.iinfo(dtype).min)
            high = min(self._decode_value(Register.ACTIVATION_MAX, dtype), np.iinfo(dtype).max)
            bounds = low, high
        if not function:
            return Activation(bounds)
        if function < _FIRST_TABLE:
            raise UnsupportedFeatureError("the hardware's tanh and sigmoid")
        require(bounds, "its lookup table has a 32-bit index")
        shram_bytes = self._accelerator.shram_bytes // self._accelerator.core_count
        address = shram_bytes - _TABLE_AREA_BYTES + _TABLE_SLOT_BYTES * (function - _FIRST_TABLE)
        size = 256 * output.dtype.itemsize if dtype.itemsize == 1 else _TABLE_AREA_BYTES
        table = Span(SHRAM_REGION, address, size)
        return Activation(bounds, table, 8 * dtype.itemsize, -np.iinfo(dtype).min)
