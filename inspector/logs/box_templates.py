"""The `box_line` templates for a line that the user selected, and the boxes that they give."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from inspector.captures.boxes.layouts import find_line_layout
from inspector.captures.boxes.readings import list_readings
from inspector.captures.boxes.template import BoxSpace, get_timed_pattern
from inspector.captures.boxes.template_parser import TemplateParser
from inspector.captures.text.terminal import normalize_line
from inspector.case.box_format import choose_box_format
from inspector.case.case import Case
from inspector.core.errors import InspectorError
from inspector.core.frame import BoardBoxes, Frame, SourceImage
from inspector.logs.buffers import LogBuffer
from inspector.logs.numbers import list_number_fields
from inspector.logs.rows import FoldedRows, FoldState
from inspector.preprocess.image import get_image_shape
from inspector.preprocess.transform import compute_resize_transform

_ROWS_BEFORE, _ROWS_AFTER = 20, 280
_MAX_TEMPLATE_COUNT = 30


@dataclass(frozen=True)
class LogExcerpt:
    lines: Sequence[str]
    selected_index: int


@dataclass(frozen=True)
class TemplateSuggestions:
    """`templates`, most plausible first. `is_confirmed` if the first agrees with the reference."""

    templates: Sequence[str]
    space: BoxSpace | None
    is_confirmed: bool
    image: SourceImage | None


@dataclass(frozen=True)
class TemplatePreview:
    """The counts in an excerpt, and the `boxes` of the selected line's frame if it matches."""

    boxes: BoardBoxes | None
    box_count: int
    frame_count: int


def cut_excerpt(buffer: LogBuffer, folds: FoldState, line_index: int) -> LogExcerpt:
    """Return the board's lines around `line_index`, with only the first line of a folded dump."""
    rows = FoldedRows(buffer.indices, folds)
    row = rows.find_row(line_index)
    row_range = range(max(0, row - _ROWS_BEFORE), min(len(rows), row + _ROWS_AFTER))
    indices = sorted({line_index, *map(rows.get_line_index, row_range)})
    indices = [i for i in indices if i == line_index or not buffer.get_line(i).is_annotation]
    return LogExcerpt([buffer.get_line(i).text for i in indices], indices.index(line_index))


def suggest_templates(case: Case, frame_index: int, excerpt: LogExcerpt) -> TemplateSuggestions:
    """Rank the readings of the selected line by the reference boxes around `frame_index`."""
    inputs, frames = case.inputs, []
    with suppress(InspectorError):  # without a template, the log may have no frame
        indices = (frame_index, frame_index + 1, frame_index - 1)
        frames = [inputs.get_frame(i) for i in indices if 0 <= i < inputs.frame_count]
    frames = frames or [Frame(source=file.read_source()) for file in inputs.get_files("source")[:1]]
    image = frames[0].image if frames else None
    layout = find_line_layout("\n".join(excerpt.lines).encode(), excerpt.selected_index)
    readings = list_readings(layout, case.pipeline.labels) if layout else []
    if layout is None or not readings:
        template = normalize_line(excerpt.lines[excerpt.selected_index])
        for field in reversed(list_number_fields(template)):
            template = f"{template[: field.span[0]]}{{number}}{template[field.span[1] :]}"
        return TemplateSuggestions([template], None, False, image)
    chosen = choose_box_format(inputs, [layout], iter(frames))
    templates = [chosen.box_line if chosen else None, *(reading.box_line for reading in readings)]
    return TemplateSuggestions(
        list(dict.fromkeys(filter(None, templates)))[:_MAX_TEMPLATE_COUNT],
        chosen.space if chosen else None,
        bool(chosen and chosen.is_confirmed),
        image,
    )


def preview_template(box_line: str, space: BoxSpace, excerpt: LogExcerpt) -> TemplatePreview:
    """Parse `excerpt` with `box_line`. Raise `InspectorError` if the template is invalid."""
    parser, timed_pattern = TemplateParser(box_line, space), get_timed_pattern(box_line)
    parts, is_selected_parsed = [], False
    for index, line in enumerate(excerpt.lines):
        is_parsed, finished = parser.parse_line(normalize_line(line, timed_pattern), index)
        is_selected_parsed |= is_parsed and index == excerpt.selected_index
        parts += finished
    frames = [(start, part.load().boxes) for start, part in (*parts, *parser.flush())]
    earlier = [boxes for start, boxes in frames if start <= excerpt.selected_index]
    return TemplatePreview(
        earlier[-1] if is_selected_parsed and earlier else None,
        sum(len(boxes.boxes) for _, boxes in frames if boxes),
        len(frames),
    )


def map_boxes_to_image(
    case: Case, boxes: BoardBoxes, image: SourceImage
) -> list[tuple[float, float, float, float]]:
    """Return the xywh of `boxes` in pixels of `image`; none if the input's size is unknown."""
    if boxes.space == "image":
        return [box.xywh for box in boxes.scale_fractions(image.size).boxes]
    shape = next(map(get_image_shape, case.inputs.signature.inputs), None)
    size = (shape[1], shape[0]) if shape else case.pipeline.input.size
    if size is None:
        return []
    transform = compute_resize_transform(image.size, size, case.pipeline.input.fit)
    return [transform.map_to_image(box.xywh) for box in boxes.scale_fractions(size).boxes]
