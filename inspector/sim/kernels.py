"""The table of simulated operators, with the dtypes that each supports."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from inspector.model.graph import Operator
from inspector.sim import binary, movement, pooling, reduction, resize, softmax, unary, weighted
from inspector.sim.layer import Kernel, Layer

_INTEGER_TYPES = ("int8", "uint8", "int16", "int32")
_FLOAT_TYPES = (("float32", "float32"),)
_INT8_AND_FLOAT_TYPES = (("int8", "int8"), *_FLOAT_TYPES)
_ARITHMETIC_TYPES = (*_INT8_AND_FLOAT_TYPES, ("int16", "int16"))
_INT16_UNARY_KINDS = ("LOGISTIC", "TANH", "LEAKY_RELU", "RELU", "RELU6")


@dataclass(frozen=True)
class KernelEntry:
    """An operator's kernel factory. `types` lists its (input, output) dtypes; None allows any.

    `operands` are the indices of the inputs that must have that input dtype. An `exact` operator
    is specified bit-exactly, so any difference in its result is a fault. `computes_values` marks
    an operator without `types` whose outputs are not just copies of its input values.
    """

    prepare: Callable[[Layer], Kernel]
    types: tuple[tuple[str, str], ...] | None = None
    operands: tuple[int, ...] = (0,)
    exact: bool = False
    computes_values: bool = False


def _prepare_npu_program(layer: Layer) -> Kernel:
    from inspector.sim.ethosu.program import NpuProgram

    return NpuProgram(layer)


KERNELS: Mapping[str, KernelEntry] = {
    "ethos-u": KernelEntry(_prepare_npu_program, None, (0, 1, 2, 3), True, True),
    **dict.fromkeys(
        weighted.WEIGHTED_KINDS, KernelEntry(weighted.prepare, _ARITHMETIC_TYPES, (0, 1))
    ),
    "TRANSPOSE_CONV": KernelEntry(weighted.prepare, _ARITHMETIC_TYPES, (2, 1)),
    "BATCH_MATMUL": KernelEntry(reduction.prepare_batch_matmul, _ARITHMETIC_TYPES, (0, 1)),
    **dict.fromkeys(unary.FLOAT_FUNCTIONS, KernelEntry(unary.prepare, _INT8_AND_FLOAT_TYPES)),
    **dict.fromkeys(_INT16_UNARY_KINDS, KernelEntry(unary.prepare, _ARITHMETIC_TYPES)),
    **dict.fromkeys(
        binary.FLOAT_FUNCTIONS,
        KernelEntry(
            binary.prepare, (*_ARITHMETIC_TYPES, ("int32", "int32"), ("int64", "int64")), (0, 1)
        ),
    ),
    "DIV": KernelEntry(binary.prepare_divide, _FLOAT_TYPES, (0, 1)),
    "QUANTIZE": KernelEntry(
        unary.prepare_quantize,
        tuple((a, b) for a in ("float32", *_INTEGER_TYPES) for b in _INTEGER_TYPES),
    ),
    "DEQUANTIZE": KernelEntry(
        unary.prepare_dequantize, tuple((a, "float32") for a in ("float16", *_INTEGER_TYPES))
    ),
    "SOFTMAX": KernelEntry(softmax.prepare, (*_ARITHMETIC_TYPES, ("int8", "int16"))),
    "MAX_POOL_2D": KernelEntry(pooling.prepare_max_pool, _ARITHMETIC_TYPES),
    "AVERAGE_POOL_2D": KernelEntry(pooling.prepare_average_pool, _ARITHMETIC_TYPES),
    **dict.fromkeys(("MEAN", "SUM"), KernelEntry(reduction.prepare_mean_or_sum, _ARITHMETIC_TYPES)),
    **dict.fromkeys(("REDUCE_MAX", "REDUCE_MIN"), KernelEntry(reduction.prepare_min_or_max)),
    **dict.fromkeys(("ARG_MAX", "ARG_MIN"), KernelEntry(reduction.prepare_arg_min_or_max)),
    "RESIZE_BILINEAR": KernelEntry(resize.prepare_bilinear, _ARITHMETIC_TYPES),
    "RESIZE_NEAREST_NEIGHBOR": KernelEntry(resize.prepare_nearest),
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), KernelEntry(movement.prepare_reshape)),
    **dict.fromkeys(("PAD", "PADV2"), KernelEntry(movement.prepare_pad)),
    "MIRROR_PAD": KernelEntry(movement.prepare_mirror_pad),
    "SHAPE": KernelEntry(movement.prepare_shape),
    "CAST": KernelEntry(movement.prepare_cast),
    "TRANSPOSE": KernelEntry(movement.prepare_transpose),
    "REVERSE_V2": KernelEntry(movement.prepare_reverse),
    "BROADCAST_TO": KernelEntry(movement.prepare_broadcast),
    "CONCATENATION": KernelEntry(movement.prepare_concatenation),
    "PACK": KernelEntry(movement.prepare_pack),
    "UNPACK": KernelEntry(movement.prepare_unpack),
    "SPLIT": KernelEntry(movement.prepare_split),
    "SPLIT_V": KernelEntry(movement.prepare_split_v),
    "SLICE": KernelEntry(movement.prepare_slice),
    "STRIDED_SLICE": KernelEntry(movement.prepare_strided_slice),
    "GATHER": KernelEntry(movement.prepare_gather),
    "TILE": KernelEntry(movement.prepare_tile),
    "SPACE_TO_DEPTH": KernelEntry(movement.prepare_space_to_depth),
    "DEPTH_TO_SPACE": KernelEntry(movement.prepare_depth_to_space),
    "SPACE_TO_BATCH_ND": KernelEntry(movement.prepare_space_to_batch),
    "BATCH_TO_SPACE_ND": KernelEntry(movement.prepare_batch_to_space),
}


def find_kernel_entry(operator: Operator) -> KernelEntry | None:
    """Return the entry in the operator's `kernel` option, or else the table's for its kind."""
    entry = operator.options.get("kernel")
    return entry if isinstance(entry, KernelEntry) else KERNELS.get(operator.kind)


def get_kernel_entry(operator: Operator) -> KernelEntry:
    """Return the entry of an operator that is known to be supported."""
    return find_kernel_entry(operator) or KERNELS[operator.kind]
