"""Compares each of a board's layers with the reference, on the board's own input to it.

A layer is captured by its values, by its checksum, or by both. A checksum that equals the
simulator's gives the values exactly, so the next layer is checked on the board's own input too.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from zlib import crc32

import numpy as np

from inspector.compare.axis_order import describe_other_order
from inspector.compare.kernel_libraries import KERNEL_LIBRARIES
from inspector.compare.layer_dump import bind_to_graph
from inspector.compare.metrics import (
    Difference,
    compute_errors,
    get_lsb_size,
    measure_difference,
    measure_saturation,
)
from inspector.compare.noise import GapNoise, NoiseEnsemble, build_image_ensemble
from inspector.compare.npu.dataflow import get_defined_mask
from inspector.compare.replay import (
    LayerReplay,
    LayerSet,
    ReplayVariant,
    iter_layers,
    merge_captured,
)
from inspector.compare.result import ROUNDING_NAMES, Comparison, LayerResult, LayerStatus
from inspector.compare.tolerances import TOLERANCES
from inspector.core.errors import InspectorError
from inspector.core.progress import Progress, ignore_progress
from inspector.core.settings import InputSettings, Rounding
from inspector.core.tensor import Array, Tensor
from inspector.model.graph import Graph
from inspector.sim.inputs import ModelInputs, prepare_input_tensors
from inspector.sim.kernels import get_kernel_entry
from inspector.sim.run import run_layer
from inspector.sim.support import explain_exceeded_limit
from inspector.sim.weighted import WEIGHTED_KINDS

LAYER_HOOK_ADVICE = (
    "The firmware must call probe_offer() after each layer. A TensorFlow Lite Micro release build "
    "(TF_LITE_STRIP_ERROR_STRINGS) never calls the profiler hook that does so; rebuild the library "
    "with BUILD_TYPE=release_with_logs."
)


def compute_checksum(values: Array) -> int:
    """Return the CRC-32 of `values` in C order, as probe.c computes it."""
    return crc32(np.ascontiguousarray(values).data)


def matches_checksum(graph: Graph, key: str, values: Array, checksum: int) -> bool:
    """The probe's `output` may be the floats of a final DEQUANTIZE, under its input's key."""
    return compute_checksum(values) == checksum or any(
        checksum in map(compute_checksum, run_layer(graph, operator.index, {key: values}).values())
        for operator in map(graph.producers.get, graph.outputs)
        if operator
        and operator.kind == "DEQUANTIZE"
        and graph.tensors[operator.inputs[0]].key == key
    )


def has_layer_keys(graph: Graph, keys: Collection[str]) -> bool:
    """Return whether `keys` name a tensor between the inputs and the outputs of `graph`."""
    indices = {*graph.inputs, *graph.outputs}
    for index in graph.outputs:
        if (operator := graph.producers.get(index)) and operator.kind == "DEQUANTIZE":
            indices.add(operator.inputs[0])
    boundary_keys = {
        spec.key for spec in (*graph.signature.outputs, *(graph.tensors[i] for i in indices))
    }
    return any(key in graph.index_by_key and key not in boundary_keys for key in keys)


def compare_tensors(
    graph: Graph,
    tensors: Mapping[str, Tensor],
    input_array: ModelInputs | None = None,
    rounding: Rounding = "double",
    progress: Progress = ignore_progress,
    *,
    checksums: Mapping[str, int] = {},
    image: tuple[Array, InputSettings] | None = None,
) -> Comparison:
    """Compare `tensors`, any subset of the layers, complete or partial, and `checksums`.

    `input_array` is the assumed input of the board. An input in `tensors` overrides it. If it was
    preprocessed from the pixels and settings in `image`, the board may resample in its own way.
    """
    if error_message := explain_exceeded_limit(graph):
        raise InspectorError(error_message)
    board = bind_to_graph(graph, tensors)
    replay = LayerReplay(graph, board, rounding)
    keys = [graph.tensors[index].key for index in graph.inputs]
    is_input_captured = all(key in replay.board and replay.board[key].is_complete for key in keys)
    assumed_inputs = (
        {}
        if input_array is None or is_input_captured
        else prepare_input_tensors(graph, input_array)
    )
    for key in keys:
        assumed = assumed_inputs.get(key)
        if assumed is not None and key in checksums and checksums[key] == compute_checksum(assumed):
            board[key] = Tensor(graph.tensors[graph.index_by_key[key]], assumed)
        replay.add_source_tensor(key, assumed)
    build_ensemble = image and partial(build_image_ensemble, graph, *image, rounding, progress)
    comparator = _LayerComparator(replay, board, checksums, build_ensemble)
    layers: list[LayerResult] = []
    for operator in graph.operators:
        progress(operator.index, len(graph.operators), operator.kind)
        layers.append(comparator.compare_layer(operator.index))
        _attribute_fault_by_checksum(layers)
    values = replay.board, replay.estimated, replay.replayed, replay.reference
    return Comparison(
        graph, rounding, tuple(layers), *values, frozenset(comparator.passed_keys), ()
    )


def _attribute_fault_by_checksum(layers: list[LayerResult]) -> None:
    """If the last of `layers` is faulty, move the fault to an earlier checksum mismatch."""
    last = layers[-1]
    for index in last.candidate_layers[:-1] if last.status is LayerStatus.FAULTY else ():
        if (layer := layers[index]).has_checksum_mismatch and not layer.is_input_assumed:
            assert last.local_error
            note = (
                f"Layer {index} ({layer.op}) is the first with a wrong checksum, and the error "
                f"grows past rounding: at layer {last.index}, {_format_errors(last.local_error)}."
            )
            layers[index] = replace(layer, status=LayerStatus.FAULTY, note=note)
            note = f"Its input was not captured, and carries the fault of layer {index}."
            layers[-1] = replace(last, status=LayerStatus.UNCHECKED, note=note, candidate_layers=())
            return


def _format_errors(error: Difference) -> str:
    return (
        f"{error.differing_count:,} of {error.count:,} values differ, by up to "
        f"{error.max_error:,.0f} LSB"
    )


class _LayerComparator:
    """Compares the layers one at a time, in execution order."""

    def __init__(
        self,
        replay: LayerReplay,
        board: dict[str, Tensor],
        checksums: Mapping[str, int],
        build_ensemble: Callable[[list[str]], NoiseEnsemble] | None,
    ) -> None:
        """`board` is `replay.board`, and gains the tensors whose `checksums` match."""
        self._replay, self._graph, self._board = replay, replay.graph, board
        self._checksums, self._build_ensemble = checksums, build_ensemble
        self._mismatched_layers: LayerSet = 0
        self._rounding_variants = [
            ReplayVariant(replay, rule) for rule in ROUNDING_NAMES if rule != replay.rounding
        ]
        self._library_variants = [
            ReplayVariant(replay, library.rounding, library) for library in KERNEL_LIBRARIES
        ]
        self._noise_model = GapNoise(replay, TOLERANCES.worst_case_gap)
        self._faulty_layers: LayerSet = 0
        self.passed_keys: set[str] = set()
        # For each tensor, the upstream layers that no later match has verified.
        self._unverified_layers: dict[str, LayerSet] = {}
        # The tensors that depend on an input that was assumed rather than captured.
        self._assumed_keys = {key for key in replay.estimated if not self._is_complete(key)}

    def compare_layer(self, index: int) -> LayerResult:
        replay, operator = self._replay, self._graph.operators[index]
        keys = [self._graph.tensors[output].key for output in operator.outputs]
        input_keys = replay.get_input_keys(index)
        candidate_layers = 1 << index
        for key in input_keys:
            candidate_layers |= self._unverified_layers.get(key, 0)
        uncertain_masks, error_message = self._compute_layer(index, keys)

        is_input_assumed = not self._assumed_keys.isdisjoint(input_keys)
        has_wrong_input = candidate_layers & (self._mismatched_layers | self._faulty_layers)

        results = []
        for key in keys:
            result = LayerResult(
                index, operator.kind, key, LayerStatus.MISSING, is_input_assumed=is_input_assumed
            )
            if key in replay.board:
                result = self._add_statistics(
                    replace(result, status=LayerStatus.UNCHECKED, note=error_message)
                )
                mask = self._get_comparable_mask(key)
                if not error_message and (mask is None or mask.any()):
                    result = self._classify_output(
                        result, uncertain_masks.get(key), candidate_layers
                    )
            is_computed = not error_message and key not in replay.padded_keys
            if self._is_checksum_pending(key) and is_computed and not has_wrong_input:
                result = self._report_checksum_mismatch(result, candidate_layers)
            if result.status in (
                LayerStatus.MISSING,
                LayerStatus.UNCHECKED,
            ) and not self._is_complete(key):
                self._unverified_layers[key] = candidate_layers
                if is_input_assumed:
                    self._assumed_keys.add(key)
            if (
                result.status.is_passed
                and result.local_error
                and result.local_error.count == self._count_defined_values(key)
            ):
                self.passed_keys.add(key)
            results.append(result)
        worst = min(results, key=lambda result: [*LayerStatus].index(result.status))
        if worst.status is LayerStatus.FAULTY:
            self._faulty_layers |= candidate_layers
        return worst

    def _count_defined_values(self, key: str) -> int:
        is_defined = get_defined_mask(self._graph, key)
        return self._replay.board[key].values.size if is_defined is None else int(is_defined.sum())

    def _is_complete(self, key: str) -> bool:
        return key in self._replay.board and self._replay.board[key].is_complete

    def _is_checksum_pending(self, key: str) -> bool:
        is_pending = key in self._checksums and not self._is_complete(key)
        return is_pending and get_defined_mask(self._graph, key) is None

    def _get_comparable_mask(self, key: str) -> Array | None:
        """Return the values that were captured and that the model defines; None for all."""
        valid, is_defined = self._replay.board[key].valid, get_defined_mask(self._graph, key)
        if valid is None or is_defined is None:
            return is_defined if valid is None else valid
        return np.asarray(valid & is_defined)

    def _match_checksums(self, index: int, keys: list[str]) -> dict[str, Array]:
        """Add to the board the outputs that their checksums prove. Return the plain outputs."""
        replay = self._replay
        outputs = run_layer(self._graph, index, replay.estimated, replay.rounding)
        has_wrong_input = replay.get_uncaptured_ancestors(index) & self._mismatched_layers
        variants = [] if has_wrong_input else [*self._rounding_variants, *self._library_variants]
        for key in filter(self._is_checksum_pending, keys):
            for candidate in chain([outputs], (v.compute_outputs(index) for v in variants)):
                values = merge_captured(self._board.get(key), candidate[key])
                if matches_checksum(self._graph, key, values, self._checksums[key]):
                    self._board[key] = Tensor(
                        self._graph.tensors[self._graph.index_by_key[key]], values
                    )
                    break
        return outputs

    def _report_checksum_mismatch(
        self, result: LayerResult, candidate_layers: LayerSet
    ) -> LayerResult:
        if result.status is LayerStatus.FAULTY:
            return result
        self._mismatched_layers |= 1 << result.index
        layers = tuple(iter_layers(candidate_layers))
        subject = f"Layer {result.index} ({result.op})"
        if len(layers) > 1:
            subject += f", or one without a checksum from layer {layers[0]} on,"
        note = (
            f"{subject} is the first to differ from the simulator, under every known rounding "
            "rule; search for the faulty layer, or send it with probe_tensor(), to see by how much."
        )
        if result.is_input_assumed:
            note += " One input value that is rounded differently would also change the checksum."
        elif len(layers) > 1 and not has_layer_keys(self._graph, self._checksums):
            note = (
                "The output differs from the simulator's under every known rounding rule, and no "
                f"other layer sends a checksum, so the cause cannot be located. {LAYER_HOOK_ADVICE}"
            )
        return replace(
            result,
            status=LayerStatus.UNCHECKED,
            note=note,
            candidate_layers=layers,
            has_checksum_mismatch=True,
        )

    def _compute_layer(self, index: int, keys: list[str]) -> tuple[dict[str, Array], str]:
        """Return the masks of the outputs that uncaptured values affect, and any error message."""
        replay = self._replay
        if missing_keys := [
            key for key in replay.get_input_keys(index) if key not in replay.estimated
        ]:
            error_message = (
                f"Layer {index} reads {missing_keys[0]}, which was not captured and cannot be "
                "computed; add it to the dump, or give the model's input."
            )
        else:
            try:
                has_checksum = any(map(self._is_checksum_pending, keys))
                outputs = self._match_checksums(index, keys) if has_checksum else {}
                return replay.compute_layer(index, outputs), ""
            except InspectorError as error:
                error_message = str(error)
        for key in keys:
            replay.add_source_tensor(key, None)
        return {}, error_message

    def _measure_difference(self, key: str, expected: Array, valid: Array | None) -> Difference:
        captured, lsb = self._replay.board[key], get_lsb_size(self._graph, key, expected)
        return measure_difference(captured.spec, captured.values, expected, valid, lsb)

    def _add_statistics(self, result: LayerResult) -> LayerResult:
        captured = self._replay.board[result.key]
        valid = captured.valid
        fraction = 1.0 if valid is None else np.count_nonzero(valid) / valid.size
        result = replace(
            result,
            captured_fraction=fraction,
            saturation=measure_saturation(captured.values, valid),
        )
        reference, valid = (
            self._replay.reference.get(result.key),
            self._get_comparable_mask(result.key),
        )
        if reference is None or reference is captured.values or not np.any(valid is None or valid):
            return result
        return replace(
            result, accumulated_error=self._measure_difference(result.key, reference, valid)
        )

    def _classify_output(
        self, result: LayerResult, uncertain_mask: Array | None, candidate_layers: LayerSet
    ) -> LayerResult:
        replay, index, key = self._replay, result.index, result.key
        expected, valid = replay.replayed[key], self._get_comparable_mask(key)
        is_isolated, input_keys = uncertain_mask is None, replay.get_input_keys(index)
        if uncertain_mask is not None:
            valid = np.ones(expected.shape, np.bool_) if valid is None else valid
            # Values unaffected by uncaptured ones decide, if they are the majority or show a fault.
            certain_mask = valid & ~uncertain_mask
            # A complete tensor that can be computed is judged whole, to verify the gap before it.
            is_whole = self._is_complete(key) and replay.padded_keys.isdisjoint(input_keys)
            is_isolated = bool(certain_mask.any()) and (
                bool(not is_whole and 2 * np.count_nonzero(certain_mask) >= np.count_nonzero(valid))
                or self._measure_difference(key, expected, certain_mask).max_error > 1
            )
            # If the affected values are exact too, they verify the uncaptured layers.
            if is_isolated and self._measure_difference(key, expected, valid).differing_count:
                valid = certain_mask
        local_error = self._measure_difference(key, expected, valid)
        reference_saturation = measure_saturation(expected, replay.board[key].valid)
        result = replace(
            result,
            local_error=local_error,
            is_isolated=is_isolated,
            reference_saturation=reference_saturation,
        )

        if not is_isolated and not replay.padded_keys.isdisjoint(input_keys):
            note = f"Layer {index} reads values that were not captured; capture its inputs in full."
            return replace(result, local_error=None, note=note)
        if not local_error.differing_count:
            return replace(result, status=LayerStatus.EXACT)
        # An NPU is exact only on its own input, which resampling or a CPU layer's rounding changes.
        has_exact_input = not self._graph.is_compiled or (
            is_isolated and not result.is_input_assumed
        )
        if get_kernel_entry(self._graph.operators[index]).exact and has_exact_input:
            return self._report_exact_mismatch(result, local_error, candidate_layers)
        if variant := self._find_matching_variant(self._rounding_variants, index, key, valid):
            note = f"The board's values are those of {ROUNDING_NAMES[variant.rounding]}."
            return replace(result, status=LayerStatus.ROUNDING, rule=variant.rounding, note=note)
        if local_error.max_error <= 1:
            return replace(
                result, status=LayerStatus.ROUNDING, note="No value is off by more than 1 LSB."
            )
        if local_error.max_error <= 2 and local_error.differing_fraction > 0.01:
            # The board's own rounding errors may add to those of another known kernel.
            variants = [*self._rounding_variants, *self._library_variants]
            if self._find_matching_variant(variants, index, key, valid, tolerance=1):
                note = "No value is over 1 LSB from that of another known rounding."
                return replace(result, status=LayerStatus.ROUNDING, note=note)
        variant = (
            None
            if is_isolated
            else self._find_matching_variant(self._library_variants, index, key, valid)
        )
        if variant and variant.library:
            note = f"The board's values are those of {variant.library.name}."
            return replace(result, status=LayerStatus.ROUNDING, note=note)
        uncaptured_layers = replay.get_uncaptured_ancestors(index)
        if uncaptured_layers & self._faulty_layers and not (
            is_isolated and candidate_layers == 1 << index
        ):
            note = "Its input was not captured in full, and may carry the earlier fault."
            return replace(result, note=note)
        # Across many layers with weights, benign noise could hide a fault.
        kinds = [self._graph.operators[i].kind for i in iter_layers(candidate_layers)]
        weighted_count = sum(kind in WEIGHTED_KINDS for kind in kinds)
        if result.is_input_assumed and self._is_within_resampling_noise(key):
            note = (
                f"Layer {index} is off by {local_error.mean_error:.2g} LSB on average, which "
                "another resize filter can explain; capture the input to check it exactly."
            )
            status = LayerStatus.ROUNDING if weighted_count <= 1 else LayerStatus.UNCHECKED
            return replace(result, status=status, note=note)
        is_short = weighted_count <= TOLERANCES.max_passed_gap_length and self._is_complete(key)
        pass_ratio = TOLERANCES.max_passed_gap_ratio if is_short else 0.0
        excess = not is_isolated and self._noise_model.measure_excess(
            index, key, valid, pass_ratio or 1
        )
        if excess and 0 < excess.ratio <= pass_ratio:
            note = "The error is that of rounding in the uncaptured layers before it."
            return replace(result, status=LayerStatus.ROUNDING, note=note)
        if excess and excess.ratio <= 1:
            note = (
                f"Layer {index} is off by {local_error.mean_error:.2g} LSB on average, which "
                f"rounding since layer {next(iter_layers(uncaptured_layers))} can explain; "
                "capture its inputs in full to check it."
            )
            return replace(result, note=note)
        result = replace(
            result, status=LayerStatus.FAULTY, candidate_layers=tuple(iter_layers(candidate_layers))
        )
        return replace(
            result,
            note=self._format_fault_message(result, local_error)
            + self._describe_reordering(key, 1),
        )

    def _is_within_resampling_noise(self, key: str) -> bool:
        return self._build_ensemble is not None and (
            self._build_ensemble([key]).measure_local_excess(self._board[key])
            <= TOLERANCES.max_first_layer_excess
        )

    def _report_exact_mismatch(
        self, result: LayerResult, local_error: Difference, candidate_layers: LayerSet
    ) -> LayerResult:
        """Return the faulty result for an operator whose arithmetic is bit-exact."""
        spec, layers = self._replay.board[result.key].spec, tuple(iter_layers(candidate_layers))
        subject = f"Layer {result.index} ({result.op})"
        if len(layers) > 1:
            subject += f", or layer {layers[0]} whose result was not captured,"
        note = (
            f"{subject} is faulty: {local_error.differing_count:,} of the {local_error.count:,} "
            f"values of {spec.name} differ, where its contract allows none."
            f"{self._describe_reordering(result.key, 0)}"
        )
        return replace(result, status=LayerStatus.FAULTY, candidate_layers=layers, note=note)

    def _describe_reordering(self, key: str, tolerance: int) -> str:
        order = describe_other_order(self._replay.board[key], self._replay.replayed[key], tolerance)
        return f" The dump matches the reference if it is read as {order}." if order else ""

    def _find_matching_variant(
        self,
        variants: list[ReplayVariant],
        index: int,
        key: str,
        valid: Array | None,
        tolerance: int = 0,
    ) -> ReplayVariant | None:
        captured = self._replay.board[key].values
        for variant in variants:
            values = variant.compute_outputs(index)[key]
            equal_mask = np.asarray(values == captured)
            if tolerance:
                lsb = get_lsb_size(self._graph, key, values)
                equal_mask = np.abs(compute_errors(captured, values, lsb)) <= tolerance
            if equal_mask.all(where=True if valid is None else valid):
                return variant
        return None

    def _format_fault_message(self, result: LayerResult, local_error: Difference) -> str:
        layer = f"{result.index} ({result.op})"
        error_summary, is_input_assumed = _format_errors(local_error), result.is_input_assumed
        caveat = (
            ", unless the board had another input than the one given" if is_input_assumed else ""
        )
        if len(result.candidate_layers) > 1:
            return (
                f"The fault is in layers {result.candidate_layers[0]} to {result.index}{caveat}: "
                f"at layer {layer}, {error_summary}, which is more than rounding explains."
            )
        if not result.is_isolated:
            return (
                f"Layer {layer}, or the uncaptured part of its input, is faulty{caveat}: "
                f"{error_summary}, which is more than rounding explains."
            )
        condition = "" if is_input_assumed else "on the board's own input to it, "
        return f"Layer {layer} is faulty{caveat}: {condition}{error_summary}."
