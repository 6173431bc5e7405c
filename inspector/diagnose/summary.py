"""Combining the segments' results into one verdict and its headline."""

from dataclasses import replace

from inspector.core.verdict import Verdict
from inspector.diagnose.context import DiagnosisContext
from inspector.diagnose.result import (
    Diagnosis,
    Finding,
    InconclusiveReason,
    NextCapture,
    Remark,
    Stage,
    StageResult,
    format_sentence,
)
from inspector.model.formats import is_onnx

_BISECT_REQUEST = (
    "The outputs of the models that `inspector bisect` cuts, since an NPU exposes no layers."
)
_REQUIRED_EVIDENCE = {
    Stage.CAPTURE: "Nothing was captured from a board",
    Stage.INPUT: "Needs the model, and the image or clip with the board's input or output",
    Stage.LAYER: "Needs the model, and the board's input or its layers",
    Stage.OUTPUT: "Needs the board's output tensor",
    Stage.MODEL: "Needs a detector's output, with its scale and zero point",
    Stage.DECODE: "Needs the board's boxes, with its output tensor or with the model and the image",
    Stage.NMS: "Needs the board's boxes, with its output tensor or with the model and the image",
    Stage.MAPPING: "Needs the image, and the board's boxes in the image's pixels",
}


def summarize_results(context: DiagnosisContext) -> Diagnosis:
    """A board is healthy if its network passed, with no finding and no inconclusive reason."""
    stages = tuple(
        context.get_stage_result(stage) or StageResult.create_unchecked(stage, evidence)
        for stage, evidence in _REQUIRED_EVIDENCE.items()
    )
    findings = tuple(sorted(context.findings, key=_get_report_order))
    remarks = [result for result in context.results if isinstance(result, Remark)]
    notes = [format_sentence(remark.message) for remark in remarks if remark.message]
    edits = {key: value for remark in remarks for key, value in remark.edits.items()}
    reasons = _list_reasons(context)
    if findings:
        verdict, headline = Verdict.FAULTY, findings[0].message
        request = reasons[0].next_capture if reasons and not findings[0].proven else None
    elif reasons:
        verdict, headline, request = Verdict.UNDECIDED, reasons[0].message, reasons[0].next_capture
        notes += [reason.message for reason in reasons[1:]]
        if request is NextCapture.SOURCE and context.outputs and context.has_passed(Stage.NMS):
            headline = f"The board decodes its output correctly. {headline}"
    else:
        verdict, headline = Verdict.HEALTHY, _format_pass_message(context, stages)
        request = _describe_missing_evidence(context)
    unique_notes = tuple(note for note in dict.fromkeys(notes) if note != headline)
    next_capture = request and str(request)
    diagnosis = Diagnosis(verdict, headline, stages, findings, unique_notes, next_capture, edits)
    is_consistent = verdict is Verdict.UNDECIDED and all(reason.is_weak for reason in reasons)
    return replace(diagnosis, is_consistent=is_consistent)


def _get_report_order(finding: Finding) -> tuple[bool, int]:
    return not finding.is_root, [*Stage].index(finding.stage)


def _list_reasons(context: DiagnosisContext) -> list[InconclusiveReason]:
    reasons = sorted(context.inconclusive_reasons, key=lambda reason: not reason.is_primary)
    if not (reasons or context.findings or context.has_passed(Stage.LAYER)):
        message = "nothing from the board can be checked yet"
        if context.has_passed(Stage.NMS):
            message = "neither the board nor the reference finds a box, which proves little"
        elif context.has_passed(Stage.INPUT):
            message = "the board's input is correct, and nothing after it was captured"
        reasons = [
            InconclusiveReason(message, NextCapture.OUTPUT, is_weak=context.has_passed(Stage.NMS))
        ]
    has_npu = any(model.is_compiled or is_onnx(model.content) for model in context.models)
    return [
        replace(
            reason,
            message=format_sentence(reason.message),
            next_capture=_BISECT_REQUEST
            if has_npu and reason.next_capture is NextCapture.LAYERS
            else reason.next_capture,
        )
        for reason in reasons
    ]


def _format_pass_message(context: DiagnosisContext, stages: tuple[StageResult, ...]) -> str:
    detail = stages[[*Stage].index(Stage.LAYER)].detail.rstrip(".")
    basis = "exact" if all(row.is_exact for row in stages) else "statistical"
    parts = [f"No fault found ({basis}): {detail[0].lower()}{detail[1:]}"]
    if context.outputs and context.has_passed(Stage.NMS):
        parts.append("the board decodes its output correctly")
    if context.has_front_end_graph:
        return f"{'; '.join(parts)}."
    if context.frame.source is None:
        parts.append("if the results are still wrong, the fault is before the network")
    elif context.frame.image and context.frame.boxes is None:
        parts.append("if only the live camera gives wrong results, the fault is before the network")
    return f"{'; '.join(parts)}."


def _describe_missing_evidence(context: DiagnosisContext) -> str | None:
    noun = context.front_end.source_noun
    if context.has_front_end_graph:
        return None
    if context.frame.source is None:
        return f"The {noun} that the board processed, to check its input."
    if not context.has_passed(Stage.INPUT):
        return f"The board's input tensor, to check it against the {noun}."
    if context.frame.boxes is None and context.has_passed(Stage.MODEL):
        return "The board's boxes, to check its decoding and NMS."
    return None
