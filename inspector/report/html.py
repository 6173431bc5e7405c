"""A frame and its verdict as one HTML page, for a bug tracker. It loads and runs nothing."""

import base64
import zlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jinja2

from inspector import __version__
from inspector.case.analysis import Analysis
from inspector.case.box_pairing import BoxPairing, compute_default_pairing
from inspector.case.diagnosis import diagnose_case, diagnose_frame
from inspector.case.layer_comparison import compare_frame_layers
from inspector.case.log_units import convert_pair, get_log_units
from inspector.compare.result import LayerStatus
from inspector.core.errors import InspectorError
from inspector.core.progress import Progress, ignore_progress
from inspector.core.text import replace_control_characters
from inspector.core.verdict import Verdict
from inspector.diagnose.result import Diagnosis
from inspector.report.image import encode_png, render_boxes_image
from inspector.report.log_excerpt import extract_log_messages
from inspector.report.overlay import describe_pairing, format_box_name
from inspector.report.plots import plot_layer_errors, plot_score_histogram
from inspector.report.redaction import redact_board_labels, redact_message
from inspector.report.results import serialize_frame

_MAX_ROW_COUNT = 200
_MAX_CLASS_COUNT = 20


def render_html_report(
    analysis: Analysis,
    with_images: bool = False,
    progress: Progress = ignore_progress,
    *,
    with_log: bool = False,
    worst_frame: Diagnosis | None = None,
) -> str:
    """Return the page for the frame of `analysis`.

    Without `with_images`, boxes are drawn on a blank canvas and nothing shows the scene.
    Without `with_log`, the page has neither the board's log nor quotations from it.
    `worst_frame` is the result of `diagnose_case`, if the caller already has it.
    """
    analysis = analysis if with_log else redact_board_labels(analysis)
    redact = partial(redact_message, keep_quotations=with_log)
    diagnosis, inputs = diagnose_frame(analysis, progress), analysis.case.inputs
    if worst_frame is None and inputs.external_frames is None and len(inputs.captured_frames) > 1:
        worst_frame = diagnose_case(analysis.case, progress=progress)
    verdict, heading, scope = _summarize_capture(diagnosis, worst_frame)
    page = _load_template().render(
        redact=redact,
        version=__version__,
        max_row_count=_MAX_ROW_COUNT,
        frame_name=analysis.frame.name,
        verdict=verdict,
        heading=heading,
        scope=scope,
        case_notes=analysis.case.notes,
        diagnosis=diagnosis,
        stage_rows=[
            (stage.stage, stage.status, redact(stage.detail)) for stage in diagnosis.stages
        ],
        log_lines=list(extract_log_messages(inputs.get_files("capture"))) if with_log else [],
        **_build_box_context(analysis, with_images, progress),
        **_build_layer_context(analysis, progress, redact),
        **_build_input_context(analysis),
    )
    return replace_control_characters(page)


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("inspector.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: "" if value is None else value,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("report.html.j2")


def _summarize_capture(diagnosis: Diagnosis, worst: Diagnosis | None) -> tuple[Verdict, str, str]:
    """Return the page's verdict and heading, and a sentence on the frame that it shows."""
    if worst is None:
        return diagnosis.verdict, diagnosis.headline, ""
    heading = f"{worst.format_frame_counts()} Frame {worst.frame_index + 1}: {worst.headline}"
    scope = (
        f"The rest of this page shows frame {diagnosis.frame_index + 1}, which is "
        f"{diagnosis.verdict}. {diagnosis.headline}"
    )
    return worst.verdict, heading, "" if diagnosis.frame_index == worst.frame_index else scope


def _build_box_context(analysis: Analysis, with_images: bool, progress: Progress) -> dict[str, Any]:
    result, detections = serialize_frame(analysis), analysis.detections
    has_image = detections or analysis.board_boxes or (with_images and analysis.frame.image)
    pairing = compute_default_pairing(analysis, progress)
    png = encode_png(render_boxes_image(analysis, pairing, with_images)) if has_image else b""
    return {
        "class_rows": [
            (entry.label, f"{entry.score:.4f}", entry.code)
            for entry in analysis.classes[:_MAX_CLASS_COUNT]
        ],
        "boxes_png_base64": base64.b64encode(png).decode(),
        "score_plot": detections and plot_score_histogram(detections),
        "pairing": pairing and _build_pairing_context(analysis, pairing),
        "box_rows": [
            (
                origin,
                box["label"],
                None if box["score"] is None else f"{box['score']:.4f}",
                box["code"],
                ", ".join(f"{round(value, 1):g}" for value in box["input_xywh"]),
            )
            for origin, key in (("reference", "boxes"), ("board", "board_boxes"))
            for box in result.get(key, ())
        ],
    }


def _build_pairing_context(analysis: Analysis, pairing: BoxPairing) -> dict[str, Any]:
    units, rows = get_log_units(analysis, pairing), []
    for pair in pairing.pairs:
        names = [box and format_box_name(box, analysis) for box in (pair.reference, pair.board)]
        expected, actual = convert_pair(pair, pairing, units)
        cells = [
            values and ", ".join(map(units.format_value, values)) for values in (expected, actual)
        ]
        differences = zip(expected or (), actual or (), strict=False)
        difference = ", ".join(units.format_value(a - e, with_sign=True) for e, a in differences)
        rows.append((pair.status, names[0], cells[0], names[1], cells[1], difference))
    fields = ", ".join(units.field_names)
    return {
        "caption": f"{describe_pairing(analysis, pairing)} Coordinates are {units.description}.",
        "titles": ("Outcome", "Reference", fields, "Board", fields, "Difference"),
        "rows": rows,
    }


def _build_layer_context(
    analysis: Analysis, progress: Progress, redact: Callable[[str], str]
) -> dict[str, Any]:
    signature, frame = analysis.case.inputs.signature, analysis.frame
    io_keys = {spec.key for spec in (*signature.inputs, *signature.outputs)}
    if not {*frame.tensors, *frame.checksums} - io_keys:
        return {"layer_summary": ""}
    try:
        comparison = compare_frame_layers(analysis, progress)
    except InspectorError as error:
        return {"layer_summary": str(error), "layer_plot": None, "layer_rows": []}
    return {
        "layer_summary": comparison.summary,
        "layer_plot": plot_layer_errors(comparison),
        "layer_rows": [
            (layer.index, layer.op, layer.status, redact(layer.note))
            for layer in comparison.layers
            if layer.status in (LayerStatus.FAULTY, LayerStatus.UNCHECKED)
        ],
    }


def _build_input_context(analysis: Analysis) -> dict[str, Any]:
    pipeline = analysis.pipeline
    return {
        "file_rows": [
            (file.name, file.kind, f"{len(file.content):,}", f"{zlib.crc32(file.content):08x}")
            for file in analysis.case.inputs.files
        ],
        "setting_rows": [
            (key, f"{pipeline.get(key)!s:.200}", origin) for key, origin in pipeline.origins.items()
        ],
    }
