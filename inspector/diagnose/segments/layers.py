"""From the input tensor through the captured layers and checksums, and the model's identity."""

from collections import ChainMap
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from inspector.compare.identity import is_model_mismatch
from inspector.compare.layers import compare_tensors, compute_checksum
from inspector.compare.metrics import compute_errors, get_lsb_size
from inspector.compare.result import Comparison, LayerResult, LayerStatus
from inspector.compare.tolerances import TOLERANCES
from inspector.core.errors import InspectorError
from inspector.core.formatting import format_count
from inspector.core.tensor import Array, Tensor
from inspector.core.verdict import Verdict
from inspector.diagnose.catalogue import inputs
from inspector.diagnose.catalogue import layers as catalogue
from inspector.diagnose.catalogue.capture import MODEL_MISMATCH
from inspector.diagnose.context import CheckResults, DiagnosisContext
from inspector.diagnose.fits.layers import find_flipped_bit, get_constant, get_file_offset
from inspector.diagnose.fits.memory import find_byte_source, select_later_tensors
from inspector.diagnose.messages import layers as messages
from inspector.diagnose.result import (
    Finding,
    InconclusiveReason,
    NextCapture,
    Remark,
    Stage,
    StageResult,
    ViewTarget,
)
from inspector.diagnose.segments.layer_causes import find_cause
from inspector.diagnose.segments.layer_causes.faulty_layer import FaultyLayer
from inspector.diagnose.segments.output import check_outputs
from inspector.model.graph import Graph
from inspector.sim.run import run_layer

_COPYING_KINDS = ("CONCATENATION", "RESHAPE", "TRANSPOSE", "QUANTIZE", "DEQUANTIZE")
_MAX_SEARCHED_LAYER_COUNT = 6  # later layers are tried only for the causes already found


def check_layers(
    context: DiagnosisContext, input_values: Array | None, is_input_assumed: bool
) -> CheckResults:
    """Check the captured layers, checksums and outputs, each on the board's own input to it.

    If `is_input_assumed`, `input_values` come from the source, and may differ by its resampling.
    """
    graph, frame, tensors = context.model, context.frame, dict(context.board.tensors)
    assert graph
    checksums = dict(frame.checksums)
    if input_values is not None and not is_input_assumed:
        checksums["input"] = compute_checksum(input_values)
    image = (frame.image.pixels, context.pipeline.input) if frame.image else None
    is_first_pass = True
    while True:
        comparison = compare_tensors(
            graph,
            tensors,
            input_values,
            context.pipeline.network.rounding,
            context.progress,
            checksums=checksums,
            image=image,
        )
        if not (late_dumps := _find_late_dumps(comparison)):
            break
        for layer, evidence in late_dumps[:is_first_pass]:
            message = messages.describe_late_dump(f"layer {layer.index}", evidence)
            view = ViewTarget("layers", layer=layer.index)
            yield catalogue.CAPTURE_OVERWRITTEN.create_finding(message, True, view, layer.index)
        is_first_pass = False
        for layer, _ in late_dumps:
            tensors.pop(layer.key, None)
            checksums.pop(layer.key, None)
    specs = graph.signature.outputs
    if not context.outputs and all(spec.key in comparison.estimated for spec in specs):
        outputs = tuple(Tensor(spec, comparison.estimated[spec.key]) for spec in specs)
        yield replace(context.board, reference_outputs=outputs)
    yield from _report_layers(context, comparison)


