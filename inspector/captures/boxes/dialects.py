"""The formats in which known firmware prints its boxes."""

import base64
import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from inspector.captures.boxes.template import BoxSpace, compile_line
from inspector.captures.images.image_files import read_image
from inspector.core.errors import InspectorError
from inspector.core.frame import BoardBox, BoardBoxes, Frame
from inspector.core.notes import create_assumptions


@dataclass(frozen=True)
class BoxDialect:
    """A log format with one box per line. Each of its lines contains one of `keywords`.

    A frame runs from `start_pattern` to `end_pattern` or to the next start. If no start was seen
    and `always_prints_end` is false, any other line ends the frame, as does a rising score if
    `is_sorted_by_score`. With `parse_frame`, a line that matches `start_pattern` is a complete
    frame.
    """

    keywords: tuple[str, ...]
    box_pattern: re.Pattern[str] | None = None
    start_pattern: re.Pattern[str] | None = None
    end_pattern: re.Pattern[str] | None = None
    always_prints_end: bool = False
    is_sorted_by_score: bool = False
    parse_frame: Callable[[str], Frame] | None = None
    space: BoxSpace | None = "input"
    preset: str | None = None


def _create_corrupt_frame(description: str) -> Frame:
    return Frame(losses=(f"A line of {description} is truncated or corrupt.",))


def _parse_xywh(values: Sequence[float]) -> tuple[float, float, float, float]:
    x, y, w, h = map(float, values)
    if not math.isfinite(x + y + w + h):
        raise ValueError
    return x, y, w, h


_PARSE_ERRORS = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


def _parse_invoke_event(line: str) -> Frame:
    """Parse the JSON that Himax's examples and SSCMA both send. Only SSCMA adds `perf`."""
    try:
        data = json.JSONDecoder().raw_decode(line, line.index("{"))[0]["data"]
        is_centred = "perf" in data
        boxes = []
        for *coordinates, score, class_index in data["boxes"]:
            x, y, w, h = _parse_xywh(coordinates)
            corner = (x - w / 2, y - h / 2) if is_centred else (x, y)
            boxes.append(BoardBox((*corner, w, h), int(class_index), score=score / 100))
        encoded_image = str(data.get("image") or "")
    except _PARSE_ERRORS:
        return _create_corrupt_frame("JSON")
    preset = "sscma" if is_centred else "himax"
    origin = "centre, as SSCMA sends" if is_centred else "top-left corner, as Himax sends"
    frame = Frame(
        boxes=BoardBoxes(tuple(boxes), "image", score_step=0.01, preset=preset),
        notes=create_assumptions(f"A box's x and y were read as its {origin} them."),
    )
    return _with_jpeg(frame, encoded_image) if encoded_image else frame


def _with_jpeg(frame: Frame, encoded: str) -> Frame:
    """Return `frame` with the base64 JPEG `encoded` as its image, or with a loss if invalid."""
    try:
        content = base64.b64decode(encoded.rstrip("=") + "==")
        return replace(frame, source=read_image(content, "the board's JPEG", lossy=True))
    except (ValueError, InspectorError):
        return replace(frame, losses=(*frame.losses, "The board's JPEG is truncated or corrupt."))


def _parse_openmv_list(line: str) -> Frame:
    """Parse one list per class of ([x, y, w, h], score). Face keypoints are ignored."""
    try:
        classes = json.loads(line.replace("(", "[").replace(")", "]"))
        boxes = [
            BoardBox(_parse_xywh(coordinates), class_index, score=float(score))
            for class_index, detections in enumerate(classes)
            for coordinates, score, *_ in detections
        ]
    except _PARSE_ERRORS:
        return _create_corrupt_frame("OpenMV's boxes")
    return Frame(boxes=BoardBoxes(tuple(boxes), "image", score_step=1e-6, preset="openmv"))


M55 = BoxDialect(
    ("BOX ", "CASE ", "DONE"),
    compile_line("BOX cls={class} q={code} x={x} y={y} w={w} h={h}"),
    start_pattern=re.compile(r"\bCASE (?P<name>.{0,200}?) ?(?P<fields>kind=.*)"),
    end_pattern=re.compile(r"^DONE$"),
    always_prints_end=True,
    preset="m55",
)
DIALECTS = (
    M55,
    BoxDialect(  # Arm's ML evaluation kit
        ("Detection box", "Final results", "Profile for"),
        compile_line("({score}) -> Detection box: {x={x},y={y},w={w},h={h}}"),
        start_pattern=re.compile(r"Final results:"),
        end_pattern=re.compile(r"Profile for "),
    ),
    BoxDialect(  # esp-dl: its face models print no category, and its mask models print more
        ("score: ",),
        re.compile(
            r"\[(?:category: (?P<class>\d{1,9})(?: \((?P<label>[^()]{1,80})\))?, )?"
            + compile_line("score: {score}, x1: {x1}, y1: {y1}, x2: {x2}, y2: {y2}").pattern
            + r"[\],]"
        ),
        is_sorted_by_score=True,
        space="image",
        preset="esp-dl",
    ),
    BoxDialect(  # Edge Impulse
        ("[ x:", "Predictions (", "bounding boxes:", "No objects found"),
        re.compile(
            compile_line("{label} ({score})").pattern
            + r":?\s*+"
            + compile_line("[ x: {x}, y: {y}, width: {w}, height: {h} ]").pattern
        ),
        start_pattern=re.compile(r"Object detection bounding boxes:|Predictions \(DSP"),
        end_pattern=re.compile(r"No objects found"),
    ),
    BoxDialect(
        ('"boxes"',), start_pattern=re.compile(r'"boxes"\s*:'), parse_frame=_parse_invoke_event
    ),
    BoxDialect(
        ("([", "((", "[]", "()"),
        start_pattern=re.compile(r"^\[(?:\[\], )*+(?:\[\([\[(]-?\d|\[\]\]$|\]$)|^\(\)$"),
        parse_frame=_parse_openmv_list,
    ),
)
