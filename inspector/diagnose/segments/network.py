"""From the input tensor, or the source, to the first captured layer or the output tensor."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import cast

from inspector.compare.layers import has_layer_keys
from inspector.compare.tolerances import TOLERANCES
from inspector.core.errors import InspectorError
from inspector.core.tensor import Tensor
from inspector.diagnose.catalogue import inputs
from inspector.diagnose.catalogue.layers import LAYER_UNEXPLAINED
from inspector.diagnose.context import BoardRun, CheckResults, DiagnosisContext
from inspector.diagnose.fits.network import NetworkFit, NetworkFitter, select_valid_values
from inspector.diagnose.input_builder import InputChange
from inspector.diagnose.messages import network as messages
from inspector.diagnose.network_replay import NetworkReplay, select_input_changes
from inspector.diagnose.result import (
    Finding,
    InconclusiveReason,
    NextCapture,
    Remark,
    Stage,
    StageResult,
    ViewTarget,
)
from inspector.diagnose.segments.layers import check_layers
from inspector.diagnose.segments.output import check_outputs, describe_score_symptom

_VIEW = ViewTarget("output")


def check_network(context: DiagnosisContext) -> CheckResults:
    if any(finding.stage is Stage.MODEL for finding in context.findings):
        return  # the board does not run this model
    model, frame, values = context.model, context.frame, context.board.input_values
    has_layers = model is not None and has_layer_keys(model, context.board.tensors.keys())
    has_checksums = model is not None and bool(frame.checksums.keys() - {"input"})
    can_replay = not context.unsupported_reason and (values is not None or frame.source is not None)
    if context.has_front_end_graph:
        yield from context.front_end.check_graph(context)
    elif (has_layers or has_checksums) and (values is not None or not can_replay):
        yield from check_layers(context, values, False)
    elif model and len(model.inputs) > 1 and context.outputs:
        yield from check_layers(context, None, False)
    elif not can_replay:
        yield from _check_without_replay(context)
    elif has_layers:
        yield from _check_first_layer(context)
    elif context.outputs:
        yield from _check_output_replay(NetworkReplay(context, values))
    elif has_checksums:
        yield from check_layers(context, NetworkReplay(context).reference_run["input"], True)
    elif model and values is not None:
        run = NetworkReplay(context, values).reference_run
        outputs = tuple(Tensor(spec, run[spec.key]) for spec in model.signature.outputs)
        yield replace(context.board, reference_outputs=outputs)


def _check_first_layer(context: DiagnosisContext) -> CheckResults:
    """Infer the input from the first captured layer, and check the layers from that input."""
    assert context.model
    tensors = context.board.tensors
    key = next(spec.key for spec in context.model.signature.layers if spec.key in tensors)
    replay = NetworkReplay(context, keys=[key])
    fitter, values = NetworkFitter(replay, [tensors[key]]), replay.reference_run["input"]
    if not context.measures_noise:
        yield from check_layers(context, values, bool(fitter.measure_error(replay.reference_run)))
        return
    fit = fitter.fit()
    if fit.has_fault and not fit.is_exact:
        # A first layer that ignores its zero point is close to an input that is off by 128.
        results = [*check_layers(context, values, True)]
        index = replay.graph.producers[replay.graph.index_by_key[key]].index
        if any(isinstance(r, Finding) and r.proven and r.layer == index for r in results):
            yield from results
            return
    hypotheses = (entry for entry in fit.hypotheses if isinstance(entry.change, InputChange))
    fit = replace(fit, hypotheses=tuple(hypotheses))
    pipeline = replay.builder.apply_edits(select_input_changes(fit.changes))
    is_exact, description = (
        fit.is_exact and fitter.is_dense,
        messages.describe_tensors(fitter.tensors, key),
    )
    results = [*_report_hypotheses(fitter, fit, description)]
    board = next((result for result in results if isinstance(result, BoardRun)), context.board)
    context = replace(context, pipeline=pipeline, board=board)
    results += check_layers(context, replay.build_input(fit.changes), not is_exact)
    yield from results
    if is_exact or (fitter.is_dense and fit.excess.size <= TOLERANCES.max_healthy_excess):
        detail = f"The {context.front_end.source_noun} gives {description}"
        yield StageResult.create_passed(
            Stage.INPUT, detail + " within benign variation" * (not is_exact), is_exact
        )
    elif _is_faulty(fitter, fit) and not any(isinstance(result, Finding) for result in results):
        yield _create_unexplained_finding(context, fit, key)


def _check_without_replay(context: DiagnosisContext) -> CheckResults:
    yield (result := check_outputs(context, None))
    if context.outputs and not isinstance(result, Finding):
        yield Remark(describe_score_symptom(context))
    if context.model is None:
        message = "the network was not checked, as no model is open"
        yield InconclusiveReason(message, "The model's file.")
    elif reason := context.unsupported_reason:
        yield StageResult.create_unchecked(Stage.LAYER, reason)
        yield InconclusiveReason(reason, "The model from before it was compiled for the board.")
    else:
        message = "the network was not checked, as its input is unknown"
        if proof := _describe_reproduced_frame(context):
            message = (
                f"the network is right on {proof}, so any fault in this frame is before the network"
            )
        yield InconclusiveReason(message, NextCapture.SOURCE)


def _list_outputs(context: DiagnosisContext, tensors: Mapping[str, Tensor]) -> list[Tensor]:
    assert context.model
    return [tensors[spec.key] for spec in context.model.signature.outputs if spec.key in tensors]


def _has_other_quantization(context: DiagnosisContext) -> bool:
    assert context.model
    specs = {spec.key: spec for spec in context.model.signature.outputs}
    return any(
        (spec := specs.get(tensor.spec.key))
        and spec.dtype == tensor.spec.dtype
        and spec.quantization != tensor.spec.quantization
        for tensor in context.outputs
    )


def _check_output_replay(replay: NetworkReplay) -> CheckResults:
    context, is_input_known = replay.context, replay.input_values is not None
    outputs = _list_outputs(context, context.board.tensors)
    yield (symptom := check_outputs(context, replay.reference_run))
    if isinstance(symptom, Finding) or not outputs:
        return
    fitter = NetworkFitter(replay, outputs)
    if _has_other_quantization(context) and fitter.measure_error(replay.reference_run):
        message = "the board's output is quantized otherwise than the model's, so its bytes differ"
        yield InconclusiveReason(message, "The model file that the board runs.")
        return
    if error := 0 if context.measures_noise else fitter.measure_error(replay.reference_run):
        if is_input_known:
            yield from check_layers(context, replay.input_values, False)
        else:
            message = f"the board's output is {error:.2g} LSB from the reference on average"
            yield InconclusiveReason(message, NextCapture.INPUT)
        return
    fit = fitter.fit()
    is_faulty = not fit.has_fault and _is_faulty(fitter, fit)
    description = messages.describe_tensors(outputs, "output")
    yield from _report_hypotheses(fitter, fit, description)
    if is_faulty:
        yield from _report_unexplained(fitter, fit)
    elif all(entry.cause is None or entry.cause.stage is Stage.INPUT for entry in fit.hypotheses):
        yield from _report_consistent(fitter, fit, description)


def _report_hypotheses(fitter: NetworkFitter, fit: NetworkFit, description: str) -> CheckResults:
    """Yield a finding for each fault of `fit`, and a remark for each certain benign variant."""
    replay, builder = fitter.replay, fitter.replay.builder
    evidence, is_proven = (
        messages.describe_evidence(fit, description),
        fit.is_exact and fitter.is_dense,
    )
    for entry in fit.hypotheses:
        change, cause = entry.change, entry.cause
        if (
            not (cause or fit.is_exact or entry.group == "fit")
            and fit.cosine < TOLERANCES.min_variant_cosine
        ):
            continue
        if isinstance(change, InputChange) and (cause is None or cause.stage is Stage.INPUT):
            values, hypothesis = (
                replay.build_input(fit.changes),
                cast(inputs.InputHypothesis, entry),
            )
            yield from inputs.report_hypotheses(builder, [hypothesis], values, evidence, is_proven)
        elif cause:
            layer = None if isinstance(change, InputChange) else change.layer
            yield cause.create_finding(f"{entry.description}: {evidence}", is_proven, _VIEW, layer)
        else:
            yield Remark(f"The board {entry.description}, which is not a fault", entry.edits)
    transform = builder.compute_transform(select_input_changes(fit.changes))
    if transform != builder.compute_transform():
        yield replace(replay.context.board, input_transform=transform)


def _is_faulty(fitter: NetworkFitter, fit: NetworkFit) -> bool:
    """A marginal excess counts if a detection is far outside its benign range too."""
    score_z = fit.score_change.z_score if fit.score_change else 0
    factor = TOLERANCES.min_faulty_excess / TOLERANCES.max_healthy_excess
    factor = factor if score_z > 2 * TOLERANCES.max_healthy_score_z else 1
    return not fit.is_exact and fitter.is_beyond_noise(fit.excess.size * factor)


def _report_consistent(fitter: NetworkFitter, fit: NetworkFit, description: str) -> CheckResults:
    """Pass the stages, unless the residual is marginal or the tensors hold too little."""
    replay, context, change = fitter.replay, fitter.replay.context, fit.score_change
    is_input_known, noun = replay.input_values is not None, context.front_end.source_noun
    origin = "the board's input" if "input" in context.frame.tensors else f"the {noun}"
    request = NextCapture.LAYERS if is_input_known else NextCapture.INPUT
    if fit.is_exact:
        origin = "that input" if fit.has_fault else origin
        detail = f"The reference reproduces {description} from {origin}"
    else:
        detail = f"From {origin}, the board's output is within benign variation of the reference"
        is_leaning = fit.closest_cosine > fit.benign_cosine + TOLERANCES.min_cosine_gain / 3
        has_changed = change and (
            change.z_score > TOLERANCES.max_healthy_score_z
            or (change.is_changed and is_leaning)
            or change.is_suspect(fit.excess.size)
        )
        if fit.has_fault or has_changed or fit.excess.size > TOLERANCES.max_healthy_excess:
            residual = messages.describe_residual(fit, "output", is_input_known)
            message = f"{residual}: a healthy board can do that, and so can a fault"
            if fit.has_fault:
                message = "the output is close to that replay but not equal to it"
            yield InconclusiveReason(message, request)
            return
        if not (fitter.is_dense or change or is_input_known):
            message = "the output is within benign variation, but so few values prove little"
            yield InconclusiveReason(message, request, is_weak=True)
            return
    captured_count = sum(select_valid_values(tensor).size for tensor in fitter.tensors)
    if 2 * captured_count < sum(spec.size for spec in replay.graph.signature.outputs):
        message = "most of the output was not captured, and the rest agrees with the reference"
        yield InconclusiveReason(message, "The whole output tensor.")
    yield StageResult.create_passed(Stage.LAYER, detail, fit.is_exact)
    if not is_input_known and fitter.is_dense:
        yield StageResult.create_passed(Stage.INPUT, detail, fit.is_exact)
    elif not is_input_known:
        yield StageResult.create_unchecked(
            Stage.INPUT, "So few output values say little about the input"
        )


def _report_unexplained(fitter: NetworkFitter, fit: NetworkFit) -> CheckResults:
    """Report an output beyond benign variation at the stage that the evidence favours."""
    replay, context = fitter.replay, fitter.replay.context
    is_input_known, run = replay.input_values is not None, replay.run(fit.changes)
    residual = messages.describe_residual(fit, "output", is_input_known)
    # An output tensor that is exact shows that the input was.
    if is_input_known or any(
        (part := NetworkFitter(replay, [tensor])).is_dense and not part.measure_error(run)
        for tensor in fitter.tensors
    ):
        results = check_layers(context, run["input"], False)
        findings = [result for result in results if isinstance(result, Finding)]
        message = f"the fault is in a layer: on the board's own input, {residual}"
        yield from findings or [
            LAYER_UNEXPLAINED.create_finding(
                message, False, _VIEW, excess=round(fit.excess.size, 2)
            )
        ]
        yield InconclusiveReason(residual, NextCapture.LAYERS)
        return
    yield _create_unexplained_finding(context, fit, "output")
    yield InconclusiveReason(residual, NextCapture.INPUT)


def _create_unexplained_finding(context: DiagnosisContext, fit: NetworkFit, noun: str) -> Finding:
    factor, base = TOLERANCES.layer_bias_boundary
    cause, reason = inputs.UNEXPLAINED, "The evidence favours the input, but a layer is possible"
    if proof := _describe_reproduced_frame(context):
        reason = f"The fault is before the network, which is right on {proof}"
    elif fit.excess.bias / fit.excess.total > factor * base**fit.closest_cosine:
        cause = LAYER_UNEXPLAINED
        reason = "Whole channels are offset, which favours a layer, but the input is possible"
    message = (
        "if this image is the frame that the board took, "
        f"{messages.describe_residual(fit, noun, False)}. {reason}"
        f"{messages.describe_closest_fault(fit)}"
    )
    return cause.create_finding(message, False, _VIEW, excess=round(fit.excess.size, 2))


def _describe_reproduced_frame(context: DiagnosisContext) -> str:
    """Name another frame whose output is exactly what its known input gives, or return ""."""
    for index, frame in enumerate(context.other_frames):
        if frame is None or not (outputs := _list_outputs(context, frame.tensors)):
            continue
        captured = frame.tensors.get("input")
        if all(t.is_complete for t in outputs) and (
            captured.is_complete if captured else frame.source
        ):
            with suppress(InspectorError):
                values = captured.values if captured else None
                replay = NetworkReplay(replace(context, frame=frame), values)
                fitter = NetworkFitter(replay, outputs)
                if (captured or fitter.is_dense) and not fitter.measure_error(replay.reference_run):
                    return f"the known input of frame {index + 1}"
    return ""
