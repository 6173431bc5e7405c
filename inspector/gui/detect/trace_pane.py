"""The pane that traces an anchor from its bytes to its status, or lists the anchors at a point."""

from html import escape

from PySide6.QtCore import Qt, QUrl, Signal

from inspector.case.analysis import Analysis
from inspector.case.box_pairing import BoxPair, BoxPairing
from inspector.case.log_units import convert_pair, get_log_units
from inspector.detect import CandidateStatus, Detections
from inspector.detect.decode_trace import (
    AnchorField,
    DecodeTrace,
    explain_status,
    find_anchors_at,
    format_candidate_name,
    trace_anchor,
)
from inspector.gui.detect.box_table import format_coordinates
from inspector.gui.text_pane import TextPane
from inspector.report.overlay import format_box_name

HINT_HTML = (
    "<p>Click a box to follow it from the output bytes to the image.</p>"
    "<p>Click an object that has no box to see why its best anchors were rejected.</p>"
)
_MAX_LINK_COUNT = 30


class DecodeTracePane(TextPane):
    anchor_selected = Signal(int)

    def __init__(self) -> None:
        super().__init__("Decode trace")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.anchorClicked.connect(self._handle_link)

    def _handle_link(self, link: QUrl) -> None:
        self.anchor_selected.emit(int(link.path()))


def format_pairing_hint(description: str) -> str:
    return (
        f"<p>{escape(description)}</p><p>Click a box to compare the reference's coordinates with "
        "the board's, and to see its output bytes.</p>"
    )


def format_pair_html(analysis: Analysis, pairing: BoxPairing, pair: BoxPair) -> str:
    """Return HTML with both boxes of `pair` and their difference, in the log's own units."""
    units = get_log_units(analysis, pairing)
    expected, actual = convert_pair(pair, pairing, units)
    rows = [
        (title, [units.format_value(value) for value in values] if values else ["–"] * 4)
        for title, values in (("Reference", expected), ("Board", actual))
    ]
    if expected and actual:
        value_pairs = list(zip(expected, actual, strict=True))
        rows.append(("Difference", [units.format_value(a - e, True) for e, a in value_pairs]))
        if pair.difference == "moved":
            rows.append(("Ratio", [f"{a / e:.3f}" if e else "" for e, a in value_pairs]))
    heading = "".join(f"<th align='right'>{name}</th>" for name in units.field_names)
    body = "".join(
        f"<tr><td>{title}</td>{''.join(f'<td align=right>{cell}</td>' for cell in cells)}</tr>"
        for title, cells in rows
    )
    named_boxes = pair.boxes if pair.difference in ("rescored", "misclassified") else pair.boxes[:1]
    names = " → ".join(dict.fromkeys(format_box_name(box, analysis) for box in named_boxes))
    html = (
        f"<b>{escape(names)}: {pair.status}</b>"
        f"<table width='100%'><tr><th></th>{heading}</tr>{body}</table>"
        f"<div class='plain'>In {units.description}.</div>"
    )
    if pair.anchor is None:
        return html
    origin = "the board's" if analysis.from_board else "the simulated"
    html += f"<hr><div class='plain'>In {origin} output:</div>"
    return html + format_anchor_html(analysis, pair.anchor)


def format_point_html(detections: Detections, x: float, y: float) -> str:
    """Return HTML that lists the best anchors at (`x`, `y`) in input pixels, with their status."""
    anchors = find_anchors_at(detections, x, y)
    if not anchors:
        return "<p>This point is outside the network's input.</p>"
    lines = []
    for anchor in anchors:
        trace = trace_anchor(detections, anchor)
        name = f"{detections.pipeline.get_label(trace.class_index)} {trace.score:.3f}"
        lines.append(f"{_format_link(anchor, name)}: {escape(explain_status(detections, anchor))}")
    return f"<p><b>The best anchors at {x:.0f}, {y:.0f}</b></p><p>{'<br>'.join(lines)}</p>"


