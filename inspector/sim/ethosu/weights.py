"""The filters, biases and scales of a convolution, from their order in the NPU's streams."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache, cached

from inspector.core import limits
from inspector.core.tensor import Array
from inspector.sim.ethosu.memory import Regions
from inspector.sim.ethosu.operations import Computation, OperationKind
from inspector.sim.ethosu.payload import Accelerator
from inspector.sim.ethosu.weight_codec import decode_weight_stream
from inspector.sim.layer import require

_SCALE_RECORD = np.dtype(
    [("bias", "<u4"), ("bias_high", "i1"), ("multiplier", "<u4"), ("shift", "u1")]
)
_INPUT_GROUP_DEPTH, _MAX_SUBKERNEL_EXTENT = 8, 8


@dataclass(frozen=True, eq=False)
class Filters:
    """`weights` are [output, y, x, input], less their zero point. The rest is by output channel."""

    weights: Array
    biases: Array
    multipliers: Array
    shifts: Array


@dataclass(frozen=True)
class _StreamOrder:
    """What determines the order of one core's weights. A depthwise filter's input depth is 1."""

    shape: tuple[int, int, int, int]
    dilation: tuple[int, int]
    output_block_depth: int
    output_group_depth: int
    is_depthwise: bool
    is_part_kernel: bool
    is_16_bit: bool

    def iter_blocks(self) -> Iterator[tuple[tuple[slice, ...], tuple[int, ...]]]:
        """Yield each block's index into the filters, and its shape in the stream.

        That shape is: input groups of a part-kernel order, output groups, kernel elements, input
        groups of a depth-first order, output lanes, input lanes.
        """
        output_depth, height, width, input_depth = self.shape
        block_depth = 16 if self.is_part_kernel or self.is_16_bit else 32
        rows, columns = (_MAX_SUBKERNEL_EXTENT // dilation for dilation in self.dilation)
        multiple = 4 if self.is_depthwise else (2 if self.is_16_bit else 4) ** self.is_part_kernel
        for outputs in _split_range(output_depth, self.output_block_depth):
            output_groups = -(-(outputs.stop - outputs.start) // self.output_group_depth)
            for inputs in _split_range(input_depth, block_depth):
                outer, inner, lanes = 1, block_depth // _INPUT_GROUP_DEPTH, _INPUT_GROUP_DEPTH
                if self.is_depthwise:
                    inner = lanes = 1
                elif self.is_part_kernel:
                    outer, inner = -(-(inputs.stop - inputs.start) // lanes), 1
                for ys in _split_range(height, rows):
                    for xs in _split_range(width, columns):
                        elements = (ys.stop - ys.start) * (xs.stop - xs.start)
                        elements += -elements % multiple
                        shape = (
                            outer,
                            output_groups,
                            elements,
                            inner,
                            self.output_group_depth,
                            lanes,
                        )
                        yield (outputs, ys, xs, inputs), shape


def _split_range(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


@cached(LRUCache(32 * limits.MIB, getsizeof=lambda array: array.nbytes), lock=threading.Lock())
def _decode_filters(content: bytes, order: _StreamOrder) -> Array:
    """Cached, since each stripe of a layer decodes the same stream."""
    limits.TENSOR_VALUES.check(int(np.prod(order.shape, dtype=float)), "An NPU filter")
    blocks = list(order.iter_blocks())
    ends = np.cumsum([np.prod(shape) for _, shape in blocks]).tolist()
    stream = decode_weight_stream(content, ends[-1])
    filters = np.empty(order.shape, np.int16)
    for (index, shape), start, end in zip(blocks, [0, *ends], ends, strict=False):
        block = stream[start:end].reshape(shape).transpose(1, 4, 2, 0, 3, 5)
        block = block.reshape(shape[1] * shape[4], shape[2], -1)
        outputs, height, width, inputs = filters[index].shape
        filters[index] = block[:outputs, : height * width, :inputs].reshape(
            -1, height, width, inputs
        )
    require(np.count_nonzero(filters) == np.count_nonzero(stream), "its weight padding is not zero")
    return filters


def read_filters(operation: Computation, accelerator: Accelerator, regions: Regions) -> Filters:
    """With two cores, the second has the odd output channels."""
    source, window = operation.weights, operation.window
    assert source and window
    is_depthwise = operation.kind is OperationKind.DEPTHWISE
    depth, core_count = operation.output.shape[2], accelerator.core_count
    filter_shape = (*window.size, 1 if is_depthwise else operation.input.shape[2])
    weights, records = np.empty((depth, *filter_shape), np.int16), np.empty(depth, _SCALE_RECORD)
    for core in range(min(core_count, depth)):
        channel_count = len(range(core, depth, core_count))
        order = _StreamOrder(
            (channel_count, *filter_shape),
            window.dilation,
            len(range(core, source.block_depth, core_count)),
            4 if accelerator.mac_count == 32 else 8,
            is_depthwise,
            source.is_part_kernel and not is_depthwise,
            operation.input.dtype.itemsize == 2,
        )
        content = source.weights[core].get_view(regions).tobytes()
        weights[core::core_count] = _decode_filters(content, order)
        scales = source.scales[core].get_view(regions).tobytes()
        records[core::core_count] = np.frombuffer(scales, _SCALE_RECORD, channel_count)
    biases = records["bias"] + (records["bias_high"].astype(np.int64) << 32)
    multipliers, shifts = (records[name].astype(np.int64) for name in ("multiplier", "shift"))
    return Filters(weights, biases, multipliers, shifts & 63)
