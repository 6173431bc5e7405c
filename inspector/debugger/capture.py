"""Reading the tensors of one inference, with one hardware breakpoint."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from inspector.captures.debugger_commands import PointerVariable
from inspector.compare.layers import compare_tensors
from inspector.compare.npu.dataflow import get_defined_mask
from inspector.core.errors import InspectorError
from inspector.core.progress import Progress
from inspector.core.settings import Rounding
from inspector.core.tensor import Array, Tensor, TensorSpec
from inspector.debugger.layout import Call, RuntimeLayout
from inspector.debugger.target import LR, SP, DebugTarget, Stop, TargetResetError
from inspector.sim.kernels import get_kernel_entry
from inspector.sim.run import run_layer

_CALLEE_SAVED_REGISTERS = slice(4, 12)


@dataclass(frozen=True, eq=False)
class ByteDifference:
    """Bytes on the target that differ from the expected ones, and the layer that read them."""

    layer: int
    addresses: Array
    key: str = ""


@dataclass(eq=False)
class Capture:
    """Filled as the inference runs, so that it holds what was read before any error.

    `overwrite` marks a change to an input of the faulty layer since it was read. `wrong_output`
    marks that layer's own wrong bytes.
    """

    contents: dict[str, bytes] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)
    faulty_layer: int | None = None
    overwrite: ByteDifference | None = None
    wrong_output: ByteDifference | None = None
    weight_differences: list[ByteDifference] = field(default_factory=list)


def run_to_call(target: DebugTarget, call: Call) -> Stop:
    if target.is_at(call.address, call.arguments):
        return target.stop
    return target.run_to(call.address, call.arguments)


def run_to_return(
    target: DebugTarget, entry: Stop, on_resume: Callable[[], object] = lambda: None
) -> Stop:
    """Run until the call that started at `entry` returns, or until a watchpoint.

    Other callee-saved registers mean that another call has returned there, after a reset.
    """
    stop = target.run_to(entry.registers[LR] & ~1, {SP: entry.registers[SP]}, on_resume)
    saved = _CALLEE_SAVED_REGISTERS
    if not stop.is_watchpoint and stop.registers[saved] != entry.registers[saved]:
        raise TargetResetError
    return stop


def _find_different_addresses(address: int, first: bytes, second: bytes) -> Array:
    return address + np.flatnonzero(np.frombuffer(first, "u1") != np.frombuffer(second, "u1"))


def _is_within_rounding(values: Array, expected: bytes) -> bool:
    if values.dtype.kind not in "iu":
        return False
    errors = values.ravel().astype(np.int64) - np.frombuffer(expected, values.dtype)
    return bool(np.abs(errors).max() <= 1)


@dataclass(frozen=True, eq=False)
class InferenceReader:
    """With `all_layers` false, only the model's outputs are read after the first faulty layer."""

    target: DebugTarget
    layout: RuntimeLayout
    capture: Capture
    rounding: Rounding
    all_layers: bool
    progress: Progress

    def read_inference(self, injected_inputs: Mapping[str, bytes]) -> None:
        target, calls = self.target, self.layout.calls
        run_to_call(target, calls[0])
        for spec in self.layout.inputs:
            if spec.key in injected_inputs:
                target.write_memory(self._get_address(spec), injected_inputs[spec.key])
            self._read_tensor(spec, injected_inputs.get(spec.key))
        for index, call in enumerate(calls):
            if self._is_needed(call):
                self.progress(index, len(calls), f"Reading layer {index}")
                target.check_not_reset()
                simulate_call = cache(partial(self._simulate_call, call))
                run_to_return(target, run_to_call(target, call), simulate_call)
                self._read_outputs(call, simulate_call())

    def compare_weights(self) -> None:
        weights = self.layout.weights
        for index, span in enumerate(weights):
            self.progress(index, len(weights), "Comparing the weights")
            content = self.target.read_expected_memory(span.address, span.expected)
            if content != span.expected:
                addresses = _find_different_addresses(span.address, content, span.expected)
                self.capture.weight_differences.append(ByteDifference(span.layer, addresses))

    def _is_needed(self, call: Call) -> bool:
        graph = self.layout.graph
        if graph is None or self.all_layers or self.capture.faulty_layer is None:
            return True
        return any(spec in graph.signature.outputs for spec in call.outputs)

    def _get_address(self, spec: TensorSpec) -> int:
        address = self.layout.addresses[spec.key]
        if isinstance(address, PointerVariable):
            return self.target.read_words(address.address, 1)[0]
        return address

    def _read_tensor(self, spec: TensorSpec, expected: bytes | None) -> None:
        address = self._get_address(spec)
        if expected is None:
            content = self.target.read_memory(address, spec.nbytes)
        else:
            content = self.target.read_expected_memory(address, expected)
        self.capture.contents[spec.key] = content
        if self.layout.graph:
            self.capture.arrays[spec.key] = np.frombuffer(content, spec.dtype).reshape(spec.shape)

    def _read_outputs(self, call: Call, expected: Mapping[str, bytes]) -> None:
        for spec in call.outputs:
            self._read_tensor(spec, expected.get(spec.key))
            if self.layout.graph and spec.key in expected:
                content = self._accept_undefined_values(spec, expected[spec.key])
                expected = {**expected, spec.key: content}
        if call.operator and self.capture.faulty_layer is None and self._is_faulty(call, expected):
            self.capture.faulty_layer = call.operator.index
            self.capture.overwrite = next(self._iter_overwrites(call), None)
            spec = next(s for s in call.outputs if self.capture.contents[s.key] != expected[s.key])
            addresses = _find_different_addresses(
                self._get_address(spec), self.capture.contents[spec.key], expected[spec.key]
            )
            self.capture.wrong_output = ByteDifference(call.operator.index, addresses, spec.key)

    def _accept_undefined_values(self, spec: TensorSpec, expected: bytes) -> bytes:
        """Return `expected` with the board's values wherever an `ethos-u` layer defines none."""
        assert self.layout.graph
        is_equal = expected == self.capture.contents[spec.key]
        if is_equal or (is_defined := get_defined_mask(self.layout.graph, spec.key)) is None:
            return expected
        values = np.frombuffer(expected, spec.dtype).reshape(spec.shape)
        return np.where(is_defined, values, self.capture.arrays[spec.key]).tobytes()

    def _simulate_call(self, call: Call) -> dict[str, bytes]:
        """This runs while the core does, so it must not send a request."""
        if not (self.layout.graph and call.operator):
            return {}
        try:
            outputs = run_layer(
                self.layout.graph, call.operator.index, self.capture.arrays, self.rounding
            )
        except InspectorError:  # the layer is not simulated, or its input was skipped
            return {}
        return {key: values.tobytes() for key, values in outputs.items()}

    def _list_inputs(self, call: Call) -> list[TensorSpec]:
        assert self.layout.graph and call.operator
        specs = (self.layout.graph.tensors[index] for index in call.operator.inputs if index >= 0)
        return [spec for spec in specs if spec.key in self.capture.contents]

    def _is_faulty(self, call: Call, expected: Mapping[str, bytes]) -> bool:
        capture, graph = self.capture, self.layout.graph
        if not graph or all(capture.contents.get(key, c) == c for key, c in expected.items()):
            return False
        assert call.operator
        if not get_kernel_entry(call.operator).exact and all(
            _is_within_rounding(capture.arrays[key], expected[key])
            for key in expected.keys() & capture.arrays.keys()
        ):
            return False  # the full comparison visits every layer of the graph
        specs = (*self._list_inputs(call), *call.outputs)
        tensors = {spec.key: Tensor(spec, capture.arrays[spec.key]) for spec in specs}
        comparison = compare_tensors(graph, tensors, rounding=self.rounding)
        return comparison.first_faulty_layer == call.operator.index

    def _iter_overwrites(self, call: Call) -> Iterator[ByteDifference]:
        """A layer's inputs are still live when it returns, except where it works in place."""
        assert call.operator
        if call.operator.kind == "ethos-u":  # the NPU reuses its inputs as scratch memory
            return
        for spec in self._list_inputs(call):
            address = self._get_address(spec)
            content = self.target.read_memory(address, spec.nbytes)
            addresses = _find_different_addresses(address, content, self.capture.contents[spec.key])
            for output in call.outputs:
                start = self._get_address(output)
                addresses = addresses[(addresses < start) | (addresses >= start + output.nbytes)]
            if addresses.size:
                yield ByteDifference(call.operator.index, addresses, spec.key)
