"""Running the network as a board might, and searching for the board that gives a result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from zlib import crc32

from inspector.compare import noise
from inspector.compare.kernel_libraries import KERNEL_LIBRARIES, KernelLibrary
from inspector.compare.noise import NoiseEnsemble, Run
from inspector.compare.result import ROUNDING_NAMES
from inspector.core.settings import InputSettings, Rounding
from inspector.core.tensor import Array
from inspector.diagnose.catalogue.inputs import list_input_hypotheses
from inspector.diagnose.catalogue.layers import KernelFault, build_overrides, list_weighted_layers
from inspector.diagnose.context import DiagnosisContext
from inspector.diagnose.input_builder import InputBuilder, InputChange
from inspector.diagnose.search import COMMON_COST_BITS, Hypothesis, SearchResult, search_hypotheses
from inspector.sim.run import Overrides, kernel_of, run_layer, simulate
from inspector.sim.support import list_simulated_operators

# A search computes about this many values, within these limits on its number of runs.
_VALUE_BUDGET, _MIN_RUN_COUNT, _MAX_RUN_COUNT = 1.2e8, 60, 150


@dataclass(frozen=True, eq=False)
class RuntimeChange:
    """Another rounding mode or kernel library, or a kernel fault in `layer` (by default in all)."""

    rounding: Rounding | None = None
    weighted_rounding: Rounding | None = None
    library: KernelLibrary | None = None
    fault: KernelFault | None = None
    layer: int | None = None


NetworkChange = InputChange | RuntimeChange
NetworkHypothesis = Hypothesis[NetworkChange]


class _ResamplingBuilder(InputBuilder):
    seed = 0

    def fit_image(self, pixels: Array, settings: InputSettings) -> Array:
        return noise.resample_image(pixels, self.size, settings, self.seed)


class NetworkReplay:
    """Runs `context.model` with changes, from `input_values` or else from the frame's source.

    A run holds the input, the outputs and the tensors in `keys`, and may stop after those tensors.
    """

    def __init__(
        self,
        context: DiagnosisContext,
        input_values: Array | None = None,
        keys: Sequence[str] = (),
    ) -> None:
        assert context.model
        self.context, self.graph, self.input_values = context, context.model, input_values
        spec = self.graph.signature.inputs[0]
        self.builder = InputBuilder(context.frame.source, spec, context.pipeline, context.front_end)
        self.keys, self._runs = keys, dict[object, Run]()
        layers = [self.graph.producers[self.graph.index_by_key[key]].index + 1 for key in keys]
        self._operators = self.graph.operators[: max(layers, default=None)]
        self.reference_run = self.run(())

    def build_input(self, changes: Sequence[NetworkChange]) -> Array:
        input_changes = select_input_changes(changes)
        if self.input_values is None:
            return self.builder.build_input(input_changes)
        values = self.input_values
        for change in input_changes:
            values = change.values(values) if change.values else values
        return values

    def run(self, changes: Sequence[NetworkChange]) -> Run:
        values = self.build_input(changes)
        runtime_changes = [change for change in changes if isinstance(change, RuntimeChange)]
        identity = crc32(values.tobytes()), *runtime_changes
        if identity not in self._runs:
            run = self._simulate(values, *self._build_kernels(changes))
            keys = "input", *self.keys, *(spec.key for spec in self.graph.signature.outputs)
            self._runs[identity] = {key: run[key] for key in keys if key in run}
        return self._runs[identity]

    def build_ensemble(self, changes: Sequence[NetworkChange] = ()) -> NoiseEnsemble:
        """Return the benign variation around the board that `changes` describe."""
        graph, image, progress = self.graph, self.builder.image, self.context.progress
        values, (rounding, overrides) = self.build_input(changes), self._build_kernels(changes)
        keys, is_input_fixed = self.keys, self.input_values is not None or image is None
        if not changes and is_input_fixed:
            return noise.build_input_ensemble(graph, values, rounding, progress, keys)
        settings = self.context.pipeline.input
        if not changes and image:
            return noise.build_image_ensemble(
                graph, image.pixels, settings, rounding, progress, keys
            )

        def create_input(seed: int) -> Array:
            if is_input_fixed:
                return values
            builder = _ResamplingBuilder(image, self.builder.spec, self.builder.pipeline)
            builder.seed = seed
            return builder.build_input(select_input_changes(changes))

        identity = crc32(values.tobytes()), *changes
        return noise.build_ensemble(
            graph, identity, create_input, rounding, progress, keys, overrides
        )

    def search(
        self,
        measure_distance: Callable[[Run], float],
        evidence_bits: float,
        noise_floor: float,
        hypotheses: Sequence[NetworkHypothesis] | None = None,
        max_run_count: int = _MAX_RUN_COUNT,
        seeds: Sequence[Sequence[NetworkHypothesis]] = (),
    ) -> SearchResult[NetworkChange]:
        """Search `hypotheses`, by default `list_hypotheses()`; see `search_hypotheses`."""
        value_count = sum(self.graph.tensors[op.outputs[0]].size for op in self._operators)
        run_count = min(max(int(_VALUE_BUDGET / value_count), _MIN_RUN_COUNT), max_run_count)
        options = self.list_hypotheses() if hypotheses is None else hypotheses
        # Gross faults resemble one another, so each is tried alone before any is extended.
        singles = [[entry] for entry in options if entry.cost_bits <= COMMON_COST_BITS]
        return search_hypotheses(
            options,
            lambda changes: measure_distance(self.run(changes)),
            evidence_bits,
            noise_floor,
            run_count if self.context.measures_noise else 1,
            self.context.progress,
            sorted([*singles, *seeds], key=lambda seed: sum(entry.cost_bits for entry in seed)),
        )

    def list_hypotheses(self) -> list[NetworkHypothesis]:
        """Return the rounding variants and, unless the input is known, the input hypotheses."""
        inputs = list_input_hypotheses(self.builder) if self.input_values is None else []
        return [*inputs, *self._iter_rounding_variants()]

    def _iter_rounding_variants(self) -> Iterator[NetworkHypothesis]:
        create = partial(Hypothesis[NetworkChange], group="rounding")
        for mode, name in ROUNDING_NAMES.items():
            if mode != self.context.pipeline.network.rounding:
                cost_bits, edits = 6 if mode == "shift" else 2.5, {"network.rounding": mode}
                yield create(f"uses {name}", RuntimeChange(mode), cost_bits=cost_bits, edits=edits)
                change = RuntimeChange(weighted_rounding=mode)
                yield create(f"uses {name} in its layers with weights", change, cost_bits=cost_bits)
        for library in KERNEL_LIBRARIES:
            change = RuntimeChange(library.rounding, library=library)
            yield create(f"uses {library.name}", change, cost_bits=2.5)

    def _build_kernels(self, changes: Sequence[NetworkChange]) -> tuple[Rounding, Overrides]:
        graph, rounding, overrides = self.graph, self.context.pipeline.network.rounding, {}
        for change in changes:
            if not isinstance(change, RuntimeChange):
                continue
            rounding = change.rounding or rounding
            for index in list_weighted_layers(graph) if change.weighted_rounding else ():
                overrides[index] = kernel_of(graph, index, change.weighted_rounding or rounding)
            for operator in list_simulated_operators(graph) if change.library else ():
                if change.library and (
                    kernel := change.library.build_kernel(graph, operator.index)
                ):
                    overrides[operator.index] = kernel
            if change.fault:
                indices = None if change.layer is None else [change.layer]
                overrides.update(build_overrides(graph, rounding, [change.fault], indices))
        return rounding, overrides

    def _simulate(self, values: Array, rounding: Rounding, overrides: Overrides) -> Run:
        if 2 * len(self._operators) > len(self.graph.operators):
            return simulate(self.graph, values, rounding, overrides=overrides)
        run = {"input": values}
        for index in range(len(self._operators)):
            run |= run_layer(self.graph, index, run, rounding, overrides.get(index))
        return run


def select_input_changes(changes: Sequence[NetworkChange]) -> list[InputChange]:
    return [change for change in changes if isinstance(change, InputChange)]
