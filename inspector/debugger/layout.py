"""What a runtime adapter is given, and what it finds out about the firmware."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from inspector.captures.debugger_commands import PointerVariable
from inspector.core import limits
from inspector.core.errors import InspectorError
from inspector.core.tensor import TensorSpec
from inspector.debugger.target import FinalState
from inspector.model.graph import Graph, Operator

_MAX_ARENA_BYTES = 128 * limits.MIB


@dataclass(frozen=True)
class AttachOptions:
    """How to capture an inference.

    Attributes:
        runtime: A key of `RUNTIMES`. By default, the first that recognises the firmware.
        function: For the generic runtime, the symbol or address of the function to break on.
        input_location: For the generic runtime, the symbol or address of the input tensor.
        output_locations: For the generic runtime, those of the outputs, in the model's order.
        arena: A range of addresses to search for the runtime's tables, such as a heap.
        inject: Write the case's image or clip to the input tensor before the inference.
        all_layers: Do not stop reading layers at the first faulty one.
        check_weights: Compare the weights in the target's memory with the model file.
        find_writer: Find the instruction that overwrote a tensor.
        timeout: The maximum time in seconds to wait for an inference, and for each layer.
        final_state: The state in which to leave the core. By default, as it was found.
    """

    runtime: str | None = None
    function: str | None = None
    input_location: str | None = None
    output_locations: tuple[str, ...] = ()
    arena: range | None = None
    inject: bool = False
    all_layers: bool = False
    check_weights: bool = True
    find_writer: bool = False
    timeout: float = 30.0
    final_state: FinalState | None = None


def parse_arena_range(text: str) -> range:
    """Parse `AttachOptions.arena` from ADDRESS:SIZE."""
    try:
        start, size = (int(part, 0) for part in text.split(":"))
    except ValueError as error:
        raise InspectorError(f"The arena (--arena) takes ADDRESS:SIZE, not {text!r}.") from error
    if not 0 <= start < start + size <= 1 << 32:
        raise InspectorError(f"The arena (--arena) {text} is not a range of 32-bit addresses.")
    if size > _MAX_ARENA_BYTES:
        raise InspectorError(
            f"The arena (--arena) has {size:,} bytes, over the limit of {_MAX_ARENA_BYTES:,}; its "
            "second number is a size, not an end address."
        )
    return range(start, start + size)


@dataclass(frozen=True, eq=False)
class Call:
    """A function call that computes `outputs`. `arguments` identify it, by register number."""

    address: int
    arguments: Mapping[int, int]
    outputs: tuple[TensorSpec, ...]
    operator: Operator | None = None


@dataclass(frozen=True, eq=False)
class WeightRange:
    """Constant data of one layer: where it is on the target, and what it should be."""

    layer: int
    address: int
    expected: bytes = field(repr=False)


@dataclass(frozen=True, eq=False)
class RuntimeLayout:
    """The calls of one inference in order, and the address of each tensor by key.

    `graph` is None if the runtime exposes no layers.
    """

    graph: Graph | None
    inputs: tuple[TensorSpec, ...]
    calls: tuple[Call, ...]
    addresses: Mapping[str, int | PointerVariable]
    weights: tuple[WeightRange, ...] = ()
