"""Formatting an analysis as JSON, CSV and text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

from inspector.case.analysis import Analysis, LabelledBox
from inspector.core.formatting import format_count
from inspector.core.frame import BoardBox
from inspector.core.text import replace_control_characters
from inspector.detect import Box
from inspector.detect.masks import encode_run_lengths

_MAX_IGNORED_NOTE_COUNT = 3
_FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-=+@\uff0b\uff0d\uff1d\uff20])')


def serialize_frame(analysis: Analysis) -> dict[str, Any]:
    """Return one entry of `frames[]` in the output of `inspector decode --json`."""
    frame, detections = analysis.frame, analysis.detections
    result: dict[str, Any] = {"name": frame.name}
    if analysis.classes:
        result["classes"] = [
            {
                "class": entry.class_index,
                "label": entry.label,
                "score": entry.score,
                "code": entry.code,
            }
            for entry in analysis.classes
        ]
    else:
        result |= {
            "threshold_code": detections and detections.threshold_code,
            "above": detections and detections.above_threshold_count,
            "candidates": detections and detections.candidate_count,
            "boxes": [
                _serialize_box(box, analysis) | _serialize_extras(box) for box in analysis.boxes
            ],
        }
    if analysis.board_boxes:
        result["board_boxes"] = [
            _serialize_box(box, analysis) for box in analysis.board_boxes.boxes
        ]
    if frame.boxes and frame.boxes.inferred_box_line:
        result |= {"box_line": frame.boxes.inferred_box_line, "box_space": frame.boxes.space}
    if analysis.matches is not None:
        result["differences"] = [
            {
                "difference": match.difference,
                "box": match.reference_index,
                "board_box": match.board_index,
            }
            for match in analysis.matches
            if match.difference != "same"
        ]
    extras = {
        "problem": analysis.error_message,
        "readings": [
            {"description": reading.description, "settings": reading.edits}
            for reading in analysis.readings
        ],
        "losses": frame.losses,
        "notes": _collect_notes(analysis),
    }
    return result | {key: value for key, value in extras.items() if value}


def _collect_notes(analysis: Analysis) -> tuple[str, ...]:
    frame = analysis.frame
    unparsed = (frame.unparsed.message,) if frame.unparsed else ()
    warnings = (analysis.reading_warning,) if analysis.reading_warning else ()
    notes = (*warnings, *unparsed, *frame.note_messages, *_check_label_count(analysis))
    model = analysis.case.inputs.model
    if model is None or analysis.from_board or not analysis.outputs:
        return notes
    return (*notes, *analysis.front_end.list_simulation_notes(model, frame, analysis.pipeline))


def _check_label_count(analysis: Analysis) -> list[str]:
    label_count, class_count, first_class = len(analysis.pipeline.labels), 0, 0
    if analysis.detections:
        anchors = analysis.detections.anchors
        class_count, first_class = anchors.class_count, anchors.head.first_class
    elif analysis.classes:
        class_count = analysis.outputs[0].spec.size
    if not (label_count and class_count) or label_count == class_count + first_class:
        return []
    return [
        f"The network has {format_count(class_count, 'class')} but the list "
        f"{format_count(label_count, 'label')}, so the names may be wrong; use the list that it "
        "was trained with."
    ]


def get_box_label(box: Box | BoardBox, analysis: Analysis) -> str:
    if isinstance(box, BoardBox) and box.label:
        return box.label
    return "object" if box.class_index is None else analysis.pipeline.get_label(box.class_index)


def _serialize_box(box: Box | BoardBox, analysis: Analysis) -> dict[str, Any]:
    transform = analysis.transform
    return {
        "class": box.class_index,
        "label": get_box_label(box, analysis),
        "score": box.score,
        "code": box.code,
        "input_xywh": [
            int(coordinate) if float(coordinate).is_integer() else coordinate
            for coordinate in box.xywh
        ],
        "image_xywh": transform and list(transform.map_to_image(box.xywh)),
    }


def _serialize_extras(box: LabelledBox) -> dict[str, Any]:
    """Return the keypoints or the mask of `box`."""
    if box.keypoints is not None:
        return {"keypoints": box.keypoints, "image_keypoints": box.image_keypoints}
    if box.mask is None:
        return {}
    pixels = box.mask.compute_pixels()
    counts = encode_run_lengths(pixels)
    return {"mask": {"size": pixels.shape, "counts": counts, "area": int(pixels.sum())}}


def format_boxes_csv(analyses: Iterable[Analysis]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    coordinate_columns = [f"{space}_{axis}" for space in ("input", "image") for axis in "xywh"]
    writer.writerow(["frame", "by", "class", "label", "score", "code", *coordinate_columns])
    for analysis in analyses:
        result = serialize_frame(analysis)
        for origin, key in (("pc", "boxes"), ("board", "board_boxes"), ("pc", "classes")):
            for box in result.get(key, ()):
                coordinates = [
                    *box.get("input_xywh", [""] * 4),
                    *(box.get("image_xywh") or [""] * 4),
                ]
                name, label = escape_csv_cell(result["name"]), escape_csv_cell(box["label"])
                writer.writerow(
                    [name, origin, box["class"], label, box["score"], box["code"], *coordinates]
                )
    return text.getvalue()


def escape_csv_cell(text: str) -> str:
    """Return `text` as one line that a spreadsheet will not evaluate as a formula."""
    text = replace_control_characters(re.sub(r"[\t\r\n]+", " ", text))
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
    return _FORMULA_START.sub("'", text)


def format_frame_lines(analysis: Analysis) -> Iterator[str]:
    result, detections = serialize_frame(analysis), analysis.detections
    heading = result["name"]
    if detections:
        code = "" if detections.threshold_code is None else f" (code {detections.threshold_code})"
        heading += (
            f": {detections.anchors.head.anchor_count:,} anchors, "
            f"{detections.above_threshold_count:,} above {analysis.pipeline.postprocess.conf:g}"
            f"{code}, {detections.candidate_count:,} candidates, {len(detections.boxes):,} kept"
        )
    yield heading
    yield from (f"  {entry.label:<16} {entry.score:.4f}" for entry in analysis.classes[:5])
    yield from map(_format_box_line, result.get("boxes", ()))
    if "board_boxes" in result:
        differences = [entry["difference"] for entry in result.get("differences", ())]
        counts = [f"{differences.count(name)} {name}" for name in dict.fromkeys(differences)]
        verdict = f" ({', '.join(counts) or 'the same'})" if "differences" in result else ""
        yield f"The board's boxes{verdict}:"
        yield from map(_format_box_line, result["board_boxes"])
    elif analysis.error_message:
        yield f"  {analysis.error_message}"
    notes = [*analysis.frame.losses, *result.get("notes", ())]
    ignored_notes = [note.message for note in analysis.frame.notes if note.is_set_aside]
    for message in notes:
        if (
            message != analysis.error_message
            and message not in ignored_notes[_MAX_IGNORED_NOTE_COUNT:]
        ):
            yield f"  Note: {message}"
    if ignored_notes[_MAX_IGNORED_NOTE_COUNT:]:
        yield "  Note: More data was ignored; --json lists it."


def _format_box_line(box: dict[str, Any]) -> str:
    score = "" if box["score"] is None else f"{box['score']:.4f}"
    code = "" if box["code"] is None else f"code {box['code']}"
    line = f"  {box['label']:<16} {score:<6}  {code:<9}  input {_format_xywh(box['input_xywh'])}"
    return f"{line}  image {_format_xywh(box['image_xywh'])}" if box["image_xywh"] else line


def _format_xywh(xywh: list[float]) -> str:
    return ", ".join(f"{round(coordinate, 1):g}" for coordinate in xywh)
