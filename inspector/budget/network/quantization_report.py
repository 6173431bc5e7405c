"""The quantization report: per-layer errors, and their effect on the boxes or classes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from inspector.budget import amounts
from inspector.budget.limits import BudgetLimits
from inspector.budget.network.quantization import (
    ROUNDING_RMS_LSB,
    WARNING_THRESHOLD_LSB,
    QuantizationLoss,
)
from inspector.budget.network.report import LAYER_COLUMN, OPERATOR_COLUMN
from inspector.budget.report import (
    BudgetMetric,
    BudgetNote,
    BudgetReport,
    NoteLevel,
    ReportColumn,
    ReportTable,
    check_limit,
)
from inspector.core.errors import InspectorError
from inspector.core.pipeline import Pipeline
from inspector.detect import CLASSIFIER, resolve_head_kind
from inspector.detect.anchors import Anchors
from inspector.detect.classes import rank_classes
from inspector.detect.decoding import select_boxes
from inspector.detect.matching import match_boxes, to_board_boxes

_format_two_decimals, _format_score = "{:.2f}".format, "{:.3f}".format
_SCORE_COLUMNS = (
    ReportColumn("float_score", "Float", _format_score),
    ReportColumn("int8_score", "Int8", _format_score),
)
_BOX_STATUSES = {"missed": "lost", "extra": "new", "misclassified": "other class"}
_MAX_CLASS_ROWS = 10


def build_quantization_report(
    loss: QuantizationLoss, pipeline: Pipeline, limits: BudgetLimits
) -> BudgetReport:
    worst, last = loss.worst_layer, loss.layers[-1]
    failures = check_limit(
        f"In LSB, the local error of layer {worst.index}",
        worst.local_error,
        limits.error_steps,
        _format_two_decimals,
    )
    effect, tables = _compare_outputs(loss, pipeline)
    row_levels: dict[int, NoteLevel] = {
        row: "bad" if layer.local_error > (limits.error_steps or float("inf")) else "unsure"
        for row, layer in enumerate(loss.layers)
        if layer.local_error
        > min(WARNING_THRESHOLD_LSB, limits.error_steps or WARNING_THRESHOLD_LSB)
    }
    row_levels.setdefault(loss.layers.index(worst), "plain")
    columns = (
        LAYER_COLUMN,
        OPERATOR_COLUMN,
        ReportColumn("own", "Local error", _format_two_decimals),
        ReportColumn("accumulated", "Accumulated", _format_two_decimals),
        ReportColumn("clipped", "Clipped", amounts.format_percent),
    )
    rows = [
        (
            layer.index,
            layer.kind,
            layer.local_error,
            layer.accumulated_error,
            layer.clipped_fraction,
        )
        for layer in loss.layers
    ]
    return BudgetReport(
        [
            BudgetMetric(
                "Int8 error",
                f"{worst.local_error:.2f} LSB",
                f"worst: layer {worst.index}",
                bool(failures),
            )
        ],
        [*failures, *_describe_layer_errors(loss), effect],
        [ReportTable("layers", "Layers", columns, rows, row_levels), *tables],
        {
            "worst_layer": worst.index,
            "worst_steps": worst.local_error,
            "output_steps": last.accumulated_error,
        },
    )


def _describe_layer_errors(loss: QuantizationLoss) -> Iterator[BudgetNote]:
    if loss.mismatched_layers:
        yield BudgetNote(
            "The float model has different weights in layer "
            f"{amounts.format_name_list([*map(str, loss.mismatched_layers)])}, so these errors "
            "are not from quantization alone; export both models from one checkpoint.",
            "unsure",
        )
    high_error_layers = sorted(
        (layer for layer in loss.layers if layer.local_error > WARNING_THRESHOLD_LSB),
        key=lambda layer: -layer.local_error,
    )
    accumulated_text = (
        f"{loss.layers[-1].accumulated_error:.2f} LSB have accumulated by the last layer."
    )
    threshold_text = (
        f"{WARNING_THRESHOLD_LSB} LSB RMS (rounding alone gives {ROUNDING_RMS_LSB:.2f})"
    )
    if high_error_layers:
        names = amounts.format_name_list(
            [f"{layer.index} ({layer.kind})" for layer in high_error_layers]
        )
        yield BudgetNote(
            f"Local error is over {threshold_text} in layer {names}; {accumulated_text}", "unsure"
        )
    else:
        yield BudgetNote(
            f"No layer's local error is over {threshold_text}; {accumulated_text}", "good"
        )
    if loss.unpaired_layers:
        layers = amounts.format_name_list([*map(str, loss.unpaired_layers)])
        yield BudgetNote(f"Ignored, with no counterpart in the float model: layer {layers}.")


def _compare_outputs(
    loss: QuantizationLoss, pipeline: Pipeline
) -> tuple[BudgetNote, list[ReportTable]]:
    try:
        kind = resolve_head_kind([tensor.spec for tensor in loss.outputs], pipeline)
        return (
            _compare_classes(loss, pipeline)
            if kind == CLASSIFIER
            else _compare_detections(loss, pipeline, kind)
        )
    except InspectorError as error:
        return BudgetNote(f"The outputs cannot be decoded. {error}"), []


def _compare_classes(
    loss: QuantizationLoss, pipeline: Pipeline
) -> tuple[BudgetNote, list[ReportTable]]:
    int8_classes, float_classes = (
        rank_classes(outputs[0], pipeline) for outputs in (loss.outputs, loss.float_outputs)
    )
    scores = {entry.class_index: entry.score for entry in int8_classes}
    rows = [
        (entry.label, entry.score, scores.get(entry.class_index))
        for entry in float_classes[:_MAX_CLASS_ROWS]
    ]
    is_same_class = int8_classes[0].class_index == float_classes[0].class_index
    note = BudgetNote(
        f"The float model predicts {float_classes[0].label} ({float_classes[0].score:.3f}), and "
        f"the int8 model {int8_classes[0].label} ({int8_classes[0].score:.3f}).",
        "good" if is_same_class else "unsure",
    )
    return note, [
        ReportTable("classes", "Classes", (ReportColumn("label", "Class"), *_SCORE_COLUMNS), rows)
    ]


def _compare_detections(
    loss: QuantizationLoss, pipeline: Pipeline, kind: str
) -> tuple[BudgetNote, list[ReportTable]]:
    anchors = Anchors.read(loss.outputs, pipeline)
    int8_boxes = select_boxes(anchors, pipeline).boxes
    # Float outputs have no quantized range from which to infer the units.
    units: Any = anchors.units
    head = replace(pipeline.head, kind=kind, box_units=units)
    postprocess = replace(pipeline.postprocess, arithmetic="float64")
    float_pipeline = replace(pipeline, head=head, postprocess=postprocess)
    float_boxes = select_boxes(
        Anchors.read(loss.float_outputs, float_pipeline), float_pipeline
    ).boxes
    rows: list[tuple[Any, ...]] = []
    for match in match_boxes(float_boxes, to_board_boxes(int8_boxes), pipeline):
        float_box = None if match.reference_index is None else float_boxes[match.reference_index]
        int8_box = None if match.board_index is None else int8_boxes[match.board_index]
        box = float_box or int8_box
        assert box
        scores = (matched_box and matched_box.score for matched_box in (float_box, int8_box))
        status = _BOX_STATUSES.get(match.difference, "kept")
        rows.append((pipeline.get_label(box.class_index), *scores, match.iou or None, status))
    kept = [row for row in rows if row[-1] == "kept"]
    text = (
        f"Int8 keeps {len(kept)} of the float model's boxes, loses {len(float_boxes) - len(kept)}"
    )
    text += f" and adds {sum(row[-1] == 'new' for row in rows)}."
    if kept:
        text += f" Scores move by up to {max(abs(row[1] - row[2]) for row in kept):.3f},"
        text += f" and the lowest IoU is {min(row[3] or 0 for row in kept):.2f}."
    columns = (
        ReportColumn("label", "Box"),
        *_SCORE_COLUMNS,
        ReportColumn("iou", "IoU", _format_two_decimals),
        ReportColumn("fate", "Status"),
    )
    row_levels: dict[int, NoteLevel] = {
        index: "unsure" for index, row in enumerate(rows) if row[-1] != "kept"
    }
    return BudgetNote(text, "unsure" if row_levels else "good"), [
        ReportTable("boxes", "Boxes", columns, rows, row_levels)
    ]