def _report_layers(context: DiagnosisContext, comparison: Comparison) -> CheckResults:
    graph, findings = comparison.graph, dict[int, Finding]()
    for layer, finding in _iter_layer_findings(context, comparison):
        if (
            not layer.result.is_input_assumed
            or finding.proven
            or _is_layer_specific(layer, finding)
        ):
            findings[layer.result.index] = finding
        else:
            noun = context.front_end.source_noun
            message = (
                f"layer {layer.result.index} is not what this {noun} gives, so the fault is there "
                f"or before it, or the board had another {noun}"
            )
            yield InconclusiveReason(message, NextCapture.INPUT)
    producers = (graph.producers.get(graph.index_by_key[s.key]) for s in graph.signature.outputs)
    end_index = min((operator.index for operator in producers if operator), default=0)
    # A replayed fault in a last layer says more than a symptom of the output.
    if all(
        index >= end_index and (not finding.proven or finding.cause == catalogue.WEIGHTS_ERASED.id)
        for index, finding in findings.items()
    ) and not any(finding.stage is Stage.OUTPUT for finding in context.findings):
        yield (symptom := check_outputs(context, {**comparison.reference, **comparison.replayed}))
        if isinstance(symptom, Finding):
            return
    elif context.outputs:
        yield StageResult.create_unchecked(Stage.OUTPUT, "It follows from the faulty layer")
    weighted = [
        i
        for i in catalogue.list_weighted_layers(comparison.graph)
        if comparison.layers[i].is_isolated
    ]
    unexplained = [
        i for i in weighted if i in findings and findings[i].cause == catalogue.LAYER_UNEXPLAINED.id
    ]
    if (
        len(unexplained) >= max(3, TOLERANCES.min_other_model_fraction * len(weighted))
        and context.frame.model_crc != comparison.graph.crc32
    ):
        message = (
            f"the board seems to hold another model: {len(findings)} layers differ, nearly all "
            "that have weights, and no known fault fits"
        )
        yield MODEL_MISMATCH.create_finding(
            message, False, ViewTarget("layers", layer=unexplained[0])
        )
        return
    for cause in dict.fromkeys(finding.cause for finding in findings.values()):
        first, *others = (finding for finding in findings.values() if finding.cause == cause)
        suffix = f" It recurs in {format_count(len(others), 'later layer')}." if others else ""
        yield replace(first, message=first.message + suffix)

    if mismatch := comparison.first_checksum_mismatch:
        request = f"The output of layer {mismatch.index}."
        yield InconclusiveReason(
            mismatch.note, NextCapture.INPUT if mismatch.is_input_assumed else request
        )
    elif comparison.verdict is Verdict.HEALTHY:
        is_exact = not any(
            layer.status is LayerStatus.ROUNDING
            and (layer.is_input_assumed or not layer.is_isolated)
            for layer in comparison.layers
        )
        yield StageResult.create_passed(
            Stage.LAYER, comparison.summary.removeprefix("No fault found in "), is_exact
        )
        if comparison.counts[LayerStatus.ROUNDING] and is_exact:
            yield Remark("The board rounds differently from the reference, which is not a fault")
    elif comparison.verdict is Verdict.UNDECIDED:
        yield StageResult.create_unchecked(Stage.LAYER, comparison.summary)
        yield InconclusiveReason(comparison.summary, _select_next_capture(comparison))


def _is_layer_specific(layer: FaultyLayer, finding: Finding) -> bool:
    """Return whether a likely `finding` holds even if the board had another input."""
    if layer.result.has_checksum_mismatch or len(layer.result.candidate_layers) > 2:
        return False
    is_replayed = any(cause.id == finding.cause for cause in catalogue.KERNEL_CAUSES)
    is_weighted = layer.result.index in catalogue.list_weighted_layers(layer.comparison.graph)
    return is_weighted and (is_replayed or 3 * len(layer.wrong_channels) < layer.channel_count)


def _select_next_capture(comparison: Comparison) -> NextCapture:
    if comparison.graph.signature.inputs[0].key not in comparison.estimated:
        return NextCapture.SOURCE
    has_outputs = all(spec.key in comparison.board for spec in comparison.graph.signature.outputs)
    return NextCapture.LAYERS if has_outputs else NextCapture.OUTPUT


def _iter_layer_findings(
    context: DiagnosisContext, comparison: Comparison
) -> Iterator[tuple[FaultyLayer, Finding]]:
    graph, found_ids, searched_count = comparison.graph, set(), 0
    for result in comparison.layers:
        is_faulty = result.status is LayerStatus.FAULTY
        if not (is_faulty or (result.has_checksum_mismatch and context.thorough)):
            continue
        layer = FaultyLayer(context, comparison, result)
        known = [cause for cause in catalogue.KERNEL_CAUSES if cause.id in found_ids]
        finding = find_cause(layer, known, is_thorough=False)
        if not finding.proven and searched_count < _MAX_SEARCHED_LAYER_COUNT:
            searched_count += 1
            finding = find_cause(layer, catalogue.KERNEL_CAUSES, context.thorough)
        is_output = any(spec.key == result.key for spec in graph.signature.outputs)
        if is_output and result.op in _COPYING_KINDS and finding.layer == result.index:
            # A layer that copies seldom fails, so the output was changed or read wrongly.
            finding = replace(finding, stage=Stage.OUTPUT)
        if is_faulty or finding.proven:
            found_ids.add(finding.cause)
            yield layer, finding


