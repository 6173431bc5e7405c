"""Removing log text and directory names from the parts of a report that the tool generates."""

import re
from dataclasses import replace

from inspector.case.analysis import Analysis
from inspector.core.frame import BoardBox

# Messages quote a log with repr(). A truncated repr has no closing quote, and extends to the end.
_QUOTATION = re.compile(r"""(?<![^\s(])b?(['"])(?:\\.|[^\\])*?(?:\1(?=[\s.,;:)]|\Z)|\\?\Z)""", re.S)
_DIRECTORY = re.compile(r"(?<![^\s('\"=])(?:[A-Za-z]:|~|\\)?(?:[/\\][^\s/\\]+)+[/\\]")
_CLASS_NAME = re.compile(r"[\w-]{1,32}(?: [a-z]{1,16})?")


def redact_message(message: str, keep_quotations: bool = False) -> str:
    """Reduce absolute paths to file names, and omit quotations unless `keep_quotations`."""
    if not keep_quotations:
        message = _QUOTATION.sub("[text omitted]", message)
    return _DIRECTORY.sub("", message)


def redact_board_labels(analysis: Analysis) -> Analysis:
    """Omit labels that are not class names: a box's label includes any text printed before it."""
    boxes = analysis.frame.boxes

    def is_allowed(box: BoardBox) -> bool:
        label = box.label
        return not label or label in analysis.pipeline.labels or bool(_CLASS_NAME.fullmatch(label))

    if boxes is None or all(map(is_allowed, boxes.boxes)):
        return analysis
    redacted = [box if is_allowed(box) else replace(box, label="[omitted]") for box in boxes.boxes]
    frame = replace(analysis.frame, boxes=replace(boxes, boxes=tuple(redacted)))
    return replace(analysis, frame=frame)