def format_anchor_html(analysis: Analysis, anchor: int) -> str:
    """Return HTML that traces `anchor` from its output bytes to its box on the image."""
    detections = analysis.detections
    assert detections
    trace, row = trace_anchor(detections, anchor), detections.find_row(anchor)
    if trace.status == CandidateStatus.NOT_CAPTURED:
        return f"<p><b>Anchor {anchor}</b>: {trace.reason}.</p>"
    label = detections.pipeline.get_label(trace.class_index)
    title = (
        format_candidate_name(detections, row)
        if row is not None and trace.status == CandidateStatus.KEPT
        else label
    )
    reason = (
        escape(trace.reason)
        if trace.suppressor is None
        else _format_link(trace.suppressor, trace.reason)
    )
    location = f", {trace.grid_position}" if trace.grid_position else ""
    parts = [
        f"<b>{escape(title)}, score {trace.score:.4f}</b>: {reason}<br>Anchor {anchor}{location}",
        _format_fields_table(trace, detections),
        _format_geometry(trace, analysis),
    ]
    if trace.suppressed:
        links = [
            _format_link(other, str(other)) + f"&nbsp;({iou:.2f})"
            for other, iou in trace.suppressed
        ]
        ellipsis = ", …" if len(links) > _MAX_LINK_COUNT else ""
        parts.append(
            f"<b>It suppressed {len(links)}</b>, by anchor (IoU): "
            f"{', '.join(links[:_MAX_LINK_COUNT])}{ellipsis}"
        )
    return "".join(f"<div style='margin-bottom: 6px'>{part}</div>" for part in parts)


def _format_link(anchor: int, text: str) -> str:
    return f"<a href='anchor:{anchor}'>{escape(text)}</a>"


def _format_fields_table(trace: DecodeTrace, detections: Detections) -> str:
    outputs = detections.anchors.outputs

    def format_row(field: AnchorField) -> str:
        spec = outputs[field.output].spec
        offset = f"{spec.key}+{field.offset}" if len(outputs) > 1 else str(field.offset)
        byte = f"0x{int(field.stored) & 0xFF:02X}" if spec.dtype.itemsize == 1 else ""
        cells = (offset, byte, f"{field.stored:g}", f"{field.real:.4f}")
        value_cells = "".join(f"<td align='right'>{escape(cell)}</td>" for cell in cells)
        return f"<tr><td>{escape(field.name)}</td>{value_cells}</tr>"

    titles = "".join(f"<th align='right'>{t}</th>" for t in ("Offset", "Byte", "Quantized", "Real"))
    quantizations = dict.fromkeys(outputs[field.output].spec.quantization for field in trace.fields)
    formulas = [
        f"real = (quantized {'+' if q.zero_point < 0 else '−'} {abs(q.zero_point)}) × {q.scale:.6g}"
        for q in quantizations
        if q
    ]
    rows = "".join(map(format_row, trace.fields))
    table = f"<table width='100%'><tr><th></th>{titles}</tr>{rows}</table>"
    return table + "<br>".join([*formulas, _format_score_formula(detections)])


def _format_score_formula(detections: Detections) -> str:
    anchors = detections.anchors

    def format_activation(name: str) -> str:
        return "σ(" * anchors.sigmoid_count + name + ")" * anchors.sigmoid_count

    class_term = (
        "softmax(classes)" if anchors.head.class_softmax else format_activation("best class")
    )
    terms = {"objectness": format_activation("objectness"), "class": class_term}
    if anchors.score_rule == "product" and (exponents := anchors.head.score_exponents):
        terms = {name: f"{terms[name]}^{n}" for name, n in zip(terms, exponents, strict=True)}
    formula = terms.get(anchors.score_rule) or " × ".join(terms.values())
    score_max = anchors.settings.score_max
    return f"score = {formula}" + ("" if score_max == 1 else f" / {score_max:g}")


def _format_geometry(trace: DecodeTrace, analysis: Analysis) -> str:
    assert analysis.detections
    anchors = analysis.detections.anchors
    scale_suffix = (
        ", times {}×{}".format(*anchors.head.size) if anchors.units == "normalized" else ""
    )
    lines = [
        f"{anchors.head.formula}{scale_suffix}",
        f"<b>Corners</b> {format_coordinates(trace.corners)}",
        f"<b>In the input</b> {format_coordinates(trace.xywh)}",
    ]
    if analysis.transform:
        x, y, w, h = trace.xywh
        image_xywh = analysis.transform.map_to_image((x, y, w, h))
        lines.append(f"<b>On the image</b> {format_coordinates(image_xywh)}")
    return "<br>".join(lines)
