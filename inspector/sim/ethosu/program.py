"""Running one `ethos-u` operator.

Operations run in order, ignoring waits and block dependencies, which only affect timing.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from inspector.core import limits
from inspector.core.errors import ModelError
from inspector.core.tensor import Array
from inspector.model.tflite.aliases import ADDED_INPUT_COUNT_OPTION
from inspector.model.tflite.offsets import read_arena_offsets
from inspector.sim.ethosu import arithmetic
from inspector.sim.ethosu.decoder import decode_operations
from inspector.sim.ethosu.memory import FAST_SCRATCH_REGION, SHRAM_REGION, Regions
from inspector.sim.ethosu.operations import Computation, Operation, Transfer
from inspector.sim.ethosu.payload import Payload, UnsupportedFeatureError, parse_payload
from inspector.sim.ethosu.weights import read_filters
from inspector.sim.layer import INCONSISTENT_LAYER_ERRORS, Layer

_Convolution = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class NpuProgram:
    """The kernel of an `ethos-u` layer.

    The operator's inputs are the payload, the constants, the scratch and fast scratch memory, and
    then its real inputs. Region n is the memory of input n + 1, followed by those of the outputs.
    """

    layer: Layer
    _convolutions: dict[int, tuple[bytes, _Convolution]] = field(default_factory=dict, repr=False)

    @cached_property
    def payload(self) -> Payload:
        with self.translate_errors():
            return parse_payload(self.layer.get_constant(0).tobytes())

    @cached_property
    def operations(self) -> tuple[Operation, ...]:
        with self.translate_errors():
            return decode_operations(self.payload)

    @cached_property
    def _arena_offsets(self) -> Sequence[int]:
        return read_arena_offsets(self.layer.graph)

    def __call__(self, *inputs: Array | None) -> list[Array]:
        regions = self.create_regions(inputs)
        for operation in self.operations:
            self.execute_operation(operation, regions)
        return self.read_outputs(regions)

    @cached_property
    def region_tensors(self) -> tuple[int, ...]:
        """The index of each region's tensor."""
        operator = self.layer.operator
        input_count = len(operator.inputs) - self.layer.get_option(ADDED_INPUT_COUNT_OPTION)
        return (*operator.inputs[1:input_count], *operator.outputs)

    def create_regions(self, inputs: Sequence[Array | None]) -> Regions:
        """Return the memory, holding `inputs`. Planned tensors are views of one arena.

        The fast scratch memory is separate, although its planned offset is also 0.
        """
        graph, operator, offsets = self.layer.graph, self.layer.operator, self._arena_offsets
        tensors = {*operator.inputs[1:], *operator.outputs}
        size = max(offsets[index] + graph.tensors[index].nbytes for index in tensors)
        limits.LAYER_BYTES.check(size, "The tensor arena")
        arena = np.zeros(size, np.uint8)

        def allocate_memory(index: int) -> Array:
            if index in graph.constants:
                return graph.constants[index].ravel().view(np.uint8)
            if offsets[index] < 0:
                return np.zeros(graph.tensors[index].nbytes, np.uint8)
            return arena[offsets[index] :]

        memories = {index: allocate_memory(index) for index in tensors}
        values = dict(zip(operator.inputs, inputs, strict=True))
        for index in (*graph.inputs, *graph.producers):  # of two that overlap, the later is newer
            if (array := values.get(index)) is not None:
                memories[index][: array.nbytes] = array.ravel().view(np.uint8)
        regions = {region: memories[index] for region, index in enumerate(self.region_tensors)}
        fast_scratch = graph.tensors[self.region_tensors[FAST_SCRATCH_REGION]]
        regions[FAST_SCRATCH_REGION] = np.zeros(fast_scratch.nbytes, np.uint8)
        regions[SHRAM_REGION] = np.zeros(self.payload.accelerator.shram_bytes, np.uint8)
        return regions

    def read_outputs(self, regions: Regions) -> list[Array]:
        outputs = self.layer.operator.outputs
        specs = (self.layer.graph.tensors[index] for index in outputs)
        return [
            regions[region][: spec.nbytes].copy().view(spec.dtype).reshape(spec.shape)
            for region, spec in enumerate(specs, len(self.region_tensors) - len(outputs))
        ]

    def execute_operation(self, operation: Operation, regions: Regions) -> Array | None:
        """Execute `operation` on `regions`, and return its result, or None for DMA."""
        with self.translate_errors(f" at word {operation.word_index} of its payload"):
            return self._execute(operation, regions)

    def _execute(self, operation: Operation, regions: Regions) -> Array | None:
        if isinstance(operation, Transfer):
            operation.destination.get_view(regions)[:] = operation.source.get_view(regions)
            return None
        if operation.weights:
            values = self._get_convolution(operation, regions)(operation.input.read(regions))
        elif arithmetic.is_copy(operation):
            values = operation.input.read(regions).copy()
        elif (products := arithmetic.multiply_int8(operation, regions)) is not None:
            values = products
        elif operation.window:
            values = arithmetic.clamp_result(
                operation, arithmetic.compute_pooling(operation, regions)
            )
        else:
            values = arithmetic.compute_elementwise(operation, regions)
        result = arithmetic.apply_table(operation, regions, values)
        result = result.astype(operation.output.dtype, copy=False)
        operation.output.write(regions, result)
        return result

    def _get_convolution(self, operation: Computation, regions: Regions) -> _Convolution:
        """Weights usually reach the scratch memory by DMA, so they are read at execution time."""
        assert operation.weights
        spans = (*operation.weights.weights, *operation.weights.scales)
        content = b"".join(span.get_view(regions).data for span in spans)
        entry = self._convolutions.get(operation.word_index)
        if entry is None or entry[0] != content:
            filters = read_filters(operation, self.payload.accelerator, regions)
            entry = content, arithmetic.prepare_convolution(operation, filters)
            self._convolutions[operation.word_index] = entry
        return entry[1]

    @contextmanager
    def translate_errors(self, location: str = "") -> Iterator[None]:
        name, index = self.layer.graph.name or "The model", self.layer.operator.index
        try:
            yield
        except UnsupportedFeatureError as error:
            raise ModelError(
                f"{name} cannot be simulated exactly: layer {index} uses {error}; open the .tflite "
                "from before Vela."
            ) from error
        except INCONSISTENT_LAYER_ERRORS as error:
            raise ModelError(
                f"{name} is damaged in layer {index}{location}: {str(error).rstrip('.'):.200}; "
                "copy or compile it again."
            ) from error