def _find_late_dumps(comparison: Comparison) -> list[tuple[LayerResult, str]]:
    """Return the faulty tensors whose dumped values the network never read, with the evidence."""
    graph, late_dumps, cleared_indices = comparison.graph, [], set[int]()
    captured = {key: tensor.values for key, tensor in comparison.board.items()}
    for layer in comparison.layers:
        if (
            layer.status is not LayerStatus.FAULTY
            or layer.index in cleared_indices
            or layer.has_checksum_mismatch
        ):
            continue
        tensor_index = graph.index_by_key[layer.key]
        readers = [
            reader
            for reader in comparison.layers
            if reader.local_error and tensor_index in graph.operators[reader.index].inputs
        ]
        if any(reader.status.is_passed for reader in readers):
            continue
        correct_readers = [
            reader.index for reader in readers if _has_read_reference(comparison, layer, reader)
        ]
        cleared_indices.update(correct_readers)
        is_wrong = np.abs(comparison.compute_errors(layer.key)) > 1
        sources = (
            find_byte_source(
                captured[layer.key], is_wrong, select_later_tensors(graph, layer.index, run)
            )
            for run in (captured, comparison.reference)
        )
        if source := next(filter(None, sources), None):
            late_dumps.append((layer, f"it holds bytes of {source}, which was computed later"))
        elif correct_readers:
            late_dumps.append(
                (layer, f"layer {correct_readers[0]} was computed from the right values")
            )
        elif not late_dumps:
            break
    return late_dumps


def _has_read_reference(comparison: Comparison, layer: LayerResult, reader: LayerResult) -> bool:
    """Return whether the board computed `reader` from the correct output of `layer`."""
    graph, board = comparison.graph, comparison.board[reader.key]
    tensors = ChainMap({layer.key: comparison.replayed[layer.key]}, dict(comparison.estimated))
    try:
        values = run_layer(graph, reader.index, tensors, comparison.rounding)[reader.key]
    except InspectorError:
        return False
    errors = np.abs(compute_errors(board.values, values, get_lsb_size(graph, reader.key, values)))
    errors = errors if board.valid is None else errors[board.valid]
    assert reader.local_error
    # The board's own input may be 1 LSB off, which `reader` amplifies.
    return bool(errors.max() <= 1 or errors.mean() < 0.2 * reader.local_error.mean_error)


def check_model_crc(context: DiagnosisContext) -> CheckResults:
    """A form of the open model that is compiled for an NPU has another CRC, so results decide."""
    graph, crc = context.model, context.frame.model_crc
    if graph is None or crc is None or not is_model_mismatch(context.frame, context.models):
        return
    message = f"the board's model (CRC {crc:08x}) is not {graph.name} ({graph.crc32:08x})"
    findings = [
        finding
        for finding in context.findings
        if finding.stage is Stage.LAYER or finding.cause == inputs.UNEXPLAINED.id
    ]
    result = context.get_stage_result(Stage.LAYER)
    is_reproduced = result and context.has_passed(Stage.LAYER) and result.is_exact
    flip = _report_flipped_bit(graph, crc)
    has_compiled_model = any(model.is_compiled for model in context.models)
    if any(finding.proven or finding.cause == catalogue.WEIGHTS_CORRUPT.id for finding in findings):
        yield Remark(flip.message if flip else message)
    elif flip:
        yield Remark(flip.message) if is_reproduced else flip
    elif any(finding.cause == MODEL_MISMATCH.id for finding in context.findings):
        return
    elif findings or (has_compiled_model and not is_reproduced):
        message += ", and its results differ" if findings else ""
        finding = MODEL_MISMATCH.create_finding(message, False, ViewTarget("output"))
        yield replace(finding, is_root=all(entry.layer is None for entry in findings))
    else:
        yield Remark(f"{message}; a form of it compiled for an NPU would differ so too")


def _report_flipped_bit(graph: Graph, crc: int) -> Finding | None:
    """Return a finding if one flipped bit in a layer's weights or bias gives the board's `crc`."""
    if not (flip := find_flipped_bit(graph.content, crc)):
        return None
    (offset, mask), stored = flip, graph.content[flip[0]]
    for index in catalogue.list_weighted_layers(graph):
        for is_bias, name in ((False, "weight"), (True, "bias")):
            start = get_file_offset(graph, index, is_bias)
            constant = get_constant(graph, index, is_bias)
            if (
                start is not None
                and constant is not None
                and start <= offset < start + constant.nbytes
            ):
                message = (
                    f"the board's model CRC is that of {graph.name} with one bit flipped: in "
                    f"{messages.format_layer(graph, index)}, the {name} byte at file offset "
                    f"0x{offset:X} reads 0x{stored ^ mask:02X}, not 0x{stored:02X}"
                )
                view = ViewTarget("layers", layer=index)
                finding = catalogue.WEIGHTS_CORRUPT.create_finding(
                    message, False, view, index, file_offset=offset
                )
                return replace(finding, is_root=True)
    return None
