"""The operations of a command stream, each with the register values that it uses."""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from inspector.sim.ethosu.memory import FeatureMap, Span
from inspector.sim.geometry import SlidingWindow


class OperationKind(Enum):
    CONV = auto()
    DEPTHWISE = auto()
    MAX_POOL = auto()
    AVERAGE_POOL = auto()
    REDUCE_SUM = auto()
    MUL = auto()
    ADD = auto()
    SUB = auto()
    MIN = auto()
    MAX = auto()
    LEAKY_RELU = auto()
    ABS = auto()
    CLZ = auto()
    SHR = auto()
    SHL = auto()


class NpuRounding(IntEnum):
    DOUBLE = 0
    TRUNCATE = 1
    NATURAL = 2


class Upscaling(IntEnum):
    NONE = 0
    NEAREST = 1
    ZEROS = 2


@dataclass(frozen=True)
class Scale:
    """value × multiplier / 2^shift."""

    multiplier: int
    shift: int
    rounding: NpuRounding


@dataclass(frozen=True)
class Activation:
    """`bounds` is None for a 32-bit result, which is not clamped.

    `table` is in SHRAM. It is indexed by a value of `index_bits` bits plus `index_offset`.
    """

    bounds: tuple[int, int] | None
    table: Span | None = None
    index_bits: int = 8
    index_offset: int = 0


@dataclass(frozen=True)
class WeightSource:
    """The encoded weights and the scale records of each core."""

    weights: tuple[Span, ...]
    scales: tuple[Span, ...]
    block_depth: int
    is_part_kernel: bool


@dataclass(frozen=True)
class Operands:
    """The second input of an elementwise operation, and how both are scaled before an addition.

    `second` is a feature map, or a scalar less its zero point. `scaled_operand` is 0 if both have a
    plain multiplier, or else which operand, counted from 1 after any swap, gets `scales[0]`.
    """

    second: FeatureMap | int
    is_swapped: bool
    scaled_operand: int
    scales: tuple[Scale, Scale]


@dataclass(frozen=True)
class Transfer:
    """A DMA copy. `word_index` is the position of its command in the payload."""

    word_index: int
    source: Span
    destination: Span

    @property
    def sources(self) -> tuple[Span | FeatureMap, ...]:
        return (self.source,)


@dataclass(frozen=True)
class Computation:
    """`word_index` is the position of its command in the payload."""

    word_index: int
    kind: OperationKind
    input: FeatureMap
    output: FeatureMap
    scale: Scale
    activation: Activation
    window: SlidingWindow | None = None
    upscaling: Upscaling = Upscaling.NONE
    weights: WeightSource | None = None
    operands: Operands | None = None

    @property
    def destination(self) -> FeatureMap:
        return self.output

    @property
    def sources(self) -> tuple[Span | FeatureMap, ...]:
        """Everything that the operation reads, feature maps first."""
        weights = (*self.weights.weights, *self.weights.scales) if self.weights else ()
        second = self.operands and self.operands.second
        sources = self.input, second, *weights, self.activation.table
        return tuple(source for source in sources if isinstance(source, Span | FeatureMap))


Operation = Transfer | Computation
